"""What the order system knows of its orders, from the gateway's messages alone.

Each message must fit those before it, as the FIX standard and the manual have it.
"""

from dataclasses import dataclass, field
from decimal import Decimal

from tools.simulation.violation import require

ENDED = ("2", "4", "8", "C")  # OrdStatus (39)
_HEADER = {8, 9, 10, 34, 43, 52, 97, 122}


@dataclass(eq=False)
class ClientOrder:
    names: dict  # Symbol and Side
    tif: str
    qty: Decimal
    price: Decimal
    placed_at: float  # in true time
    requests: list = field(default_factory=list)
    cl_ord_id: str | None = None  # the last that was confirmed
    order_id: str | None = None
    status: str | None = None
    cum_qty: Decimal = Decimal(0)
    trades: dict = field(default_factory=dict)  # quantity and price, by the latest ExecID
    is_refused: bool = False  # with no OrderID
    is_asking: bool = False
    was_reopened: bool = False
    is_restored: bool = False  # the store was put back to before something that concerned it

    def __str__(self):
        return f"{self.requests[0].cl_ord_id} (for {self.requests[0].fields[38]})"

    @property
    def has_ended(self):
        return self.status in ENDED

    @property
    def value(self):
        return sum(qty * price for qty, price in self.trades.values())


@dataclass(eq=False)
class ClientRequest:
    order: ClientOrder
    msg_type: str
    fields: dict
    sent_at: float  # in true time; the last time without a flag
    has_new_price: bool = False
    last_holder: ClientOrder | None = None  # of its ClOrdID, on an earlier day
    is_repeated: bool = False  # without a flag
    is_received: bool = False  # some message has named it
    is_written_off: bool = False  # by a 35=j
    transmissions: int = 0
    rejects: int = 0
    answers: set = field(default_factory=set)  # a confirmation's ExecID, or a 35=9's Text

    @property
    def cl_ord_id(self):
        return self.fields[11]


def body_of(message):
    return tuple(one for one in message.fields if one[0] not in _HEADER)


def is_status(report):
    return report.get(150) == "I" or report.get(20) == "3"


def is_duplicate_reject(message):
    """FIX 4.2 has no CxlRejReason for it."""
    if message.type == "8":
        return (message.get(150), message.get(103)) == ("8", "6")
    is_fix42 = message.get(8) == "FIX.4.2"
    return "used before" in message.get(58) if is_fix42 else message.get(102) == "6"


