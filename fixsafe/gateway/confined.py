"""The gateway as a token with `sessions` or `labels` has it. The others' orders do not exist.

Only what the API marks with `confines` is kept within those bounds. It refuses the rest.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from fixsafe.config.tokens import Token
from fixsafe.errors import Forbidden, InvalidRequest, KeyConflict, NotFound
from fixsafe.gateway.driver import Driver
from fixsafe.gateway.gateway import Gateway
from fixsafe.gateway.queries import Blotter, OrderFilter, Queries
from fixsafe.instant import Instant
from fixsafe.keywords import Number
from fixsafe.messages import MessageFields, OutboundMessage
from fixsafe.orders.model import OrderParams
from fixsafe.orders.selection import Selection
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.views import (
    ChainLink,
    Deadman,
    Event,
    HaltState,
    LoggedMessage,
    Order,
    SessionInfo,
    Step,
)
from fixsafe.store.reader import PAGE_MAX, check_limit
from fixsafe.store.records import rest_id
from fixsafe.store.snapshot import Snapshot
from fixsafe.store.store import Store
from fixsafe.wire import tags
from fixsafe.wire.message import split

_NAMING_TAGS = (tags.CL_ORD_ID, tags.ORIG_CL_ORD_ID, tags.ORDER_ID, tags.BUSINESS_REJECT_REF_ID)


class ConfinedQueries(Queries):
    def __init__(self, store: Store, driver: Driver, token: Token) -> None:
        super().__init__(store, driver)
        own = Selection().within(token.sessions, token.labels)
        self.token, self.own = (
            token,
            own.under_all_names(driver.engine.manager.state.naming.renamed),
        )
        self._sees_alert: dict[int, bool] = {}  # by its event's number
        self._alerts: tuple[object, list[int]] = None, []  # as of these counts of all alerts

    def sees(self, event: Event) -> bool:
        client = self._driver.engine.clients.routes.get(event.session or "")
        session = client.plan.config.session if client else event.session
        if session is not None and not self.own.has_session(session):
            return False
        if about := event.order or event.adjustment:
            return self.own.has_label(about.label)
        if event.type == "reload":  # it tells of every session, label and token
            return False
        if event.type == "deadman":
            return self.own.has_label(event.label) and bool(event.session or self.own.labels)
        if event.type == "message" and self.own.sessions:
            return True
        # The state of the gateway and of its sessions bears on every label's orders.
        return event.type in ("session", "halt", "cluster") or not self.own.labels

    def check_own(self, order: OrderRecord) -> OrderRecord:
        if not self.own.has(order):
            raise NotFound(f"no order has the key {order.key}")
        return order

    async def alert_count(self) -> int:
        return len(await self._own_alerts())

    async def _alert_numbers(self, newest: int, count: int) -> list[int]:
        return [number for number in await self._own_alerts() if number <= newest][:count]

    async def _own_alerts(self) -> list[int]:
        """The console asks twice a second, so each alert is read only once."""
        summary = self.reader.summary
        if (counts := (summary.alerts, summary.undismissed)) != self._alerts[0]:
            with self.reader.snapshot() as store:
                numbers = list(store.undismissed(self.last_event))
            for number in numbers:
                if number not in self._sees_alert:
                    self._sees_alert[number] = self.sees(self.reader.events(number - 1, 1)[0])
                    await asyncio.sleep(0)
            self._alerts = counts, [number for number in numbers if self._sees_alert[number]]
        return self._alerts[1]

    def _doubts_since(self, store: Snapshot) -> Mapping[int, float]:
        since = store.index.summary.doubts
        return {number: at for number, at in since.items() if self.own.has(store.order(number))}

    def latest_foreign(self, limit: int = 100) -> list[Event]:
        check_limit(limit)
        return list(filter(self.sees, super().latest_foreign(PAGE_MAX)))[:limit]

    async def latest_adjustments(self, limit: int = 100) -> list[Event]:
        check_limit(limit)
        return list(filter(self.sees, await super().latest_adjustments(PAGE_MAX)))[:limit]

    async def blotter(self, wanted: OrderFilter, before: int | None, limit: int) -> Blotter:
        """`Gateway.select` has confined `wanted`."""
        return replace(await super().blotter(wanted, before, limit), total=None)

    async def messages(self, key: str) -> list[LoggedMessage]:
        """A control is another order, and a REST reply may list many."""
        order = self.check_own(self.find(key))
        messages = await super().messages(key)
        if not self.own.labels:
            return messages
        own = {order.order_id, *(link.cl_ord_id for link in self.reader.chain(key))}

        def is_own(message: LoggedMessage) -> bool:
            if order.relay and message.session == order.relay.client:
                return True
            if about := rest_id(message.data):
                return about in own and message.direction == "out"
            names = set(map(split(message.data).values.get, _NAMING_TAGS)) - {None}
            return not names or not names.isdisjoint(own)

        return list(filter(is_own, messages))


class ConfinedGateway(Gateway):
    queries: ConfinedQueries

    def select(self, fields: Mapping[str, object]) -> Selection:
        wanted, own = super().select(fields), self.queries.own
        selection = wanted.within(own.sessions, own.labels)
        for name, left in (("session", selection.sessions), ("label", selection.labels)):
            if left is not None and not left:
                raise self._not_its_own(name)
        return selection

    async def deadman(self, label: str, seconds: Number) -> Deadman:
        own = self._own("label", label or None) or label
        return await self._arm(own, seconds, self._choices("session") or [None])

    async def halt(self, reason: str | None = None, *, session: str | None = None) -> HaltState:
        """Never the gateway's halt, which would also stop sessions that are added later."""
        names = self._choices("session") if session is None else [self._own("session", session)]
        halt = super().halt
        first, *_ = await asyncio.gather(*(halt(reason, session=name) for name in names))
        return self._own_halts(first)

    async def halt_state(self) -> HaltState:
        return self._own_halts(await super().halt_state())

    def _own_halts(self, state: HaltState) -> HaltState:
        own = (one for one in state.sessions if self.queries.own.has_session(one.session or ""))
        return replace(state, sessions=tuple(own))

    async def story(self, key: str) -> list[Step]:
        return await super().story(self._find(key).key)

    async def chain(self, key: str) -> list[ChainLink]:
        return await super().chain(self._find(key).key)

    def events(self, after: int | Literal["now"] = 0) -> AsyncIterator[Event]:
        return (event async for event in super().events(after) if self.queries.sees(event))

    async def foreign(self, after: int = 0, limit: int = 100) -> list[Event]:
        check_limit(limit)
        found: list[Event] = []
        while len(found) < limit and (some := await super().foreign(after)):
            found += filter(self.queries.sees, some)
            after = some[-1].id
            await asyncio.sleep(0)
        return found[:limit]

    async def sessions(self) -> list[SessionInfo]:
        return [one for one in await super().sessions() if self.queries.own.has_session(one.name)]

    async def clients(self) -> list[SessionInfo]:
        own = self.queries.own
        return [one for one in await super().clients() if own.has_session(one.session or "")]

    async def send_message(
        self, key: str, message: MessageFields, *, session: str | None = None
    ) -> OutboundMessage:
        return await super().send_message(key, message, session=self._own("session", session))

    def _find(self, key: str) -> OrderRecord:
        return self.queries.check_own(super()._find(key))

    # These two check within the turn, as an order under the same key may come earlier in it.

    def _change(self, key: str, act: Callable[[Instant], OrderRecord]) -> "asyncio.Future[Order]":
        def act_on_own(now: Instant) -> OrderRecord:
            self.queries.check_own(self._manager.find(key))
            return act(now)

        return super()._change(key, act_on_own)

    def _place_in_turn(
        self, key: str, params: OrderParams, asked: Instant, now: Instant
    ) -> tuple[OrderRecord, bool]:
        session, label = self._own("session", params.session), self._own("label", params.label)
        with suppress(NotFound):
            if not self.queries.own.has(earlier := self._manager.find(key)):
                raise KeyConflict(f"key {key} is taken, by an order of another token; use another")
            if (first := earlier.chain[0].params) and first.session is None:
                session = params.session  # a repeat from before the token was confined
        return super()._place_in_turn(
            key, replace(params, session=session, label=label), asked, now
        )

    def _own(self, name: str, given: str | None) -> str | None:
        """The session or label to use. If the token has only one, that is the default."""
        own = self._choices(name)
        if not own or given in own:
            return given
        if given is not None:
            raise self._not_its_own(name)
        if len(own) > 1:
            raise InvalidRequest(f"{name}: use one of {', '.join(own)}")
        return own[0]

    def _choices(self, name: str) -> tuple[str, ...]:
        token = self.queries.token
        return (token.sessions if name == "session" else token.labels) or ()

    def _not_its_own(self, name: str) -> Forbidden:
        return Forbidden(
            f"{name}: the token {self.queries.token.name} may use only "
            f"{', '.join(self._choices(name))}"
        )
