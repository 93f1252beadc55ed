"""The books as rows of CSV or JSON Lines, a page at a time."""

import csv
import io
import json
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import reduce

from msgspec.structs import asdict

from fixsafe.errors import InvalidRequest
from fixsafe.escaping import printable
from fixsafe.orders.model import EXACT, Fee, plain
from fixsafe.orders.views import Adjustment, Fill, Order, OrderSummary, to_json
from fixsafe.store.narration import view_adjustment
from fixsafe.store.reader import PAGE_MAX, Reader
from fixsafe.store.records import AdjustmentEntry

_ORDER = ("key", "session", "account", "symbol", "instrument", "side", "cl_ord_id", "order_id")
_FILL = (*Fill.__struct_fields__, "fee_total", "fee_currency")
COLUMNS = {
    "orders": OrderSummary.__struct_fields__,
    "fills": (*_ORDER, *_FILL),
    "fees": (*_ORDER, "exec_id", "at", "trade_date", "settle_date", *Fee.__struct_fields__),
    "legs": (*_ORDER, *_FILL, "leg_symbol", "leg_side"),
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

Row = dict[str, object]


def pages(
    reader: Reader, kind: str, session: str | None, since: datetime | None, until: datetime | None
) -> Iterator[list[Row]]:
    """From `since`, up to but not including `until`. There is always a page, if an empty one."""
    time = "created_at" if kind == "orders" else "at"

    def is_within(at: object) -> bool:
        assert isinstance(at, datetime)
        return (since is None or since <= at) and (until is None or at < until)

    if kind == "adjustments":
        found = _adjustments(reader, session)
    else:
        found = _of_orders(reader, kind, session)
    for rows in found:
        yield [{name: row[name] for name in COLUMNS[kind]} for row in rows if is_within(row[time])]


def _of_orders(reader: Reader, kind: str, session: str | None) -> Iterator[list[Row]]:
    """No transaction stays open in between, so a slow pipe costs the gateway nothing."""
    after = None
    while True:
        page = reader.page(session=session, limit=PAGE_MAX, after=after)
        yield [row for order in page.orders for row in _rows(order, kind)]
        if (after := page.next) is None:
            return


def _adjustments(reader: Reader, session: str | None) -> Iterator[list[Row]]:
    summary, rows = reader.summary, list[Row]()
    known = {*summary.sessions, *(one.holding.session for one in summary.positions)}
    if session not in (None, *known):
        raise InvalidRequest(f"session: use one of {', '.join(sorted(known))}")
    for _, entry in reader.entries(0, reader.position()):
        if isinstance(entry, AdjustmentEntry) and session in (None, entry.move.holding.session):
            rows.append(asdict(view_adjustment(entry)))
            if len(rows) == PAGE_MAX:
                yield rows
                rows = []
    yield rows


def _rows(order: Order, kind: str) -> list[Row]:
    if kind == "orders":
        return [asdict(order)]
    shared = {name: getattr(order, name) for name in _ORDER}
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
