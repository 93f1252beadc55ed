"""Measure what a dead or slow watcher costs an order, in the gateway's CPU time.

python -m tools.benchmark_watchers

Each case is the load of tools/benchmark.py on a gateway that serves its API. One order in a
hundred also writes a line to the log, and each run begins with an alert, so every watcher has work.
"""

import asyncio
import logging
import os
import socket
import statistics
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from fixsafe import Gateway
from fixsafe.api.server import serve
from fixsafe.cli._log import BackgroundLog
from fixsafe.config.loading import load_config
from fixsafe.config.secrets import read_token
from tools.bench.measurements import IN_FLIGHT
from tools.bench.site import ORDER, fresh_site
from tools.bench.workloads import await_ready

CASES = ("none", "webhook", "command", "event reader", "scraper", "log")
STALLED_REQUESTS = {"event reader": ("/v1/events", 1), "scraper": ("/metrics", 5)}

log = logging.getLogger("fixsafe")


def log_to(descriptor: int, stack: ExitStack) -> None:
    handler = BackgroundLog(descriptor)
    log.addHandler(handler)
    stack.callback(log.removeHandler, handler)


def full_pipe(stack: ExitStack) -> int:
    reading, writing = os.pipe()
    stack.callback(os.close, reading)
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b"x" * 4096)
    os.set_blocking(writing, True)
    return writing


def alerts_table(case: str, stack: ExitStack) -> str:
    if case == "webhook":
        deaf = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        return f'[alerts]\nwebhook = "http://127.0.0.1:{deaf.getsockname()[1]}/"\n'
    return '[alerts]\ncommand = ["sleep", "600"]\n' if case == "command" else ""


def stall(case: str, port: int, token: str, stack: ExitStack) -> None:
    """Ask, and never read the answer."""
    path, count = STALLED_REQUESTS.get(case, ("", 0))
    for _ in range(count):
        reader = stack.enter_context(socket.socket())
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        reader.connect(("127.0.0.1", port))
        head = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n"
        reader.sendall(head.encode())


async def run(case: str, path: Path, count: int, stack: ExitStack) -> tuple[float, float]:
    """Microseconds per order: of this process's CPU, and by the clock."""
    numbers = iter(range(count))

    async def trade(gateway: Gateway) -> None:
        for number in numbers:
            await gateway.place(f"order-{number}", **ORDER)
            if (order := await gateway.wait(f"order-{number}", until="ack")).status != "open":
                raise click.ClickException(f"{order.key} is {order.status}: {order.reason}")
            if number % 100 == 0:
                log.warning("order %s is open", order.key)

    config = load_config(path)
    async with serve(config) as served:
        gateway = served.gateway
        await await_ready(gateway)
        cpu, clock = time.process_time(), time.perf_counter()
        stall(case, config.api.port, read_token(config), stack)
        await gateway.halt("to raise an alert")
        await gateway.resume()
        await asyncio.gather(*(trade(gateway) for _ in range(IN_FLIGHT)))
        cpu, clock = time.process_time() - cpu, time.perf_counter() - clock
    return cpu / count * 1e6, clock / count * 1e6


def measure(case: str, folder: Path, count: int) -> tuple[float, float]:
    with ExitStack() as stack:
        site = stack.enter_context(fresh_site(folder, settings=alerts_table(case, stack)))
        log_to(full_pipe(stack) if case == "log" else os.open(os.devnull, os.O_WRONLY), stack)
        return asyncio.run(run(case, site.config, count, stack))


@click.command(help=__doc__)
@click.option("--orders", type=click.IntRange(1), default=20_000, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True)
@click.option("--folder", type=click.Path(exists=True, path_type=Path), default=".")
def main(orders: int, runs: int, folder: Path) -> None:
    # The cases take turns, so that a change in the machine's load falls on all alike.
    rounds = [{case: measure(case, folder, orders) for case in CASES} for _ in range(runs)]
    click.echo(f"Microseconds per order; {runs} runs of {orders:,}, {IN_FLIGHT} in flight\n")
    click.echo(f"{'stalled watcher':<16}{'CPU, median':>12}{'range':>14}{'clock, median':>16}")
    for case in CASES:
        cpu, clock = zip(*(results[case] for results in rounds), strict=True)
        spread = f"{min(cpu):.0f} to {max(cpu):.0f}"
        middle = statistics.median
        click.echo(f"{case:<16}{middle(cpu):>12.0f}{spread:>14}{middle(clock):>16.0f}")


if __name__ == "__main__":
    main()
