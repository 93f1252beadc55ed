"""The keywords of `place`, `replace` and `resolve`, for editors and type checkers."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, Required, TypedDict

from fixsafe.orders.model import Instrument, OrderType, Side, TimeInForce

Number = str | int | float | Decimal
GivenTags = Mapping[int, Number] | Mapping[str, Number] | Sequence[Sequence[Number]]


class InstrumentFields(TypedDict, total=False):
    security_id: str | None
    security_id_source: str | None
    security_type: str | None
    exchange: str | None
    currency: str | None
    expiry: str | None
    strike: Number | None
    put_or_call: Literal["put", "call"] | None


class OrderFields(TypedDict, total=False):
    symbol: Required[str]
    side: Required[Side | str]  # here and below, a profile may have names of its own
    qty: Required[Number]
    session: str | None
    type: OrderType | str | None
    price: Number | None
    stop_price: Number | None
    tif: TimeInForce | str | None
    expire_time: datetime | str | None
    account: str | None
    post_only: bool | None
    display_qty: Number | None
    instrument: Instrument | InstrumentFields | None
    max_age: Number | None
    tags: GivenTags | None
    label: str | None
    reduce_only: bool | None


class ReplaceFields(TypedDict, total=False):
    key: Required[str]
    qty: Number | None
    price: Number | None
    stop_price: Number | None
    display_qty: Number | None
    tags: GivenTags | None


class ResolveFields(TypedDict, total=False):
    status: Required[Literal["not_placed", "rejected", "open", "filled", "canceled", "expired"]]
    note: Required[str]
    filled_qty: Number | None
    avg_price: Number | None
    order_id: str | None
    replaced: bool | None


class AdjustmentFields(TypedDict, total=False):
    symbol: Required[str]
    note: Required[str]
    qty: Number | None
    set: Number | None
    price: Number | None
    session: str | None
    account: str | None
    instrument: Instrument | InstrumentFields | None
    suffix: str | None
    is_default_account: bool | None
    label: str | None


class AdoptFields(TypedDict, total=False):
    cl_ord_id: str | None
    order_id: str | None
    session: str | None
    symbol: str | None  # these only where no foreign report has them
    side: Side | str | None
    qty: Number | None
    type: OrderType | str | None
    price: Number | None
    stop_price: Number | None
    tif: TimeInForce | str | None
    account: str | None
    instrument: Instrument | InstrumentFields | None
    label: str | None


class PositionSelectionFields(TypedDict, total=False):
    session: str | None
    label: str | None
    account: str | None
    symbol: str | None


class SelectionFields(PositionSelectionFields, total=False):
    since: date | str | None
    until: date | str | None
