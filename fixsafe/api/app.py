"""The HTTP API: each handler reads a request, makes one call on the gateway, and answers."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import structs

from fixsafe.api import console, listener, metrics, openapi
from fixsafe.api.answers import answer, error_body, guard
from fixsafe.api.events import stream
from fixsafe.api.pacing import ReadQueue
from fixsafe.api.reading import (
    BODY_BYTES_MAX,
    Hold,
    read_age,
    read_fields,
    read_hold,
    read_json,
    read_optional_fields,
    read_query,
    read_whole,
)
from fixsafe.errors import FixsafeError, InvalidRequest, Overloaded, WaitTimeout
from fixsafe.gateway.gateway import Gateway
from fixsafe.gateway.queries import OrderFilter
from fixsafe.orders.views import Order

_GATEWAY = web.AppKey("gateway", Gateway)
_READS = web.AppKey("reads", ReadQueue)
_ORDER = "/v1/orders/{key:[^/]+}"  # any key, so that the gateway can say what is wrong with it
_ECHO_LENGTH_MAX = 256

_routes = web.RouteTableDef()


def make_app(gateway: Gateway, token: str) -> web.Application:
    guarded = guard(token, gateway.config.api.is_loopback)
    app = web.Application(middlewares=[listener.track, guarded], client_max_size=BODY_BYTES_MAX)
    app[_GATEWAY], app[_READS] = gateway, ReadQueue()
    app.add_routes(_routes)
    app.add_routes(console.file_routes())
    return app


def _paced(handler: Handler) -> Handler:
    async def paced(request: web.Request) -> web.StreamResponse:
        async with request.app[_READS].turn():
            return await handler(request)

    return paced


@_routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    return answer({"status": "ok"})


@_routes.get("/readyz")
async def readiness(request: web.Request) -> web.Response:
    sessions = await request.app[_GATEWAY].sessions()
    if all(session.state in ("ready", "closed") for session in sessions):
        return answer({"status": "ready"})
    return answer(error_body("not_ready", "a session is not ready; see /v1/sessions"), 503)


@_routes.get("/metrics")
@_paced
async def scrape(request: web.Request) -> web.Response:
    gateway = request.app[_GATEWAY]
    halted = (await gateway.halt_state()).halted
    body = metrics.Scrape(gateway.queries, await gateway.sessions(), halted).render()
    return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})


@_routes.get("/openapi.json")
async def description(request: web.Request) -> web.Response:
    return answer(openapi.describe())


@_routes.put(_ORDER)
async def place(request: web.Request) -> web.Response:
    hold, fields = read_hold(request), await read_fields(request)
    order = await _gateway_as_asked(request).place(_key(request), **fields)
    return await _answer_order(request, order, hold, 201 if order.created else 200)


@_routes.post("/v1/orders")
async def place_many(request: web.Request) -> web.Response:
    read_query(request)
    if not isinstance(bodies := await read_json(request), list):
        raise InvalidRequest("the body must be a list of orders; PUT one to /v1/orders/{key}")
    results = await _gateway_as_asked(request).place_many(bodies)
    return answer([_batch_item(body, result) for body, result in zip(bodies, results, strict=True)])


@_routes.get(_ORDER)
async def get(request: web.Request) -> web.Response:
    hold = read_hold(request)
    order = await request.app[_GATEWAY].get(_key(request))
    return await _answer_order(request, order, hold, 200)


@_routes.get("/v1/orders")
@_paced
async def page(request: web.Request) -> web.Response:
    query = read_query(request, "status", "session", "limit", "after")
    found = await request.app[_GATEWAY].page(
        status=query.get("status"),
        session=query.get("session"),
        limit=read_whole("limit", query.get("limit", "100")),
        after=query.get("after"),
    )
    return answer(found)


@_routes.post(_ORDER + "/replace")
async def replace(request: web.Request) -> web.Response:
    hold, fields = read_hold(request), await read_fields(request)
    order = await _gateway_as_asked(request).replace(_key(request), **fields)
    return await _answer_order(request, order, hold, 202)


@_routes.post(_ORDER + "/cancel")
async def cancel(request: web.Request) -> web.Response:
    hold = read_hold(request)
    await read_optional_fields(request)
    order = await request.app[_GATEWAY].cancel(_key(request))
    return await _answer_order(request, order, hold, 202)


@_routes.post(_ORDER + "/resolve")
async def resolve(request: web.Request) -> web.Response:
    read_query(request)
    fields = await read_fields(request)
    return answer(await request.app[_GATEWAY].resolve(_key(request), **fields))


@_routes.get(_ORDER + "/chain")
async def chain(request: web.Request) -> web.Response:
    read_query(request)
    return answer({"chain": await request.app[_GATEWAY].chain(_key(request))})


@_routes.get(_ORDER + "/story")
@_paced
async def story(request: web.Request) -> web.Response:
    read_query(request)
    return answer({"steps": await request.app[_GATEWAY].story(_key(request))})


@_routes.get(_ORDER + "/timeline")
@_paced
async def timeline(request: web.Request) -> web.Response:
    read_query(request)
    messages = await request.app[_GATEWAY].queries.messages(_key(request))
    sessions = request.app[_GATEWAY].config.sessions
    encodings = {name: session.encoding for name, session in sessions.items()}
    return answer({"messages": await asyncio.to_thread(console.timeline, messages, encodings)})


@_routes.get("/v1/blotter")
@_paced
async def blotter(request: web.Request) -> web.Response:
    query = read_query(request, *OrderFilter.__struct_fields__, "before", "limit")
    before = read_whole("before", query.pop("before")) if "before" in query else None
    limit = read_whole("limit", query.pop("limit", "100"))
    numbers = [read_whole("numbers", one) for one in query.pop("numbers", "").split(",") if one]
    wanted = OrderFilter(numbers=numbers, **{name: text.strip() for name, text in query.items()})
    return answer(await request.app[_GATEWAY].queries.blotter(wanted, before, limit))


@_routes.get("/v1/alerts")
@_paced
async def alerts(request: web.Request) -> web.Response:
    query = read_query(request, "before", "limit")
    numbers = {name: read_whole(name, text) for name, text in query.items()}
    return answer(await request.app[_GATEWAY].queries.undismissed(**numbers))


@_routes.post("/v1/alerts/dismiss")
async def dismiss(request: web.Request) -> web.Response:
    read_query(request)
    fields = await read_optional_fields(request, "id", "and_older")
    queries = request.app[_GATEWAY].queries
    return answer({"total": await queries.dismiss(fields.pop("id", None), **fields)})


@_routes.get("/v1/doubts")
@_paced
async def doubts(request: web.Request) -> web.Response:
    read_query(request)
    return answer(request.app[_GATEWAY].queries.doubts())


@_routes.get("/v1/halt")
async def halt_state(request: web.Request) -> web.Response:
    read_query(request)
    return answer(await request.app[_GATEWAY].halt_state())


@_routes.post("/v1/halt")
async def halt(request: web.Request) -> web.Response:
    read_query(request)
    return answer(await request.app[_GATEWAY].halt(**await read_optional_fields(request, "reason")))


@_routes.post("/v1/resume")
async def resume(request: web.Request) -> web.Response:
    read_query(request)
    fields = await read_optional_fields(request, "accept_forgotten", "expect")
    return answer(await request.app[_GATEWAY].resume(**fields))


@_routes.post("/v1/cancel-all")
async def cancel_all(request: web.Request) -> web.Response:
    read_query(request)
    scope = await read_optional_fields(request, "session", "symbol")
    return answer({"canceling": await request.app[_GATEWAY].cancel_all(**scope)}, 202)


@_routes.get("/v1/foreign")
@_paced
async def foreign(request: web.Request) -> web.Response:
    query = read_query(request, "after", "limit")
    numbers = {name: read_whole(name, text) for name, text in query.items()}
    return answer({"events": await request.app[_GATEWAY].foreign(**numbers)})


@_routes.get("/v1/events", allow_head=False)
async def events(request: web.Request) -> web.StreamResponse:
    after = read_whole("after", read_query(request, "after").get("after", "0"))
    # A browser that reconnects repeats its first URL, so the header is the newer of the two.
    if last_seen := request.headers.get("Last-Event-ID"):
        after = read_whole("Last-Event-ID", last_seen)
    with listener.holding("waiting"):
        return await stream(request, request.app[_GATEWAY].events(after))


@_routes.get("/v1/sessions")
async def sessions(request: web.Request) -> web.Response:
    read_query(request)
    gateway = request.app[_GATEWAY]
    return answer(
        {
            "sessions": await gateway.sessions(),
            "halted": (await gateway.halt_state()).halted,
            "last_event": gateway.queries.last_event,
            "alerts": gateway.queries.reader.summary.undismissed,
        }
    )


@_routes.post("/v1/sessions/{name}/set-seq")
async def set_seq(request: web.Request) -> web.Response:
    read_query(request)
    numbers = await read_optional_fields(request, "next_in", "next_out")
    return answer(await request.app[_GATEWAY].set_seq(request.match_info["name"], **numbers))


@_routes.post("/v1/sessions/{name}/reset")
async def reset(request: web.Request) -> web.Response:
    read_query(request)
    await read_optional_fields(request)
    return answer(await request.app[_GATEWAY].reset(request.match_info["name"]))


@_routes.post("/v1/sessions/{name}/logon")
async def logon(request: web.Request) -> web.Response:
    read_query(request)
    fields = await read_optional_fields(request, "outside_hours")
    return answer(await request.app[_GATEWAY].logon(request.match_info["name"], **fields))


@_routes.post("/v1/sessions/{name}/logout")
async def logout(request: web.Request) -> web.Response:
    read_query(request)
    await read_optional_fields(request)
    return answer(await request.app[_GATEWAY].logout(request.match_info["name"]))


@_routes.post("/v1/sessions/{name}/test-request")
async def test_request(request: web.Request) -> web.Response:
    read_query(request)
    await read_optional_fields(request)
    return answer(await request.app[_GATEWAY].test_request(request.match_info["name"]))


@_routes.post("/v1/sessions/{name}/resend-request")
async def resend_request(request: web.Request) -> web.Response:
    read_query(request)
    numbers = {"begin": 0} | await read_optional_fields(request, "begin", "end")
    return answer(await request.app[_GATEWAY].resend_request(request.match_info["name"], **numbers))


@_routes.get("/v1/positions")
@_paced
async def positions(request: web.Request) -> web.Response:
    read_query(request)
    return answer({"positions": await request.app[_GATEWAY].positions()})


def _key(request: web.Request) -> str:
    """Browsers take `.` and `..` out of a path, even if they are escaped."""
    key = request.match_info["key"]
    return key[1:] if key in ("~.", "~..") else key


def _gateway_as_asked(request: web.Request) -> Gateway:
    return request.app[_GATEWAY].asked_ago(read_age(request) + listener.request_age())


async def _answer_order(
    request: web.Request, order: Order, hold: Hold | None, status: int
) -> web.Response:
    if hold and hold.seconds and not order.reached(hold.until):
        gateway = request.app[_GATEWAY]
        try:
            with listener.holding("waiting"):
                order = await gateway.wait(order.key, hold.until, hold.seconds)
        except WaitTimeout:
            order = await gateway.get(order.key)
        except Overloaded:
            if request.method == "GET":  # a write has been stored, and 429 would deny that
                raise
    # Without `created`, a repeat's body equals the first answer's. The status tells them apart.
    return answer(structs.replace(order, created=False), status)


def _batch_item(body: object, result: Order | FixsafeError) -> object:
    if isinstance(result, Order):
        return structs.asdict(result)  # with `created`, even if false
    key = body.get("key") if isinstance(body, dict) else None
    quotable = isinstance(key, str) and len(key) <= _ECHO_LENGTH_MAX and key.isprintable()
    return {"key": key if quotable else None, **error_body(result.code, result)}
