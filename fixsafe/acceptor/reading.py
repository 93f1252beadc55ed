"""A client's 35=D or 35=G as an order's fields, and what else its requests say."""

import re
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from zlib import crc32

from msgspec.structs import asdict, replace

from fixsafe.acceptor.plan import BYTES, ClientPlan
from fixsafe.errors import InvalidRequest
from fixsafe.orders.model import EXACT, Amendment, Instrument, OrderParams, merge_tags, read_number
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.validation import PRICES_OF, TEXT_LENGTH_MAX, parse_order, parse_order_number
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.venues.choices import Choices, OwnChoice, name_in
from fixsafe.venues.dialect import TAGS_OF_FIELD
from fixsafe.wire import tags
from fixsafe.wire.dictionary import Layout
from fixsafe.wire.message import Field, Message
from fixsafe.wire.timestamps import parse_utc
from fixsafe.wire.validation import Fault, RejectReason, field_fault, group_fault, value_fault

HANDL_INST, EXPIRE_DATE = 21, 432
NAMES_ANOTHER = "the order that OrigClOrdID (41) names has another"
# Each report repeats these as the client wrote them.
_ECHOED_TAGS = (1, 55, 65, 48, 22, 167, 200, 205, 541, 201, 202, 207, 54, 40, 15, 59, 126)

_STANDARD = {
    "side": {"1": "buy", "2": "sell", "5": "sell_short"},
    "type": {"1": "market", "2": "limit", "3": "stop", "4": "stop_limit"},
    "tif": {"0": "day", "1": "gtc", "2": "opg", "3": "ioc", "4": "fok", "6": "gtd", "7": "cls"},
}
_ON_CLOSE = {"5": "1", "B": "2"}  # FIX 4.2 has an OrdType where later versions have 59=7
_POST_ONLY = "6"  # ExecInst: participate, don't initiate
_ROUTING_TAGS = frozenset({50, 57, 115, 116, 128, 129, 142, 143, 144, 145})  # of the header
_VARYING = frozenset({9, 10, 11, 34, 37, 38, 41, 43, 44, 52, 60, 97, 122, 369})
_BLANKS = dict.fromkeys(_VARYING, "")
_FIELD_TAGS = frozenset(tag for some in TAGS_OF_FIELD.values() for tag in some)
_SINGLE_TAGS = _FIELD_TAGS | _VARYING | {8, 35, 49, 56, tags.EXEC_INST}
_NUMBERS = ("qty", "price", "stop_price", "display_qty", "instrument.strike")
_NUMBER_TAGS = [tag for name in _NUMBERS for tag in TAGS_OF_FIELD[name]]
_REST_TAGS = frozenset({38, 40, 44, 54, 55, 59, 99})
_FIXED = ("symbol", "expire_time", "account", "post_only")
# A 35=G that has the first tag and leaves out the second gets that from its order.
_PAIRS = ((48, 22), (22, 48), (59, 126), (126, 59), (200, 205), (205, 200), (200, 541))
# These tell one contract from another. An exchange or a security type has too many spellings.
_NO_SYMBOL = "[N/A]"  # the standard's, where SecurityID (48) names the instrument
_NAMING_TAGS = (55, 54, 65, 48, 200, 205, 541, 201, 202)
_FIELD_NAME = re.compile(r"(?:(instrument)(?:: |\.))?(?:tags\.(\d+)|(\w+)): ")
_SHAPES_MAX = 1024


class UnreadableRequest(InvalidRequest):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.text)
        self.fault = fault


