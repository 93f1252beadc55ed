"""A client's reports, from when they are made until it is known to have read them.

They wait in the journal and not in memory, so a client that is away or slow costs only disk.
"""

from bisect import bisect_right
from collections.abc import Iterator

from fixsafe.instant import Instant
from fixsafe.session import Session
from fixsafe.session.outbox import SentMessage
from fixsafe.store.index import batch_key
from fixsafe.store.records import ClientRecord, ReportsEntry
from fixsafe.store.snapshot import Snapshot
from fixsafe.store.tables import Damaged
from fixsafe.wire import msg_types
from fixsafe.wire.timestamps import format_utc

BATCH_MAX, SENT_PER_TURN_MAX = 256, 2048


class ReportQueue:
    """It is also the session layer's `SentMessages`."""

    def __init__(self, client: str, record: ClientRecord, store: Snapshot) -> None:
        self.new: list[tuple[str, str]] = []  # in this turn: each one's MsgType and body
        self._client, self._record, self._store = client, record, store

    @property
    def has_unsent(self) -> bool:
        return self._record.sent_to < self._record.last_batch

    def send(self, session: Session, now: Instant) -> tuple[list[ReportsEntry], list[bytes]]:
        """Those that have waited go first. Call this or `keep` at the end of each turn."""
        record, entries, data = self._record, list[ReportsEntry](), list[bytes]()
        while self.has_unsent and len(data) + len(entries) < SENT_PER_TURN_MAX:
            reports = self._batch(record.sent_to + 1).reports
            if record.sent_to < record.reset_after:
                reports = [one for one in reports if _outlasts_a_reset(*one)]
            entries.append(ReportsEntry(now.utc, self._client, record.sent_to + 1, 0, reports))
            data += self._number(entries[-1], session, now)
        for entry in self._new_batches(now):
            entries.append(entry)
            if entry.batch == record.sent_to + 1 and len(data) < SENT_PER_TURN_MAX:
                data += self._number(entry, session, now)
        return entries, data

    def _number(self, entry: ReportsEntry, session: Session, now: Instant) -> list[bytes]:
        record = self._record
        entry.seq, record.sent_to = record.sequence.numbers.next_out, entry.batch
        return session.send_kept(entry.reports, now, poss_resend=entry.batch <= record.reset_after)

    def keep(self, is_away: bool, now: Instant) -> list[ReportsEntry]:
        """A client that is away finds them by a gap in the numbers, as at any venue."""
        record, entries = self._record, list(self._new_batches(now))
        numbers = record.sequence.numbers
        can_number = is_away and record.epoch == numbers.epoch
        for entry in entries:
            if can_number and entry.batch == record.sent_to + 1:
                entry.seq, record.sent_to = numbers.next_out, entry.batch
                record.sequence.reserve(len(entry.reports))
        return entries

    def rewind(self) -> None:
        """The numbers have changed, so what may be unread is sent again under new ones.

        Call at each Logon until a round trip shows that the client goes by those. If they are too
        low for it, they creep up with each try, and it never asks for what the failed tries sent.
        """
        record = self._record
        record.sent_to, record.reset_after = record.read_to, record.last_batch
        next_out = record.sequence.numbers.next_out
        if record.first_sent <= record.read_to and self._end_of(record.read_to) > next_out:
            record.first_sent = record.read_to + 1  # those numbers will be used again

    def mark_unread(self, seq: int) -> None:
        """The client lacks this message, whatever TestRequests it has answered since."""
        record = self._record
        read = range(record.first_sent, record.read_to + 1)
        if read and self._end_of(read[-1]) > seq:
            record.read_to = read[bisect_right(read, seq, key=self._end_of)] - 1

    def _end_of(self, number: int) -> int:
        """The MsgSeqNum after this batch."""
        batch = self._batch(number)
        return batch.seq + len(batch.reports)

    def _new_batches(self, now: Instant) -> Iterator[ReportsEntry]:
        new, self.new = self.new, []
        for start in range(0, len(new), BATCH_MAX):
            self._record.last_batch += 1
            batch = self._record.last_batch
            yield ReportsEntry(now.utc, self._client, batch, 0, new[start : start + BATCH_MAX])

    def _batch(self, number: int) -> ReportsEntry:
        position = self._store.number_of_key(batch_key(self._client, number))
        entry = self._store.entry(position) if position else None
        if not isinstance(entry, ReportsEntry):
            raise Damaged(f"batch {number} of the reports for {self._client} is missing")
        return entry

    # For the session layer

    def record(self, sent: SentMessage) -> None:
        """Never called: reports go by `send_kept`."""

    def between(self, begin: int, end: int) -> Iterator[SentMessage]:
        numbered = range(self._record.first_sent, self._record.sent_to + 1)
        first = bisect_right(numbered, begin, key=lambda number: self._batch(number).seq) - 1
        for entry in map(self._batch, numbered[max(first, 0) :]):
            flag = "97=Y\x01" if entry.batch <= self._record.reset_after else ""
            for seq, (msg_type, body) in enumerate(entry.reports, entry.seq):
                if seq > end:
                    return
                if seq >= begin:
                    yield SentMessage(seq, msg_type, format_utc(entry.at), flag + body)

    def clear(self) -> None:
        """Both sides have started their numbers again."""
        self._record.epoch = self._record.sequence.numbers.epoch
        self.rewind()


def _outlasts_a_reset(msg_type: str, body: str) -> bool:
    """A 35=j names a MsgSeqNum of before. A status has no ExecID, and so would pass for news."""
    return msg_type != msg_types.BUSINESS_MESSAGE_REJECT and "\x0117=0\x01" not in body
