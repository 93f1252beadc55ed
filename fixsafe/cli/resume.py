"""`fixsafe resume`."""

from pathlib import Path

import click

from fixsafe.cli._halting import switch
from fixsafe.cli._options import config_option, json_option


@click.command()
@click.option(
    "--accept-forgotten",
    is_flag=True,
    help="Go on although the venue has reported on orders that this store has forgotten.",
)
@config_option
@json_option
def resume(accept_forgotten: bool, config_path: Path, as_json: bool) -> None:
    """End a halt. Queued orders that are still within their max_age then leave.

    \b
    Example:
      fixsafe resume
    """
    switch(config_path, as_json, halted=False, accept_forgotten=accept_forgotten)
