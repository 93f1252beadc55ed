"""The migration from format 1, when it is killed or cannot finish."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing

import lmdb
import pytest

from fixsafe.errors import StoreBusy
from fixsafe.store.admin.backup import verify
from fixsafe.store.files import lock_archive
from fixsafe.store.store import Store
from fixsafe.store.tables import Damaged
from tests.store.conftest import mode
from tests.store.released import expected_of, holds, unpack
from tools.make_store_fixture import readings

OPEN = "import sys, pathlib, fixsafe.store.store as s; s.Store(pathlib.Path(sys.argv[1])).close()"
# A file that was only created is left behind by the kill at the next of these.
CHANGES = "/^(mkdir|rmdir|unlink|rename|link|p?write|ftruncate|fallocate|f(data)?sync|msync)"


@pytest.fixture
def data(tmp_path):
    return unpack(1, tmp_path / "data")


def traced_start(data, *options):
    trace = data.with_name("trace")
    strace = ["strace", "-o", trace, "-e", f"trace={CHANGES}", *options]
    done = subprocess.run([*strace, sys.executable, "-B", "-c", OPEN, data], capture_output=True)
    return done, re.findall(r"(?m)^(\w+)\(", trace.read_text())


def check_that_it_opens_whole(data):
    with closing(Store(data)) as store:
        assert not store.is_behind
        holds(readings(store.reader), expected_of(1))
    verify(data)


@pytest.mark.skipif(sys.platform != "linux", reason="strace kills it")
def test_a_kill_before_any_change_to_a_file_loses_nothing(data):
    calls, formats = traced_start(data)[1], set()
    assert len(calls) > 15
    for name, count in Counter(calls).items():
        for nth in range(1, count + 1):
            shutil.rmtree(data)
            done, _ = traced_start(unpack(1, data), "-e", f"inject={name}:signal=KILL:when={nth}")
            assert done.returncode == -9, (name, nth, done.stderr)
            with lmdb.open(str(data), readonly=True, lock=False) as env, env.begin() as txn:
                formats.add(txn.get(b"format"))
            check_that_it_opens_whole(data)
    assert formats == {b"1", b"2"}


@pytest.mark.skipif(sys.platform != "linux", reason="strace makes it fail")
def test_a_full_disk_is_named_and_leaves_the_old_store(data):
    before = (data / "data.mdb").read_bytes()
    done, _ = traced_start(data, "-e", "inject=fdatasync:error=ENOSPC:when=2")
    assert b"StoreUnwritable" in done.stderr and b"No space left" in done.stderr
    assert (data / "data.mdb").read_bytes() == before and not (data / "rebuilding").exists()
    check_that_it_opens_whole(data)


def test_the_new_store_is_private(data):
    Store(data).close()
    assert mode(data / "data.mdb") == 0o600


@pytest.mark.parametrize("how", ["a changed value", "a missing entry", "a missing end"])
def test_a_damaged_store_is_not_migrated(data, how):
    file = data / "data.mdb"
    if how == "a changed value":
        file.write_bytes(file.read_bytes().replace(b"META", b"MEUA"))
    else:
        with lmdb.open(str(data), max_dbs=16) as env, env.begin(write=True) as txn:
            cursor = txn.cursor(env.open_db(b"journal", txn))
            cursor.last() if how == "a missing end" else cursor.first()
            cursor.delete()
    before = file.read_bytes()
    with pytest.raises(Damaged):
        Store(data)
    assert file.read_bytes() == before


def test_it_waits_for_an_archive_of_the_old_release(data):
    with os.fdopen(lock_archive(data)), pytest.raises(StoreBusy, match="archive"):
        Store(data)
    check_that_it_opens_whole(data)


def test_an_old_store_that_is_put_back_after_the_upgrade_is_a_copy(make_rig, tmp_path):
    data = unpack(1, tmp_path / "rig0" / "data")
    old = (data / "data.mdb").read_bytes()
    rig = make_rig(ready=False)
    rig.store.close()
    (data / "data.mdb").write_bytes(old)
    rig.restart()
    assert (rig.status("queued"), rig.why("queued")) == ("in_doubt", "store_copied")
