"""One account's orders in memory: each event is applied and kept, and each order reviewed."""

from collections.abc import Collection, Generator, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from math import inf
from typing import Protocol, TypeVar, cast

from msgspec import Struct

from fixsafe.errors import StoreError
from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import protocol as p
from fixsafe.orders import recovery
from fixsafe.orders.apply import apply
from fixsafe.orders.booked import Booked
from fixsafe.orders.holding import Naming
from fixsafe.orders.ids import ClOrdIds
from fixsafe.orders.limits import Limits
from fixsafe.orders.model import Amendment
from fixsafe.orders.positions import Move, Positions, move_of
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.risk import PreTradeRisk
from fixsafe.orders.scheduler import Scheduler, Slot
from fixsafe.orders.state import NOTHING_BOOKED, Final, OrderRecord, OrderState, Queued
from fixsafe.orders.venue import Calendar, VenueState

_HOLDS = (p.HOLD_ORDERS, p.HOLD_QUESTIONS)
_Result = TypeVar("_Result")


class History(Protocol):
    """What is committed, finished orders included."""

    def order(self, number: int) -> OrderRecord: ...

    def number_of_key(self, key: str) -> int | None: ...

    def number_of_cl_ord_id(self, cl_ord_id: str) -> int | None: ...

    def numbers_adopted_as(self, cl_ord_id: str, sessions: Collection[str]) -> list[int]: ...

    def numbers_of_order_id(self, order_id: str) -> list[int]:
        """Newest first: venues reuse OrderIDs."""

    def replace_of_key(self, number: int, key: str) -> Amendment | None: ...

    def net_qty(self, sessions: frozenset[str], symbol: str) -> Decimal: ...

    @property
    def positions(self) -> Positions: ...

    def last_filled(self, sessions: frozenset[str]) -> int:
        """The number of the order that the venue last reported filled, or 0."""


class Change(Struct, gc=False):
    """What one turn did to one order."""

    order: OrderRecord
    events: list[e.OrderEvent]
    level: int  # the highest among them
    state_before: type[OrderState]
    booked_before: Booked
    move: Move | None = None  # once the turn has ended


