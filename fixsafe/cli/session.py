"""`fixsafe session`."""

import click

from fixsafe.cli._options import common_options, connect, in_store_or_gateway, load, tag_and_value
from fixsafe.cli._output import note, print_json, print_result, print_table, wants_json
from fixsafe.errors import Unavailable
from fixsafe.orders.views import SessionInfo


@click.group()
def session() -> None:
    """See sessions, log them on and out, and mend their numbers.

    list, set-seq and reset also work while the gateway is down. set-seq, reset, logon and logout
    also take a FIX client's name.

    \b
    Example:
      fixsafe session list
    """


@session.command("list")
@common_options
def list_sessions() -> None:
    """Show each session's and FIX client's state and sequence numbers.

    \b
    Example:
      fixsafe session list
    """
    from fixsafe.gateway import offline

    config = load()
    try:
        with connect(config, retry_for=0) as client:
            infos = client.sessions() + client.clients()
            if (halt := client.halt_state()).halted:
                note(f"The gateway is halted: {halt.reason}")
            for one in halt.sessions:
                note(f"Session {one.session} is halted: {one.reason}")
    except Unavailable:
        infos = offline.sessions(config)
        note("The gateway does not answer. This is what it stored last.")
        if config.cluster:
            note("Another node may be trading: see `fixsafe cluster status`.")
    listed = {"sessions": [one for one in infos if not one.session]}
    if clients := [one for one in infos if one.session]:
        listed["clients"] = clients
    _print_sessions(listed, infos)


@session.command("set-seq")
@click.argument("name")
@click.option("--next-in", type=int, metavar="N", help="The number to expect next.")
@click.option("--next-out", type=int, metavar="N", help="The number to send next.")
@common_options
def set_seq(name: str, next_in: int | None, next_out: int | None) -> None:
    """Set a session's sequence numbers, as agreed with the venue or the FIX client.

    A live connection is dropped first, and a stopped session starts again.

    \b
    Example:
      fixsafe session set-seq broker --next-in 1042 --next-out 977
    """
    from fixsafe.gateway import offline
    from fixsafe.session.seqnums import Renumbering

    if next_in is None and next_out is None:
        raise click.UsageError("Give --next-in, --next-out or both.")
    info = in_store_or_gateway(
        lambda config: offline.renumber(config, name, Renumbering(next_in, next_out)),
        lambda client: client.set_seq(name, next_in=next_in, next_out=next_out),
    )
    _print_session(info)


@session.command()
@click.argument("name")
@common_options
def reset(name: str) -> None:
    """Start both of a session's sequence numbers again at 1.

    A live connection is dropped first, and a stopped session starts again.

    \b
    Example:
      fixsafe session reset broker
    """
    from fixsafe.gateway import offline
    from fixsafe.session.seqnums import Renumbering

    info = in_store_or_gateway(
        lambda config: offline.renumber(config, name, Renumbering(reset=True)),
        lambda client: client.reset(name),
    )
    _print_session(info)


@session.command()
@click.argument("name")
@click.option(
    "--outside-hours", is_flag=True, help="Open a closed session, until a logout or a restart."
)
@common_options
def logon(name: str, outside_hours: bool) -> None:
    """Log on after a logout, or try a stopped session once more.

    Exits with 1 unless the session is ready within 5 seconds. A FIX client is only let in again.

    \b
    Example:
      fixsafe session logon broker
    """
    with connect(load()) as client:
        info = client.logon(name, outside_hours=outside_hours)
    _print_session(info)
    if info.state != "ready" and not info.session:
        raise SystemExit(1)


@session.command()
@click.argument("name")
@common_options
def logout(name: str) -> None:
    """Log out, and stay down until logon, also across restarts.

    Working orders are not canceled.

    \b
    Example:
      fixsafe session logout broker
    """
    with connect(load()) as client:
        _print_session(client.logout(name))


@session.command("test-request")
@click.argument("name")
@common_options
def test_request(name: str) -> None:
    """Send a TestRequest, and wait up to 5 seconds for its Heartbeat.

    \b
    Example:
      fixsafe session test-request broker
    """
    with connect(load()) as client:
        beat = client.test_request(name)
    text = f"The Heartbeat with 112={beat.test_id} came after {beat.seconds * 1e3:.1f} ms."
    print_result(beat, text)


@session.command("resend-request")
@click.argument("name")
@click.option("--begin", type=int, required=True, metavar="N", help="The first number (tag 7).")
@click.option("--end", type=int, default=0, metavar="N", help="The last (tag 16). Default: no end.")
@common_options
def resend_request(name: str, begin: int, end: int) -> None:
    """Ask the venue to send its messages again.

    What comes is kept in the log, and no report is counted twice.

    \b
    Example:
      fixsafe session resend-request broker --begin 2 --end 5
    """
    with connect(load()) as client:
        _print_session(client.resend_request(name, begin=begin, end=end))
    note(f"Sent. `fixsafe log --session {name}` shows what the venue resends.")


@session.command("send-message")
@click.argument("key")
@click.argument("fields", metavar="TAG=VALUE...", nargs=-1, required=True, type=tag_and_value)
@click.option("--session", "name", metavar="NAME", help="Needed if there are several.")
@common_options
def send_message(key: str, fields: tuple[tuple[str, str], ...], name: str | None) -> None:
    """Send a message that is no order, at most once for this KEY.

    Give its MsgType (35) and its body. The header and the trailer are added.

    \b
    Example:
      fixsafe session send-message status-1 35=g 335=status-1 263=0
    """
    with connect(load()) as client:
        sent = client.send_message(key, fields, session=name)
    done = "Sent" if sent.created else "It was sent before,"
    log = f"fixsafe log --session {sent.session}"
    print_result(sent, f"{done} as message {sent.seq}. `{log}` shows any answer.")


def _print_session(info: SessionInfo) -> None:
    _print_sessions(info, [info])


def _print_sessions(as_json: object, sessions: list[SessionInfo]) -> None:
    if wants_json():
        print_json(as_json)
    else:
        rows = ((one.name, one.state, one.next_out, one.next_in, _remarks(one)) for one in sessions)
        print_table(("SESSION", "STATE", "NEXT OUT", "NEXT IN", "REASON"), rows)


def _remarks(info: SessionInfo) -> str | None:
    role = info.drop_copy_of and f"(drop copy of {info.drop_copy_of})"
    role = role or (info.session and f"(client of {info.session})")
    return " ".join(filter(None, (info.reason, role, "(halted)" if info.halted else None))) or None
