"""What ten times the history costs, and whether memory stays flat over time."""

import os
import pty
import re
import statistics
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress

from fixsafe import Client, Unavailable
from tools.bench import standby
from tools.bench.measurements import IN_FLIGHT, in_process
from tools.bench.site import ORDER, RESETS, fresh_site, own_megabytes
from tools.launch import PATIENCE, module
from tools.postgres import PostgresServer


def add_orders(site, count, keys):
    return in_process(site, count, IN_FLIGHT, keys)["rate"]


def one_run(site, count):
    began = time.perf_counter()
    with site.daemon(until="/healthz") as daemon:
        figures = {"seconds to /healthz": time.perf_counter() - began}
        site.await_ok(daemon, "/readyz")
        figures["MB of its own memory"] = own_megabytes(daemon)
    began = time.perf_counter()
    listing = module("fixsafe", "order", "list", "--config", site.config)
    subprocess.run(listing, env=site.environment, capture_output=True, check=True)
    figures["seconds for `order list`"] = time.perf_counter() - began
    for keys in ("counter", "random"):
        figures[f"filled orders/s, {keys} keys"] = add_orders(site, count, keys)
    return figures


def history(folder, small, runs):
    """Half of the stored keys are counters, and half are random."""
    with ExitStack() as stack:
        sizes = (small, 10 * small)
        sites = [stack.enter_context(fresh_site(folder, "fill", settings=RESETS)) for _ in sizes]
        for site, size in zip(sites, sizes, strict=True):
            for keys in ("counter", "random"):
                add_orders(site, size // 2, keys)
        per_order = sites[1].bytes_on_disk() / sizes[1]
        samples = defaultdict(lambda: ([], []))
        for _ in range(runs):
            for index, site in enumerate(sites):
                for name, value in one_run(site, small // 10).items():
                    samples[name][index].append(value)
    print(f"{'Stored orders':<34}{sizes[0]:>12,}{sizes[1]:>12,}")
    for name, both in samples.items():
        before, after = map(statistics.median, both)
        print(f"{name:<34}{before:>12,.2f}{after:>12,.2f}{after / before - 1:>+8.0%}")
    print(f"{per_order:,.0f} bytes on disk for each filled order")


@contextmanager
def terminal():
    """Its descriptor, and a list of all that was written to it."""
    ours, theirs = pty.openpty()
    shown = []

    def read():
        with suppress(OSError):  # the other side has closed
            while data := os.read(ours, 1 << 16):
                shown.append(data)

    reading = threading.Thread(target=read)
    reading.start()
    try:
        yield theirs, shown
    finally:
        os.close(theirs)
        reading.join()
        os.close(ours)


def catch_up(site, daemon):
    """The peak of its own memory, until it has the leader's journal."""
    peak = 0
    while not (info := site.cluster_info()).get("leader") or info["behind"]:
        peak = max(peak, own_megabytes(daemon))
        time.sleep(0.02)
    return max(peak, own_megabytes(daemon))


def seconds_to_take_over(leader, daemon, follower, key):
    with Client(leader.url, leader.token) as client:
        client.wait(client.place(f"{key}-before", **ORDER).key)  # so the lease is a fresh one
    began = time.perf_counter()
    daemon.kill()
    with Client(follower.url, follower.token, retry_for=0) as client:
        while time.perf_counter() < began + PATIENCE:
            with suppress(Unavailable):
                client.place(key, **ORDER)
                return time.perf_counter() - began
            time.sleep(0.01)
    raise follower.failure("did not take over")


def takeover(folder, stored, runs, lease):
    with ExitStack() as stack:
        server = stack.enter_context(PostgresServer())
        first = stack.enter_context(fresh_site(folder, "fill", settings=RESETS))
        for keys in ("counter", "random"):
            in_process(first, stored // 2, IN_FLIGHT, keys, "done")
        sites = [first, standby.second_node(first)]
        for site in sites:
            site.join_cluster(server.dsn(), first.token, lease)
        screen, shown = stack.enter_context(terminal())
        daemons = [stack.enter_context(first.daemon())]
        sites[1].environment["TERM"] = "xterm"
        began = time.perf_counter()
        daemons.append(stack.enter_context(sites[1].daemon(until="/healthz", stderr=screen)))
        peak = catch_up(sites[1], daemons[1])
        print(f"{stored:,} filled orders. An empty node catches up in", end=" ")
        print(f"{time.perf_counter() - began:.1f} s, in at most {peak:.0f} MB of its own memory")
        steps = set(re.findall(rb"Copying the cluster's journal[^\r\n]*?(\d+)%", b"".join(shown)))
        print(f"  Its terminal showed a progress bar at {len(steps)} different percentages")
        seconds = []
        for run in range(runs):
            seconds.append(seconds_to_take_over(sites[0], daemons[0], sites[1], f"takeover-{run}"))
            restarted = stack.enter_context(sites[0].daemon(until="/healthz"))
            sites, daemons = sites[::-1], [daemons[1], restarted]
            catch_up(sites[1], restarted)
        each = ", ".join(f"{one:.2f}" for one in seconds)
        print(f"  With a lease of {lease:g} s, the standby takes an order {each} s after kill -9")


def soak(folder, minutes, rate):
    with fresh_site(folder, "fill") as site, site.daemon() as daemon:
        began, placed, samples = time.monotonic(), 0, []
        with Client(site.url, site.token) as client:
            while (elapsed := time.monotonic() - began) < 60 * minutes:
                batch = [{"key": f"soak-{placed + n}", **ORDER} for n in range(rate // 10)]
                placed += sum(order.created for order in client.place_many(batch))
                if elapsed >= len(samples) * 6 * minutes:
                    samples.append(own_megabytes(daemon))
                time.sleep(max(0, began + placed / rate - time.monotonic()))
            client.wait(batch[-1]["key"])
            (position,) = client.positions()
        samples.append(own_megabytes(daemon))
    print(f"{placed:,} orders in {minutes:g} minutes, {position.net_qty / 100:,.0f} filled")
    print("MB of its own memory, at each tenth:", *(f"{sample:.0f}" for sample in samples))
