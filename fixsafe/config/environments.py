"""Tells a known venue's production hosts from those of its test environment."""

import re
from importlib.resources import files
from typing import Literal

from fixsafe.config.tables import read_toml


def environment_of(host: str) -> Literal["production", "test"] | None:
    """None for a host of no venue that we know."""
    known = read_toml(files("fixsafe.specs") / "production.toml")
    name = host.lower().rstrip(".")
    if not any(f".{name}".endswith(f".{domain}") for domain in known["domains"]):
        return None
    return "production" if set(known["test_words"]).isdisjoint(re.split("[.-]", name)) else "test"