@dataclass
class LiveOrders:
    name: str
    names: frozenset[str]  # with the session's former names
    venue: VenueState
    ids: ClOrdIds  # all accounts share this, and the next two
    history: History
    _by_key: dict[str, OrderRecord]

    def __post_init__(self) -> None:
        self.slots: dict[int, Slot] = {}  # by order number
        self.changes: dict[int, Change] = {}  # in this turn
        self.adjustments: list[Move] = []  # likewise
        held = (one for one in self.history.positions.records if one.holding.session in self.names)
        self.set_at = max((one.set_at for one in held), default=0.0)  # any of its positions
        self.naming = Naming()  # the manager keeps it up to date
        self.queued = 0
        self.limits = Limits()
        self.risk: PreTradeRisk | None = None
        self.contract_sizes: dict[str, Decimal] = {}  # as the venue lists them
        self._placed: list[Slot] = []  # in this turn
        self._scheduler = Scheduler(self.venue)
        self._unreviewed: dict[int, Slot] = {}
        self._ended: dict[int, Slot] = {}  # the final ones among those reviewed in this turn
        # What the store's indexes will have only after this turn.
        self.new_ids: dict[str | None, int] = {}
        self.new_order_ids: dict[str | None, int] = {}
        self._in_transit: set[int] = set()  # orders that wait for a TestRequest's round trip
        self._day_ends_at = inf

    @property
    def rate_limits(self) -> Scheduler:
        """Other messages count against them too."""
        return self._scheduler

    def set_limits(self, limits: Limits, now: Instant) -> None:
        """At any point of a turn. They count all that is committed, and the turn so far."""
        self.limits, self.risk = limits, None
        self._scheduler.set_rate(limits.rate)
        if limits == Limits(rate=limits.rate):
            return
        moves = self.moves_of_turn(now)
        held = self.history.positions.of_session(self.name, self.naming, moves, now.utc)
        self.risk = PreTradeRisk(self.name, limits, held, self.venue.calendar, self.contract_sizes)
        for order in self.live_orders():
            self.risk.admit(order)

    def withhold_over_limits(self, now: Instant) -> None:
        """Call after `set_limits`. What they would refuse is neither sent nor sent again."""
        for order, request, text in (
            self.risk.breaches(self.live_orders(), now) if self.risk else ()
        ):
            slot, why = self.slots[order.number], because(Code.OVER_LIMIT, text)
            if not request.attempts:
                self.record(slot, recovery.give_up(order, request, why), now)
            elif not request.no_resend:
                self.record(slot, [e.ResendBarred(request.index, why)], now)

    def set_calendar(self, calendar: Calendar) -> None:
        """Call `set_limits` next."""
        self.venue.calendar, self.venue.day_ends = calendar, -inf

    def moves_of_turn(self, now: Instant) -> list[Move]:
        fills = filter(None, (self._move(change, now) for change in self.changes.values()))
        return [*fills, *self.adjustments]

    def _move(self, change: Change, now: Instant) -> Move | None:
        order, before = change.order, change.booked_before
        if order.booked == before:
            return None
        return move_of(order, before, self.venue.calendar.last_roll(now.utc), now.utc)

    # Orders in memory

    def admit(self, order: OrderRecord) -> Slot:
        """Bring an order into memory. It leaves at the end of a turn in which it is not live."""
        slot = Slot(order, client=order.relay.client if order.relay else None)
        self.slots[order.number] = self._unreviewed[order.number] = slot
        self._by_key[order.key] = order
        self.queued += type(order.state) is Queued
        if self.risk:
            self.risk.admit(order)
        return slot

    def place(self, order: OrderRecord, placed: e.Placed, client: str | None = None) -> None:
        """Queues it for `pull`. Unless it leaves in this turn, `review_unsent` minds its age."""
        slot = self.slots[order.number] = Slot(order, None, p.PLACE, client=client)
        self.changes[order.number] = Change(order, [placed], e.STEP, Queued, NOTHING_BOOKED)
        self._by_key[order.key] = order
        self.queued += 1
        self._placed.append(slot)
        self._scheduler.enqueue(slot)
        if self.risk:
            self.risk.admit(order)

    def orders_waiting(self, client: str) -> int:
        return self._scheduler.orders_waiting(client)

    def withhold(self, client: str, holds: bool) -> None:
        self._scheduler.withhold(client, holds)

    def slot(self, number: int | None) -> Slot | None:
        """The one copy of an order that this turn may change, if it is this account's."""
        if number is None:
            return None
        if slot := self.slots.get(number):
            return slot
        order = self.history.order(number)
        return self.admit(order) if order.session in self.names else None

    def record(self, slot: Slot, events: Iterable[e.OrderEvent], now: Instant) -> None:
        """Each event is applied before a generator makes the next."""
        order = slot.order
        for event in events:
            self._apply(order, event, now)
        self._unreviewed[order.number] = slot  # `recovery.review` gets it before the turn ends
        if self.risk:
            self.risk.count(order, now)

    def record_for_result(
        self, slot: Slot, events: Generator[e.OrderEvent, None, _Result], now: Instant
    ) -> _Result:
        while True:
            try:
                self.record(slot, [next(events)], now)
            except StopIteration as end:
                return cast(_Result, end.value)

    def relay(self, order: OrderRecord, event: e.Relayed, now: Instant) -> None:
        """For an order in memory. No rule looks at this event, so it needs no review."""
        self._apply(order, event, now)

    def _apply(self, order: OrderRecord, event: e.OrderEvent, now: Instant) -> None:
        change = self.changes.get(order.number)
        if change is None:
            change = Change(order, [], 0, type(order.state), order.booked)
            self.changes[order.number] = change
        apply(order, event, now)
        change.events.append(event)
        if event.level > change.level:
            change.level = event.level

    def live_orders(self) -> Iterator[OrderRecord]:
        return (slot.order for slot in self.slots.values())

    # Reviews

    def tick(self, now: Instant) -> None:
        venue = self.venue
        if not venue.day_began <= now.utc < venue.day_ends:
            # One pass for each day spares every order a timer.
            venue.day_began, venue.day_ends = now.utc, venue.calendar.day_may_end(now.utc)
            self.review_all()
        self._day_ends_at = now.monotonic_at(venue.day_ends) if self.slots else inf
        for slot in self._scheduler.due(now.monotonic):
            self._unreviewed[slot.order.number] = slot
        self.review(now)

    def review_all(self) -> None:
        self._unreviewed.update(self.slots)

    def review(self, now: Instant) -> None:
        while self._unreviewed:
            unreviewed, self._unreviewed = self._unreviewed, {}
            for slot in unreviewed.values():
                try:
                    self._review(slot, now)
                except StoreError:
                    raise
                except Exception as error:  # it would stop the gateway again at every start
                    self._park(slot, error, now)

    def _next_due(self, least_urgent: int, now: Instant) -> Slot | None:
        """The order whose `action` is to leave now."""
        scheduler = self._scheduler
        while True:
            if self._unreviewed:
                self.review(now)
            if not (slot := scheduler.pop(least_urgent, now.monotonic)):
                return None
            action, order = slot.action, slot.order
            if action == p.PLACE and len(order.chain) == 1:  # only its age could stop it
                needs_review = recovery.is_stale(order, order.chain[0], now)
            else:  # time has passed, or later IDs have left
                needs_review = slot.reviewed_at is not now or action == p.RESEND
            if needs_review:
                slot.queued_as = action  # or the review would queue it a second time
                self._review(slot, now)
                if slot.action != action:
                    continue
                slot.queued_as = p.NOTHING
            if not scheduler.is_limited or scheduler.admit(slot, now.monotonic):
                return slot

    def _park(self, slot: Slot, error: Exception, now: Instant) -> None:
        """Leave an order to a person, if a bug keeps it from being reviewed."""
        why = because(Code.INTERNAL_ERROR, repr(error)[:200])
        for event in recovery.on_bug(slot.order, why, now):
            self._apply(slot.order, event, now)
        slot.action = p.NOTHING
        self._scheduler.update(slot, inf, ())

    def _review(self, slot: Slot, now: Instant) -> None:
        order, action, wake_at = slot.order, p.NOTHING, inf
        holds: tuple[int, ...] = ()
        for item in recovery.review(order, self.venue, now):
            if not isinstance(item, p.Due):
                self._conclude(order, item, now)
            elif item.at > now.monotonic:
                wake_at = min(wake_at, item.at)
                holds += (item.action,) if item.action in _HOLDS else ()
            elif item.action < action:  # more urgent
                action = item.action
            elif item.action == p.ROUND_TRIP:
                self._in_transit.add(order.number)
        if type(order.state) is Final:
            self._ended[order.number] = slot
        slot.reviewed_at, slot.action = now, action
        self._scheduler.update(slot, wake_at, holds)

    def _conclude(self, order: OrderRecord, event: e.OrderEvent, now: Instant) -> None:
        self._apply(order, event, now)
        if self.risk:
            self.risk.count(order, now)
        if type(event) is e.QuestionClosed and self.venue.silent_since == inf:
            self.venue.silent_since = now.monotonic - self.venue.policy.ack_timeout
            self.review_all()  # those that still wait for their question need wait no longer

    @property
    def deadline(self) -> float:
        """When `tick` is next needed."""
        return min(self._scheduler.deadline, self._day_ends_at)

    def review_unsent(self, now: Instant) -> None:
        """Call once the route has taken what it can."""
        for slot in self._placed:
            if slot.action == p.PLACE:
                self._unreviewed[slot.order.number] = slot
        self._placed.clear()
        self.review(now)

    def end_turn(self, now: Instant) -> list[Change]:
        """Let go of the orders that are no longer live."""
        for number, slot in self._ended.items():
            if not slot.order.is_live:
                del self.slots[number], self._by_key[slot.order.key]
                slot.wake_at, slot.queued_as = inf, p.NOTHING
                if self.risk:
                    self.risk.forget(slot.order)
        self._ended, self.new_ids, self.new_order_ids, self.adjustments = {}, {}, {}, []
        self._scheduler.tidy(len(self.slots))
        changes, self.changes = list(self.changes.values()), {}
        for change in changes:
            order = change.order
            if change.state_before is Queued and type(order.state) is not Queued:
                self.queued -= 1
            if order.booked is not change.booked_before:
                change.move = self._move(change, now)
        return changes
