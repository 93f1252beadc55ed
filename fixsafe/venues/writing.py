"""An order's terms as a profile spells them, and their places in a message."""

from msgspec import structs

from fixsafe.orders.model import (
    Instrument,
    OrderParams,
    Tags,
    plain,
)
from fixsafe.venues.choices import value_of
from fixsafe.venues.profile import Profile
from fixsafe.wire import tags
from fixsafe.wire.dictionary import Dictionary, Layout
from fixsafe.wire.message import SOH
from fixsafe.wire.timestamps import format_utc

_ESSENTIAL_TAGS = frozenset({11, 38, 40, 41, 54, 55})  # of an order or a replace
_PROSE_TAGS = frozenset({58, 354, 355})
FLAGS = ("post_only", "reduce_only")  # each is a value of ExecInst


def spell(profile: Profile, params: OrderParams) -> dict[int, str | None]:
    spelling = profile.orders
    own = dict(params.own.values) if params.own else {}
    values: dict[int, str | None] = {
        **spelling.constants,
        tags.ACCOUNT: params.account,
        tags.SYMBOL: params.symbol,
        tags.SIDE: own.get(tags.SIDE) or value_of(spelling.sides, params.side),
        tags.ORDER_QTY: plain(params.qty),
        tags.ORD_TYPE: own.get(tags.ORD_TYPE) or value_of(spelling.types, params.type),
    }
    if params.tif and has_tif(profile, params):
        standard = value_of(spelling.tifs, params.tif)
        values[tags.TIME_IN_FORCE] = own.get(tags.TIME_IN_FORCE) or standard
    if lifetime := profile.venue.request_expiry:
        values[tags.RECV_WINDOW] = str(round(lifetime * 1000))
    if params.price is not None:
        values[tags.PRICE] = plain(params.price)
    if params.stop_price is not None:
        values[tags.STOP_PX] = values[tags.TRIGGER_PRICE] = plain(params.stop_price)
        values[tags.TRIGGER_PRICE_DIRECTION] = "U" if params.side == "buy" else "D"
        values |= spelling.stop_constants
    if params.expire_time:
        time = format_utc(params.expire_time.timestamp())
        values[tags.EXPIRE_TIME] = time.partition(".")[0] if spelling.whole_seconds else time
    if own or params.post_only or params.reduce_only:
        flags = (getattr(spelling, name) for name in FLAGS if getattr(params, name))
        standing = values.get(tags.EXEC_INST), own.get(tags.EXEC_INST)
        values[tags.EXEC_INST] = joined(*standing, *flags)
    if params.display_qty is not None:
        values[tags.MAX_FLOOR] = values[tags.DISPLAY_QTY] = plain(params.display_qty)
    if params.instrument:
        values |= _spell_instrument(params.instrument)
    return values


def has_tif(profile: Profile, params: OrderParams) -> bool:
    without = profile.orders.without_tif
    is_exempt = without and is_among(params, without)
    return not (is_exempt or (params.post_only and "post_only" in without))


def _spell_instrument(instrument: Instrument) -> dict[int, str | None]:
    expiry = instrument.expiry or ""
    return {
        tags.SECURITY_ID: instrument.security_id,
        tags.SECURITY_ID_SOURCE: instrument.security_id_source,
        tags.SECURITY_TYPE: instrument.security_type,
        tags.SECURITY_EXCHANGE: instrument.exchange,
        tags.CURRENCY: instrument.currency,
        tags.MATURITY_MONTH_YEAR: expiry[:6],
        tags.MATURITY_DAY: expiry[6:].lstrip("0"),
        tags.MATURITY_DATE: expiry[6:] and expiry,
        tags.STRIKE_PRICE: None if instrument.strike is None else plain(instrument.strike),
        tags.PUT_OR_CALL: {"put": "0", "call": "1", None: None}[instrument.put_or_call],
    }


def is_among(params: OrderParams, types: list[str]) -> bool:
    """By its own name, or by the one that it is like."""
    return params.type in types or params.names[1] in types


def compose(
    dictionary: Dictionary,
    params: OrderParams,
    layout: list[int],
    values: dict[int, str | None],
    extras: Tags,
) -> str:
    """An order's own header tags come first: all about that order must take the same way."""
    in_header = dictionary.header_tags
    route = overridden(params.tags, extras := with_exec_inst(params, extras))
    head = [f"{tag}={text}{SOH}" for tag, text in route if tag in in_header]
    tail = [f"{tag}={text}{SOH}" for tag, text in extras if tag not in in_header]
    values = values | dict.fromkeys(dict(extras))
    return "".join([*head, *(f"{t}={v}{SOH}" for t in layout if (v := values.get(t))), *tail])


def compose_about(
    dictionary: Dictionary,
    params: OrderParams,
    msg_type: str,
    layout: list[int],
    values: dict[int, str | None],
    own: Tags,
) -> str:
    """A cancel or status request has the order's tags that FIX allows there, as Parties."""
    allowed = tags_in(dictionary.layout(msg_type)) - _PROSE_TAGS if params.tags else set()
    identifying = tuple(pair for pair in params.tags if pair[0] in allowed)
    return compose(dictionary, params, layout, values, overridden(identifying, own))


def joined(*instructions: str | None) -> str:
    """ExecInst holds several values."""
    return " ".join(dict.fromkeys(" ".join(filter(None, instructions)).split()))


def with_exec_inst(params: OrderParams, extras: Tags) -> Tags:
    """A tag adds to the ExecInst of an own name. In its place, it would undo a peg."""
    if not (own := params.own and dict(params.own.values).get(tags.EXEC_INST)):
        return extras
    return tuple((t, joined(own, text) if t == tags.EXEC_INST else text) for t, text in extras)


def overridden(fields: Tags, own: Tags) -> Tags:
    given = dict(own)
    return tuple(pair for pair in fields if pair[0] not in given) + own


def tags_in(layout: Layout | None) -> set[int]:
    """With those of its groups."""
    entries = layout.tags if layout else {}
    return set(entries).union(*map(tags_in, filter(None, entries.values())))


def fit_to_dictionary(profile: Profile, dictionary: Dictionary) -> Profile:
    """Leave out of each request what the venue's own dictionary does not have there."""
    messages, fitted = profile.messages, {}
    types = {"new": "D", "replace": messages.replace_type, "cancel": "F", "status": "H"}
    for name, msg_type in types.items():
        if allowed := tags_in(dictionary.layout(msg_type)):
            allowed |= _ESSENTIAL_TAGS if name in ("new", "replace") else {tags.CL_ORD_ID}
            fitted[name] = [tag for tag in getattr(messages, name) if tag in allowed]
    return structs.replace(profile, messages=structs.replace(messages, **fitted))
