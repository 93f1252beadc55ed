"""Each rule of recovery, and an override that takes it out. `tools/mutations.py` runs them.

A rule keeps a promise if the promise breaks without it, at a venue that meets the manual's
assumptions. The others save time or messages, obey a setting, or guard against a venue that
breaks those assumptions.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from math import inf
from typing import NamedTuple
from unittest import mock

from msgspec.structs import replace

from fixsafe import session
from fixsafe.acceptor.clock import ClientClock
from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import lookups, recovery
from fixsafe.orders import protocol as p
from fixsafe.orders.model import ExecType, OrdStatus
from fixsafe.orders.reasons import Code
from fixsafe.orders.state import Absent, Unconfirmed, Working
from fixsafe.session.outbox import MessageStore
from fixsafe.session.seqnums import Proof, Sequence
from fixsafe.venues.reading import Meaning, UnreadableReport
from tools.overrides import (
    Override,
    around,
    changed,
    constant,
    events,
    ignored,
    result,
    returns,
    skipped,
    with_facts,
    with_policy,
)
from tools.simulation.client_link import SimulatedPort
from tools.simulation.scenario import FEW_FAULTS
from tools.simulation.transport import SimulatedTransport


class Removal(NamedTuple):
    overrides: tuple[Override, ...]
    keeps_a_promise: bool
    matters: Callable  # of a scenario; the simulation passes over the other seeds
    modes: dict  # of the simulation


REMOVALS = {}


@contextmanager
def removed(name):
    with ExitStack() as stack:
        for override in REMOVALS[name].overrides if name else ():
            stack.enter_context(override.patch())
        yield


def promise(name, *overrides, given=(), where=lambda scenario: True):
    """`given` are the faults, quirks, stated facts or profile without which it cannot matter."""

    def matters(scenario):
        stated = (fact for fact, value in scenario.facts.items() if value)
        has = {*scenario.faults, *scenario.quirks, *stated, scenario.profile}
        return has.issuperset([given] if isinstance(given, str) else given) and where(scenario)

    REMOVALS[name] = Removal(overrides, True, matters, {})


def promise_to_clients(name, *overrides, **conditions):
    promise(name, *overrides, **conditions)
    REMOVALS[name] = REMOVALS[name]._replace(modes={"has_client": True})


def promise_to_quoters(name, *overrides, has_drop_copy=False, **conditions):
    promise(name, *overrides, **conditions)
    modes = {"is_quoting": True, "has_drop_copy": has_drop_copy}
    REMOVALS[name] = REMOVALS[name]._replace(modes=modes)


def other(name, *overrides):
    REMOVALS[name] = Removal(overrides, False, lambda scenario: True, {})


def _generic(*lookups):
    return lambda scenario: scenario.is_generic and scenario.rules.lookup in lookups


def _lossy(*lookups):
    return lambda scenario: _generic(*lookups)(scenario) and scenario.loses_reports


def _few(where=lambda scenario: True):
    return lambda scenario: len(scenario.faults) <= FEW_FAULTS and where(scenario)


def _over_rest(scenario):
    return scenario.rules is None


def _means(meaning, instead):
    return result("venues.reading:classify", lambda was: instead if was is meaning else was)


def _no_obstacle(code):
    return result(
        "orders.recovery:_why_not_resend", lambda why: None if why and why.code is code else why
    )


def _absent_despite(*codes):
    def weigh(call, missing):
        verdict = call()
        is_meant = getattr(verdict, "code", None) in codes
        return Absent(replace(missing, code=Code.LOOKUP_SEES_ALL)) if is_meant else verdict

    return around("orders.recovery:_weigh", weigh)


def _control_is(target, *results):
    def edit(event):
        is_meant = event.control.result in results
        return replace(event, control=replace(event.control, result=target)) if is_meant else event

    return events("orders.lookups:weigh_control", edit)


def _lost_reports(code):
    return ignored(lambda inbound: type(inbound) is p.ReportsLost and inbound.why.code is code)


# Commit, then speak


def _speaks_early(transport_type):
    def prepare(call, self):
        turn = call()
        for name, output in turn.outputs.items():
            if isinstance(transport := self.transports[name], transport_type):  # the twin has none
                transport.write(output.data)
                output.data.clear()
        return turn

    return around("gateway.engine:Engine.prepare", prepare)


def _answer_early(call, self):
    turn = call()
    for (_, view, answer), outcome in zip(turn.calls, turn.results, strict=True):
        if not isinstance(outcome, Exception):
            answer.set_result(view(outcome))
    return turn


def _forget_finished_keys(call, self):
    with mock.patch.object(self._history, "number_of_key", return_value=None):
        return call()


def _keep_history(real):
    histories = defaultdict(MessageStore)
    return lambda plan, numbers, now, reset: session.Session(
        plan.settings, numbers, now, reset=reset, history=histories[id(plan)]
    )


promise("commit-then-send", _speaks_early(SimulatedTransport))
promise("commit-then-answer", around("gateway.engine:Engine.prepare", _answer_early))
promise("a-key-is-for-ever", around("orders.manager:OrderManager.place", _forget_finished_keys))
promise("never-replay", Override("gateway.routing:native_session", _keep_history))
promise(
    "checkpoints-are-whole",
    result(
        "store.snapshot:_read_checkpoint", lambda order: order and changed(order, outstanding=())
    ),
)
promise("each-status-has-an-event", constant("orders.events:Sent.level", e.QUIET))

# Never stale


def _merge_as_new(call, asked):
    return (replace(one, asked=asked) if type(one) is e.ReplaceRequested else one for one in call())


# The transport also checks an order's age, just before it writes.
_NO_LAST_CHECK = result(
    "orders.sending:command_for", lambda command: replace(command, stale_at=None)
)
promise("send-within-max-age", returns("orders.recovery:is_stale", False), _NO_LAST_CHECK)
promise(
    "resend-within-max-age",
    _no_obstacle(Code.TOO_OLD),
    events("orders.recovery:_resend", lambda due: None if due.action == p.WAKE else due),
    _NO_LAST_CHECK,
)
promise(
    "age-by-the-wall-clock-too",
    around("instant:Instant.since", lambda call, self, earlier: self.monotonic - earlier.monotonic),
    around("orders.recovery:is_stale", lambda call, now: call(now=Instant(now.monotonic, 0))),
    _NO_LAST_CHECK,
    given="reboot",
)
promise(
    "age-by-the-uptime-too",
    around("instant:Instant.since", lambda call, self, earlier: self.utc - earlier.utc),
    around("orders.recovery:is_stale", lambda call, now: call(now=Instant(-inf, now.utc))),
    _NO_LAST_CHECK,
    given="clock step",
)
promise("unknown-age-is-too-old", skipped("orders.recovery:on_unknown_age"), given="reboot")
promise(
    "merged-terms-keep-their-age",
    around("orders.callers:replace", _merge_as_new),
    given="no room to send",
    where=_few(lambda scenario: scenario.is_generic and scenario.has_defaults),
)

# What puts an attempt in doubt, and what ends none


def _unknown_status_rejects(call):
    try:
        return call()
    except UnreadableReport:
        return OrdStatus.REJECTED


def _any_reject_ends_the_request(call, order, request, reject):
    yield from call(reject=replace(reject, is_duplicate=False))
    if request.outcome is None:
        yield from recovery.end_as_rejected(order, request, request.reject)


promise("silence-is-doubt", returns("orders.recovery:_overdue_at", inf), given="no reply")
promise(
    "unknown-outcome-is-doubt",
    _means(Meaning.OUTCOME_UNKNOWN, Meaning.REJECT),
    given="unknown outcome",
)
promise("not-found-rejects-nothing", _means(Meaning.NOT_FOUND, Meaning.REJECT))
promise(
    "ambiguous-reject-ends-nothing",
    _means(Meaning.AMBIGUOUS, Meaning.REJECT),
    given="status request fails",
)
promise(
    "a-passing-error-finds-nothing",
    returns("venues.reading:_is_passing", False),
    given=("status request fails", "no reply"),
    where=_few(_lossy("all")),
)
promise(
    "unknown-ord-status-is-doubt",
    around("venues.reading:_work_out_status", _unknown_status_rejects),
    given="unknown OrdStatus",
)
promise(
    "a-reject-ends-one-attempt",
    around("orders.rejects:_reject_attempt", _any_reject_ends_the_request),
    given=("unique", "bare duplicate reject"),
    where=_lossy("none", "open"),
)

# Ask, and ask again


def _first_answer_counts(call, order):
    for event in call():
        yield replace(event, trail=replace(event.trail, confirmed_after=order.questions))


def _keep_answers(real):
    def resent(order, event, now):
        check = order.check
        real[e.Resent](order, event, now)
        order.check = check

    return real | {e.Resent: resent}


promise(
    "ask-twice",
    around("orders.lookups:follow_trail", _first_answer_counts),
    given="late",
    where=_generic("all"),
)
promise(
    "settle-between-questions",
    with_policy("orders.lookups:follow_trail", settle=0.01),
    given="late",
    where=_generic("all"),
)
promise(
    "ask-under-every-id",
    result("orders.lookups:ids_to_ask", lambda names: names[:1]),
    given=("finds the latest ID only", "no reply"),
    where=_few(_lossy("all")),
)
promise(
    "fresh-questions-per-attempt",
    Override("orders.apply:_HANDLERS", _keep_answers),
    given=("never arrived", "late"),
    where=_few(_generic("all")),
)
promise(
    "answers-end-with-the-connection",
    events("orders.decide:_on_disconnect", lambda one: type(one) is not e.ConnectionLost and one),
    given="lookup of another account",
    where=_few(),
)
promise(
    "wait-for-the-expiry",
    with_facts("orders.lookups:_expiry_of", request_expiry=None),
    given="REST late",
    where=lambda scenario: scenario.facts.get("lag") == 0,
)
promise("rest-lookups-may-lag", constant("config.loading:REST_LAG", 0.0), given="lookup lags")
promise(
    "cross-check-a-lookup-that-caught-up",
    constant("orders.lookups:CROSS_CHECKS", 0),
    given="lookup lags",
)
promise(
    "caught-up-means-past-the-last-chance",
    around(
        "orders.lookups:mind_catching_up",
        lambda call, state_as_of: call(state_as_of=state_as_of.plus(86_400)),
    ),
    given="lookup lags",
)

# Evidence is tested before it is trusted


def _latest_control(call, self):
    real, latest = lookups.control_to_ask, self.history.last_filled(self.names)
    with mock.patch.object(lookups, "control_to_ask", lambda *given: real(*given) and latest):
        return call()


def _any_resend_request_proves(call, self, begin, end):
    return Proof(self.logon_seq or 0, begin, end)


def _ignore_the_epoch(call, order, venue):
    attempts = order.current.attempts if order.current else ()
    return call(venue=changed(venue, epoch=attempts[0].envelope.epoch)) if attempts else call()


promise(
    "not-found-needs-evidence",
    _absent_despite(Code.NO_EVIDENCE),
    where=_lossy("none", "open"),
)
promise("the-control-must-be-found", _control_is("found", "not_found"), where=_lossy("open"))
promise(
    "the-control-is-older",
    around("orders.account:Account._ask", _latest_control),
    where=lambda scenario: _lossy("all")(scenario) and scenario.meets_midnight,
)
promise(
    "sequence-proof-is-off",
    result("config.loading:_facts", lambda facts: replace(facts, sequence_proof=True)),
    given="acts before it counts",
)
promise(
    "a-lookup-must-see-the-account",
    _absent_despite(Code.LOOKUP_BLIND, Code.LOOKUP_UNVERIFIED),
    given="lookup of another account",
)
promise(
    "evidence-from-the-same-host",
    returns("orders.venue:VenueState.speaks_for", True),
    given="changed host",
)
promise(
    "same-venue-day",
    returns("orders.venue:VenueState.is_same_day", True),
    given="lookup",
    where=lambda scenario: _lossy("all")(scenario) and scenario.meets_midnight,
)
promise(
    "proof-only-below-the-logon",
    around("session.seqnums:Sequence.prove", _any_resend_request_proves),
    given=("sequence_proof", "garbled", "no reply"),
    where=_few(_generic("none", "open")),
)
promise(
    "proof-of-the-same-epoch",
    around("orders.decide:_revise_doubts", _ignore_the_epoch),
    given="sequence_proof",
    where=_lossy("none", "open"),
)
promise(
    "stray-fills-keep-the-doubt",
    returns("orders.matching:unexplained", None),
    given="lookup omits some filled orders",
)
promise(
    "purged-orders-keep-the-doubt",
    with_facts("orders.recovery:_weigh", purges_unfilled=False),
    given="coinbase-exchange",
    where=lambda scenario: scenario.rules.readings["status_sees"] == "filled",
)
promise(
    "no-expiry-no-absence",
    with_facts("orders.recovery:_weigh", settles=True, resend=True),
    with_facts("orders.lookups:control_to_ask", settles=True, resend=True),
    given=("REST late", "alpaca-rest"),
    where=lambda scenario: "lag" in scenario.facts,
)

# Resend, or ask a person


def _invite_at_once(call, request):
    arrived = replace(request.attempts[-1], state=replace(request.doubt, past_transit_at=-inf))
    long_ago = Instant(-inf, -inf)
    with mock.patch.object(lookups, "_expiry_of", lambda *given: long_ago):
        return iter(list(call(request=replace(request, attempts=(arrived,)))))


promise(
    "blind-resend-needs-unique-ids",
    with_facts("orders.recovery:_may_resend_anyway", unique="day"),
    with_facts("orders.sending:decide_to_send", unique="day"),
    where=_lossy("none", "open"),
)
promise(
    "ids-are-unique-within-an-epoch",
    around("orders.recovery:_may_resend_anyway", _ignore_the_epoch),
    given=("unique", "forgets IDs at a reset"),
    where=_lossy("none", "open"),
)
promise(
    "a-resend-has-the-same-id",
    around(
        "orders.sending:decide_to_send",
        lambda call, order, action: call(
            action=p.PLACE if action == p.RESEND and not order.is_accepted else action
        ),
    ),
    given="unique",
)
promise(
    "a-person-is-asked-last",
    around("orders.recovery:_leave_in_doubt", _invite_at_once),
    given="slow link",
    where=_few(lambda scenario: scenario.person_gap < scenario.pace),
)

# A gap in the reports is a doubt


def _at_each_start(edit):
    def start(call, self, now):
        for account in self.each_account:
            for slot in list(account.slots.values()):
                if type(state := slot.order.state) is Unconfirmed and not state.doubt:
                    account.record(slot, [e.StateChanged(e.QUIET, edit(state, now))], now)
        call()

    return around("orders.manager:OrderManager.start", start)


def _lapse_regardless(call, order):
    state = order.state
    is_meant = type(state) is Unconfirmed
    return call(order=changed(order, state=Working())) if is_meant else call()


promise("a-reset-is-a-gap", _lost_reports(Code.NUMBERS_RESET), where=_lossy("none"))
promise("skipped-numbers-are-a-gap", _lost_reports(Code.NUMBERS_SKIPPED), given="numbers skipped")
promise(
    "a-gap-fill-is-asked-about",
    ignored(lambda inbound: isinstance(inbound, p.GapFillBegan | p.GapFilled)),
    given="report gap-filled",
    where=_few(),
)
promise(
    "an-unreadable-report-is-a-gap",
    ignored(lambda inbound: type(inbound) is p.OutcomeUnknown and inbound.may_exist),
    given="unreadable fill",
)
promise(
    "a-gap-outlasts-a-restart",
    _at_each_start(lambda state, now: Working()),
    where=_lossy("none"),
)
promise(
    "a-deadline-outlasts-a-restart",
    _at_each_start(lambda state, now: replace(state, since=now.monotonic, asked_at=None)),
    where=_lossy("none"),
)
promise(
    "unconfirmed-is-doubt",
    returns("orders.recovery:_confirm_by", inf),
    where=_lossy("none"),
)
promise(
    "no-expiry-after-a-gap",
    around("orders.recovery:_lapse", _lapse_regardless),
    given="half-open link",
    where=_few(lambda scenario: _lossy("none", "open")(scenario) and scenario.closed_for),
)
promise(
    "day-orders-are-asked-about",
    returns("orders.recovery:_ends_at", inf),
    given="ends the day silently",
    where=_few(lambda scenario: not scenario.closed_for),
)
promise(
    "working-orders-are-polled",
    around("routes.rest.polling:Poller._news", lambda call: None),
    where=_over_rest,
)

# A store that is behind

promise("the-mark-shows-a-copy", returns("store.mark:Mark.shows_behind", False), given="old copy")
promise(
    "too-low-shows-a-copy",
    ignored(lambda inbound: type(inbound) is p.SeqNumTooLow),
    given="old copy",
    where=_few(lambda scenario: scenario.is_generic and not scenario.resets_numbers),
)
promise("a-copy-doubts-its-orders", skipped("orders.recovery:on_store_behind"), given="old copy")

# Reports


def _last_total_counts(call):
    report, execution, totals = call()
    total = totals.cum_qty if report.cum_qty is None else report.cum_qty
    return report, execution, replace(totals, cum_qty=total)


def _only_exact_terms(call, order, reading):
    request, report = order.current, reading.report
    is_rounded = request and request.in_place and request.doubt and request.params
    if is_rounded and report.price not in (request.params.price, order.params.price):
        return False
    return (yield from call())


promise("fills-count-once", returns("orders.fills:Fills.has_seen", False), given="report repeated")
promise(
    "cum-qty-moves-forward",
    around("orders.fills:Fills.preview", _last_total_counts),
    given="report repeated",
)
promise("inferred-fills-are-trades", returns("store.narration:_inferred_trades", []))
promise(
    "renewed-fills-are-carried",
    returns("orders.fills:Fills._carried_after", None),
    where=_generic("none", "open", "all"),
)
promise(
    "a-total-that-falls-is-a-doubt",
    skipped("orders.disputes:on_lower_total"),
    given="numbers skipped",
    where=_generic("open", "all"),
)
promise(
    "old-totals-undo-no-bust",
    returns("orders.cum_qty:_may_predate_revision", False),
    given="lag",
    where=lambda scenario: not scenario.loses_reports,
)
promise(
    "found-under-another-id",
    returns("orders.matching:by_other_means", None),
    given="amended by the broker",
)
promise(
    "a-report-beats-a-verdict",
    skipped("orders.reports:_set_verdict_aside"),
    given="wrong verdict by a person",
)
promise(
    "rounded-terms-confirm-a-replace",
    around("orders.amendments:take_terms", _only_exact_terms),
    given=("keeps_id", "rounds"),
    where=_lossy("open", "all"),
)
promise(
    "exec-type-ends-an-order",
    around("venues.reading:_work_out_status", lambda call, stated: stated or call()),
    given="cancel keeps OrdStatus",
)
promise(
    "done-for-day-spares-gtc", around("orders.ord_status:end_shown", lambda call: call(lasts=False))
)

# Replaces and restatements

_WRONG_VERDICT = "wrong verdict on a replace"
_FIRST_ID = "reports under the first ClOrdID"

promise_to_quoters(
    "a-reject-corrects-a-replace",
    skipped("orders.presumed:on_reject"),
    where=_generic("none", "open", "all"),
    given=_WRONG_VERDICT,
)
promise_to_quoters(
    "the-first-id-may-be-current",
    returns("orders.renames:may_be_current", False),
    given=(_FIRST_ID, "restated"),
)
promise_to_quoters(
    "first-terms-confirm-nothing",
    around("orders.terms:without_first_terms", lambda call, fill: fill),
    given="fills repeat the first terms",
)
promise_to_quoters(
    "a-bare-cancel-is-asked-about",
    skipped("orders.follow_up:_seek_last_total"),
    given="14=0 on cancels",
    where=_lossy("all"),
)
promise_to_quoters(
    "a-decline-is-no-renewal",
    returns("orders.drop_copy:has_overtaken_terms", False),
    given="restated",
    has_drop_copy=True,
)


# FIX clients

_REQUESTS, _IDS = "acceptor.requests:ClientRequests", "acceptor.ids:ClientIds"
_QUEUE, _TRADES = "acceptor.queue:ReportQueue", "acceptor.trades:TradeUpdates"


def _has_two_days(scenario):
    return scenario.client_day_rolls is not None


def _every_order_is_new(call, self, message):
    if message.type != "D":
        return call()
    with mock.patch.object(self._ids, "holder", return_value=None):
        return call()


def _age_without(flag):
    def first_sent(call, message):
        return call(message=changed(message, values=message.values | {flag: "N"}))

    return around("acceptor.requests:_first_stamp", first_sent)


def _by_our_clock(call, now):
    clock = ClientClock()
    clock.mind_arrival(now.utc, now)
    return call(clock=changed(clock, mind_arrival=lambda sent, now: None))


def _by_the_latest_use(call, self):
    with mock.patch.object(self._ids, "holder", lambda latest, sent_at: latest):
        return call()


def _then_setting(target, name, find_value):
    """After the target has run, this field of the client's record is set."""

    def run(call, self):
        outcome = call()
        setattr(self._record, name, find_value(self._record))
        return outcome

    return around(target, run)


