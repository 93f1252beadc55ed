"""English is made only when someone reads, so no decision would notice that some is missing."""

import ast
from decimal import Decimal
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest

import fixsafe
from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import state as s
from fixsafe.orders import text
from fixsafe.orders.fills import Execution, Leg, Lot
from fixsafe.orders.model import Amendment, ExecType, OrdStatus, Resolution, Status
from fixsafe.orders.reasons import Code, Evidence, because

PACKAGE = Path(fixsafe.__file__).parent
NODES = [
    node
    for folder in ("orders", "routes", "gateway", "store", "venues")
    for file in (PACKAGE / folder).rglob("*.py")
    if file.name != "text.py"
    for node in ast.walk(ast.parse(file.read_text()))
]
EVIDENCE = Evidence(1, "8", "7")
WHY = because(Code.TEXT, "{the venue's words}", evidence=EVIDENCE)
ONE = Decimal(1)


def placeholders(code):
    return {name for _, name, _, _ in Formatter().parse(text._TEXTS[code]) if name is not None}


def codes_in(node):
    names = (one for one in ast.walk(node) if isinstance(one, ast.Attribute))
    return [Code[one.attr] for one in names if ast.unparse(one.value) == "Code"]


def calls_of(function):
    calls = (node for node in NODES if isinstance(node, ast.Call))
    return [call for call in calls if ast.unparse(call.func) == function]


@pytest.mark.parametrize("code", Code)
def test_every_code_has_a_text_that_shows_its_arguments(code):
    count = len(placeholders(code))
    assert placeholders(code) == {str(place) for place in range(count)}
    first, second = (text.explain(because(code, *[value] * count)) for value in (7.0, 8.0))
    assert first and "{" not in first and (first != second) == (count > 0)


def test_each_reason_is_given_the_arguments_that_its_text_takes():
    checked = 0
    for call in calls_of("because"):
        if not any(isinstance(argument, ast.Starred) for argument in call.args):
            for code in codes_in(call.args[0]):
                assert len(call.args) - 1 == len(placeholders(code)), ast.unparse(call)
                checked += 1
    assert checked > 50


def test_a_venues_words_stay_as_they_are():
    assert text.explain(because(Code.VENUE_SAID, WHY)) == 'the venue said "{the venue\'s words}"'


def reports():
    for exec_type in ExecType:
        for values in (None, (None, None, None, None), ("E2", "E1", ONE, ONE)):
            done = values and Execution(exec_type, *values, 0.0)
            yield e.Reported(EVIDENCE, exec_type, OrdStatus.WORKING, True, "V", "words", done)


EVENTS = [
    *reports(),
    *(e.Sent(index, "X", 1, s.Envelope(0), 0, False) for index in range(3)),
    *(e.Settled(e.STEP, 1, outcome, WHY) for outcome in get_args(s.Outcome)),
    *(e.StatusRequested(e.STEP, "X", is_control, True) for is_control in (False, True)),
    *(
        e.StatusFound(e.STEP, "X", s.Trail(finding, detail, 0, 0, 0, repeats), EVIDENCE)
        for finding in s.Finding
        for detail, repeats in ((None, 0), (WHY, 1))
    ),
    *(
        e.ControlAnswered(e.STEP, s.Control(1, result, "X"), EVIDENCE)
        for result in get_args(s.Control.__annotations__["result"])
    ),
    *(
        e.AttemptChanged(e.STEP, 0, 0, state)
        for state in (
            s.InDoubt(WHY, 0, 0),
            s.InDoubt(WHY, 0, 0, WHY),
            s.Absent(WHY),
            s.Rejected(WHY),
        )
    ),
    *(e.StateChanged(e.STEP, s.Unconfirmed(WHY, 0, True, doubt=doubt)) for doubt in (None, WHY)),
    e.ReplaceRequested(Amendment("r", ONE, ONE, ONE), Instant(0, 0)),
    e.CancelRequested(),
    e.Adopted("X", None),
    e.FillRestated(e.STEP, 0, Lot("E", ONE, None, 0)),
    e.LegFilled(Leg(None, None, Lot("E", ONE, None, 0)), EVIDENCE),
    e.Resolved(Resolution("filled", "by phone")),
    e.Resent(0, s.Envelope(0), 0, WHY),
    e.Renamed("X", "Y", EVIDENCE),
    e.ReplaceReopened(e.STEP, 1, WHY),
    e.LookupCaughtUp(EVIDENCE),
    e.ResendBarred(1, WHY),
    e.LeftInDoubt(e.ALERT, 1, WHY),
    e.MayHaveLeft(0, WHY),
    e.Ended(e.STEP, s.Final(Status.EXPIRED, WHY, "fixsafe")),
    e.Noted(e.STEP, WHY),
    *(e.FillsDisputed(e.STEP, why) for why in (WHY, None)),
]


def test_every_event_that_is_not_quiet_can_be_told(rig):
    rig.working(), rig.replace(price="11"), rig.cancel()
    rig.wait(6)  # the replace is in doubt, and the cancel has left
    order = rig.store.reader.by_key("k")
    events = [rig.store.reader.history("k")[0][1].events[0], *EVENTS]
    for event in events:
        code, line = text.tell(event, order)
        assert code and line and "None" not in line, event

    is_never_told = {one for one in get_args(e.OrderEvent) if one.level == e.QUIET}
    assert set(map(type, events)) == set(get_args(e.OrderEvent)) - is_never_told


@pytest.mark.parametrize(
    ("event", "place"), [("e.Settled", 3), ("e.Ended", 1), ("e.StateChanged", 1)]
)
def test_what_has_no_words_is_always_quiet(event, place):
    """These three are told by their reason, which some of them lack."""
    loud = [call for call in calls_of(event) if ast.unparse(call.args[0]) != "QUIET"]
    assert loud
    for call in loud:
        assert len(call.args) > place, ast.unparse(call)
        given = ast.unparse(call.args[place])
        assert not given.startswith(("None", "Working", "Unacknowledged", "Queued", "_FILLED"))
