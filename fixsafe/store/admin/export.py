"""Orders and fills as rows of CSV or JSON Lines, a page at a time."""

import csv
import io
import json
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from fixsafe.escaping import printable
from fixsafe.orders.model import plain
from fixsafe.orders.views import Fill, Order, OrderSummary, to_json
from fixsafe.store.reader import PAGE_MAX, Reader

_ORDER_IN_FILL = [
    "key",
    "session",
    "account",
    "symbol",
    "instrument",
    "side",
    "cl_ord_id",
    "order_id",
]
COLUMNS = {
    "orders": OrderSummary.__struct_fields__,
    "fills": (*_ORDER_IN_FILL, *Fill.__struct_fields__),
}

# Where a spreadsheet would see a formula, a number or a date. Some split cells at semicolons too.
_NOT_TAKEN_AS_TEXT = re.compile(
    r"\A(?=[\W\d]|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\W?\d)"
    r"|(?<=;)(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])",
    re.IGNORECASE,
)

Row = list[object]


def pages(reader: Reader, kind: str, session: str | None) -> Iterator[list[Row]]:
    """No transaction stays open in between, so a slow pipe costs the gateway nothing."""
    after = None
    while True:
        page = reader.page(session=session, limit=PAGE_MAX, after=after)
        yield [row for order in page.orders for row in _rows(order, kind)]
        if (after := page.next) is None:
            return


def _rows(order: Order, kind: str) -> list[Row]:
    if kind == "orders":
        return [[getattr(order, name) for name in COLUMNS[kind]]]
    shared = [getattr(order, name) for name in _ORDER_IN_FILL]
    return [
        shared + [getattr(fill, name) for name in Fill.__struct_fields__] for fill in order.fills
    ]


def as_json_lines(kind: str, rows: list[Row]) -> str:
    # Written as ASCII, so that no control character in it reaches a terminal.
    objects = json.loads(to_json([dict(zip(COLUMNS[kind], row, strict=True)) for row in rows]))
    return "".join(f"{json.dumps(one)}\n" for one in objects)


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    match value:
        case None | ():
            return ""
        case str():
            return _text(value)
        case Decimal():
            return str(plain(value))
        case datetime():
            return f"{value:%Y-%m-%dT%H:%M:%S.%f%z}".replace("+0000", "Z")
        case bool() | float() | int():
            return json.dumps(value)
    return _text(to_json(value).decode())


def _text(text: str) -> str:
    return _NOT_TAKEN_AS_TEXT.sub("'", printable(text))