class Blotter:
    def __init__(self):
        self.orders = {}  # by the quantity that each was placed for
        self.requests = {}  # by ClOrdID: the latest
        self._by_order_id, self._by_exec_id, self._bodies = {}, {}, set()

    def add(self, request):
        if earlier := self.requests.get(request.cl_ord_id):
            request.last_holder = earlier.order
        self.requests[request.cl_ord_id] = request
        request.order.requests.append(request)
        request.order.cl_ord_id = request.order.cl_ord_id or request.cl_ord_id

    def take(self, message):
        """Returns the order that it is about, unless the message has come before."""
        if message.type == "j":
            request = self.requests[message.get(379)]
            if message.get(372) == "H":
                request.order.is_asking = False
            else:
                request.is_received = request.is_written_off = True
            return request.order
        request = self._request_of(message)
        if self._has_come_before(request.order, message):
            return None
        if message.type == "9":
            self._take_cancel_reject(request, message)
        else:
            had_ended = request.order.has_ended
            self._take_report(request, message)
            request.order.was_reopened |= had_ended and not request.order.has_ended
        return request.order

    def _request_of(self, message):
        """A ClOrdID may have been used on another day too, so the OrderID comes first."""
        cl_ord_id, order_id = message.get(11), message.get(37)
        require(cl_ord_id in self.requests, "the client's own IDs", message.raw)
        order = self._by_order_id.get(order_id) or self.requests[cl_ord_id].order
        request = next((one for one in order.requests if one.cl_ord_id == cl_ord_id), None)
        require(request, "the client's own IDs", order, message.raw)
        is_stopped = request is not self.requests[cl_ord_id] and is_duplicate_reject(message)
        is_stopped &= message.get(97) != "Y"  # or it is from before the reset, and so yesterday's
        require(not is_stopped, "a ClOrdID is free on the next day", order, message.raw)
        if order_id != "NONE":
            require(order.order_id in (None, order_id), "one OrderID", order, message.raw)
            require(order.is_restored or not order.is_refused, "one answer", order, message.raw)
            order.order_id, self._by_order_id[order_id] = order_id, order
        return request

    def _has_come_before(self, order, message):
        body, is_flagged = body_of(message), "Y" in (message.get(43), message.get(97))
        if message.type == "8" and not is_status(message):
            first = self._by_exec_id.setdefault(message.get(17), body)
            is_same = first == body and is_flagged
            require(first is body or is_same or order.is_restored, "a report is the same", order)
            return first is not body
        is_known = body in self._bodies
        self._bodies.add(body)
        # A status has no ExecID. Only one that the engine replays is known for a repeat.
        return is_known and (is_flagged if message.type == "9" else message.get(43) == "Y")

    def _take_cancel_reject(self, request, reject):
        order, facts = request.order, (request.order, reject.raw)
        request.is_received, request.rejects = True, request.rejects + 1
        named = reject.get(41), {"1": "F", "2": "G"}[reject.get(434)]
        require(named == (request.fields.get(41), request.msg_type), "the client's own IDs", *facts)
        require(request.rejects <= request.transmissions or order.is_restored, "one answer", *facts)
        # An order that opens again holds its IDs, also against a request that is on its way.
        is_held = request.last_holder and request.last_holder.was_reopened and not request.answers
        if is_duplicate_reject(reject) and is_held:
            self._count_answer(request, reject.get(58))
        elif is_duplicate_reject(reject):
            require(
                request.is_repeated or request.answers == {reject.get(58)}, "one answer", *facts
            )
        else:
            self._count_answer(request, reject.get(58))
        if reject.get(37) != "NONE":
            order.status = reject.get(39)

    def _count_answer(self, request, answer):
        request.answers.add(answer)
        is_one = len(request.answers) == 1 or request.order.is_restored
        require(is_one, "one answer", request.order, request.cl_ord_id, request.answers)

    def _take_report(self, request, report):
        order, facts = request.order, (request.order, report.raw)
        order.is_asking &= not is_status(report)
        if is_duplicate_reject(report):
            require(request.is_repeated, "one answer", *facts)
        if report.get(37) == "NONE":
            require(not order.order_id or order.is_restored, "one OrderID", *facts)
            if not (is_status(report) and report.get(103) == "5"):  # it may yet arrive
                order.is_refused, order.status, request.is_received = True, report.get(39), True
            return
        request.is_received = order.requests[0].is_received = True
        if report.get(41):
            self._take_confirmation(request, report)
        elif not (is_status(report) or is_duplicate_reject(report) or order.is_restored):
            require(report.get(11) == order.cl_ord_id, "the client's own IDs", *facts)
        order.status, order.cum_qty = report.get(39), Decimal(report.get(14))
        order.qty, order.price = Decimal(report.get(38)), Decimal(report.get(44))
        if not order.is_restored:
            self._take_trade(order, report)
            self._check_totals(order, report)

    def _take_confirmation(self, request, report):
        fields, facts = request.fields, (request.order, report.raw)
        named = report.get(41), {"4": "F", "5": "G"}.get(report.get(150))
        require(named == (fields.get(41), request.msg_type), "the client's own IDs", *facts)
        self._count_answer(request, report.get(17))
        request.order.cl_ord_id = request.cl_ord_id

    def _take_trade(self, order, report):
        kind = {"1": "H", "2": "G"}.get(report.get(20), report.get(150))
        if kind in "GH":
            named = order.trades.pop(report.get(19), None)
            require(named, "the client's trades add up", order, "it names no trade", report.raw)
        if kind in "12FG" and not (is_status(report) or is_duplicate_reject(report)):
            order.trades[report.get(17)] = Decimal(report.get(32)), Decimal(report.get(31))

    def _check_totals(self, order, report):
        facts, status, filled = (order, report.raw), order.status, order.cum_qty
        traded = sum(qty for qty, _ in order.trades.values())
        is_priced = abs(Decimal(report.get(6)) * filled - order.value) < 1e-6
        require(traded == filled and is_priced, "the client's trades add up", traded, *facts)
        left = 0 if order.has_ended else max(order.qty - filled, 0)
        fits = {"0": not filled, "1": 0 < filled < order.qty, "2": filled >= order.qty}
        fits["8"] = fits["A"] = not filled
        is_sound = Decimal(report.get(151)) == left and fits.get(status, True)
        require(is_sound, "OrdStatus fits the quantities", *facts)
