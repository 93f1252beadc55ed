"""A venue's HTTP API on a real socket."""

import asyncio
import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Self, TypeVar

from aiohttp import web

from fixsafe.instant import Instant
from fixsafe.sim.records import Output
from fixsafe.sim.rest.messages import LateRequest, MockReply, MockRequest
from fixsafe.sim.rest.venue import RestVenue

P = ParamSpec("P")
T = TypeVar("T")


class RestServer:
    """`async with RestServer(venue) as server:` listens at `server.url`.

    `observe` sees what each request has caused before its reply leaves.
    """

    def __init__(
        self,
        venue: RestVenue,
        host: str = "127.0.0.1",
        port: int = 0,
        *,
        observe: Callable[[list[Output]], None] | None = None,
    ) -> None:
        self.venue = venue
        self.host = host
        self.port = port
        self._observe = observe
        self._waiting: set[asyncio.Future[None]] = set()

    @property
    def url(self) -> str:
        """It stands in for the scheme and host of each of the venue's addresses."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}"

    async def __aenter__(self) -> Self:
        self._runner = web.ServerRunner(web.Server(self._serve, access_log=None))
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, self.port).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        for sleep in self._waiting:
            sleep.cancel()
        await self._runner.cleanup()

    def do(
        self, control: Callable[Concatenate[Instant, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Work a control of the venue now: `do(venue.fill, order, 30)`."""
        result = control(Instant(time.monotonic(), time.time()), *args, **kwargs)
        outputs = self.venue.take()
        if outputs and self._observe:
            self._observe(outputs)
        return result

    async def _serve(self, http: web.BaseRequest) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in http.headers.items()}
        body = (await http.read()).decode(errors="replace")
        reply = self.do(self.venue.handle, MockRequest(http.method, http.raw_path, headers, body))
        if isinstance(reply, LateRequest):
            if reply.drop:
                _hang_up(http)
            await self._sleep(reply.delay)
            reply = self.do(self.venue.release, reply)
        if reply.delay:
            await self._sleep(reply.delay)
        if reply.delivery != "whole":
            _hang_up(http, _half(reply) if reply.delivery == "cut-off" else b"")
        return web.Response(status=reply.status, body=reply.body, headers=reply.headers)

    async def _sleep(self, delay: float) -> None:
        """A wait that ends its request if the server stops."""
        sleep = asyncio.ensure_future(asyncio.sleep(delay))
        self._waiting.add(sleep)
        sleep.add_done_callback(self._waiting.discard)
        await sleep


def _hang_up(http: web.BaseRequest, last_words: bytes = b"") -> None:
    if http.transport:
        http.transport.write(last_words)
        http.transport.close()


def _half(reply: MockReply) -> bytes:
    head = (
        f"HTTP/1.1 {reply.status} \r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(reply.body)}\r\n\r\n"
    )
    return head.encode() + reply.body[: len(reply.body) // 2] if reply.body else b""
