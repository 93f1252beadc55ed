"""`fixsafe positions`."""

from pathlib import Path
from typing import Any

import click

from fixsafe.cli._options import (
    FILE,
    Command,
    common_options,
    holding_options,
    in_store_or_gateway,
    instrument_options,
    load,
    read_store,
)
from fixsafe.cli._output import note, print_json, print_table, show, wants_json
from fixsafe.cli._story import describe_instrument
from fixsafe.cli._tables import conventions, table_options
from fixsafe.orders.model import Instrument
from fixsafe.orders.selection import parse_selection
from fixsafe.orders.views import Adjustment

_HEADINGS = "SESSION,ACCOUNT,SYMBOL,NET,BUYS IN DOUBT,SELLS IN DOUBT,AVG COST,FEES,INSTRUMENT"


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND [ARGS]...]")
@holding_options
@common_options
@click.pass_context
def positions(context: click.Context, /, **typed: str | None) -> None:
    """Show each position, with what is in doubt, its average cost and its fees; or change one.

    With --label, only that label's part of each. All of it also works while the gateway is down.

    \b
    Example:
      fixsafe positions
    """
    if command := context.invoked_subcommand:
        if click.ParameterSource.COMMANDLINE in map(
            context.get_parameter_source, ("config", "json", *typed)
        ):
            raise click.UsageError(f"Give the options after `{command}`.")
        return
    with read_store(load()) as reader:
        held = reader.positions(parse_selection(typed))
    if wants_json():
        print_json({"positions": held})
        return
    print_table(
        _HEADINGS.split(","),
        (
            (
                *(one.session, one.account, one.symbol, one.net_qty),
                *(one.in_doubt_buy_qty, one.in_doubt_sell_qty, one.avg_cost),
                ", ".join(f"{show(fee.amount)} {fee.currency or fee.kind}" for fee in one.fees)
                or None,
                describe_instrument(one.instrument),
            )
            for one in held
        ),
    )


def _adjustment_options(command: Command) -> Command:
    options = [
        click.argument("key"),
        click.option("--symbol", required=True, help="As orders write it."),
        click.option("--note", required=True, help="Why. It is journaled."),
        click.option("--session", metavar="NAME", help="Needed if there are several."),
        click.option("--account", help="The account, if not the session's."),
        click.option(
            "--default-account",
            "is_default_account",
            is_flag=True,
            help="Orders that name no account go to --account.",
        ),
        click.option("--suffix", help="The SymbolSfx (65), if orders have one."),
        click.option("--label", help="Change this label's part, and the total by as much."),
        instrument_options,
        common_options,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@positions.command("set")
@click.option(
    "--qty", "set", required=True, metavar="NUMBER", help="The position; short is negative."
)
@click.option("--price", metavar="NUMBER", help="Its average cost.")
@_adjustment_options
def set_position(**fields: Any) -> None:
    """Set a position, once, under a KEY that you choose.

    The same KEY changes nothing a second time, so the command is safe to repeat.

    \b
    Example:
      fixsafe positions set split-1 --symbol AAPL --qty 400 --price 46.80 --note "Split, 4 for 1"
    """
    _adjust_one(fields)


@positions.command()
@click.option("--qty", required=True, metavar="NUMBER", help="What to add; a sale is negative.")
@click.option("--price", metavar="NUMBER", help="The price at which that traded.")
@_adjustment_options
def adjust(**fields: Any) -> None:
    """Add to a position, once, under a KEY that you choose.

    The same KEY changes nothing a second time, so the command is safe to repeat.

    \b
    Example:
      fixsafe positions adjust phone-1 --symbol AAPL --qty -50 --price 187.25 --note "Sold by phone"
    """
    _adjust_one(fields)


@positions.command("import")
@click.argument("file", type=FILE)
@click.option("--session", metavar="NAME", help="For rows that name none, if there are several.")
@click.option("--account", help="For rows that name none, if not the session's.")
@table_options
@common_options
def import_holdings(file: Path, session: str | None, account: str | None, **reading: Any) -> None:
    """Set every position that a holdings file (CSV or xlsx) lists, or else none.

    Importing the file again changes nothing.

    \b
    Example:
      fixsafe positions import holdings.csv
    """
    from fixsafe.books.holdings import read_holdings
    from fixsafe.books.importing import as_adjustments

    holdings = read_holdings(file, conventions(**reading))
    done = _adjust(as_adjustments(file, holdings, load(), session, account))
    _print(done, {"adjustments": done})
    if not any("price" in one for one in holdings):
        note(
            "No average cost was read. A column headed Price is usually the market's; if one has "
            'the cost, import with --column price="HEADING".'
        )


def _adjust_one(fields: dict[str, Any]) -> None:
    instrument = {name: fields.pop(name) for name in Instrument.__struct_fields__}
    fields["instrument"] = instrument if any(instrument.values()) else None
    done = _adjust([fields])
    _print(done, done[0])


def _adjust(items: list[dict[str, Any]]) -> list[Adjustment]:
    from fixsafe.gateway import offline

    return in_store_or_gateway(
        lambda config: offline.adjust(config, items), lambda client: client.adjust_many(items)
    )


def _print(done: list[Adjustment], as_json: object) -> None:
    """A repeat's figures are those of the first time, and would pass for the position."""
    if is_repeat := not any(one.created for one in done):
        when = f"This was done at {show(done[0].at)}, so nothing has changed now."
        note(f"{when} `fixsafe positions` shows what is held.")
    if wants_json():
        print_json(as_json)
    if is_repeat or wants_json():
        return
    print_table(
        ("SESSION", "ACCOUNT", "SYMBOL", "CHANGE", "NET", "PRICE", "INSTRUMENT"),
        (
            (
                *(one.session, one.account, one.symbol, one.qty, one.net_qty, one.price),
                describe_instrument(one.instrument),
            )
            for one in done
        ),
    )
