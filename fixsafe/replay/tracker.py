"""The second pass: replays one chain's messages. It takes whatever a log holds."""

from fixsafe.orders.model import (
    FINAL,
    PENDING,
    REVISIONS,
    ExecutionReport,
    OrdStatus,
    Status,
    read_number,
)
from fixsafe.replay.findings import Findings, duration
from fixsafe.replay.index import NEW_TYPES, REQUEST_TYPES
from fixsafe.replay.ordering import had_seen
from fixsafe.replay.spool import LogEntry
from fixsafe.replay.tracked import ChainEntry, TrackedOrder, are_days_apart, is_another_day
from fixsafe.venues.profile import Answers, fits
from fixsafe.venues.reading import (
    Meaning,
    UnreadableReport,
    classify,
    is_leg_report,
    is_status_reply,
    read_report,
    says_no,
    shows_rejected_order,
)
from fixsafe.wire import tags
from fixsafe.wire.message import Message
from fixsafe.wire.timestamps import parse_utc

STALE_SECONDS = 30.0  # the gateway's default max_age
_USES_SEARCHED_MAX = 4
_NO_ANSWERS = (Meaning.REJECT, Meaning.OUTCOME_UNKNOWN)


def _is_of_amendment(message: Message) -> bool:
    name = message.get(tags.CL_ORD_ID) or message.get(tags.BUSINESS_REJECT_REF_ID) or ""
    is_typed = message.type == "9" or message.get(tags.REF_MSG_TYPE) in ("F", "G")
    return is_typed or message.get(tags.ORIG_CL_ORD_ID, name) != name


