"""What the store does only on macOS. The platform is pretended, so this shows the calls alone."""

import fcntl
import os
import subprocess
import sys

import pytest

from fixsafe.errors import StoreError
from fixsafe.store.files import lock_archive
from tests.store.test_store import FOLLOWER

F_FULLFSYNC = 51


@pytest.fixture
def flushes(monkeypatch):
    """Functions to call at each full flush, with its descriptor."""
    listeners, real = [], fcntl.fcntl

    def control(descriptor, command, *arguments):
        if command != F_FULLFSYNC:
            return real(descriptor, command, *arguments)
        return [listener(descriptor) for listener in listeners]

    monkeypatch.setattr("fixsafe.store.store.IS_MACOS", True)
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    return listeners


def test_the_store_is_flushed_after_the_commit_and_before_the_order_leaves(flushes, rig):
    def look(descriptor):
        with rig.store.view.tables.reading() as txn:
            is_committed = any(rig.store.view.tables.rows(txn, position))
        seen.append((os.fstat(descriptor).st_ino, is_committed, rig.last_output))

    seen, position, output = [], rig.store.reader.position(), rig.last_output
    flushes.append(look)
    rig.place()
    assert seen == [((rig.config.data_dir / "data.mdb").stat().st_ino, True, output)]
    assert rig.last_output is not output and rig.sent("D")


def test_nothing_leaves_if_the_flush_fails(flushes, rig):
    def fail(_):
        raise OSError(5, "Input/output error")

    output = rig.last_output
    flushes.append(fail)
    with pytest.raises(StoreError, match="cannot flush"):
        rig.place()
    assert rig.last_output is output


def test_each_start_has_a_new_lock_file_and_a_reader_moves_over_to_it(flushes, rig):
    lock = rig.config.data_dir / "lock.mdb"
    command = [sys.executable, "-c", FOLLOWER, rig.config.data_dir]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as follower:
        for number in range(3):
            print(file=follower.stdin, flush=True)
            assert int(follower.stdout.readline()) == number
            with lock.open("rb") as old:
                rig.restart()
                assert not os.path.samestat(os.fstat(old.fileno()), lock.stat())
            rig.place(f"k{number}")


def test_the_lock_file_stays_while_an_archive_is_at_work(flushes, rig):
    lock = rig.config.data_dir / "lock.mdb"
    with lock.open("rb") as old, os.fdopen(lock_archive(lock.parent)):
        rig.restart()
        assert os.path.samestat(os.fstat(old.fileno()), lock.stat())
