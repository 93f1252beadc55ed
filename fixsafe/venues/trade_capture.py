"""A drop copy's TradeCaptureReport (35=AE), as the ExecutionReports that it stands for."""

from collections.abc import Iterator

from fixsafe.venues.reading import ID_LENGTH_MAX
from fixsafe.wire import tags
from fixsafe.wire.message import Field, Message

_TRADE_REPORT_ID, _TRADE_REPORT_REF_ID, _TRADE_ID = 571, 572, 1003
_TRANS_TYPE, _REPORT_TYPE, _NO_SIDES, _SIDE_EXEC_ID = 487, 856, 552, 1427
_BUST, _CORRECTION, _TRADE = "H", "G", "F"
_BY_TRANS_TYPE = {"1": _BUST, "2": _CORRECTION, "4": _BUST, "5": _BUST}  # 4 reverses, 5 backs out
_BY_REPORT_TYPE = {"4": _CORRECTION, "5": _CORRECTION, "6": _BUST, "7": _BUST}  # addendum to break
_NO_TRADE = ("1", "3")  # alleged, and declined
# An acceptance or a release names the first report, and so is known for the same trade.
_OF_TRADE = (_SIDE_EXEC_ID, tags.EXEC_ID, _TRADE_ID, _TRADE_REPORT_REF_ID, _TRADE_REPORT_ID)
_OF_REVISED = (tags.EXEC_REF_ID, _TRADE_REPORT_REF_ID, _SIDE_EXEC_ID, tags.EXEC_ID, _TRADE_ID)
_SIDES_MAX = 16
# What belongs to one side. Any other field counts for both.
_OF_A_SIDE = {1, 11, 12, 13, 37, 54, 136, 137, 138, 139, 479, 891, 851, 1057, _SIDE_EXEC_ID}
_LEFT_OUT = {35, 39, 150, 14, 151, 6, 38, 44, _NO_SIDES, _TRANS_TYPE, _REPORT_TYPE}


def as_execution_reports(message: Message) -> Iterator[tuple[Message, tuple[str, ...]]]:
    """One for each side that may be ours, with all the IDs that its trade has."""
    if message.get(_REPORT_TYPE) in _NO_TRADE:
        return
    shared: list[Field] = []
    sides: list[list[Field]] = []
    for field in message.fields:
        if field[0] == tags.SIDE:
            sides.append([])
        if field[0] not in _LEFT_OUT:
            (sides[-1] if sides and field[0] in _OF_A_SIDE else shared).append(field)
    kind = _exec_type(message)
    named = ([one for one in sides if tag in dict(one)] for tag in (tags.CL_ORD_ID, tags.ORDER_ID))
    for side in next(filter(None, named), sides[:1] or [[]])[:_SIDES_MAX]:
        own = dict(reversed([*side, *shared]))
        names = [own[tag] for tag in (_OF_TRADE if kind == _TRADE else _OF_REVISED) if own.get(tag)]
        # A revision's ExecID may be its trade's, so its TradeReportID tells it from the next.
        exec_id = own.get(_TRADE_REPORT_ID) if kind != _TRADE else None
        identity = [(tags.EXEC_TYPE, kind), (tags.EXEC_ID, exec_id or next(iter(names), ""))]
        fields = [(tags.MSG_TYPE, "8"), *identity, *side, *shared]
        aliases = tuple(name[:ID_LENGTH_MAX] for name in names)
        yield Message(message.raw, dict(reversed(fields)), fields), aliases


def _exec_type(message: Message) -> str:
    get = message.values.get
    by_type = _BY_TRANS_TYPE.get(get(_TRANS_TYPE, "")), _BY_REPORT_TYPE.get(get(_REPORT_TYPE, ""))
    kinds = get(tags.EXEC_TYPE), *by_type
    return next((kind for kind in (_BUST, _CORRECTION) if kind in kinds), _TRADE)
