"""A venue for the generic profiles that departs from the textbook in the ways that real ones do."""

import re
from collections import defaultdict
from contextlib import nullcontext
from decimal import Decimal
from itertools import cycle

from msgspec.structs import replace

from fixsafe.sim import State, Venue
from fixsafe.sim.book import ClientOrders
from fixsafe.sim.dialect import SimDialect
from fixsafe.sim.records import (
    CxlRejReason,
    ExecReport,
    OrderCancelReject,
    OrdRejReason,
    RawReply,
    SimExecType,
)
from fixsafe.sim.reports import FIX42, plain, render_body
from fixsafe.sim.requests import OTHER, OUT_OF_RANGE, Rejection, SessionReject
from fixsafe.sim.venues.common import reframed
from fixsafe.wire import tags
from fixsafe.wire.framing import MESSAGE_BYTES_MAX
from tools.simulation.lagging import Replica
from tools.simulation.scenario import PORTS, TICK

_DECLINE = 5
_DECLINED, _REPRICED = "Partly declined", "Repriced"
_RESTATEMENT_REASONS = {None: "1", _REPRICED: "3", _DECLINED: "5"}  # by Text; 1 is a GTC renewal
_FINDS_ONE_ID = ("finds the latest ID only", "reports under the first ClOrdID")
_TEST_REQ_ID = re.compile(rb"112=[^\x01]*\x01")
_FAILURES = ("Request failed", "Order not found in cache, try again", "Invalid symbol")


class BrokerBook(ClientOrders):
    def __init__(self, scenario, new_id):
        super().__init__("CLIENT", scenario.rules, new_id)
        self.hidden = set()  # the OrderIDs of orders that only the other host has
        self.replaces = set()  # the ClOrdIDs of those that it has made
        self._quirks, self._keeps_id = scenario.quirks, scenario.facts.get("keeps_id")

    def find(self, cl_ord_id, order_id=None):
        order = super().find(cl_ord_id, order_id)
        return None if order and order.order_id in self.hidden else order

    def is_taken(self, now, cl_ord_id):
        return self._order_ids.get(cl_ord_id) not in self.hidden and super().is_taken(
            now, cl_ord_id
        )

    def forget_ids(self):
        """Those of open orders stay taken."""
        self._used_at = {
            name: 0.0 for name in self._used_at if (order := self.find(name)) and order.is_open
        }

    def change(self, now, order, **changes):
        order = self._save(now, replace(order, **changes))
        self._order_ids[order.cl_ord_id] = order.order_id
        return order

    def found_by(self, order):
        """The ClOrdID by which a lookup is sure to find it."""
        return order.chain[0 if "reports under the first ClOrdID" in self._quirks else -1]

    def _look_up(self, now, request):
        if "lookup ignores the OrderID" in self._quirks:
            request = replace(request, order_id=None)
        order = None if "blind lookup" in self._quirks else super()._look_up(now, request)
        if order is None or request.order_id:
            return order
        knows_one_id = not self._quirks.isdisjoint(_FINDS_ONE_ID)
        return None if knows_one_id and request.cl_ord_id != self.found_by(order) else order

    def _save(self, now, order):
        if order.state is not State.CANCELED:
            self.replaces.update(order.chain[1:])
        if self._keeps_id:
            order = replace(order, chain=order.chain[:1])
        if "rounds" in self._quirks:
            order = replace(
                order, terms=replace(order.terms, price=order.terms.price.quantize(TICK))
            )
        if order.state is not State.REFUSED:
            return super()._save(now, order)
        self.orders[order.order_id] = order = replace(order, changed_at=now)
        return order


