"""Finds out how far a client has read its reports, by a TestRequest behind each burst of them."""

from math import inf
from typing import NamedTuple

from fixsafe.instant import Instant
from fixsafe.session import Session
from fixsafe.store.records import ClientRecord

QUIET_SECONDS = 0.1  # so long a pause ends a burst
BURST_SECONDS_MAX = 1.0
ANSWER_SECONDS = 10.0  # before an unanswered TestRequest is followed by another


class _Question(NamedTuple):
    test_id: str
    batch: int  # the last that was sent before it
    at: Instant


class Receipts:
    """For one connection."""

    def __init__(self, record: ClientRecord) -> None:
        self._record = record
        self._open: _Question | None = None
        self._first_at = self._last_at = inf  # of the reports that no TestRequest has followed
        self._has_asked_at_logout = False
        self.trusts_answers = True  # until one of its messages is lost

    @property
    def is_unsure(self) -> bool:
        record = self._record
        return record.read_to < record.sent_to or record.epoch != record.sequence.numbers.epoch

    @property
    def due(self) -> float:
        if self._open:
            return self._open.at.monotonic + ANSWER_SECONDS
        return min(self._last_at + QUIET_SECONDS, self._first_at + BURST_SECONDS_MAX)

    def mind_reports(self, now: Instant) -> None:
        if self.is_unsure:
            self._first_at, self._last_at = min(self._first_at, now.monotonic), now.monotonic

    def ask_soon(self) -> None:
        self._first_at = -inf

    def ask(self, session: Session, now: Instant) -> None:
        test_id = f"read-{self._record.sequence.numbers.next_out}"
        session.test_request(test_id, now)
        self._open = _Question(test_id, self._record.sent_to, now)
        self._first_at = self._last_at = inf

    def answered(self, test_id: str) -> Instant | None:
        """When it was asked, if it is the open question."""
        question = self._open
        if question is None or question.test_id != test_id:
            return None
        self._open, record = None, self._record
        if self.trusts_answers:
            record.read_to, record.epoch = question.batch, record.sequence.numbers.epoch
        return question.at

    def forget(self, now: Instant) -> None:
        """After a ResendRequest or a reset, an answer would not show that it has all before."""
        self._open = None
        self.mind_reports(now)

    def before_logout(self, session: Session, now: Instant) -> None:
        """Call after each message, while the client's Logout waits to be confirmed."""
        if not (self.is_unsure and self.trusts_answers):
            session.confirm_logout(now)
        elif not self._has_asked_at_logout:
            self._has_asked_at_logout = True
            self.ask(session, now)
