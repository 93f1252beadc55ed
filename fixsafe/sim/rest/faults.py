"""What can go wrong with an HTTP request, and to which request it happens."""

from dataclasses import dataclass
from enum import StrEnum


class RestFault(StrEnum):
    # Not acted on.
    NEVER_ARRIVED = "never-arrived"  # the connection drops
    RATE_LIMITED = "rate-limited"
    # Acted on after a delay, unless the request has expired by then.
    LATE = "late"
    # Acted on at once.
    REPLY_LOST = "reply-lost"  # the connection drops
    SLOW = "slow"  # the reply comes after a delay
    DRESSED = "dressed"  # the venue's "outcome unknown", which looks like a refusal
    HTTP_500 = "http-500"
    JUNK = "junk"  # 200 with HTML
    CUT_OFF = "cut-off"  # the body is shorter than promised
    REDIRECT = "redirect"  # 307 to the same address, so a client that follows it sends again
    # A well-formed answer that leaves orders out.
    LOOKUP_LAG = "lookup-lag"  # those younger than the delay
    LOOKUP_BLIND = "lookup-blind"  # all of them


@dataclass(frozen=True)
class Armed:
    fault: RestFault
    delay: float
    drop: bool
