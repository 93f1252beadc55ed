"""What a client hears of its orders: the difference between each order and its `Relay`.

So it makes no difference which venue, which message or whose request has changed the order.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from fixsafe.acceptor import writing as w
from fixsafe.acceptor.ids import ClientIds
from fixsafe.acceptor.passthrough import Passthrough
from fixsafe.acceptor.steps import cuts
from fixsafe.acceptor.trades import TradeNews, TradeUpdates, exec_id_of
from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders.apply import apply
from fixsafe.orders.booked import add_fees
from fixsafe.orders.manager import OrderManager
from fixsafe.orders.model import ADJUSTMENTS, LIVE, ExecType, OrdStatus, Status
from fixsafe.orders.reasons import Evidence
from fixsafe.orders.relay import OpenRequest, Relay, name_of
from fixsafe.orders.sightings import shown_id
from fixsafe.orders.state import CancelFailed, Final, OrderRecord, Unacknowledged, Working
from fixsafe.orders.text import explain, reason_of
from fixsafe.store.records import ClientRecord, MessageLog
from fixsafe.store.snapshot import Snapshot
from fixsafe.wire import tags
from fixsafe.wire.message import Field, split

SECONDARY_ORDER_ID, _SECONDARY_EXEC_ID = 198, 527
# Of CxlRejReason (102). The venue's others would be about our ClOrdIDs, and not the client's.
_PASSED_REASONS = frozenset({w.TOO_LATE, w.ALREADY_PENDING, "7", "8", "18"})
_BROKER_OPTION = "378=4\x01"  # ExecRestatementReason
_ENDS = {
    Status.FILLED: w.FILLED,
    Status.CANCELED: w.CANCELED,
    Status.EXPIRED: w.EXPIRED,
    Status.REJECTED: w.REJECTED,
    Status.NOT_PLACED: w.REJECTED,
}
_INFERRED = "inferred from the venue's total; its price is corrected if the fills differ"
_MAY_REPEAT = (
    "inferred from the venue's total after the gateway's store was put back. It may repeat trades "
    "that you have: book only what they lack of CumQty (14)"
)
_REVISION = object()  # among a step's sources, which have at most one
_SENT, _IN_DOUBT, _FILLED = Status.SENT, Status.IN_DOUBT, Status.FILLED


class Reporter(NamedTuple):
    """One client's."""

    writer: w.ReportWriter
    passthrough: Passthrough
    ids: ClientIds
    record: ClientRecord
    manager: OrderManager
    log: MessageLog
    store: Snapshot
    venue_encoding: str
    has_secondary_exec_id: bool

    def begin(
        self, order: OrderRecord, client: str, cl_ord_id: str, echo: str, now: Instant
    ) -> None:
        """Pending New: the order is on disk by the time that the client reads this."""
        params, order_id = order.params, f"{order.created_at:.0f}-{order.number}"
        terms = params.qty, params.price, params.stop_price
        relay = Relay(client, cl_ord_id, order_id, echo, w.PENDING_NEW, *terms)
        self.writer.report(relay, w.PENDING_NEW, now.utc)
        self.manager.accounts[order.session].relay(order, e.Relayed(relay), now)

    def add_request(self, order: OrderRecord, request: OpenRequest, now: Instant) -> None:
        assert order.relay
        relay = replace(order.relay, requests=(*order.relay.requests, request))
        self.manager.accounts[order.session].relay(order, e.Relayed(relay), now)

    def catch_up(self, order: OrderRecord, now: Instant) -> None:
        """For an order in memory, at any point of a turn."""
        before = order.relay
        assert before
        if order.status is _SENT and not before.requests and before.ord_status == w.PENDING_NEW:
            return
        change = self.manager.accounts[order.session].changes.get(order.number)
        events = change.events if change else []
        told = len(events)
        while told and type(events[told - 1]) is not e.Relayed:
            told -= 1
        untold, start = events[told:], 0
        if len(untold) > 1 and (ends := cuts(untold)):
            then = self.store.order(order.number)  # as it was before this turn
            for event in events[:told]:
                apply(then, event, now)
            for start, end in pairwise([0, *ends]):
                for event in untold[start:end]:
                    apply(then, event, now)
                self._tell(order, then, untold[start:end], now)
            start = ends[-1]
        self._tell(order, order, untold[start:], now)

    def _tell(
        self, order: OrderRecord, then: OrderRecord, events: list[e.OrderEvent], now: Instant
    ) -> None:
        """`then` is the order as these events left it."""
        before = order.relay
        assert before
        event = _Update(self, then, replace(before), events, now).make()
        if event.trades or event.relay != before:
            self.manager.accounts[order.session].relay(order, event, now)
            then.relayed_trades = order.relayed_trades

    def may_have_forgotten(self, created_at: float) -> bool:
        """Some or all of an order that was placed then."""
        return self.manager.state.is_behind or created_at <= self.record.behind_until

    def venues_message(self, evidence: Evidence | None, msg_type: str) -> bytes | None:
        if evidence is None or evidence.label != msg_type:
            return None
        return self.log.find(evidence.position) or self.store.message(evidence.position)


