"""Writing the venue's replies in each version of FIX."""

from decimal import Decimal

from fixsafe.sim.records import (
    CxlRejReason,
    ExecReport,
    Fields,
    OrderCancelReject,
    OrderRequest,
    OrdRejReason,
    RawReply,
    Reply,
    Side,
    SimExecType,
    SimFill,
    SimOrder,
    State,
)
from fixsafe.sim.requests import SIDES, TIFS, TYPES
from fixsafe.sim.rules import Rules
from fixsafe.wire import tags
from fixsafe.wire.message import render
from fixsafe.wire.timestamps import format_utc

FIX42 = "FIX.4.2"

SIDE_CODES: dict[Side | None, str] = {side: code for code, side in SIDES.items()}
_ORD_TYPE = {name: code for code, name in TYPES.items()}
_TIME_IN_FORCE = {name: code for code, name in TIFS.items()}
_ORD_STATUS = {
    State.OPEN: "0",
    State.PARTIALLY_FILLED: "1",
    State.FILLED: "2",
    State.DONE_FOR_DAY: "3",
    State.CANCELED: "4",
    State.REFUSED: "8",
}
# These outrank the order's own state, and OrdStatus has the same code for them as ExecType.
_OUTRANKING = (
    SimExecType.PENDING_NEW,
    SimExecType.PENDING_CANCEL,
    SimExecType.PENDING_REPLACE,
    SimExecType.DONE_FOR_DAY,
)
_EXEC_TRANS_TYPE = {SimExecType.BUST: "1", SimExecType.CORRECTION: "2", SimExecType.STATUS: "3"}
_TRADE_REPORT_TRANS_TYPE = {SimExecType.BUST: "1", SimExecType.CORRECTION: "2"}
_REPRICING = "3"  # the ExecRestatementReason with which Kraken reports a fill late


Outgoing = tuple[str, Fields]  # a message's type and body


def write_reply(reply: Reply, begin_string: str, utc: float) -> Outgoing:
    if isinstance(reply, RawReply):
        return reply.msg_type, reply.fields
    if isinstance(reply, OrderCancelReject):
        return "9", cancel_reject(reply, begin_string)
    fields = execution_report(reply, utc)
    if begin_string == FIX42:
        fields |= _fix42_changes(reply, fields[tags.ORD_STATUS])
    return "8", fields


def render_body(fields: Fields) -> str:
    return render([(tag, value) for tag, value in fields.items() if value])


def fill_fields(report: ExecReport, fee: Decimal, currency: str) -> Fields:
    """The trade's ID, and its fee as the group that crypto venues send."""
    return {1003: report.exec_id, 136: "1", 137: plain(fee), 138: currency, 139: "4"}


def commission_fields(fill: SimFill, rules: Rules, currency: str | None) -> Fields:
    fee = fill.qty * fill.price * rules.rate_for(fill.is_maker)
    return {12: plain(fee), 13: "3", 479: currency, 851: "1" if fill.is_maker else "2"}


def trade_capture_report(report: ExecReport, fields: Fields) -> Outgoing:
    """35=AE with one side, from the fields of the same trade's ExecutionReport."""
    head: Fields = {571: report.exec_id, 487: _TRADE_REPORT_TRANS_TYPE.get(report.event, "0")}
    head |= {572: report.exec_ref_id, 570: "N", 55: fields[55], 32: fields[32], 31: fields[31]}
    head |= {75: str(fields[60])[:8], 60: fields[60], 552: "1"}
    of_side = (54, 37, 11, 1, 12, 13, 479, 136, 137, 138, 139, 891, 1057, 58)
    return "AE", head | {tag: fields.get(tag) for tag in of_side}


def as_expired(report: ExecReport) -> Fields:
    """For venues at which what is left of an IOC or FOK expires."""
    order = report.order
    if order and order.state is State.CANCELED and order.terms.tif in ("ioc", "fok"):
        event = "C" if report.event is SimExecType.CANCELED else report.event.value
        return {tags.EXEC_TYPE: event, tags.ORD_STATUS: "C"}
    return {}


def as_replaced(report: ExecReport) -> Fields:
    """For venues that keep FIX 4.2's OrdStatus for an order that has just been replaced."""
    just_replaced = report.event is SimExecType.REPLACED and report.order and report.order.is_open
    return {tags.ORD_STATUS: "5"} if just_replaced else {}


def plain(number: Decimal | None) -> str | None:
    return None if number is None else f"{number:f}"


