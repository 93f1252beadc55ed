"""Reading a broker's trade file."""

import re
from collections import Counter
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache
from pathlib import Path

import msgspec

from fixsafe.books.cells import DAY
from fixsafe.books.statement import BookedFill, Statement, shared, shared_number, sum_fees, total
from fixsafe.books.tables import (
    BrokerTable,
    Conventions,
    TableLayout,
    means_totals,
    open_table,
    squeezed,
)
from fixsafe.orders.model import Fee

_FILLED = (
    "filled qty, filled quantity, qty filled, quantity filled, executed qty, executed quantity, "
    "cum qty, filled, executed"
)
SYMBOL = "symbol, ticker, ticker symbol, sym, instrument, pair, product, contract, security, stock"
ACCOUNT = "account, account id, account number, account no, acct, client account id"
_LAYOUT = TableLayout(
    names={
        "exec_id": "exec id, execution id, ib exec id, fill id, exec ref, trade id, trade no, "
        "trade number, trade ref, transaction id",
        "cl_ord_id": "cl ord id, cl order id, client order id, client ord id, client oid, "
        "client ref, client reference, order ref, order reference, your ref",
        "order_id": "order id, broker order id, venue order id, ib order id, order no, "
        "order number, order",
        "symbol": SYMBOL,
        "side": "side, buy/sell, b/s, direction, action, trade side, transaction type, type",
        "qty": "last qty, last shares, fill qty, fill quantity, exec qty, trade qty, "
        f"trade quantity, {_FILLED}, qty, quantity, shares, size, contracts, units, volume, vol",
        "price": "last px, fill price, exec price, execution price, executed price, trade price, "
        "t price, avg price, average price, avg px, avg fill price, average fill price, price, px",
        "time": "transact time, exec time, execution time, trade time, fill time, date/time, "
        "trade date/time, executed at, filled at, timestamp, time, at, created at",
        "date": "trade date, exec date, execution date, transaction date, date",
        "account": ACCOUNT,
        "session": "session",
        "commission": "commission, commissions, comm, ib commission, comm/fee, brokerage, "
        "commission amount, commission amt, comm amount, comm amt, total commission",
        "fees": "fees, fee, total fees, other fees, misc fees, fee amount, charges",
        "status": "status, trade status, exec type",
        "inferred": "inferred",
        "level": "data discriminator, level of detail",
    },
    needed=[("qty",), ("price",), ("symbol", "exec_id", "cl_ord_id", "order_id")],
    numbers=("qty", "price", "commission", "fees"),
    dates=("time", "date"),
)
_MARKS = ("exec_id", "time", "date", "cl_ord_id", "order_id")  # which a sum of trades lacks
_SIDES = {
    "buy": re.compile(r"1|b|by|bot|bc|bt[oc]|(?:you)?bought.*|buy.*|purchase.*|cover.*|long|kauf"),
    "sell": re.compile(r"[256]|s|s[ls]|sld|st[oc]|(?:you)?sold.*|sell.*|sale|s?short.*|verkauf"),
}
_SIGNS = {"+": "buy", "+1": "buy", "-1": "sell"}  # a dash alone may be an empty cell
_read_fees = msgspec.json.Decoder(tuple[Fee, ...]).decode
_FEE = re.compile(
    r"(?!.*(?:net|gross|after|before|incl|excl|price|cost|value))\w{0,40}"  # these are no fee
    r"(?:fees?|tax|taxes|duty|levy|charges?|taf|gst|vat|nscc)(?:amount|amt|andcomm|comm|usd|eur|gbp)?"
)
_CHARGED_BY = frozenset({"sec", "finra", "ecn", "orf", "occ"})  # as a fee's whole heading
_BUSTED = re.compile(r"(?i)bust|void|revers|trade\W?cancel")
_ENDED = re.compile(r"(?i)cancel|cxl|reject|expire")


def read_trades(
    path: Path, given: Conventions, zone: tzinfo | None, sessions: frozenset[str]
) -> Statement:
    statement, days = Statement(), set()
    taken_back: list[BookedFill] = []
    others: list[int] = []
    with open_table(path, _LAYOUT, given) as table:
        # In a list of orders, one that was canceled keeps what it has filled.
        lists_orders = squeezed(table.headings[table.places["qty"]]) in map(
            squeezed, _FILLED.split(",")
        )
        if "side" not in table.places:
            statement.notes.append("The file has no column for side: a negative quantity sells.")
        fee_columns = _find_fees(table, statement.notes)
        headings = (table.headings[table.places[one]] for one in fee_columns if one in table.places)
        is_total = any("total" in heading.lower() for heading in headings)
        for row in table:
            if not _is_trade(table):
                others.append(row)
                continue
            if not (fill := _read_fill(table, fee_columns)):
                continue
            fill.may_hold_commission = is_total
            # Elsewhere than in fixsafe's own export, a session is a part of the day.
            fill.session = shared(name) if (name := table.text("session")) in sessions else None
            if when := table.when():
                at, fill.span = when
                statement.lacks_zone |= not (at.tzinfo or zone) and fill.span < DAY
                at = at.replace(tzinfo=at.tzinfo or zone or UTC)
                fill.at, local = at.timestamp(), at.astimezone(zone) if zone else at
                days.add((local.date(), local.tzinfo))
            status = table.text("status")
            if status and (_BUSTED.search(status) or (_ENDED.search(status) and not lists_orders)):
                taken_back.append(fill)
            else:
                statement.fills.append(fill)
    if days:
        starts = [datetime.combine(day, time(), own) for day, own in days]
        statement.period = min(starts).timestamp(), (max(starts) + timedelta(1)).timestamp()
    if others:
        statement.notes.append(f"Rows that are no trade: {len(others):,}, from row {others[0]}.")
    _take_back(statement, taken_back)
    return statement


