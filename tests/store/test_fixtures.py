"""Every release must open the stores that earlier ones wrote, by whichever command comes first."""

import json
import shutil

import lmdb
import pytest

from fixsafe.errors import Halted, KeyConflict
from fixsafe.orders.model import Status
from fixsafe.store.reader import open_reader
from fixsafe.store.records import FORMAT
from fixsafe.store.store import Store
from fixsafe.wire.message import parse
from tests.rig import NOON, write_config
from tests.store.conftest import run
from tests.store.released import expected_of, holds, unpack
from tools.make_store_fixture import readings

UNFINISHED = {"partially_filled", "open", "in_doubt", "sent", "queued"}


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def number(request):
    return request.param


@pytest.fixture
def expected(number):
    return expected_of(number)


@pytest.fixture(autouse=True)
def data(number, tmp_path, monkeypatch):
    """In the folder of the first rig, which is the current one."""
    monkeypatch.chdir(write_config(tmp_path / "rig0").parent)
    monkeypatch.delenv("FIXSAFE_CONFIG", raising=False)
    return unpack(number, tmp_path / "rig0" / "data")


@pytest.fixture
def start(make_rig, expected):
    def start(**settings):
        rig = make_rig(ready=False, utc=NOON + 10, **settings)
        rig.their_next = expected["numbers"]["broker"][1]
        return rig

    return start


def read(data):
    with open_reader(data) as reader:
        return readings(reader)


def messages(data, **filters):
    with open_reader(data) as reader:
        return [parse(logged.data) for logged in reader.messages(**filters)]


def test_commands_that_only_read_show_it_whole_and_leave_it_as_it_is(data, expected):
    before = (data / "data.mdb").read_bytes()
    assert {order["status"] for order in expected["orders"]} == set(Status)
    holds(read(data), expected)
    listed = json.loads(run("order list --json").stdout)["orders"]
    holds(
        sorted(listed, key=lambda o: o["key"]), sorted(expected["orders"], key=lambda o: o["key"])
    )
    assert json.loads(run("store verify --json").stdout)["events"] == len(expected["events"])
    (session,) = json.loads(run("session list --json").stdout)["sessions"]
    assert [session["next_out"], session["next_in"]] == expected["numbers"]["broker"]
    for command, words in (
        ("order show filled", "E2"),
        ("log --order sent", "|55=AMZN|"),
        ("store export fills", "E4"),
        ("positions", "IBM"),
        ("replay data", "AMZN"),
    ):
        assert words in run(command).stdout
    assert (data / "data.mdb").read_bytes() == before


def test_no_message_since_the_archive_is_missing(data, expected):
    for sender, following in zip(("US", "THEM"), expected["numbers"]["broker"], strict=True):
        numbers = [int(one.get(34)) for one in messages(data) if one.get(49) == sender]
        assert len(numbers) > 4 and numbers == list(range(numbers[0], following))
    assert [one.type for one in messages(data, key="open")] == ["D", "8", "G", "8"]


@pytest.mark.parametrize(
    "first", [None, "store archive --before 2030-01-01 old", "store reindex", "store backup b.mdb"]
)
def test_it_is_the_same_after_whatever_opens_it_first(data, expected, first):
    before = [message.raw for message in messages(data)]
    run(first) if first else Store(data).close()
    holds(read(data), expected)
    assert [message.raw for message in messages(data)] == before
    run("store verify")
    assert not (data / "rebuilding").exists()


def test_it_can_be_archived(data, expected):
    count = len(messages(data))
    archived = json.loads(run("store archive --before 2031-01-01 old --json").stdout)
    assert (archived["messages"], messages(data)) == (count, [])
    holds(read(data), expected)
    run("store verify")


