"""The HTTP API's router: it finds a request's operation, checks the token, and runs it."""

import logging
from functools import lru_cache, partial

from aiohttp import web
from aiohttp.typedefs import Handler

from fixsafe.api import listener, operations  # noqa: F401 (it fills OPERATIONS)
from fixsafe.api.answers import answer
from fixsafe.api.console import FILES, serve_file
from fixsafe.api.guard import guard
from fixsafe.api.openapi import OPERATIONS, Operation
from fixsafe.api.reading import BODY_BYTES_MAX, HttpCall, Served, read_query
from fixsafe.config.tokens import Token
from fixsafe.errors import Forbidden

_ON_STANDBY = ("GET /v1/cluster", "GET /v1/token", "POST /v1/reload")
_ANYONE = Token("anyone", "", "read")  # where no token is needed

log = logging.getLogger("fixsafe.api")


def make_app(served: Served) -> web.Application:
    guarded = guard(served.tokens, served.node.config.api.is_loopback)
    app = web.Application(middlewares=[guarded], client_max_size=BODY_BYTES_MAX)
    for one in OPERATIONS:
        method, path = one.route.split()
        path = path.replace("{key}", _key_pattern(is_last=path.endswith("{key}")))
        head = {"allow_head": False} if one.answer == "text/event-stream" else {}
        app.add_routes([web.route(method, path, _handler(one, served), **head)])
    app.add_routes(web.get(path, serve_file) for path in FILES if path != "/")
    return app


def _key_pattern(is_last: bool) -> str:
    """Any, so that the gateway says what is wrong. A bare `/` counts between two names.

    What ends in the name of a request, as `k/cancel` does, is that request and never a key.
    """
    names = (one.route.partition("{key}/")[2] for one in OPERATIONS)
    unless_request = f"(?!(?:{'|'.join(filter(None, names))})$)" if is_last else ""
    return f"{{key:[^/]+(?:/{unless_request}[^/]+)*}}"


def _handler(operation: Operation, served: Served) -> Handler:
    is_strict = " /v1/" in operation.route  # a probe or a link may add a query of its own
    needs_leader = is_strict and operation.route not in _ON_STANDBY
    is_logged = operation.role == "admin" or operation.route == "POST /v1/halt"
    options = operation.options.__struct_fields__ if operation.options else ()
    query_of = lru_cache(maxsize=16)(partial(read_query, operation.query))

    async def handle(request: web.Request) -> web.StreamResponse:
        token = served.tokens.of_request(request) if operation.role else _ANYONE
        if refusal := operation.refusal(token):
            raise Forbidden(refusal)
        if not operation.paced:
            return await run(HttpCall(request, served, token))
        async with listener.turn_to_read():
            return await run(HttpCall(request, served, token))

    async def run(call: HttpCall) -> web.StreamResponse:
        request = call.request
        if needs_leader:  # for reads too: a stale 404 would invite a second order
            _ = call.gateway
            await call.node.driver.taken_over()
        if is_strict:
            query, call.hold = query_of(request.rel_url.raw_query_string)
            call.query |= query
        if request.method == "POST" and not operation.body:
            await call.read_options(options)
        result = await operation.run(call)
        if is_logged:
            log.info("%s %s, by %s", request.method, request.rel_url.raw_path, call.token.name)
        if isinstance(result, web.StreamResponse):
            return result
        return answer(result, operation.statuses[0])

    return handle
