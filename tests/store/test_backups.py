import json
import shutil

import lmdb
import pytest

from fixsafe.errors import Halted, KeyConflict, StoreError
from fixsafe.store.reader import open_reader
from fixsafe.store.store import Store
from tests.installed import Installation
from tests.store.conftest import lose, mode, run

UNFINISHED = {"partially_filled", "open", "in_doubt", "sent", "queued"}


def in_doubt():
    listed = json.loads(run("order list --status in_doubt --json").stdout)
    return {order["key"] for order in listed["orders"]}


def test_a_backup_is_private_and_overwrites_nothing(traded):
    (traded.config.data_dir / "token").write_text("the-api-token")
    assert json.loads(run("store backup b.mdb --json").stdout)["orders"] == 11
    backup = traded.folder / "b.mdb"
    before = backup.read_bytes()
    assert mode(backup) == 0o600 and b"the-api-token" not in before
    (traded.folder / "link").symlink_to("nowhere")
    for taken in ("b.mdb", "link", "data"):
        assert "never overwritten" in run(f"store backup {taken}", 2).stderr
    assert "No such file" in run("store backup no/b.mdb", 2).stderr
    run("store verify b.mdb")
    assert backup.read_bytes() == before
    assert {path.name for path in traded.folder.iterdir()} == {
        "b.mdb",
        "link",
        "data",
        "fixsafe.toml",
    }


@pytest.mark.parametrize("pause", [1, 3600], ids=["within max_age", "stale"])
def test_a_restored_store_is_halted_and_never_sends_or_gives_up_an_order(traded, pause):
    rig = traded
    with open_reader(rig.config.data_dir) as reader:
        epoch = reader.session_records()["broker"].sequence.numbers.epoch
    run("store backup b.mdb")
    lose(rig)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("time.time", lambda: rig.now.utc + pause)
        patch.setattr("time.monotonic", lambda: 0.0)
        run("store restore b.mdb")
    assert in_doubt() == UNFINISHED
    assert mode(rig.config.data_dir / "data.mdb") == 0o600
    run("store verify")

    rig.configure(venue={"lookup": "all", "unique": "day"})
    rig.has_room, rig.wire = True, []
    rig.restart(after=pause)
    assert rig.route.record.sequence.numbers.epoch > epoch
    with pytest.raises(Halted, match="restored from a backup"):
        rig.place("new")
    rig.manager.resume(False, rig.now)
    rig.connect(ask_from=1)
    rig.serve(120)
    assert rig.sent("H") and not rig.sent("D") and not rig.sent("G")
    assert {rig.status(key) for key in UNFINISHED} == {"in_doubt"}
    with pytest.raises(KeyConflict):
        rig.place("filled")
    rig.report(rig.order("sent").cl_ord_id, "17=E9|150=F|39=2|32=100|31=10|14=100")
    rig.resolve("queued", status="not_placed")
    assert (rig.status("sent"), rig.status("queued")) == ("filled", "not_placed")


def test_a_restore_overwrites_no_store(traded):
    run("store backup b.mdb")
    before = (traded.config.data_dir / "data.mdb").read_bytes()
    assert "never overwrites" in run("store restore b.mdb", 2).stderr
    assert (traded.config.data_dir / "data.mdb").read_bytes() == before


def test_a_restore_that_fails_leaves_no_store(traded, monkeypatch):
    run("store backup b.mdb")
    lose(traded)
    data = (traded.folder / "b.mdb").read_bytes()
    (traded.folder / "bad.mdb").write_bytes(data.replace(b"over the limit", b"over the limix"))
    assert "checksum" in run("store restore bad.mdb", 2).stderr
    assert "no store at" in run("store restore none.mdb", 2).stderr

    def fail(*_):
        raise StoreError("the disk is full")

    monkeypatch.setattr(Store, "commit", fail)
    run("store restore b.mdb", 2)
    assert [path.name for path in traded.config.data_dir.iterdir()] == ["gateway.lock"]


def test_a_backup_put_in_place_by_hand_cannot_be_run(traded):
    run("store backup b.mdb")
    shutil.copy("b.mdb", "data/data.mdb")
    with pytest.raises(StoreError, match="is a backup"):
        Store(traded.config.data_dir)
    for command in ("session reset broker", "store archive --before 1s old"):
        assert "is a backup" in run(command, 2).stderr


def test_an_old_data_directory_can_be_restored(traded):
    shutil.move("data", "old")
    run("store restore old")
    assert in_doubt() == UNFINISHED


def test_a_newer_format_is_refused_untouched(traded):
    with lmdb.open("data", lib_version=0) as env, env.begin(write=True) as txn:
        txn.put(b"format", b"99")
    before = (traded.folder / "data/data.mdb").read_bytes()
    for command in ("verify", "backup b.mdb", "export", "archive --before 1s a"):
        assert "upgrade" in run(f"store {command}", 2).stderr
    shutil.move("data", "old")
    assert "upgrade" in run("store restore old", 2).stderr
    assert (traded.folder / "old/data.mdb").read_bytes() == before
    assert not (traded.folder / "data/data.mdb").exists()


def test_backup_verify_and_archive_beside_a_gateway_that_trades(tmp_path):
    with Installation(tmp_path) as site:
        site.start_sim()
        site.start(ready=True)
        client, placed = site.client(), 0
        for command in ("backup b.mdb", "archive --before 0s old", "verify"):
            process = site.spawn("store", *command.split(), output="store.log")
            while process.poll() is None:
                client.place(f"k{placed}", symbol="AAPL", side="buy", qty="1", price="10")
                client.wait(f"k{placed}", until="ack")
                placed += 1
            assert process.returncode == 0, site.read("store.log")
        assert "another gateway" in site.run("store", "restore", "b.mdb").stderr
        assert site.stop() == 0
        assert len(site.book()) == placed
    assert json.loads(run(f"store verify {tmp_path}/data --json").stdout)["orders"] == placed
    replayed = json.loads(run(f"replay {tmp_path}/old {tmp_path}/data --json --check").stdout)
    assert replayed["by_type"]["D"] == placed and not replayed["findings"]
