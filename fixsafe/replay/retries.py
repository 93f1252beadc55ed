"""Finds an order that timed out and was sent again under a new ClOrdID, or on another session.

No ID ties the two together, and a program that slices a large order also sends equal ones. What
tells them apart is that a retry goes because no answer came, and a slice goes regardless.
"""

from collections.abc import Hashable, Iterable
from itertools import pairwise
from math import inf
from operator import attrgetter

from fixsafe.replay.findings import Findings, duration
from fixsafe.replay.spool import LogEntry, Spool
from fixsafe.replay.tracked import amount, are_days_apart
from fixsafe.replay.verdicts import TIMEOUT_SECONDS_MIN, ReplayedOrder

# Account, currency, OrdType, TimeInForce, the firm behind a hub, and the instrument.
_TERMS = (1, 15, 40, 59, 115, 48, 65, 167, 200, 201, 205, 541)
_AMOUNTS = (38, 44, 99, 152, 202)  # OrderQty, Price, StopPx, CashOrderQty, StrikePrice
_NEIGHBOURS = 10  # equal orders on each side, that show the program's pace
_PACE_FACTOR = 1.5


def flag_retries(orders: list[ReplayedOrder], spool: Spool, findings: Findings) -> None:
    suspects = {(order.symbol, order.side) for order in orders if order.wait}
    by_terms: dict[Hashable, list[ReplayedOrder]] = {}
    for order in orders if suspects else ():
        if order.sendings and (order.symbol, order.side) in suspects:
            sent = spool.get(order.ref)
            get = sent.message.values.get
            terms = (*map(get, _TERMS), *(amount(sent, tag) for tag in _AMOUNTS))
            key = (sent.flow.sender, order.symbol, order.side, terms)
            by_terms.setdefault(key, []).append(order)
    for equal in by_terms.values():
        equal.sort(key=attrgetter("time"))
        for index, (first, second) in enumerate(pairwise(equal)):
            if _may_be_retry(first, second):
                nearby = equal[max(index - _NEIGHBOURS, 0) : index + 2 + _NEIGHBOURS]
                if not _keeps_pace(nearby, second.time - first.time):
                    _flag(first, second, spool, findings)


def _may_be_retry(first: ReplayedOrder, second: ReplayedOrder) -> bool:
    wait, session = first.wait, first.session
    if wait is None or isinstance(session, str):
        return False
    is_as_logged = session is second.session and session.is_interleaved
    if is_as_logged and first.source == second.source and (wait.answer_ref or inf) < second.ref:
        return False
    return (
        (second.time - first.time >= TIMEOUT_SECONDS_MIN or wait.was_left_unknown)
        and second.time <= wait.until
        and (first.cl_ord_id != second.cl_ord_id or session is not second.session)
        and first.may_stand
        and second.may_stand
        and not first.status == second.status == "in_doubt"
        and not are_days_apart(first.time, second.time)
    )


def _keeps_pace(equal: list[ReplayedOrder], interval: float) -> bool:
    """Whether the program also sends such orders this far apart just after it got an answer."""
    answers = [order.wait.until if order.wait else order.time for order in equal]
    return any(
        interval / _PACE_FACTOR <= after.time - before.time <= interval * _PACE_FACTOR
        and any(before.time <= answer < after.time for answer in answers)
        for before, after in pairwise(equal)
    )


def _flag(first: ReplayedOrder, second: ReplayedOrder, spool: Spool, findings: Findings) -> None:
    outcomes = (
        f"{one.cl_ord_id} ({one.status}, {one.filled_qty} filled)" for one in (first, second)
    )
    where = "" if first.session is second.session else " on another session"
    text = (
        f"Order {second.cl_ord_id} has the terms of {first.cl_ord_id}, and went{where} "
        f"{duration(second.time - first.time)} later, while the outcome of that one was unknown. "
        f"If it was a retry, the order is doubled: {' and '.join(outcomes)}."
    )
    shown = sorted((*_outline(first, spool), *_outline(second, spool)), key=attrgetter("ref"))
    sent = spool.get(second.ref)
    if not sent.flow.session.is_interleaved or any(one.source != sent.source for one in shown):
        shown.sort(key=lambda one: one.flow.reverse.own_time(one.time))
    left_out = len(first.refs) + len(second.refs) - len(shown)
    orders = (second.ref, first.ref)
    findings.add("possible_retry", sent, text, shown, orders=orders, left_out=left_out)


def _outline(order: ReplayedOrder, spool: Spool) -> Iterable[LogEntry]:
    """How it began, and how it ended."""
    return map(spool.get, {order.ref, *order.refs[:3], *order.refs[-2:]})
