"""One session's unfinished orders: events in, commands out."""

from collections.abc import Iterator
from decimal import Decimal
from heapq import heappop, heappush
from math import inf
from typing import Protocol

from fixsafe.instant import Instant
from fixsafe.orders import hearing, seam
from fixsafe.orders.adopting import adopt_new_id
from fixsafe.orders.calendar import Calendar, steady_time
from fixsafe.orders.counter import Counter
from fixsafe.orders.facts import Facts, Policy
from fixsafe.orders.ids import ClOrdIds
from fixsafe.orders.limits import Guard, Limits
from fixsafe.orders.order import Order
from fixsafe.orders.outbox import Outbox
from fixsafe.orders.report import Kind, Report
from fixsafe.orders.sending import take_step
from fixsafe.orders.throttle import Throttle
from fixsafe.orders.verdicts import Venue
from fixsafe.orders.watch import Step, Watch

TRACES_SHOWN = 3


class Archive(Protocol):
    """The orders that are stored, finished ones included."""

    def by_key(self, key: str) -> Order | None: ...

    def by_cl_ord_id(self, cl_ord_id: str) -> Order | None: ...

    def by_order_id(self, order_id: str) -> list[Order]: ...

    def net_qty(self, session: str, symbol: str) -> Decimal: ...


class Book:
    def __init__(
        self,
        session: str,
        facts: Facts,
        policy: Policy,
        limits: Limits,
        calendar: Calendar,
        ids: ClOrdIds,
        archive: Archive,
    ) -> None:
        self.session = session
        self.guard = None if limits == Limits(rate=limits.rate) else Guard(session, limits)
        self.venue = Venue(facts, policy, calendar, last_rank=ids.last)
        self.watches: dict[int, Watch] = {}  # by order number
        self.foreign: list[Report] = []
        self.open_until = -inf  # UTC; a person has opened the session outside its hours
        self._ids = ids
        self._archive = archive
        self._by_cl_ord_id: dict[str | None, Watch] = {}
        self._by_order_id: dict[str | None, Watch] = {}
        self._inherited: set[int] = set()  # the orders that an earlier run left unfinished
        self._expired_unasked: list[str] = []  # those of them that expired before the first logon
        self._outbox = Outbox(facts.ids_rise)
        rates = (*facts.rate_limits, (limits.rate, 1.0)) if limits.rate else facts.rate_limits
        self._throttles = [Throttle(count, seconds) for count, seconds in rates]
        self._throttled_until = inf
        self._counter = Counter(facts) if facts.counter_max else None
        self._timers: list[tuple[float, int]] = []
        self._touched: dict[int, Watch] = {}
        self._day_from = self._day_until = inf  # UTC; no order's day ends in between
        self._day_ends_at = inf

    def watch(self, order: Order) -> Watch:
        """Bring an order into memory. A finished one leaves again with `take_touched`."""
        if watch := self.watches.get(order.number):
            return watch
        watch = self.watches[order.number] = self._touched[order.number] = Watch(order, self.venue)
        watch.aged = order.known
        for cl_ord_id in order.named:
            self._by_cl_ord_id[cl_ord_id] = watch
        if order.order_id:
            self._by_order_id[order.order_id] = watch
        return watch

    def inherit(self, order: Order, now: Instant) -> None:
        watch = self.watch(order)
        self._inherited.add(order.number)
        hearing.hear_link(
            watch, seam.Link("down", "the gateway stopped before an answer came"), now
        )
        self.review(watch, now)

    def review(self, watch: Watch, now: Instant) -> None:
        watch.review(now)
        self._outbox.update(watch)
        self._touched[watch.order.number] = watch
        if self.guard:
            self.guard.count(watch.order)

    def set_halted(self, halted: bool, now: Instant) -> None:
        self.venue.halted = halted
        for watch in self.watches.values():
            if watch.order.open:
                self.review(watch, now)

    def why_closed(self, now: Instant) -> str | None:
        return None if now.utc < self.open_until else self.venue.calendar.why_closed(now.utc)

    def pull(self, now: Instant, least_urgent: int = Step.ASK_WORKING) -> seam.Command | None:
        """The next thing to send. Until the link is ready, only cancels go."""
        if self.venue.link == "down" or (self._throttles and self._must_wait(now)):
            return None
        least_urgent = least_urgent if self.venue.link == "ready" else Step.CANCEL
        while watch := self._outbox.pop(least_urgent):
            step = watch.step
            if watch.reviewed_at is not now or step == Step.RESEND:
                watch.review(now)  # time has passed, or later IDs have left
            if watch.step != step:
                self.review(watch, now)
                continue
            if self._counter and not self._counter.admits(watch, now.steady):
                continue
            command = take_step(watch, self._ids, now)
            if not isinstance(command, seam.Query):
                self._by_cl_ord_id[command.sending.cl_ord_id] = watch
            self.review(watch, now)
            for throttle in self._throttles:
                throttle.spend(now.steady)
            return command
        return None

    def handle(self, event: seam.Event, now: Instant) -> None:
        if isinstance(event, Report):  # ahead of the match, which is slower
            self._hear_report(event, None, now)
            return
        match event:
            case seam.Found():
                self._hear_report(event.report, event.query, now)
            case seam.Refused() | seam.Unknown() | seam.NotFound() | seam.Unanswered():
                self._hear_of_request(event, now)
            case seam.Fills():
                for report in event.reports:
                    if watch := self._find(report.cl_ord_id):
                        hearing.hear_fill(watch, report, now)
                        self.review(watch, now)
            case seam.NeverLeft():
                if watch := self._find(event.sending.cl_ord_id):
                    hearing.hear_never_left(watch, event)
                    self.review(watch, now)
            case seam.NeverRead():
                for cl_ord_id, index in event.sendings:
                    if watch := self._by_cl_ord_id.get(cl_ord_id):
                        request = watch.order.named[cl_ord_id]
                        hearing.hear_proof(watch, request, request.attempts[index], event.proof)
                        self.review(watch, now)
            case seam.Continuity():
                self.venue.missed_until = event.missed_until
                self.venue.remembers_from = event.remembers_from
            case _:
                self._hear_of_venue(event, now)

    def tick(self, now: Instant) -> None:
        self._throttled_until = inf
        if self._counter and self._counter.deadline <= now.steady:
            for waiting in self._counter.release():
                if self.watches.get(waiting.order.number) is waiting:
                    self._outbox.update(waiting)
        if not self._day_from <= now.utc < self._day_until:
            self._start_day(now)
        self._day_ends_at = steady_time(self._day_until, now) if self.watches else inf
        while self._timers and self._timers[0][0] <= now.steady:
            at, number = heappop(self._timers)
            if (watch := self.watches.get(number)) and watch.timer_at == at:
                watch.timer_at = inf
                self.review(watch, now)

    @property
    def deadline(self) -> float:
        """When `tick` is next needed."""
        other = min(self._throttled_until, self._day_ends_at)
        if self._counter:
            other = min(other, self._counter.deadline)
        while self._timers:
            at, number = self._timers[0]
            if (watch := self.watches.get(number)) and watch.timer_at == at:
                return min(at, other)
            heappop(self._timers)
        return other

    @property
    def awaits_answer(self) -> bool:
        return any(link.awaited for watch in self.watches.values() for link in watch.order.open)

    def still_asks(self, query: seam.Query) -> bool:
        watch = self._by_cl_ord_id.get(query.cl_ord_id)
        return watch is not None and watch.inquiry is query.inquiry

    def unanswered(self) -> Iterator[tuple[seam.Sending, tuple[int, int]]]:
        """The attempts that the venue may still speak of, with their tickets."""
        for watch in self.watches.values():
            for request in watch.order.chain if watch.order.open else ():
                if request.cl_ord_id and request.outcome in (None, "dropped"):
                    for index, attempt in enumerate(request.attempts):
                        if attempt.ticket and attempt.outcome != "refused":
                            yield seam.Sending(request.cl_ord_id, index), attempt.ticket

    def take_touched(self) -> list[Order]:
        """End a turn: set the timers, let go of finished orders, return those that may differ."""
        touched, self._touched = self._touched, {}
        for number, watch in touched.items():
            order = watch.order
            if order.finished:
                self._forget(order)
            elif watch.wake_at != watch.timer_at:
                watch.timer_at = watch.wake_at
                if watch.wake_at < inf:
                    heappush(self._timers, (watch.wake_at, number))
        self._outbox.tidy(len(self.watches))
        return [watch.order for watch in touched.values()]

    def _start_day(self, now: Instant) -> None:
        """One pass for each day spares every order a timer."""
        self._day_from, self._day_until = now.utc, self.venue.calendar.day_may_end(now.utc)
        for watch in self.watches.values():
            if watch.order.terms.tif != "gtc":
                watch.aged = True
                self.review(watch, now)

    def _take_back_expiries(self) -> None:
        """They were queued in this copy of the store, but may have left from a later one."""
        while self._expired_unasked:
            stored = self._archive.by_key(self._expired_unasked.pop())
            if stored and (order := self.watch(stored).order).end == "not_placed":
                order.reopen()
                self._inherited.add(order.number)

    def _must_wait(self, now: Instant) -> bool:
        free_at = max(throttle.free_at for throttle in self._throttles)
        if free_at > now.steady and not self._outbox.is_empty:
            self._throttled_until = free_at
        return free_at > now.steady

    def _forget(self, order: Order) -> None:
        if self.guard:
            self.guard.forget(order)
        watch = self.watches.pop(order.number)
        if order.number in self._inherited and order.end == "not_placed" and not order.resolution:
            self._expired_unasked.append(order.key)
        self._inherited.discard(order.number)
        for cl_ord_id in order.named:
            del self._by_cl_ord_id[cl_ord_id]
        if self._by_order_id.get(order.order_id) is watch:
            del self._by_order_id[order.order_id]

    def _find(self, cl_ord_id: str | None) -> Watch | None:
        if cl_ord_id is None:
            return None
        if watch := self._by_cl_ord_id.get(cl_ord_id):
            return watch
        order = self._archive.by_cl_ord_id(cl_ord_id)
        return self.watch(order) if order and order.session == self.session else None

    def _find_by_order_id(self, report: Report) -> Watch | None:
        """Venues reuse OrderIDs, so the report must fit the order in other ways too."""
        if report.order_id is None:
            return None
        watch = self._by_order_id.get(report.order_id)
        if watch is None and report.cl_ord_id is None:
            stored = self._archive.by_order_id(report.order_id)
            order = next((order for order in stored if order.session == self.session), None)
            watch = self.watch(order) if order else None
        if watch is None:
            return None
        terms = watch.order.terms
        same_size = report.qty in (None, terms.qty) and (report.cum_qty or 0) <= terms.qty
        fits = report.symbol in (None, terms.symbol) and (same_size or report.kind is Kind.RESTATED)
        names_other = report.cl_ord_id is not None and report.orig_cl_ord_id is None
        return watch if fits and not names_other else None

    def _hear_report(self, report: Report, query: seam.Query | None, now: Instant) -> None:
        watch = (
            self._find(report.cl_ord_id)
            or self._find(report.orig_cl_ord_id)
            or self._find(query.cl_ord_id if query else None)
            or self._find_by_order_id(report)
        )
        if watch and report.side and (report.side == "buy") != (watch.order.terms.side == "buy"):
            text = f"a report names this order but the other side: not booked ({report.evidence})"
            watch.order.note("alert", text)
            self.review(watch, now)
            watch = None
        if watch is None:
            self.foreign.append(report)
            return
        if report.orig_cl_ord_id and adopt_new_id(watch.order, report, now):
            self._by_cl_ord_id[report.cl_ord_id] = watch
        order_id = watch.order.order_id
        hearing.hear_report(watch, report, query, now)
        if watch.order.order_id != order_id:
            self._by_order_id.pop(order_id, None)
            self._by_order_id[watch.order.order_id] = watch
        self.review(watch, now)

    def _hear_of_request(
        self, event: seam.Refused | seam.Unknown | seam.NotFound | seam.Unanswered, now: Instant
    ) -> None:
        about = event.query if isinstance(event, seam.NotFound | seam.Unanswered) else event
        watch = self._find(about.cl_ord_id)
        if watch is None:
            if isinstance(event, seam.Refused) and event.report:
                self.foreign.append(event.report)
            return
        match event:
            case seam.Refused():
                hearing.hear_refusal(watch, event, now)
            case seam.Unknown():
                hearing.hear_unknown(watch, event)
            case seam.NotFound():
                hearing.hear_not_found(watch, event, self._unexplained(event), now)
            case seam.Unanswered() if watch.inquiry and watch.inquiry.question is event.query:
                hearing.hear_unanswered(watch, watch.inquiry, event.reason, now)
        self.review(watch, now)

    def _unexplained(self, answer: seam.NotFound) -> str:
        """What may be the order's doing, although the lookup does not show the order."""
        symbol = answer.query.terms.symbol
        strays = [trace.text for trace in answer.traces if not self._owns(trace.order_id, symbol)]
        found = strays[:TRACES_SHOWN]
        if len(strays) > TRACES_SHOWN:
            found.append(f"{len(strays) - TRACES_SHOWN} more fills")
        if answer.position is not None:
            own = self._archive.net_qty(self.session, symbol)
            if answer.position != own:
                found.append(f"a position of {answer.position:f} where our fills make {own:f}")
        return f"no known order explains {', '.join(found)}" if found else ""

    def _owns(self, order_id: str | None, symbol: str) -> bool:
        stored = self._archive.by_order_id(order_id) if order_id else ()
        return any((one.session, one.terms.symbol) == (self.session, symbol) for one in stored)

    def _hear_of_venue(
        self, event: seam.Link | seam.CannotAsk | seam.Disproved | seam.Forgotten, now: Instant
    ) -> None:
        if isinstance(event, seam.Link):
            self.venue.link = event.state
            if event.state == "ready":
                self._expired_unasked.clear()
            self.venue.can_ask = self.venue.facts.lookup != "none"
            self.venue.can_ask_by_order_id = self.venue.facts.lookup_by_order_id
            if event.venue_utc is not None:
                self.venue.clock_offset = event.venue_utc - now.steady
        elif isinstance(event, seam.CannotAsk):
            if not (self.venue.can_ask or self.venue.can_ask_by_order_id):
                return
            self.venue.can_ask = self.venue.can_ask_by_order_id = False
        elif isinstance(event, seam.Forgotten):
            self._take_back_expiries()
        for number, watch in self.watches.items():
            if watch.order.finished:
                continue
            match event:
                case seam.Link():
                    hearing.hear_link(watch, event, now)
                case seam.CannotAsk() if watch.inquiry and watch.order.unclear:
                    watch.order.note("recovery", f"the venue cannot be asked ({event.evidence})")
                case seam.Disproved():
                    hearing.hear_disproof(watch, event.proof)
                case seam.Forgotten() if number in self._inherited:
                    hearing.hear_forgotten(watch, event.reason, now)
            self.review(watch, now)
        if isinstance(event, seam.Forgotten):
            self._inherited.clear()
