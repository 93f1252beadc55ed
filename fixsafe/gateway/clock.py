"""The gateway's clock. Its steady side carries on across restarts, so that ages do."""

import time

from fixsafe.instant import Instant
from fixsafe.orders.parsing import MAX_AGE_MAX
from fixsafe.store.entries import TurnEntry


def steady_at_start(last: TurnEntry | None, utc: float, uptime: float) -> float:
    if last is None:
        return 0.0
    if utc < last.at:
        return last.steady + MAX_AGE_MAX  # no age can be known, so all that is unsent expires
    # The wall clock may have been set back; the machine's uptime can only understate the pause.
    return last.steady + max(utc - last.at, uptime - last.uptime)


class Clock:
    def __init__(self, last: TurnEntry | None) -> None:
        uptime = time.monotonic()
        self.offset = steady_at_start(last, time.time(), uptime) - uptime

    def now(self) -> Instant:
        return Instant(time.monotonic() + self.offset, time.time())
