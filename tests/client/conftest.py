import asyncio

import pytest

import fixsafe
from tests.api.conftest import stack

__all__ = ["stack"]


class Threaded:
    """A `Client` that can be awaited, so that one suite covers both clients."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        method = getattr(self._client, name)
        return lambda *args, **kwargs: asyncio.to_thread(lambda: method(*args, **kwargs))

    async def events(self, after=0):
        events = self._client.events(after)
        while True:
            yield await asyncio.to_thread(next, events)

    async def aclose(self):
        self._client.close()


@pytest.fixture(params=["Client", "AsyncClient"])
async def connect(request):
    """Takes a configuration, or a URL and a token."""
    made = []

    def connect(*where, **options):
        kind = getattr(fixsafe, request.param)
        client = (kind.from_config if len(where) == 1 else kind)(*where, **options)
        made.append(Threaded(client) if kind is fixsafe.Client else client)
        return made[-1]

    yield connect
    for client in made:
        await client.aclose()
