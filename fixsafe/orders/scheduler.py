"""Whose turn it is to be sent, when each order needs a review, and the venue's rate limits."""

from heapq import heappop, heappush
from itertools import compress, count
from math import inf

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders.protocol import (
    ASK_IN_DOUBT,
    ASK_WORKING,
    CANCEL,
    HOLD_ORDERS,
    HOLD_QUESTIONS,
    NOTHING,
    PLACE,
    REPLACE,
    RESEND,
)
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.venue import Costs, Rates, VenueState

# A cancel queues at the venue behind the status requests that are in flight, so few may be.
QUESTIONS_IN_FLIGHT_MAX = 32
REST_QUESTIONS_MAX = 2  # they are made one at a time
# Beyond so many waiting cancels of one FIX client, they take turns with the others' requests.
CANCELS_AHEAD_MAX = 128

_JITTER = 1.05  # messages that left apart can arrive closer together
_TRANSIT = 1.0  # an order may be this much younger at the venue than by our clock
_QUESTIONS = "\0"  # a lane that is no symbol
_OF_CLIENT = "\1"  # likewise, with the client's name after it


class Slot(Struct, gc=False, eq=False):
    """An order in memory, with what its last review asked for. Another review would do the same."""

    order: OrderRecord
    reviewed_at: Instant | None = None
    action: int = NOTHING
    queued_as: int = NOTHING
    wake_at: float = inf
    client: str | None = None  # the FIX client that placed it


# A heap for each FIX client, and one for all other callers. They take turns.
Queue = dict[str | None, list[tuple[int, int, Slot]]]


