"""A table as brokers and spreadsheets save it: its header, its rows, and its conventions."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from fixsafe.books import cells, sheets
from fixsafe.books.cells import ANY, DAY
from fixsafe.books.sheets import NoTable, Numeric, Sheet
from fixsafe.errors import InvalidRequest

HEADER_ROW_MAX = 100
TEXT_LENGTH_MAX = 256

_Value = TypeVar("_Value")
_ASIDE = re.compile(r"\(.*?\)|\[.*?\]")
_NOTHING = frozenset({"-", "--", "\u2013", "\u2014", "N/A", "n/a", "#N/A", "null", "NULL", "NaN"})
_QUANTITY = re.compile(r"\S+|[^A-Za-z]+")  # or an attempt at one
_WORDS = re.compile(r"[^\W\d][:.]? +\w")
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
_TOTALS = re.compile(  # SUM in capitals is a share's symbol
    r"(?i)\W*(?:(?:grand|sub)\W?)?(?:totals?|totaal|totale|(?-i:[Ss]um)|summe|gesamt\w*)(?:\W.*)?"
    r"|.*\s(?:sub)?totals?:?"
)
_SUBTOTAL = re.compile(r"(?i) *(?:(?:sub|grand)\W?totals?|(?:symbol|asset)_summary):? *")


@dataclass(frozen=True)
class Conventions:
    """What the user has said of a file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # an empty heading: no such column
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class TableLayout:
    """One kind of table."""

    names: Mapping[str, str]  # each column's usual headings, best first, with commas between
    needed: Collection[tuple[str, ...]]  # one column of each group
    numbers: Collection[str]
    dates: Collection[str]
    rows_max: int = sheets.ROWS_MAX


def squeezed(text: str) -> str:
    return "".join(filter(str.isalnum, normalize("NFKD", text).casefold()))


def means_totals(label: str) -> bool:
    return bool(_TOTALS.fullmatch(label[:TEXT_LENGTH_MAX]))


@contextmanager
def open_table(path: Path, layout: TableLayout, given: Conventions) -> Iterator["BrokerTable"]:
    if unknown := given.columns.keys() - layout.names.keys():
        raise InvalidRequest(f"--column: {min(unknown)} is not one of {', '.join(layout.names)}")
    with sheets.open_sheets(path) as (is_workbook, found):
        if is_workbook and given.sheet is not None:
            if given.sheet not in found:
                raise InvalidRequest(f"--sheet: {path} has {', '.join(found)}")
            found = {given.sheet: found[given.sheet]}
        tables = [BrokerTable(path, layout, given, *sheet) for sheet in found.items()]
        whole = [table for table in tables if not table.lacks]
        if not whole:
            raise _no_header(path, max(tables, key=lambda table: table.fit, default=None))
        if is_workbook and len(whole) > 1:
            names = ", ".join(table.name for table in whole)
            raise InvalidRequest(f"{path} has such a table in {names}; choose one with --sheet")
        if not is_workbook:
            sheets.check_text_size(path, layout.rows_max)
        table = max(whole, key=lambda table: table.fit)
        table.check_header()
        yield table


def _no_header(path: Path, best: "BrokerTable | None") -> NoTable:
    if best is None or not best.headings:
        return NoTable(f"{path} has no header in its first {HEADER_ROW_MAX} rows; give it one")
    name, headings = best.lacks[0], ", ".join(filter(None, best.headings))[:500]
    wanted = best.given.columns.get(name) or name
    return NoTable(
        f"{path}, row {best.row}: no column for {wanted} among {headings}; "
        f'name it with --column {name}="HEADING"'
    )


