"""Sends a caller's message at most once, when no order or cancel wants the connection."""

import asyncio
import time
from functools import partial
from itertools import zip_longest

from fixsafe.errors import KeyConflict, Overloaded, WrongState
from fixsafe.gateway.driver import Driver
from fixsafe.gateway.engine import Engine
from fixsafe.instant import Instant
from fixsafe.messages import OutboundMessage, fix_message
from fixsafe.orders.views import moment
from fixsafe.routes.fix.outbound import Offer, Outbound
from fixsafe.routes.fix.route import FixRoute
from fixsafe.store.index import message_key

WAIT_SECONDS_MAX = 5.0  # less than the clients' timeout
_PAUSE_SECONDS = 0.01


async def send(driver: Driver, route: FixRoute, message: Outbound) -> OutboundMessage:
    """A session takes one message in a turn, so a flood of them makes no turn longer."""
    engine, name = driver.engine, route.plan.config.name
    give_up_at = time.monotonic() + WAIT_SECONDS_MAX
    driver.check_running()
    if repeat := _find(engine, name, message):
        return repeat
    async with driver.message_senders[name]:
        is_new = False
        while not (sent := _find(engine, name, message, is_new)):
            if time.monotonic() > give_up_at:
                raise Overloaded(
                    f"session {name} had no room for the message within {WAIT_SECONDS_MAX:g} s, "
                    "as orders go first; try again later"
                )
            is_new = await driver.call(partial(_offer, engine, route, message), _was_taken)
            if not is_new:
                await asyncio.sleep(_PAUSE_SECONDS)
    return sent


def _find(
    engine: Engine, session: str, message: Outbound, is_new: bool = False
) -> OutboundMessage | None:
    if not (entry := engine.store.view.sent_message(message_key(message.key))):
        return None
    if (entry.session, entry.fields) != (session, message.fields):
        pairs = zip_longest(message.fields, entry.fields)
        field = next((f"tag {(new or old)[0]}" for new, old in pairs if new != old), "session")
        raise KeyConflict(f"key {entry.key} names a message that differs in {field}; use a new key")
    fields = fix_message(entry.fields)
    return OutboundMessage(entry.key, moment(entry.at), session, entry.seq, fields, is_new)


def _offer(engine: Engine, route: FixRoute, message: Outbound, _now: Instant) -> Offer | None:
    name = route.plan.config.name
    offers = (one.offer for one in engine.routes.values() if isinstance(one, FixRoute))
    if _find(engine, name, message) or any(o and o.message.key == message.key for o in offers):
        return None
    engine.manager.refuse_if_halted(engine.manager.accounts[name])
    if not route.is_ready:
        raise WrongState(f"session {name} is not ready; `fixsafe session list` says why")
    route.offer = Offer(message, engine.manager.accounts[name].rate_limits)
    return route.offer


def _was_taken(offer: Offer | None) -> bool:
    return bool(offer and offer.is_taken)
