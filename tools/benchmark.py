"""Runs fixsafe and QuickFIX side by side, interleaved, against one acknowledging acceptor.

python -m tools.benchmark
"""

import os
import platform
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import click

from tools.bench import floors
from tools.bench.site import fresh_site, measure

IN_FLIGHT = 256


def peer(site, count, in_flight, mode):
    return measure("tools.bench.peer", site.folder, site.venue_port, count, in_flight, mode)


def ours(site, count, in_flight, keys):
    return measure("tools.bench.workloads", "in_process", site.config, count, in_flight, keys)


def over_http(site, count, workload):
    with site.daemon():
        site.await_ok("/readyz")
        return measure("tools.bench.workloads", workload, site.config, count)


def start_and_idle(site):
    began = time.perf_counter()
    with site.daemon() as daemon:
        seconds = time.perf_counter() - began
        site.await_ok("/readyz")
        time.sleep(1)
        kibibytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(daemon.pid)]))
    return seconds, kibibytes * 1024 / 1e6


def one_round(folder, many):
    few = max(many // 20, 10)
    figures = {}
    for name, run, count, *arguments in (
        ("unsynced", peer, many, IN_FLIGHT, "unsynced"),
        ("counter", ours, many, IN_FLIGHT, "counter"),
        ("random", ours, many, IN_FLIGHT, "random"),
        ("batches", over_http, many, "batches"),
        ("synced", peer, few, IN_FLIGHT, "synced"),
        ("synced one", peer, few, 1, "synced"),
        ("one", ours, few, 1, "counter"),
        ("unsynced one", peer, few, 1, "unsynced"),
        ("http", over_http, few, "plain_http"),
        ("client", over_http, few, "python_client"),
    ):
        with fresh_site(folder) as site:
            result = run(site, count, *arguments)
            site.expect_orders(count)
        figures |= {(name, kind): value for kind, value in result.items()}
    with fresh_site(folder) as site:
        figures["sync"] = floors.sync_microseconds(site)
        figures["acceptor"] = floors.acceptor_rate(site, many, IN_FLIGHT)
    with fresh_site(folder) as site:
        figures["start"], figures["memory"] = start_and_idle(site)
    return figures


def spread(samples, form):
    median, low, high = (format(pick(samples), form) for pick in (statistics.median, min, max))
    return f"{median} ({low} to {high})"


def report(samples):
    def row(title, figure, baseline=None, form=",.0f"):
        line = f"  {title:<44}{spread(samples[figure], form):<30}"
        if baseline:
            pairs = zip(samples[figure], samples[baseline], strict=True)
            ratios = spread([one / other for one, other in pairs], ".2f")
            line += f"{ratios} times {baseline[0].split()[0]}"
        click.echo(line.rstrip())

    click.echo(f"Acknowledged orders a second, {IN_FLIGHT} in flight")
    row("QuickFIX, unsynced", ("unsynced", "rate"))
    row("QuickFIX, synced", ("synced", "rate"))
    row("Gateway.open, counter keys", ("counter", "rate"), ("unsynced", "rate"))
    row("Gateway.open, random keys", ("random", "rate"), ("unsynced", "rate"))
    row("HTTP, batches of 1,000", ("batches", "rate"), ("unsynced", "rate"))
    row("The acceptor alone", "acceptor")
    click.echo("Round trip in microseconds, one in flight")
    row("QuickFIX, unsynced: median", ("unsynced one", "median"))
    row("QuickFIX, synced: median", ("synced one", "median"))
    row("Gateway.open: median", ("one", "median"), ("synced one", "median"))
    row("Gateway.open: p99", ("one", "p99"))
    for title, name in (("HTTP, PUT with wait=ack", "http"), ("Client, place then wait", "client")):
        row(f"{title}: median", (name, "median"))
        row(f"{title}: p99", (name, "p99"))
    row("The disk's own sync", "sync")
    click.echo("The daemon")
    row("Seconds from its start to /healthz", "start", form=".2f")
    row("MB of memory when idle", "memory")


@click.command(help=__doc__)
@click.option("--orders", type=click.IntRange(1), default=50_000, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True)
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, writable=True, path_type=Path),
    default=".",
    help="A folder on the disk to measure; by default this one, as /tmp may be in memory.",
)
def main(orders, runs, folder):
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    click.echo(f"{machine}, Python {platform.python_version()}")
    click.echo(f"The median of {runs} runs of {orders:,} orders, and their range\n")
    samples = defaultdict(list)
    for _ in range(runs):
        for name, value in one_round(folder, orders).items():
            samples[name].append(value)
    report(samples)


if __name__ == "__main__":
    main()
