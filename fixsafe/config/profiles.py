"""Finding a profile: a built-in one by name, or the user's own by path; and known hosts."""

import re
from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, Literal

from fixsafe.config.tables import convert, read_toml, user_path
from fixsafe.errors import ConfigError
from fixsafe.venues.profile import Profile
from fixsafe.venues.rest.profile import RestProfile


def built_in_profiles() -> dict[str, Traversable]:
    found = (files("fixsafe.specs") / "profiles").iterdir()
    return {path.name.removesuffix(".toml"): path for path in found if path.name.endswith(".toml")}


def load_profile(name: str, folder: Path) -> Profile | RestProfile:
    built_in = built_in_profiles()
    if name in built_in:
        return _convert(_with_base(read_toml(built_in[name])))
    path = user_path(folder, name)
    with suppress(OSError):  # `read_toml` explains why it cannot be read
        if not path.is_file():
            names = ", ".join(sorted(built_in))
            raise ConfigError(f"{name!r} is no file, and no built-in profile ({names})")
    data = read_toml(path)
    if str(data.get("dictionary")).endswith(".xml"):
        data["dictionary"] = str(path.parent / data["dictionary"])
    try:
        return _convert(_with_base(data))
    except ConfigError as error:
        raise ConfigError(f"in {path}: {error}") from None


def environment_of(host: str) -> Literal["production", "test"] | None:
    """Tells a venue's production hosts from its test ones. None for a venue that we do not know."""
    known = read_toml(files("fixsafe.specs") / "production.toml")
    name = host.lower().rstrip(".")
    if not any(f".{name}".endswith(f".{domain}") for domain in known["domains"]):
        return None
    return "production" if set(known["test_words"]).isdisjoint(re.split("[.-]", name)) else "test"


def _convert(data: dict[str, Any]) -> Profile | RestProfile:
    return convert(data, RestProfile) if "ccxt" in data else convert(data, Profile)


def _with_base(data: dict[str, Any]) -> dict[str, Any]:
    """`extends` names a built-in profile. Each key of each table replaces the base's."""
    if "extends" not in data:
        return data
    name, built_in = str(data.pop("extends")), built_in_profiles()
    if name not in built_in:
        raise ConfigError(f"extends: use one of {', '.join(sorted(built_in))}")
    merged = _with_base(read_toml(built_in[name]))
    for key, value in data.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        # A schedule's times mean nothing in another's zone, so it is replaced whole.
        merged[key] = merged[key] | value if both_tables and key != "schedule" else value
    return merged
