"""The application's view and the gateway's, compared with the venue's book."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from fixsafe import Order, sim
from tools.audit import UNPLACED, Evidence, key_of
from tools.fix_clients.application import order_of

STATES = {
    "0": "open",
    "5": "open",  # Replaced, in FIX 4.2
    "1": "partially_filled",
    "2": "filled",
    "4": "canceled",
    "8": "rejected",
}
ROUNDING = Decimal("1e-9")  # of a value that is worked out from an AvgPx of 15 digits
_ENVELOPE = (9, 10, 34, 43, 52, 97, 122)


@dataclass
class ClientEvidence(Evidence):
    is_direct: bool = False
    sent: list[dict[int, str]] = field(default_factory=list)  # by the application
    heard: list[dict[int, str]] = field(default_factory=list)


class HeardTrade(NamedTuple):
    qty: Decimal
    price: Decimal
    is_inferred: bool


@dataclass
class HeardOrder:
    reports: list[dict[int, str]] = field(default_factory=list)
    trades: dict[str, HeardTrade] = field(default_factory=dict)  # net, by their latest ExecIDs

    def take(self, report: dict[int, str]) -> Iterator[str]:
        self.reports.append(report)
        former = self.trades.pop(report.get(19), None)
        if 19 in report and not former:
            yield f"has a correction of {report[19]}, which is not among its trades"
        if Decimal(report.get(32, 0)) and report[150] != "H" and report.get(20) != "1":
            is_inferred = former.is_inferred if former else "inferred" in report.get(58, "")
            qty, price = Decimal(report[32]), Decimal(report[31])
            self.trades[report[17]] = HeardTrade(qty, price, is_inferred)
        if (total := sum(trade.qty for trade in self.trades.values())) != Decimal(report[14]):
            yield f"has trades for {total} at a report with 14={report[14]}"


def doubled(seen: Evidence) -> dict[str, int]:
    return {key: count for key, count in Counter(map(key_of, seen.book)).items() if count > 1}


def audit(seen: ClientEvidence) -> Iterator[str]:
    """The worst comes first, as a report shows only so many."""
    yield from (f"{key} made {count} orders at the venue" for key, count in doubled(seen).items())
    yield from seen.faults_seen
    for who, messages in (("sent", seen.sent), ("got", seen.heard)):
        for reject in (one for one in messages if one[35] in "3j"):
            yield f"the application {who} a 35={reject[35]}: {reject}"
    views: dict[str, HeardOrder] = defaultdict(HeardOrder)
    yield from read_reports(seen.heard, views)
    book = {key_of(order): order for order in seen.book if order.terms.symbol != "FIRST"}
    placed = {one[11] for one in seen.sent if one[35] == "D"}
    for key in sorted(placed | book.keys()):
        if key not in views:
            yield f"{key} is lost"
            continue
        faults = list(audit_view(views[key], book.get(key)))
        if not seen.is_direct:
            faults += audit_ours(seen.orders.get(f"oms:{key}"), views[key], book.get(key))
        yield from (f"{key} {fault}" for fault in dict.fromkeys(faults))
    answered = {one[11] for one in seen.heard if one[35] in "89"}
    for cl_ord_id in {one[11] for one in seen.sent if one[35] in "FG"} - answered:
        yield f"{cl_ord_id} was never answered"


def read_reports(heard: list[dict[int, str]], views: dict[str, HeardOrder]) -> Iterator[str]:
    """As any application does, it skips a flagged report that it has had before."""
    bodies, exec_ids = set(), set()
    for report in (one for one in heard if one[35] == "8"):
        body = frozenset(field for field in report.items() if field[0] not in _ENVELOPE)
        if body in bodies and "Y" in (report.get(43), report.get(97)):
            continue
        if report[17] in exec_ids and report[17] != "0":  # which a status reply has
            yield f"{order_of(report)} has two reports with ExecID {report[17]}"
        bodies.add(body)
        exec_ids.add(report[17])
        yield from (f"{order_of(report)} {fault}" for fault in views[order_of(report)].take(report))


def audit_view(view: HeardOrder, theirs: sim.Order | None) -> Iterator[str]:
    last = view.reports[-1]
    state = STATES.get(last[39], f"left with 39={last[39]}")
    if len({report[37] for report in view.reports}) > 1:
        yield "has more than one OrderID"
    if theirs is None:
        if state not in ("rejected", "canceled") or view.trades:
            yield f"is {state} to the application, and the venue never had it"
        return
    if any(report[39] == "8" for report in view.reports):
        yield "was falsely called rejected"
    heard = state, *(Decimal(last.get(tag, 0)) for tag in (38, 44, 14))
    if heard != terms_of(theirs):
        yield f"is {heard} to the application, and at the venue {terms_of(theirs)}"
    trades = view.trades.values()
    if not are_same_fills([(one.qty, one.price, one.is_inferred) for one in trades], theirs):
        yield f"has the trades {list(trades)}, and at the venue {theirs.fills}"


def audit_ours(ours: Order | None, view: HeardOrder, theirs: sim.Order | None) -> Iterator[str]:
    if ours is None:
        if theirs or view.reports[-1][39] != "8":
            yield "is unknown to the gateway"
    elif theirs is None:
        if ours.status not in (*UNPLACED, "canceled"):
            yield f"is {ours.status} to the gateway, and the venue never had it: {ours.reason}"
    elif (held := (ours.status, ours.qty, ours.price, ours.filled_qty)) != terms_of(theirs):
        yield f"is {held} to the gateway, and at the venue {terms_of(theirs)}: {ours.reason}"
    elif not are_same_fills([(one.qty, one.price, not one.exec_id) for one in ours.fills], theirs):
        yield f"has the fills {ours.fills} at the gateway, and at the venue {theirs.fills}"
    elif ours.pending:
        yield f"is left with a {ours.pending} pending"


def terms_of(order: sim.Order) -> tuple[str, Decimal, Decimal | None, Decimal]:
    return order.state.value, order.terms.qty, order.terms.price, order.filled_qty


def are_same_fills(fills: list[tuple[Decimal, Decimal | None, bool]], theirs: sim.Order) -> bool:
    """Each is one of the venue's. Inferred ones stand for those whose reports it has lost."""
    reported = Counter((qty, price) for qty, price, is_inferred in fills if not is_inferred)
    value = sum(qty * (price or 0) for qty, price, _ in fills)
    return (
        reported <= Counter((fill.qty, fill.price) for fill in theirs.fills)
        and sum(qty for qty, *_ in fills) == theirs.filled_qty
        and abs(value - theirs.filled_value) <= theirs.filled_value * ROUNDING
    )


