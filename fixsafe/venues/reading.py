"""What a venue's ExecutionReport or reject means, in any FIX version. Replay uses it too."""

from decimal import Decimal
from enum import Enum, auto
from typing import Literal

from fixsafe.orders.model import (
    AVERAGE,
    ENDED_UNFILLED,
    EXACT,
    ExecType,
    ExecutionReport,
    Instrument,
    OrdStatus,
    read_number,
)
from fixsafe.orders.reasons import Evidence
from fixsafe.venues.choices import SIDES
from fixsafe.venues.profile import Answers, fits
from fixsafe.wire import tags
from fixsafe.wire.message import Message
from fixsafe.wire.timestamps import parse_utc

ID_LENGTH_MAX = 256
TEXT_LENGTH_MAX = 500  # the journal has the whole message
_LATEST_TIME = 1e11
_PUT_OR_CALL: dict[str, Literal["put", "call"]] = {"0": "put", "1": "call"}

# ExecTransType (20) outranks ExecType (150), which in FIX 4.2 only repeats the order's status.
_BY_TRANS_TYPE = {"1": ExecType.BUST, "2": ExecType.CORRECTION, "3": ExecType.STATUS}
_BY_EXEC_TYPE = {
    "": ExecType.TRADE,  # FIX 4.0 has no ExecType; without a quantity it is no fill anyway
    "1": ExecType.TRADE,
    "2": ExecType.TRADE,
    "F": ExecType.TRADE,
    "5": ExecType.REPLACED,
    "8": ExecType.REJECTED,
    "D": ExecType.RESTATED,
    "G": ExecType.CORRECTION,
    "H": ExecType.BUST,
    "I": ExecType.STATUS,
}
_BY_RESTATEMENT_REASON = {"0": ExecType.CORPORATE_ACTION, "1": ExecType.RENEWED}
# OrdStatus (39). ExecType shares these values, and stands in where OrdStatus is missing.
_STATUSES = dict.fromkeys("01579D", OrdStatus.WORKING) | {
    "2": OrdStatus.FILLED,
    "3": OrdStatus.DONE_FOR_DAY,
    "4": OrdStatus.CANCELED,
    "6": OrdStatus.PENDING_CANCEL,
    "8": OrdStatus.REJECTED,
    "A": OrdStatus.PENDING_NEW,
    "B": OrdStatus.DONE_FOR_DAY,
    "C": OrdStatus.EXPIRED,
    "E": OrdStatus.PENDING_REPLACE,
}
_ENDINGS = frozenset("34C")
_SAY_MORE_THAN_STATUS = _ENDINGS | {"6", "E"}  # values of ExecType
_PLACEHOLDERS = ("0", "-1", "-", "none", "null", "nil", "unknown", "n/a", "na", "pending", "tbd")
NO_ID = frozenset({""}).union(*({word, word.upper(), word.title()} for word in _PLACEHOLDERS))
_TRADES = frozenset({ExecType.TRADE, ExecType.BUST, ExecType.CORRECTION})
_UPDATE, _STATUS = ExecType.UPDATE, ExecType.STATUS
_REJECTED_TYPE, _REJECTED_STATUS = ExecType.REJECTED, OrdStatus.REJECTED


class UnreadableReport(Exception):
    """It cannot be trusted to say where its order stands."""


def read_report(
    message: Message, position: int = 0, value_tag: int | None = None
) -> ExecutionReport:
    """`value_tag` has the value of all fills, at a venue without AvgPx (6)."""
    get = message.values.get
    code, cum_qty = get(tags.EXEC_TYPE, ""), get(tags.CUM_QTY)
    exec_type = _BY_EXEC_TYPE.get(code, _UPDATE)
    if by_trans_type := _BY_TRANS_TYPE.get(get(tags.EXEC_TRANS_TYPE, "")):
        # Some engines also mark a cancel as 20=1 and a replace as 20=2, and then name no fill.
        is_amendment = code in ("4", "5") and not (
            get(tags.EXEC_REF_ID) or by_trans_type is _STATUS
        )
        exec_type = exec_type if is_amendment else by_trans_type
    status = _STATUSES.get(get(tags.ORD_STATUS, ""))
    if status is None or code in _SAY_MORE_THAN_STATUS:
        status = _work_out_status(message, exec_type, status)
    report = ExecutionReport(
        exec_type,
        status,
        Evidence(position, "8", get(tags.MSG_SEQ_NUM, "")),
        None if (cl_ord_id := get(tags.CL_ORD_ID, "")) in NO_ID else cl_ord_id,
        get(tags.ORIG_CL_ORD_ID) or None,
        _venue_id(get(tags.ORDER_ID, "")),
        get(tags.SYMBOL),
        SIDES.get(get(tags.SIDE, "")),
        read_number(get(tags.ORDER_QTY, "")),
        read_number(get(tags.PRICE, "")),
        read_number(get(tags.STOP_PX, "")),
        _quantity(cum_qty, "CumQty (14)") if cum_qty else None,
        read_number(get(tags.LEAVES_QTY, "")),
        read_number(get(tags.AVG_PX, "")),
        get(tags.TEXT, "")[:TEXT_LENGTH_MAX] or None,
        get(tags.POSS_RESEND) == "Y",
    )
    if report.qty and report.qty < 0:
        raise UnreadableReport("OrderQty (38) is negative")
    if code == "4" and exec_type is _UPDATE and status is OrdStatus.WORKING:
        _read_partial_cancel(report)
    if report.exec_type is not _UPDATE:  # such as a fill, with its 17, 31 and 32
        _read_execution(report, message)
    if first_sent := get(tags.ORIG_SENDING_TIME):
        report.sent_at = parse_utc(first_sent)
    if value_tag and report.cum_qty and not report.avg_price:
        value = read_number(get(value_tag, ""))
        report.avg_price = value and AVERAGE.divide(value, report.cum_qty)
    return report


