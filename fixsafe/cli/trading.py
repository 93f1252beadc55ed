"""`fixsafe halt`, `resume` and `cancel-all`: all orders at once."""

from typing import Any

import click

from fixsafe.cli._options import (
    common_options,
    connect,
    in_store_or_gateway,
    load,
    selection_fields,
    selection_options,
)
from fixsafe.cli._output import note, print_result, show, wants_json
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
@selection_options
@common_options
def cancel_all(**typed: Any) -> None:
    """Cancel every unfinished order that matches, and print their keys.

    It does not stop new orders: run `fixsafe halt` first.

    \b
    Example:
      fixsafe cancel-all --label quoter --symbol AAPL
    """
    with connect(load()) as client:
        keys = client.cancel_all(**selection_fields(**typed))
    print_result({"canceling": keys}, *keys)
    if not wants_json():
        note(f"Cancels asked for: {len(keys)}. `fixsafe order list` shows how they end.")


def _print_halt(state: HaltState) -> None:
    halted = f"Halted since {show(state.since)}: {show(state.reason)}"
    print_result(state, halted if state.halted else "Not halted.")
