"""Each measurement by its name. It returns its figures by kind, such as "rate" or "median"."""

import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tools import launch
from tools.bench import floors, slow_disk, standby
from tools.bench.site import RESETS, fresh_site
from tools.bench.workloads import BATCH

IN_FLIGHT = 256


@dataclass(frozen=True)
class Sizes:
    folder: Path
    many: int
    replaces: int
    slow_in_flight: int

    @property
    def few(self):
        """For runs that sync for each order."""
        return max(self.many // 20, 10)


def peer(site, count, in_flight, mode):
    return site.measure("peer", site.folder, site.venue_port, count, in_flight, mode)


def in_process(site, count, in_flight, keys="counter", until="ack"):
    return site.measure("workloads", "in_process", site.config, count, in_flight, keys, until)


def neighbours(site, count, in_flight):
    with launch.acceptor() as (_, port):
        site.add_session("other", port)
        return site.measure("workloads", "neighbours", site.config, count, in_flight)


def over_http(site, count, in_flight, workload, probed=False):
    run = partial(site.measure, "workloads", workload, site.url, count, in_flight)
    with site.daemon():
        return slow_disk.with_health(site, run) if probed else run()


def over_fix(site, count, in_flight):
    port = site.add_client()
    with site.daemon():
        return site.measure("oms", port, count, in_flight)


def directly(site, count, in_flight):
    return site.measure("oms", site.venue_port, count, in_flight)


def hop(sizes):
    direct, through = (trade(sizes, run, sizes.few, 1) for run in (directly, over_fix))
    return through | {"direct": direct["median"], "added": through["median"] - direct["median"]}


def trade(sizes, run, count, *arguments, delay=None):
    with fresh_site(sizes.folder) as site:
        if delay is not None:
            slow_disk.delay_syncs(site, delay)
        result = run(site, count, *arguments)
        site.expect_orders(count)
    return result


def on_both_disks(sizes, *arguments):
    """The same run twice. The kinds of the second begin with "slow"."""
    plain, slow = (trade(sizes, *arguments, delay=delay) for delay in (0, slow_disk.DELAY_US))
    return plain | {f"slow {kind}": value for kind, value in slow.items()}


def with_standby(sizes, run, count, *arguments, delay=None):
    with fresh_site(sizes.folder, settings=RESETS) as site:
        result = standby.beside(site, partial(run, site, count, *arguments), count, delay)
        site.expect_orders(count)
    return result


def near_and_far(sizes):
    """The same run twice. The kinds of the second begin with "far"."""
    count = max(sizes.few // 5, 10)
    near, far = (with_standby(sizes, in_process, count, 1, delay=d) for d in (0, standby.DELAY))
    return near | {f"far {kind}": value for kind, value in far.items()}


def acceptor(sizes):
    with fresh_site(sizes.folder) as site:
        return {"rate": floors.acceptor_rate(site, sizes.many, IN_FLIGHT)}


def floor(sizes):
    with fresh_site(sizes.folder) as site:
        sync = floors.sync_microseconds(site)
        commits = site.measure("floors", site.folder, sizes.few)["median"]
    round_trip = trade(sizes, peer, sizes.few, 1, "unsynced")["median"]
    return {"sync": sync, "commits": commits, "peer": round_trip, "median": commits + round_trip}


def disk(sizes):
    half = max(sizes.many // 2, 1)
    with fresh_site(sizes.folder, "fill", settings=RESETS) as site:
        for keys in ("counter", "random"):
            in_process(site, half, IN_FLIGHT, keys, "done")
            site.expect_orders(half)
        return {"bytes": site.bytes_on_disk() / (2 * half)}


def replaces(sizes):
    with fresh_site(sizes.folder) as site:
        return over_http(site, sizes.replaces, 1, "replaces")


def start(sizes):
    with fresh_site(sizes.folder) as site:
        began = time.perf_counter()
        with site.daemon(until="/healthz") as daemon:
            seconds = time.perf_counter() - began
            site.await_ok(daemon, "/readyz")
            time.sleep(1)
            kibibytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(daemon.pid)]))
    return {"seconds": seconds, "megabytes": kibibytes * 1024 / 1e6}


MEASUREMENTS = {
    "quickfix": lambda s: trade(s, peer, s.many, IN_FLIGHT, "file"),
    "counter": lambda s: trade(s, in_process, s.many, IN_FLIGHT),
    "random": lambda s: trade(s, in_process, s.many, IN_FLIGHT, "random"),
    "batches": lambda s: trade(s, over_http, s.many, BATCH, "batches"),
    "fix": lambda s: trade(s, over_fix, s.many, IN_FLIGHT),
    "standby": lambda s: with_standby(s, in_process, s.many, IN_FLIGHT),
    "standby-batches": lambda s: with_standby(s, over_http, s.many, BATCH, "batches"),
    "quickfix-unsynced": lambda s: trade(s, peer, s.many, IN_FLIGHT, "unsynced"),
    "quickfix-synced": lambda s: trade(s, peer, s.few, IN_FLIGHT, "synced"),
    "acceptor": acceptor,
    "floor": floor,
    "one": lambda s: trade(s, in_process, s.few, 1),
    "http": lambda s: trade(s, over_http, s.few, 1, "plain_http"),
    "client": lambda s: trade(s, over_http, s.few, 1, "python_client"),
    "fix-one": hop,
    "standby-one": lambda s: with_standby(s, in_process, s.few, 1),
    "standby-far": near_and_far,
    "quickfix-one": lambda s: trade(s, peer, s.few, 1, "file"),
    "quickfix-synced-one": lambda s: trade(s, peer, s.few, 1, "synced"),
    "slow": lambda s: on_both_disks(s, in_process, s.many, s.slow_in_flight),
    "slow-batches": lambda s: on_both_disks(
        s, over_http, s.many, s.slow_in_flight, "batches", True
    ),
    "slow-http": lambda s: on_both_disks(s, over_http, max(s.few // 5, 10), 1, "plain_http", True),
    "slow-neighbour": lambda s: on_both_disks(s, neighbours, s.many, IN_FLIGHT),
    "disk": disk,
    "replaces": replaces,
    "start": start,
}
