"""Verifying, backing up and restoring. Each works on a private copy, so no gateway waits."""

import mmap
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import lmdb

from fixsafe.errors import InvalidRequest, StoreError
from fixsafe.store.admin.verify import Contents, verify_copy
from fixsafe.store.files import create_private, explained, lock_data_dir, scratch, sync
from fixsafe.store.mark import Mark
from fixsafe.store.tables import (
    DATA_FILE,
    IS_BACKUP,
    MEMBERSHIP,
    SIGNS,
    Damaged,
    Tables,
    check_pages,
)


def verify(source: Path) -> Contents:
    """`source` is a data directory, in use or not, or a backup. Raises `Damaged`."""
    with explained(f"verify {source} in TMPDIR"), scratch() as folder:
        return _checked_copy(source, folder)


def back_up(data_dir: Path, target: Path) -> Contents:
    with explained(f"write {target}"):
        if os.path.lexists(target):
            raise _taken(target)
        with scratch(target.parent) as folder:
            contents = _checked_copy(data_dir, folder)
            with closing((opened := Tables(folder, writable=True)).env):
                opened.write(lambda txn: txn.put(IS_BACKUP, b""))
            _publish(folder / DATA_FILE, target)
    return contents


@contextmanager
def restoring(source: Path, data_dir: Path) -> Iterator[tuple[Path, Contents]]:
    """Yields a verified copy to change. It becomes the store only if the block ends well."""
    target = data_dir / DATA_FILE
    with explained(f"restore into {data_dir}"), ExitStack() as held:
        held.callback(os.close, lock_data_dir(data_dir))
        if os.path.lexists(target):
            raise InvalidRequest(
                f"{data_dir} already holds a store, and a restore never overwrites one. "
                f"If it is of no more use, move {target} away first"
            )
        folder = held.enter_context(scratch(data_dir))
        contents = _checked_copy(source, folder)
        with closing((opened := Tables(folder, writable=True)).env):
            opened.write(lambda txn: (txn.delete(IS_BACKUP), txn.delete(MEMBERSHIP)))
        with closing(Mark(folder)) as mark:
            mark.start(folder / DATA_FILE, 0)
        yield folder, contents
        _publish(folder / DATA_FILE, target)
        sync(data_dir.parent)


def _checked_copy(source: Path, folder: Path) -> Contents:
    file = source / DATA_FILE if source.is_dir() else source
    if not file.is_file():
        raise InvalidRequest(f"there is no store at {source}; give a backup or a data directory")
    size = file.stat().st_size
    if size < 2 * mmap.PAGESIZE:
        raise Damaged(f"the file has {size} bytes, too few for its two meta pages")
    if shutil.disk_usage(folder).free < 2 * size:  # a full disk would stop a gateway that shares it
        raise StoreError(
            f"the copy and its check need {2 * size:,} free bytes in {folder.parent}; "
            "make room, or use another disk"
        )
    with os.fdopen(create_private(folder / DATA_FILE), "wb") as copy:
        file = file.resolve()
        if file.name == DATA_FILE and file.with_name("lock.mdb").exists():
            _copy_in_use(file.parent, copy.fileno())
        else:
            with file.open("rb") as original:
                shutil.copyfileobj(original, copy)
    return verify_copy(folder)


def _copy_in_use(data_dir: Path, descriptor: int) -> None:
    """One commit's pages as they are. LMDB follows no pointer, so damage cannot kill it."""
    try:
        with lmdb.open(str(data_dir), readonly=True, create=False, lib_version=0) as env:
            while True:
                try:
                    return env.copyfd(descriptor)
                except lmdb.MapResizedError:
                    env.set_mapsize(0)
    except (*SIGNS, lmdb.VersionMismatchError, lmdb.MemoryError) as sign:
        raise Damaged(f"in the file's meta pages, {sign}") from None
    except lmdb.Error as error:
        if isinstance(error, lmdb.MapResizedError):  # a meta page may claim an absurd size
            check_pages(data_dir / DATA_FILE)
        raise StoreError(f"cannot copy the store in {data_dir}: {error}") from None


def _publish(file: Path, target: Path) -> None:
    """All or nothing, and never over another file."""
    sync(file)
    try:
        os.link(file, target)
    except OSError:  # the name is taken, or the file system has no links
        if os.path.lexists(target):
            raise _taken(target) from None
        file.rename(target)
    sync(target.parent)


def _taken(target: Path) -> InvalidRequest:
    return InvalidRequest(f"{target} exists, and is never overwritten; name a new file")