class BrokerTable:
    """Iterating moves it from row to row, and the other methods read the row that it is at."""

    def __init__(
        self, path: Path, layout: TableLayout, given: Conventions, name: str, sheet: Sheet
    ) -> None:
        self.path, self.layout, self.given, self.name, self._sheet = (
            path,
            layout,
            given,
            name,
            sheet,
        )
        self.row = self._header_row = 0
        self.cells: list[str] = []
        self.headings: list[str] = []
        self.places: dict[str, int] = {}
        self.lacks = ["header"]
        self._usual = {
            column: [squeezed(name) for name in names.split(",") if name]
            for column, names in layout.names.items()
        }
        with suppress(NoTable):  # as when read with the wrong delimiter
            for number, row in enumerate(islice(sheet(sheets.COLUMNS_MAX), HEADER_ROW_MAX), 1):
                self._try_header(number, [cell.strip() for cell in row[: sheets.COLUMNS_MAX]])
                if not self.lacks:
                    break

    @property
    def fit(self) -> tuple[int, int]:
        return len(self.places), sum(map(bool, self.headings))

    @cached_property
    def unread(self) -> dict[str, int]:
        """The places of the other columns, by their headings."""
        read = set(self.places.values())
        return {name: place for place, name in enumerate(self.headings) if place not in read}

    def _try_header(self, number: int, headings: list[str]) -> None:
        exact, named = list(map(squeezed, headings)), self.given.columns
        places = {
            column: headings.index(name) if name in headings else exact.index(squeezed(name))
            for column, name in named.items()
            if name and (name in headings or squeezed(name) in filter(None, exact))
        }
        bare = [squeezed(_ASIDE.sub("", heading[:TEXT_LENGTH_MAX])) for heading in headings]
        for column, usual in self._usual.items():
            found = (one.index(name) for name in usual for one in (exact, bare) if name in one)
            place = next((place for place in found if place not in places.values()), None)
            if column not in named and place is not None:
                places[column] = place
        groups = [*((column,) for column in named if named[column]), *self.layout.needed]
        lacks = [group[0] for group in groups if places.keys().isdisjoint(group)]
        if not lacks or (len(places), sum(map(bool, headings))) > self.fit:
            self.row = self._header_row = number
            self.headings, self.places, self.lacks = headings, places, lacks

    def check_header(self) -> None:
        while not self.headings[-1]:
            self.headings.pop()
        for column, place in self.places.items():
            if self.headings.count(self.headings[place]) > 1:
                raise self.error(f"two columns are headed {self.headings[place]}; rename one")
            if column in self.given.columns:
                continue
            bare = [squeezed(_ASIDE.sub("", heading)) for heading in self.headings]
            if column in self.layout.numbers and bare.count(bare[place]) > 1:
                raise self.error(f'several columns fit {column}; give --column {column}="HEADING"')

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.headings)
        for number, row in enumerate(self._sheet(width), 1):
            if number > self.layout.rows_max:
                raise sheets.too_large(self.path, f"{self.layout.rows_max:,} rows")
            if number > self._header_row and "".join(row).strip():
                yield number, row + [""] * (width - len(row))

    def __iter__(self) -> Iterator[int]:
        """Without empty rows and repeats of the header."""
        width, first = len(self.headings), min(self.places.values())
        for number, row in self._rows():
            self.row, self.cells = number, row
            is_header = self.cells[first].strip() == self.headings[first] and all(
                self.cells[place].strip() == self.headings[place] for place in self.places.values()
            )
            if is_header:
                continue
            if "".join(self.cells[width:]).strip() and not self.is_prose:
                if self.is_labelled_total and not self.cell("symbol").isupper():
                    continue
                raise self.error(
                    "it has more cells than the header; put quotes around a value that holds "
                    f"{self.name!r}"
                )
            yield number

    @property
    def label(self) -> str:
        return next(cell for cell in self.cells if cell.strip()).strip()

    @property
    def is_labelled_total(self) -> bool:
        """So is a row in the symbol TOTAL."""
        return self.is_subtotal or means_totals(self.cell("symbol") or self.label)

    @property
    def is_subtotal(self) -> bool:
        """Some cell says so, in words that are no company's name."""
        return any(map(_SUBTOTAL.fullmatch, self.cells))

    @property
    def is_prose(self) -> bool:
        """A remark or a section's title: words, with neither a symbol nor a quantity."""
        symbol, words = self.cell("symbol"), " ".join(self.cells).strip()
        if words.startswith(("#", "*", "--", "==")):
            return not any(cells.numbers(self.cell(one), False) for one in self.layout.numbers)
        is_symbol = symbol.isupper() and symbol.count(" ") < 2 and not symbol.endswith(":")
        has_qty = any(_QUANTITY.fullmatch(self.cell(one)) for one in ("qty", "long", "short"))
        return not (is_symbol or has_qty) and bool(_WORDS.search(words))

    def error(self, problem: str, column: str | None = None) -> InvalidRequest:
        if column is not None:
            place = self.places[column]
            problem = f"{self.headings[place]} {self.cells[place].strip()[:60]!r} {problem}"
        return InvalidRequest(f"{self.path}, row {self.row}: {problem}")

    def cell(self, column: str) -> str:
        return self.cells[self.places[column]].strip() if column in self.places else ""

    def text(self, column: str) -> str:
        if (place := self.places.get(column)) is None:
            return ""
        text = _unwrapped(self.cells[place])
        if len(text) > TEXT_LENGTH_MAX or "\ufffd" in text or "\n" in text:
            raise self.error("is too long or garbled; mend it, and save as UTF-8", column)
        return text

    def id(self, column: str) -> str | None:
        text = self.text(column)
        if "+" in text and _ROUNDED.fullmatch(text):
            raise self.error(
                "was rounded by a spreadsheet; use the file as the broker sent it, or do without "
                f"this column: --column {column}=",
                column,
            )
        return text or None

    def number(self, column: str, is_money: bool = False) -> Decimal | None:
        if not (text := self.text(column)):
            return None
        readings = cells.numbers(text, is_money)
        if not readings:
            option = f'--column {column.partition(" ")[0]}="HEADING"'  # "fees 2" is one of several
            raise self.error(f"is no number; mend it, or name another column: {option}", column)
        if ANY in readings:
            return readings[ANY]
        mark = "point" if type(self.cells[self.places[column]]) is Numeric else self._decimal
        if mark is None and self.name == "," and "," not in text:
            mark = "point"  # as commas part the cells
        return self._choose(readings, mark, column, "--decimal point or --decimal comma")

    def day(self, column: str, text: str) -> date:
        if not (readings := cells.dates(text)):
            raise self._no_date(column)
        if ANY in readings:
            return readings[ANY]
        return self._choose(readings, self._dates, column, "--dates dmy or --dates mdy")

    def when(self) -> tuple[datetime, float] | None:
        """From `date` and `time`, either of which may hold both, with the seconds that it spans."""
        day, clock, span = None, None, DAY
        for column in ("time", "date"):
            if (day and clock) or not (text := self.text(column)):
                continue
            try:
                written, of_day, seconds = cells.split_time(text)
            except ValueError:
                raise self._no_date(column) from None
            day = day or (self.day(column, written) if written else None)
            # Spreadsheets add midnight to a date.
            if of_day and not clock and not (written and of_day == time()):
                clock, span = of_day, seconds
        return (datetime.combine(day, clock or time()), span) if day else None

    def _no_date(self, column: str) -> InvalidRequest:
        advice = f"write it as 2030-01-31 14:30:00, or do without this column: --column {column}="
        return self.error(f"is no date or time; {advice}", column)

    def _choose(
        self, readings: Mapping[str, _Value], convention: str | None, column: str, options: str
    ) -> _Value:
        if convention and convention in readings:
            return readings[convention]
        if convention:
            raise self.error(f"does not fit the file's other values, or {options}; mend it", column)
        either = " or ".join(map(str, readings.values()))
        raise self.error(f"could be {either}; give {options}", column)

    @cached_property
    def _decimal(self) -> str | None:
        return self.given.decimal or self._shown(
            self.layout.numbers, lambda text: cells.numbers(text, True)
        )

    @cached_property
    def _dates(self) -> str | None:
        return self.given.dates or self._shown(
            self.layout.dates, lambda text: cells.dates(cells.split_time(text)[0])
        )

    def _shown(
        self, columns: Collection[str], read: Callable[[str], Collection[str]]
    ) -> str | None:
        """The convention of the first value that can be read in only one way."""
        places = [self.places[column] for column in columns if column in self.places]
        for _, row in self._rows():
            for text in (row[place] for place in places if type(row[place]) is not Numeric):
                with suppress(ValueError):
                    readings = read(_unwrapped(text)[:TEXT_LENGTH_MAX])
                    if len(readings) == 1 and ANY not in readings:
                        return next(iter(readings))
        return None


def _unwrapped(cell: str) -> str:
    """Without what keeps a spreadsheet from changing a text: an apostrophe, or ="..."."""
    text = cell.strip().strip("\0\ufeff\u200b")
    if text.startswith("'"):
        return text[1:].replace(";'", ";")
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    return "" if text in _NOTHING else text
