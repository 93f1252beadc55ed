"""A configuration key by key, so that two can be compared."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from hashlib import blake2b
from pathlib import Path

from msgspec import to_builtins

from fixsafe.config.settings import Config
from fixsafe.config.tables import user_path
from fixsafe.config.tokens import Token

Key = tuple[str, ...]
Values = dict[Key, str]  # some are secrets; a key that is not set is left out

_PATH_KEYS = ("profile", "dictionary", "ca_file", "cert_file", "key_file")
_SECRET_KEYS = ("secret", "webhook", "command")  # among those that a reload changes


def values_of(config: Config) -> Values:
    """All but the tokens. A value that names a file stands for its content too."""
    tables = {
        "data_dir": str(config.data_dir),
        "api": to_builtins(config.api) | {"tokens": None},
        "alerts": to_builtins(config.alerts),
        "cluster": to_builtins(config.cluster),
        "clients": {name: to_builtins(one.settings) for name, one in config.clients.items()},
        "sessions": {name: to_builtins(one.settings) for name, one in config.sessions.items()},
    }
    return {
        key: _text(value) + "".join(_contents(key, value, config.path.parent))
        for key, value in _leaves((), tables)
    }


def values_of_tokens(tokens: Iterable[Token]) -> Values:
    tables = {token.name: asdict(token) | {"name": None} for token in tokens}
    return {key: _text(value) for key, value in _leaves(("api", "tokens"), tables)}


def differing(old: Values, new: Values) -> list[Key]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def digest(values: Values, session_table: str) -> str:
    """Of that table in all sessions."""
    keys = sorted(key for key in values if key[0] == "sessions" and key[2] == session_table)
    return blake2b(repr([(key, values[key]) for key in keys]).encode(), digest_size=4).hexdigest()


def spell(key: Key) -> str:
    """As TOML does."""
    return ".".join(part if re.fullmatch(r"[\w-]+", part) else json.dumps(part) for part in key)


def shown(key: Key, values: Values) -> str | None:
    return "***" if key in values and key[-1] in _SECRET_KEYS else values.get(key)


def _leaves(key: Key, value: object) -> Iterator[tuple[Key, object]]:
    if isinstance(value, dict):
        leaves = [leaf for name, one in value.items() for leaf in _leaves((*key, str(name)), one)]
        is_listed = key[-2:-1] in (("labels",), ("symbols",))  # even an empty table allows a name
        yield from leaves or ([(key, {})] if is_listed else [])
    elif value is not None:
        yield key, value


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _contents(key: Key, value: object, folder: Path) -> Iterator[str]:
    if isinstance(value, list | tuple):
        yield from (content for one in value for content in _contents(key, one, folder))
    elif isinstance(value, str) and (key[-1] in _PATH_KEYS or value.startswith("file:")):
        with suppress(OSError, ValueError):  # whatever needs the file says what is wrong
            if (path := user_path(folder, value.removeprefix("file:"))).is_file():
                yield blake2b(path.read_bytes()).hexdigest()
