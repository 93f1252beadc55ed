"""A dictionary as it is stored."""

import msgspec


class FieldSpec(msgspec.Struct, array_like=True, omit_defaults=True, frozen=True):
    name: str
    type: str  # QuickFIX's word: STRING, QTY, UTCTIMESTAMP ...
    values: dict[str, str] = {}  # value -> its name; empty if any value will do


class Part(msgspec.Struct, array_like=True, omit_defaults=True, frozen=True):
    """A field (by tag), a component (by name), or a group (by its count's tag, with members)."""

    ref: int | str
    required: bool = False
    members: "tuple[Part, ...]" = ()


class MessageSpec(msgspec.Struct, array_like=True, frozen=True):
    name: str
    members: tuple[Part, ...]


class Spec(msgspec.Struct, frozen=True):
    """Components stay unexpanded, which keeps it small and quick to load."""

    version: str  # FIX.4.4, FIX.5.0SP2, FIXT.1.1
    header: tuple[Part, ...]
    trailer: tuple[Part, ...]
    messages: dict[str, MessageSpec]
    components: dict[str, tuple[Part, ...]]
    fields: dict[int, FieldSpec]
