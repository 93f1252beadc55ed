"""Checkers that watch each commit, each byte and each answer as it happens.

They compare what the gateway does and shows with what the venue holds and what callers asked.
None takes the gateway's reasons into account.
"""

from collections import Counter, defaultdict

from fixsafe.orders import events as e
from fixsafe.orders.model import ExecType
from fixsafe.orders.reasons import Code
from fixsafe.orders.state import Absent
from fixsafe.orders.views import view_link, view_summary
from fixsafe.sim import State
from fixsafe.wire.message import parse
from tools.simulation.client_audit import ClientAudit
from tools.simulation.doubts import Doubts
from tools.simulation.scenario import TICK
from tools.simulation.violation import require

_REQUESTS = ("D", "F", "G", "XAK")
_SESSION_TAGS = {8, 9, 10, 34, 52, 62, 97}
_SLACK = 1e-3


def words_for(theirs, scenario):
    """The statuses that are true of an order at the venue."""
    if theirs.state is State.REFUSED:
        return ["rejected", "not_placed"]
    if theirs.state is State.DONE_FOR_DAY:
        return ["expired"]
    if theirs.state is State.CANCELED and theirs.terms.tif == "ioc" and not scenario.is_generic:
        is_rejected = scenario.profile == "hyperliquid-rest" and not theirs.fills
        return ["canceled", "expired", *["rejected"] * is_rejected]  # venues differ in the word
    return [str(theirs.state)]


def _replace_keys(order):
    return [request.change.key for request in order.chain if request.change]


