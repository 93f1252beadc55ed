"""Status requests (35=H): what to ask next, and what each answer adds to an order's evidence."""

from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from fixsafe.instant import Instant, back_off
from fixsafe.orders import events as e
from fixsafe.orders.events import QUIET, RECOVERY, OrderEvent
from fixsafe.orders.model import LIVE, OrdStatus, Status
from fixsafe.orders.protocol import (
    ASK_IN_DOUBT,
    ASK_WORKING,
    WAKE,
    Due,
    OrderNotFound,
    StatusReply,
    StatusRequest,
)
from fixsafe.orders.reasons import Code, Evidence, Reason, because
from fixsafe.orders.state import Control, Finding, OrderRecord, Request, StatusCheck, Trail
from fixsafe.orders.venue import VenueState

REST_PAUSE_MAX = 30.0  # after failed lookups, where nothing else would show a fill
FILLS_PAUSE_MIN, FILLS_SOUGHT_MAX = 0.2, 7 * 86_400
CROSS_CHECKS = 16
_CLOCK_STEP_MIN = 0.1
_FAILURES_AFTER_END_MAX, _UNANSWERED_AFTER_END_MAX = 10, 4
_CANCELS_ASKED_ABOUT = 8  # a rejected cancel renamed nothing, and each logon adds one


def ids_to_ask(order: OrderRecord, venue: VenueState) -> list[str]:
    """Every ClOrdID that the venue may hold the order under: some rename it on a cancel."""
    if order.cl_ord_id is None:
        return []
    if venue.goes_by_order_id(order):
        return [order.cl_ord_id]
    sent = [request for request in order.chain if request.cl_ord_id and not request.in_place]
    if not order.is_accepted:
        links = [r for r in sent if r.index < _CANCELS_ASKED_ABOUT or r.outcome != "rejected"]
    else:
        held_as = order.named(order.cl_ord_id) or order.chain[0]
        is_filled = order.end is Status.FILLED  # under that ID, so no later one took effect
        later = [
            request
            for request in sent
            if request.outcome is None
            or (request.outcome == "dropped" and request.index > held_as.index and not is_filled)
        ]
        links = [r for r in later if r.kind == "replace"]
        links += [held_as, *(r for r in later if r.kind == "cancel")]
    names = [request.cl_ord_id for request in links if request.cl_ord_id]
    return names + _other_ids(order) if is_not_found_as_held(order) else names


def _other_ids(order: OrderRecord) -> list[str]:
    """That of the cancel which ended it, or those from before its presumed replaces."""
    cancels = (link for link in order.chain if link.kind == "cancel" and not link.in_place)
    accepted = [link.cl_ord_id for link in cancels if link.outcome == "accepted" and link.cl_ord_id]
    return accepted + order.former_ids


def is_not_found_as_held(order: OrderRecord) -> bool:
    trail = order.check.trails.get(order.cl_ord_id or "") if order.check else None
    return trail is not None and trail.finding is Finding.MISSING


def has_unasked_id(order: OrderRecord, venue: VenueState) -> bool:
    return bool(order.check) and next_question(order, venue)[0] == -inf


def missing_trails(
    order: OrderRecord, request: Request | None, venue: VenueState, despite_lag: bool = False
) -> list[Trail]:
    """Those that show a replace, or else the order, not found twice. Empty unless all do."""
    if order.check is None:
        return []
    is_replace = request is not None and request.kind == "replace"
    names = [request.cl_ord_id or ""] if request and is_replace else ids_to_ask(order, venue)
    trails = [
        trail
        for trail in map(order.check.trails.get, names)
        if trail and trail.finding is Finding.MISSING
        if (trail.repeats if despite_lag else trail.confirmed_after is not None)
    ]
    return trails if len(trails) == len(names) else []


def control_answer(order: OrderRecord, request: Request, venue: VenueState) -> Control | None:
    """A control covers only the not-founds that came before it was asked."""
    control = order.check.control if order.check else None
    asked_by_then = (trail.confirmed_after or 0 for trail in missing_trails(order, request, venue))
    return control if control and control.question > max(asked_by_then, default=inf) else None


def control_to_ask(order: OrderRecord, venue: VenueState) -> int:
    """The number of the order whose known answer should now test the lookup, or 0."""
    request, facts = order.current, venue.facts
    if order.check and _is_witness_next(order.check):
        return order.check.witness
    if not (request and request.doubt and venue.can_ask and missing_trails(order, request, venue)):
        return 0
    can_be_absent = facts.resend and facts.settles and not request.may_exist
    can_be_absent &= request.kind == "new"
    is_needed = can_be_absent and not control_answer(order, request, venue)
    return request.unsettled[0].control if is_needed else 0


def next_question(order: OrderRecord, venue: VenueState) -> tuple[float, str]:
    """When to ask next, and under which ID. Earlier IDs in the list win ties."""
    trails = order.check.trails if order.check else {}
    due = {name: trails[name].due if name in trails else -inf for name in ids_to_ask(order, venue)}
    chosen = min(due, key=due.__getitem__, default="")
    return due.get(chosen, inf), chosen


