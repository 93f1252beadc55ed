"""Orders in words, or as JSON."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING

import click
from msgspec import Struct
from msgspec.structs import asdict

from fixsafe.cli._output import colored, print_json, print_table, show, wants_json
from fixsafe.errors import NotFound
from fixsafe.orders.booked import add_fees
from fixsafe.orders.model import Fee, Instrument
from fixsafe.orders.views import ChainLink, Event, Fill, Order, Step

if TYPE_CHECKING:
    from fixsafe.config.settings import Config
    from fixsafe.store.reader import Reader

_SHOWN_TAGS = (35, 43, 97, 11, 41, 20, 150, 39, 38, 44, 32, 31, 14, 102, 103, 371, 58)


class ClientSide(Struct):
    """An order as the FIX client that placed it knows it."""

    name: str
    cl_ord_id: str
    order_id: str
    messages: list[tuple[datetime, str, str]]  # each one's time, direction and main fields


def client_side(reader: "Reader", config: "Config", key: str) -> ClientSide | None:
    from fixsafe.wire.message import split

    if not ((order := reader.by_key(key)) and (relay := order.relay)):
        return None
    encoding = config.encoding_of(relay.client)
    cl_ord_id = relay.cl_ord_id.encode("latin-1").decode(encoding, "backslashreplace")
    side = ClientSide(relay.client, cl_ord_id, relay.order_id, [])
    for message in chain.from_iterable(reader.messages_near_changes(key)):
        if message.session == relay.client:
            get = split(message.data, encoding=encoding).get
            fields = _pairs((tag, get(tag)) for tag in _SHOWN_TAGS)
            side.messages.append((message.at, message.direction, fields))
    return side


def find_orders(reader: "Reader", name: str) -> list[Order]:
    if found := reader.find(name):
        return found
    raise NotFound(f"no order has the key, ClOrdID or OrderID {name}; see `fixsafe order list`")


def _as_fields(order: Order) -> dict[str, object]:
    """The order as the API answers with it."""
    left_out = ("created",) if order.legs else ("created", "legs")
    return {name: value for name, value in asdict(order).items() if name not in left_out}


def describe_instrument(instrument: Instrument | None) -> str | None:
    return _pairs(asdict(instrument).items()) if instrument else None


def print_order(order: Order) -> None:
    """The terms and the state."""
    if wants_json():
        print_json(_as_fields(order))
        return
    click.echo(f"{click.style(order.key, bold=True)}: {_terms(order)}")
    pending = f", {order.pending} pending" if order.pending else ""
    click.echo(f"  {'status':<11} {colored(order.status)}{pending}")
    average = (
        "" if order.avg_price is None or not order.filled_qty else f" at {show(order.avg_price)}"
    )
    facts = {
        "reason": order.reason,
        "filled": f"{show(order.filled_qty)} of {show(order.qty)}{average}",
        "fees": _fees(add_fees((), tuple(fee for one in order.fills for fee in one.fees or ()))),
        "session": order.session,
        "account": order.account,
        "label": order.label,
        "instrument": describe_instrument(order.instrument),
        "tags": _pairs(order.tags) or None,
        "ClOrdID": order.cl_ord_id,
        "OrderID": order.order_id,
        "created": order.created_at,
    }
    for name, value in facts.items():
        if value is not None:
            click.echo(f"  {name:<11} {show(value)}")


def print_story(order: Order, steps: list[Step], client: ClientSide | None) -> None:
    if wants_json():
        print_json(_as_fields(order) | {"story": steps} | ({"client": client} if client else {}))
        return
    print_order(order)
    if order.fills:
        _fills_section("Fills", order.fills)
    if order.legs:
        _fills_section("Leg fills, which count toward no total", order.legs)
    _section(
        "Chain",
        ("REQUEST", "KEY", "CLORDID", "ORIGCLORDID", "STATUS", "SENT", "TERMS", "REASON"),
        map(_chain_row, order.chain),
    )
    if client:
        names = f"ClOrdID {show(client.cl_ord_id)} and OrderID {client.order_id}"
        title = f"With client {client.name}, which has it as {names}"
        _section(title, ("TIME", "WAY", "MESSAGE"), client.messages)
    _section("Story", ("TIME", "LEVEL", "STEP"), ((s.at, s.level, s.text) for s in steps))
    if order.status == "in_doubt" or any(link.status == "in_doubt" for link in order.chain):
        _print_next_step(order)


def print_orders(orders: Iterable[Order]) -> None:
    print_table(
        ("KEY", "SESSION", "STATUS", "PENDING", "FILLED", "CLORDID", "ORDERID", "CREATED", "TERMS"),
        (
            (
                order.key,
                order.session,
                order.status,
                order.pending,
                order.filled_qty,
                order.cl_ord_id,
                order.order_id,
                order.created_at,
                _terms(order) + (f", label {order.label}" if order.label else ""),
            )
            for order in orders
        ),
    )


def print_foreign(events: Iterable[Event]) -> None:
    if wants_json():
        print_json({"events": list(events)})
        return
    headings = "EVENT TIME SESSION CLORDID ORDERID ACCOUNT SYMBOL SIDE QTY PRICE STATUS FILLED"
    print_table((*headings.split(), "TRADE", "FEES", "NOTE"), map(_foreign_row, events))


def _foreign_row(event: Event) -> tuple[object, ...]:
    one = event.report
    assert one
    done = one.trade
    return (
        *(event.id, event.at, event.session, one.cl_ord_id, one.order_id, one.account),
        *(one.symbol, one.side, one.qty, one.price, one.status, one.filled_qty),
        done and f"{done.kind} {show(done.qty)} at {show(done.price)} ({show(done.exec_id)})",
        done and _fees(done.fees),
        "forgotten" if one.forgotten else None,
    )


def _fills_section(title: str, fills: Sequence[Fill]) -> None:
    """Without the columns that the venue has left empty."""
    rows = [
        {
            "TIME": fill.at,
            "SYMBOL": getattr(fill, "symbol", None),
            "SIDE": getattr(fill, "side", None),
            "QTY": fill.qty,
            "PRICE": show(fill.price),
            "EXECID": fill.exec_id or "(inferred from the totals)",
            "FEES": _fees(fill.fees),
            "MARKET": fill.market,
            "LIQUIDITY": fill.liquidity,
            "TRADED": fill.trade_date,
            "SETTLES": fill.settle_date,
            "TAGS": _pairs(fill.tags) or None,
        }
        for fill in fills
    ]
    headings = tuple(name for name in rows[0] if any(row[name] is not None for row in rows))
    _section(title, headings, (tuple(row[name] for name in headings) for row in rows))


def _fees(fees: Iterable[Fee] | None) -> str | None:
    words = (filter(None, (show(fee.amount), fee.currency, fee.kind)) for fee in fees or ())
    return ", ".join(map(" ".join, words)) or None


def _print_next_step(order: Order) -> None:
    key = f"-- {order.key}" if order.key.startswith("-") else order.key
    click.secho("\nNext step", bold=True)
    advice = (
        "  While the gateway runs it goes on asking, and any report ends the doubt.\n"
        f"  Otherwise, ask the venue about ClOrdID {show(order.cl_ord_id)} and record its answer:"
        if order.cl_ord_id
        else "  This store has no ClOrdID for it, so it cannot ask, cancel or match a report.\n"
        "  Look for its terms among the venue's orders, and record what you find:"
    )
    click.echo(
        "  The venue may have acted on this, so do not ask for it again under a new key.\n"
        f"{advice}\n"
        f"    fixsafe order resolve --status STATUS --note 'who said so' {key}"
    )


def _section(title: str, headings: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> None:
    click.secho(f"\n{title}", bold=True)
    print_table(headings, rows, indent="  ")


def _chain_row(link: ChainLink) -> tuple[object, ...]:
    names = ("qty", "price", "stop_price", "display_qty")
    asked = _pairs([*((name, getattr(link, name)) for name in names), *link.tags])
    return (
        link.kind,
        link.key,
        link.cl_ord_id,
        link.orig_cl_ord_id,
        link.status,
        link.attempts,
        asked or None,
        link.reason,
    )


def _terms(order: Order) -> str:
    parts = [
        f"{order.side} {show(order.qty)} {show(order.symbol)}",
        order.type not in ("limit", "stop", "stop_limit") and order.type,
        order.stop_price is not None and f"stop {show(order.stop_price)}",
        order.price is not None and f"limit {show(order.price)}",
        f"{order.tif} {show(order.expire_time)}" if order.expire_time else order.tif,
        order.post_only and "post only",
        order.reduce_only and "reduce only",
        order.display_qty is not None and f"showing {show(order.display_qty)}",
    ]
    return ", ".join(part for part in parts if part)


def _pairs(pairs: Iterable[tuple[object, object]]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in pairs if value is not None)
