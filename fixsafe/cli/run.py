"""`fixsafe run`."""

from pathlib import Path

import click

from fixsafe.cli._options import config_argument, config_option, load


@click.command()
@config_argument
@config_option
def run(given_path: Path | None, config_path: Path) -> None:
    """Run the gateway and its HTTP API.

    It logs to stderr. SIGTERM or Ctrl-C logs out and exits with 0; orders stay at the venue.

    \b
    Example:
      fixsafe run fixsafe.toml
    """
    from fixsafe.cli._daemon import run_daemon

    run_daemon(load(config_path, given_path))
