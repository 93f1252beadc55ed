"""Following a replace that this store never sent, such as one made after its backup."""

from fixsafe.instant import Instant
from fixsafe.orders.order import Order, Request
from fixsafe.orders.report import Kind, Report, State

ID_LENGTH_MAX = 64  # the ID becomes a key in the store


def adopt_new_id(order: Order, report: Report, now: Instant) -> bool:
    """Take the ID that the order now has, or its cancels would fail and its fills be foreign."""
    new_id, old_id = report.cl_ord_id, report.orig_cl_ord_id
    if not (new_id and old_id) or new_id in order.named or order.current or order.end:
        return False
    follows = report.kind is Kind.REPLACED and old_id == order.cl_ord_id
    is_current = report.kind is Kind.STATUS and report.state is State.WORKING
    if not (follows or is_current) or len(new_id) > ID_LENGTH_MAX:
        return False
    request = Request(len(order.chain), "replace", now, (), cl_ord_id=new_id, orig_cl_ord_id=old_id)
    order.add(request)
    order.close(request, "accepted", "this store did not send it")
    order.cl_ord_id, order.named[new_id] = new_id, request
    order.note("recovery", f"a replace that this store did not send named the order {new_id}")
    return True
