"""Each operation of the HTTP API, declared once for the router and the OpenAPI description."""

import asyncio
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct, defstruct, structs

from fixsafe.api import listener
from fixsafe.api.answers import answer, error_body, stream
from fixsafe.api.console import serve_file, timeline_steps
from fixsafe.api.metrics import CONTENT_TYPE, Scrape
from fixsafe.api.openapi import OPERATIONS, Operation, description, json_object, json_options
from fixsafe.api.reading import Hold, HttpCall, read_whole
from fixsafe.config.tokens import TokenInfo
from fixsafe.errors import (
    FixsafeError,
    InvalidRequest,
    NotFound,
    Overloaded,
    Unauthorized,
    WaitTimeout,
)
from fixsafe.gateway.gateway import Gateway
from fixsafe.gateway.queries import AlertPage, Blotter, Doubts, OrderFilter
from fixsafe.keywords import AdoptFields, PositionSelectionFields, SelectionFields
from fixsafe.messages import OutboundMessage, Pairs
from fixsafe.orders import views
from fixsafe.orders.model import (
    AdjustmentParams,
    Amendment,
    Instrument,
    OrderParams,
    Resolution,
    Status,
)
from fixsafe.orders.validation import fields_of
from fixsafe.orders.views import HaltState, Order, SessionInfo

_ORDER = "/v1/orders/{key}"
_SESSION = "/v1/sessions/{name}"
_CLIENT = "/v1/clients/{name}"
_HOLD = {"wait": views.Until, "timeout": float}
_SELECTION = dict.fromkeys(SelectionFields.__annotations__, str)
_SEARCH = {
    "search": str,
    "status": Literal["unfinished", *(status.value for status in Status)],
    "numbers": str,
    **_SELECTION,
}
_PAGING_BACK = {"before": int, "limit": int}

# These only describe. The gateway checks an order's fields itself.
_Tags = dict[str, str] | list[tuple[int, str]]


def _as_given(title: str, body: type[Struct]) -> Any:
    given = (one for one in structs.fields(body) if one.name in fields_of(body))
    fields: list[Any] = [
        (one.name, _Tags, {}) if one.name == "tags" else (one.name, one.type, one.default)
        for one in given
    ]
    return defstruct(title, fields, forbid_unknown_fields=True)


_NewOrder, _Replace = _as_given("NewOrder", OrderParams), _as_given("Amendment", Amendment)
_KeyedOrder: Any = defstruct("KeyedOrder", [("key", str)], bases=(_NewOrder,), kw_only=True)
_KeyedAdjustment: Any = defstruct(
    "KeyedAdjustment", [("key", str)], bases=(AdjustmentParams,), kw_only=True
)
_Adoption = json_options(
    "Adoption", **dict.fromkeys(AdoptFields.__annotations__, str) | {"instrument": Instrument}
)
_Verdict = defstruct("Verdict", [("expect", dict[str, Any], {})], bases=(Resolution,))
_NewMessage = defstruct(
    "NewMessage", [("message", Pairs | dict[str, str]), ("session", str | None, None)]
)
_SetSeq = json_options("SetSeq", next_in=int, next_out=int)
_Sessions = defstruct(
    "Sessions",
    [
        ("sessions", list[SessionInfo]),
        ("halted", bool),
        ("last_event", int),
        ("alerts", int),
        ("clients", list[SessionInfo], []),  # so that the console has one thing to poll
    ],
    omit_defaults=True,
)
_Events = json_object("Events", events=list[views.Event])
_Health = json_object("Health", status=str)
_Message: Any = json_object(
    "Message", time=str, sender=str, target=str, is_request=bool, title=str, summary=str, raw=str
)


@Operation("GET /", "text/html", role=None)
async def console(call: HttpCall) -> object:
    """The console's page"""
    return await serve_file(call.request)


@Operation("GET /openapi.json", dict[str, Any], role=None)
async def describe(call: HttpCall) -> object:
    """This description"""
    return description()


@Operation("GET /healthz", _Health, role=None)
async def health(call: HttpCall) -> object:
    """The API is up"""
    return {"status": "ok"}