class _Update:
    def __init__(
        self,
        reporter: Reporter,
        order: OrderRecord,
        relay: Relay,
        events: list[e.OrderEvent],
        now: Instant,
    ) -> None:
        self._reporter, self._writer = reporter, reporter.writer
        self._order, self._relay, self._utc = order, relay, now.utc
        self._sources, self._terms_before = dict(_sources(events)), _terms(relay)
        self._events, self._fees_told = events, relay.fees

    def make(self) -> e.Relayed:
        """In the order in which a venue would send them."""
        order, relay, trades = self._order, self._relay, None
        if relay.ord_status == w.PENDING_NEW and self._is_acknowledged():
            relay.ord_status, relay.doubt = w.NEW, None
            exec_id = f"{relay.order_id}-0" if order.is_acknowledged else None  # outlasts a restore
            self._report(w.NEW, self._sources.get(OrdStatus.WORKING), exec_id=exec_id)
        self._mind_terms()
        if order.filled_qty or relay.cum_qty or order.fills.lots:
            revision = self._sources.get(_REVISION)
            updates = TradeUpdates(order, relay, revision.execution if revision else None)
            for news in updates:
                self._trade(news)
            trades = updates.changed or None
        status = relay.ord_status
        self._mind_status()
        if order.booked.fees != relay.fees:
            self._mind_fees(is_on_end=status != relay.ord_status and relay.ord_status in w.ENDED)
        if order.dispute or relay.doubt:
            self._mind_dispute()
        if relay.requests:
            relay.requests = tuple(one for one in relay.requests if not self._is_refused(one))
        return e.Relayed(relay, trades)

    def _is_acknowledged(self) -> bool:
        order, state = self._order, self._order.state
        if type(state) is Working:
            return not state.is_pending_new or bool(order.filled_qty)
        return order.is_accepted and _ENDS.get(order.status) != w.REJECTED

    def _working_status(self) -> str:
        """Of a report that does not itself end the order, unless by its last fill."""
        order, relay = self._order, self._relay
        if order.end is _FILLED:
            if relay.cum_qty == order.filled_qty:
                return w.FILLED
        elif order.end and relay.ord_status in (w.CANCELED, w.EXPIRED):
            return relay.ord_status
        elif not order.end and relay.cum_qty >= relay.qty:  # a session that is behind its drop copy
            return w.FILLED
        return w.PARTIALLY_FILLED if relay.cum_qty else w.NEW

    def _report(
        self,
        exec_type: str,
        source: e.Reported | None,
        more: str = "",
        words: str | None = None,
        exec_id: str | None = None,
    ) -> None:
        evidence, said = (source.evidence, source.text) if source else (None, None)
        more += self._others(evidence, words or said, [])
        self._writer.report(self._relay, exec_type, self._utc, more, exec_id)

    def _others(self, evidence: Evidence | None, words: str | None, own: list[Field]) -> str:
        """Text, the venue's own IDs, and its other tags."""
        writer, reporter, others = self._writer, self._reporter, None
        if raw := reporter.venues_message(evidence, "8"):
            others = reporter.passthrough.of_report(raw, reporter.venue_encoding, self._relay.echo)
        if self._order.order_id:
            own.append((SECONDARY_ORDER_ID, self._order.order_id))
        if others:
            own = [field for field in own if field[0] not in dict(others)] + others
        return writer.text(words) + writer.fields(own)

    # Terms

    def _take_terms(self) -> bool:
        """Returns whether they are news to the client."""
        relay, params = self._relay, self._order.params
        self._terms_before = _terms(relay)
        relay.qty, relay.price, relay.stop_price = params.qty, params.price, params.stop_price
        return self._terms_before != _terms(relay)

    def _exec_id_of_terms(self) -> str | None:
        """The same after a restore, or its old CumQty (14) would pass for news.

        The terms before count too: a session that trails its drop copy brings a change again.
        """
        source = self._sources.get(ExecType.REPLACED) or self._sources.get(ExecType.RESTATED)
        if not (raw := self._reporter.venues_message(source.evidence if source else None, "8")):
            return None
        get = split(raw, encoding="latin-1").values.get
        if get(tags.EXEC_ID, "0") == "0":
            return None
        # Some venues repeat an ExecID that is no trade's.
        names = [*map(get, (tags.EXEC_ID, tags.CL_ORD_ID, tags.TRANSACT_TIME))]
        return exec_id_of(repr([names, self._terms_before, _terms(self._relay)]), self._relay)

    def _mind_terms(self) -> None:
        relay, is_first = self._relay, True
        for request in relay.requests:
            if request.index and self._order.request(request.index).outcome == "accepted":
                self._take_terms()
                relay.ord_status = self._working_status()
                exec_id, is_first = self._exec_id_of_terms() if is_first else None, False
                self._confirm(
                    request, w.REPLACED, self._sources.get(ExecType.REPLACED), "", exec_id
                )
        if self._take_terms():
            if relay.ord_status in (w.FILLED, w.PARTIALLY_FILLED):  # it may have grown or shrunk
                relay.ord_status = self._working_status()
            self._restate(self._exec_id_of_terms())

    def _confirm(
        self,
        request: OpenRequest,
        exec_type: str,
        source: e.Reported | None,
        words: str,
        exec_id: str | None = None,
    ) -> None:
        relay = self._relay
        relay.requests = tuple(one for one in relay.requests if one is not request)
        relay.cl_ord_id = request.cl_ord_id
        self._report(exec_type, source, f"41={request.orig_cl_ord_id}\x01", words, exec_id)

    def _restate(self, exec_id: str | None = None) -> None:
        """The venue, its desk or another of the gateway's callers has changed the order."""
        source = self._sources.get(ExecType.RESTATED) or self._sources.get(ExecType.REPLACED)
        reopened = (one for one in self._events if type(one) is e.ReplaceReopened)
        why = next((one.why for one in reopened if one.level != e.QUIET), None)
        words = f"the last replace is in doubt: {explain(why)}" if why else None
        self._report(w.RESTATED, source, _BROKER_OPTION, words, exec_id)

    # Fills

    def _trade(self, news: TradeNews) -> None:
        trade, lot, own = news.trade, news.lot, list[Field]()
        self._relay.ord_status = self._working_status()
        if lot and lot.fees and not news.ref_exec_id:
            self._fees_told = add_fees(self._fees_told, lot.fees)
        more = f"32={trade.qty:f}\x0131={trade.price:f}\x01"
        evidence, words, at = None, None, self._utc
        if news.ref_exec_id:
            more += f"19={news.ref_exec_id}\x01"
        if theirs := news.revision or (None if news.ref_exec_id else lot):
            at = theirs.at or at
            if source := self._sources.get(_REVISION if news.revision else theirs.exec_id or ""):
                evidence, words = source.evidence, source.text
            if lot and theirs is lot and not (evidence and evidence.label == "8"):
                own = self._reporter.passthrough.of_fill(lot)
            if self._reporter.has_secondary_exec_id:
                own.append((_SECONDARY_EXEC_ID, shown_id(theirs.exec_id) or ""))
        elif not news.ref_exec_id:
            may_repeat = self._reporter.may_have_forgotten(self._order.created_at)
            words = _MAY_REPEAT if may_repeat else _INFERRED
        elif lot is None:
            words = "inferred from the venue's totals"
        more += self._others(evidence, words, own)
        self._writer.report(self._relay, news.exec_type, at, more, trade.exec_id)

    def _mind_fees(self, is_on_end: bool) -> None:
        """Calculated (150=B) has the whole order's, if some came with no trade and no end."""
        fees = self._relay.fees = self._order.booked.fees
        is_restated = any(type(event) is e.FillRestated for event in self._events)
        was_passed_on = _REVISION in self._sources or (
            is_on_end and OrdStatus.CANCELED in self._sources
        )
        if (is_restated or set(fees) != set(self._fees_told)) and not was_passed_on:
            fields = self._reporter.passthrough.of_fees(fees, bool(self._order.booked.base_fee))
            if fields:
                more = self._others(None, None, []) + self._writer.fields(fields)
                self._writer.report(self._relay, w.CALCULATED, self._utc, more)

    # Status

    def _mind_status(self) -> None:
        order, relay, state = self._order, self._relay, self._order.state
        if type(state) is Final:
            if relay.ord_status != _ENDS[state.status]:
                relay.ord_status = _ENDS[state.status]
                self._end(state)
        elif relay.ord_status == w.PENDING_NEW or type(state) is Unacknowledged:
            reason = reason_of(order) if order.status is _IN_DOUBT else None
            if relay.ord_status != w.PENDING_NEW or (reason and reason[1] != relay.doubt):
                relay.ord_status, relay.doubt = w.PENDING_NEW, reason and reason[1]
                self._report(w.PENDING_NEW, None, words=relay.doubt and f"in doubt: {relay.doubt}")
        elif relay.ord_status != (status := self._working_status()):
            relay.ord_status = status
            self._restate()

    def _mind_dispute(self) -> None:
        """It is told once, when it begins."""
        order, relay = self._order, self._relay
        if relay.ord_status == w.PENDING_NEW:
            return
        if not (order.dispute and order.status is _IN_DOUBT):
            relay.doubt = None
        elif relay.doubt is None:
            relay.doubt = explain(order.dispute.why)
            self._report(w.RESTATED, None, _BROKER_OPTION, f"in doubt: {relay.doubt}")

    def _end(self, state: Final) -> None:
        relay, source = self._relay, self._sources.get(OrdStatus.CANCELED)
        words = explain(state.why) if state.why else ""
        cancel = next((one for one in relay.requests if one.index is None), None)
        if state.status is _FILLED:  # though no trade has said so
            self._restate()
        elif state.status is Status.CANCELED and cancel:
            self._confirm(cancel, w.CANCELED, source, words)
        elif state.status is Status.NOT_PLACED:
            more = f"{tags.ORD_REJ_REASON}=0\x01"
            self._report(w.REJECTED, None, more, f"the order never reached the venue: {words}")
        elif state.status is Status.REJECTED:
            more = self._others(state.why.evidence if state.why else None, words, [])
            self._writer.report(relay, w.REJECTED, self._utc, more)
        else:
            self._report(relay.ord_status, source, words=words)

    def _is_refused(self, request: OpenRequest) -> bool:
        """If so, its 35=9 is written."""
        order, cancel = self._order, self._order.cancel
        link = order.request(request.index) if request.index else order.chain[-1]
        if request.index:
            if link.outcome is None:
                return False
            words = explain(link.why) if link.why else f"the replace was {link.outcome}"
        elif order.is_finished:
            words = f"too late: the order is {order.end}".replace("_", " ")
        elif type(cancel) is CancelFailed:
            words = explain(cancel.why)
        else:
            return False
        raw = self._reporter.venues_message(link.why.evidence if link.why else None, "9")
        theirs = split(raw).get(tags.CXL_REJ_REASON, "") if raw else ""
        reason = theirs if theirs and theirs in _PASSED_REASONS else w.BROKER_OPTION
        reason = w.TOO_LATE if order.end else reason
        self._writer.cancel_reject(self._relay, request, reason, words)
        self._reporter.ids.add_refusal(name_of(request.cl_ord_id), order.key, reason, words)
        return True


def _terms(relay: Relay) -> tuple[object, ...]:
    return relay.qty, relay.price, relay.stop_price


def _sources(events: list[e.OrderEvent]) -> Iterator[tuple[object, e.Reported]]:
    """The venue's reports in this turn, by what each is about. Any end counts as canceled."""
    for event in events:
        if type(event) is not e.Reported:
            continue
        if event.exec_type is ExecType.TRADE:
            yield event.execution and event.execution.exec_id, event
        elif event.exec_type in ADJUSTMENTS:
            yield _REVISION, event
        elif event.exec_type in (ExecType.REPLACED, ExecType.RESTATED):
            yield event.exec_type, event
        elif event.exec_type is ExecType.UPDATE:
            yield event.ord_status if event.ord_status in LIVE else OrdStatus.CANCELED, event
