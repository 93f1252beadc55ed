"""What the process tells systemd and its log."""

import asyncio
import json
import logging
import os
import socket

import pytest

from fixsafe.cli import _log
from fixsafe.monitoring import systemd
from tests.installed import PATIENCE, Installation


@pytest.fixture
def manager(tmp_path_factory):
    """Stands for systemd. Returns its socket and a unit's environment."""
    path = str(tmp_path_factory.mktemp("sd") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(path)
        inbox.settimeout(PATIENCE)
        yield inbox, {"NOTIFY_SOCKET": path, "WATCHDOG_USEC": "300000"}


def test_a_daemon_under_systemd_with_a_json_log(tmp_path, manager):
    inbox, environment = manager
    with Installation(tmp_path) as site:
        site.env |= environment
        site.gateway = site.spawn("run", "--log-format", "json", output="gateway.log")
        assert inbox.recv(99) == b"READY=1"
        assert site.http().post("/v1/halt", json={"reason": 'a "b"'}).status_code == 200
        assert [inbox.recv(99), inbox.recv(99)] == [b"WATCHDOG=1"] * 2
        site.gateway.terminate()
        while (said := inbox.recv(99)) == b"WATCHDOG=1":
            pass
        assert (said, site.gateway.wait(PATIENCE)) == (b"STOPPING=1", 0)
    lines = [json.loads(line) for line in site.log().splitlines()]
    assert ("warning", 'halted: a "b"') in [(line["level"], line["message"]) for line in lines]
    assert lines[0]["session"] == "broker" and lines[-1]["message"] == "stopped"


async def test_no_turn_means_no_ping(stack, manager, monkeypatch):
    inbox, environment = manager
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    inbox.setblocking(False)
    feeding = asyncio.create_task(systemd.feed_watchdog(stack.served.node.show_life))
    assert await asyncio.get_running_loop().sock_recv(inbox, 99) == b"WATCHDOG=1"
    with monkeypatch.context() as patch:
        patch.setattr(stack.gateway._driver, "_wake", lambda: None)
        await asyncio.sleep(0.5)  # five pings' time, with the event loop alive
        with pytest.raises(BlockingIOError):
            inbox.recv(99)
    await stack.stop()
    await feeding


def test_a_log_that_nobody_reads_blocks_nothing_and_owns_up_to_its_gaps(monkeypatch):
    monkeypatch.setattr(_log, "LINES_WAITING_MAX", 10)
    reading, writing = os.pipe()
    handler = _log.BackgroundLog(writing)
    for _ in range(1000):
        handler.handle(logging.makeLogRecord({"msg": "x" * 10_000}))
    kept = 0
    with os.fdopen(reading) as lines:
        while (line := lines.readline()).startswith("x"):
            kept += 1
        dropped = int(line.split()[0])
        while kept + dropped < 1000:
            line = lines.readline()
            kept += 1 if line.startswith("x") else int(line.split()[0])
    handler.finish()
    os.close(writing)
    assert dropped > 0 and kept + dropped == 1000