@Operation("GET /readyz", _Health, role=None)
async def readiness(call: HttpCall) -> object:
    """503 unless each session that takes orders is ready or closed"""
    sessions = await call.gateway.sessions()
    if all(one.state in ("ready", "closed") or one.drop_copy_of for one in sessions):
        return {"status": "ready"}
    return answer(error_body("not_ready", "a session is not ready; see /v1/sessions"), 503)


@Operation("GET /metrics", "text/plain", paced=True, role="read")
async def metrics(call: HttpCall) -> object:
    """Prometheus metrics"""
    body = Scrape(call.node).render()
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})


@Operation(f"PUT {_ORDER}", Order, (201, 200), _HOLD, _NewOrder, role="trade", confines=True)
async def place(call: HttpCall) -> object:
    """Place an order once"""
    key, fields = call.key, await call.fields()
    if call.hold and call.hold.seconds:  # `?wait`: the answer is the order as it is by then
        is_new = await _gateway_as_asked(call).submit(key, fields)
        return answer(await _wait(call, key, call.hold), 201 if is_new else 200)
    order = await _gateway_as_asked(call).place(key, **fields)
    # Without `created`, a repeat's body equals the first answer's. The status tells them apart.
    return answer(structs.replace(order, created=False), 201 if order.created else 200)


@Operation(
    "POST /v1/orders", list[dict[str, Any]], body=list[_KeyedOrder], role="trade", confines=True
)
async def place_many(call: HttpCall) -> object:
    """Place up to 1,000 orders; each item of the answer is an order, or an error with its key"""
    if not isinstance(bodies := await call.json(), list):
        raise InvalidRequest("the body must be a list of orders; PUT one to /v1/orders/{key}")
    results = await _gateway_as_asked(call).place_many(bodies)
    return list(map(_batch_item, results))


@Operation(f"GET {_ORDER}", Order, query=_HOLD, role="read", confines=True)
async def get(call: HttpCall) -> object:
    """An order"""
    return await _held(call, await call.gateway.get(call.key))


@Operation(
    "GET /v1/orders",
    views.OrderPage,
    query={"status": Status, **_SELECTION, "limit": int, "after": str},
    paced=True,
    role="read",
    confines=True,
)
async def page(call: HttpCall) -> object:
    """Orders, oldest first"""
    return await call.gateway.page(**call.query)


@Operation(f"POST {_ORDER}/replace", Order, (202,), _HOLD, _Replace, role="trade", confines=True)
async def replace(call: HttpCall) -> object:
    """Ask for terms"""
    fields = await call.fields()
    return await _held(call, await _gateway_as_asked(call).replace(call.key, **fields))


@Operation(f"POST {_ORDER}/cancel", Order, (202,), _HOLD, role="trade", confines=True)
async def cancel(call: HttpCall) -> object:
    """Ask for a cancel"""
    return await _held(call, await call.gateway.cancel(call.key))


@Operation(f"POST {_ORDER}/resolve", Order, body=_Verdict, role="admin")
async def resolve(call: HttpCall) -> object:
    """Settle a doubt by hand"""
    return await call.gateway.resolve(call.key, **await call.fields())


@Operation(f"POST {_ORDER}/adopt", Order, (201, 200), body=_Adoption, role="admin")
async def adopt(call: HttpCall) -> object:
    """Take a foreign working order under this key"""
    order = await call.gateway.adopt(call.key, **await call.fields())
    return answer(structs.replace(order, created=False), 201 if order.created else 200)


@Operation(
    "PUT /v1/adjustments/{key}", views.Adjustment, (201, 200), body=AdjustmentParams, role="admin"
)
async def adjust(call: HttpCall) -> object:
    """Add to a position, or set it, once"""
    done = await call.gateway.adjust(call.key, **await call.fields())
    return answer(structs.replace(done, created=False), 201 if done.created else 200)


