"""The verdicts of recovery, in the order of docs/recovery.md.

Inputs only record what happened. `review` then draws every conclusion from the order's state, so
neither the order in which things happened nor a restart can change one. `lookups.py` keeps the
answers to status requests, and `rejects.py` and `reports.py` read what else the venue says.
"""

from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from fixsafe.instant import Instant, back_off
from fixsafe.orders import amendments, copy_comparison, disputes, lookups, renames
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, QUIET, RECOVERY, STEP, Events, OrderEvent
from fixsafe.orders.model import IMMEDIATE, Status
from fixsafe.orders.protocol import (
    CANCEL,
    HOLD_ORDERS,
    HOLD_QUESTIONS,
    PLACE,
    REPLACE,
    RESEND,
    ROUND_TRIP,
    WAKE,
    Due,
)
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.state import (
    Absent,
    Attempt,
    Awaited,
    CancelStands,
    Control,
    Final,
    Finding,
    InDoubt,
    OrderRecord,
    Request,
    Unacknowledged,
    Unconfirmed,
    Working,
)
from fixsafe.orders.venue import VenueFacts, VenueState

ATTEMPTS_MAX = 4
SILENCES_BEFORE_ALERT = 2
TIME_TO_LEAVE = 0.1  # an order that went stale during its commit would cost the connection
CLOCK_ALLOWANCE = 10.0  # for the way to the venue, and a clock there that is ahead
LATE_LOOKUPS = (1, 6, 60)  # in units of `settle`, after a verdict that only a lookup could refute
VERDICT_OVERDUE = 600.0  # beyond the lag, as behind a rate limit; then a person is told
CANCEL_PAUSE_FIRST, CANCEL_PAUSE_MAX = 0.25, 60.0

Review = Iterator[OrderEvent | Due]

_SEND_FIRST = {"new": Due(PLACE), "replace": Due(REPLACE)}
_MAY_BE_REJECTED = (Code.POSSIBLE_REJECT, Code.CROSSED_REJECT, Code.AMBIGUOUS_REJECT)


def review(order: OrderRecord, venue: VenueState, now: Instant) -> Review:
    """What follows for an order by now, and what it needs next. Each event is applied at once."""
    if order.check:
        yield from lookups.mind_silence(order, venue, now)
    for request in order.outstanding:
        if request.outcome:
            continue  # the order has just ended
        if not request.attempts:
            yield from _review_unsent(order, request, venue, now)
        elif type(request.attempts[-1].state) is Awaited and now.monotonic < (
            overdue_at := _overdue_at(order, request, venue)
        ):
            yield Due(WAKE, overdue_at)
        else:
            yield from _recover(order, request, venue, now)
    if order.copied_at is not None:
        yield from copy_comparison.compare(order, venue, now)
    state = order.state
    if type(state) is Unconfirmed or (
        type(state) is Working
        and (order.check or order.confirmed_at.utc <= venue.day_began or order.params.expire_time)
    ):
        yield from _review_working(order, venue, now)
    elif order.check and order.is_finished and venue.link == "ready" and venue.answers_about(order):
        yield from lookups.ask(order, venue, is_urgent=False)  # again, or under its next ID
    if venue.facts.poll:
        yield from lookups.seek_fills(order, now)
    if order.ask_at:
        yield from lookups.ask_as_planned(order, venue, now)
    if type(state) is Final and state.lacks_total:
        yield from _review_total(order, state, now)
    if type(order.cancel) is CancelStands and not order.is_finished:
        yield Due(CANCEL, _next_cancel_at(order, order.cancel, venue))


# Never stale


def _review_unsent(order: OrderRecord, request: Request, venue: VenueState, now: Instant) -> Review:
    if is_stale(order, request, now):
        yield from give_up(order, request, because(Code.STALE, order.params.max_age or 0.0))
        return
    change = request.change
    carried = order.fills.totals.carried if change else None
    if carried and change and change.qty and change.qty <= carried.qty:  # its 38 would be 0 or less
        yield from give_up(order, request, because(Code.ALREADY_FILLED, f"{carried.qty:f}"))
        return
    yield Due(WAKE, _stale_at(order, request))
    if request.kind == "replace" and (request is not order.current or _awaits_qty(order, venue)):
        return
    if not venue.is_halted:
        yield _SEND_FIRST[request.kind]