class Throttle:
    """A tenth of the allowance may go at once. The rest is paced, so a cancel never waits long."""

    def __init__(self, rates: Rates) -> None:
        self._paid_until: list[float] = []
        self.set_rates(rates)

    def set_rates(self, rates: Rates) -> None:
        """What was spent still counts, against the rate in the same place."""
        self._paces = []  # the interval between messages, and how far a burst may get ahead
        for messages, seconds in rates:
            burst = max(1, messages // 10)
            interval = seconds * _JITTER / (messages - burst + 1)
            self._paces.append((interval, (burst - 1) * interval))
        self._paid_until = (self._paid_until + [-inf] * len(rates))[: len(rates)]
        paid = zip(self._paid_until, self._paces, strict=True)
        self.free_at = max((until - credit for until, (_, credit) in paid), default=-inf)

    def spend(self, now: float) -> None:
        for place, (interval, credit) in enumerate(self._paces):
            paid_until = self._paid_until[place] = max(self._paid_until[place], now) + interval
            self.free_at = max(self.free_at, paid_until - credit)


class RateCounter:
    """A venue's counter for each symbol: requests raise it, time lowers it, and it has a ceiling.

    Orders and replaces leave room for the dearest cancel, so they never hold one up.
    """

    def __init__(self, venue: VenueState) -> None:
        self._facts = facts = venue.facts
        self._ceiling = facts.counter_max - 1  # requests that left apart may arrive together
        self._reserve = max((cost for _, cost in facts.cancel_costs), default=0) + 1
        self._empty_at: dict[str, float] = {}

    def admit(self, order: OrderRecord, action: int, now: float) -> float:
        """Count the order's next request; or return the later time at which there is room."""
        facts = self._facts
        if action == CANCEL:
            cost, falls_at = _cost_by_age(facts.cancel_costs, order, now)
            room = cost
        elif order.is_accepted:  # a replace
            extra, falls_at = _cost_by_age(facts.replace_costs, order, now)
            cost, room = 1 + extra, self._reserve
        else:
            cost, room, falls_at = 1, self._reserve, inf
        empty_at = max(now, self._empty_at.get(order.params.symbol, now))
        free_at = empty_at - max(self._ceiling - room, 0) / facts.counter_decay
        if free_at <= now:
            self._empty_at[order.params.symbol] = empty_at + cost / facts.counter_decay
        return min(free_at, falls_at)


def _cost_by_age(costs: Costs, order: OrderRecord, now: float) -> tuple[int, float]:
    """The cost now, and when it next falls. A replace may make an order young again."""
    sent = (link for link in reversed(order.chain) if link.kind != "cancel" and link.attempts)
    born = next(sent).attempts[-1].at.monotonic + _TRANSIT
    tiers = ((cost, born + age) for age, cost in costs if now < born + age)
    return max(tiers, default=(0, inf))


class Scheduler:
    """Most urgent first, then oldest first. An attempt in doubt holds back later orders."""

    def __init__(self, venue: VenueState) -> None:
        facts = venue.facts
        self._venue = venue
        self._queues: list[Queue] = [{} for _ in range(NOTHING)]
        self._arrivals = count()  # breaks ties
        self._timers: dict[float, list[Slot]] = {}  # the orders of one turn share a time
        self._times: list[float] = []  # a heap of those
        self._holders: dict[str, set[int]] = {}  # by lane: the orders that block it
        self._held: dict[str, list[Slot]] = {}
        self._asking: set[int] = set()  # the orders with a status request in flight
        self._all = Throttle(())
        self._orders = Throttle(facts.order_limits)
        self._counter = RateCounter(venue) if facts.counter_max else None
        self._over_counter: list[Slot] = []
        self._limited_until = inf
        self._owes_turn = False  # to all but the clients with a backlog of cancels
        self.set_rate(None)

    def set_rate(self, rate: int | None) -> None:
        """The session's own, on top of the venue's."""
        facts = self._venue.facts
        self._all.set_rates((*facts.rate_limits, (rate, 1.0)) if rate else facts.rate_limits)
        self.is_limited = bool(rate or facts.rate_limits or facts.order_limits or self._counter)

    def update(self, slot: Slot, wake_at: float, holds: tuple[int, ...]) -> None:
        """Call after each review."""
        order = slot.order
        if holds or self._holders:
            self._hold(order.number, self._lane(order), HOLD_ORDERS in holds)
            self._hold(order.number, _QUESTIONS, HOLD_QUESTIONS in holds)
        if order.check and order.check.asked_at is not None:
            self._asking.add(order.number)
        elif self._asking:
            self._asking.discard(order.number)
        if slot.action != slot.queued_as:
            self.enqueue(slot)
        if wake_at == inf:
            slot.wake_at = inf
        elif wake_at != slot.wake_at:
            self.wake(slot, wake_at)

    def enqueue(self, slot: Slot) -> None:
        action = slot.queued_as = slot.action
        if action == NOTHING:
            return
        rank = slot.order.number if action == PLACE else _rank(slot.order, action)
        client = None if action == RESEND else slot.client  # their ClOrdIDs must rise
        heappush(self._queues[action].setdefault(client, []), (rank, next(self._arrivals), slot))

    def orders_waiting(self, client: str) -> int:
        return len(self._queues[PLACE].get(client, ()))

    def withhold(self, client: str, holds: bool) -> None:
        """While it holds, no order or replace of this client leaves."""
        self._hold(0, _OF_CLIENT + client, holds)

    def wake(self, slot: Slot, at: float) -> None:
        slot.wake_at = at
        if at in self._timers:
            self._timers[at].append(slot)
        else:
            self._timers[at] = [slot]
            heappush(self._times, at)

    def pop(self, least_urgent: int, now: float) -> Slot | None:
        """The order whose `action` may leave now. If `is_limited`, `admit` must agree."""
        if self._owes_turn and self._all.free_at <= now:
            self._owes_turn = False
            if other := self._pop_of_others(least_urgent, now):
                return other
        for action, queue in compress(enumerate(self._queues), self._queues):
            while (
                queue
                and action <= least_urgent
                and ((action == PLACE and not self.is_limited) or self._may_leave(action, now))
            ):
                heap = queue.pop(client := next(iter(queue)))
                slot = heappop(heap)[2]
                if heap:
                    queue[client] = heap  # behind the others
                    if action == CANCEL and client and len(heap) > CANCELS_AHEAD_MAX:
                        self._owes_turn = True
                if slot.queued_as != action:
                    continue
                if self._holders and (lane := self._lane_needed(slot)) in self._holders:
                    self._held.setdefault(lane, []).append(slot)
                    continue
                slot.queued_as = NOTHING
                return slot
        return None

    def _pop_of_others(self, least_urgent: int, now: float) -> Slot | None:
        """A client's orders stay behind its own cancels."""
        cancels = self._queues[CANCEL].items()
        busy = [client for client, heap in cancels if client and len(heap) > CANCELS_AHEAD_MAX]
        aside = [{one: queue.pop(one) for one in busy if one in queue} for queue in self._queues]
        slot = self.pop(least_urgent, now)
        for queue, heaps in zip(self._queues, aside, strict=True):
            queue.update(heaps)
        return slot

    def admit(self, slot: Slot, now: float) -> bool:
        """Count the message against the limits, or keep the order until there is room for it."""
        is_question = slot.action in (ASK_IN_DOUBT, ASK_WORKING)
        counter = None if is_question else self._counter
        if counter and (free_at := counter.admit(slot.order, slot.action, now)) > now:
            slot.queued_as, self._limited_until = slot.action, min(self._limited_until, free_at)
            self._over_counter.append(slot)
            return False
        self.spend(now, is_order=not is_question and slot.action != CANCEL)
        return True

    def has_room(self, now: float, is_order: bool) -> bool:
        free_at = max(self._all.free_at, self._orders.free_at) if is_order else self._all.free_at
        if free_at > now:
            self._limited_until = min(self._limited_until, free_at)
        return free_at <= now

    def spend(self, now: float, is_order: bool) -> None:
        self._all.spend(now)
        if is_order:
            self._orders.spend(now)

    def due(self, now: float) -> list[Slot]:
        """The orders whose timers have rung."""
        if self._limited_until <= now:
            waiting, self._over_counter, self._limited_until = self._over_counter, [], inf
            self._enqueue_again(waiting)
        rung = []
        while self._times and self._times[0] <= now:
            for slot in self._timers.pop(at := heappop(self._times)):
                if slot.wake_at == at:
                    slot.wake_at = inf
                    rung.append(slot)
        return rung

    @property
    def deadline(self) -> float:
        while self._times:
            slots = self._timers[at := self._times[0]]
            while slots and slots[-1].wake_at != at:
                slots.pop()
            if slots:
                return min(at, self._limited_until)
            del self._timers[heappop(self._times)]
        return self._limited_until

    def tidy(self, orders: int) -> None:
        """Outdated entries are dropped only when popped, which takes a link."""
        for action, queue in compress(enumerate(self._queues), self._queues):
            for client in [one for one, heap in queue.items() if len(heap) > 2 * orders + 1000]:
                if heap := sorted(one for one in queue.pop(client) if one[2].queued_as == action):
                    queue[client] = heap

    def _may_leave(self, action: int, now: float) -> bool:
        is_question = action in (ASK_IN_DOUBT, ASK_WORKING)
        if is_question:
            over_fix = self._venue.asks_over_fix or self._venue.can_ask_by_order_id
            if len(self._asking) >= (QUESTIONS_IN_FLIGHT_MAX if over_fix else REST_QUESTIONS_MAX):
                return False
        return not self.is_limited or self.has_room(now, not is_question and action != CANCEL)

    def _lane(self, order: OrderRecord) -> str:
        return "" if self._venue.facts.ids_rise else order.params.symbol

    def _lane_needed(self, slot: Slot) -> str | None:
        action, venue = slot.queued_as, self._venue
        if action in (RESEND, REPLACE, PLACE) and f"{_OF_CLIENT}{slot.client}" in self._holders:
            return f"{_OF_CLIENT}{slot.client}"
        if action == PLACE or (action == REPLACE and venue.facts.ids_rise):
            return self._lane(slot.order)
        is_question = action in (ASK_IN_DOUBT, ASK_WORKING)
        return _QUESTIONS if is_question and venue.goes_by_order_id(slot.order) else None

    def _hold(self, number: int, lane: str, holds: bool) -> None:
        if holds:
            self._holders.setdefault(lane, set()).add(number)
        elif number in (holders := self._holders.get(lane, set())):
            holders.remove(number)
            if not holders:
                del self._holders[lane]
                self._enqueue_again(self._held.pop(lane, []))

    def _enqueue_again(self, slots: list[Slot]) -> None:
        for slot in slots:
            if slot.queued_as != NOTHING:
                self.enqueue(slot)


def _rank(order: OrderRecord, action: int) -> int:
    if action == RESEND and order.current:
        return order.current.rank
    # Questions take turns, or old orders that get no answer would starve the others.
    return 0 if action in (ASK_IN_DOUBT, ASK_WORKING) else order.number
