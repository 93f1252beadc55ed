"""Keeps one unfinished order moving: notices silence, weighs evidence, picks the next step.

Events only record what happened. `review` then derives all that follows, so the order in which
things happen cannot change the conclusion.
"""

from math import inf
from typing import Final

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders import lapse, verdicts
from fixsafe.orders.calendar import steady_time
from fixsafe.orders.cancels import StandingCancel
from fixsafe.orders.inquiry import Finding, Inquiry
from fixsafe.orders.order import Order, Request, Status
from fixsafe.orders.refusals import reject
from fixsafe.orders.report import Standing
from fixsafe.orders.verdicts import Venue

SILENCES_BEFORE_ALERT = 2


class Step:
    """What an order needs sent next, most urgent first. No enum: Python 3.11 reads those slowly."""

    CANCEL: Final = 0
    RESEND: Final = 1
    ASK_IN_DOUBT: Final = 2
    REPLACE: Final = 3
    PLACE: Final = 4
    ASK_WORKING: Final = 5
    NOTHING: Final = 6


class Watch(Struct, gc=False, eq=False):
    """An order, and all about it that need not survive a restart."""

    order: Order
    venue: Venue
    inquiry: Inquiry | None = None
    cancel: StandingCancel | None = None
    suspicion: str | None = None  # why the order may not be as we think
    unheard: str | None = None  # why it may have ended while the link was down
    heard_at: float = -inf  # the last "pending" report: no answer, but no silence either
    shown: Instant | None = None  # the last report that said where the order stands
    may_have_traded: bool = False  # the suspicion is more than that the venue does not know it
    aged: bool = False  # it may be from an earlier day
    poll_at: float = inf
    polled: Standing | None = None  # the last report, if it answered a question

    # What the last review found.
    reviewed_at: Instant | None = None
    step: int = Step.NOTHING
    wake_at: float = inf
    holds_others: bool = False
    holds_questions: bool = False  # the ID of a question would rule out its resend

    # Where the book has filed it.
    queued_as: int = Step.NOTHING
    timer_at: float = inf

    def review(self, now: Instant) -> None:
        self.step, self.wake_at = Step.NOTHING, inf
        self.holds_others = self.holds_questions = False
        order, self.reviewed_at = self.order, now
        for request in order.open:
            self._mind_the_time(request, now)
        if order.open and (current := order.current):
            self._advance(current, now)
            if self.venue.halted:
                self.step = Step.NOTHING
        if (self.aged or order.terms.expire_time) and order.known and not (order.end or order.lost):
            self._mind_the_end(now)
        if order.end and order.finished:
            self.stop_asking()
            return
        if self.venue.facts.poll and order.known and not self.inquiry:
            self._poll(now)
        if self.inquiry or self.suspicion:
            self._inquire(now)
        if order.cancel_stands:
            self._want(Step.CANCEL, self.standing_cancel().due(now.steady), now)

    def standing_cancel(self) -> StandingCancel:
        self.cancel = self.cancel or StandingCancel(self.order, self.venue.policy)
        return self.cancel

    def ask(self, now: Instant) -> None:
        """Start an inquiry, if the link allows one and none is under way."""
        if self.inquiry is None and self.venue.link == "ready":
            current, lifetime = self.order.current, self.venue.facts.request_expiry
            expiry = -inf
            if current and current.attempts and lifetime:
                expiry = current.attempts[-1].at.steady + lifetime
            self.inquiry = Inquiry(self.venue.policy, now.steady, expiry)

    def stop_asking(self) -> None:
        self.inquiry = self.suspicion = self.unheard = None

    def doubt(self, request: Request, reason: str) -> None:
        if attempt := request.awaited:
            attempt.doubt = reason
            self.order.note("recovery", f"{name(request)} is in doubt: {reason}", request)

    def _want(self, step: int, at: float, now: Instant) -> None:
        if at <= now.steady:
            self.step = min(self.step, step)
        else:
            self._wake(at)

    def _wake(self, at: float) -> None:
        if at < self.wake_at:
            self.wake_at = at

    def _mind_the_time(self, request: Request, now: Instant) -> None:
        if request.outcome:
            return
        order = self.order
        if attempt := request.awaited:
            timeout = self.venue.policy.ack_timeout
            due = max(attempt.at.steady, self.heard_at) + timeout
            if now.steady >= due:
                self.doubt(request, f"no answer came within {timeout:g} s")
            else:
                self._wake(due)
        elif not request.attempts:
            if verdicts.is_stale(order, request, now):
                self.give_up(request, f"it could not leave within max_age ({order.max_age:g} s)")
            else:
                self._wake(request.asked.steady + order.max_age)

    def _advance(self, request: Request, now: Instant) -> None:
        """Move the new order or replace whose turn it is."""
        order = self.order
        if not request.attempts:
            if request.kind == "new" or order.known:
                self.step = Step.PLACE if request.kind == "new" else Step.REPLACE
            return
        if request.awaited:
            return
        if request.unsettled:
            self.ask(now)
            self._weigh(request, now)
        if request.unsettled:
            self._hold_back_others(request, now)
            self._resend_if_harmless(request, now)
            return
        self.inquiry = None
        if any(attempt.outcome == "refused" for attempt in request.attempts):
            reject(order, request)
        elif obstacle := verdicts.why_not_resend(order, request, self.venue, now):
            fate = "it took no effect" if request.presumed else "the venue never got it"
            self.give_up(request, f"{fate}, and it was not resent: {obstacle}")
        else:
            self.step = Step.RESEND
            self._wake(request.asked.steady + order.max_age)
        if request.outcome and (following := order.current):
            self._advance(following, now)

    def _weigh(self, request: Request, now: Instant) -> None:
        if not self.inquiry:
            return
        for number, attempt in enumerate(request.attempts, start=1):
            evidence = attempt.outcome is None and verdicts.absence(
                self.order, request, attempt, self.inquiry, self.venue, now
            )
            if evidence:
                attempt.outcome, request.reason = "absent", None
                text = f"attempt {number} of {name(request)} is absent: {evidence}"
                self.order.note("recovery", text, request)

    def _hold_back_others(self, request: Request, now: Instant) -> None:
        policy = self.venue.policy
        until = request.unsettled[-1].at.steady + policy.ack_timeout + policy.settle
        if until > now.steady:
            self.holds_others = True
            self._wake(until)
        venue, inquiry = self.venue, self.inquiry
        if inquiry and venue.can_ask_by_order_id and not self.order.known:
            is_brief = now.steady < inquiry.quiet_at + policy.ack_timeout
            self.holds_questions = is_brief and request.unsettled[-1].proof is not None
            if self.holds_questions:
                self._wake(inquiry.quiet_at + policy.ack_timeout)

    def _resend_if_harmless(self, request: Request, now: Instant) -> None:
        """The request is neither absent nor found."""
        order, inquiry, venue = self.order, self.inquiry, self.venue
        if not inquiry:
            return
        search = verdicts.no_trace(order, request, inquiry, venue, now)
        can_ask = venue.answers_about(order)
        if request.kind == "replace" and can_ask and not inquiry.twice(order.cl_ord_id):
            search = ""  # the answers under the old ID may yet settle it
        harmless = search and verdicts.venue_refuses_repeat(request, venue, now)
        if harmless and not verdicts.why_not_resend(order, request, venue, now):
            self.step = Step.RESEND
        elif search:
            gap = verdicts.why_never_absent(venue.facts) or "it may have been taken and have ended"
            self._leave_in_doubt(request, f"{search}, but {gap}")
        elif inquiry.twice(order.cl_ord_id) is Finding.TRACED:
            self._leave_in_doubt(request, f"it was not found, but {inquiry.unexplained}")
        elif inquiry.silences >= SILENCES_BEFORE_ALERT:
            self._leave_in_doubt(request, "status requests get no answer")

    def _leave_in_doubt(self, request: Request, finding: str) -> None:
        reason = f"{request.doubt}; {finding}. {next_step(self.order)}"
        if request.reason != reason:
            request.reason = reason
            self.order.note("alert", f"{name(request)} stays in doubt: {reason}", request)

    def give_up(self, request: Request, reason: str) -> None:
        self.order.note("recovery", f"{name(request)} was not placed: {reason}", request)
        self.order.close(request, "not_placed", reason)
        if request.kind == "new":
            self.order.finish(Status.NOT_PLACED, reason)

    def _mind_the_end(self, now: Instant) -> None:
        """Once a working order's time is up, ask about it. If it is gone, it has expired."""
        order, venue = self.order, self.venue
        shown = lapse.last_shown(order, self.shown)
        if (due := lapse.due_at(order, shown, venue)) > now.utc:
            self._wake(steady_time(due, now))
            return
        self.ask(now)
        if not (inquiry := self.inquiry):
            return
        missing = inquiry.missing(verdicts.ids_to_ask(order, venue))
        if not (missing if venue.answers_about(order) else now.steady >= inquiry.quiet_at):
            return
        finding = lapse.describe(order, venue)
        if self.may_have_traded:
            self._lose(f"{finding}, but it may have filled unseen: {self.suspicion}")
        elif order.current and order.current.doubt:
            self._lose(f"{finding}, but it may have filled unseen, as a replace got no answer")
        elif venue.missed_until >= shown.steady:
            self._lose(
                f"{finding}, but it may have filled unseen, as a reset may have lost reports"
            )
        else:
            lapse.expire(order, finding)

    def _poll(self, now: Instant) -> None:
        if now.steady < self.poll_at < inf:
            self._wake(self.poll_at)
        else:
            self.ask(now)

    def _inquire(self, now: Instant) -> None:
        self.ask(now)
        order, inquiry, policy = self.order, self.inquiry, self.venue.policy
        if not inquiry:
            return
        cl_ord_ids = verdicts.ids_to_ask(order, self.venue)
        if order.known and not order.lost:
            self._notice_loss(inquiry, cl_ord_ids, now)
        if not self.venue.answers_about(order):
            if inquiry.quiet_at > now.steady:
                self._wake(inquiry.quiet_at)
            return
        if inquiry.question and inquiry.question.will_be_answered:
            return
        if inquiry.question and now.steady >= inquiry.question.at + policy.ack_timeout:
            inquiry.unanswered(now.steady)
            self._wake(now.steady)  # the silence may be worth an alert
        if inquiry.question:
            self._wake(inquiry.question.at + policy.ack_timeout)
        else:
            step = Step.ASK_IN_DOUBT if order.unclear or self.suspicion else Step.ASK_WORKING
            self._want(step, min(inquiry.next_question(cl_ord_ids)[0], self.poll_at), now)

    def _notice_loss(self, inquiry: Inquiry, cl_ord_ids: list[str], now: Instant) -> None:
        """An acknowledged order is never called absent: it may have filled unseen."""
        if self.venue.answers_about(self.order):
            unconfirmed = inquiry.silences >= SILENCES_BEFORE_ALERT
        else:
            unconfirmed = now.steady >= inquiry.quiet_at
        if inquiry.missing(cl_ord_ids):
            self._lose("the venue acknowledged the order, but no longer knows it")
        elif unconfirmed and (why := self.suspicion or self.unheard):
            self._lose(f"{why}, and no report says where the order stands")

    def _lose(self, finding: str) -> None:
        self.order.lost = f"{finding}. {next_step(self.order)}"
        self.order.note("alert", f"the order is in doubt: {self.order.lost}")


def name(request: Request) -> str:
    if request.kind == "new":
        return "the order"
    return f"the {request.kind} {request.cl_ord_id or (request.change and request.change.key)}"


def next_step(order: Order) -> str:
    return f"Check with the venue, then run `fixsafe order resolve {order.key}`"
