"""Each session's two flows of messages, and what their sequence numbers show.

A flow keeps runs of consecutive numbers, not messages. The runs are put in order of time at the
end, so files may come in any order, and may overlap.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import pairwise
from math import inf
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

if TYPE_CHECKING:
    from fixsafe.replay.index import Chain

_RESEND_SECONDS_MAX = 60.0  # from a gap to the resend that closes it
_REQUESTS_SEARCHED_MAX = 100
_ROUNDING_SECONDS = 0.001
# What may name a session, coarsest first. Some venues echo a SubID without swapping its tag.
_SESSION_KEYS: tuple[Callable[[tuple[str, str]], Hashable], ...] = (
    lambda sub_ids: sub_ids[0],
    lambda sub_ids: sub_ids[1],
    frozenset,
    lambda sub_ids: sub_ids,
)


class SeqRange(Struct, gc=False):
    """Consecutive numbers, from one file."""

    first: int
    last: int
    first_time: float
    last_time: float
    source: int
    ref: int  # of the first message
    is_resent: bool
    is_logon: bool


class SeqGap(NamedTuple):
    first: int
    last: int
    before: SeqRange
    after: SeqRange


class SeqReset(NamedTuple):
    high: int  # the number that had been reached
    after: SeqRange


class Flow:
    """The messages from one party to the other. Times are on the sender's clock."""

    reverse: "Flow"

    def __init__(self, session: "LoggedSession", number: int, sender: str, target: str) -> None:
        self.session = session
        self.number = number
        self.sender = sender
        self.target = target
        self.types: Counter[bytes] = Counter()
        self.resent = 0
        self.runs: list[SeqRange] = []
        self.live: SeqRange | None = None  # the run that the next new message should extend
        self.resending: SeqRange | None = None
        self.logon_times: set[float] = set()
        self.asked_again: list[tuple[float, int, float]] = []  # when, and the range of numbers
        self.mass_status_times: list[float] = []
        self.rejects: dict[int, list[tuple[float, int]]] = {}  # by RefSeqNum: when, and the ref
        self.samples: list[tuple[float, Chain]] = []  # a few orders, to compare the clocks by
        self.sampled = (0.0, 0)  # the hour of the latest, and how many it has since a Logon
        # From when on, by our clock and by the other party's, theirs is how far ahead. Often empty.
        self.leads: list[tuple[float, float, float]] = []
        self.last_id = (b"", 0)  # the latest new order's ClOrdID and ref

        # `close` works these out.
        self.first_time, self.last_time = inf, -inf
        self.gaps: list[SeqGap] = []
        self.resets: list[SeqReset] = []
        self._resends: list[SeqRange] = []

    def absorb(self, other: "Flow") -> None:
        self.types += other.types
        self.resent += other.resent
        self.runs += other.runs
        self.logon_times |= other.logon_times
        self.asked_again += other.asked_again
        self.mass_status_times += other.mass_status_times
        self.samples += other.samples
        for seq, rejects in other.rejects.items():
            self.rejects.setdefault(seq, []).extend(rejects)

    def close(self) -> None:
        self.runs.sort(key=attrgetter("first_time", "first"))
        self.asked_again.sort()
        self.mass_status_times.sort()
        for rejects in self.rejects.values():
            rejects.sort()
        epoch: list[SeqRange] = []
        top: SeqRange | None = None
        for run in self.runs:
            self.first_time = min(self.first_time, run.first_time)
            self.last_time = max(self.last_time, run.last_time)
            if run.is_resent:
                self._resends.append(run)
            elif top and _starts_over(run, top):
                self.gaps += _gaps(epoch)
                self.resets.append(SeqReset(top.last, run))
                epoch, top = [], run
            elif top is None or run.last > top.last:
                top = run
            epoch.append(run)
        self.gaps += _gaps(epoch)
        self.gaps.sort(key=lambda gap: gap.after.first_time)

    def lead(self, time: float) -> float:
        """How far the other party's clock was ahead then."""
        return self._lead(time, 0) if self.leads else 0.0

    def own_time(self, their_time: float) -> float:
        return their_time - self._lead(their_time, 1) if self.leads else their_time

    def _lead(self, time: float, clock: int) -> float:
        passed = bisect_right(self.leads, time + _ROUNDING_SECONDS, key=itemgetter(clock))
        return self.leads[max(passed - 1, 0)][2]

    def epoch(self, time: float) -> int:
        """How often the numbers had started over by then."""
        return bisect_right(self.resets, time, key=lambda reset: reset.after.first_time)

    def was_asked_again(self, seq: int, since: float, until: float = inf) -> bool:
        """Whether the other party said in that time that it had not read our message `seq`."""
        requests = self.reverse.asked_again
        index = bisect_left(requests, (since + self.lead(since),))
        for time, first, last in requests[index : index + _REQUESTS_SEARCHED_MAX]:
            if self.own_time(time) <= until and first <= seq <= last:
                return self.epoch(self.own_time(time)) == self.epoch(since)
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
        other, due = self.reverse, time + self.lead(time) + patience
        index = bisect_left(other.gaps, due - patience, key=lambda gap: gap.after.first_time)
        for gap in other.gaps[index : index + 1]:
            if gap.before.source != gap.after.source and gap.before.last_time <= due:
                return False  # a file is missing
        if other.first_time <= due <= other.last_time:
            return True
        # Where one file has both sides, silence is the other party's and not the file's.
        end = self.last_time + self.lead(self.last_time)
        return self.session.is_interleaved and other.first_time <= due <= end