class RequestReader:
    def __init__(self, plan: ClientPlan) -> None:
        self._config, self._dictionary = plan.config, plan.dictionary
        self._ignored = set(map(str, plan.config.settings.ignore_tags))
        self._venue = plan.session if isinstance(plan.session, FixPlan) else None
        self._choices: dict[str, Choices] = self._venue.dialect.choices if self._venue else {}
        self._in_report = (plan.dictionary.layout("8") or Layout()).tags
        # Most orders differ only in their numbers, so the rest is read once for each shape.
        self._shapes: dict[object, tuple[OrderParams, str]] = {}
        self.new_shapes = 0  # since its owner last set this to 0

    def required(self, message: Message, tag: int) -> str:
        """A value that may be echoed: the client's own engine would not reject it."""
        value = message.values.get(tag)
        if value is None:
            raise self._fault(RejectReason.REQUIRED_TAG_MISSING, tag)
        if not value or len(value) > TEXT_LENGTH_MAX:
            reason = RejectReason.VALUE_OUT_OF_RANGE if value else RejectReason.EMPTY_VALUE
            raise self._fault(reason, tag)
        if tag == tags.SIDE and not self._is_valid(tag, value):
            raise self._fault(RejectReason.VALUE_OUT_OF_RANGE, tag)
        return value

    def echo(self, message: Message) -> str:
        """No ExecutionReport can do without Symbol and Side."""
        self.required(message, tags.SYMBOL), self.required(message, tags.SIDE)
        given = ((tag, message.values.get(tag, "")) for tag in _ECHOED_TAGS)
        return "".join(f"{tag}={value}\x01" for tag, value in given if self._is_valid(tag, value))

    def _is_valid(self, tag: int, value: str) -> bool:
        is_known = tag in self._in_report and len(value) <= TEXT_LENGTH_MAX
        return is_known and value_fault(self._dictionary.fields[tag], value) is None

    def order(self, message: Message) -> tuple[OrderParams, str]:
        """With the fields that its reports repeat."""
        values, shape = message.values, _shape(message)
        known, size, price = self._shapes.get(shape), values.get(38, ""), values.get(tags.PRICE)
        is_plain = "e" not in f"{size}{price or ''}".lower()
        if known and is_plain and (known[0].price is None) == (price is None):
            qty = parse_order_number("qty", size)
            limit = None if price is None else parse_order_number("price", price)
            if qty > 0 and qty >= (known[0].display_qty or 0):
                return replace(known[0], qty=qty, price=limit), known[1]
        self.new_shapes += 1
        if len(self._shapes) >= _SHAPES_MAX:
            self._shapes.clear()
        echo = self.echo(message)
        known = self._shapes[shape] = self._parse(message, []), echo
        return known

    def amendment(self, key: str, message: Message, order: OrderRecord) -> Amendment:
        """A 35=G restates the whole order. What it leaves out stays as it is."""
        has, echoed, held = message.values, _echoed(order), order.params
        left_out = (tag for one, tag in _PAIRS if one in has and tag not in has)
        kept = [(tag, echoed[tag]) for tag in left_out if tag in echoed]
        self.new_shapes += bool(kept)
        wanted = self._parse(message, kept) if kept else self.order(message)[0]
        names = dict(zip(("side", "type", "tif"), held.names, strict=True))
        terms = {name: (getattr(wanted, name), getattr(held, name)) for name in _FIXED}
        terms |= {name: (getattr(wanted, name), own) for name, own in names.items()}
        for name, given in asdict(wanted.instrument or Instrument()).items():
            terms[f"instrument.{name}"] = given, getattr(held.instrument, name, None)
        for name, (given, own) in terms.items():
            if given is not None and given is not False and given != own:
                raise InvalidRequest(
                    f"{name}: a replace cannot change it; cancel the order, and place a new one"
                )
        waiting = [request.change for request in order.outstanding if request.change]
        has_tags = merge_tags(held.tags, wanted.tags) != held.tags or any(c.tags for c in waiting)
        is_shown = wanted.display_qty != held.display_qty or any(c.display_qty for c in waiting)
        rest = wanted.display_qty if is_shown else None, wanted.tags if has_tags else ()
        return Amendment(key, wanted.qty, wanted.price, wanted.stop_price, *rest)

    def check_same_order(self, message: Message, order: OrderRecord) -> None:
        """By the tags that both have: a cancel may say less than its order did, or more."""
        echoed, get = _echoed(order), message.values.get
        source = echoed.get(tags.SECURITY_ID_SOURCE)
        for tag in _NAMING_TAGS:
            given, own = get(tag), echoed.get(tag)
            if not (given and own) or given == own or _NO_SYMBOL in (given, own):
                continue
            is_comparable = tag != tags.SECURITY_ID or get(tags.SECURITY_ID_SOURCE) in (
                None,
                source,
            )
            if is_comparable and not _means_the_same(tag, given, own):
                raise InvalidRequest(f"tags.{tag}: {NAMES_ANOTHER}")

    def _parse(self, message: Message, kept: list[Field]) -> OrderParams:
        if repeated := _repeated(message.fields):
            raise self._fault(RejectReason.REPEATED_TAG, repeated)
        if fault := group_fault(message, self._dictionary):
            raise UnreadableRequest(fault)
        self.required(message, tags.ORDER_QTY), self.required(message, tags.ORD_TYPE)
        body = [(tag, self._text(tag, value)) for tag, value in self._body(message, kept)]
        values = dict(body)
        for tag in _NUMBER_TAGS:  # the core would read 1e9, which is no number in FIX
            if "e" in values.get(tag, "").lower():
                raise InvalidRequest(f"tags.{tag}: give a plain number such as 1000.25")
        fields: dict[str, Any] = {"session": self._config.session, **self._names(values)}
        for name in ("symbol", "qty", "price", "stop_price", "account", "display_qty"):
            fields[name] = next(filter(None, map(values.get, TAGS_OF_FIELD[name])), None)
        for name in {"price", "stop_price"}.difference(PRICES_OF.get(fields["type"], fields)):
            if read_number(fields[name] or "") == 0:  # some systems write 0 for none
                fields[name] = None
        fields["post_only"] = values.get(tags.EXEC_INST) == _POST_ONLY
        fields["expire_time"] = self._expire_time(values)
        fields["instrument"] = self._instrument(values)
        fields["label"] = self._config.settings.label
        used = _FIELD_TAGS | ({tags.EXEC_INST} if fields["post_only"] else set())
        extras = [
            (tag, values[tag] if tag == tags.EXEC_INST else value)
            for tag, value in body
            if tag not in used and values[tag]
        ]
        for tag, _ in body if self._venue is None else ():
            if tag not in _REST_TAGS and not (tag == tags.EXEC_INST and fields["post_only"]):
                raise InvalidRequest(
                    f"tags.{tag}: a REST session cannot send it; leave it out, or add it to "
                    f"{self._config.key('ignore_tags')}"
                )
        return parse_order(fields | {"tags": extras})

    def _body(self, message: Message, kept: list[Field]) -> list[Field]:
        """The fields that are meant for the venue."""
        venue, unsent = self._venue, _VARYING - {tags.ORDER_QTY, tags.PRICE}
        unsent |= self._dictionary.header_tags
        if venue is None:
            unsent |= {HANDL_INST, tags.TEXT}
        else:
            unsent -= _ROUTING_TAGS.difference(venue.dialect.session_tags)
            usual = venue.config.profile.orders.constants.get(HANDL_INST)
            unsent |= {HANDL_INST} if usual in (None, message.get(HANDL_INST)) else set()
        return [
            (tag, value)
            for tag, value in (*message.fields, *kept)
            if tag not in unsent and self._ignored.isdisjoint((str(tag), f"{tag}={value}"))
        ]

    def _text(self, tag: int, value: str) -> str:
        if tag <= tags.INVALID:
            text = "a field has no tag number, or a value holds a field separator"
            raise UnreadableRequest(Fault(RejectReason.INVALID_TAG_NUMBER, None, text))
        if not value:
            raise self._fault(RejectReason.EMPTY_VALUE, tag)
        try:
            return value.encode(BYTES).decode(self._config.settings.encoding)
        except UnicodeError:
            advice = f"set {self._config.key('encoding')}"
            raise InvalidRequest(f"tags.{tag}: it is in another encoding; {advice}") from None

    def _names(self, values: dict[int, str]) -> dict[str, str | None]:
        """Takes out of `values` the ExecInst that a name stands for."""
        spelled, kind, has_cls = dict(values), values[tags.ORD_TYPE], "cls" in self._tifs
        if kind in _ON_CLOSE and has_cls and values.get(tags.TIME_IN_FORCE, "0") == "0":
            spelled |= {tags.ORD_TYPE: _ON_CLOSE[kind], tags.TIME_IN_FORCE: "7"}
        elif values.get(tags.TIME_IN_FORCE) == "7" and kind in "12" and self._venue and not has_cls:
            spelled |= {tags.ORD_TYPE: "5" if kind == "1" else "B", tags.TIME_IN_FORCE: "0"}
        names, implied = {}, list[str]()
        for term, standard in _STANDARD.items():
            (tag,), choices = TAGS_OF_FIELD[term], self._choices.get(term, {})
            name = names[term] = standard.get(spelled.get(tag, "")) or name_in(
                choices, tag, spelled
            )
            if name is None and tag in spelled:
                raise InvalidRequest(f"{term}: the session has nothing for this value; use another")
            if isinstance(own := choices.get(name or ""), OwnChoice):
                implied += own.tags.get(tags.EXEC_INST, "").split()
        rest = (one for one in values.get(tags.EXEC_INST, "").split() if one not in implied)
        values[tags.EXEC_INST] = " ".join(rest)
        return names

    @property
    def _tifs(self) -> Choices:
        return self._choices.get("tif", {})

    def _expire_time(self, values: dict[int, str]) -> datetime | None:
        if tags.EXPIRE_TIME not in values:
            if EXPIRE_DATE in values:
                raise InvalidRequest(f"tags.{EXPIRE_DATE}: send ExpireTime (126) in its place")
            return None
        if (utc := parse_utc(values[tags.EXPIRE_TIME])) is None:
            raise self._fault(RejectReason.BAD_FORMAT, tags.EXPIRE_TIME)
        return datetime.fromtimestamp(max(min(utc, 2.0**37), 0), UTC)

    def _instrument(self, values: dict[int, str]) -> dict[str, str | None]:
        fields = {
            name.removeprefix("instrument."): values.get(tag)
            for name, (tag, *_) in TAGS_OF_FIELD.items()
            if name.startswith("instrument.")
        }
        month, day = values.get(tags.MATURITY_MONTH_YEAR, ""), values.get(tags.MATURITY_DAY, "")
        fields["expiry"] = fields["expiry"] or month + (day and day.zfill(2)) or None
        right = fields["put_or_call"]
        return fields | {"put_or_call": {"0": "put", "1": "call"}.get(right or "", right)}

    def _fault(self, reason: RejectReason, tag: int) -> UnreadableRequest:
        return UnreadableRequest(field_fault(reason, tag, self._dictionary.name(tag)))

    def with_tag(self, refusal: str) -> str:
        """The core names a field first, and a FIX client knows it by its tag."""
        if not (found := _FIELD_NAME.match(refusal)):
            return refusal
        name = ".".join(filter(None, (found[1], found[3])))
        owned = (tags.EXEC_INST,) if name == "post_only" else TAGS_OF_FIELD.get(name, (0,))
        if not (tag := int(found[2] or owned[0])):
            return refusal
        return f"{self._dictionary.name(tag) or 'Tag'} ({tag}): {refusal[found.end() :]}"


