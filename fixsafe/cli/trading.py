"""`fixsafe halt`, `resume`, `cancel-all` and `positions`: all orders at once."""

import click

from fixsafe.cli._options import common_options, connect, in_store_or_gateway, load, read_store
from fixsafe.cli._output import note, print_json, print_result, print_table, show, wants_json
from fixsafe.cli._story import describe_instrument
from fixsafe.orders.views import HaltState


@click.command()
@click.option("--reason", help="Why. It is journaled, and given to callers who are refused.")
@common_options
def halt(reason: str | None) -> None:
    """Stop all new orders, replaces and resends, until `fixsafe resume`.

    Cancels still work, and working orders stay: `fixsafe cancel-all` ends them. The halt outlasts
    a restart, and can be set while the gateway is down.

    \b
    Example:
      fixsafe halt --reason "Bad prices"
    """
    from fixsafe.gateway import offline

    state = in_store_or_gateway(
        lambda config: offline.halt(config, reason), lambda client: client.halt(reason)
    )
    _print_halt(state)


@click.command()
@click.option(
    "--accept-forgotten",
    is_flag=True,
    help="Go on although the venue has reported on orders that this store has forgotten.",
)
@common_options
def resume(accept_forgotten: bool) -> None:
    """End a halt. Queued orders that are still within their max_age then leave.

    \b
    Example:
      fixsafe resume
    """
    from fixsafe.gateway import offline

    state = in_store_or_gateway(
        lambda config: offline.resume(config, accept_forgotten),
        lambda client: client.resume(accept_forgotten=accept_forgotten),
    )
    _print_halt(state)


@click.command("cancel-all")
@click.option("--session", help="Only this session's orders.")
@click.option("--symbol", help="Only the orders in this symbol.")
@common_options
def cancel_all(session: str | None, symbol: str | None) -> None:
    """Cancel every unfinished order, and print their keys.

    It does not stop new orders: run `fixsafe halt` first.

    \b
    Example:
      fixsafe cancel-all --symbol AAPL
    """
    with connect(load()) as client:
        keys = client.cancel_all(session=session, symbol=symbol)
    print_result({"canceling": keys}, *keys)
    if not wants_json():
        note(f"Cancels asked for: {len(keys)}. `fixsafe order list` shows how they end.")


@click.command()
@common_options
def positions() -> None:
    """Show the net filled quantity, and the quantity in doubt.

    It reads the store, so it also works while the gateway is down.

    \b
    Example:
      fixsafe positions
    """
    with read_store(load()) as reader:
        held = reader.positions()
    if wants_json():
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


def _print_halt(state: HaltState) -> None:
    halted = f"Halted since {show(state.since)}: {show(state.reason)}"
    print_result(state, halted if state.halted else "Not halted.")
