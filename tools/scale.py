"""Measures fixsafe at ten times the usual size. It needs Linux.

python -m tools.scale history
"""

import asyncio
from pathlib import Path

import click

from tools.bench import size, storms


@click.group(help=__doc__)
@click.option(
    "--folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default="."
)
@click.pass_context
def main(context, folder):
    context.obj = folder


@main.command()
@click.option("--orders", default=100_000, show_default=True, help="In the smaller store.")
@click.option("--runs", default=5, show_default=True)
@click.pass_obj
def history(folder, orders, runs):
    """Start-up, memory, throughput and `order list`, with ten times the stored orders."""
    size.history(folder, orders, runs)


@main.command()
@click.option("--orders", "sizes", default=[1000, 1_000_000], multiple=True, show_default=True)
@click.option("--runs", default=3, show_default=True)
@click.option("--lease", default=2.0, show_default=True)
@click.pass_obj
def takeover(folder, sizes, runs, lease):
    """How an empty node catches up, and how soon it takes orders once the leader is killed."""
    for stored in sizes:
        size.takeover(folder, stored, runs, lease)


@main.command()
@click.option("--minutes", default=20.0, show_default=True)
@click.option("--rate", default=500, show_default=True, help="Filled orders a second.")
@click.pass_obj
def soak(folder, minutes, rate):
    """The daemon's memory under a steady load."""
    size.soak(folder, minutes, rate)


@main.command()
@click.option("--orders", default=10_000, show_default=True, help="Working orders.")
@click.pass_obj
def recovery(folder, orders):
    """Heartbeats and cancels during a logon that brings ten fills for each order."""
    asyncio.run(storms.recovery(folder, orders, fills_each=10))


@main.command()
@click.option("--count", default=50, show_default=True)
@click.pass_obj
def sessions(folder, count):
    """Many sessions at once, with 200 orders each."""
    asyncio.run(storms.sessions(folder, count, each=200))


@main.command()
@click.pass_obj
def overload(folder):
    """More orders than a session will queue."""
    asyncio.run(storms.overload(folder))


if __name__ == "__main__":
    main()