class Tracker:
    def __init__(self, answers: Answers, findings: Findings) -> None:
        self._answers = answers
        self._findings = findings
        self._uses: dict[str, list[TrackedOrder]] = {}  # by first ClOrdID
        self._named: dict[str, TrackedOrder] = {}  # by any ClOrdID: its latest use

    def replay(self, chain: list[LogEntry]) -> tuple[list[TrackedOrder], list[TrackedOrder]]:
        """The chain's orders, and for each message the order that it is about."""
        self._uses, self._named = {}, {}
        owners = []
        for logged in chain:
            msg_type = logged.message.type
            if msg_type not in REQUEST_TYPES:
                order = self._on_answer(logged)
            elif msg_type in NEW_TYPES:
                order = self._on_new(logged)
            elif msg_type == "H":
                order = self._find(logged)
                order.was_asked_about = True
                order.open_questions += 1
            else:
                order = self._find(logged)
                self._on_amendment(order, logged)
            owners.append(order)
        return [use for uses in self._uses.values() for use in uses], owners

    def _begin(self, name: str, logged: LogEntry, is_sent: bool) -> TrackedOrder:
        order = self._named[name] = TrackedOrder.begin(name, logged, is_sent)
        self._uses.setdefault(name, []).append(order)
        return order

    def _find(self, logged: LogEntry) -> TrackedOrder:
        """The order that a message is about. One from before the log begins is made up here."""
        get = logged.message.values.get
        name = get(tags.CL_ORD_ID) or get(tags.BUSINESS_REJECT_REF_ID) or ""
        earlier_name = get(tags.ORIG_CL_ORD_ID)
        order = self._named.get(name)
        if earlier_name and (earlier := self._named.get(earlier_name)):
            is_request = logged.message.type in REQUEST_TYPES
            return earlier if is_request or not order or name in earlier.chain else order
        if order:
            return order
        if not earlier_name and (order_id := get(tags.ORDER_ID)):
            for uses in reversed(self._uses.values()):
                if order_id in uses[-1].by_order_id:
                    return uses[-1]
        return self._begin(earlier_name or name, logged, is_sent=False)

    def _flag(self, kind: str, order: TrackedOrder, text: str, *evidence: LogEntry) -> None:
        self._findings.add(kind, evidence[-1], text, evidence, orders=(order.first.ref,))

    # Requests

    def _on_new(self, logged: LogEntry) -> TrackedOrder:
        name = logged.message.values.get(tags.CL_ORD_ID, "")
        order = self._named.get(name)
        if order is None:
            order = self._begin(name, logged, is_sent=True)
        elif name == order.origin.cl_ord_id and _is_same_order(order, logged):
            self._on_resend(order, logged)
        else:
            earlier, order = order, self._begin(name, logged, is_sent=True)
            self._flag_reuse(name, earlier, order, logged)
        if tags.POSS_DUP_FLAG in logged.message.values or len(order.sendings) > 1:
            self._flag_if_stale(order, logged)
        return order

    def _on_resend(self, order: TrackedOrder, logged: LogEntry) -> None:
        name, get = order.origin.cl_ord_id, logged.message.get
        last = order.sendings[-1] if order.sendings else None
        order.sendings.append(logged)
        if last is None or (get(tags.POSS_DUP_FLAG) == "Y" and _repeats_number(order, logged)):
            order.origin.request = order.origin.request or logged
            order.unsettled = order.unsettled or int(order.refusal is None)
            order.open_resends += bool(order.booked) and get(tags.POSS_DUP_FLAG) != "Y"
        else:
            was_unread = last.flow.was_asked_again(last.seq, last.time, logged.time)
            order.unsettled += not (order.unsettled and (was_unread or order.not_found))
            was_asked = order.was_asked_about or last.flow.asked_mass_status(last.time, logged.time)
            order.open_resends += bool(order.booked) or not (was_asked or was_unread)
            if not (was_asked or was_unread):
                text = (
                    f"Order {name} went again after {duration(logged.time - last.time)}, with no "
                    "status request between. If the venue had it already, that can double it."
                )
                self._flag("blind_resend", order, text, last, logged)
            if order.booked and "Y" not in (get(tags.POSS_RESEND), get(tags.POSS_DUP_FLAG)):
                text = f"ClOrdID {name} went as a new order after the venue had booked it."
                self._flag("cl_ord_id_reused", order, text, order.booked[0].first, logged)
        order.was_asked_about = order.not_found = False

    def _flag_if_stale(self, order: TrackedOrder, logged: LogEntry) -> None:
        get = logged.message.get
        if get(tags.POSS_DUP_FLAG) != "Y":
            return
        age = logged.time - (parse_utc(get(tags.ORIG_SENDING_TIME) or "") or order.first.time)
        if age > STALE_SECONDS:
            text = (
                f"Order {order.origin.cl_ord_id} was replayed (43=Y) when it was {duration(age)} "
                "old. A venue that had not read it takes it as new, at today's market."
            )
            evidence = [logged] if order.first is logged else [order.first, logged]
            self._flag("stale_replay", order, text, *evidence)

    def _flag_reuse(
        self, name: str, earlier: TrackedOrder, order: TrackedOrder, logged: LogEntry
    ) -> None:
        first = earlier.chain[name].request or earlier.first
        if not is_another_day(first, logged) or (earlier.lasts and earlier.status not in FINAL):
            text = f"ClOrdID {name} was used again for another request, so answers can be mixed up."
            refs = (order.first.ref, earlier.first.ref)[: 1 if order is earlier else 2]
            self._findings.add("cl_ord_id_reused", logged, text, [first, logged], orders=refs)

    def _on_amendment(self, order: TrackedOrder, logged: LogEntry) -> None:
        get = logged.message.values.get
        name, is_cancel = get(tags.CL_ORD_ID, ""), logged.message.type == "F"
        link = order.chain.get(name)
        if link and link.kind != "new" and link.outcome != "rejected":
            link.request, link.was_resent = link.request or logged, True
            return
        if link and "Y" in (get(tags.POSS_DUP_FLAG), get(tags.POSS_RESEND)):
            return
        if named := order.chain.get(get(tags.ORIG_CL_ORD_ID, "")):
            self._flag_if_ended(order, named, logged)
        if name in self._named and name != get(tags.ORIG_CL_ORD_ID):
            self._flag_reuse(name, self._named[name], order, logged)
        if link is None or link.kind != "new":
            link = self._extend(order, name, is_cancel, logged)
        if not is_cancel and link.kind == "replace":
            order.replaces[name] = link

    def _flag_if_ended(self, order: TrackedOrder, named: ChainEntry, logged: LogEntry) -> None:
        if named.ended_by:
            ended_by = named.ended_by
            fate = "rejected" if named.outcome == "rejected" else "replaced"
            effect = f"The order goes by {order.current.cl_ord_id}, so the request can miss it."
        elif order.overall_status is Status.REJECTED and (refusal := order.remark or order.refusal):
            ended_by, fate, effect = refusal, "rejected", "The sender may take the order for live."
        else:
            return
        if had_seen(logged, ended_by):
            request = "cancel" if logged.message.type == "F" else "replace"
            text = (
                f"The {request} {logged.message.get(tags.CL_ORD_ID) or ''} names {named.cl_ord_id} "
                f"in OrigClOrdID (41), which the venue had {fate}. {effect}"
            )
            self._flag("broken_chain", order, text, ended_by, logged)

    def _extend(
        self, order: TrackedOrder, name: str, is_cancel: bool, sent: LogEntry | None
    ) -> ChainEntry:
        link = ChainEntry(name, "cancel" if is_cancel else "replace", len(order.chain), sent)
        order.chain[name], self._named[name] = link, order
        return link

    # Answers

    def _on_answer(self, logged: LogEntry) -> TrackedOrder:
        order, message, report = self._find(logged), logged.message, None
        if message.type == "8":
            if is_leg_report(message):
                return order
            try:
                report = read_report(message)
            except UnreadableReport as problem:
                order.hint = f"its report could not be read: {problem}"
                return order
        answers, is_reply = self._answers, is_status_reply(message, report)
        if report and not says_no(message, report, answers):
            if is_reply:
                order.open_questions -= order.open_questions > 0
                if report.ord_status not in PENDING:
                    order.open_resends, order.links_stated = 0, len(order.chain)
            elif order.open_resends and order.acknowledgement:
                # A second New answers a resend. A fill would have come anyway.
                is_new = message.get(tags.EXEC_TYPE) == "0"
                order.open_resends -= is_new and message.get(tags.POSS_DUP_FLAG) != "Y"
            return self._apply(order, report, logged)
        name = message.get(tags.CL_ORD_ID) or message.get(tags.BUSINESS_REJECT_REF_ID) or ""
        link = order.chain.get(name)
        is_of_amendment = _is_of_amendment(message) or bool(link and link.kind != "new")
        may_be_asked = order.open_questions > 0 and not is_of_amendment
        meaning = classify(
            message, report, answers, names_question=False, may_be_asked=may_be_asked
        )
        order.open_questions -= meaning not in _NO_ANSWERS and order.open_questions > 0
        if meaning is Meaning.AMBIGUOUS and shows_rejected_order(message, report, answers):
            meaning = Meaning.REJECT  # a log has no second reply to wait for
        is_duplicate = fits(answers.duplicate, message.values)
        if meaning is Meaning.NOT_FOUND and not (is_of_amendment and not is_reply):
            order.not_found = True
            order.hint = "the venue did not find it, but its lookup may not see closed orders"
        elif meaning is Meaning.OUTCOME_UNKNOWN or (meaning is Meaning.AMBIGUOUS and not is_reply):
            order.was_left_unknown = True
            order.hint = "the venue's answer leaves the outcome unknown"
        elif meaning not in (Meaning.REJECT, Meaning.NOT_FOUND):
            pass  # only a status request has failed
        elif is_of_amendment:
            self._refuse_amendment(order, name, logged, is_duplicate)
        else:
            self._refuse_order(order, logged, report, is_duplicate)
        return order

    def _apply(
        self, order: TrackedOrder, report: ExecutionReport, logged: LogEntry
    ) -> TrackedOrder:
        name = report.cl_ord_id
        is_known = order.sendings and (report.order_id in order.by_order_id or not order.booked)
        if name in self._uses and not (is_known and len(self._uses[name]) == 1):
            order = self._use_meant(name, order, report, logged)
        link = order.chain.get(name) if name else order.current
        if link is None:
            is_cancel = report.ord_status in (OrdStatus.CANCELED, OrdStatus.PENDING_CANCEL)
            link = self._extend(order, name or "", is_cancel, None)
        order.apply(report, logged, link)
        return order

    def _use_meant(
        self, name: str, order: TrackedOrder, report: ExecutionReport, logged: LogEntry
    ) -> TrackedOrder:
        """Which of the orders that have had this ClOrdID a report is about."""
        if report.order_id in order.by_order_id and order.sendings:
            return order
        is_late = report.exec_type in REVISIONS or logged.message.get(tags.POSS_DUP_FLAG) == "Y"
        uses = [use for use in self._uses[name][-_USES_SEARCHED_MAX:] if use is not order]
        for use in reversed(uses):
            booked = use.by_order_id.get(report.order_id or "")
            is_live = (
                booked and not booked.end and (use.lasts or not is_another_day(use.first, logged))
            )
            may_be_old = is_late or report.poss_resend
            if booked and (may_be_old or (is_live and not _differs(use, logged))):
                return use
        for use in uses:
            is_waiting = use.sendings and use.status is None and not _differs(use, logged)
            if is_waiting and not is_another_day(use.first, logged):
                return use
        if not _differs(order, logged):
            is_over = order.status in FINAL or not (order.lasts or order.sendings)
            is_ack = logged.message.get(tags.EXEC_TYPE) in ("0", "A") and not is_late
            is_new = report.order_id not in order.by_order_id or is_ack
            last_sent = order.sendings[-1] if order.sendings else order.first
            if not (is_over and is_new and is_another_day(last_sent, logged)):
                return order
        elif fitting := [use for use in uses if not _differs(use, logged)]:
            return fitting[-1]
        elif order.sendings or report.order_id in order.by_order_id:
            return order  # the venue spells the symbol in its own way
        return self._begin(name, logged, is_sent=False)

    def _refuse_amendment(
        self, order: TrackedOrder, name: str, logged: LogEntry, is_duplicate: bool
    ) -> None:
        is_cancel = logged.message.get(tags.CXL_REJ_RESPONSE_TO) != "2"
        link = order.chain.get(name) or self._extend(order, name, is_cancel, None)
        if link.kind == "new" or link.outcome:  # the venue names the order, not the request
            link = next(reversed(order.chain.values())) if link is order.current else link
        order.hint = order.hint or "the venue answered only a later request about it"
        if link.kind == "new" or link.outcome:
            return
        if not (link.was_resent and is_duplicate):
            link.outcome, link.ended_by = "rejected", logged
            order.replaces.pop(link.cl_ord_id, None)

    def _refuse_order(
        self,
        order: TrackedOrder,
        logged: LogEntry,
        report: ExecutionReport | None,
        is_duplicate: bool,
    ) -> None:
        is_resent = len(order.sendings) > 1
        order.open_resends -= order.open_resends > 0
        if report and report.ord_status is not OrdStatus.REJECTED:
            # A duplicate reject describes the first order, which lives on.
            earlier = self._uses[order.origin.cl_ord_id][-2:][0]
            meant = order if order.booked or is_resent else earlier
            if meant.booked and report.order_id not in meant.by_order_id:
                report.order_id = None
            meant.apply(report, logged, meant.origin)
            if meant is order:
                return
        if is_duplicate and (is_resent or order.booked):
            order.hint = "the venue refused a resend as a duplicate, so it has the first"
        elif not order.booked:
            order.unsettled -= 1
            order.refusal = logged
            order.hint = "one sending was refused, but another may stand"
            order.origin.outcome = None if order.unsettled > 0 else "rejected"
        elif report and (report.order_id in order.by_order_id or not is_resent):
            booked = order.by_order_id.get(report.order_id or "") or order.booked[-1]
            if not booked.end:
                booked.end, order.remark = Status.REJECTED, logged


