import json
import random
from contextlib import closing, contextmanager

import pytest

from fixsafe.errors import KeyConflict
from fixsafe.orders.positions import Balance
from fixsafe.store.admin.backup import verify
from fixsafe.store.index import Index
from fixsafe.store.reader import open_reader
from fixsafe.store.records import MessagesEntry, OrderEntry, SessionEntry, encode
from fixsafe.store.tables import SUMMARY, Damaged, Tables, checksummed, journal_row, pack
from tests.installed import Installation
from tests.store.conftest import lose, mode, run
from tools.make_store_fixture import readings

INDEXES = [
    "keys",
    "keys_again",
    "cl_ord_ids",
    "order_ids",
    "by_status",
    "heads",
    "events",
    "foreign",
    "alerts",
]


@contextmanager
def meddling(rig):
    opened = Tables(rig.config.data_dir, writable=True)
    with closing(opened.env), opened.env.begin(write=True) as txn:
        yield opened, txn


def first(opened, txn, kind, wanted=lambda _: True):
    entries = opened.entries(txn, 0)
    return next((at, entry) for at, entry in entries if type(entry) is kind and wanted(entry))


def damage():
    return json.loads(run("store verify --json", 1).stdout)["damage"]


@pytest.mark.parametrize("in_memory", [7, 50_000])
def test_a_sound_store_passes(traded, monkeypatch, in_memory):
    monkeypatch.setattr("fixsafe.store.index.ENTRIES_BUILT_AT_ONCE", in_memory)
    assert "is sound: orders 11," in run("store verify").stdout


def read(rig):
    with open_reader(rig.config.data_dir) as reader:
        return readings(reader), list(reader.messages())


def check_that_reindex_mends_it(rig, expected):
    assert "orders 11," in run("store reindex").stdout
    run("store verify")
    assert read(rig) == expected and mode(rig.config.data_dir / "data.mdb") == 0o600
    rig.restart()
    assert not rig.manager.state.halt and rig.status("open") == "open"
    with pytest.raises(KeyConflict):
        rig.place("filled")


def test_every_index_is_tried_below(traded):
    with meddling(traded) as (_, txn):
        names = {key.decode() for key, _ in txn.cursor()}
    assert names - {"format", "summary", "journal", "kept"} == set(INDEXES)


@pytest.mark.parametrize("name", INDEXES)
def test_a_wrong_index_is_named_and_rebuilt(traded, name):
    expected = read(traded)
    with meddling(traded) as (opened, txn):
        cursor = txn.cursor(getattr(opened, name))
        if cursor.first():
            cursor.delete()
        else:
            cursor.put(pack(1), pack(1))
    assert f"index `{name}` differs" in damage()
    check_that_reindex_mends_it(traded, expected)


@pytest.mark.parametrize("how", ["a session too many", "a position", "a flipped bit"])
def test_a_wrong_summary_is_named_and_rebuilt(traded, how):
    expected = read(traded)
    with meddling(traded) as (_, txn):
        summary = Index(stored := txn.get(SUMMARY)).summary
        if how == "a position":
            summary.positions[0].balance = Balance()
        else:
            summary.sessions["other"] = summary.sessions["broker"]
        flipped = stored[:-1] + bytes([stored[-1] ^ 1])
        txn.put(SUMMARY, flipped if how == "a flipped bit" else checksummed(0, encode(summary)))
    assert "summary" in damage()
    check_that_reindex_mends_it(traded, expected)


def test_reindex_keeps_an_archived_store_whole(traded):
    run("store archive --before 2030-03-05T12:00:00.5Z old")
    check_that_reindex_mends_it(traded, read(traded))
    traded.store.close()
    assert json.loads(run("store archive --before 2031-01-01 old --json").stdout)["messages"]
    whole = json.loads(run("replay old data --json").stdout)
    assert whole["by_type"]["D"] == len(traded.sent("D"))  # none was archived twice


def test_reindex_leaves_a_damaged_journal_as_it_is(traded):
    file = traded.config.data_dir / "data.mdb"
    file.write_bytes(damaged := file.read_bytes().replace(b"META", b"MEUA"))
    assert "fails its checksum" in run("store reindex", 2).stderr
    assert file.read_bytes() == damaged and not (file.parent / "rebuilding").exists()


def test_reindex_waits_for_no_gateway_and_makes_no_store(traded):
    with Installation(traded.folder) as site:
        site.start()
        assert "another gateway" in run("store reindex", 2).stderr
    lose(traded)
    assert "no store" in run("store reindex", 2).stderr


def test_a_missing_entry_is_named(traded):
    with meddling(traded) as (opened, txn):
        position, _ = first(opened, txn, MessagesEntry)
        txn.delete(pack(position), db=opened.journal)
    assert damage() == f"journal entry {position} is missing"


def test_a_gap_in_the_events_is_named(traded):
    with meddling(traded) as (opened, txn):
        position, entry = first(opened, txn, SessionEntry)
        entry.event += 1
        txn.put(*journal_row(position, [entry]), db=opened.journal)
    assert damage().startswith("event 1 is missing")


def test_a_broken_chain_is_named(traded):
    with meddling(traded) as (opened, txn):
        position, entry = first(opened, txn, OrderEntry, lambda entry: entry.previous)
        entry.previous -= 1
        txn.put(*journal_row(position, [entry]), db=opened.journal)
    assert damage() == f"order 1: its chain is broken at entry {position}"


def test_no_command_acts_on_a_changed_value(traded):
    file = traded.config.data_dir / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"META", b"MEUA"))
    assert "fails its checksum" in damage()
    with Installation(traded.folder) as site:
        assert "the store is damaged: journal entry" in site.run("run").stderr
    for command in ("order list", "log", "store export", "store backup b", "replay data"):
        assert "the store is damaged: journal entry" in run(command, 2).stderr


def test_a_flipped_bit_is_found_or_changes_nothing(traded):
    file, chance = traded.config.data_dir / "data.mdb", random.Random(1)
    sound, expected, found = file.read_bytes(), read(traded), 0
    for offset in chance.sample([at for at, byte in enumerate(sound) if byte], 100):
        flipped = bytearray(sound)
        flipped[offset] ^= 1 << chance.randrange(8)
        file.write_bytes(flipped)
        try:
            verify(file.parent)
        except Damaged:
            found += 1
        else:
            assert read(traded) == expected, offset
    assert found > 10  # most of so small a file is free pages


def test_a_commit_number_that_would_hide_the_last_commit(traded):
    file = traded.config.data_dir / "data.mdb"
    data = bytearray(file.read_bytes())
    data[146] ^= 1
    file.write_bytes(data)
    assert "not in a row" in damage()


@pytest.mark.parametrize("share", [0, 0.001, 0.5])
def test_a_truncated_file_kills_no_process(traded, share):
    file = traded.config.data_dir / "data.mdb"
    cut = file.read_bytes()[: int(file.stat().st_size * share)]
    file.write_bytes(cut)
    with Installation(traded.folder) as site:
        verified, started = site.run("store", "verify"), site.run("run")
    assert (verified.returncode, started.returncode) == (1, 2)
    assert "is damaged" in verified.stdout and "is damaged" in started.stderr
    assert file.read_bytes() == cut
