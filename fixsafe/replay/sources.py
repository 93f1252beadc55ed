"""What the paths on a command line stand for, and their bytes."""

import codecs
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import archivey
import chardet

from fixsafe.errors import InvalidRequest

STDIN = "-"
EXPANSION_MAX = 200  # xz shrinks a log of nothing but heartbeats about 70 times
EXPANSION_FREE_BYTES = 4 << 20
MEMBERS_MAX = 10_000
NESTING_MAX = 4
_CHUNK_BYTES = 1 << 16  # no more, as the packed bytes that are read ahead add to the room
_HEAD_BYTES = 1 << 13
_START = b"8=FIX"
# What engines and desktops keep beside the messages, and so what `logs/*` brings along.
_COMPANION = re.compile(
    r"\.event\.|\.(?:header|session|(?:sender|target)?seqnums)(?:\.\w{2,3})?$"
    r"|^(?:\.DS_Store$|\._|Thumbs\.db$)"
)
# pcap, in both byte orders and both precisions, and pcapng.
_CAPTURES = tuple(map(bytes.fromhex, ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d", "0a0d0d0a")))
_ARMOUR = re.compile(rb"\s*-----BEGIN (?:PGP MESSAGE|AGE ENCRYPTED|PKCS7|CMS)")
_PACKED_NAME = re.compile(r"(?i)\.(?:t?gz|xz|bz2|zst|lz4|zip|tar|7z)$")
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
# The library's own words can hold a path, which a page must not show.
_CAUSES = {
    archivey.TruncatedError: "it breaks off before its end",
    archivey.CorruptionError: "it is damaged",
    archivey.EncryptionError: "it is encrypted; unpack it first",
    archivey.DiagnosticRaisedError: "a part of it is missing, or lies outside the packed data",
    archivey.ArchiveyError: "it is packed in a way that fixsafe cannot open; unpack it first",
}
# The library only logs these, but each means that messages may be unread.
_RAISED = frozenset(
    archivey.DiagnosticCode[f"ARCHIVE_{name}"]
    for name in ("EOF_MARKER_MISSING", "TRAILING_DATA", "UNLISTED_DATA")
)
_CONFIG = archivey.ArchiveyConfig(diagnostic_policy=archivey.DiagnosticPolicy(raise_on=_RAISED))
logging.getLogger("archivey").addHandler(logging.NullHandler())

Progress = Callable[[int], None]  # told how many more bytes have been read


class UnreadableFile(Exception):
    """Says why, and never quotes the file or its path."""


@dataclass(slots=True)
class Source:
    path: str  # for a member of an archive, the archive's path and then its own
    size: int = 0
    is_store: bool = False
    is_named: bool = False  # on the command line, and not by way of its folder or archive
    messages: int = 0
    is_cut: bool = False  # compressed, and it ends early
    problem: str | None = None  # what may keep messages in it from being found

    @property
    def name(self) -> str:
        # A file's name need not be valid text, and every output must be.
        return "(stdin)" if self.path == STDIN else os.fsencode(self.path).decode(errors="replace")

    @property
    def is_companion(self) -> bool:
        return bool(_COMPANION.search(Path(self.path).name))

    @property
    def is_skipped(self) -> bool:
        """It gave no message, and no finding says so."""
        return not (self.messages or self.is_store) and (self.is_companion or not self.problem)


def cannot_read(name: str, cause: object) -> InvalidRequest:
    return InvalidRequest(f"cannot read {name}: {cause}. Check the file, or leave it out.")


def find_sources(paths: Iterable[str]) -> list[Source]:
    """Each file once, however often it is named or linked."""
    found: dict[str, Source] = {}
    folders: set[Path] = set()
    for path in paths:
        try:
            named = Source(STDIN, is_named=True)
            for source in [named] if path == STDIN else _under(Path(path), True, folders):
                found.setdefault(os.path.realpath(source.path), source)
        except OSError as error:
            raise cannot_read(error.filename or path, error.strerror) from None
    return list(found.values())


def _under(path: Path, is_named: bool, folders: set[Path]) -> Iterator[Source]:
    if path.name == "data.mdb":
        path = path.parent
    if (journal := path / "data.mdb").is_file():
        yield Source(str(path), journal.stat().st_size, is_store=True)
    elif path.is_dir():
        if path.resolve() not in folders:
            folders.add(path.resolve())
            for child in sorted(path.iterdir(), key=_natural_order):
                yield from _under(child, False, folders)
    elif is_named or path.is_file():
        size = path.stat().st_size
        is_empty = path.is_file() and not size
        yield Source(str(path), size, is_named=is_named and not is_empty)
    elif not path.exists():  # a link to a log that is gone
        yield Source(str(path))


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def open_logs(
    source: Source, progress: Progress = lambda _: None
) -> Iterator[tuple[Source, Iterator[bytes]]]:
    """The file, or each file in it if it is an archive, with its bytes as they come.

    Both iterators raise `UnreadableFile`.
    """
    with _reading(), ExitStack() as stack:
        is_stdin = source.path == STDIN
        file = sys.stdin.buffer if is_stdin else stack.enter_context(Path(source.path).open("rb"))
        unpacker = _Unpacker(progress)
        yield from unpacker.logs(source, _Metered(file, unpacker.count_packed), 0)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except archivey.ArchiveyError as error:
        cause = next(text for kind, text in _CAUSES.items() if isinstance(error, kind))
        raise UnreadableFile(cause) from None
    except OSError as error:
        raise UnreadableFile(error.strerror or "it is damaged") from None


class _Metered(io.RawIOBase):
    """A stream that tells how far it moves on."""

    def __init__(self, stream: Any, count: Progress) -> None:
        self._stream, self._count = stream, count
        self._position = 0
        # A pipe's bytes are wanted as they come, and not once a buffer is full.
        self._read = getattr(stream, "readinto1", stream.readinto)

    def readinto(self, buffer: Any) -> int:
        size: int = self._read(buffer)
        self._position += size
        self._count(size)
        return size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._stream.seekable())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        before, self._position = self._position, int(self._stream.seek(offset, whence))
        self._count(self._position - before)
        return self._position


class _Unpacker:
    """Unpacks one file, within the limits."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._room = EXPANSION_FREE_BYTES
        self._members = 0

    def count_packed(self, size: int) -> None:
        self._room += size * EXPANSION_MAX
        self._progress(size)

    def _count_unpacked(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise UnreadableFile(
                f"it expands to over {EXPANSION_MAX} times its size; unpack it first"
            )

    def logs(
        self, source: Source, stream: _Metered, depth: int
    ) -> Iterator[tuple[Source, Iterator[bytes]]]:
        file = io.BufferedReader(stream, _HEAD_BYTES)
        head = file.peek()
        try:
            archivey.detect_format(io.BytesIO(head), config=_CONFIG)
        except archivey.FormatDetectionError:
            if not (head or depth) and _PACKED_NAME.search(source.path):
                raise UnreadableFile("it is empty, which no packed file is") from None
            yield source, _chunks(source, file, head)
            return
        with archivey.open_archive(file, streaming=True, config=_CONFIG) as archive:
            is_one_file = archive.format.container is archivey.ContainerFormat.RAW_STREAM
            for member, content in archive.stream_members():
                self._members += 1
                if self._members > MEMBERS_MAX or depth == NESTING_MAX:
                    raise UnreadableFile(
                        f"it has over {MEMBERS_MAX:,} files, or archives over {NESTING_MAX} deep; "
                        "unpack it first"
                    )
                if content:
                    inner = source if is_one_file else Source(f"{source.path}/{member.name}")
                    yield from self.logs(inner, _Metered(content, self._count_unpacked), depth + 1)


def _chunks(source: Source, file: io.BufferedIOBase, head: bytes) -> Iterator[bytes]:
    if head.startswith(_CAPTURES):
        raise UnreadableFile(
            "it is a packet capture; put its streams together with `tcpflow -r FILE -o FOLDER`, "
            "and give that folder"
        )
    if _ARMOUR.match(head):
        raise UnreadableFile(_CAUSES[archivey.EncryptionError])
    encoding = chardet.detect(head)["encoding"]
    is_guess = encoding is None or encoding.endswith(("-le", "-be"))  # no byte order mark
    if is_guess:  # so is a log with SOH, but this matters only if no message is found
        source.problem = "it is no text, and no archive that fixsafe knows"
        # SOH misleads the library about the byte order.
        fitting = (name for name in _WIDE_ENCODINGS if "8=FIX" in head.decode(name, "replace"))
        encoding = next(fitting, encoding)
    # BodyLength and CheckSum count bytes, so these stay as they are wherever ASCII is ASCII.
    decoder = None
    is_foreign = encoding and _START.decode(encoding, "replace") != _START.decode()
    if encoding and is_foreign and not (is_guess and _START in head):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
    with _reading():
        try:
            while chunk := file.read1(_CHUNK_BYTES):
                if decoder and _START in chunk:
                    raise UnreadableFile(f"only a part of it is {encoding}; save all as UTF-8")
                yield decoder.decode(chunk).encode() if decoder else chunk
        except archivey.TruncatedError:
            source.is_cut, source.problem = True, _CAUSES[archivey.TruncatedError]
