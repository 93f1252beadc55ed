"""What the API answers with: JSON, errors of one shape, and a stream of server-sent events."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, suppress

from aiohttp import web

from fixsafe.errors import FixsafeError, NotLeader, Overloaded, Unauthorized, Unavailable
from fixsafe.orders.views import Event, to_json

KEEP_ALIVE_SECONDS = 5.0
STALL_SECONDS_MAX = 30.0

_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}

log = logging.getLogger("fixsafe.api")


def answer(body: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(body), status=status, content_type="application/json")


def error_body(code: str, message: object) -> dict[str, str]:
    # A message may quote the caller, whose text need not be valid Unicode.
    return {"error": code, "message": str(message).encode(errors="backslashreplace").decode()}


def explain(request: web.Request, error: Exception) -> web.Response:
    match error:
        case FixsafeError():
            leader = {"leader": error.leader} if isinstance(error, NotLeader) else {}
            response = answer(error_body(error.code, error) | leader, error.status)
            if isinstance(error, Unauthorized):
                response.headers["WWW-Authenticate"] = "Bearer"
            elif isinstance(error, Overloaded):
                response.headers["Retry-After"] = "1"
                response.force_close()
        case web.HTTPMethodNotAllowed():
            allowed = ", ".join(sorted(error.allowed_methods))
            message = f"this path does not take {request.method}; use {allowed}"
            response = answer(error_body("method_not_allowed", message), 405)
            response.headers["Allow"] = allowed
        case web.HTTPNotFound():
            message = "there is no such path; orders are at /v1/orders/{key}"
            response = answer(error_body("not_found", message), 404)
        case _:
            log.error("%s %s failed", request.method, request.path, exc_info=error)
            message = (
                "the gateway hit a bug, and its log has the details. The outcome is unknown; "
                "repeating an order under the same key is safe"
            )
            response = answer(error_body("internal", message), 500)
    return response


async def stream(
    request: web.Request,
    events: AsyncIterator[Event],
    after: int,
    is_from_now: bool,
    while_valid: AbstractContextManager[None],
) -> web.StreamResponse:
    """Ends when the reader leaves or stalls, its token changes, or the gateway stops."""
    response = web.StreamResponse(headers=_STREAM_HEADERS)
    await response.prepare(request)
    keep_alive = asyncio.create_task(_keep_alive(response))
    try:
        if is_from_now:  # it is no event, but a reader that reconnects resumes from it
            await response.write(b"id: %d\n\n" % after)
        with while_valid:
            async for event in events:
                text = b"id: %d\ndata: %b\n\n" % (event.id, to_json(event))
                if skipped := event.id - after - 1:  # a confined reader can tell these from a loss
                    text = b": skipped %d\n\n%b" % (skipped, text)
                after = event.id
                async with asyncio.timeout(STALL_SECONDS_MAX):
                    await response.write(text)
    except (TimeoutError, ConnectionError, Unavailable, Unauthorized):
        pass
    finally:
        keep_alive.cancel()
        # A polite close would wait for a stalled reader to take what is buffered.
        if request.transport and request.transport.get_write_buffer_size():
            request.transport.abort()
    response.force_close()
    return response


async def _keep_alive(response: web.StreamResponse) -> None:
    with suppress(ConnectionError):
        while True:
            await response.write(b": keep-alive\n\n")
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
