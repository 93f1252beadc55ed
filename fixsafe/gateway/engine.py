"""The turn: prepare, append, release. It has no socket and no clock, so a simulation can run it.

`prepare` runs every input that is ready through the core. `Store.append` makes the result
durable. Only `release` lets any of it be seen: by readers, by venues and by callers.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, Protocol

from msgspec import Struct

from fixsafe.acceptor.clients import FixClients
from fixsafe.acceptor.plan import ClientPlan
from fixsafe.cluster.member import Takeover
from fixsafe.errors import FixsafeError, NotFound
from fixsafe.gateway.clock import Clock
from fixsafe.gateway.routing import make_route
from fixsafe.gateway.state import GatewayState
from fixsafe.instant import Instant
from fixsafe.monitoring.watch import Watch
from fixsafe.orders.account import Account
from fixsafe.orders.deadman import DeadmanTimers
from fixsafe.orders.live import Change
from fixsafe.orders.protocol import OrderFlow
from fixsafe.orders.reasons import Code, because
from fixsafe.routes.fix.drop_copy import DropCopyFlow
from fixsafe.routes.route import Happening, Output, Plan, Route, RouteContext, Transport
from fixsafe.store.records import FiringEntry, OtherEntry, ReloadEntry
from fixsafe.store.store import Batch, Store
from fixsafe.store.tables import SIGNS, Damaged


class Promise(Protocol):
    """Where a call's answer goes: a future, or the like."""

    def done(self) -> bool: ...

    def set_result(self, result: Any, /) -> None: ...

    def set_exception(self, error: BaseException, /) -> None: ...


# What to do in the turn; how to show its result once that is on disk; and to whom.
PendingCall = tuple[Callable[[Instant], Any], Callable[[Any], Any], Promise]


class Turn(Struct):
    now: Instant
    calls: list[PendingCall]
    results: list[Any]
    changes: list[Change]
    outputs: dict[str, Output]
    batch: Batch | None  # None: there is nothing to store


