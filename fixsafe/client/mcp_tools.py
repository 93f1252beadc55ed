"""The tools that a model gets: what each takes, what it does, and what to do next."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, get_args

import msgspec

from fixsafe.client.clients import AsyncClient
from fixsafe.errors import Unavailable, WaitTimeout
from fixsafe.keywords import PositionSelectionFields
from fixsafe.orders.model import Instrument, OrderType, Side, Status, TimeInForce
from fixsafe.orders.views import Order

ACK_SECONDS = 3.0

Json = dict[str, Any]

_WAIT = "Wait, then call get_order with the same key. Do NOT place it again under a new key."
_ADVICE = {
    Status.QUEUED: f"It is stored, and waits to be sent. {_WAIT}",
    Status.SENT: f"It was sent, and the venue has not answered yet. {_WAIT}",
    Status.IN_DOUBT: (
        f"The order may exist at the venue, and may have filled; fixsafe is finding out. {_WAIT} "
        "If it stays in doubt, tell a person."
    ),
    Status.REJECTED: "The venue refused it; see `reason`. Another try needs a new key.",
    Status.NOT_PLACED: "It is certain that the venue never got it. Another try needs a new key.",
}
_UNKNOWN = (
    "The gateway did not answer, so this may or may not have taken effect. Wait, then repeat this "
    "call with the SAME key and arguments, which is safe. Do NOT use a new key."
)

TOOLS: dict[str, "Tool"] = {}


@dataclass
class Tool:
    """Decorates a function, whose name is the tool's."""

    operation: str  # of the HTTP API, which the token must be allowed
    description: str
    arguments: dict[str, Json] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    trades: bool = False

    def __call__(self, run: Callable[[AsyncClient, Json], Awaitable[Json]]) -> None:
        self.run = run
        TOOLS[run.__name__] = self


def _text(description: str, *choices: str) -> Json:
    return {"type": "string", "description": description} | (
        {"enum": list(choices)} if choices else {}
    )


def _choice(description: str, standard: object) -> Json:
    names = ", ".join(get_args(standard))
    return _text(f"{description} One of {names}, or a name that the session's profile adds.")


def _number(description: str) -> Json:
    """Several hosts refuse a tool whose argument has two types."""
    return _text(f'{description} A number, written as in "1.25".')


def _describe(order: Order) -> Json:
    advice = (
        f"A {order.pending} is on its way. {_WAIT}" if order.pending else _ADVICE.get(order.status)
    )
    last = order.chain[-1]
    if not advice and last.kind != "new" and last.status in ("rejected", "not_placed"):
        advice = f"The last {last.kind} did not take effect; its `reason` in `chain` says why."
    return msgspec.structs.asdict(order) | {"advice": advice}


async def _outcome(client: AsyncClient, key: str, call: Awaitable[Order]) -> Json:
    """An unknown outcome is a result, not an error: an error invites a model to try afresh."""
    try:
        order = await call
    except Unavailable:
        return {"key": key, "status": "unknown", "advice": _UNKNOWN}
    created = order.created
    with suppress(Unavailable):
        try:
            order = await client.wait(key, until="ack", timeout=ACK_SECONDS)
        except WaitTimeout:
            order = await client.get(key)
    return _describe(msgspec.structs.replace(order, created=created))


_ORDER_KEY = _text("The key under which the order was placed.")
_SELECTION = {
    name: _text(f"Only those of this {name}.") for name in PositionSelectionFields.__annotations__
}
_TAGS = {
    "type": "array",
    "description": 'Further FIX fields, as [tag, value] pairs: [["100", "XNAS"]].',
    "items": {"type": "array", "items": {"type": "string"}},
}
_PRICES = {"price": _number("The limit price."), "stop_price": _number("The stop price.")}


