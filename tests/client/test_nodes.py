"""Which of a cluster's nodes a client asks. The leader is real, and the others are scripted."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

import fixsafe
from tests.api.stack import RESTING


class Node:
    """It names each of `leaders` in turn, and then the last. With none, it hangs."""

    def __init__(self, leaders):
        self._leaders, self.requests = leaders, 0

    async def answer(self, _):
        self.requests += 1
        if not self._leaders:
            await asyncio.Event().wait()
        leader = self._leaders[min(self.requests, len(self._leaders)) - 1]
        body = {"error": "not_leader", "message": "this node stands by", "leader": leader}
        return web.json_response(body, status=503)


@pytest.fixture
async def node():
    async with AsyncExitStack() as servers:

        async def start(*leaders):
            made = Node(leaders)
            server = await servers.enter_async_context(RawTestServer(made.answer))
            made.url = f"http://127.0.0.1:{server.port}"
            return made

        yield start


async def test_a_node_that_hangs_is_left_for_the_next(stack, connect, node):
    frozen = await node()
    client = connect([frozen.url, stack.config.api.url], stack.token, timeout=0.5)
    await client.place("k", **RESTING)
    assert (await client.get("k")).key == "k" and frozen.requests == 1


async def test_a_standby_does_not_send_it_back_to_one_that_hangs(stack, connect, node):
    frozen = await node()
    standby = await node(frozen.url)
    client = connect([frozen.url, standby.url, stack.config.api.url], stack.token, timeout=1)
    await client.place("k", **RESTING)
    assert (frozen.requests, standby.requests) == (1, 1)


async def test_it_goes_straight_to_a_leader_that_is_on_its_list(stack, connect, node):
    leader = stack.config.api.url
    first, second = await node(leader), await node(leader)
    await connect([first.url, second.url, leader], stack.token).sessions()
    assert (first.requests, second.requests) == (1, 0)


async def test_the_token_goes_to_no_address_outside_the_list(stack, connect, node):
    outsider = await node(None)
    first, second = await node(outsider.url), await node(outsider.url)
    for urls in (first.url, [first.url, second.url]):
        with pytest.raises(fixsafe.Unavailable, match="stands by"):
            await connect(urls, stack.token, retry_for=0.3).sessions()
    assert second.requests and not outsider.requests


async def test_a_call_that_is_not_repeatable_is_repeated_after_not_leader(stack, connect, node):
    await stack.gateway.halt("lunch")
    standby = await node(None)
    assert not (await connect([standby.url, stack.config.api.url], stack.token).resume()).halted
    assert standby.requests == 1


async def test_but_not_after_silence(stack, connect, node):
    await stack.gateway.halt("lunch")
    frozen = await node()
    with pytest.raises(fixsafe.Unavailable, match="outcome is unknown"):
        await connect([frozen.url, stack.config.api.url], stack.token, timeout=0.3).resume()
    assert (await stack.gateway.halt_state()).halted
