"""All English about orders. It is made when someone reads, so none of it is state."""

from datetime import UTC, datetime

from fixsafe.orders import events as e
from fixsafe.orders.model import RESTATEMENTS, ExecType, ExecutionReport
from fixsafe.orders.reasons import Code, Evidence, Reason, because
from fixsafe.orders.sightings import ALIAS, COPY, shown_id
from fixsafe.orders.state import (
    Absent,
    CancelFailed,
    CancelStands,
    Dispute,
    Final,
    Finding,
    InDoubt,
    OrderRecord,
    Rejected,
    Request,
    Unconfirmed,
    Working,
)

_CHECK_FILLS = "Check the fills with the venue"
_TEXTS = {
    Code.TEXT: "{0}",
    Code.ACK_TIMEOUT: "no answer came within {0:g} s",
    Code.LINK_ENDED: "no answer came before the link ended: {0}",
    Code.GATEWAY_STOPPED: "the gateway stopped before an answer came",
    Code.GAP_FILLED: "the venue asked again for its message ({0:.0f}), which is never replayed",
    Code.OUTCOME_UNKNOWN: 'the venue answered "{0}", which leaves the outcome unknown',
    Code.CALL_FAILED: "the outcome is unknown ({0})",
    Code.UNREADABLE_REPORT: "a report could not be read: {0}",
    Code.ID_IN_USE: "the venue already has an order with this ID ({0})",
    Code.RESEND_WAS_DUPLICATE: "the venue rejected the resend as a duplicate, so it may have an "
    "earlier one",
    Code.AMBIGUOUS_REJECT: 'the venue said "{0}", of the order or of a status request',
    Code.ABSENCE_UNTESTED: "it was called absent on evidence that was never tested",
    Code.SHOWS_OLD_TERMS: "a later report shows the old terms",
    Code.FOUND_UNDER_OLD_ID: "the venue finds the order only under its earlier ClOrdID",
    Code.CROSSED_REJECT: 'the venue said "{0}", of the order or of a request to change it',
    Code.POSSIBLE_REJECT: 'the venue said "{0}", of the order or of a status request',
    Code.STORE_BEHIND: "{0}, so it may not know later keys",
    Code.RESTORED: "the store was restored from a backup that ends at {0}",
    Code.STORE_COPIED: "the store is not the one that was last written in this data directory",
    Code.SEQ_NUM_TOO_LOW: "the venue has seen messages that this store has forgotten",
    Code.FORGOTTEN_ORDER: "the venue reports on {0}, an order of ours that this store forgot",
    Code.JOURNAL_MAY_BE_SHORT: "PostgreSQL may have lost the end of the cluster's journal",
    Code.LEFT_CLUSTER: "this node has left its cluster, where another may have had later turns",
    Code.OLD_LEADER: "the last leader may yet send it, as this venue keeps its connection",
    Code.SESSION_REMOVED: "session {0} is no longer in the configuration",
    Code.SESSION_CHANGED: "the session was {0} and is now {1}",
    Code.NOT_FOUND_TWICE: "it was not found twice, {0:g} s apart",
    Code.OLD_TERMS_TWICE: "two status replies, {0:g} s apart, show the old terms and nothing "
    "pending",
    Code.NO_TRACE: "the venue cannot be asked, and showed no trace for {0:g} s",
    Code.CONTROL_NOT_FOUND: "{0} (nor was the earlier filled order {1})",
    Code.SEQUENCE_PROOF: "after logon {0:.0f} the venue asked for our messages {1:.0f} to {2:.0f}, "
    "so it never read them",
    Code.PROOF_VOID: "the sequence proof is void: the venue has answered a message in that range",
    Code.STRAY_FILLS: "no known order explains {0}",
    Code.CONTROL_FOUND: "{0}, by a lookup that does find the earlier filled order {1}",
    Code.NO_FILL: "{0}, by a lookup that does find the earlier filled order {1}, so it neither "
    "works nor has filled",
    Code.LOOKUP_SEES_ALL: "{0}, by a lookup that also sees closed orders",
    Code.PROVEN_UNREAD: "{0}, and {1}",
    Code.NEVER_LEFT: "it never left: {0}",
    Code.OVER_LIMIT: "the limits were changed, and it does not pass them: {0}",
    Code.LOOKUP_MAY_LAG: "the venue's lookup may lag, so the verdict comes by {0}",
    Code.LOOKUP_BLIND: "{0}, but neither was the filled order {1}, so the lookup is blind or is of "
    "another account",
    Code.LOOKUP_UNVERIFIED: "{0}, but the lookup has never found an order of this session, so it "
    "may be of another account",
    Code.OTHER_HOST: "{0}, but it was sent to another host, port or account than this one",
    Code.ASK_SUPPORT: "{0}, but this venue says that only its support can confirm that",
    Code.MAY_STILL_ARRIVE: "{0}, but a request to this venue has no expiry, so it may still arrive",
    Code.MAY_EXIST: "{0}, but it may have been taken and have ended",
    Code.MAY_BE_PURGED: "{0}, but this venue may purge an order that ended with no fill",
    Code.UNEXPLAINED: "it was not found, but {0}",
    Code.NO_ANSWERS: "status requests get no clear answer",
    Code.VERDICT_OVERDUE: "status requests have brought no verdict for a long time",
    Code.NO_EVIDENCE: "{0}, but it may have been taken and have filled. Such cases settle by "
    'themselves if the venue facts lookup = "all" or sequence_proof = true hold; `fixsafe probe` '
    "shows what a venue does",
    Code.ABSENT: "it is absent",
    Code.REPEAT_IS_REJECTED: "the venue rejects a repeated ID all day",
    Code.REPEAT_IS_IDEMPOTENT: "the venue answers a repeated ID with the order that has it",
    Code.REPEAT_CHANGES_NOTHING: "no status reply can show it, and making it twice changes nothing",
    Code.RESEND_REJECTED: "a resend was rejected",
    Code.MAY_BE_SECOND: "it may have arrived, have ended with no fill, and have been purged",
    Code.CANCEL_REQUESTED: "a cancel was asked for",
    Code.ORDER_ENDED: "the order ended as {0}",
    Code.RENEWED_SINCE: "the order was renewed since, so the same OrderQty (38) would mean more",
    Code.RESEND_OFF: "resend is off",
    Code.TOO_OLD: "it is older than max_age ({0:g} s)",
    Code.AGE_UNKNOWN: "no clock can tell how long it waited, so it may be older than max_age",
    Code.ATTEMPTS_SPENT: "it was sent {0:g} times",
    Code.IDS_MUST_RISE: "IDs must rise at this venue, and a later one has left",
    Code.ID_TOO_OLD: "this venue rejects an ID that is {0:g} s old",
    Code.STALE: "it could not leave within max_age ({0:g} s)",
    Code.NOT_RESENT: "it took no effect at the venue, and was not resent: {0}",
    Code.AFTER_ERROR: "{0}. At first, {1}",
    Code.CANCELED_UNSENT: "canceled before it left",
    Code.MERGED: "it was merged into the replace {0} before it left",
    Code.CANCEL_REPEATED: "no answer came, so the cancel was repeated",
    Code.ALREADY_FILLED: "its qty is no more than the {0} that filled on earlier days",
    Code.OTHER_TERMS: "the venue has changed the terms, so they cannot show whether it was made",
    Code.SAME_TERMS: "it changes neither quantity nor price, so no status reply can show it",
    Code.REPEAT_FAILED: '{0}; of a resend, the venue said "{1}"',
    Code.RENAMED_SINCE: "someone else has replaced the order since, perhaps more than once",
    Code.LATER_ONE_MADE: "a later replace was made",
    Code.NOT_OURS: "this store did not send it",
    Code.RESOLVED: "resolved by a person: {0}",
    Code.LAPSED: "{0}; no report on it was missed",
    Code.CANCEL_REJECTED: "the venue rejected the cancel {0}: {1}",
    Code.REPLACE_REJECTED: "the venue rejected the replace {0}: {1}",
    Code.REPLACE_MAY_BE_MADE: "nothing has shown whether the replace {0} was made: {1}",
    Code.REPLACE_NOT_MADE: "the replace {0} was not made: {1}",
    Code.PENDING_NEW: "the venue has the order, but has not yet accepted it",
    Code.NUMBERS_RESET: "a reset of the sequence numbers may have lost reports",
    Code.NUMBERS_SKIPPED: "the venue skipped its messages {0:.0f} to {1:.0f}",
    Code.NOT_RESENT_BY_VENUE: "the venue answered a ResendRequest with a gap fill",
    Code.MAY_HAVE_EXPIRED: "its time may be up, but status requests get no clear answer",
    Code.SIZE_UNCLEAR: "its last replace would leave nothing, but the venue shows it working",
    Code.REMAINDER_UNCLEAR: "it has not all filled, and the venue may not work the rest",
    Code.OTHER_TERMS_SHOWN: "its last report has another quantity or price",
    Code.OLD_LEG_ENDED: "the venue canceled it under the ClOrdID from before its replace",
    Code.MESSAGE_UNREADABLE: "a message from the venue could not be read: {0}",
    Code.CANCEL_ON_DISCONNECT: "the venue may have canceled it when the link ended "
    "(cancel_on_disconnect)",
    Code.VENUE_SAID: 'the venue said "{0}"',
    Code.OLD_REPORT: "a report on it may be out of date",
    Code.POLLS_FAIL: "it may have filled or ended, as its lookups fail ({0})",
    Code.SHOWN_BY_REJECT: 'the venue has the order, as it rejected a cancel with "{0}"; no report '
    "says where it stands",
    Code.ADOPTED: "it was adopted",
    Code.UNCONFIRMED: "{0}, and no report says where the order stands",
    Code.NO_LONGER_KNOWN: "the venue acknowledged the order, but no longer knows it",
    Code.CHANGE_NOT_SHOWN: "the venue has the order, but its status replies cannot show whether "
    "display_qty or tags have changed",
    Code.NEVER_SHOWN: "a person said that the order is open, but the venue does not know it",
    Code.MAY_HAVE_FILLED: "{0}, but it may have filled unseen: {1}",
    Code.REPLACE_UNANSWERED: "a replace got no answer",
    Code.EXPIRE_TIME_PASSED: "its expire_time has passed, and {0}",
    Code.DAY_ENDED: "its day has ended, and {0}",
    Code.REPORT_REPEATED: "{0} {1} came again; ignored",
    Code.REJECT_IGNORED: "a reject changes nothing: {0}",
    Code.REJECTED_LATE: "the venue rejected the order after all: {0}",
    Code.LOOKUP_FAILED: "a lookup failed: {0}",
    Code.LOOKUP_WENT_BACK: "the lookup no longer shows that later state, so its lag must pass",
    Code.CANNOT_ASK: "the venue cannot be asked",
    Code.REPLACE_PENDING: "the venue shows it pending",
    Code.VERDICT_OVERTURNED: "the venue's word overturns the verdict {0}",
    Code.REPLACED_AFTER_ALL: "the replace {0} took effect after all",
    Code.OVERFILLED: f"the venue has filled more than the {{0}} ordered. {_CHECK_FILLS}",
    Code.UNDERFILLED: f"the venue calls the order filled with {{0}} of {{1}}. {_CHECK_FILLS}",
    Code.FILLS_EXCEED_TOTAL: "the fills exceed the venue's total by {0}",
    Code.TOTAL_TOO_LOW: "the venue shows only {0} filled: its report is old, or that of a bust or "
    "a renewal was lost",
    Code.FILLS_REVISED: f"a {{0}} revised the fills, from {{1}} to {{2}} in all. {_CHECK_FILLS}",
    Code.LEG_REVISED: f"a {{0}} revised a leg's fill, from {{1}} to {{2}}. {_CHECK_FILLS}",
    Code.FEE_CURRENCY: "the venue states a fee ({0}) of {1} for fills that have theirs in another "
    "currency, so it is not booked. Check it with `fixsafe reconcile`",
    Code.FEE_DIFFERS: "the venue now states {1} as the fee ({0}) of fills that had {2}. Check it "
    "with `fixsafe reconcile`",
    Code.FEE_UNCLEAR: "a fee ({0}) of {1} may be that of the day, or of the whole order so far; "
    "{2} is booked in all. Check it with `fixsafe reconcile`, and set fills.daily_fees",
    Code.FEE_WITHOUT_FILL: "the venue states a fee ({0}) of {1}, and there is no fill to book it "
    "on. Check it against the broker's statement",
    Code.RENEWAL_UNEXPLAINED: "the venue now has the order as one for {0} in all, not {1}, so "
    "it may have renewed it after fills that were never reported",
    Code.RENEWAL_INFERRED: "the venue seems to have renewed the order, and to count its fills "
    f"afresh, so the earlier {{0}} are added to them. {_CHECK_FILLS}",
    Code.EXEC_ID_REUSED: f"the venue gave a new fill the ExecID {{0}} again. {_CHECK_FILLS}",
    Code.WORKING_AFTER_END: "the venue reports the order as working, after it ended as {0}. Unless "
    "a status reply reopens it, check with the venue",
    Code.CONTROL_DIFFERS: "asked as a control, the venue shows {0} filled, not {1}",
    Code.COPY_DIFFERS: f"the drop copy has a fill as {{0}}, the session as {{1}}. {_CHECK_FILLS}",
    Code.COPY_REVISES_UNKNOWN: "the drop copy has a {0} that fits none of the order's fills, and "
    f"counts only once the session reports it. {_CHECK_FILLS}",
    Code.COPY_MAY_REVISE: "the drop copy has a bust or a correction, and the session has not "
    "shown what it leaves filled",
    Code.COPY_MAY_ADD: "the drop copy has fills that may add {0} to the order's, or only repeat "
    "some, and the session has not shown which",
    Code.ENDED_WITHOUT_TOTAL: "reports may have been lost, and its last one does not say how much "
    "has filled",
    Code.TOTAL_UNCONFIRMED: "the session or its drop copy last showed {0} filled, and no status "
    "reply has shown what is right",
    Code.ONLY_COPY_HAS_ORDER: "only the drop copy has reported it",
    Code.ONLY_COPY_REVISES: "the session shows {0} filled, and has not reported the drop copy's "
    "bust or correction",
    Code.ONLY_ON_COPY: "the drop copy has a fill of {0} that the session has not reported. It is "
    f"counted. {_CHECK_FILLS}",
    Code.MAY_BE_IN_POSITION: "fills of {0} {1} may be from before the position was set, so they "
    "were not added to it. Check it with the venue, and if it lacks them, run `fixsafe positions "
    "adjust` with `--qty {0}`",
    Code.IMPOSSIBLE_TIME: "its time is from before the order, so it was taken for later than the "
    "setting of its position, and added. Check the position with the venue",
    Code.DEFAULT_ACCOUNT: "its account, {0}, is now the session's default, and has what was held "
    "under none. If orders that name none go to another, see `fixsafe positions set --help`",
    Code.OTHER_SIDE: "a report names this order but the other side: not booked",
    Code.CANCELS_FAIL: "{0:g} cancels have failed (the last: {1}), and fixsafe goes on trying. "
    "If it cannot wait, cancel the order at the venue",
    Code.STAYS_OPEN: "the order stays open; cancel it again, or at the venue",
    Code.INTERNAL_ERROR: "fixsafe failed on it ({0}); please report that",
}
_TIMES = (Code.RESTORED, Code.LOOKUP_MAY_LAG)  # their argument is a Unix time
_CONTROL_RESULTS = {
    "found": "the lookup finds the control, the earlier filled order {}",
    "blind": "the lookup does not show the control, the earlier filled order {}, though it should",
    "not_found": "the lookup does not show the control, the earlier filled order {}",
}


