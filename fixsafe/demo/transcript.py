"""Picks the messages that matter from the venue's traffic, and says what each one means."""

from typing import NamedTuple

from fixsafe.demo.stage import Stage
from fixsafe.sim import FaultKind, Traffic
from fixsafe.wire import tags
from fixsafe.wire.message import Message

_ID_LENGTH_MAX = 6
_SHOWN = {
    "D": (tags.CL_ORD_ID, tags.POSS_RESEND),
    "H": (tags.CL_ORD_ID,),
    "8": (tags.ORD_STATUS, tags.ORD_REJ_REASON, tags.POSS_DUP_FLAG),
    "2": (tags.BEGIN_SEQ_NO, tags.END_SEQ_NO),
}
_FAULTS = {
    FaultKind.NEVER_ARRIVED: "lost on the way",
    FaultKind.REPLY_LOST: "arrives, but the reply is lost",
    FaultKind.NO_REPLY: "arrives, but is never answered",
}


class Line(NamedTuple):
    at: float
    arrow: str  # this and `fields` are empty in a remark
    fields: str
    meaning: str


def transcript(stage: Stage) -> list[Line]:
    lines = [Line(at, "", "", text) for at, text in stage.remarks]
    for arrow, traffic in (("->", stage.venue.received), ("<-", stage.venue.sent)):
        lines += (
            Line(one.at, arrow, _fields(one.message), meaning)
            for one in traffic
            if (meaning := _meaning(one, to_venue=arrow == "->"))
        )
    # Stable, so a request stays ahead of the replies that were made in the same instant.
    lines.sort(key=lambda line: line.at)
    return [
        line._replace(meaning="asked again, in case it was only slow")
        if line.fields.startswith("35=H") and line.fields in (one.fields for one in lines[:index])
        else line
        for index, line in enumerate(lines)
    ]


def _fields(message: Message) -> str:
    shown = (tag for tag in (tags.MSG_TYPE, *_SHOWN[message.type]) if tag in message.values)
    return " ".join(f"{tag}={_shorten(message.values[tag])}" for tag in shown)


def _shorten(value: str) -> str:
    return value if len(value) <= _ID_LENGTH_MAX else f"..{value[-_ID_LENGTH_MAX:]}"


def _meaning(traffic: Traffic, to_venue: bool) -> str | None:
    values = traffic.message.values
    match traffic.message.type:
        case "D" if tags.POSS_RESEND in values:
            return "proven absent, so resent under the same ID"
        case "D":
            order = f"buy {values[tags.ORDER_QTY]} {values[tags.SYMBOL]}"
            return f"{order}: {_FAULTS[traffic.fault]}" if traffic.fault else order
        case "H":
            return "do you have this order?"
        case "2" if to_venue:
            return "what did I miss?"
        case "2":
            return f"I never read your message {values[tags.BEGIN_SEQ_NO]}"
        case "8":
            return _report(values)
    return None


def _report(values: dict[int, str]) -> str | None:
    match values[tags.EXEC_TYPE], values[tags.ORD_STATUS]:
        case "I", "8":
            return "no such order"
        case "I", "0":
            return "yes, it is open"
        case _, "8":
            return f"refused: {values[tags.TEXT]}"
        case _, "2":
            return f"filled {values[tags.CUM_QTY]}"
    return None
