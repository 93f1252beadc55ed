"""`fixsafe run`."""

import signal
from pathlib import Path

import click

from fixsafe.cli._options import config_argument, config_option, load
from fixsafe.cli._output import fail
from fixsafe.errors import AddressUnavailable, StoreBusy, StoreUnwritable


@click.command()
@config_argument
@config_option
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="With json, each line of the log is one object.",
)
def run(given_path: Path | None, config_path: Path, log_format: str) -> None:
    """Run the gateway with its HTTP API and console.

    It logs to stderr. SIGTERM or Ctrl-C logs out and exits with 0; orders stay at the venue.
    SIGHUP is ignored.

    \b
    Example:
      fixsafe run fixsafe.toml
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the start takes a while
    from fixsafe.cli._daemon import run_daemon

    try:
        run_daemon(load(config_path, given_path), as_json=log_format == "json")
    except (AddressUnavailable, StoreBusy, StoreUnwritable) as error:
        fail(error, 1)  # it may pass, and after status 2 systemd would not try again
