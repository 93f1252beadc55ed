"""The time, as the pure core receives it."""

from msgspec import Struct

_SLACK = 0.001  # so that a timer for a time of day never rings a rounding error early


class Instant(Struct, frozen=True, array_like=True, gc=False):
    """One moment on two clocks, in seconds."""

    monotonic: float  # never steps, not even at a restart, so it drives every timer
    utc: float  # Unix time, for timestamps; it can be set back

    def plus(self, seconds: float) -> "Instant":
        return Instant(self.monotonic + seconds, self.utc + seconds)

    def earliest(self, other: "Instant") -> "Instant":
        """On each clock, as the two may disagree after a reboot or a step."""
        if self.monotonic <= other.monotonic and self.utc <= other.utc:
            return self
        if other.monotonic <= self.monotonic and other.utc <= self.utc:
            return other
        return Instant(min(self.monotonic, other.monotonic), min(self.utc, other.utc))

    def monotonic_at(self, utc: float) -> float:
        """When the wall clock will show this, unless it steps."""
        return self.monotonic + utc - self.utc + _SLACK

    def since(self, earlier: "Instant") -> float:
        """The longer reading: the monotonic clock stands still while a machine sleeps or boots."""
        return max(self.monotonic - earlier.monotonic, self.utc - earlier.utc)


def back_off(first: float, times: int, longest: float = 600.0) -> float:
    return min(first * (1 << min(times, 30)), max(first, longest))
