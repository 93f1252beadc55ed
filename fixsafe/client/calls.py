"""The clients' methods, each written once as a plan."""

import math
import time
from collections.abc import Iterable, Mapping
from typing import Unpack
from urllib.parse import quote

import msgspec

from fixsafe.client.link import (
    CROWDED_PAUSE_SECONDS,
    ErrorBody,
    Link,
    Outage,
    Plan,
    accepted,
    decode,
    encodable,
    is_crowded,
)
from fixsafe.errors import FixsafeError, InvalidRequest, WaitTimeout
from fixsafe.keywords import OrderFields, ReplaceFields, ResolveFields
from fixsafe.orders.views import (
    ChainLink,
    Event,
    HaltState,
    Heartbeat,
    Order,
    OrderPage,
    Position,
    SessionInfo,
    Step,
    Until,
)

_PAGE_SIZE = 1000
_POLL_SECONDS = 20.0
_SEGMENT_LENGTH_MAX = 256  # longer than any key, and short enough for a URL


class _Sessions(msgspec.Struct):
    sessions: list[SessionInfo]


def place(link: Link, key: str, /, **fields: Unpack[OrderFields]) -> Plan[Order]:
    """Place an order, once: the same key and fields return the same order for ever."""
    response = yield from link.call("PUT", _order(key), body=fields)
    order = decode(response.content, Order)
    return msgspec.structs.replace(order, created=response.status_code == 201)


def place_many(
    link: Link, /, orders: Iterable[Mapping[str, object]]
) -> Plan[list[Order | FixsafeError]]:
    """Place up to 1,000 orders, each with its `key`. Returns an order or an error for each."""
    bodies = list(orders)
    response = yield from link.call("POST", "orders", body=bodies)
    return [
        decode(item, ErrorBody).exception()
        if "error" in decode(item, dict[str, msgspec.Raw])
        else decode(item, Order)
        for item in decode(response.content, list[msgspec.Raw])
    ]


def replace(link: Link, order_key: str, /, **fields: Unpack[ReplaceFields]) -> Plan[Order]:
    """Ask for new terms. `key` names this change, and `qty` is the new total."""
    response = yield from link.call("POST", f"{_order(order_key)}/replace", body=fields)
    return decode(response.content, Order)


def cancel(link: Link, /, key: str) -> Plan[Order]:
    """Ask for a cancel. Safe to repeat."""
    response = yield from link.call("POST", f"{_order(key)}/cancel")
    return decode(response.content, Order)


def cancel_all(
    link: Link, /, session: str | None = None, symbol: str | None = None
) -> Plan[list[str]]:
    """Ask to cancel every unfinished order that matches. Returns their keys."""
    response = yield from link.call(
        "POST", "cancel-all", body={"session": session, "symbol": symbol}
    )
    return decode(response.content, dict[str, list[str]])["canceling"]


def halt(link: Link, /, reason: str | None = None) -> Plan[HaltState]:
    """Stop all new orders, replaces and resends, until `resume`."""
    return decode(
        (yield from link.call("POST", "halt", body={"reason": reason})).content, HaltState
    )


def resume(link: Link, /, *, accept_forgotten: bool = False) -> Plan[HaltState]:
    """End a halt. Never repeated once it may have arrived, as that could undo a later halt."""
    body = {"accept_forgotten": accept_forgotten}
    response = yield from link.call("POST", "resume", body=body, repeatable=False)
    return decode(response.content, HaltState)


def halt_state(link: Link, /) -> Plan[HaltState]:
    """Whether the gateway is halted, since when and why."""
    return decode((yield from link.call("GET", "halt")).content, HaltState)


def resolve(link: Link, key: str, /, **fields: Unpack[ResolveFields]) -> Plan[Order]:
    """Record a person's verdict on an order in doubt."""
    response = yield from link.call("POST", f"{_order(key)}/resolve", body=fields)
    return decode(response.content, Order)


def get(link: Link, /, key: str) -> Plan[Order]:
    """The order as it stands."""
    return decode((yield from link.call("GET", _order(key))).content, Order)


def wait(
    link: Link, /, key: str, until: Until = "done", timeout: float | None = None
) -> Plan[Order]:
    """The order, once it is final ("done") or the venue has answered all that was asked ("ack")."""
    if until not in ("ack", "done"):
        raise InvalidRequest('until: use "ack" or "done"')
    if timeout is not None and math.isnan(timeout):
        raise InvalidRequest("timeout: give seconds, or None")
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    outage = None
    while True:
        left = max(deadline - time.monotonic(), 0)
        held_for = min(left, _POLL_SECONDS)
        query = {"wait": until, "timeout": f"{held_for:.3f}"}
        outcome = yield link.request("GET", _order(key), query, held_for=held_for)
        if cause := link.lost(outcome):
            patience = link.retry_for if timeout is None else deadline - time.monotonic()
            outage = outage or Outage(link.url, patience, "The order is unaffected.")
            yield outage.pause(cause)
            continue
        if is_crowded(outcome):
            outage = None
            yield min(left, CROWDED_PAUSE_SECONDS)
            continue
        order, outage = decode(accepted(outcome).content, Order), None
        if order.reached(until):
            return order
        if left <= _POLL_SECONDS:
            raise WaitTimeout(
                f"order {key} is still {order.status} after {timeout:g} s; "
                "it is unaffected, so wait again or cancel it"
            )