@Operation(
    "POST /v1/adjustments", list[views.Adjustment], body=list[_KeyedAdjustment], role="admin"
)
async def adjust_many(call: HttpCall) -> object:
    """Make up to 10,000 adjustments: all of them, or none"""
    if not isinstance(items := await call.json(), list):
        raise InvalidRequest("the body must be a list; PUT one to /v1/adjustments/{key}")
    return await call.gateway.adjust_many(items)


@Operation(
    f"GET {_ORDER}/chain",
    json_object("Chain", chain=list[views.ChainLink]),
    role="read",
    confines=True,
)
async def chain(call: HttpCall) -> object:
    """Every replace and cancel of an order"""
    return {"chain": await call.gateway.chain(call.key)}


@Operation(
    f"GET {_ORDER}/story",
    json_object("Story", steps=list[views.Step]),
    paced=True,
    role="read",
    confines=True,
)
async def story(call: HttpCall) -> object:
    """Each decision on an order, with its evidence"""
    return {"steps": await call.gateway.story(call.key)}


@Operation(
    f"GET {_ORDER}/timeline",
    json_object("Timeline", messages=list[_Message]),
    paced=True,
    role="read",
    confines=True,
)
async def timeline(call: HttpCall) -> object:
    """An order's FIX messages, masked and decoded"""
    messages = await call.gateway.queries.messages(call.key)
    config, clients = call.gateway.config, {*call.gateway.queries.reader.summary.clients}
    return {"messages": await asyncio.to_thread(timeline_steps, messages, config, clients)}


@Operation(
    "GET /v1/blotter", Blotter, query=_SEARCH | _PAGING_BACK, paced=True, role="read", confines=True
)
async def blotter(call: HttpCall) -> object:
    """Orders, newest first, with search"""
    query = call.query
    before, limit = query.pop("before", None), query.pop("limit", 100)
    numbers = [read_whole("numbers", one) for one in query.pop("numbers", "").split(",") if one]
    typed = {name: text.strip() for name, text in query.items() if text.strip()}
    search, status = typed.pop("search", ""), typed.pop("status", None)
    wanted = OrderFilter(search, status, call.gateway.select(typed), numbers)
    return await call.gateway.queries.blotter(wanted, before, limit)


@Operation("GET /v1/alerts", AlertPage, query=_PAGING_BACK, paced=True, role="read", confines=True)
async def alerts(call: HttpCall) -> object:
    """The alerts that nobody has dismissed, newest first"""
    return await call.gateway.queries.undismissed(**call.query)


@Operation(
    "POST /v1/alerts/dismiss",
    json_object("AlertsLeft", total=int),
    options=defstruct("Dismissal", [("id", int), ("and_older", bool, False)]),
    role="admin",
)
async def dismiss(call: HttpCall) -> object:
    """Dismiss an alert for everyone"""
    alert = call.options.pop("id", None)
    return {"total": await call.gateway.queries.dismiss(alert, **call.options)}


@Operation("GET /v1/doubts", Doubts, paced=True, role="read", confines=True)
async def doubts(call: HttpCall) -> object:
    """The oldest doubts, with their evidence"""
    return call.gateway.queries.doubts()


@Operation("GET /v1/token", TokenInfo, role="read", confines=True)
async def token_info(call: HttpCall) -> object:
    """What the caller's token may do"""
    token = call.token
    may = [one.run.__name__ for one in OPERATIONS if one.role and not one.refusal(token)]
    return TokenInfo(token.name, token.role, token.sessions, token.labels, may)


@Operation("GET /v1/cluster", views.ClusterInfo, role="read", confines=True)
async def cluster(call: HttpCall) -> object:
    """This node's role"""
    return call.node.info


@Operation("POST /v1/cluster/handover", views.ClusterInfo, role="admin")
async def handover(call: HttpCall) -> object:
    """Log out, and let a standby take over"""
    return await call.node.hand_over()


@Operation(
    "POST /v1/reload", views.Reload, options=json_options("ReloadCall", standby=bool), role="admin"
)
async def reload(call: HttpCall) -> object:
    """Apply the file's limits, tokens, alerts and schedules"""
    if type(standby := call.options.get("standby", False)) is not bool:
        raise InvalidRequest("standby: give true or false")
    return await (call.node.reload(call.token.name, True) if standby else call.gateway.reload())


