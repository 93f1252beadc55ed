"""A replay of a data directory must give the gateway's own order states."""

import json
import random
import shutil
import subprocess
import sys
from decimal import Decimal

import pytest

from fixsafe.errors import FixsafeError
from fixsafe.orders.model import FINAL
from tests.replay.logs import fixsafe, kinds, replay, states


def replay_copy(rig):
    """One process cannot open a store twice."""
    copy = rig.folder / "copy"
    shutil.copytree(rig.config.data_dir, copy, dirs_exist_ok=True)
    return replay(copy)


def messages_alone(rig):
    return replay(stdin=b"\n".join(logged.data for logged in rig.store.reader.messages()))


def assert_agrees(rig, result):
    ours = {
        one["key"]: (one["status"], Decimal(one["filled_qty"]), Decimal(one["qty"]))
        for one in result["orders"] + result["other_orders"]
    }
    orders = rig.store.reader.page(limit=1000).orders
    assert ours == {order.key: (order.status, order.filled_qty, order.qty) for order in orders}


def test_beside_a_running_gateway(rig):
    rig.report(rig.working(), "150=F|39=1|32=40|31=10|14=40|37=V-k")
    command = [sys.executable, "-m", "fixsafe", "replay", "--json", rig.config.data_dir]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert_agrees(rig, result)
    assert list(states(result).values()) == [("partially_filled", "40")]


@pytest.mark.parametrize("lookup", ["none", "open", "all"])
@pytest.mark.parametrize("resend", [True, False])
def test_a_proper_recovery_raises_nothing(make_rig, lookup, resend):
    rig = make_rig(venue={"lookup": lookup}, recovery={"resend": resend})
    name = rig.place()
    rig.lose_last()
    rig.serve(11)
    if resend:
        assert len(rig.sent("D")) == 2
        rig.report(name, "150=0|39=0|14=0|37=V")
    assert rig.status() == ("open" if resend else "not_placed")
    assert kinds(replay_copy(rig)) == kinds(messages_alone(rig)) == []
    assert_agrees(rig, replay_copy(rig))


def test_decisions_that_no_message_shows(rig):
    rig.place("doubt")
    rig.place("resolved", symbol="B")
    rig.reconnect()
    rig.serve(60)
    rig.resolve("resolved", status="canceled", filled_qty="30")
    rig.drop()
    rig.place("expired")
    rig.wait(31)
    rig.place("canceled")
    rig.cancel("canceled")
    rig.place("queued")
    result = replay_copy(rig)
    assert_agrees(rig, result)
    assert list(states(result).values()) == [("in_doubt", "0"), ("canceled", "30")]
    assert [one["status"] for one in result["other_orders"]] == ["not_placed", "canceled", "queued"]
    assert kinds(result) == ["unanswered_order"]
    shown = fixsafe("replay", rig.folder / "copy", "--order", "resolved", "--session", "broker")
    assert "by phone" in shown.stdout


class Venue:
    """Answers the gateway at random, and sometimes not at all."""

    def __init__(self, rig, chance):
        self.rig, self.chance, self.orders, self.trades = rig, chance, {}, 0

    def tell(self, order, fields, name=None):
        filled = sum(order["fills"].values())
        state = order["end"] or (2 if filled >= order["qty"] else 1 if filled else 0)
        leaves = 0 if order["end"] else max(order["qty"] - filled, 0)
        totals = f"39={state}|37={order['id']}|38={order['qty']}|14={filled}|151={leaves}"
        self.rig.report(name or order["name"], f"{totals}|{fields}")

    def serve(self):
        while self.rig.linked and (requests := self.rig.take("D", "F", "G", "H")):
            for request in requests:
                if self.chance.random() > 0.1:
                    self.answer(request)

    def answer(self, request):
        name, was, refuses = request.get(11), request.get(41), self.chance.random() < 0.15
        order = self.orders.get(was or name)
        if request.type == "D" and refuses:
            self.rig.report(name, "150=8|39=8|14=0|58=No funds")
        elif request.type == "D":
            order = {"name": name, "id": f"V{name}", "qty": 100, "fills": {}, "end": None}
            self.tell(self.orders.setdefault(name, order), "150=0")
        elif request.type == "H" and order:
            self.tell(order, f"150=I|17=0|790={request.get(790)}")
        elif request.type == "H":
            self.rig.not_found(request)
        elif refuses or not order or order["end"]:
            self.rig.says(f"35=9|11={name}|41={was}|39={0 if order else 8}|102={2 if order else 1}")
        elif request.type == "F":
            order["end"] = 4
            self.tell(order, f"150=4|41={was}", name)
        else:
            self.orders[name] = order
            order.update(name=name, qty=int(request.get(38)), id=f"V{name}")
            self.tell(order, f"150=5|41={was}|44={request.get(44)}")

    def trade(self):
        order = self.chance.choice(list(self.orders.values()))
        left = order["qty"] - sum(order["fills"].values())
        self.trades += 1
        if order["fills"] and self.chance.random() < 0.3:
            self.tell(order, f"150=H|19={order['fills'].popitem()[0]}")
        elif left > 0 and not order["end"]:
            qty = order["fills"][f"F{self.trades}"] = min(left, self.chance.choice([30, 100]))
            for flag in ["", "|97=Y"][: self.chance.randint(1, 2)]:
                self.tell(order, f"150=F|17=F{self.trades}|32={qty}|31=10{flag}")


@pytest.mark.parametrize("seed", range(25))
def test_through_faults_replaces_busts_and_restarts(make_rig, seed):
    chance = random.Random(seed)
    rig = make_rig(venue={"lookup": chance.choice(["open", "all"])})
    venue, keys = Venue(rig, chance), []
    for step in range(80):
        action = chance.choice(["place", "trade", "trade", "replace", "cancel", "wait", "fault"])
        try:
            if action == "place" or not venue.orders:
                keys.append(f"k{step}")
                rig.place(keys[-1], symbol=f"S{step}")
            elif action == "trade":
                venue.trade()
            elif action == "replace":
                rig.replace(chance.choice(keys), f"r{step}", qty=chance.choice(["50", "200"]))
            elif action == "cancel":
                rig.cancel(chance.choice(keys))
            elif action == "wait":
                rig.wait(11)
            else:
                chance.choice([rig.drop, rig.restart])()
                rig.take()
                rig.connect()
        except FixsafeError as refusal:
            assert refusal.code in ("wrong_state", "invalid")
        venue.serve()
    result = replay_copy(rig)
    assert_agrees(rig, result)
    errors = {one["kind"] for one in result["findings"] if one["severity"] == "error"}
    assert errors <= {"unanswered_order"}
    # What the venue has reported needs none of the journal's decisions.
    reported = {*FINAL, "open", "partially_filled"} - {"not_placed"}
    bare = states(messages_alone(rig))
    shown = {name: state for name, state in states(result).items() if name in venue.orders}
    shown = {name: state for name, state in shown.items() if state[0] in reported}
    assert shown and shown.items() <= bare.items()
