"""From a caller's fields to checked bodies. Every refusal names the field."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar, get_args

import msgspec

from fixsafe.errors import InvalidRequest
from fixsafe.orders.model import (
    DIGITS_MAX,
    ZERO,
    AdjustmentParams,
    Amendment,
    Instrument,
    OrderParams,
    Resolution,
    Tags,
    TimeInForce,
    plain,
    read_number,
)

TEXT_LENGTH_MAX = 1024
TAGS_MAX, ID_LENGTH_MAX = 256, 64
MAX_AGE_MAX = DEADMAN_SECONDS_MAX = 86_400
YEAR_MAX = 3000

_KEY = re.compile(r"[A-Za-z0-9._:/-]{1,128}")
_TAG = re.compile(r"[1-9][0-9]{0,8}")
_EXPIRY = re.compile(r"[0-9]{4}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])?")
_BOUNDED = re.compile(rf"-?[0-9]{{1,{DIGITS_MAX}}}(?:\.[0-9]{{1,{DIGITS_MAX}}})?")
_NUMBERS = frozenset(
    {"qty", "price", "stop_price", "display_qty", "strike", "filled_qty", "avg_price", "set"}
)
_STANDARD_TIFS = frozenset({None, *get_args(TimeInForce)})
PRICES_OF = {
    "market": (),
    "limit": ("price",),
    "stop": ("stop_price",),
    "stop_limit": ("price", "stop_price"),
}

Body = TypeVar("Body", OrderParams, Amendment, Resolution, Instrument, AdjustmentParams)


def check_key(key: object) -> str:
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise InvalidRequest("key: use 1 to 128 letters, digits and . _ : / -")
    return key


def check_label(label: object) -> str:
    if not isinstance(label, str) or not _KEY.fullmatch(label):
        raise InvalidRequest("label: use 1 to 128 letters, digits and . _ : / -")
    return label


def check_text(name: str, text: str) -> str:
    if not 0 < len(text) <= TEXT_LENGTH_MAX or text.isspace():
        raise InvalidRequest(f"{name}: give 1 to {TEXT_LENGTH_MAX} characters, not all blank")
    if not text.isprintable():
        unprintable = next(character for character in text if not character.isprintable())
        raise InvalidRequest(f"{name}: remove the unprintable character U+{ord(unprintable):04X}")
    return text


def parse_order(fields: object) -> OrderParams:
    params = _parse(fields, OrderParams)
    if params.qty <= ZERO:
        raise InvalidRequest("qty: give a number above 0")
    check_needs(params)
    if params.display_qty is not None:
        check_display_qty(params)
    if params.max_age is not None and not 0 < params.max_age <= MAX_AGE_MAX:
        raise InvalidRequest(f"max_age: give seconds, above 0 and up to {MAX_AGE_MAX}")
    return params


def check_needs(params: OrderParams) -> None:
    """What its type and tif need. For a profile's own names, once it is known what they are."""
    if params.type is None:
        if params.price is None:
            raise InvalidRequest('price: give one, or set type to "market" or "stop"')
    elif params.type in PRICES_OF:
        for name in ("price", "stop_price"):
            needed = name in PRICES_OF[params.type]
            if needed != (getattr(params, name) is not None):
                problem = "needs one" if needed else "has none; remove it, or change the type"
                raise InvalidRequest(f"{name}: a {params.names[1]} order {problem}")
        if params.post_only and params.price is None:
            raise InvalidRequest("post_only: it needs an order with a price")
    if params.tif == "gtd" or (params.expire_time and params.tif in _STANDARD_TIFS):
        _check_expire_time(params)


def check_order_id(order_id: str | None) -> None:
    """For a replace or a cancel that the venue takes only with it."""
    if not order_id:
        raise InvalidRequest("it needs the venue's ID for the order, which is not yet known")


def check_display_qty(params: OrderParams) -> None:
    if not ZERO <= (params.display_qty or ZERO) <= params.qty:
        raise InvalidRequest(f"display_qty: give a number from 0 to qty, {params.qty:f}")


def parse_amendment(fields: object) -> Amendment:
    change = _parse(fields, Amendment)
    check_key(change.key)
    if change == Amendment(change.key):
        raise InvalidRequest("a replace needs qty, price, stop_price, display_qty or tags")
    if change.qty is not None and change.qty <= ZERO:
        raise InvalidRequest("qty: give a number above 0")
    return change


def parse_resolution(fields: object) -> Resolution:
    return _parse(fields, Resolution)


def parse_adjustment(fields: object) -> AdjustmentParams:
    params = _parse(fields, AdjustmentParams)
    if (params.qty is None) == (params.set is None):
        raise InvalidRequest("qty: give either qty, which is added, or set, the new position")
    return params


def parse_deadman_seconds(value: object) -> float:
    if not 0 <= (seconds := _parse_number("seconds", value)) <= DEADMAN_SECONDS_MAX:
        raise InvalidRequest(f"seconds: give a number up to {DEADMAN_SECONDS_MAX}, or 0 to disarm")
    return float(seconds)


def check_id(name: str, text: object) -> str | None:
    """A venue's ID, as a person gives it."""
    if text is not None and not (isinstance(text, str) and len(text) <= ID_LENGTH_MAX):
        raise InvalidRequest(f"{name}: give text of up to {ID_LENGTH_MAX} characters")
    return None if text is None else check_text(name, text)


