import csv
import json

from tests.api.stack import RESTING
from tests.orders.test_books import adjust, trade
from tests.store.conftest import run


async def test_labels_cancel_all_and_the_deadman(stack, cli):
    placed = await cli("order new mm/1 --symbol AAPL --side buy --qty 1 --price 99 --label mm")
    assert "label       mm" in placed.stdout
    await stack.gateway.place("other", **RESTING)
    for name in ("label", "symbol", "account", "session", "since", "until"):
        assert (await cli(f"cancel-all --{name} ''")).exit_code == 2
    assert (await cli("cancel-all --label mm --since 1h")).stdout == "mm/1\n"
    assert "It fires at" in (await cli("deadman --label mm --seconds 60")).stdout
    assert (await cli("deadman --label mm --seconds 0")).stdout == "Disarmed.\n"


def test_lists_exports_positions_and_halts_from_the_store(rig, monkeypatch):
    trade(rig, "a", "buy", "5", "10", label="mm")
    trade(rig, "b", "buy", "7", "10")
    adjust(rig, "unlabeled", qty="100")
    rig.configure(name="new")
    rig.restart()
    rig.store.close()
    monkeypatch.chdir(rig.folder)
    monkeypatch.delenv("FIXSAFE_CONFIG", raising=False)

    def exported(line):
        rows = csv.DictReader(run(f"store export {line}").stdout.splitlines())
        return [(row["key"], row["label"]) for row in rows]

    assert exported("orders --session new") == [("a", "mm"), ("b", "")]
    assert exported("fills --session new --label mm") == [("a", "mm")]
    listed = json.loads(run("order list --session new --label mm --json").stdout)["orders"]
    assert [order["key"] for order in listed] == ["a"]
    (part,) = json.loads(run("positions --label mm --json").stdout)["positions"]
    assert part["net_qty"] == "5"
    run("positions adjust x --symbol AAPL --qty 1 --label mm --note phone")
    assert exported("adjustments --label mm") == [("x", "mm")]

    assert run("halt --session new --reason odd").stdout.startswith("Session new is halted since")
    assert run("resume").stdout.startswith("Not halted.\nSession new is halted")
    assert run("resume --session new").stdout == "Not halted.\n"
    run("store verify")
