"""Locks, syncs and scratch folders."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fixsafe.errors import StoreBusy, StoreError


def lock_data_dir(folder: Path) -> int:
    busy = f"another gateway is using {folder}; stop it, or talk to it with fixsafe.Client"
    return lock(folder / "gateway.lock", busy)


def lock_archive(folder: Path) -> int:
    """The other writer's lock."""
    busy = f"`fixsafe store archive` is at work on {folder}; wait for it"
    return lock(folder / "archive.lock", busy)


def files_of_store(folder: Path) -> set[Path]:
    names = ("data.mdb", "lock.mdb", "gateway.lock", "mark-*")
    return {file for name in names for file in folder.glob(name)}


def reserve_reader_table(folder: Path) -> None:
    """LMDB would map it as a sparse file, and on a full disk die of SIGBUS without a word."""
    if (folder / "data.mdb").exists():
        return
    try:
        with os.fdopen(os.open(folder / "lock.mdb", os.O_CREAT | os.O_RDWR, 0o600), "wb") as file:
            file.write(bytes(8192))
    except OSError as error:
        raise StoreError(f"cannot use {folder} as data_dir: {error.strerror}") from None


def lock(file: Path, busy: str) -> int:
    """Held until the descriptor is closed."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(file, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise StoreError(f"cannot use {file.parent} as data_dir: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise StoreBusy(busy) from None
    return descriptor


def sync(*paths: Path) -> None:
    """Folders too: a synced file can vanish in a power cut while its directory entry is not."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def create_private(file: Path) -> int:
    return os.open(file, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600)


def write_whole(file: Path, data: bytes) -> None:
    """A crash leaves the old content or the new."""
    draft = file.with_name(f".{file.name}.partial")
    with os.fdopen(create_private(draft), "wb") as stream:
        stream.write(data)
    sync(draft)
    draft.replace(file)
    sync(file.parent)


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A private folder that goes away again. By default it is in TMPDIR."""
    with TemporaryDirectory(prefix=".fixsafe-", suffix=".partial", dir=parent) as name:
        yield Path(name)


@contextmanager
def explained(task: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        raise StoreError(
            f"cannot {task} ({cause}). Check the path, its permissions and the free space"
        ) from None