def ord_status_of(message: Message) -> OrdStatus | None:
    return _STATUSES.get(message.values.get(tags.ORD_STATUS, ""))


def _work_out_status(message: Message, exec_type: ExecType, stated: OrdStatus | None) -> OrdStatus:
    get = message.values.get
    code, leaves = get(tags.EXEC_TYPE, ""), read_number(get(tags.LEAVES_QTY, ""))
    if stated is None and get(tags.ORD_STATUS):
        if exec_type in _TRADES or code in _ENDINGS:
            return OrdStatus.UNKNOWN  # what it says has filled still counts
        raise UnreadableReport("OrdStatus (39) is not understood")
    if stated is None:
        if status := _STATUSES.get(code, OrdStatus.WORKING if exec_type in _TRADES else None):
            return status
        raise UnreadableReport("OrdStatus (39) is missing")
    if code not in _ENDINGS:  # a request is pending
        return _STATUSES[code] if stated is OrdStatus.WORKING else stated
    # ExecType says that the order has ended. Some venues leave OrdStatus as it was.
    if stated in (OrdStatus.PENDING_CANCEL, OrdStatus.PENDING_REPLACE):
        return _STATUSES[code]
    if stated in (OrdStatus.WORKING, OrdStatus.PENDING_NEW) and not leaves:
        return OrdStatus.UNKNOWN if leaves is None else _STATUSES[code]
    return stated


def _read_partial_cancel(report: ExecutionReport) -> None:
    """What is left works on, as a smaller order."""
    if report.cum_qty is not None and report.leaves_qty:
        report.exec_type = ExecType.RESTATED
        report.qty = EXACT.add(report.cum_qty, report.leaves_qty)


def _read_execution(report: ExecutionReport, message: Message) -> None:
    get = message.values.get
    report.exec_id = _venue_id(get(tags.EXEC_ID, ""))
    if report.exec_type is ExecType.RESTATED:
        reason = get(tags.EXEC_RESTATEMENT_REASON, "")
        report.exec_type = _BY_RESTATEMENT_REASON.get(reason, ExecType.RESTATED)
    if report.exec_type not in _TRADES:
        return
    last_qty, at = get(tags.LAST_QTY), parse_utc(get(tags.TRANSACT_TIME, ""))
    report.last_qty = _quantity(last_qty, "LastQty (32)") if last_qty else None
    report.last_price = read_number(get(tags.LAST_PX, ""))
    report.ref_exec_id = _venue_id(ref) if (ref := get(tags.EXEC_REF_ID)) else None
    report.sent_at = parse_utc(get(tags.SENDING_TIME, ""))
    report.at = at if at and 0 < at < _LATEST_TIME else None
    if report.exec_type is not ExecType.TRADE:
        return
    if not report.last_qty:
        report.exec_type = ExecType.UPDATE
    elif report.cum_qty is not None and report.cum_qty < report.last_qty:
        report.cum_qty = None  # a total that leaves out its own fill is no total


def _venue_id(text: str) -> str | None:
    if len(text) > ID_LENGTH_MAX:
        raise UnreadableReport(f"an ID is longer than {ID_LENGTH_MAX} characters")
    return None if text in NO_ID else text


def _quantity(text: str, name: str) -> Decimal:
    number = read_number(text)
    if number is None or number < 0:
        raise UnreadableReport(f"{name} is not a quantity")
    return number


def is_leg_report(message: Message) -> bool:
    """One leg of a spread. The spread's own report has the quantities that count."""
    return message.values.get(tags.MULTI_LEG_REPORTING_TYPE) == "2"


# Rejects and status replies


class Meaning(Enum):
    """Of a message that says no."""

    NOT_FOUND = auto()  # the answer to a status request
    CANNOT_ASK = auto()  # likewise: the venue takes none
    STATUS_FAILED = auto()  # likewise: it says nothing of the order
    AMBIGUOUS = auto()  # it may reject the order, or only a status request
    OUTCOME_UNKNOWN = auto()
    REJECT = auto()  # of an order, a replace or a cancel


