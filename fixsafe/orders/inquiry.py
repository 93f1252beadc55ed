"""Asking the venue about one order: whom to ask about next, and what the answers add up to."""

from dataclasses import dataclass
from enum import Enum
from math import inf

from fixsafe.orders.facts import Policy
from fixsafe.orders.seam import Query

PAUSE_MAX = 600.0


class Finding(Enum):
    MISSING = "not found"
    TRACED = "not found, but something is unexplained"
    UNCHANGED = "found on its old terms"
    PENDING = "found with a request pending"


@dataclass(slots=True)
class _Trail:
    """An unbroken run of one finding under one ClOrdID."""

    finding: Finding
    counts_from: float  # a question sent earlier than this confirms nothing
    due: float
    confirmations: int = 0


def back_off(first: float, times: int, longest: float = PAUSE_MAX) -> float:
    return min(first * (1 << min(times, 30)), max(first, longest))


class Inquiry:
    """Lives for one connection and one set of attempts. One question is open at a time."""

    def __init__(self, policy: Policy, now: float, expiry: float) -> None:
        self._policy = policy
        self._expiry = expiry  # until then the venue may still take the request
        self._trails: dict[str, _Trail] = {}
        self._paused_until = now
        self.quiet_at = now + policy.settle  # by then, any trace would have shown
        self.question: Query | None = None
        self.silences = 0
        self.unexplained = ""  # what came with the last not-found

    def next_question(self, cl_ord_ids: list[str]) -> tuple[float, str]:
        """When to ask next, and under which ID. Earlier IDs in the list win ties."""
        due, chosen = inf, ""
        for cl_ord_id in cl_ord_ids:
            trail = self._trails.get(cl_ord_id)
            if (at := trail.due if trail else -inf) < due:
                due, chosen = at, cl_ord_id
        return max(due, self._paused_until), chosen

    def answered(self, query: Query, finding: Finding, now: float, clock_lag: float = 0) -> bool:
        """Record an answer. True if it is the first or second of its kind, and so is news."""
        if self.question is query:
            self.question = None
        self.silences = 0
        trail = self._trails.get(query.cl_ord_id)
        if trail is None or trail.finding is not finding:
            counts_from = max(now, self._expiry + clock_lag) + self._policy.settle
            self._trails[query.cl_ord_id] = _Trail(finding, counts_from, due=counts_from)
            return True
        if query.at < trail.counts_from:
            return False
        trail.confirmations += 1
        trail.due = now + back_off(self._policy.settle, trail.confirmations)
        return trail.confirmations == 1

    def unanswered(self, now: float, longest: float = PAUSE_MAX) -> None:
        """Silence is no evidence. It only slows the asking."""
        self.question = None
        if self.silences:
            pause = back_off(self._policy.ack_timeout, self.silences - 1, longest)
            self._paused_until = now + pause
        self.silences += 1

    def twice(self, cl_ord_id: str | None) -> Finding | None:
        """The finding under this ID, once a question sent `settle` after it got the same."""
        trail = self._trails.get(cl_ord_id or "")
        return trail.finding if trail and trail.confirmations else None

    def missing(self, cl_ord_ids: list[str]) -> bool:
        """False with no ID to ask under, as for a queued order of a restored store."""
        return {self.twice(cl_ord_id) for cl_ord_id in cl_ord_ids} == {Finding.MISSING}
