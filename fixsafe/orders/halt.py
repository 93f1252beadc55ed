"""The kill switch's state."""

from msgspec import Struct

from fixsafe.orders.parsing import check_text


class Halt(Struct, frozen=True, array_like=True, gc=False):
    since: float  # UTC
    reason: str


def check_reason(reason: object) -> str:
    return "no reason given" if reason is None else check_text("reason", str(reason))
