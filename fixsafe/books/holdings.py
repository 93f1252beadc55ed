"""Reading a holdings file: all of it, or an error."""

import re
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from fixsafe.books import cells
from fixsafe.books.comparing import to_places
from fixsafe.books.statement import total
from fixsafe.books.tables import (
    HEADER_ROW_MAX,
    BrokerTable,
    Conventions,
    TableLayout,
    open_table,
    squeezed,
)
from fixsafe.books.trades import ACCOUNT, SYMBOL, side_of
from fixsafe.errors import InvalidRequest
from fixsafe.gateway.adjustments import BATCH_MAX
from fixsafe.orders.holding import UNIT_TYPES
from fixsafe.orders.model import AVERAGE, EXACT, ZERO
from fixsafe.orders.views import to_json

_LAYOUT = TableLayout(
    names={
        "symbol": SYMBOL,
        "qty": "net qty, net quantity, net position, quantity, qty, position, shares, units, "
        "contracts, net, holding, size, balance",
        "long": "long, long qty, long quantity, qty long, long position",
        "short": "short, short qty, short quantity, qty short, short position",
        "side": "long/short, long or short, long/short indicator, long/short ind, l/s, l/s ind, "
        "side, direction, position type, buy/sell",
        "price": "avg cost, average cost, avg price, average price, avg px, cost price, unit cost, "
        "cost per share, cost basis price, average cost basis, avg entry price, entry price, "
        "purchase price",
        "account": ACCOUNT,
        "session": "session",
        "lot": "lot, lot id, lot no, lot number, tax lot, open date, date acquired, acquired, "
        "purchase date",
        "security_type": "security type, sec type",
        "expiry": "expiry, expiry date, expiration, expiration date, maturity, contract month",
        "strike": "strike, strike price",
        "put_or_call": "put or call, put/call, call/put, p/c, c/p, right, option type",
        "currency": "currency, ccy, currency primary",
        "exchange": "",  # files and orders seldom spell it alike
    },
    needed=[("symbol",), ("qty", "long", "short")],
    numbers=("qty", "long", "short", "price", "strike"),
    dates=("expiry",),
    rows_max=10 * BATCH_MAX + HEADER_ROW_MAX,
)
_QUANTITIES = ("qty", "long", "short")
_SHORT = re.compile(r"(?i)s|ss|sh|shr?t|short(?:\W?(?:sale|sell|position))?|sell|sold|sld")
_FLAGGED_SHORT = re.compile(  # a heading, and its cell
    r"(?i)(?:is)?short(?:flag|ind|indicator|sale|position)?=(?:y|yes|t|true|x|1)"
    r"|\w{0,9}sign=-1?|(?:drcr|dc|debitcredit)(?:ind|indicator)?=(?:c|cr|credit)"
)
_CASH = re.compile(
    r"(?i)cash(?:\W+(?:and\W+)?(?:cash|money|bal).{0,40})?|pending activity|\w{1,8}\*\*"
)
_RIGHTS = {"p": "put", "put": "put", "0": "put", "c": "call", "call": "call", "1": "call"}
_CONTRACTS = {"fop|oof|fut.*opt|opt.*fut": "OOF", ".*opt": "OPT", ".*fut": "FUT"}
_SHARES = re.compile(r"stk|stock|share|equit|common|ordinary|pref|fund|reit|[ag]dr|etp|etn")
_CURRENCY = re.compile(r"[A-Z]{3}|USD[A-Z]")  # a sign, such as $, tells none apart
_MONTH = re.compile(r"(20[0-9]{2})[-/]?(0[1-9]|1[0-2])")


class _Listed(NamedTuple):
    row: int
    fields: dict[str, Any]  # what it is a holding of
    qty: Decimal
    price: Decimal | None
    lot: str


def read_holdings(path: Path, given: Conventions) -> list[dict[str, Any]]:
    """Each has `symbol` and `set`, and may have `account`, `session`, `price` and `instrument`."""
    listed: list[_Listed] = []
    foot: InvalidRequest | None = None  # what is wrong with it, should holdings follow
    with open_table(path, _LAYOUT, given) as table:
        section = 0  # where the holdings since the last total begin
        for row in table:
            if table.is_labelled_total and not _is_in_total(table, listed, section):
                section = len(listed)
                continue
            if _is_cash(table):
                continue
            if table.is_prose:
                # It may be a title such as "Short positions", which changes what follows.
                foot = foot or table.error("it is no holding; take the row out")
                continue
            if not table.text("symbol") or (table.text("symbol") == "SUM" and len(listed) > 1):
                if _is_sum(table, listed):
                    foot = foot or table.error("it may be a holding or a sum; take out the sums")
                    continue
                if not table.text("symbol"):
                    raise table.error("is empty; fill it in, or take the row out", "symbol")
            if foot:
                raise foot
            qty, price = _quantity(table), table.number("price", is_money=True)
            listed.append(_Listed(row, _held(table), qty, price, table.text("lot")))
    lots: dict[bytes, list[_Listed]] = defaultdict(list)
    for one in listed:
        lots[to_json(one.fields)].append(one)
    if not 0 < len(lots) <= BATCH_MAX:
        raise InvalidRequest(f"{path} has {len(lots):,} holdings; give from 1 to {BATCH_MAX:,}")
    return [_joined(path, rows) for rows in lots.values()]


