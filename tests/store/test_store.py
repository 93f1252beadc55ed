import subprocess
import sys
from datetime import UTC, datetime
from functools import partial

import lmdb
import pytest

from fixsafe.errors import InvalidRequest, StoreBusy, StoreError
from fixsafe.orders.selection import parse_selection
from fixsafe.store.reader import open_reader
from fixsafe.store.store import Store
from fixsafe.store.tables import MAP_BYTES_AT_FIRST
from fixsafe.wire.message import parse
from tests.store.conftest import noise

FOLLOWER = """
import sys, pathlib
from fixsafe.store.reader import open_reader
with open_reader(pathlib.Path(sys.argv[1])) as reader:
    for _ in sys.stdin:
        print(len(reader.page(limit=1000).orders), flush=True)
"""


def test_case_23_the_map_fills_while_it_is_in_use(make_rig, monkeypatch):
    monkeypatch.setattr("tests.rig.Store", partial(Store, map_bytes=1 << 16))
    rig = make_rig()
    folder = rig.config.data_dir
    size = (folder / "data.mdb").stat().st_size
    for number in range(300):
        x = rig.place(f"k{number}", tags={"58": noise(1000)})
        rig.report(x, "150=4|39=4|14=0")
        if number == 150:
            with pytest.raises(StoreBusy):
                Store(folder)
            with pytest.raises(StoreError), open_reader(folder):
                pass
    assert (folder / "data.mdb").stat().st_size > 8 * size
    keys = [order.key for order in rig.store.reader.page(limit=1000).orders]
    assert keys == [f"k{number}" for number in range(300)]


def test_a_reader_in_another_process_follows_a_growing_store(rig):
    command = [sys.executable, "-c", FOLLOWER, rig.config.data_dir]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as follower:

        def count():
            print(file=follower.stdin, flush=True)
            return int(follower.stdout.readline())

        assert count() == 0
        for _ in range(80):
            rig.says("35=B|148=" + noise(900_000))
        rig.place()
        assert (rig.config.data_dir / "data.mdb").stat().st_size > MAP_BYTES_AT_FIRST
        assert count() == 1


@pytest.fixture(autouse=True, params=[0, 15, 1 << 30], ids=["indexed", "mixed", "in the tail"])
def _indexing(request, monkeypatch):
    """Every answer is the same, however far the index tables lag behind the journal."""
    monkeypatch.setattr("fixsafe.store.store.UNINDEXED_POSITIONS_MAX", request.param)


def test_a_newer_format_is_refused_untouched(tmp_path):
    Store(tmp_path).close()
    with lmdb.open(str(tmp_path)) as env, env.begin(write=True) as txn:
        txn.put(b"format", b"99")
    before = (tmp_path / "data.mdb").read_bytes()
    with pytest.raises(StoreError, match=r"format 99.*upgrade"):
        Store(tmp_path)
    assert (tmp_path / "data.mdb").read_bytes() == before


def test_a_file_that_is_no_store_is_refused(tmp_path):
    (tmp_path / "data.mdb").write_bytes(b"junk" * 5000)
    with pytest.raises(StoreError, match="cannot open"):
        Store(tmp_path)


def test_events_are_numbered_without_gaps_across_restarts(rig):
    rig.working("a")
    rig.restart()
    rig.connect()
    rig.report(rig.working("b"), "17=E1|150=F|39=2|32=100|31=10|14=100")
    events = rig.store.reader.events(0)
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    assert [event.order.status for event in events if event.key == "b"] == [
        "sent",
        "open",
        "filled",
    ]
    assert events[-1].trades[0].exec_id == "E1"


def test_pages_and_filters(rig):
    for number in range(7):
        x = rig.working(f"k{number}")
        if number % 2:
            rig.report(x, "150=4|39=4|14=0")
    reader = rig.store.reader
    first = reader.page(parse_selection({"session": "broker"}), status="open", limit=2)
    second = reader.page(status="open", limit=2, after=first.next)
    assert [order.key for order in first.orders + second.orders] == ["k0", "k2", "k4", "k6"]
    assert second.next is None
    for status, newest in (
        (None, ["k5", "k6"]),
        ("canceled", ["k3", "k5"]),
        ("open", ["k4", "k6"]),
    ):
        assert [order.key for order in reader.newest(2, status=status)] == newest
    assert len(reader.newest(8)) == 7
    unknown = {"selection": parse_selection({"session": "x"})}
    for wrong in ({"status": "gone"}, unknown, {"limit": 0}, {"after": "-1"}):
        with pytest.raises(InvalidRequest):
            reader.page(**wrong)


def test_an_order_is_found_by_any_of_its_names(rig):
    x, y = rig.working(), rig.cancel()
    rig.report(y, "150=4|39=4|14=0")
    for name in ("k", x, y, "V-k"):
        assert [order.key for order in rig.store.reader.find(name)] == ["k"]
    for name in ("", "V", "x" * 1000):
        assert rig.store.reader.find(name) == []


def test_positions_keep_instruments_and_doubt_apart(rig):
    for key, strike in (("a", "150"), ("b", "150.0"), ("c", "160")):
        x = rig.place(key, side="sell", instrument={"strike": strike})
        rig.report(x, "150=F|39=2|32=100|31=10|14=100")
    rig.place("d", qty="7"), rig.place("e", side="sell", qty="2")
    rig.drop()
    rows = {
        (p.instrument and p.instrument.strike, p.net_qty, p.in_doubt_qty, p.in_doubt_sell_qty)
        for p in rig.store.reader.positions()
    }
    assert rows == {(150, -200, 0, 0), (160, -100, 0, 0), (None, 0, 5, 2)}


def test_the_messages_of_one_order(rig):
    rig.working("other")
    rig.place()
    rig.wait(1)
    rig.says(f"35=3|45={rig.sent('D')[-1].get(34)}")
    rig.working("later")
    reader = rig.store.reader
    assert [parse(logged.data).type for logged in reader.messages(key="k")] == ["D", "3"]
    since = datetime.fromtimestamp(rig.now.utc, UTC)
    assert [parse(logged.data).type for logged in reader.messages(since=since)] == ["3", "D", "8"]


def test_many_fills_take_space_in_proportion(rig):
    x = rig.working(qty="1000")

    def bytes_after(fills):
        for number in fills:
            rig.report(x, f"17=E{number}|150=F|39=1|32=1|31=10|14={number}")
        return (rig.config.data_dir / "data.mdb").stat().st_size

    first = bytes_after(range(1, 151))
    assert bytes_after(range(151, 301)) < 2.2 * first
