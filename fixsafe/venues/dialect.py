"""The core's commands in one session's FIX, and the check that an order can be said in it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec import structs

from fixsafe.errors import InvalidRequest
from fixsafe.orders.facts import Policy
from fixsafe.orders.numbers import plain
from fixsafe.orders.seam import Cancel, Place, Query, Send
from fixsafe.orders.terms import Instrument, Tags, Terms
from fixsafe.venues.profile import Profile
from fixsafe.wire import tags
from fixsafe.wire.masking import SECRET_TAGS
from fixsafe.wire.message import SOH, STANDARD
from fixsafe.wire.timestamps import format_utc

SESSION_TAGS = frozenset({8, 9, 10, 34, 35, 43, 49, 52, 56, 89, 93, 97, 122})
_REQUEST_TAGS = frozenset({11, 37, 41, 60, 62, 790, tags.RECV_WINDOW})
_TAGS_OF_FIELD = {
    "symbol": (tags.SYMBOL,),
    "side": (tags.SIDE,),
    "type": (tags.ORD_TYPE,),
    "qty": (tags.ORDER_QTY, tags.CASH_ORDER_QTY),
    "price": (tags.PRICE,),
    "stop_price": (tags.STOP_PX, tags.TRIGGER_PRICE),
    "tif": (tags.TIME_IN_FORCE,),
    "expire_time": (tags.EXPIRE_TIME,),
    "account": (tags.ACCOUNT,),
    "display_qty": (tags.MAX_FLOOR, tags.DISPLAY_QTY),
    "instrument.security_id": (tags.SECURITY_ID,),
    "instrument.security_id_source": (tags.SECURITY_ID_SOURCE,),
    "instrument.security_type": (tags.SECURITY_TYPE,),
    "instrument.exchange": (tags.SECURITY_EXCHANGE,),
    "instrument.currency": (tags.CURRENCY,),
    "instrument.expiry": (tags.MATURITY_DATE, tags.MATURITY_DAY, tags.MATURITY_MONTH_YEAR),
    "instrument.strike": (tags.STRIKE_PRICE,),
    "instrument.put_or_call": (tags.PUT_OR_CALL,),
}
_FIELD_OF_TAG = {tag: name for name, owned in _TAGS_OF_FIELD.items() for tag in owned}


_SHAPES_MAX = 1024

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Dialect:
    session: str
    profile: Profile
    header_tags: Collection[int]  # the tags that belong in a header
    session_tags: Collection[int] = ()  # those that this session puts there itself
    max_age: float = Policy().max_age
    account: str | None = None
    order_tags: Tags = ()

    # Most orders differ only in their numbers, so the rest is checked and spelled once per shape.
    _completed: dict[object, Terms] = field(default_factory=dict)
    _templates: dict[object, str] = field(default_factory=dict)

    def complete(self, terms: Terms) -> Terms:
        shape = _shape(terms)
        model = self._completed.get(shape) or _keep(self._completed, shape, self._complete(terms))
        self._check_prices(terms)
        return structs.replace(
            model,
            qty=terms.qty,
            price=terms.price,
            stop_price=terms.stop_price,
            max_age=terms.max_age or self.max_age,
        )

    def _complete(self, terms: Terms) -> Terms:
        spelling = self.profile.orders
        extras = terms.tags
        if extras:
            self.check_tags(extras, "tags")
        if self.order_tags:
            extras = self._with_session_tags(extras)
        terms = structs.replace(
            terms,
            session=self.session,
            type=terms.type or ("limit" if terms.stop_price is None else "stop_limit"),
            tif=terms.tif or spelling.default_tif,
            account=terms.account or self.account,
            tags=extras,
        )
        for name, value, choices in (
            ("side", terms.side, spelling.sides),
            ("type", terms.type, spelling.types),
            ("tif", terms.tif, spelling.tifs),
        ):
            if value not in choices:
                raise InvalidRequest(f"{name}: this venue takes only {', '.join(choices)}")
        if terms.tif != spelling.default_tif and not self._has_tif(terms):
            kind = "post_only" if terms.post_only else terms.type
            raise InvalidRequest(f"tif: this venue takes none on a {kind} order; leave it out")
        self._check_expressible(terms, self.profile.messages.new)
        return terms

    def check_replace(self, terms: Terms) -> None:
        if not self.profile.messages.replace:
            raise InvalidRequest("this venue has no replace; cancel, then place a new order")
        types = self.profile.orders.replaceable
        if types is not None and terms.type not in types:
            raise InvalidRequest(
                f"this venue replaces only {', '.join(types)} orders; cancel, then place a new one"
            )
        self._check_prices(terms)
        if not self.profile.messages.replace_keeps:
            self._check_expressible(terms, self.profile.messages.replace)

    def check_tags(self, extras: Tags, name: str) -> None:
        for tag, _ in extras:
            if tag in _FIELD_OF_TAG:
                raise InvalidRequest(f"{name}.{tag}: set {_FIELD_OF_TAG[tag]} instead")
            if tag in SECRET_TAGS:
                raise InvalidRequest(f"{name}.{tag}: orders are stored, so they hold no secret")
            if tag in SESSION_TAGS or tag in _REQUEST_TAGS or tag in self.session_tags:
                raise InvalidRequest(f"{name}.{tag}: fixsafe sets this tag itself; remove it")
        check_lengths(extras, name)

    def write(self, command: Send) -> tuple[str, str]:
        """The message's type and body."""
        messages, terms = self.profile.messages, command.terms
        cl_ord_id, time = command.sending.cl_ord_id, format_utc(command.first_sent)
        lifetime = self.profile.venue.request_expiry
        deadline = format_utc(command.attempt.at.utc + lifetime) if lifetime else None
        if type(command) is Place:
            shape = _shape(terms)
            template = self._templates.get(shape) or _keep(
                self._templates, shape, self._template(terms)
            )
            return "D", template.format(
                cl_ord_id, time, deadline, terms.qty, terms.price, terms.stop_price
            )
        values = self._spell(terms) | {
            tags.CL_ORD_ID: cl_ord_id,
            tags.ORIG_CL_ORD_ID: command.orig_cl_ord_id,
            tags.ORDER_ID: command.order_id,
            tags.TRANSACT_TIME: time,
        }
        if messages.order_id_alone and command.order_id:
            values[tags.ORIG_CL_ORD_ID] = None
        if isinstance(command, Cancel):
            return "F", self._route_of(terms) + _join(messages.cancel, values)
        values[tags.VALID_UNTIL_TIME] = deadline
        if messages.replace_keeps:
            body = self._route_of(terms) + _join(messages.replace, values | dict(terms.tags))
        else:
            body = self._with_extras(terms, messages.replace, values)
        return messages.replace_type, body

    def _template(self, terms: Terms) -> str:
        """A new order's body, with a format field for each value that `_shape` leaves out."""
        blanks = {
            tags.CL_ORD_ID: "0",
            tags.TRANSACT_TIME: "1",
            tags.VALID_UNTIL_TIME: self.profile.venue.request_expiry and "2",
            tags.ORDER_QTY: "3:f",
            tags.PRICE: terms.price is not None and "4:f",
            tags.STOP_PX: terms.stop_price is not None and "5:f",
            tags.TRIGGER_PRICE: terms.stop_price is not None and "5:f",
        }
        # No text holds a control character, so these two cannot be a caller's.
        values = self._spell(terms) | {
            tag: f"\2{blank}\3" for tag, blank in blanks.items() if blank
        }
        body = self._with_extras(terms, self.profile.messages.new, values)
        return body.translate(str.maketrans({"{": "{{", "}": "}}", "\2": "{", "\3": "}"}))

    def _with_extras(self, terms: Terms, layout: list[int], values: dict[int, str | None]) -> str:
        extras = ""
        for tag, value in terms.tags:
            values[tag] = None
            if tag not in self.header_tags:
                extras += f"{tag}={value}{SOH}"
        return self._route_of(terms) + _join(layout, values) + extras

    def write_query(self, query: Query, question_id: str) -> str:
        values = self._spell(query.terms)
        values[tags.CL_ORD_ID] = query.own_id or query.cl_ord_id
        values[tags.ORDER_ID] = query.order_id
        values[tags.ORD_STATUS_REQ_ID] = question_id
        return self._route_of(query.terms) + _join(self.profile.messages.status, values)

    def _with_session_tags(self, extras: Tags) -> Tags:
        """An order's own tag takes the place of the session's, but never of half a group."""
        own = dict(extras)
        kept = tuple(pair for pair in self.order_tags if pair[0] not in own)
        if len(kept) < len(self.order_tags) and len(dict(kept)) < len(kept):
            raise InvalidRequest("tags: they overlap a group in order_tags; give all of its tags")
        return kept + extras

    def _route_of(self, terms: Terms) -> str:
        """An order's own header tags. All about that order must take the same way."""
        return "".join(
            [f"{tag}={text}{SOH}" for tag, text in terms.tags if tag in self.header_tags]
        )

    def _spell(self, terms: Terms) -> dict[int, str | None]:
        spelling = self.profile.orders
        values: dict[int, str | None] = {
            **spelling.constants,
            tags.ACCOUNT: terms.account,
            tags.SYMBOL: terms.symbol,
            tags.SIDE: spelling.sides.get(terms.side),
            tags.ORDER_QTY: plain(terms.qty),
            tags.ORD_TYPE: terms.type and spelling.types.get(terms.type),
        }
        if terms.tif and self._has_tif(terms):
            values[tags.TIME_IN_FORCE] = spelling.tifs.get(terms.tif)
        if lifetime := self.profile.venue.request_expiry:
            values[tags.RECV_WINDOW] = str(round(lifetime * 1000))
        if terms.price is not None:
            values[tags.PRICE] = plain(terms.price)
        if terms.stop_price is not None:
            values[tags.STOP_PX] = values[tags.TRIGGER_PRICE] = plain(terms.stop_price)
            values[tags.TRIGGER_PRICE_DIRECTION] = "U" if terms.side == "buy" else "D"
            values |= spelling.stop_constants
        if terms.expire_time:
            time = format_utc(terms.expire_time.timestamp())
            values[tags.EXPIRE_TIME] = time.partition(".")[0] if spelling.whole_seconds else time
        if terms.post_only:
            standing = values.get(tags.EXEC_INST)
            values[tags.EXEC_INST] = " ".join(filter(None, (standing, spelling.post_only)))
        if terms.display_qty is not None:
            values[tags.MAX_FLOOR] = values[tags.DISPLAY_QTY] = plain(terms.display_qty)
        if terms.instrument:
            values |= _spell_instrument(terms.instrument)
        return values

    def _has_tif(self, terms: Terms) -> bool:
        without = self.profile.orders.without_tif
        return terms.type not in without and not (terms.post_only and "post_only" in without)

    def _check_prices(self, terms: Terms) -> None:
        for name, price in (("price", terms.price), ("stop_price", terms.stop_price)):
            if price is not None and price <= 0 and not self.profile.venue.signed_prices:
                raise InvalidRequest(
                    f"{name}: give a number above 0, or for spreads set venue.signed_prices = true"
                )

    def _check_expressible(self, terms: Terms, layout: list[int]) -> None:
        if terms.post_only and not (self.profile.orders.post_only and tags.EXEC_INST in layout):
            raise InvalidRequest("post_only: this venue cannot express it; leave it out")
        if terms.post_only and tags.EXEC_INST in dict(terms.tags):
            raise InvalidRequest(
                f"tags.{tags.EXEC_INST}: post_only sets it too; use one of the two"
            )
        names = [
            name
            for name in ("price", "stop_price", "expire_time", "account", "display_qty")
            if getattr(terms, name) is not None
        ]
        if terms.tif != self.profile.orders.default_tif:
            names.append("tif")
        if instrument := terms.instrument:
            given = structs.asdict(instrument).items()
            names += [f"instrument.{name}" for name, value in given if value is not None]
            names_day = instrument.expiry and len(instrument.expiry) == len("YYYYMMDD")
            if names_day and tags.MATURITY_DATE not in layout and tags.MATURITY_DAY not in layout:
                raise InvalidRequest("instrument.expiry: this venue takes no day; leave it out")
        for name in names:
            if not any(tag in layout for tag in _TAGS_OF_FIELD[name]):
                raise InvalidRequest(f"{name}: this venue cannot express it; leave it out")


