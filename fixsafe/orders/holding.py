"""What a position is in, and whether two descriptions can be of the same instrument."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from fixsafe.orders.model import EXACT, Instrument, OrderParams, plain

_SYMBOL_SFX, _CFI_CODE = 65, 461
# SecurityTypes whose quantity is in units of the price: shares, funds and currencies.
_UNIT_TYPES = frozenset({"CS", "PS", "ETF", "MF", "DR", "FOR", "FXSPOT", "CASH", "NONE", "DIGITAL"})
_OPTION_TYPES = frozenset({"OPT", "OOF", "FOP"})
_EXPIRING_TYPES = _OPTION_TYPES | {"FUT"}
_NO_FIELDS = Instrument()

Family = tuple[object, ...]


class Holding(Struct, frozen=True, array_like=True, gc=False):
    """As an order or an adjustment describes it."""

    session: str
    account: str | None
    symbol: str
    instrument: Instrument | None
    suffix: str | None


def holding_of(params: OrderParams, session: str) -> Holding:
    """SymbolSfx (65) is part of the instrument. The exchange where a share trades is not."""
    instrument = params.instrument
    if instrument and instrument.exchange and not is_contract(params):
        instrument = replace(instrument, exchange=None)
        instrument = None if instrument == _NO_FIELDS else instrument
    suffix = dict(params.tags).get(_SYMBOL_SFX) if params.tags else None
    return Holding(session, params.account, params.symbol, instrument, suffix)


def is_contract(params: OrderParams) -> bool:
    if params.tags and dict(params.tags).get(_CFI_CODE, "").startswith(("O", "F")):
        return True
    return describes_contract(params.instrument)


def describes_contract(one: Instrument | None) -> bool:
    if one is None:
        return False
    if one.security_type:
        return one.security_type.upper() not in _UNIT_TYPES
    return bool(one.expiry or one.put_or_call or one.strike is not None)


def option_series(one: Instrument | None) -> str:
    """What tells an option from others under its symbol, as in "20300118 190 call"; or nothing."""
    if one and (one.strike is not None or one.put_or_call):
        strike = None if one.strike is None else plain(one.strike.normalize(EXACT))
        return " ".join(filter(None, (one.expiry, strike, one.put_or_call)))
    is_option = one and (one.security_type or "").upper() in _OPTION_TYPES
    return one.security_id or "" if one and is_option else ""


def folded(symbol: str) -> str:
    """A venue may read "aapl" and "AAPL " as AAPL."""
    return symbol.strip().casefold()


def family_of(holding: Holding) -> Family:
    """What no description of an instrument can leave out."""
    one = holding.instrument or _NO_FIELDS
    # A future goes by its month, while an option may expire each day.
    series = one.expiry[:6] if one.expiry and one.strike is None else one.expiry
    if series is None and describes_contract(one):
        series = one.security_id
    return folded(holding.symbol), holding.suffix, series, one.strike, one.put_or_call


def likeness(one: Holding, other: Holding, is_loose: bool) -> int:
    """Within a family: 0 if they are of two instruments, and higher the more fields they share.

    Orders spell an instrument as the venue needs it. A file need not, and is compared loosely.
    """
    sides = one.instrument or _NO_FIELDS, other.instrument or _NO_FIELDS
    ours, theirs = map(_stated, sides)
    shared = ours.keys() & theirs.keys()
    if any(ours[name] != theirs[name] for name in shared):
        return 0
    is_same_kind = describes_contract(sides[0]) == describes_contract(sides[1])
    if is_same_kind and (one.symbol, sides[0].expiry) == (other.symbol, sides[1].expiry):
        return 2 + len(shared)
    # A future or an option with neither an expiry nor an ID has a symbol that no share has.
    both = ours | theirs
    is_named_by_symbol = both.get("security_type") in _EXPIRING_TYPES and "security_id" not in both
    return 1 + len(shared) if is_loose and (is_same_kind or is_named_by_symbol) else 0


def _stated(instrument: Instrument) -> dict[str, str]:
    names = ("security_id", "security_id_source", "security_type", "exchange", "currency")
    stated = {name: value.upper() for name in names if (value := getattr(instrument, name))}
    day = (instrument.expiry or "")[6:]
    return stated | {"day": day} if day else stated


def completed(holding: Holding, other: Holding) -> Holding:
    """With the fields that only the other has."""
    own, more = (asdict(one.instrument or _NO_FIELDS) for one in (holding, other))
    instrument = Instrument(
        **{name: more[name] if own[name] is None else own[name] for name in own}
    )
    return replace(
        holding,
        account=holding.account or other.account,
        instrument=None if instrument == _NO_FIELDS else instrument,
    )
