"""Finds a session's sequence numbers in the file store of any QuickFIX engine."""

import os
import re
from pathlib import Path

from fixsafe.config.quickfix_file import Section

# QuickFIX/J's FileStore and Go's have a file for each number. The others have one for both.
_LAYOUTS = ((".seqnums",), (".senderseqnums", ".targetseqnums"))
_UNKNOWN = ("OUT", "IN")
_NUMBERS = re.compile(rb"0*([1-9]\d{0,9})\s*:\s*0*([1-9]\d{0,9})\s*")


def find_numbers(section: Section) -> tuple[tuple[int | str, int | str], str]:
    """The next numbers out and in, or placeholders if in any doubt, and what a person must do."""
    if not (setting := section.take("FileStorePath")):
        return _UNKNOWN, "read them from its store"
    folder = section.locate(setting.expanded())
    for stem in _stems(section):
        layouts = ([folder / f"{stem}{suffix}" for suffix in layout] for layout in _LAYOUTS)
        if stores := [paths for paths in layouts if any(map(os.path.isfile, paths))]:
            # A change of engine leaves the old one's files behind.
            numbers, *others = {_read(paths) for paths in stores}
            where = " and ".join(str(path) for paths in stores for path in paths)
            if numbers and not others:
                return numbers, f"check that nothing has changed in {where}"
            why = "disagree" if others else "could not be read"
            return _UNKNOWN, f"find them ({where} {why})"
    return _UNKNOWN, f"read them from its store, which is not in {folder}"


def _stems(section: Section) -> list[str]:
    def joined(separator: str, *parts: str | None) -> str:
        return separator.join(filter(None, parts))

    def party(side: str) -> list[str | None]:
        return [section.text(f"{side}{key}") for key in ("CompID", "SubID", "LocationID")]

    version, qualifier = section.text("BeginString"), section.text("SessionQualifier")
    sender, target = party("Sender"), party("Target")
    whole = joined("-", version, joined("_", *sender), joined("_", *target), qualifier)
    java = re.sub("[^A-Za-z0-9.-]", "_", whole)
    return [whole, java, joined("-", version, sender[0], target[0], qualifier)]  # the last is C++'s


def _read(paths: list[Path]) -> tuple[int, int] | None:
    texts = []
    for path in paths:
        try:
            with path.open("rb") as file:
                data = file.read(100)
        except OSError:
            return None
        # Java writes a length first, and leaves the tail of a longer number behind.
        length = int.from_bytes(data[:2]) if data.startswith(b"\0") else None
        if length and len(data) < 2 + length:
            return None
        texts.append(data if length is None else data[2 : 2 + length])
    found = _NUMBERS.fullmatch(b":".join(texts))
    return (int(found[1]), int(found[2])) if found else None
