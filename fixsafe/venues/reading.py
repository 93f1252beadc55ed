"""An ExecutionReport of any FIX version, read into the core's words."""

from decimal import Decimal

from fixsafe.orders.numbers import read_number
from fixsafe.orders.report import Kind, Report, State
from fixsafe.wire import tags
from fixsafe.wire.message import Message
from fixsafe.wire.timestamps import parse_utc

ID_LENGTH_MAX = 256
TEXT_LENGTH_MAX = 500  # the journal has the whole message
_LATEST_TIME = 1e11

# ExecTransType (20) outranks ExecType (150), which in FIX 4.2 only repeats the order's state.
_KIND_BY_TRANS_TYPE = {"1": Kind.BUST, "2": Kind.CORRECTION, "3": Kind.STATUS}
_KIND_BY_EXEC_TYPE = {
    "": Kind.FILL,  # FIX 4.0 has no ExecType; without a quantity it is no fill anyway
    "1": Kind.FILL,
    "2": Kind.FILL,
    "F": Kind.FILL,
    "5": Kind.REPLACED,
    "8": Kind.REFUSAL,
    "D": Kind.RESTATED,
    "G": Kind.CORRECTION,
    "H": Kind.BUST,
    "I": Kind.STATUS,
}
# OrdStatus (39). ExecType shares these values, and stands in where OrdStatus says less.
_STATES = dict.fromkeys("01579D", State.WORKING) | {
    "2": State.FILLED,
    "3": State.DONE_FOR_DAY,
    "4": State.CANCELED,
    "6": State.PENDING_CANCEL,
    "8": State.REJECTED,
    "A": State.PENDING_NEW,
    "B": State.DONE_FOR_DAY,
    "C": State.EXPIRED,
    "E": State.PENDING_REPLACE,
}
_MASKING = (None, State.PENDING_CANCEL, State.PENDING_REPLACE)
SIDES = {"1": "buy", "2": "sell", "5": "sell_short"}
_NO_ID = frozenset({"", "0", "NONE", "None", "none", "UNKNOWN", "Unknown", "unknown", "N/A"})
_TRADES = frozenset({Kind.FILL, Kind.BUST, Kind.CORRECTION})


class Unreadable(Exception):
    """The report cannot be trusted to say where its order stands."""


def read_report(message: Message) -> Report:
    get = message.values.get
    exec_type = get(tags.EXEC_TYPE, "")
    kind = _KIND_BY_TRANS_TYPE.get(get(tags.EXEC_TRANS_TYPE, "")) or _KIND_BY_EXEC_TYPE.get(
        exec_type, Kind.UPDATE
    )
    state = _STATES.get(get(tags.ORD_STATUS, ""))
    if state is None or (state in _MASKING and exec_type in ("3", "4", "C")):
        state = _STATES.get(exec_type, State.WORKING if kind is Kind.FILL else None)
    if state is None:
        raise Unreadable("OrdStatus (39) is missing or unknown")
    report = Report(
        kind,
        state,
        evidence(message),
        cl_ord_id=get(tags.CL_ORD_ID) or None,
        orig_cl_ord_id=get(tags.ORIG_CL_ORD_ID) or None,
        order_id=_venue_id(get(tags.ORDER_ID, "")),
        exec_id=_venue_id(get(tags.EXEC_ID, "")),
        symbol=get(tags.SYMBOL),
        side=SIDES.get(get(tags.SIDE, "")),
        qty=read_number(get(tags.ORDER_QTY, "")),
        price=read_number(get(tags.PRICE, "")),
        stop_price=read_number(get(tags.STOP_PX, "")),
        cum_qty=_quantity(get(tags.CUM_QTY), "CumQty (14)"),
        leaves_qty=read_number(get(tags.LEAVES_QTY, "")),
        avg_price=read_number(get(tags.AVG_PX, "")),
        text=get(tags.TEXT, "")[:TEXT_LENGTH_MAX] or None,
        repeat=get(tags.POSS_RESEND) == "Y",
    )
    if report.qty and report.qty < 0:
        raise Unreadable("OrderQty (38) is negative")
    if kind in _TRADES:
        _read_trade(report, message)
    return report


def _read_trade(report: Report, message: Message) -> None:
    get = message.values.get
    report.last_qty = _quantity(get(tags.LAST_QTY), "LastQty (32)")
    report.last_price = read_number(get(tags.LAST_PX, ""))
    report.ref_exec_id = _venue_id(get(tags.EXEC_REF_ID, ""))
    at = parse_utc(get(tags.TRANSACT_TIME, ""))
    report.at = at if at and 0 < at < _LATEST_TIME else None
    if report.kind is not Kind.FILL:
        return
    if not report.last_qty:
        report.kind = Kind.UPDATE
    elif report.cum_qty is not None and report.cum_qty < report.last_qty:
        report.cum_qty = None  # a total that leaves out its own fill is no total


def is_leg_report(message: Message) -> bool:
    """One leg of a spread. The spread's own report has the quantities that count."""
    return message.values.get(tags.MULTI_LEG_REPORTING_TYPE) == "2"


def evidence(message: Message) -> str:
    return f"35={message.type} 34={message.values.get(tags.MSG_SEQ_NUM)}"


def _venue_id(text: str) -> str | None:
    if len(text) > ID_LENGTH_MAX:
        raise Unreadable(f"an ID is longer than {ID_LENGTH_MAX} characters")
    return None if text in _NO_ID else text


def _quantity(text: str | None, name: str) -> Decimal | None:
    if not text:
        return None
    number = read_number(text)
    if number is None or number < 0:
        raise Unreadable(f"{name} is not a quantity")
    return number
