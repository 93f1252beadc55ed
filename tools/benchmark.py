"""Measure throughput, the disk's sync time, start-up time and idle memory.

python tools/benchmark.py
"""

import asyncio
import os
import platform
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from fixsafe import Gateway

IN_FLIGHT = 256
PATIENCE = 30
IDLE_SECONDS = 1
SYNCS = 200
ORDER = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "187.25"}
CONFIG = """\
api.listen = "127.0.0.1:{api_port}"
[sessions.venue]
profile = "fix44"
host = "127.0.0.1"
port = {venue_port}
tls = false
sender_comp_id = "CLIENT"
target_comp_id = "VENUE"
"""


@contextmanager
def running(*command: str | Path, **options: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([sys.executable, *command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def fresh_site(parent: Path) -> Iterator[tuple[Path, int, subprocess.Popen[str]]]:
    """A configuration with no store yet, its API's port, and an acceptor of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        api_port = probe.getsockname()[1]
    with (
        TemporaryDirectory(prefix="fixsafe-benchmark-", dir=parent) as folder,
        running(Path(__file__).with_name("acceptor.py"), stdout=subprocess.PIPE) as acceptor,
    ):
        config = Path(folder, "fixsafe.toml")
        venue_port = int(acceptor.stdout.readline())
        config.write_text(CONFIG.format(api_port=api_port, venue_port=venue_port))
        yield config, api_port, acceptor


async def place_orders(config: Path, count: int) -> float:
    """The seconds from the first order until the last acknowledgement is on disk."""
    numbers = iter(range(count))

    async def trade(gateway: Gateway) -> None:
        for number in numbers:
            key = f"order-{number}"
            await gateway.place(key, **ORDER)
            order = await gateway.wait(key, until="ack")
            if order.status != "open":
                raise click.ClickException(f"{key} is {order.status}: {order.reason}")

    async with Gateway.open(config) as gateway:
        async with asyncio.timeout(PATIENCE):
            while (await gateway.sessions())[0].state != "ready":
                await asyncio.sleep(0.01)
        start = time.perf_counter()
        await asyncio.gather(*(trade(gateway) for _ in range(IN_FLIGHT)))
        return time.perf_counter() - start


def orders_per_second(parent: Path, count: int) -> float:
    with fresh_site(parent) as (config, _, acceptor):
        seconds = asyncio.run(place_orders(config, count))
        if (arrived := int(acceptor.stdout.readline())) != count:
            raise click.ClickException(f"the acceptor got {arrived} orders, not {count}")
    return count / seconds


def sync_microseconds(parent: Path) -> float:
    """The median time to overwrite one page and sync it."""
    times = []
    with (
        TemporaryDirectory(prefix="fixsafe-benchmark-", dir=parent) as folder,
        Path(folder, "page").open("wb", buffering=0) as file,
    ):
        for _ in range(SYNCS):
            page = os.urandom(4096)
            start = time.perf_counter()
            os.pwrite(file.fileno(), page, 0)
            os.fsync(file.fileno())
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def await_ok(port: int, path: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port)) as http:
            http.request("GET", path)
            if http.getresponse().status == 200:
                return
        time.sleep(0.005)
    raise click.ClickException(f"`fixsafe run` did not answer {path} within {PATIENCE} s")


def start_and_idle(parent: Path) -> tuple[float, float]:
    """The seconds until `fixsafe run` answers, and its resident MB once logged on and idle."""
    with fresh_site(parent) as (config, port, _):
        start = time.perf_counter()
        with running("-m", "fixsafe", "run", config, stderr=subprocess.DEVNULL) as daemon:
            await_ok(port, "/healthz")
            seconds = time.perf_counter() - start
            await_ok(port, "/readyz")
            time.sleep(IDLE_SECONDS)
            kibibytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(daemon.pid)]))
    return seconds, kibibytes * 1024 / 1e6


def report(name: str, samples: list[float], form: str, target: str = "") -> None:
    median, low, high = (format(pick(samples), form) for pick in (statistics.median, min, max))
    click.echo(f"{name:<32}{median:>8}{f'{low} to {high}':>20}  {target}".rstrip())


@click.command(help=__doc__)
@click.option("--orders", type=click.IntRange(1), default=50_000, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True)
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, writable=True, path_type=Path),
    default=".",
    help="A folder on the disk to measure; by default this one, as /tmp may be in memory.",
)
def main(orders: int, runs: int, folder: Path) -> None:
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    click.echo(f"{machine}, Python {platform.python_version()}")
    click.echo(f"{runs} runs of {orders:,} orders, {IN_FLIGHT} in flight\n")
    click.echo(f"{'':<32}{'median':>8}{'range':>20}  target")
    rates = [orders_per_second(folder, orders) for _ in range(runs)]
    report("acknowledged, durable orders/s", rates, ",.0f", "10,000 or more")
    report("disk sync, microseconds", [sync_microseconds(folder) for _ in range(runs)], ",.0f")
    starts = [start_and_idle(folder) for _ in range(runs)]
    report("start to /healthz, seconds", [seconds for seconds, _ in starts], ".2f", "1 or less")
    report("idle memory, MB", [megabytes for _, megabytes in starts], ".0f", "under 100")


if __name__ == "__main__":
    main()
