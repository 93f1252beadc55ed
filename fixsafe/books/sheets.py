"""The rows of a CSV or xlsx file, as text, within the limits."""

import csv
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import chardet

from fixsafe.errors import InvalidRequest, TooLarge
from fixsafe.replay.sources import EXPANSION_FREE_BYTES, EXPANSION_MAX

if TYPE_CHECKING:
    from openpyxl import Workbook

BYTES_MAX = 1 << 30  # unpacked
ROWS_MAX = 2_000_000
COLUMNS_MAX = 256
LINE_LENGTH_MAX = 1 << 17
SHEETS_MAX = 100
# The library holds a workbook's text in memory, and its other parts at many times their size.
_TEXT_BYTES_MAX, _PART_BYTES_MAX = 128 << 20, 8 << 20
_HEAD_BYTES = 1 << 16
_OLD_EXCEL = bytes.fromhex("d0cf11e0")

Sheet = Callable[[int], Iterator[list[str]]]  # reads from the top, given the width that matters


class NoTable(InvalidRequest):
    """The file may still be something else, such as a log."""


class Numeric(str):
    """A cell that a workbook holds as a number, so that no convention applies."""


@contextmanager
def open_sheets(path: Path) -> Iterator[tuple[bool, dict[str, Sheet]]]:
    """Whether it is a workbook, and its sheets by name. Of text, a reading for each delimiter."""
    try:
        if path.exists() and not path.is_file():
            raise InvalidRequest(f"{path} is no regular file; save it as one first")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            if head.startswith(b"PK\3\4"):
                with _reading_workbook(path):
                    _check_workbook(path, zipfile.ZipFile(file))
                    from openpyxl import load_workbook

                    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and the like
                    book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
                with closing(book):
                    names = [one.title for one in book.worksheets if one.sheet_state == "visible"]
                    yield True, {name: partial(_cells, path, book, name) for name in names}
                return
        if head.startswith(_OLD_EXCEL):
            raise InvalidRequest(
                f"{path} is an xls file, or has a password; save it as xlsx or CSV"
            )
        encoding = chardet.detect(head)["encoding"]
        if encoding is None:
            raise NoTable(f"{path} is neither CSV nor xlsx; unpack it, or save it as one of them")
        encoding = "utf-8" if encoding == "ascii" else encoding
        yield False, {mark: partial(_fields, path, encoding, mark) for mark in ",;\t|"}
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None


def too_large(path: Path, limit: str) -> TooLarge:
    return TooLarge(f"{path} has over {limit}; split it, or leave out what is not needed")


def check_text_size(path: Path, rows_max: int) -> None:
    if path.stat().st_size > BYTES_MAX:
        raise too_large(path, f"{BYTES_MAX >> 30} GiB")
    with path.open("rb") as file:
        if sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(1 << 20), b"")) > rows_max:
            raise too_large(path, f"{rows_max:,} rows")


def _fields(path: Path, encoding: str, delimiter: str, width: int) -> Iterator[list[str]]:
    def lines() -> Iterator[str]:
        with path.open(encoding=encoding, errors="replace", newline="") as file:
            while line := file.readline(LINE_LENGTH_MAX):
                if len(line) == LINE_LENGTH_MAX:
                    raise csv.Error(f"a line has over {LINE_LENGTH_MAX:,} characters")
                yield line
        # An open quote would swallow the rest without a word, and `strict` refuses a padded one.
        if reader.line_num > ended:
            raise csv.Error("a quote is never closed")

    reader, ended = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True), 0
    try:
        for row in reader:
            ended = reader.line_num
            yield row
    except csv.Error as error:
        raise NoTable(f"{path}, line {ended + 1}: {error}; save the file anew") from None


@contextmanager
def _reading_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except (InvalidRequest, TooLarge):
        raise
    except Exception:  # the library passes on whatever its zip and XML readers raise
        raise NoTable(f"{path} is damaged, or is no xlsx file; save it as xlsx or CSV") from None


def _check_workbook(path: Path, archive: zipfile.ZipFile) -> None:
    """The stated sizes can be trusted, as `zipfile` reads no further."""
    archive.getinfo("xl/workbook.xml")
    parts = {part.filename: part.file_size for part in archive.infolist()}
    sheets = {name for name in parts if name.startswith("xl/worksheets/") and name.endswith(".xml")}
    text = parts.get("xl/sharedStrings.xml", 0)
    rest = sum(parts[name] for name in parts.keys() - sheets if name.endswith((".xml", ".rels")))
    if sum(parts.values()) > EXPANSION_FREE_BYTES + EXPANSION_MAX * path.stat().st_size:
        raise TooLarge(f"{path} expands to over {EXPANSION_MAX} times its size; save it as CSV")
    if sum(parts.values()) > BYTES_MAX or text > _TEXT_BYTES_MAX or rest - text > _PART_BYTES_MAX:
        raise TooLarge(f"{path} is too large a workbook; save the sheet as CSV")
    if len(sheets) > SHEETS_MAX:
        raise too_large(path, f"{SHEETS_MAX} sheets")


def _cells(path: Path, book: "Workbook", name: str, width: int) -> Iterator[list[str]]:
    with _reading_workbook(path):
        sheet = book[name]
        sheet.reset_dimensions()  # some programs state them wrongly
        for row in sheet.iter_rows(max_col=width, values_only=True):
            yield [_text(value) for value in row]


def _text(value: object) -> str:
    if type(value) in (int, float):
        return Numeric(f"{value:.15G}")  # all the digits that a spreadsheet keeps
    return "" if value is None else str(value)
