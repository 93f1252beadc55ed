"""What a FIX report says of a fill beside its quantity and price: fees, market, dates, the rest."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from fixsafe.orders.holding import UNIT_TYPES
from fixsafe.orders.model import AVERAGE, EXACT, ZERO, Fee, FillDetails, read_number
from fixsafe.venues.profile import FillRules
from fixsafe.wire import tags
from fixsafe.wire.masking import SECRET_TAGS
from fixsafe.wire.message import STANDARD, Field, Message

OTHER_TAGS_MAX, VALUE_LENGTH_MAX = 64, 256  # the journal has the whole message
STATE_ORDER_FEES = ("B", "3")  # ExecType (150): Calculated, and Done for day

_COMMISSION, _COMM_TYPE, _COMM_CURRENCY = 12, 13, 479
_FEE_AMOUNT, _FEE_CURRENCY, _FEE_TYPE, _FEE_BASIS = 137, 138, 139, 891
_BY_COMM_TYPE = {"1": "per unit", "2": "percent", "3": "absolute"}
_BY_FEE_BASIS = {"0": "absolute", "1": "per unit", "2": "percent"}
_LAST_MKT, _SETTL_DATE, _TRADE_DATE = 30, 64, 75
_SECURITY_TYPE, _MATURITY_MONTH, _MULTIPLIER, _PRICE_TYPE = 167, 200, 231, 423
_CURRENCIES = frozenset({
    "AUD", "BRL", "CAD", "CHF", "CNH", "CNY", "CZK", "DKK", "EUR", "GBP", "HKD", "HUF", "ILS",
    "INR", "JPY", "KRW", "MXN", "NOK", "NZD", "PLN", "SEK", "SGD", "THB", "TRY", "USD", "ZAR",
    "XAG", "XAU", "XPD", "XPT",
})  # fmt: skip
_DERIVATIVES = {"FUT", "OPT", "OOF", "PERP", "CFD"}
_BY_UNIT = {None, *UNIT_TYPES, "SPOT", "FXFWD", "PERP", "CFD"}  # worth quantity times price
_LIQUIDITY: dict[int, dict[str, Literal["maker", "taker"]]] = {
    851: {"1": "maker", "2": "taker"},  # LastLiquidityInd
    1057: {"N": "maker", "Y": "taker"},  # AggressorIndicator
}
_FEE_KINDS = (  # by MiscFeeType (139), from 1
    "regulatory", "tax", "local commission", "exchange", "stamp", "levy", "other", "markup",
    "consumption tax", "per transaction", "conversion", "agent", "transfer", "security lending",
)  # fmt: skip
_KIND_OF = {str(code): kind for code, kind in enumerate(_FEE_KINDS, 1)}
_HEADER = {8, 9, 10, 34, 35, 43, 49, 50, 52, 56, 57, 97, 115, 116, 122, 128, 129, 369, 1128}
_ON_THE_ORDER = {1, 6, 11, 14, 37, 38, 39, 40, 41, 44, 54, 55, 59, 99, 151}
_ON_THE_FILL = {17, 19, 20, 31, 32, 60, 150}
_SHOWN_ELSEWHERE = frozenset(
    {*_HEADER, *_ON_THE_ORDER, *_ON_THE_FILL, *SECRET_TAGS, *STANDARD, *STANDARD.values()}
)
_DATE = re.compile(r"([0-9]{4})-?(0[1-9]|1[0-2])-?(0[1-9]|[12][0-9]|3[01])")
_PAIR = re.compile(r"([A-Z0-9]+)[-/_](?!PERP|SWAP)[A-Z]+[0-9]?")  # not BTC-25DEC26


def read_details(
    message: Message, qty: Decimal | None, price: Decimal | None, rules: FillRules
) -> FillDetails | None:
    """None if there are none. A field that cannot be read stays among the other tags."""
    if _SHOWN_ELSEWHERE.issuperset(values := message.values):
        return None
    others = [
        field for field in message.fields if field[0] not in _SHOWN_ELSEWHERE and field[0] > 0
    ]
    base = _base(message, rules.quote_assets)
    worked_out = list(_fees(message, qty, price, base))
    fees = [fee for fee, _ in worked_out]
    trade_date, settle_date = (_date(values.get(tag)) for tag in (_TRADE_DATE, _SETTL_DATE))
    meanings = (_LIQUIDITY | rules.liquidity).items()
    sides = {tag: words[values[tag]] for tag, words in meanings if values.get(tag) in words}
    used = {_LAST_MKT, *sides, trade_date and _TRADE_DATE, settle_date and _SETTL_DATE}
    if fees and None not in fees:
        used |= {_COMMISSION, _COMM_TYPE, _COMM_CURRENCY, 136, 137, 138, 139, _FEE_BASIS}
    guessed = (fee for fee, basis in worked_out if fee and basis == "percent")
    rest = [(tag, text[:VALUE_LENGTH_MAX]) for tag, text in others if tag not in used]
    return FillDetails(
        tuple(fee for fee in fees if fee)[:OTHER_TAGS_MAX] or None,
        values.get(_LAST_MKT, "")[:VALUE_LENGTH_MAX] or None,
        next(iter(sides.values()), None),
        trade_date,
        settle_date,
        tuple(rest[:OTHER_TAGS_MAX]),
        None if _is_fx(values.get(tags.SYMBOL, "")) else base,
        rules.cumulative_fees,
        guessed=() if _MULTIPLIER in values else tuple(guessed)[:OTHER_TAGS_MAX],
    )


def read_order_fees(
    message: Message, cum_qty: Decimal | None, avg_price: Decimal | None, rules: FillRules
) -> FillDetails | None:
    """Of a report whose ExecType (150) is in `STATE_ORDER_FEES`."""
    details = read_details(message, cum_qty or None, avg_price or None, rules)
    if not (details and details.fees):
        return None
    fees, base, guessed = details.fees, details.base, details.guessed
    covers = _fills_covered(message, rules)
    return FillDetails(fees, base=base, is_cumulative=True, guessed=guessed, covers=covers)


def states_fees(message: Message) -> bool:
    return _COMMISSION in message.values or _FEE_AMOUNT in message.values


def _fills_covered(message: Message, rules: FillRules) -> Literal["order", "day", "either"]:
    """By FIX, Calculated (150=B) states the whole order's. Of Done for day (3) it does not say."""
    if rules.daily_fees is None:
        return "order" if message.get(tags.EXEC_TYPE) == "B" else "either"
    if not rules.daily_fees:
        return "order"
    bases = {basis for _, basis in _fees(message, None, None, None)}
    return "day" if bases == {"absolute"} else "either"  # a rate is worked out for all of CumQty


