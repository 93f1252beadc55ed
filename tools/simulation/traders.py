"""Callers that place, replace and cancel, and repeat each call until it is answered."""

from fixsafe.errors import FixsafeError
from fixsafe.orders import parsing


class Traders:
    def __init__(self, timeline, chance, rules, host, audit):
        self._timeline, self._chance, self._host, self._audit = timeline, chance, host, audit
        self._rules, self._bodies = rules, {}
        self._replaces = 0
        self.loses_next_answer = False

    def act(self):
        chance, roll = self._chance, self._chance.random()
        if roll < 0.5 or not self._bodies:
            return self._place(f"k{len(self._bodies)}")
        key = f"k{max(0, len(self._bodies) - chance.randint(1, 6))}"
        if roll < 0.6:
            return self._place(key)
        return self._replace(key) if roll < 0.8 else self._cancel(key)

    def check_with_venue(self, venue):
        """A person looks up the orders that were left to them, and records what they find."""
        at_venue = {self._audit.key_of(theirs): theirs for theirs in venue.orders}
        for order in list(self._host.engine.desk.unfinished.values()) if self._host.engine else ():
            if order.status != "in_doubt" or "resolve" not in order.reason:
                continue
            theirs = at_venue.get(order.key)
            if theirs is None:
                self._resolve(order.key, status="not_placed")
            elif not theirs.is_open:
                status = "expired" if theirs.state == "done_for_day" else str(theirs.state)
                self._resolve(order.key, status=status, filled_qty=theirs.filled_qty)

    def guess(self):
        """A person is sure that an order in doubt was not placed, and may well be wrong."""
        orders = self._host.engine.desk.unfinished.values() if self._host.engine else ()
        if doubtful := [order.key for order in orders if order.status == "in_doubt"]:
            self._resolve(self._chance.choice(doubtful), status="not_placed")
        return bool(doubtful)

    def _resolve(self, key, **fields):
        verdict = parsing.parse_resolution({"note": "asked the venue", **fields})
        self._host.call(lambda desk, now: desk.resolve(key, verdict, now), lambda _: None)

    def _place(self, key):
        chance = self._chance
        body = {
            "symbol": chance.choice(("AAA", "BBB")),
            "side": chance.choice(("buy", "sell")),
            "qty": "100",
            "price": chance.choice(("90", "110")),
            "tif": chance.choice(("day", "day", "gtc", "ioc")),
            "account": key,  # how the venue's book tells us which key an order came from
        }
        if self._rules.venue:
            del body["account"]
            body |= {"symbol": self._rules.symbol, "tif": body["tif"].replace("day", "gtc")}
        terms = parsing.parse_order(self._bodies.setdefault(key, body))
        self._ask(key, key, lambda desk, asked, now: desk.place(key, terms, asked, now))

    def _replace(self, key):
        self._replaces += 1
        fields = self._chance.choice(
            ({"qty": "150"}, {"qty": "50"}, {"price": "95"}, {"price": "105"})
        )
        change = parsing.parse_amendment({"key": f"r{self._replaces}", **fields})
        self._ask(key, change.key, lambda desk, asked, now: desk.replace(key, change, asked, now))

    def _cancel(self, key):
        self._ask(key, None, lambda desk, _, now: desk.cancel(key, now))

    def _ask(self, key, intent, act):
        began = self._audit.asked(intent)

        def act_as_asked(desk, now):
            return act(desk, now.plus(began - self._timeline.time), now)

        def answered(result):
            if result is not None and self.loses_next_answer:
                self.loses_next_answer, result = False, None
            if result is None:
                self._timeline.after(0.3, self._host.call, act_as_asked, answered)
            elif not isinstance(result, FixsafeError):
                self._audit.acknowledged(key, intent, self._host.store.reader)

        self._host.call(act_as_asked, answered)