def is_status_reply(message: Message, report: ExecutionReport | None) -> bool:
    values = message.values
    if report is None:
        return values.get(tags.REF_MSG_TYPE) == "H" or values.get(tags.EXEC_TYPE) == "I"
    return report.exec_type is _STATUS or tags.ORD_STATUS_REQ_ID in values


def says_no(message: Message, report: ExecutionReport, answers: Answers) -> bool:
    if report.exec_type is _REJECTED_TYPE or report.ord_status is _REJECTED_STATUS:
        return True
    if answers.code_tag and answers.code_tag in message.values:
        return fits(answers.outcome_unknown, message.values)
    return is_status_reply(message, report) and (
        fits(answers.not_found, message.values) or _shows_no_order(message, report)
    )


def _shows_no_order(message: Message, report: ExecutionReport) -> bool:
    """A placeholder in OrderID (37), no fill and nothing left, whatever OrdStatus (39) says."""
    if report.order_id or tags.ORDER_ID not in message.values or report.cum_qty:
        return False
    status = report.ord_status
    return report.leaves_qty == 0 if status is OrdStatus.WORKING else status in ENDED_UNFILLED


def _is_passing(message: Message, answers: Answers) -> bool:
    """An error of the moment, which says nothing of the order in whatever words."""
    return fits(answers.temporary, message.values) or fits(answers.outcome_unknown, message.values)


def classify(
    message: Message,
    report: ExecutionReport | None,
    answers: Answers,
    *,
    names_question: bool,
    may_be_asked: bool,
    is_first_answer: bool = False,
) -> Meaning:
    """`names_question`: by 45 or 379. `may_be_asked`: one about the order that it names is open.

    `is_first_answer`: that order is unacknowledged, and has never been asked about.
    """
    values = message.values
    is_not_found, is_duplicate = fits(answers.not_found, values), fits(answers.duplicate, values)
    is_answer = names_question or is_status_reply(message, report)
    # Some venues word "not found" like a reject; one of a cancel also names the order in 41.
    if report and is_not_found and not is_first_answer:
        is_answer |= report.orig_cl_ord_id in (None, report.cl_ord_id)
    names_other = tags.REF_SEQ_NUM in values or tags.REF_MSG_TYPE in values
    could_answer = message.type == "8" or (message.type in ("j", "3") and not names_other)
    if is_answer or (may_be_asked and could_answer and not is_duplicate):
        if fits(answers.cannot_ask, values):
            return Meaning.CANNOT_ASK
        if is_not_found and not _is_passing(message, answers):
            return Meaning.NOT_FOUND
        return Meaning.STATUS_FAILED if is_answer and report is None else Meaning.AMBIGUOUS
    is_unlisted = answers.refusals and not (is_duplicate or fits(answers.refusals, values))
    is_unknown = is_unlisted or fits(answers.outcome_unknown, values)
    return Meaning.OUTCOME_UNKNOWN if is_unknown else Meaning.REJECT


def shows_rejected_order(
    message: Message, report: ExecutionReport | None, answers: Answers
) -> bool:
    """For an ambiguous reject. Venues also say "rejected" when they mean the question."""
    names_order = report and report.order_id and report.ord_status is OrdStatus.REJECTED
    is_about_order = fits(answers.about_order, message.values)
    return bool(names_order) and is_about_order and not _is_passing(message, answers)


def words_of(message: Message, answers: Answers) -> str:
    """Why the venue said no."""
    names = {
        tags.ORD_REJ_REASON: "OrdRejReason",
        tags.CXL_REJ_REASON: "CxlRejReason",
        tags.BUSINESS_REJECT_REASON: "BusinessRejectReason",
        tags.SESSION_REJECT_REASON: "SessionRejectReason",
        tags.REF_TAG_ID: "tag",
    }
    codes = [f"{name} {code[:16]}" for tag, name in names.items() if (code := message.get(tag))]
    text = message.values.get(tags.TEXT, "")[:TEXT_LENGTH_MAX] or ", ".join(codes)
    own_code = message.values.get(answers.code_tag or 0, "")[:16] if answers.code_tag else ""
    return (text or "no reason given") + (f" ({own_code})" if own_code else "")


def read_contract(message: Message) -> Instrument | None:
    """Of a future or an option. What a venue adds to a share's symbol would split its position."""
    get = message.values.get
    month, day = get(tags.MATURITY_MONTH_YEAR, ""), get(tags.MATURITY_DAY, "")
    expiry = get(tags.MATURITY_DATE) or month + (day and day.zfill(2))
    strike = read_number(get(tags.STRIKE_PRICE, "")) or None
    if not (expiry or strike):
        return None
    return Instrument(
        security_type=get(tags.SECURITY_TYPE, "")[:ID_LENGTH_MAX] or None,
        expiry=expiry[:ID_LENGTH_MAX] or None,
        strike=strike,
        put_or_call=_PUT_OR_CALL.get(get(tags.PUT_OR_CALL, "")) if strike else None,
    )
