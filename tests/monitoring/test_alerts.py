import asyncio
import json
import logging
import os
import shutil
import sys

import pytest
from aiohttp import web

from fixsafe import ConfigError, Gateway
from fixsafe.config.loading import load_config
from fixsafe.gateway.node import open_node
from fixsafe.gateway.routing import check_config
from fixsafe.monitoring import alerts
from fixsafe.monitoring.sinks import make_sinks
from tests.api.stack import RESTING, until
from tests.installed import free_port, write_config

SECRET = "T0-hunter2"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(alerts, "PAUSE_SECONDS", 0.02)


@pytest.fixture
async def hook(monkeypatch):
    """A webhook that answers with each of `hook.statuses`, then 200. None never answers."""

    async def receive(request):
        status = receive.statuses.pop(0) if receive.statuses else 200
        if status is None:
            await asyncio.Event().wait()
        if status == 200:
            receive.bodies.append(await request.json())
        return web.Response(status=status, headers={"Location": "/"})

    receive.statuses, receive.bodies, port = [], [], free_port()
    app = web.Application()
    app.router.add_post(f"/{SECRET}", receive)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    monkeypatch.setenv("HOOK", f"http://127.0.0.1:{port}/{SECRET}")
    yield receive
    await runner.cleanup()


def configure(folder, table, venue_port=None, **settings):
    path = write_config(folder, venue_port or free_port(), free_port(), **settings)
    with path.open("a") as file:
        print(
            "[alerts]", *(f"{k} = {json.dumps(v)}" for k, v in table.items()), sep="\n", file=file
        )
    return path


