"""Counts what the committed turns did, in plain numbers that cost an order next to nothing."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders.live import Change
from fixsafe.orders.state import Awaited, OrderRecord, Rejected, Unacknowledged
from fixsafe.store.reader import Reader

Recovery = Literal["found", "resent", "not_placed", "rejected", "resolved", "left_in_doubt"]

BOUNDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Latencies:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)  # up to each bound, then beyond the last
        self.sum = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.sum += seconds


@dataclass(slots=True)
class Doubt:
    """An order or its replace, from falling in doubt until an outcome."""

    session: str
    since: float  # UTC
    is_left: bool = False  # to a person


class Metrics:
    def __init__(self, reader: Reader) -> None:
        self.commits = Latencies()
        self.acks: defaultdict[str, Latencies] = defaultdict(Latencies)  # by session
        self.recoveries: Counter[tuple[str, Recovery]] = Counter()
        with reader.snapshot() as store:
            since = store.index.summary.doubts
            self.doubts = {n: Doubt(store.head(n)[2], since[n]) for n in since}  # by order number

    def count(self, changes: list[Change], append_seconds: float, now: Instant) -> None:
        self.commits.add(append_seconds)
        for change in changes:
            order = change.order
            if change.level >= e.RECOVERY or (self.doubts and order.number in self.doubts):
                self._follow(change, now)
            elif change.state_before is Unacknowledged and (first := order.chain[0]).outcome:
                is_answered = first.outcome in ("accepted", "rejected") and first.attempts
                if is_answered and type(first.attempts[-1].state) in (Awaited, Rejected):
                    self.acks[order.session].add(now.monotonic - first.attempts[-1].at.monotonic)

    def _follow(self, change: Change, now: Instant) -> None:
        order, doubt = change.order, self.doubts.get(change.order.number)
        if doubt is None and order.is_in_doubt:
            doubt = self.doubts[order.number] = Doubt(order.session, now.utc)
        if doubt is None:
            return
        if outcome := _outcome(order, change.events):
            self.recoveries[order.session, outcome] += 1
        if not order.is_in_doubt and outcome:
            del self.doubts[order.number]
        elif change.level == e.ALERT and order.is_in_doubt and not doubt.is_left:
            doubt.is_left = True
            self.recoveries[order.session, "left_in_doubt"] += 1


def _outcome(order: OrderRecord, events: list[e.OrderEvent]) -> Recovery | None:
    if any(type(event) is e.Resent for event in events):
        return "resent"
    current = order.current
    if order.is_in_doubt or (current and current.attempts and not current.unsettled):
        return None  # or it is absent, and about to be resent
    if order.resolution:
        return "resolved"
    outcomes = {event.outcome for event in events if type(event) is e.Settled}
    if "not_placed" in outcomes:
        return "not_placed"
    return "rejected" if "rejected" in outcomes else "found"
