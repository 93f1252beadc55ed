"""`fixsafe positions`."""

from pathlib import Path

import click

from fixsafe.cli._options import config_option, json_option, load, read_store
from fixsafe.cli._output import print_json, print_table


@click.command()
@config_option
@json_option
def positions(config_path: Path, as_json: bool) -> None:
    """Show the net filled quantity, and the quantity in doubt.

    It reads the store, so it also works while the gateway is down.

    \b
    Example:
      fixsafe positions
    """
    from fixsafe.cli._story import describe_instrument

    with read_store(load(config_path)) as reader:
        held = reader.positions()
    if as_json:
        print_json({"positions": held})
        return
    print_table(
        ("SESSION", "ACCOUNT", "SYMBOL", "NET", "BUYS IN DOUBT", "SELLS IN DOUBT", "INSTRUMENT"),
        (
            (
                position.session,
                position.account,
                position.symbol,
                position.net_qty,
                position.in_doubt_buy_qty,
                position.in_doubt_sell_qty,
                describe_instrument(position.instrument),
            )
            for position in held
        ),
    )
