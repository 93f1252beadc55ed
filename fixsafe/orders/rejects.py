"""What a reject does, and any other answer that is no report on the order."""

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import lookups, presumed, recovery, renames
from fixsafe.orders.events import ALERT, QUIET, RECOVERY, STEP, Events
from fixsafe.orders.model import ENDED_UNFILLED, OrdStatus, Status
from fixsafe.orders.protocol import (
    AmbiguousReject,
    CancelReject,
    NeverLeft,
    OutcomeUnknown,
    Reject,
)
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.state import (
    Absent,
    Awaited,
    CancelFailed,
    CancelStands,
    Final,
    Finding,
    InDoubt,
    OrderRecord,
    Rejected,
    Request,
    Unconfirmed,
    Working,
)
from fixsafe.orders.venue import VenueState

_FITS = {
    Status.FILLED: frozenset({OrdStatus.FILLED}),
    Status.CANCELED: ENDED_UNFILLED,
    Status.EXPIRED: ENDED_UNFILLED,
}


def on_reject(order: OrderRecord, reject: Reject, now: Instant) -> Events:
    if reject.ord_status is OrdStatus.DONE_FOR_DAY and not order.params.lasts:
        reject = replace(reject, order_is_gone=True)  # a profile cannot tell it from a GTC order
    request = _rejected_request(order, reject)
    was_presumed = bool(order.presumed)
    yield from presumed.on_reject(order, reject, now)
    if was_presumed:
        named = order.named(reject.cl_ord_id)
        request = named if named and named is order.current and named.doubt else request
    is_of_order = request is not None and (
        request.kind == "new"
        or (request.cl_ord_id == order.cl_ord_id and bool(reject.report) and not reject.shows_order)
    )
    why = _venue_said(reject.why)
    if request is None:
        yield _ignored(reject)
    elif is_of_order and order.is_acknowledged and _may_reject_amendment(order, reject):
        yield _ignored(reject)
        why = because(Code.CROSSED_REJECT, reject.why) if _unanswered(order) else why
    elif request.kind == "cancel":
        yield from _on_cancel_reject(order, request, reject, now)
    elif is_of_order and (order.is_acknowledged or reject.shows_order):
        yield from _on_late_reject(order, request, reject)
    elif request.outcome == "accepted" and request.kind == "replace":
        yield _ignored(reject)
    else:
        yield from _reject_attempt(order, request, reject, now)
    if request and not (is_of_order or reject.shows_order or _unanswered(order)):
        yield from _reject_after_all(order, Code.CROSSED_REJECT)  # this was the request's answer
    if order.is_accepted and (reject.order_is_gone or (is_of_order and not reject.is_duplicate)):
        yield from recovery.suspect(order, why, now, reject.shows_order)
    if type(order.state) is Final and _contradicts_person(order.state, reject.ord_status):
        yield from _doubt_the_end(order, order.state, why, now)


def _unanswered(order: OrderRecord) -> Request | None:
    """The latest cancel or replace that has left, and has had no answer."""
    return next((one for one in reversed(order.outstanding) if one.orig_cl_ord_id), None)


def _rejected_request(order: OrderRecord, reject: Reject) -> Request | None:
    """Some venues reject a cancel or a replace under the order's own ClOrdID."""
    named, amendment, report = order.named(reject.cl_ord_id), _unanswered(order), reject.report
    if type(reject) is CancelReject and named is order.chain[0]:
        return amendment
    if not (amendment and reject.cl_ord_id == order.cl_ord_id):
        return named
    if type(reject) is CancelReject:
        return amendment if amendment.kind == "cancel" else named
    names_it_twice = report and report.cl_ord_id == report.orig_cl_ord_id
    return amendment if names_it_twice and _may_reject_amendment(order, reject) else named


def _may_reject_amendment(order: OrderRecord, reject: Reject) -> bool:
    """A request of ours that is unanswered, or one of the venue's desk."""
    report = reject.report
    if report and report.orig_cl_ord_id == order.cl_ord_id != report.cl_ord_id:
        return True
    is_accepted = order.is_acknowledged and order.state != Working(is_pending_new=True)
    return is_accepted and _unanswered(order) is not None


def _reject_after_all(order: OrderRecord, code: Code) -> Events:
    """A reject that was held back with this code can only have been the order's own."""
    state = order.state
    if type(state) is Unconfirmed and state.why.code is code and not state.may_have_traded:
        request, (why,) = order.named(order.cl_ord_id), state.why.args
        if request and isinstance(why, Reason):
            yield from _on_late_reject(order, request, Reject(cl_ord_id="", why=why))


def _ignored(reject: Reject) -> e.Noted:
    return e.Noted(STEP, because(Code.REJECT_IGNORED, reject.why, evidence=reject.why.evidence))


def _venue_said(why: Reason) -> Reason:
    return because(Code.VENUE_SAID, why)


