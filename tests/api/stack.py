"""The simulator, a gateway and its HTTP server in the test's own event loop, on real sockets."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager

import httpx

from fixsafe.api.server import serve
from fixsafe.config.loading import load_config
from fixsafe.config.secrets import read_token
from fixsafe.sim import Rules, Server, Venue
from tests.installed import PATIENCE, PLAIN_HTTP, free_port, write_config

# The simulator's market is at 100.
RESTING = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "99"}
FILLING = RESTING | {"price": "101"}


def bearer(name):
    return {"Authorization": f"Bearer secret-of-{name}"}


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)


class Stack:
    def __init__(self, folder, sim):
        self.sim, self.venue = sim, sim.venue
        self._folder, self._api_port = folder, free_port()
        self._running = AsyncExitStack()
        self.configure()

    def configure(self, **settings):
        path = write_config(self._folder, self.sim.port, self._api_port, **settings)
        self.config = load_config(path)

    def add_tokens(self, **tables):
        """For the next start. Each one's secret is `secret-of-NAME`."""
        with self.config.path.open("a") as file:
            for name, table in tables.items():
                (self._folder / f"{name}.token").write_text(f"secret-of-{name}\n")
                file.write(f'[api.tokens.{name}]\nsecret = "file:{name}.token"\n')
                file.writelines(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        self.config = load_config(self.config.path)

    async def ask(self, name, route, body=None, **options):
        """A request with a named token."""
        return await self.http.request(*route.split(), json=body, headers=bearer(name), **options)

    async def start(self):
        self.served = await self._running.enter_async_context(serve(self.config))
        self.gateway = self.served.gateway
        self.token = read_token(self.config)
        self.http = httpx.AsyncClient(
            base_url=self.config.api.url,
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=PATIENCE,
            **PLAIN_HTTP,
        )
        await self._running.enter_async_context(self.http)
        async with asyncio.timeout(PATIENCE):
            while (await self.http.get("/readyz")).status_code != 200:
                await asyncio.sleep(0.01)

    async def stop(self):
        await self._running.aclose()

    async def send_raw(self, request_line, body=b"", headers=""):
        """Returns the connection, for tests of clients that misbehave."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self._api_port)
        headers = headers or f"Authorization: Bearer {self.token}\r\nContent-Length: {len(body)}"
        writer.write(f"{request_line} HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n".encode() + body)
        return reader, writer

    async def doubt(self, key):
        """An order that stays in doubt: its report is never made, and no lookup sees it."""
        await self.stop()
        self.configure(recovery={"ack_timeout": 0.2}, venue={"lookup": "none"})
        await self.start()
        self.venue.faults.arm("no-reply")
        await self.gateway.place(key, **RESTING)
        async with asyncio.timeout(PATIENCE):
            while (await self.gateway.get(key)).status != "in_doubt":
                await asyncio.sleep(0.02)


@asynccontextmanager
async def running(folder, **tokens):
    async with Server(Venue(Rules())) as sim:
        stack = Stack(folder, sim)
        stack.add_tokens(**tokens)
        try:
            await stack.start()
            yield stack
        finally:
            await stack.stop()