class CompIds:
    """Two parties, under whatever SubIDs, and how they take turns in the log."""

    def __init__(self, version: str, first: str, second: str, client: str) -> None:
        self.version, self.names, self.client = version, (first, second), client
        self.sessions: dict[tuple[bytes, bytes], LoggedSession] = {}  # by SubIDs
        self.speaker = self.source = -1  # of the latest message, whose time is `time`
        self.time = 0.0
        self.other_time = 0.0  # of the other party's latest message, if it is in the same file
        self.turns = 0  # how often the speaker changed within a file


class LoggedSession:
    def __init__(self, comp_ids: CompIds, sub_ids: tuple[str, str], number: int) -> None:
        self.comp_ids, self.sub_ids = comp_ids, sub_ids
        self.version = comp_ids.version
        self.client = comp_ids.client or None  # if it is a gateway's session with that FIX client
        self.alias = self.client  # its name in a gateway's configuration
        first, second = comp_ids.names
        self.flows = (Flow(self, number, first, second), Flow(self, number + 1, second, first))
        self.flows[0].reverse, self.flows[1].reverse = self.flows[1], self.flows[0]
        self.is_interleaved = False  # if not, each side was logged apart

    def turn_around(self) -> None:
        self.flows, self.sub_ids = self.flows[::-1], self.sub_ids[::-1]

    def take_name(self, shown: Callable[[str], str]) -> None:
        """Call when all is read. It has the SubIDs that tell the session from another."""
        parties = [
            [flow.sender, *filter(None, sub_id.split("/"))]
            for flow, sub_id in zip(self.flows, self.sub_ids, strict=True)
        ]
        self._as_logged = ["/".join(party) for party in parties]
        self.parties = ["/".join(map(shown, party)) for party in parties]
        self.name = "->".join(self.parties) + (f" (client {self.client})" if self.client else "")
        for flow in self.flows:
            flow.sender, flow.target = shown(flow.sender), shown(flow.target)

    def is_called(self, name: str) -> bool:
        known = {self.name, self.alias, *filter(None, self.sub_ids)}
        for one, other in (self.parties, self._as_logged, self.comp_ids.names):
            known |= {one, other, f"{one}->{other}", f"{other}->{one}"}
        return name.removeprefix(f"{self.version}:") in known


def regroup(sessions: list[LoggedSession]) -> list[list[LoggedSession]]:
    """The sessions of one pair of CompIDs, in groups that each share their numbers.

    SubIDs and LocationIDs name a session at some venues (QUOTE and TRADE), and a trader or a desk
    within one session at others. So each combination is first read as a session of its own, and the
    sequence numbers then show which of them are one.
    """
    groupings = [[sessions]]
    if len(sessions) > 1 and _count_breaks([sessions])[1]:
        for key in _SESSION_KEYS:
            groups: dict[Hashable, list[LoggedSession]] = {}
            for session in sessions:
                groups.setdefault(key(session.sub_ids), []).append(session)
            groupings.append(list(groups.values()))
        groupings.sort(key=_count_breaks)
    return groupings[0]


def _count_breaks(groups: Iterable[list[LoggedSession]]) -> tuple[int, int]:
    """How often the numbers jump, and how often they run side by side under different SubIDs."""
    jumps = clashes = 0
    for group in groups:
        for side in (0, 1):
            runs = [
                (run, one) for one in group for run in one.flows[side].runs if not run.is_resent
            ]
            runs.sort(key=lambda pair: (pair[0].first_time, pair[0].first))
            for (before, owner), (after, next_owner) in pairwise(runs):
                jumps += after.first != before.last + 1
                overlaps = after.first <= before.last or after.first_time < before.last_time
                clashes += overlaps and owner is not next_owner
    return jumps, clashes


def _starts_over(run: SeqRange, top: SeqRange) -> bool:
    """A lower number at an earlier time is only a second copy."""
    if run.first > top.last:
        return False
    in_same_tick = run.first_time == top.last_time > top.first_time and run.first < top.last
    return run.first_time > top.last_time or (in_same_tick and run.is_logon)


def _gaps(epoch: list[SeqRange]) -> Iterator[SeqGap]:
    """The numbers that neither came, nor were resent, nor were gap-filled."""
    start = min((run.first for run in epoch if not run.is_resent and run.first), default=inf)
    top: SeqRange | None = None
    for run in sorted(epoch, key=attrgetter("first")):
        if top and run.first > top.last + 1 > start:
            yield SeqGap(top.last + 1, run.first - 1, top, run)
        if top is None or run.last > top.last:
            top = run
