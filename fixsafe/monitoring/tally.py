"""Counts what the committed turns did, in plain numbers that cost an order next to nothing."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fixsafe.instant import Instant
from fixsafe.orders.change import Change
from fixsafe.orders.order import Order, Request, Status
from fixsafe.store.browsing import in_doubt_since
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

    order: Order
    request: Request | None  # none if the venue has lost an order that it had acknowledged
    attempts: int
    since: float  # UTC
    is_left: bool = False


class Tally:
    def __init__(self, reader: Reader, inherited: Iterable[Order]) -> None:
        self.commits = Latencies()
        self.acks: defaultdict[str, Latencies] = defaultdict(Latencies)  # by session
        self.recoveries: Counter[tuple[str, Recovery]] = Counter()
        self.doubts: dict[int, Doubt] = {}  # by order number
        for order in inherited:
            if order.reason and _is_in_doubt(order):
                doubt = self._begin(order, in_doubt_since(reader, order))
                doubt.is_left = _needs_a_person(doubt)

    def count(self, changes: list[Change], now: Instant) -> None:
        for change in changes:
            order = change.order
            if order.reason or order.number in self.doubts:
                self._follow(order, now)
            for request in change.requests:
                if request.outcome in ("accepted", "rejected") and request.kind == "new":
                    attempts = request.attempts
                    if attempts and not attempts[-1].doubt:
                        self.acks[order.session].add(now.steady - attempts[-1].at.steady)

    def _begin(self, order: Order, since: float) -> Doubt:
        request = order.current if order.current and order.current.doubt else None
        doubt = Doubt(order, request, len(request.attempts) if request else 0, since)
        self.doubts[order.number] = doubt
        return doubt

    def _follow(self, order: Order, now: Instant) -> None:
        if doubt := self.doubts.get(order.number):
            if doubt.request and len(doubt.request.attempts) > doubt.attempts:
                doubt.attempts = len(doubt.request.attempts)
                self.recoveries[order.session, "resent"] += 1
                if not _is_in_doubt(order):
                    del self.doubts[order.number]
                    return
            if outcome := _outcome(doubt):
                self.recoveries[order.session, outcome] += 1
                del self.doubts[order.number]
                return
        elif _is_in_doubt(order):
            doubt = self._begin(order, now.utc)
        if doubt and not doubt.is_left and _needs_a_person(doubt):
            doubt.is_left = True
            self.recoveries[order.session, "left_in_doubt"] += 1


def _is_in_doubt(order: Order) -> bool:
    return order.status is Status.IN_DOUBT or bool(order.current and order.current.doubt)


def _needs_a_person(doubt: Doubt) -> bool:
    return bool(doubt.order.lost or (doubt.request and doubt.request.reason))


def _outcome(doubt: Doubt) -> Recovery | None:
    order, request = doubt.order, doubt.request
    if _is_in_doubt(order) or (request and request.outcome is None):  # or absent, to be resent
        return None
    if order.resolution:
        return "resolved"
    if request and request.outcome == "not_placed":
        return "not_placed"
    return "rejected" if request and request.outcome == "rejected" else "found"
