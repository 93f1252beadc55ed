"""The gateway as a Python object: what the HTTP API serves, and what a program can embed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from fixsafe.acceptor.route import ClientRoute
from fixsafe.config.loading import load_config
from fixsafe.config.settings import Config
from fixsafe.errors import (
    FixsafeError,
    InvalidRequest,
    NotFound,
    WaitTimeout,
    WrongState,
)
from fixsafe.gateway import adjustments, adoption, expectations, halts, sending
from fixsafe.gateway.control import taking_commands
from fixsafe.gateway.driver import LOGOUT_SECONDS_MAX, Answer, Driver
from fixsafe.gateway.node import Node, open_node
from fixsafe.gateway.queries import Queries
from fixsafe.instant import Instant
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
from fixsafe.orders import validation
from fixsafe.orders.deadman import timer_name
from fixsafe.orders.model import OrderParams
from fixsafe.orders.selection import Selection, parse_selection
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.views import (
    Adjustment,
    ChainLink,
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
    moment,
    reached,
    view_order,
)
from fixsafe.routes.fix.outbound import check_outbound
from fixsafe.routes.fix.route import FixRoute
from fixsafe.session.seqnums import Renumbering

BATCH_MAX = 1000
ANSWER_SECONDS_MAX = 5.0  # for a person's Logon or TestRequest
_EVENTS_AT_ONCE = 200
_ECHO_LENGTH_MAX = 256

_Placed = tuple[OrderRecord, bool]


class Gateway:
    """Use `Gateway.open`, and call it from the event loop that opened it."""

    def __init__(
        self,
        node: Node,
        queries: Queries,
        driver: Driver,
        age: float = 0.0,
        who: str | None = None,
    ) -> None:
        self._node, self.queries = node, queries
        self._driver, self._manager = driver, driver.engine.manager
        self._age, self._who = age, who

    @property
    def config(self) -> Config:
        return self._node.config

    @classmethod
    @asynccontextmanager
    async def open(cls, config: str | Path | Config) -> AsyncIterator[Self]:
        """In a cluster it stands by until it leads, and ends when it no longer does."""
        if not isinstance(config, Config):
            config = load_config(config)
        async with open_node(config) as node:
            driver = await node.leading()
            gateway = cls(node, Queries(node.store, driver), driver)
            async with taking_commands(gateway):
                yield gateway

    async def stopped(self) -> None:
        """Waits until the gateway ends, and raises the cause if it failed."""
        await self._driver.stopped()

    def asked_ago(self, seconds: float) -> Self:
        """For calls that a caller made earlier and is now repeating: `max_age` counts from then."""
        return type(self)(self._node, self.queries, self._driver, seconds, self._who)

    def asked_by(self, who: str) -> Self:
        """For calls on someone's behalf: each order's story names them."""
        return type(self)(self._node, self.queries, self._driver, self._age, who)

    def select(self, fields: Mapping[str, object]) -> Selection:
        """What every list, and `cancel_all`, makes of a caller's fields."""
        return parse_selection(fields)

    # These four read the clock at the call: a blocked loop would start a coroutine late.
    def place(self, key: str, /, **fields: Unpack[OrderFields]) -> Coroutine[Any, Any, Order]:
        """Returns once the order is on disk. The same key and fields return the same order."""
        return self._place(key, fields, self._asked(), _view_placed)

    def submit(self, key: str, fields: Mapping[str, Any]) -> Coroutine[Any, Any, bool]:
        """As `place`, for a caller who will `wait`. It only says whether the order is new."""
        return self._place(key, fields, self._asked(), itemgetter(1))

    def place_many(
        self, orders: Iterable[Mapping[str, Any]]
    ) -> Coroutine[Any, Any, list[Order | FixsafeError]]:
        """Each item has its `key`, and succeeds or fails on its own."""
        return self._place_many(orders, self._asked())

    def replace(
        self, order_key: str, /, **fields: Unpack[ReplaceFields]
    ) -> Coroutine[Any, Any, Order]:
        """Takes its own `key`, and any of `qty` (the new total), `price` and `stop_price`."""
        return self._replace(order_key, fields, self._asked())

    async def _place(
        self, key: str, fields: object, asked: Instant, view: Callable[[_Placed], Answer]
    ) -> Answer:
        key, params = validation.check_key(key), validation.parse_order(fields)
        return await self._driver.call(partial(self._place_in_turn, key, params, asked), view)

    async def _place_many(
        self, orders: Iterable[Mapping[str, Any]], asked: Instant
    ) -> list[Order | FixsafeError]:
        items = list(orders)
        if len(items) > BATCH_MAX:
            raise InvalidRequest(f"a batch holds at most {BATCH_MAX} orders; split it")
        parsed = [_parse_item(item) for item in items]

        def place_each(now: Instant) -> list[_Placed | FixsafeError]:
            results: list[_Placed | FixsafeError] = []
            for item in parsed:
                if isinstance(item, FixsafeError):
                    results.append(item)
                    continue
                try:
                    results.append(self._place_in_turn(*item, asked, now))
                except FixsafeError as refusal:
                    refusal.key = item[0]
                    results.append(refusal)
            return results

        def view_each(results: list[_Placed | FixsafeError]) -> list[Order | FixsafeError]:
            return [one if isinstance(one, FixsafeError) else _view_placed(one) for one in results]

        return await self._driver.call(place_each, view_each)

    def _place_in_turn(
        self, key: str, params: OrderParams, asked: Instant, now: Instant
    ) -> _Placed:
        return self._manager.place(key, params, asked, now, self._who)

    async def _replace(self, order_key: str, fields: ReplaceFields, asked: Instant) -> Order:
        order_key, change = validation.check_key(order_key), validation.parse_amendment(fields)
        return await self._change(
            order_key, partial(self._manager.replace, order_key, change, asked, who=self._who)
        )

    async def cancel(self, key: str) -> Order:
        validation.check_key(key)
        return await self._change(key, partial(self._manager.cancel, key, who=self._who))

    async def resolve(
        self, key: str, /, *, expect: object = None, **fields: Unpack[ResolveFields]
    ) -> Order:
        """A person's verdict on an order in doubt: its `status`, and a `note` on how they know.

        It is refused unless the order still has the fields in `expect`, as JSON shows them.
        """
        key, verdict = validation.check_key(key), validation.parse_resolution(fields)

        def resolve_as_seen(now: Instant) -> OrderRecord:
            expectations.check_order(self._manager.find(key), expect)
            return self._manager.resolve(key, verdict, now, self._who)

        return await self._change(key, resolve_as_seen)

    async def adopt(self, key: str, /, **fields: Unpack[AdoptFields]) -> Order:
        """Take a working order that this store did not send under a key, by its `cl_ord_id`."""
        key, view = validation.check_key(key), self._driver.engine.store.view

        def adopt_once(now: Instant) -> _Placed:
            given = {name: value for name, value in fields.items() if value is not None}
            with suppress(NotFound):
                order = self._manager.find(key)
                if given.get("session", order.session) == order.session and (
                    order.named(fields.get("cl_ord_id"))
                    or given.get("order_id", 0) == order.order_id
                ):
                    return order, False
            return self._manager.adopt(key, adoption.prepare(given, view), now, self._who)

        return await self._driver.call(adopt_once, _view_placed)

    async def adjust(self, key: str, /, **fields: Unpack[AdjustmentFields]) -> Adjustment:
        """Add `qty` to a position, or `set` it, once: the same key and fields change nothing."""
        return (await self._adjust([adjustments.check(self.config, key, fields)]))[0]

    async def adjust_many(self, items: Iterable[Mapping[str, Any]]) -> list[Adjustment]:
        """Each item has its `key`. All are made, or none."""
        return await self._adjust(adjustments.check_items(self.config, list(items)))

    def _adjust(self, items: list[adjustments.Checked]) -> "asyncio.Future[list[Adjustment]]":
        engine = self._driver.engine
        act = partial(adjustments.adjust, items, engine.manager, engine.store.view, engine.notes)
        return self._driver.call(partial(act, who=self._who), list)

    async def cancel_all(self, **fields: Unpack[SelectionFields]) -> list[str]:
        """Asks to cancel every unfinished order that matches, and returns their keys."""
        act = partial(self._manager.cancel_all, self.select(fields), who=self._who)
        return await self._driver.call(act, list)

    async def deadman(self, label: str, seconds: Number) -> Deadman:
        """Unless it is called again in time, the label's orders are canceled. 0 disarms it."""
        return await self._arm(label, seconds, [None])

    async def _arm(self, label: str, seconds: Number, sessions: Iterable[str | None]) -> Deadman:
        label, period = validation.check_label(label), validation.parse_deadman_seconds(seconds)
        names = [timer_name(label, session) for session in sessions]

        def arm(now: Instant) -> Deadman:
            timers = self._manager.timers
            # Whoever has every session can disarm what a token that is gone has left.
            own = timers.names_of(label) if names == [label] and not period else names
            fired = [timers.arm(name, period, now) for name in own]
            return Deadman(label, period, moment(now.utc + period) if period else None, any(fired))

        return await self._driver.call(arm, lambda timer: timer)

    async def halt(self, reason: str | None = None, *, session: str | None = None) -> HaltState:
        """Refuse new orders and replaces, and send none, until `resume`. It outlasts a crash."""
        act = partial(halts.halt, self.config, self._manager, reason, session)
        return await self._switch(act, session)

    async def resume(
        self, *, session: str | None = None, accept_forgotten: bool = False, expect: object = None
    ) -> HaltState:
        """`accept_forgotten` goes on although the venue has orders that this store forgot."""
        if type(accept_forgotten) is not bool:
            raise InvalidRequest("accept_forgotten: give true or false")
        if not isinstance(session, str | None):
            raise InvalidRequest("session: give a string")

        def resume_as_seen(now: Instant) -> None:
            expectations.check_halt(halts.view_halt(self._manager.state, session), expect)
            halts.resume(self.config, self._manager, accept_forgotten, session, now)

        return await self._switch(resume_as_seen, session)

    async def reload(self) -> Reload:
        """Apply the file's limits, tokens, alerts and schedules. After `ConfigError`, none is."""
        return await self._node.reload(self._who)

    async def halt_state(self) -> HaltState:
        return halts.view_halt(self.queries.reader.summary.manager)

    async def get(self, key: str) -> Order:
        return view_order(self._find(key))

    async def wait(self, key: str, until: Until = "done", timeout: float | None = None) -> Order:
        if until not in ("ack", "done"):
            raise InvalidRequest("until: use ack or done")
        order = self._find(key)
        if reached(order, until):
            return view_order(order, is_brief=True)
        if answer := await self._driver.wait_for(key, until, timeout):
            return answer
        raise WaitTimeout(f"order {key} is still {self._find(key).status} after {timeout:g} s")

    async def orders(
        self, *, status: str | None = None, **fields: Unpack[SelectionFields]
    ) -> list[Order]:
        orders: list[Order] = []
        for page in self.queries.reader.pages(self.select(fields), status):
            orders += page
            await asyncio.sleep(0)
            self._driver.check_running()
        return orders

    async def page(
        self,
        *,
        status: str | None = None,
        limit: int = 100,
        after: str | None = None,
        **fields: Unpack[SelectionFields],
    ) -> OrderPage:
        selection = self.select(fields)
        return self.queries.reader.page(selection, status=status, limit=limit, after=after)

    async def story(self, key: str) -> list[Step]:
        return self.queries.reader.story(validation.check_key(key))

    async def chain(self, key: str) -> list[ChainLink]:
        """Every link. An `Order` has only the first and the latest."""
        return self.queries.reader.chain(validation.check_key(key))

    def events(self, after: int | Literal["now"] = 0) -> AsyncIterator[Event]:
        """Every event after this one, for ever. They come from disk, at the reader's pace."""
        self._driver.check_running()
        if after == "now":
            after = self.queries.last_event
        elif not isinstance(after, int):
            raise InvalidRequest('after: give the id of the last event that you saw, 0 or "now"')
        if after > self.queries.last_event:
            raise InvalidRequest(
                f"after: the last event is {self.queries.last_event}; is this another store?"
            )
        return self._events(after)

    async def _events(self, after: int) -> AsyncIterator[Event]:
        while True:
            # One reader to a pass of the loop, or many would hold up orders and cancels.
            async with self._driver.event_readers:
                await asyncio.sleep(0)
            for event in self.queries.reader.events(after, _EVENTS_AT_ONCE):
                after = event.id
                yield event
            if after == self.queries.last_event:
                await self._driver.next_commit()

    async def foreign(self, after: int = 0, limit: int = 100) -> list[Event]:
        return self.queries.reader.foreign(after, limit)

    async def positions(self, **fields: Unpack[PositionSelectionFields]) -> list[Position]:
        return self.queries.reader.positions(self.select(fields))

    async def sessions(self) -> list[SessionInfo]:
        self._driver.check_running()
        return [one for one in self._driver.sessions() if one.session is None]

    async def clients(self) -> list[SessionInfo]:
        """The order systems that speak FIX to the gateway."""
        self._driver.check_running()
        return [one for one in self._driver.sessions() if one.session]

    async def set_seq(
        self, session: str, *, next_in: int | None = None, next_out: int | None = None
    ) -> SessionInfo:
        return await self._renumber(session, Renumbering(next_in, next_out))

    async def reset(self, session: str) -> SessionInfo:
        return await self._renumber(session, Renumbering(reset=True))

    async def logon(self, session: str, *, outside_hours: bool = False) -> SessionInfo:
        """Ends a logout, or tries a stopped session once more. Waits a little for the outcome."""
        if type(outside_hours) is not bool:
            raise InvalidRequest("outside_hours: give true or false")
        if client := self._client(session):  # it is only let in again
            if outside_hours:
                raise InvalidRequest("outside_hours: a FIX client has no hours; leave it out")
            return await self._driver.call(client.log_on, lambda _: client.info())
        route = self._driver.engine.route(session)
        await self._driver.call(partial(route.log_on, outside_hours), bool)
        await self._driver.until(lambda: route.is_ready or not route.is_linked, ANSWER_SECONDS_MAX)
        return route.info()

    async def logout(self, session: str) -> SessionInfo:
        """The session stays down until `logon`, also across restarts."""
        route = self._client(session) or self._driver.engine.route(session)
        await self._driver.call(route.log_out, bool)
        await self._driver.until(lambda: not route.is_linked, LOGOUT_SECONDS_MAX)
        return route.info()

    async def test_request(self, session: str) -> Heartbeat:
        route = self._fix_route(session)
        test = await self._driver.call(route.test_request, lambda test: test)
        await self._driver.until(
            lambda: test.answered_at is not None or not route.is_linked, ANSWER_SECONDS_MAX
        )
        if test.answered_at is None:
            raise WaitTimeout(
                f"no Heartbeat has answered TestRequest {test.test_id}, and the session is "
                f"{route.state}; see `fixsafe log --session {session}`"
            )
        return Heartbeat(test.test_id, round(test.answered_at - test.sent_at, 6))

    async def resend_request(self, session: str, *, begin: int, end: int = 0) -> SessionInfo:
        """Asks the venue for its messages again. An `end` of 0 means all from `begin` on."""
        route = self._fix_route(session)
        return await self._driver.call(
            partial(route.resend_request, begin, end), lambda _: route.info()
        )

    async def send_message(
        self, key: str, message: MessageFields, *, session: str | None = None
    ) -> OutboundMessage:
        """Send a message that is no order, at most once: the same key and message send nothing."""
        route = self._fix_route(self.config.session_for_orders(session).name)
        checked = check_outbound(validation.check_key(key), message, route.plan)
        return await sending.send(self._driver, route, checked)

    def _client(self, name: str) -> ClientRoute | None:
        return self._driver.engine.clients.routes.get(name)

    def _fix_route(self, session: str) -> FixRoute:
        if self._client(session):
            raise WrongState(
                f"{session} is a FIX client, which takes only set-seq, reset, logon and logout"
            )
        if not isinstance(route := self._driver.engine.route(session), FixRoute):
            raise WrongState(f"session {session} does not speak FIX")
        return route

    async def _renumber(self, session: str, change: Renumbering) -> SessionInfo:
        route = self._client(session) or self._fix_route(session)
        return await self._driver.call(
            lambda now: route.renumber(change, now), lambda _: route.info()
        )

    def _change(self, key: str, act: Callable[[Instant], OrderRecord]) -> "asyncio.Future[Order]":
        """Every change to an order passes here, so that a confined gateway can check its key."""
        return self._driver.call(act, partial(view_order, is_brief=True))

    def _switch(
        self, act: Callable[[Instant], None], session: str | None
    ) -> "asyncio.Future[HaltState]":
        def switch(now: Instant) -> None:
            before = self._manager.state
            act(now)
            if self._manager.state != before:
                self._driver.engine.halted_by[session] = self._who

        return self._driver.call(switch, lambda _: halts.view_halt(self._manager.state, session))

    def _asked(self) -> Instant:
        now = self._driver.clock.now()
        return now.plus(-self._age) if self._age else now

    def _find(self, key: str) -> OrderRecord:
        self._driver.check_running()
        if not self._driver.appending:
            return self._manager.find(validation.check_key(key))
        return self.queries.find(key)


def _view_placed(placed: _Placed) -> Order:
    return view_order(*placed)


def _parse_item(item: object) -> tuple[str, OrderParams] | FixsafeError:
    if not isinstance(item, Mapping):
        return InvalidRequest("each order in a batch is an object with its key")
    fields = dict(item)
    key = fields.pop("key", None)
    try:
        return validation.check_key(key), validation.parse_order(fields)
    except InvalidRequest as refusal:
        if isinstance(key, str) and len(key) <= _ECHO_LENGTH_MAX and key.isprintable():
            refusal.key = key
        return refusal