class BrokerDialect(SimDialect):
    def __init__(self, scenario, counter):
        super().__init__(scenario.rules, counter)
        self.book = BrokerBook(scenario, self.new_id)
        self.replica = Replica(self.book) if scenario.lag_max else None
        self.armed = []  # faults that wait for their message
        self.is_closed = False
        self.oldest_kept = 0  # no ResendRequest may begin below this
        self.renewals = {}  # by OrderID: when, and how many fills it had by then
        self.restated = defaultdict(set)  # by OrderID: each quantity and price that it has set
        self.declined = set()  # OrderIDs
        self._first_terms = {}  # by OrderID
        self._quirks, self._failures = scenario.quirks, cycle(_FAILURES)
        self._failing = {}  # by ClOrdID: what its next status requests get

    def fires(self, fault):
        if is_armed := fault in self.armed:
            self.armed.remove(fault)
        return is_armed

    def book_for(self, comp_id):
        return self.book

    # Sessions

    def check_logon(self, now, logon):
        super().check_logon(now, logon)
        if self.is_closed:
            raise Rejection(OTHER, "The venue is closed", violation=False)

    def start_session(self, now, client, logon):
        before = client.numbers.epoch
        session = super().start_session(now, client, logon)
        if client.numbers.epoch != before:
            self.mind_reset()
        return session

    def mind_reset(self):
        self.oldest_kept = 0
        if "forgets IDs at a reset" in self._quirks:
            self.book.forget_ids()

    def check_message(self, now, client, message):
        if message.type == "2" and int(message.get(tags.BEGIN_SEQ_NO)) < self.oldest_kept:
            text = f"Oldest message kept is {self.oldest_kept}"
            raise SessionReject(OUT_OF_RANGE, text, tags.BEGIN_SEQ_NO, violation=False)

    def rewrite(self, data):
        if "no 112" in self._quirks and b"\x0135=0\x01" in data:
            return reframed(data, _TEST_REQ_ID, b"")
        return data

    # Requests

    def act(self, now, book, request, refusal):
        if request.msg_type == "H":
            return self._answer_status_request(now, request)
        order = book.find(request.orig_cl_ord_id, request.order_id)
        if request.msg_type != "G" or order is None:
            return super().act(now, book, request, refusal)
        total = request.terms.qty + sum(fill.qty for fill in self._carried(order))
        request, replies = replace(request, terms=replace(request.terms, qty=total)), []
        if not order.is_open or book.is_taken(now, request.cl_ord_id):
            return super().act(now, book, request, refusal)
        can_restate = order.filled_qty < total <= order.terms.qty and not self._carried(order)
        can_restate &= not request.terms.crosses(book.reference_price)
        if can_restate and self.fires("restatement crosses a replace"):
            replies.append(self.restate(now, order, request.terms))
            order = replies[0].order
        if self.fires("replace rejected"):
            return [*replies, OrderCancelReject(request, order, CxlRejReason.OTHER, "Risk limit")]
        return replies + super().act(now, book, request, refusal)

    def restate(self, now, order, terms):
        text = _DECLINED if terms.qty < order.terms.qty else _REPRICED
        if text is _DECLINED:
            self.declined.add(order.order_id)
        order = self.book.change(now, order, terms=terms)
        self.restated[order.order_id].add((order.terms.qty, order.terms.price))
        return ExecReport(SimExecType.RESTATED, self.new_id("E"), order, text=text)

    def _answer_status_request(self, now, request):
        if self.fires("status request fails"):
            self._failing[request.cl_ord_id] = iter([next(self._failures)] * 3)
        if text := next(self._failing.get(request.cl_ord_id, iter(())), None):
            order = self.book.find(request.cl_ord_id)
            fields = {
                tags.ORDER_ID: order.order_id if order else "NONE",
                tags.CL_ORD_ID: request.cl_ord_id,
                tags.EXEC_ID: "0",
                tags.EXEC_TYPE: "8",
                tags.ORD_STATUS: "8",
                tags.ORD_REJ_REASON: "99",
                tags.TEXT: text,
            }
            if text != _FAILURES[0]:
                fields |= {tags.ORDER_ID: request.order_id or "NONE", tags.EXEC_TYPE: "I"}
            return [RawReply(request, "8", fields)]
        order, unasked = self.book.find(request.cl_ord_id), []
        if order and self.fires("status report unasked"):  # it crosses the request
            unasked.append(ExecReport(SimExecType.STATUS, "0", order))
        with self.replica.shown(now) if self.replica else nullcontext():
            return unasked + self.book.handle(now, request)

    # Replies

    def write(self, reply, begin_string, now):
        if not isinstance(reply, ExecReport):
            return super().write(reply, begin_string, now)
        if reply.order and (carried := self._carried(reply.order)):
            reply = replace(reply, order=_without(carried, reply.order))
        _, fields = super().write(reply, begin_string, now)
        quirks, event = self._quirks, reply.event
        if "no 790" in quirks:
            fields[tags.ORD_STATUS_REQ_ID] = None
        if event is SimExecType.STATUS and reply.order is None:
            return self._not_found(reply.request, fields)
        if reply.order:
            fields |= self._misstated(reply)
        if event is SimExecType.STATUS and "status replies are unmarked" in quirks:
            fields |= _unmarked(fields, begin_string)
        if reply.reason is OrdRejReason.DUPLICATE and "bare duplicate reject" in quirks:
            return super().write(replace(reply, order=None), begin_string, now)
        is_plain_reject = (
            event is SimExecType.REJECTED and reply.reason is OrdRejReason.BROKER_OPTION
        )
        if is_plain_reject and reply.request and "reject by a bare 35=j" in quirks:
            fields = self.business_reject(reply.request.message, 0, reply.text)
            return "j", fields | {tags.REF_SEQ_NUM: None, tags.REF_MSG_TYPE: None}
        cancels_the_rest = event is SimExecType.CANCELED and reply.order.fills
        if cancels_the_rest and "cancel keeps OrdStatus" in quirks:
            fields[tags.ORD_STATUS] = "1"
        elif event is SimExecType.RESTATED:
            fields[tags.EXEC_RESTATEMENT_REASON] = _RESTATEMENT_REASONS[reply.text]
        elif event is SimExecType.FILL and self.fires("unreadable fill"):
            fields[tags.LAST_QTY] = "1,000"
        elif event is SimExecType.FILL and self.fires("oversized fill"):
            fields[tags.TEXT] = "x" * MESSAGE_BYTES_MAX
        elif event is SimExecType.NEW and self.fires("unknown OrdStatus"):
            fields |= {tags.EXEC_TYPE: "8", tags.ORD_STATUS: "Z"}
        return "8", fields

    def write_copy(self, report, now):
        """The fields of a report on the drop copy, which has none of the session's faults."""
        if report.order and (carried := self._carried(report.order)):
            report = replace(report, order=_without(carried, report.order))
        _, fields = super().write(report, "FIX.4.4", now)
        if report.event is SimExecType.RESTATED:
            fields[tags.EXEC_RESTATEMENT_REASON] = _RESTATEMENT_REASONS[report.text]
        return fields

    def _misstated(self, report):
        """The fields in which its reports on an order depart from the standard."""
        quirks, event, order, fields = self._quirks, report.event, report.order, {}
        first = self._first_terms.setdefault(order.order_id, order.terms)
        if event is SimExecType.CANCELED and "14=0 on cancels" in quirks:
            fields |= {tags.CUM_QTY: "0", tags.AVG_PX: "0"}
        is_plain_fill = event is SimExecType.FILL and order.order_id not in self.renewals
        if is_plain_fill and "fills repeat the first terms" in quirks:
            fields |= {tags.ORDER_QTY: plain(first.qty), tags.PRICE: plain(first.price)}
        is_unasked = report.request is None and event is not SimExecType.REPLACED
        names_order = is_unasked or event is SimExecType.STATUS
        if names_order and "reports under the first ClOrdID" in quirks:
            fields |= {tags.CL_ORD_ID: order.chain[0], tags.ORIG_CL_ORD_ID: None}
        if event is SimExecType.FILL and "fills have LastPx in 44" in quirks:
            fields[tags.PRICE] = plain(report.fill.price)
        is_reply = event is SimExecType.STATUS and report.request
        if is_reply and "status reply echoes the ClOrdID" in quirks:
            fields |= {tags.CL_ORD_ID: report.request.cl_ord_id, tags.ORIG_CL_ORD_ID: None}
        if is_reply and "status replies have no 38" in quirks:
            fields[tags.ORDER_QTY] = None
        return fields

    def _not_found(self, request, fields):
        reject = self.business_reject(request.message, 1, "Order not found")
        if "not found by a bare 35=j" in self._quirks:
            return "j", reject | {tags.REF_SEQ_NUM: None, tags.BUSINESS_REJECT_REF_ID: None}
        if "not found by 35=j" in self._quirks:
            return "j", reject
        if "not found as a reject" in self._quirks:
            unmarked = dict.fromkeys((tags.EXEC_TRANS_TYPE, tags.ORD_STATUS_REQ_ID))
            return "8", fields | unmarked | {tags.EXEC_TYPE: "8"}
        return "8", fields

    def _carried(self, order):
        """The fills from before its renewal, which tags 14 and 38 leave out."""
        renewed_at, count = self.renewals.get(order.order_id, (0, 0))
        return order.fills[:count] if order.changed_at >= renewed_at else ()