def _awaits_qty(order: OrderRecord, venue: VenueState) -> bool:
    """After a renewal that we have missed, a replace's OrderQty (38) would add to the order."""
    state, check = order.state, order.check
    may_be_renewed = order.params.lasts and type(state) is Unconfirmed and not state.doubt
    was_asked = check is not None and bool(check.trails or check.silences)
    can_ask = venue.answers_about(order) and venue.is_asked_over_fix(order)
    return may_be_renewed and can_ask and not was_asked


def is_stale(order: OrderRecord, request: Request, now: Instant) -> bool:
    asked, age = request.requested_at, _oldest_to_send(order)
    return now.monotonic >= asked.monotonic + age or now.utc >= asked.utc + age


def _stale_at(order: OrderRecord, request: Request) -> float:
    return request.requested_at.monotonic + _oldest_to_send(order)


def _oldest_to_send(order: OrderRecord) -> float:
    max_age = order.params.max_age or 0.0
    return max_age - (TIME_TO_LEAVE if max_age > 10 * TIME_TO_LEAVE else max_age / 10)


def withhold(order: OrderRecord, why: str) -> Events:
    for request in order.outstanding:
        if not request.attempts and not request.outcome:
            yield from give_up(order, request, because(Code.NEVER_LEFT, why))


def on_unknown_age(order: OrderRecord) -> Events:
    """The machine has started anew, with its clock behind the last commit."""
    for request in order.outstanding:
        if not request.attempts and not request.outcome:
            yield from give_up(order, request, because(Code.AGE_UNKNOWN))
        elif request.kind != "cancel" and not (request.outcome or request.no_resend):
            yield e.ResendBarred(request.index, because(Code.AGE_UNKNOWN))


# An attempt falls in doubt


def _overdue_at(order: OrderRecord, request: Request, venue: VenueState) -> float:
    since = max(request.attempts[-1].at.monotonic, order.pending_at)
    if request.kind == "cancel" and venue.cancel_answered[1] < request.rank:
        since = max(since, venue.cancel_answered[0])  # the venue is still at earlier ones
    is_pending = request.attempts[-1].at.monotonic <= order.pending_at
    is_unpolled = venue.facts.poll and order.confirmed_at.monotonic <= order.pending_at
    if request.kind == "cancel" and is_pending and is_unpolled:
        return since + CANCEL_PAUSE_MAX  # it was taken, and no poll has shown the order since
    return since + venue.policy.ack_timeout


def doubt(request: Request, why: Reason, now: Instant, is_past_transit: bool = True) -> Events:
    """Unless `is_past_transit`, the attempt may still be on its way to the venue."""
    if request.outcome is None and request.is_awaited:
        state = InDoubt(why, now.monotonic, now.monotonic if is_past_transit else None)
        yield e.AttemptChanged(RECOVERY, request.index, len(request.attempts) - 1, state)


def _recover(order: OrderRecord, request: Request, venue: VenueState, now: Instant) -> Review:
    is_past_transit = request.kind == "cancel" or not request.attempts[-1].envelope.seq
    silence = because(Code.ACK_TIMEOUT, venue.policy.ack_timeout)
    yield from doubt(request, silence, now, is_past_transit)
    if request.kind == "cancel":
        return  # it is simply repeated
    if type(last := request.attempts[-1].state) is Absent and last.why.code is Code.TEXT:
        # Only a migrated store has such a verdict, which the old rules drew.
        state = InDoubt(because(Code.ABSENCE_UNTESTED), now.monotonic, now.monotonic)
        yield e.AttemptChanged(RECOVERY, request.index, len(request.attempts) - 1, state)
    if request.unsettled:
        yield from _investigate(order, request, venue, now)
    if request.outcome:
        return
    if request.unsettled:  # still, after that
        yield from _hold_back_others(order, request, venue, now)
    elif reject := request.reject:
        yield from end_as_rejected(order, request, reject)
    elif obstacle := _why_not_resend(order, request, venue, now):
        if type(last := request.attempts[-1].state) is Absent and last.error:
            obstacle = because(Code.AFTER_ERROR, obstacle, last.error)
        yield from give_up(order, request, because(Code.NOT_RESENT, obstacle))
        if request.kind == "new" and venue.lag(order):
            yield late_lookups(venue, now)
    else:
        yield from _resend(order, request, venue)


