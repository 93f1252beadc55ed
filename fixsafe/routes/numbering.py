"""Sequence numbers that a person or the schedule decides about."""

from dataclasses import dataclass

from fixsafe.errors import InvalidRequest
from fixsafe.routes import continuity
from fixsafe.routes.plan import FixPlan, Plan
from fixsafe.session import Cause, Close, Numbers
from fixsafe.store.entries import SessionRecord

SEQ_MAX = 2**31 - 1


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

    def apply(self, record: SessionRecord, utc: float) -> str:
        """Change the record, and say what was done."""
        old = record.numbers
        next_in, next_out = self.next_in or old.next_in, self.next_out or old.next_out
        if self.reset:
            next_in = next_out = 1
        record.numbers = Numbers(next_in, next_out, old.epoch + 1)
        record.stopped, record.reset_next, record.numbered_at = None, self.reset, utc
        return (
            f"a person {'reset' if self.reset else 'set'} the sequence numbers: "
            f"out {old.next_out} to {next_out}, in {old.next_in} to {next_in}"
        )


def reset_on_schedule(record: SessionRecord, plan: Plan, utc: float) -> str:
    """One reset stands for all that have fallen due. Says what was done."""
    old, schedule = record.numbers, plan.config.schedule
    record.numbers = Numbers(epoch=old.epoch + 1)
    record.numbered_at = utc
    record.reset_next = record.reset_next or schedule.announce_reset
    continuity.note_reset(record, schedule, schedule.last_reset(utc))
    if not record.stop_outlasts_reset:
        record.stopped = None
    elif record.stopped:
        record.stopped = (
            "our sequence number was too low before the scheduled reset. This store may be an old "
            "copy, and orders may exist that it has never seen. Check the orders with the venue, "
            f"then run `fixsafe session logon {plan.config.name}`"
        )
    return (
        f"the schedule reset the sequence numbers: out {old.next_out} to 1, in {old.next_in} to 1"
    )


def adopt(record: SessionRecord, plan: Plan) -> str | None:
    """Fit a stored record to today's configuration. Says so if it was another counterparty's."""
    was, record.identity = record.identity, plan.identity
    if isinstance(plan, FixPlan) and plan.config.profile.reset_on_logon:
        record.stopped = None
    if was in ("", plan.identity):
        return None
    record.numbers = Numbers(epoch=record.numbers.epoch + 1)
    record.stopped = None
    return f"the session was {was} and is now {plan.identity}"


def advice(close: Close, plan: Plan) -> str:
    """The reason and the next step, for a session that stops over a number that is too low."""
    session, schedule = plan.config.name, plan.config.schedule
    reset = f"`fixsafe session reset {session}`"
    unannounced = ". If it resets only when asked to, set schedule.announce_reset = true"
    if close.cause is Cause.OURS_TOO_LOW:
        return (
            f"{close.reason}. This store may be an old copy, and orders may exist that it has "
            "never seen. Check the orders with the venue, then run `fixsafe session set-seq "
            f"{session} --next-out {close.their_number or 'N'}`, or {reset} if the venue agrees"
            f"{unannounced if schedule.reset and not schedule.announce_reset else ''}"
        )
    return (
        f"{close.reason}. The venue has lost or reset its numbers. Check with the venue, then run "
        f"{reset}, or `fixsafe session set-seq {session} --next-in {close.their_number or 'N'}`"
    )