def parse_tags(given: object, name: str = "tags") -> Tags:
    """Takes a map, or a list of pairs for repeating groups, and keeps the order."""
    pairs = list(given.items()) if isinstance(given, Mapping) else given
    if not isinstance(pairs, list | tuple) or len(pairs) > TAGS_MAX:
        raise InvalidRequest(
            f"{name}: give a map, or a list of up to {TAGS_MAX} [tag, value] pairs"
        )
    return tuple(_parse_tag(pair, name) for pair in pairs)


def _parse_tag(pair: object, name: str) -> tuple[int, str]:
    match pair:
        case [int() | str() as tag, value] if _TAG.fullmatch(str(tag)):
            name = f"{name}.{tag}"
            if isinstance(value, str):
                return int(tag), check_text(name, value)
            return int(tag), plain(_parse_number(name, value))
    raise InvalidRequest(f"{name}: each entry needs a tag number above 0, and a value")


def fields_of(body: type[msgspec.Struct]) -> list[str]:
    """Those that a caller may give."""
    return [name for name in body.__struct_fields__ if name != "own"]


def _parse(fields: object, body: type[Body]) -> Body:
    if type(fields) is not dict and not isinstance(fields, Mapping):
        raise InvalidRequest(f"give an object with the fields {', '.join(fields_of(body))}")
    cleaned = {
        name: _clean_text(body, name, value) if type(value) is str else _clean(body, name, value)
        for name, value in fields.items()
        if value is not None or name not in body.__struct_fields__
    }
    try:
        return msgspec.convert(cleaned, body)
    except msgspec.ValidationError as error:
        raise InvalidRequest(explain(error, body)) from None


def _clean(body: type[msgspec.Struct], name: str, value: object) -> Any:
    if name not in body.__struct_fields__ or name == "own":
        known = ", ".join(fields_of(body))
        raise InvalidRequest(f"unknown field {str(name)[:64]!r}; the fields are {known}")
    if name in _NUMBERS:
        return _parse_number(name, value)
    if name == "max_age":
        return float(_parse_number(name, value))
    if name == "tags":
        return parse_tags(value)
    if name == "label":
        return check_label(value)
    if name == "instrument":
        return _parse_instrument(value)
    return check_text(name, value) if isinstance(value, str) else value


_clean_text = lru_cache(maxsize=4096)(_clean)  # symbols, sizes and prices repeat


def parse_order_number(name: str, text: str) -> Decimal:
    number: Decimal = _clean_text(OrderParams, name, text)
    return number


def explain(error: msgspec.ValidationError, body: type[msgspec.Struct]) -> str:
    """msgspec's complaint with the field's name first, and the choices where it has some."""
    problem, _, place = str(error).partition(" - at `$.")
    name = place.rstrip("`")
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
        name, problem = missing[1], "give one; it is required"
    for field in msgspec.structs.fields(body):
        if field.name == name and (choices := re.findall(r"(?<!class )'(\w+)'", str(field.type))):
            return f"{name}: use one of {', '.join(choices)}"
    return f"{name}: {problem}" if name else problem


def _parse_number(name: str, value: object) -> Decimal:
    if isinstance(value, str) and _BOUNDED.fullmatch(value):
        return Decimal(value)
    # A float's str is the shortest text that gives it back, which is what its author typed.
    is_number = isinstance(value, str | int | float | Decimal) and not isinstance(value, bool)
    too_long = isinstance(value, int) and value.bit_length() > 128
    number = read_number(str(value)) if is_number and not too_long else None
    if number is None or not _BOUNDED.fullmatch(text := plain(number)):
        raise InvalidRequest(
            f"{name}: give a plain number such as 1000.25, "
            f"with at most {DIGITS_MAX} digits on each side of the point"
        )
    return Decimal(text)


def _parse_instrument(value: object) -> Instrument | None:
    fields = msgspec.structs.asdict(value) if isinstance(value, Instrument) else value
    try:
        instrument = _parse(fields, Instrument)
    except InvalidRequest as error:
        raise InvalidRequest(f"instrument: {error}") from None
    if instrument.expiry and not _EXPIRY.fullmatch(instrument.expiry):
        raise InvalidRequest("instrument: expiry: write it as YYYYMM or YYYYMMDD")
    if (instrument.security_id is None) != (instrument.security_id_source is None):
        raise InvalidRequest("instrument: give security_id and security_id_source together")
    return None if instrument == Instrument() else instrument


def _check_expire_time(params: OrderParams) -> None:
    if params.tif != "gtd" or params.expire_time is None:
        raise InvalidRequest('expire_time: it goes with tif "gtd"; give both or neither')
    if params.expire_time.utcoffset() is None:
        raise InvalidRequest("expire_time: add a time zone, as in 2030-01-31T21:00:00Z")
    if params.expire_time.year >= YEAR_MAX:
        raise InvalidRequest(f'expire_time: give a time before {YEAR_MAX}, or use tif "gtc"')


def check_halt_reason(reason: object) -> str:
    return "no reason given" if reason is None else check_text("reason", str(reason))
