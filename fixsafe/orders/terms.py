"""What callers may ask for."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Side = Literal["buy", "sell", "sell_short"]
OrderType = Literal["market", "limit", "stop", "stop_limit"]
TimeInForce = Literal["day", "gtc", "ioc", "fok", "gtd", "opg", "cls"]
Tags = tuple[tuple[int, str], ...]


class _Body(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Instrument(_Body, frozen=True):
    security_id: str | None = None
    security_id_source: str | None = None
    security_type: str | None = None
    exchange: str | None = None
    currency: str | None = None
    expiry: str | None = None  # YYYYMM or YYYYMMDD
    strike: Decimal | None = None
    put_or_call: Literal["put", "call"] | None = None


class Terms(_Body, frozen=True):
    """An order's body: as submitted, or with the defaults filled in."""

    symbol: str
    side: Side
    qty: Decimal
    session: str | None = None
    type: OrderType | None = None
    price: Decimal | None = None
    stop_price: Decimal | None = None
    tif: TimeInForce | None = None
    expire_time: datetime | None = None
    account: str | None = None
    post_only: bool = False
    display_qty: Decimal | None = None
    instrument: Instrument | None = None
    max_age: float | None = None
    tags: Tags = ()

    def same_as(self, other: "Terms") -> bool:
        """Equal by value. The order of tags matters only once a tag repeats, as in a group."""
        if len(dict(self.tags)) < len(self.tags):
            return self == other
        return sorted(self.tags) == sorted(other.tags) and replace(self, tags=other.tags) == other

    def amended(
        self, qty: Decimal | None, price: Decimal | None, stop_price: Decimal | None
    ) -> "Terms":
        """These terms with the given values. A price that the order's type lacks stays out."""
        return replace(
            self,
            qty=self.qty if qty is None else qty,
            price=self.price if None in (price, self.price) else price,
            stop_price=self.stop_price if None in (stop_price, self.stop_price) else stop_price,
        )


class Amendment(_Body, frozen=True):
    """The body of a replace. `qty` is the new total, fills included."""

    key: str
    qty: Decimal | None = None
    price: Decimal | None = None
    stop_price: Decimal | None = None


class Resolution(_Body, frozen=True):
    """A person's verdict on an order in doubt."""

    status: Literal["not_placed", "rejected", "open", "filled", "canceled", "expired"]
    note: str
    filled_qty: Decimal | None = None
    avg_price: Decimal | None = None
    order_id: str | None = None
    replaced: bool = False  # the replace that is in doubt took effect
