"""One API key's calls, one at a time and within its rate limits. It does no I/O.

With a `RestTransport`, it is all that it takes to answer a status request, whatever route asks.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from math import inf

import msgspec

from fixsafe.errors import InvalidRequest
from fixsafe.instant import Instant, back_off
from fixsafe.orders import protocol as p
from fixsafe.orders.scheduler import Throttle
from fixsafe.routes.rest.plan import RestPlan
from fixsafe.routes.route import RouteContext
from fixsafe.store.records import Direction, rest_line
from fixsafe.venues.rest import writing
from fixsafe.venues.rest.calls import Call, Reply, fill_in, iso, pick
from fixsafe.venues.rest.lookup import Lookup, Steps, open_account
from fixsafe.venues.rest.profile import ReadMethod

PATIENCE = 0.5  # a read that has taken this long gives way to what is more urgent
WAIT_MAX = 1.0  # new orders go ahead of a read for no longer than this
PAUSE_MAX = 30 * 86_400  # Binance's longest ban is 3 days
BODY_KEPT_MAX, ERROR_KEPT_MAX = 8192, 1024  # characters, in the journal

Inputs = list[p.Input]


@dataclass(slots=True, eq=False)
class _Job:
    begin: Callable[[], Steps[Inputs]]
    waits_since: float  # for its next call
    request: p.StatusRequest | None = None
    is_write: bool = False
    is_urgent: bool = False  # new orders wait for it
    steps: Steps[Inputs] | None = None
    call: Call | None = None


class RestScheduler:
    """It opens by loading the markets and trying the credentials. After a `failure`, drop it."""

    def __init__(
        self,
        plan: RestPlan,
        context: RouteContext,
        record_event: Callable[[str, Instant, bool], None],
        now: Instant,
    ) -> None:
        self.now = now
        self.is_open = False
        self.failure: str | None = None
        self.deadline = inf  # when `advance` is next needed
        self.inputs: Inputs = []  # for the core; the route takes them
        self.calls: list[Call] = []  # for the transport; likewise
        self._record, self._orders, self._log, _ = context
        self._record_event = record_event
        self._plan, self._profile = plan, plan.rules.profile
        facts = self._profile.venue
        self._all, self._reads_only = Throttle(facts.rate_limits), Throttle(facts.read_limits)
        self._paused_until = now.monotonic_at(self._record.banned_until)
        self._orders_paused_until = self._left_at = -inf
        self._limits_hit = 0  # in a row
        self._reads = [_Job(self._open, -inf)]
        self._flying: _Job | None = None

    @property
    def is_writing(self) -> bool:
        return bool(self._flying and self._flying.is_write)

    @property
    def is_polling(self) -> bool:
        return any(job.request is None for job in self._reads)

    def why_paused(self, now: Instant) -> str | None:
        if now.monotonic >= self._paused_until:
            return None
        return f"the venue's rate limit allows no call until {iso(self._record.banned_until)}"

    def room_for(self, now: Instant) -> int | None:
        """The least urgent action that may be pulled now, if any. A write would leave at once."""
        time = now.monotonic
        is_busy = self._flying and (self.is_writing or time < self._left_at + PATIENCE)
        if is_busy or not self.is_open or time < self._write_at:
            return None
        if time < self._orders_paused_until:
            return p.CANCEL
        if self._flying:
            return p.RESEND if any(job.is_urgent for job in self._reads) else p.PLACE
        is_due = any(job.is_urgent or time > job.waits_since + WAIT_MAX for job in self._reads)
        return p.RESEND if is_due and time >= self._read_at else p.ASK_WORKING

    def ask(self, request: p.StatusRequest, fills_since: float | None, now: Instant) -> None:
        """Queue a lookup. While the core still asks, exactly one answer follows."""
        if why := self.why_paused(now):
            self.inputs.append(p.StatusFailed(request, why))
        else:
            begin = partial(self._answer, request, fills_since)
            self._reads.append(
                _Job(begin, now.monotonic, request, False, request.since is not None)
            )

    def poll(self, begin: Callable[[], Steps[Inputs]], now: Instant) -> None:
        self._reads.append(_Job(begin, now.monotonic))

    def write(self, command: p.OrderCommand, now: Instant) -> None:
        try:
            call = writing.write_call(self._plan.rules, command)
        except InvalidRequest as error:
            self.inputs.append(writing.never_left(command, str(error), for_good=True))
            return
        if interrupted := self._flying:
            interrupted.is_urgent = True  # or a slow venue's lookups would never end
        for job in self._reads:
            if job.request and job.request.cl_ord_id == command.orig_cl_ord_id:
                job.steps = None  # what it has read so far would be reported after it was outdated
        self._launch(_Job(partial(self._write, command, call), now.monotonic, is_write=True), now)

    def advance(self, now: Instant) -> None:
        """Call last in each turn. Reads take turns, call by call."""
        self.now = now
        while self._reads and not self._flying and now.monotonic >= self._read_at:
            job = min(self._reads, key=lambda job: job.waits_since if self.is_open else 0)
            if job.request and not self._orders.still_asks(job.request):
                self._reads.remove(job)
            else:
                self._launch(job, now)
        ends_at = self._left_at + PATIENCE if self._flying else self._read_at
        times = (self._write_at, self._orders_paused_until, self._paused_until, ends_at)
        self.deadline = min((at for at in times if at > now.monotonic), default=inf)

    def replied(self, call: Call, reply: Reply, now: Instant) -> None:
        job, self.now = self._flying, now
        if job is None or job.call is not call:
            return  # it gave way, and will be asked again
        self._flying, reply.source = None, self._plan.source
        job.waits_since = now.monotonic
        job.is_urgent = bool(job.request and job.request.since is not None)
        self.journal(call.about, reply, reply.body)
        if isinstance(read := call.method, ReadMethod) and read.rows_per_weight:
            rows = pick(reply.data, read.rows)
            self._spend(len(rows) // read.rows_per_weight if type(rows) is list else 0, False)
        if reply.unsent == "unreachable":
            self.failure = reply.summary
        is_limited = self._mind_rate_limit(reply, now)
        if job.is_write or not is_limited:
            self._step(job, reply)
        if why := self.why_paused(now):
            self.abandon(why)

    def abandon(self, why: str) -> None:
        """End all reads, but for those that open it."""
        self.inputs += [p.StatusFailed(job.request, why) for job in self._reads if job.request]
        self._reads = [] if self.is_open else self._reads[:1]

    def journal(self, cl_ord_id: str, reply: Reply, body: str) -> None:
        if cl_ord_id:
            kept = reply.shown(body, BODY_KEPT_MAX if reply.is_ok else ERROR_KEPT_MAX)
            reply.position = self._add_line(cl_ord_id, "in", f"{reply.summary} {kept}")

    @property
    def _write_at(self) -> float:
        return max(self._paused_until, self._all.free_at)

    @property
    def _read_at(self) -> float:
        return max(self._write_at, self._reads_only.free_at)

    def _open(self) -> Steps[Inputs]:
        self.failure = yield from open_account(self._plan.rules, self._plan.username)
        self.is_open = self.failure is None
        return []

    def _answer(self, request: p.StatusRequest, fills_since: float | None) -> Steps[Inputs]:
        try:
            lookup = Lookup(self._plan.rules, request.params.symbol, request.cl_ord_id)
        except InvalidRequest as error:
            return [p.StatusFailed(request, str(error))]
        return (yield from lookup.answer(request, fills_since))

    def _write(self, command: p.OrderCommand, call: Call) -> Steps[Inputs]:
        return [writing.read_reply(self._profile, command, (yield call))]

    def _step(self, job: _Job, reply: Reply | None) -> None:
        """Find the job's next call, or end it. Without a reply, it begins."""
        job.steps = steps = job.steps or job.begin()
        try:
            job.call = steps.send(reply) if reply else next(steps)
        except StopIteration as end:
            job.call = None
            self.inputs += end.value
            if not job.is_write:
                self._reads.remove(job)

    def _launch(self, job: _Job, now: Instant) -> None:
        self.now = now
        if job.steps is None:
            self._step(job, None)
        if job.call is None:
            return
        call = job.call = copy(job.call)  # so that the reply to an interrupted one is told apart
        self._flying, self._left_at = job, now.monotonic
        self._spend(call.method.weight if call.method else 1, job.is_write)
        self.calls.append(call)
        if (method := call.method) and call.about:
            given = fill_in([*method.args, method.params], call.all_values("***", now.utc))
            line = f"{method.method} {msgspec.json.encode(given).decode()}"
            self._add_line(call.about, "out", line)

    def _spend(self, weight: int, is_write: bool) -> None:
        for _ in range(weight):
            self._all.spend(self.now.monotonic)
            if not is_write:
                self._reads_only.spend(self.now.monotonic)

    def _mind_rate_limit(self, reply: Reply, now: Instant) -> bool:
        """Whether it stops all calls. Unless the venue says for how long, pauses grow."""
        limit, stated = reply.rate_limit(self._profile), reply.stated_pause(self._profile, now.utc)
        if limit is None:
            self._limits_hit = 0
            return False
        words = f"the venue's rate limit was hit ({reply.trouble(self._profile)})"
        if limit.orders_only and stated is None:
            self._orders_paused_until = now.monotonic + limit.pause
            self._record_event(f"{words}; orders wait for {limit.pause:g} s", now, True)
            return False
        pause = min(max(stated or back_off(limit.pause, self._limits_hit), 1), PAUSE_MAX)
        self._paused_until, self._record.banned_until = now.monotonic + pause, now.utc + pause
        self._limits_hit += 1
        self._record_event(f"{words}; no call leaves for {pause:g} s", now, True)
        return True

    def _add_line(self, cl_ord_id: str, direction: Direction, text: str) -> int:
        line = rest_line(cl_ord_id, text)
        return self._log.add(self._plan.config.name, direction, line, self.now.utc)