def ask(order: OrderRecord, venue: VenueState, is_urgent: bool) -> Iterator[Due]:
    check = order.check
    if check and check.asked_at is not None:
        return
    at = -inf if control_to_ask(order, venue) else next_question(order, venue)[0]
    if check and check.silences:  # no evidence: it only slows the asking
        first, times = venue.policy.ack_timeout, check.silences - 2
        pause = back_off(first, times) if times >= 0 else 0.0
        at = max(at, check.silent_at + (min(pause, REST_PAUSE_MAX) if venue.facts.poll else pause))
    yield Due(ASK_IN_DOUBT if is_urgent or order.is_unclear else ASK_WORKING, at)


def ask_as_planned(
    order: OrderRecord, venue: VenueState, now: Instant
) -> Iterator[OrderEvent | Due]:
    if venue.link != "ready":
        return
    if not (venue.answers_about(order) and order.cl_ord_id):
        yield e.LookupsPlanned(())
    elif order.check is None:
        yield Due(ASK_WORKING, order.ask_at[0])


def plan(order: OrderRecord, at: float) -> Iterator[OrderEvent]:
    if at not in order.ask_at:
        yield e.LookupsPlanned(tuple(sorted((*order.ask_at, at))))


def seek_fills(order: OrderRecord, now: Instant) -> Iterator[OrderEvent]:
    """A REST venue lists fills apart from the total. Ask, ever more rarely, until they add up."""
    fills, age = order.fills, now.utc - order.fills.totals.moved_at
    is_sought = order.ask_at or order.check or age > FILLS_SOUGHT_MAX
    if fills.known_qty < fills.cum_qty and not is_sought:
        yield e.LookupsPlanned((now.monotonic + max(age / 2, FILLS_PAUSE_MIN),))


def mind_silence(order: OrderRecord, venue: VenueState, now: Instant) -> Iterator[OrderEvent | Due]:
    """A REST call always ends, so only a 35=H needs a timer."""
    asked_at = order.check.asked_at if order.check else None
    if asked_at is None or not venue.is_asked_over_fix(order):
        return
    if now.monotonic >= asked_at + venue.policy.ack_timeout:
        is_worth_it = order.lacks_total or order.open_questions < _UNANSWERED_AFTER_END_MAX
        asks_again = has_tries_left(order) and is_worth_it
        yield e.QuestionClosed(order.questions, False, is_silence=True, asks_again=asks_again)
    else:
        yield Due(WAKE, asked_at + venue.policy.ack_timeout)


def has_tries_left(order: OrderRecord) -> bool:
    """For an ended order, if the question in flight tells nothing."""
    return order.check is not None and order.check.silences + 1 < _FAILURES_AFTER_END_MAX


# Answers


def may_be_asked_about(order: OrderRecord, cl_ord_id: str | None) -> bool:
    """A status request stays open until it is answered, across time-outs and restarts."""
    request = order.named(cl_ord_id)
    is_fresh = request and request.kind != "new" and not request.outcome and request.is_awaited
    return order.open_questions > 0 and not (is_fresh and order.check is None)


def may_predate_total(order: OrderRecord, venue: VenueState, now: Instant) -> bool:
    """A lookup that lags may answer the open question as of before the order's total last moved."""
    if not (lag := venue.lag(order)):
        return False
    if order.check is None or order.check.asked_at is None:
        return True
    asked = now.utc + min(venue.lead(now), 0) - (now.monotonic - order.check.asked_at)
    return asked < order.fills.totals.moved_at + lag + venue.policy.settle


def belongs_to_check(order: OrderRecord, request: StatusRequest) -> bool:
    return order.check is not None and request.number >= order.check.first_question


def close(
    request: StatusRequest, is_silence: bool, is_answered: bool = True, asks_again: bool = False
) -> e.QuestionClosed:
    is_answered &= not request.control
    return e.QuestionClosed(request.number, is_answered, is_silence, asks_again)


