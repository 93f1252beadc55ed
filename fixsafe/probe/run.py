"""One probe from start to end: the guards, the trials and the clean-up."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from decimal import Decimal

from fixsafe.config.settings import Config
from fixsafe.errors import NotFound, Unavailable, WrongState
from fixsafe.gateway.driver import Driver
from fixsafe.gateway.gateway import log_out
from fixsafe.monitoring.alerts import Alerts
from fixsafe.probe.book import ProbeBook
from fixsafe.probe.conclusions import conclude
from fixsafe.probe.production import refuse_production
from fixsafe.probe.trader import Trader
from fixsafe.probe.trials import Choices, Trials
from fixsafe.routes.choice import make_plan
from fixsafe.routes.plan import FixPlan, Plan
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
    for price in (choices.fill_price, choices.price or "1"):
        choices.terms(plan.rules, price)
    return plan


async def probe(config: Config, plan: Plan, choices: Choices, say: Callable[[str], None]) -> bool:
    """False if it may have left an order open. It shares the gateway's store, for its numbers."""
    with closing(Store(config.data_dir)) as store:
        last = store.reader.last_turn()
        if store.reader.unfinished() or (last and last.halt):
            raise WrongState(
                "the gateway is halted or has unfinished orders; end that first, or probe with a "
                "configuration and a data_dir of its own"
            )
        driver = Driver(store, [plan], Alerts(store.reader, [], config.alerts.timeout), ProbeBook)
        try:
            return await _run_trials(driver, plan, choices, say)
        finally:
            await log_out(driver)


async def _run_trials(
    driver: Driver, plan: Plan, choices: Choices, say: Callable[[str], None]
) -> bool:
    name = plan.config.name
    route, book = driver.engine.route(name), driver.engine.desk.books[name]
    assert isinstance(book, ProbeBook)
    await driver.until(lambda: route.state in ("ready", "stopped", "closed"), LOGON_SECONDS)
    if route.state != "ready":
        raise Unavailable(f"session {name} is {route.state}: {route.reason}")
    if book.guard:
        book.guard.check_new(choices.terms(plan.rules, choices.fill_price))
    trader = Trader(driver, book)
    marks_resends = isinstance(plan, FixPlan) and book.venue.facts.poss_resend
    trials = Trials(trader, plan.rules, choices, marks_resends, say)
    try:
        await trials.run()
    finally:
        is_clean = await asyncio.shield(_clean_up(trader, choices.symbol, say))
    for text in ("", *conclude(name, trials.results)):
        say(text)
    return is_clean


async def _clean_up(trader: Trader, symbol: str, say: Callable[[str], None]) -> bool:
    try:
        for order in [order for order in trader.orders.values() if order.is_open]:
            await trader.cancel(order)
    finally:
        bought = sum((order.filled_qty for order in trader.orders.values()), Decimal(0))
        left = [order.order_id for order in trader.orders.values() if order.is_open]
        say("")
        say(
            f"Position left: long {bought:f} {symbol}, not in fixsafe's positions."
            if bought
            else "No position left."
        )
        if left := left + trader.unanswered:
            say(f"These may still be open; cancel them at the venue: {', '.join(left)}")
    return not left
