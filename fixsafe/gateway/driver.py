"""Runs the engine's turns on the event loop: gathers inputs, and answers after the commit."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import perf_counter
from typing import Any, TypeVar

from fixsafe.errors import FixsafeError, Overloaded, Unavailable
from fixsafe.gateway.clock import Clock
from fixsafe.gateway.engine import Committed, Engine
from fixsafe.gateway.logbook import log, log_turn
from fixsafe.instant import Instant
from fixsafe.monitoring.alerts import Alerts
from fixsafe.monitoring.tally import Tally
from fixsafe.orders import views
from fixsafe.orders.book import Book
from fixsafe.routes.choice import make_carrier
from fixsafe.routes.plan import Plan
from fixsafe.routes.route import Input
from fixsafe.store.store import Store

CALLS_WAITING_MAX = 50_000
IDLE_SECONDS_MAX = 1.0  # no timer notices a wall clock that steps, or a machine that has slept

Done = TypeVar("Done")
Answer = TypeVar("Answer")
_Call = tuple[Callable[[Instant], Any], Callable[[Any], Any], "asyncio.Future[Any]"]


class Driver:
    """Between turns, all that is in memory is also on disk, so it is safe to read."""

    def __init__(
        self, store: Store, plans: list[Plan], alerts: Alerts, book_type: type[Book] = Book
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.clock = Clock(store.reader.last_turn())
        self.engine = Engine(store, plans, self.clock.now(), self.clock.offset, book_type)
        self.tally = Tally(store.reader, self.engine.desk.unfinished.values())
        self.alerts = alerts
        self.failure: BaseException | None = None
        self.ended = asyncio.Event()
        self._transports = {
            name: make_carrier(route, self.submit, self.clock.now)
            for name, route in self.engine.routes.items()
        }
        self._inputs: list[Input] = []
        self._calls: list[_Call] = []
        self._waiters: dict[str, dict[asyncio.Future[views.Order], views.Until]] = {}
        self._listeners: set[asyncio.Future[None]] = set()
        self._turn_is_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        self._turn()

    def check_running(self) -> None:
        if self.ended.is_set():
            raise self._unavailable()

    def submit(self, news: Input) -> None:
        self._inputs.append(news)
        self._wake()

    def call(
        self, act: Callable[[Instant], Done], answer: Callable[[Done], Answer]
    ) -> "asyncio.Future[Answer]":
        """Run `act` in the next turn, and `answer` on its result once that is on disk."""
        self.check_running()
        if len(self._calls) >= CALLS_WAITING_MAX:
            raise Overloaded("too many calls are waiting; try again shortly")
        future = self._loop.create_future()
        self._calls.append((act, answer, future))
        self._wake()
        return future

    async def order_reaches(self, key: str, until: views.Until) -> views.Order:
        future = self._loop.create_future()
        waiting = self._waiters.setdefault(key, {})
        waiting[future] = until
        try:
            order: views.Order = await future
            return order
        finally:
            del waiting[future]
            if not waiting:
                del self._waiters[key]

    async def next_commit(self) -> None:
        self.check_running()
        future = self._loop.create_future()
        self._listeners.add(future)
        try:
            await future
        finally:
            self._listeners.discard(future)

    async def until(self, is_so: Callable[[], bool], seconds: float) -> None:
        """Wait for a commit that makes it so, but no longer than this."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not is_so():
                    await self.next_commit()

    def stop(self, failure: BaseException | None = None) -> None:
        """End at once. Whoever still waits is told that the gateway is gone."""
        if self.ended.is_set():
            return
        self.failure = failure
        self.ended.set()
        if self._timer:
            self._timer.cancel()
        for transport in self._transports.values():
            transport.hang_up()
        waiters = (future for waiting in self._waiters.values() for future in waiting)
        for future in (*(call[2] for call in self._calls), *waiters, *self._listeners):
            if not future.done():
                future.set_exception(self._unavailable())

    def _unavailable(self) -> Unavailable:
        cause = f": {self.failure}" if self.failure else ""
        return Unavailable(f"the gateway has stopped{cause}. Repeat the call under the same key")

    def _wake(self) -> None:
        if not self._turn_is_due:
            self._turn_is_due = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._turn_is_due = False
        if self.ended.is_set():
            return
        try:
            self._run_turn()
        except Exception as error:
            # Memory may now be ahead of the disk. A restart recovers from what is stored.
            log.error("stopping: %s", error, exc_info=not isinstance(error, FixsafeError))
            self.stop(error)

    def _run_turn(self) -> None:
        now = self.clock.now()
        inputs, self._inputs = self._inputs, []
        for news in inputs:
            news(now)
        results = []
        for act, _, _ in self._calls:
            try:
                results.append(act(now))
            except FixsafeError as refusal:
                results.append(refusal)
        began = perf_counter()
        turn = self.engine.end_turn(now, lambda name: self._transports[name].has_room)
        seconds = perf_counter() - began

        for name, output in turn.outputs.items():
            self._transports[name].carry_out(output)
        for (_, answer, future), result in zip(self._calls, results, strict=True):
            if future.done():
                continue
            if isinstance(result, FixsafeError):
                future.set_exception(result)
            else:
                future.set_result(answer(result))
        self._calls = []
        self._notify(turn)
        log_turn(turn)
        if turn.changes or turn.entries:
            self.tally.commits.add(seconds)
            self.tally.count(turn.changes, now)
            self.alerts.collect(turn.changes, turn.entries)
        self._set_timer(now)

    def _notify(self, turn: Committed) -> None:
        for change in turn.changes if self._waiters else ():
            order = change.order
            for future, until in self._waiters.get(order.key, {}).items():
                if views.reached(order.status, order.pending, until) and not future.done():
                    future.set_result(views.view_order(order))
        for listener in self._listeners if turn.changes or turn.entries else ():
            if not listener.done():
                listener.set_result(None)

    def _set_timer(self, now: Instant) -> None:
        deadline = min(self.engine.deadline, now.steady + IDLE_SECONDS_MAX)
        if deadline <= now.steady:
            self._wake()
        elif deadline < self._timer_at:  # an early timer only costs an empty turn
            if self._timer:
                self._timer.cancel()
            self._timer_at = deadline
            self._timer = self._loop.call_later(deadline - self.clock.now().steady, self._ring)

    def _ring(self) -> None:
        self._timer_at = inf
        self._wake()
