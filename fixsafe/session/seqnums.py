"""The one owner of a session's sequence numbers, and of what they prove.

`Session` counts messages in `numbers`. Every other change is made here: resets, a person's
numbers, whether reports may have been lost, and whether the venue has read what we sent.
"""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct, field

from fixsafe.errors import InvalidRequest
from fixsafe.session.schedule import Schedule
from fixsafe.session.settings import SeqNums

SEQ_MAX = 2**31 - 1
PROOFS_KEPT = 16
EDGE_SECONDS = 2.0  # a Logout or Logon this near to the close or the opening is on time


@dataclass(frozen=True)
class Renumbering:
    """Either a reset, which the next Logon asks the venue to join, or new numbers."""

    next_in: int | None = None
    next_out: int | None = None
    reset: bool = False

    def __post_init__(self) -> None:
        if not self.reset and self.next_in is None and self.next_out is None:
            raise InvalidRequest("give next_in, next_out or both")
        for name, number in (("next_in", self.next_in), ("next_out", self.next_out)):
            if number is not None and (type(number) is not int or not 1 <= number <= SEQ_MAX):
                raise InvalidRequest(f"{name}: give a whole number from 1 to {SEQ_MAX}")


class Proof(NamedTuple):
    """After this Logon, the venue said that it had not counted our messages `begin` to `end`."""

    logon: int
    begin: int
    end: int


class Sequence(Struct, array_like=True):
    """It is stored with every turn. Any break in the counting raises `numbers.epoch`."""

    numbers: SeqNums = field(default_factory=SeqNums)
    reset_next: bool = False  # the next Logon says 141=Y
    numbered_at: float | None = None  # UTC; no scheduled reset up to then is still to be made
    logon_epoch: int = 0  # the epoch of the last logon, which the next three speak of
    answered_to: int = 0  # our highest number that the venue has answered
    proofs: list[Proof] = []
    logon_seq: int | None = None  # our last Logon, until a ResendRequest has followed it
    unbroken_epoch: int = 0  # the epoch up to which no reset has cost us a report
    left_cleanly_at: float | None = None  # UTC; a Logout with the expected MsgSeqNum came then
    counted_to: int = 0  # the venue's highest number that we counted before a person set ours back

    # Resets

    def renumber(self, change: Renumbering, utc: float) -> str:
        """Says what was done."""
        old = self.numbers
        next_in = 1 if change.reset else change.next_in or old.next_in
        next_out = 1 if change.reset else change.next_out or old.next_out
        self.numbers = SeqNums(next_in, next_out, old.epoch + 1)
        self.reset_next, self.numbered_at = change.reset, utc
        if next_in < old.next_in:
            self.counted_to = max(self.counted_to, old.next_in - 1)
        return f"a person {'reset' if change.reset else 'set'} {self._compared_with(old)}"

    def reset_on_schedule(self, schedule: Schedule, utc: float) -> str:
        """One reset stands for all that have fallen due. Says what was done."""
        old, self.numbered_at = self.start_over(), utc
        self.reset_next |= schedule.announce_reset
        self.mind_reset(schedule, schedule.last_reset(utc))
        return f"the schedule reset {self._compared_with(old)}"

    def start_over(self) -> SeqNums:
        old, self.numbers = self.numbers, SeqNums(epoch=self.numbers.epoch + 1)
        self.counted_to = 0
        return old

    def follow_reset(self) -> None:
        """The session layer has started both numbers again."""
        self.counted_to = 0

    def distrust(self) -> None:
        """One side has lost count, so earlier numbers prove nothing."""
        self.numbers.epoch += 1

    def reserve(self, count: int) -> None:
        """For messages to a peer that is away. It finds the gap at its next logon."""
        self.numbers.next_out += count

    def take_back_inbound(self, next_in: int) -> None:
        """The venue may not count what it says to a stranger. If it does, we fetch the gap."""
        self.numbers.next_in = next_in

    def _compared_with(self, old: SeqNums) -> str:
        new = self.numbers
        outbound, inbound = f"{old.next_out} to {new.next_out}", f"{old.next_in} to {new.next_in}"
        return f"the sequence numbers: out {outbound}, in {inbound}"

    # Continuity: a reset discards the reports that were waiting at the venue

    def mind_logout(self, utc: float) -> None:
        """A Logout with the expected MsgSeqNum means that no message was missed."""
        self.left_cleanly_at = utc

    def mind_reset(self, schedule: Schedule, utc: float) -> None:
        """The epoch was just raised for a reset at `utc`. Outside the hours, that lost nothing."""
        left = self.left_cleanly_at
        if left is None or self.unbroken_epoch != self.numbers.epoch - 1:
            return
        if utc <= left or schedule.stays_closed(left + EDGE_SECONDS, utc - EDGE_SECONDS):
            self.unbroken_epoch = self.numbers.epoch

    def log_on(self, logon_seq: int, trades_through_resets: bool) -> bool:
        """Returns whether reports may have been lost since the last logon."""
        epoch = self.numbers.epoch
        was_reset = self.logon_epoch != epoch
        has_gap = self.unbroken_epoch != epoch or (was_reset and trades_through_resets)
        if was_reset:
            self.answered_to, self.proofs = 0, []
        self.logon_epoch = self.unbroken_epoch = epoch
        self.logon_seq, self.left_cleanly_at, self.reset_next = logon_seq, None, False
        return has_gap

    # Sequence proof: the venue asks for a number, and so says that it never read it

    def prove(self, begin: int, end: int) -> Proof | None:
        """Only the first ResendRequest after a Logon counts, for numbers below the Logon's."""
        logon, self.logon_seq = self.logon_seq, None
        # Whoever asks for 1, our first Logon, has most likely lost count.
        if logon is None or not max(self.answered_to, 1) < begin <= min(end, logon - 1):
            return None
        self.proofs = [*self.proofs[1 - PROOFS_KEPT :], Proof(logon, begin, min(end, logon - 1))]
        return self.proofs[-1]

    def answered(self, seq: int) -> list[Proof]:
        """The venue has read this message of ours. Returns the proofs that are thereby void."""
        if self.answered_to < seq < self.numbers.next_out:
            self.answered_to = seq
        if not self.proofs or seq > self.proofs[-1].end:
            return []
        void = [proof for proof in self.proofs if proof.begin <= seq <= proof.end]
        self.proofs = [proof for proof in self.proofs if proof not in void]
        return void
