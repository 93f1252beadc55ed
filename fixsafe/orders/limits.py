"""A session's `limits` table."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct, structs

from fixsafe.errors import InvalidRequest
from fixsafe.orders.validation import check_label

OTHER_LABELS = "*"  # one table for all orders whose label has none, or that have no label
_NUMBER_MAX = 10**18


class Bounds(Struct, frozen=True, forbid_unknown_fields=True):
    order_qty: Decimal | None = None
    order_notional: Decimal | None = None
    position: Decimal | None = None
    open_orders: Annotated[int, Meta(ge=0)] | None = None
    price_band: Decimal | None = None  # a fraction of the reference price
    daily_notional: Decimal | None = None

    def __post_init__(self) -> None:
        for name, value in zip(Bounds.__struct_fields__, structs.astuple(self), strict=False):
            if isinstance(value, Decimal) and not (value.is_finite() and 0 <= value < _NUMBER_MAX):
                raise ValueError(f"{name} must be a number from 0 up")


class SymbolLimits(Bounds, frozen=True):
    market_price: Decimal | None = None  # assumed where neither the order nor a fill gives one
    option_prices: dict[str, Decimal] = {}  # the same for its options, by series
    multiplier: Decimal | None = None  # units in a contract

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.market_price is not None and not _is_positive(self.market_price.copy_abs()):
            raise ValueError("market_price must be a number other than 0")
        if not all(map(_is_positive, self.option_prices.values())):
            raise ValueError("option_prices must be numbers above 0")
        if self.multiplier is not None and not _is_positive(self.multiplier):
            raise ValueError("multiplier must be a number above 0")


class _ForAllSymbols(Bounds, frozen=True):
    """`open_orders` and `daily_notional` bound them together. The others are each one's default."""

    accounts: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.price_band and self.price_band >= 1:
            raise ValueError(
                "price_band is a fraction: write 5% as 0.05. Only a symbol's may be 1 or more"
            )


class LabelLimits(_ForAllSymbols, frozen=True):
    symbols: dict[str, Bounds] = {}


class Limits(_ForAllSymbols, frozen=True):
    rate: Annotated[int, Meta(ge=1)] | None = None  # messages a second
    symbols: dict[str, SymbolLimits] = {}
    multipliers: dict[str, Decimal] = {}  # by SecurityType (167), where a symbol has none
    labels: dict[str, LabelLimits] = {}  # on top of the session's

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(map(_is_positive, self.multipliers.values())):
            raise ValueError("multipliers must be numbers above 0")
        for label in self.labels.keys() - {OTHER_LABELS}:
            try:
                check_label(label)
            except InvalidRequest as error:
                raise ValueError(f"labels has {label!r}, which is no {error}") from None


def _is_positive(value: Decimal) -> bool:
    return value.is_finite() and 0 < value < _NUMBER_MAX
