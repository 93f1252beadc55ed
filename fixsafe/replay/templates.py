"""Reads only the head of a message, by its template where it has one."""

import re

from fixsafe.replay.secrets import SENSITIVE_TAGS
from fixsafe.wire.message import Message, scan, split
from fixsafe.wire.templates import Templates

# MsgType, MsgSeqNum, SendingTime, PossDupFlag, ClOrdID and OrigClOrdID; then those of the route:
# the CompIDs, SubIDs and LocationIDs. A missing one is empty.
Head = tuple[bytes, ...]

_HEAD_TAGS = (35, 34, 52, 43, 11, 41, 49, 56, 50, 57, 142, 143)
_HEAD_NAMES = [b"%d" % tag for tag in _HEAD_TAGS]
_SENSITIVE = frozenset(b"%d" % tag for tag in SENSITIVE_TAGS)
_WANTED = re.compile(rb"\x01(%b)=([^\x01]*)" % b"|".join(sorted({*_HEAD_NAMES, *_SENSITIVE})))


class HeadReader:
    def __init__(self) -> None:
        self._templates = Templates(barred=SENSITIVE_TAGS)
        # For each template: its pattern for bytes, and the groups that hold the head.
        self._by_length: dict[int, list[tuple[re.Pattern[bytes], list[int], int]]] = {}

    def head(self, raw: bytes) -> tuple[Head, int, bool]:
        """Also the number of its template, or 0, and whether it may hold a secret."""
        for pattern, groups, number in self._by_length.get(raw.count(1), ()):
            if found := pattern.fullmatch(raw):
                return found.group(*groups), number, False
        if template := self._templates.learn(raw):
            tags, pattern = template.tags, re.compile(template.pattern.encode() + b"()")
            groups = [tags.index(tag) + 1 if tag in tags else len(tags) + 1 for tag in _HEAD_TAGS]
            self._by_length.setdefault(len(tags), []).append((pattern, groups, template.number))
        fields = _WANTED.findall(raw)
        values = dict(fields)
        is_sensitive = not _SENSITIVE.isdisjoint(values)
        if len(values) != len(fields):  # it quotes another message, or repeats a tag
            values = {b"%d" % tag: value for tag, value in reversed(list(scan(raw)))}
        return tuple([values.get(name, b"") for name in _HEAD_NAMES]), 0, is_sensitive

    def split(self, raw: bytes, number: int) -> Message:
        return (self._templates.all[number - 1].read(raw) if number else None) or split(raw)