def _reject_attempt(order: OrderRecord, request: Request, reject: Reject, now: Instant) -> Events:
    index = len(request.attempts) - 1 if reject.attempt is None else reject.attempt
    if type(request.attempts[index].state) is Rejected:
        yield _ignored(reject)
        return
    is_alone = not reject.is_duplicate and len(request.attempts) == 1
    yield e.AttemptChanged(
        STEP if is_alone else RECOVERY, request.index, index, Rejected(reject.why)
    )
    if reject.is_duplicate and index > 0:
        # The venue may have an earlier attempt, whatever was concluded of it.
        why = because(Code.RESEND_WAS_DUPLICATE)
        earlier = request.attempts.index(request.unsettled[-1]) if request.unsettled else 0
        yield e.ResendBarred(request.index, why, may_exist=True)
        yield e.AttemptChanged(
            RECOVERY, request.index, earlier, InDoubt(why, now.monotonic, now.monotonic)
        )
    elif not request.unsettled:
        yield from recovery.end_as_rejected(order, request, request.reject or reject.why)
        if reject.is_duplicate and request.kind == "new":
            yield from lookups.plan(order, now.monotonic)  # the venue may have read it twice


def _on_late_reject(order: OrderRecord, request: Request, reject: Reject) -> Events:
    """Of an order that exists. It may be about another attempt, and no fill is ever rejected."""
    is_venues_end = type(order.state) is Final and order.state.by == "venue"
    may_be_other = reject.is_duplicate or reject.shows_order or len(request.unsettled) > 1
    if may_be_other or is_venues_end or order.fills.cum_qty:
        yield _ignored(reject)
        return
    yield e.Noted(STEP, because(Code.REJECTED_LATE, reject.why, evidence=reject.why.evidence))
    if request.kind == "new":
        yield e.Settled(QUIET, request.index, "rejected", reject.why)
    yield from recovery.reject_order(order, reject.why)


def _on_cancel_reject(order: OrderRecord, request: Request, reject: Reject, now: Instant) -> Events:
    is_latest, stands = request.outcome is None, order.cancel
    if request.outcome == "accepted":
        yield _ignored(reject)
    else:
        yield e.Settled(STEP, request.index, "rejected", reject.why)
    # A bust can revive a finished order, and then the cancel still applies.
    if is_latest and type(stands) is CancelStands and not order.is_finished:
        is_off_target = order.is_unclear or request.orig_cl_ord_id != order.cl_ord_id
        if reject.ord_status in (None, OrdStatus.WORKING, OrdStatus.REJECTED):
            is_off_target |= renames.untried_id(order) is not None
        if reject.is_temporary or stands.is_blind or is_off_target:
            waits = replace(stands, rejected_at=now.monotonic, is_temporary=reject.is_temporary)
            yield e.CancelChanged(waits)
        else:
            why = because(Code.CANCEL_REJECTED, request.cl_ord_id or "", reject.why)
            may_resume = reject.order_is_gone and not reject.shows_order
            yield e.CancelChanged(CancelFailed(why, may_resume, stands.times_sent))
            if not reject.order_is_gone:
                yield e.Noted(ALERT, because(Code.STAYS_OPEN))
    is_news = not (order.is_acknowledged or order.resolution or order.end is Status.REJECTED)
    if is_news and reject.shows_order and type(reject) is CancelReject:
        why = because(Code.SHOWN_BY_REJECT, reject.why)
        state = Unconfirmed(why, now.monotonic, may_have_traded=True, doubt=why)
        yield e.StateChanged(ALERT, state, acknowledges=True)


def _contradicts_person(end: Final, shown: OrdStatus | None) -> bool:
    return end.by == "person" and shown is not None and shown not in _FITS.get(end.status, ())


def on_ambiguous_reject(
    order: OrderRecord, reject: AmbiguousReject, venue: VenueState, now: Instant
) -> Events:
    """It answers a status request, so it ends no order by itself. It does forbid a resend."""
    question, why = reject.request, because(Code.AMBIGUOUS_REJECT, reject.why)
    named = order.named(reject.cl_ord_id)
    request = named if named and named.outcome is None else order.current
    if request and request.attempts:
        if request is named:
            yield from recovery.doubt(request, why, now)
        if request.kind != "cancel" and not request.no_resend:
            may_be_its_own = reject.may_be_real and request is named
            code = Code.POSSIBLE_REJECT if may_be_its_own else Code.AMBIGUOUS_REJECT
            yield e.ResendBarred(request.index, because(code, reject.why))
    is_echo = question is not None and question.own_id is not None  # each names the OrderID
    has_lived = order.fills.cum_qty or order.end in (Status.CANCELED, Status.EXPIRED)
    is_finding = reject.shows_rejected_order and not (has_lived or is_echo)
    if question and is_finding and (evidence := reject.why.evidence):
        found = Finding.REJECTED
        yield from lookups.follow_trail(order, question, found, evidence, venue, now, detail=why)
    elif not (order.check and order.check.silences):
        yield e.Noted(STEP, because(Code.LOOKUP_FAILED, reject.why, evidence=reject.why.evidence))
    asks_again = lookups.has_tries_left(order) and not is_finding
    yield e.QuestionClosed(question.number if question else None, True, not is_finding, asks_again)
    if named and order.check and order.check.twice(reject.cl_ord_id) is Finding.REJECTED:
        yield from _on_rejected_twice(order, named, reject.why, now)
    elif order.is_accepted and (reject.may_be_real or reject.shows_rejected_order):
        if not (reject.may_be_real and named):
            why = _venue_said(reject.why)
        elif not _unanswered(order):  # beside such a request, nothing will show which it is of
            why = because(Code.POSSIBLE_REJECT, reject.why)
        yield from recovery.suspect(order, why, now, may_have_traded=False)


