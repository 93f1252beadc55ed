"""Where a client's timestamps fall on our clocks, either of which may be set at any time."""

from math import inf

from fixsafe.instant import Instant

_RESOLUTION = 1.0  # its timestamps may have whole seconds


class ClientClock:
    """For one connection."""

    def __init__(self) -> None:
        self._monotonic_lead = self._utc_lead = inf  # how far each of ours is ahead

    def mind_arrival(self, sent: float, now: Instant) -> None:
        """No message arrives before it is sent, so the quickest shows the difference best."""
        self._monotonic_lead = min(self._monotonic_lead, now.monotonic - sent)
        self._utc_lead = min(self._utc_lead, now.utc - sent)

    def mind_answer(self, sent: float, asked: Instant, now: Instant) -> None:
        """Nor is one answered before it is asked."""
        self._monotonic_lead = max(self._monotonic_lead, asked.monotonic - sent - _RESOLUTION)
        self._utc_lead = max(self._utc_lead, asked.utc - sent - _RESOLUTION)
        self.mind_arrival(sent, now)

    def ours(self, stamp: float) -> Instant:
        return Instant(stamp + self._monotonic_lead, stamp + self._utc_lead)
