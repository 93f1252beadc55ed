"""A REST profile: all that differs between venues that ccxt reaches, as data.

A *path* picks a value out of JSON: `data.0.sCode`. `a|b` takes the first that has a value, `$` is
the whole, `*` a table's first value and `-1` a list's last. In a call, `{name}` stands for a value.
"""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert, field

from fixsafe.orders.model import OrderParams, OrdStatus, Side
from fixsafe.orders.venue import Seconds, VenueFacts
from fixsafe.session.schedule import ScheduleTable
from fixsafe.venues.choices import STANDARD, Likeness

# Regular expressions that must all match in full. `status` is the HTTP status; `code` and `text`
# are the error's; any other key is a path into the body.
Pattern = dict[str, str]
Credential = Literal["username", "password", "passphrase"]
MarketKind = Literal["spot", "swap"]
Count = Annotated[int, Meta(ge=1)]
# ccxt's params that make an order conditional. Venues keep those where the lookup may not see them.
_TRIGGER = re.compile(r"(trigger|stop|stopLoss|takeProfit)Price|trailing\w+")


class _RestTable(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Sandbox(_RestTable, frozen=True):
    host: str
    method: Literal["set_sandbox_mode", "enable_demo_trading"] = "set_sandbox_mode"


class Ccxt(_RestTable, frozen=True):
    exchange: str  # the class
    host: str  # where orders go, for people to read
    credentials: dict[Credential, str]  # ccxt's name for each that the venue needs
    sandbox: Sandbox | None = None
    config: dict[str, Any] = {}  # for the class
    without: tuple[str, ...] = ()  # its methods that must do nothing


class Extra(_RestTable, frozen=True):
    """What one kind of order adds to `calls.place`."""

    params: dict[str, Any]
    carries: Annotated[dict[str, str], Meta(min_length=1)]  # as ccxt may drop it without a word


class OwnExtra(Likeness, frozen=True):
    """A side, type or time in force under the profile's own name."""

    carries: Annotated[dict[str, str], Meta(min_length=1)]
    params: dict[str, Any] = field(default_factory=dict)
    value: str | None = None  # of a type: for "{type}"


class RestOrders(_RestTable, frozen=True):
    """How terms are spelled. A choice that is left out is one that the venue cannot express."""

    kinds: dict[MarketKind, str]  # the venue's word for each; swaps are linear
    tifs: dict[str, dict[str, Any]]  # ccxt's params for a limit order; `gtc` is the default
    sides: dict[str, OwnExtra] = {}  # beside the standard ones, as are `types`
    types: dict[str, OwnExtra] = {}
    post_only: dict[str, Any] | None = None
    reduce_only: Extra | None = None  # for perpetuals, as are `stops`
    stops: dict[
        Literal["buy", "sell"], Extra
    ] = {}  # only if `calls.lookup` and `calls.poll` see such orders
    market_sides: tuple[Side, ...] = ("buy", "sell")
    market_params: dict[MarketKind, dict[str, Any]] = {}  # ccxt's params for a market order
    # In place of a tick: a price's significant digits, and its decimals with the quantity's.
    price_digits: tuple[int, int] | None = None
    no_replace: str = "its profile has none"

    def own(self, key: str, name: str | None) -> OwnExtra | None:
        """An own tif stands among the standard ones, whose tables are of another form."""
        if name in STANDARD[key] or (table := getattr(self, key).get(name)) is None:
            return None
        try:
            return convert(table, OwnExtra) if key == "tifs" else table
        except ValidationError as error:
            raise ValueError(f"orders.tifs.{name}: as a name of your own: {error}") from None

    def check_own(self, place: "Method") -> None:
        stops = ("stop", "stop_limit") if self.stops else ()
        known = {"sides": ("buy", "sell"), "types": ("market", "limit", *stops)}
        taken = {*place.params, *place.carries, "symbol", "side", "reduceOnly"}
        tifs = {name: one for name in self.tifs if (one := self.own("tifs", name))}
        for key, table in {"sides": self.sides, "types": self.types, "tifs": tifs}.items():
            for name, one in table.items():
                one.check(key, name, known.get(key, ("gtc", "day", "ioc", "fok")))
                if one.value and key != "types":
                    raise ValueError(f"orders.{key}.{name}.value: only a type has one; use params")
                for param in taken.intersection({*one.params, *one.carries}):
                    raise ValueError(f"orders.{key}.{name}: fixsafe sets {param} itself; remove it")
                for param in filter(_TRIGGER.fullmatch, one.params):
                    raise ValueError(
                        f"orders.{key}.{name}: the lookup may not see an order with {param}. If it "
                        "does, put that in orders.stops, and make this like a stop"
                    )


class Method(_RestTable, frozen=True, kw_only=True):
    """A ccxt method that makes exactly one request."""

    method: str
    args: tuple[Any, ...] = ()
    params: dict[str, Any] = {}
    options: dict[str, Any] = {}  # set on the ccxt object first
    headers: dict[str, str] = {}
    carries: dict[str, str] = {}  # by path: what the signed request must hold, or it stays here
    weight: Count = 1  # as which it counts in `rate_limits` and `read_limits`

    def takes(self, *names: str) -> bool:
        given = (*self.args, *self.params.values(), *self.options.values(), *self.headers.values())
        return any(f"{{{name}}}" in given for name in names)


class WriteMethod(Method, frozen=True, kw_only=True):
    accepted: Pattern
    means: OrdStatus = OrdStatus.WORKING  # what acceptance shows, without `order`
    order_id: str | None = None
    order: str | None = None  # the path of the order, if the reply holds it


class ReadMethod(Method, frozen=True, kw_only=True):
    rows: str  # the path of a list
    shape: Literal["list", "one", "by_id"] = "list"  # `by_id`: a table keyed by `@id`
    kind: MarketKind | None = None  # only for such markets
    filtered: bool = True  # a lookup that should hold no other order
    rows_per_weight: Count | None = None  # so many rows of the reply add 1 to the weight
    # Another page follows if `more` is true; or without that, after a page of this many rows.
    more: str | None = None
    page: Count | None = None
    # It is asked for by "{offset}", by the "{cursor}" at this path, or from the last fill's time.
    cursor: str | None = None
    first_cursor: str | None = None  # of the oldest page, where one without it is the newest
    oldest_first: bool = False


class Calls(_RestTable, frozen=True):
    check: Method  # any signed read, to try the credentials
    place: WriteMethod
    cancel: WriteMethod
    lookup: Annotated[tuple[ReadMethod, ...], Meta(min_length=1)]  # open orders before closed ones
    fills: ReadMethod  # of one order
    recent_fills: ReadMethod
    poll: tuple[ReadMethod, ...] = ()  # the open orders; then, if many have left it, closed ones
    lookup_by_order_id: tuple[ReadMethod, ...] = ()
    lookup_hides_fills: bool = False  # it shows a working order as it was placed
    position: ReadMethod | None = None
    replace: WriteMethod | None = None
    state: Method | None = None  # its reply says how recent the lookup's state is: `paths.as_of`
    role: Method | None = None  # Hyperliquid's, for "{signer}"; `check` is then that for username


class OrderPaths(_RestTable, frozen=True):
    id: str
    status: str
    states: dict[OrdStatus, str]  # regular expressions; any other status is no answer
    qty: str
    price: str
    order_id: str
    stop_price: str | None = None
    filled: str | None = None
    left: str | None = None  # if the venue does not say what has filled
    avg_price: str | None = None
    value: str | None = None  # of what has filled, if the venue gives no average
    created: str | None = None  # its time


class FillPaths(_RestTable, frozen=True):
    id: str
    order_id: str
    market: str
    qty: str
    price: str
    time: str
    side: str
    buy: str  # a regular expression for `side`
    fee: str | None = None
    fee_sign: Literal[1, -1] = 1  # -1: a charge is negative
    fee_currency: str | None = None
    # Where that names none. "received": a spot fee is in what came in, a rebate in what went out.
    fee_in: Literal["quote", "received"] | None = None
    liquidity: str | None = None
    liquidities: dict[str, Literal["maker", "taker"]] = {}  # by its value


class PositionPaths(_RestTable, frozen=True):
    market: str
    qty: str
    side: str | None = None  # if `qty` has no sign
    short: str = ""


class Paths(_RestTable, frozen=True):
    code: str
    text: str
    order: OrderPaths
    fill: FillPaths
    position: PositionPaths | None = None
    details: tuple[str, ...] = ()  # of an error, beside its code and text
    as_of: str | None = None


class RateLimit(_RestTable, frozen=True):
    when: list[Pattern]
    pause: Seconds = 1.0  # unless the reply states one; it doubles while the limit lasts
    orders_only: bool = False  # cancels and polls go on


class RestAnswers(_RestTable, frozen=True):
    """Each is a list of alternative patterns. An error that fits none is an unknown outcome."""

    success: Pattern = {}  # what every good reply to a read fits
    not_found: list[Pattern] = []
    duplicate: list[Pattern] = []
    order_gone: list[Pattern] = []
    refusals: list[Pattern] = []
    rate_limits: list[RateLimit] = []  # beside HTTP 418 and 429; they too may be `refusals`


class RestProfile(_RestTable, frozen=True):
    ccxt: Ccxt
    venue: VenueFacts
    orders: RestOrders
    calls: Calls
    paths: Paths
    answers: RestAnswers
    blind_spot: str = ""  # of the lookup, for the manual
    defaults: dict[str, Any] = {}
    schedule: ScheduleTable = ScheduleTable()

    def total_is_unsure(self, params: OrderParams) -> bool:
        """What is left of a reduce-only order may also shrink with its position, by no fill."""
        return params.reduce_only and self.paths.order.left is not None

    def __post_init__(self) -> None:
        answers, calls, paths = self.answers, self.calls, self.paths
        errors = (*answers.not_found, *answers.duplicate, *answers.order_gone, *answers.refusals)
        errors += tuple(pattern for limit in answers.rate_limits for pattern in limit.when)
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
        self.orders.check_own(calls.place)
        if "gtc" not in self.orders.tifs:
            raise ValueError("orders.tifs: add gtc")
        if calls.position and not paths.position:
            raise ValueError("paths.position is missing; add it")
