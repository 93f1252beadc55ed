"""From one input to the events that it causes. Nothing here, or below it, changes an order.

Each function yields events, and its caller applies every one before the function goes on.
"""

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import lookups, ord_status, recovery, rejects, reports
from fixsafe.orders import protocol as p
from fixsafe.orders.events import ALERT, QUIET, RECOVERY, STEP, Events
from fixsafe.orders.model import PENDING, ZERO, ExecutionReport, plain
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.state import CancelStands, Finding, InDoubt, OrderRecord, Working
from fixsafe.orders.venue import VenueState


def decide(order: OrderRecord, inbound: p.Input, venue: VenueState, now: Instant) -> Events:
    """For inputs that need nothing but the order. `Account` looks up what the others need."""
    match inbound:
        case p.Reject():
            yield from rejects.on_reject(order, inbound, now)
        case p.AmbiguousReject():
            yield from rejects.on_ambiguous_reject(order, inbound, venue, now)
        case p.OutcomeUnknown():
            yield from rejects.on_outcome_unknown(order, inbound, now)
        case p.NeverLeft():
            yield from rejects.on_never_left(order, inbound)
        case p.StatusFailed():
            is_news = lookups.belongs_to_check(order, inbound.request) and inbound.why
            if is_news and order.check and not order.check.silences:
                yield e.Noted(STEP, because(Code.LOOKUP_FAILED, inbound.why))
            asks_again = lookups.has_tries_left(order)
            yield lookups.close(
                inbound.request, inbound.is_silence, inbound.is_answered, asks_again
            )
        case p.LateAnswer() if order.open_questions:
            yield e.QuestionClosed(None, is_answered=True, is_silence=False)
        case p.LateAnswer(is_not_found=True):
            yield from rejects.on_surplus_answer(order, venue, now)
        case p.Recheck(why=None) if not order.check:
            yield from lookups.plan(order, now.monotonic)
        case p.Recheck(why=Reason() as why) | p.ReportsLost(why):
            yield from recovery.suspect(order, why, now)
        case p.GapFillBegan() | p.GapFilled():
            yield from recovery.on_gap_fill(order, now)
        case p.LoggedOn():
            yield from recovery.on_logon(order, inbound.epoch, now)
        case p.Ready():
            yield from _revise_doubts(order, inbound, venue, now)
            yield from _on_ready(order, venue, now)
        case p.Disconnected(why):
            yield from _on_disconnect(order, why, now)
        case p.CannotAsk(evidence) if order.check:
            if order.is_unclear:
                yield e.Noted(RECOVERY, because(Code.CANNOT_ASK, evidence=evidence))
            yield e.QuestionClosed(order.questions, is_answered=True, is_silence=False)
            yield from rejects.on_surplus_answer(order, venue, now)
        case p.SequenceProof() | p.ProofWithdrawn() | p.RoundTrip():
            yield from _revise_doubts(order, inbound, venue, now)


def on_status_reply(
    order: OrderRecord, reply: p.StatusReply, is_our_id: bool, venue: VenueState, now: Instant
) -> Events:
    request, report = reply.request, reply.report
    if order.end and lookups.belongs_to_check(order, request) and not venue.lag(order):
        yield from ord_status.reopen_if_working(order, report)  # it was asked after its end
    if request.number < order.questions and request.asked_at < (order.copied_at or 0):
        report = replace(report, poss_resend=True)  # we have asked again, for the drop copy's news
    is_current = yield from reports.on_report(order, report, is_our_id, venue, now, request)
    is_latest = request.number == order.questions and not order.ask_at
    if is_current and is_latest and order.fills.sightings.is_revised:
        yield e.TotalConfirmed()
    if is_current and order.is_in_doubt:  # then it is a replace that is
        finding = Finding.PENDING if report.ord_status in PENDING else Finding.UNCHANGED
        yield from lookups.follow_trail(order, request, finding, report.evidence, venue, now)
    if order.check or order.open_questions:
        yield lookups.close(request, is_silence=not is_current)