def _unmarked(reply, begin_string):
    """With the ExecType (150) of the order's last report."""
    if begin_string == FIX42:
        return {tags.EXEC_TRANS_TYPE: "0"}
    status = reply[tags.ORD_STATUS]
    return {tags.EXEC_TYPE: "F" if status in "12" else status}


def _without(carried, order):
    qty, fills = sum(fill.qty for fill in carried), order.fills[len(carried) :]
    return replace(
        order,
        terms=replace(order.terms, qty=order.terms.qty - qty),
        filled_qty=order.filled_qty - qty,
        fills=fills,
        state=State.OPEN if order.is_open and not fills else order.state,
    )


class Broker(Venue):
    """It has two hosts. The second to be used may lack what the first read last."""

    def __init__(self, scenario, is_known):
        """`is_known` tells whether an order with this OrderID has come to light."""
        super().__init__(scenario.rules, record=False)
        self._dialect = self.dialect = BrokerDialect(scenario, self._counter)
        self.book = self.dialect.book
        self.ports = {}  # by connection
        self._quirks, self._is_known = scenario.quirks, is_known
        self._port = PORTS[0]  # of the latest Logon
        self._counted = (None, 0, 0)  # by the other host: the numbers, their epoch, and `next_in`
        self._homes = {}  # by ClOrdID: the port that took it last
        self._reports = []
        self.witness = lambda report: None  # a drop copy

    def _keep(self, report):
        super()._keep(report)
        self.witness(report)

    @property
    def client(self):
        return self._clients.get("CLIENT")

    def order(self, which):
        return self.book.orders[which.order_id]  # a hidden one too

    # What the broker does unasked

    def amend(self, now, order, price):
        """Under a ClOrdID of its own."""
        chain = (*order.chain, self.dialect.new_id("BROKER"))
        terms = replace(order.terms, price=price)
        amended = self.book.change(now.utc, order, chain=chain, terms=terms)
        report = ExecReport(SimExecType.REPLACED, self.dialect.new_id("E"), amended)
        self._keep(report)
        _, fields = self.dialect.write(report, self.client.begin_string, now.utc)
        self._send(now, self.client, ("8", fields | {tags.ORIG_CL_ORD_ID: order.cl_ord_id}))
        self._drain_all(now)

    def reject(self, now, order):
        """An order that it has accepted, and that has no fills."""
        text = "Insufficient funds"
        order = self.book.change(now.utc, order, state=State.REFUSED, reason=text)
        self._orders[order.order_id] = order
        report = ExecReport(SimExecType.REJECTED, self.dialect.new_id("E"), order, text=text)
        self._publish(now, self.client, [report])

    def restate(self, now, order, is_decline):
        """It takes 5 off the quantity, or moves the price a tick away from the market."""
        terms = replace(order.terms, price=order.terms.price - order.terms.sign * TICK)
        if is_decline and order.leaves_qty > _DECLINE:
            terms = replace(order.terms, qty=order.terms.qty - _DECLINE)
        self._publish(now, self.client, [self.dialect.restate(now.utc, order, terms)])

    def renew(self, now, order):
        self.dialect.renewals[order.order_id] = now.utc, len(order.fills)
        order = self.book.change(now.utc, order)
        self._publish(
            now, self.client, [ExecReport(SimExecType.RESTATED, self.dialect.new_id("E"), order)]
        )

    def end_day(self, now):
        for order in list(self.book.orders.values()):
            if order.is_open and order.terms.tif == "day":
                reports = self.book.done_for_day(now.utc, order)
                self._report(now, self.client, reports, "ends the day silently" not in self._quirks)
        self._drain_all(now)

    def repeat_report(self, now, pick, known_fills):
        """A fill whose ExecID the gateway knows comes again without PossResend (97)."""
        if self._reports:
            fields = pick(self._reports[-8:])
            mark = {} if fields[tags.EXEC_ID] in known_fills else {tags.POSS_RESEND: "Y"}
            self._send(now, self.client, ("8", mark | fields))
            self._drain_all(now)
        return bool(self._reports)

    def skip_a_fill(self, now, order, is_bust=False):
        """The report takes its number, and a SequenceReset jumps over it."""
        link = self.client.link
        if not (link and link.session.logged_on):
            return False
        if is_bust:
            [report] = self.book.bust(now.utc, order, order.fills[-1])
        else:
            [report] = self.book.fill(now.utc, order, min(order.leaves_qty, Decimal(40)), None)
        self._keep(report)
        _, fields = self.dialect.write(report, self.client.begin_string, now.utc)
        self.client.keep_for_resend(now, "8", render_body(fields))
        after = {tags.NEW_SEQ_NO: str(self.client.numbers.next_out + 1)}
        link.session.send("4", render_body(after), now)
        self._drain_all(now)
        return True

    def gap_fill_a_fill(self, now, order):
        """The report is lost on its way, and the venue has kept no copy."""
        link = self.client.link
        if not (link and link.session.logged_on):
            return False
        [report] = self.book.fill(now.utc, order, min(order.leaves_qty, Decimal(40)), None)
        self._report(now, self.client, [report], answer=False)
        self.client.numbers.next_out += 1
        return True

    def lose_history(self, now):
        self.drop(now)
        self.dialect.oldest_kept = self.client.numbers.next_out

    def restart(self, now, *, keep_numbers=True, uncount=0):
        super().restart(now, keep_numbers=keep_numbers, uncount=uncount)
        if not keep_numbers:
            self.dialect.mind_reset()

    # Its ways

    def _on_logon(self, now, link, logon):
        client, port = self.client, self.ports[link.id]
        if client and not client.link and port != self._port:
            self._change_host(client)
            self._port = port
        is_reset = logon.get(tags.RESET_SEQ_NUM_FLAG) or self.rules.numbers == "reset"
        is_low = client and int(logon.get(tags.MSG_SEQ_NUM)) < client.numbers.next_in
        if is_low and not is_reset and "hangs up on a low Logon" in self._quirks:
            self._close(now, link, "its number is too low")
        else:
            super()._on_logon(now, link, logon)

    def _change_host(self, client):
        """This host lacks the last orders that the other took, and has not counted them."""
        numbers, book = client.numbers, self.book
        if book.hidden:  # they are this host's
            book.hidden = set()
            if self._counted[0] is numbers and self._counted[1] == numbers.epoch:
                numbers.next_in = max(numbers.next_in, self._counted[2])
            return
        own = (one for one in book.orders.values() if self._homes[one.chain[0]] == self._port)
        book.hidden = {one.order_id for one in own if not self._is_known(one.order_id)}
        if not book.hidden:
            return
        self._counted = numbers, numbers.epoch, numbers.next_in
        numbers.next_in = max(1, numbers.next_in - len(book.hidden))
        kept = client.history.between(1, numbers.next_out)
        client.history.clear()
        for sent in kept:
            if not any(f"37={name}\x01" in sent.body for name in book.hidden):
                client.history.record(sent)

    def _on_application_message(self, now, link, client, message):
        if message.type == "D":
            self._homes[message.get(tags.CL_ORD_ID)] = self._port
        if message.type not in ("D", "G") or not self.dialect.fires("acts before it counts"):
            super()._on_application_message(now, link, client, message)
            return
        if link.is_silent or client.numbers.next_in != int(message.get(tags.MSG_SEQ_NUM)) + 1:
            self.dialect.armed.append("acts before it counts")  # it has counted later ones
            super()._on_application_message(now, link, client, message)
            return
        self._act(now, client, self.dialect.read(message, now.utc, link.id), answer=False)
        self.restart(now, uncount=1)

    def _report(self, now, client, replies, answer=True):
        for reply in replies:
            order = getattr(reply, "order", None)
            is_told = answer and not (order and order.order_id in self.book.hidden)
            super()._report(now, client, [reply], is_told)
            is_plain = isinstance(reply, ExecReport) and reply.event in _REPEATED
            if is_told and is_plain:
                self._reports.append(self._last_sent[1])
        if self.dialect.replica:
            self.dialect.replica.record(now.utc)

    def _send(self, now, client, outgoing):
        self._last_sent = outgoing
        super()._send(now, client, outgoing)


_REPEATED = (
    SimExecType.NEW,
    SimExecType.FILL,
    SimExecType.REPLACED,
    SimExecType.CANCELED,
    SimExecType.BUST,
    SimExecType.CORRECTION,
)
