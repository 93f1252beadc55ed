"""The mark beside the store, by which an old copy that was put back gives itself away."""

import os
import shutil

import pytest

from fixsafe.errors import StoreError
from fixsafe.store.store import Store
from tests.store.conftest import mode, run


@pytest.fixture
def data(rig, monkeypatch):
    """The data directory. `old` is a copy of it from before the order `later`."""
    monkeypatch.chdir(rig.folder)
    monkeypatch.delenv("FIXSAFE_CONFIG", raising=False)
    rig.working()
    shutil.copytree("data", "old")
    rig.wait(2)
    rig.working("later")
    rig.store.close()
    return rig.config.data_dir


def is_taken_for_a_copy(rig):
    rig.restart()
    is_halted = rig.manager.state.halt is not None
    assert (rig.status(), rig.why()) == (
        ("in_doubt", "store_copied") if is_halted else ("open", None)
    )
    return is_halted


def marks(data):
    return sorted(data.glob("mark*"))


def replace_the_folder(data):
    shutil.rmtree(data)
    shutil.copytree("old", data)


PUTTING_BACK = {
    "the folder": replace_the_folder,
    "all files over the same ones": lambda data: shutil.copytree("old", data, dirs_exist_ok=True),
    "the file over the same one": lambda data: shutil.copyfile("old/data.mdb", data / "data.mdb"),
    "the file by a rename": lambda data: shutil.move("old/data.mdb", data / "data.mdb"),
    "all files in place, and no others": lambda data: [
        *(mark.unlink() for mark in marks(data)),
        shutil.copytree("old", data, dirs_exist_ok=True),
    ],
    "the file, with the marks deleted": lambda data: [
        shutil.copyfile("old/data.mdb", data / "data.mdb"),
        *(mark.unlink() for mark in marks(data)),
    ],
}


@pytest.mark.parametrize("put_back", PUTTING_BACK.values(), ids=PUTTING_BACK)
def test_an_old_copy_is_known(rig, data, put_back):
    put_back(data)
    assert is_taken_for_a_copy(rig)


@pytest.mark.parametrize(
    "command",
    [None, "store reindex", "store verify", "store archive --before 1s a", "session reset broker"],
)
def test_nothing_that_comes_first_makes_it_pass(rig, data, command):
    replace_the_folder(data)
    run(command) if command else Store(data).close()  # a start that dies before its first commit
    assert is_taken_for_a_copy(rig)


def test_once_resumed_it_is_the_store(rig, data):
    replace_the_folder(data)
    run("resume")
    rig.restart()
    assert rig.manager.state.halt is None and rig.status() == "in_doubt"
    assert len(marks(data)) == 1


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda data: None,
        lambda data: (data / "data.mdb").chmod(0o640),
        lambda data: os.utime(data / "data.mdb", (0, 0)),
        lambda data: (data / "lock.mdb").unlink(),
        lambda data: data.rename("moved").rename(data),
        lambda data: run("store reindex"),
        lambda data: run("store archive --before 2031-01-01 archive"),
        lambda data: run("store backup b.mdb"),
    ],
    ids=["nothing", "chmod", "touch", "no lock file", "mv", "reindex", "archive", "backup"],
)
def test_the_same_store_is_not_taken_for_a_copy(rig, data, meanwhile):
    meanwhile(data)
    assert not is_taken_for_a_copy(rig)


def test_a_mark_that_a_power_cut_has_set_back_does_no_harm(rig, data):
    """Only its making is synced."""
    (mark,), (old,) = marks(data), marks(data.with_name("old"))
    mark.rename(data / old.name).write_bytes(old.read_bytes())
    assert not is_taken_for_a_copy(rig)


def test_there_is_one_private_mark_however_long_it_runs(rig):
    for number in range(5):
        rig.working(f"k{number}")
        rig.wait(2)
    (mark,) = marks(rig.config.data_dir)
    assert mode(mark) == 0o600


def test_a_mark_without_a_store_stops_a_start_until_it_is_deleted(rig, data):
    (data / "data.mdb").unlink()
    with pytest.raises(StoreError, match=r"is gone.*store restore.*delete .*mark-\*"):
        rig.restart()
    assert not (data / "data.mdb").exists()
    for mark in marks(data):
        mark.unlink()
    with pytest.raises(StoreError, match=r"delete .*lock\.mdb"):  # all that format 1 leaves
        rig.restart()
    (data / "lock.mdb").unlink()
    rig.restart()
    assert rig.manager.state.halt is None and rig.store.reader.by_key("k") is None


def test_a_mark_that_cannot_be_written_stops_the_turn(rig, monkeypatch):
    def rename(*_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(os, "rename", rename)
    monkeypatch.setattr("fixsafe.store.mark.RENAME_SECONDS", 0)
    with pytest.raises(StoreError, match="mark"):
        rig.place()
    assert rig.last_output.data == []
