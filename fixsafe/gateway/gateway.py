"""The gateway as a Python object: what the HTTP API serves, and what a program can embed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Self

from fixsafe.config.loading import load_config
from fixsafe.config.settings import Config
from fixsafe.errors import (
    ConfigError,
    FixsafeError,
    InvalidRequest,
    Unavailable,
    WaitTimeout,
    WrongState,
)
from fixsafe.gateway.driver import Driver
from fixsafe.gateway.lookout import Lookout
from fixsafe.instant import Instant
from fixsafe.monitoring.alerts import Alerts
from fixsafe.monitoring.sinks import make_sinks
from fixsafe.orders import order as core
from fixsafe.orders import parsing
from fixsafe.orders.halt import check_reason
from fixsafe.orders.terms import Terms
from fixsafe.orders.views import (
    Event,
    HaltState,
    Heartbeat,
    Order,
    OrderPage,
    Position,
    SessionInfo,
    Step,
    Until,
    reached,
    view_halt,
    view_order,
)
from fixsafe.routes.choice import make_plan
from fixsafe.routes.fix import FixRoute
from fixsafe.routes.numbering import Renumbering
from fixsafe.routes.plan import Plan
from fixsafe.store.reader import PAGE_MAX, Reader
from fixsafe.store.store import Store

BATCH_MAX = 1000
LOGOUT_SECONDS_MAX = 3.0
ANSWER_SECONDS_MAX = 5.0  # for a person's Logon or TestRequest
_EVENTS_AT_ONCE = 200

_Placed = tuple[core.Order, bool]


def check_config(config: Config) -> list[Plan]:
    """Everything that can be wrong at a start, except for the store."""
    try:
        make_sinks(config)
        return [make_plan(session) for session in config.sessions.values()]
    except ConfigError as error:
        raise ConfigError(f"{config.path}: {error}") from None


class Gateway:
    """Use `Gateway.open`, and call it from the event loop that opened it."""

    def __init__(self, config: Config, store: Store, driver: Driver) -> None:
        self.config = config
        self.lookout = Lookout(store, driver)
        self._store = store
        self._driver = driver
        self._desk = driver.engine.desk
        self._age = 0.0

    @classmethod
    @asynccontextmanager
    async def open(cls, config: str | Path | Config) -> AsyncIterator[Self]:
        if not isinstance(config, Config):
            config = load_config(config)
        plans = check_config(config)
        store = Store(config.data_dir)
        try:
            alerts = Alerts(store.reader, make_sinks(config), config.alerts.timeout)
            async with alerts.delivering():
                driver = Driver(store, plans, alerts)
                if driver.failure:
                    raise driver.failure
                try:
                    yield cls(config, store, driver)
                finally:
                    await log_out(driver)
        finally:
            store.close()

    async def stopped(self) -> None:
        """Waits until the gateway ends, and raises the cause if it failed."""
        await self._driver.ended.wait()
        if self._driver.failure:
            raise self._driver.failure

    def asked_ago(self, seconds: float) -> Self:
        """For calls that a caller made earlier and is now repeating: `max_age` counts from then."""
        late = copy(self)
        late._age = seconds
        return late

    async def place(self, key: str, /, **fields: Any) -> Order:
        """Returns once the order is on disk. The same key and fields return the same order."""
        key, terms = parsing.check_key(key), parsing.parse_order(fields)
        return await self._driver.call(
            partial(self._desk.place, key, terms, self._asked()), _view_placed
        )

    async def place_many(self, orders: Iterable[Mapping[str, Any]]) -> list[Order | FixsafeError]:
        """Each item has its `key`, and succeeds or fails on its own."""
        items = list(orders)
        if len(items) > BATCH_MAX:
            raise InvalidRequest(f"a batch holds at most {BATCH_MAX} orders; split it")
        asked, parsed = self._asked(), [_parse_item(item) for item in items]

        def place_each(now: Instant) -> list[_Placed | FixsafeError]:
            results: list[_Placed | FixsafeError] = []
            for item in parsed:
                try:
                    results.append(
                        self._desk.place(*item, asked, now) if isinstance(item, tuple) else item
                    )
                except FixsafeError as refusal:
                    results.append(refusal)
            return results

        def view_each(results: list[_Placed | FixsafeError]) -> list[Order | FixsafeError]:
            return [one if isinstance(one, FixsafeError) else _view_placed(one) for one in results]

        return await self._driver.call(place_each, view_each)

    async def replace(self, order_key: str, /, **fields: Any) -> Order:
        """Takes its own `key`, and any of `qty` (the new total), `price` and `stop_price`."""
        order_key, change = parsing.check_key(order_key), parsing.parse_amendment(fields)
        return await self._change(partial(self._desk.replace, order_key, change, self._asked()))

    async def cancel(self, key: str) -> Order:
        parsing.check_key(key)
        return await self._change(partial(self._desk.cancel, key))

    async def resolve(self, key: str, /, **fields: Any) -> Order:
        """A person's verdict on an order in doubt: its `status`, and a `note` on how they know."""
        key, verdict = parsing.check_key(key), parsing.parse_resolution(fields)
        return await self._change(partial(self._desk.resolve, key, verdict))

    async def cancel_all(self, session: str | None = None, symbol: str | None = None) -> list[str]:
        """Asks to cancel every unfinished order that matches, and returns their keys."""
        for name, text in (("session", session), ("symbol", symbol)):
            if not isinstance(text, str | None):
                raise InvalidRequest(f"{name}: give a string")
        return await self._driver.call(partial(self._desk.cancel_all, session, symbol), list)

    async def halt(self, reason: str | None = None) -> HaltState:
        """Refuse new orders and replaces, and send none, until `resume`. It outlasts a crash."""
        return await self._switch(partial(self._desk.halt, check_reason(reason)))

    async def resume(self) -> HaltState:
        return await self._switch(partial(self._desk.set_halt, None))

    async def halt_state(self) -> HaltState:
        self._driver.check_running()
        return view_halt(self._desk.halted)

    async def get(self, key: str) -> Order:
        return view_order(self._find(key))

    async def wait(self, key: str, until: Until = "done", timeout: float | None = None) -> Order:
        if until not in ("ack", "done"):
            raise InvalidRequest("until: use ack or done")
        order = self._find(key)
        if reached(order.status, order.pending, until):
            return view_order(order)
        if timeout is None:
            return await self._driver.order_reaches(key, until)
        try:
            async with asyncio.timeout(timeout):
                return await self._driver.order_reaches(key, until)
        except TimeoutError:
            status = self._find(key).status
            raise WaitTimeout(f"order {key} is still {status} after {timeout:g} s") from None

    async def orders(self, *, status: str | None = None, session: str | None = None) -> list[Order]:
        orders: list[Order] = []
        after = None
        while True:
            page = await self.page(status=status, session=session, limit=PAGE_MAX, after=after)
            orders += page.orders
            if (after := page.next) is None:
                return orders
            await asyncio.sleep(0)

    async def page(
        self,
        *,
        status: str | None = None,
        session: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> OrderPage:
        return self._reader.page(status=status, session=session, limit=limit, after=after)

    async def story(self, key: str) -> list[Step]:
        return self._reader.story(parsing.check_key(key))

    def events(self, after: int = 0) -> AsyncIterator[Event]:
        """Every event after this one, for ever. They come from disk, at the reader's pace."""
        self._driver.check_running()
        if after > self._store.last_event:
            raise InvalidRequest(
                f"after: the last event is {self._store.last_event}; is this another store?"
            )
        return self._events(after)

    async def _events(self, after: int) -> AsyncIterator[Event]:
        while True:
            for event in self._reader.events(after, _EVENTS_AT_ONCE):
                after = event.id
                yield event
            if after == self._store.last_event:
                await self._driver.next_commit()
            else:
                await asyncio.sleep(0)

    async def foreign(self, after: int = 0, limit: int = 100) -> list[Event]:
        return self._reader.foreign(after, limit)

    async def positions(self) -> list[Position]:
        return self.lookout.positions()

    async def sessions(self) -> list[SessionInfo]:
        self._driver.check_running()
        return [route.info() for route in self._driver.engine.routes.values()]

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
        route = self._driver.engine.route(session)
        await self._driver.call(partial(route.log_on, outside_hours), bool)
        await self._driver.until(lambda: route.is_ready or not route.is_linked, ANSWER_SECONDS_MAX)
        return route.info()

    async def logout(self, session: str) -> SessionInfo:
        """The session stays down until `logon`, also across restarts."""
        route = self._driver.engine.route(session)
        await self._driver.call(route.log_out, bool)
        await self._driver.until(lambda: not route.is_linked, LOGOUT_SECONDS_MAX)
        return route.info()

    async def test_request(self, session: str) -> Heartbeat:
        route = self._fix_route(session)
        probe = await self._driver.call(route.test_request, lambda probe: probe)
        await self._driver.until(
            lambda: probe.answered_at is not None or not route.is_linked, ANSWER_SECONDS_MAX
        )
        if probe.answered_at is None:
            raise WaitTimeout(
                f"no Heartbeat has answered TestRequest {probe.test_id}, and the session is "
                f"{route.state}; see `fixsafe log --session {session}`"
            )
        return Heartbeat(probe.test_id, round(probe.answered_at - probe.sent_at, 6))

    async def resend_request(self, session: str, *, begin: int, end: int = 0) -> SessionInfo:
        """Asks the venue for its messages again. An `end` of 0 means all from `begin` on."""
        route = self._fix_route(session)
        return await self._driver.call(
            partial(route.resend_request, begin, end), lambda _: route.info()
        )

    def _fix_route(self, session: str) -> FixRoute:
        if not isinstance(route := self._driver.engine.route(session), FixRoute):
            raise WrongState(f"session {session} does not speak FIX")
        return route

    async def _renumber(self, session: str, change: Renumbering) -> SessionInfo:
        route = self._fix_route(session)
        return await self._driver.call(
            lambda now: route.renumber(change, now), lambda _: route.info()
        )

    def _change(self, act: Callable[[Instant], core.Order]) -> "asyncio.Future[Order]":
        return self._driver.call(act, view_order)

    def _switch(self, act: Callable[[Instant], None]) -> "asyncio.Future[HaltState]":
        return self._driver.call(act, lambda _: view_halt(self._desk.halted))

    def _asked(self) -> Instant:
        """Taken at the call, since the host program may hold up the next turn."""
        now = self._driver.clock.now()
        return now.plus(-self._age) if self._age else now

    def _find(self, key: str) -> core.Order:
        self._driver.check_running()
        return self._desk.find(parsing.check_key(key))

    @property
    def _reader(self) -> Reader:
        self._driver.check_running()
        return self._store.reader


def _view_placed(placed: _Placed) -> Order:
    return view_order(*placed)


def _parse_item(item: object) -> tuple[str, Terms] | FixsafeError:
    if not isinstance(item, Mapping):
        return InvalidRequest("each order in a batch is an object with its key")
    fields = dict(item)
    try:
        return parsing.check_key(fields.pop("key", None)), parsing.parse_order(fields)
    except InvalidRequest as refusal:
        return refusal


async def log_out(driver: Driver) -> None:
    routes = driver.engine.routes.values()
    try:
        with suppress(Unavailable):
            for route in routes:
                driver.submit(route.leave)
            await driver.until(lambda: not any(one.is_linked for one in routes), LOGOUT_SECONDS_MAX)
    finally:
        driver.stop()
