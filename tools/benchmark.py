"""Runs fixsafe and QuickFIX side by side, interleaved, against one acknowledging acceptor.

Name measurements to run only those. A ratio is shown if both of its sides were measured:

python -m tools.benchmark counter quickfix --runs 1
"""

import os
import platform
import statistics
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import click

from tools.bench.measurements import IN_FLIGHT, MEASUREMENTS, Sizes
from tools.bench.slow_disk import DELAY_US
from tools.bench.standby import DELAY


class Row(NamedTuple):
    title: str
    figure: str  # a measurement's name, and one kind of its figures
    against: tuple[str, str] | None = None  # another figure, and what to call it
    form: str = ",.0f"


def on_both_disks(title, name, kind):
    plain = f"{name}: {kind}"
    slow = Row("  with the delay", f"{name}: slow {kind}", (plain, "the row above"))
    return [Row(title, plain), slow]


def tables(sizes):
    peer, floor = ("quickfix: rate", "QuickFIX with its FileStore"), ("floor: median", "the floor")
    deep, last = f"{sizes.slow_in_flight:,} in flight", f"Replace {sizes.replaces:,}"
    return {
        f"Acknowledged orders a second, {IN_FLIGHT} in flight": [
            Row("QuickFIX with its FileStore", "quickfix: rate"),
            Row("Gateway.open, counter keys", "counter: rate", peer),
            Row("Gateway.open, random keys", "random: rate", peer),
            Row("HTTP, batches of 1,000", "batches: rate", peer),
            Row("A FIX client", "fix: rate", ("counter: rate", "Gateway.open")),
            Row("QuickFIX, unsynced: in memory, one message", "quickfix-unsynced: rate"),
            Row("QuickFIX, synced for each message", "quickfix-synced: rate"),
            Row("The acceptor alone", "acceptor: rate"),
        ],
        "Round trip in microseconds, one in flight": [
            Row("The disk's own sync", "floor: sync"),
            Row("Two LMDB commits", "floor: commits"),
            Row("QuickFIX, unsynced", "floor: peer"),
            Row("The floor, which is the sum of those two", "floor: median"),
            Row("Gateway.open: median", "one: median", floor),
            Row("Gateway.open: p99", "one: p99"),
            Row("HTTP, PUT with wait=ack: median", "http: median", floor),
            Row("HTTP, PUT with wait=ack: p99", "http: p99"),
            Row("Client, place then wait: median", "client: median", floor),
            Row("Client, place then wait: p99", "client: p99"),
            Row("A FIX client, straight to the acceptor: median", "fix-one: direct"),
            Row("  through fixsafe: median", "fix-one: median"),
            Row("  through fixsafe: p99", "fix-one: p99"),
            Row("  what the hop adds", "fix-one: added"),
            Row("QuickFIX with its FileStore", "quickfix-one: median"),
            Row("QuickFIX, synced for each message", "quickfix-synced-one: median"),
        ],
        f"With each sync delayed by {DELAY_US / 1000:g} ms; times in microseconds": [
            *on_both_disks(f"Gateway.open, {deep}: orders/s", "slow", "rate"),
            *on_both_disks(f"HTTP batches, {deep}: orders/s", "slow-batches", "rate"),
            *on_both_disks("/healthz meanwhile: median", "slow-batches", "healthz median"),
            *on_both_disks("/healthz meanwhile: p99", "slow-batches", "healthz p99"),
            *on_both_disks("HTTP, one in flight: orders/s", "slow-http", "rate"),
            *on_both_disks("/healthz meanwhile: median", "slow-http", "healthz median"),
            *on_both_disks("/healthz meanwhile: p99", "slow-http", "healthz p99"),
            *on_both_disks(
                f"A session beside one with {IN_FLIGHT}: round trip", "slow-neighbour", "median"
            ),
        ],
        "With PostgreSQL and a standby on this machine; times in microseconds": [
            Row(
                f"Gateway.open, {IN_FLIGHT} in flight: orders/s",
                "standby: rate",
                ("counter: rate", "one gateway"),
            ),
            Row(
                "HTTP, batches of 1,000: orders/s",
                "standby-batches: rate",
                ("batches: rate", "one gateway"),
            ),
            Row(
                "Gateway.open, one in flight: median",
                "standby-one: median",
                ("one: median", "one gateway"),
            ),
            Row("  through a proxy to PostgreSQL", "standby-far: median"),
            Row(f"  through one that waits {DELAY * 1000:g} ms", "standby-far: far median"),
            Row("  its wait, as measured", "standby-far: far delay"),
            Row("  commits for each order", "standby-far: far commits", form=".2f"),
            Row(
                "  round trips for each order",
                "standby-far: far trips",
                ("standby-far: far commits", "its commits"),
                ".2f",
            ),
        ],
        "Replaces of one order, by HTTP with wait=ack": [
            Row("The first: microseconds", "replaces: first"),
            Row(f"{last}: microseconds", "replaces: last", ("replaces: first", "the first")),
            Row("The first: bytes of the reply", "replaces: first bytes"),
            Row(f"{last}: bytes", "replaces: last bytes", ("replaces: first bytes", "the first")),
        ],
        "Size": [
            Row("Bytes on disk for a filled order", "disk: bytes"),
            Row("Seconds from the daemon's start to /healthz", "start: seconds", form=".2f"),
            Row("MB of its memory when idle", "start: megabytes"),
        ],
    }


def spread(samples, form):
    median, low, high = (format(pick(samples), form) for pick in (statistics.median, min, max))
    return f"{median} ({low} to {high})" if len(samples) > 1 else median


def line(row, samples):
    text = f"  {row.title:<48}{spread(samples[row.figure], row.form):<32}"
    if row.against and row.against[0] in samples:
        pairs = zip(samples[row.figure], samples[row.against[0]], strict=True)
        text += f"{spread([one / other for one, other in pairs], '.2f')} times {row.against[1]}"
    return text.rstrip()


@click.command(help=__doc__, epilog=f"\b\nMeasurements:\n{chr(10).join(MEASUREMENTS)}")
@click.argument(
    "names", nargs=-1, type=click.Choice(list(MEASUREMENTS)), metavar="[MEASUREMENT]..."
)
@click.option("--orders", type=click.IntRange(1), default=50_000, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True)
@click.option("--replaces", type=click.IntRange(1), default=5000, show_default=True)
@click.option("--slow-in-flight", type=click.IntRange(1, 20_000), default=2000, show_default=True)
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, writable=True, path_type=Path),
    default=".",
    help="A folder on the disk to measure; by default this one, as /tmp may be in memory.",
)
def main(names, orders, runs, replaces, slow_in_flight, folder):
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    click.echo(f"{machine}, Python {platform.python_version()}")
    click.echo(f"The median of {runs} runs of {orders:,} orders, and their range\n")
    sizes, samples = Sizes(folder, orders, replaces, slow_in_flight), defaultdict(list)
    for _ in range(runs):
        for name in dict.fromkeys(names or MEASUREMENTS):
            for kind, value in MEASUREMENTS[name](sizes).items():
                samples[f"{name}: {kind}"].append(value)
    for heading, rows in tables(sizes).items():
        if lines := [line(row, samples) for row in rows if row.figure in samples]:
            click.echo("\n".join([heading, *lines]))


if __name__ == "__main__":
    main()
