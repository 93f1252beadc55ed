"""The time, as the pure core receives it."""

from typing import NamedTuple


class Instant(NamedTuple):
    """One moment on two clocks, in seconds."""

    steady: float  # never steps, so it drives every timer
    utc: float  # Unix time, for timestamps; it can be set back

    def plus(self, seconds: float) -> "Instant":
        return Instant(self.steady + seconds, self.utc + seconds)
