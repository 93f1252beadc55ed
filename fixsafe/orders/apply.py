"""The only writer of an order's state: live, at a start, and whenever an order is read back.

Nothing here looks at settings or decides anything, so the same events always give the same order.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders.fills import NO_FILLS, Execution, Fills, Totals
from fixsafe.orders.model import PENDING, ExecType, OrdStatus, Status
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.state import (
    ATTEMPT_TRANSITIONS,
    NOTHING_BOOKED,
    ORDER_TRANSITIONS,
    Attempt,
    AttemptState,
    Awaited,
    CancelStands,
    Dispute,
    Envelope,
    Final,
    InDoubt,
    OrderRecord,
    OrderState,
    Outcome,
    Presumed,
    Queued,
    Request,
    StatusCheck,
    Unacknowledged,
    Unconfirmed,
    Working,
)

CHAIN_KEPT = 100  # so that an order's 5,000th replace costs what its first did
PRESUMED_KEPT = 10  # likewise

_QUEUED, _UNACKNOWLEDGED, _AWAITED = Queued(), Unacknowledged(), Awaited()
_WORKING, _PENDING_NEW = Working(), Working(is_pending_new=True)
# Python 3.11 reads an enum's attributes slowly.
_SENT, _OPEN, _PARTIALLY_FILLED = Status.SENT, Status.OPEN, Status.PARTIALLY_FILLED
_STATUS_PENDING_NEW = OrdStatus.PENDING_NEW


class IllegalTransition(Exception):
    """Only a bug can cause this."""


def create(number: int, placed: e.Placed, now: Instant) -> OrderRecord:
    chain = (Request(0, "new", placed.asked, placed.submitted),)
    session, params = placed.defaults.session, placed.submitted.completed(placed.defaults)
    key, utc = placed.key, now.utc
    return OrderRecord(number, key, session, params, utc, now, _QUEUED, chain, chain, NO_FILLS, utc)


def apply(order: OrderRecord, event: e.OrderEvent, now: Instant) -> None:
    """`now` is the time of the turn in which it happened."""
    _HANDLERS[type(event)](order, event, now)
    order.status = _status_of(order)


def _status_of(order: OrderRecord) -> Status:
    state = order.state
    if order.dispute and not order.resolution:
        return Status.IN_DOUBT
    if type(state) is Unacknowledged:
        new = order.chain[0]
        if len(new.attempts) != 1 or new.attempts[0].state is not _AWAITED:
            return Status.IN_DOUBT if new.doubt else _SENT if new.is_awaited else Status.QUEUED
        return _SENT
    if type(state) is Working or (type(state) is Unconfirmed and not state.doubt):
        return _PARTIALLY_FILLED if order.filled_qty else _OPEN
    if type(state) is Final:
        return state.status
    return Status.QUEUED if type(state) is Queued else Status.IN_DOUBT


# What callers ask for


def _replace_requested(order: OrderRecord, event: e.ReplaceRequested, now: Instant) -> None:
    index = order.chain[-1].index + 1
    _add(order, Request(index, "replace", event.asked, change=event.merged or event.change))


def _cancel_requested(order: OrderRecord, event: e.CancelRequested, now: Instant) -> None:
    order.cancel = CancelStands()


def _resolved(order: OrderRecord, event: e.Resolved, now: Instant) -> None:
    verdict = order.resolution = event.resolution
    if verdict.order_id and not (order.order_id and order.is_acknowledged):
        order.order_id = verdict.order_id
    dispute, said = order.dispute, verdict.filled_qty
    if dispute and said is not None and said == dispute.shown:
        # Later reports go on from the venue's total. After any other verdict, they renew the doubt.
        _set_dispute(order, None)
        totals = order.fills.totals
        if said != totals.cum_qty:
            average = verdict.avg_price or dispute.avg_price or None
            fallen = Totals(said, average, now.utc, True, totals.carried, totals.unlisted)
            _record_fills(order, None, fallen)
    if order.fills != NO_FILLS:  # the verdict covers all that a drop copy has said
        order.fills.sightings.confirm_total(order.fills.totals.stated_qty)
        order.fills.sightings.clear_up()
    order.check, order.confirmed_at = None, now
    _count_fills(order)


def _adopted(order: OrderRecord, event: e.Adopted, now: Instant) -> None:
    _sent(order, e.Sent(0, event.cl_ord_id, 0, Envelope(0), 0, in_place=False), now)
    _acknowledge(order)
    _enter(order, _WORKING)
    order.order_id, order.known_to, order.is_adopted = event.order_id, 0.0, True


# What leaves


def _sent(order: OrderRecord, event: e.Sent, now: Instant) -> None:
    if event.request == 0:  # the order itself, and no replace or cancel
        _enter(order, _UNACKNOWLEDGED)
        request, order.cl_ord_id = order.chain[0], event.cl_ord_id
    else:
        request = _begin_amendment(order, event.request, now)
        request.orig_cl_ord_id = event.orig_cl_ord_id or order.cl_ord_id
        request.in_place = event.in_place
    request.cl_ord_id, request.rank = event.cl_ord_id, event.rank
    request.attempts = (Attempt(now, event.envelope, event.control, _AWAITED),)


def _begin_amendment(order: OrderRecord, index: int, now: Instant) -> Request:
    if index > order.chain[-1].index:
        stands = order.cancel
        times_sent = stands.times_sent if type(stands) is CancelStands else 0
        order.cancel = CancelStands(times_sent + 1, is_blind=order.is_unclear)
        _add(order, request := Request(index, "cancel", now))
        return request
    request, order.check = order.request(index), None
    if change := request.change:
        request.params = order.params.changed_by(change)
    return request


def _resent(order: OrderRecord, event: e.Resent, now: Instant) -> None:
    request = order.request(event.request)
    request.attempts += (Attempt(now, event.envelope, event.control, _AWAITED),)
    request.why = order.check = None  # earlier answers say nothing about this attempt


def _status_requested(order: OrderRecord, event: e.StatusRequested, now: Instant) -> None:
    order.questions += 1
    order.open_questions += event.stays_open and not event.is_control
    order.check = order.check or StatusCheck(order.questions, {})
    order.check.asked_at = now.monotonic
    _drop_due_lookups(order, now)
    if type(state := order.state) is Unconfirmed and state.asked_at is None:
        _enter(order, replace(state, asked_at=now.monotonic))


# What the venue reports


def _reported(order: OrderRecord, event: e.Reported, now: Instant) -> None:
    """Ordinarily the order is `Working` afterwards, with any fill booked."""
    state = order.state
    if not order.is_acknowledged:
        _acknowledge(order)
    if event.order_id:
        order.order_id = event.order_id
    if event.evidence.source or order.fills.sightings.copy_renewed_first:
        _note_who_renewed(order, event)
    if event.execution or event.totals:
        _record_fills(order, event.execution, event.totals)
    if event.evidence.source or order.fills.sightings.is_revised or order.fills.sightings.counted:
        _reported_beside_copy(order, event, now)
    # A final order stays so, and an unconfirmed one needs a report that is current.
    if type(state) is not Final and (event.is_current or type(state) is not Unconfirmed):
        _enter(order, _PENDING_NEW if event.ord_status is _STATUS_PENDING_NEW else _WORKING)
    if event.is_current:
        _confirm(order, event, now)


def _confirm(order: OrderRecord, event: e.Reported, now: Instant) -> None:
    """A report that is up to date makes status requests needless."""
    order.confirmed_at = now
    if event.ord_status in PENDING and event.exec_type is ExecType.UPDATE:
        order.pending_at = now.monotonic
    # After a revision, or on a drop copy after the end, only an answer will do.
    needs_answer = order.fills.sightings.is_revised or (event.evidence.source and order.end)
    if order.ask_at and not (needs_answer or order.lacks_total):
        _drop_due_lookups(order, now)
    if order.check and not order.lacks_total:
        order.status = _status_of(order)  # `is_in_doubt` reads it
        order.check = order.check if order.is_in_doubt else None


def _note_who_renewed(order: OrderRecord, event: e.Reported) -> None:
    fills, is_status = order.fills, event.exec_type is ExecType.STATUS
    if not event.evidence.source:
        has_caught_up = event.exec_type is ExecType.RENEWED or (is_status and event.is_current)
        fills.sightings.copy_renewed_first = not has_caught_up
    elif event.totals and event.totals.carried and event.totals.carried != fills.totals.carried:
        fills.sightings.copy_renewed_first = True


def _reported_beside_copy(order: OrderRecord, event: e.Reported, now: Instant) -> None:
    """By a drop copy, or by its session after a revision or a fill that only the copy has."""
    if event.evidence.source or event.execution:
        order.copied_at = now.monotonic
    elif event.totals and not order.fills.sightings.copy_leads:
        order.fills.sightings.agree_on(order.fills.totals.stated_qty)


def _leg_filled(order: OrderRecord, event: e.LegFilled, now: Instant) -> None:
    name = event.leg.lot.exec_id, event.leg.symbol
    others = (leg for leg in order.legs if (leg.lot.exec_id, leg.symbol) != name)
    order.legs = (*others, event.leg)


def _fill_paired(order: OrderRecord, event: e.FillPaired, now: Instant) -> None:
    order.fills.pair(event.place, event.exec_id, event.sighting)
    seen = order.fills.sightings
    if event.place is None or seen.is_revised or seen.has_new_fees:
        order.copied_at = now.monotonic


def _fees_stated(order: OrderRecord, event: e.FeesStated, now: Instant) -> None:
    order.fills.sightings.set_fees(event.is_copy, event.fees)
    order.copied_at = now.monotonic


def _fill_restated(order: OrderRecord, event: e.FillRestated, now: Instant) -> None:
    order.fills.restate(event.place, event.lot)
    _count_fills(order)


def _fills_disputed(order: OrderRecord, event: e.FillsDisputed, now: Instant) -> None:
    _set_dispute(order, event.dispute)


def _set_dispute(order: OrderRecord, dispute: Dispute | None) -> None:
    order.dispute = dispute
    if dispute is None:
        order.fills.sightings.clear_up()


def _copy_compared(order: OrderRecord, event: e.CopyCompared, now: Instant) -> None:
    order.copied_at, order.fills.sightings.has_new_fees = None, False
    if not order.dispute:
        order.fills.sightings.clear_up()


def _total_confirmed(order: OrderRecord, event: e.TotalConfirmed, now: Instant) -> None:
    order.fills.sightings.confirm_total(order.fills.totals.stated_qty)


def _total_missing(order: OrderRecord, event: e.TotalMissing, now: Instant) -> None:
    if type(order.state) is Final:
        _enter(order, replace(order.state, lacks_total=True))


def _fills_dated(order: OrderRecord, event: e.FillsDated, now: Instant) -> None:
    if event.known_to > order.known_to:
        order.known_to, order.filled_by_then = event.known_to, order.filled_qty
    if event.left_out != NOTHING_BOOKED:
        order.left_out = event.left_out.plus(order.left_out or NOTHING_BOOKED)
        if order.resolution:
            order.left_out_of_verdict = order.left_out_of_verdict.plus(event.left_out)
        _count_fills(order)


def _amended(order: OrderRecord, event: e.Amended, now: Instant) -> None:
    order.cl_ord_id = event.cl_ord_id
    order.params = order.params.amended(event.qty, event.price, event.stop_price)


def _renamed(order: OrderRecord, event: e.Renamed, now: Instant) -> None:
    names = event.cl_ord_id, event.orig_cl_ord_id
    request = Request(order.chain[-1].index + 1, "replace", now, None, None, *names)
    order.cl_ord_id, order.presumed = event.cl_ord_id, ()
    _add(order, request)
    _close(order, request, "accepted", because(Code.NOT_OURS))


def _replace_presumed(order: OrderRecord, event: e.ReplacePresumed, now: Instant) -> None:
    if event.request is None:
        order.presumed = ()
        return
    # Earlier ones matter only for the ClOrdID that each may have failed to give the order.
    earlier = () if order.request(event.request).in_place else order.presumed[1 - PRESUMED_KEPT :]
    order.presumed = (*earlier, Presumed(event.request, order.params, order.cl_ord_id))


def _replace_reopened(order: OrderRecord, event: e.ReplaceReopened, now: Instant) -> None:
    request = order.request(event.request)
    if order.presumed and order.presumed[-1].request == request.index:
        order.params, order.cl_ord_id = order.presumed[-1].former, order.presumed[-1].former_id
        order.presumed, request.was_reopened = order.presumed[:-1], True
    request.outcome, request.why, request.no_resend = None, None, event.why
    _move(request.attempts[-1], InDoubt(event.why, now.monotonic, now.monotonic))
    order.outstanding = tuple(one for one in order.chain if one.outcome is None)
    order.check = None


def _question_closed(order: OrderRecord, event: e.QuestionClosed, now: Instant) -> None:
    order.open_questions -= event.is_answered and order.open_questions > 0
    check = order.check
    if check is None or event.question is None or event.question < check.first_question:
        return
    if not event.is_silence:
        check.silences = 0
    if event.question == order.questions and check.asked_at is not None:
        check.asked_at = None
        if event.is_silence:
            check.silences, check.silent_at = check.silences + 1, now.monotonic
            check.cross_checks = None
    if order.is_finished and check.asked_at is None and not event.asks_again:
        order.check = None


def _status_found(order: OrderRecord, event: e.StatusFound, now: Instant) -> None:
    if order.check:
        order.check.trails[event.cl_ord_id] = event.trail


def _control_answered(order: OrderRecord, event: e.ControlAnswered, now: Instant) -> None:
    if order.check:
        order.check.control = event.control


def _lookup_caught_up(order: OrderRecord, event: e.LookupCaughtUp, now: Instant) -> None:
    if check := order.check:
        check.caught_up_at, check.witness, check.cross_checks = now.monotonic, event.witness, 0
        for cl_ord_id, trail in check.trails.items():
            check.trails[cl_ord_id] = replace(trail, due=trail.counts_from)


def _cross_checked(order: OrderRecord, event: e.CrossChecked, now: Instant) -> None:
    if (check := order.check) and check.cross_checks is not None:
        check.cross_checks = check.cross_checks + 1 if event.has_passed else None


# What follows


def _attempt_changed(order: OrderRecord, event: e.AttemptChanged, now: Instant) -> None:
    request = order.request(event.request)
    _move(request.attempts[event.attempt], event.state)
    if request.outcome is None and request.doubt is None:
        request.why = None


def _resend_barred(order: OrderRecord, event: e.ResendBarred, now: Instant) -> None:
    request = order.request(event.request)
    request.no_resend = event.why
    request.may_exist |= event.may_exist


def _terms_cannot_tell(order: OrderRecord, event: e.TermsCannotTell, now: Instant) -> None:
    later = (one for one in order.outstanding if one.index > event.request and one.params)
    for request in (order.request(event.request), *later):
        request.terms_cannot_tell = request.terms_cannot_tell or event.why


def _left_in_doubt(order: OrderRecord, event: e.LeftInDoubt, now: Instant) -> None:
    order.request(event.request).why = event.why


def _settled(order: OrderRecord, event: e.Settled, now: Instant) -> None:
    request = order.request(event.request)
    if request.kind != "cancel" and request.outcome is None and request.doubt:
        order.check = None
    if event.outcome == "accepted" and request.change and (sent := request.params):
        # No report shows these. `Amended` follows with the terms that one does.
        order.params = replace(order.params, display_qty=sent.display_qty, tags=sent.tags)
    _close(order, request, event.outcome, event.why)


def _cancel_changed(order: OrderRecord, event: e.CancelChanged, now: Instant) -> None:
    order.cancel = event.cancel


def _state_changed(order: OrderRecord, event: e.StateChanged, now: Instant) -> None:
    before, state = order.state, event.state
    was_unconfirmed = type(before) is Unconfirmed and before.has_deadline
    if type(state) is Unconfirmed and not (was_unconfirmed or order.is_in_doubt):
        order.check = None  # it needs a question of its own
    if type(state) is Unconfirmed and type(before) is Working and order.fills.sightings.only_copied:
        order.copied_at = order.copied_at or now.monotonic  # the session may never report those
    _enter(order, state)
    if event.acknowledges:
        _acknowledge(order)
    if type(state) is Unacknowledged and type(before) is Final:
        order.chain[0].outcome, order.outstanding = None, (order.chain[0],)


def _ended(order: OrderRecord, event: e.Ended, now: Instant) -> None:
    _enter(order, event.state)
    status = event.state.status
    for request in order.outstanding:
        # A venue may accept a larger quantity for an order that has just filled.
        grows = request.attempts and request.params and request.params.qty > order.params.qty
        if not (grows and request.kind == "replace" and status is Status.FILLED):
            _close(order, request, "dropped", because(Code.ORDER_ENDED, status.value))
    if not order.outstanding:
        order.check = None
        order.ask_at = order.ask_at if order.fills.sightings.is_revised else ()


def _may_have_left(order: OrderRecord, event: e.MayHaveLeft, now: Instant) -> None:
    request = order.request(event.request)
    if not request.unsettled:
        request.attempts += (Attempt(now, Envelope(0), 0, _AWAITED),)
    _move(request.unsettled[-1], InDoubt(event.why, now.monotonic, now.monotonic))
    request.may_exist, request.no_resend, request.why = True, event.why, event.why
    if type(order.state) is Queued:
        _enter(order, _UNACKNOWLEDGED)


def _connection_lost(order: OrderRecord, event: e.ConnectionLost, now: Instant) -> None:
    order.check = None
    if type(order.cancel) is CancelStands:
        order.cancel = CancelStands(is_blind=order.cancel.is_blind)


def _lookups_planned(order: OrderRecord, event: e.LookupsPlanned, now: Instant) -> None:
    order.ask_at = event.times


def _noted(order: OrderRecord, event: e.Noted | e.Placed, now: Instant) -> None:
    pass


def _overturned(order: OrderRecord, event: e.Overturned, now: Instant) -> None:
    order.left_out = order.left_out and order.left_out.plus(order.left_out_of_verdict, -1)
    order.resolution, order.left_out_of_verdict = None, NOTHING_BOOKED
    _count_fills(order)


def _relayed(order: OrderRecord, event: e.Relayed, now: Instant) -> None:
    order.relay = event.relay
    if event.trades:
        order.relayed_trades = order.relayed_trades or {}
        order.relayed_trades |= event.trades


def _imported(order: OrderRecord, event: e.Imported, now: Instant) -> None:
    _trim_chain(order)  # first, so that a reader of the whole chain sees every request given here
    order.state, order.params, order.confirmed_at = event.state, event.params, now
    order.cl_ord_id, order.order_id = event.cl_ord_id, event.order_id
    order.is_acknowledged, order.open_questions = event.is_acknowledged, event.open_questions
    order.cancel, order.resolution = event.cancel, event.resolution
    chain = {request.index: request for request in order.chain}
    for given in event.requests:
        fields = {name: getattr(given, name) for name in given.__struct_fields__}
        fields["attempts"] = tuple(Attempt(*attempt) for attempt in given.attempts)
        barred = because(Code.ID_IN_USE, given.cl_ord_id or "") if given.may_exist else None
        chain[given.index] = Request(**fields, no_resend=barred)
    order.chain = tuple(chain[index] for index in sorted(chain))
    order.outstanding = tuple(request for request in order.chain if request.outcome is None)
    _record_fills(order, event.execution, event.totals)


# Shared steps


def _enter(order: OrderRecord, state: OrderState) -> None:
    if type(state) not in ORDER_TRANSITIONS[type(order.state)]:
        raise IllegalTransition(f"order {order.key}: {order.state} to {state}")
    order.state = state


def _move(attempt: Attempt, state: AttemptState) -> None:
    if type(state) not in ATTEMPT_TRANSITIONS[type(attempt.state)]:
        raise IllegalTransition(f"an attempt: {attempt.state} to {state}")
    attempt.state = state


def _acknowledge(order: OrderRecord) -> None:
    order.is_acknowledged = True
    _close(order, order.chain[0], "accepted", None)


def _add(order: OrderRecord, request: Request) -> None:
    order.chain += (request,)
    order.outstanding += (request,)
    _trim_chain(order)


def _trim_chain(order: OrderRecord) -> None:
    """Let go of old requests under whose ClOrdID the venue cannot hold the order."""
    if len(order.chain) <= CHAIN_KEPT:
        return
    first, *old = order.chain[: 1 - CHAIN_KEPT]
    held_as, former_ids = order.named(order.cl_ord_id) or first, order.former_ids
    kept = [
        request
        for request in old
        if request is held_as
        or request.outcome is None
        or order.presumes(request)
        or request.cl_ord_id in former_ids
        or (request.outcome == "dropped" and request.attempts and request.index > held_as.index)
    ]
    order.chain = (first, *kept, *order.chain[1 - CHAIN_KEPT :])


def _close(order: OrderRecord, request: Request, outcome: Outcome, why: Reason | None) -> None:
    if request.outcome is None:
        others = len(order.outstanding) > 1 and [
            other for other in order.outstanding if other is not request
        ]
        order.outstanding = tuple(others) if others else ()
    request.outcome, request.why = outcome, why


def _record_fills(order: OrderRecord, execution: Execution | None, totals: Totals | None) -> None:
    if order.fills is NO_FILLS:
        order.fills = Fills()
    order.fills.record(execution, totals)
    _count_fills(order)


def _count_fills(order: OrderRecord) -> None:
    said = order.resolution.filled_qty if order.resolution else None
    order.filled_qty = order.fills.totals.cum_qty if said is None else said
    order.booked = order.fills.booked(order.filled_qty, lambda: order.avg_price, order.params.price)
    if order.left_out:
        order.booked = order.booked.without(order.left_out)


def _drop_due_lookups(order: OrderRecord, now: Instant) -> None:
    order.ask_at = tuple(at for at in order.ask_at if at > now.monotonic)


_HANDLERS: dict[type[e.OrderEvent], Callable[[OrderRecord, Any, Instant], None]] = {
    e.Placed: _noted,  # `create` has done it
    e.ReplaceRequested: _replace_requested,
    e.CancelRequested: _cancel_requested,
    e.Resolved: _resolved,
    e.Sent: _sent,
    e.Resent: _resent,
    e.StatusRequested: _status_requested,
    e.Reported: _reported,
    e.Amended: _amended,
    e.Renamed: _renamed,
    e.ReplacePresumed: _replace_presumed,
    e.ReplaceReopened: _replace_reopened,
    e.QuestionClosed: _question_closed,
    e.StatusFound: _status_found,
    e.ControlAnswered: _control_answered,
    e.LookupCaughtUp: _lookup_caught_up,
    e.CrossChecked: _cross_checked,
    e.AttemptChanged: _attempt_changed,
    e.ResendBarred: _resend_barred,
    e.TermsCannotTell: _terms_cannot_tell,
    e.LeftInDoubt: _left_in_doubt,
    e.Settled: _settled,
    e.CancelChanged: _cancel_changed,
    e.StateChanged: _state_changed,
    e.Ended: _ended,
    e.MayHaveLeft: _may_have_left,
    e.ConnectionLost: _connection_lost,
    e.LookupsPlanned: _lookups_planned,
    e.Noted: _noted,
    e.Overturned: _overturned,
    e.Relayed: _relayed,
    e.Imported: _imported,
    e.Adopted: _adopted,
    e.LegFilled: _leg_filled,
    e.FillPaired: _fill_paired,
    e.FillRestated: _fill_restated,
    e.FeesStated: _fees_stated,
    e.CopyCompared: _copy_compared,
    e.TotalConfirmed: _total_confirmed,
    e.TotalMissing: _total_missing,
    e.FillsDated: _fills_dated,
    e.FillsDisputed: _fills_disputed,
}