def page(
    link: Link,
    /,
    *,
    status: str | None = None,
    session: str | None = None,
    limit: int = 100,
    after: str | None = None,
) -> Plan[OrderPage]:
    """One page of orders, oldest first. Pass its `next` as `after`."""
    query = {"status": status, "session": session, "limit": limit, "after": after}
    return decode((yield from link.call("GET", "orders", query=query)).content, OrderPage)


def orders(
    link: Link, /, *, status: str | None = None, session: str | None = None
) -> Plan[list[Order]]:
    """All orders that match, oldest first."""
    found: list[Order] = []
    after = None
    while True:
        part = yield from page(link, status=status, session=session, limit=_PAGE_SIZE, after=after)
        found += part.orders
        if (after := part.next) is None:
            return found


def chain(link: Link, /, key: str) -> Plan[list[ChainLink]]:
    """Every link. An `Order` has only the first and the latest."""
    response = yield from link.call("GET", f"{_order(key)}/chain")
    return decode(response.content, dict[str, list[ChainLink]])["chain"]


def story(link: Link, /, key: str) -> Plan[list[Step]]:
    """Each step of the order's life, with the evidence for it."""
    response = yield from link.call("GET", f"{_order(key)}/story")
    return decode(response.content, dict[str, list[Step]])["steps"]


def foreign(link: Link, /, after: int = 0, limit: int = 100) -> Plan[list[Event]]:
    """Reports on orders that fixsafe did not send."""
    response = yield from link.call("GET", "foreign", query={"after": after, "limit": limit})
    return decode(response.content, dict[str, list[Event]])["events"]


def sessions(link: Link, /) -> Plan[list[SessionInfo]]:
    """The state and sequence numbers of each session."""
    response = yield from link.call("GET", "sessions")
    return decode(response.content, _Sessions).sessions


def positions(link: Link, /) -> Plan[list[Position]]:
    """The net filled quantity, and the quantity in doubt, per session, account and symbol."""
    response = yield from link.call("GET", "positions")
    return decode(response.content, dict[str, list[Position]])["positions"]


def set_seq(
    link: Link, /, session: str, *, next_in: int | None = None, next_out: int | None = None
) -> Plan[SessionInfo]:
    """Set a session's sequence numbers, and reconnect. Never repeated once it may have arrived."""
    path = f"sessions/{_segment('session', session)}/set-seq"
    body = {"next_in": next_in, "next_out": next_out}
    response = yield from link.call("POST", path, body=body, repeatable=False)
    return decode(response.content, SessionInfo)


def reset(link: Link, /, session: str) -> Plan[SessionInfo]:
    """Start both sequence numbers again at 1. Never repeated once it may have arrived."""
    path = f"sessions/{_segment('session', session)}/reset"
    return decode((yield from link.call("POST", path, repeatable=False)).content, SessionInfo)


def logon(link: Link, /, session: str, *, outside_hours: bool = False) -> Plan[SessionInfo]:
    """End a logout, or try a stopped session once more. Never repeated once it may have arrived."""
    path, body = f"sessions/{_segment('session', session)}/logon", {"outside_hours": outside_hours}
    response = yield from link.call("POST", path, body=body, repeatable=False)
    return decode(response.content, SessionInfo)


def logout(link: Link, /, session: str) -> Plan[SessionInfo]:
    """Log out, and stay down until `logon`, also across restarts."""
    path = f"sessions/{_segment('session', session)}/logout"
    return decode((yield from link.call("POST", path)).content, SessionInfo)


def test_request(link: Link, /, session: str) -> Plan[Heartbeat]:
    """Send a TestRequest, and wait for its Heartbeat."""
    path = f"sessions/{_segment('session', session)}/test-request"
    return decode((yield from link.call("POST", path)).content, Heartbeat)


def resend_request(link: Link, /, session: str, *, begin: int, end: int = 0) -> Plan[SessionInfo]:
    """Ask the venue for its messages again. An `end` of 0 means all from `begin` on."""
    path = f"sessions/{_segment('session', session)}/resend-request"
    response = yield from link.call("POST", path, body={"begin": begin, "end": end})
    return decode(response.content, SessionInfo)


def _order(key: str) -> str:
    return f"orders/{_segment('key', key)}"


def _segment(name: str, text: object) -> str:
    if not isinstance(text, str) or not text:
        raise InvalidRequest(f"{name}: give a string that is not empty")
    # With its dots bare, the key ".." would be read as a step up the path.
    return quote(encodable(text[:_SEGMENT_LENGTH_MAX]), safe="").replace(".", "%2E")
