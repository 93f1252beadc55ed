"""A FIX session whose venue cannot be asked by ClOrdID over FIX, and so is asked over REST."""

from dataclasses import dataclass
from math import inf

from fixsafe.instant import Instant, back_off
from fixsafe.orders import protocol as p
from fixsafe.orders.state import endpoint_of
from fixsafe.routes.fix.connection import OpenSession
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.routes.fix.route import FixRoute
from fixsafe.routes.rest.plan import RestPlan
from fixsafe.routes.rest.scheduler import RestScheduler
from fixsafe.routes.route import RouteContext
from fixsafe.venues.rest.calls import Call, Reply

FIRST_PAUSE = 1.0
PAUSE_MAX = 60.0


@dataclass(frozen=True)
class LookupPlan(FixPlan):
    lookup: RestPlan


class LookupRoute(FixRoute):
    """Orders never depend on the lookup: while it is down, its questions go unanswered."""

    plan: LookupPlan

    def __init__(
        self, plan: LookupPlan, context: RouteContext, now: Instant, open_session: OpenSession
    ) -> None:
        super().__init__(plan, context, now, open_session)
        self._context = context
        self._calls: RestScheduler | None = None
        self._open_at = now.monotonic
        self._lookup_failures = 0
        self._trouble = ""
        hosts = (f"{address.host}:{address.port}" for address in plan.addresses)
        self._endpoints = {endpoint_of(host, plan.account) for host in hosts}

    def replied(self, call: Call, reply: Reply, now: Instant) -> None:
        if not (calls := self._calls):
            return
        was_open = calls.is_open
        try:
            calls.replied(call, reply, now)
            self._pass_on(calls, now)
        except Exception as error:
            calls.failure = f"{reply.summary}: {self._describe_failure(error)}"
        if calls.failure:
            self._calls, self._trouble = None, f"the REST lookup is down: {calls.failure}"
            self._open_at = now.monotonic + back_off(FIRST_PAUSE, self._lookup_failures, PAUSE_MAX)
            self._record_event(self._trouble, now)
            self._output.troubles.append(("lookup", calls.failure))
            self._lookup_failures += 1
            calls.abandon(self._trouble)
            self._pass_on(calls, now)
        elif calls.is_open and not was_open:
            self._lookup_failures = 0
            markets = self.plan.lookup.rules.markets
            markets |= {market.id: market for market in markets.values() if market.kind == "spot"}
            self._record_event("the REST lookup is ready", now)

    @property
    def is_lookup_down(self) -> bool:
        return not (self._calls and self._calls.is_open)

    def log_on(self, outside_hours: bool, now: Instant) -> None:
        """It also ends the lookup's wait after a rate limit."""
        super().log_on(outside_hours, now)
        if now.utc < self.record.banned_until:
            self.record.banned_until, self._calls, self._open_at = 0.0, None, now.monotonic

    def _logged_on_news(self, endpoints: set[int], epoch: int, utc: float | None) -> p.LoggedOn:
        """The lookup speaks for what went to any of the session's hosts."""
        return p.LoggedOn(frozenset(endpoints | self._endpoints), False, epoch, utc)

    def _ask_elsewhere(self, request: p.StatusRequest, now: Instant) -> bool:
        if request.own_id:
            return False
        if self._calls is None:
            self._orders.handle(p.StatusFailed(request, self._trouble), now)
        else:
            # Its fills have other IDs than over FIX, so only the totals may count.
            self._calls.ask(request, None, now)
            self._pass_on(self._calls, now)
        return True

    def _work(self, now: Instant, has_room: bool) -> None:
        if self._calls is None and now.monotonic >= self._open_at:
            self._calls = RestScheduler(self.plan.lookup, self._context, self._record_event, now)
            self._open_at = inf
        super()._work(now, has_room)
        if calls := self._calls:
            calls.advance(now)
            self.has_more |= bool(calls.inputs)
            self._pass_on(calls, now)

    @property
    def _work_deadline(self) -> float:
        return min(super()._work_deadline, self._calls.deadline if self._calls else self._open_at)

    def _pass_on(self, calls: RestScheduler, now: Instant) -> None:
        """A lookup with another key than the session's must first have found one of its orders."""
        self._output.calls += calls.calls
        answers, calls.inputs, calls.calls = calls.inputs, [], []
        lookup, account = self.plan.lookup, self.plan.account
        both_keys = f"{lookup.identity}:{endpoint_of(account)}"
        for answer in answers:
            assert isinstance(answer, p.Answer)
            if isinstance(answer, p.OrderNotFound):
                is_own = lookup.username == account
                answer.is_verified = is_own or self.record.verified_lookup == both_keys
            elif isinstance(answer, p.StatusReply) and self._is_of_this_account(answer.request):
                self.record.verified_lookup = both_keys
            if self._orders.still_asks(answer.request):  # else a report has overtaken it
                self._orders.handle(answer, now)

    def _is_of_this_account(self, request: p.StatusRequest) -> bool:
        orders = (one for one in self._orders.live_orders() if one.number == request.order)
        attempts = (attempt for order in orders for attempt in order.chain[0].attempts)
        return not request.control and any(a.envelope.endpoint in self._endpoints for a in attempts)
