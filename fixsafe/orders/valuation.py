"""What an order or a day's fills are worth. Where that cannot be known, a text says what to set."""

from collections.abc import Callable, Mapping
from decimal import Decimal

from fixsafe.orders.activity import Turnover
from fixsafe.orders.holding import Holding, describes_contract, folded, is_contract, option_series
from fixsafe.orders.limits import Limits, SymbolLimits
from fixsafe.orders.model import EXACT, ZERO, Instrument, OrderParams

_NO_TABLE = SymbolLimits()


class Valuation:
    def __init__(
        self,
        path: str,
        limits: Limits,
        contract_sizes: Mapping[str, Decimal],
        last_price: Callable[[OrderParams], Decimal | None],
    ) -> None:
        """`path` names the table of `limits`. `contract_sizes` are as the venue lists them."""
        self._path, self._limits, self.contract_sizes = path, limits, contract_sizes
        self._last_price = last_price
        self._spellings = {folded(symbol): table for symbol, table in limits.symbols.items()}

    def of_order(
        self, params: OrderParams, qty: Decimal, rests_at: Decimal | None = None
    ) -> Decimal | str:
        """Of so much of it. `rests_at` is its limit at the venue, if it works there."""
        market_price = self._assumed_price(params.symbol, params.instrument)
        if params.price is None and not market_price:
            return (
                f"that of a {params.names[1]} order cannot be known; give a limit price, or "
                f"set {self._key('market_price', params.symbol)}"
            )
        price = highest_price(params)
        if params.price is None or params.side != "buy":  # a seller's limit is only a floor
            known = [market_price or None, self._last_price(params)]
            if known == [None, None]:  # each of these shows that the market is no higher
                known = [rests_at, params.stop_price, params.price if params.post_only else None]
            if not (prices := [one.copy_abs() for one in known if one is not None]):
                return (
                    f"that of a sell cannot be known, as it may trade above its limit and "
                    f"{params.symbol} has no fill; set {self._key('market_price', params.symbol)}"
                )
            price = max(price, *prices)
        value = EXACT.multiply(qty, price)
        return self._multiplied(value, params.symbol, params.instrument, is_contract(params))

    def of_fills(self, holding: Holding, turnover: Turnover) -> Decimal | str:
        (value, unpriced), symbol, instrument = turnover, holding.symbol, holding.instrument
        market_price = self._assumed_price(symbol, instrument)
        if unpriced and not market_price:
            key = self._key("market_price", symbol)
            return f"that of a fill without a price cannot be known; set {key}"
        value = EXACT.fma(unpriced, market_price, value)
        return value and self._multiplied(value, symbol, instrument, describes_contract(instrument))

    def market_price(self, params: OrderParams) -> tuple[Decimal | None, str]:
        """With the key that sets it. The symbol's is not the price of an option on it."""
        table = self._table(params.symbol)
        if series := option_series(params.instrument):
            key = self._key(f'option_prices."{series}"', params.symbol)
            return table.option_prices.get(series), key
        return table.market_price, self._key("market_price", params.symbol)

    def _assumed_price(self, symbol: str, instrument: Instrument | None) -> Decimal:
        table = self._table(symbol)
        own = table.option_prices and table.option_prices.get(option_series(instrument))
        return (own or table.market_price or ZERO).copy_abs()

    def _multiplied(
        self, value: Decimal, symbol: str, instrument: Instrument | None, needs_multiplier: bool
    ) -> Decimal | str:
        kind = instrument.security_type if instrument else None
        own = self._table(symbol).multiplier or self.contract_sizes.get(symbol)
        if multiplier := own or self._limits.multipliers.get(kind or ""):
            return EXACT.multiply(value, multiplier)
        if not needs_multiplier:
            return value
        by_type = f" or {self._path}.multipliers.{kind}" if kind else ""
        return (
            "that of a contract cannot be known without its multiplier; set "
            f"{self._key('multiplier', symbol)}{by_type}"
        )

    def _table(self, symbol: str) -> SymbolLimits:
        """A position may have another spelling than its orders, as from a holdings file."""
        return self._limits.symbols.get(symbol) or self._spellings.get(folded(symbol), _NO_TABLE)

    def _key(self, name: str, symbol: str) -> str:
        return f'{self._path}.symbols."{symbol}".{name}'


def highest_price(params: OrderParams) -> Decimal:
    return (params.stop_price or ZERO if params.price is None else params.price).copy_abs()