def late_lookups(venue: VenueState, now: Instant) -> e.LookupsPlanned:
    times = (now.monotonic + venue.policy.settle * factor for factor in LATE_LOOKUPS)
    return e.LookupsPlanned(tuple(times))


def _hold_back_others(
    order: OrderRecord, request: Request, venue: VenueState, now: Instant
) -> Review:
    policy, latest = venue.policy, request.unsettled[-1]
    yield Due(HOLD_ORDERS, latest.at.monotonic + policy.ack_timeout + policy.settle)
    state = latest.state
    is_resendable = type(order.cancel) is not CancelStands
    if venue.can_ask_by_order_id and is_resendable and type(state) is InDoubt and state.proof:
        # Where IDs must rise, a question's own ClOrdID would rule out the resend.
        yield Due(HOLD_QUESTIONS, _quiet_at(state, venue) + policy.ack_timeout)


# Ask, ask again, and decide


def _investigate(order: OrderRecord, request: Request, venue: VenueState, now: Instant) -> Review:
    latest = request.doubt
    if latest is None or venue.link != "ready":
        return
    if latest.past_transit_at is None:
        yield Due(ROUND_TRIP)
    missing, why = _why_missing(order, request, latest, venue, now), None
    for index, attempt in enumerate(request.attempts):
        if missing and type(attempt.state) is InDoubt:
            verdict = _weigh(order, request, attempt, missing, venue, now)
            if isinstance(verdict, Absent):
                if attempt.state.why.code in (Code.CALL_FAILED, Code.OUTCOME_UNKNOWN):
                    verdict = replace(verdict, error=attempt.state.why)
                yield e.AttemptChanged(RECOVERY, request.index, index, verdict)
            else:
                why = why or verdict
    if not request.unsettled:
        return
    has_old_terms = missing is not None and missing.code is Code.OLD_TERMS_TWICE
    if has_old_terms and not why and amendments.cannot_be_shown(order, request):
        yield from _repeat_or_drop(order, request, venue, now)
        return
    check = order.check if venue.answers_about(order) else None
    if request.kind == "replace" and check and not check.twice(order.cl_ord_id):
        why = None  # the answers under the old ID may yet settle it
    elif _may_resend_anyway(order, request, missing, why, venue, now):
        yield from _resend(order, request, venue)
        return
    why = why or _why_undecided(order, request)
    is_with_person = request.why and request.why.code is not Code.LOOKUP_MAY_LAG
    if why.code is Code.LOOKUP_MAY_LAG if why else not is_with_person:
        overdue_at = max(latest.since, venue.ready_at) + venue.lag(order) + VERDICT_OVERDUE
        why = because(Code.VERDICT_OVERDUE) if now.monotonic >= overdue_at else why
        yield Due(WAKE, overdue_at)
    if why:
        yield from _leave_in_doubt(order, request, why, venue, now)
    if venue.answers_about(order):
        yield from lookups.ask(order, venue, is_urgent=True)
    elif not missing:
        yield Due(WAKE, _quiet_at(latest, venue))


def _why_missing(
    order: OrderRecord, request: Request, latest: InDoubt, venue: VenueState, now: Instant
) -> Reason | None:
    """How the request has failed to show up, or None while there is more to learn."""
    settle, check = venue.policy.settle, order.check
    if not venue.answers_about(order):
        return because(Code.NO_TRACE, settle) if now.monotonic >= _quiet_at(latest, venue) else None
    is_missing = lookups.missing_trails(order, request, venue)
    if check and request.kind == "replace" and check.twice(order.cl_ord_id) is Finding.UNCHANGED:
        is_shown = is_missing or not amendments.is_hidden(order, request)
        return because(Code.OLD_TERMS_TWICE, settle) if is_shown else None
    return because(Code.NOT_FOUND_TWICE, settle) if is_missing else None


