import gzip
import json
from itertools import count

import pytest

from fixsafe.errors import KeyConflict
from fixsafe.store.admin import archive as archiving
from fixsafe.store.admin.backup import verify
from fixsafe.store.reader import open_reader
from fixsafe.store.tables import Tables
from tests.rig import NOON
from tests.store.conftest import mode, noise, run
from tools.make_store_fixture import readings


def read(rig):
    with open_reader(rig.config.data_dir) as reader:
        return readings(reader), [message.data for message in reader.messages()]


def archived(folder):
    files = sorted(folder.glob("*.gz"), key=lambda file: int(file.name.split("-")[2]))
    text = b"".join(gzip.decompress(file.read_bytes()) for file in files)
    return [line.split(b" ", 3)[3] for line in text.splitlines()]


@pytest.mark.parametrize("before", ["2030-03-05T12:00:00.5Z", "2031-01-01"])
def test_only_old_messages_go(traded, before):
    orders, messages = read(traded)
    whole = json.loads(run("replay data --json").stdout)
    assert not json.loads(run("store archive --before 2030-03-05 old --json").stdout)["files"]
    (file,) = json.loads(run(f"store archive --before {before} old --json").stdout)["files"]
    assert mode(traded.folder / file) == 0o600
    gone = archived(traded.folder / "old")
    assert read(traded) == (orders, messages[len(gone) :]) and gone == messages[: len(gone)]
    assert len(gone) == (len(messages) if before == "2031-01-01" else 17)

    run("store verify")
    assert "are in the archive" in run("log --order filled").stderr
    assert "E2" in run("order show filled").stdout
    run("replay data")
    joined = json.loads(run("replay old data --json").stdout)
    assert joined["by_type"] == whole["by_type"]
    for name in ("cl_ord_id", "status", "filled_qty"):
        assert [one[name] for one in joined["orders"]] == [one[name] for one in whole["orders"]]

    traded.restart()
    assert traded.route.record.sequence.numbers.next_out == orders["numbers"]["broker"][0]
    with pytest.raises(KeyConflict):
        traded.place("filled")


def test_a_crash_at_any_step_loses_nothing(traded, monkeypatch):
    monkeypatch.setattr(archiving, "STEP_ENTRIES_MAX", 15)
    monkeypatch.setattr(archiving, "FILE_BYTES_MAX", 2000)
    data_dir, (orders, messages) = traded.config.data_dir, read(traded)
    sound, write = (data_dir / "data.mdb").read_bytes(), Tables.write
    for crash_at in count():
        (data_dir / "data.mdb").write_bytes(sound)
        folder, writes = traded.folder / f"old{crash_at}", count()

        def crashing(opened, work, writes=writes, crash_at=crash_at):
            if next(writes) == crash_at:
                raise KeyboardInterrupt
            write(opened, work)

        with monkeypatch.context() as patch:
            patch.setattr(Tables, "write", crashing)
            try:
                archiving.archive(data_dir, NOON + 99, folder)
                break
            except KeyboardInterrupt:
                pass
        verify(data_dir)
        assert {*archived(folder), *read(traded)[1]} == set(messages)
        archiving.archive(data_dir, NOON + 99, folder)
        assert archived(folder) == messages and read(traded) == (orders, [])
    assert crash_at > 8


def test_nothing_goes_unless_its_file_is_synced(traded, monkeypatch):
    before = read(traded)

    def sync(path):
        if path.suffix == ".partial":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(archiving, "sync", sync)
    assert "No space left" in run("store archive --before 2031-01-01 old", 2).stderr
    assert read(traded) == before and not list((traded.folder / "old").iterdir())


def test_freed_pages_are_used_again(rig):
    sizes = []
    for day in range(4):
        rig.working(f"k{day}")
        for _ in range(200):
            rig.says("35=B|148=" + noise(1000))
        rig.store.close()
        archiving.archive(rig.config.data_dir, rig.now.utc + 1, rig.folder / "old")
        sizes.append((rig.config.data_dir / "data.mdb").stat().st_size)
        rig.restart(after=2)
        rig.connect()
    assert sizes[-1] < 1.3 * sizes[0]