def fee_type_of(kind: str) -> str:
    """MiscFeeType (139)."""
    return str(_FEE_KINDS.index(kind if kind in _FEE_KINDS else "other") + 1)


def _is_fx(symbol: str) -> bool:
    """There a broker bills its fee apart, and the position is what was traded."""
    return _CURRENCIES.issuperset(re.split("[-/_]", symbol.upper()))


def _base(message: Message, quote_assets: list[str]) -> str | None:
    """The coin that a pair buys or sells. A derivative has none, though its fee may be in one."""
    get = message.values.get
    if get(_SECURITY_TYPE) in _DERIVATIVES or get(_MATURITY_MONTH):
        return None
    symbol = get(tags.SYMBOL, "").upper()
    if pair := _PAIR.fullmatch(symbol):
        return pair[1]
    # USDTUSD ends in both USD and TUSD, so the fee's currency says where to cut.
    coins = (text.upper() for tag, text in message.fields if tag in (_FEE_CURRENCY, _COMM_CURRENCY))
    fitting = (coin for coin in coins if any(symbol == coin + quote for quote in quote_assets))
    return next(fitting, None)


def _fees(
    message: Message, qty: Decimal | None, price: Decimal | None, base: str | None
) -> Iterator[tuple[Fee | None, str | None]]:
    """Each with its basis. None stands for one that cannot be worked out."""
    get = message.values.get

    def fee(text: str, basis: str | None, currency: str | None, kind: str) -> Fee | None:
        number, times = read_number(text), Decimal(1) if basis == "absolute" else None
        if basis == "per unit":
            times = qty
        elif basis == "percent" and qty is not None:
            times = _value(message, qty, price, base, (currency or "").upper())
        if number is None or times is None:
            return None
        return Fee(EXACT.multiply(number, times), currency and currency[:32], kind)

    usual = get(tags.CURRENCY) or None
    if commission := get(_COMMISSION):
        basis = _BY_COMM_TYPE.get(get(_COMM_TYPE) or "3")
        yield fee(commission, basis, get(_COMM_CURRENCY) or usual, "commission"), basis
    for entry in _misc_fees(message.fields):
        basis = _BY_FEE_BASIS.get(entry.get(_FEE_BASIS) or "0") if qty != ZERO else None
        kind = _KIND_OF.get(entry.get(_FEE_TYPE, ""), "other")
        yield fee(entry[_FEE_AMOUNT], basis, entry.get(_FEE_CURRENCY) or usual, kind), basis


def _value(
    message: Message, qty: Decimal, price: Decimal | None, base: str | None, currency: str
) -> Decimal | None:
    """Of the fill, in a fee's currency. None if the report does not show it."""
    get = message.values.get
    symbol, dealt = get(tags.SYMBOL, "").upper(), get(tags.CURRENCY, "").upper()
    is_in_quote = base and dealt and dealt != base and _is_fx(symbol)  # its quantity is, too
    if currency == (dealt if is_in_quote else base):
        return qty
    is_other = currency not in symbol if base else dealt not in ("", currency)
    if not price or (currency and is_other):
        return None  # it would take an exchange rate
    if is_in_quote:
        return AVERAGE.divide(qty, price)
    if get(_PRICE_TYPE) == "1":  # in percent of par, as for a bond
        return EXACT.multiply(qty, price).scaleb(-2)
    is_by_unit = get(_SECURITY_TYPE) in _BY_UNIT and not get(_MATURITY_MONTH)
    size = read_number(get(_MULTIPLIER, "1" if is_by_unit else ""))
    return EXACT.multiply(EXACT.multiply(qty, price), size) if size else None


def _misc_fees(fields: list[Field]) -> list[dict[int, str]]:
    entries: list[dict[int, str]] = []
    for tag, text in fields:
        if tag == _FEE_AMOUNT:
            entries.append({})
        if entries and tag in (_FEE_AMOUNT, _FEE_CURRENCY, _FEE_TYPE, _FEE_BASIS):
            entries[-1][tag] = text
    return entries


def _date(text: str | None) -> str | None:
    return "-".join(found.groups()) if (found := _DATE.fullmatch(text or "")) else None
