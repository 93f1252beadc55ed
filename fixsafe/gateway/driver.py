"""Runs the engine's turns on the event loop, and wakes those who wait for one."""

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from math import inf
from time import perf_counter
from typing import NamedTuple, TypeAlias, TypeVar

from fixsafe.acceptor.plan import ClientPlan
from fixsafe.acceptor.route import ClientRoute
from fixsafe.cluster.member import Member, Takeover
from fixsafe.errors import FixsafeError, NotLeader, Overloaded, Unavailable
from fixsafe.gateway.clock import Clock
from fixsafe.gateway.engine import Engine, Turn
from fixsafe.gateway.routing import make_transport
from fixsafe.instant import Instant
from fixsafe.monitoring.alerts import Alerts
from fixsafe.monitoring.logbook import log_turn
from fixsafe.monitoring.metrics import Metrics
from fixsafe.monitoring.watch import Watch
from fixsafe.orders import views
from fixsafe.orders.account import Account
from fixsafe.routes.route import Happening, Plan, Route
from fixsafe.store.records import OtherEntry
from fixsafe.store.store import Batch, Store
from fixsafe.transport.acceptor import ClientPort, ClientTransport, make_ports

LOGOUT_SECONDS_MAX = 3.0
CALLS_WAITING_MAX = 50_000
IDLE_SECONDS_MAX = 1.0  # no timer notices a wall clock that steps, or a machine that has slept
# While appends take longer than this on average, a thread makes them, and the loop goes on.
# A quicker one would cost less than the hand-over.
SLOW_APPEND_SECONDS = 0.001
_HAND_OVER_SECONDS_MAX = 0.25
# An HTTP request takes several passes of the loop. After a long turn it gets so many with no turn.
_LONG_TURN_SECONDS, _FREE_PASSES = 0.002, 6

Done = TypeVar("Done")
Answer = TypeVar("Answer")
Waiter: TypeAlias = "asyncio.Future[views.Order | None]"

log = logging.getLogger("fixsafe")


class Appending(NamedTuple):
    turn: Turn
    sessions: list[views.SessionInfo]  # as committed before it


