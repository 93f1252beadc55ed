"""A session's route with no recovery behind it, so that an ID can be repeated on purpose."""

from collections import deque
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.book import Book
from fixsafe.orders.order import Order, Request
from fixsafe.orders.report import Report
from fixsafe.orders.terms import Terms
from fixsafe.orders.watch import Step


class ProbeBook(Book):
    """Sends the probe's commands and keeps their answers. All else goes to the real book."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.outgoing: deque[Callable[[Instant], seam.Command]] = deque()
        self.heard: list[seam.Event] = []
        self._own_ids: set[str | None] = set()

    def new_id(self, terms: Terms, now: Instant) -> str:
        order = Order(0, f"probe-{uuid4()}", self.session, terms, now.utc)
        order.add(Request(0, "new", now, (), terms))
        cl_ord_id = self._ids.assign(self.venue.facts.ids, order, order.chain[0], now.utc)
        self._own_ids.add(cl_ord_id)
        return cl_ord_id

    def pull(self, now: Instant, least_urgent: int = Step.ASK_WORKING) -> seam.Command | None:
        if not self.outgoing or self.venue.link != "ready" or least_urgent < Step.PLACE:
            return super().pull(now, least_urgent)
        if self._throttles and self._must_wait(now):
            self._throttled_until = max(throttle.free_at for throttle in self._throttles)
            return None
        for throttle in self._throttles:
            throttle.spend(now.steady)
        return self.outgoing.popleft()(now)

    def still_asks(self, query: seam.Query) -> bool:
        return query.cl_ord_id in self._own_ids or super().still_asks(query)

    def handle(self, event: seam.Event, now: Instant) -> None:
        if isinstance(event, seam.CannotAsk) or not self._own_ids.isdisjoint(ids_in(event)):
            self.heard.append(event)
        else:
            super().handle(event, now)


def ids_in(event: seam.Event) -> list[str | None]:
    match event:
        case Report():
            return [event.cl_ord_id, event.orig_cl_ord_id]
        case seam.Found() | seam.NotFound() | seam.Unanswered():
            return [event.query.cl_ord_id]
        case seam.Refused() | seam.Unknown():
            return [event.cl_ord_id]
        case seam.NeverLeft():
            return [event.sending.cl_ord_id]
        case seam.Fills():
            return [report.cl_ord_id for report in event.reports]
    return []