def _as_if_all_were_read(call, self):
    self._record.read_to = self._record.sent_to
    call()


def _trusts_its_numbers(call):
    with mock.patch.object(Sequence, "distrust"):
        call()


def _as_if_never_behind(call, self):
    self._record.behind_until = 0.0
    return call()


promise_to_clients("commit-then-report", _speaks_early(SimulatedPort))
promise_to_clients(
    "a-cl-ord-id-is-taken-once", around(f"{_REQUESTS}._on_request", _every_order_is_new)
)
promise_to_clients("cl-ord-ids-outlast-a-restart", returns(f"{_IDS}._stored", None))
promise_to_clients(
    "a-refusal-takes-its-cl-ord-id",
    around(f"{_IDS}.take", lambda call, used: None if used.refusal else call()),
)
promise_to_clients(
    "an-open-order-keeps-its-cl-ord-id",
    returns(f"{_IDS}._spans_ended", [(-inf, inf)]),
    where=_has_two_days,
)
promise_to_clients(
    "a-resend-names-its-own-day",
    around(
        f"{_IDS}.holder",
        lambda call, latest, sent_at: call(sent_at=max(sent_at, latest.at if latest else 0)),
    ),
    where=_has_two_days,
)
promise_to_clients(
    "a-free-cl-ord-id-names-no-order",
    around(f"{_REQUESTS}._named", _by_the_latest_use),
    where=_has_two_days,
)
promise_to_clients("a-replay-is-as-old-as-122", _age_without(43), given="client cut off")
promise_to_clients("a-resend-is-as-old-as-60", _age_without(97), given="client cut off")
promise_to_clients(
    "the-clients-clock-may-be-off", around("acceptor.requests:_first_sent", _by_our_clock)
)
promise_to_clients("reports-are-resent", returns(f"{_QUEUE}.between", ()))
promise_to_clients("reports-outlast-a-reset", around(f"{_QUEUE}.rewind", _as_if_all_were_read))
promise_to_clients(
    "only-a-round-trip-shows-reading",
    _then_setting("acceptor.receipts:Receipts.ask", "read_to", lambda record: record.sent_to),
)
promise_to_clients(
    "a-gap-voids-a-round-trip",
    returns("acceptor.receipts:Receipts.forget", None),
    given="client's link garbled",
)
promise_to_clients(
    "new-numbers-need-a-round-trip",
    _then_setting(f"{_QUEUE}.rewind", "epoch", lambda record: record.sequence.numbers.epoch),
    around("acceptor.route:ClientRoute._on_close", _trusts_its_numbers),
    given="client's numbers set by a person",
)
promise_to_clients("no-old-status-after-a-reset", returns("acceptor.queue:_outlasts_a_reset", True))
promise_to_clients(
    "each-request-is-answered", returns("acceptor.reporting:_Update._is_refused", False)
)
promise_to_clients(
    "real-fills-fold-into-an-inferred-trade",
    returns(f"{_TRADES}._was_inferred", False),
    where=lambda scenario: scenario.loses_reports,
)
promise_to_clients(
    "an-inferred-price-is-corrected",
    skipped(f"{_TRADES}._correct_prices"),
    where=lambda scenario: scenario.loses_reports,
)
promise_to_clients(
    "corrections-reach-the-client",
    skipped(f"{_TRADES}._revisions"),
    where=lambda scenario: not scenario.loses_reports,
)
promise_to_clients(
    "a-forgotten-resend-is-not-new",
    around(f"{_REQUESTS}.handle", _as_if_never_behind),
    given="old copy",
)
promise_to_clients(
    "a-forgotten-order-is-not-unknown",
    returns(f"{_REQUESTS}._may_be_forgotten", False),
    given="old copy",
)
promise_to_clients(
    "cancel-on-disconnect",
    returns("acceptor.disconnects:DisconnectCancels.begin", 0),
    where=lambda scenario: scenario.client["cancel_on_disconnect"],
)

