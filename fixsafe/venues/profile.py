"""A venue profile: all that differs between FIX venues, as data."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from fixsafe.orders.model import OrderType, TimeInForce
from fixsafe.orders.venue import Seconds, VenueFacts
from fixsafe.session.schedule import ScheduleTable
from fixsafe.session.settings import Numbering
from fixsafe.venues.choices import Choices, check_choices, check_name
from fixsafe.venues.signers import SignerName

# Tag to regular expression. A message fits if every value matches in full; a missing tag is "".
Pattern = dict[int, str]
Count = Annotated[int, Meta(ge=1)]


def _check_patterns(name: str, patterns: list[Pattern]) -> None:
    for expression in (text for pattern in patterns for text in pattern.values()):
        try:
            re.compile(expression)
        except re.error as error:
            raise ValueError(f"{name}: {expression!r} is no regular expression: {error}") from None


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Switch(_Table, frozen=True):
    """The Logon's tag for cancel on disconnect."""

    tag: int
    on: str
    off: str | None = None  # None: the tag is left out
    why: str | None = None  # why a session must choose; without it, the default is off


class LogonRefusal(_Table, frozen=True):
    """One kind of refused Logon."""

    when: list[Pattern]
    advice: str
    pause: Seconds | None = None  # a fixed one, for a refusal that passes by itself

    def __post_init__(self) -> None:
        _check_patterns("when", self.when)


class Logon(_Table, frozen=True):
    appl_ver_id: str | None = None
    lone_password_tag: int = 554  # where the password goes if there is no user name
    signer: SignerName | None = None
    constants: dict[int, str] = {}  # a session's `logon_tags` may override these
    sender: str | None = None  # a regular expression for SenderCompID
    sender_is_key: bool = False
    heartbeats: tuple[Count, Count] | None = None  # the least and the most
    cancel_on_disconnect: Switch | None = None
    attempts: tuple[Count, Seconds] | None = None  # connections, in seconds
    refusals: list[LogonRefusal] = []
    silence: str | None = None  # the advice, if it refuses a Logon by hanging up

    def __post_init__(self) -> None:
        _check_patterns("sender", [{0: self.sender or ""}])


class Orders(_Table, frozen=True):
    """How terms are spelled. A choice that is left out is one that the venue cannot express."""

    sides: Choices
    types: Choices
    tifs: Choices
    default_tif: str
    post_only: str | None = None  # the value of ExecInst
    reduce_only: str | None = None  # likewise
    constants: dict[int, str] = {}  # an order's own tags may override these
    stop_constants: dict[int, str] = {}  # on orders with a stop price
    without_tif: list[str] = []  # these types, or "post_only", carry no TimeInForce
    whole_seconds: bool = False  # in ExpireTime
    replaceable: list[str] | None = None  # None: every type

    def check(self) -> None:
        for key in ("sides", "types", "tifs"):
            check_choices(key, getattr(self, key))
        types = (*get_args(OrderType), *self.types)
        check_name("default_tif", self.default_tif, (*get_args(TimeInForce), *self.tifs))
        for place, name in enumerate(self.without_tif):
            check_name(f"without_tif[{place}]", name, (*types, "post_only"))
        for place, name in enumerate(self.replaceable or ()):
            check_name(f"replaceable[{place}]", name, types)


class Messages(_Table, frozen=True):
    """The tags that each request may carry, in order. An empty list: the venue lacks it."""

    new: list[int]
    replace: list[int]
    cancel: list[int]
    status: list[int]
    replace_type: str = "G"
    replace_refusal_type: str = "9"
    replace_keeps: bool = False  # what a replace does not carry stays as it was
    replace_needs_order_id: bool = False
    order_id_alone: bool = False  # once it is known, leave out OrigClOrdID
    business_reject: bool = True  # it takes one, for a message type that we do not know


class FillRules(_Table, frozen=True):
    """Where a venue's fills differ from the standard's."""

    cumulative_fees: bool = False  # each report has the whole order's so far
    daily_fees: bool | None = None  # those on 150=3 or B are only the day's. None: not known.
    liquidity: dict[int, dict[str, Literal["maker", "taker"]]] = {}  # by tag, then by value
    quote_assets: list[str] = []  # for symbols with no separator, as BTCUSDT


class DropCopyRules(_Table, frozen=True):
    """What differs for a session with `drop_copy_of`."""

    logon: dict[int, str] = {}  # added to `logon.constants`
    hosts: dict[str, str] = {}  # by the host of the session that it copies
    port: int | None = None
    sender_comp_id: str | None = None  # a default, where it must differ from that session's


class Answers(_Table, frozen=True):
    """What the venue's refusals mean. Each is a list of alternative patterns."""

    not_found: list[Pattern] = []
    about_order: list[Pattern] = []  # reasons by which a status reply shows a rejected order
    cannot_ask: list[Pattern] = []
    duplicate: list[Pattern] = []
    temporary: list[Pattern] = []
    order_gone: list[Pattern] = []
    outcome_unknown: list[Pattern] = []
    refusals: list[Pattern] = []  # if any is listed, an unlisted error means "outcome unknown"
    maintenance: list[Pattern] = []  # it asks us to connect anew
    code_tag: int | None = None  # its own error code
    value_tag: int | None = None  # the value of all fills, where there is no AvgPx

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if isinstance(patterns := getattr(self, name), list):
                _check_patterns(name, patterns)


class Profile(_Table, frozen=True):
    begin_string: str
    dictionary: str
    orders: Orders
    messages: Messages
    answers: Answers
    venue: VenueFacts
    fills: FillRules = FillRules()
    logon: Logon = Logon()
    drop_copy: DropCopyRules = DropCopyRules()
    reset_on_logon: bool = False
    numbering: Numbering = "standard"
    resend_batch: Count | None = None
    test_host: str | None = None  # of the venue's test environment
    rest_lookup: str | None = None  # the built-in REST profile that can see its orders
    rest_hosts: dict[str, str] = {}  # by FIX host, where the session's own key serves for that
    schedule: ScheduleTable = ScheduleTable()
    defaults: dict[str, Any] = {}  # for a session's keys, such as `host`

    def __post_init__(self) -> None:
        self.orders.check()


def fits(patterns: list[Pattern], values: Mapping[int, str]) -> bool:
    return any(
        all(re.fullmatch(expression, values.get(tag, "")) for tag, expression in pattern.items())
        for pattern in patterns
    )