def _quiet_at(latest: InDoubt, venue: VenueState) -> float:
    """By then, a venue that cannot be asked would have shown a trace."""
    return max(venue.ready_at, latest.since) + venue.policy.settle


def _weigh(
    order: OrderRecord,
    request: Request,
    attempt: Attempt,
    missing: Reason,
    venue: VenueState,
    now: Instant,
) -> Absent | Reason | None:
    """The table of step 6, row by row.

    The attempt is absent; or why it stays in doubt; or None if the answers so far say neither.
    """
    facts = venue.facts
    if not facts.resend:  # the venue's fact; a user's `recovery.resend` only bars the resend
        return because(Code.ASK_SUPPORT, missing)
    if not facts.settles:
        return because(Code.MAY_STILL_ARRIVE, missing)
    if request.may_exist and missing.code is not Code.OLD_TERMS_TWICE:
        return because(Code.MAY_EXIST, missing)
    if not venue.speaks_for(attempt):
        return because(Code.OTHER_HOST, missing)
    if missing.code is Code.OLD_TERMS_TWICE:
        return None if amendments.cannot_be_shown(order, request) else Absent(missing)

    is_asked_in_vain = request.kind == "replace" and missing.code is Code.NOT_FOUND_TWICE
    why = None if is_asked_in_vain else because(Code.NO_EVIDENCE, missing)
    # Some lookups know an order by its first ClOrdID only, so they find no replace.
    if venue.can_ask and order.check and request.kind == "new":
        is_covered = facts.lookup == "all" and venue.remembers(attempt.at, now)
        match lookups.control_answer(order, request, venue):
            case Control(result="found") if facts.purges_unfilled and not is_covered:
                return because(Code.MAY_BE_PURGED, missing)
            case Control(result="found", cl_ord_id=name):
                is_sure = is_covered or not _may_be_purged(order, facts)
                code = Code.CONTROL_FOUND if is_sure else Code.NO_FILL
                return Absent(because(code, missing, name))
            case Control(result="blind", cl_ord_id=name):
                return because(Code.LOOKUP_BLIND, missing, name)
            case Control(result="not_found", cl_ord_id=name) if name:  # or a bust has reopened it
                why = because(Code.NO_EVIDENCE, because(Code.CONTROL_NOT_FOUND, missing, name))
            case None if request.unsettled[0].control:  # there is one, and it has not answered
                if order.check.silences < SILENCES_BEFORE_ALERT:
                    return None
                why, is_covered = because(Code.NO_ANSWERS), False
        if is_covered:
            if all(trail.is_verified for trail in order.check.trails.values()):
                return Absent(because(Code.LOOKUP_SEES_ALL, missing))
            why = because(Code.LOOKUP_UNVERIFIED, missing)
    proof = attempt.state.proof if type(attempt.state) is InDoubt else None
    if proof and facts.sequence_proof:
        return Absent(because(Code.PROVEN_UNREAD, missing, proof))
    return why


def _may_be_purged(order: OrderRecord, facts: VenueFacts) -> bool:
    """A control has filled, so it says nothing of an order that is meant to end without a fill."""
    ends_by_itself = order.params.tif in IMMEDIATE or facts.cancels_on_disconnect
    return ends_by_itself and facts.purges_unfilled is None


