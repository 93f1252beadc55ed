"""One probe from start to end: the guards, the cases and the clean-up."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import closing
from decimal import Decimal

from fixsafe.config.settings import Config, FixConfig
from fixsafe.errors import InvalidRequest, NotFound, Unavailable, WrongState
from fixsafe.gateway.driver import Driver, log_out
from fixsafe.gateway.routing import make_plan
from fixsafe.probe.cases import Cases, ProbeOptions
from fixsafe.probe.client import ProbeAccount, ProbeClient
from fixsafe.probe.conclusions import conclude
from fixsafe.probe.production import refuse_production
from fixsafe.routes.route import Plan
from fixsafe.store.store import Store

LOGON_SECONDS = 20


def prepare(config: Config, session: str | None, options: ProbeOptions) -> Plan:
    """Everything that can be checked before a person is asked."""
    names = [name for name, one in config.sessions.items() if not one.drop_copy_of]
    if session is None and len(names) == 1:
        (session,) = names
    if session not in names:
        why = "a drop copy takes no orders; " if session in config.sessions else ""
        raise NotFound(f"{why}name the session to probe: {', '.join(names)}")
    refuse_production(config.sessions[session])
    plan = make_plan(config.sessions[session])
    options.params(plan.rules, options.price or "1")
    try:
        options.params(plan.rules, options.fill_price)
    except InvalidRequest:
        if options.fill_price:
            raise
        raise InvalidRequest(
            "this venue takes no such market order; give a --fill-price just above the market"
        ) from None
    return plan


async def probe(
    config: Config,
    plan: Plan,
    options: ProbeOptions,
    say: Callable[[str], None],
    signals: Collection[int] = (),
) -> bool:
    """False if it may have left an order open. It shares the gateway's store, for its numbers.

    Each of `signals` ends the cases, but not the clean-up.
    """
    with closing(Store(config.data_dir)) as store:
        summary = store.reader.summary
        if summary.live or summary.manager.halt or summary.manager.session_halts or store.is_behind:
            raise WrongState(
                "the gateway is halted or has unfinished orders; end that first, or probe with a "
                "configuration and a data_dir of its own"
            )
        driver = Driver(store, [plan], None, ProbeAccount)
        try:
            return await _run_cases(driver, plan, options, say, signals)
        finally:
            await log_out(driver)


async def _run_cases(
    driver: Driver,
    plan: Plan,
    options: ProbeOptions,
    say: Callable[[str], None],
    signals: Collection[int],
) -> bool:
    session = plan.config
    account = driver.engine.manager.accounts[session.name]
    assert isinstance(account, ProbeAccount)
    await _log_on(driver, session.name)
    if account.risk:
        account.risk.check_new(options.params(plan.rules, options.fill_price), driver.clock.now())
    is_fix = isinstance(session, FixConfig)
    can_ask = not isinstance(session, FixConfig) or bool(
        session.lookup or session.profile.messages.status
    )
    client = ProbeClient(driver, account, can_ask)
    cases = Cases(client, plan.rules, options, is_fix, say)
    running = asyncio.create_task(cases.run())
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    try:
        await asyncio.wait([running])
    finally:
        running.cancel()
        is_clean = await _clean_up(client, options.symbol, say)
    if running.cancelled():
        raise WrongState("the probe was interrupted, so it concludes nothing")
    running.result()
    for text in ("", *conclude(session.name, cases)):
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


async def _clean_up(client: ProbeClient, symbol: str, say: Callable[[str], None]) -> bool:
    try:
        await client.cancel_everything()
    finally:
        bought = sum((order.filled_qty for order in client.orders.values()), Decimal(0))
        left = [order.order_id for order in client.orders.values() if order.is_open]
        left += client.unanswered
        say("")
        if bought:
            say(f"Position left: long {bought.normalize():f} {symbol}, not in fixsafe's positions.")
        elif not left:
            say("No position left.")
        if left:
            say(f"These may be open or have filled; check them at the venue: {', '.join(left)}")
    return not left
