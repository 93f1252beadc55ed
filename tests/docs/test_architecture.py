"""The calls that the page shows for an order are those that a gateway makes."""

import re
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

import fixsafe
from fixsafe.gateway import driver
from fixsafe.sim import Server
from tests.docs.pages import ROOT
from tests.rig import ORDER, write_config

PACKAGE = f"{Path(fixsafe.__file__).parent}/"
ORDINARY, RECOVERY = (ROOT / "docs" / "architecture.md").read_text().split("**If the connection")


def shown_stacks(text):
    stack = []
    for indent, name, file in re.findall(r"(?m)^( *)([\w.]+) +(\S+\.py) ", text):
        stack[len(indent) // 2 :] = [(name, file)]
        yield tuple(stack)


def is_within(shown, stack):
    callers = iter(stack)
    return shown[-1] == stack[-1] and all(call in callers for call in shown)


@contextmanager
def calls_as_in(text):
    stacks = []

    def note(frame, event, _):
        if event == "call":
            codes = [one.f_code for one, _ in traceback.walk_stack(frame)][::-1]
            stacks.append([(c.co_qualname, c.co_filename.removeprefix(PACKAGE)) for c in codes])

    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(None)
    shown, rest = list(shown_stacks(text)), iter(stacks)
    assert len(shown) > 10
    for one in shown:  # in this order
        assert any(is_within(one, stack) for stack in rest), one


async def test_one_orders_path(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "SLOW_APPEND_SECONDS", 60)  # or a thread would make the appends
    async with Server() as server:
        config = write_config(tmp_path, port=server.port, target_comp_id="VENUE")
        async with fixsafe.Gateway.open(config) as gateway:
            await gateway.place("first", **ORDER)
            await gateway.wait("first", until="ack")
            with calls_as_in(ORDINARY):
                await gateway.place("k", **ORDER | {"price": "1000"})
                assert (await gateway.wait("k")).status == "filled"


def test_the_path_of_a_lost_order(rig):
    rig.fill_a_control()
    rig.place()
    with calls_as_in(RECOVERY):
        rig.reconnect()
        rig.serve(11)
