"""Checkers that watch each commit, each byte and each answer as it happens."""

from collections import Counter

from fixsafe.orders.views import view_order
from fixsafe.store.entries import MessageEntry
from fixsafe.wire.message import parse
from tools.simulation.conduct import Conduct
from tools.simulation.evidence import Evidence
from tools.simulation.violation import require

_REQUESTS = ("D", "F", "G", "XAK")
_SESSION_TAGS = {8, 9, 10, 34, 52, 62, 97}


class Audit:
    def __init__(self, timeline, scenario, market):
        self._timeline, self._scenario, self._venue = timeline, scenario, market.venue
        self.placed, self.canceled = set(), set()  # keys, as acknowledged to callers
        self.denied = {}  # ClOrdID -> the verdict that it took no effect
        self._asked_at = {}
        self._committed = {}  # ClOrdID -> order
        self._first_body = {}
        self._times_sent = Counter()
        self._filled = Counter()
        self._last_id = ""

    def key_of(self, theirs):
        """The venue's own record of it, where the venue takes an account."""
        return theirs.terms.account or self._committed[theirs.chain[0]].key

    def asked(self, intent):
        return self._asked_at.setdefault(intent, self._timeline.time) if intent else 0

    def person_stepped_in(self, reason):
        require(self._scenario.loses_reports, "no needless stop", reason)

    def acknowledged(self, key, intent, reader):
        order = reader.by_key(key)
        require(order, "answer after commit", key)
        if intent is None:
            require(
                order.cancel_stands or order.finished or order.remark, "answer after commit", key
            )
            self.canceled.add(key)
        elif intent == key:
            self.placed.add(key)
        else:
            keys = [request.change.key for request in order.chain if request.change]
            require(intent in keys, "answer after commit", key, intent)

    def started(self, plan):
        self._facts = plan.config.profile.venue
        self._conduct = Conduct(self._scenario, self._facts)
        self._evidence = Evidence(self._timeline, self._scenario)
        is_generic = not self._scenario.rules.venue
        self._checkers = [self._conduct, self._evidence] if is_generic else [self._conduct]

    def committed(self, turn, now, host):
        """Within a turn the gateway hears, then concludes, then sends."""
        book, route = host.book, host.route
        logged = [entry for entry in turn.entries if isinstance(entry, MessageEntry)]
        messages = [(entry.direction, parse(entry.data)) for entry in logged]
        for direction, message in messages:
            if direction == "in":
                for checker in self._checkers:
                    checker.heard(message)
            elif message.type == "A":
                self._said(message, book, now)
        for change in turn.changes:
            self._changed(change, host.store.reader)
        for direction, message in messages:
            if direction == "out" and message.type == "4":
                skipped = range(int(message.get(34)), int(message.get(36)))
                self._conduct.gap_filled(skipped, book, route.record.numbers.epoch)
            elif direction == "out" and message.type != "A":
                self._said(message, book, now)
        self._conduct.turn_ended(book, now, host.can_send)

    def _said(self, message, book, now):
        order = self._committed[message.get(11)] if message.type in _REQUESTS else None
        self._conduct.said(message, order, book, now)
        self._evidence.said(message)

    def _changed(self, change, reader):
        order = change.order
        if len(order.chain) < 5 or order.finished:
            stored = reader.by_key(order.key)
            same = stored.chain == order.chain and view_order(stored) == view_order(order)
            require(same, "store equals memory", order.key)
        if not order.resolution and self._scenario.loses_reports:  # and so has no busts
            require(order.filled_qty >= self._filled[order.key], "fills equal", order.key)
            self._filled[order.key] = order.filled_qty
        for request in change.requests:
            self._committed[request.cl_ord_id] = order
            for checker in self._checkers:
                checker.judge(order, request)
            if request.outcome in ("not_placed", "rejected") and not order.resolution:
                self.denied[request.cl_ord_id] = request.outcome

    def written(self, messages, reader):
        (record,) = reader.session_records().values()
        for message in map(parse, messages):
            is_gap_fill = message.type == "4"
            require(is_gap_fill or message.get(43) is None, "never replay", message.raw)
            if message.type in _REQUESTS:
                require(int(message.get(34)) < record.numbers.next_out, "bytes after commit")
                self._request(message)

    def _request(self, message):
        cl_ord_id = message.get(11)
        order = self._committed.get(cl_ord_id)
        require(order, "bytes after commit", message.raw)
        request = order.named[cl_ord_id]
        self._times_sent[cl_ord_id] += 1
        body = [field for field in message.fields if field[0] not in _SESSION_TAGS]
        if len(request.attempts) == 1:
            require(cl_ord_id > self._last_id or self._facts.ids == "uuid", "IDs rise", cl_ord_id)
            require(len(cl_ord_id) == (36 if "uuid" in self._facts.ids else 18), "IDs rise")
            require(message.get(97) is None, "resend is proper", message.raw)
            self._last_id = cl_ord_id
        else:
            self._resend(message, order)
        first_body = self._first_body.setdefault(cl_ord_id, body)
        require(body == first_body, "resend is proper", body, first_body)
        if message.type != "F":
            intent = request.change.key if request.change else order.key
            age = self._timeline.time - self._asked_at[intent]
            require(age <= self._scenario.max_age + 1e-3, "nothing stale", intent, age)
        by_order_id = self._scenario.rules.venue == "binance-spot" and not message.get(41)
        if message.type != "D" and not by_order_id:
            self._chained(message.get(41), order)

    def _resend(self, message, order):
        scenario, cl_ord_id = self._scenario, message.get(11)
        flag = None if scenario.rules.venue else "Y"
        require(message.get(97) == flag and scenario.resend, "resend is proper", message.raw)
        require(self._times_sent[cl_ord_id] <= 4, "resend is proper", "five times", cl_ord_id)
        require(order.key not in self.canceled or order.remark, "no resend after cancel", order.key)

    def _chained(self, orig, order):
        """41 is an ID that the venue accepted, or the first while there is none."""
        chains = [one.chain for one in self._venue.orders if self.key_of(one) == order.key]
        accepted = chains[0] if chains else [order.chain[0].cl_ord_id]
        require(orig in accepted, "chains are right", order.key, orig)
