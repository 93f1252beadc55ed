"""`fixsafe positions`."""

import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from fixsafe.cli._options import (
    FILE,
    Command,
    common_options,
    config_path,
    in_store_or_gateway,
    instrument_options,
    load,
    read_store,
)
from fixsafe.cli._output import note, print_json, print_table, show, wants_json
from fixsafe.cli._story import describe_instrument
from fixsafe.cli._tables import conventions, table_options
from fixsafe.errors import InvalidRequest
from fixsafe.orders.model import Instrument, plain
from fixsafe.orders.views import Adjustment, Position

_HEADINGS = "SESSION,ACCOUNT,SYMBOL,NET,BUYS IN DOUBT,SELLS IN DOUBT,AVG COST,FEES,INSTRUMENT"
_exact_option = click.option(
    "--exact", is_flag=True, help="Take no instrument fields from a holding that has more."
)


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND [ARGS]...]")
@common_options
@click.pass_context
def positions(context: click.Context) -> None:
    """Show each position, with what is in doubt, its average cost and its fees; or change one.

    All of it also works while the gateway is down.

    \b
    Example:
      fixsafe positions
    """
    if command := context.invoked_subcommand:
        if click.ParameterSource.COMMANDLINE in map(
            context.get_parameter_source, ("config", "json")
        ):
            raise click.UsageError(f"Give the options after `{command}`.")
        return
    with read_store(load()) as reader:
        held, version = reader.positions(), reader.position()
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
    _note_splits(held, version)


def _note_splits(held: list[Position], version: int) -> None:
    from fixsafe.books.naming import splits

    for number, (bare, fuller) in enumerate(splits(held), 1):
        key = f"merge-{version}-{number}"
        note(
            f"{bare.symbol} is held both with and without some instrument fields. "
            "If it is one holding, and your orders have those fields, merge it:"
        )
        note(f"  {_merge_command(f'{key}-out', bare, bare)}")
        for one in fuller:  # under one key, so that only one of them can be done
            note(
                f"  {_merge_command(f'{key}-in', bare, one)}{'' if one is fuller[0] else '  # or'}"
            )


def _merge_command(key: str, moved: Position, target: Position) -> str:
    from fixsafe.books.comparing import to_places
    from fixsafe.books.naming import fields_of

    is_out, cost = target is moved, moved.avg_cost
    options = {
        **{name: getattr(target, name) for name in ("session", "account", "symbol", "suffix")},
        **fields_of(target.instrument),
        "qty": plain(moved.net_qty.copy_negate() if is_out else moved.net_qty),
        "price": None if is_out or cost is None else plain(to_places(cost, 12)),
        "note": "Merged",
        "config": None if config_path() == Path("fixsafe.toml") else config_path(),
    }
    words = ["fixsafe", "positions", "adjust", key, "--exact"]
    for name, value in options.items():
        if value is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)


def _adjustment_options(command: Command) -> Command:
    options = [
        click.argument("key"),
        click.option("--symbol", required=True, help="As orders write it."),
        click.option("--note", required=True, help="Why. It is journaled."),
        click.option("--session", metavar="NAME", help="Needed if there are several."),
        click.option("--account", help="The account, if not the session's."),
        click.option("--suffix", help="The SymbolSfx (65), if orders have one."),
        instrument_options,
        _exact_option,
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
@_exact_option
@table_options
@common_options
def import_holdings(
    file: Path, session: str | None, account: str | None, exact: bool, **reading: Any
) -> None:
    """Set every position that a holdings file (CSV or xlsx) lists, or else none.

    Importing the same holdings again on the same UTC day changes nothing.

    \b
    Example:
      fixsafe positions import holdings.csv
    """
    from fixsafe.books.holdings import read_holdings, with_keys

    config, holdings = load(), read_holdings(file, conventions(**reading))
    for one in holdings:
        try:
            own = config.session_for_orders(one.get("session", session))
        except InvalidRequest as error:
            raise InvalidRequest(f"{file}, {one['symbol']}: {error}") from None
        usual = account or getattr(own.settings, "account", None)
        one.update(session=own.name, account=one.get("account", usual), note="Imported holdings")
    done = _adjust(with_keys(holdings, datetime.now(UTC).date()), exact)
    if wants_json():
        print_json({"adjustments": done})
        return
    _print(done)
    usual_accounts = {getattr(one.settings, "account", None) for one in config.sessions.values()}
    if others := {one.account for one in done if one.account} - usual_accounts - {account}:
        note(
            f"Only orders that name the account {min(others)} count toward its positions. "
            "To import as the session's own, give --column account="
        )


def _adjust_one(fields: dict[str, Any]) -> None:
    instrument = {name: fields.pop(name) for name in Instrument.__struct_fields__}
    is_exact = fields.pop("exact")
    fields["instrument"] = instrument if any(instrument.values()) else None
    done = _adjust([fields], is_exact)
    if wants_json():
        print_json(done[0])
    else:
        _print(done)


def _adjust(items: list[dict[str, Any]], is_exact: bool) -> list[Adjustment]:
    from fixsafe.books.naming import with_held_instruments
    from fixsafe.gateway import offline
    from fixsafe.store.tables import DATA_FILE

    config = load()
    if not is_exact and (config.data_dir / DATA_FILE).exists():
        with read_store(config) as reader:
            items = with_held_instruments(items, config, reader)
    done = in_store_or_gateway(
        lambda config: offline.adjust(config, items), lambda client: client.adjust_many(items)
    )
    if not any(one.created for one in done):
        note(f"This was done at {show(done[0].at)}, so nothing has changed now.")
    return done


def _print(done: list[Adjustment]) -> None:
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