# Rules that keep no promise by themselves: they save time or messages


def _without_due(target, action):
    return events(target, lambda one: not (type(one) is p.Due and one.action == action) and one)


def _ready_at_once(call, self, now):
    call()
    self._on_round_trip(0, now)


other("listen-first", around("routes.fix.route:FixRoute._start_listening", _ready_at_once))
other("skipped-test-request-again", returns("routes.fix.connection:RoundTrips.skipped", None))
other(
    "skipped-question-again",
    ignored(lambda inbound: type(inbound) is p.StatusFailed and not inbound.is_answered),
)
other(
    "skipped-request-in-doubt",
    ignored(
        lambda inbound: type(inbound) is p.OutcomeUnknown and inbound.why.code is Code.GAP_FILLED
    ),
)
other(
    "disconnect-is-doubt",
    events("orders.decide:_on_disconnect", lambda one: type(one) is not e.AttemptChanged and one),
)
other(
    "ask-about-working-orders",
    around(
        "orders.decide:decide", lambda call, inbound: () if type(inbound) is p.Ready else call()
    ),
)
other("doubt-holds-back-the-symbol", _without_due("orders.recovery:review", p.HOLD_ORDERS))
other("questions-wait-for-a-resend", _without_due("orders.recovery:review", p.HOLD_QUESTIONS))
other("few-questions-at-a-time", constant("orders.scheduler:QUESTIONS_IN_FLIGHT_MAX", inf))
other("a-later-order-shows-catching-up", skipped("orders.lookups:mind_catching_up"))
other("immediate-orders-may-be-purged", constant("orders.recovery:IMMEDIATE", ()))
other("never-left-is-absent", ignored(lambda inbound: type(inbound) is p.NeverLeft))
other(
    "replace-absent-by-old-terms",
    result(
        "orders.recovery:_why_missing",
        lambda why: None if why and why.code is Code.OLD_TERMS_TWICE else why,
    ),
)

