"""One API key's calls, one at a time and within its rate limits. It does no I/O.

A `Line` and a `RestCarrier` are all that it takes to answer a `Query`, whatever route asks.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Literal

import msgspec

from fixsafe.errors import InvalidRequest
from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.report import Report
from fixsafe.orders.throttle import Throttle
from fixsafe.orders.watch import Step
from fixsafe.routes.rest.plan import RestPlan
from fixsafe.store.entries import MessageEntry, rest_line
from fixsafe.venues.rest import lookup, writing
from fixsafe.venues.rest.calls import Call, Reply, fill_in

PATIENCE = 0.5  # a read that has taken this long gives way to what is more urgent
PAUSE_MAX = 120.0  # after a rate limit
BODY_KEPT_MAX = 8192  # characters, in the journal

Events = list[seam.Event]


@dataclass(slots=True, eq=False)
class _Job:
    begin: Callable[[], lookup.Steps[Events]]
    about: str = ""  # a ClOrdID; a job without one is not journaled
    query: seam.Query | None = None
    is_write: bool = False
    gives_way: bool = False  # to new orders
    steps: lookup.Steps[Events] = field(init=False)
    call: Call = field(init=False)
    held_back: list[tuple[Literal["in", "out"], str]] = field(init=False)  # until a poll is news

    def __post_init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.steps, self.held_back = self.begin(), []
        self.call = next(self.steps)


class Line:
    """It opens by loading the markets and trying the credentials. After a `failure`, drop it."""

    def __init__(self, plan: RestPlan) -> None:
        self.is_open = False
        self.failure: str | None = None
        self.deadline = inf  # when `advance` is next needed
        self.paused_until = -inf  # by the venue's rate limit
        self._entries: list[MessageEntry] = []
        self._calls: list[Call] = []
        self._session, self._rules, self._profile = plan.config.name, plan.rules, plan.rules.profile
        facts = self._profile.venue
        self._throttles = [Throttle(*rate) for rate in facts.rate_limits]
        self._read_throttles = [Throttle(*rate) for rate in facts.read_limits]
        self._left_at = -inf
        self._reads = [_Job(self._open)]
        self._flying: _Job | None = None

    @property
    def is_writing(self) -> bool:
        return bool(self._flying and self._flying.is_write)

    def room_for(self, now: Instant) -> int | None:
        """The least urgent `Step` that may be pulled now, if any. A write would leave at once."""
        is_busy = self._flying and (self.is_writing or now.steady < self._left_at + PATIENCE)
        if is_busy or not self.is_open or now.steady < self._write_at:
            return None
        may_read = self._flying or now.steady >= self._read_at
        if may_read and not all(job.gives_way for job in self._reads):
            return Step.RESEND
        return Step.ASK_WORKING if may_read and not self._reads else Step.PLACE

    def ask(self, query: seam.Query) -> Events:
        """Queue a lookup. Exactly one `Found`, `NotFound` or `Unanswered` follows, or a failure."""
        try:
            market = self._rules.market(query.terms.symbol)
        except InvalidRequest as error:
            return [seam.Unanswered(query, str(error))]
        query.will_be_answered = True
        begin = partial(lookup.look_up, self._profile, market, query)
        is_routine = query.is_poll or query.since is None
        self._reads.append(_Job(begin, query.cl_ord_id, query, gives_way=is_routine))
        return []

    def write(self, command: seam.Send, now: Instant) -> Events:
        try:
            call = writing.write_call(self._rules, command)
        except InvalidRequest as error:
            return [writing.never_left(command, str(error), for_good=True)]
        if interrupted := self._flying:
            interrupted.gives_way = False  # or a slow venue's lookups would never end
        for job in self._reads:
            if job.about == command.orig_cl_ord_id:
                job.restart()  # what it has read so far would be reported after it was outdated
        begin = partial(self._write, command, call)
        self._launch(_Job(begin, command.sending.cl_ord_id, is_write=True), now)
        return []

    def advance(self, now: Instant) -> None:
        """Call last in each turn."""
        if self._reads and not self._flying and now.steady >= self._read_at:
            for throttle in self._read_throttles:
                throttle.spend(now.steady)
            self._launch(min(self._reads, key=lambda job: job.gives_way), now)
        times = (self._write_at, self._left_at + PATIENCE if self._flying else self._read_at)
        self.deadline = min((at for at in times if at > now.steady), default=inf)

    def take(self) -> tuple[list[MessageEntry], list[Call]]:
        """What to commit, and what to call after that."""
        taken = self._entries, self._calls
        self._entries, self._calls = [], []
        return taken

    def hear(self, call: Call, reply: Reply, now: Instant) -> Events:
        job = self._flying
        if job is None or job.call is not call:
            return []  # it gave way, and will be asked again
        self._flying = None
        self._journal(job, "in", f"{reply.evidence} {reply.shown(reply.body, BODY_KEPT_MAX)}", now)
        if reply.status in (418, 429):
            self.paused_until = now.steady + min(reply.retry_after or 1, PAUSE_MAX)
        if reply.unsent == "unreachable":
            self.failure = reply.evidence
        try:
            job.call = job.steps.send(reply)
        except StopIteration as end:
            return self._finish(job, end.value, now)
        return []

    @property
    def _write_at(self) -> float:
        return max([self.paused_until, *(throttle.free_at for throttle in self._throttles)])

    @property
    def _read_at(self) -> float:
        return max([self._write_at, *(throttle.free_at for throttle in self._read_throttles)])

    def _open(self) -> lookup.Steps[Events]:
        profile = self._profile
        reply = yield Call(None)
        if not (markets := reply.markets):
            self.failure = f"cannot load the markets ({reply.trouble(profile)})"
            return []
        self._rules.markets = markets
        reply = yield Call(profile.calls.check)
        if reply.is_ok and reply.data is not None and reply.fits(profile, profile.answers.success):
            self.is_open = True
        else:
            advice = "check the credentials, `sandbox` and this machine's clock"
            self.failure = f"a signed request failed ({reply.trouble(profile)}); {advice}"
        return []

    def _write(self, command: seam.Send, call: Call) -> lookup.Steps[Events]:
        event = writing.read_reply(self._profile, command, (yield call))
        if isinstance(event, Report) and event.cum_qty:
            market = self._rules.market(command.terms.symbol)
            begin = partial(lookup.list_fills, self._profile, market, event)
            self._reads.append(_Job(begin, command.sending.cl_ord_id, gives_way=True))
        return [event]

    def _launch(self, job: _Job, now: Instant) -> None:
        call = job.call = copy(job.call)  # so that the reply to an interrupted one is told apart
        self._flying, self._left_at = job, now.steady
        for throttle in self._throttles:
            throttle.spend(now.steady)
        self._calls.append(call)
        if method := call.method:
            given = fill_in([*method.args, method.params], call.all_values("***", now.utc))
            self._journal(job, "out", f"{method.method} {msgspec.json.encode(given).decode()}", now)

    def _finish(self, job: _Job, events: Events, now: Instant) -> Events:
        if not job.is_write:
            self._reads.remove(job)
        query, job.query = job.query, None
        answer = events[0] if events else None
        found = answer.report.standing if isinstance(answer, seam.Found) else None
        fails_again = query and query.has_failed and isinstance(answer, seam.Unanswered)
        if not (fails_again or (query and found and found == query.standing)):
            for direction, text in job.held_back:
                self._journal(job, direction, text, now)
        return events

    def _journal(self, job: _Job, direction: Literal["in", "out"], text: str, now: Instant) -> None:
        if job.query and (job.query.is_poll or job.query.has_failed):
            job.held_back.append((direction, text))
        elif job.about:
            data = rest_line(job.about, text)
            self._entries.append(MessageEntry(now.utc, self._session, direction, data))