def explain(why: Reason) -> str:
    """A venue's own words stand alone; whoever quotes them names the message."""
    args = [explain(arg) if isinstance(arg, Reason) else arg for arg in why.args]
    if why.code in _TIMES:
        args = [f"{datetime.fromtimestamp(float(arg), UTC):%Y-%m-%dT%H:%M:%SZ}" for arg in args]
    text = _TEXTS[why.code].format(*args)
    return text if why.code is Code.TEXT else _citing(text, why.evidence)


def cite(evidence: Evidence) -> str:
    if evidence.seq is None:
        return evidence.label
    return f"35={evidence.label} 34={evidence.seq}" + (
        f" on {evidence.source}" if evidence.source else ""
    )


def _citing(text: str, evidence: Evidence | None) -> str:
    return f"{text} ({cite(evidence)})" if evidence else text


# An order as it stands


def reason_of(order: OrderRecord) -> tuple[Code, str] | None:
    """Why it ended, is in doubt, or is not as the caller asked."""
    state, cancel = order.state, order.cancel
    if order.is_in_doubt:
        if type(state) is Unconfirmed and state.doubt:
            return state.doubt.code, f"{explain(state.doubt)}. {_next_step(order)}"
        if (current := order.current) and (doubt := doubt_of(order, current)):
            lead = "a replace is in doubt: " if current.kind == "replace" else ""
            return doubt[0], lead + doubt[1]
        if order.dispute:
            return order.dispute.why.code, _disputed(order, order.dispute.why)
    why, last = None, order.chain[-1]
    if type(state) is Final and state.why:
        why = state.why
    elif (
        last.change and last.outcome not in (None, "accepted") and type(cancel) is not CancelStands
    ):
        code = Code.REPLACE_REJECTED if last.outcome == "rejected" else Code.REPLACE_NOT_MADE
        is_persons_word = last.why and last.why.code is Code.RESOLVED
        if last.doubt and last.outcome == "dropped" and not is_persons_word:
            code = Code.REPLACE_MAY_BE_MADE
        why = because(code, last.change.key, last.why or last.outcome)
    elif type(cancel) is CancelFailed and type(state) is not Final:
        why = cancel.why
    elif type(state) is Working and state.is_pending_new:
        why = because(Code.PENDING_NEW)
    return (why.code, explain(why)) if why else None


