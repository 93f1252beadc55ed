"""The core's commands in one session's FIX, and the check that an order can be said in it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec import structs

from fixsafe.errors import InvalidRequest
from fixsafe.orders.model import (
    ZERO,
    Amendment,
    Defaults,
    OrderParams,
    OwnNames,
    Tags,
    merge_tags,
)
from fixsafe.orders.protocol import CancelRequest, NewOrder, OrderCommand, StatusRequest
from fixsafe.orders.validation import check_needs, check_order_id
from fixsafe.orders.venue import RecoveryPolicy
from fixsafe.venues.choices import Choices, OwnChoice
from fixsafe.venues.profile import Profile
from fixsafe.venues.writing import (
    FLAGS,
    compose,
    compose_about,
    has_tif,
    is_among,
    joined,
    overridden,
    spell,
    tags_in,
    with_exec_inst,
)
from fixsafe.wire import tags
from fixsafe.wire.dictionary import Dictionary, Layout
from fixsafe.wire.masking import SECRET_TAGS
from fixsafe.wire.message import STANDARD, DataFields
from fixsafe.wire.timestamps import format_utc

SESSION_TAGS = frozenset({8, 9, 10, 34, 35, 43, 49, 52, 56, 89, 93, 97, 122})
_REQUEST_TAGS = frozenset({11, 37, 41, 60, 62, 790, tags.RECV_WINDOW})
_INSTRUMENT_TAGS = frozenset({tags.SYMBOL_SFX, 461})  # and whatever a dictionary has in 35=H
_NO_PARTY_IDS, _ORDER_PERCENT, _SECONDARY_CL_ORD_ID = 453, 516, 526
TAGS_OF_FIELD = {
    "symbol": (tags.SYMBOL,),
    "side": (tags.SIDE,),
    "type": (tags.ORD_TYPE,),
    "qty": (tags.ORDER_QTY, tags.CASH_ORDER_QTY, _ORDER_PERCENT),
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
_FIELD_OF_TAG = {tag: name for name, owned in TAGS_OF_FIELD.items() for tag in owned}


_ANEW = "cancel the order, and place a new one"
_SHAPES_MAX = 1024
_NEEDS_SIGN = "give a number above 0, or for spreads set venue.signed_prices = true"

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Dialect:
    session: str
    profile: Profile
    dictionary: Dictionary
    session_tags: Collection[int] = ()  # those that this session puts in the header itself
    max_age: float = RecoveryPolicy().max_age
    account: str | None = None
    order_tags: Tags = ()
    replace_tags: Tags = ()
    cancel_tags: Tags = ()
    status_tags: Tags = ()
    encoding: str = "utf-8"

    # Most orders differ only in their numbers, so the rest is checked and spelled once per shape.
    _defaults: dict[object, Defaults] = field(default_factory=dict)
    _templates: dict[object, str] = field(default_factory=dict)

    def defaults_for(self, params: OrderParams) -> Defaults:
        shape = _shape(params)
        defaults = self._defaults.get(shape) or _keep(self._defaults, shape, self._complete(params))
        self._check_prices(params)
        return defaults

    def _complete(self, params: OrderParams) -> Defaults:
        if params.tags:
            self.check_tags(params.tags, "tags")
        defaults = Defaults(
            self.session,
            params.type or ("limit" if params.stop_price is None else "stop_limit"),
            params.tif or self.profile.orders.default_tif,
            self.max_age,
            params.account or self.account,
            self._with_session_tags(params.tags) if self.order_tags else None,
        )
        completed = params.completed(defaults := self._with_own_names(params, defaults))
        if completed.own:
            check_needs(completed)
        self._check_spelling(completed, self.profile.messages.new)
        return defaults

    @property
    def choices(self) -> dict[str, Choices]:
        spelling = self.profile.orders
        return {"side": spelling.sides, "type": spelling.types, "tif": spelling.tifs}

    def _with_own_names(self, params: OrderParams, defaults: Defaults) -> Defaults:
        """Each gives way to the standard name that it is like, and adds its tags."""
        given = {"side": params.side, "type": defaults.type or "", "tif": defaults.tif or ""}
        chosen = {term: self.choices[term].get(name) for term, name in given.items()}
        owns = {term: one for term, one in chosen.items() if isinstance(one, OwnChoice)}
        if not owns:
            return defaults
        values = {TAGS_OF_FIELD[term][0]: one.value for term, one in owns.items()}
        if exec_inst := joined(*(one.tags.get(tags.EXEC_INST) for one in owns.values())):
            values[tags.EXEC_INST] = exec_inst
        fixed = {tag: text for one in owns.values() for tag, text in one.tags.items()}
        extras = tuple(pair for pair in fixed.items() if pair[0] != tags.EXEC_INST)
        side, kind, tif = (name if term in owns else None for term, name in given.items())
        return structs.replace(
            defaults,
            **given | {term: one.standard_for(params) for term, one in owns.items()},
            tags=self._with_session_tags(merge_tags(extras, params.tags)),
            own=OwnNames(side, kind, tif, tuple(values.items())),
        )

    def _check_spelling(self, params: OrderParams, layout: list[int]) -> None:
        for name in ("symbol", "account", "instrument"):
            _check_encodable(name, str(getattr(params, name)), self.encoding)
        check_text_fields(params.tags, "tags", self.encoding)
        for name, choices in self.choices.items():
            if not (getattr(params.own, name, None) or getattr(params, name) in choices):
                raise InvalidRequest(f"{name}: this venue takes only {', '.join(choices)}")
        if params.names[2] != self.profile.orders.default_tif and not has_tif(self.profile, params):
            kind = "post_only" if params.post_only else params.names[1]
            raise InvalidRequest(f"tif: this venue takes none on a {kind} order; leave it out")
        self._check_expressible(params, layout)

    def check_replace(self, params: OrderParams) -> None:
        if not self.profile.messages.replace:
            raise InvalidRequest("this venue has no replace; cancel, then place a new order")
        types = self.profile.orders.replaceable
        if types is not None and not is_among(params, types):
            raise InvalidRequest(
                f"this venue replaces only {', '.join(types)} orders; cancel, then place a new one"
            )
        self._check_prices(params)
        if not self.profile.messages.replace_keeps:
            self._check_spelling(params, self.profile.messages.replace)

    def check_change(self, params: OrderParams, change: Amendment) -> None:
        messages, wanted = self.profile.messages, params.changed_by(change)
        self.check_tags(change.tags, "tags")
        check_text_fields(wanted.tags, "tags", self.encoding)
        self._check_exec_inst(wanted)
        self._check_whole_groups(params.tags, change.tags)
        shows_part = not set(TAGS_OF_FIELD["display_qty"]).isdisjoint(messages.replace)
        if wanted.display_qty != params.display_qty and not shows_part:
            raise InvalidRequest(f"display_qty: this venue's replace cannot carry it; {_ANEW}")
        fixed = self._fixed_tags() if change.tags else set()
        for tag, _ in change.tags:
            if _values_of(tag, wanted.tags) == _values_of(tag, params.tags):
                continue
            if tag in fixed:
                raise InvalidRequest(
                    f"tags.{tag}: it says what the order is in, or which way it goes; {_ANEW}"
                )
            if tag in dict(self.replace_tags):
                raise InvalidRequest(f"tags.{tag}: the session's replace_tags set it; remove it")
            if messages.replace_keeps and tag not in messages.replace:
                raise InvalidRequest(f"tags.{tag}: this venue's replace cannot carry it; {_ANEW}")

    def _fixed_tags(self) -> set[int]:
        """A status request names the instrument in full, and little else but the parties."""
        status = self.dictionary.layout("H") or Layout()
        parties = {_NO_PARTY_IDS, *tags_in(status.tags.get(_NO_PARTY_IDS))}
        named = tags_in(status) - parties - {_SECONDARY_CL_ORD_ID}
        return named | _INSTRUMENT_TAGS | set(self.dictionary.header_tags)

    def _groups(self) -> dict[int, set[int]]:
        """The members of each group of a new order, by its count's tag."""
        layout = self.dictionary.layout("D") or Layout()
        return {count: tags_in(entry) for count, entry in layout.tags.items() if entry}

    def _check_whole_groups(self, held: Tags, given: Tags) -> None:
        """Tags that repeat are of a group, even if the dictionary does not have it."""
        groups = [{count, *members} for count, members in self._groups().items()]
        times, named = Counter(tag for tag, _ in held), dict(given).keys()
        groups.append({tag for tag in times if times[tag] > 1}.difference(*groups))
        for group in groups:
            if named & group and (missing := times.keys() & group - named):
                raise InvalidRequest(
                    f"tags.{min(named & group)}: the order has its group; give the whole group, "
                    f"with {', '.join(map(str, sorted(missing)))}"
                )

    def check_tags(self, extras: Tags, name: str) -> None:
        for tag, _ in extras:
            if tag in _FIELD_OF_TAG:
                raise InvalidRequest(f"{name}.{tag}: set {_FIELD_OF_TAG[tag]} instead")
            if tag in SECRET_TAGS:
                raise InvalidRequest(f"{name}.{tag}: orders are stored, so they hold no secret")
            if tag in SESSION_TAGS or tag in _REQUEST_TAGS or tag in self.session_tags:
                raise InvalidRequest(f"{name}.{tag}: fixsafe sets this tag itself; remove it")
        check_text_fields(extras, name, self.encoding)

    def write(self, command: OrderCommand) -> tuple[str, str]:
        """The message's type and body. Raises `InvalidRequest`, but never for a cancel."""
        messages, params = self.profile.messages, command.params
        cl_ord_id, time = command.cl_ord_id, format_utc(command.first_sent)
        lifetime = self.profile.venue.request_expiry
        deadline = format_utc(command.sent.utc + lifetime) if lifetime else None
        if type(command) is NewOrder:
            shape = _shape(params)
            template = self._templates.get(shape) or _keep(
                self._templates, shape, self._template(params)
            )
            return "D", template.format(
                cl_ord_id, time, deadline, params.qty, params.price, params.stop_price
            )
        values = spell(self.profile, params) | {
            tags.CL_ORD_ID: cl_ord_id,
            tags.ORIG_CL_ORD_ID: command.orig_cl_ord_id,
            tags.ORDER_ID: command.order_id,
            tags.TRANSACT_TIME: time,
        }
        if messages.order_id_alone and command.order_id:
            values[tags.ORIG_CL_ORD_ID] = None
        if isinstance(command, CancelRequest):
            return "F", compose_about(
                self.dictionary, params, "F", messages.cancel, values, self.cancel_tags
            )
        self.check_replace(params)
        if messages.replace_needs_order_id:
            check_order_id(command.order_id)
        values[tags.VALID_UNTIL_TIME] = deadline
        if messages.replace_keeps:
            values |= dict(with_exec_inst(params, params.tags))
            body = compose(self.dictionary, params, messages.replace, values, self.replace_tags)
        else:
            extras = overridden(params.tags, self.replace_tags)
            body = compose(self.dictionary, params, messages.replace, values, extras)
        return messages.replace_type, body

    def _template(self, params: OrderParams) -> str:
        """A new order's body, with a format field for each value that `_shape` leaves out."""
        self._check_spelling(params, self.profile.messages.new)
        blanks = {
            tags.CL_ORD_ID: "0",
            tags.TRANSACT_TIME: "1",
            tags.VALID_UNTIL_TIME: self.profile.venue.request_expiry and "2",
            tags.ORDER_QTY: "3:f",
            tags.PRICE: params.price is not None and "4:f",
            tags.STOP_PX: params.stop_price is not None and "5:f",
            tags.TRIGGER_PRICE: params.stop_price is not None and "5:f",
        }
        # No text holds a control character, so these two cannot be a caller's.
        values = spell(self.profile, params) | {
            tag: f"\2{blank}\3" for tag, blank in blanks.items() if blank
        }
        body = compose(self.dictionary, params, self.profile.messages.new, values, params.tags)
        return body.translate(str.maketrans({"{": "{{", "}": "}}", "\2": "{", "\3": "}"}))

    def write_status_request(self, request: StatusRequest, question_id: str) -> str:
        values = spell(self.profile, request.params)
        values[tags.CL_ORD_ID] = request.own_id or request.cl_ord_id
        values[tags.ORDER_ID] = request.order_id
        values[tags.ORD_STATUS_REQ_ID] = question_id
        layout = self.profile.messages.status
        return compose_about(self.dictionary, request.params, "H", layout, values, self.status_tags)

    def _with_session_tags(self, extras: Tags) -> Tags:
        """An order's own tag takes the place of the session's, and its own group of the whole."""
        own, groups = dict(extras), self._groups()
        replaced = {tag for count in groups.keys() & own.keys() for tag in (count, *groups[count])}
        kept = tuple(pair for pair in self.order_tags if pair[0] not in replaced)
        times, own_times = Counter(tag for tag, _ in kept), Counter(tag for tag, _ in extras)
        if own.keys() >= times.keys():
            return extras
        members = {tag for count in groups.keys() & times.keys() for tag in groups[count]}
        for tag in own.keys() & (members | times.keys()):
            if (times[tag], own_times[tag]) != (1, 1):
                raise InvalidRequest(f"tags.{tag}: order_tags has its group; give the whole group")
        in_place = tuple((tag, own.get(tag, value)) for tag, value in kept)
        return in_place + tuple(pair for pair in extras if pair[0] not in times)

    def _check_prices(self, params: OrderParams) -> None:
        if self.profile.venue.signed_prices:
            return
        if params.price is not None and params.price <= ZERO:
            raise InvalidRequest(f"price: {_NEEDS_SIGN}")
        if params.stop_price is not None and params.stop_price <= ZERO:
            raise InvalidRequest(f"stop_price: {_NEEDS_SIGN}")

    def _check_exec_inst(self, params: OrderParams) -> None:
        for name in FLAGS:
            if getattr(params, name) and tags.EXEC_INST in dict(params.tags):
                raise InvalidRequest(
                    f"tags.{tags.EXEC_INST}: {name} sets it too; use one of the two"
                )

    def _check_expressible(self, params: OrderParams, layout: list[int]) -> None:
        for name in FLAGS:
            can_be_said = getattr(self.profile.orders, name) and tags.EXEC_INST in layout
            if getattr(params, name) and not can_be_said:
                raise InvalidRequest(f"{name}: this venue cannot express it; leave it out")
        self._check_exec_inst(params)
        for tag, _ in params.own.values if params.own else ():
            if tag not in layout and (tag != tags.TIME_IN_FORCE or has_tif(self.profile, params)):
                raise InvalidRequest(
                    f"{_FIELD_OF_TAG.get(tag, 'type')}: it needs tag {tag}, which this venue's "
                    "message lacks; choose another"
                )
        names = [
            name
            for name in ("price", "stop_price", "expire_time", "account", "display_qty")
            if getattr(params, name) is not None
        ]
        if params.names[2] != self.profile.orders.default_tif:
            names.append("tif")
        if instrument := params.instrument:
            given = structs.asdict(instrument).items()
            names += [f"instrument.{name}" for name, value in given if value is not None]
            names_day = instrument.expiry and len(instrument.expiry) == len("YYYYMMDD")
            if names_day and tags.MATURITY_DATE not in layout and tags.MATURITY_DAY not in layout:
                raise InvalidRequest("instrument.expiry: this venue takes no day; leave it out")
        for name in names:
            if not any(tag in layout for tag in TAGS_OF_FIELD[name]):
                raise InvalidRequest(f"{name}: this venue cannot express it; leave it out")


