"""HTTP requests and replies as plain values."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from msgspec import Struct

from fixsafe.sim.rest.faults import RestFault


class Kind(StrEnum):
    CREATE = "create"
    CANCEL = "cancel"
    AMEND = "amend"
    LOOKUP = "lookup"
    FILLS = "fills"
    POSITION = "position"  # balances too
    MARKETS = "markets"
    OTHER = "other"


class Request(Struct, frozen=True):
    method: str
    target: str  # the path and the query, as sent
    headers: Mapping[str, str] = {}  # names in lower case
    body: str = ""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]


class Received(Request, frozen=True, kw_only=True):
    """A request as the venue read it, at a Unix time, and the fault that struck it."""

    at: float
    kind: Kind
    args: Mapping[str, Any]  # the query and the body together
    fault: RestFault | None


class Delivery(StrEnum):
    WHOLE = "whole"
    CUT_OFF = "cut-off"  # the connection closes halfway through the body
    DROPPED = "dropped"  # the connection closes without a byte


class Reply(Struct, frozen=True):
    status: int = 200
    body: bytes = b""
    headers: Mapping[str, str] = {}
    delivery: Delivery = Delivery.WHOLE
    delay: float = 0


class Held(Struct, frozen=True):
    """No reply yet: pass this to `RestVenue.release` after `delay`."""

    request: Received
    delay: float
    drop: bool  # whether the connection closes meanwhile
