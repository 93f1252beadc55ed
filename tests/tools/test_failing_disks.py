"""A commit that fails in the kernel: nothing of its turn is sent or acknowledged."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import fixsafe
from tests import installed
from tests.end_to_end.venues import RESTING, LiveVenue
from tests.installed import PATIENCE, Installation, eventually

BULKY = RESTING | {"tags": [[20_000 + number, "x" * 1000] for number in range(20)]}

# On a signal, it swaps the descriptor that LMDB writes its meta pages through for a full device.
META_FAILS = """
import fcntl, os, signal, fixsafe.cli

def swap(*_):
    for number in os.listdir("/proc/self/fd"):
        is_store = os.path.realpath(f"/proc/self/fd/{number}").endswith("data.mdb")
        if is_store and fcntl.fcntl(int(number), fcntl.F_GETFL) & os.O_DSYNC:
            os.dup2(os.open("/dev/full", os.O_WRONLY), int(number))

signal.signal(signal.SIGUSR1, swap)
fixsafe.cli.main()
"""


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path, recovery={"ack_timeout": 600}) as site:
        yield site


@pytest.fixture
def venue(site):
    """It answers no order, so that the commit that fails is always a new order's."""
    with LiveVenue(site.venue_port) as venue:
        venue.faults.arm("no-reply", every=1)
        yield venue


@pytest.fixture
def small_disk(site):
    data = site.folder / "data"
    data.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", data]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs is not allowed here")
    yield data
    subprocess.run(["umount", "--lazy", data], check=True)


def start_through(site, script):
    launcher = site.folder / "launcher"
    launcher.write_text(script)
    launcher.chmod(0o700)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(installed, "COMMAND", launcher)
        site.start(ready=True)


def fill_up(disk):
    with suppress(OSError), (disk / "ballast").open("wb") as ballast:
        ballast.write(bytes(shutil.disk_usage(disk).total))
    assert shutil.disk_usage(disk).free == 0


def place_until_it_fails(site, venue, before_the_fourth=lambda: None):
    """Returns the keys that were acknowledged."""
    client, keys = site.client(retry_for=0), []
    with pytest.raises(fixsafe.Unavailable):
        for number in range(200):
            if number == 3:
                before_the_fourth()
            keys.append(client.place(f"k{number}", **BULKY).key)
            eventually(lambda: len(venue.orders) == len(keys))
    return keys


def check_the_end_and_the_restart(site, venue, keys, cause, mend=lambda: None):
    assert site.gateway.wait(PATIENCE) == 1
    assert "cannot write to the store" in site.log() and cause in site.log()
    assert "Traceback" not in site.log()
    [stored] = json.loads(site.run("session", "list", "--json").stdout)["sessions"]
    assert stored["next_out"] == len(venue.received) + 1

    mend()
    venue.faults.clear()
    site.start(ready=True)
    client = site.client()
    assert [order.key for order in client.orders()] == keys != []
    assert len(venue.got("D")) == len(keys)
    failed = f"k{len(keys)}"
    assert client.place(failed, **BULKY).created
    for key in [*keys, failed]:
        assert client.wait(key, "ack", PATIENCE).status == "open"
    assert len(venue.orders) == len(keys) + 1


def test_a_sync_fails_once(site, venue):
    """A second try would succeed, and prove nothing: the kernel may have dropped the pages."""
    strace = "strace -D -f -o trace -e trace=fdatasync -e inject=fdatasync:error=EIO:when=40"
    start_through(site, f'#!/bin/sh\nexec {strace} "{installed.COMMAND}" "$@"')
    keys = place_until_it_fails(site, venue)
    check_the_end_and_the_restart(site, venue, keys, "Input/output error")


def test_the_meta_page_cannot_be_written(site, venue):
    start_through(site, f"#!{sys.executable}{META_FAILS}")
    keys = place_until_it_fails(site, venue, lambda: site.gateway.send_signal(signal.SIGUSR1))
    check_the_end_and_the_restart(site, venue, keys, "No space left")


def test_the_disk_fills(small_disk, site, venue):
    site.start(ready=True)
    keys = place_until_it_fails(site, venue, lambda: fill_up(small_disk))
    mend = (small_disk / "ballast").unlink
    check_the_end_and_the_restart(site, venue, keys, "No space left", mend)


def test_a_first_start_on_a_full_disk_names_the_cause(small_disk, site, venue):
    fill_up(small_disk)
    done = site.run("run")
    assert done.returncode in (1, 2) and "No space left" in done.stderr
    assert venue.received == []
    (small_disk / "ballast").unlink()
    site.start(ready=True)
