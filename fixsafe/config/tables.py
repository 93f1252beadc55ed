"""TOML files into typed tables, with errors that name the key."""

import difflib
import os
import re
import tomllib
from contextlib import suppress
from copy import deepcopy
from enum import EnumType
from functools import reduce
from importlib.resources.abc import Traversable
from operator import getitem
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from fixsafe.errors import ConfigError

Table = TypeVar("Table", bound=msgspec.Struct)

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # of a session, a client, a token or a cluster
_LISTEN = re.compile(r"(\[[0-9A-Fa-f:]+\]|[A-Za-z0-9.-]+):([0-9]{1,5})")


def check_listen(key: str, address: str, usual_port: int) -> None:
    listen = _LISTEN.fullmatch(address)
    if not listen or not 0 < int(listen[2]) < 65_536:
        raise ConfigError(f'{key}: write it as HOST:PORT, such as "127.0.0.1:{usual_port}"')


def check_encoding(name: str, key: str) -> None:
    """Tags and separators are ASCII whatever the text is."""
    with suppress(LookupError, UnicodeError):
        if bytes(range(128)).decode(name) == bytes(range(128)).decode():
            return
    raise ConfigError(f'{key}: give one that extends ASCII, such as "utf-8", "latin-1" or "cp1252"')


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
        raise ConfigError(_explain(_with_key(str(error), data, table), table, prefix)) from None


def _with_key(complaint: str, data: Any, table: type[msgspec.Struct]) -> str:
    """msgspec writes `[...]` for a symbol or a label, so try each alone."""
    if located := re.search(r" - at `\$\.([\w.]+)\[\.\.\.\]", complaint):
        data = deepcopy(data)
        entries = reduce(getitem, located[1].split("."), data)
        for key, value in list(entries.items()):
            entries.clear()
            entries[key] = value
            try:
                msgspec.convert(data, table, str_keys=True)
            except msgspec.ValidationError as error:
                if str(error) == complaint:
                    return complaint.replace("[...]", f"[{key!r}]", 1)
    return complaint


def _explain(complaint: str, table: type[msgspec.Struct], prefix: str) -> str:
    problem, in_key, place = complaint, None, ""
    if located := re.fullmatch(r"(.*) - at (`key` in )?`\$\.?(.*)`", complaint, re.DOTALL):
        problem, in_key, place = located.groups()
    path = [part for part in (prefix, place) if part]
    steps = [*re.findall(r"\[.*?\]|\w+", place), *(["[key]"] if in_key else [])]
    names = _names_at(table, steps)
    if named := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem):
        key = ".".join([*path, named[2]])
        if named[1] == "missing required":
            return f"{key} is missing; add it"
        if close := difflib.get_close_matches(named[2], names, n=1):
            return f"{key} is not a known key; did you mean {close[0]}?"
        return f"{key} is not a known key; the keys here are {', '.join(names)}"
    if names and (wrong := re.fullmatch(r"Invalid enum value (.*)", problem, re.DOTALL)):
        problem = f"use one of {', '.join(map(repr, names))}, not {wrong[1]}"
    return f"{'.'.join(path)}: {problem}" if path else problem


def _names_at(kind: Any, steps: list[str]) -> list[str]:
    """The keys of the table, or the choices for the value, that these steps lead to."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return [name for part in parts for name in _names_at(part, steps)]
    if origin is Literal:
        return list(parts)
    if isinstance(kind, EnumType):
        return list(map(str, kind))
    if hasattr(kind, "__struct_fields__"):
        fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
        return _names_at(fields.get(steps[0]), steps[1:]) if steps else list(fields)
    if steps and parts:
        is_value = origin is dict and steps[0] != "[key]"
        return _names_at(parts[1] if is_value else parts[0], steps[1:])
    return []
