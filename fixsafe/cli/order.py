"""`fixsafe order`. Values go to the gateway as typed: it alone says what is valid."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from fixsafe.cli._options import (
    Command,
    common_options,
    connect,
    instrument_options,
    load,
    read_store,
    refuse_orderless,
    selection_fields,
    selection_options,
    tag_and_value,
    warn_of_unknown_session,
)
from fixsafe.cli._output import note, print_json, wants_json
from fixsafe.cli._story import (
    client_side,
    find_orders,
    print_foreign,
    print_order,
    print_orders,
    print_story,
)
from fixsafe.errors import WaitTimeout
from fixsafe.orders.model import Instrument
from fixsafe.orders.selection import Selection, parse_selection
from fixsafe.orders.views import Event, Order, Until

if TYPE_CHECKING:
    from fixsafe.client.clients import Client
    from fixsafe.store.reader import Reader

_PAGE_SIZE = 1000


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if (seconds := float(text)) >= 0:
            return seconds
    raise ValueError("give seconds, such as 30")


def _wait_options(command: Command) -> Command:
    wait = click.option(
        "--wait",
        type=click.Choice(["ack", "done"]),
        help="Wait until the venue has answered, or until the order is final.",
    )
    timeout = click.option(
        "--timeout",
        type=_seconds,
        metavar="SECONDS",
        default="30",
        show_default=True,
        help="How long to wait. Running out exits with 1, and leaves the order as it is.",
    )
    return wait(timeout(command))


_tag_option = click.option(
    "--tag",
    "tags",
    type=tag_and_value,
    metavar="TAG=VALUE",
    multiple=True,
    help="A further FIX field. May be repeated.",
)


@click.group()
def order() -> None:
    """Place, change and look at orders.

    \b
    Example:
      fixsafe order list
    """


@order.command()
@click.argument("key")
@click.option("--symbol", required=True, help="As the venue writes it.")
@click.option("--side", required=True, metavar="SIDE", help="buy, sell or sell_short.")
@click.option("--qty", required=True, metavar="NUMBER", help="The quantity.")
@click.option("--price", metavar="NUMBER", help="The limit price.")
@click.option(
    "--type", metavar="TYPE", help="market, limit, stop or stop_limit. Needed without --price."
)
@click.option("--stop-price", metavar="NUMBER", help="For stop and stop_limit.")
@click.option("--tif", metavar="TIF", help="day, gtc, ioc, fok, gtd, opg or cls.")
@click.option("--expire-time", metavar="TIME", help="For gtd, as in 2030-01-31T21:00:00Z.")
@click.option("--session", metavar="NAME", help="Needed if there are several.")
@click.option("--account", help="The account, if not the session's.")
@click.option("--label", help="The strategy. It is not sent to the venue.")
@click.option("--post-only", is_flag=True, help="Never take liquidity.")
@click.option("--reduce-only", is_flag=True, help="Only ever shrink the position.")
@click.option("--display-qty", metavar="NUMBER", help="The quantity to show.")
@click.option("--max-age", metavar="SECONDS", help="Never send it later than this.")
@_tag_option
@instrument_options
@_wait_options
@common_options
def new(key: str, wait: Until | None, timeout: float, **fields: Any) -> None:
    """Place an order, once, under a KEY that you choose.

    The same KEY never places a second order, so the command is safe to repeat. It exits with 1 if
    the order was rejected or not placed. The session's profile may add sides, types and times in
    force, such as sell_short_exempt, peg_mid and gtx.

    \b
    Example:
      fixsafe order new first-1 --symbol AAPL --side buy --qty 100 --price 187.25 --wait done
    """
    fields["instrument"] = {name: fields.pop(name) for name in Instrument.__struct_fields__}
    with connect(load()) as client:
        placed = client.place(key, **fields)
        if not placed.created:
            note(f"{key} was placed before, so nothing new was sent.")
        latest = _follow(client, placed, wait, timeout)
    if latest.status in ("rejected", "not_placed"):
        raise SystemExit(1)


@order.command()
@click.argument("order_key", metavar="KEY")
@click.option("--key", required=True, help="A key for this change, which makes it safe to repeat.")
@click.option("--qty", metavar="NUMBER", help="The new total quantity, fills included.")
@click.option("--price", metavar="NUMBER", help="The new limit price.")
@click.option("--stop-price", metavar="NUMBER", help="The new stop price.")
@click.option("--display-qty", metavar="NUMBER", help="The new quantity to show.")
@_tag_option
@_wait_options
@common_options
def replace(order_key: str, wait: Until | None, timeout: float, **change: Any) -> None:
    """Change an order's quantity, prices or tags.

    What you leave out stays as it is. It exits with 1 if the change is known not to have been made.

    \b
    Example:
      fixsafe order replace first-1 --key reprice-1 --price 187.30 --wait ack
    """
    with connect(load()) as client:
        latest = _follow(client, client.replace(order_key, **change), wait, timeout)
    for link in latest.chain:
        failed = link.status in ("rejected", "not_placed", "dropped")
        if failed and link.kind == "replace" and link.key == change["key"]:
            note(f"The change was not made: {link.reason or link.status}")
            raise SystemExit(1)


@order.command()
@click.argument("key")
@_wait_options
@common_options
def cancel(key: str, wait: Until | None, timeout: float) -> None:
    """Cancel an order. Safe to repeat.

    It exits with 1 if the order filled first, or the venue refused the cancel.

    \b
    Example:
      fixsafe order cancel first-1 --wait ack
    """
    with connect(load()) as client:
        latest = _follow(client, client.cancel(key), wait, timeout)
    if not latest.pending and latest.status in ("filled", "open", "partially_filled"):
        note(f"{key} was not canceled: it is {latest.status}.")
        raise SystemExit(1)


@order.command()
@click.argument("key")
@click.option(
    "--status",
    required=True,
    metavar="STATUS",
    help="not_placed, rejected, open, filled, canceled or expired.",
)
@click.option("--note", required=True, help="Who said so, and when. It is journaled.")
@click.option("--filled-qty", metavar="NUMBER", help="How much has filled.")
@click.option("--avg-price", metavar="NUMBER", help="The average price of that.")
@click.option("--order-id", metavar="ID", help="The venue's OrderID.")
@click.option(
    "--replaced/--not-replaced",
    default=None,
    help="Whether the replace that is in doubt, or that you have resolved, took effect.",
)
@common_options
def resolve(key: str, **verdict: Any) -> None:
    """Record the venue's word on an order in doubt.

    \b
    Example:
      fixsafe order resolve first-1 --status not_placed --note "Broker's desk, ticket 4411"
    """
    with connect(load()) as client:
        print_order(client.resolve(key, **verdict))


@order.command()
@click.argument("key")
@click.option("--cl-ord-id", metavar="ID", help="The order's ClOrdID at the venue.")
@click.option("--order-id", metavar="ID", help="Or the venue's OrderID.")
@click.option("--session", metavar="NAME", help="Needed if no report names it, among several.")
@click.option("--symbol", help="This and the rest are needed only if no foreign report has them.")
@click.option("--side", metavar="SIDE", help="buy, sell or sell_short.")
@click.option("--qty", metavar="NUMBER", help="The total quantity, fills included.")
@click.option("--price", metavar="NUMBER", help="The limit price.")
@click.option("--type", metavar="TYPE", help="market, limit, stop or stop_limit.")
@click.option("--stop-price", metavar="NUMBER", help="For stop and stop_limit.")
@click.option("--tif", metavar="TIF", help="Such as day or gtc.")
@click.option("--account", help="The account, if not the session's.")
@click.option("--label", help="The strategy. It is not sent to the venue.")
@instrument_options
@common_options
def adopt(key: str, **fields: Any) -> None:
    """Take a working order that fixsafe did not send under a KEY.

    It is then followed, counted and can be canceled, as any other. No order is placed, and the
    command is safe to repeat. `fixsafe order list --foreign` has the IDs.

    \b
    Example:
      fixsafe order adopt left-1 --cl-ord-id QF-1042
    """
    if not (fields["cl_ord_id"] or fields["order_id"]):
        raise click.UsageError(
            "Give --cl-ord-id or --order-id; see `fixsafe order list --foreign`."
        )
    contract = {name: fields.pop(name) for name in Instrument.__struct_fields__}
    fields["instrument"] = contract if any(contract.values()) else None
    with connect(load()) as client:
        adopted = client.adopt(key, **fields)
    if not adopted.created:
        note(f"{key} is this order already, so nothing has changed.")
    print_order(adopted)


@order.command()
@click.argument("name")
@common_options
def show(name: str) -> None:
    """Tell an order's story, with the evidence for each decision.

    NAME is a key, or a ClOrdID or OrderID at the venue or at a FIX client. It reads the store, so
    it also works while the gateway is down. With --json, each order that matches is one line.

    \b
    Example:
      fixsafe order show first-1
    """
    with read_store(config := load()) as reader:
        stories = [
            (found, reader.story(found.key), client_side(reader, config, found.key))
            for found in find_orders(reader, name)
        ]
    for number, story in enumerate(stories):
        if number and not wants_json():
            click.echo()
        print_story(*story)


@order.command("list")
@click.option("--status", metavar="STATUS", help="Only orders in this status, such as in_doubt.")
@selection_options
@click.option("--foreign", is_flag=True, help="Reports on orders that fixsafe did not send.")
@click.option(
    "--last",
    type=click.IntRange(1, 10**12),
    metavar="N",
    help="Only the newest N. Default: 1000; with --json, all.",
)
@common_options
def list_orders(status: str | None, foreign: bool, last: int | None, **typed: Any) -> None:
    """List orders, oldest first.

    It reads the store, so it also works while the gateway is down.

    \b
    Example:
      fixsafe order list --status in_doubt
    """
    selection, config = parse_selection(selection_fields(**typed)), load()
    if foreign and (status or selection.labels):
        raise click.UsageError("--status and --label do not go with --foreign.")
    refuse_orderless(config, typed["session"])
    if foreign:
        warn_of_unknown_session(config, typed["session"])
    with read_store(config) as reader:
        if foreign:
            print_foreign(deque(_foreign(reader, selection), last))
        elif wants_json():
            print_json({"orders": reader.newest(last, selection, status)})
        elif last:
            print_orders(reader.newest(last, selection, status))
        else:
            orders = reader.newest(_PAGE_SIZE + 1, selection, status)
            print_orders(orders[-_PAGE_SIZE:])
            if len(orders) > _PAGE_SIZE:
                note(f"These are the newest {_PAGE_SIZE}; --last N shows more.")


def _foreign(reader: "Reader", selection: Selection) -> Iterator[Event]:
    selection, after = selection.under_all_names(reader.summary.manager.naming.renamed), 0
    while events := reader.foreign(after, _PAGE_SIZE):
        for event in events:
            assert event.session and event.report
            held = event.session, event.report.account, event.report.symbol or ""
            if selection.has_holding(*held) and selection.has_time(event.at):
                yield event
        after = events[-1].id


def _follow(client: "Client", asked: Order, until: Until | None, timeout: float) -> Order:
    """Wait as asked, and print the order. If time runs out, it is printed as it stands."""
    try:
        latest = client.wait(asked.key, until, timeout) if until else asked
    except WaitTimeout:
        print_order(client.get(asked.key))
        raise
    print_order(latest)
    return latest