@pytest.mark.parametrize("source", ["a new backup", "a backup of its own format", "the folder"])
def test_it_can_be_restored(data, expected, start, source):
    if source == "a new backup":
        run("store backup b")
    elif source == "the folder":
        shutil.copytree(data, "b")
    else:
        mark_as_backup(data)
        assert "is a backup" in run("session reset broker", 2).stderr
        shutil.copy(data / "data.mdb", "b")
    shutil.rmtree(data)
    assert json.loads(run("store restore b --json").stdout)["in_doubt"] == len(UNFINISHED)
    found = read(data)
    holds(found["events"][: len(expected["events"])], expected["events"])
    for order, was in zip(found["orders"], expected["orders"], strict=True):
        assert order["status"] == ("in_doubt" if was["key"] in UNFINISHED else was["status"])
    with pytest.raises(Halted, match="restored from a backup"):
        start().place("new")


def mark_as_backup(data):
    with lmdb.open(str(data), max_dbs=16, lib_version=0) as env, env.begin(write=True) as txn:
        txn.put(b"is_backup", b"")


def test_a_start_keeps_the_halt_the_keys_and_the_numbers(start, expected):
    rig = start()
    with pytest.raises(Halted, match="the close"):
        rig.place("new")
    with pytest.raises(KeyConflict):
        rig.place("filled")
    was = {order["key"]: order for order in expected["orders"]}
    assert rig.place("filled", account="A1", tags={"100": "XNAS"}) == was["filled"]["cl_ord_id"]
    with pytest.raises(KeyConflict):
        rig.replace("open", "reprice", price="11")
    assert rig.replace("open", "reprice", price="10.5") == was["open"]["cl_ord_id"]
    rig.connect()
    assert int(rig.sent("A")[0].get(34)) == expected["numbers"]["broker"][0]
    assert not [message for message in rig.wire if message.type in ("2", "D", "G")]
    statuses = {key: order["status"] for key, order in was.items()} | {"sent": "in_doubt"}
    assert {key: rig.status(key) for key in was} == statuses
    ids = [event.id for event in rig.store.reader.events(0)]
    assert ids == list(range(1, len(ids) + 1)) and len(ids) > len(expected["events"])


def test_trading_goes_on(start, data, expected):
    rig = start()
    rig.connect()
    rig.manager.resume(False, rig.now)
    assert rig.place("new") > max(order["cl_ord_id"] or "" for order in expected["orders"])
    assert [order.get(55) for order in rig.sent("D")] == ["META", "AAPL"]  # the queued one first

    renamed = rig.order("open").cl_ord_id
    rig.report(renamed, "17=E9|150=F|39=1|32=10|31=10.5|14=10")
    rig.report(rig.cancel("open"), "150=4|39=4|14=10")
    assert (rig.sent("F")[0].get(41), rig.sent("F")[0].get(37)) == (renamed, "V-open")
    assert (rig.status("open"), rig.order("open").filled_qty) == ("canceled", 10)

    filled = rig.order("filled").cl_ord_id
    rig.report(filled, "97=Y|17=E1|150=F|39=1|32=40|31=10|14=40")
    rig.report(filled, "17=B1|19=E2|150=H|39=1|14=40|151=60")
    assert (rig.status("filled"), rig.order("filled").filled_qty) == ("partially_filled", 40)

    questions = {question.get(11): question for question in rig.sent("H")}
    rig.answer(questions[rig.order("sent").cl_ord_id], "39=2|37=V-sent|14=100|6=10")
    rig.resolve("in_doubt", status="not_placed")
    assert (rig.status("sent"), rig.status("in_doubt")) == ("filled", "not_placed")
    held = {one.symbol: one.net_qty for one in rig.store.reader.positions() if not one.instrument}
    assert (held["AMZN"], held["IBM"]) == (100, 100)
    rig.store.close()
    run("store verify")


@pytest.mark.parametrize(("lookup", "status"), [("all", "not_placed"), ("open", "in_doubt")])
def test_an_old_doubt_is_settled_by_evidence_alone(start, lookup, status):
    def reply(question):
        if lookup == "all" and question.get(11) == rig.order("filled").cl_ord_id:
            rig.answer(question, "39=2|37=V-filled|14=100")
        else:
            rig.not_found(question)

    rig = start(venue={"lookup": lookup})
    rig.connect()
    rig.serve(60, reply)
    assert (rig.status("in_doubt"), rig.sent("D")) == (status, [])