def _is_in_total(table: BrokerTable, listed: list[_Listed], section: int) -> bool:
    """Whether a row that reads as a total is a holding in a symbol such as TOTAL or TOTAL.PA."""
    is_symbol = table.cell("symbol").isupper() and not table.is_subtotal
    if not is_symbol or not any(map(table.text, _QUANTITIES)):
        return False
    summed = next((rows for rows in (listed[section:], listed) if _is_sum(table, rows)), None)
    price = table.number("price", is_money=True)
    if summed is None and (price is not None or not listed):
        return True
    costs = [one.price for one in summed or () if one.price is not None]
    is_of_costs = price and costs and (price == total(costs) or min(costs) <= price <= max(costs))
    if summed and (not price or is_of_costs):
        return False
    advice = "take the row out, and if it is a holding, use `positions set`"
    raise table.error(f"may be a holding or a sum; {advice}", "symbol")


def _is_sum(table: BrokerTable, listed: list[_Listed]) -> bool:
    if not any(map(table.text, _QUANTITIES)):
        return not table.text("symbol")  # of other columns, such as the market value
    sums = total(one.qty for one in listed), total(one.qty.copy_abs() for one in listed)
    return _quantity(table, is_sum=True) in sums


def _quantity(table: BrokerTable, is_sum: bool = False) -> Decimal:
    if "qty" not in table.places:
        long, short = table.number("long"), table.number("short")
        if long is None and short is None:
            raise table.error("it has no quantity; write 0, or take the row out")
        if long and long < 0:
            raise table.error("is negative; put it under short", "long")
        return EXACT.subtract(long or ZERO, (short or ZERO).copy_abs())
    if (qty := table.number("qty")) is None:
        raise table.error("is empty; write 0, or take the row out", "qty")
    if (
        qty > 0
        and not is_sum
        and {"side", "long"}.isdisjoint([*table.places, *table.given.columns])
    ):
        _refuse_unread_side(table)
    if "side" not in table.places or is_sum or not qty:
        return qty
    word = table.text("side")
    side = "buy" if word in ("L", "l") else side_of(word)
    if side is None or (side == "buy" and qty < 0):
        advice = "write long or short, or give --column side= if quantities are signed"
        raise table.error(f"does not fit the quantity {qty}; {advice}", "side")
    return qty if side == "buy" else qty.copy_abs().copy_negate()


def _refuse_unread_side(table: BrokerTable) -> None:
    short = [table.places["short"]] if "short" in table.places else []  # unread beside `qty`
    for place in (*table.unread.values(), *short):
        heading, word = table.headings[place], table.cells[place].strip()
        if _SHORT.fullmatch(word) or _FLAGGED_SHORT.fullmatch(f"{squeezed(heading)}={word}"):
            raise table.error(
                f'{heading} {word!r} may mean that it is short; give --column side="{heading}", or '
                "write shorts as negative and give --column side="
            )


def _is_cash(table: BrokerTable) -> bool:
    """A balance that stands among the holdings, with words for a symbol and no quantity."""
    return bool(_CASH.fullmatch(table.cell("symbol"))) and not any(map(table.text, _QUANTITIES))


def _held(table: BrokerTable) -> dict[str, Any]:
    if (right := table.text("put_or_call").lower()) and right not in _RIGHTS:
        raise table.error("is neither put nor call; mend it", "put_or_call")
    strike = table.number("strike", is_money=True)
    currency = squeezed(table.text("currency")).upper().replace("GBX", "GBP")  # GBX is pence
    instrument = {
        "expiry": _expiry(table),
        "strike": _trimmed(strike) if strike or right else None,
        "put_or_call": _RIGHTS.get(right),
        "exchange": table.text("exchange"),
        "currency": currency if _CURRENCY.fullmatch(currency) else None,
    }
    is_series = any(map(instrument.get, ("expiry", "strike", "put_or_call")))
    instrument["security_type"] = _security_type(squeezed(table.text("security_type")), is_series)
    fields = {name: table.id(name) for name in ("symbol", "account", "session")}
    return _given({**fields, "instrument": _given(instrument) or None})


def _security_type(word: str, is_series: bool) -> str | None:
    """An option's row may have the word for its underlying."""
    contract = next((code for words, code in _CONTRACTS.items() if re.match(words, word)), None)
    if contract or is_series:
        return contract
    return word.upper() if word.upper() in UNIT_TYPES else "CS" if _SHARES.search(word) else None


def _expiry(table: BrokerTable) -> str:
    text = table.text("expiry")
    if month := _MONTH.fullmatch(text):
        return month[1] + month[2]
    try:
        return text and f"{table.day('expiry', cells.split_time(text)[0]):%Y%m%d}"
    except ValueError:
        raise table.error("is no date; write it as 20300118 or 203001", "expiry") from None


def _joined(path: Path, rows: list[_Listed]) -> dict[str, Any]:
    """Rows are lots if each has a number or a date, and no two are alike."""
    first, price = rows[0], rows[0].price
    qty = total(one.qty for one in rows) or ZERO
    if len(rows) > 1:
        are_lots = all(one.lot for one in rows) and len({one.qty > 0 for one in rows}) == 1
        if not are_lots or len({(one.lot, one.qty, one.price) for one in rows}) < len(rows):
            raise InvalidRequest(
                f"{path}, row {rows[1].row}: {first.fields['symbol']} is also in row {first.row}; "
                'list it once, or if the rows are lots, give --column lot="HEADING"'
            )
        costs = [EXACT.multiply(one.qty, one.price) for one in rows if one.price is not None]
        is_known = qty and len(costs) == len(rows)
        price = to_places(AVERAGE.divide(total(costs) or ZERO, qty), 12) if is_known else None
    return first.fields | _given({"set": _trimmed(qty), "price": _trimmed(price)})


def _trimmed(number: Decimal | None) -> Decimal | None:
    """100.00 and 1E+2 become 100."""
    return None if number is None else EXACT.add(number.normalize(EXACT), ZERO)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "")}
