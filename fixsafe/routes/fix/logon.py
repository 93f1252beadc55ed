"""A logon that fails, or a session that must stop: how long to wait, and the next step."""

from collections import deque
from math import inf

from fixsafe.instant import back_off
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.venues.profile import Logon, fits
from fixsafe.wire import tags
from fixsafe.wire.message import Message
from fixsafe.wire.timestamps import parse_utc

PAUSE_MAX = 30.0
REFUSAL_PAUSE = 1.0  # however short `reconnect` is
SHORT_LINK = 2.0  # seconds; a link that ends this soon, with nothing done, was no success
SHORT_LINKS_FREE = 3

_CLOCKS_DIFFER = 1.0
_DEFAULT_ADVICE = "Check the credentials and comp IDs, or ask the venue"


class LogonBackoff:
    """How long to stay away from a venue that will not have us, and what to tell the user."""

    def __init__(self, logon: Logon, reconnect: float) -> None:
        self._logon = logon
        self._reconnect = reconnect
        self._attempts: deque[float] = deque(maxlen=logon.attempts[0] if logon.attempts else 0)
        self._refusals = 0
        self._short_links = 0

    def connected(self, now: float) -> None:
        self._attempts.append(now)

    @property
    def free_at(self) -> float:
        """When the venue's limit on connection attempts allows the next."""
        if self._logon.attempts and len(self._attempts) == self._attempts.maxlen:
            return self._attempts[0] + self._logon.attempts[1]
        return -inf

    def refused(self, answer: Message | None, utc: float) -> tuple[str, float, float]:
        """The next step, and the least and most pause. No `answer`: the venue hung up."""
        pause = back_off(max(self._reconnect, REFUSAL_PAUSE), self._refusals, PAUSE_MAX)
        self._refusals += 1
        if answer is None:
            return self._logon.silence or _DEFAULT_ADVICE, pause, inf
        known = (one for one in self._logon.refusals if fits(one.when, answer.values))
        refusal = next(known, None)
        advice = refusal.advice if refusal else _DEFAULT_ADVICE
        lead = utc - (parse_utc(answer.values.get(tags.SENDING_TIME, "")) or utc)
        if abs(lead) >= _CLOCKS_DIFFER:
            side = "ahead of" if lead > 0 else "behind"
            advice += f" (this machine's clock is {abs(lead):.0f} s {side} the venue's)"
        if refusal and refusal.pause:
            return advice, refusal.pause, refusal.pause
        return advice, pause, inf

    def link_ended(self, lifetime: float, was_used: bool) -> float:
        """The least pause after a link that had logged on."""
        self._refusals = 0
        self._short_links = 0 if was_used or lifetime >= SHORT_LINK else self._short_links + 1
        excess = self._short_links - SHORT_LINKS_FREE
        return back_off(self._reconnect, excess, PAUSE_MAX) if excess > 0 else 0


def advise_on_numbers(plan: FixPlan, is_ours_too_low: bool, their_number: int | None) -> str:
    session, schedule = plan.config.name, plan.config.schedule
    reset, set_seq = f"`fixsafe session reset {session}`", f"`fixsafe session set-seq {session}"
    if not is_ours_too_low:
        return (
            f"The venue has lost or reset its numbers. Check with the venue, then run {reset}, or "
            f"{set_seq} --next-in {their_number or 'N'}`"
        )
    may_need_asking = schedule.reset and not schedule.announce_reset
    unannounced = ". If it resets only when asked to, set schedule.announce_reset = true"
    return (
        "This store may be an old copy, and orders may exist that it has never seen. Check the "
        f"orders with the venue, then run {set_seq} --next-out {their_number or 'N'}`, or {reset} "
        f"if the venue agrees{unannounced if may_need_asking else ''}"
    )


def advise_on_gap(plan: FixPlan) -> str:
    return (
        f"If it no longer has what we missed, run `fixsafe session set-seq {plan.config.name} "
        "--next-in N` with the oldest number that it has; each working order is then asked about"
    )
