"""`fixsafe session`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixsafe.cli._options import config_option, connect, json_option, load
from fixsafe.cli._output import note, print_json, print_table
from fixsafe.errors import StoreBusy, Unavailable

if TYPE_CHECKING:
    from fixsafe.orders.views import SessionInfo


@click.group()
def session() -> None:
    """See sessions, and mend their sequence numbers.

    These commands ask the gateway, or use the store while it is down.

    \b
    Example:
      fixsafe session list
    """


@session.command("list")
@config_option
@json_option
def list_sessions(config_path: Path, as_json: bool) -> None:
    """Show each session's state and sequence numbers.

    \b
    Example:
      fixsafe session list
    """
    from fixsafe.gateway import offline

    config = load(config_path)
    try:
        with connect(config, retry_for=0) as client:
            sessions = client.sessions()
            if (halt := client.halt_state()).halted:
                note(f"The gateway is halted: {halt.reason}")
    except Unavailable:
        sessions = offline.sessions(config)
        note("The gateway does not answer. This is what it stored last.")
    if as_json:
        print_json({"sessions": sessions})
    else:
        _print_sessions(sessions)


@session.command("set-seq")
@click.argument("name")
@click.option("--next-in", type=int, metavar="N", help="The number to expect next from the venue.")
@click.option("--next-out", type=int, metavar="N", help="The number to send next.")
@config_option
@json_option
def set_seq(
    name: str, next_in: int | None, next_out: int | None, config_path: Path, as_json: bool
) -> None:
    """Set a session's sequence numbers, as agreed with the venue.

    A live connection is dropped first, and a stopped session starts again.

    \b
    Example:
      fixsafe session set-seq broker --next-in 1042 --next-out 977
    """
    from fixsafe.gateway import offline

    if next_in is None and next_out is None:
        raise click.UsageError("Give --next-in, --next-out or both.")
    config = load(config_path)
    try:
        info = offline.set_seq(config, name, next_in=next_in, next_out=next_out)
    except StoreBusy:
        with connect(config) as client:
            info = client.set_seq(name, next_in=next_in, next_out=next_out)
    _print_session(info, as_json)


@session.command()
@click.argument("name")
@config_option
@json_option
def reset(name: str, config_path: Path, as_json: bool) -> None:
    """Start both of a session's sequence numbers again at 1.

    A live connection is dropped first, and a stopped session starts again.

    \b
    Example:
      fixsafe session reset broker
    """
    from fixsafe.gateway import offline

    config = load(config_path)
    try:
        info = offline.reset(config, name)
    except StoreBusy:
        with connect(config) as client:
            info = client.reset(name)
    _print_session(info, as_json)


def _print_session(info: "SessionInfo", as_json: bool) -> None:
    if as_json:
        print_json(info)
    else:
        _print_sessions([info])


def _print_sessions(sessions: "list[SessionInfo]") -> None:
    print_table(
        ("SESSION", "STATE", "NEXT OUT", "NEXT IN", "REASON"),
        ((info.name, info.state, info.next_out, info.next_in, info.reason) for info in sessions),
    )
