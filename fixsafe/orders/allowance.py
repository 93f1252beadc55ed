"""One table of limits, a session's or a label's: how much of it is used, and each check."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from fixsafe.errors import OverLimit
from fixsafe.orders.exposure import DailyNotional, Exposure
from fixsafe.orders.holding import Holding, folded
from fixsafe.orders.limits import LabelLimits, Limits
from fixsafe.orders.model import EXACT, OrderParams, Tags
from fixsafe.orders.positions import Positions
from fixsafe.orders.valuation import Valuation

_ACCOUNT_ROLES = ("24", "38")  # customer account, position account


class Allowance:
    def __init__(
        self, path: str, table: Limits | LabelLimits, positions: Positions, valuation: Valuation
    ) -> None:
        self._path, self._table = path, table
        self._positions, self._valuation = positions, valuation
        self._spellings = {folded(symbol): symbol for symbol in table.symbols}
        self.exposure, self.daily = Exposure(positions), DailyNotional()
        self.open: Counter[str | None] = Counter()  # orders by symbol; None counts them all
        tables = (table, *table.symbols.values())
        self.has_daily_bound = any(one.daily_notional is not None for one in tables)

    def check_symbol(self, symbol: str) -> None:
        if symbol not in self._table.symbols and (listed := self._spellings.get(folded(symbol))):
            raise OverLimit(
                f'symbol: "{symbol}" would miss the limits of "{listed}"; spell it so, or '
                f'add the table {self._path}.symbols."{symbol}"'
            )

    def check_accounts(self, params: OrderParams) -> None:
        allowed = self._table.accounts or ()
        for account in (params.account, *_accounts_in(params.tags)) if allowed else ():
            if account not in allowed:
                problem = f'"{account}" is not allowed' if account else "the order names no account"
                raise OverLimit(
                    f"accounts: {problem}; give one of {', '.join(allowed)} ({self._path}.accounts)"
                )

    def check_open_orders(self, symbol: str) -> None:
        for name, bound in self._bounds("open_orders", symbol):
            if self.open[name] >= bound:
                limit = f"{bound} ({self._key('open_orders', name)})"
                raise OverLimit(f"open_orders: the limit is {limit}; cancel an order first")

    def check_qty(self, params: OrderParams) -> None:
        if bounds := self._bounds("order_qty", params.symbol):
            self._check("order_qty", *bounds[-1], params.qty, "the quantity is")

    def check_notional(self, params: OrderParams) -> None:
        if bounds := self._bounds("order_notional", params.symbol):
            notional = self._valuation.of_order(params, params.qty)
            self._check("order_notional", *bounds[-1], notional, "the notional is")

    def check_position(self, holding: Holding, buys: bool, added: Decimal) -> None:
        if bounds := self._bounds("position", holding.symbol):
            side = "long" if buys else "short"
            words = f"with all working orders filled, {holding.symbol} would be {side}"
            self._check("position", *bounds[-1], self.exposure.worst(holding, buys, added), words)

    def check_daily(self, symbol: str, added: Decimal | str) -> None:
        for name, bound in self._bounds("daily_notional", symbol):
            among = name and folded(name)
            for why in self.daily.unknown[among].values():
                raise OverLimit(f"daily_notional: an earlier order counts toward it, and {why}")
            total = added if isinstance(added, str) else EXACT.add(self.daily.sums[among], added)
            words = "with all working orders filled, the day's would be"
            self._check("daily_notional", name, bound, total, words)

    def check_price(self, params: OrderParams, holding: Holding) -> None:
        """A buy may lie any way below the reference, and a sell above."""
        if params.price is None or not (bounds := self._bounds("price_band", params.symbol)):
            return
        name, band = bounds[-1]
        key, buys = self._key("price_band", name), params.side == "buy"
        reference, source = self._positions.last_price(holding), "the last fill"
        if reference is None:
            reference, source = self._valuation.market_price(params)
        if reference is None:
            raise OverLimit(
                f"price_band: there is no fill in {params.symbol} to compare the price with "
                f"({key}); set {source}"
            )
        stop = params.stop_price
        if stop is not None and (stop > reference if buys else stop < reference):
            reference, source = stop, "its stop_price"  # the market is there when it triggers
        width = EXACT.multiply(band, reference.copy_abs())
        edge = EXACT.add(reference, width) if buys else EXACT.subtract(reference, width)
        if params.price > edge if buys else params.price < edge:
            raise OverLimit(
                f"price_band: {params.price:f} is {'above' if buys else 'below'} "
                f"{edge.normalize(EXACT):f}, which is {band:%} ({key}) through {reference:f} "
                f"({source}); check the price, or widen the band if the market has moved"
            )

    def _bounds(self, name: str, symbol: str) -> list[tuple[str | None, Decimal]]:
        """That of the whole table under None, and then the symbol's own; each if it is set."""
        tables = (None, self._table), (symbol, self._table.symbols.get(symbol))
        return [
            (key, bound) for key, one in tables if (bound := getattr(one, name, None)) is not None
        ]

    def _check(
        self, name: str, symbol: str | None, bound: Decimal, value: Decimal | str, words: str
    ) -> None:
        if isinstance(value, str):
            raise OverLimit(f"{name}: {value}")
        if value > bound:
            limit = f"{bound:f} ({self._key(name, symbol)})"
            raise OverLimit(f"{name}: {words} {value:f}, and the limit is {limit}; order less")

    def _key(self, name: str, symbol: str | None) -> str:
        return f'{self._path}.symbols."{symbol}".{name}' if symbol else f"{self._path}.{name}"


def _accounts_in(tags: Tags) -> Iterator[str]:
    """Each AllocAccount (79), and each PartyID (448) whose PartyRole (452) is an account."""
    party = ""
    for tag, value in tags:
        if tag == 79:
            yield value
        elif tag == 448:
            party = value
        elif tag == 452 and value.strip().lstrip("0") in _ACCOUNT_ROLES:
            yield party