def summarize(seen: ClientEvidence) -> str:
    views: dict[str, HeardOrder] = defaultdict(HeardOrder)
    list(read_reports(seen.heard, views))
    counts, known = Counter(seen.counts), set()
    for request in (one for one in seen.sent if one[35] in "DFGH"):
        if request[35] != "H" and request[11] in known:
            counts[f"resends {'with' if 97 in request else 'without'} 97=Y"] += 1
        else:
            counts[f"35={request[35]}"] += 1
            known.add(request[11])
    for report in (one for one in seen.heard if one[35] == "8"):
        counts.update(f"reports with {tag}=Y" for tag in (43, 97) if tag in report)
    trades = [trade for view in views.values() for trade in view.trades.values()]
    counts |= {
        "orders at the venue": sum(order.terms.symbol != "FIRST" for order in seen.book),
        "orders placed more than once": len(doubled(seen)),
        "orders that the venue refused": len(set(map(key_of, seen.refusals))),
        "trades": len(trades),
        "of those, inferred": sum(trade.is_inferred for trade in trades),
        "corrections and busts": sum(19 in one for view in views.values() for one in view.reports),
    }
    counts.update(f"ended {STATES.get(view.reports[-1][39], 'pending')}" for view in views.values())
    return "\n".join(f"{count:>10,} {name}" for name, count in counts.items())
