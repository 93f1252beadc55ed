"""Sends one HTTP request, once: no retry, redirect, proxy or log, and a limit on the whole call."""

import asyncio
import json
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import aclosing, suppress
from email.utils import parsedate_to_datetime
from math import inf
from typing import Any, NamedTuple

import httpx

from fixsafe.instant import Instant
from fixsafe.venues.rest.calls import Reply

BODY_BYTES_MAX = 128 << 20  # a list of markets can have tens of megabytes
IDLE_SECONDS_MAX = 15.0  # a connection that the venue is just closing would leave an order in doubt

_ABORT_CHECK_SECONDS = 0.02
# Closing also discards what the kernel still holds, or it would deliver it late.
_RESET_ON_CLOSE = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: str | None


class _Stale(Exception):
    pass


class Http:
    """Blocking, for one thread. A loop of its own is what lets a call be cut short at any point."""

    def __init__(self, timeout: float, clock: Callable[[], Instant]) -> None:
        self._timeout = timeout
        self._clock = clock
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._transport = httpx.AsyncHTTPTransport(
            verify=ssl.create_default_context(),
            limits=httpx.Limits(keepalive_expiry=IDLE_SECONDS_MAX),
            socket_options=[_RESET_ON_CLOSE],
        )

    def send(self, request: Request, aborted: threading.Event, leave_by: Instant | None) -> Reply:
        return self._runner.run(self._supervise(request, aborted, leave_by))

    def close(self) -> None:
        self._runner.run(self._transport.aclose())
        self._runner.close()

    async def _supervise(
        self, request: Request, aborted: threading.Event, leave_by: Instant | None
    ) -> Reply:
        task = asyncio.ensure_future(self._exchange(request, leave_by))
        give_up_at = self._clock().steady + self._timeout
        while not (task.done() or aborted.is_set() or self._clock().steady >= give_up_at):
            await asyncio.wait([task], timeout=_ABORT_CHECK_SECONDS)
        task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            return Reply(failure=f"no reply came within {self._timeout:g} s")
        except _Stale:
            return Reply(failure="its time ran out before the network took it", unsent="stale")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            cause = str(error) or "timed out"
            return Reply(failure=f"cannot connect: {cause}", unsent="unreachable")
        except Exception as error:  # whatever broke, the request may have left
            return Reply(failure=f"no whole reply came: {str(error) or type(error).__name__}")

    async def _exchange(self, request: Request, leave_by: Instant | None) -> Reply:
        async def before_each_step(step: str, _details: object) -> None:
            """Connecting takes time, so the last look at the clock comes after it."""
            if leave_by and step.endswith("send_request_headers.started"):
                now = self._clock()
                if now.steady >= leave_by.steady or now.utc >= leave_by.utc:
                    raise _Stale

        began = self._clock().utc
        extensions = {"trace": before_each_step, "timeout": {"connect": self._timeout / 3}}
        response = await self._transport.handle_async_request(
            httpx.Request(
                request.method,
                request.url,
                headers=request.headers,
                content=request.body,
                extensions=extensions,
            )
        )
        body = bytearray()
        async with aclosing(response):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > BODY_BYTES_MAX:
                    return Reply(failure=f"the reply is over {BODY_BYTES_MAX >> 20} MiB")
        text, pause = body.decode(errors="replace"), response.headers.get("retry-after", "")
        return Reply(
            status=response.status_code,
            body=text,
            data=_parse(text),
            clock_lag=max(0, began - _latest_time(response.headers.get("date", ""))),
            retry_after=float(pause) if pause.isdecimal() else None,
        )


def _parse(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    return None


def _latest_time(date: str) -> float:
    """The header drops the fraction of a second."""
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(date).timestamp() + 1
    return inf
