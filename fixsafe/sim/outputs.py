"""What the venue hands to whoever runs it."""

from msgspec import Struct

from fixsafe.sim.faults import FaultKind
from fixsafe.sim.records import Order
from fixsafe.wire.message import Message


class Write(Struct, frozen=True):
    connection: int
    data: bytes


class HangUp(Struct, frozen=True):
    """Close the connection once what was written has left."""

    connection: int


class Note(Struct, frozen=True):
    """A line for a person. It can hold a client's text, so escape it for where it is shown."""

    client: str | None
    text: str


class Booked(Struct, frozen=True):
    """An order was made or has changed."""

    order: Order


Output = Write | HangUp | Note | Booked


class Traffic(Struct, frozen=True):
    """A message that came in or went out, at a Unix time, and the fault that struck it."""

    at: float
    message: Message
    fault: FaultKind | None = None
