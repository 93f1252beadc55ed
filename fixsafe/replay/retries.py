"""Finds an order that timed out and was sent again under a new ClOrdID, or on another session.

No ID ties the two together, and a program that slices a large order also sends equal ones. What
tells them apart is that a retry goes because no answer came, and a slice goes regardless.
"""

from collections.abc import Hashable
from itertools import pairwise
from math import inf
from operator import attrgetter

from fixsafe.replay.findings import duration
from fixsafe.replay.index import LogIndex
from fixsafe.replay.sessions import Flow
from fixsafe.replay.spool import LogEntry
from fixsafe.replay.tracked import amount, are_days_apart
from fixsafe.replay.verdicts import TIMEOUT_SECONDS_MIN, ReplayedOrder
from fixsafe.wire import tags

# Currency, OrdType, TimeInForce, the firm behind a hub, and the instrument.
_TERMS = (15, 40, 59, 115, 48, 65, 167, 200, 201, 205, 541)
_AMOUNTS = (38, 44, 99, 152, 202)  # OrderQty, Price, StopPx, CashOrderQty, StrikePrice
_NEIGHBOURS = 10  # equal orders on each side, that show the program's pace
_PACE_FACTOR = 1.5


def flag_retries(orders: list[ReplayedOrder], index: LogIndex) -> None:
    suspects = {(order.symbol, order.side) for order in orders if order.wait or order.is_resend}
    resent = {order.cl_ord_id for order in orders if order.is_resend}
    flows: dict[int, Flow] = {}  # by the order's ref
    groups: dict[tuple[str, str | None, Hashable], list[ReplayedOrder]] = {}
    for order in orders if suspects else ():
        if order.sendings and (order.symbol, order.side) in suspects:
            sent = index.spool.get(order.ref)
            flows[order.ref], terms = sent.flow, (order.symbol, order.side, _terms(sent, index))
            groups.setdefault(("sender", sent.flow.sender, terms), []).append(order)
            groups.setdefault(("target", sent.flow.target, terms), []).append(order)
            if order.cl_ord_id in resent:
                groups.setdefault(("ClOrdID", order.cl_ord_id, terms), []).append(order)
    pairs: dict[int, tuple[ReplayedOrder, ReplayedOrder]] = {}  # by the retry's ref
    for (shared, *_), equal in groups.items():
        equal.sort(key=attrgetter("time"))
        for place, (first, second) in enumerate(pairwise(equal)):
            one, other = flows[first.ref], flows[second.ref]
            is_new_sender = one.sender != other.sender
            if is_new_sender and one.target == other.target and _is_one_order(first, second):
                continue
            if shared == "ClOrdID":
                # A hub that passes an order on does not double it.
                is_retry = second.is_resend and one is not other and one.target != other.sender
            else:
                nearby = equal[max(place - _NEIGHBOURS, 0) : place + 2 + _NEIGHBOURS]
                is_retry = (
                    (shared == "sender" or is_new_sender)
                    and _may_be_retry(first, second)
                    and not _keeps_pace(nearby, first, second.time - first.time)
                )
            if is_retry and first.may_stand and second.may_stand:
                pairs[second.ref] = first, second
    for first, second in pairs.values():
        _flag(first, second, index)


def _terms(sent: LogEntry, index: LogIndex) -> Hashable:
    get = sent.message.values.get
    # An account that repeats a user name is masked already in some of the spool's messages.
    account = index.secrets.scrubbed(get(tags.ACCOUNT, ""))
    return account, *map(get, _TERMS), *(amount(sent, tag) for tag in _AMOUNTS)


def _is_one_order(first: ReplayedOrder, second: ReplayedOrder) -> bool:
    """Whether the venue knew the second for the first."""
    return first.order_id is not None and first.order_id == second.order_id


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
        and not first.status == second.status == "in_doubt"
        and not are_days_apart(first.time, second.time)
    )


def _keeps_pace(equal: list[ReplayedOrder], first: ReplayedOrder, interval: float) -> bool:
    """Whether the program also sends such orders this far apart just after it got an answer."""
    answers = [order.wait.until if order.wait else order.time for order in equal]
    # A venue may hold all slices as Pending New. That of `first` alone shows no pace.
    answers += (one.time for one in equal if one.wait and one.wait.was_pending and one is not first)
    return any(
        interval / _PACE_FACTOR <= after.time - before.time <= interval * _PACE_FACTOR
        and any(before.time <= answer < after.time for answer in answers)
        for before, after in pairwise(equal)
    )


def _flag(first: ReplayedOrder, second: ReplayedOrder, index: LogIndex) -> None:
    outcomes = (
        f"{one.cl_ord_id} ({one.status}, {one.filled_qty} filled)" for one in (first, second)
    )
    where = "" if first.session is second.session else " on another session"
    sign = "marked as a resend" if second.is_resend else "while the outcome of that one was unknown"
    text = (
        f"Order {second.cl_ord_id} has the terms of {first.cl_ord_id}, and went{where} "
        f"{duration(second.time - first.time)} later, {sign}. "
        f"If it was a retry, the order is doubled: {' and '.join(outcomes)}."
    )
    shown = [index.spool.get(ref) for ref in sorted((*_outline(first), *_outline(second)))]
    sent = index.spool.get(second.ref)
    if not sent.flow.session.is_interleaved or any(one.source != sent.source for one in shown):
        shown.sort(key=lambda one: one.flow.reverse.own_time(one.time))
    left_out = len(first.refs) + len(second.refs) - len(shown)
    orders = (second.ref, first.ref)
    index.findings.add("possible_retry", sent, text, shown, orders=orders, left_out=left_out)


def _outline(order: ReplayedOrder) -> set[int]:
    """How it began, and how it ended."""
    return {order.ref, *order.refs[:3], *order.refs[-2:]}
