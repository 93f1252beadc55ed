"""Stores outlive releases, so no type that they hold may change by accident."""

import pytest
from msgspec import defstruct

from tools.store_schema import Schema, schemas


@pytest.mark.parametrize("file", schemas(), ids=lambda file: file.name)
def test_what_is_stored_is_as_pinned(file):
    assert schemas()[file] == file.read_text(), "read tools/store_schema.py before you run it"


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ([("b", int), ("a", int), ("c", bool, False)], {}),
        ([("a", int), ("b", float), ("c", bool, False)], {}),
        ([("a", int), ("b", int), ("c", bool, True)], {}),
        ([("a", int), ("b", int), ("c", bool)], {}),
        ([("a", int), ("b", int), ("c", bool, False)], {"tag": 2}),
        ([("a", int), ("b", int), ("c", bool, False)], {"array_like": False}),
    ],
)
def test_a_change_deep_inside_shows(fields, options):
    def text(fields, **options):
        inner = defstruct("Inner", fields, **{"tag": 1, "array_like": True} | options)
        return Schema(root=list[dict[str, tuple[inner | None, ...]]]).text

    assert text(fields, **options) != text([("a", int), ("b", int), ("c", bool, False)])
