"""Which orders a REST venue can take exactly as they are given."""

import difflib
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from fixsafe.errors import InvalidRequest
from fixsafe.orders.model import EXACT, Defaults, OrderParams, plain
from fixsafe.venues.rest.calls import Market
from fixsafe.venues.rest.profile import RestProfile

_FIX_ONLY = ("stop_price", "expire_time", "account", "display_qty", "instrument", "tags")


@dataclass
class RestRules:
    session: str
    profile: RestProfile
    max_age: float
    margin_mode: str | None = None
    has_vault: bool = False  # orders must name the account, which is not the signer's own
    markets: dict[str, Market] = field(default_factory=dict)  # empty until the first link

    def defaults_for(self, params: OrderParams) -> Defaults:
        spelling, is_market = self.profile.orders, params.type == "market"
        for name in _FIX_ONLY:
            if getattr(params, name) not in (None, ()):
                raise InvalidRequest(f"{name}: a REST session cannot send this; leave it out")
        if params.side == "sell_short":
            raise InvalidRequest("side: this venue takes only buy, sell")
        if is_market and params.side not in spelling.market_sides:
            raise InvalidRequest(
                f"type: this venue has no market {params.side} of a given quantity; "
                'give a price, with tif "ioc"'
            )
        tifs = ["ioc"] if is_market else ["gtc"] if params.post_only else list(spelling.tifs)
        if params.tif not in (None, *tifs):
            raise InvalidRequest(f"tif: for such an order this venue takes only {', '.join(tifs)}")
        if params.post_only and (is_market or spelling.post_only is None):
            raise InvalidRequest("post_only: this venue cannot express it for such an order")
        self._check_numbers(params)
        tif = params.tif or ("ioc" if is_market else "gtc")
        return Defaults(self.session, params.type or "limit", tif, self.max_age)

    def check_replace(self, params: OrderParams) -> None:
        if not self.profile.calls.replace:
            raise InvalidRequest(
                f"this venue has no replace in one step: {self.profile.orders.no_replace}. "
                "Cancel, wait until the order is final, then place a new order"
            )
        if (params.type, params.tif) != ("limit", "gtc"):
            raise InvalidRequest("this venue replaces only gtc limit orders")
        self._check_numbers(params)

    def market(self, symbol: str) -> Market:
        if market := self.markets.get(symbol):
            return market
        alike = [one.symbol for one in self.markets.values() if symbol in one.names]
        close = alike or difflib.get_close_matches(symbol.upper(), self.markets, n=1)
        advice = f"did you mean {close[0]}?" if close else f"use one like {min(self.markets)}"
        raise InvalidRequest(f"symbol: the venue listed no such market at the logon; {advice}")

    def values(self, symbol: str) -> dict[str, Any]:
        """For the placeholders of any call in this market."""
        market = self.market(symbol)
        return {
            "symbol": market.symbol,
            "market": market.id,
            "kind": self.profile.orders.kinds[market.kind],
            "margin_mode": self.margin_mode,
            "has_vault": self.has_vault,
        }

    def check_steps(self, params: OrderParams) -> None:
        """ccxt would round without a word."""
        market, price = self.market(params.symbol), params.price
        _check_step("qty", params.qty, market.qty_step)
        if price is not None:
            _check_step("price", price, self._price_step(market, price))

    def _check_numbers(self, params: OrderParams) -> None:
        if params.price is not None and params.price <= 0:
            raise InvalidRequest("price: give a number above 0")
        if self.markets:  # else the order waits, and is checked before it leaves
            self.check_steps(params)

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
