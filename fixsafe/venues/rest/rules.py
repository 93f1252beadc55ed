"""Which orders a REST venue can take exactly as they are given."""

import difflib
from dataclasses import dataclass, field
from decimal import Decimal

from msgspec import structs

from fixsafe.errors import InvalidRequest
from fixsafe.orders.numbers import EXACT, plain
from fixsafe.orders.terms import Terms
from fixsafe.venues.rest.calls import Market
from fixsafe.venues.rest.profile import RestProfile

_FIX_ONLY = ("stop_price", "expire_time", "account", "display_qty", "instrument", "tags")


@dataclass
class RestRules:
    session: str
    profile: RestProfile
    max_age: float
    markets: dict[str, Market] = field(default_factory=dict)  # empty until the first link

    def complete(self, terms: Terms) -> Terms:
        spelling, is_market = self.profile.orders, terms.type == "market"
        for name in _FIX_ONLY:
            if getattr(terms, name) not in (None, ()):
                raise InvalidRequest(f"{name}: a REST session cannot send this; leave it out")
        if terms.side == "sell_short":
            raise InvalidRequest("side: this venue takes only buy, sell")
        if is_market and terms.side not in spelling.market_sides:
            raise InvalidRequest(
                f"type: this venue has no market {terms.side} of a given quantity; "
                'give a price, with tif "ioc"'
            )
        tifs = ["ioc"] if is_market else ["gtc"] if terms.post_only else list(spelling.tifs)
        if terms.tif not in (None, *tifs):
            raise InvalidRequest(f"tif: for such an order this venue takes only {', '.join(tifs)}")
        if terms.post_only and (is_market or spelling.post_only is None):
            raise InvalidRequest("post_only: this venue cannot express it for such an order")
        self._check_numbers(terms)
        return structs.replace(
            terms,
            session=self.session,
            type=terms.type or "limit",
            tif=terms.tif or ("ioc" if is_market else "gtc"),
            max_age=terms.max_age or self.max_age,
        )

    def check_replace(self, terms: Terms) -> None:
        if not self.profile.calls.replace:
            raise InvalidRequest(
                f"this venue has no replace in one step: {self.profile.orders.no_replace}. "
                "Cancel, wait until the order is final, then place a new order"
            )
        if (terms.type, terms.tif) != ("limit", "gtc"):
            raise InvalidRequest("this venue replaces only gtc limit orders")
        self._check_numbers(terms)

    def market(self, symbol: str) -> Market:
        if market := self.markets.get(symbol):
            return market
        alike = [one.symbol for one in self.markets.values() if symbol in one.names]
        close = alike or difflib.get_close_matches(symbol.upper(), self.markets, n=1)
        advice = f"did you mean {close[0]}?" if close else f"use one like {min(self.markets)}"
        raise InvalidRequest(f"symbol: the venue listed no such market at the logon; {advice}")

    def check_steps(self, terms: Terms) -> None:
        """ccxt would round without a word."""
        market, price = self.market(terms.symbol), terms.price
        _check_step("qty", terms.qty, market.qty_step)
        if price is not None:
            _check_step("price", price, self._price_step(market, price))

    def _check_numbers(self, terms: Terms) -> None:
        if terms.price is not None and terms.price <= 0:
            raise InvalidRequest("price: give a number above 0")
        if self.markets:  # else the order waits, and is checked before it leaves
            self.check_steps(terms)

    def _price_step(self, market: Market, price: Decimal) -> Decimal | None:
        if not (rule := self.profile.orders.price_digits) or not market.qty_step:
            return market.price_step
        significant, decimals = rule
        by_digits = min(0, price.adjusted() + 1 - significant)
        return Decimal(1).scaleb(max(by_digits, min(0, -decimals - market.qty_step.adjusted())))


def _check_step(name: str, value: Decimal, step: Decimal | None) -> None:
    if step and EXACT.remainder(value, step):
        raise InvalidRequest(
            f"{name}: this market takes multiples of {plain(step)}, and fixsafe rounds nothing"
        )
