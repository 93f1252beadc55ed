"""`fixsafe log`."""

import time
from contextlib import suppress
from datetime import datetime

import click

from fixsafe.cli._options import common_options, load, moment, read_store, warn_of_unknown_session
from fixsafe.cli._output import note, print_json, show, wants_json
from fixsafe.cli._story import find_orders
from fixsafe.errors import InvalidRequest
from fixsafe.escaping import printable
from fixsafe.orders.views import LoggedMessage

_FOLLOW_SECONDS = 0.1
_SOH = "\x01"


@click.command()
@click.option("--session", metavar="NAME", help="Only this session's or FIX client's messages.")
@click.option("--order", metavar="NAME", help="Only this order's: a key, ClOrdID or OrderID.")
@click.option(
    "--since",
    type=moment,
    metavar="WHEN",
    help="A duration such as 10m, or an ISO time (UTC unless it says otherwise).",
)
@click.option("--follow", "-f", is_flag=True, help="Go on with new messages, until Ctrl-C.")
@click.option("--raw", is_flag=True, help="Keep the SOH between fields, in place of |.")
@common_options
def log(
    session: str | None, order: str | None, since: datetime | None, follow: bool, raw: bool
) -> None:
    """Print the FIX messages, with secrets masked.

    It reads the store, so it also works while the gateway is down.

    \b
    Example:
      fixsafe log --order first-1 --since 10m
    """
    config = load()
    with read_store(config) as reader, suppress(KeyboardInterrupt):
        warn_of_unknown_session(config, session)
        keys = [found.key for found in find_orders(reader, order)] if order else []
        if len(keys) > 1:
            names = ", ".join(keys)
            raise InvalidRequest(f"--order: {order} names several orders; use one of {names}")
        key = keys[0] if keys else None
        if (archived := reader.archived_until()) and (since is None or since <= archived):
            note(f"Messages up to {show(archived)} are in the archive: see `fixsafe replay DIR`.")
        after, clients = 0, {*config.clients, *reader.summary.clients}
        while True:
            end = reader.position()
            for message in reader.messages(after=after, session=session, key=key, since=since):
                name = message.session
                _print_message(message, name in clients, config.encoding_of(name), raw)
                end = max(end, message.position)
            if not follow:
                return
            after = end
            time.sleep(_FOLLOW_SECONDS)


def _print_message(message: LoggedMessage, is_client: bool, encoding: str, raw: bool) -> None:
    text = message.data.decode(encoding, "backslashreplace")
    if wants_json():
        place = {"at": message.at, "session": message.session, "direction": message.direction}
        print_json(place | ({"client": True} if is_client else {}) | {"message": text})
        return
    fields = (_SOH if raw else "|").join(map(printable, text.split(_SOH)))
    name = f"client:{message.session}" if is_client else message.session
    click.echo(f"{show(message.at)} {show(name)} {message.direction:<3} {fields}")
