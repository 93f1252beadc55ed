"""The books as rows of CSV or JSON Lines, a page at a time."""

import csv
import io
import json
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import reduce
from typing import Any

from msgspec.structs import asdict, replace

from fixsafe.escaping import printable
from fixsafe.orders.model import EXACT, Fee, plain
from fixsafe.orders.selection import Selection
from fixsafe.orders.views import Adjustment, Fill, Order, OrderSummary, to_json
from fixsafe.store.narration import view_adjustment
from fixsafe.store.reader import PAGE_MAX, Reader
from fixsafe.store.records import AdjustmentEntry

_ORDER = ("key", "session", "account", "symbol", "instrument", "side", "cl_ord_id", "order_id")
_FILL = (*Fill.__struct_fields__, "fee_total", "fee_currency")
_FEE = ("exec_id", "at", "trade_date", "settle_date", *Fee.__struct_fields__)
COLUMNS = {
    "orders": OrderSummary.__struct_fields__,
    "fills": (*_ORDER, *_FILL, "label"),
    "fees": (*_ORDER, *_FEE, "label"),
    "legs": (*_ORDER, *_FILL, "leg_symbol", "leg_side", "label"),
    "adjustments": tuple(name for name in Adjustment.__struct_fields__ if name != "created"),
}
_DATES = ("trade_date", "settle_date")  # digits and hyphens, which are meant to be read as dates

# Where a spreadsheet would see a formula, a number or a date. Some split cells at semicolons too.
_NOT_TAKEN_AS_TEXT = re.compile(
    r"\A(?=[\W\d]|(?:true|false)\Z"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\W?\d)"
    r"|(?<=;)(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])",
    re.IGNORECASE,
)
# Of those, what it shows and saves unchanged, so that it joins with the same ID in a broker's file:
# a short whole number, and what has letters in two places, as no number or date has.
_SURVIVES = re.compile(r"0|[1-9]\d{0,10}|(?=\d[\d.-]*[a-z]+[\d.-]+[a-z])[\w.-]+", re.I | re.A)

Row = dict[str, Any]


def pages(reader: Reader, kind: str, selection: Selection) -> Iterator[list[Row]]:
    """There is always a page, if an empty one. A period goes by each row's own time."""
    if kind == "adjustments":
        found = _adjustments(reader, selection)
    else:
        placed = selection if kind == "orders" else replace(selection, since=None, until=None)
        found = ([row for one in page for row in _rows(one, kind)] for page in reader.pages(placed))
    for rows in found:
        within = (row for row in rows if kind == "orders" or selection.has_time(row["at"]))
        yield [{name: row[name] for name in COLUMNS[kind]} for row in within]


def _adjustments(reader: Reader, selection: Selection) -> Iterator[list[Row]]:
    with reader.snapshot() as store:
        selection, rows = store.resolved(selection), list[Row]()
    entries = (entry for _, entry in reader.entries(0, reader.position()))
    for one in (view_adjustment(entry) for entry in entries if isinstance(entry, AdjustmentEntry)):
        if selection.has_label(one.label) and selection.has_holding(
            one.session, one.account, one.symbol
        ):
            rows.append(asdict(one))
            if len(rows) == PAGE_MAX:
                yield rows
                rows = []
    yield rows


def _rows(order: Order, kind: str) -> list[Row]:
    if kind == "orders":
        return [asdict(order)]
    shared = {name: getattr(order, name) for name in (*_ORDER, "label")}
    shared["side"] = (order.like or order).side  # whoever adds fills up has no profile
    if kind == "legs":
        return [
            _of_fill(leg) | shared | {"leg_symbol": leg.symbol, "leg_side": leg.side}
            for leg in order.legs
        ]
    if kind == "fees":
        return [shared | asdict(one) | asdict(fee) for one in order.fills for fee in one.fees or ()]
    return [shared | _of_fill(fill) for fill in order.fills]


def _of_fill(fill: Fill) -> Row:
    """Fees in several currencies have no total."""
    total, currencies = None, {fee.currency for fee in fill.fees or ()}
    if fill.fees and len(currencies) == 1:
        total = reduce(EXACT.add, (fee.amount for fee in fill.fees))
    currency = "mixed" if len(currencies) > 1 else next(iter(currencies), None)
    return asdict(fill) | {"fee_total": total, "fee_currency": currency}


def as_json_lines(rows: list[Row]) -> str:
    # Written as ASCII, so that no control character in it reaches a terminal.
    return "".join(f"{json.dumps(one)}\n" for one in json.loads(to_json(rows)))


def as_csv(rows: list[Row], is_raw: bool = False) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        [_cell(value, is_raw or name in _DATES) for name, value in row.items()] for row in rows
    )
    return text.getvalue()


def _cell(value: object, is_raw: bool) -> str:
    match value:
        case None | ():
            return ""
        case Decimal():
            return str(plain(value))
        case datetime():
            return f"{value:%Y-%m-%dT%H:%M:%S.%f%z}".replace("+0000", "Z")
        case bool() | float() | int():
            return json.dumps(value)
    text = printable(value if isinstance(value, str) else to_json(value).decode())
    return text if is_raw or _SURVIVES.fullmatch(text) else _NOT_TAKEN_AS_TEXT.sub("'", text)