@Operation("GET /v1/halt", HaltState, role="read", confines=True)
async def halt_state(call: HttpCall) -> object:
    """Whether trading is halted"""
    return await call.gateway.halt_state()


@Operation(
    "POST /v1/halt",
    HaltState,
    options=json_options("Halt", reason=str, session=str),
    role="trade",
    confines=True,
    is_session_wide=True,
)
async def halt(call: HttpCall) -> object:
    """Stop new orders, replaces and resends"""
    return await call.gateway.halt(**call.options)


@Operation(
    "POST /v1/resume",
    HaltState,
    options=json_options("Resume", session=str, accept_forgotten=bool, expect=dict[str, Any]),
    role="admin",
)
async def resume(call: HttpCall) -> object:
    """End a halt"""
    return await call.gateway.resume(**call.options)


@Operation(
    "POST /v1/cancel-all",
    json_object("Canceling", canceling=list[str]),
    (202,),
    options=json_options("CancelAll", **_SELECTION),
    role="trade",
    confines=True,
)
async def cancel_all(call: HttpCall) -> object:
    """Ask to cancel every unfinished order that matches"""
    return {"canceling": await call.gateway.cancel_all(**call.options)}


@Operation(
    "POST /v1/deadman",
    views.Deadman,
    options=json_object("DeadmanCall", label=str, seconds=float),
    role="trade",
    confines=True,
)
async def deadman(call: HttpCall) -> object:
    """Have a label's orders canceled, unless this is called again in time"""
    return await call.gateway.deadman(**{"label": "", "seconds": ""} | call.options)


@Operation(
    "GET /v1/events",
    "text/event-stream",
    query={"after": int | Literal["now"]},
    role="read",
    confines=True,
)
async def events(call: HttpCall) -> object:
    """Each `data` is an Event"""
    # A browser that reconnects repeats its first URL, so the header is the newer of the two.
    last_seen = call.request.headers.get("Last-Event-ID")
    name, text = (
        ("Last-Event-ID", last_seen) if last_seen else ("after", call.query.get("after", "0"))
    )
    after = call.gateway.queries.last_event if text == "now" else read_whole(name, text)
    with listener.LongRequest("waiting"):
        return await stream(
            call.request, call.gateway.events(after), after, text == "now", call.while_valid()
        )


@Operation(
    "GET /v1/foreign",
    _Events,
    query={"after": int, "limit": int},
    paced=True,
    role="read",
    confines=True,
)
async def foreign(call: HttpCall) -> object:
    """Reports on orders that fixsafe did not send"""
    return {"events": await call.gateway.foreign(**call.query)}


@Operation(
    "GET /v1/foreign/latest", _Events, query={"limit": int}, paced=True, role="read", confines=True
)
async def latest_foreign(call: HttpCall) -> object:
    """The latest foreign reports, newest first"""
    return {"events": call.gateway.queries.latest_foreign(**call.query)}


@Operation(
    "GET /v1/adjustments", _Events, query={"limit": int}, paced=True, role="read", confines=True
)
async def latest_adjustments(call: HttpCall) -> object:
    """The latest adjustments, newest first"""
    return {"events": await call.gateway.queries.latest_adjustments(**call.query)}


@Operation(
    "GET /v1/positions",
    json_object("Positions", positions=list[views.Position]),
    query=dict.fromkeys(PositionSelectionFields.__annotations__, str),
    paced=True,
    role="read",
    confines=True,
)
async def positions(call: HttpCall) -> object:
    """What is held, at what cost, and what is in doubt"""
    return {"positions": await call.gateway.positions(**call.query)}


@Operation("GET /v1/sessions", _Sessions, role="read", confines=True)
async def sessions(call: HttpCall) -> object:
    """Each session's state"""
    return _Sessions(
        await call.gateway.sessions(),
        (await call.gateway.halt_state()).halted,
        call.gateway.queries.last_event,
        await call.gateway.queries.alert_count(),
        await call.gateway.clients(),
    )


