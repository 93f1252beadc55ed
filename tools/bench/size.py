"""What ten times the history costs, and whether memory stays flat over time."""

import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack

from fixsafe import Client
from tools.bench.measurements import IN_FLIGHT, in_process
from tools.bench.site import ORDER, RESETS, fresh_site, own_megabytes
from tools.launch import module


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
