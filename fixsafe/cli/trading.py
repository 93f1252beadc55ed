"""`fixsafe halt`, `resume`, `cancel-all` and `deadman`: many orders at once."""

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
@click.option("--session", metavar="NAME", help="Halt only this session.")
@common_options
def halt(reason: str | None, session: str | None) -> None:
    """Stop all new orders, replaces and resends, until `fixsafe resume`.

    Cancels still work, and working orders stay: `fixsafe cancel-all` ends them. The halt outlasts
    a restart, and can be set while the gateway is down.

    \b
    Example:
      fixsafe halt --reason "Bad prices"
    """
    from fixsafe.gateway import offline

    state = in_store_or_gateway(
        lambda config: offline.halt(config, reason, session),
        lambda client: client.halt(reason, session=session),
    )
    _print_halt(state)


@click.command()
@click.option(
    "--accept-forgotten",
    is_flag=True,
    help="Go on although the venue has reported on orders that this store has forgotten.",
)
@click.option("--session", metavar="NAME", help="End this session's own halt, and no other.")
@common_options
def resume(accept_forgotten: bool, session: str | None) -> None:
    """End a halt. Queued orders that are still within their max_age then leave.

    A session that was halted by name stays so until it is resumed by name.

    \b
    Example:
      fixsafe resume
    """
    from fixsafe.gateway import offline

    state = in_store_or_gateway(
        lambda config: offline.resume(config, accept_forgotten, session),
        lambda client: client.resume(session=session, accept_forgotten=accept_forgotten),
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


@click.command()
@click.option("--label", required=True, help="The strategy whose orders it guards.")
@click.option("--seconds", required=True, metavar="SECONDS", help="From now; 0 disarms it.")
@common_options
def deadman(label: str, seconds: str) -> None:
    """Have a label's orders canceled, unless this is called again in time.

    \b
    Example:
      fixsafe deadman --label quoter --seconds 0
    """
    with connect(load()) as client:
        timer = client.deadman(label, seconds)
    if timer.has_fired:
        note("It has fired since the last call.")
    print_result(timer, f"It fires at {show(timer.fires_at)}." if timer.fires_at else "Disarmed.")


def _print_halt(state: HaltState) -> None:
    own = [f"Session {one.session} is halted {_since(one)}" for one in state.sessions]
    if state.session in [one.session for one in state.sessions]:
        print_result(state, *own)
    else:
        print_result(state, f"Halted {_since(state)}" if state.halted else "Not halted.", *own)


def _since(state: HaltState) -> str:
    return f"since {show(state.since)}: {show(state.reason)}"
