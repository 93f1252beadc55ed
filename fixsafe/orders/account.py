"""One account's live orders. Inputs come in from its route, and commands go out to it.

It finds the order that an input is about, asks a decision function what follows, and applies
and keeps the events. It decides nothing itself.
"""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from math import inf
from typing import Protocol

from msgspec import Struct

from fixsafe.errors import StoreError
from fixsafe.instant import Instant
from fixsafe.orders import decide, lookups, recovery, reports, sending
from fixsafe.orders import events as e
from fixsafe.orders import protocol as p
from fixsafe.orders.apply import apply
from fixsafe.orders.ids import ClOrdIds
from fixsafe.orders.model import LIVE, ZERO, Amendment, ExecType, ExecutionReport, plain
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.risk import PreTradeRisk
from fixsafe.orders.scheduler import Scheduler, Slot
from fixsafe.orders.state import Control, Envelope, Final, OrderRecord, OrderState, Queued
from fixsafe.orders.venue import VenueState

STRAYS_SHOWN = 3

_QUESTIONS = (p.ASK_IN_DOUBT, p.ASK_WORKING)


class History(Protocol):
    """What is committed, finished orders included."""

    def order(self, number: int) -> OrderRecord: ...

    def number_of_key(self, key: str) -> int | None: ...

    def number_of_cl_ord_id(self, cl_ord_id: str) -> int | None: ...

    def numbers_of_order_id(self, order_id: str) -> list[int]:
        """Newest first: venues reuse OrderIDs."""

    def replace_of_key(self, number: int, key: str) -> Amendment | None: ...

    def net_qty(self, sessions: frozenset[str], symbol: str) -> Decimal: ...

    def last_filled(self, sessions: frozenset[str]) -> int:
        """The number of the order that the venue last reported filled, or 0."""


class Change(Struct, gc=False):
    """What one turn did to one order."""

    order: OrderRecord
    events: list[e.OrderEvent]
    level: int  # the highest among them
    state_before: type[OrderState]
    filled_before: Decimal


