"""A replace that no report has confirmed by name: a person, a 35=9 or a report's terms showed it.

Each can be wrong, and the order would then be held under a ClOrdID that the venue never took.
So what speaks against it puts the replace back in doubt.
"""

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import lookups
from fixsafe.orders.amendments import may_lag, settle_earlier
from fixsafe.orders.events import ALERT, QUIET, RECOVERY, Events
from fixsafe.orders.model import (
    EXACT,
    PENDING,
    ZERO,
    ExecType,
    ExecutionReport,
    OrderParams,
    OrdStatus,
)
from fixsafe.orders.protocol import CancelReject, Reject
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.state import CancelStands, OrderRecord, Presumed, Request
from fixsafe.orders.terms import as_reported, shows
from fixsafe.orders.venue import VenueState


def on_report(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> Events:
    if not (request := _replace_of(order)):
        return
    if _proves(report, order, request):
        yield e.ReplacePresumed(None)
        return
    if report.poss_resend or report.evidence.source or may_lag(order, report, venue, now):
        return  # it may be old
    is_renewal = report.exec_type is ExecType.RENEWED
    left_out = order.fills.cum_qty if is_renewal else order.fills.totals.carried_qty
    report = replace(report, qty=report.qty and EXACT.add(report.qty, left_out))
    why = because(Code.SHOWS_OLD_TERMS, evidence=report.evidence)
    denied = [one for one in order.presumed if _denies(report, order, one)]
    while denied and denied[-1] in order.presumed:  # the later ones go with it
        yield from _reopen(order, order.request(order.presumed[-1].request), why, now)
    if report.exec_type is ExecType.RESTATED and order.presumes(request):
        yield from _take_as_shown(order, request, report)
    # Some venues report under the first ClOrdID whatever has replaced it.
    is_telling = report.cl_ord_id != order.chain[0].cl_ord_id or lookups.is_not_found_as_held(order)
    if report.exec_type is ExecType.STATUS and is_telling:
        why = because(Code.FOUND_UNDER_OLD_ID, evidence=report.evidence)
        while report.cl_ord_id in order.former_ids:
            request = order.request(order.presumed[-1].request)
            yield from _take_back(order, why, now)
            yield e.TermsCannotTell(request.index, why)


def _take_as_shown(order: OrderRecord, request: Request, restatement: ExecutionReport) -> Events:
    """The order has these terms even if the replace fails, so they are no longer a person's."""
    is_persons = request.why is not None and request.why.code is Code.RESOLVED
    is_new = not shows(restatement, order.presumed[-1].former)
    if is_persons and is_new and shows(restatement, order.params):
        yield e.Settled(QUIET, request.index, "accepted")


def _denies(report: ExecutionReport, order: OrderRecord, presumed: Presumed) -> bool:
    """Whether the report speaks against the replace. The first row that fits decides."""
    request, former = order.request(presumed.request), presumed.former
    made = request.params or order.params
    later = (one for one in order.chain if one.index > request.index and one.outcome != "rejected")
    is_status = report.exec_type is ExecType.STATUS

    if shows(report, order.params):
        return False
    if request.terms_cannot_tell and request.why and request.why.code is Code.VENUE_SAID:
        return False  # a 35=9 has named it since
    if any(one.params and _is_near(one.params, former, made) for one in later):
        return False  # a later replace goes back to the old terms
    if request.why is None:  # a report has shown its terms, and fills may repeat the first ones
        return is_status and shows(report, former)
    if shows(report, former):
        return True
    if request.in_place or shows(report, made):
        return False
    if is_status and _shows_near(report, former, made):
        return True

    # Its terms are far from the old, and are not the new, so its ClOrdID decides.
    is_under_first = report.cl_ord_id == order.chain[0].cl_ord_id
    if is_under_first and report.exec_type is ExecType.RESTATED:
        return True
    # Some venues answer under the first ClOrdID after a replace too, and may have rounded it.
    if is_under_first and is_status and _shows_near(report, made, former):
        return False
    return report.cl_ord_id == presumed.former_id


def _shows_near(report: ExecutionReport, goal: OrderParams, start: OrderParams) -> bool:
    return _is_near(as_reported(goal, report), goal, start)


def _is_near(params: OrderParams, goal: OrderParams, start: OrderParams) -> bool:
    """At least half of the way to the goal, which the venue may have rounded."""
    terms = ((one.qty, one.price or ZERO, one.stop_price or ZERO) for one in (params, goal, start))
    return all(
        EXACT.multiply(2, EXACT.subtract(value, end)).copy_abs()
        <= EXACT.subtract(begin, end).copy_abs()
        for value, end, begin in zip(*terms, strict=True)
    )


def _proves(report: ExecutionReport, order: OrderRecord, request: Request) -> bool:
    """A status reply may only echo the ID in the question, and a fill may name a pending one."""
    if report.exec_type is ExecType.REPLACED:
        return request.cl_ord_id in (report.cl_ord_id, report.orig_cl_ord_id)
    made, former = request.params or order.params, order.presumed[-1].former
    is_as_made = not shows(report, former) and _shows_near(report, made, former)
    is_first_to_show = request.why is not None and is_as_made
    may_be_echo = report.exec_type is ExecType.STATUS and not is_first_to_show
    may_deceive = may_be_echo or report.ord_status in PENDING
    is_by_name = report.cl_ord_id == request.cl_ord_id and not may_deceive
    return is_by_name and shows(report, order.params)


def on_reject(order: OrderRecord, reject: Reject, now: Instant) -> Events:
    why = because(Code.VENUE_SAID, reject.why)
    denied = _denied_by(order, reject)
    while denied and order.presumes(denied):  # the later ones go with it
        yield from _take_back(order, why, now)
    if not (held_as := _last_accepted_id(order, reject)):
        return
    while held_as in order.former_ids and not order.end:
        yield from _take_back(order, why, now)
    if request := order.named(held_as):
        yield from _take_as_made(order, request, why, now)


def _denied_by(order: OrderRecord, reject: Reject) -> Request | None:
    """The presumed replace that it rejects, or the last if a later request's 41 is unknown."""
    if not (last := _replace_of(order)):
        return None
    later = any(one.orig_cl_ord_id for one in order.outstanding)
    named, target = order.named(reject.cl_ord_id), reject.orig_cl_ord_id
    if named and order.presumes(named):
        # Some venues reject a cancel under the order's own ClOrdID.
        may_be_later = target == named.cl_ord_id or (later and named is last)
        is_its_own = target == named.orig_cl_ord_id or not may_be_later
        if is_its_own and len(named.attempts) == 1 and not reject.is_duplicate:
            return named
    is_id_unknown = reject.order_is_gone and not (reject.shows_order or last.in_place)
    return last if later and is_id_unknown else None


def _last_accepted_id(order: OrderRecord, reject: Reject) -> str | None:
    """By a 35=9's OrigClOrdID (41), unless that only echoes the 11 or the 41 of our request."""
    rejected, target = order.named(reject.cl_ord_id), reject.orig_cl_ord_id
    if type(reject) is not CancelReject or not (rejected and rejected.orig_cl_ord_id):
        return None
    if target in (rejected.cl_ord_id, rejected.orig_cl_ord_id) or reject.ord_status in PENDING:
        return None
    # Some venues always give the first. It counts if little else would explain the reject.
    is_unexplained = rejected.kind == "cancel" and not reject.is_temporary
    is_unexplained &= reject.ord_status in (None, OrdStatus.WORKING)
    return target if is_unexplained or target != order.chain[0].cl_ord_id else None


def _take_as_made(order: OrderRecord, request: Request, why: Reason, now: Instant) -> Events:
    held_as, wanted = order.named(order.cl_ord_id), request.params
    is_later = held_as is not None and request.index > held_as.index
    is_awaited = request.outcome is None and request.is_awaited
    has_own_answer = is_awaited or request.outcome in ("accepted", "rejected")
    if not (wanted and is_later) or has_own_answer or request.in_place or order.end:
        return
    if request.outcome == "not_placed":
        yield e.Noted(ALERT, because(Code.REPLACED_AFTER_ALL, request.cl_ord_id or ""))
    yield from settle_earlier(order, request, None)
    yield e.ReplacePresumed(request.index)
    yield e.Settled(QUIET, request.index, "accepted", why)
    yield e.Amended(request.cl_ord_id, wanted.qty, wanted.price, wanted.stop_price)
    yield from _try_other_id(order, now)


def _take_back(order: OrderRecord, why: Reason, now: Instant) -> Events:
    """The latest presumed replace, for a reason other than the order's terms."""
    request = order.request(order.presumed[-1].request)
    held, is_as_reported = order.params, request.why is None
    yield from _reopen(order, request, why, now)
    if is_as_reported:  # the terms were the venue's, whatever had changed them
        yield e.Amended(order.cl_ord_id, held.qty, held.price, held.stop_price)
        yield e.TermsCannotTell(request.index, because(Code.OTHER_TERMS))


def _replace_of(order: OrderRecord) -> Request | None:
    return order.request(order.presumed[-1].request) if order.presumed and not order.end else None


def _reopen(order: OrderRecord, request: Request, why: Reason, now: Instant) -> Events:
    for later in order.outstanding:
        if later.kind == "replace" and later.attempts and not later.no_resend:
            # Only the first in line can be resent.
            yield e.ResendBarred(later.index, why)
    yield e.ReplaceReopened(ALERT if request.why else RECOVERY, request.index, why)
    yield from _try_other_id(order, now)


def _try_other_id(order: OrderRecord, now: Instant) -> Events:
    """A cancel may have failed only for the ID that it named. Later, nobody may want it."""
    cancel, last = order.cancel, order.chain[-1]
    is_recent = last.kind == "cancel" and now.since(last.requested_at) < (order.params.max_age or 0)
    if type(cancel) is CancelStands:
        yield e.CancelChanged(replace(cancel, seen_open=True))
    elif cancel and is_recent and last.orig_cl_ord_id != order.cl_ord_id:
        yield e.CancelChanged(CancelStands(cancel.times_sent, seen_open=True))
    yield from lookups.plan(order, now.monotonic)
