"""`fixsafe cancel-all`."""

from pathlib import Path

import click

from fixsafe.cli._options import config_option, connect, json_option, load
from fixsafe.cli._output import note, print_json


@click.command("cancel-all")
@click.option("--session", help="Only this session's orders.")
@click.option("--symbol", help="Only the orders in this symbol.")
@config_option
@json_option
def cancel_all(session: str | None, symbol: str | None, config_path: Path, as_json: bool) -> None:
    """Cancel every unfinished order, and print their keys.

    It does not stop new orders: run `fixsafe halt` first.

    \b
    Example:
      fixsafe cancel-all --symbol AAPL
    """
    with connect(load(config_path)) as client:
        keys = client.cancel_all(session=session, symbol=symbol)
    if as_json:
        print_json({"canceling": keys})
        return
    for key in keys:
        click.echo(key)
    note(f"Cancels asked for: {len(keys)}. `fixsafe order list` shows how they end.")
