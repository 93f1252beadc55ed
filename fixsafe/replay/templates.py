"""Reads a message by its template: the same tags in the same order as many before it.

An engine writes few such sequences, and a pattern made for one is quicker than parsing.
"""

import re

from fixsafe.replay.secrets import SENSITIVE_TAGS
from fixsafe.wire.message import STANDARD, Message, scan, split

# MsgType, MsgSeqNum, SendingTime, PossDupFlag, ClOrdID and OrigClOrdID; then those of the route:
# the CompIDs, SubIDs and LocationIDs. A missing one is empty.
Head = tuple[bytes, ...]

LEARN_EVERY = 200  # messages that fit no template; making one takes as long as parsing that many
_HEAD_TAGS = (35, 34, 52, 43, 11, 41, 49, 56, 50, 57, 142, 143)
_HEAD_NAMES = [b"%d" % tag for tag in _HEAD_TAGS]
_SENSITIVE = frozenset(b"%d" % tag for tag in SENSITIVE_TAGS)
_WANTED = re.compile(rb"\x01(%b)=([^\x01]*)" % b"|".join(sorted({*_HEAD_NAMES, *_SENSITIVE})))
_FIELDS_MAX = 100
_SAME_LENGTH_MAX = 8


class _Template:
    def __init__(self, number: int, tags: list[int]) -> None:
        self.number, self.values = number, dict.fromkeys(tags, "")
        pattern = "".join(f"{tag}=([^\x01]*+)\x01" for tag in tags)
        self.match_text = re.compile(pattern).fullmatch
        self.match = re.compile(pattern.encode() + b"()").fullmatch
        self.head = tuple(
            tags.index(tag) + 1 if tag in tags else len(tags) + 1 for tag in _HEAD_TAGS
        )


class Templates:
    def __init__(self) -> None:
        self._all: list[_Template] = []
        self._by_length: dict[int, list[_Template]] = {}
        self._misses = 0

    def head(self, raw: bytes) -> tuple[Head, int, bool]:
        """Also the number of its template, or 0, and whether it may hold a secret."""
        for template in self._by_length.get(raw.count(1), ()):
            if found := template.match(raw):
                return found.group(*template.head), template.number, False
        self._misses += 1
        if self._misses % LEARN_EVERY == 0:
            self._learn(raw)
        fields = _WANTED.findall(raw)
        values = dict(fields)
        is_sensitive = not _SENSITIVE.isdisjoint(values)
        if len(values) != len(fields):  # it quotes another message, or repeats a tag
            values = {b"%d" % tag: value for tag, value in reversed(list(scan(raw)))}
        return tuple([values.get(name, b"") for name in _HEAD_NAMES]), 0, is_sensitive

    def split(self, raw: bytes, number: int) -> Message:
        if number:
            template = self._all[number - 1]
            if found := template.match_text(raw.decode(errors="replace")):
                values = template.values.copy()  # quicker than a dictionary that has to grow
                values.update(zip(template.values, found.groups()))  # noqa: B905
                return Message(raw, values, None)
        return split(raw)

    def _learn(self, raw: bytes) -> None:
        tags = [tag for tag, _ in scan(raw)]
        is_plain = SENSITIVE_TAGS.isdisjoint(tags) and STANDARD.keys().isdisjoint(tags)
        if is_plain and len(set(tags)) == len(tags) <= _FIELDS_MAX and min(tags) > 0:
            alike = self._by_length.setdefault(len(tags), [])
            if len(alike) < _SAME_LENGTH_MAX:
                alike.append(_Template(len(self._all) + 1, tags))
                self._all.append(alike[-1])
