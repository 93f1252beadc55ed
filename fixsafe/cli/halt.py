"""`fixsafe halt`."""

from pathlib import Path

import click

from fixsafe.cli._halting import switch
from fixsafe.cli._options import config_option, json_option


@click.command()
@click.option("--reason", help="Why. It is journaled, and given to callers who are refused.")
@config_option
@json_option
def halt(reason: str | None, config_path: Path, as_json: bool) -> None:
    """Stop all new orders, replaces and resends, until `fixsafe resume`.

    Cancels still work, and working orders stay: `fixsafe cancel-all` ends them. The halt outlasts
    a restart, and can be set while the gateway is down.

    \b
    Example:
      fixsafe halt --reason "Bad prices"
    """
    switch(config_path, as_json, halted=True, reason=reason)
