"""Callers that place, replace and cancel, and repeat each call until it is answered."""

from decimal import Decimal

from fixsafe.errors import FixsafeError
from fixsafe.orders import validation


class Callers:
    def __init__(self, timeline, chance, scenario, host, audit, symbols):
        self._timeline, self._chance, self._host, self._audit = timeline, chance, host, audit
        self._scenario, self._symbols = scenario, symbols
        self._bodies = {}  # by key
        self._prices = {}  # likewise: all that they have asked for
        self._key = None  # of the order that they last came back to
        self._orders = self._replaces = self._restarts = 0
        self.loses_next_answer = False

    def act(self):
        roll, is_quoting = self._chance.random(), self._scenario.is_quoting
        places, repeats, replaces = (0.17, 0.2, 0.88) if is_quoting else (0.5, 0.6, 0.8)
        if roll < places or not self._bodies:
            self._orders += 1
            return self._place(f"k{self._orders}")
        keys = list(self._bodies)[-3 if is_quoting else -6 :]
        if self._key not in keys or self._chance.random() < 0.6:
            self._key = self._chance.choice(keys)
        key = self._key
        if roll < repeats:
            return self._place(key)
        return self._replace(key) if roll < replaces else self._cancel(key)

    def start_over(self, known_keys):
        """As the manual asks after a restore: no key that the store has forgotten is repeated."""
        self._restarts += 1
        self._bodies = {key: body for key, body in self._bodies.items() if key in known_keys}

    def _place(self, key):
        chance = self._chance
        tifs = ("day", "day", "gtc", "ioc") if self._scenario.is_generic else ("gtc", "gtc", "ioc")
        body = {
            "symbol": chance.choice(self._symbols),
            "side": (side := chance.choice(("buy", "sell"))),
            "qty": "100",
            "price": self._pick_price(side, "90", "110"),
            "tif": chance.choice(tifs),
        }
        params = validation.parse_order(self._bodies.setdefault(key, body))
        self._ask(key, key, lambda manager, asked, now: manager.place(key, params, asked, now))

    def _pick_price(self, side, below_market, above_market):
        if self._scenario.is_quoting and self._chance.random() < 0.85:
            return below_market if side == "buy" else above_market
        return self._chance.choice((below_market, above_market))

    def _replace(self, key):
        """A price is new to the run, unless they go back to the order's last but one."""
        self._replaces += 1
        body = self._bodies[key]
        step = Decimal("0.02" if self._scenario.is_quoting else "0.1")
        price = self._pick_price(body["side"], 91, 101) + step * self._replaces
        price += Decimal("0.004") if "rounds" in self._scenario.quirks else 0
        prices = self._prices.setdefault(key, [Decimal(body["price"])])
        goes_back = self._scenario.is_quoting and len(prices) > 1 and self._chance.random() < 0.4
        price = prices[-2] if goes_back else price
        fields = self._chance.choice(
            ({"qty": "150"}, {"qty": "50"}, {"price": price}, {"qty": "120", "price": price})
        )
        change = validation.parse_amendment({"key": f"r{self._replaces}", **fields})
        if self._chance.random() < 0.3:  # as one who quotes
            self._timeline.after(self._chance.uniform(0, self._scenario.pace), self._requote, key)
        if change.price:
            prices.append(price)
            self._audit.asked_for_price(change.key, price, is_new=not goes_back)
        self._ask(
            key, change.key, lambda manager, asked, now: manager.replace(key, change, asked, now)
        )

    def _requote(self, key):
        if key in self._bodies and self._timeline.time < self._scenario.storm:
            self._replace(key)

    def _cancel(self, key):
        self._ask(key, None, lambda manager, _, now: manager.cancel(key, now))

    def _ask(self, key, intent, act):
        began, restarts = self._audit.asked(intent), self._restarts

        def act_as_asked(engine, now):
            return act(engine.manager, now.plus(began - self._timeline.time), now)

        def call():
            if restarts == self._restarts:
                self._host.call(act_as_asked, answered)

        def answered(result):
            if result is not None and self.loses_next_answer:
                self.loses_next_answer, result = False, None
            if result is None:
                self._timeline.after(0.3 * self._scenario.pace, call)
            elif not isinstance(result, FixsafeError):
                self._audit.acknowledged(key, intent)

        call()