def execution_report(report: ExecReport, utc: float) -> Fields:
    event, order, request = report.event, report.order, report.request
    fields: Fields = {tags.EXEC_ID: report.exec_id, tags.EXEC_TYPE: event.value}
    if order is None:
        assert request is not None
        fields |= {
            tags.ORDER_ID: "NONE",
            tags.CL_ORD_ID: request.cl_ord_id,
            tags.ORD_STATUS: _ORD_STATUS[State.REFUSED],
            tags.SYMBOL: request.symbol,
            tags.SIDE: SIDE_CODES.get(request.side),
            tags.LEAVES_QTY: "0",
            tags.CUM_QTY: "0",
            tags.AVG_PX: "0",
        }
    else:
        fields |= _order_fields(order)
        if event is SimExecType.STATUS and len(order.chain) > 1:
            fields[tags.ORIG_CL_ORD_ID] = order.chain[-2]
    if event in _OUTRANKING:
        fields[tags.ORD_STATUS] = event.value
    if request is not None and event is SimExecType.STATUS:
        fields[tags.ORD_STATUS_REQ_ID] = request.status_req_id
    elif request is not None:
        fields[tags.CL_ORD_ID] = request.cl_ord_id
        fields[tags.ORIG_CL_ORD_ID] = _former_id(request, order)
    if report.fill is not None:
        fields[tags.EXEC_REF_ID] = report.exec_ref_id
        fields[tags.LAST_QTY] = plain(report.fill.qty)
        fields[tags.LAST_PX] = plain(report.fill.price)
    if event is SimExecType.RESTATED:
        fields[tags.EXEC_RESTATEMENT_REASON] = _REPRICING
    if report.reason is not None:
        fields[tags.ORD_REJ_REASON] = str(report.reason)
    fields[tags.TRANSACT_TIME] = format_utc(utc)
    fields[tags.TEXT] = report.text
    return fields


def _former_id(request: OrderRequest, order: SimOrder | None) -> str | None:
    """OrigClOrdID, also where a cancel or an amend named its order by OrderID alone."""
    if request.orig_cl_ord_id or request.msg_type == "D" or order is None:
        return request.orig_cl_ord_id
    return next((name for name in reversed(order.chain) if name != request.cl_ord_id), None)


def _order_fields(order: SimOrder) -> Fields:
    terms = order.terms
    return {
        tags.ORDER_ID: order.order_id,
        tags.CL_ORD_ID: order.cl_ord_id,
        tags.ORIG_CL_ORD_ID: None,
        tags.ORD_STATUS: _ORD_STATUS[order.state],
        tags.ACCOUNT: terms.account,
        tags.SYMBOL: terms.symbol,
        tags.SIDE: SIDE_CODES[terms.side],
        tags.ORDER_QTY: plain(terms.qty),
        tags.ORD_TYPE: _ORD_TYPE[terms.type],
        tags.PRICE: plain(terms.price),
        tags.STOP_PX: plain(terms.stop_price),
        tags.TIME_IN_FORCE: _TIME_IN_FORCE[terms.tif],
        tags.EXEC_INST: terms.exec_inst,
        tags.LEAVES_QTY: plain(order.leaves_qty),
        tags.CUM_QTY: plain(order.filled_qty),
        tags.AVG_PX: plain(order.avg_price),
    }


def _fix42_changes(report: ExecReport, status: str | None) -> Fields:
    """FIX 4.2 tells fills, busts, corrections and status replies apart by 20, not by 150."""
    changes: Fields = {
        tags.EXEC_TRANS_TYPE: _EXEC_TRANS_TYPE.get(report.event, "0"),
        tags.ORD_STATUS_REQ_ID: None,
    }
    if report.event is SimExecType.STATUS:
        changes[tags.EXEC_TYPE] = status
    elif report.fill is not None:
        changes[tags.EXEC_TYPE] = "2" if status == _ORD_STATUS[State.FILLED] else "1"
    else:
        changes[tags.LAST_QTY] = changes[tags.LAST_PX] = "0"
    if report.event is SimExecType.REPLACED and status == _ORD_STATUS[State.OPEN]:
        changes[tags.ORD_STATUS] = "5"
    if report.reason in (OrdRejReason.INCORRECT_QUANTITY, OrdRejReason.WOULD_CROSS):
        changes[tags.ORD_REJ_REASON] = str(OrdRejReason.BROKER_OPTION)
    if report.order is not None and report.order.terms.tif == "cls":  # 4.2 has no code for it
        changes[tags.TIME_IN_FORCE] = None
    return changes


def cancel_reject(reject: OrderCancelReject, begin_string: str) -> Fields:
    request, order, reason = reject.request, reject.order, reject.reason
    if begin_string == FIX42 and reason in (CxlRejReason.DUPLICATE, CxlRejReason.OTHER):
        reason = CxlRejReason.BROKER_OPTION
    return {
        tags.ORDER_ID: order.order_id if order else "NONE",
        tags.CL_ORD_ID: request.cl_ord_id,
        tags.ORIG_CL_ORD_ID: order.cl_ord_id if order else request.orig_cl_ord_id,
        tags.ORD_STATUS: _ORD_STATUS[order.state if order else State.REFUSED],
        tags.CXL_REJ_RESPONSE_TO: "1" if request.msg_type == "F" else "2",
        tags.CXL_REJ_REASON: str(reason),
        tags.TEXT: reject.text,
    }