class Engine:
    def __init__(
        self,
        store: Store,
        plans: list[Plan],
        clock: Clock,
        now: Instant,
        account_type: type[Account] = Account,
        takeover: Takeover | None = None,
        clients: Sequence[ClientPlan] = (),
    ) -> None:
        self.store = store
        self.transports: dict[str, Transport] = {}  # the owner adds one for each route and client
        self.happenings: list[Happening] = []  # for the next turn
        self.calls: list[PendingCall] = []  # likewise
        self.watch: Watch | None = None  # the owner sets it, if anyone is to be alerted
        self._state = state = GatewayState(store, plans, clock, account_type)
        self.manager, self.notes, self.halted_by = state.manager, state.notes, state.halted_by
        self.note_leadership = state.note_leadership
        state.name_sessions([plan.config for plan in plans], now)
        if store.is_behind:
            state.declare_behind(because(Code.STORE_COPIED), now)
        self.routes: dict[str, Route] = {}
        for plan in plans:
            state.mind_identity(plan, now)
            name = plan.config.name
            orders: OrderFlow = self.manager.accounts[plan.config.drop_copy_of or name]
            if plan.config.drop_copy_of:
                orders = DropCopyFlow(name, orders, plan.config.schedule)
            context = RouteContext(state.records[name], orders, store.log, store.view)
            self.routes[name] = make_route(plan, context, now)
            self._configure(plan, now)
        self._timed: list[Account | Route | DeadmanTimers | FixClients] = [self.manager.timers]
        self._timed += [*self.manager.each_account, *self.routes.values()]
        if takeover:
            state.take_over(takeover, now)
        # Another node's wall clock says nothing of how long a request has waited.
        self.manager.start(clock.has_counted if takeover else clock.is_age_known, now)
        self.clients = FixClients(clients, state.clients, self.manager, store, now)
        self._has_clients = bool(state.clients)
        if self._has_clients:
            self._timed.append(self.clients)
            self.clients.start(now)

    def _configure(self, plan: Plan, now: Instant) -> None:
        config, route = plan.config, self.routes[plan.config.name]
        route.plan = plan
        route.set_schedule(self._state.mind_schedule(config, now), now)
        if not config.drop_copy_of:
            self.manager.accounts[config.name].set_limits(config.settings.limits, now)

    def reload(self, plans: list[Plan], entry: ReloadEntry, now: Instant) -> None:
        """The plans differ from those that run in their limits and schedules at most."""
        self.notes.append(entry)
        for plan in plans:
            config, before = plan.config, self.routes[plan.config.name].plan.config
            if config.settings != before.settings:
                self._configure(plan, now)
            if config.settings.limits != before.settings.limits and not config.drop_copy_of:
                self.manager.accounts[config.name].withhold_over_limits(now)

    def route(self, session: str) -> Route:
        if session not in self.routes:
            names = ", ".join([*self.routes, *self.clients.routes])
            raise NotFound(f"there is no such session; use one of {names}")
        return self.routes[session]

    def prepare(self, now: Instant) -> Turn:
        """Memory is then ahead of the disk. If the append fails, throw the engine away."""
        try:
            return self._prepare(now)
        except SIGNS as sign:
            raise Damaged(sign) from None

    def _prepare(self, now: Instant) -> Turn:
        happenings, self.happenings = self.happenings, []
        for happening in happenings:  # such as `FixRoute.received`, with a venue's bytes
            happening(now)
        self.manager.mind_signs(now)  # halts if those show that the store is an old copy
        results = []
        for act, _view, _promise in self.calls:  # such as `OrderManager.place`
            try:
                results.append(act(now))
            except FixsafeError as refusal:
                results.append(refusal)
        if self._has_clients:
            self.clients.read(bool(self.calls), now)
        outputs, entries = self._send_what_is_due(now)  # into `outputs`; nothing leaves yet
        if self._has_clients:
            entries += self.clients.finish(self.transports, outputs, now)
        if self.watch:
            entries += self.watch.check(outputs, now)  # alerts
        changes, batch = self._state.end_turn(entries, now)  # events, messages, sequence numbers
        calls, self.calls = self.calls, []
        return Turn(now, calls, results, changes, outputs, batch)

    def _send_what_is_due(self, now: Instant) -> tuple[dict[str, Output], list[OtherEntry]]:
        """Timers ring, and each route pulls its account's requests."""
        manager, records = self.manager, self._state.unsaved
        outputs: dict[str, Output] = {}
        entries: list[OtherEntry] = []
        if manager.timers.may_be_due(now):
            entries += (FiringEntry(now.utc, 0, firing) for firing in manager.fire_timers(now))
        for account in manager.each_account:
            account.tick(now)
        for name, route in self.routes.items():
            route.advance(now, self.transports[name].has_room)  # by FIX: `send_commands`
            output = outputs[name] = route.take()
            entries += output.entries
            if output.entries:
                records[name] = route.record
            if output.then:
                self.happenings.append(output.then)
        for account in manager.each_account:
            account.review_unsent(now)
        for run in self.store.log.entries:  # a message has moved its session's numbers
            if run.session in self.routes:
                records[run.session] = self.routes[run.session].record
        return outputs, entries

    def release(self, turn: Turn) -> None:
        """Call once the turn's batch is on disk."""
        if turn.batch:
            self.store.release(turn.batch)
        for name, output in turn.outputs.items():
            self.transports[name].carry_out(output)
        for (_, view, promise), result in zip(turn.calls, turn.results, strict=True):
            if promise.done():
                continue
            if isinstance(result, FixsafeError):
                promise.set_exception(result)
            else:
                promise.set_result(view(result))

    @property
    def deadline(self) -> float:
        """The monotonic time at which a turn is next needed."""
        if self.happenings or self.calls:
            return -inf
        return min([one.deadline for one in self._timed])
