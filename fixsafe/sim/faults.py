"""What can go wrong with a request, and to which request it happens."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

T = TypeVar("T")


class FaultKind(StrEnum):
    NEVER_ARRIVED = "never-arrived"  # lost uncounted; the link drops
    REPLY_LOST = "reply-lost"  # acted on; the link drops before the replies
    LATE = "late"  # counted now, acted on after a delay
    SILENT = "silent"  # the link stays open, but nothing is read or answered from here on
    NO_REPLY = "no-reply"  # acted on, but no report of that is ever made
    UNKNOWN_OUTCOME = "unknown-outcome"  # answered with a time-out, whether acted on or not


@dataclass(frozen=True)
class FixFault:
    kind: FaultKind
    delay: float  # of a late request
    drop: bool  # whether a late request also drops the link
    acted: bool  # whether a request with an unknown outcome is acted on


@dataclass
class _Waiting(Generic[T]):
    fault: T
    on: str
    count: int
    every: int | None


class FaultSchedule(Generic[T]):
    """Armed faults, each with the kind of request that it counts."""

    def __init__(self) -> None:
        self._waiting: list[_Waiting[T]] = []

    def add(self, fault: T, on: str, nth: int | None, every: int | None) -> None:
        if any(count is not None and count < 1 for count in (nth, every)):
            raise ValueError("nth and every count from 1")
        self._waiting.append(_Waiting(fault, on, nth or every or 1, every))

    def empty(self) -> list[T]:
        waiting, self._waiting = self._waiting, []
        return [each.fault for each in waiting]

    def draw(self, kind: str) -> T | None:
        """Count a request. Of several faults that are due, the first armed strikes; others wait."""
        watching = [each for each in self._waiting if each.on == kind]
        for each in watching:
            each.count -= 1
        due = next((each for each in watching if each.count <= 0), None)
        if due is None:
            return None
        if due.every is None:
            self._waiting.remove(due)
        else:
            due.count = due.every
        return due.fault


class FixFaults(FaultSchedule[FixFault]):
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
        self.add(FixFault(FaultKind(kind), delay, drop, acted), on, nth, every)

    def clear(self) -> list[FaultKind]:
        """Disarm them all, and say which were still waiting."""
        return [fault.kind for fault in self.empty()]
