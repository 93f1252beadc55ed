"""The states of one connection. Each owns the data that exists only while it lasts.

    AwaitingLogon -> Active -> LoggingOut (we began) ----> Closed
                            -> Confirming (the peer began, and we are not yet done) -> Closed

Any state can go straight to Closed.
"""

from dataclasses import dataclass, field
from math import inf

from fixsafe.session.events import Close
from fixsafe.session.gap import Gap

SILENCE_MARGIN = 1.2  # the standard's allowance for transmission time


@dataclass(slots=True)
class AwaitingLogon:
    deadline: float
    reset: bool


@dataclass(slots=True)
class Active:
    heartbeat: int
    received_at: float
    probed_at: float | None = None  # when we sent a TestRequest into the present silence
    gap: Gap | None = None
    resuming: bool = False  # the peer has yet to say where its numbers stand
    interval: float = field(init=False)

    def __post_init__(self) -> None:
        self.interval = self.heartbeat or inf

    @property
    def silence_deadline(self) -> float:
        """When to send a TestRequest, or, after one, to give up."""
        if self.probed_at is None:
            return self.received_at + self.interval * SILENCE_MARGIN
        return self.probed_at + self.interval


@dataclass(slots=True)
class LoggingOut:
    deadline: float
    gap: Gap | None


@dataclass(slots=True)
class Confirming:
    deadline: float
    gap: Gap | None
    close: Close


@dataclass(slots=True)
class Closed:
    deadline: float = inf


Established = Active | LoggingOut | Confirming
State = AwaitingLogon | Established | Closed
