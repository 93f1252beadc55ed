"""Checkers of the recovery rules themselves, for breaches that chance seldom turns into harm."""

from collections import defaultdict

from fixsafe.store.entries import MessageEntry
from fixsafe.wire.message import parse
from tools.simulation.violation import require

_SLACK = 1e-3


class Conduct:
    """Reads the journal's messages, as an auditor would."""

    def __init__(self, timeline, scenario):
        self._timeline, self._scenario = timeline, scenario
        self._connection = 0
        self._listening = True
        self._sent_at = {}
        self._questions = defaultdict(list)  # ClOrdID -> (connection, time), since it last left
        self._orders = {}  # the unfinished ones

    def committed(self, turn, now, unfinished):
        self._orders = unfinished
        by_id = {sent.cl_ord_id: c.order for c in turn.changes for sent in c.requests}
        for change in turn.changes:
            for request in change.requests:
                if (
                    request.outcome == "not_placed"
                    and request.attempts
                    and not change.order.resolution
                ):
                    self._require_inquiry(change.order, request)
        for entry in turn.entries:
            if isinstance(entry, MessageEntry):
                self._message(entry.direction, parse(entry.data), by_id, now)
        for order in self._orders.values():
            if order.status == "sent":
                silence = now.steady - order.chain[0].attempts[-1].at.steady
                require(
                    silence <= self._scenario.ack_timeout + _SLACK, "silence is doubt", order.key
                )
                require(not self._listening, "a lost link is doubt", order.key)

    def _message(self, direction, message, by_id, now):
        if direction == "in":
            if message.type == "0" and message.get(112) and self._listening:
                self._listening = False
        elif message.type == "A":
            self._connection, self._listening = self._connection + 1, True
        elif message.type in "DGH":
            require(not self._listening, "listen first", message.raw)
        if direction == "out" and message.type == "H":
            self._questions[message.get(11)].append((self._connection, self._timeline.time))
        elif direction == "out" and message.type in "DFG":
            order = by_id[message.get(11)]
            self._request(order, order.named[message.get(11)], now)

    def _request(self, order, request, now):
        if len(request.attempts) > 1:
            self._require_inquiry(order, request)
        elif request.kind == "new":
            self._require_no_recent_doubt(order, now)
        for other in order.open:
            in_flight = other is not request and other.kind != "new" and other.awaited
            require(not in_flight, "one amendment in flight", order.key)
        self._questions.pop(request.cl_ord_id, None)
        self._sent_at[request.cl_ord_id] = self._timeline.time

    def _require_inquiry(self, order, request):
        settle = self._scenario.settle - _SLACK
        if self._scenario.rules.lookup == "none":
            quiet = self._timeline.time - self._sent_at[request.cl_ord_id]
            require(quiet >= settle, "no trace for settle", order.key)
            return
        names = (request.cl_ord_id, request.orig_cl_ord_id)
        asked = any(self._asked_twice(name, settle) for name in names)
        require(asked, "ask twice, settle apart", order.key)

    def _asked_twice(self, cl_ord_id, settle):
        first = {}
        for connection, time in self._questions[cl_ord_id]:
            if time - first.setdefault(connection, time) >= settle:
                return True
        return False

    def _require_no_recent_doubt(self, order, now):
        hold = self._scenario.ack_timeout + self._scenario.settle - _SLACK
        for other in self._orders.values():
            first = other.chain[0]
            if other.terms.symbol == order.terms.symbol and not first.outcome and first.doubt:
                waited = first.awaited or now.steady - first.unsettled[-1].at.steady >= hold
                require(waited, "doubt holds back its symbol", order.key, other.key)
