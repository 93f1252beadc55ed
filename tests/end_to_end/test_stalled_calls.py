"""The time for which a call waits on a stalled gateway counts toward its max_age."""

import asyncio
import json
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
import trustme

import fixsafe
from fixsafe.api import listener
from tests.api.conftest import stack
from tests.end_to_end.venues import RESTING
from tests.installed import PATIENCE, eventually
from tests.network import linux_only, losing_packets

__all__ = ["stack"]

ORDER = RESTING | {"max_age": 1}
STALL = 1.4


@contextmanager
def stalled(site):
    """Calls that the block submits wait through a SIGSTOP."""
    with ThreadPoolExecutor() as pool:
        site.gateway.send_signal(signal.SIGSTOP)
        try:
            yield pool.submit
        finally:
            site.gateway.send_signal(signal.SIGCONT)


def put(http, key):
    return http.put(f"/v1/orders/{key}?wait=ack", json=ORDER).json()["status"]


@linux_only
def test_calls_that_waited_are_stale_and_fresh_ones_go(site, venue):
    site.start(ready=True)
    old, new, batch, replace, late, next_one = (site.http() for _ in range(6))
    assert put(old, "resting") == "open"
    late.get("/healthz")
    # It outgrows the socket's buffer, so its last bytes arrive after the stall.
    padding = {str(20_000 + n): "x" * 1000 for n in range(20)}
    bulky = [ORDER | {"key": f"b{n}", "tags": padding} for n in range(100)]
    with stalled(site) as submit:
        waited = [submit(put, old, "in-socket"), submit(put, new, "in-accept-queue")]
        many = submit(batch.post, "/v1/orders", json=bulky)
        change = {"key": "r", "price": "98"}
        replaced = submit(replace.post, "/v1/orders/resting/replace?wait=ack", json=change)
        time.sleep(STALL)
        fresh = submit(put, late, "at-its-end")
        time.sleep(0.05)
    assert [one.result() for one in waited] == ["not_placed"] * 2
    assert {order["status"] for order in many.result().json()} == {"not_placed"}
    assert replaced.result().json()["chain"][1]["status"] == "not_placed"
    assert [fresh.result(), put(old, "same-socket"), put(next_one, "next")] == ["open"] * 3
    assert (len(venue.got("D")), venue.got("G")) == (4, [])


@linux_only
def test_the_wait_for_a_tls_handshake_counts_and_an_idle_connection_does_not(site, venue):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        site.folder / "api.pem"
    )
    authority.configure_trust(trusting)
    site.config.write_text(site.config.read_text().replace("[api]", '[api]\ncert_file = "api.pem"'))
    site.gateway = site.spawn("run", output="gateway.log")
    eventually(lambda: "ready" in site.log() and "API is up" in site.log())
    headers, url = {"Authorization": f"Bearer {site.token}"}, f"https://127.0.0.1:{site.api_port}"
    plain = socket.create_connection(("127.0.0.1", site.api_port), PATIENCE)
    with (
        httpx.Client(base_url=url, headers=headers, verify=trusting, trust_env=False) as http,
        trusting.wrap_socket(plain, server_hostname="127.0.0.1") as idle,
    ):
        # Once this is answered, the gateway has also read the end of the idle one's handshake.
        httpx.get(f"{url}/healthz", verify=trusting, trust_env=False)
        with stalled(site) as submit:
            waited = submit(put, http, "waited")
            time.sleep(STALL)
        assert (waited.result(), put(http, "next")) == ("not_placed", "open")
        idle.sendall(raw_put(site.token, "idle"))
        assert site.run("order", "show", "idle").returncode == 0
        assert http.get("/v1/orders/idle?wait=ack").json()["status"] == "open"


def raw_put(token, key):
    body = json.dumps(ORDER)
    head = f"Host: x\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
    return f"PUT /v1/orders/{key} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


async def test_a_stall_also_counts_where_the_kernel_does_not_say_when_data_came(stack, monkeypatch):
    monkeypatch.setattr(listener, "_KERNEL_TELLS", False)
    await stack.stop()
    await stack.start()
    with socket.create_connection(("127.0.0.1", stack.config.api.port)) as caller:
        caller.sendall(raw_put(stack.token, "waited"))
        time.sleep(STALL)
        await asyncio.sleep(0.3)
    await stack.http.put("/v1/orders/fresh?wait=ack", json=ORDER)
    statuses = [(await stack.gateway.get(key)).status for key in ("waited", "fresh")]
    assert statuses == ["not_placed", "open"]


@pytest.mark.parametrize("kind", ["Gateway", "AsyncClient"])
async def test_a_blocked_loop_counts_from_the_call(stack, kind):
    async with fixsafe.AsyncClient.from_config(stack.config) as client:
        gateway = stack.gateway if kind == "Gateway" else client
        await gateway.place("resting", **ORDER)
        await gateway.wait("resting", "ack")
        calls = asyncio.gather(
            gateway.place("one", **ORDER),
            gateway.place_many([ORDER | {"key": "many"}]),
            gateway.replace("resting", key="r", price="98"),
        )
        time.sleep(STALL)
        one, [many], replaced = await calls
        assert [one.status, many.status, replaced.chain[1].status] == ["not_placed"] * 3
        await gateway.place("fresh", **ORDER)
        assert (await gateway.wait("fresh", "ack")).status == "open"


@linux_only
async def test_the_clients_count_the_wait_for_a_connection(stack):
    """So it is when the accept queue is full: the gateway's kernel keeps no trace of the call."""

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def relay(from_caller, to_caller):
        from_api, to_api = await asyncio.open_connection("127.0.0.1", stack.config.api.port)
        await asyncio.gather(copy(from_caller, to_api), copy(from_api, to_caller))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as front:
        url = f"http://127.0.0.1:{front.sockets[0].getsockname()[1]}"
        order = RESTING | {"max_age": 0.7}
        async with fixsafe.AsyncClient(url, stack.token) as awaited:
            with fixsafe.Client(url, stack.token) as blocking:
                with losing_packets(front.sockets[0]):
                    calls = asyncio.gather(
                        awaited.place("a", **order), asyncio.to_thread(blocking.place, "b", **order)
                    )
                    await asyncio.sleep(0.8)
                assert [one.status for one in await calls] == ["not_placed"] * 2
