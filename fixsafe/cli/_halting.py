"""The kill switch, through the gateway or, while that is down, in its store."""

from pathlib import Path

import click

from fixsafe.cli._options import connect, load
from fixsafe.cli._output import print_json, show
from fixsafe.errors import StoreBusy


def switch(
    config_path: Path,
    as_json: bool,
    halted: bool,
    reason: str | None = None,
    accept_forgotten: bool = False,
) -> None:
    from fixsafe.gateway import offline

    config = load(config_path)
    try:
        state = offline.halt(config, reason) if halted else offline.resume(config, accept_forgotten)
    except StoreBusy:
        with connect(config) as client:
            state = (
                client.halt(reason) if halted else client.resume(accept_forgotten=accept_forgotten)
            )
    if as_json:
        print_json(state)
    elif state.halted:
        click.echo(f"Halted since {show(state.since)}: {show(state.reason)}")
    else:
        click.echo("Not halted.")
