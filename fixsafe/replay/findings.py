"""What a replay found wrong, with repeats grouped."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal

from msgspec import Struct

from fixsafe.replay.sessions import LoggedSession
from fixsafe.replay.spool import LogEntry

Severity = Literal["error", "warning", "info"]

# In the order of showing.
SEVERITIES: dict[str, Severity] = {
    "duplicate_order": "error",
    "overfill": "error",
    "broken_chain": "error",
    "unanswered_order": "error",
    "unreadable_file": "error",
    "truncated": "error",
    "possible_retry": "warning",
    "unanswered_request": "warning",
    "blind_resend": "warning",
    "stale_replay": "warning",
    "cl_ord_id_reused": "warning",
    "sequence_gap": "warning",
    "reject": "warning",
    "bad_checksum": "warning",
    "cl_ord_id_not_increasing": "info",
    "sequence_reset": "info",
}
_RANKS = {kind: rank for rank, kind in enumerate(SEVERITIES)}
PLACES_MAX = 100


@dataclass(frozen=True)
class Scope:
    """What to show. Everything is replayed regardless, so that a filter causes no false alarm."""

    session: str | None = None
    since: float = -inf
    until: float = inf
    order: str | None = None  # any ID in its messages

    def holds(self, session: LoggedSession, first_time: float, last_time: float) -> bool:
        return (
            last_time >= self.since
            and first_time <= self.until
            and (self.session is None or session.is_called(self.session))
        )


class ReplayFinding(Struct, gc=False):
    kind: str
    message: str  # about the first occurrence
    places: list[tuple[int, int]]  # the source and line of each occurrence
    session: LoggedSession | None = None  # None if it is about a file
    orders: Sequence[int] = ()  # the ref of each order that it is about
    ref: int = 0  # of the message at the first place
    evidence: Sequence[int] = ()  # refs
    left_out: int = 0  # of the evidence
    extra_qty: str | None = None
    count: int = 1
    is_shown: bool = True
    cl_ord_id: str | None = None
    is_minor: bool = False  # a warning, whatever its kind

    @property
    def severity(self) -> Severity:
        return "warning" if self.is_minor else SEVERITIES[self.kind]

    @property
    def may_hide_orders(self) -> bool:
        return self.kind == "truncated" and not self.is_minor

    @property
    def needs_action(self) -> bool:
        return self.severity == "error" or self.kind in ("possible_retry", "unanswered_request")


class Findings:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._groups: dict[Hashable, ReplayFinding] = {}

    def add(
        self,
        kind: str,
        where: LogEntry,
        message: str,
        evidence: Sequence[LogEntry] = (),
        *,
        orders: tuple[int, ...] = (),
        group: Hashable = None,
        left_out: int = 0,
        extra_qty: str | None = None,
        is_minor: bool = False,
    ) -> None:
        """Findings of one kind, session, order and `group` become one.

        One about an order is shown with that order. Any other is shown if it is in the scope.
        """
        session = where.flow.session
        if session.client and (orders or kind == "cl_ord_id_not_increasing"):
            return  # the gateway is no venue: what became of the order shows on the venue's session
        is_shown = not orders and self._scope.holds(session, where.at, where.at)
        refs = [logged.ref for logged in evidence or [where]]
        places = [(where.source, where.line)]
        finding = ReplayFinding(
            kind, message, places, session, orders, where.ref, refs, left_out, extra_qty
        )
        finding.is_shown, finding.is_minor = is_shown, is_minor
        self._merge((kind, session, orders, group, is_shown, is_minor), finding)

    def add_for_file(self, kind: str, source: int, line: int, message: str) -> None:
        """No filter hides it: nobody knows what the unread part holds."""
        self._merge((kind, source, message), ReplayFinding(kind, message, [(source, line)]))

    def _merge(self, key: Hashable, finding: ReplayFinding) -> None:
        first = self._groups.setdefault(key, finding)
        if first is not finding:
            first.count += 1
            if first.count <= PLACES_MAX:
                first.places += finding.places

    def worst_first(self) -> list[ReplayFinding]:
        findings = self._groups.values()
        return sorted(findings, key=lambda one: (_RANKS[one.kind], one.is_minor, one.places[0]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