def _why_undecided(order: OrderRecord, request: Request) -> Reason | None:
    """For a request that is neither missing nor found."""
    if not (check := order.check):
        return None
    trail = check.trails.get(request.cl_ord_id or "") or check.trails.get(order.cl_ord_id or "")
    if trail and trail.finding is Finding.TRACED and trail.detail and trail.repeats:
        return because(Code.UNEXPLAINED, trail.detail)
    if trail and check.twice(request.cl_ord_id) is Finding.REJECTED:
        return trail.detail  # that ended one attempt, and another is left
    if request.kind == "replace" and check.twice(order.cl_ord_id) is Finding.MISSING:
        return because(Code.NO_LONGER_KNOWN)
    is_unchanged = trail and trail.finding is Finding.UNCHANGED and trail.confirmed_after
    if is_unchanged and amendments.is_hidden(order, request):
        return because(Code.CHANGE_NOT_SHOWN)
    if check.silences >= SILENCES_BEFORE_ALERT:
        return because(Code.NO_ANSWERS)
    if trail and trail.confirmed_after is None and trail.lag_ends > trail.counts_from:
        sent = request.attempts[-1].at
        return because(Code.LOOKUP_MAY_LAG, round(sent.utc + trail.lag_ends - sent.monotonic))
    return None


def _leave_in_doubt(
    order: OrderRecord, request: Request, why: Reason, venue: VenueState, now: Instant
) -> Review:
    """A person is asked last: only once the venue has had the attempt for `settle`, if ever."""
    past_transit_at = request.doubt.past_transit_at if request.doubt else None
    if why.code is Code.LOOKUP_MAY_LAG:
        if why != request.why:
            yield e.LeftInDoubt(RECOVERY, request.index, why)
        return
    if past_transit_at is None:
        return
    due = max(past_transit_at + venue.policy.settle, lookups.last_chance(order, venue).monotonic)
    if now.monotonic < due:
        yield Due(WAKE, due)
    elif why != request.why:
        yield e.LeftInDoubt(ALERT, request.index, why)


# Resend, or give up


def _may_resend_anyway(
    order: OrderRecord,
    request: Request,
    missing: Reason | None,
    why: Reason | None,
    venue: VenueState,
    now: Instant,
) -> bool:
    """It is neither absent nor found, but the venue would not take its ClOrdID twice."""
    facts, first = venue.facts, request.unsettled[0]
    awaits_control = missing and not why and request.kind == "new"
    if awaits_control or not (facts.resend and venue.speaks_for(first)):
        return False
    if not (missing or lookups.missing_trails(order, request, venue, despite_lag=True)):
        return False
    if facts.unique == "idempotent":
        is_harmless = request.kind == "new" and venue.remembers(first.at, now)
    else:  # many venues keep their list of IDs with the sequence numbers
        is_same_epoch = first.envelope.epoch == venue.epoch
        is_harmless = facts.unique == "day" and is_same_epoch and venue.is_same_day(first.at, now)
    return is_harmless and not _why_not_resend(order, request, venue, now)


def _repeat_or_drop(
    order: OrderRecord, request: Request, venue: VenueState, now: Instant
) -> Review:
    """No status reply can show this replace absent. To make it twice does no harm."""
    if not _why_not_resend(order, request, venue, now):
        yield from _resend(order, request, venue)
        return
    why = request.terms_cannot_tell or because(Code.SAME_TERMS)
    if request.reject:
        why = because(Code.REPEAT_FAILED, why, request.reject)
    yield e.Settled(RECOVERY, request.index, "dropped", why)


def _why_not_resend(
    order: OrderRecord, request: Request, venue: VenueState, now: Instant
) -> Reason | None:
    facts = venue.facts
    if request.no_resend:
        return request.no_resend
    if request.reject:
        return because(Code.RESEND_REJECTED)
    if type(last := request.attempts[-1].state) is Absent and last.why.code is Code.NO_FILL:
        return because(Code.MAY_BE_SECOND)
    if type(order.cancel) is CancelStands:
        return because(Code.CANCEL_REQUESTED)
    if order.end:
        return because(Code.ORDER_ENDED, order.end.value)
    if not venue.policy.resend:
        return because(Code.RESEND_OFF)
    if is_stale(order, request, now):
        return because(Code.TOO_OLD, order.params.max_age or 0.0)
    if len(request.attempts) >= ATTEMPTS_MAX:
        return because(Code.ATTEMPTS_SPENT, ATTEMPTS_MAX)
    if facts.ids_rise and venue.last_rank > request.rank:
        return because(Code.IDS_MUST_RISE)
    lifetime = facts.id_lifetime
    if lifetime and now.since(request.attempts[0].at) >= lifetime - CLOCK_ALLOWANCE:
        return because(Code.ID_TOO_OLD, lifetime)
    return None


