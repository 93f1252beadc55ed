"""A new gateway's folder beside the acceptor, and what is measured there."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.launch import Site, acceptor, module, running

ORDER = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "187.25"}
RESETS = "reset_on_logon = true"  # for a second logon: the acceptor starts each connection at 1


class BenchSite(Site):
    def __init__(self, folder, venue, venue_port, settings):
        super().__init__(folder, venue_port, settings=settings)
        self._venue = venue

    def measure(self, name, *arguments):
        """What a module of `tools.bench` prints last, as JSON."""
        command = module(f"tools.bench.{name}", *arguments)
        with running(command, env=self.environment, stdout=subprocess.PIPE) as process:
            output, _ = process.communicate()
        if process.returncode:
            sys.exit(f"tools.bench.{name} failed with status {process.returncode}")
        return json.loads(output.splitlines()[-1])

    def expect_orders(self, count):
        """Call once the connection has ended."""
        if (arrived := int(self._venue.stdout.readline())) != count:
            sys.exit(f"the acceptor got {arrived} orders, not {count}")

    def bytes_on_disk(self):
        return sum(file.stat().st_blocks * 512 for file in (self.folder / "data").rglob("*"))


def scratch(parent):
    return TemporaryDirectory(prefix="fixsafe-benchmark-", dir=parent)


@contextmanager
def fresh_site(parent, *acceptor_options, settings=""):
    with scratch(parent) as folder, acceptor(*acceptor_options) as (venue, port):
        yield BenchSite(folder, venue, port, settings)


def own_megabytes(process):
    """Its memory without the store's map, which is the kernel's cache. Linux only."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


def percentiles(seconds):
    """In microseconds."""
    ranked = sorted(seconds) or [0]
    shares = {"median": 0.5, "p99": 0.99}
    return {name: ranked[int(len(ranked) * share)] * 1e6 for name, share in shares.items()}


def print_result(count, seconds, round_trips=()):
    """Call as the run ends."""
    ended = time.monotonic()  # the same clock in every process
    result = {"rate": count / seconds, "began": ended - seconds, "ended": ended}
    print(json.dumps(result | percentiles(round_trips)), flush=True)
