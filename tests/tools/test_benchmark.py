import re
import subprocess

import click
import pytest

from tests.network import linux_only
from tools.bench import slow_disk
from tools.bench.measurements import Sizes, in_process, with_standby
from tools.bench.site import fresh_site
from tools.benchmark import tables
from tools.launch import ROOT, Site, module


def benchmark(folder, *names):
    options = ["--orders", 300, "--replaces", 30, "--runs", 1, "--folder", folder]
    command = module("tools.benchmark", *names, *options)
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert list(folder.iterdir()) == []
    return [line for line in done.stdout.splitlines() if line.startswith("  ")]


@pytest.mark.timeout(600)
def test_every_row_gets_its_figure_and_its_ratio(tmp_path):
    rows = [row for table in tables(Sizes(tmp_path, 300, 30, 2000)).values() for row in table]
    for row, line in zip(rows, benchmark(tmp_path), strict=True):
        ratio = rf" +[\d.]+ times {row.against[1]}" if row.against else ""
        assert re.fullmatch(rf"  {re.escape(row.title)} +[\d,.]*[1-9][\d,.]*{ratio}", line)


def test_one_measurement_can_be_picked(tmp_path):
    [line] = benchmark(tmp_path, "counter")
    assert re.fullmatch(r"  Gateway.open, counter keys +[\d,]+", line)


@linux_only
def test_the_floods_command_times_cancels():
    command = module("tools.floods", "handshakes", "orders-elsewhere", "--seconds", 0.2)
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(re.findall(r"^[a-z-]+(?: +\d+\.\d){4} +\d+$", done.stdout, re.MULTILINE)) == 2


def test_a_commit_costs_one_round_trip_to_postgresql(tmp_path):
    """A second one would double the count. The rest is for the lease, renewed once a second."""
    result = with_standby(Sizes(tmp_path, 0, 0, 0), in_process, 200, 1, delay=0)
    seconds = result["ended"] - result["began"]
    assert 2 <= result["trips"] <= result["commits"] + (seconds + 10) / 200


def test_the_slow_disk_delays_both_syncs_of_a_commit(tmp_path):
    with fresh_site(tmp_path) as site:
        slow_disk.delay_syncs(site, 30_000)
        assert site.measure("floors", site.folder, 1)["median"] >= 4 * 30_000


def test_a_gateway_that_cannot_start_says_why(tmp_path):
    site = Site(tmp_path, 9878, settings="colour = 1")
    with pytest.raises(click.ClickException, match="colour"), site.daemon():
        pass