class Driver:
    """Memory may be read between turns. While one is `appending`, it is ahead of the disk."""

    def __init__(
        self,
        store: Store,
        plans: list[Plan],
        alerts: Alerts | None,
        account_type: type[Account] = Account,
        cluster: tuple[Member, Takeover] | None = None,
        clients: Sequence[ClientPlan] = (),
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._member = cluster[0] if cluster else None
        takeover = cluster[1] if cluster else None
        self._sharing: asyncio.Task[None] | None = None
        self.clock = Clock.of_machine(store.reader.last_turn(), takeover and takeover.idle_for)
        self.metrics, self._alerts = Metrics(store.reader), alerts
        now = self.clock.now()
        self.engine = Engine(store, plans, self.clock, now, account_type, takeover, clients)
        for name, route in self.engine.routes.items():
            transport = make_transport(route, self.queue_input, self.clock.now, self._may_speak)
            self.engine.transports[name] = transport
        self.failure: BaseException | None = None
        self.ended = asyncio.Event()
        self.event_readers = asyncio.Lock()
        self.appending: Appending | None = None
        self.message_senders: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by session
        self._waiters: dict[str, dict[Waiter, views.Until]] = {}  # by key
        self._store = store
        self._writer = ThreadPoolExecutor(1, "fixsafe-store")
        self._append_seconds = 0.0  # a moving average
        self._listeners: set[asyncio.Future[None]] = set()
        self._turn_is_due = False
        self._free_passes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        if alerts:
            watched = store.view.index.summary, self.engine.routes, self.engine.manager
            self.engine.watch = Watch(*watched, lambda: alerts.settings.down_after)
            alerts.lead(self.note)
        self._ports = self._listen()
        self._turn()
        self._is_taking_over = self.appending is not None

    def _listen(self) -> list[ClientPort]:
        """Before the first turn, so that no order leaves a gateway that clients cannot reach."""
        routes = self.engine.clients.routes.items()
        links = {
            name: ClientTransport(one, self.queue_input, self._may_speak) for name, one in routes
        }
        self.engine.transports |= links
        ports = make_ports(links.values(), self.queue_input)
        with ExitStack() as opened:
            for port in ports:
                opened.callback(port.close)
                port.keep_opening() if self._member else port.open()
            opened.pop_all()
        return ports

    def check_running(self) -> None:
        if self._member and not self.ended.is_set():
            try:
                self._member.check_lease()
            except NotLeader as deposed:
                self.stop(deposed)
        if self.ended.is_set():
            raise self._unavailable()

    def _may_speak(self) -> bool:
        return self._member is None or self._member.seconds_left > 0

    async def stopped(self) -> None:
        await self.ended.wait()
        if self.failure:
            raise self.failure

    @property
    def awaits_answers(self) -> bool:
        """Some request is about to leave, or has left and is not yet overdue."""
        accounts = (one for one in self.engine.manager.each_account if one.venue.link == "ready")
        orders = (order for account in accounts for order in account.live_orders())
        requests = (request for order in orders for request in order.outstanding)
        return bool(self.engine.calls) or any(r.is_awaited or not r.attempts for r in requests)

    def note(self, entry: OtherEntry) -> None:
        """Have the next turn journal it."""
        self.queue_input(lambda _: self.engine.notes.append(entry))

    def sessions(self) -> list[views.SessionInfo]:
        """With the FIX clients, which have a `session`."""
        if self.appending:
            return self.appending.sessions
        sessions = [route.info() for route in self.engine.routes.values()]
        return sessions + [route.info() for route in self.engine.clients.routes.values()]

    def queue_input(self, happening: Happening) -> None:
        self.engine.happenings.append(happening)
        self._wake()

    def call(
        self, act: Callable[[Instant], Done], view: Callable[[Done], Answer]
    ) -> "asyncio.Future[Answer]":
        """Run `act` in the next turn, and `view` on its result once that is on disk."""
        self.check_running()
        if len(self.engine.calls) >= CALLS_WAITING_MAX:
            raise Overloaded("too many calls are waiting; try again shortly")
        future: asyncio.Future[Answer] = asyncio.Future(loop=self._loop)
        self.engine.calls.append((act, view, future))
        if not self._turn_is_due:
            self._wake()
        return future

    async def wait_for(
        self, key: str, until: views.Until, seconds: float | None
    ) -> views.Order | None:
        """The order once a commit has brought it that far, or None if the time is up."""
        waiter: Waiter = asyncio.Future(loop=self._loop)
        waiting = self._waiters.setdefault(key, {})
        waiting[waiter] = until
        timer = None if seconds is None else self._loop.call_later(seconds, _time_out, waiter)
        try:
            return await waiter
        finally:
            if timer:
                timer.cancel()
            del waiting[waiter]
            if not waiting:
                del self._waiters[key]

    async def next_commit(self, or_empty_turn: bool = False) -> None:
        self.check_running()
        future = self._loop.create_future()
        self._listeners.add(future)
        if or_empty_turn:
            self.queue_input(lambda _: None if future.done() else future.set_result(None))
        try:
            await future
        finally:
            self._listeners.discard(future)

    async def taken_over(self) -> None:
        """A new leader's first commit brings its halt and its doubts, so reads wait for it."""
        if self._is_taking_over:
            await self.next_commit()

    async def until(self, is_so: Callable[[], bool], seconds: float) -> None:
        """Wait for a commit that makes it so, but no longer than this."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.appending or not is_so():
                    await self.next_commit()

    def stop(self, failure: BaseException | None = None) -> None:
        """End at once. Whoever still waits is told that the gateway is gone."""
        if self.ended.is_set():
            return
        self.failure = failure
        self.ended.set()
        if self._timer:
            self._timer.cancel()
        for port in self._ports:
            port.close()
        for transport in self.engine.transports.values():
            transport.hang_up()
        if self._sharing:
            self._sharing.cancel()
        self._writer.shutdown()
        calls = self.engine.calls + (self.appending.turn.calls if self.appending else [])
        waiters = (future for waiting in self._waiters.values() for future in waiting)
        for future in (*(call[2] for call in calls), *waiters, *self._listeners):
            if not future.done():
                future.set_exception(self._unavailable())

    def _unavailable(self) -> Unavailable:
        cause = f": {self.failure}" if self.failure else ""
        return Unavailable(f"the gateway has stopped{cause}. Repeat the call under the same key")

    # A turn

    def _wake(self) -> None:
        if not self._turn_is_due:
            self._turn_is_due = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        """Prepares a turn. `_store_turn` commits it, and goes on to `_release`."""
        if self._free_passes:  # after a long turn, HTTP gets its chance first
            self._free_passes -= 1
            self._loop.call_soon(self._turn)
            return
        self._turn_is_due, began = False, perf_counter()
        if self.ended.is_set() or self.appending:
            return
        try:
            is_slow = self._append_seconds > SLOW_APPEND_SECONDS
            sessions = self.sessions() if is_slow or self._member else []
            turn = self.engine.prepare(self.clock.now())
            self.appending = Appending(turn, sessions)
            if turn.batch and self._member:
                self._sharing = self._loop.create_task(self._share(self._member, turn, turn.batch))
            else:
                self._store_turn(turn)
        except Exception as error:
            self._fail(error)
        if perf_counter() - began > _LONG_TURN_SECONDS:
            self._free_passes = _FREE_PASSES

    async def _share(self, member: Member, turn: Turn, batch: Batch) -> None:
        """PostgreSQL has each turn before LMDB does."""
        try:
            await member.append(batch, lambda: self.clock.now().monotonic - turn.now.monotonic)
            self._store_turn(turn)
        except Exception as error:
            self._fail(error)

    def _store_turn(self, turn: Turn) -> None:
        if turn.batch and self._append_seconds > SLOW_APPEND_SECONDS:
            self._append_in_thread(turn.batch)
            return
        while turn.batch and not self._append(turn.batch):  # the commit, by `Store.append`
            self._store.grow()  # LMDB's map was full
        self._release(turn)  # `Engine.release`, and then `_notify`

    def _append(self, batch: Batch, before_sync: Callable[[], object] = bool) -> bool:
        began = perf_counter()
        is_stored = self._store.append(batch, before_sync)
        batch.seconds = perf_counter() - began
        return is_stored

    def _append_in_thread(self, batch: Batch) -> None:
        """The loop waits for the puts, as each of them would have to win the GIL back from it."""
        is_syncing = threading.Event()
        future = self._writer.submit(self._append, batch, is_syncing.set)
        future.add_done_callback(lambda _: is_syncing.set())
        asyncio.wrap_future(future).add_done_callback(self._appended)
        is_syncing.wait(_HAND_OVER_SECONDS_MAX)

    def _appended(self, future: "asyncio.Future[bool]") -> None:
        try:
            if future.result() and self.appending and not self.ended.is_set():
                self._release(self.appending.turn)
            elif self.appending and self.appending.turn.batch and not self.ended.is_set():
                self._store.grow()
                self._append_in_thread(self.appending.turn.batch)
        except Exception as error:
            self._fail(error)

    def _release(self, turn: Turn) -> None:
        if self._member:
            self._member.check_lease()
        self.engine.release(turn)
        self.appending, self._is_taking_over = None, False
        log_turn(self._store.reader, turn.batch, turn.outputs, self.metrics.doubts)
        if batch := turn.batch:
            if not batch.indexes_too:  # or its time says little of the disk
                self._append_seconds += (batch.seconds - self._append_seconds) / 4
            self._notify(turn)
            self.metrics.count(turn.changes, batch.seconds, turn.now)
            if self._alerts:
                self._alerts.collect(self._store.view.index.summary)
        else:
            self._store.refresh()
        self._set_timer(turn.now)

    def _fail(self, error: Exception) -> None:
        """Memory may now be ahead of the disk. A restart recovers from what is stored."""
        if not isinstance(error, NotLeader):
            log.error("stopping: %s", error, exc_info=not isinstance(error, FixsafeError))
        self.stop(error)

    def _notify(self, turn: Turn) -> None:
        for change in turn.changes if self._waiters else ():
            order = change.order
            if waiting := self._waiters.get(order.key):
                for future, until in waiting.items():
                    if views.reached(order, until) and not future.done():
                        future.set_result(views.view_order(order, is_brief=True))
        for listener in self._listeners:
            if not listener.done():
                listener.set_result(None)

    def _set_timer(self, now: Instant) -> None:
        deadline = min(self.engine.deadline, now.monotonic + IDLE_SECONDS_MAX)
        if deadline <= now.monotonic:
            self._wake()
        elif deadline < self._timer_at:  # an early timer only costs an empty turn
            if self._timer:
                self._timer.cancel()
            self._timer_at = deadline
            self._timer = self._loop.call_later(deadline - self.clock.now().monotonic, self._ring)

    def _ring(self) -> None:
        self._timer_at = inf
        self._wake()


def _time_out(waiter: Waiter) -> None:
    if not waiter.done():
        waiter.set_result(None)


async def log_out(driver: Driver, last: Callable[[], Awaitable[None]] | None = None) -> None:
    """What `last` notes is still committed."""

    async def leave(routes: Collection[Route | ClientRoute]) -> None:
        for route in routes:
            driver.queue_input(route.leave)
        await driver.until(lambda: not any(one.is_linked for one in routes), LOGOUT_SECONDS_MAX)

    def are_cancels_answered() -> bool:
        """Those of `cancel_on_disconnect`, which a rate limit or a REST call may hold up."""
        accounts = (one for one in driver.engine.manager.each_account if one.venue.link != "down")
        orders = (order for account in accounts for order in account.live_orders())
        return not any(order.relay and order.pending == "cancel" for order in orders)

    try:
        with suppress(Unavailable, Overloaded):
            await leave(driver.engine.clients.routes.values())
            await driver.until(are_cancels_answered, LOGOUT_SECONDS_MAX)
            await leave(driver.engine.routes.values())
            if last:
                await last()
                await driver.call(lambda _: None, lambda _: None)
    finally:
        driver.stop()