@Tool(
    "page",
    "List orders, oldest first. There may be more as long as `next` is not null.",
    {
        "status": _text("Only orders with this status.", *Status),
        **_SELECTION,
        "since": _text("Only those placed from this UTC date on, or a time with its zone."),
        "until": _text("Only those placed before it."),
        "limit": {"type": "integer", "minimum": 1, "maximum": 1000, "description": "Default: 20."},
        "after": _text("The `next` of the page before."),
    },
)
async def list_orders(client: AsyncClient, given: Json) -> Json:
    given.setdefault("limit", 20)
    page = await client.page(**given)
    return {"orders": [_describe(order) for order in page.orders], "next": page.next}


@Tool(
    "get",
    "Get one order, with its fills and their fees. Do not add `legs` to its fills.",
    {"key": _ORDER_KEY},
    ("key",),
)
async def get_order(client: AsyncClient, given: Json) -> Json:
    return _describe(await client.get(given["key"]))


@Tool(
    "positions",
    "List the net quantity, that in doubt, the average cost and the fees, by symbol.",
    _SELECTION,
)
async def list_positions(client: AsyncClient, given: Json) -> Json:
    return {"positions": await client.positions(**given)}


@Tool(
    "sessions",
    "List the sessions, and say if trading is halted. One with `drop_copy_of` takes no orders. "
    "`clients`, if there are any, are order systems that send orders by FIX; they are no sessions.",
)
async def list_sessions(client: AsyncClient, _: Json) -> Json:
    listed = {"sessions": await client.sessions(), "halt": await client.halt_state()}
    return listed | ({"clients": clients} if (clients := await client.clients()) else {})


@Tool(
    "place",
    "Place a real order, once. The same key and arguments return the same order for ever, so "
    "after any failure repeat the call with the same key. A new key is a new order.",
    {
        "key": _text("Your name for this intent: 1 to 128 letters, digits and . _ : / -"),
        "symbol": _text("As the venue writes it."),
        "side": _choice("The side.", Side),
        "qty": _number("The quantity."),
        "type": _choice("Needed unless price is given.", OrderType),
        **_PRICES,
        "session": _text("Needed if several take orders."),
        "tif": _choice("The time in force; by default the venue's.", TimeInForce),
        "expire_time": _text("For gtd, as in 2030-01-31T21:00:00Z."),
        "account": _text("The account."),
        "label": _text("The strategy. It is not sent to the venue."),
        "post_only": {"type": "boolean", "description": "It may only rest, never take."},
        "reduce_only": {"type": "boolean", "description": "It may only shrink a position."},
        "display_qty": _number("The quantity to show."),
        "max_age": _number("Seconds after which it must not be sent."),
        "instrument": {
            "type": "object",
            "description": "For what the symbol alone does not name, such as an option.",
            "properties": {name: {"type": "string"} for name in Instrument.__struct_fields__}
            | {
                "expiry": _text("YYYYMM or YYYYMMDD."),
                "put_or_call": _text("For an option.", "put", "call"),
            },
            "additionalProperties": False,
        },
        "tags": _TAGS,
    },
    ("key", "symbol", "side", "qty"),
    trades=True,
)
async def place_order(client: AsyncClient, given: Json) -> Json:
    key = given.pop("key")
    return await _outcome(client, key, client.place(key, **given))


@Tool(
    "replace",
    "Change an order's quantity, prices or tags, once for each key.",
    {
        "order_key": _ORDER_KEY,
        "key": _text("Your name for this change. Repeat it after a failure."),
        "qty": _number("The new total, fills included."),
        **_PRICES,
        "display_qty": _number("The new quantity to show."),
        "tags": _TAGS,
    },
    ("order_key", "key"),
    trades=True,
)
async def replace_order(client: AsyncClient, given: Json) -> Json:
    order_key = given.pop("order_key")
    return await _outcome(client, order_key, client.replace(order_key, **given))


@Tool("cancel", "Cancel an order. Safe to repeat.", {"key": _ORDER_KEY}, ("key",), trades=True)
async def cancel_order(client: AsyncClient, given: Json) -> Json:
    return await _outcome(client, given["key"], client.cancel(given["key"]))
