"""The REST route, without its I/O: replies and time in, calls out."""

from math import inf

from fixsafe.instant import Instant
from fixsafe.orders import protocol as p
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import Envelope, endpoint_of
from fixsafe.routes.rest.plan import RestPlan
from fixsafe.routes.rest.polling import Poller
from fixsafe.routes.rest.scheduler import RestScheduler
from fixsafe.routes.route import Route, RouteContext
from fixsafe.venues.rest.calls import Call, Reply


class RestRoute(Route):
    """Nothing is pulled while a write is on its way, so no lookup can overtake it."""

    plan: RestPlan

    def __init__(self, plan: RestPlan, context: RouteContext, now: Instant) -> None:
        super().__init__(plan, context, now)
        self._context = context
        self._calls: RestScheduler | None = None
        self._poller: Poller | None = None  # while the account takes the link to be up
        self._envelope = Envelope(endpoint_of(plan.identity))

    def replied(self, call: Call, reply: Reply, now: Instant) -> None:
        if not (calls := self._calls):
            return
        if calls.is_writing and self._poller:
            self._poller.expect_change(now)
        try:
            calls.replied(call, reply, now)
            self._pass_on(calls, now)
        except Exception as error:
            calls.failure = f"{reply.summary}: {self._describe_failure(error)}"
            self._lose_reports(calls.failure, None, now)
        if calls.failure:
            has_answered = reply.is_ok or reply.status in (400, 401, 403)
            if call.method and has_answered and not calls.is_open:  # to the test of the credentials
                self._output.troubles.append(("logon", calls.failure))
            self.disconnected(calls.failure, now)

    def log_on(self, outside_hours: bool, now: Instant) -> None:
        """It also ends the wait after a rate limit, which a new address may have made needless."""
        super().log_on(outside_hours, now)
        if now.utc < self.record.banned_until:
            self.record.banned_until = 0.0
            self.disconnected("a person ended the wait", now)

    def _work(self, now: Instant, has_room: bool) -> None:
        if self._is_logging_out and not (self._calls and self._calls.is_writing):
            self.disconnected("its last request has ended", now)
        if not self.is_linked:
            return
        calls = self._calls or RestScheduler(self.plan, self._context, self._record_event, now)
        self._calls = calls
        self._follow(calls, now)
        if poller := self._poller:
            poller.advance(now)
            self._pull(calls, p.ASK_WORKING if poller.has_polled else p.PLACE, now)
        calls.advance(now)
        self.has_more = bool(calls.inputs)
        self._pass_on(calls, now)

    def _follow(self, calls: RestScheduler, now: Instant) -> None:
        """The session is ready while it is open, and no rate limit holds up its calls."""
        if why := calls.why_paused(now):
            if self._poller:
                self._poller = None
                self._orders.handle(p.Disconnected(because(Code.LINK_ENDED, why)), now)
            if (self.state, self.reason) != ("recovering", why):
                self._enter("recovering", why, now)
        elif calls.is_open and not self._poller:
            rules, self._failures = self.plan.rules, 0
            self._poller = Poller(rules, self._orders, calls)
            self._enter("ready", None, now)
            sizes = {symbol: one.size for symbol, one in rules.markets.items() if one.size != 1}
            endpoints = frozenset({self._envelope.endpoint})
            self._tell((p.LoggedOn(endpoints, contract_sizes=sizes), p.Ready()), now)

    def _pull(self, calls: RestScheduler, least_urgent: int, now: Instant) -> None:
        """After a logon, one poll spares each working order a question of its own."""
        while (room := calls.room_for(now)) is not None and (
            command := self._orders.pull(self._envelope, now, min(room, least_urgent))
        ):
            if isinstance(command, p.StatusRequest):
                calls.ask(command, None if command.control else self._made_at(command, now), now)
            else:
                calls.write(command, now)
            self._pass_on(calls, now)

    def _made_at(self, request: p.StatusRequest, now: Instant) -> float:
        """A probe's orders are not stored, and have only just been made."""
        orders = self._orders.live_orders()
        return next((one.created_at for one in orders if one.number == request.order), now.utc)

    def _pass_on(self, calls: RestScheduler, now: Instant) -> None:
        self._output.calls += calls.calls
        inputs, calls.inputs, calls.calls = calls.inputs, [], []
        self._tell(inputs, now)

    @property
    def _work_deadline(self) -> float:
        poll_at = self._poller.due if self._poller else inf
        return min(self._calls.deadline, poll_at) if self._calls else inf

    def _send_logout(self, now: Instant) -> bool:
        return bool(self._calls and self._calls.is_writing)

    def _forget_link(self) -> bool:
        poller, self._calls, self._poller = self._poller, None, None
        return poller is not None