def _shape(params: OrderParams) -> object:
    """All of an order but its quantity, prices and max_age. Equal numbers may be spelled apart."""
    return (
        params.symbol,
        params.side,
        params.type,
        params.tif,
        params.account,
        params.price is None,
        params.stop_price is None,
        params.post_only,
        params.reduce_only,
        params.own,
        params.tags,
        params.expire_time and params.expire_time.isoformat(),
        params.display_qty is not None and str(params.display_qty),
        params.instrument and repr(params.instrument),
    )


def _values_of(tag: int, fields: Tags) -> list[str]:
    return [text for one, text in fields if one == tag]


def _keep(cache: dict[object, Kept], shape: object, value: Kept) -> Kept:
    if len(cache) >= _SHAPES_MAX:
        cache.clear()
    cache[shape] = value
    return value


def check_text_fields(
    fields: Tags, name: str, encoding: str, data_fields: DataFields = STANDARD
) -> None:
    """A wrong length would make the venue read other fields as this one's data."""
    for (tag, text), (following, data) in zip(fields, (*fields[1:], (0, "")), strict=False):
        _check_encodable(f"{name}.{tag}", text, encoding)
        length = str(len(data.encode(encoding, "replace")))
        if (data_tag := data_fields.get(tag)) and (following, text) != (data_tag, length):
            raise InvalidRequest(
                f"{name}.{tag}: give the length in bytes of tag {data_tag}, right before it"
            )


def _check_encodable(name: str, text: str, encoding: str) -> None:
    try:
        text.encode(encoding)
    except UnicodeError:
        raise InvalidRequest(f"{name}: it has a character that {encoding} lacks") from None
