"""Which orders a REST venue can take exactly as they are given."""

import difflib
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from msgspec import structs

from fixsafe.errors import InvalidRequest
from fixsafe.orders.model import EXACT, Amendment, Defaults, OrderParams, OwnNames, plain
from fixsafe.orders.validation import check_needs
from fixsafe.venues.choices import STANDARD
from fixsafe.venues.rest.calls import Market
from fixsafe.venues.rest.profile import OwnExtra, RestProfile

_PRICES = ("price", "stop_price")
_FIX_ONLY = ("expire_time", "account", "display_qty", "instrument", "tags")


@dataclass
class RestRules:
    session: str
    profile: RestProfile
    max_age: float
    margin_mode: str | None = None
    has_vault: bool = False  # orders must name the account, which is not the signer's own
    markets: dict[str, Market] = field(default_factory=dict)  # empty until the first link

    def defaults_for(self, params: OrderParams) -> Defaults:
        if not (owns := self.own_extras(params)):
            return self._standard_defaults(params)
        likes = {key.removesuffix("s"): one.standard_for(params) for key, one in owns.items()}
        given = zip(STANDARD, params.names, strict=True)
        side, kind, tif = (name if key in owns else None for key, name in given)
        like = structs.replace(params, **likes, own=OwnNames(side, kind, tif, ()))
        check_needs(like)
        self._check_clashes(like, owns)
        defaults = self._standard_defaults(like)
        return structs.replace(defaults, own=like.own, side=like.side)

    def own_extras(self, params: OrderParams) -> dict[str, OwnExtra]:
        """For those of its names that are the profile's own, by their tables."""
        names = zip(STANDARD, params.names, strict=True)
        return {key: one for key, name in names if (one := self.profile.orders.own(key, name))}

    def _check_clashes(self, params: OrderParams, owns: dict[str, OwnExtra]) -> None:
        """One part of an order must not undo another. Only the default tif gives way."""
        spelling, is_plain = self.profile.orders, params.tif in (None, "gtc") or "tifs" in owns
        said = {} if is_plain else dict(spelling.tifs.get(params.tif or "", {}))
        for key, one in owns.items():
            # ccxt spells post_only as a type or a tif, which these would then overwrite.
            if params.post_only and key != "sides":
                raise InvalidRequest("post_only: a REST profile's own type or tif cannot have it")
            for name, value in one.params.items():
                if said.setdefault(name, value) != value:
                    raise InvalidRequest(
                        f"{key.removesuffix('s')}: it sets {name}, as does another of the order's "
                        "side, type and tif; leave one out"
                    )

    def _standard_defaults(self, params: OrderParams) -> Defaults:
        spelling, is_stop = self.profile.orders, params.stop_price is not None
        kind, is_market = (
            params.type or ("stop_limit" if is_stop else "limit"),
            params.price is None,
        )
        for name in _FIX_ONLY:
            if getattr(params, name) not in (None, ()):
                raise InvalidRequest(f"{name}: a REST session cannot send this; leave it out")
        if params.side not in ("buy", "sell"):
            sides = ", ".join(["buy", "sell", *spelling.sides])
            raise InvalidRequest(f"side: this venue takes only {sides}")
        self._check_type(kind, params.side)
        if params.reduce_only and not spelling.reduce_only:
            raise InvalidRequest("reduce_only: this venue cannot express it; leave it out")
        rests = is_stop or (params.post_only and not is_market)
        tifs = ["gtc"] if rests else ["ioc"] if is_market else list(spelling.tifs)
        if params.names[2] not in (None, *tifs):
            raise InvalidRequest(f"tif: for such an order this venue takes only {', '.join(tifs)}")
        if params.post_only and (is_market or is_stop or spelling.post_only is None):
            raise InvalidRequest("post_only: this venue cannot express it for such an order")
        self._check_numbers(params)
        tif = params.tif or ("ioc" if kind == "market" else "gtc")
        return Defaults(self.session, kind, tif, self.max_age)

    def types(self, side: str) -> list[str]:
        spelling = self.profile.orders
        has_market, has_stops = side in spelling.market_sides, side in spelling.stops
        offered = {"market": has_market, "limit": True, "stop": has_market and has_stops}
        return [name for name, has in (offered | {"stop_limit": has_stops}).items() if has]

    def _check_type(self, kind: str, side: str) -> None:
        if kind in (types := self.types(side)):
            return
        if kind == "market":
            raise InvalidRequest(
                f"type: this venue has no market {side} of a given quantity; "
                'give a price, with tif "ioc"'
            )
        name = "stop_price" if kind.startswith("stop") and "stop_limit" not in types else "type"
        types += self.profile.orders.types
        raise InvalidRequest(f"{name}: this session takes only the types {', '.join(types)}")

    def check_replace(self, params: OrderParams) -> None:
        if not (method := self.profile.calls.replace):
            raise InvalidRequest(
                f"this venue has no replace in one step: {self.profile.orders.no_replace}. "
                "Cancel, wait until the order is final, then place a new order"
            )
        is_stop = params.stop_price is not None and method.takes("stop_price")
        if (params.type, params.tif) != ("limit", "gtc") and not is_stop:
            raise InvalidRequest("this venue replaces only gtc limit orders")
        self._check_numbers(params)

    def check_change(self, params: OrderParams, change: Amendment) -> None:
        name = "tags" if change.tags else "display_qty"
        raise InvalidRequest(f"{name}: a REST session cannot send this; leave it out")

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

    def check_market(self, params: OrderParams) -> None:
        """ccxt would round without a word."""
        market = self.market(params.symbol)
        for name in ("stop_price", "reduce_only"):
            if getattr(params, name) and market.kind != "swap":
                raise InvalidRequest(f"{name}: this venue takes it only for a perpetual")
        _check_step("qty", params.qty, market.qty_step)
        for name in _PRICES:
            if (price := getattr(params, name)) is not None:
                _check_step(name, price, self._price_step(market, price))

    def _check_numbers(self, params: OrderParams) -> None:
        for name in _PRICES:
            if (price := getattr(params, name)) is not None and price <= 0:
                raise InvalidRequest(f"{name}: give a number above 0")
        if self.markets:  # else the order waits, and is checked before it leaves
            self.check_market(params)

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