def _echoed(order: OrderRecord) -> dict[int, str]:
    assert order.relay
    pairs = (field.partition("=") for field in order.relay.echo.split("\x01")[:-1])
    return {int(tag): value for tag, _, value in pairs}


def _means_the_same(tag: int, given: str, own: str) -> bool:
    given, own = given.strip().casefold(), own.strip().casefold()
    if tag in (tags.STRIKE_PRICE, tags.MATURITY_DAY):  # some systems write 0 for none
        numbers = read_number(given), read_number(own)
        return numbers[0] == numbers[1] or not all(numbers)
    if tag in (tags.MATURITY_MONTH_YEAR, tags.MATURITY_DATE):  # with or without its day
        given = given.replace("-", "")
        return given.startswith(own) or own.startswith(given)
    if tag == tags.PUT_OR_CALL:
        return given not in ("0", "1") or given == own
    return given == own


def _shape(message: Message) -> object:
    """All of a request but its IDs, numbers and times."""
    if message.has_repeats:
        return _repeated(message.fields), *(one for one in message.fields if one[0] not in _VARYING)
    blanked = message.values | _BLANKS
    return *blanked, *blanked.values()


def _repeated(fields: list[Field]) -> int | None:
    times = Counter(tag for tag, _ in fields if tag in _SINGLE_TAGS)
    return next((tag for tag, count in times.items() if count > 1), None)


def digest_of_terms(message: Message) -> int:
    """For a request that made no order to compare its repeat with. 100 and 100.0 are the same."""
    get = message.values.get
    numbers = (read_number(get(tag, "")) for tag in (tags.ORDER_QTY, tags.PRICE, tags.STOP_PX))
    plain: list[Decimal | None] = [number and number.normalize(EXACT) for number in numbers]
    names = map(get, (tags.MSG_TYPE, tags.ORIG_CL_ORD_ID, tags.SYMBOL, tags.SIDE))
    return crc32(repr([*names, *plain]).encode())
