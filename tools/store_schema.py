"""Pin what the store writes: `python -m tools.store_schema`.

tests/store/test_schema.py fails whenever the types differ from the pinned files. The journal of a
released format may only gain entries, events, codes, and last fields with defaults. Any change to a
checkpoint needs a new CHECKPOINT_VERSION.
"""

from enum import Enum

import msgspec
from msgspec import inspect

from fixsafe.orders import events
from fixsafe.orders.state import OrderRecord
from fixsafe.store.index import Summary
from fixsafe.store.records import FORMAT, Entry
from fixsafe.store.snapshot import CHECKPOINT_VERSION
from tools.make_store_fixture import FIXTURES


class Schema:
    """A line for each type, and for each of its fields or values."""

    def __init__(self, **roots):
        self._blocks = {}
        lines = [f"{name}: {self._name(inspect.type_info(root))}" for name, root in roots.items()]
        blocks = sorted(self._blocks.values())
        self.text = "\n\n".join(map("\n".join, [lines, *blocks])) + "\n"

    def _name(self, info):
        match info:
            case inspect.StructType() | inspect.NamedTupleType() | inspect.DataclassType():
                self._add_fields(info)
                return info.cls.__name__
            case inspect.EnumType(cls):
                values = sorted(f"  {member.value!r}" for member in cls)
                self._blocks[cls] = [f"{cls.__name__}: one of", *values]
                return cls.__name__
            case inspect.UnionType(types):
                return " | ".join(sorted(map(self._name, types)))
            case inspect.LiteralType(values):
                return " | ".join(sorted(map(repr, values)))
            case inspect.ListType() | inspect.VarTupleType():
                return f"[{self._name(info.item_type)}, ...]"
            case inspect.TupleType(item_types):
                return f"[{', '.join(map(self._name, item_types))}]"
            case inspect.DictType():
                return f"{{{self._name(info.key_type)}: {self._name(info.value_type)}}}"
        return type(info).__name__.removesuffix("Type").lower()

    def _add_fields(self, info):
        if info.cls in self._blocks:
            return
        is_array = getattr(info, "array_like", isinstance(info, inspect.NamedTupleType))
        tag = getattr(info, "tag", None)
        head = f"{info.cls.__name__}: {'array' if is_array else 'map'}"
        self._blocks[info.cls] = lines = [head if tag is None else f"{head} with tag {tag}"]
        for field in info.fields:
            lines.append(f"  {field.encode_name}: {self._name(field.type)}{_default(field)}")


def _default(field):
    if field.required:
        return ""
    has_factory = field.default_factory is not msgspec.NODEFAULT
    value = field.default_factory() if has_factory else field.default
    return f" = {value.value if isinstance(value, Enum) else msgspec.to_builtins(value)!r}"


def schemas():
    """The text of each pinned file."""
    names = ("QUIET", "STEP", "RECOVERY", "ALERT")
    levels = ", ".join(f"{name} = {getattr(events, name)}" for name in names)
    journal, checkpoint = Schema(entry=Entry, summary=Summary), Schema(checkpoint=OrderRecord)
    return {
        FIXTURES / f"format-{FORMAT}.schema.txt": f"levels: {levels}\n{journal.text}",
        FIXTURES / f"checkpoint-{CHECKPOINT_VERSION[0]}.schema.txt": checkpoint.text,
    }


if __name__ == "__main__":
    for file, text in schemas().items():
        file.write_text(text)
