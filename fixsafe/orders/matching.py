"""Which order a report, a reject or a fill is about."""

from math import inf

from msgspec.structs import replace

from fixsafe.orders import protocol as p
from fixsafe.orders.live import LiveOrders
from fixsafe.orders.model import LIVE, REVISIONS, ExecType, ExecutionReport, Status, plain
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.scheduler import Slot
from fixsafe.orders.sightings import COPY
from fixsafe.orders.state import OrderRecord

STRAYS_SHOWN = 3
CLOCKS_APART_MAX = 13 * 3600.0  # seconds; a venue may write its local time


def by_cl_ord_id(orders: LiveOrders, cl_ord_id: str | None) -> Slot | None:
    if not cl_ord_id:
        return None
    number = orders.history.number_of_cl_ord_id(cl_ord_id)  # the store has each before it leaves
    if number and (slot := orders.slots.get(number) or orders.slot(number)):
        return slot
    adopted = orders.history.numbers_adopted_as(cl_ord_id, orders.names)
    return orders.slot(adopted[0] if adopted else orders.new_ids.get(cl_ord_id))


def by_other_means(
    orders: LiveOrders, report: ExecutionReport, request: p.StatusRequest | None
) -> Slot | None:
    """By its 41, its question or its OrderID, unless it names an order of another session."""
    names = filter(None, (report.cl_ord_id, report.orig_cl_ord_id))
    slot = by_cl_ord_id(orders, report.orig_cl_ord_id)
    if slot is None and any(map(orders.history.number_of_cl_ord_id, names)):
        return None
    return (
        slot
        or orders.slot(request.order or None if request else None)
        or _by_order_id(orders, report)
    )


def shown_ended(orders: LiveOrders, reject: p.CancelReject) -> Slot | None:
    """By the 35=9 of a request that is not in this store, as after a restore."""
    status, evidence = reject.ord_status, reject.why.evidence
    if status is None or status in LIVE or evidence is None:
        return None
    names = reject.cl_ord_id, reject.orig_cl_ord_id, reject.order_id
    return by_other_means(orders, ExecutionReport(ExecType.UPDATE, status, evidence, *names), None)


def is_ours(orders: LiveOrders, report: ExecutionReport) -> bool:
    slot = by_cl_ord_id(orders, report.cl_ord_id) or by_other_means(orders, report, None)
    return slot is not None and _fits(slot, replace(report, symbol=None))


def may_be_unnamed(orders: LiveOrders, report: ExecutionReport) -> bool:
    """It fits an order whose OrderID is about to come."""
    waiting = (slot for slot in orders.slots.values() if _awaits_order_id(slot.order))
    return any(_fits(slot, report) for slot in waiting)


def _awaits_order_id(order: OrderRecord) -> bool:
    """Some venues give a new one at each replace."""
    return order.status is Status.SENT or bool((request := order.current) and request.is_awaited)


def _fits(slot: Slot, report: ExecutionReport) -> bool:
    params = slot.order.params
    is_its_side = report.side is None or (report.side == "buy") == (params.side == "buy")
    return is_its_side and report.symbol in (None, params.symbol)


def despite_shared_id(orders: LiveOrders, named: Slot, report: ExecutionReport) -> Slot | None:
    """A ClOrdID that the venue's desk gave one order, such as MANUAL, may come for others too."""
    order = named.order
    link = order.named(report.cl_ord_id)
    if link is None or link.attempts or report.order_id in (None, order.order_id):
        return named
    other = by_other_means(orders, replace(report, cl_ord_id=None), None)
    return other or (named if report.symbol in (None, order.params.symbol) else None)


def _by_order_id(orders: LiveOrders, report: ExecutionReport) -> Slot | None:
    """Venues reuse OrderIDs, so it must fit one order, and a finished one only by default."""
    if report.order_id is None:
        return None
    numbers = orders.history.numbers_of_order_id(report.order_id)
    if newest := orders.new_order_ids.get(report.order_id):
        numbers.append(newest)
    copied_at = (report.evidence.source and report.at) or inf  # a drop copy may replay old days
    is_revision = report.exec_type in REVISIONS
    may_have_ended = report.cl_ord_id is None or is_revision
    slots = map(orders.slot if may_have_ended else orders.slots.get, sorted(set(numbers))[::-1])
    fitting = [
        slot
        for slot in slots
        if slot and slot.order.order_id == report.order_id and _fits(slot, report)
        if copied_at > slot.order.created_at - CLOCKS_APART_MAX
    ]
    working = [slot for slot in fitting if not slot.order.is_finished]
    if working:
        return working[0] if len(working) == 1 else None
    if not (fitting and report.qty in (None, fitting[0].order.params.qty)):
        return None
    is_its_revision = is_revision and _has_fill_today(orders, fitting[0].order, report.ref_exec_id)
    return fitting[0] if report.cl_ord_id is None or is_its_revision else None


def _has_fill_today(orders: LiveOrders, order: OrderRecord, exec_id: str | None) -> bool:
    """ExecIDs too may start again each day."""
    places, venue = order.fills.places, orders.venue
    is_today = venue.calendar.next_forgetting(order.confirmed_at.utc) > venue.day_began
    return is_today and exec_id is not None and (exec_id in places or COPY + exec_id in places)


def unexplained(orders: LiveOrders, answer: p.OrderNotFound) -> Reason | None:
    """What may be the order's doing, although the lookup does not show the order."""
    symbol = answer.request.params.symbol
    strays = [fill.text for fill in answer.recent_fills if not _owns(orders, fill.order_id, symbol)]
    found = strays[:STRAYS_SHOWN]
    if len(strays) > STRAYS_SHOWN:
        found.append(f"{len(strays) - STRAYS_SHOWN} more fills")
    own = None if answer.position is None else orders.history.net_qty(orders.names, symbol)
    if answer.position is not None and own is not None and answer.position != own:
        found.append(f"a position of {plain(answer.position)} where our fills make {plain(own)}")
    return because(Code.STRAY_FILLS, ", ".join(found)) if found else None


def _owns(orders: LiveOrders, order_id: str | None, symbol: str) -> bool:
    numbers = orders.history.numbers_of_order_id(order_id) if order_id else ()
    known = (slot.order for slot in map(orders.slot, numbers) if slot)
    return any((order.order_id, order.params.symbol) == (order_id, symbol) for order in known)
