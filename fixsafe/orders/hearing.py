"""Records on an order what its venue said. `Watch.review` draws the conclusions."""

from fixsafe.instant import Instant
from fixsafe.orders.cancels import resume_if_refused_wrongly
from fixsafe.orders.inquiry import Finding, Inquiry
from fixsafe.orders.lapse import last_shown
from fixsafe.orders.order import Attempt, Request, Status
from fixsafe.orders.refusals import apply_refusal
from fixsafe.orders.report import Kind, Report, State
from fixsafe.orders.reports import PENDING, accept_plain_ack, apply_report
from fixsafe.orders.seam import Link, NeverLeft, NotFound, Query, Refused, Unknown
from fixsafe.orders.watch import Watch, name, next_step

SOON = 0.2  # the pause before a poll, while something is about to change
POLL_PAUSE_MAX = 30.0  # after failed polls; nothing else would show a fill
FAILED_POLLS_BEFORE_DOUBT = 4


def hear_link(watch: Watch, link: Link, now: Instant) -> None:
    order = watch.order
    if link.state == "down":
        watch.inquiry = watch.cancel = None
        for request in order.open:
            watch.doubt(request, link.reason)
    elif link.state == "ready" and order.known:
        watch.unheard = _why_unheard(watch)
        if watch.unheard or watch.venue.answers_about(order):
            watch.ask(now)


def _why_unheard(watch: Watch) -> str | None:
    venue = watch.venue
    if venue.facts.cancels_on_disconnect:
        return "the venue may have canceled it when the link ended (cancel_on_disconnect)"
    shown = last_shown(watch.order, watch.shown)
    if venue.facts.trades_through_resets and venue.missed_until >= shown.steady:
        return "it may have filled or ended while the link was down, which is not reported later"
    return None


def hear_report(watch: Watch, report: Report, query: Query | None, now: Instant) -> None:
    order, poll = watch.order, watch.venue.facts.poll
    if not (poll or watch.inquiry or order.cancel_stands) and accept_plain_ack(order, report):
        watch.shown = now
        return
    had_ended = order.end is not None
    is_current = (poll and _is_no_news(watch, report)) or apply_report(order, report, now.utc)
    if order.finished:
        return
    if poll:
        watch.polled = report.standing if query else None
        in_motion = report.kind is Kind.UPDATE or any(request.awaited for request in order.open)
        watch.poll_at = now.steady + (min(poll, SOON) if in_motion else poll)
    if not is_current:
        if had_ended or not order.open:
            watch.ask(now)
        return
    watch.suspicion = watch.unheard = None
    watch.may_have_traded, watch.shown = False, now
    if report.state in PENDING and report.kind is Kind.UPDATE:
        watch.heard_at = now.steady
    if report.kind is Kind.STATUS and report.state is State.WORKING:
        resume_if_refused_wrongly(order)
    if order.cancel_stands and report.state is not State.PENDING_CANCEL:
        _seen_open(watch, now)

    replace = order.current
    if replace and replace.attempts and report.state is State.PENDING_REPLACE:
        replace.presumed = True
        order.note("step", f"{name(replace)} is pending", replace)
    if not (replace and replace.doubt):
        watch.inquiry = None
    elif query and watch.inquiry and query.inquiry is watch.inquiry:
        finding = Finding.PENDING if report.state in PENDING else Finding.UNCHANGED
        watch.inquiry.answered(query, finding, now.steady)


def _is_no_news(watch: Watch, report: Report) -> bool:
    order = watch.order
    is_same = report.kind is Kind.STATUS and report.standing == watch.polled
    return is_same and not (order.lost or order.resolution or order.end)


def hear_fill(watch: Watch, report: Report, now: Instant) -> None:
    """A fill from a list, after the report that gave the totals."""
    if not watch.order.ledger.has_seen(report):
        apply_report(watch.order, report, now.utc)


def _seen_open(watch: Watch, now: Instant) -> None:
    cancel = watch.order.cancel
    if not (cancel and cancel.awaited):
        watch.standing_cancel().repeat(now.steady)


def hear_not_found(watch: Watch, answer: NotFound, unexplained: str, now: Instant) -> None:
    query, inquiry = answer.query, watch.inquiry
    if not (inquiry and query.inquiry is inquiry):
        return
    finding = Finding.TRACED if unexplained else Finding.MISSING
    if inquiry.answered(query, finding, now.steady, answer.clock_lag):
        inquiry.unexplained = unexplained
        times = "still" if inquiry.twice(query.cl_ord_id) else "so far"
        text = f"the venue {times} does not know {query.cl_ord_id} ({answer.evidence})"
        watch.order.note("recovery", f"{text}, but {unexplained}" if unexplained else text)
    poll = watch.venue.facts.poll
    if poll and watch.order.known and not inquiry.twice(query.cl_ord_id):
        watch.poll_at = now.steady + poll  # a lookup may lag behind the acknowledgement


