"""Events as a stream of server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from fixsafe.errors import Unavailable
from fixsafe.orders.views import Event, to_json

KEEP_ALIVE_SECONDS = 5.0
STALL_SECONDS_MAX = 30.0

_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}


async def stream(request: web.Request, events: AsyncIterator[Event]) -> web.StreamResponse:
    """Ends when the reader leaves or stalls, or the gateway stops. The reader then resumes."""
    response = web.StreamResponse(headers=_HEADERS)
    await response.prepare(request)
    keep_alive = asyncio.create_task(_keep_alive(response))
    try:
        async for event in events:
            async with asyncio.timeout(STALL_SECONDS_MAX):
                await response.write(b"id: %d\ndata: %b\n\n" % (event.id, to_json(event)))
    except (TimeoutError, ConnectionError, Unavailable):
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
