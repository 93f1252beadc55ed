"""A REST profile: all that differs between venues that ccxt reaches, as data.

A *path* picks a value out of JSON: `data.0.sCode`. `a|b` takes the first that has a value, `$` is
the whole, and `*` a table's first value. In a call, `{name}` stands for a value of the order.
"""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fixsafe.orders.facts import Facts
from fixsafe.orders.report import State
from fixsafe.orders.terms import Side, TimeInForce
from fixsafe.session.schedule import ScheduleTable

# Regular expressions that must all match in full. `status` is the HTTP status; `code` and `text`
# are the error's; any other key is a path into the body.
Pattern = dict[str, str]
Credential = Literal["username", "password", "passphrase"]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Sandbox(_Table, frozen=True):
    host: str
    method: Literal["set_sandbox_mode", "enable_demo_trading"] = "set_sandbox_mode"


class Ccxt(_Table, frozen=True):
    exchange: str  # the class
    host: str  # where orders go, for people to read
    credentials: dict[Credential, str]  # ccxt's name for each that the venue needs
    sandbox: Sandbox | None = None
    config: dict[str, Any] = {}  # for the class
    without: tuple[str, ...] = ()  # its methods that must do nothing


class Orders(_Table, frozen=True):
    """How terms are spelled. A choice that is left out is one that the venue cannot express."""

    kinds: dict[Literal["spot", "swap"], str]  # the venue's word for each; swaps are linear
    tifs: dict[TimeInForce, dict[str, Any]]  # ccxt's params for a limit order; `gtc` is the default
    post_only: dict[str, Any] | None = None
    market_sides: tuple[Side, ...] = ("buy", "sell")
    # In place of a tick: a price's significant digits, and its decimals with the quantity's.
    price_digits: tuple[int, int] | None = None
    no_replace: str = "its profile has none"


class Method(_Table, frozen=True, kw_only=True):
    """A ccxt method that makes exactly one request."""

    method: str
    args: tuple[Any, ...] = ()
    params: dict[str, Any] = {}
    options: dict[str, Any] = {}  # set on the ccxt object first
    headers: dict[str, str] = {}
    carries: dict[str, str] = {}  # by path: what the signed request must hold, or it stays here


class Write(Method, frozen=True, kw_only=True):
    accepted: Pattern
    means: State = State.WORKING  # what acceptance shows, if the reply does not hold the order
    order_id: str | None = None
    order: str | None = None  # the path of the order, if the reply holds it

    @property
    def has_expiry(self) -> bool:
        given = (*self.params.values(), *self.options.values(), *self.headers.values())
        return any(value in ("{deadline_ms}", "{deadline_iso}", "{window_ms}") for value in given)


class Read(Method, frozen=True, kw_only=True):
    rows: str  # the path of a list
    shape: Literal["list", "one", "by_id"] = "list"  # `by_id`: a table keyed by `@id`
    kind: Literal["spot", "swap"] | None = None  # only for such markets
    filtered: bool = True  # a lookup that should hold no other order
    page: int | None = None  # this many rows may not be all
    oldest_first: bool = False
    more: str | None = None  # the path of a flag that says there is another page
    cursor: str | None = None
    funds: str | None = None  # of a position: the path of what only the right account would show


class Calls(_Table, frozen=True):
    check: Method  # any signed read, to try the credentials
    place: Write
    cancel: Write
    lookup: Annotated[tuple[Read, ...], Meta(min_length=1)]  # open orders before closed ones
    fills: Read  # of one order
    recent_fills: Read
    lookup_by_order_id: tuple[Read, ...] = ()
    position: Read | None = None
    replace: Write | None = None


class OrderPaths(_Table, frozen=True):
    id: str
    status: str
    states: dict[State, str]  # regular expressions; any other status is no answer
    qty: str
    price: str
    order_id: str
    filled: str | None = None
    left: str | None = None  # if the venue does not say what has filled
    avg_price: str | None = None
    value: str | None = None  # of what has filled, if the venue gives no average


class FillPaths(_Table, frozen=True):
    id: str
    order_id: str
    market: str
    qty: str
    price: str
    time: str
    side: str
    buy: str  # a regular expression for `side`


class PositionPaths(_Table, frozen=True):
    market: str
    qty: str
    side: str | None = None  # if `qty` has no sign
    short: str = ""


class Paths(_Table, frozen=True):
    code: str
    text: str
    order: OrderPaths
    fill: FillPaths
    position: PositionPaths | None = None


class Answers(_Table, frozen=True):
    """Each is a list of alternative patterns. An error that fits none is an unknown outcome."""

    success: Pattern = {}  # what every good reply to a read fits
    not_found: list[Pattern] = []
    duplicate: list[Pattern] = []
    order_gone: list[Pattern] = []
    refusals: list[Pattern] = []


class RestProfile(_Table, frozen=True):
    ccxt: Ccxt
    venue: Facts
    orders: Orders
    calls: Calls
    paths: Paths
    answers: Answers
    blind_spot: str = ""  # of the lookup, for the manual
    defaults: dict[str, Any] = {}
    schedule: ScheduleTable = ScheduleTable()

    def __post_init__(self) -> None:
        answers, calls, paths = self.answers, self.calls, self.paths
        errors = (*answers.not_found, *answers.duplicate, *answers.order_gone, *answers.refusals)
        accepted = (write.accepted for write in (calls.place, calls.cancel, calls.replace) if write)
        texts = [text for fit in (answers.success, *errors, *accepted) for text in fit.values()]
        texts += [*paths.order.states.values(), paths.fill.buy]
        for expression in (*texts, paths.position.short if paths.position else ""):
            try:
                re.compile(expression)
            except re.error as error:
                raise ValueError(f"{expression!r} is no regular expression: {error}") from None
        if "{id}" not in calls.place.carries.values():
            raise ValueError('calls.place.carries: say which field holds "{id}"')
        if "gtc" not in self.orders.tifs:
            raise ValueError("orders.tifs: add gtc")
        if calls.position and not paths.position:
            raise ValueError("paths.position is missing; add it")