def hear_unanswered(watch: Watch, inquiry: Inquiry, reason: str | None, now: Instant) -> None:
    order = watch.order
    if reason and not inquiry.silences:
        order.note("step", f"a lookup failed ({reason})")
    if not (watch.venue.facts.poll and order.known):
        inquiry.unanswered(now.steady)
        return
    inquiry.unanswered(now.steady, POLL_PAUSE_MAX)
    if inquiry.silences >= FAILED_POLLS_BEFORE_DOUBT:
        watch.unheard = f"it may have filled or ended, as its lookups fail ({reason})"


def hear_never_left(watch: Watch, news: NeverLeft) -> None:
    order = watch.order
    request = order.named[news.sending.cl_ord_id]
    attempt = request.attempts[news.sending.attempt]
    if request.outcome or attempt.outcome:
        return
    attempt.outcome = "absent"
    order.note("recovery", f"{name(request)} never left: {news.reason}", request)
    if news.for_good and not request.unsettled:
        watch.give_up(request, f"it never left: {news.reason}")


def hear_refusal(watch: Watch, refusal: Refused, now: Instant) -> None:
    order = watch.order
    request: Request | None = order.named[refusal.cl_ord_id]
    if refusal.of_amendment and request is order.chain[0]:
        sent = (request for request in reversed(order.open) if request.orig_cl_ord_id)
        request = next(sent, None)
    if request is None:
        order.note("step", f"a refusal changes nothing: {refusal.text} ({refusal.evidence})")
    elif request.kind == "cancel":
        watch.standing_cancel().refused(request, refusal, now.steady)
        if refusal.shows_order and refusal.of_amendment and not (order.known or order.resolution):
            _presume_order(watch, refusal)
    else:
        apply_refusal(order, request, refusal)
    about_order = request and request.kind == "new" and not refusal.duplicate
    if order.known and not order.finished and (refusal.order_gone or about_order):
        watch.suspicion = f'the venue said "{refusal.text}"'
        watch.may_have_traded |= refusal.shows_order


def _presume_order(watch: Watch, refusal: Refused) -> None:
    order = watch.order
    if order.end is Status.REJECTED:
        return
    watch.suspicion = f'the venue has the order, as it refused a cancel with "{refusal.text}"'
    order.lost = f"{watch.suspicion}; no report says where it stands. {next_step(order)}"
    order.note("alert" if order.end else "recovery", watch.suspicion)
    order.known, order.end, order.remark = True, None, None
    order.close(order.chain[0], "accepted")


def hear_unknown(watch: Watch, unknown: Unknown) -> None:
    request = watch.order.named[unknown.cl_ord_id]
    if request.outcome is None:
        watch.doubt(request, unknown.reason)
        if unknown.exists:
            request.presumed = True
            watch.order.note("step", f"{name(request)} will not be sent again", request)
    elif not watch.order.finished:
        watch.order.note("recovery", unknown.reason)
        watch.suspicion, watch.may_have_traded = unknown.reason, True


def hear_proof(watch: Watch, request: Request, attempt: Attempt, proof: str) -> None:
    if request.outcome is None and request.kind != "cancel" and not attempt.proof:
        attempt.proof = proof
        watch.order.note("recovery", f"sequence proof for {name(request)}: {proof}", request)


def hear_disproof(watch: Watch, proof: str) -> None:
    for request in watch.order.open:
        for attempt in request.unsettled:
            if attempt.proof == proof:
                attempt.proof = None
                text = "the sequence proof is void: the venue has answered a message in that range"
                watch.order.note("recovery", text, request)


def hear_forgotten(watch: Watch, reason: str, now: Instant) -> None:
    """The order may have been sent, resent or changed without this store's knowing."""
    order = watch.order
    doubt = f"{reason}. {next_step(order)}"
    for request in order.open:
        if request.kind == "replace" and not request.attempts:
            order.close(request, "dropped", reason)
        elif request.kind != "cancel":
            if not request.unsettled:
                request.attempts += (Attempt(now),)
            request.unsettled[-1].doubt = reason
            request.presumed, request.reason = True, doubt
            order.note("step", f"{name(request)} will not be sent from this store", request)
    if order.known:
        order.lost = doubt
    order.note("alert", f"the order is in doubt: {doubt}")
