"""Checkers of the recovery rules themselves, for breaches that chance seldom turns into harm."""

from collections import Counter

from tools.simulation.violation import require

_SLACK = 1e-3


class Conduct:
    def __init__(self, scenario, facts):
        self._scenario, self._facts = scenario, facts
        self._listening = True
        self._cancels = Counter()  # by key, on this connection
        self._unconfirmed = {}  # ClOrdID of a replace -> that of its order
        self._last_rank = 0

    def heard(self, message):
        get = message.values.get
        if message.type == "0" and get(112):
            self._listening = False
        elif message.type == "8" and get(150) not in ("6", "A", "E"):
            self._unconfirmed = {
                new: old
                for new, old in self._unconfirmed.items()
                if get(11) not in (new, old) and get(41) != new
            }

    def said(self, message, order, book, now):
        if message.type == "A":
            self._listening = True
            self._cancels.clear()
        elif message.type in ("D", "G", "H", "XAK"):
            require(not self._listening, "listen first", message.raw)
        if order is None:
            return
        request = order.named[message.get(11)]
        self._cancels[order.key] += request.kind == "cancel"
        if request.kind == "replace":
            self._unconfirmed[request.cl_ord_id] = request.orig_cl_ord_id
        if request.kind == "new" and len(request.attempts) == 1:
            require(not self._is_held(order, book, now, -_SLACK), "doubt holds back", order.key)
        if self._facts.ids_rise:
            require(request.rank >= self._last_rank, "IDs rise", order.key)
        self._last_rank = max(self._last_rank, request.rank)
        for other in order.open:
            in_flight = other is not request and other.kind != "new" and other.awaited
            require(not in_flight, "one amendment in flight", order.key)

    def judge(self, order, request):
        if order.resolution:
            return
        if request.outcome == "rejected" and request.kind != "cancel":
            require(not request.unsettled, "a refusal ends one attempt", order.key)
        if request.outcome == "accepted":
            require(
                request.cl_ord_id not in self._unconfirmed, "pending confirms nothing", order.key
            )

    def gap_filled(self, numbers, book, epoch):
        """No answer is coming to what was skipped."""
        for watch in book.watches.values():
            for request in watch.order.open:
                ticket = request.awaited and request.awaited.ticket
                is_skipped = ticket and ticket[0] == epoch and ticket[1] in numbers
                require(not is_skipped, "what is skipped is in doubt", watch.order.key)

    def turn_ended(self, book, now, can_send):
        for watch in book.watches.values():
            order = watch.order
            if order.status == "sent":
                silence = now.steady - order.chain[0].attempts[-1].at.steady
                require(
                    silence <= self._scenario.ack_timeout + _SLACK, "silence is doubt", order.key
                )
                require(not self._listening, "a lost link is doubt", order.key)
            if not can_send:
                continue
            if not order.chain[0].attempts:
                require(
                    self._is_held(order, book, now, _SLACK), "nothing waits needlessly", order.key
                )
            if order.cancel and order.cancel.doubt and not order.current:
                require(self._cancels[order.key] > 1, "cancels stand", order.key)

    def _is_held(self, order, book, now, slack):
        hold = self._scenario.ack_timeout + self._scenario.settle + slack
        for watch in book.watches.values():
            other, request = watch.order, watch.order.current
            same_lane = self._facts.ids_rise or other.terms.symbol == order.terms.symbol
            in_doubt = request and request.doubt and not request.awaited
            if same_lane and in_doubt and now.steady - request.unsettled[-1].at.steady < hold:
                return True
        return False
