"""TOML files into typed tables, with errors that name the key."""

import difflib
import os
import re
import tomllib
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from fixsafe.errors import ConfigError

Table = TypeVar("Table", bound=msgspec.Struct)


def user_path(folder: Path, text: str) -> Path:
    """Unlike `Path.expanduser`, this leaves an unknown `~name` for the next error to name."""
    return folder / os.path.expanduser(text)  # noqa: PTH111


def read_toml(path: Traversable) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def convert(data: object, table: type[Table], prefix: str = "") -> Table:
    try:
        return msgspec.convert(data, table, str_keys=True)
    except msgspec.ValidationError as error:
        raise ConfigError(_explain(str(error), table, prefix)) from None


def _explain(complaint: str, table: type[msgspec.Struct], prefix: str) -> str:
    problem, place = complaint, ""
    if located := re.fullmatch(r"(.*) - at (?:`key` in )?`\$\.?(.*)`", complaint, re.DOTALL):
        problem, place = located.groups()
    path = [part for part in (prefix, place) if part]
    kind = _type_at(table, place)
    if named := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem):
        key = ".".join([*path, named[2]])
        if named[1] == "missing required":
            return f"{key} is missing; add it"
        known = getattr(kind, "__struct_fields__", ())
        if close := difflib.get_close_matches(named[2], known, n=1):
            return f"{key} is not a known key; did you mean {close[0]}?"
        return f"{key} is not a known key; the keys here are {', '.join(known)}"
    if problem.startswith("Invalid enum value") and "[" not in place:
        problem = f"use one of {', '.join(map(repr, get_args(kind)))}"
    return f"{'.'.join(path)}: {problem}"


def _type_at(table: Any, place: str) -> Any:
    for name in filter(None, place.split(".")):
        if not hasattr(table, "__struct_fields__"):
            return None
        table = {field.name: field.type for field in msgspec.structs.fields(table)}.get(name)
    return table
