"""What can go wrong with a request, and to which request it happens."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

Kind = TypeVar("Kind")


class FaultKind(StrEnum):
    NEVER_ARRIVED = "never-arrived"  # lost uncounted; the link drops
    REPLY_LOST = "reply-lost"  # acted on; the link drops before the replies
    LATE = "late"  # counted now, acted on after a delay
    SILENT = "silent"  # the link stays open, but nothing is read or answered from here on
    NO_REPLY = "no-reply"  # acted on, but no report of that is ever made
    UNKNOWN_OUTCOME = "unknown-outcome"  # answered with a time-out, whether acted on or not


@dataclass
class ArmedFault(Generic[Kind]):
    kind: Kind
    on: str  # the kind of request that it counts
    nth: int | None
    every: int | None
    delay: float  # of a late request
    drop: bool  # whether a late request also drops the link
    acted: bool = True  # whether a request with an unknown outcome is acted on
    seen: int = 0  # requests, since it was armed or last struck


FixFault = ArmedFault[FaultKind]


class FaultSchedule(Generic[Kind]):
    def __init__(self) -> None:
        self._waiting: list[ArmedFault[Kind]] = []

    def add(self, fault: ArmedFault[Kind]) -> None:
        if any(count is not None and count < 1 for count in (fault.nth, fault.every)):
            raise ValueError("nth and every count from 1")
        self._waiting.append(fault)

    def clear(self) -> list[Kind]:
        """Disarm them all, and say which were still waiting."""
        waiting, self._waiting = self._waiting, []
        return [fault.kind for fault in waiting]

    def draw(self, on: str) -> ArmedFault[Kind] | None:
        """Count a request. Of several faults that are due, the first armed strikes; others wait."""
        watching = [fault for fault in self._waiting if fault.on == on]
        for fault in watching:
            fault.seen += 1
        due = next((one for one in watching if one.seen >= (one.nth or one.every or 1)), None)
        if due and due.every:
            due.nth, due.seen = due.every, 0
        elif due:
            self._waiting.remove(due)
        return due


class FixFaults(FaultSchedule[FaultKind]):
    """Those of a FIX venue. Requests of all clients count, resends included."""

    def arm(
        self,
        kind: FaultKind | str,
        *,
        nth: int | None = None,
        every: int | None = None,
        on: str = "D",
        delay: float = 2,
        drop: bool = False,
        acted: bool = True,
    ) -> None:
        """Strike the next message of type `on`, or the `nth` from now, or one in `every`.

        A venue's own forms of amendment count as G.
        """
        if on not in ("D", "F", "G", "H"):
            raise ValueError(f"a fault strikes D, F, G or H, not {on!r}")
        self.add(ArmedFault(FaultKind(kind), on, nth, every, delay, drop, acted))