def doubt_of(order: OrderRecord, request: Request) -> tuple[Code, str] | None:
    if not (doubt := request.doubt):
        return None
    why, text = request.why, explain(doubt.why)
    if why is None:
        return doubt.why.code, text
    text = text if why == doubt.why else f"{text}; {explain(why)}"
    return why.code, text if why.code is Code.LOOKUP_MAY_LAG else f"{text}. {_next_step(order)}"


def _disputed(order: OrderRecord, why: Reason) -> str:
    known = f"it is otherwise {order.end or 'open'}, with {order.filled_qty:f} filled"
    return f"{explain(why)}; {known}. {_next_step(order)} with `--filled-qty`"


def _next_step(order: OrderRecord) -> str:
    return f"Check with the venue, then run `fixsafe order resolve {order.key}`"


def describe_foreign(report: ExecutionReport) -> str:
    facts = {
        "ClOrdID": report.cl_ord_id,
        "OrderID": report.order_id,
        "symbol": report.symbol,
        "side": report.side,
        "qty": report.qty,
        "filled": report.cum_qty,
    }
    given = ", ".join(f"{name} {value}"[:300] for name, value in facts.items() if value is not None)
    return f"{report.ord_status}: {given} ({cite(report.evidence)})"


# An order's story


def tell(event: e.OrderEvent, order: OrderRecord) -> tuple[str, str]:
    """The code and the line for an event that is not quiet, once it is applied to the order."""
    match event:
        case e.Placed():
            return "stored", "stored"
        case e.ReplaceRequested(change):
            given = {"qty": change.qty, "price": change.price, "stop price": change.stop_price}
            given["display qty"] = change.display_qty
            parts = [f"{name} {v:f}" for name, v in given.items() if v is not None]
            words = ", ".join([*parts, *(f"{tag}={value}" for tag, value in change.tags)])
            return "replace_requested", f"replace {change.key} was asked for: {words}"
        case e.CancelRequested(cancel_id):
            what = f"cancel {cancel_id}" if cancel_id else "a cancel"
            return Code.CANCEL_REQUESTED, f"{what} was asked for"
        case e.Resolved(verdict):
            return Code.RESOLVED, f"resolved by a person as {verdict.status}: {verdict.note}"
        case e.Sent():
            request = order.request(event.request)
            what = "the order" if request.kind == "new" else f"a {request.kind}"
            chained = f", naming {request.orig_cl_ord_id}" if request.orig_cl_ord_id else ""
            return "sent", f"sent {what} as {event.cl_ord_id}{chained}"
        case e.Resent():
            request = order.request(event.request)
            again = f"under the same ID (attempt {len(request.attempts)})"
            return "resent", f"resent {_name(request)} {again}, as {explain(event.why)}"
        case e.StatusRequested(is_control=True):
            return (
                "asked_control",
                f"to test the lookup, asked about filled order {event.cl_ord_id}",
            )
        case e.StatusRequested():
            return "asked", f"asked the venue about {event.cl_ord_id}"
        case e.Reported():
            return "reported", _tell_report(event, order).replace(COPY, "").replace(ALIAS, "")
        case e.Adopted():
            return Code.ADOPTED, f"adopted the order that the venue has as {event.cl_ord_id}"
        case e.FillRestated(_, _, lot):
            price = "" if lot.price is None else f" at {lot.price:f}"
            name = shown_id(lot.exec_id)
            return "fill_restated", f"by the venue's totals, fill {name} is {lot.qty:f}{price}"
        case e.LegFilled(leg, evidence):
            price = "" if leg.lot.price is None else f" at {leg.lot.price:f}"
            what = " ".join(filter(None, (leg.side, f"{leg.lot.qty:f}", leg.symbol)))
            text = f"leg fill {leg.lot.exec_id}: {what}{price}"
            return "leg_filled", _citing(text, evidence)
        case e.Renamed():
            text = f"a replace that this store did not send named the order {event.cl_ord_id}"
            return Code.NOT_OURS, _citing(text, event.evidence)
        case e.ReplaceReopened(_, index, why):
            text = f"{_name(order.request(index))} may not have been made: {explain(why)}"
            return why.code, text
        case e.StatusFound():
            return f"status_{event.trail.finding}", _tell_finding(event)
        case e.ControlAnswered(_, control, evidence):
            text = _CONTROL_RESULTS[control.result].format(control.cl_ord_id)
            return f"control_{control.result}", _citing(text, evidence)
        case e.LookupCaughtUp(evidence):
            return "caught_up", _citing("the lookup has shown a later state", evidence)
        case e.AttemptChanged():
            return _tell_attempt(event, order.request(event.request))
        case e.ResendBarred(index, why):
            return why.code, f"{_name(order.request(index))} will not be sent again: {explain(why)}"
        case e.LeftInDoubt(_, index, why) | e.MayHaveLeft(index, why):
            request = order.request(index)
            code, text = doubt_of(order, request) or (why.code, explain(why))
            return code, f"{_name(request)} stays in doubt: {text}"
        case e.Settled(_, index, outcome, Reason() as why):
            what, text = _name(order.request(index)), explain(why)
            if outcome == "rejected":
                return "rejected", _citing(f"the venue rejected {what}: {text}", why.evidence)
            return why.code, f"{what} was {outcome.replace('_', ' ')}: {text}"
        case e.StateChanged(_, Unconfirmed(doubt=Reason() as why)):
            return why.code, f"the order is in doubt: {explain(why)}. {_next_step(order)}"
        case e.StateChanged(_, Unconfirmed(why)):
            return why.code, f"the order needs confirming: {explain(why)}"
        case e.FillsDisputed(_, Dispute(why)):
            return why.code, f"the order is in doubt: {_disputed(order, why)}"
        case e.FillsDisputed():
            return "fills_agree", "the venue's total and its fills agree again"
        case e.Ended(_, Final(why=Reason() as why)):
            lead = "the order has expired: " if why.code is Code.LAPSED else ""
            return why.code, lead + explain(why)
        case e.Noted(_, why):
            return why.code, explain(why)
    raise TypeError(f"{event} has no words")


