"""How the session layer differs between FIX versions."""

from collections.abc import Container
from typing import NamedTuple


class Version(NamedTuple):
    reject_reasons: Container[int]  # the values of 373; with none, there is no 371 or 372 either
    no_end: int = 0  # the EndSeqNo (16) that means "and all later ones"
    timestamp_length: int = len("YYYYMMDD-HH:MM:SS.sss")
    needs_appl_ver_id: bool = False
    has_locations: bool = True  # the header's LocationID fields


_EARLY = Version((), no_end=999_999, timestamp_length=len("YYYYMMDD-HH:MM:SS"))

VERSIONS = {
    "FIX.4.0": _EARLY._replace(has_locations=False),
    "FIX.4.1": _EARLY,
    "FIX.4.2": Version(range(12)),
    "FIX.4.3": Version(range(18)),
    "FIX.4.4": Version({*range(18), 99}),
    "FIXT.1.1": Version({*range(19), 99}, needs_appl_ver_id=True),
}
