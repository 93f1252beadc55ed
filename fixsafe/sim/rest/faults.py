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


@dataclass
class Armed:
    fault: RestFault
    on: str
    countdown: int
    every: int | None
    delay: float
    drop: bool


def draw(waiting: list[Armed], kind: str) -> Armed | None:
    """Count a request. Of several faults that are due, the first armed strikes; others wait."""
    watching = [armed for armed in waiting if armed.on == kind]
    for armed in watching:
        armed.countdown -= 1
    due = next((armed for armed in watching if armed.countdown <= 0), None)
    if due and due.every:
        due.countdown = due.every
    elif due:
        waiting.remove(due)
    return due
