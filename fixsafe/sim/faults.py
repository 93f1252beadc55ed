"""What can go wrong with a request, and to which request it happens."""

from dataclasses import dataclass
from enum import StrEnum


class FaultKind(StrEnum):
    NEVER_ARRIVED = "never-arrived"  # lost uncounted; the link drops
    REPLY_LOST = "reply-lost"  # acted on; the link drops before the replies
    LATE = "late"  # counted now, acted on after a delay
    SILENT = "silent"  # the link stays open, but nothing is read or answered from here on
    NO_REPLY = "no-reply"  # acted on, but no report of that is ever made


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    delay: float  # of a late request
    drop: bool  # whether a late request also drops the link


@dataclass
class _Armed:
    fault: Fault
    msg_type: str
    countdown: int
    every: int | None


class Faults:
    """The faults that lie in wait. Requests of all clients count, resends included."""

    def __init__(self) -> None:
        self._armed: list[_Armed] = []

    def arm(
        self,
        kind: FaultKind | str,
        *,
        nth: int | None = None,
        every: int | None = None,
        on: str = "D",
        delay: float = 2,
        drop: bool = False,
    ) -> None:
        """Strike the next message of type `on`, or the `nth` from now, or one in `every`."""
        if on not in ("D", "F", "G", "H"):
            raise ValueError(f"a fault strikes D, F, G or H, not {on!r}")
        if any(count is not None and count < 1 for count in (nth, every)):
            raise ValueError("nth and every count from 1")
        fault = Fault(FaultKind(kind), delay, drop)
        self._armed.append(_Armed(fault, on, nth or every or 1, every))

    def clear(self) -> list[FaultKind]:
        """Disarm them all, and say which were still waiting."""
        waiting, self._armed = self._armed, []
        return [armed.fault.kind for armed in waiting]

    def draw(self, msg_type: str) -> Fault | None:
        """Count a message. Of several faults that are due, the first armed strikes; others wait."""
        watching = [armed for armed in self._armed if armed.msg_type == msg_type]
        for armed in watching:
            armed.countdown -= 1
        due = next((armed for armed in watching if armed.countdown <= 0), None)
        if due is None:
            return None
        if due.every is None:
            self._armed.remove(due)
        else:
            due.countdown = due.every
        return due.fault
