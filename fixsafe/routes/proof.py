"""Sequence proof: the venue asks for a number, and so says that it never read it.

A venue that crashes can ask for what it has already booked. So the proof is refused, or later
withdrawn, if the venue has answered anything in the range.
"""

from fixsafe.orders.seam import Disproved, Event
from fixsafe.store.entries import Proof, SessionRecord

PROOFS_KEPT = 16


class ProofKeeper:
    """Lives for one logon. What must outlast it is in the session's record."""

    def __init__(self, record: SessionRecord, logon_seq: int, venue_proves: bool) -> None:
        if record.evidence_epoch != record.numbers.epoch:
            record.evidence_epoch, record.answered_to, record.proofs = record.numbers.epoch, 0, []
        self._record = record
        self._logon_seq = logon_seq
        self._may_prove = venue_proves

    def resend_asked(self, begin: int, end: int) -> Proof | None:
        """Only the first request after a Logon counts, and only for numbers below the Logon's."""
        may_prove, self._may_prove = self._may_prove, False
        record, end = self._record, min(end, self._logon_seq - 1)
        if not may_prove or begin > end or begin <= record.answered_to:
            return None
        text = f"after logon {self._logon_seq} the venue asked for our messages {begin} to {end}"
        proof = Proof(begin, end, f"{text}, so it never read them")
        record.proofs = [*record.proofs[1 - PROOFS_KEPT :], proof]
        return proof

    def answered(self, seq: int | None) -> list[Event]:
        record = self._record
        if seq is None or seq >= record.numbers.next_out:
            return []
        if seq > record.answered_to:
            record.answered_to = seq
        if not record.proofs or seq > record.proofs[-1].end:
            return []
        void = [proof for proof in record.proofs if proof.begin <= seq <= proof.end]
        record.proofs = [proof for proof in record.proofs if proof not in void]
        return [Disproved(proof.text) for proof in void]
