"""What each replayed order comes to, and the findings that only its whole story shows."""

from array import array
from collections.abc import Sequence
from decimal import Decimal
from functools import reduce
from math import inf
from sys import intern

from msgspec import Struct

from fixsafe.orders.model import EXACT, Status, plain
from fixsafe.replay.findings import ReplayFinding, duration
from fixsafe.replay.index import AMENDMENT_TYPES, NEW_TYPES, LogIndex
from fixsafe.replay.ordering import arrival
from fixsafe.replay.sessions import Flow, LoggedSession
from fixsafe.replay.spool import LogEntry
from fixsafe.replay.tracked import TrackedOrder, amount, is_another_day
from fixsafe.venues.choices import SIDES
from fixsafe.wire import tags

PATIENCE_SECONDS = 5.0  # the gateway's default ack_timeout
TIMEOUT_SECONDS_MIN = 1.0  # equal orders that are closer than this are a burst, and no retry
REPEATS_SHOWN_MAX = 10  # in a proof: of one venue order's fills, or of unanswered sendings
UNKNOWN = "unknown"  # the status of an order from before the log, of which no report came
_EXPLAINED = frozenset({Status.REJECTED, Status.CANCELED, Status.EXPIRED})


class BookedSummary(Struct, gc=False):
    """One of several venue orders under a ClOrdID."""

    order_id: str | None
    status: str
    filled_qty: str


class AnswerWait(Struct, gc=False):
    """How long the sender did not know what had become of an order."""

    until: float
    answer_ref: int | None  # if the answer is in the order's file
    was_left_unknown: bool
    was_pending: bool  # a Pending New came meanwhile


class ReplayedOrder(Struct, gc=False):
    """One order. A ClOrdID that was used for several has one of these for each."""

    cl_ord_id: str | None
    chain: tuple[str, ...]
    status: str
    filled_qty: str
    qty: str | None
    symbol: str | None
    side: str | None
    order_id: str | None
    reason: str | None
    session: LoggedSession | str  # a name, for an order that never left a gateway
    time: float
    source: int = 0
    line: int = 0
    sendings: int = 0
    key: str | None = None
    venue_orders: Sequence[BookedSummary] = ()
    refs: Sequence[int] = ()
    ref: int = 0  # of its first message
    may_stand: bool = False  # it has filled or is working, or nothing says that it has not
    wait: AnswerWait | None = None  # None if it was answered at once
    is_resend: bool = False  # even its first sending on this session says so
    open_requests: int = 0
    is_shown: bool = True
    findings: tuple[ReplayFinding, ...] = ()  # worst first

    @property
    def session_name(self) -> str:
        return self.session if isinstance(self.session, str) else self.session.name

    @property
    def needs_action(self) -> bool:
        return self.status == Status.IN_DOUBT or any(one.needs_action for one in self.findings)

    def is_called(self, name: str) -> bool:
        order_ids = (part.order_id for part in self.venue_orders)
        return name in (self.key, self.order_id, *self.chain, *order_ids)


class Decision(Struct, gc=False):
    """What a gateway last held about an order. `status` is None where reports alone say it."""

    key: str
    status: Status | None = None
    reason: str | None = None
    filled_qty: Decimal | None = None  # as a person gave it


class Decisions:
    def __init__(self) -> None:
        # By first ClOrdID, and with no flow if the order's messages were archived.
        self.sent: dict[tuple[Flow | None, str], Decision] = {}
        self.unsent: list[ReplayedOrder] = []  # by FIX
        self.relayed: dict[str | None, str] = {}  # keys, by the OrderID that a FIX client has


