"""Only `apply.py` changes an order. Any other change would be missing after a restart."""

import ast
from pathlib import Path

import pytest

import fixsafe
from fixsafe.orders.fills import Fills
from fixsafe.orders.sightings import Sightings
from fixsafe.orders.state import Attempt, OrderRecord, Request, StatusCheck

PACKAGE = Path(fixsafe.__file__).parent
FOLDERS = ("orders", "routes", "transport", "gateway", "store", "monitoring", "api")
MUTABLE = (OrderRecord, Request, Attempt, StatusCheck, Fills, Sightings)
FIELDS = {name for one in MUTABLE for name in one.__struct_fields__}
CHANGING_METHODS = {"append", "extend", "insert", "pop", "popitem", "remove", "clear", "update"}
CHANGING_METHODS |= {"setdefault", "sort", "reverse", "record", "take"}
# The source has no types here, so these are told from an order's parts by their names.
OTHER_OBJECTS = {"self", "self.view", "self._output", "connection", "report", "reading"}
OTHER_OBJECTS |= {"inbound", "refusal"}
# The store's own notes in an order, and the rebuilding of what a checkpoint holds twice.
OF_THE_STORE = {"order.saved_at", "order.entries", "order.outstanding"}


def writes_in(source):
    """Each assignment to, or changing call on, something that is named like an order's field."""
    for node in ast.walk(ast.parse(source)):
        target = None
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            target = node.value if isinstance(node, ast.Subscript) else node
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in CHANGING_METHODS:
            target = node.func.value
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setattr"):
            yield from () if "ccxt" in ast.unparse(node.args[0]) else [ast.unparse(node)]
        is_field = isinstance(target, ast.Attribute) and target.attr in FIELDS
        if is_field and ast.unparse(target.value) not in OTHER_OBJECTS:
            yield ast.unparse(target)


def sources():
    for folder in FOLDERS:
        for file in (PACKAGE / folder).rglob("*.py"):
            yield file.relative_to(PACKAGE).as_posix(), file.read_text()


@pytest.mark.parametrize(
    "line",
    [
        "order.state = Working()",
        "slot.order.questions += 1",
        "x, request.outcome = 1, None",
        "self._order.check = None",
        "order.check.trails[name] = trail",
        "del order.check.trails[name]",
        "order.fills.lots.append(lot)",
        "order.fills.record(execution, totals)",
        "setattr(order, name, None)",
    ],
)
def test_the_search_finds_a_write(line):
    assert list(writes_in(line))


def test_no_other_module_writes_to_an_order():
    found = {(name, write) for name, source in sources() for write in writes_in(source)}
    assert ("orders/apply.py", "order.state") in found
    strays = {
        (name, write)
        for name, write in found
        if name != "orders/apply.py" and not (name.startswith("store/") and write in OF_THE_STORE)
    }
    assert not strays


def test_only_those_who_journal_or_read_events_apply_them():
    users = {name for name, source in sources() if "fixsafe.orders.apply import" in source}
    assert {name for name in users if not name.startswith("store/")} == {
        "orders/live.py",
        "orders/manager.py",
    }
