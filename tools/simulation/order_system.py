"""An order system that trades through the gateway by FIX, and resends what is unanswered."""

from decimal import Decimal

from fixsafe.wire.timestamps import format_utc
from tools.simulation.blotter import ClientOrder, ClientRequest

_TIFS = {"day": "0", "gtc": "1", "ioc": "3"}
_PATIENCE_MAX = 60.0


class OrderSystem:
    def __init__(self, timeline, chance, scenario, engine, blotter, symbols):
        self._timeline, self._chance, self._scenario = timeline, chance, scenario
        self.engine, self._blotter, self._symbols = engine, blotter, symbols
        self._prefix = chance.choice(("C", "C", "desk 1/é:"))
        self._flags_resends = chance.choice((1, 1, 0.5, 0))  # the share that has 97=Y
        self._ids = self._replaces = 0
        self._order = None  # that it last came back to
        self._in_reach, self._yesterday, self._free_ids = [], [], []

    def act(self):
        chance, roll, orders = self._chance, self._chance.random(), self._in_reach[-6:]
        if not self.engine.is_up:
            return
        if roll < 0.4 or not orders:
            self._place()
        else:
            working = [order for order in self._in_reach if not order.has_ended][-6:]
            if self._order not in orders or chance.random() < 0.7:
                self._order = chance.choice(
                    working if working and chance.random() < 0.7 else orders
                )
            if roll < 0.5:  # as one whose own records are behind
                self._resend(chance.choice(self._order.requests))
            elif roll < 0.6:
                self._ask(self._order)
            else:
                self._replace(self._order) if roll < 0.82 else self._cancel(self._order)
        if self._yesterday and chance.random() < 0.15:
            self._resend(chance.choice(self._yesterday).requests[0], is_flagged=True)
        if chance.random() < 0.15:  # so that several share a turn
            self.act()

    def begin_day(self):
        """Its ClOrdIDs start again, but for those of the orders that it carries over."""
        ended = [order for order in self._in_reach if order.has_ended]
        self._in_reach = [order for order in self._in_reach if not order.has_ended]
        self._yesterday = [order for order in ended if order.order_id]
        self._free_ids = [request for order in ended for request in order.requests]
        self.engine.resets_next = True

    def _place(self):
        """Each order has a quantity of its own, by which the checkers know it anywhere."""
        chance = self._chance
        tifs = ("day", "day", "gtc", "ioc") if self._scenario.is_generic else ("gtc", "gtc", "ioc")
        names = {55: chance.choice(self._symbols), 54: chance.choice("12")}
        qty, price = Decimal(101 + len(self._blotter.orders)), Decimal(chance.choice((90, 110)))
        order = ClientOrder(names, _TIFS[chance.choice(tifs)], qty, price, self._timeline.time)
        self._blotter.orders[qty] = order
        self._in_reach.append(order)
        self._request(order, "D", qty, price)

    def _replace(self, order):
        """Likewise, each has a quantity or a price of its own."""
        self._replaces += 1
        chance, qty, price, count = self._chance, order.qty, order.price, len(order.requests)
        changes = chance.choice(("qty", "price", "both"))
        if changes != "price":
            qty = Decimal(chance.choice((max(70 - count, 1), 300 + count)))
        if changes != "qty":
            price = chance.choice((81, 111)) + Decimal(self._replaces) / 10
            price += Decimal("0.004") if "rounds" in self._scenario.quirks else 0
        self._request(order, "G", qty, price).has_new_price = changes != "qty"

    def _cancel(self, order):
        self._request(order, "F", order.qty, None)

    def _request(self, order, msg_type, qty, price):
        self._ids += 1
        # An order that has opened again holds its IDs for another hour.
        self._free_ids = [one for one in self._free_ids if not one.order.was_reopened]
        cl_ord_id = f"{self._prefix}{self._ids}"
        if self._free_ids:
            cl_ord_id = self._free_ids.pop(0).cl_ord_id
        fields = {11: cl_ord_id, **order.names, 38: qty, 60: format_utc(self.engine.now.utc)}
        if msg_type != "D":  # it may count on its last replace, or go by the last one confirmed
            latest = [one for one in order.requests if one.msg_type != "F"][-1].cl_ord_id
            fields[41] = latest if self._chance.random() < 0.3 else order.cl_ord_id
            if self._ids % 2:
                fields[37] = order.order_id or "NONE"
        if msg_type != "F":
            fields |= {21: "1", 40: "2", 44: price, 59: order.tif}
        request = ClientRequest(order, msg_type, fields, self._timeline.time)
        self._blotter.add(request)
        self.engine.send(msg_type, fields)
        self._until(lambda: request.is_received, lambda: self._resend(request))
        return request

    def _resend(self, request, is_flagged=False):
        # As the manual asks after a restore: nothing that the store may have lost is sent as new.
        is_flagged |= request.order.is_restored or self._chance.random() < self._flags_resends
        if not is_flagged:
            request.sent_at, request.is_repeated = self._timeline.time, True
        self.engine.send(request.msg_type, request.fields, is_flagged)

    def ask_after_restore(self):
        for order in self._in_reach:
            if order.is_restored:
                self._ask(order)

    def _ask(self, order):
        def send():
            self.engine.send("H", {11: order.requests[0].cl_ord_id, **order.names})

        if not order.is_asking:
            order.is_asking = True
            send()
            self._until(lambda: not order.is_asking, send)

    def _until(self, is_done, send, patience=None):
        def look():
            if not is_done():
                if self.engine.is_up:
                    send()
                self._until(is_done, send, min(2 * patience, _PATIENCE_MAX))

        patience = patience or self._chance.choice((0.3, 2)) * self._scenario.pace
        self._timeline.after(patience, look)
