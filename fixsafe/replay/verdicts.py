"""What each replayed order comes to, and the findings that only its whole story shows."""

from array import array
from collections.abc import Sequence
from functools import reduce
from sys import intern

from msgspec import Struct

from fixsafe.orders.numbers import EXACT, ZERO, plain
from fixsafe.orders.order import Status
from fixsafe.replay.findings import Findings, duration
from fixsafe.replay.index import Index
from fixsafe.replay.journal import Decision, Decisions
from fixsafe.replay.placement import Placement, is_another_day
from fixsafe.replay.sessions import Session
from fixsafe.replay.spool import Logged
from fixsafe.venues.reading import SIDES
from fixsafe.wire import tags

PATIENCE_SECONDS = 5.0  # the gateway's default ack_timeout
UNKNOWN = "unknown"  # the status of an order from before the log, of which no report came
_EXPLAINED = frozenset({Status.REJECTED, Status.CANCELED, Status.EXPIRED})


class Part(Struct, gc=False):
    """One of several venue orders under a ClOrdID."""

    order_id: str | None
    status: str
    filled_qty: str


class Order(Struct, gc=False):
    """One first ClOrdID. If it was used for several orders, this describes the latest."""

    cl_ord_id: str | None
    chain: tuple[str, ...]
    status: str
    filled_qty: str
    qty: str | None
    symbol: str | None
    side: str | None
    order_id: str | None
    reason: str | None
    session: Session | str  # a name, for an order that never left a gateway
    time: float
    source: int = 0
    line: int = 0
    sendings: int = 0
    key: str | None = None
    venue_orders: Sequence[Part] = ()
    refs: Sequence[int] = ()

    @property
    def identity(self) -> tuple[Session | str, str]:
        """What a finding knows it by."""
        return self.session, self.cl_ord_id or ""

    def is_called(self, name: str) -> bool:
        order_ids = (part.order_id for part in self.venue_orders)
        return name in (self.key, self.order_id, *self.chain, *order_ids)


class Judge:
    def __init__(self, index: Index, findings: Findings, decisions: Decisions) -> None:
        self._index = index
        self._findings = findings
        self._decisions = decisions.sent

    def conclude(self, name: str, uses: list[Placement], thread: list[Logged]) -> Order:
        first = uses[0].first
        decision = self._decisions.get((first.flow, name)) or self._decisions.get((None, name))
        for use in uses:
            self._examine(name, use, decision)
        order = uses[0] if len(uses) == 1 else _main_use(uses)
        status, reason = self._outcome(order)
        filled_qty = order.filled_qty
        if decision and decision.status:
            status, reason = decision.status, decision.reason
            filled_qty = filled_qty if decision.filled_qty is None else decision.filled_qty
        booked = order.booked[-1] if order.booked else None
        qty = (booked and booked.qty) or order.origin.asks(tags.ORDER_QTY)
        get = order.first.message.values.get
        symbol = get(tags.SYMBOL) or get(tags.SECURITY_ID)
        row = Order(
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
            order.first.at,
            order.first.source,
            order.first.line,
            len(order.sendings),
            decision.key if decision else None,
            refs=array("Q", [logged.ref for logged in thread]),
        )
        if len(uses) > 1 or len(order.booked) > 1:
            row.sendings = sum(len(use.sendings) for use in uses)
            row.chain = tuple({link: None for use in uses for link in use.chain})
            row.venue_orders = [
                Part(booked.order_id, booked.status, plain(booked.filled_qty))
                for use in uses
                for booked in use.booked
            ]
        return row

    def _outcome(self, order: Placement) -> tuple[str, str | None]:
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

    def _examine(self, name: str, order: Placement, decision: Decision | None) -> None:
        if len(order.booked) > 1:
            self._flag_duplicate(name, order)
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
                    "overfill", fill, text, shown, cl_ord_id=name, group=fill.ref, extra_qty=extra
                )
        if order.first.ref in self._index.fallen:
            self._flag_fallen(name, order.first)

    def _flag_duplicate(self, name: str, order: Placement) -> None:
        booked = [one for one in order.booked if one.filled_qty or one.end is not Status.REJECTED]
        if len(booked) < 2:
            return
        text = f"Order {name} became {len(booked)} orders at the venue"
        text += f" ({', '.join(one.order_id or '?' for one in booked[:5])})."
        extra = None
        if wanted := booked[0].qty:
            extra = plain(reduce(EXACT.add, (one.qty or wanted for one in booked[1:])))
            text += f" Extra quantity: {extra}. Filled: {plain(order.filled_qty)}."
        if working := [one.order_id or "?" for one in booked if not one.end]:
            text += f" Still working: {', '.join(working[:5])}."
        shown = sorted([*order.sendings, *(one.first for one in booked)], key=lambda one: one.at)
        second = booked[1].first
        self._findings.add(
            "duplicate_order",
            second,
            text,
            shown,
            cl_ord_id=name,
            group=second.ref,
            extra_qty=extra,
        )

    def _flag_unanswered(self, name: str, order: Placement, decision: Decision | None) -> None:
        first, last = order.sendings[0], order.sendings[-1]
        if decision:
            is_open_question = decision.status is Status.IN_DOUBT
        else:
            is_open_question = not (order.hint or last.flow.was_asked_again(last.seq, last.time))
        since = last if order.hint or last.message.get(tags.POSS_RESEND) == "Y" else first
        if is_open_question and first.flow.would_show_answer(since.time, PATIENCE_SECONDS):
            flow = first.flow
            waited = max(flow.last_time, flow.reverse.last_time - flow.lead) - first.time
            text = (
                f"Order {name} has no report in the {duration(waited)} until the log ends. It may "
                "be working or filled: ask the venue before you send it again."
            )
            self._findings.add("unanswered_order", first, text, order.sendings, cl_ord_id=name)

    def _flag_fallen(self, name: str, logged: Logged) -> None:
        before = self._index.spool.get(self._index.fallen[logged.ref])
        is_new = logged.message.get(tags.POSS_DUP_FLAG) != "Y" and before.time <= logged.time
        if is_new and before.source == logged.source and not is_another_day(before, logged):
            text = (
                f"ClOrdID {name} is lower than {before.message.get(tags.CL_ORD_ID)} before it. "
                "Some venues refuse that, and a counter that fell back will repeat IDs."
            )
            self._findings.add("cl_ord_id_not_increasing", logged, text, [before, logged])


def without_messages(decision: Decision) -> Order:
    return Order(
        decision.cl_ord_id,
        (decision.cl_ord_id,) if decision.cl_ord_id else (),
        decision.status or UNKNOWN,
        plain(decision.filled_qty or ZERO),
        plain(decision.qty),
        decision.symbol,
        decision.side,
        decision.order_id,
        decision.reason,
        decision.session,
        decision.at,
        key=decision.key,
    )


def _main_use(uses: list[Placement]) -> Placement:
    """The latest, unless the venue refused it and has one of the same day."""
    for use in reversed(uses):
        if is_another_day(use.first, uses[-1].first):
            break
        if use.status is not Status.REJECTED:
            return use
    return uses[-1]
