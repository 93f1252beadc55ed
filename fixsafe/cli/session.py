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
    """See sessions, log them on and out, and mend their numbers.

    list, set-seq and reset also work while the gateway is down.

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
    from fixsafe.session.seqnums import Renumbering

    if next_in is None and next_out is None:
        raise click.UsageError("Give --next-in, --next-out or both.")
    config = load(config_path)
    try:
        info = offline.renumber(config, name, Renumbering(next_in, next_out))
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
    from fixsafe.session.seqnums import Renumbering

    config = load(config_path)
    try:
        info = offline.renumber(config, name, Renumbering(reset=True))
    except StoreBusy:
        with connect(config) as client:
            info = client.reset(name)
    _print_session(info, as_json)


@session.command()
@click.argument("name")
@click.option(
    "--outside-hours", is_flag=True, help="Open a closed session, until a logout or a restart."
)
@config_option
@json_option
def logon(name: str, outside_hours: bool, config_path: Path, as_json: bool) -> None:
    """Log on after a logout, or try a stopped session once more.

    Exits with 1 unless the session is ready within 5 seconds.

    \b
    Example:
      fixsafe session logon broker
    """
    with connect(load(config_path)) as client:
        info = client.logon(name, outside_hours=outside_hours)
    _print_session(info, as_json)
    if info.state != "ready":
        raise click.exceptions.Exit(1)


@session.command()
@click.argument("name")
@config_option
@json_option
def logout(name: str, config_path: Path, as_json: bool) -> None:
    """Log out, and stay down until logon, also across restarts.

    Working orders are not canceled.

    \b
    Example:
      fixsafe session logout broker
    """
    with connect(load(config_path)) as client:
        _print_session(client.logout(name), as_json)


@session.command("test-request")
@click.argument("name")
@config_option
@json_option
def test_request(name: str, config_path: Path, as_json: bool) -> None:
    """Send a TestRequest, and wait up to 5 seconds for its Heartbeat.

    \b
    Example:
      fixsafe session test-request broker
    """
    with connect(load(config_path)) as client:
        beat = client.test_request(name)
    if as_json:
        print_json(beat)
    else:
        click.echo(f"The Heartbeat with 112={beat.test_id} came after {beat.seconds * 1e3:.1f} ms.")


@session.command("resend-request")
@click.argument("name")
@click.option("--begin", type=int, required=True, metavar="N", help="The first number (tag 7).")
@click.option("--end", type=int, default=0, metavar="N", help="The last (tag 16). Default: no end.")
@config_option
@json_option
def resend_request(name: str, begin: int, end: int, config_path: Path, as_json: bool) -> None:
    """Ask the venue to send its messages again.

    What comes is kept in the log, and no report is counted twice.

    \b
    Example:
      fixsafe session resend-request broker --begin 2 --end 5
    """
    with connect(load(config_path)) as client:
        _print_session(client.resend_request(name, begin=begin, end=end), as_json)
    note(f"Sent. `fixsafe log --session {name}` shows what the venue resends.")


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
