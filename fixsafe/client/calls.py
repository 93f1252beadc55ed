"""The clients' methods, each written once, as a coroutine."""

import math
import time
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any, Unpack
from urllib.parse import quote

import msgspec

from fixsafe.client.link import (
    CROWDED_PAUSE_SECONDS,
    Age,
    ErrorBody,
    Link,
    Outage,
    accepted,
    decode,
    encodable,
    is_crowded,
)
from fixsafe.config.tokens import TokenInfo
from fixsafe.errors import FixsafeError, InvalidRequest, WaitTimeout
from fixsafe.keywords import (
    AdjustmentFields,
    AdoptFields,
    Number,
    OrderFields,
    PositionSelectionFields,
    ReplaceFields,
    ResolveFields,
    SelectionFields,
)
from fixsafe.messages import MessageFields, OutboundMessage
from fixsafe.orders.selection import parse_selection
from fixsafe.orders.views import (
    Adjustment,
    ChainLink,
    ClusterInfo,
    Deadman,
    Event,
    HaltState,
    Heartbeat,
    Order,
    OrderPage,
    Position,
    Reload,
    SessionInfo,
    Step,
    Until,
)

_PAGE_SIZE = 1000
_POLL_SECONDS = 20.0
_SEGMENT_LENGTH_MAX = 256  # longer than any key, and short enough for a URL


