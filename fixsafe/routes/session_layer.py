"""The seam between the FIX route and its engine: the native session, or QuickFIX's."""

from collections.abc import Callable
from typing import Protocol

from fixsafe import session as fix
from fixsafe.instant import Instant
from fixsafe.routes.plan import FixPlan
from fixsafe.wire.message import Message


class SessionLayer(Protocol):
    """What the route needs of an engine for one connection. `fix.Session` says what each does."""

    @property
    def logged_on(self) -> bool: ...

    @property
    def gap_open(self) -> bool: ...

    @property
    def deadline(self) -> float: ...

    def take(self) -> list[fix.Event]: ...

    def tick(self, now: Instant) -> None: ...

    def receive(self, message: Message, now: Instant) -> None: ...

    def garbled(self, reason: str, now: Instant) -> None: ...

    def send(self, msg_type: str, body: str, now: Instant, *, poss_resend: bool = False) -> int: ...

    def test_request(self, test_id: str, now: Instant) -> int: ...

    def resend_request(self, begin: int, end: int, now: Instant) -> None: ...

    def logout(self, text: str, now: Instant) -> None: ...


OpenSession = Callable[[FixPlan, fix.Numbers, Instant, bool], SessionLayer]
