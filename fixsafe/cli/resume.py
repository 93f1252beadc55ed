"""`fixsafe resume`."""

from pathlib import Path

import click

from fixsafe.cli._halting import switch
from fixsafe.cli._options import config_option, json_option


@click.command()
@config_option
@json_option
def resume(config_path: Path, as_json: bool) -> None:
    """End a halt. Queued orders that are still within their max_age then leave.

    \b
    Example:
      fixsafe resume
    """
    switch(config_path, as_json, halted=False)