class Audit:
    def __init__(self, timeline, scenario, market):
        self._timeline, self._scenario, self._market = timeline, scenario, market
        self.stored = set()  # keys
        self.placed = set()  # keys, as acknowledged to callers
        self.canceled = {}  # likewise, each with the keys of what had been asked for by then
        self.guessed = set()  # keys on which a person gave a verdict without looking
        self.said_replaced = set()  # the ClOrdIDs of replaces that a person wrongly called made
        self.refused_verdicts = {}
        self.controls = {}  # by key: the latest order that had filled when it first left
        self._last_filled = None
        self.alerted = defaultdict(bool)  # by key
        self.denied = {}  # by ClOrdID: the key and the link, if fixsafe said that it took no effect
        self.doubts = Doubts()
        self.awaits_sign = False  # the disk was put back, and the venue has not yet said so
        self._asked_at = {}  # by key, by the price of a replace, and by ClOrdID
        self._requests = {}  # by ClOrdID: its key, and the key of the order or replace that it is
        self._new_prices = {}  # by the ClOrdID of a replace
        self._first_body, self._times_sent, self._last_id = {}, Counter(), ""
        self._is_halted = self._is_listening = False
        self._unchecked = {}  # the orders that have changed, by key
        self._forget_stream()
        self.client = scenario.client and ClientAudit(timeline, scenario, market, self)
        self._restates_price = set()  # keys of replaces whose price the order has had
        self._repeated_prices = set()

    @property
    def host(self):
        """The one that started last."""
        return self._host

    def words_for(self, theirs):
        return words_for(theirs, self._scenario)

    def _forget_stream(self):
        self._cursor, self._streamed, self._traded = 0, {}, Counter()

    def orders_at_venue(self):
        by_key = defaultdict(list)
        for theirs in self._market.venue.orders:
            require(theirs.chain[0] in self._requests, "bytes after commit", theirs)
            by_key[self._requests[theirs.chain[0]][0]].append(theirs)
        return by_key

    def is_replaced(self, ours, theirs):
        """The order has a replace in doubt, and the venue took it."""
        doubted = (one for one in ours.chain if (one.kind, one.status) == ("replace", "in_doubt"))
        return any(self._took_effect(link, theirs) for link in doubted)

    def _took_effect(self, link, theirs):
        if self._market.broker:
            return link.cl_ord_id in self._market.broker.book.replaces
        if link.cl_ord_id in theirs.chain:
            return True
        if not self._host.facts.keeps_id:
            return False
        return link.qty == theirs.terms.qty and abs(link.price - theirs.terms.price) < TICK

    # Callers

    def asked(self, intent):
        return self._asked_at.setdefault(intent, self._timeline.time) if intent else 0

    def asked_for_price(self, intent, price, is_new):
        """A later replace may take the price over. Only a new one shows which replace was made."""
        if is_new:
            self.asked(price)
        else:
            self._restates_price.add(intent)
            self._repeated_prices.add(price)

    def asked_by_client(self, intent, new_price, time):
        self._asked_at |= dict.fromkeys(filter(None, (intent, new_price)), time)
        (self._restates_price.discard if new_price else self._restates_price.add)(intent)

    def acknowledged(self, key, intent):
        order = self._host.store.reader.by_key(key)
        require(order, "answer after commit", key)
        if intent is None:
            require(order.cancel or order.end, "answer after commit", key)
            self.canceled[key] = {key, *_replace_keys(order)}
        elif intent == key:
            self.placed.add(key)
        else:
            require(intent in _replace_keys(order), "answer after commit", key, intent)

    # The store

    def started(self, host):
        self._host = host

    def remember(self):
        """What a copy of the store, taken now, would know."""
        return set(self.stored), dict(self.canceled), self._timeline.time

    def put_back(self, memory):
        self.stored, self.canceled, copied_at = memory
        if self.client:
            self.client.put_back(copied_at, self.stored)
        self.placed &= self.stored
        self._unchecked, self._last_id = {}, ""
        self._forget_stream()
        self.doubts.forget()

    def committed(self, turn):
        if self._host.engine:  # PostgreSQL may get a turn after its node has died
            self._is_halted = self._host.engine.manager.state.halt is not None
            self.awaits_sign &= self._host.route.state != "stopped"
        if self.client:
            self.client.committed(turn)
        for change in turn.changes:
            order = change.order
            self.stored.add(order.key)
            self._unchecked[order.key] = order
            self.doubts.follow(change)
            if order.order_id:
                self._market.stored_orders[order.order_id] = order.params.qty, order.fills.totals
            for event in change.events:
                self._judge(order, event)
        for change in turn.changes:
            has_ended = any(type(event) is e.Ended for event in change.events)
            if has_ended and change.order.end == "filled" and not change.order.resolution:
                self._last_filled = change.order

    def _judge(self, order, event):
        if type(event) is e.Sent:
            change = order.request(event.request).change
            self._requests[event.cl_ord_id] = order.key, change.key if change else order.key
            price = change.price if change and change.key not in self._restates_price else None
            price = None if price in self._repeated_prices else price
            self._new_prices[event.cl_ord_id] = price
            asked = (change.key, price) if change else (order.key,)
            self._asked_at[event.cl_ord_id] = min(self._asked_at[one] for one in asked if one)
            if event.request == 0:
                self.controls[order.key] = self._last_filled
        elif type(event) is e.Reported and event.exec_type is ExecType.TRADE and event.execution:
            self._market.stored_fills.add(event.execution.exec_id)
        elif type(event) is e.AttemptChanged and type(event.state) is Absent:
            request = order.request(event.request)
            if not request.unsettled:
                self._check_denial(order.key, view_link(order, request))
        elif type(event) is e.Settled and event.outcome in ("not_placed", "rejected"):
            link = view_link(order, order.request(event.request))
            if link.cl_ord_id and link.kind != "cancel" and order.key not in self.guessed:
                self.denied[link.cl_ord_id] = order.key, link
                self._check_denial(order.key, link)

    def _check_denial(self, key, link):
        if not self.awaits_sign:
            for theirs in self.orders_at_venue()[key]:
                self.check_denial(key, link, theirs)

    def check_denial(self, key, link, theirs):
        was_taken = link.cl_ord_id in theirs.chain and theirs.state is not State.REFUSED
        new_price = self._new_prices.get(link.cl_ord_id)
        if self._market.broker:
            was_taken |= link.cl_ord_id in self._market.broker.book.replaces
        elif new_price and new_price not in self._repeated_prices:  # it may leave no ID there
            was_taken |= any(
                abs(new_price - one) < TICK for one in self._market.prices[theirs.order_id]
            )
        is_its_word = link.status == "rejected" and "rejected" in words_for(theirs, self._scenario)
        require(is_its_word or not was_taken, "never guessed", key, link)

    def released(self, turn):
        if not (self._unchecked and turn.batch):
            return
        reader = self._host.store.reader
        while events := reader.events(self._cursor):
            self._cursor = events[-1].id
            for event in events:
                if event.type == "order":
                    self._streamed[event.key] = event.order.status
                    self.alerted[event.key] = event.alert or self.alerted[event.key]
                    self._traded[event.key] += sum(trade.qty for trade in event.trades)
        changed = {change.order.key: change.order for change in turn.changes}
        for key in self._unchecked:
            order = reader.by_key(key)
            require(order == changed.get(key, order), "store equals memory", key)
            require(self._streamed[key] == order.status, "each status has an event", key)
            require(self._traded[key] == order.filled_qty, "trades add up", key, self._traded[key])
            if order.is_in_doubt:
                shown = view_summary(order)
                require(shown.reason_code != Code.INTERNAL_ERROR, "no crash", key, shown.reason)
        self._unchecked = {}

    # What leaves

    def written(self, messages):
        for message in map(parse, messages):
            require(message.type == "4" or message.get(43) is None, "never replay", message.raw)
            if message.type in _REQUESTS:
                record = self._host.store.reader.session_records()["venue"]
                require(
                    int(message.get(34)) < record.sequence.numbers.next_out, "bytes after commit"
                )
                body = [field for field in message.fields if field[0] not in _SESSION_TAGS]
                self._check_request(message.get(11), message.type == "F", body)
                self._check_ids(message)

    def called(self, call):
        is_cancel = call.leave_by is None
        self._check_request(call.values["request_id"], is_cancel, call.values)

    def _check_request(self, cl_ord_id, is_cancel, body):
        is_stored = cl_ord_id in self._requests and self._host.store.reader.named(cl_ord_id)
        require(is_stored, "bytes after commit", cl_ord_id)
        if is_cancel:
            return
        (key, intent), recovery = self._requests[cl_ord_id], self._host.recovery
        age = self._timeline.time - self._asked_at[cl_ord_id]
        require(age <= recovery.max_age + _SLACK, "never stale", key, intent, age)
        require(not self._is_halted, "a halt holds", key)
        require(self._first_body.setdefault(cl_ord_id, body) == body, "a resend is the same", key)
        self._times_sent[cl_ord_id] += 1
        if self._times_sent[cl_ord_id] > 1:
            is_allowed = recovery.resend and self._host.facts.resend
            require(is_allowed and self._times_sent[cl_ord_id] <= 4, "resends are limited", key)
        require(intent not in self.canceled.get(key, ()), "nothing follows a cancel", key)

    def _check_ids(self, message):
        cl_ord_id, facts = message.get(11), self._host.facts
        (order,) = self._host.store.reader.named(cl_ord_id)
        is_resend = len(order.named(cl_ord_id).attempts) > 1
        flag = "Y" if is_resend and self._scenario.is_generic else None
        require(message.get(97) == flag, "a resend is marked", message.raw)
        if facts.ids_rise or (facts.ids == "digits" and not is_resend):
            require(cl_ord_id >= self._last_id, "IDs rise", order.key, cl_ord_id)
        self._last_id = max(self._last_id, cl_ord_id)
        if orig := message.get(41):
            require(self._may_be_named(order, orig, message.type), "41 was accepted", order.key)

    def _may_be_named(self, order, cl_ord_id, msg_type):
        at_venue, link = self.orders_at_venue()[order.key], order.named(cl_ord_id)
        if link is order.chain[0] or any(cl_ord_id in theirs.chain for theirs in at_venue):
            return True
        if link is None or link.kind != "replace" or link.outcome == "rejected":
            return False
        # A cancel that has failed may try the ID of a replace that had no answer.
        has_failed = any((one.kind, one.outcome) == ("cancel", "rejected") for one in order.chain)
        is_second_try = msg_type == "F" and has_failed and link.outcome != "accepted"
        # A person's word, or the venue's own change to its terms, shows a replace as made.
        terms = link.params.qty, link.params.price
        had_its_terms = any(self._market.was_restated_to(one.order_id, *terms) for one in at_venue)
        return is_second_try or had_its_terms or cl_ord_id in self.said_replaced
