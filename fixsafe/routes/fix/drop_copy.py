"""What a drop copy's route sees in place of an account. It sends nothing, and proves nothing."""

from collections.abc import Iterable

from fixsafe.instant import Instant
from fixsafe.orders import protocol as p
from fixsafe.orders.model import ExecutionReport
from fixsafe.orders.state import Envelope, OrderRecord
from fixsafe.orders.venue import Calendar


class DropCopyFlow:
    is_halted = needs_round_trip = False

    def __init__(self, name: str, account: p.OrderFlow, calendar: Calendar) -> None:
        self._name, self._account, self._calendar = name, account, calendar
        self._open_until = self._up_since = 0.0

    def pull(self, envelope: Envelope, now: Instant, least_urgent: int = 0) -> None:
        return None

    def handle(self, inbound: p.Input, now: Instant) -> None:
        if isinstance(inbound, ExecutionReport):
            self.handle_sides([inbound], now)
        elif type(inbound) is p.OrderReject and inbound.report:
            self._account.handle(p.Copied(inbound, self._name, self._up_since), now)
        elif isinstance(inbound, p.LoggedOn | p.GapFillBegan | p.GapFilled | p.ReportsLost):
            self._up_since = now.monotonic
        elif type(inbound) is p.OpenOutsideHours:
            self._open_until = inbound.until

    def handle_sides(self, sides: list[ExecutionReport], now: Instant) -> None:
        """A TradeCaptureReport (35=AE) may have both sides of a trade."""
        self._account.handle(p.Copied(sides, self._name, self._up_since), now)

    def set_calendar(self, calendar: Calendar) -> None:
        self._calendar = calendar

    def why_closed(self, now: Instant) -> str | None:
        return None if now.utc < self._open_until else self._calendar.why_closed(now.utc)

    def has_open_question(self, cl_ord_id: str | None, order_id: str | None = None) -> bool:
        return self._account.has_open_question(cl_ord_id, order_id)

    def was_asked_about(self, cl_ord_id: str | None, order_id: str | None = None) -> bool:
        return False

    def awaits_first_answer(self, cl_ord_id: str | None) -> bool:
        return self._account.awaits_first_answer(cl_ord_id)

    def still_asks(self, request: p.StatusRequest) -> bool:
        return False

    def live_orders(self) -> Iterable[OrderRecord]:
        return ()
