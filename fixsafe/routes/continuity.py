"""Whether every report has reached us. A reset discards those that were waiting at the venue."""

from fixsafe.instant import Instant
from fixsafe.session.schedule import Schedule
from fixsafe.store.entries import SessionRecord

EDGE_SECONDS = 2.0  # a Logout or Logon this near to the close or the opening is on time


def note_reset(record: SessionRecord, schedule: Schedule, utc: float) -> None:
    """The epoch was just raised for a reset at `utc`. If that lost nothing, carry on in it."""
    left = record.heard_to
    if left is None or record.heard_epoch != record.numbers.epoch - 1:
        return
    away = schedule.phase(left + EDGE_SECONDS)
    if utc <= left or (not away.is_open and utc <= away.until + EDGE_SECONDS):
        record.heard_epoch = record.numbers.epoch


def note_logon(record: SessionRecord, now: Instant, trades_through_resets: bool) -> None:
    """Call before anything else has seen the epoch of this logon."""
    was_reset = trades_through_resets and record.evidence_epoch != record.numbers.epoch
    if was_reset or record.heard_epoch != record.numbers.epoch:
        record.missed_until = now.steady
    record.heard_epoch, record.heard_to = record.numbers.epoch, None
