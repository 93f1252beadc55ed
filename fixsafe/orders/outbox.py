"""Whose turn it is to be sent."""

from heapq import heappop, heappush
from math import inf

from fixsafe.orders.watch import Step, Watch

_QUESTIONS = "\0"  # a lane that is no symbol


class Outbox:
    """Most urgent first, then oldest first. An attempt in doubt holds back later orders."""

    def __init__(self, ids_rise: bool) -> None:
        self._ids_rise = ids_rise
        self._heap: list[tuple[int, int, int, Watch]] = []
        self._pushes = 0
        self._holders: dict[str, set[int]] = {}  # by lane: the orders that block it
        self._held: dict[str | None, list[Watch]] = {}

    def update(self, watch: Watch) -> None:
        """Call after each review."""
        if watch.holds_others:
            self._holders.setdefault(self._lane(watch), set()).add(watch.order.number)
        elif self._holders:
            self._release(watch, self._lane(watch))
        if watch.holds_questions:
            self._holders.setdefault(_QUESTIONS, set()).add(watch.order.number)
        elif self._holders:
            self._release(watch, _QUESTIONS)
        if watch.step != watch.queued_as:
            watch.queued_as = watch.step
            if watch.step != Step.NOTHING:
                self._push(watch)

    def pop(self, least_urgent: int) -> Watch | None:
        while self._heap and self._heap[0][0] <= least_urgent:
            step, _, _, watch = heappop(self._heap)
            if watch.queued_as != step:
                continue
            if self._holders and (lane := self._lane_needed(watch)) in self._holders:
                self._held.setdefault(lane, []).append(watch)
                continue
            watch.queued_as = Step.NOTHING
            return watch
        return None

    @property
    def is_empty(self) -> bool:
        return not self._heap

    def tidy(self, orders: int) -> None:
        """Entries of orders that gave up are dropped only when popped, which takes a link."""
        if len(self._heap) > 2 * orders + 1000:
            self._heap = sorted(entry for entry in self._heap if entry[3].queued_as == entry[0])

    def _push(self, watch: Watch) -> None:
        order = watch.order
        resent = order.current if watch.step == Step.RESEND else None
        rank = resent.rank if resent else order.number
        if watch.poll_at < inf and watch.step == Step.ASK_WORKING:
            rank = 0  # in turn, or old orders would use up the rate limit
        self._pushes += 1
        heappush(self._heap, (watch.step, rank, self._pushes, watch))

    def _lane(self, watch: Watch) -> str:
        return "" if self._ids_rise else watch.order.terms.symbol

    def _lane_needed(self, watch: Watch) -> str | None:
        if watch.step == Step.PLACE or (watch.step == Step.REPLACE and self._ids_rise):
            return self._lane(watch)
        asks = watch.step in (Step.ASK_IN_DOUBT, Step.ASK_WORKING)
        return _QUESTIONS if asks and watch.venue.goes_by_order_id(watch.order) else None

    def _release(self, watch: Watch, lane: str) -> None:
        if (holders := self._holders.get(lane)) is None:
            return
        holders.discard(watch.order.number)
        if not holders:
            del self._holders[lane]
            for waiting in self._held.pop(lane, ()):
                if waiting.queued_as != Step.NOTHING:
                    self._push(waiting)