def _resend(order: OrderRecord, request: Request, venue: VenueState) -> Review:
    yield Due(WAKE, _stale_at(order, request))
    if not venue.is_halted:
        yield Due(RESEND)


def give_up(order: OrderRecord, request: Request, why: Reason) -> Events:
    yield e.Settled(RECOVERY, request.index, "not_placed", why)
    if request.kind == "new":
        yield e.Ended(QUIET, Final(Status.NOT_PLACED, why, "fixsafe"))


def end_as_rejected(order: OrderRecord, request: Request, why: Reason) -> Events:
    """A reject ends one attempt. The request ends once all others are rejected or absent."""
    yield e.Settled(QUIET, request.index, "rejected", why)
    if request.kind == "new":
        yield from reject_order(order, why)


def reject_order(order: OrderRecord, why: Reason) -> Events:
    if verdict := order.resolution:
        if verdict.status not in ("rejected", "not_placed"):
            yield e.Noted(ALERT, because(Code.VERDICT_OVERTURNED, verdict.status))
        yield e.Overturned()
    yield e.Ended(QUIET, Final(Status.REJECTED, why, "venue"))


# A working order. It is never resent or called `not_placed`, because it may have filled.


def suspect(order: OrderRecord, why: Reason, now: Instant, may_have_traded: bool = True) -> Events:
    """A gap in the reports is a doubt, unless a report soon confirms the order."""
    match order.state:
        case Working():
            yield e.StateChanged(STEP, Unconfirmed(why, now.monotonic, may_have_traded))
        case Unconfirmed(has_deadline=False):
            yield e.StateChanged(STEP, Unconfirmed(why, now.monotonic, may_have_traded=True))
        case Unconfirmed(may_have_traded=False) as state if may_have_traded:
            yield e.StateChanged(QUIET, replace(state, why=why, may_have_traded=True))
        case Unconfirmed(may_have_traded=False) as state if why.code in _MAY_BE_REJECTED:
            if state.why.code is not Code.AMBIGUOUS_REJECT:  # no later answer can clear that up
                yield e.StateChanged(QUIET, replace(state, why=why))
        case Unacknowledged(gap=None):
            yield e.StateChanged(QUIET, Unacknowledged(why))


def on_logon(order: OrderRecord, epoch: int, now: Instant) -> Events:
    """Even a reset after a clean Logout: the venue may have acted on an unanswered order later."""
    attempts = order.chain[0].attempts
    if type(order.state) is Unacknowledged and attempts and attempts[-1].envelope.epoch != epoch:
        yield from suspect(order, because(Code.NUMBERS_RESET), now)


def on_gap_fill(order: OrderRecord, now: Instant) -> Events:
    """A venue that keeps no messages skips reports too. Ask, and call nothing expired unasked."""
    why = because(Code.NOT_RESENT_BY_VENUE)
    if type(order.state) is Working:
        yield from mind_unseen_fills(order, why, now)
    elif not (type(order.state) is Unconfirmed and order.state.may_have_traded):
        yield from suspect(order, why, now)


def mind_unseen_fills(order: OrderRecord, why: Reason, now: Instant) -> Events:
    """It may have traded. That is no doubt yet, but it is not called expired on no news."""
    if type(order.state) is Working:
        state = Unconfirmed(why, now.monotonic, may_have_traded=True, has_deadline=False)
        yield e.StateChanged(QUIET, state)


def declare_in_doubt(order: OrderRecord, why: Reason, now: Instant) -> Events:
    since = order.state.since if type(order.state) is Unconfirmed else now.monotonic
    yield e.StateChanged(ALERT, Unconfirmed(why, since, may_have_traded=True, doubt=why))


def _review_total(order: OrderRecord, end: Final, now: Instant) -> Events:
    """An end with 14=0 after a gap is believed once no question is left, unless they fail."""
    if order.check and order.check.silences >= SILENCES_BEFORE_ALERT and not order.dispute:
        yield from disputes.on_missing_total(order, now)
    if order.dispute or not (order.check or order.ask_at):
        yield e.StateChanged(QUIET, replace(end, lacks_total=False))


