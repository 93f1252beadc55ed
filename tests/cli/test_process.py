"""How the process takes signals and crashes, and what its exit status tells systemd."""

import mmap
import os
import re
import resource
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest

import fixsafe
from tests.api.stack import RESTING
from tests.installed import PATIENCE, eventually

UNIT = Path(__file__).parents[2] / "config" / "fixsafe.service"


def is_restarted(status):
    [final] = re.findall(r"(?m)^RestartPreventExitStatus=(.*)", UNIT.read_text())
    return status != 0 and str(status) not in final.split()


def test_a_hangup_or_a_log_rotators_signal_ends_nothing(site):
    site.start_sim()
    site.start(ready=True)
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        site.gateway.send_signal(number)
        eventually(lambda name=number.name: name in site.log() or site.gateway.poll())
        assert site.gateway.poll() is None
    site.client().place("k", **RESTING)
    assert site.client().wait("k", "ack", PATIENCE).status == "open"
    assert site.stop(signal.SIGQUIT) == 0
    journal = site.run("log").stdout
    assert (journal.count("|35=A|"), journal.count("|35=5|")) == (2, 2)


def test_systemd_tries_again_after_a_busy_port_but_not_a_wrong_key(site):
    with socket.create_server(("127.0.0.1", site.api_port)):
        busy = site.run("run")
    assert "in use" in busy.stderr and is_restarted(busy.returncode)
    site.configure(hartbeat=5)
    assert not is_restarted(site.run("run").returncode)


def test_systemd_tries_again_while_the_store_cannot_be_written(site):
    site.start()
    site.stop()
    no_room = 2 * mmap.PAGESIZE, resource.RLIM_INFINITY
    gateway = site.spawn(
        "run",
        output="full.log",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, no_room),
    )
    assert is_restarted(gateway.wait(PATIENCE)) and "cannot write" in site.read("full.log")


@pytest.fixture
def stocked(site):
    site.start()
    site.client().place_many([RESTING | {"key": f"k{n}"} for n in range(1000)])
    return site.folder / "data" / "data.mdb"


@pytest.mark.parametrize("command", ["run", "order list", "log", "store export", "replay data"])
def test_a_page_on_which_lmdb_aborts_gives_an_error(site, stocked, command):
    site.stop()
    data = bytearray(stocked.read_bytes())
    for page in range(2 * mmap.PAGESIZE, len(data), mmap.PAGESIZE):
        if data[page + 10 : page + 12] == b"\x01\x00":  # a branch page, which now has no keys
            data[page + 12 : page + 14] = b"\x10\x00"
    stocked.write_bytes(data)
    done = site.run(*command.split())
    assert done.returncode == 1 and "`fixsafe store verify`" in done.stderr.splitlines()[-1]
    assert "is damaged" in site.run("store", "verify").stdout


def test_a_store_that_is_cut_short_under_the_gateway_gives_an_error(site, stocked):
    os.truncate(stocked, 0)
    with suppress(fixsafe.Unavailable):
        site.client(retry_for=0).story("k1")
    assert site.gateway.wait(PATIENCE) == 1
    assert re.search(r"(?m)^Error: .*SIGBUS.*`fixsafe store verify`", site.log())
