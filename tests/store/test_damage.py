import json
import random
from contextlib import closing, contextmanager

import pytest

from fixsafe.store.copies import verify
from fixsafe.store.damage import Damaged, seal
from fixsafe.store.entries import MessageEntry, OrderEntry, SessionEntry, decode, encode
from fixsafe.store.reader import open_reader
from fixsafe.store.tables import Tables, pack
from tests.installed import Installation
from tests.store.conftest import run
from tools.make_store_fixture import readings


@contextmanager
def meddling(rig):
    opened = Tables(rig.config.data_dir, writable=True)
    with closing(opened.env), opened.env.begin(write=True) as txn:
        yield opened, txn


def first(opened, txn, kind, wanted=lambda _: True):
    entries = ((position, decode(data)) for position, data in opened.rows(txn, 0))
    return next((at, entry) for at, entry in entries if type(entry) is kind and wanted(entry))


def damage():
    return json.loads(run("store verify --json", 1).stdout)["damage"]


@pytest.mark.parametrize("in_memory", [7, 50_000])
def test_a_sound_store_passes(traded, monkeypatch, in_memory):
    monkeypatch.setattr("fixsafe.store.verifying.ENTRIES_IN_MEMORY_MAX", in_memory)
    assert "is sound: orders 11," in run("store verify").stdout


@pytest.mark.parametrize(
    "name",
    ["keys", "cl_ord_ids", "order_ids", "shelves", "events", "heads", "holdings", "foreign"],
)
def test_a_wrong_index_is_named(traded, name):
    with meddling(traded) as (opened, txn):
        cursor = txn.cursor(getattr(opened, name))
        if cursor.first():
            cursor.delete()
        else:
            cursor.put(pack(1), pack(1))
    assert f"index `{name}` differs" in damage()


def test_a_session_that_the_journal_does_not_know(traded):
    with meddling(traded) as (opened, txn):
        txn.put(b"other", txn.get(b"broker", db=opened.sessions), db=opened.sessions)
    assert "index `sessions`" in damage()


def test_a_missing_entry_is_named(traded):
    with meddling(traded) as (opened, txn):
        position, _ = first(opened, txn, MessageEntry)
        txn.delete(pack(position), db=opened.journal)
    assert damage() == f"journal entry {position} is missing"


def test_a_gap_in_the_events_is_named(traded):
    with meddling(traded) as (opened, txn):
        position, entry = first(opened, txn, SessionEntry)
        entry.event += 1
        txn.put(pack(position), seal(position, encode(entry)), db=opened.journal)
    assert damage().startswith("event 1 is missing")


def test_a_broken_chain_is_named(traded):
    with meddling(traded) as (opened, txn):
        position, entry = first(opened, txn, OrderEntry, lambda entry: entry.previous)
        entry.previous -= 1
        txn.put(pack(position), seal(position, encode(entry)), db=opened.journal)
    assert damage() == f"order filled: its chain is broken at journal entry {position}"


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

    def read():
        with open_reader(file.parent) as reader:
            return readings(reader), list(reader.messages())

    sound, expected, found = file.read_bytes(), read(), 0
    for offset in chance.sample([at for at, byte in enumerate(sound) if byte], 100):
        flipped = bytearray(sound)
        flipped[offset] ^= 1 << chance.randrange(8)
        file.write_bytes(flipped)
        try:
            verify(file.parent)
        except Damaged:
            found += 1
        else:
            assert read() == expected, offset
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
