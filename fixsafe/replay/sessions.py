"""Each session's two flows of messages, and what their sequence numbers show.

A flow keeps runs of consecutive numbers, not messages. The runs are put in order of time at the
end, so files may come in any order, and may overlap.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from math import inf
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

_RESEND_SECONDS_MAX = 60.0  # from a gap to the resend that closes it
_REQUESTS_SEARCHED_MAX = 100


class Run(Struct, gc=False):
    """Consecutive numbers, from one file."""

    first: int
    last: int
    first_time: float
    last_time: float
    source: int
    ref: int  # of the first message
    is_resent: bool
    is_logon: bool


class Gap(NamedTuple):
    first: int
    last: int
    before: Run
    after: Run


class Reset(NamedTuple):
    high: int  # the number that had been reached
    after: Run


class Flow:
    """The messages from one party to the other. Times are on the sender's clock."""

    reverse: "Flow"

    def __init__(self, session: "Session", number: int, sender: str, target: str) -> None:
        self.session = session
        self.number = number
        self.sender = sender
        self.target = target
        self.types: Counter[bytes] = Counter()
        self.resent = 0
        self.runs: list[Run] = []
        self.live: Run | None = None  # the run that the next new message should extend
        self.resending: Run | None = None
        self.logon_times: set[float] = set()
        self.asked_again: list[tuple[float, int, float]] = []  # when, and the range of numbers
        self.mass_status_times: list[float] = []
        self.rejects: dict[int, list[tuple[float, int]]] = {}  # by RefSeqNum: when, and the ref
        self.lead = 0.0  # how far the other party's clock is ahead
        self.last_id = (b"", 0)  # the latest new order's ClOrdID and ref

        # `close` works these out.
        self.first_time, self.last_time = inf, -inf
        self.sources: set[int] = set()
        self.gaps: list[Gap] = []
        self.resets: list[Reset] = []
        self._resends: list[Run] = []

    def close(self) -> None:
        self.runs.sort(key=attrgetter("first_time", "first"))
        self.asked_again.sort()
        self.mass_status_times.sort()
        for rejects in self.rejects.values():
            rejects.sort()
        epoch: list[Run] = []
        top: Run | None = None
        for run in self.runs:
            self.first_time = min(self.first_time, run.first_time)
            self.last_time = max(self.last_time, run.last_time)
            self.sources.add(run.source)
            if run.is_resent:
                self._resends.append(run)
            elif top and _starts_over(run, top):
                self.gaps += _gaps(epoch)
                self.resets.append(Reset(top.last, run))
                epoch, top = [], run
            elif top is None or run.last > top.last:
                top = run
            epoch.append(run)
        self.gaps += _gaps(epoch)
        self.gaps.sort(key=lambda gap: gap.after.first_time)

    def epoch(self, time: float) -> int:
        """How often the numbers had started over by then."""
        return bisect_right(self.resets, time, key=lambda reset: reset.after.first_time)

    def was_asked_again(self, seq: int, since: float, until: float = inf) -> bool:
        """Whether the other party said in that time that it had not read our message `seq`."""
        requests = self.reverse.asked_again
        index = bisect_left(requests, (since + self.lead,))
        for time, first, last in requests[index : index + _REQUESTS_SEARCHED_MAX]:
            if time - self.lead <= until and first <= seq <= last:
                return self.epoch(time - self.lead) == self.epoch(since)
        return False

    def asked_mass_status(self, since: float, until: float) -> bool:
        times = self.mass_status_times
        return bisect_left(times, since) < bisect_right(times, until)

    def was_held(self, seq: int, sent: float, until: float) -> bool:
        """Whether a message waited behind a gap until then, so that nobody could act on it."""
        index = bisect_left(self._resends, until, key=attrgetter("first_time"))
        return any(
            run.first < seq and run.first_time - sent < _RESEND_SECONDS_MAX
            for run in self._resends[index : index + 1]
        )

    def would_show_answer(self, time: float, patience: float) -> bool:
        """Whether the log has the other party's side from `time` until `patience` later."""
        other, due = self.reverse, time + self.lead + patience
        index = bisect_left(other.gaps, due - patience, key=lambda gap: gap.after.first_time)
        for gap in other.gaps[index : index + 1]:
            if gap.before.source != gap.after.source and gap.before.last_time <= due:
                return False  # a file is missing
        if other.first_time <= due <= other.last_time:
            return True
        # Where one file has both sides, silence is the other party's and not the file's.
        return self.session.is_interleaved and other.first_time <= due <= self.last_time + self.lead


class Session:
    def __init__(self, version: str, sender: str, target: str, number: int) -> None:
        self.version = version
        self.alias: str | None = None  # its name in a gateway's configuration
        self.flows = (Flow(self, number, sender, target), Flow(self, number + 1, target, sender))
        self.flows[0].reverse, self.flows[1].reverse = self.flows[1], self.flows[0]
        self.speaker: Flow | None = None
        self.turns = 0  # how often the speaker changed within a file

    @property
    def name(self) -> str:
        return f"{self.flows[0].sender}->{self.flows[0].target}"

    @property
    def is_interleaved(self) -> bool:
        """False if each side was logged apart, so that the order of lines says nothing."""
        return self.turns > 1

    def is_called(self, name: str) -> bool:
        name = name.removeprefix(f"{self.version}:")
        return name == self.alias or any(
            name in (flow.sender, f"{flow.sender}->{flow.target}") for flow in self.flows
        )


def _starts_over(run: Run, top: Run) -> bool:
    """A lower number at an earlier time is only a second copy."""
    if run.first > top.last:
        return False
    in_same_tick = run.first_time == top.last_time > top.first_time and run.first < top.last
    return run.first_time > top.last_time or (in_same_tick and run.is_logon)


def _gaps(epoch: list[Run]) -> Iterator[Gap]:
    """The numbers that neither came, nor were resent, nor were gap-filled."""
    start = min((run.first for run in epoch if not run.is_resent and run.first), default=inf)
    top: Run | None = None
    for run in sorted(epoch, key=attrgetter("first")):
        if top and run.first > top.last + 1 > start:
            yield Gap(top.last + 1, run.first - 1, top, run)
        if top is None or run.last > top.last:
            top = run
