"""Finds a FIX dictionary: one of ours by name, or a user's QuickFIX XML by path."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from fixsafe.errors import ConfigError
from fixsafe.wire.dictionary import Dictionary

BUILT_IN = ("fix42", "fix44", "fix50sp2")
XML_BYTES_MAX = 16 * 1024 * 1024  # QuickFIX's largest has 1.5 MB


@cache
def load_dictionary(name_or_path: str) -> Dictionary:
    """Raises `ConfigError`."""
    if name_or_path in BUILT_IN:
        dictionary = _read_built_in(name_or_path)
    else:
        dictionary = _read_xml(name_or_path)
    # From FIX 5.0 on, the header and the session messages are in a dictionary of their own.
    if dictionary.version.startswith("FIX.5.") and not dictionary.spec.header:
        return Dictionary(dictionary.spec, transport=_read_built_in("fixt11"))
    return dictionary


def _read_built_in(name: str) -> Dictionary:
    resource = files("fixsafe.specs") / "dictionaries" / f"{name}.json"
    return Dictionary.from_json(resource.read_bytes())


def _read_xml(path: str) -> Dictionary:
    try:
        with Path(path).open("rb") as file:
            data = file.read(XML_BYTES_MAX + 1)
        if len(data) > XML_BYTES_MAX:
            raise ConfigError(f"it is larger than {XML_BYTES_MAX:,} bytes")
        return Dictionary.from_xml(data)
    except (OSError, ValueError, ConfigError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ConfigError(
            f"Cannot use the dictionary {path!r}: {cause}. "
            f"Give the path of a sound QuickFIX XML dictionary, or one of {', '.join(BUILT_IN)}."
        ) from None
