"""A place in the event stream, kept across connections. No I/O."""

from collections.abc import Iterator

import httpx

from fixsafe.client.link import (
    CROWDED_PAUSE_SECONDS,
    Link,
    Outage,
    Outcome,
    decode,
    is_crowded,
    refusal,
)
from fixsafe.errors import FixsafeError
from fixsafe.orders.views import Event

_KEEP_ALIVE_SECONDS = 5.0


class Feed:
    def __init__(self, link: Link, after: int) -> None:
        self._link = link
        self._after = after
        self._unfinished = b""
        self._outage: Outage | None = None

    def request(self) -> httpx.Request:
        self._unfinished = b""
        query = {"after": self._after}
        return self._link.request("GET", "events", query, held_for=_KEEP_ALIVE_SECONDS)

    def read(self, chunk: bytes) -> Iterator[Event]:
        # Split as bytes: as text, a venue's U+2028 would also end a line.
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        self._outage = None
        for line in lines:
            if line.startswith(b"data:"):
                event = decode(line.removeprefix(b"data:"), Event)
                if event.id != self._after + 1:
                    raise FixsafeError(
                        f"event {event.id} came after {self._after}; check any proxy on the way"
                    )
                self._after = event.id
                yield event

    def pause(self, outcome: Outcome) -> float:
        """How long to wait now that a connection has ended."""
        if is_crowded(outcome):
            self._outage = None
            return CROWDED_PAUSE_SECONDS
        cause = self._link.lost(outcome)
        if not cause and isinstance(outcome, httpx.Response) and not outcome.is_success:
            raise refusal(outcome)
        advice = f"Resume with events(after={self._after})."
        self._outage = self._outage or Outage(self._link.url, self._link.retry_for, advice)
        return self._outage.pause(cause or "the stream ended")
