"""What a replay found wrong, with repeats grouped."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal

from msgspec import Struct

from fixsafe.replay.sessions import Session
from fixsafe.replay.spool import Logged

Severity = Literal["error", "warning", "info"]

# In the order of showing.
SEVERITIES: dict[str, Severity] = {
    "duplicate_order": "error",
    "overfill": "error",
    "broken_chain": "error",
    "unanswered_order": "error",
    "blind_resend": "warning",
    "stale_replay": "warning",
    "cl_ord_id_reused": "warning",
    "sequence_gap": "warning",
    "reject": "warning",
    "bad_checksum": "warning",
    "truncated": "warning",
    "cl_ord_id_not_increasing": "info",
    "sequence_reset": "info",
}
_RANKS = {kind: rank for rank, kind in enumerate(SEVERITIES)}
PLACES_MAX = 100
EVIDENCE_MAX = 8


@dataclass(frozen=True)
class Scope:
    """What to show. Everything is replayed regardless, so that a filter causes no false alarm."""

    session: str | None = None
    since: float = -inf
    until: float = inf

    def holds(self, session: Session, first_time: float, last_time: float) -> bool:
        return (
            last_time >= self.since
            and first_time <= self.until
            and (self.session is None or session.is_called(self.session))
        )


class Finding(Struct, gc=False):
    kind: str
    message: str  # about the first occurrence
    session: Session
    cl_ord_id: str | None
    places: list[tuple[int, int]]  # the source and line of each occurrence
    ref: int  # of the message at the first place
    evidence: list[int]  # refs
    extra_qty: str | None = None
    count: int = 1

    @property
    def severity(self) -> Severity:
        return SEVERITIES[self.kind]


class Findings:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._groups: dict[Hashable, Finding] = {}

    def add(
        self,
        kind: str,
        where: Logged,
        message: str,
        evidence: Sequence[Logged] = (),
        *,
        cl_ord_id: str | None = None,
        group: Hashable = None,
        extra_qty: str | None = None,
    ) -> None:
        """Findings of one kind, session, order and `group` become one."""
        session, evidence = where.flow.session, evidence or [where]
        times = [logged.at for logged in evidence]
        if not self._scope.holds(session, min(times), max(times)):
            return
        key, place = (kind, session, cl_ord_id, group), (where.source, where.line)
        if finding := self._groups.get(key):
            finding.count += 1
            if finding.count <= PLACES_MAX:
                finding.places.append(place)
            return
        if len(evidence) > EVIDENCE_MAX:
            evidence = [*evidence[: EVIDENCE_MAX // 2], *evidence[-EVIDENCE_MAX // 2 :]]
        refs = [logged.ref for logged in evidence]
        self._groups[key] = Finding(
            kind, message, session, cl_ord_id, [place], where.ref, refs, extra_qty
        )

    def worst_first(self) -> list[Finding]:
        return sorted(self._groups.values(), key=lambda one: (_RANKS[one.kind], one.places[0]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