async def test_a_doubt_reaches_a_failing_webhook_in_the_end(stack, hook, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    await stack.stop()
    hook.statuses += [500, None, 302]
    path = configure(
        tmp_path,
        {"webhook": "env:HOOK", "timeout": 1},
        stack.sim.port,
        recovery={"ack_timeout": 0.2, "settle": 0.1},
        venue={"lookup": "none"},
    )
    stack.venue.faults.arm("no-reply")
    async with Gateway.open(path) as gateway:
        await gateway.place("k", **RESTING)
        await until(lambda: hook.bodies)
        [event] = hook.bodies[0]["alerts"]
        assert (await anext(gateway.events(event["id"] - 1))).text == event["text"]
    assert hook.bodies[0]["text"] == "fixsafe: order k (in_doubt) needs a look"
    assert event["order"]["reason_code"] == "no_evidence" and len(hook.bodies) == 1
    assert all(cause in caplog.text for cause in ("HTTP 500", "no answer within", "HTTP 302"))
    assert SECRET not in caplog.text
    assert not any(SECRET.encode() in file.read_bytes() for file in (tmp_path / "data").iterdir())


async def test_a_storm_is_summed_up_and_hides_no_halt(hook, tmp_path):
    path = configure(tmp_path, {"webhook": "env:HOOK"})
    async with Gateway.open(path) as gateway:
        for batch in range(10):
            await gateway.place_many({"key": f"{batch}-{n}", **RESTING} for n in range(1000))
    # Orders of a session that has left the configuration are all in doubt.
    path.write_text(path.read_text().replace(".broker", ".other").replace("VENUE", "OTHER"))
    hook.statuses.append(503)
    async with Gateway.open(path) as gateway:
        await gateway.halt("<!channel>")
        await until(lambda: hook.bodies)
    [body] = hook.bodies
    assert (body["count"], len(body["alerts"])) == (10_001, 21)
    assert body["text"].startswith("fixsafe: trading is halted; order ")
    assert body["text"].endswith("and 9,998 more") and "channel" not in body["text"]


async def test_a_command_gets_text_as_data_even_as_the_gateway_stops(tmp_path):
    keep = "import sys; open(sys.argv[1], 'w').write(sys.stdin.read())"
    path = configure(tmp_path, {"command": [sys.executable, "-Sc", keep, "$HOME; x"]})
    async with Gateway.open(path) as gateway:
        await gateway.halt("$(touch ran)")
    assert "$(touch ran)" in json.loads((tmp_path / "$HOME; x").read_text())["alerts"][0]["text"]
    assert not (tmp_path / "ran").exists()


async def test_a_hung_command_holds_up_no_order_and_is_ended(stack, tmp_path, caplog):
    await stack.stop()
    hang = ["sh", "-c", "echo $$ > draft; mv draft pid; exec sleep 600"]
    path = configure(tmp_path, {"command": hang, "timeout": 600}, stack.sim.port)
    async with Gateway.open(path) as gateway:
        await gateway.halt()
        await gateway.resume()
        await until((tmp_path / "pid").exists)
        await gateway.place("k", **RESTING)
        assert (await gateway.wait("k", "ack")).status == "open"
    assert "stopping with 2 undelivered" in caplog.text
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def texts(hook):
    return [event["text"] for body in hook.bodies for event in body["alerts"]]


async def halt_in_a_run(path, reason):
    async with Gateway.open(path) as gateway:
        await gateway.resume()
        await gateway.halt(reason)


async def test_a_new_sink_gets_no_history_and_a_restart_repeats_nothing(hook, tmp_path):
    await halt_in_a_run(configure(tmp_path, {}), "before there was a sink")
    await halt_in_a_run(configure(tmp_path, {"webhook": "env:HOOK"}), "1")
    await halt_in_a_run(configure(tmp_path, {"webhook": "env:HOOK"}), "2")
    await halt_in_a_run(configure(tmp_path, {}), "while it was taken out")
    await halt_in_a_run(configure(tmp_path, {"webhook": "env:HOOK"}), "3")
    assert texts(hook) == [text for n in "123" for text in ("resumed", f"halted: {n}")]


async def test_each_sink_has_its_own_place(hook, tmp_path):
    path = configure(tmp_path, {"webhook": "env:HOOK", "command": ["sh", "-c", "cat >> kept"]})
    hook.statuses += [503] * 1000
    await halt_in_a_run(path, "1")
    hook.statuses.clear()
    async with Gateway.open(path):
        await until(lambda: hook.bodies)
    assert [json.loads((tmp_path / "kept").read_text())] == hook.bodies


async def test_all_clears_push_no_alert_out_of_the_text(hook, tmp_path):
    path = configure(tmp_path, {"webhook": "env:HOOK"})
    hook.statuses += [503] * 1000
    for reason in "123":
        await halt_in_a_run(path, reason)
    hook.statuses.clear()
    async with Gateway.open(path):
        await until(lambda: hook.bodies)
    assert hook.bodies[0]["text"] == "fixsafe: " + "trading is halted; " * 3 + "and 2 more"


@pytest.mark.parametrize("broken", [{"webhook": "env:DEAD"}, {"command": ["false"]}])
async def test_new_settings_lose_nothing_that_waits(hook, tmp_path, monkeypatch, broken):
    monkeypatch.setattr(alerts, "PAUSE_SECONDS", 600)
    monkeypatch.setenv("DEAD", f"{os.environ['HOOK']}-none")
    async with open_node(load_config(configure(tmp_path, broken))) as node:
        node.alerts.announce("cluster", "it waits")
        await node.driver.call(lambda now: node.driver.engine.manager.halt("too", now), bool)
        await until(lambda: any(one.failures for one in node.alerts.couriers.values()))
        config = load_config(configure(tmp_path, {"webhook": "env:HOOK", "down_after": 0.01}))
        node.alerts.reconfigure(config.alerts, make_sinks(config))
        await until(lambda: node.store.reader.summary.alerts == 2 and hook.bodies)
    assert {"it waits", "halted: too"} < set(texts(hook)) and len(texts(hook)) == 3
    assert "has not been ready for 0.01 s" in hook.bodies[-1]["text"]


@pytest.mark.parametrize(
    "table",
    [
        {"webhook": f"hooks.example/{SECRET}"},
        {"webhook": f"https://hooks.example:{SECRET}/"},
        {"webhook": "env:NO_SUCH_VARIABLE"},
        {"webhook": "file:hook\0"},
        {"command": "echo hello"},
        {"command": ["echo hello"]},
        {"command": []},
        {"down_after": 0},
        {"down_after": "30"},
    ],
)
def test_a_wrong_setting_is_named_and_no_url_is_quoted(tmp_path, table):
    with pytest.raises(ConfigError, match=f"alerts.{next(iter(table))}") as refusal:
        check_config(load_config(configure(tmp_path, table)))
    assert SECRET not in str(refusal.value)


async def test_an_alert_that_needs_no_commit_outlasts_a_crash(hook, tmp_path):
    (crashed := tmp_path / "crashed").mkdir()
    async with open_node(load_config(configure(tmp_path, {"command": ["false"]}))) as node:
        node.alerts.announce("postgres", "it is down")
        shutil.copy(tmp_path / "data" / alerts.ANNOUNCEMENTS_FILE, crashed)  # as a kill leaves it
    shutil.copy(crashed / alerts.ANNOUNCEMENTS_FILE, tmp_path / "data")
    config = load_config(configure(tmp_path, {"webhook": "env:HOOK"}))
    for _ in range(2):
        async with open_node(config) as node:
            await until(lambda: not node.alerts.couriers["webhook"].undelivered)
    assert texts(hook) == ["it is down"]


async def test_a_damaged_or_unwritable_file_of_alerts_stops_nothing(hook, tmp_path):
    config = load_config(configure(tmp_path, {"webhook": "env:HOOK"}))
    config.data_dir.mkdir()
    (file := config.data_dir / alerts.ANNOUNCEMENTS_FILE).write_text("junk")
    async with open_node(config) as node:
        file.unlink()
        file.mkdir()
        node.alerts.announce("postgres", "it is down")
        await until(lambda: texts(hook) == ["it is down"])
