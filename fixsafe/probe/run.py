"""One probe from start to end: the guards, the trials and the clean-up."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import closing
from decimal import Decimal

from fixsafe.config.settings import Config, FixConfig
from fixsafe.errors import InvalidRequest, NotFound, Unavailable, WrongState
from fixsafe.gateway.driver import Driver
from fixsafe.gateway.gateway import log_out
from fixsafe.monitoring.alerts import Alerts
from fixsafe.probe.book import ProbeBook
from fixsafe.probe.conclusions import conclude
from fixsafe.probe.production import refuse_production
from fixsafe.probe.trader import Trader
from fixsafe.probe.trials import Choices, Trials
from fixsafe.routes.choice import make_plan
from fixsafe.routes.plan import Plan
from fixsafe.store.store import Store

LOGON_SECONDS = 20


def prepare(config: Config, session: str | None, choices: Choices) -> Plan:
    """Everything that can be checked before a person is asked."""
    if session is None and len(config.sessions) == 1:
        (session,) = config.sessions
    if session not in config.sessions:
        raise NotFound(f"name the session to probe: {', '.join(config.sessions)}")
    refuse_production(config.sessions[session])
    plan = make_plan(config.sessions[session])
    choices.terms(plan.rules, choices.price or "1")
    try:
        choices.terms(plan.rules, choices.fill_price)
    except InvalidRequest:
        if choices.fill_price:
            raise
        raise InvalidRequest(
            "this venue takes no such market order; give a --fill-price just above the market"
        ) from None
    return plan


async def probe(
    config: Config,
    plan: Plan,
    choices: Choices,
    say: Callable[[str], None],
    signals: Collection[int] = (),
) -> bool:
    """False if it may have left an order open. It shares the gateway's store, for its numbers.

    Each of `signals` ends the trials, but not the clean-up.
    """
    with closing(Store(config.data_dir)) as store:
        last = store.reader.last_turn()
        if store.reader.unfinished() or (last and last.halt):
            raise WrongState(
                "the gateway is halted or has unfinished orders; end that first, or probe with a "
                "configuration and a data_dir of its own"
            )
        driver = Driver(store, [plan], Alerts(store.reader, [], config.alerts.timeout), ProbeBook)
        try:
            return await _run_trials(driver, plan, choices, say, signals)
        finally:
            await log_out(driver)


async def _run_trials(
    driver: Driver,
    plan: Plan,
    choices: Choices,
    say: Callable[[str], None],
    signals: Collection[int],
) -> bool:
    session = plan.config
    book = driver.engine.desk.books[session.name]
    assert isinstance(book, ProbeBook)
    await _log_on(driver, session.name)
    if book.guard:
        book.guard.check_new(choices.terms(plan.rules, choices.fill_price))
    is_fix = isinstance(session, FixConfig)
    can_ask = not isinstance(session, FixConfig) or bool(
        session.lookup or session.profile.messages.status
    )
    trader = Trader(driver, book, can_ask)
    trials = Trials(trader, plan.rules, choices, is_fix, say)
    running = asyncio.create_task(trials.run())
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    try:
        await asyncio.wait([running])
    finally:
        running.cancel()
        is_clean = await _clean_up(trader, choices.symbol, say)
    if running.cancelled():
        raise WrongState("the probe was interrupted, so it concludes nothing")
    running.result()
    for text in ("", *conclude(session.name, trials.results, is_fix)):
        say(text)
    return is_clean


async def _log_on(driver: Driver, name: str) -> None:
    route, trouble = driver.engine.route(name), ""

    def is_decided() -> bool:
        nonlocal trouble
        if route.state != "connecting" or not trouble:  # a new attempt hides why the last failed
            trouble = f"{route.state}: {route.reason}"
        return route.state in ("ready", "stopped", "closed")

    await driver.until(is_decided, LOGON_SECONDS)
    if route.state != "ready":
        raise Unavailable(f"session {name} is {trouble}")


async def _clean_up(trader: Trader, symbol: str, say: Callable[[str], None]) -> bool:
    try:
        await trader.cancel_everything()
    finally:
        bought = sum((order.filled_qty for order in trader.orders.values()), Decimal(0))
        left = [order.order_id for order in trader.orders.values() if order.is_open]
        left += trader.unanswered
        say("")
        if bought:
            say(f"Position left: long {bought.normalize():f} {symbol}, not in fixsafe's positions.")
        elif not left:
            say("No position left.")
        if left:
            say(f"These may be open or have filled; check them at the venue: {', '.join(left)}")
    return not left
