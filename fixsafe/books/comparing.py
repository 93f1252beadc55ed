"""Whether two bookings are the same trade, and in what they differ."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from fixsafe.books.statement import BookedFill, total
from fixsafe.books.tables import squeezed
from fixsafe.orders.model import AVERAGE, EXACT, ZERO

CLOCKS_APART = 120.0
ZONE_STEP = 900  # every zone is a multiple of this from UTC
ZONES_APART = 15 * 3600.0  # more than any zone is from UTC


class Difference(Struct, gc=False):
    ours: list[BookedFill]
    theirs: list[BookedFill]
    fields: list[str]


@lru_cache(maxsize=1 << 16)
def spelling(text: str | None) -> str:
    """The same for BTC/USD and btc-usd."""
    return squeezed(text or "")


def is_within(ours: BookedFill, theirs: BookedFill, slack: float) -> bool:
    return theirs.at - slack < ours.at + ours.span and ours.at < theirs.at + theirs.span + slack


def differences(ours: BookedFill, theirs: BookedFill) -> Iterator[str]:
    """Among what both sides state."""
    for name in ("symbol", "side", "account"):
        here, there = getattr(ours, name), getattr(theirs, name)
        if here != there and here and there and spelling(here) != spelling(there):
            yield name
    if ours.qty != theirs.qty:
        yield "qty"
    if theirs.price is None and ours.price is not None and theirs.qty:
        yield "price"
    elif ours.price != theirs.price and ours.price is not None and theirs.price is not None:
        leeways = ours.leeway, theirs.leeway
        allowed = ZERO if leeways == (None, None) else total([*leeways, rounding(theirs.price)])
        if EXACT.subtract(ours.price, theirs.price).copy_abs() > (allowed or ZERO):
            yield "price"
    if not fee_signs(ours, theirs):
        yield "fees"
    if not is_within(ours, theirs, ZONES_APART):
        yield "time"


def rounding(number: Decimal) -> Decimal:
    """Half of its last place. Spreadsheets drop zeros at the end, so two places are assumed."""
    return Decimal(5).scaleb(min(int(number.as_tuple().exponent), -2) - 1)


def to_places(number: Decimal, places: int) -> Decimal:
    return EXACT.quantize(number, Decimal(1).scaleb(-places)).normalize(EXACT)


def fee_signs(ours: BookedFill, theirs: BookedFill, is_whole: bool = False) -> set[int]:
    """1 if their fees agree with ours as written, and -1 if they do with the other sign.

    They go by their sum or, unless `is_whole`, by the only part that one side states.
    """
    here, there = (ours.commission, ours.other_fees), (theirs.commission, theirs.other_fees)
    if (None, None) in (here, there) and not is_whole:
        return {1, -1}
    if here == there:
        return {1} if total(here) else {1, -1}
    pairs: list[tuple[Decimal | None, Decimal | None]] = [(total(here), total(there))]
    if theirs.may_hold_commission:
        pairs.append((total(here), theirs.other_fees))
    if (None in here or None in there) and not is_whole:
        pairs += zip(here, there, strict=True)
    return {
        sign
        for one, other in pairs
        if one is not None and other is not None
        for sign in (1, -1)
        if EXACT.fma(other, -sign, one).copy_abs() <= (other and rounding(other))
    }


def summed(fills: list[BookedFill]) -> BookedFill:
    """At their average price."""
    if len(fills) == 1:
        return fills[0]
    qty, price, at = total(one.qty for one in fills) or ZERO, None, min(one.at for one in fills)
    values = [EXACT.multiply(one.qty, one.price) for one in fills if one.price is not None]
    if qty and len(values) == len(fills):
        price = AVERAGE.divide(total(values) or ZERO, qty).normalize(AVERAGE)
    leeway = total(EXACT.multiply(one.qty, one.leeway) for one in fills if one.leeway) or ZERO
    # An inferred fill has fees that nobody has told us.
    has_fees = all((one.commission, one.other_fees) != (None, None) for one in fills)
    return replace(
        fills[0],
        symbol=_each(one.symbol for one in fills),
        side=_each(one.side for one in fills),
        account=_each(one.account for one in fills),
        qty=qty,
        price=price,
        at=at,
        span=max(one.at + one.span for one in fills) - at,
        exec_id=None,
        commission=total(one.commission for one in fills) if has_fees else None,
        other_fees=total(one.other_fees for one in fills) if has_fees else None,
        leeway=AVERAGE.divide(leeway, qty or 1).copy_abs(),
    )


def _each(texts: Iterable[str | None]) -> str | None:
    return "+".join({spelling(text): text for text in texts if text}.values()) or None