def follow_trail(
    order: OrderRecord,
    request: StatusRequest,
    finding: Finding,
    evidence: Evidence,
    venue: VenueState,
    now: Instant,
    *,
    detail: Reason | None = None,
    clock_lag: float = 0.0,
    is_verified: bool = True,
) -> Iterator[OrderEvent]:
    """A finding counts once a second question, sent `settle` after the first answer, gets it too.

    That question must also come after the attempt's last chance, and after the lookup's lag.
    """
    if not (order.check and belongs_to_check(order, request)):
        return
    trail, settle = order.check.trails.get(request.cl_ord_id), venue.policy.settle
    passed = order.check.cross_checks if request.asked_at >= order.check.caught_up_at else None
    is_news = True
    if trail is None or trail.finding is not finding:
        expires = _expiry_of(order, venue)
        # A request's deadline was by the wall clock of that time, which may have been ahead.
        was_ahead = now.monotonic_at(expires.utc) - expires.monotonic
        is_later = venue.facts.request_expiry and was_ahead > _CLOCK_STEP_MIN
        expiry = expires.monotonic + clock_lag + (was_ahead if is_later else 0.0)
        counts_from = max(now.monotonic, expiry) + settle
        # With no expiry to stop it, the venue may act as late as the last chance.
        lag_ends = expiry + venue.lag(order) + (0.0 if venue.facts.request_expiry else settle)
        trail = Trail(finding, detail, counts_from, lag_ends, due=counts_from)
    elif request.asked_at < trail.counts_from:
        return
    elif request.asked_at < trail.lag_ends and (passed or 0) < CROSS_CHECKS:
        is_first_id = request.cl_ord_id in ids_to_ask(order, venue)[:1]
        pause = 0.0 if is_first_id and order.check.cross_checks is not None else settle
        is_news, due = False, min(now.monotonic + pause, trail.lag_ends)
        trail = replace(trail, repeats=trail.repeats + 1, due=due)
        if is_first_id and passed is not None:
            yield e.CrossChecked(has_passed=True)
    else:
        is_news, repeats = trail.confirmed_after is None, trail.repeats + 1
        due = now.monotonic + back_off(settle, 1 if is_news else repeats)
        trail = replace(trail, repeats=repeats, due=due, confirmed_after=order.questions)
    is_told = is_news and finding in (Finding.MISSING, Finding.TRACED, Finding.REJECTED)
    trail = replace(trail, detail=detail, is_verified=is_verified)
    yield e.StatusFound(RECOVERY if is_told else QUIET, request.cl_ord_id, trail, evidence)


def mind_catching_up(
    order: OrderRecord, state_as_of: Instant, witness: int, evidence: Evidence, venue: VenueState
) -> Iterator[OrderEvent]:
    """The lookup has shown a state that is at least this recent, by a later order or a time."""
    if not (check := order.check):
        return
    last = last_chance(order, venue)
    is_later = state_as_of.monotonic > last.monotonic and state_as_of.utc > last.utc
    if is_later and check.caught_up_at == inf:
        yield e.LookupCaughtUp(evidence, witness)
    elif not (witness or check.witness) and check.cross_checks is not None:
        yield from _cross_check(is_later, evidence)


def _is_witness_next(check: StatusCheck) -> bool:
    """Another server may answer each question, so the attempt and the later order take turns.

    They do so in Thue-Morse order, with which no rotation of servers keeps step.
    """
    passed = check.cross_checks or 0
    return bool(check.witness) and passed < CROSS_CHECKS and passed.bit_count() % 2 == 1


def _cross_check(has_passed: bool, evidence: Evidence) -> Iterator[OrderEvent]:
    yield e.CrossChecked(has_passed)
    if not has_passed:
        yield e.Noted(RECOVERY, because(Code.LOOKUP_WENT_BACK, evidence=evidence))


def weigh_control(
    order: OrderRecord,
    control: OrderRecord,
    reply: StatusReply | OrderNotFound,
    venue: VenueState,
    now: Instant,
) -> Iterator[OrderEvent]:
    """The lookup passes if it shows the control as ended, under the OrderID that we know."""
    if not (order.check and belongs_to_check(order, request := reply.request)):
        return
    report = reply.report if isinstance(reply, StatusReply) else None
    evidence = reply.report.evidence if isinstance(reply, StatusReply) else reply.evidence
    has_ended = report is not None and report.ord_status not in (*LIVE, OrdStatus.UNKNOWN)
    is_shown = report is not None and has_ended and report.order_id == control.order_id
    if control.number == order.check.witness:
        yield from _cross_check(is_shown, evidence)
        return
    is_of_this_account = any(map(venue.speaks_for, control.chain[0].attempts))
    should_be_seen = (
        venue.facts.lookup == "all"
        and venue.remembers(control.confirmed_at, now)
        and is_of_this_account
    )
    answer = Control(request.number, "blind" if should_be_seen else "not_found", request.cl_ord_id)
    # A lookup with a key of its own may still be that of the account that was traded before.
    counts = is_of_this_account or venue.asks_over_fix
    if is_shown and counts:
        answer = replace(answer, result="found")
    before = order.check.control
    is_news = before is None or before.result != answer.result
    yield e.ControlAnswered(RECOVERY if is_news else QUIET, answer, evidence)


def last_chance(order: OrderRecord, venue: VenueState) -> Instant:
    """By then the venue has acted on the order's latest attempt, if it ever does."""
    return _expiry_of(order, venue).plus(venue.policy.settle)


def _expiry_of(order: OrderRecord, venue: VenueState) -> Instant:
    """Until then the venue may still take the order's latest attempt."""
    sent = (link for link in reversed(order.chain) if link.kind != "cancel" and link.attempts)
    latest = next(sent, None)
    at = latest.attempts[-1].at if latest else order.chain[0].requested_at
    return at.plus(venue.facts.request_expiry or 0.0)