def _shape(terms: Terms) -> object:
    """All of an order but its quantity, prices and max_age. Equal numbers may be spelled apart."""
    return (
        terms.symbol,
        terms.side,
        terms.type,
        terms.tif,
        terms.account,
        terms.price is None,
        terms.stop_price is None,
        terms.post_only,
        terms.tags,
        terms.expire_time and terms.expire_time.isoformat(),
        terms.display_qty is not None and str(terms.display_qty),
        terms.instrument and repr(terms.instrument),
    )


def _keep(cache: dict[object, Kept], shape: object, value: Kept) -> Kept:
    if len(cache) >= _SHAPES_MAX:
        cache.clear()
    cache[shape] = value
    return value


def check_lengths(fields: Tags, name: str) -> None:
    """A wrong length would make the venue read other fields as this one's data."""
    for (tag, length), (following, data) in zip(fields, (*fields[1:], (0, "")), strict=False):
        if tag in STANDARD and (following, length) != (STANDARD[tag], str(len(data.encode()))):
            raise InvalidRequest(
                f"{name}.{tag}: give the length in bytes of tag {STANDARD[tag]}, right before it"
            )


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


def _join(layout: list[int], values: dict[int, str | None]) -> str:
    return "".join([f"{tag}={value}{SOH}" for tag in layout if (value := values.get(tag))])