class Account:
    def __init__(
        self,
        name: str,
        names: frozenset[str],
        venue: VenueState,
        risk: PreTradeRisk | None,
        rate: int | None,
        ids: ClOrdIds,
        history: History,
        by_key: dict[str, OrderRecord],
    ) -> None:
        """`names` also has the session's former names. All accounts share the last three."""
        self.name, self.names, self.venue, self.risk = name, names, venue, risk
        self.slots: dict[int, Slot] = {}  # by order number
        self.changes: dict[int, Change] = {}  # in this turn
        self.foreign: list[ExecutionReport] = []  # likewise
        self.is_too_low = False  # the venue has said so of our sequence number
        self.was_ready = False
        self.queued = 0
        self._ids, self._history, self._by_key = ids, history, by_key
        self._placed: list[Slot] = []  # in this turn
        self._scheduler = Scheduler(venue, rate)
        self._unreviewed: dict[int, Slot] = {}
        self._ended: dict[int, Slot] = {}  # the final ones among those reviewed in this turn
        # What the store's indexes will have only after this turn.
        self._new_ids: dict[str | None, int] = {}
        self._new_order_ids: dict[str | None, int] = {}
        self._unflushed: set[int] = set()  # orders that wait for a TestRequest's round trip
        self._open_until = -inf  # UTC; a person has opened the session outside its hours
        self._day_ends = -inf  # UTC; no order's day ends before
        self._day_ends_at = inf

    # Orders in memory

    def admit(self, order: OrderRecord) -> Slot:
        """Bring an order into memory. It leaves at the end of a turn in which it is not live."""
        slot = self.slots[order.number] = self._unreviewed[order.number] = Slot(order)
        self._by_key[order.key] = order
        self.queued += type(order.state) is Queued
        if self.risk:
            self.risk.count(order)
        return slot

    def place(self, order: OrderRecord, placed: e.Placed) -> None:
        """It needs its first review only if it cannot leave in this turn."""
        slot = self.slots[order.number] = Slot(order, None, p.PLACE)
        self.changes[order.number] = Change(order, [placed], e.STEP, Queued, ZERO)
        self._by_key[order.key] = order
        self.queued += 1
        self._placed.append(slot)
        self._scheduler.enqueue(slot)
        if self.risk:
            self.risk.count(order)

    def slot(self, number: int | None) -> Slot | None:
        """The one copy of an order that this turn may change, if it is this account's."""
        if number is None:
            return None
        if slot := self.slots.get(number):
            return slot
        order = self._history.order(number)
        return self.admit(order) if order.session in self.names else None

    def record(self, slot: Slot, events: Iterable[e.OrderEvent], now: Instant) -> None:
        order = slot.order
        for event in events:
            self._apply(order, event, now)
        self._unreviewed[order.number] = slot
        if self.risk:
            self.risk.count(order)

    def _apply(self, order: OrderRecord, event: e.OrderEvent, now: Instant) -> None:
        change = self.changes.get(order.number)
        if change is None:
            change = Change(order, [], 0, type(order.state), order.filled_qty)
            self.changes[order.number] = change
        apply(order, event, now)
        change.events.append(event)
        if event.level > change.level:
            change.level = event.level

    def live_orders(self) -> Iterator[OrderRecord]:
        return (slot.order for slot in self.slots.values())

    # Reviews

    def tick(self, now: Instant) -> None:
        if not self.venue.day_began <= now.utc < self._day_ends:
            # One pass for each day spares every order a timer.
            self.venue.day_began, self._day_ends = now.utc, self.venue.calendar.day_may_end(now.utc)
            self.review_all()
        self._day_ends_at = now.monotonic_at(self._day_ends) if self.slots else inf
        for slot in self._scheduler.due(now.monotonic):
            self._unreviewed[slot.order.number] = slot
        self.review(now)

    def review_all(self) -> None:
        self._unreviewed.update(self.slots)

    def review(self, now: Instant) -> None:
        while self._unreviewed:
            unreviewed, self._unreviewed = self._unreviewed, {}
            for slot in unreviewed.values():
                try:
                    self._review(slot, now)
                except StoreError:
                    raise
                except Exception as error:  # it would stop the gateway again at every start
                    self._park(slot, error, now)

    def _park(self, slot: Slot, error: Exception, now: Instant) -> None:
        """Leave an order to a person, if a bug keeps it from being reviewed."""
        why = because(Code.INTERNAL_ERROR, repr(error)[:200])
        for event in recovery.on_bug(slot.order, why, now):
            self._apply(slot.order, event, now)
        slot.action = p.NOTHING
        self._scheduler.update(slot, inf, ())

    def _review(self, slot: Slot, now: Instant) -> None:
        order, action, wake_at = slot.order, p.NOTHING, inf
        holds: tuple[int, ...] = ()
        for item in recovery.review(order, self.venue, now):
            if not isinstance(item, p.Due):
                self._conclude(order, item, now)
            elif item.at > now.monotonic:
                wake_at = min(wake_at, item.at)
                holds += (item.action,) if item.action > p.WAKE else ()
            elif item.action < action:
                action = item.action
            elif item.action == p.ROUND_TRIP:
                self._unflushed.add(order.number)
        if type(order.state) is Final:
            self._ended[order.number] = slot
        slot.reviewed_at, slot.action = now, action
        self._scheduler.update(slot, wake_at, holds)

    def _conclude(self, order: OrderRecord, event: e.OrderEvent, now: Instant) -> None:
        self._apply(order, event, now)
        if self.risk:
            self.risk.count(order)
        if type(event) is e.QuestionClosed and self.venue.silent_since == inf:
            self.venue.silent_since = now.monotonic - self.venue.policy.ack_timeout
            self.review_all()  # those that still wait for their question need wait no longer

    @property
    def deadline(self) -> float:
        """When `tick` is next needed."""
        return min(self._scheduler.deadline, self._day_ends_at)

    def review_unsent(self, now: Instant) -> None:
        """Call once the route has taken what it can."""
        for slot in self._placed:
            if slot.action == p.PLACE:
                self._unreviewed[slot.order.number] = slot
        self._placed.clear()
        self.review(now)

    def end_turn(self) -> list[Change]:
        """Let go of the orders that are no longer live."""
        for number, slot in self._ended.items():
            if not slot.order.is_live:
                del self.slots[number], self._by_key[slot.order.key]
                slot.wake_at, slot.queued_as = inf, p.NOTHING
                if self.risk:
                    self.risk.forget(slot.order)
        self._ended, self._new_ids, self._new_order_ids = {}, {}, {}
        self._scheduler.tidy(len(self.slots))
        changes, self.changes = list(self.changes.values()), {}
        self.queued -= len(
            [
                one
                for one in changes
                if one.state_before is Queued and type(one.order.state) is not Queued
            ]
        )
        return changes

    # Commands

    def pull(
        self, envelope: Envelope, now: Instant, least_urgent: int = p.ASK_WORKING
    ) -> p.Command | None:
        venue, scheduler = self.venue, self._scheduler
        if venue.link != "ready":
            least_urgent = p.CANCEL if venue.link == "recovering" else -1
        while True:
            if self._unreviewed:
                self.review(now)
            if not (slot := scheduler.pop(least_urgent, now.monotonic)):
                return None
            action, order = slot.action, slot.order
            is_plain = (
                action == p.PLACE
                and len(order.chain) == 1
                and not recovery.is_stale(order.chain[0], order.params.max_age or 0.0, now)
            )
            if not is_plain and (slot.reviewed_at is not now or action == p.RESEND):
                slot.queued_as = action  # or the review would queue it a second time
                self._review(slot, now)  # time has passed, or later IDs have left
                if slot.action != action:
                    continue
                slot.queued_as = p.NOTHING
            if scheduler.is_limited and not scheduler.admit(slot, now.monotonic):
                continue
            if action in _QUESTIONS:
                if request := self._ask(slot, now):
                    return request
                continue
            filled = self._history.last_filled(self.names)
            for event in sending.send(order, action, envelope, filled, self._ids, venue, now):
                self._apply(order, event, now)
            if action != p.RESEND:
                venue.last_rank = self._ids.last
            if is_plain:  # nothing can follow until its answer is overdue
                slot.action = p.NOTHING
                scheduler.wake(slot, now.monotonic + venue.policy.ack_timeout)
            else:
                self._unreviewed[order.number] = slot
            command = sending.command_for(order, action, now)
            self._new_ids[command.cl_ord_id] = order.number
            return command

    def _ask(self, slot: Slot, now: Instant) -> p.StatusRequest | None:
        order, venue = slot.order, self.venue
        if not (number := lookups.control_to_ask(order, venue)):
            self.record(slot, [asked := sending.ask(order, slot.action, venue)], now)
            request = sending.status_request(order, asked.cl_ord_id, self._ids, venue, now)
            venue.last_rank = self._ids.last if request.own_id else venue.last_rank
            return request
        if (control := self.slot(number)) and sending.can_be_control(control.order):
            self.record(slot, [sending.ask_control(order, control.order)], now)
            return sending.control_request(order, control.order, now)
        void = Control(order.questions + 1, "not_found", "")  # finding it would prove nothing
        self.record(slot, [e.ControlAnswered(e.QUIET, void, None)], now)
        return None

    # Inputs

    def handle(self, news: p.Input, now: Instant) -> None:
        if isinstance(news, ExecutionReport):
            self._on_report(news, None, now)
            return
        match news:
            case p.StatusReply() | p.OrderNotFound() | p.StatusFailed():
                self._on_answer(news, now)
            case p.ListedFills():
                for report in news.reports:
                    slot = self._named(report.cl_ord_id)
                    if slot and not slot.order.fills.has_seen(report):
                        self._on_report(report, None, now)
            case p.Reject() | p.AmbiguousReject() | p.OutcomeUnknown():
                self._on_reject(news, now)
            case p.NeverLeft() | p.LateAnswer() | p.Recheck():
                if slot := self._named(news.cl_ord_id):
                    self.record(slot, decide.decide(slot.order, news, self.venue, now), now)
            case _:
                self._on_link(news, now)

    def _on_report(
        self, report: ExecutionReport, request: p.StatusRequest | None, now: Instant
    ) -> None:
        slot = named = self._named(report.cl_ord_id)
        if slot is None:
            slot = self._find_otherwise(report, request)
        if slot and report.side and (report.side == "buy") != (slot.order.params.side == "buy"):
            why = because(Code.OTHER_SIDE, evidence=report.evidence)
            self.record(slot, [e.Noted(e.ALERT, why)], now)
            slot = None
        if request and not (slot and slot.order.number == request.order):
            self._on_answer(p.StatusFailed(request), now)  # it answers with another order
            request = None
        if slot is None:
            self.foreign.append(report)
            return
        order, venue, is_our_id = slot.order, self.venue, slot is named
        if order.cancel:
            self._mind_cancels(order, report.cl_ord_id, now)
        if request:
            reply = p.StatusReply(request, report)
            self.record(slot, decide.on_status_reply(order, reply, is_our_id, venue, now), now)
        else:
            self.record(slot, reports.on_report(order, report, is_our_id, venue, now), now)
        self._new_order_ids[order.order_id] = order.number
        if not is_our_id:
            self._new_ids[order.cl_ord_id] = order.number
        if venue.facts.lag and report.exec_type is ExecType.STATUS:
            self._mind_catching_up(order, report, now)

    def _on_reject(
        self, news: p.Reject | p.AmbiguousReject | p.OutcomeUnknown, now: Instant
    ) -> None:
        report = news.report if isinstance(news, p.Reject) else None
        slot = self._named(news.cl_ord_id)
        if slot is None and report and (slot := self._find_otherwise(report, None)):
            news.cl_ord_id = slot.order.cl_ord_id or ""
        if slot:
            self._mind_cancels(slot.order, news.cl_ord_id, now)
            self.record(slot, decide.decide(slot.order, news, self.venue, now), now)
        elif report:
            self.foreign.append(report)
        elif type(news) is p.OutcomeUnknown and news.may_exist:  # it could be any order's
            self._on_link(p.ReportsLost(news.why), now)
        if type(news) is p.AmbiguousReject:
            self.venue.silent_since = inf

    def _on_answer(self, answer: p.Answer, now: Instant) -> None:
        request, venue = answer.request, self.venue
        if type(answer) is not p.StatusFailed or answer.is_answered:
            venue.silent_since = inf
        if type(answer) is p.StatusReply and not request.control:
            self._on_report(answer.report, request, now)
            return
        if not (slot := self.slot(request.order or None)):
            return
        order = slot.order
        if isinstance(answer, p.StatusFailed):
            self.record(slot, decide.decide(order, answer, venue, now), now)
        elif control := self.slot(request.control or None):
            self.record(slot, decide.on_control(order, control.order, answer, venue, now), now)
            if type(answer) is p.StatusReply:
                self.record(
                    control, decide.on_control_report(control.order, answer.report, now), now
                )
        elif type(answer) is p.OrderNotFound:
            strays = self._unexplained(answer)
            self.record(slot, decide.on_not_found(order, answer, strays, venue, now), now)

    def _on_link(self, news: p.LinkInput, now: Instant) -> None:
        venue, slots = self.venue, list(self.slots.values())
        match news:
            case p.LoggedOn():
                venue.link, venue.epoch, venue.endpoints = "recovering", news.epoch, news.endpoints
                venue.asks_over_fix, venue.can_ask = (
                    news.asks_over_fix,
                    venue.facts.lookup != "none",
                )
                venue.can_ask_by_order_id = venue.facts.lookup_by_order_id
                if news.venue_utc is not None:
                    venue.clock_offset = news.venue_utc - now.monotonic
                if self.risk and news.contract_sizes:
                    self.risk.contract_sizes = news.contract_sizes
                    for slot in slots:
                        if why := self.risk.why_too_large(slot.order):
                            self.record(slot, recovery.withhold(slot.order, why), now)
            case p.Ready():
                venue.link, venue.ready_at, self.was_ready = "ready", now.monotonic, True
            case p.Disconnected():
                venue.link, venue.ready_at, venue.silent_since = "down", inf, inf
                self._unflushed.clear()
            case p.CannotAsk():
                venue.can_ask = venue.can_ask_by_order_id = False
            case p.RoundTrip():
                slots = [self.slots[number] for number in self._unflushed if number in self.slots]
                self._unflushed.clear()
            case p.SeqNumTooLow():
                self.is_too_low = True
            case p.OpenOutsideHours():
                self._open_until = news.until
        for slot in slots:
            self.record(slot, decide.decide(slot.order, news, venue, now), now)

    # Which order an input is about

    def _named(self, cl_ord_id: str | None) -> Slot | None:
        if not cl_ord_id:
            return None
        number = self._history.number_of_cl_ord_id(cl_ord_id) or self._new_ids.get(cl_ord_id)
        return (self.slots.get(number) or self.slot(number)) if number else None

    def _find_otherwise(
        self, report: ExecutionReport, request: p.StatusRequest | None
    ) -> Slot | None:
        """By its 41, its question or its OrderID, unless it names an order of another session."""
        names = filter(None, (report.cl_ord_id, report.orig_cl_ord_id))
        slot = self._named(report.orig_cl_ord_id)
        if slot is None and any(map(self._history.number_of_cl_ord_id, names)):
            return None
        return (
            slot
            or self.slot(request.order or None if request else None)
            or self._by_order_id(report)
        )

    def _by_order_id(self, report: ExecutionReport) -> Slot | None:
        """Venues reuse OrderIDs, so it must fit one order, and a finished one only by default."""
        if report.order_id is None:
            return None
        numbers = self._history.numbers_of_order_id(report.order_id)
        if newest := self._new_order_ids.get(report.order_id):
            numbers.append(newest)
        may_have_ended = report.cl_ord_id is None
        slots = map(self.slot if may_have_ended else self.slots.get, sorted(set(numbers))[::-1])
        fitting = [
            slot
            for slot in slots
            if slot and slot.order.order_id == report.order_id
            if report.symbol in (None, slot.order.params.symbol)
            if report.side is None or (report.side == "buy") == (slot.order.params.side == "buy")
        ]
        working = [slot for slot in fitting if not slot.order.is_finished]
        if working:
            return working[0] if len(working) == 1 else None
        is_same_size = fitting and report.qty in (None, fitting[0].order.params.qty)
        return fitting[0] if may_have_ended and is_same_size else None

    # What an input says of other orders

    def _mind_cancels(self, order: OrderRecord, cl_ord_id: str | None, now: Instant) -> None:
        cancel = order.named(cl_ord_id)
        cancel = cancel if cancel and cancel.kind == "cancel" else order.open_cancel
        if cancel and cancel.cl_ord_id == cl_ord_id:
            self.venue.cancel_answered = (now.monotonic, cancel.rank)

    def _mind_catching_up(self, shown: OrderRecord, report: ExecutionReport, now: Instant) -> None:
        """A lookup that shows an order as ended has caught up with the time when it was sent."""
        is_same_lookup = (report.evidence.seq is not None) == self.venue.asks_over_fix
        if report.ord_status in LIVE or not (is_same_lookup and shown.chain[0].attempts):
            return
        sent = shown.chain[0].attempts[0].at
        for slot in list(self.slots.values()):
            if slot.order.check and slot.order.params.symbol == shown.params.symbol:
                events = lookups.mind_catching_up(slot.order, sent, report.evidence, self.venue)
                self.record(slot, events, now)

    def _unexplained(self, answer: p.OrderNotFound) -> Reason | None:
        """What may be the order's doing, although the lookup does not show the order."""
        symbol = answer.request.params.symbol
        strays = [
            fill.text for fill in answer.recent_fills if not self._owns(fill.order_id, symbol)
        ]
        found = strays[:STRAYS_SHOWN]
        if len(strays) > STRAYS_SHOWN:
            found.append(f"{len(strays) - STRAYS_SHOWN} more fills")
        own = None if answer.position is None else self._history.net_qty(self.names, symbol)
        if answer.position is not None and own is not None and answer.position != own:
            found.append(
                f"a position of {plain(answer.position)} where our fills make {plain(own)}"
            )
        return because(Code.STRAY_FILLS, ", ".join(found)) if found else None

    def _owns(self, order_id: str | None, symbol: str) -> bool:
        numbers = self._history.numbers_of_order_id(order_id) if order_id else ()
        orders = (slot.order for slot in map(self.slot, numbers) if slot)
        return any((order.order_id, order.params.symbol) == (order_id, symbol) for order in orders)

    # What a route may ask

    @property
    def is_halted(self) -> bool:
        return self.venue.is_halted

    @property
    def needs_round_trip(self) -> bool:
        return bool(self._unflushed)

    def why_closed(self, now: Instant) -> str | None:
        return None if now.utc < self._open_until else self.venue.calendar.why_closed(now.utc)

    def has_open_question(self, cl_ord_id: str | None, order_id: str | None = None) -> bool:
        numbers = self._history.numbers_of_order_id(order_id) if order_id else ()
        slots = [self._named(cl_ord_id), *map(self.slots.get, numbers)]
        if self.venue.is_behind:
            return any(slots)
        return any(slot and lookups.may_be_asked_about(slot.order, cl_ord_id) for slot in slots)

    def awaits_first_answer(self, cl_ord_id: str | None) -> bool:
        if self.venue.is_behind or not (slot := self._named(cl_ord_id)):
            return False
        order = slot.order
        is_new = order.cl_ord_id == cl_ord_id and not order.is_accepted
        return is_new and not (order.questions or order.open_questions)

    def still_asks(self, request: p.StatusRequest) -> bool:
        slot = self.slots.get(request.order)
        return slot is not None and lookups.belongs_to_check(slot.order, request)
