"""What a FIX version, or a venue's dialect of one, says about fields and messages."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import msgspec

from fixsafe.wire.message import STANDARD, DataFields
from fixsafe.wire.quickfix_xml import read_spec
from fixsafe.wire.spec import FieldSpec, MessageSpec, Part, Spec


@dataclass(slots=True)
class Layout:
    """The fields of a message, or of one entry of a group, with components expanded."""

    tags: dict[int, "Layout | None"] = field(default_factory=dict)  # a group's count -> its entry
    required: dict[int, None] = field(default_factory=dict)  # an ordered set


class Dictionary:
    """Names, types and layouts. From FIX 5.0 on, `transport` describes the session's part."""

    def __init__(self, spec: Spec, transport: "Dictionary | None" = None) -> None:
        self.spec = spec
        self.transport = transport
        self.version = spec.version
        self.fields: dict[int, FieldSpec] = spec.fields
        self.messages: dict[str, MessageSpec] = spec.messages
        if transport:
            self.fields = transport.fields | spec.fields
            self.messages = transport.messages | spec.messages
        self._components: dict[str, Layout] = {}
        self._layouts: dict[str, Layout] = {}
        self.header: Layout = transport.header if transport else self._expand(spec.header)
        self.trailer: Layout = transport.trailer if transport else self._expand(spec.trailer)

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        return cls(msgspec.json.decode(data, type=Spec))

    @classmethod
    def from_xml(cls, data: bytes) -> Self:
        """From QuickFIX's format. Raises `ConfigError`."""
        return cls(read_spec(data))

    def name(self, tag: int) -> str | None:
        return self.fields[tag].name if tag in self.fields else None

    def value_name(self, tag: int, value: str) -> str | None:
        return self.fields[tag].values.get(value) if tag in self.fields else None

    def owner(self, msg_type: str) -> "Dictionary":
        """The dictionary that defines this type of message: this one, or its transport."""
        return self.transport if self.transport and msg_type not in self.spec.messages else self

    def layout(self, msg_type: str) -> Layout | None:
        """The header, body and trailer of a type of message, or None if it is unknown."""
        if msg_type not in self.messages:
            return None
        if msg_type not in self._layouts:
            body = self.owner(msg_type)._expand(self.messages[msg_type].members)
            self._layouts[msg_type] = Layout(
                self.header.tags | body.tags | self.trailer.tags,
                self.header.required | body.required | self.trailer.required,
            )
        return self._layouts[msg_type]

    @cached_property
    def header_tags(self) -> frozenset[int]:
        """Every tag of the header and the trailer, those in groups too."""
        return frozenset(_all_tags(self.header) | _all_tags(self.trailer))

    @cached_property
    def data_fields(self) -> DataFields:
        """The standard's raw data fields and this dictionary's own, for the parser."""
        lengths = {spec.name: tag for tag, spec in self.fields.items() if spec.type == "LENGTH"}
        return dict(STANDARD) | {
            lengths[spec.name + suffix]: tag
            for tag, spec in self.fields.items()
            if spec.type in ("DATA", "XMLDATA")
            for suffix in ("Len", "Length")
            if spec.name + suffix in lengths
        }

    def _expand(self, members: tuple[Part, ...]) -> Layout:
        layout = Layout()
        for member in members:
            if isinstance(member.ref, str):
                part = self._component(member.ref)
            else:
                entry = self._expand(member.members) if member.members else None
                part = Layout({member.ref: entry}, {member.ref: None})
            layout.tags |= part.tags
            if member.required:
                layout.required |= part.required
        return layout

    def _component(self, name: str) -> Layout:
        if name not in self._components:
            self._components[name] = self._expand(self.spec.components[name])
        return self._components[name]


def _all_tags(layout: Layout) -> set[int]:
    found: set[int] = set()
    waiting = [layout]
    while waiting:
        members = waiting.pop().tags
        waiting += [entry for tag, entry in members.items() if entry and tag not in found]
        found.update(members)
    return found