# They obey a caller, a setting or a venue

other("no-resend-after-a-cancel", _no_obstacle(Code.CANCEL_REQUESTED))
other("resend-can-be-off", _no_obstacle(Code.RESEND_OFF))
other("four-attempts", _no_obstacle(Code.ATTEMPTS_SPENT))
other("no-resend-below-a-later-id", _no_obstacle(Code.IDS_MUST_RISE))
other("the-venue-forbids-absence", with_facts("orders.recovery:_weigh", resend=True))
other(
    "a-resend-is-marked",
    around("session.session:Session.send", lambda call: call(poss_resend=False)),
)
other(
    "ids-rise",
    around("orders.ids:ClOrdIds.assign", lambda call, self: setattr(self, "last", 0) or call()),
)
other(
    "a-cancel-is-repeated",
    around(
        "orders.recovery:_next_cancel_at", lambda call, stands: inf if stands.times_sent else call()
    ),
)
other(
    "a-cancel-outlasts-a-passing-reject",
    around(
        "orders.rejects:_on_cancel_reject",
        lambda call, reject: call(reject=replace(reject, is_temporary=False)),
    ),
)
other("a-new-id-is-adopted", returns("orders.renames:names_new_id", False))
other(
    "resume-lists-forgotten-orders",
    around("orders.manager:OrderManager.resume", lambda call: call(accept_forgotten=True)),
)