def _find_fees(table: BrokerTable, notes: list[str]) -> list[str]:
    """The column of all fees, or else one for each kind, such as SEC Fee and Stamp Duty."""
    unread = ((name, squeezed(name), at) for name, at in table.unread.items())
    kinds = {name: at for name, word, at in unread if _FEE.fullmatch(word) or word in _CHARGED_BY}
    if "fees" in table.given.columns or not kinds:
        return ["fees"]
    if "fees" in table.places:
        whole = table.headings[table.places["fees"]]
        if not squeezed(whole).startswith(("other", "misc")):
            notes.append(f"Not read, as {whole} is taken to include them: {', '.join(kinds)}.")
            return ["fees"]
        kinds[whole] = table.places["fees"]
    totals = [name for name in kinds if "total" in name.lower()]
    columns = {f"fees {kinds[name]}": kinds[name] for name in totals[:1] or kinds}
    table.places |= columns
    return list(columns)


def _is_trade(table: BrokerTable) -> bool:
    """Else it is a section's title, a remark or a sum."""
    if table.is_subtotal or squeezed(table.cell("level")) == "closedlot":
        return False
    symbol, price, has_side = table.cell("symbol"), table.cell("price"), side_of(table.cell("side"))
    marks = [table.cell(column) for column in _MARKS if column in table.places]
    is_marked = any(mark and not means_totals(mark) for mark in marks) if marks else bool(price)
    # A whole trade is one, even in a share whose name begins with Total.
    if is_marked and (has_side or ("side" not in table.places and price and symbol.isupper())):
        return True
    if table.is_labelled_total or means_totals(table.label):
        return False
    if not (price or is_marked) and any(map(means_totals, table.cells)):
        return False
    is_named = any(map(table.cell, ("symbol", "exec_id", "cl_ord_id", "order_id")))
    return bool(has_side or (is_named and (table.cell("qty") or price) and not table.is_prose))


def _read_fill(table: BrokerTable, fee_columns: list[str]) -> BookedFill | None:
    ids = table.id("exec_id"), table.id("cl_ord_id"), table.id("order_id")
    symbol, word = table.text("symbol"), table.text("side")
    if (qty := table.number("qty")) is None:
        raise table.error("is empty; fill it in, or take the row out", "qty")
    if not qty:
        return None
    side = side_of(word) if "side" in table.places else "buy" if qty > 0 else "sell"
    if side is None:
        raise table.error(
            'is neither buy nor sell; take the row out, give --column side="HEADING", '
            "or --column side= if quantities are signed",
            "side",
        )
    is_inferred = table.text("inferred").lower() == "true"
    if side == "sell" and qty < 0 and not is_inferred:
        qty = shared_number(qty.copy_negate())
    fill = BookedFill(shared(symbol), side, qty, table.number("price", is_money=True))
    fill.exec_id, fill.cl_ord_id, fill.order_id = ids
    fill.account, fill.row = shared(table.id("account") or ""), table.row
    fill.commission = table.number("commission", is_money=True)
    if (fees := table.cell("fees")).startswith(("[{", "'[{")):  # as fixsafe exports them
        try:
            fill.commission, fill.other_fees = sum_fees(_read_fees(fees.lstrip("'")))
        except msgspec.DecodeError:
            raise table.error("is no list of fees; mend it", "fees") from None
    else:
        fill.other_fees = total([table.number(one, is_money=True) for one in fee_columns])
    return fill


@lru_cache(maxsize=256)
def side_of(word: str) -> str | None:
    if sign := _SIGNS.get(word.strip().replace("\u2212", "-")):
        return sign
    return next((side for side, words in _SIDES.items() if words.fullmatch(squeezed(word))), None)


def _take_back(statement: Statement, busted: list[BookedFill]) -> None:
    """A bust may stand in place of its trade, or after it with the same ID."""
    left = Counter((one.exec_id, one.qty.copy_abs(), one.price) for one in busted if one.exec_id)
    if left:
        kept = []
        for fill in statement.fills:
            if left[name := (fill.exec_id or "", fill.qty, fill.price)]:
                left[name] -= 1
            else:
                kept.append(fill)
        statement.fills = kept
    if busted:
        statement.notes.append(f"Rows left out as busted or canceled: {len(busted):,}.")
