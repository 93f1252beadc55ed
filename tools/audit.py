"""What a run under faults leaves behind, compared with the venue's book."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from fixsafe import Order, Position, sim
from fixsafe.orders.views import Trade

LOT = 1000  # key k7 has a quantity from 7001 to 7999, which names it in the venue's book
UNPLACED = ("not_placed", "rejected")
UNSETTLED = ("queued", "sent", "in_doubt")


class Streamed(NamedTuple):
    """What the audit keeps of an event."""

    id: int
    key: str | None
    status: str | None
    filled_qty: Decimal | None = None
    trades: tuple[Trade, ...] = ()


@dataclass
class Evidence:
    lookup: str  # which orders the venue's status replies see
    counts: Counter[str] = field(default_factory=Counter)
    faults_seen: list[str] = field(default_factory=list)  # seen while it ran
    # What the callers were told
    placed: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    canceled: set[str] = field(default_factory=set)
    live_events: list[Streamed] = field(default_factory=list)
    # What the gateway says at the end
    orders: dict[str, Order] = field(default_factory=dict)
    positions: list[Position] = field(default_factory=list)
    stored_events: list[Streamed] = field(default_factory=list)
    # What the proxy and the venue saw
    wire_ids: list[int] = field(default_factory=list)  # but for resends
    cancel_rejects: set[str] = field(default_factory=set)  # the ClOrdID of each 35=9
    book: list[sim.Order] = field(default_factory=list)
    refusals: list[sim.Order] = field(default_factory=list)


def key_of(order: sim.Order) -> str:
    return f"k{order.terms.qty // LOT}"


def audit(seen: Evidence) -> Iterator[str]:
    """The worst comes first, as a report shows only so many."""
    for key, count in Counter(map(key_of, seen.book)).items():
        if count > 1:
            yield f"{key} made {count} orders at the venue"
    yield from seen.faults_seen
    book = {key_of(order): order for order in seen.book}
    for key in (seen.placed | book.keys()) - seen.orders.keys():
        yield f"{key} is lost"
    rejected, arrived = set(map(key_of, seen.refusals)), arrivals(seen)
    for key, order in seen.orders.items():
        if not is_settled(order, seen.lookup, arrived):
            pending = order.pending or "nothing"
            yield f"{key} is left {order.status}, with {pending} pending: {order.reason}"
        yield from (f"{key} {fault}" for fault in audit_order(order, book.get(key), seen))
    yield from audit_trades(seen.live_events, book)
    for _, key, status, *_ in seen.live_events:  # a verdict that was taken back is false too
        if status in UNPLACED and (key in book or (status == "rejected" and key not in rejected)):
            yield f"{key} was falsely called {status}"

    net: dict[str, Decimal] = defaultdict(Decimal)
    for theirs in seen.book:
        net[theirs.terms.symbol] += theirs.filled_qty * (1 if theirs.terms.side == "buy" else -1)
    for position in seen.positions:
        net[position.symbol] -= position.net_qty
    yield from (f"the position in {symbol} is off by {qty}" for symbol, qty in net.items() if qty)

    for earlier, later in itertools.pairwise(seen.wire_ids):
        if later <= earlier:
            yield f"ClOrdID {later} left after {earlier}"
    if [event[0] for event in seen.live_events] != list(range(1, len(seen.live_events) + 1)):
        yield "the events are not numbered without gaps"
    if seen.live_events != seen.stored_events:
        yield "the stored events differ from those that were streamed"


def arrivals(seen: Evidence) -> set[str]:
    """The keys and the ClOrdIDs of all that the venue has acted on."""
    orders = (*seen.book, *seen.refusals)
    return seen.cancel_rejects.union(map(key_of, orders), *(order.chain for order in orders))


def is_settled(order: Order, lookup: str, arrived: set[str]) -> bool:
    """To a lookup of open orders, a request that never arrived looks like one that has filled."""
    if lookup == "open" and order.status == "in_doubt":
        return order.key not in arrived
    if lookup == "open" and order.status == "filled" and order.pending:
        # The replace would have raised its quantity, so a cancel stands too.
        replaces = (link for link in order.chain if link.kind == "replace")
        return any(link.status == "in_doubt" and link.cl_ord_id not in arrived for link in replaces)
    return order.status not in UNSETTLED and not order.pending


def audit_trades(events: list[Streamed], book: dict[str, sim.Order]) -> Iterator[str]:
    """A program that books each trade has the order's total at once, and the venue's at the end."""
    booked: dict[str, Counter] = defaultdict(Counter)  # by key, then by ExecID and price
    for event in filter(lambda event: event.key, events):
        for trade in event.trades:
            lot = (trade.exec_id, trade.price) if trade.exec_id else "inferred"
            booked[event.key][lot] += trade.qty
        if (total := booked[event.key].total()) != event.filled_qty:
            yield f"{event.key} has trades for {total} at event {event.id}, not {event.filled_qty}"
    for key in booked.keys() | book.keys():
        fills = book[key].fills if key in book else ()
        theirs = Counter({(fill.exec_id, fill.price): fill.qty for fill in fills})
        if booked[key] != theirs:
            yield f"{key} has trades {dict(booked[key])}, and at the venue {dict(theirs)}"


def audit_order(ours: Order, theirs: sim.Order | None, seen: Evidence) -> Iterator[str]:
    if ours.key in seen.replaced and "replace" not in (link.kind for link in ours.chain):
        yield "has lost its replace"
    if theirs is None:
        if ours.status not in (*UNSETTLED, *UNPLACED, "canceled") or ours.filled_qty:
            yield f"is {ours.status}, and the venue never had it"
        return
    if ours.key in seen.canceled and theirs.is_open:
        yield "is still open at the venue after its cancel"
    for what, our, their in (
        ("status", ours.status, theirs.state),
        ("terms", (ours.qty, ours.price), (theirs.terms.qty, theirs.terms.price)),
        ("filled quantity", ours.filled_qty, theirs.filled_qty),
        ("fills", fills_of(ours), fills_of(theirs)),
    ):
        if our != their:
            yield f"has {what} {our}, and at the venue {their}"


def fills_of(order: Order | sim.Order) -> list[tuple[str, Decimal, Decimal | None]]:
    return sorted((fill.exec_id or "inferred", fill.qty, fill.price) for fill in order.fills)


def doubts(seen: Evidence) -> tuple[set[str], set[str]]:
    """The keys that were ever in doubt, and those of them that no longer are. Nobody resolves."""
    ever = {event.key for event in seen.live_events if event.status == "in_doubt"}
    return ever, {key for key in ever & seen.orders.keys() if seen.orders[key].reached("ack")}


def summarize(seen: Evidence) -> str:
    ever, ended = doubts(seen)
    counts = seen.counts | Counter(
        {
            "keys": len(seen.orders),
            "orders at the venue": len(seen.book),
            "fills": sum(len(order.fills) for order in seen.book),
            "trades": sum(len(event.trades) for event in seen.live_events),
            "replaces": len(seen.replaced),
            "cancels": len(seen.canceled),
            "events": len(seen.stored_events),
            "orders once in doubt": len(ever),
            "of those, ended by themselves": len(ended),
        }
    )
    statuses = Counter(f"ended {order.status}" for order in seen.orders.values())
    return "\n".join(f"{count:>10,} {name}" for name, count in (counts | statuses).items())