def on_surplus_answer(order: OrderRecord, venue: VenueState, now: Instant) -> Events:
    """Each question has had an answer of its own, so a reject that was taken for one was real."""
    if any(map(venue.speaks_for, order.chain[0].attempts)):
        yield from _reject_after_all(order, Code.POSSIBLE_REJECT)
    request = order.current
    barred = request.no_resend if request else None
    if not (request and barred and barred.code is Code.POSSIBLE_REJECT) or request.may_exist:
        return
    if isinstance(why := barred.args[0], Reason) and venue.speaks_for(request.attempts[-1]):
        reject = Reject(cl_ord_id=request.cl_ord_id or "", why=why)
        yield from _reject_attempt(order, request, reject, now)


def _on_rejected_twice(order: OrderRecord, request: Request, why: Reason, now: Instant) -> Events:
    # After a duplicate reject, a lookup describes the attempt that holds the ID.
    holder = request.unsettled[-1] if request.may_exist and request.unsettled else None
    attempt = request.attempts.index(holder) if holder else None
    reject = Reject(cl_ord_id=request.cl_ord_id or "", attempt=attempt, why=why)
    if order.is_acknowledged and request.cl_ord_id == order.cl_ord_id:
        yield from _on_late_reject(order, request, reject)
    elif request.outcome is None and request.kind != "cancel":
        yield from _reject_attempt(order, request, reject, now)


def on_outcome_unknown(order: OrderRecord, unknown: OutcomeUnknown, now: Instant) -> Events:
    request = order.named(unknown.cl_ord_id)
    is_latest = request and unknown.attempt in (None, len(request.attempts) - 1)
    if request and request.outcome is None and is_latest:
        was_read = unknown.attempt is None  # one that a gap fill covers may still be on its way
        yield from recovery.doubt(request, unknown.why, now, is_past_transit=was_read)
        if unknown.may_exist and request.kind != "cancel" and not request.may_exist:
            yield from _presume(request, unknown.why, now)
    if unknown.attempt is not None:
        return  # a gap fill says nothing of what the venue did
    is_of_request = request is not None and request.outcome is None
    if unknown.may_exist or (order.is_accepted and not is_of_request):
        yield from recovery.suspect(order, unknown.why, now)
    if unknown.may_exist and type(order.state) is Final:
        yield from _doubt_the_end(order, order.state, unknown.why, now)


def _presume(request: Request, why: Reason, now: Instant) -> Events:
    yield e.ResendBarred(request.index, why, may_exist=True)
    if not request.unsettled:  # it was called absent, and waits for its resend
        state = InDoubt(why, now.monotonic, now.monotonic)
        yield e.AttemptChanged(RECOVERY, request.index, len(request.attempts) - 1, state)


def _doubt_the_end(order: OrderRecord, end: Final, why: Reason, now: Instant) -> Events:
    """An unreadable report on an order that has ended may be a fill, or a bust."""
    if end.by == "venue":
        yield e.Noted(ALERT, why)
        yield from lookups.plan(order, now.monotonic)
        return
    if order.resolution:
        yield e.Overturned()
    doubt = because(Code.UNCONFIRMED, why)
    state = Unconfirmed(why, now.monotonic, may_have_traded=True, doubt=doubt)
    yield e.StateChanged(ALERT, state, acknowledges=True)


def on_never_left(order: OrderRecord, unsent: NeverLeft) -> Events:
    request, why = order.named(unsent.cl_ord_id), because(Code.NEVER_LEFT, unsent.why)
    if request is None or request.outcome:
        return
    if type(request.attempts[unsent.attempt].state) in (Awaited, InDoubt):
        yield e.AttemptChanged(RECOVERY, request.index, unsent.attempt, Absent(why))
    if unsent.for_good and not request.unsettled:
        yield from recovery.give_up(order, request, why)
    elif unsent.for_good:
        yield e.ResendBarred(request.index, why)
