"""Reads a QuickFIX settings file, and the sequence numbers in any engine's file store.

No message here quotes a line, which could hold a password.
"""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from fixsafe.errors import ConfigError

FILE_BYTES_MAX = 1024 * 1024
SESSIONS_MAX = DEFAULTS_MAX = 500
_HEADING = re.compile(r"\[([^]]*)\]\s*(#.*)?")
_SETTING = re.compile(r"([A-Za-z][\w.-]*)\s*=(?!=)\s*(.*)")
_VARIABLE = re.compile(r"\$[{(]([\w.-]+)[})]")
# QuickFIX/J's FileStore and Go's have a file for each number. The others have one for both.
_LAYOUTS = ((".seqnums",), (".senderseqnums", ".targetseqnums"))
_UNKNOWN = ("OUT", "IN")
_NUMBERS = re.compile(rb"0*([1-9]\d{0,9})\s*:\s*0*([1-9]\d{0,9})\s*")


class Setting(NamedTuple):
    key: str  # as written
    value: str
    line: int

    def expanded(self) -> str:
        return _VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]), self.value)


class Section:
    """A `[SESSION]` over the `[DEFAULT]`s. It remembers which settings were asked for."""

    def __init__(
        self, line: int, defaults: list[Setting], own: list[Setting], folder: Path
    ) -> None:
        self.line, self.defaults, self.own = line, defaults, own
        self.lines = defaults + own  # with those that a later one overrides
        self.notes: list[str] = []  # where the conversion may differ from what the engine did
        self.taken: dict[str, Setting] = {}  # by the key as QuickFIX spells it
        settings = {one.key.lower(): one for one in self.lines}
        self._settings = {key: setting for key, setting in settings.items() if setting.value}
        self._folder = folder

    @property
    def unused(self) -> list[Setting]:
        return [one for one in self._settings.values() if one not in self.taken.values()]

    def peek(self, *keys: str) -> Setting | None:
        """The first of these that is set. QuickFIX's ports have several names for one thing."""
        return next(filter(None, (self._settings.get(key.lower()) for key in keys)), None)

    def take(self, *keys: str) -> Setting | None:
        for key in keys:
            if setting := self.peek(key):
                self.taken[key] = setting
                return setting
        return None

    def text(self, *keys: str) -> str | None:
        if not (setting := self.take(*keys)):
            return None
        value = setting.expanded()
        if variable := _VARIABLE.search(value):
            raise self.wrong(setting.key, f"set {variable[1]} in the environment, or write it out")
        if re.search(r"""\s(#|;|//)|^["']|[\x7f\ud800-\udfff\ufffd]""", value):
            raise self.wrong(setting.key, "write the value alone, in UTF-8: no comment or quotes")
        if value != setting.value:
            self.notes.append(f"{setting.key} was filled in from the environment, for good.")
        return value

    def required(self, key: str) -> str:
        if (value := self.text(key)) is None:
            raise ConfigError(f"line {self.line}: this [SESSION] has no {key}; add it")
        return value

    def number(self, key: str, lowest: int, highest: int) -> int | None:
        if (text := self.text(key)) is None:
            return None
        if not re.fullmatch("[0-9]{1,10}", text) or not lowest <= int(text) <= highest:
            raise self.wrong(key, f"give a whole number from {lowest} to {highest}")
        return int(text)

    def flag(self, *keys: str) -> bool | None:
        if not (setting := self.peek(*keys)):
            return None
        if (text := str(self.text(*keys)).upper()) not in ("Y", "N"):
            raise self.wrong(setting.key, "write Y or N")
        return text == "Y"

    def locate(self, text: str) -> Path:
        """QuickFIX starts a path at its working directory: most likely the file's own, or ours."""
        path = Path(text.replace("\\", "/"))
        beside = self._folder / path
        # Unlike `Path.exists`, this one raises nothing over a name that is too long.
        return next(filter(os.path.exists, (beside, path)), beside).absolute()

    def wrong(self, key: str, advice: str) -> ConfigError:
        setting = self._settings[key.lower()]
        return ConfigError(f"line {setting.line}: {setting.key}: {advice}")


def read_sections(path: Path) -> tuple[list[Section], list[str]]:
    """The sessions, and a note on each part of the file that the engines read differently."""
    defaults: list[Setting] = []
    sessions: dict[int, list[Setting]] = {}
    current, notes, skipped = None, [], []
    for number, line in enumerate(map(str.strip, re.split("\r\n?|\n", _read(path))), 1):
        heading = _HEADING.fullmatch(line)
        name = heading and heading[1].strip().upper()
        if name == "DEFAULT":
            if defaults:
                notes.append(
                    f"The second [DEFAULT], at line {number}, was added to the first, as by "
                    "QuickFIX/J and Go. QuickFIX C++ and QuickFIX/n ignore it."
                )
            current = defaults
        elif name == "SESSION":
            current = sessions[number] = []
        elif line.startswith("["):
            current = []
            notes.append(
                f"Not carried over: the section at line {number}, which is no [DEFAULT] or "
                "[SESSION]. Only QuickFIX/J reads it, as a part of the section above."
            )
        elif (found := _SETTING.fullmatch(line)) and current is not None:
            current.append(Setting(found[1], found[2], number))
        elif line and not line.startswith(("#", ";")):
            skipped.append(str(number))
    if not sessions:
        raise ConfigError("it has no [SESSION]; give a QuickFIX settings file")
    if len(sessions) > SESSIONS_MAX or len(defaults) > DEFAULTS_MAX:
        raise ConfigError(f"give at most {SESSIONS_MAX} sessions and {DEFAULTS_MAX} defaults")
    if skipped:
        notes.append(f"Not carried over: line {', '.join(skipped)} (no Key=Value in a section).")
    return [Section(line, defaults, own, path.parent) for line, own in sessions.items()], notes


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(FILE_BYTES_MAX + 1)
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}") from None
    if len(data) > FILE_BYTES_MAX:
        raise ConfigError(f"it is larger than {FILE_BYTES_MAX:,} bytes; give a settings file")
    # A comment may be in any code page. A value that could not be decoded is refused when used.
    return data.decode(json.detect_encoding(data), errors="replace")


def find_numbers(section: Section) -> tuple[tuple[int | str, int | str], str]:
    """The next numbers out and in, or placeholders if in any doubt, and what a person must do."""
    if not (setting := section.take("FileStorePath")):
        return _UNKNOWN, "read them from its store"
    folder = section.locate(setting.expanded())
    for stem in _stems(section):
        layouts = ([folder / f"{stem}{suffix}" for suffix in layout] for layout in _LAYOUTS)
        if stores := [paths for paths in layouts if any(map(os.path.isfile, paths))]:
            # A change of engine leaves the old one's files behind.
            numbers, *others = {_read_numbers(paths) for paths in stores}
            where = " and ".join(str(path) for paths in stores for path in paths)
            if numbers and not others:
                return numbers, f"check that nothing has changed in {where}"
            why = "disagree" if others else "could not be read"
            return _UNKNOWN, f"find them ({where} {why})"
    return _UNKNOWN, f"find its store ({folder} has none; if it has never run, skip this)"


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


def _read_numbers(paths: list[Path]) -> tuple[int, int] | None:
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
