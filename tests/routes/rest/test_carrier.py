"""The worker thread and real time: a whole gateway beside a mock."""

import asyncio
import json
import logging
import subprocess
import threading
import time

import pytest

from fixsafe import Gateway
from fixsafe.api.console import timeline_steps
from fixsafe.errors import WrongState
from fixsafe.instant import Instant
from fixsafe.sim.rest import RestServer, RestVenue
from fixsafe.transport import http
from tests.installed import COMMAND
from tests.routes.rest.rig import session_table, write_sessions


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def order(venue, **fields):
    return {"symbol": venue.symbol, "side": "buy", "qty": "2", "price": "99"} | fields


def count(venue, kind):
    return sum(request.kind == kind for request in venue.requests)


async def test_a_real_timeout_and_what_the_commands_show_of_it(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    venue = RestVenue("binance-spot")
    venue.arm("slow", delay=100)
    async with RestServer(venue) as server, RestServer(RestVenue("okx")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        path = write_sessions(tmp_path, a=session_table(tmp_path, venue, server.url, timeout=2))
        async with Gateway.open(path) as gateway:
            await gateway.place("k", **order(venue, price="101"))
            assert (await gateway.wait("k")).status == "filled"
            with pytest.raises(WrongState, match="does not speak FIX"):
                await gateway.reset("a")
            steps = timeline_steps(await gateway.queries.messages("k"), gateway.config, ())
    assert (count(venue, "create"), proxy.venue.requests) == (1, [])
    assert "create_order" in steps[0].summary
    assert "signature" not in caplog.text and venue.credentials["apiKey"] not in caplog.text

    def run(*arguments):
        done = subprocess.run([COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "POST /api/v3/order: no reply came within 2 s" in run("log", "--order", "k")
    assert "the venue has the order: filled" in run("order", "show", "k")
    (shown,) = json.loads(run("replay", "data", "--json", "--check"))["other_orders"]
    assert (shown["status"], shown["cl_ord_id"]) == ("filled", venue.orders[0].cl_ord_id)
    assert "filled" in run("replay", "data", "--html", "page.html")
    assert "binance-spot-rest" in run("check")


async def test_a_stuck_venue_holds_up_neither_a_cancel_nor_another_session(tmp_path):
    slow, quick = RestVenue("okx"), RestVenue("bybit")
    slow.arm("slow", on="lookup", delay=1000)
    async with RestServer(slow) as one, RestServer(quick) as other:
        tables = {
            "slow": session_table(tmp_path, slow, one.url, timeout=1000),
            "quick": session_table(tmp_path, quick, other.url),
        }
        async with Gateway.open(write_sessions(tmp_path, **tables)) as gateway:
            await gateway.place("k", session="slow", **order(slow))
            await until(lambda: count(slow, "lookup"))
            await gateway.place("j", session="quick", **order(quick, price="101"))
            assert (await gateway.wait("j", timeout=30)).status == "filled"
            assert count(slow, "lookup") == 1  # which is still open
            await gateway.cancel("k")
            assert (await gateway.wait("k", timeout=30)).status == "canceled"


async def test_an_order_waits_out_a_venue_that_cannot_be_reached(tmp_path):
    venue = RestVenue("alpaca")
    server = await RestServer(venue).__aenter__()
    table = session_table(tmp_path, venue, server.url, reconnect=0.05)
    async with Gateway.open(write_sessions(tmp_path, a=table)) as gateway:
        await until(lambda: count(venue, "position"))
        await gateway.place("first", **order(venue, price="101"))
        await gateway.wait("first")
        await until(lambda: count(venue, "fills"))
        await server.__aexit__()
        await gateway.place("k", **order(venue))
        while "cannot connect" not in ((await gateway.sessions())[0].reason or ""):
            await asyncio.sleep(0.01)
        assert (await gateway.get("k")).status == "queued"
        async with RestServer(venue, port=server.port):
            assert (await gateway.wait("k", until="ack")).status == "open"
    assert count(venue, "create") == 2


async def test_a_reply_is_bounded_and_its_date_shows_a_lagging_clock(monkeypatch):
    def get(url):
        sender = http.Http(30, lambda: Instant(time.monotonic(), time.time() + 100), bool)
        try:
            return sender.send(http.HttpRequest("GET", url, {}, None), threading.Event(), None)
        finally:
            sender.close()

    async with RestServer(RestVenue("alpaca")) as server:
        assert 50 < (await asyncio.to_thread(get, f"{server.url}/v2/assets")).clock_lag <= 100
        monkeypatch.setattr(http, "BODY_BYTES_MAX", 10)
        reply = await asyncio.to_thread(get, f"{server.url}/v2/assets")
    assert (reply.status, reply.unsent) == (None, None) and "is over" in reply.failure