class OrderChecker:
    def __init__(self, index: LogIndex, decisions: Decisions) -> None:
        self._index = index
        self._findings = index.findings
        self._decisions = {
            (flow and index.flows[flow.number], name): decision
            for (flow, name), decision in decisions.sent.items()
        }

    def conclude(self, order: TrackedOrder, messages: list[LogEntry]) -> ReplayedOrder:
        first, name, decision = order.first, order.origin.cl_ord_id, None
        if self._decisions:
            decision = self._decisions.get((first.flow, name)) or self._decisions.get((None, name))
        self._examine(name, order, messages, decision)
        status, reason = self._outcome(order)
        filled_qty = order.filled_qty
        if decision and decision.status:
            status, reason = decision.status, decision.reason
            filled_qty = filled_qty if decision.filled_qty is None else decision.filled_qty
        booked = order.booked[-1] if order.booked else None
        qty = (booked and booked.qty) or order.origin.asks(tags.ORDER_QTY)
        get = first.message.values.get
        symbol = get(tags.SYMBOL) or get(tags.SECURITY_ID)
        row = ReplayedOrder(
            name or None,
            tuple(order.chain),
            status,
            intern(plain(filled_qty)),
            None if qty is None else intern(plain(qty)),
            symbol and intern(symbol),
            SIDES.get(get(tags.SIDE, ""), get(tags.SIDE)),
            booked.order_id if booked else None,
            reason,
            first.flow.session,
            first.at,
            first.source,
            first.line,
            len(order.sendings),
            decision.key if decision else None,
            (),
            array("Q", [logged.ref for logged in messages]),
            first.ref,
        )
        if len(order.booked) > 1:
            row.venue_orders = [
                BookedSummary(booked.order_id, booked.status, plain(booked.filled_qty))
                for booked in order.booked
            ]
        last = messages[-1]
        if len(order.chain) > 1 or order.open_resends or last.message.type in AMENDMENT_TYPES:
            for request in order.open_requests(last):
                self._note_open(row, request)
        row.is_resend = "Y" in (get(tags.POSS_RESEND), get(tags.POSS_DUP_FLAG))
        answer = order.acknowledgement or (order.refusal if status == Status.REJECTED else None)
        if answer or order.booked:
            row.may_stand = bool(filled_qty) or status == Status.OPEN
        else:
            is_unread = order.not_found or first.flow.was_asked_again(first.seq, first.time)
            row.may_stand = status == Status.IN_DOUBT and not is_unread
        answered = arrival(answer) if answer else inf
        if answered - first.at >= TIMEOUT_SECONDS_MIN or order.was_left_unknown:
            answer_ref = answer.ref if answer and answer.source == first.source else None
            row.wait = AnswerWait(answered, answer_ref, order.was_left_unknown, order.was_pending)
        return row

    def _note_open(self, row: ReplayedOrder, request: LogEntry) -> None:
        msg_type = request.message.type
        what = "resend" if msg_type in NEW_TYPES else "cancel" if msg_type == "F" else "replace"
        row.open_requests += 1
        row.reason = row.reason or f"the log does not show the outcome of its {what}"
        if request.flow.would_show_answer(request.time, PATIENCE_SECONDS):
            text = (
                f"The venue neither accepted nor refused the {what} of order {row.cl_ord_id} "
                "before the log ends. It may have taken effect: ask for the order's status."
            )
            self._findings.add("unanswered_request", request, text, orders=(row.ref,))

    def _outcome(self, order: TrackedOrder) -> tuple[str, str | None]:
        if status := order.overall_status:
            said = order.remark or order.refusal
            has_reason = said and status in _EXPLAINED
            return status, self._index.secrets.text(said.message) if said and has_reason else None
        if not order.sendings:
            return UNKNOWN, "the log has neither the order nor a report of it"
        last = order.sendings[-1]
        if last.flow.was_asked_again(last.seq, last.time):
            return Status.IN_DOUBT, "the venue asked again for its number, and it was not resent"
        if order.hint:
            return Status.IN_DOUBT, order.hint
        if last.flow.would_show_answer(order.first.time, PATIENCE_SECONDS):
            return Status.IN_DOUBT, "the venue never answered"
        return Status.SENT, "the log does not show what the venue said next"

    def _examine(
        self, name: str, order: TrackedOrder, messages: list[LogEntry], decision: Decision | None
    ) -> None:
        if len(order.booked) > 1:
            self._flag_duplicate(name, order, messages)
        elif not order.booked and order.sendings and order.status is None:
            self._flag_unanswered(name, order, decision)
        for booked in order.booked:
            if booked.overfill:
                fill, limit = booked.overfill
                extra = plain(EXACT.subtract(booked.executed_qty, limit))
                text = (
                    f"Order {name} was for {plain(limit)}, and the venue filled "
                    f"{plain(booked.executed_qty)}: {extra} too many."
                )
                shown = [*order.sendings[:1], *filter(None, [booked.last_fill]), fill]
                self._findings.add(
                    "overfill",
                    fill,
                    text,
                    shown,
                    orders=(order.first.ref,),
                    group=fill.ref,
                    extra_qty=extra,
                )
        if order.first.ref in self._index.fallen:
            self._flag_fallen(name, order.first)

    def _flag_duplicate(self, name: str, order: TrackedOrder, messages: list[LogEntry]) -> None:
        booked = [one for one in order.booked if one.filled_qty or one.end is not Status.REJECTED]
        if len(booked) < 2:
            return
        text = f"Order {name} became {len(booked)} orders at the venue"
        text += f" ({', '.join(one.order_id or '?' for one in booked)})."
        extra = None
        if wanted := booked[0].qty:
            extra = plain(reduce(EXACT.add, (one.qty or wanted for one in booked[1:])))
            text += f" Extra quantity: {extra}. Filled: {plain(order.filled_qty)}."
        if working := [one.order_id or "?" for one in booked if not one.end]:
            text += f" Still working: {', '.join(working)}."
        fills: dict[str | None, list[LogEntry]] = {}
        for logged in messages:
            if logged.message.type == "8" and amount(logged, tags.LAST_QTY):
                fills.setdefault(logged.message.get(tags.ORDER_ID), []).append(logged)
        proof = {one.ref for one in (*order.sendings, *(one.first for one in booked))}
        proof.update(one.ref for own in fills.values() for one in _ends(own))
        self._findings.add(
            "duplicate_order",
            booked[1].first,
            text,
            [logged for logged in messages if logged.ref in proof],
            orders=(order.first.ref,),
            left_out=sum(one.ref not in proof for own in fills.values() for one in own),
            extra_qty=extra,
        )

    def _flag_unanswered(self, name: str, order: TrackedOrder, decision: Decision | None) -> None:
        first, last = order.sendings[0], order.sendings[-1]
        if decision:
            is_open_question = decision.status is Status.IN_DOUBT
        else:
            is_open_question = not (order.hint or last.flow.was_asked_again(last.seq, last.time))
        since = last if order.hint or last.message.get(tags.POSS_RESEND) == "Y" else first
        if is_open_question and first.flow.would_show_answer(since.time, PATIENCE_SECONDS):
            flow = first.flow
            waited = max(flow.last_time, flow.own_time(flow.reverse.last_time)) - first.time
            text = (
                f"Order {name} has no report in the {duration(waited)} until the log ends. It may "
                "be working or filled: ask the venue before you send it again."
            )
            shown, orders = _ends(order.sendings), (order.first.ref,)
            left_out = len(order.sendings) - len(shown)
            self._findings.add(
                "unanswered_order", first, text, shown, orders=orders, left_out=left_out
            )

    def _flag_fallen(self, name: str, logged: LogEntry) -> None:
        before = self._index.spool.get(self._index.fallen[logged.ref])
        is_new = logged.message.get(tags.POSS_DUP_FLAG) != "Y" and before.time <= logged.time
        if is_new and before.source == logged.source and not is_another_day(before, logged):
            text = (
                f"ClOrdID {name} is lower than {before.message.get(tags.CL_ORD_ID)} before it. "
                "Some venues refuse that, and a counter that fell back will repeat IDs."
            )
            self._findings.add("cl_ord_id_not_increasing", logged, text, [before, logged])


def _ends(repeats: list[LogEntry]) -> list[LogEntry]:
    half = REPEATS_SHOWN_MAX // 2
    return repeats if len(repeats) <= REPEATS_SHOWN_MAX else [*repeats[:half], *repeats[-half:]]