@Operation(
    "GET /v1/clients", json_object("Clients", clients=list[SessionInfo]), role="read", confines=True
)
async def clients(call: HttpCall) -> object:
    """Each FIX client's state"""
    return {"clients": await call.gateway.clients()}


@Operation(f"POST {_CLIENT}/set-seq", SessionInfo, options=_SetSeq, role="admin")
async def set_client_seq(call: HttpCall) -> object:
    """Set a FIX client's sequence numbers, and drop its connection"""
    return await call.gateway.set_seq(_client_name(call), **call.options)


@Operation(f"POST {_CLIENT}/reset", SessionInfo, role="admin")
async def reset_client(call: HttpCall) -> object:
    """Start both of a FIX client's numbers at 1"""
    return await call.gateway.reset(_client_name(call))


@Operation(f"POST {_SESSION}/set-seq", SessionInfo, options=_SetSeq, role="admin")
async def set_seq(call: HttpCall) -> object:
    """Set sequence numbers, and reconnect"""
    return await call.gateway.set_seq(call.session, **call.options)


@Operation(f"POST {_SESSION}/reset", SessionInfo, role="admin")
async def reset(call: HttpCall) -> object:
    """Start both numbers at 1"""
    return await call.gateway.reset(call.session)


@Operation(
    f"POST {_SESSION}/logon",
    SessionInfo,
    options=json_options("Logon", outside_hours=bool),
    role="admin",
)
async def logon(call: HttpCall) -> object:
    """End a logout, or try a stopped session once more"""
    return await call.gateway.logon(call.session, **call.options)


@Operation(f"POST {_SESSION}/logout", SessionInfo, role="admin")
async def logout(call: HttpCall) -> object:
    """Log out, and stay down"""
    return await call.gateway.logout(call.session)


@Operation(f"POST {_SESSION}/test-request", views.Heartbeat, role="admin")
async def test_request(call: HttpCall) -> object:
    """Ask for a Heartbeat"""
    return await call.gateway.test_request(call.session)


@Operation(
    f"POST {_SESSION}/resend-request",
    SessionInfo,
    options=defstruct("ResendRequest", [("begin", int), ("end", int, 0)]),
    role="admin",
)
async def resend_request(call: HttpCall) -> object:
    """Ask the venue for its messages again"""
    return await call.gateway.resend_request(call.session, **{"begin": 0} | call.options)


@Operation(
    "PUT /v1/messages/{key}",
    OutboundMessage,
    (201, 200),
    body=_NewMessage,
    role="trade",
    confines=True,
    is_session_wide=True,
)
async def send_message(call: HttpCall) -> object:
    """Send a FIX message that is no order, at most once"""
    await call.read_options(("message", "session"))
    message = call.options.pop("message", None)
    with listener.LongRequest("waiting"):
        sent = await call.gateway.send_message(call.key, message, **call.options)
    return answer(structs.replace(sent, created=False), 201 if sent.created else 200)


def _client_name(call: HttpCall) -> str:
    if call.session not in call.gateway.config.clients:
        raise NotFound("there is no such FIX client; /v1/clients lists them")
    return call.session


def _gateway_as_asked(call: HttpCall) -> Gateway:
    return call.gateway.asked_ago(call.age + listener.request_age())


async def _held(call: HttpCall, order: Order) -> Order:
    """The order, once it has got as far as the caller waits for, or the time is up."""
    if (hold := call.hold) and hold.seconds and not order.reached(hold.until):
        return await _wait(call, order.key, hold)
    return order


async def _wait(call: HttpCall, key: str, hold: Hold) -> Order:
    try:
        with listener.LongRequest("waiting"), call.while_valid():
            return await call.gateway.wait(key, hold.until, hold.seconds)
    except (WaitTimeout, Overloaded, Unauthorized) as error:
        # A write has been stored, and those errors would deny that.
        if call.request.method == "GET" and not isinstance(error, WaitTimeout):
            raise
        return await call.gateway.get(key)


def _batch_item(result: Order | FixsafeError) -> object:
    if isinstance(result, Order):
        return structs.asdict(result)  # with `created`, even if false
    return {"key": result.key, **error_body(result.code, result)}
