"""The person who runs the gateway. They follow the manual, and check with the venue."""

from fixsafe.orders import validation
from fixsafe.orders.views import view_order
from fixsafe.session.seqnums import Renumbering
from tools.simulation.audit import words_for
from tools.simulation.violation import require


def is_invited(order):
    """A person acts on an order only once its `reason` tells them to."""
    return "order resolve" in (order.reason or "")


class Person:
    def __init__(self, timeline, chance, scenario, host, market, audit):
        self._timeline, self._chance, self._scenario = timeline, chance, scenario
        self._host, self._market, self._audit = host, market, audit
        self._back_at = 0.0  # from a halt of their own, or from asking the venue after a restore
        self._overlooked = 0
        self.misjudges = False  # the next replace that is in doubt

    def doubts(self):
        orders = self._host.store.reader.live_orders() if self._host.engine else ()
        return [view_order(order) for order in orders if order.is_in_doubt]

    # The session

    def mind_the_gateway(self):
        host = self._host
        if host.engine is None:
            return
        if host.route.state == "stopped":
            require(self._scenario.loses_reports, "no needless stop", host.route.reason)
            self._mend_numbers()
        elif self._is_turned_away() and self._takes_notice():
            self._mend_numbers()
        elif host.route.is_halted and host.route.is_ready and self._timeline.time >= self._back_at:
            self.resolve_doubts()
            host.call(lambda engine, now: engine.manager.resume(True, now))
            if self._audit.client:
                self._audit.client.resumed()

    def _takes_notice(self):
        """Sooner or later, and at the tenth time for sure."""
        self._overlooked = 0 if self._chance.random() < 0.2 else (self._overlooked + 1) % 10
        return not self._overlooked

    def _is_turned_away(self):
        """The venue hangs up on each Logon, and they ask it why."""
        ours, theirs = self._host.route.info(), self._market.numbers
        is_low = ours.state == "disconnected" and theirs and ours.next_out < theirs.next_in
        return is_low and "hangs up on a low Logon" in self._scenario.quirks

    def _mend_numbers(self):
        ours, theirs = self._host.route.info(), self._market.numbers
        oldest = self._market.broker.dialect.oldest_kept if self._market.broker else 0
        if theirs is None or self._chance.random() < 0.3:
            self.renumber(Renumbering(reset=True))
        else:
            next_in = max(oldest, min(ours.next_in, theirs.next_out))
            self.renumber(Renumbering(next_in, theirs.next_in))

    def renumber(self, change):
        self._host.call(lambda engine, now: engine.route("venue").renumber(change, now))

    def halt(self):
        self._back_at = max(self._back_at, self._timeline.time + self._scenario.pace)
        self._host.call(lambda engine, now: engine.manager.halt("a test", now))

    def mind_restore(self):
        """They get the venue's list once the session is back, and the venue has settled."""
        self._back_at = self._timeline.time + 3 * self._scenario.pace

    # Orders

    def resolve_doubts(self):
        if self._timeline.time < self._back_at:
            return
        if self._market.late_calls and not self._host.facts.settles:
            return  # no wait shows such a request dead, so they ask the venue's support
        at_venue = self._audit.orders_at_venue()
        for ours in filter(is_invited, self.doubts()):
            self._resolve(ours.key, **self._verdict(ours, *at_venue[ours.key][:1]))

    def _verdict(self, ours, theirs=None):
        if theirs is None:
            return {"status": "not_placed"}
        if theirs.is_open and (ours.cl_ord_id is None or self._market.is_hidden(theirs)):
            self._market.do(self._market.venue.cancel, theirs)  # fixsafe cannot reach it
            (theirs,) = self._audit.orders_at_venue()[ours.key]
        self._market.seen_by_person.add(theirs.order_id)
        status = "open" if theirs.is_open else words_for(theirs, self._scenario)[0]
        is_replaced = self._audit.is_replaced(ours, theirs)
        return {"status": status, "filled_qty": theirs.filled_qty, "replaced": is_replaced or None}

    def guess(self):
        """They are sure that an order in doubt was not placed, and may well be wrong."""
        if keys := [order.key for order in self.doubts() if order.status == "in_doubt"]:
            self._audit.guessed.add(key := self._chance.choice(keys))
            self._resolve(key, status="not_placed")
        return bool(keys)

    def misjudge_a_replace(self):
        """The next that is in doubt. They are right about the order, but not about the replace."""
        was_waiting, self.misjudges = self.misjudges, True
        if not was_waiting:
            self._look_for_a_replace()
        return not was_waiting

    def _look_for_a_replace(self):
        if not self.misjudges:
            return
        at_venue = self._audit.orders_at_venue()
        orders = [
            (ours, theirs)
            for ours in self.doubts()
            for theirs in at_venue[ours.key]
            if ours.pending == "replace" and theirs.is_open
        ]
        if not orders:
            self._timeline.after(self._scenario.pace / 5, self._look_for_a_replace)
            return
        (ours, theirs), self.misjudges = self._chance.choice(orders), False
        self._audit.guessed.add(ours.key)
        is_replaced = not self._audit.is_replaced(ours, theirs)
        if is_replaced:
            doubted = (link.cl_ord_id for link in ours.chain if link.status == "in_doubt")
            self._audit.said_replaced.update(doubted)
        self._resolve(ours.key, status="open", filled_qty=theirs.filled_qty, replaced=is_replaced)

    def _resolve(self, key, **fields):
        verdict = validation.parse_resolution({"note": "asked the venue", **fields})

        def answered(result):
            if isinstance(result, Exception):
                self._audit.refused_verdicts[key] = f"{fields}: {result}"

        self._host.call(lambda engine, now: engine.manager.resolve(key, verdict, now), answered)