def _review_working(order: OrderRecord, venue: VenueState, now: Instant) -> Review:
    state, can_ask = order.state, venue.answers_about(order)
    is_over, silences = False, order.check.silences if order.check else 0
    if not (type(state) is Unconfirmed and state.doubt):
        ends_at = _ends_at(order, venue, now)
        is_over, is_missing = ends_at <= now.utc, lookups.missing_trails(order, None, venue)
        quiet_at = max(ends_at, now.utc + venue.ready_at - now.monotonic) + venue.policy.settle
        if is_over and (is_missing if can_ask else quiet_at <= now.utc):
            yield from _lapse(order, venue, now)
            return
        yield Due(WAKE, now.monotonic_at(quiet_at if is_over and not can_ask else ends_at))
        if is_missing:
            code = Code.NO_LONGER_KNOWN if order.is_acknowledged else Code.NEVER_SHOWN
            yield from declare_in_doubt(order, because(code), now)
        elif type(state) is Unconfirmed and state.has_deadline:
            if now.monotonic >= (overdue_at := _confirm_by(order, state, venue)):
                yield from declare_in_doubt(order, because(Code.UNCONFIRMED, state.why), now)
            yield Due(WAKE, overdue_at)
        elif silences >= SILENCES_BEFORE_ALERT and (is_over or type(state) is Unconfirmed):
            why = state.why if type(state) is Unconfirmed else because(Code.MAY_HAVE_EXPIRED)
            yield from declare_in_doubt(order, because(Code.UNCONFIRMED, why), now)
    unconfirmed = order.state if type(order.state) is Unconfirmed else None
    if can_ask and venue.link == "ready" and (unconfirmed or is_over or order.check):
        is_urgent = bool(unconfirmed and (unconfirmed.has_deadline or order.current))
        yield from lookups.ask(order, venue, is_urgent)


def _confirm_by(order: OrderRecord, state: Unconfirmed, venue: VenueState) -> float:
    """`settle` after its own question, which may have to wait for others'."""
    check, since = order.check, state.since
    is_answering = check is not None and bool(check.trails) and not check.silences
    is_shown_rejected = check is not None and check.twice(order.cl_ord_id) is Finding.REJECTED
    may_be_rejected = is_shown_rejected or state.why.code is Code.AMBIGUOUS_REJECT
    if is_answering and not (may_be_rejected or state.may_have_traded):
        # The answers are coming, and may yet show that it has merely expired.
        return max(state.asked_at or since, venue.ready_at) + venue.lag(order) + VERDICT_OVERDUE
    if state.asked_at is not None:
        since = state.asked_at
    elif venue.link == "ready" and venue.answers_about(order):
        since = max(since, venue.silent_since)
    if state.why.code is Code.ONLY_COPY_HAS_ORDER:  # its word stands while the session is down
        since = max(since, venue.ready_at)
    return since + venue.policy.settle


# Yesterday's orders


def _ends_at(order: OrderRecord, venue: VenueState, now: Instant) -> float:
    """The UTC time from which a working order's absence means that it has expired."""
    params, calendar, settle = order.params, venue.calendar, venue.policy.settle
    lead = max(venue.lead(now), 0)  # its next day may have begun
    shown = order.confirmed_at.utc + lead
    if params.tif == "gtc":
        return inf
    if params.expire_time and shown < (due := params.expire_time.timestamp() + settle):
        return due
    if venue.answers_about(order):
        return calendar.day_may_end(shown) + settle
    if params.tif == "opg":  # it may be meant for tomorrow's opening
        return inf
    # Nothing can confirm this one, and an order sent that close to the end may count as tomorrow's.
    taken_by = min(lookups.last_chance(order, venue).utc + lead, shown + settle)
    return calendar.day_has_ended(max(shown, taken_by)) + settle


