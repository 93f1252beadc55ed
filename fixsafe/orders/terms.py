"""An order's quantity and prices (38, 44, 99) as a report shows them, which may mislead."""

from decimal import Decimal

from msgspec.structs import replace

from fixsafe.orders.model import EXACT, ZERO, ExecType, ExecutionReport, OrderParams, OrdStatus
from fixsafe.orders.state import OrderRecord, Request


def shows(report: ExecutionReport, params: OrderParams | None) -> bool:
    """None of its 38, 44 and 99 differs."""
    return params is not None and as_reported(params, report) == params


def as_reported(params: OrderParams, report: ExecutionReport) -> OrderParams:
    # Venues write 0 for a value that they do not report.
    return params.amended(report.qty or None, report.price or None, report.stop_price or None)


def shows_newer(order: OrderRecord, report: ExecutionReport, latest: Request) -> bool:
    """The terms of the latest accepted request, or any that have followed."""
    newer = order.params, latest.params, *(request.params for request in order.outstanding)
    return any(shows(report, params) for params in newer)


def with_true_qty(order: OrderRecord, report: ExecutionReport) -> ExecutionReport:
    """Its 14 and 151 give the size, where its 38 is missing or only repeats the order's first."""
    filled, left, first = report.cum_qty, report.leaves_qty, order.chain[0].params
    if filled is None or left is None or left < 0:
        return report
    if order.params.display_qty:  # its 151 may be only what shows
        return report
    qty = EXACT.add(filled, left)
    if not qty or report.ord_status is not (OrdStatus.WORKING if left else OrdStatus.FILLED):
        return report
    if report.qty is None and report.exec_type in (ExecType.STATUS, ExecType.RESTATED):
        return replace(report, qty=qty)
    if report.exec_type is ExecType.TRADE and first and first.qty == report.qty != qty:
        sizes = order.params.qty, *(link.params.qty for link in order.chain if link.params)
        if EXACT.add(qty, order.fills.totals.carried_qty) in sizes:
            return replace(report, qty=qty, price=None, stop_price=None)
    return report


def without_first_terms(order: OrderRecord, fill: ExecutionReport) -> ExecutionReport:
    """Some venues repeat those in each fill, where they then say nothing of a replace."""
    named = order.named(fill.cl_ord_id)
    goes_back = named is not None and named.index > 0 and shows(fill, named.params)
    has_grown = (fill.cum_qty or ZERO) > order.params.qty
    if goes_back or has_grown or not shows(fill, order.chain[0].params):
        return fill
    return replace(fill, qty=None, price=None, stop_price=None)


def shows_unknown_terms(order: OrderRecord, report: ExecutionReport) -> bool:
    """Neither the order's, nor those of a replace on its way, nor a mere repeat of the first."""
    report = without_first_terms(order, report)
    report = replace(report, qty=qty_of(report))
    known = order.params, *(request.params for request in order.outstanding)
    return not any(shows(report, params) for params in known)


def qty_of(report: ExecutionReport) -> Decimal | None:
    if report.qty is None and report.leaves_qty and report.cum_qty is not None:
        return EXACT.add(report.cum_qty, report.leaves_qty)
    return report.qty


def is_fill(report: ExecutionReport) -> bool:
    """Also one that a drop copy has brought already."""
    return report.exec_type is ExecType.TRADE or bool(report.sighting and report.sighting.qty)


def is_overnight(order: OrderRecord, report: ExecutionReport) -> bool:
    return report.ord_status is OrdStatus.DONE_FOR_DAY and order.params.lasts
