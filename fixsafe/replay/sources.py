"""What the paths on a command line stand for, and their bytes."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, cast

from fixsafe.errors import InvalidRequest

STDIN = "-"
_CHUNK_BYTES = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b"
# What the QuickFIX engines keep beside their messages, and so what `logs/*` brings along.
_COMPANION = re.compile(r"\.event\.|\.(?:header|session|(?:sender|target)?seqnums)(?:\.gz)?$")

Progress = Callable[[int], None]  # told how many more bytes have been read


@dataclass(slots=True)
class Source:
    path: str
    size: int = 0
    is_store: bool = False
    must_have_fix: bool = True  # False if it may only have come along with its folder
    messages: int = 0
    is_cut: bool = False  # compressed, and it ends early

    @property
    def name(self) -> str:
        # A file's name need not be valid text, and every output must be.
        return "(stdin)" if self.path == STDIN else os.fsencode(self.path).decode(errors="replace")


def find_sources(paths: Iterable[str]) -> list[Source]:
    """Each file once, however often it is named or linked."""
    found: dict[str, Source] = {}
    for path in paths:
        try:
            for source in [Source(STDIN)] if path == STDIN else _under(Path(path), is_named=True):
                found.setdefault(os.path.realpath(source.path), source)
        except OSError as error:
            _refuse(error.filename or path, error.strerror)
    return list(found.values())


def _under(path: Path, is_named: bool) -> Iterator[Source]:
    if path.name == "data.mdb":
        path = path.parent
    if (journal := path / "data.mdb").is_file():
        yield Source(str(path), journal.stat().st_size, is_store=True)
    elif path.is_dir() and (is_named or not path.is_symlink()):
        for child in sorted(path.iterdir(), key=_natural_order):
            yield from _under(child, is_named=False)
    elif is_named or path.is_file():
        size = path.stat().st_size
        is_incidental = _COMPANION.search(path.name) or (path.is_file() and not size)
        yield Source(str(path), size, must_have_fix=is_named and not is_incidental)


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def read_chunks(source: Source, progress: Progress = lambda _: None) -> Iterator[bytes]:
    """The bytes as they come, unpacked if they are gzip."""
    try:
        with ExitStack() as stack:
            if source.path == STDIN:
                file = cast("io.BufferedReader", sys.stdin.buffer)
            else:
                file = stack.enter_context(Path(source.path).open("rb"))
            is_packed = file.peek(2).startswith(_GZIP_MAGIC)
            reader = gzip.GzipFile(fileobj=file) if is_packed else file
            done = 0
            while chunk := reader.read1(_CHUNK_BYTES):
                yield chunk
                before, done = done, file.tell() if file.seekable() else done + len(chunk)
                progress(done - before)
    except EOFError:
        source.is_cut = True
    except (OSError, zlib.error) as error:
        _refuse(source.name, getattr(error, "strerror", None) or f"its gzip is damaged ({error})")


def _refuse(name: str, cause: str | None) -> NoReturn:
    raise InvalidRequest(f"cannot read {name}: {cause}. Check the file, or leave it out.") from None
