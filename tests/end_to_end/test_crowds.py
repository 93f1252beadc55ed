"""However many callers wait or read, the venue's connection and a cancel get through."""

import asyncio
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from math import inf

import pytest

from fixsafe.gateway import driver
from tests.api.conftest import stack
from tests.end_to_end.venues import RESTING, LiveVenue
from tests.installed import PATIENCE, eventually

__all__ = ["stack"]

FILES = 256
CROWD = FILES + 100


def few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (FILES, FILES))


def crowd(site, cleanup, request):
    callers = []
    for _ in range(CROWD):
        caller = socket.create_connection(("127.0.0.1", site.api_port), PATIENCE)
        callers.append(cleanup.enter_context(caller))
        caller.sendall(request.format(f"Host: x\r\nAuthorization: Bearer {site.token}").encode())
    return callers


WAITER = "GET /v1/orders/k?wait=done&timeout=3600 HTTP/1.1\r\n{}\r\n\r\n"
CALLERS = {
    "waiters": WAITER,
    "event readers": "GET /v1/events HTTP/1.1\r\n{}\r\n\r\n",
    "idle": "GET /healthz HTTP/1.1\r\n{}\r\n\r\n",
    "silent": "",
    "half a body": "PUT /v1/orders/half HTTP/1.1\r\n{}\r\nContent-Length: 99\r\n\r\n[",
}


@pytest.mark.parametrize("kind", CALLERS)
def test_more_callers_than_files_stop_neither_a_reconnect_nor_a_cancel(site, kind):
    site.start(preexec_fn=few_files)
    site.client().place("k", **RESTING)
    with ExitStack() as cleanup:
        crowd(site, cleanup, CALLERS[kind])
        client = site.client(timeout=5, retry_for=0)
        assert client.get("k").status == "queued"  # so the crowd before it has been let in
        with LiveVenue(site.venue_port) as venue:
            eventually(lambda: client.get("k").status == "open")
            assert site.http().post("/v1/orders/k/cancel?wait=done").status_code == 202
            eventually(lambda: venue.got("F"))
    assert "Too many open files" not in site.log() and "Traceback" not in site.log()


def test_past_the_limit_a_waiter_is_told_and_a_client_waits_on(site, venue):
    site.start(ready=True, preexec_fn=few_files)
    client = site.client(timeout=5)
    client.place("k", **RESTING)
    with ExitStack() as cleanup, ThreadPoolExecutor() as pool:
        callers = crowd(site, cleanup, WAITER)
        refusal = cleanup.enter_context(callers[-1].makefile("rb")).read()
        assert b" 429 " in refusal and b"Retry-After" in refusal and b"overloaded" in refusal
        assert site.http().put("/v1/orders/other?wait=done", json=RESTING).status_code == 201
        waiting, reading = pool.submit(client.wait, "k"), pool.submit(next, client.events())
        with suppress(TimeoutError):
            waiting.result(0.3)
        client.cancel("k")
        assert (waiting.result(PATIENCE).status, reading.result(PATIENCE).id) == ("canceled", 1)
        assert b" 200 " in callers[0].recv(100)


def test_the_gateway_takes_the_files_that_it_may(site):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    site.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (FILES, hard)))
    site.client().place("k", **RESTING)
    with ExitStack() as cleanup:
        callers = crowd(site, cleanup, WAITER)
        site.client(timeout=5, retry_for=0).cancel("k")
        assert all(b" 200 " in caller.recv(100) for caller in callers)


@pytest.mark.parametrize(
    ("path", "read"), [("/v1/events", "events"), ("/v1/orders?limit=1000", "page")]
)
async def test_a_cancel_overtakes_readers(stack, monkeypatch, path, read):
    """It counts the reads of the store that come before the cancel's answer, not seconds."""
    # If a thread made the commit, the count would grow with the time that the disk takes.
    monkeypatch.setattr(driver, "SLOW_APPEND_SECONDS", inf)
    await stack.gateway.place_many([RESTING | {"key": f"k{n}"} for n in range(1000)])
    await stack.gateway.wait("k999", "ack")
    reader, reads = stack.gateway.queries.reader, []
    real = getattr(reader, read)
    monkeypatch.setattr(reader, read, lambda *a, **k: reads.append(1) or real(*a, **k))
    callers = [await asyncio.open_connection("127.0.0.1", stack.config.api.port) for _ in range(21)]
    await asyncio.sleep(0.1)
    head = f"HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {stack.token}\r\n\r\n"
    for (_, writer), call in zip(
        callers, [*[f"GET {path}"] * 20, "POST /v1/orders/k0/cancel"], strict=True
    ):
        writer.write(f"{call} {head}".encode())
    assert b" 202 " in await callers[-1][0].readline()
    assert len(reads) < 10  # of 20 readers
    for answer, writer in callers:
        assert await answer.readline()
        writer.close()
