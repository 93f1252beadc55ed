"""Reads a message by its template: the same tags in the same order as many before it.

An engine writes few such sequences, and a pattern made for one is twice as quick as `split`.
"""

import re
from collections.abc import Collection

from fixsafe.wire.message import STANDARD, DataFields, Message, scan, split

LEARN_EVERY = 200  # messages that fit no template; making one takes as long as reading that many
_FIELDS_MAX = 100
_SAME_LENGTH_MAX = 8


class Template:
    def __init__(self, number: int, tags: list[int]) -> None:
        self.number, self.tags, self._blank = number, tags, dict.fromkeys(tags, "")
        self.pattern = "".join(f"{tag}=([^\x01]*+)\x01" for tag in tags)
        self._match = re.compile(self.pattern).fullmatch

    def read(self, raw: bytes, encoding: str = "utf-8") -> Message | None:
        if not (found := self._match(raw.decode(encoding, "replace"))):
            return None
        values = self._blank.copy()  # quicker than a dictionary that has to grow
        values.update(zip(self.tags, found.groups()))  # noqa: B905
        return Message(raw, values, None)


class Templates:
    """Those of one source. None has raw data, a repeated tag, or one of the `barred` tags."""

    def __init__(self, data_fields: DataFields = STANDARD, barred: Collection[int] = ()) -> None:
        self.all: list[Template] = []  # numbered from 1
        self.by_length: dict[int, list[Template]] = {}
        self._data_fields, self._barred = data_fields, {*data_fields, *barred}
        self._misses = 0

    def split(self, raw: bytes, encoding: str) -> Message:
        for template in self.by_length.get(raw.count(1), ()):
            if message := template.read(raw, encoding):
                return message
        self.learn(raw)
        return split(raw, self._data_fields, encoding)

    def learn(self, raw: bytes) -> Template | None:
        """Call with each message that fits none. Now and then it makes a new one."""
        self._misses += 1
        if self._misses % LEARN_EVERY:
            return None
        tags = [tag for tag, _ in scan(raw)]
        is_plain = len(set(tags) - self._barred) == len(tags) <= _FIELDS_MAX and min(tags) > 0
        if not is_plain or len(self.by_length.setdefault(len(tags), [])) == _SAME_LENGTH_MAX:
            return None
        self.all.append(template := Template(len(self.all) + 1, tags))
        self.by_length[len(tags)].append(template)
        return template
