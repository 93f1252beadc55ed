"""The time, as the pure core receives it."""

from msgspec import Struct


class Instant(Struct, frozen=True, order=True, array_like=True, gc=False):
    """One moment on two clocks, in seconds."""

    steady: float  # never steps, so it drives every timer
    utc: float  # Unix time, for timestamps; it can be set back

    def plus(self, seconds: float) -> "Instant":
        return Instant(self.steady + seconds, self.utc + seconds)