def _is_same_order(order: TrackedOrder, logged: LogEntry) -> bool:
    """Whether a new order under a known ClOrdID repeats that order, or is a different one."""
    get, get_first = logged.message.get, order.first.message.get
    is_flagged = "Y" in (get(tags.POSS_DUP_FLAG), get(tags.POSS_RESEND))
    if not order.sendings:
        return is_flagged or not (order.booked and is_another_day(order.first, logged))
    if logged.flow is not order.first.flow or _differs(order, logged):
        return False
    if get(tags.POSS_DUP_FLAG) == "Y" and _repeats_number(order, logged):
        return True
    status = order.status
    same_terms = all(
        read_number(get(tag) or "") == read_number(get_first(tag) or "")
        for tag in (tags.ORDER_QTY, tags.PRICE)
    )
    if (status is Status.REJECTED and len(order.booked) < 2) or (status and not same_terms):
        return False
    if is_flagged and not _was_made_on_another_day(order, logged):
        return True
    if is_another_day(order.first, logged):
        return same_terms and order.lasts and status not in FINAL
    return status not in FINAL or len(order.booked) > 1 or bool(order.filled_qty)


def _was_made_on_another_day(order: TrackedOrder, logged: LogEntry) -> bool:
    """An order that was queued while the link was down is first seen as a resend."""
    made = parse_utc(logged.message.get(tags.ORIG_SENDING_TIME) or "")
    return made is not None and are_days_apart(order.first.time, made)


def _repeats_number(order: TrackedOrder, logged: LogEntry) -> bool:
    earlier = (one for one in order.sendings[-100:] if one is not logged)
    epoch = logged.flow.epoch
    return any(one.seq == logged.seq and epoch(one.time) == epoch(logged.time) for one in earlier)


def _firm(logged: LogEntry) -> str | None:
    """Whose order it is, behind a hub. Each firm has its own ClOrdIDs."""
    is_request = logged.message.type in REQUEST_TYPES
    return logged.message.get(tags.ON_BEHALF_OF_COMP_ID if is_request else tags.DELIVER_TO_COMP_ID)


def _differs(order: TrackedOrder, logged: LogEntry) -> bool:
    """Whether a message is plainly about another instrument, side or firm."""
    firm, first_firm = _firm(logged), _firm(order.first)
    if firm and first_firm and firm != first_firm:
        return True
    first, values = order.first.message.values, logged.message.values
    return any(
        tag in first and tag in values and first[tag] != values[tag]
        for tag in (tags.SYMBOL, tags.SIDE)
    )
