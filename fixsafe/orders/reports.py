"""What a venue's report does to an order."""

from decimal import Decimal

from fixsafe.orders.numbers import EXACT, plain
from fixsafe.orders.order import Order, Request, Status
from fixsafe.orders.report import ADJUSTMENTS, Kind, Report, State
from fixsafe.orders.terms import Terms

PENDING = frozenset({State.PENDING_NEW, State.PENDING_CANCEL, State.PENDING_REPLACE})
_FIRST_ANSWER = (Status.SENT, Kind.UPDATE, State.WORKING)
_PENDING_NEW = "the venue has the order, but has not yet accepted it"


def accept_plain_ack(order: Order, report: Report) -> bool:
    """A short cut for the usual first answer, to which `apply_report` would add nothing."""
    if (order.status, report.kind, report.state) != _FIRST_ANSWER:
        return False
    if order.known or order.end or report.cum_qty or report.text or report.repeat:
        return False
    order.known, order.order_id = True, report.order_id
    order.close(order.chain[0], "accepted")
    order.note("step", f"the venue accepted the order ({report.evidence})")
    return True


def apply_report(order: Order, report: Report, utc: float) -> bool:
    """False if the report was a repeat, or too old to say where the order stands."""
    ledger = order.ledger
    if ledger.has_seen(report):
        order.note(
            "step", f"{report.kind} {report.exec_id} came again; ignored ({report.evidence})"
        )
        return False
    verdict = _set_verdict_aside(order, report)
    if order.chain[0].outcome != "accepted" and order.end is not Status.REJECTED:
        order.known = True
        order.close(order.chain[0], "accepted")

    if report.state is State.FILLED and report.cum_qty is None:
        report.cum_qty = report.qty or order.terms.qty
    before = ledger.cum_qty
    order.book(report, utc)
    old_id = len(order.chain) > 1 and _names_old_id(order, report)
    outdated = old_id or ledger.is_stale(report)
    replaced = not old_id and _take_terms(order, report, outdated)
    if report.order_id and not (order.order_id and (outdated or report.repeat)):
        order.order_id = report.order_id
    if not (old_id and report.kind is Kind.STATUS):
        moves_back = report.kind in ADJUSTMENTS and not ledger.is_stale(report)
        _take_state(order, report, outdated, may_reopen=replaced or moves_back)

    order.note("recovery" if order.status is Status.IN_DOUBT else "step", _describe(order, report))
    if ledger.cum_qty and (warning := _check_totals(order, report, before)):
        order.note("alert", f"{warning}. Check the fills with the venue")
    if verdict and verdict != (order.end or Status.OPEN, ledger.cum_qty):
        order.note("alert", f"this report overturns the verdict {verdict[0]}")
    if outdated or report.repeat:
        return False
    order.lost = None
    return True


def _check_totals(order: Order, report: Report, before: Decimal) -> str | None:
    ledger, shown = order.ledger, report.cum_qty
    if ledger.cum_qty > max(before, order.terms.qty):
        return f"the venue has filled more than the {plain(order.terms.qty)} ordered"
    if report.kind is Kind.FILL and ledger.excess > 0:
        return f"the fills add up to {ledger.excess:f} more than the venue's total"
    is_reply = report.kind is Kind.STATUS and not report.repeat
    if is_reply and shown is not None and shown < ledger.cum_qty:
        return f"the venue shows only {shown:f} filled: its reply is old, or a bust was missed"
    return None


def _set_verdict_aside(order: Order, report: Report) -> tuple[Status, object] | None:
    """A report beats what fixsafe or a person concluded. Returns that status and quantity."""
    refuted = order.end is Status.REJECTED and (not order.known or report.kind is Kind.FILL)
    if not (order.resolution or order.lapsed or refuted or order.end is Status.NOT_PLACED):
        return None
    verdict = (order.end or Status.OPEN, order.filled_qty)
    order.end = order.remark = order.resolution = None
    order.lapsed = False
    return verdict


def _names_old_id(order: Order, report: Report) -> bool:
    named = order.named.get(report.cl_ord_id)
    return bool(
        named and named.kind != "cancel" and named.index < order.named[order.cl_ord_id].index
    )