def _lapse(order: OrderRecord, venue: VenueState, now: Instant) -> Review:
    missing = Code.NOT_FOUND_TWICE if venue.answers_about(order) else Code.NO_TRACE
    ended = Code.EXPIRE_TIME_PASSED if order.params.expire_time else Code.DAY_ENDED
    finding, state = because(ended, because(missing, venue.policy.settle)), order.state
    if type(state) is Unconfirmed and state.may_have_traded:
        yield from declare_in_doubt(order, because(Code.MAY_HAVE_FILLED, finding, state.why), now)
    elif order.is_in_doubt:
        why = order.dispute.why if order.dispute else because(Code.REPLACE_UNANSWERED)
        yield from declare_in_doubt(order, because(Code.MAY_HAVE_FILLED, finding, why), now)
    elif type(state) is Unconfirmed and state.why.code in _MAY_BE_REJECTED:
        yield from declare_in_doubt(order, because(Code.UNCONFIRMED, state.why), now)
    elif order.resolution and venue.answers_about(order):  # the lookup has not shown it since
        yield from declare_in_doubt(order, because(Code.NO_LONGER_KNOWN), now)
    else:
        yield e.Ended(RECOVERY, Final(Status.EXPIRED, because(Code.LAPSED, finding), "fixsafe"))


# A cancel stands


def _next_cancel_at(order: OrderRecord, stands: CancelStands, venue: VenueState) -> float:
    """It is repeated at once the first time, and then ever more slowly."""
    cancel, current = order.open_cancel, order.current
    is_replacing = current and current.kind == "replace" and current.is_awaited
    if is_replacing or (cancel and cancel.is_awaited) or order.cl_ord_id is None:
        return inf
    if not stands.times_sent:
        return -inf
    first, repeats = min(CANCEL_PAUSE_FIRST, venue.policy.ack_timeout), stands.times_sent - 1
    pause = back_off(first, repeats, CANCEL_PAUSE_MAX) if repeats or stands.is_temporary else 0.0
    if cancel and cancel.doubt:
        return cancel.doubt.since + pause
    has_new_target = stands.seen_open or other_cancel_target(order, venue)
    if stands.is_temporary or has_new_target or not order.is_unclear:
        return (-inf if stands.rejected_at is None else stands.rejected_at) + pause
    return inf  # it was rejected while the order was in doubt, so wait until that is over


def other_cancel_target(order: OrderRecord, venue: VenueState) -> str | None:
    """If a cancel has failed under the order's ID, that of a replace which may have been made."""
    current, last = order.current, order.chain[-1]
    has_failed = last.kind == "cancel" and last.outcome == "rejected"
    if not (has_failed and last.orig_cl_ord_id == order.cl_ord_id):
        return None
    if current and current.kind == "replace" and current.doubt and not current.in_place:
        return None if venue.answers_about(order) else current.cl_ord_id
    return renames.untried_id(order)


# A store that is behind


def on_store_behind(order: OrderRecord, why: Reason, now: Instant) -> Events:
    """The order may have been sent, resent or changed without this store's knowing."""
    state = order.state
    if type(state) is Final and state.by == "fixsafe" and not order.is_accepted:
        yield e.StateChanged(QUIET, Unacknowledged())
    for request in order.outstanding:
        if request.kind == "replace" and not request.attempts:
            yield e.Settled(QUIET, request.index, "dropped", why)
        elif request.kind != "cancel" and request.why != why:
            yield e.MayHaveLeft(request.index, why)
    if type(state) is Working or (type(state) is Unconfirmed and state.doubt != why):
        yield from declare_in_doubt(order, why, now)


def on_old_leader(order: OrderRecord) -> Events:
    if (request := order.current) and request.unsettled and not request.may_exist:
        yield e.ResendBarred(request.index, because(Code.OLD_LEADER), may_exist=True)


def on_bug(order: OrderRecord, why: Reason, now: Instant) -> Events:
    state, request = order.state, order.current
    if type(state) is Working or (type(state) is Unconfirmed and not state.doubt):
        yield from declare_in_doubt(order, why, now)
    elif request and request.why != why:
        yield e.MayHaveLeft(request.index, why)