class ClientCalls:
    def __init__(self, link: Link) -> None:
        self._link = link

    # These three read the clock at the call: a blocked loop would start a coroutine late.
    def place(self, key: str, /, **fields: Unpack[OrderFields]) -> Coroutine[Any, Any, Order]:
        """Place an order, once: the same key and fields return the same order for ever."""
        return self._place(key, fields, Age())

    def place_many(
        self, orders: Iterable[Mapping[str, object]]
    ) -> Coroutine[Any, Any, list[Order | FixsafeError]]:
        """Place up to 1,000 orders, each with its `key`. Returns an order or an error for each."""
        return self._place_many(orders, Age())

    def replace(
        self, order_key: str, /, **fields: Unpack[ReplaceFields]
    ) -> Coroutine[Any, Any, Order]:
        """Ask for new terms. `key` names this change, and `qty` is the new total."""
        return self._replace(order_key, fields, Age())

    async def _place(self, key: str, fields: OrderFields, age: Age) -> Order:
        response = await self._link.call("PUT", _order(key), body=fields, age=age)
        order = decode(response.content, Order)
        return msgspec.structs.replace(order, created=response.status_code == 201)

    async def _place_many(self, orders: Iterable[object], age: Age) -> list[Order | FixsafeError]:
        items = await self._link.ask(list[msgspec.Raw], "POST", "orders", body=[*orders], age=age)
        return [
            decode(item, ErrorBody).exception()
            if "error" in decode(item, dict[str, msgspec.Raw])
            else decode(item, Order)
            for item in items
        ]

    async def _replace(self, key: str, fields: ReplaceFields, age: Age) -> Order:
        return await self._link.ask(Order, "POST", f"{_order(key)}/replace", body=fields, age=age)

    async def cancel(self, key: str) -> Order:
        """Ask for a cancel. Safe to repeat."""
        return await self._link.ask(Order, "POST", f"{_order(key)}/cancel")

    async def cancel_all(self, **fields: Unpack[SelectionFields]) -> list[str]:
        """Ask to cancel every unfinished order that matches. Returns their keys."""
        return await self._link.ask(list[str], "POST", "cancel-all", body=fields, under="canceling")

    async def deadman(self, label: str, seconds: Number) -> Deadman:
        """Unless it is called again in time, the label's orders are canceled. 0 disarms it."""
        body = {"label": label, "seconds": seconds}
        return await self._link.ask(Deadman, "POST", "deadman", body=body)

    async def halt(self, reason: str | None = None, *, session: str | None = None) -> HaltState:
        """Stop all new orders, replaces and resends, or one session's, until `resume`."""
        body = {"reason": reason, "session": session}
        return await self._link.ask(HaltState, "POST", "halt", body=body)

    async def resume(
        self, *, session: str | None = None, accept_forgotten: bool = False
    ) -> HaltState:
        """End a halt. Never repeated once it may have arrived, as that could undo a later halt."""
        body = {"session": session, "accept_forgotten": accept_forgotten}
        return await self._link.ask(HaltState, "POST", "resume", body=body, repeatable=False)

    async def handover(self) -> ClusterInfo:
        """Have a cluster's leader log out, and a standby take over."""
        return await self._link.ask(ClusterInfo, "POST", "cluster/handover", repeatable=False)

    async def reload(self, *, standby: bool = False) -> Reload:
        """Have the leader read its file again; with `standby`, whichever node answers."""
        return await self._link.ask(Reload, "POST", "reload", body={"standby": standby})

    async def token_info(self) -> TokenInfo:
        """This client's token: its name, its role, what it is confined to, and what it may do."""
        return await self._link.ask(TokenInfo, "GET", "token")

    async def halt_state(self) -> HaltState:
        """Whether the gateway is halted, since when and why."""
        return await self._link.ask(HaltState, "GET", "halt")

    async def resolve(self, key: str, /, **fields: Unpack[ResolveFields]) -> Order:
        """Record a person's verdict on an order in doubt."""
        return await self._link.ask(Order, "POST", f"{_order(key)}/resolve", body=fields)

    async def adopt(self, key: str, /, **fields: Unpack[AdoptFields]) -> Order:
        """Take a working order that fixsafe did not send under a key, by its `cl_ord_id`."""
        response = await self._link.call("POST", f"{_order(key)}/adopt", body=fields)
        order = decode(response.content, Order)
        return msgspec.structs.replace(order, created=response.status_code == 201)

    async def adjust(self, key: str, /, **fields: Unpack[AdjustmentFields]) -> Adjustment:
        """Add `qty` to a position, or `set` it, once: the same key and fields change nothing."""
        path = _order(key).replace("orders", "adjustments", 1)
        response = await self._link.call("PUT", path, body=fields)
        done = decode(response.content, Adjustment)
        return msgspec.structs.replace(done, created=response.status_code == 201)

    async def adjust_many(self, items: Iterable[Mapping[str, object]]) -> list[Adjustment]:
        """Make adjustments, each with its `key`: all of them, or none."""
        return await self._link.ask(list[Adjustment], "POST", "adjustments", body=[*items])

    async def get(self, key: str) -> Order:
        """The order as it stands."""
        return await self._link.ask(Order, "GET", _order(key))

    async def wait(self, key: str, until: Until = "done", timeout: float | None = None) -> Order:
        """The order, once final ("done"), or once the venue has answered every request ("ack")."""
        if until not in ("ack", "done"):
            raise InvalidRequest('until: use "ack" or "done"')
        if timeout is not None and math.isnan(timeout):
            raise InvalidRequest("timeout: give seconds, or None")
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        link, outage = self._link, None
        while True:
            left = max(deadline - time.monotonic(), 0)
            held_for = min(left, _POLL_SECONDS)
            query = {"wait": until, "timeout": f"{held_for:.3f}"}
            outcome = await link.send(link.request("GET", _order(key), query, held_for=held_for))
            if cause := link.lost(outcome):
                patience = link.retry_for if timeout is None else deadline - time.monotonic()
                outage = outage or Outage(link.url, patience, "The order is unaffected.")
                await link.sleep(outage.pause(cause))
                continue
            if is_crowded(outcome):
                outage = None
                await link.sleep(min(left, CROWDED_PAUSE_SECONDS))
                continue
            order, outage = decode(accepted(outcome).content, Order), None
            if order.reached(until):
                return order
            if left <= _POLL_SECONDS:
                raise WaitTimeout(
                    f"order {key} is still {order.status} after {timeout:g} s; "
                    "it is unaffected, so wait again or cancel it"
                )

    async def page(
        self,
        *,
        status: str | None = None,
        limit: int = 100,
        after: str | None = None,
        **fields: Unpack[SelectionFields],
    ) -> OrderPage:
        """One page of orders, oldest first. Pass its `next` as `after`, even if it is empty."""
        query = {"status": status, "limit": limit, "after": after, **_as_query(fields)}
        return await self._link.ask(OrderPage, "GET", "orders", query=query)

    async def orders(
        self, *, status: str | None = None, **fields: Unpack[SelectionFields]
    ) -> list[Order]:
        """All orders that match, oldest first."""
        found: list[Order] = []
        after = None
        while True:
            part = await self.page(status=status, limit=_PAGE_SIZE, after=after, **fields)
            found += part.orders
            if (after := part.next) is None:
                return found

    async def chain(self, key: str) -> list[ChainLink]:
        """Every link. An `Order` has only the first and the latest."""
        return await self._link.ask(list[ChainLink], "GET", f"{_order(key)}/chain", under="chain")

    async def story(self, key: str) -> list[Step]:
        """Each step of the order's life, with the evidence for it."""
        return await self._link.ask(list[Step], "GET", f"{_order(key)}/story", under="steps")

    async def _last_event(self) -> int:
        return await self._link.ask(int, "GET", "sessions", under="last_event")

    async def foreign(self, after: int = 0, limit: int = 100) -> list[Event]:
        """Reports on orders that fixsafe did not send."""
        query = {"after": after, "limit": limit}
        return await self._link.ask(list[Event], "GET", "foreign", query=query, under="events")

    async def sessions(self) -> list[SessionInfo]:
        """The state and sequence numbers of each session."""
        return await self._link.ask(list[SessionInfo], "GET", "sessions", under="sessions")

    async def clients(self) -> list[SessionInfo]:
        """The same for each FIX client, with the `session` that its orders go to."""
        return await self._link.ask(list[SessionInfo], "GET", "clients", under="clients")

    async def positions(self, **fields: Unpack[PositionSelectionFields]) -> list[Position]:
        """The net filled quantity, and the quantity in doubt, per session, account and symbol."""
        query = _as_query(fields)
        return await self._link.ask(
            list[Position], "GET", "positions", query=query, under="positions"
        )

    async def set_seq(
        self, session: str, *, next_in: int | None = None, next_out: int | None = None
    ) -> SessionInfo:
        """Set the sequence numbers, and reconnect. Never repeated once it may have arrived."""
        path, body = _session(session, "set-seq"), {"next_in": next_in, "next_out": next_out}
        return await self._link.ask(SessionInfo, "POST", path, body=body, repeatable=False)

    async def reset(self, session: str) -> SessionInfo:
        """Start both sequence numbers again at 1. Never repeated once it may have arrived."""
        path = _session(session, "reset")
        return await self._link.ask(SessionInfo, "POST", path, repeatable=False)

    async def logon(self, session: str, *, outside_hours: bool = False) -> SessionInfo:
        """End a logout, or retry a stopped session. Never repeated once it may have arrived."""
        path, body = _session(session, "logon"), {"outside_hours": outside_hours}
        return await self._link.ask(SessionInfo, "POST", path, body=body, repeatable=False)

    async def logout(self, session: str) -> SessionInfo:
        """Log out, and stay down until `logon`, also across restarts."""
        return await self._link.ask(SessionInfo, "POST", _session(session, "logout"))

    async def test_request(self, session: str) -> Heartbeat:
        """Send a TestRequest, and wait for its Heartbeat."""
        return await self._link.ask(Heartbeat, "POST", _session(session, "test-request"))

    async def resend_request(self, session: str, *, begin: int, end: int = 0) -> SessionInfo:
        """Ask the venue for its messages again. An `end` of 0 means all from `begin` on."""
        path, body = _session(session, "resend-request"), {"begin": begin, "end": end}
        return await self._link.ask(SessionInfo, "POST", path, body=body)

    async def send_message(
        self, key: str, message: MessageFields, *, session: str | None = None
    ) -> OutboundMessage:
        """Send a message that is no order, at most once: the same key and message send nothing."""
        path, body = f"messages/{_segment('key', key)}", {"message": message, "session": session}
        response = await self._link.call("PUT", path, body=body)
        sent = decode(response.content, OutboundMessage)
        return msgspec.structs.replace(sent, created=response.status_code == 201)


def _as_query(fields: Mapping[str, object]) -> Mapping[str, object]:
    """Checked here, as the gateway takes an empty parameter for one that is left out."""
    parse_selection(fields)
    return fields


def _order(key: str) -> str:
    return f"orders/{_segment('key', key)}"


def _session(name: str, command: str) -> str:
    return f"sessions/{_segment('session', name)}/{command}"


def _segment(name: str, text: object) -> str:
    if not isinstance(text, str) or not text:
        raise InvalidRequest(f"{name}: give a string that is not empty")
    # With its dots bare, the key ".." would be read as a step up the path.
    return quote(encodable(text[:_SEGMENT_LENGTH_MAX]), safe="").replace(".", "%2E")