def _name(request: Request) -> str:
    if request.kind == "new":
        return "the order"
    return f"the {request.kind} {request.cl_ord_id or (request.change and request.change.key)}"


def _tell_report(event: e.Reported, order: OrderRecord) -> str:
    exec_type, done = event.exec_type, event.execution
    lead: str = exec_type
    if exec_type is ExecType.UPDATE:
        lead = "the venue says"
    elif exec_type is ExecType.STATUS:
        lead = "the venue has the order"
    elif exec_type is ExecType.TRADE and done and done.qty is not None:
        price = "" if done.price is None else f" at {done.price:f}"
        lead = f"fill {done.exec_id} of {done.qty:f}{price}"
    elif done and done.ref_exec_id and exec_type not in RESTATEMENTS:
        lead = f"{exec_type} of {done.ref_exec_id}"
    totals = f"{order.fills.cum_qty:f} of {order.params.qty:f} filled"
    if event.is_current or not event.evidence.source:  # a 35=AE, for one, has no OrdStatus
        totals = f"{event.ord_status}, {totals}"
    words = f": {event.text}" if event.text else ""
    return _citing(f"{lead}: {totals}{words}", event.evidence)


def _tell_finding(event: e.StatusFound) -> str:
    trail, times = event.trail, "still" if event.trail.repeats else "so far"
    finding = "shows as rejected" if trail.finding is Finding.REJECTED else "does not know"
    text = _citing(f"the venue {times} {finding} {event.cl_ord_id}", event.evidence)
    is_traced = trail.finding is Finding.TRACED
    return f"{text}, but {explain(trail.detail)}" if is_traced and trail.detail else text


def _tell_attempt(event: e.AttemptChanged, request: Request) -> tuple[str, str]:
    name = _name(request)
    attempt = f"attempt {event.attempt + 1} of {name}"
    match event.state:
        case Absent(why):
            return why.code, f"{attempt} is absent: {explain(why)}"
        case Rejected(why):
            what = name if len(request.attempts) == 1 else attempt
            return "rejected", _citing(f"the venue rejected {what}: {explain(why)}", why.evidence)
        case InDoubt(proof=Reason() as proof):
            return proof.code, f"sequence proof for {name}: {explain(proof)}"
        case InDoubt(why):
            return why.code, f"{name} is in doubt: {explain(why)}"
    raise TypeError(f"{event} has no words")
