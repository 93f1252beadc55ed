"""A drop copy's TradeCaptureReport (35=AE), as the ExecutionReports that it stands for."""

from collections.abc import Iterator

from fixsafe.wire import tags
from fixsafe.wire.message import Field, Message

_TRADE_REPORT_ID, _TRADE_REPORT_REF_ID, _TRADE_ID = 571, 572, 1003
_TRANS_TYPE, _REPORT_TYPE, _NO_SIDES, _SIDE_EXEC_ID = 487, 856, 552, 1427
_BUST, _CORRECTION, _TRADE = "H", "G", "F"
# What belongs to one side. Any other field counts for both.
_OF_A_SIDE = {1, 11, 12, 13, 37, 54, 136, 137, 138, 139, 479, 891, 851, 1057, _SIDE_EXEC_ID}
_LEFT_OUT = {35, 39, 150, 14, 151, 6, 38, 44, _NO_SIDES, _TRANS_TYPE, _REPORT_TYPE}


def as_execution_reports(message: Message) -> Iterator[Message]:
    """One for each side that names an order; or for the only side."""
    shared: list[Field] = []
    sides: list[list[Field]] = []
    for field in message.fields:
        if field[0] == tags.SIDE:
            sides.append([])
        if field[0] not in _LEFT_OUT:
            (sides[-1] if sides and field[0] in _OF_A_SIDE else shared).append(field)
    named = [side for side in sides if {tags.CL_ORD_ID, tags.ORDER_ID} & dict(side).keys()]
    for side in named or sides[:1] or [[]]:
        own = dict(reversed([*side, *shared]))
        names = (_SIDE_EXEC_ID, tags.EXEC_ID, _TRADE_ID, _TRADE_REPORT_ID)
        trade = next((own[tag] for tag in names if own.get(tag)), "")
        fields = [(tags.MSG_TYPE, "8"), *_identity(message, own, trade), *side, *shared]
        yield Message(message.raw, dict(reversed(fields)), fields)


def _identity(message: Message, own: dict[int, str], trade: str) -> list[Field]:
    get = message.values.get
    if get(tags.EXEC_TYPE) == _BUST or get(_TRANS_TYPE) in ("1", "4") or get(_REPORT_TYPE) == "6":
        kind = _BUST
    elif get(tags.EXEC_TYPE) == _CORRECTION or get(_TRANS_TYPE) == "2":
        kind = _CORRECTION
    else:
        return [(tags.EXEC_TYPE, _TRADE), (tags.EXEC_ID, trade)]
    # A revision keeps its trade's ExecID or TradeID, and otherwise names the earlier report.
    report_id = own.get(_TRADE_REPORT_ID, "")
    revised = own.get(_TRADE_REPORT_REF_ID, trade) if trade == report_id else trade
    reference = own.get(tags.EXEC_REF_ID) or revised
    return [
        (tags.EXEC_TYPE, kind),
        (tags.EXEC_ID, report_id or trade),
        (tags.EXEC_REF_ID, reference),
    ]
