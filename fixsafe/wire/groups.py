"""A message as a tree, with the entries of each repeating group under its count."""

from collections.abc import Sequence
from typing import NamedTuple

from fixsafe.wire.dictionary import Dictionary, Layout
from fixsafe.wire.message import Field, Message


class NestedField(NamedTuple):
    tag: int
    value: str
    entries: "Sequence[list[NestedField]]" = ()


def nest(message: Message, dictionary: Dictionary) -> list[NestedField]:
    """Every field, in wire order. Nothing is refused, and no count is believed."""
    layout = dictionary.layout(message.type) or dictionary.header
    reader = _GroupReader(message.fields, dictionary)
    nodes = []
    while reader.position < len(reader.fields):
        nodes.append(reader.read_node(layout))
    return nodes


class _GroupReader:
    def __init__(self, fields: list[Field], dictionary: Dictionary) -> None:
        self.fields = fields
        self.position = 0
        self._known = dictionary.fields

    def read_node(self, layout: Layout) -> NestedField:
        tag, value = self.fields[self.position]
        self.position += 1
        entry_layout = layout.tags.get(tag)
        return NestedField(tag, value, self._read_entries(entry_layout) if entry_layout else ())

    def _read_entries(self, layout: Layout) -> list[list[NestedField]]:
        entries: list[list[NestedField]] = []
        seen: set[int] = set()
        while (index := self._next_known()) is not None:
            tag = self.fields[index][0]
            if tag not in layout.tags or (index > self.position and not entries):
                break
            while self.position < index:  # a venue's private tags, amid the group's own
                entries[-1].append(self.read_node(layout))
            if not entries or tag in seen or tag == next(iter(layout.tags)):
                entries.append([])
                seen.clear()
            seen.add(tag)
            entries[-1].append(self.read_node(layout))
        return entries

    def _next_known(self) -> int | None:
        ahead = range(self.position, len(self.fields))
        return next((index for index in ahead if self.fields[index][0] in self._known), None)
