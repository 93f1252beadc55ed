"""Schedules, backup hosts and the session commands, over sockets and on both engines."""

import re
import ssl
import time
from datetime import UTC, datetime

import pytest
import trustme

import fixsafe
from fixsafe.api.server import serve
from fixsafe.config.loading import load_config
from fixsafe.gateway import gateway as gateway_module
from fixsafe.gateway.clock import Clock
from fixsafe.instant import Instant
from fixsafe.sim import Rules, Server, Venue
from fixsafe.store.admin.verify import reindex
from tests.api.stack import FILLING, until
from tests.installed import free_port
from tests.rig import write_config

on_both_engines = pytest.mark.parametrize("engine", ["native", "quickfix"])


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(gateway_module, "ANSWER_SECONDS_MAX", 30)


@pytest.fixture
async def sim():
    async with Server(Venue(Rules())) as server:
        yield server


def configure(folder, port, **settings):
    path = write_config(folder, port=port, target_comp_id="VENUE", **settings)
    path.write_text(f'api.listen = "127.0.0.1:{free_port()}"\n{path.read_text()}')
    return load_config(path)


def received(sim, msg_type):
    return [one.message for one in sim.venue.received if one.message.type == msg_type]


@on_both_engines
async def test_the_session_commands(tmp_path, sim, engine):
    config = configure(tmp_path, sim.port, engine=engine)
    async with serve(config), fixsafe.AsyncClient.from_config(config) as client:
        assert (await client.logon("broker")).state == "ready"
        await client.place("k", **FILLING)
        filled = await client.wait("k")

        await client.resend_request("broker", begin=1)
        beat = await client.test_request("broker")
        assert beat.test_id == received(sim, "1")[-1].get(112) and beat.seconds > 0
        assert any((one.message.type, one.message.get(43)) == ("8", "Y") for one in sim.venue.sent)
        assert await client.get("k") == filled and not received(sim, "3")
        for numbers in ({"begin": 0}, {"begin": 99}, {"begin": 2, "end": 1}, {"begin": "1"}):
            with pytest.raises(fixsafe.InvalidRequest, match="give a number"):
                await client.resend_request("broker", **numbers)

        assert "logged it out" in (await client.logout("broker")).reason
        assert len(received(sim, "5")) == 1
        with pytest.raises(fixsafe.WrongState, match="not logged on"):
            await client.test_request("broker")

        right = (await client.sessions())[0].next_in
        await client.set_seq("broker", next_in=right + 1)
        assert (await client.logon("broker")).state == "stopped"
        assert (await client.logon("broker")).state == "ready"  # the venue has now caught up


async def test_a_test_request_without_an_answer_says_so(tmp_path, sim, monkeypatch):
    async with fixsafe.Gateway.open(configure(tmp_path, sim.port)) as gateway:
        await gateway.logon("broker")
        sim.venue.faults.arm("silent")
        await gateway.place("k", **FILLING)
        monkeypatch.setattr(gateway_module, "ANSWER_SECONDS_MAX", 0.05)
        with pytest.raises(fixsafe.WaitTimeout, match="no Heartbeat"):
            await gateway.test_request("broker")


@on_both_engines
async def test_a_clock_step_closes_resets_and_opens(tmp_path, sim, engine, monkeypatch):
    close, opening = (f"{datetime.fromtimestamp(time.time() + s, UTC):%T}" for s in (600, 1200))
    table = {"zone": "UTC", "breaks": f"{close}-{opening}", "reset": close, "announce_reset": True}
    config = configure(
        tmp_path, sim.port, engine=engine, schedule=table, heartbeat=3600, clock_margin=3600
    )

    def step_clock(by):
        def now(clock):
            return Instant(time.monotonic() + clock.offset, time.time() + by)

        monkeypatch.setattr(Clock, "now", now)

    async with serve(config) as served, fixsafe.AsyncClient.from_config(config) as client:
        gateway = served.gateway
        await client.logon("broker")
        step_clock(900)
        async for event in gateway.events():
            if event.state == "closed":
                break
        assert received(sim, "5")
        with pytest.raises(fixsafe.SessionClosed, match=opening):
            await client.place("k", **FILLING)
        step_clock(0)  # the simulator keeps the real time
        await until(lambda: len(received(sim, "A")) == 2)
        assert [received(sim, "A")[1].get(tag) for tag in (34, 141)] == ["1", "Y"]


async def test_a_backup_host_is_checked_against_its_own_name(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("localhost").configure_cert(context)
    async with Server(Venue(Rules()), ssl=context) as sim:
        backups = [{"host": "localhost", "port": sim.port}]
        config = configure(tmp_path, sim.port, tls=True, ca_file="ca.pem", backup_hosts=backups)
        async with fixsafe.Gateway.open(config) as gateway:
            assert (await gateway.logon("broker")).state == "ready"
            async for event in gateway.events():
                if event.state == "disconnected":
                    assert re.search("127.0.0.1.*not trusted.*next host", event.text)
                    break


async def test_one_turns_orders_for_two_sessions_outlast_a_restart(tmp_path):
    """A turn stores its orders session by session, so the newest need not be the last."""
    path = write_config(tmp_path, port=free_port())
    first = path.read_text()
    path.write_text(f"{first}\n{first.replace('broker', 'other').replace('US', 'US2')}")
    batch = [FILLING | {"key": name, "session": name} for name in ("other", "broker")]
    for orders in (batch, [FILLING | {"key": "later", "session": "broker"}]):
        async with fixsafe.Gateway.open(path) as gateway:
            await gateway.place_many(orders)
            keys = [order.key for order in await gateway.orders()]
    assert keys == ["other", "broker", "later"]
    assert reindex(load_config(path).data_dir).orders == 3


async def test_a_renamed_sessions_old_name_is_refused_for_another_venue(tmp_path):
    path = write_config(tmp_path, port=free_port())
    first = path.read_text()
    async with fixsafe.Gateway.open(path):
        pass
    renamed, other = first.replace("broker", "renamed"), first.replace("THEM", "OTHER")
    path.write_text(f"{renamed}\n{other}")
    with pytest.raises(fixsafe.ConfigError, match=r"sessions\.broker: .* now sessions\.renamed"):
        async with fixsafe.Gateway.open(path):
            pass
