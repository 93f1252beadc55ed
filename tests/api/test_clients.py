"""FIX clients as an operator sees them in a running gateway."""

import asyncio
import json
import logging
import re
import time

import pytest
from playwright.async_api import expect

import fixsafe
from fixsafe.client.mcp_tools import TOOLS
from fixsafe.sim import Rules, Server, Venue
from fixsafe.wire.message import encode
from fixsafe.wire.timestamps import format_utc
from tests.acceptor.rig import add_client
from tests.api.stack import Stack
from tests.api.test_confinement import FAR
from tests.api.test_console import CUT_TEXT, PHONE, press, sign_in
from tests.browser import browser, page  # noqa: F401
from tests.installed import PATIENCE, free_port
from tests.replay.logs import fixsafe as command

# ruff: noqa: F811

TOKENS = {
    "near": {"role": "read", "sessions": ["broker"]},
    "far": {"role": "read", "sessions": ["far"]},
    "mine": {"role": "read", "labels": ["mine"]},
    "other": {"role": "read", "labels": ["other"]},
}


class Oms:
    """A client on a socket."""

    def __init__(self, port):
        self.port, self.next_out, self._writer = port, 1, None

    async def log_on(self):
        self.close()
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self.port)
        return await self.says("A", "98=0|108=0", "35=A")

    def write(self, msg_type, body):
        text = f"35={msg_type}|49=CLIENT|56=VENUE|34={self.next_out}|52={format_utc(time.time())}"
        self.next_out += 1
        self._writer.write(encode("FIX.4.4", f"{text}|{body}|".replace("|", "\x01")))

    async def says(self, msg_type, body, awaited):
        """All up to the awaited field, or to the end of the connection."""
        self.write(msg_type, body)
        heard = ""
        async with asyncio.timeout(PATIENCE):
            while f"|{awaited}|" not in heard and (data := await self._reader.read(4096)):
                heard += data.decode().replace("\x01", "|")
        return heard

    async def trade(self):
        await self.log_on()
        await self.says("D", "11=A|21=1|55=AAPL|54=1|38=100|40=2|44=99", "150=0")
        await self.says("H", "11=A|55=AAPL|54=1", "150=I")
        await self.says("F", "11=C|41=A|55=AAPL|54=1", "150=4")

    def close(self):
        if self._writer:
            self._writer.close()


@pytest.fixture
async def desk(tmp_path, monkeypatch, caplog):
    """It is ready although no client has logged on."""
    monkeypatch.delenv("FIXSAFE_TOKEN", raising=False)
    caplog.set_level(logging.INFO, "fixsafe")
    async with Server(Venue(Rules())) as near, Server(Venue(Rules())) as far:
        stack, oms = Stack(tmp_path, near), Oms(free_port())
        path, stack.oms = stack.config.path, oms
        path.write_text(path.read_text() + FAR.format(port=far.port))
        add_client(path, listen=f"127.0.0.1:{oms.port}", session="broker", label="mine")
        path.write_text(path.read_text() + "\n")
        stack.add_tokens(**TOKENS)
        try:
            await stack.start()
            yield stack
        finally:
            oms.close()
            await stack.stop()


async def cli(stack, line, status=0):
    done = await asyncio.to_thread(command, *line.split(), "--config", stack.config.path)
    assert done.exit_code == status, done.output
    return done.output


async def test_it_is_listed_apart_from_sessions(desk, caplog):
    assert f"listening on 127.0.0.1:{desk.oms.port} for FIX clients: oms" in "".join(
        record.getMessage() for record in caplog.get_records("setup")
    )
    await desk.oms.log_on()
    assert "client oms: ready" in caplog.text
    oms = {"name": "oms", "state": "ready", "next_out": 2, "next_in": 2, "reason": None}
    assert (await desk.http.get("/v1/clients")).json() == {"clients": [oms | {"session": "broker"}]}
    listed = json.loads(await cli(desk, "session list --json"))
    assert [one["name"] for one in listed["sessions"]] == ["broker", "far"]
    assert listed["clients"] == [oms | {"session": "broker"}]
    async with fixsafe.AsyncClient.from_config(desk.config) as client:
        assert (await TOOLS["list_sessions"].run(client, {}))[
            "clients"
        ] == await desk.gateway.clients()
    metrics = (await desk.http.get("/metrics")).text
    assert 'fixsafe_client_state{client="oms",state="ready"} 1.0' in metrics
    assert 'fixsafe_client_next_in{client="oms"} 2.0' in metrics and 'session="oms"' not in metrics

    path = desk.config.path
    path.write_text(path.read_text().replace('label = "mine"', 'label = "new"'))
    add_client(path, "second", target_comp_id="SECOND", session="far")
    assert (await desk.gateway.reload()).needs_restart == ["clients.oms.label", "clients.second"]

    await desk.stop()
    async with fixsafe.Gateway.open(desk.config):
        assert re.search(r"oms .* waiting for its Logon", await cli(desk, "session list"))