# They guard against a venue that breaks an assumption, or stand behind another rule


def _asked_now(call, request, now):
    return call(request=replace(request, asked_at=now.monotonic))


def _pending_as_working(call, reading):
    report = reading.report
    is_pending = report.exec_type is ExecType.UPDATE and report.ord_status in _PENDING_AMENDMENTS
    working = replace(reading, report=replace(report, ord_status=OrdStatus.WORKING))
    return call(reading=working) if is_pending else call()


_PENDING_AMENDMENTS = (OrdStatus.PENDING_REPLACE, OrdStatus.PENDING_CANCEL)

other("an-answer-dates-from-its-question", around("orders.lookups:follow_trail", _asked_now))
other("resent-answers-never-count", returns("routes.fix.correlator:_is_poss_dup_or_resend", False))
other("no-trace-for-settle", returns("orders.recovery:_quiet_at", -inf))
other("an-answer-voids-a-proof", ignored(lambda inbound: type(inbound) is p.ProofWithdrawn))
other("a-blind-control-is-doubt", _control_is("not_found", "blind"))
other(
    "the-position-keeps-the-doubt",
    around(
        "orders.matching:unexplained",
        lambda call, answer: call(answer=replace(answer, position=None)),
    ),
)
other("lookups-forget", returns("orders.venue:VenueState.remembers", True))
other(
    "expiry-by-the-venues-clock",
    around("orders.lookups:follow_trail", lambda call: call(clock_lag=0.0)),
)
other("late-lookups", constant("orders.recovery:LATE_LOOKUPS", ()))
other("a-lagging-reply-is-outdated", returns("orders.amendments:may_lag", False))
other("pending-confirms-nothing", around("orders.amendments:_confirms", _pending_as_working))
other("a-forgotten-id-shows-a-copy", returns("orders.manager:OrderManager._mind", False))
other("old-terms-deny-a-replace", skipped("orders.presumed:on_report"))