def _take_terms(order: Order, report: Report, outdated: bool) -> bool:
    """Adopt the terms that the report confirms. True if it confirms a replace."""
    request = order.named.get(report.cl_ord_id)
    if not request or request.kind != "replace" or request.outcome == "accepted":
        request = order.current
    in_flight = bool(request and request.terms and request.kind == "replace")
    if request and request.terms and in_flight and _confirms(order, request, request.terms, report):
        if request.outcome in ("not_placed", "rejected"):
            order.note("alert", f"the replace {request.cl_ord_id} took effect after all")
        order.close(request, "accepted")
        order.cl_ord_id = order.cl_ord_id if request.in_place else request.cl_ord_id
        order.terms = _as_reported(request.terms, report)
        return True
    is_current = report.kind is Kind.STATUS and report.state is State.WORKING and not in_flight
    if (report.kind is Kind.RESTATED and not outdated) or (
        not report.repeat and (is_current or report.kind is Kind.REPLACED)
    ):
        order.terms = _as_reported(order.terms, report)
    return False


def _as_reported(terms: Terms, report: Report) -> Terms:
    # Venues write 0 for a value that they do not report.
    return terms.amended(report.qty or None, report.price or None, report.stop_price or None)


def _confirms(order: Order, request: Request, wanted: Terms, report: Report) -> bool:
    by_name = report.cl_ord_id == request.cl_ord_id
    if by_name and report.kind is Kind.REPLACED:
        return True
    if request.outcome == "rejected" or (
        report.state in PENDING and report.kind is not Kind.REPLACED
    ):
        return False
    # Some venues echo the ID that they were asked about, and some keep the old one: terms decide.
    changed = [
        (shown, new, old)
        for shown, new, old in (
            (_qty_shown(report), wanted.qty, order.terms.qty),
            (report.price, wanted.price, order.terms.price),
            (report.stop_price, wanted.stop_price, order.terms.stop_price),
        )
        if shown and new != old
    ]
    if by_name:
        return not any(shown == old for shown, _, old in changed)
    if request.in_place and request.attempts and wanted == order.terms:
        return True  # no answer could show more of a replace that changes nothing
    return bool(changed) and all(shown == new for shown, new, _ in changed)


def _qty_shown(report: Report) -> Decimal | None:
    if report.qty is None and report.leaves_qty and report.cum_qty is not None:
        return EXACT.add(report.cum_qty, report.leaves_qty)
    return report.qty


def _take_state(order: Order, report: Report, outdated: bool, may_reopen: bool) -> None:
    lasts = order.terms.tif in ("gtc", "gtd")
    end = end_shown(report, order.ledger.cum_qty, order.terms.qty, lasts, outdated)
    if end is None:
        revived = may_reopen and report.kind is Kind.RESTATED and report.leaves_qty
        if revived or (may_reopen and order.end is Status.FILLED):
            order.end = order.remark = None
        if order.end is None and order.remark in (None, _PENDING_NEW):
            order.remark = _PENDING_NEW if report.state is State.PENDING_NEW else None
    elif order.end is None or end is Status.FILLED or (may_reopen and order.end is Status.FILLED):
        named = order.named.get(report.cl_ord_id)
        cancel = named if named and named.kind == "cancel" else order.cancel
        if cancel and end is Status.CANCELED:
            order.close(cancel, "accepted")
        remark = report.text or (report.state if report.state is State.DONE_FOR_DAY else None)
        order.finish(end, None if end is Status.FILLED else remark and str(remark))


def end_shown(
    report: Report, filled_qty: Decimal, qty: Decimal | None, lasts: bool, outdated: bool
) -> Status | None:
    """How a report says that an order ended. One that `lasts` outlives the day."""
    # A pending state outranks "filled" in a report, so the quantities decide too.
    nothing_left = qty is not None and filled_qty >= qty and (outdated or not report.leaves_qty)
    if nothing_left or (report.state is State.FILLED and not outdated):
        return Status.FILLED
    if report.state is State.CANCELED:
        return Status.CANCELED
    if report.state is State.REJECTED:
        return Status.REJECTED
    if report.state is State.EXPIRED or (report.state is State.DONE_FOR_DAY and not lasts):
        return Status.EXPIRED
    return None


def _describe(order: Order, report: Report) -> str:
    totals = f"{report.state}, {order.ledger.cum_qty:f} of {order.terms.qty:f} filled"
    if report.kind is Kind.UPDATE:
        lead = "the venue says"
    elif report.kind is Kind.STATUS:
        lead = "the venue has the order"
    elif report.kind is Kind.FILL and report.last_qty is not None:
        price = "" if report.last_price is None else f" at {report.last_price:f}"
        lead = f"fill {report.exec_id or 'without an ID'} of {report.last_qty:f}{price}"
    elif report.ref_exec_id:
        lead = f"{report.kind} of {report.ref_exec_id}"
    else:
        lead = report.kind
    words = f": {report.text}" if report.text else ""
    return f"{lead}: {totals}{words} ({report.evidence})"
