"""Checkers that hold what a FIX client asks and hears against the store and the venue's book."""

from collections import Counter

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.orders import events as e
from fixsafe.wire.message import parse
from fixsafe.wire.validation import validate
from tools.simulation.blotter import Blotter, is_status
from tools.simulation.client_link import NAME
from tools.simulation.scenario import TICK
from tools.simulation.violation import require

_ORD_STATUSES = {
    "open": "05",  # FIX 4.2 says Replaced until there is a fill
    "partially_filled": "1",
    "filled": "2",
    "canceled": "4",
    "expired": "C",
    "rejected": "8",
    "not_placed": "8",
}
_SENDING_TIME_PROBLEM = "10"  # SessionRejectReason (373)


class ClientAudit:
    def __init__(self, timeline, scenario, market, audit):
        self._timeline, self._scenario, self._market = timeline, scenario, market
        self._audit, self._dictionary = audit, load_dictionary(scenario.client["version"])
        self.blotter, self.counts = Blotter(), Counter()
        self._keys = {}  # by order: the key under which the store has had it
        self._touched_at = {}  # by order: the last commit that changed what the client is told
        self._committed = set()  # messages
        self._logon_took = self._logon_sent_at = 0.0
        self._denied = set()  # orders
        self._ended_unaware = set()  # before anything showed that the whole disk was put back
        self._unfinished, self._abandoned = set(), set()  # keys; for `cancel_on_disconnect`
        self.may_have_a_past = False  # a store was put back, or its numbers were not the client's
        self._resumed_at = {}  # by order that the store forgot: when a person accepted that

    # The store

    def committed(self, turn):
        self._committed.update(turn.outputs[NAME].data)
        for change in turn.changes:
            if change.order.relay:
                self._follow(change)

    def _follow(self, change):
        stored = change.order
        key, order = stored.key, self.blotter.orders[stored.chain[0].params.qty]
        for event in change.events:
            if type(event) is e.Placed:
                require(order not in self._keys, "one ClOrdID, one order", order, key)
                self._keys[order] = key
                self._note_age(key, order.requests[0])
            elif type(event) is e.ReplaceRequested:
                terms = "G", event.change.qty, event.change.price
                request = next(one for one in reversed(order.requests) if _terms(one) == terms)
                self._note_age(event.change.key, request)
            elif type(event) is e.CancelRequested:
                is_asked = any(one.msg_type == "F" for one in order.requests)
                is_wanted = is_asked or self._scenario.client["cancel_on_disconnect"]
                require(is_wanted, "no cancel unasked", order)
            elif type(event) is e.Relayed:
                self._touched_at[order] = self._timeline.time
        if stored.end and self._audit.awaits_sign:
            self._ended_unaware.add(order)
        if stored.end:
            self._unfinished.discard(key)
            self._abandoned.discard(key)
        else:
            self._unfinished.add(key)

    def _note_age(self, intent, request):
        """The difference of clocks is that seen at the Logon, so its delay cannot be known."""
        price = request.fields[44] if request.has_new_price else None
        self._audit.asked_by_client(intent, price, request.sent_at + self._logon_took)

    def put_back(self, copied_at, known_keys):
        self.may_have_a_past = True
        for order in self.blotter.orders.values():
            is_forgotten = self._keys.get(order) not in known_keys
            is_touched = self._touched_at.get(order, 0) >= copied_at
            is_touched |= any(one.sent_at >= copied_at for one in order.requests)
            order.is_restored |= is_forgotten or is_touched
        self._unfinished &= known_keys
        self._abandoned.clear()

    def resumed(self):
        forgotten = (one for one in self.blotter.orders.values() if one.is_restored)
        self._resumed_at = dict.fromkeys(forgotten, self._timeline.time) | self._resumed_at

    # The connection

    def written(self, messages, store, logon_sent_at):
        require(self._committed.issuperset(messages), "the client hears after commit", messages)
        for message in map(parse, messages):
            fault = validate(message, self._dictionary)
            require(fault is None, "valid for the client", fault, message.raw)
            if message.type == "A":
                self._logon_took = self._timeline.time - logon_sent_at
                self._logon_sent_at = logon_sent_at
        with store.reader.snapshot() as snapshot:
            stored = snapshot.client_records()[NAME].sequence.numbers
        require(int(message.get(34)) < stored.next_out, "the client hears after commit", messages)

    def disconnected(self, host):
        """The client may be with a new leader by the time that an old one hangs up."""
        if self._scenario.client["cancel_on_disconnect"] and host is self._audit.host:
            self._abandoned |= self._unfinished

    def transmitted(self, request):
        for order in self.blotter.orders.values():
            for one in order.requests:
                one.transmissions += one.cl_ord_id == request.get(11)

    def delivered(self, message):
        if message.type == "3":
            is_of_request = message.get(372) in ("D", "F", "G", "H")
            is_fair = message.get(373) == _SENDING_TIME_PROBLEM or not is_of_request
            require(is_fair, "no needless reject", message.raw)
            return
        require(message.type != "j" or self.may_have_a_past, "no needless reject", message.raw)
        self.counts[_kind_of(message)] += 1
        order = self.blotter.take(message)
        if order is None:
            return
        if message.get(39) == "8":
            self._on_denial(order, message)
        elif message.get(150) == "5" and message.get(41):
            self._check_replace(order, message)
        if message.get(32):
            theirs = self._at_venue(order)
            most = theirs and max(theirs.filled_qty, self._market.most_filled[theirs.order_id])
            require(order.cum_qty <= (most or 0), "the client hears no fill twice", message.raw)

    def _check_replace(self, order, report):
        """A venue goes no lower than what has filled, and a renewal adds that to a late replace."""
        asked = next(one.fields for one in order.requests if one.cl_ord_id == report.get(11))
        renewed = self._market.broker.dialect.renewals if self._market.broker else ()
        filled = self._market.most_filled.get(report.get(198))  # the client may hear of it next
        has_qty = order.qty in (asked[38], order.cum_qty, filled) or report.get(198) in renewed
        is_as_asked = has_qty and abs(order.price - asked[44]) < TICK
        # A status reply may show it restated since.
        is_as_asked |= self._market.was_restated_to(report.get(198), order.qty, order.price)
        require(is_as_asked, "a replace is confirmed as asked", order, report.raw)

    def _on_denial(self, order, message):
        is_unknown = message.get(37) == "NONE" and (message.type == "9" or is_status(message))
        if not is_unknown:
            self._denied.add(order)
            self._check_denial(order)
            if message.get(103) == "8" and not is_status(message):
                self._check_staleness(order)
        elif order.is_restored and not self._is_long_resumed(order):
            require(not self._at_venue(order), "a forgotten order is not unknown", message.raw)

    def _is_long_resumed(self, order):
        """An hour is the least that is promised, and a clock that is set forward shortens it."""
        if (resumed_at := self._resumed_at.get(order)) is None:
            return False
        return self._timeline.time > resumed_at + 3600 or "clock step" in self._scenario.faults

    def _check_staleness(self, order):
        """A clock that is set forward may rightly make an order look older."""
        if self._scenario.client["cancel_on_disconnect"] and order.placed_at <= self._logon_sent_at:
            return  # it is from before a disconnect
        age, max_age = self._timeline.time - order.placed_at, self._audit.host.recovery.max_age
        is_sure = "clock step" not in self._scenario.faults
        require(age >= max_age - 0.01 or not is_sure, "no needless reject", order, age)

    def _check_denial(self, order):
        theirs, is_guess = self._at_venue(order), self._keys.get(order) in self._audit.guessed
        has_it = theirs and "rejected" not in self._audit.words_for(theirs)
        is_guess |= order in self._ended_unaware
        require(is_guess or not has_it, "rejected only if the venue lacks it", order, theirs)

    def _at_venue(self, order):
        key = self._keys.get(order)
        return next(iter(self._audit.orders_at_venue()[key]), None) if key else None

    # Once the faults have stopped

    def compare(self, stored_orders):
        """They have just been found equal to the venue's, or in doubt."""
        by_key = {ours.key: ours for ours in stored_orders}
        for order in self.blotter.orders.values():
            ours = by_key.get(self._keys.get(order))
            require(not order.is_asking, "one answer", order, "35=H has none")
            if order in self._denied:
                self._check_denial(order)
            self._check_answers(order, ours)
            if ours:
                self._compare_order(order, ours)
            else:
                require(order.is_restored or not order.order_id, "never lost", order)

    def _check_answers(self, order, ours):
        links = ours.chain if ours else ()
        may_wait = ours and "in_doubt" in (ours.status, *(link.status for link in links))
        for request in order.requests:
            is_answered = request.answers or request.is_written_off or request.msg_type == "D"
            is_done = request.is_received and (is_answered or may_wait or order.is_restored)
            require(is_done, "one answer", order, request.cl_ord_id, "has none")

    def _compare_order(self, order, ours):
        facts = order, ours.key, order.status, ours.status
        require(order.cum_qty == ours.filled_qty, "the client's fills equal", *facts)
        is_same = (order.qty, order.price) == (ours.qty, ours.price)
        require(is_same, "the client's terms equal", *facts)
        if ours.status == "in_doubt" or ours.pending:
            return
        require(order.status in _ORD_STATUSES[ours.status], "the client's state equals", *facts)
        if (theirs := self._at_venue(order)) is None:
            return
        if ours.avg_price is not None and not order.is_restored:
            is_same = abs(order.value - theirs.filled_value) < 1e-4
            require(is_same, "the client's fills equal", *facts, order.value, theirs.filled_value)
        # A venue rejects a cancel for good if it names an ID that the broker has changed.
        is_renamed = any(name.startswith("BROKER") for name in theirs.chain)
        is_left = ours.key in self._abandoned and theirs.is_open and not is_renamed
        require(not is_left, "cancel_on_disconnect holds", *facts)


def _terms(request):
    return request.msg_type, request.fields[38], request.fields.get(44)


def _kind_of(message):
    if message.type != "8":
        return f"35={message.type}"
    if "Y" in (message.get(43), message.get(97)):
        return "reports with 43=Y" if message.get(43) else "reports with 97=Y"
    if message.get(19):
        return "corrections and busts"
    if message.get(150) == "8" and not is_status(message):
        return {"6": "rejected as duplicates", "8": "refused as stale"}.get(
            message.get(103), "other rejects"
        )
    return "other reports"