def on_not_found(
    order: OrderRecord,
    answer: p.OrderNotFound,
    strays: Reason | None,
    venue: VenueState,
    now: Instant,
) -> Events:
    """`strays` are fills or a position that no known order explains."""
    if venue.is_asked_over_fix(order) and not order.open_questions:
        yield from rejects.on_surplus_answer(order, venue, now)
    as_of = Instant(now.monotonic, answer.as_of or 0.0)
    yield from lookups.mind_catching_up(order, as_of, 0, answer.evidence, venue)
    yield from lookups.follow_trail(
        order,
        answer.request,
        Finding.TRACED if strays else Finding.MISSING,
        answer.evidence,
        venue,
        now,
        detail=strays,
        clock_lag=answer.clock_lag,
        is_verified=answer.is_verified,
    )
    yield lookups.close(answer.request, False, asks_again=lookups.has_unasked_id(order, venue))
    if type(order.state) is Working and not (order.check or order.resolution):
        yield from lookups.plan(order, now.monotonic)  # the report that came first may be older


def on_control(
    order: OrderRecord,
    control: OrderRecord,
    answer: p.StatusReply | p.OrderNotFound,
    venue: VenueState,
    now: Instant,
) -> Events:
    yield from lookups.weigh_control(order, control, answer, venue, now)
    yield lookups.close(answer.request, is_silence=False)


def on_control_report(control: OrderRecord, report: ExecutionReport, now: Instant) -> Events:
    """A control's reply never ends or reopens its order. An ordinary question may."""
    expected = control.fills.totals.stated_qty
    if report.order_id == control.order_id and report.cum_qty not in (None, expected):
        why = because(Code.CONTROL_DIFFERS, plain(report.cum_qty or ZERO), plain(expected))
        yield e.Noted(ALERT, replace(why, evidence=report.evidence))
        yield from lookups.plan(control, now.monotonic)


def _on_ready(order: OrderRecord, venue: VenueState, now: Instant) -> Events:
    if order.is_accepted and not order.is_finished:
        if venue.facts.cancels_on_disconnect:
            yield from recovery.suspect(order, because(Code.CANCEL_ON_DISCONNECT), now, False)
        if type(order.state) is Working and venue.answers_about(order):
            yield from lookups.plan(order, now.monotonic)
    elif order.ask_at and venue.facts.poll:
        yield from lookups.plan(order, now.monotonic)  # its fills may be listed by now


def _on_disconnect(order: OrderRecord, why: Reason, now: Instant) -> Events:
    """The venue may go on reading the old connection until it accepts a new Logon."""
    if order.check or (type(order.cancel) is CancelStands and order.cancel.times_sent):
        is_unanswered = order.is_finished and order.check
        yield e.ConnectionLost()
        if is_unanswered:  # a logon asks only about orders that have not ended
            yield from lookups.plan(order, now.monotonic)
    for request in order.outstanding:
        yield from recovery.doubt(request, why, now, is_past_transit=False)


def _revise_doubts(
    order: OrderRecord,
    inbound: p.SequenceProof | p.ProofWithdrawn | p.RoundTrip | p.Ready,
    venue: VenueState,
    now: Instant,
) -> Events:
    for request in order.outstanding:
        for index, attempt in enumerate(request.attempts if request.kind != "cancel" else ()):
            if type(state := attempt.state) is not InDoubt:
                continue
            level, revised, seq = RECOVERY, state, attempt.envelope.seq
            is_of_this_link = attempt.envelope.epoch == venue.epoch and venue.speaks_for(attempt)
            match inbound:
                case p.SequenceProof() if is_of_this_link and inbound.begin <= seq <= inbound.end:
                    revised = replace(state, proof=state.proof or inbound.proof)
                case p.ProofWithdrawn() if state.proof == inbound.proof:
                    level, revised = QUIET, replace(state, proof=None)
                    yield e.Noted(RECOVERY, because(Code.PROOF_VOID))
                case p.RoundTrip() if state.past_transit_at is None and seq < inbound.seq:
                    level, revised = QUIET, replace(state, past_transit_at=now.monotonic)
                case p.Ready() if state.past_transit_at is None:
                    level, revised = QUIET, replace(state, past_transit_at=now.monotonic)
            if revised != state:
                yield e.AttemptChanged(level, request.index, index, revised)
