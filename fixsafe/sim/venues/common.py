"""What the real venues share: one account, fixed forms of message, and limits."""

import base64
import hashlib
import re
from collections import deque
from collections.abc import Iterator, Mapping, Set
from decimal import ROUND_DOWN, Decimal
from typing import Any, ClassVar
from uuid import UUID

from msgspec.structs import replace

from fixsafe.sim.book import ClientOrders
from fixsafe.sim.dialect import SimDialect
from fixsafe.sim.records import OrderRequest, Reply, SimExecType, SimOrder
from fixsafe.sim.requests import (
    BAD_COMP_ID,
    UNSUPPORTED_TYPE,
    BusinessReject,
    MessageForm,
    Rejection,
    number,
    read_request,
)
from fixsafe.sim.rest_book import AccountOrders
from fixsafe.sim.rules import Rules
from fixsafe.wire import tags
from fixsafe.wire.message import TRAILER_BYTES, Message, frame
from fixsafe.wire.timestamps import parse_utc

UUID4 = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
TIMESTAMP = r"[0-9]{8}-[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{3})?"
EXAMPLE_SECRET = "ZXhhbXBsZS1zZWNyZXQ="

_HEADER = {8, 9, 35, 34, 49, 56, 52, 10}
_REVISIONS = {SimExecType.BUST, SimExecType.CORRECTION, SimExecType.DONE_FOR_DAY}
_PENDING = {SimExecType.PENDING_NEW, SimExecType.PENDING_CANCEL, SimExecType.PENDING_REPLACE}
_SENDING_TIME = re.compile(rb"(\x0152=[^\x01]+)")


class RealVenue(SimDialect):
    defaults: ClassVar[Rules]
    readings: ClassVar[Mapping[str, tuple[Any, ...]]]
    header: ClassVar[Set[int]] = _HEADER
    logon_form: ClassVar[MessageForm]
    drop_copy_logon_form: ClassVar[MessageForm | None] = None  # where it differs
    forms: Mapping[str, MessageForm]  # by MsgType; it serves no others
    post_only: ClassVar[str] = ""  # its value of ExecInst (18)
    begin_strings = ("FIX.4.4",)
    lacks: ClassVar[Set[SimExecType]] = _REVISIONS | _PENDING | {SimExecType.RESTATED}

    def __init__(self, rules: Rules, counter: Iterator[int]) -> None:
        super().__init__(rules, counter)
        self.reading = rules.readings
        self.reports_after_time_out = self.reading.get("reports_after_timeout", False)
        self.book = AccountOrders(rules.credentials["sender_comp_id"], rules, self.new_id)

    @classmethod
    def complete_credentials(cls, given: Mapping[str, str]) -> dict[str, str]:
        """Raises ValueError."""
        examples = cls.defaults.credentials
        if unknown := given.keys() - examples.keys():
            raise ValueError(f"this venue has no {min(unknown)}: leave it out")
        if "password" in given:
            cls.check_secret(given["password"])
        return {**examples, **given}

    @staticmethod
    def check_secret(secret: str) -> None:
        try:
            base64.b64decode(secret, validate=True)
        except ValueError:
            raise ValueError("the password must be the API secret, in base64") from None

    def book_for(self, comp_id: str) -> ClientOrders:
        return self.book

    def digest(self) -> bytes:
        """Sixteen bytes that look random, and are the same in every run with the same inputs."""
        return hashlib.blake2b(f"{self.run}-{next(self.counter)}".encode(), digest_size=16).digest()

    def new_uuid(self) -> str:
        return str(UUID(bytes=self.digest(), version=4))

    def check_logon(self, now: float, logon: Message) -> None:
        super().check_logon(now, logon)
        form = self.drop_copy_logon_form if self.is_drop_copy else None
        (form or self.logon_form).check(logon, self.header)
        self.authenticate(now, logon.values)

    def authenticate(self, now: float, logon: Mapping[int, str]) -> None:
        if logon[tags.SENDER_COMP_ID] != self.rules.credentials["sender_comp_id"]:
            raise Rejection(BAD_COMP_ID, "Unknown SenderCompID")

    def read(self, message: Message, now: float, connection: int) -> OrderRequest:
        if message.type not in self.forms:
            raise BusinessReject(UNSUPPORTED_TYPE, "Unsupported message type")
        self.forms[message.type].check(message, self.header)
        values = self.standardise(message)
        request = read_request(message, now, values, has_terms=tags.ORD_TYPE in values)
        post_only = self.post_only in values.get(tags.EXEC_INST, "").split()
        expires_at = self.expiry(message)
        return replace(request, connection=connection, post_only=post_only, expires_at=expires_at)

    def standardise(self, message: Message) -> Mapping[int, str]:
        """The request's values as the textbook would have them. Raises a Rejection."""
        return message.values

    def expiry(self, message: Message) -> float:
        return float("inf")

    def qty_for(self, values: Mapping[int, str], tag: int) -> str:
        """What an amount of the quote currency buys."""
        satoshis = number(values, tag) / self.rules.reference_price * 10**8
        return f"{satoshis.to_integral_value(ROUND_DOWN) / Decimal(10**8):f}"

    def open_orders(self, symbol: str = "") -> list[SimOrder]:
        orders = (self.book.orders[order_id] for order_id in self.book.open_ids)
        return [order for order in orders if symbol in ("", order.terms.symbol)]

    def cancel_all(self, now: float, orders: list[SimOrder]) -> list[Reply]:
        return [reply for order in orders for reply in self.book.cancel(now, order, "Mass cancel")]


class RollingCount:
    """Counts what has happened in the last `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._times: deque[float] = deque()

    def count(self, now: float) -> int:
        while self._times and self._times[0] <= now - self._seconds:
            self._times.popleft()
        return len(self._times)

    def add(self, now: float) -> int:
        self._times.append(now)
        return self.count(now)


def sent_at(values: Mapping[int, str]) -> float:
    return parse_utc(values.get(tags.SENDING_TIME, "")) or 0


def not_simulated(what: str) -> BusinessReject:
    return BusinessReject(0, f"The simulator has no {what}", violation=False)


def reframed(data: bytes, pattern: re.Pattern[bytes], replacement: bytes) -> bytes:
    """A framed message, with the first match in its body replaced."""
    begin_string, _, body = data[:-TRAILER_BYTES].split(b"\x01", 2)
    return frame(begin_string[2:], pattern.sub(replacement, body, count=1))


def in_microseconds(data: bytes) -> bytes:
    return reframed(data, _SENDING_TIME, rb"\g<1>000")
