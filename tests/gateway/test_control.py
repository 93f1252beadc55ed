"""The command line, while a program holds the store with `Gateway.open`."""

import asyncio
import json
import socket
import stat
import subprocess
import sys

import pytest
from click.testing import CliRunner

import fixsafe
from fixsafe import Gateway
from fixsafe.cli import main
from fixsafe.cli._options import connect
from fixsafe.config.loading import load_config
from fixsafe.gateway import offline
from fixsafe.sim import Rules, Server, Venue
from tests.api.stack import RESTING
from tests.installed import Installation, free_port, write_config

PROGRAM = """
import asyncio, fixsafe

async def main():
    async with fixsafe.Gateway.open("fixsafe.toml") as gateway:
        print((await gateway.halt_state()).reason, flush=True)
        await gateway.stopped()

asyncio.run(main())
"""


@pytest.mark.parametrize("depth", [0, 3])
async def test_commands_reach_an_embedded_gateway(tmp_path, depth):
    folder = tmp_path.joinpath(*["a-long-name-" * 10] * depth)
    (folder / "data").mkdir(mode=0o755, parents=True)

    async def run(*arguments):
        arguments = [*arguments, "--json", "--config", str(config)]
        return await asyncio.to_thread(CliRunner().invoke, main, arguments)

    async with Server(Venue(Rules())) as sim:
        config = write_config(folder, sim.port, port := free_port())
        async with fixsafe.Gateway.open(config) as gateway:
            assert stat.S_IMODE((folder / "data/control.sock").stat().st_mode) == 0o600
            socket.create_server(("127.0.0.1", port)).close()
            for key, symbol in (("k", "AAPL"), ("other", "MSFT")):
                await gateway.place(key, **RESTING | {"symbol": symbol})
                await gateway.wait(key, "ack")
            assert "reason: " in (await run("halt", "--reason", "\a")).output
            assert json.loads((await run("halt", "--reason", "Bad prices")).stdout)["halted"]
            with pytest.raises(fixsafe.Halted, match="Bad prices"):
                await gateway.place("refused", **RESTING)
            listed = await run("session", "list")
            assert json.loads(listed.stdout)["sessions"][0]["state"] == "ready"
            assert "Bad prices" in listed.stderr
            canceled = await run("cancel-all", "--symbol", "AAPL")
            assert json.loads(canceled.stdout) == {"canceling": ["k"]}
            assert (await gateway.wait("k")).status == "canceled"
            assert "the command line" in [step.who for step in await gateway.story("k")]
            assert (await run("resume")).exit_code == 0
            assert (await gateway.place("refused", **RESTING)).created
            write_config(folder, sim.port, port, **{"limits.order_qty": 5})
            assert "sessions.broker.limits.order_qty" in (await run("reload")).stdout
            with pytest.raises(fixsafe.OverLimit):
                await gateway.place("large", **RESTING)
            assert await gateway.reload() == fixsafe.Reload({}, [])
            assert (await run("halt", "--session", "broker")).exit_code == 0
            assert [one.session for one in (await gateway.halt_state()).sessions] == ["broker"]
            refused = await run("session", "reset", "broker")
            assert refused.exit_code == 1 and "Gateway.open" in refused.output
    assert not (folder / "data/control.sock").exists()


def test_a_confirmed_halt_outlasts_the_program_and_its_socket_misleads_nobody(tmp_path):
    def halt_in_a_program_and_kill_it():
        command = [sys.executable, "-c", PROGRAM]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as program:
            try:
                reason = program.stdout.readline().strip()
                assert "Halted since" in site.run("halt", "--reason", "Bad prices").stdout
            finally:
                program.kill()
        return reason

    with Installation(tmp_path) as site:
        assert [halt_in_a_program_and_kill_it() for _ in range(2)] == ["None", "Bad prices"]
        site.start()
        assert site.run("resume").stdout == "Not halted.\n"


async def test_a_blocked_program_confirms_nothing_and_halts_once_it_runs(tmp_path):
    async with fixsafe.Gateway.open(write_config(tmp_path, free_port(), free_port())) as gateway:
        with connect(gateway.config) as client:
            client._link.timeout = 0.05
            with pytest.raises(fixsafe.Unavailable, match="event loop is blocked"):
                client.halt()
        assert (await anext(one async for one in gateway.events() if one.type == "halt")).halted


async def test_events_say_who_halted_resumed_and_adjusted(tmp_path):
    path = write_config(tmp_path, free_port(), free_port())
    await asyncio.to_thread(offline.halt, load_config(path), "first")
    async with Gateway.open(path) as gateway:
        ann, bob = gateway.asked_by("ann"), gateway.asked_by("bob")
        await ann.resume()
        await asyncio.gather(ann.halt(session="broker"), bob.halt(), ann.halt())
        await bob.adjust("a", symbol="AAPL", qty="1", note="By phone")
        await gateway.resume()
        events = gateway.queries.reader.events(0)
    told = [(one.halted, one.session, one.who) for one in events if one.type != "session"]
    assert told == [
        (True, None, "the command line"),
        (False, None, "ann"),
        (True, None, "bob"),
        (True, "broker", "ann"),
        (None, "broker", "bob"),
        (False, None, None),
    ]
