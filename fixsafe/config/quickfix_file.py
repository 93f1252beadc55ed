"""Reads a QuickFIX settings file. No message here quotes a line, which could hold a password."""

import re
from pathlib import Path
from typing import NamedTuple

from fixsafe.errors import ConfigError

FILE_BYTES_MAX = 1024 * 1024
_SETTING = re.compile(r"([A-Za-z][\w.]*)\s*=\s*(.*)")


class Setting(NamedTuple):
    key: str  # as written
    value: str
    line: int


class Section:
    """A `[SESSION]` over the `[DEFAULT]`s. It remembers which settings nobody has asked for."""

    def __init__(self, line: int, settings: dict[str, Setting]) -> None:
        self.line = line
        self._settings = settings
        self._used: set[str] = set()

    @property
    def unused(self) -> list[Setting]:
        return [setting for key, setting in self._settings.items() if key not in self._used]

    def peek(self, *keys: str) -> Setting | None:
        """The first of these that is set. QuickFIX's ports have several names for one thing."""
        found = (self._settings.get(key.lower()) for key in keys)
        return next((setting for setting in found if setting and setting.value), None)

    def take(self, *keys: str) -> Setting | None:
        if setting := self.peek(*keys):
            self._used.add(setting.key.lower())
        return setting

    def text(self, *keys: str) -> str | None:
        if not (setting := self.take(*keys)):
            return None
        if re.search(r"""\s(#|;|//)|^["']|\$[{(]""", setting.value):
            raise _wrong(setting, "write the value alone, with no comment, quotes or variable")
        return setting.value

    def required(self, key: str) -> str:
        if (value := self.text(key)) is None:
            raise ConfigError(f"line {self.line}: this [SESSION] has no {key}; add it")
        return value

    def number(self, key: str, highest: int) -> int | None:
        if not (setting := self.take(key)):
            return None
        if not re.fullmatch("[0-9]{1,9}", setting.value) or not 1 <= int(setting.value) <= highest:
            raise _wrong(setting, f"give a whole number from 1 to {highest}, and nothing else")
        return int(setting.value)

    def flag(self, *keys: str) -> bool | None:
        if not (setting := self.take(*keys)):
            return None
        if setting.value.upper() not in ("Y", "N"):
            raise _wrong(setting, "write Y or N, and nothing else")
        return setting.value.upper() == "Y"


def read_sections(path: Path) -> list[Section]:
    defaults: dict[str, Setting] = {}
    sessions: dict[int, dict[str, Setting]] = {}
    current = None
    for number, line in enumerate(map(str.strip, _read(path).split("\n")), 1):
        heading = line.replace(" ", "").upper()
        if heading == "[DEFAULT]":
            current = defaults
        elif heading == "[SESSION]":
            current = sessions[number] = {}
        elif (found := _SETTING.fullmatch(line)) and current is not None:
            current[found[1].lower()] = Setting(found[1], found[2], number)
        elif line and not line.startswith(("#", ";")):
            raise ConfigError(
                f"line {number} is not [DEFAULT], [SESSION] or a Key=Value under one of them; "
                "mend it, or put # before it"
            )
    if not sessions:
        raise ConfigError("it has no [SESSION]; give a QuickFIX settings file")
    return [Section(line, defaults | own) for line, own in sessions.items()]


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(FILE_BYTES_MAX + 1)
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError("it is not UTF-8 text; save it as UTF-8") from None
    if len(text) > FILE_BYTES_MAX:
        raise ConfigError(f"it is larger than {FILE_BYTES_MAX:,} bytes; give a settings file")
    return text


def _wrong(setting: Setting, advice: str) -> ConfigError:
    return ConfigError(f"line {setting.line}: {setting.key}: {advice}")
