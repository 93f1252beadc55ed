"""A venue that will not have us: what to tell the user, and how long to stay away."""

from collections import deque
from math import inf

from fixsafe.orders.inquiry import back_off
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


class Admission:
    """Outlives connections."""

    def __init__(self, logon: Logon, reconnect: float) -> None:
        self._logon = logon
        self._reconnect = reconnect
        self._dials: deque[float] = deque(maxlen=logon.attempts[0] if logon.attempts else 0)
        self._refusals = 0
        self._short_links = 0

    def dialed(self, now: float) -> None:
        self._dials.append(now)

    @property
    def free_at(self) -> float:
        """When the venue's limit on connection attempts allows the next."""
        if self._logon.attempts and len(self._dials) == self._dials.maxlen:
            return self._dials[0] + self._logon.attempts[1]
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
