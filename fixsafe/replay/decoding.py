"""A message in words: names for its fields and values, and a line that sums it up."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.replay.secrets import shortened
from fixsafe.wire import tags
from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.groups import NestedField, nest
from fixsafe.wire.message import Message

_SECRET_NAME = re.compile(r"(?i)(password|passphrase|secret|api_?key|signature)$")
_ID_NAME = re.compile(r"(?!.*(Comp|Sub|Location|Security|Party|Session|ApplVer|Market)).*ID")
_ID_LENGTH_MIN = 4  # in a tag that no dictionary knows
_NAMED_IN_SUMMARY = {
    tags.CL_ORD_ID: "ClOrdID",
    tags.ORIG_CL_ORD_ID: "was",
    tags.ORDER_ID: "OrderID",
    tags.REF_SEQ_NUM: "refers to",
    tags.BEGIN_SEQ_NO: "from",
    tags.END_SEQ_NO: "to",
    tags.NEW_SEQ_NO: "next",
}
_FLAGS = {tags.POSS_DUP_FLAG: "PossDup", tags.POSS_RESEND: "PossResend"}


class DecodedField(NamedTuple):
    depth: int  # in repeating groups
    starts_entry: bool
    tag: int
    name: str | None
    value: str
    meaning: str | None


def dictionary_for(message: Message) -> Dictionary:
    version = message.get(tags.BEGIN_STRING) or ""
    if version.startswith(("FIXT", "FIX.5")):
        return load_dictionary("fix50sp2")
    return load_dictionary("fix42" if version <= "FIX.4.2" else "fix44")


def secret_tags(dictionary: Dictionary) -> list[int]:
    """The fields whose names say that they are secret: venues have their own."""
    return [tag for tag, spec in dictionary.fields.items() if _SECRET_NAME.search(spec.name)]


def ids(message: Message) -> Iterator[str]:
    """Whatever a person may have been given to look for: an ExecID, a SecondaryOrderID..."""
    for tag, value in message.fields:
        holds_id = _holds_id(tag)
        is_id = len(value) >= _ID_LENGTH_MIN if holds_id is None else holds_id
        if is_id and value not in ("", "0", "NONE"):
            yield value


@lru_cache(maxsize=1024)
def _holds_id(tag: int) -> bool | None:
    name = load_dictionary("fix50sp2").name(tag) or load_dictionary("fix42").name(tag)
    return None if name is None else bool(_ID_NAME.fullmatch(name))


def title(message: Message, dictionary: Dictionary) -> str:
    if spec := dictionary.messages.get(message.type):
        return spec.name
    return _meaning(tags.MSG_TYPE, message.type, dictionary) or f"35={message.type}"


def fields(message: Message, dictionary: Dictionary) -> list[DecodedField]:
    return list(_flatten(nest(message, dictionary), 0, dictionary))


def summary(message: Message, dictionary: Dictionary) -> str:
    get = message.values.get

    def word(tag: int) -> str:
        value = get(tag, "")
        return (_meaning(tag, value, dictionary) or value).lower().replace("_", " ")

    if message.type == "8":
        trans_type = word(tags.EXEC_TRANS_TYPE) if get(tags.EXEC_TRANS_TYPE, "0") != "0" else ""
        why, state = trans_type or word(tags.EXEC_TYPE), word(tags.ORD_STATUS)
        if get(tags.LAST_QTY, "").strip("0.") and get(tags.EXEC_TYPE, "F") in "12FGH":
            why += f" {get(tags.LAST_QTY)} at {get(tags.LAST_PX, '?')}"
        total = get(tags.CUM_QTY, "")
        parts = [why, "" if state == why else state, total.strip("0.") and f"total {total}"]
    else:
        price = get(tags.PRICE) and f"at {get(tags.PRICE)}"
        terms = (word(tags.SIDE), get(tags.ORDER_QTY), get(tags.SYMBOL), price)
        parts = [" ".join(filter(None, terms))]
    parts += [word(tags.ORD_REJ_REASON), word(tags.CXL_REJ_REASON)]
    parts += [f"{name} {get(tag)}" for tag, name in _NAMED_IN_SUMMARY.items() if get(tag)]
    parts += [name for tag, name in _FLAGS.items() if get(tag) == "Y"]
    parts += [f'"{shortened(text)}"' for text in [get(tags.TEXT)] if text]
    return ", ".join(filter(None, parts))


def _flatten(
    nodes: Sequence[NestedField], depth: int, dictionary: Dictionary
) -> Iterator[DecodedField]:
    for index, (tag, value, entries) in enumerate(nodes):
        name = dictionary.name(tag) or load_dictionary("fix50sp2").name(tag)
        name = name or load_dictionary("fix42").name(tag)
        yield DecodedField(
            depth, bool(depth) and not index, tag, name, value, _meaning(tag, value, dictionary)
        )
        for entry in entries:
            yield from _flatten(entry, depth + 1, dictionary)


def _meaning(tag: int, value: str, dictionary: Dictionary) -> str | None:
    """Venues mix versions, so the oldest and the newest stand in for the message's own."""
    if tag in dictionary.fields and not dictionary.fields[tag].values:
        return None
    return (
        dictionary.value_name(tag, value)
        or load_dictionary("fix42").value_name(tag, value)
        or load_dictionary("fix50sp2").value_name(tag, value)
    )
