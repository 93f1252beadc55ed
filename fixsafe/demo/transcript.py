"""Picks the messages that matter from the venue's traffic, and says what each one means."""

from typing import NamedTuple

from fixsafe.demo.scenarios import DemoSetup
from fixsafe.sim import FaultKind, Traffic
from fixsafe.wire import tags
from fixsafe.wire.message import Message

_ID_LENGTH_MAX = 6
_SHOWN = {
    "A": (),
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


class TranscriptLine(NamedTuple):
    at: float
    arrow: str  # this and `fields` are empty in a remark
    fields: str
    meaning: str


def transcript(setup: DemoSetup) -> list[TranscriptLine]:
    lines = [TranscriptLine(at, "", "", text) for at, text in setup.remarks]
    earlier: list[Message] = []
    for one in setup.venue.received:
        if meaning := _request(one, earlier):
            lines.append(TranscriptLine(one.at, "->", _fields(one.message), meaning))
        earlier.append(one.message)
    for one in setup.venue.sent:
        if meaning := _reply(one.message):
            lines.append(TranscriptLine(one.at, "<-", _fields(one.message), meaning))
    # Stable, so a request stays ahead of the replies that were made in the same instant.
    return sorted(lines, key=lambda line: line.at)


def _fields(message: Message) -> str:
    shown = (tag for tag in (tags.MSG_TYPE, *_SHOWN[message.type]) if tag in message.values)
    return " ".join(f"{tag}={_shorten(message.values[tag])}" for tag in shown)


def _shorten(value: str) -> str:
    return value if len(value) <= _ID_LENGTH_MAX else f"..{value[-_ID_LENGTH_MAX:]}"


def _request(traffic: Traffic, earlier: list[Message]) -> str | None:
    values = traffic.message.values
    asked = [one.values[tags.CL_ORD_ID] for one in earlier if one.type == "H"]
    match traffic.message.type:
        case "A" if earlier:
            return "reconnects, and logs on"
        case "D" if tags.POSS_RESEND in values:
            return "proven absent, so resent under the same ID"
        case "D":
            order = f"buy {values[tags.ORDER_QTY]} {values[tags.SYMBOL]}"
            return f"{order}: {_FAULTS[traffic.fault]}" if traffic.fault else order
        case "H" if not asked:
            return "do you have this order?"
        case "H" if values[tags.CL_ORD_ID] in asked:
            return "asked again, in case it was only slow"
        case "H":
            return "the control: do you find the one that filled?"
        case "2":
            return "what did I miss?"
    return None


def _reply(message: Message) -> str | None:
    match message.type, message.get(tags.EXEC_TYPE), message.get(tags.ORD_STATUS):
        case "2", _, _:
            return f"resend message {message.get(tags.BEGIN_SEQ_NO)}; fixsafe gap-fills it"
        case "8", "I", "8":
            return "no such order"
        case "8", "I", "0":
            return "yes, it is open"
        case "8", "I", "2":
            return "yes: so a fill would have been found"
        case "8", _, "8":
            return f"rejected: {message.get(tags.TEXT)}"
        case "8", _, "2":
            return f"filled {message.get(tags.CUM_QTY)}"
    return None