async def test_the_session_commands_take_its_name(desk):
    oms, post = desk.oms, desk.http.post
    await oms.log_on()
    answer = await post("/v1/clients/oms/set-seq", json={"next_in": 50, "next_out": 70})
    assert (answer.json()["state"], answer.json()["next_in"]) == ("disconnected", 50)
    oms.next_out = 50
    assert "|34=70|" in await oms.log_on()
    for path in ("/v1/clients/oms/reset", "/v1/sessions/oms/reset"):
        assert (await post(path)).json()["next_out"] == 1
        oms.next_out = 1
        assert "|34=1|" in await oms.log_on()
    assert (await post("/v1/clients/broker/reset")).status_code == 404
    for line in ("test-request oms", "resend-request oms --begin 1"):
        assert "oms is a FIX client" in await cli(desk, f"session {line}", 1)
    for line in ("send-message k 35=B --session oms", "logon oms --outside-hours"):
        assert "FIX client" in await cli(desk, f"session {line}", 2)
    leaving = asyncio.create_task(cli(desk, "session logout oms"))
    assert "|35=5|" in await oms.says("0", "112=x", "35=5")
    oms.close()
    assert "a person logged it out" in await leaving
    assert await oms.log_on() == ""
    assert "waiting for its Logon" in await cli(desk, "session logon oms")
    assert "|35=A|" in await oms.log_on()


async def test_a_confined_token_sees_the_clients_of_its_sessions(desk):
    await desk.oms.trade()
    alert = await rejected(desk)
    for name in TOKENS:
        sees, owns = name != "far", name in ("near", "mine")
        for path in ("clients", "sessions", "alerts"):
            assert ('"oms"' in (await desk.ask(name, f"GET /v1/{path}")).text) == sees, path
        found = (await desk.ask(name, "GET /v1/blotter?search=C")).json()["orders"]
        assert [one["key"] for one in found] == ["oms:A"] * owns
        answer = await desk.ask(name, "GET /v1/orders/oms:A/timeline")
        assert answer.status_code == (200 if owns else 404)
        steps = [one for one in answer.json().get("messages", ()) if one.get("client")]
        told = [(re.search(r"\|35=(\w)", one["raw"])[1], one["is_request"]) for one in steps]
        assert told == [(one, one != "8") for one in "D88H8F8"] * owns
    assert alert.topic == "client"


async def rejected(desk):
    """The client rejects a message, which is an alert."""
    events = desk.gateway.events("now")
    desk.oms.write("3", "45=1|58=what is this")
    async with asyncio.timeout(PATIENCE):
        return await anext(event async for event in events if event.alert)


async def test_the_console_shows_it_and_its_side_of_an_order(desk, page):
    await desk.oms.trade()
    await rejected(desk)
    await sign_in(page, desk)
    await expect(page.locator("#sessions")).to_contain_text("oms client of brokerready")
    await expect(page.locator("#alerts")).to_contain_text("Client oms")
    await expect(page.locator("#session option")).to_have_text(["any session", "broker", "far"])
    await press(page.locator("#blotter"), "oms:A")
    await expect(page.locator(".timeline-parties span")).to_have_text(["oms", "fixsafe", "broker"])
    await expect(page.locator(".with-client")).to_have_count(7)
    await page.set_viewport_size(PHONE)
    assert await page.evaluate(CUT_TEXT) == []
