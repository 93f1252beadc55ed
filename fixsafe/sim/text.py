"""The lines that `fixsafe sim` prints. Clients' text is in them as it came."""

from fixsafe.sim.faults import FaultKind, FixFault
from fixsafe.sim.records import OrderCancelReject, RawReply, Reply, SimExecType, Terms
from fixsafe.wire import tags
from fixsafe.wire.message import Message

_REQUESTS = {"D": "order", "F": "cancel", "G": "replace", "H": "status request"}
_FAULTS = {
    FaultKind.NEVER_ARRIVED: "never arrives",
    FaultKind.REPLY_LOST: "is acted on, but the replies are lost",
    FaultKind.LATE: "will be acted on in {delay:g} s",
    FaultKind.SILENT: "is not read, nor is anything after it on this connection",
    FaultKind.NO_REPLY: "is acted on, but never answered",
    FaultKind.UNKNOWN_OUTCOME: "is {acted}, and answered with a time-out",
}


def _name(msg_type: str) -> str:
    return _REQUESTS.get(msg_type, f"35={msg_type}")


def describe_terms(terms: Terms) -> str:
    price = "market" if terms.price is None else f"{terms.price:f}"
    stop = "" if terms.stop_price is None else f", stop {terms.stop_price:f}"
    kind = f", {terms.type}" if terms.type.endswith(("pegged", "close")) else ""
    return f"{terms.side} {terms.qty:f} {terms.symbol} at {price}{stop}{kind}"


def describe_fault(fault: FixFault, message: Message) -> str:
    what = _FAULTS[fault.kind].format(
        delay=fault.delay, acted="acted on" if fault.acted else "dropped"
    )
    return f"fault {fault.kind}: {_name(message.type)} {message.get(tags.CL_ORD_ID)} {what}"


def describe_reply(reply: Reply) -> str:
    if isinstance(reply, RawReply):
        words = reply.fields.get(tags.TEXT) or f"answered with 35={reply.msg_type}"
        return f"{_name(reply.request.msg_type)} {reply.request.cl_ord_id}: {words}"
    order, request = reply.order, reply.request
    if request is None:
        assert order is not None
        subject = f"order {order.cl_ord_id}"
    else:
        resent = " (97=Y)" if request.poss_resend else ""
        subject = f"{_name(request.msg_type)} {request.cl_ord_id}{resent}"
    if isinstance(reply, OrderCancelReject) or reply.event is SimExecType.REJECTED:
        return f"{subject} rejected: {reply.text}"
    if order is None:
        return f"{subject}: unknown order"
    if reply.fill is not None:
        fill = f"{reply.event.name.lower()} of {reply.fill.qty:f} at {reply.fill.price:f}"
        return f"{subject}: {fill}, {order.leaves_qty:f} left"
    match reply.event:
        case SimExecType.NEW | SimExecType.REPLACED:
            return f"{subject} accepted: {describe_terms(order.terms)}"
        case SimExecType.STATUS:
            return f"{subject}: the order is {order.state}"
        case _:
            return f"{subject}: {reply.event.name.lower().replace('_', ' ')}"
