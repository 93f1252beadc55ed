"""Sends one HTTP request, once: no retry, redirect, proxy or log, and a limit on the whole call."""

import asyncio
import json
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import aclosing, suppress
from email.utils import parsedate_to_datetime
from math import inf
from typing import Any, NamedTuple

import httpx

from fixsafe.instant import Instant
from fixsafe.orders.model import read_number
from fixsafe.transport.sockets import RESET_ON_CLOSE, abort_if_stalled, seconds_until
from fixsafe.venues.rest.calls import Reply

BODY_BYTES_MAX = 128 << 20  # a list of markets can have tens of megabytes
IDLE_SECONDS_MAX = 15.0  # a connection that the venue is just closing would leave an order in doubt

_ABORT_CHECK_SECONDS = 0.02
# The steps that httpx reports to its `trace` hook.
_CONNECTED = "connection.connect_tcp.complete"
_HEADERS = "http11.send_request_headers.started"
_BODY = "http11.send_request_body.started"


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: str | None


class _HeldBack(Exception):
    pass


class Http:
    """Blocking, for one thread. A loop of its own is what lets a call be cut short at any point."""

    def __init__(
        self,
        timeout: float,
        clock: Callable[[], Instant],
        is_halted: Callable[[], bool],
        may_speak: Callable[[], bool] = lambda: True,
    ) -> None:
        self._timeout = timeout
        self._clock = clock
        self._is_halted, self._may_speak = is_halted, may_speak
        self._sockets: list[socket.socket] = []
        self._unseen_steps = {_CONNECTED, _HEADERS, _BODY}
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._transport = httpx.AsyncHTTPTransport(
            verify=ssl.create_default_context(),
            limits=httpx.Limits(keepalive_expiry=IDLE_SECONDS_MAX),
            socket_options=[RESET_ON_CLOSE],
        )

    def send(
        self, request: HttpRequest, aborted: threading.Event, leave_by: Instant | None
    ) -> Reply:
        """With `leave_by` it is an order, which may leave only if earlier calls proved the hook."""
        if leave_by and self._unseen_steps:
            failure = (
                f"httpx {httpx.__version__} lets no order be checked as it leaves; "
                "upgrade fixsafe, or install an older httpx and httpcore"
            )
            return Reply(failure=failure, unsent="barred")
        return self._runner.run(self._supervise(request, aborted, leave_by))

    def close(self) -> None:
        self._runner.run(self._transport.aclose())
        self._runner.close()

    async def _supervise(
        self, request: HttpRequest, aborted: threading.Event, leave_by: Instant | None
    ) -> Reply:
        task = asyncio.ensure_future(self._exchange(request, leave_by))
        give_up_at = self._clock().monotonic + self._timeout
        while not (task.done() or aborted.is_set() or self._clock().monotonic >= give_up_at):
            await asyncio.wait([task], timeout=_ABORT_CHECK_SECONDS)
        task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            return Reply(failure=f"no reply came within {self._timeout:g} s")
        except _HeldBack as why:
            return Reply(failure=f"{why} before the network took it", unsent="stale")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            cause = str(error) or "timed out"
            return Reply(failure=f"cannot connect: {cause}", unsent="unreachable")
        except Exception as error:  # whatever broke, the request may have left
            return Reply(failure=f"no whole reply came: {str(error) or type(error).__name__}")

    async def _exchange(self, request: HttpRequest, leave_by: Instant | None) -> Reply:
        async def on_step(step: str, details: dict[str, Any]) -> None:
            """Connecting takes time, so the last checks come after it."""
            left = seconds_until(leave_by, self._clock()) if leave_by else inf
            if step == _CONNECTED:
                self._sockets.append(details["return_value"].get_extra_info("socket"))
            elif step == _HEADERS:
                if left <= 0:
                    raise _HeldBack("its time ran out")
                if not self._may_speak():
                    raise _HeldBack("this node's lease ran out")
                if leave_by and self._is_halted():
                    raise _HeldBack("the gateway was halted")
                self._sockets = [sock for sock in self._sockets if sock.fileno() >= 0]
                for sock in self._sockets:  # httpx does not say which it has chosen
                    abort_if_stalled(sock, left)
            elif step == _BODY and request.body and (left <= 0 or not self._may_speak()):
                raise TimeoutError("its time ran out between its headers and its body")
            self._unseen_steps.discard(step)

        began = self._clock().utc
        extensions = {"trace": on_step, "timeout": {"connect": self._timeout / 3}}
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
        date = _latest_time(response.headers.get("date", "")) or began
        return Reply(
            status=response.status_code,
            body=text,
            data=_parse(text),
            clock_lag=max(0, began - date),
            retry_after=float(read_number(pause) or max(0, _latest_time(pause) - date)) or None,
        )


def _parse(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    return None


def _latest_time(date: str) -> float:
    """The header drops the fraction of a second."""
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(date).timestamp() + 1
    return 0
