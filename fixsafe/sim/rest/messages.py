"""HTTP requests and replies as plain values, and what can go wrong with them."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

# Balances count as "position".
CallKind = Literal["create", "cancel", "amend", "lookup", "fills", "position", "markets", "other"]
RestFault = Literal[
    "never-arrived",  # not acted on, and the connection drops
    "rate-limited",  # not acted on
    "late",  # acted on after a delay, unless the request has expired by then
    "reply-lost",  # acted on at once, as are all that follow; the connection drops
    "slow",  # the reply comes after a delay
    "dressed",  # the venue's "outcome unknown", which looks like a reject
    "http-500",
    "junk",  # 200 with HTML
    "cut-off",  # the body is shorter than promised
    "redirect",  # 307 to the same address, so a client that follows it sends again
    "lookup-lag",  # a well-formed answer leaves out what is younger than the delay
    "lookup-blind",  # or everything
]


class MockRequest(Struct, frozen=True):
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


class Received(MockRequest, frozen=True, kw_only=True):
    """A request as the venue read it, at a Unix time, and the fault that struck it."""

    at: float
    kind: CallKind
    args: Mapping[str, Any]  # the query and the body together
    fault: RestFault | None


class MockReply(Struct, frozen=True):
    status: int = 200
    body: bytes = b""
    headers: Mapping[str, str] = {}
    # Unless it is whole, the connection closes halfway through the body, or without a byte.
    delivery: Literal["whole", "cut-off", "dropped"] = "whole"
    delay: float = 0


class LateRequest(Struct, frozen=True):
    """No reply yet: pass this to `RestVenue.release` after `delay`."""

    request: Received
    delay: float
    drop: bool  # whether the connection closes meanwhile
