"""One session's orders as its route sees them: commands go out, and inputs come in.

`LiveOrders` holds them. `Account` finds the order that an input is about, and hands both to the
functions that decide.
"""

from dataclasses import dataclass, field
from math import inf

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import (
    copy_comparison,
    decide,
    drop_copy,
    fees,
    late_fills,
    lookups,
    matching,
    recovery,
    reports,
    sending,
    twins,
)
from fixsafe.orders import events as e
from fixsafe.orders import protocol as p
from fixsafe.orders.holding import folded, holding_of
from fixsafe.orders.live import LiveOrders
from fixsafe.orders.model import ADJUSTMENTS, LIVE, ExecType, ExecutionReport
from fixsafe.orders.positions import Move, PositionRecord
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.scheduler import Slot
from fixsafe.orders.state import Control, Envelope, OrderRecord, Unconfirmed

_QUESTIONS = (p.ASK_IN_DOUBT, p.ASK_WORKING)


@dataclass
class Account(LiveOrders):
    foreign: list[ExecutionReport] = field(default_factory=list)  # in this turn
    is_too_low: bool = False  # the venue has said so of our sequence number
    was_ready: bool = False
    has_drop_copy: bool = False
    _open_until: float = -inf  # UTC; a person has opened the session outside its hours

    # Commands

    def pull(
        self, envelope: Envelope, now: Instant, least_urgent: int = p.ASK_WORKING
    ) -> p.Command | None:
        if self.venue.link != "ready":
            least_urgent = p.CANCEL if self.venue.link == "recovering" else -1
        while slot := self._next_due(least_urgent, now):
            if slot.action not in _QUESTIONS:
                return self._command_for(slot, envelope, now)
            if request := self._ask(slot, now):
                return request
        return None

    def _command_for(
        self, slot: Slot, envelope: Envelope, now: Instant
    ) -> p.NewOrder | p.ReplaceRequest | p.CancelRequest:
        action, order, venue = slot.action, slot.order, self.venue
        control = self.history.last_filled(self.names)
        for event in sending.decide_to_send(order, action, envelope, control, self.ids, venue, now):
            self._apply(order, event, now)
        if action != p.RESEND:
            venue.last_rank = self.ids.last
        if action == p.PLACE and len(order.chain) == 1:  # so all that it needs now is an answer
            slot.action = p.NOTHING
            self._scheduler.wake(slot, now.monotonic + venue.policy.ack_timeout)
        else:
            self._unreviewed[order.number] = slot
        command = sending.command_for(order, action, now)
        self.new_ids[command.cl_ord_id] = order.number
        return command

    def _ask(self, slot: Slot, now: Instant) -> p.StatusRequest | None:
        order, venue = slot.order, self.venue
        if not (number := lookups.control_to_ask(order, venue)):
            self.record(slot, [asked := sending.ask(order, slot.action, venue)], now)
            request = sending.status_request(order, asked.cl_ord_id, self.ids, venue, now)
            venue.last_rank = self.ids.last if request.own_id else venue.last_rank
            return request
        if (control := self.slot(number)) and sending.can_be_control(control.order, order):
            self.record(slot, [sending.ask_control(order, control.order)], now)
            return sending.control_request(order, control.order, now)
        void = Control(order.questions + 1, "not_found", "")  # finding it would prove nothing
        self.record(slot, [e.ControlAnswered(e.QUIET, void, None)], now)
        return None

    # Inputs

    def handle(self, inbound: p.Input, now: Instant) -> None:
        if isinstance(inbound, ExecutionReport):
            self._on_report(inbound, None, now)
            return
        match inbound:
            case p.StatusReply() | p.OrderNotFound() | p.StatusFailed():
                self._on_answer(inbound, now)
            case p.ListedFills():
                for report in inbound.reports:
                    slot = matching.by_cl_ord_id(self, report.cl_ord_id)
                    if slot and not slot.order.fills.has_seen(report):
                        self._on_report(report, None, now)
            case p.Reject() | p.AmbiguousReject() | p.OutcomeUnknown():
                self._on_reject(inbound, now)
            case p.NeverLeft() | p.LateAnswer() | p.Recheck():
                if slot := matching.by_cl_ord_id(self, inbound.cl_ord_id):
                    self.record(slot, decide.decide(slot.order, inbound, self.venue, now), now)
            case p.LegReport(report):
                named = matching.by_cl_ord_id(self, report.cl_ord_id)
                if slot := named or matching.by_other_means(
                    self, replace(report, symbol=None, side=None, qty=None), None
                ):
                    self.record(slot, reports.on_leg(slot.order, report, now), now)
            case p.Copied():
                self._on_copy(inbound, now)
            case _:
                self._on_link(inbound, now)

    def _on_report(
        self,
        report: ExecutionReport,
        question: p.StatusRequest | None,
        now: Instant,
        is_copy: bool = False,
        dated: late_fills.Dated | None = None,
    ) -> None:
        """Ordinarily: find its order, and `_record_report`. It may answer a `question` (35=H)."""
        named = matching.by_cl_ord_id(self, report.cl_ord_id)
        slot = self._match(report, named, question, now)
        if question and not (slot and slot.order.number == question.order):
            self._on_answer(p.StatusFailed(question), now)  # it answers with another order
            question = None
        if slot is None:
            self.foreign.append(report)
            return
        order, is_our_id = slot.order, slot is named
        is_older = order.created_at < self.set_at or order.is_adopted  # than a position's `set`
        before = (order.booked, order.fills.known_qty) if is_older else None
        if report.details:
            report = fees.without_guesses(order, report)
        inbound: ExecutionReport | None = report
        if self.has_drop_copy or order.fills.sightings.only_copied:
            inbound = self._record_beside_copy(slot, report, question, is_our_id, is_copy, now)
        else:
            self._record_report(slot, report, question, is_our_id, now)
        if before and (inbound or before[0] != order.booked):  # a repeat may bring a fee
            dated = (inbound and dated) or self._dated(order, inbound or report, now)
            self.mind_set_position(slot, before, dated, now)

    def _record_report(
        self,
        slot: Slot,
        report: ExecutionReport,
        question: p.StatusRequest | None,
        is_our_id: bool,
        now: Instant,
    ) -> None:
        order, venue = slot.order, self.venue
        if order.cancel:
            self._mind_cancels(order, report.cl_ord_id, now)
        if question is None:
            self.record(slot, reports.on_report(order, report, is_our_id, venue, now), now)
        else:
            reply = p.StatusReply(question, report)
            self.record(slot, decide.on_status_reply(order, reply, is_our_id, venue, now), now)
        self.new_order_ids[order.order_id] = order.number
        if not is_our_id:
            self.new_ids[order.cl_ord_id] = order.number
        if venue.facts.lag and report.exec_type is ExecType.STATUS:
            self._mind_catching_up(order, report, now)

    def _match(
        self,
        report: ExecutionReport,
        named: Slot | None,
        question: p.StatusRequest | None,
        now: Instant,
    ) -> Slot | None:
        """The report's order: nearly always the one that its ClOrdID has `named`."""
        slot = named
        if slot is None:
            slot = matching.by_other_means(self, report, question)
        elif len(slot.order.chain) > 1:
            slot = matching.despite_shared_id(self, slot, report)
        if slot and report.side and (report.side == "buy") != (slot.order.params.side == "buy"):
            why = because(Code.OTHER_SIDE, evidence=report.evidence)
            self.record(slot, [e.Noted(e.ALERT, why)], now)
            return None
        return slot

    def _record_beside_copy(
        self,
        slot: Slot,
        report: ExecutionReport,
        question: p.StatusRequest | None,
        is_our_id: bool,
        is_copy: bool,
        now: Instant,
    ) -> ExecutionReport | None:
        """Records and returns what is left of it, once it is held against the other side's."""
        order, is_put_off = slot.order, copy_comparison.is_put_off(slot.order)
        if self.has_drop_copy and not question:
            events = drop_copy.on_report(order, report, is_copy, self.venue, now)
            if not (inbound := self.record_for_result(slot, events, now)):
                return None
            report = inbound
        self._record_report(slot, report, question, is_our_id, now)
        if order.fills.sightings.only_copied and not is_copy:
            self.record(slot, twins.give_way(order), now)
        if is_put_off:
            self.record(slot, copy_comparison.catch_up(order), now)
        return report

    def _on_copy(self, copied: p.Copied, now: Instant) -> None:
        inbound, self.venue.copy_up_since = copied.inbound, copied.up_since
        if isinstance(inbound, list):  # a 35=AE may have the counterparty's side too
            ours = [side for side in inbound if matching.is_ours(self, side)]
            for side in ours or inbound[:1]:
                # With no ClOrdID, it may only be ahead of the ack that gives the OrderID.
                is_early = not (ours or side.cl_ord_id) and matching.may_be_unnamed(self, side)
                evidence = replace(side.evidence, source=copied.source)
                report = replace(side, evidence=evidence, poss_resend=side.poss_resend or is_early)
                self._on_report(report, None, now, is_copy=True)
        elif slot := matching.by_cl_ord_id(self, inbound.cl_ord_id):
            # Of several attempts, a copy does not show which one the venue rejected.
            request = slot.order.named(inbound.cl_ord_id)
            if request and request.doubt and not request.outcome and len(request.attempts) == 1:
                self._on_reject(inbound, now)

    def adopt(self, order: OrderRecord, placed: e.Placed, found: p.Adoption, now: Instant) -> None:
        self.place(order, placed)
        slot = self.slots[order.number]
        self.record(slot, [e.Adopted(found.cl_ord_id, found.order_id)], now)
        self.new_ids[found.cl_ord_id] = self.new_order_ids[found.order_id] = order.number
        for report, heard_at in found.reports:
            dated = late_fills.dated(order, report, heard_at, True, self.venue.lead(now))
            if report.cum_qty or report.last_qty or report.exec_type in ADJUSTMENTS:
                old = replace(report, at=report.at or heard_at, poss_resend=True)
                old = replace(old, cl_ord_id=found.cl_ord_id, orig_cl_ord_id=None)
                is_copy = self.has_drop_copy and report.evidence.source is not None
                self._on_report(old, None, now, is_copy, dated)
            elif report.cum_qty == 0:
                self.record(slot, [e.FillsDated(dated.as_of)], now)
        self.record(slot, recovery.suspect(order, because(Code.ADOPTED), now), now)

    def _on_reject(
        self, inbound: p.Reject | p.AmbiguousReject | p.OutcomeUnknown, now: Instant
    ) -> None:
        report = inbound.report if isinstance(inbound, p.Reject) else None
        slot = matching.by_cl_ord_id(self, inbound.cl_ord_id)
        if slot is None and report and (slot := matching.by_other_means(self, report, None)):
            inbound.cl_ord_id = slot.order.cl_ord_id or ""
        if slot:
            self._mind_cancels(slot.order, inbound.cl_ord_id, now)
            self.record(slot, decide.decide(slot.order, inbound, self.venue, now), now)
            if report and report.details and not slot.order.filled_qty:
                self.record(slot, fees.alert_without_fill(slot.order, report), now)
        elif report:
            self.foreign.append(report)
        elif type(inbound) is p.CancelReject and (slot := matching.shown_ended(self, inbound)):
            why = because(Code.VENUE_SAID, inbound.why)
            self.record(slot, recovery.suspect(slot.order, why, now), now)
        elif type(inbound) is p.OutcomeUnknown and inbound.may_exist:  # it could be any order's
            self._on_link(p.ReportsLost(inbound.why), now)
        if type(inbound) is p.AmbiguousReject:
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
            if type(answer) is p.StatusReply and request.order_id is None:  # so it is no witness
                self.record(
                    control, decide.on_control_report(control.order, answer.report, now), now
                )
        elif type(answer) is p.OrderNotFound:
            strays = matching.unexplained(self, answer)
            self.record(slot, decide.on_not_found(order, answer, strays, venue, now), now)

    def _on_link(self, inbound: p.LinkInput, now: Instant) -> None:
        venue, slots = self.venue, list(self.slots.values())
        match inbound:
            case p.LoggedOn():
                venue.link, venue.epoch = "recovering", inbound.epoch
                venue.endpoints, venue.asks_over_fix = inbound.endpoints, inbound.asks_over_fix
                venue.can_ask = venue.facts.lookup != "none"
                venue.can_ask_by_order_id = venue.facts.lookup_by_order_id
                if inbound.venue_utc is not None:
                    venue.clock_offset = inbound.venue_utc - now.monotonic
                if inbound.contract_sizes:
                    self.contract_sizes = inbound.contract_sizes
                    self.set_limits(self.limits, now)
                    for slot in reversed(slots):  # the newest gives way first
                        if self.risk and (why := self.risk.why_too_large(slot.order, now)):
                            self.record(slot, recovery.withhold(slot.order, why), now)
            case p.Ready():
                venue.link, venue.ready_at, self.was_ready = "ready", now.monotonic, True
            case p.Disconnected():
                venue.link, venue.ready_at, venue.silent_since = "down", inf, inf
                self._in_transit.clear()
            case p.CannotAsk():
                venue.can_ask = venue.can_ask_by_order_id = False
            case p.RoundTrip():
                slots = [self.slots[number] for number in self._in_transit if number in self.slots]
                self._in_transit.clear()
                self._note_up_to_date(slots, now)
            case p.SeqNumTooLow():
                self.is_too_low = True
            case p.OpenOutsideHours():
                self._open_until = inbound.until
        for slot in slots:
            self.record(slot, decide.decide(slot.order, inbound, venue, now), now)

    # Positions that a person sets

    def adjusted(self, moves: list[Move], now: Instant) -> None:
        if self.risk:
            for move in moves:
                self.risk.hold(move, now)
        self.adjustments += moves
        symbols = {folded(move.holding.symbol) for move in moves if move.is_set}
        if not symbols:
            return
        self.set_at = max(self.set_at, now.utc)
        slots = [one for one in self.slots.values() if folded(one.order.params.symbol) in symbols]
        if self.venue.facts.poll:
            self._note_up_to_date(slots, now)
        elif self.venue.link == "ready":  # it may only look so
            self._in_transit.update(slot.order.number for slot in slots)

    def _note_up_to_date(self, slots: list[Slot], now: Instant) -> None:
        """From now on, a fill with no time counts as later than the set."""
        for slot in slots if self.venue.link == "ready" else ():
            order = slot.order
            is_unsure = order.is_in_doubt or type(order.state) is Unconfirmed
            if order.known_to < self.set_at and not (is_unsure or order.check or order.ask_at):
                self.record(slot, [e.FillsDated(now.utc)], now)

    def _dated(self, order: OrderRecord, report: ExecutionReport, now: Instant) -> late_fills.Dated:
        venue = self.venue
        return late_fills.dated(order, report, now.utc, venue.link == "ready", venue.lead(now))

    def mind_set_position(
        self, slot: Slot, before: late_fills.Before, inbound: late_fills.Dated, now: Instant
    ) -> None:
        order, lead = slot.order, self.venue.lead(now)
        is_later = inbound.as_of > self.set_at and order.booked.qty != before[0].qty
        is_same = before == (order.booked, order.fills.known_qty)
        if order.known_to >= self.set_at and (is_later or is_same):
            return
        holding, stored = holding_of(order.params, self.name), self.history.positions
        positions = stored.of_session(self.name, self.naming, self.adjustments, now.utc, [holding])
        place = positions.place_of(holding)
        held = PositionRecord(holding) if place is None else positions.records[place]
        set_at = max(held.balance.set_at, held.part(order.params.label).set_at)
        if late_fills.began(order) < set_at <= now.utc:
            self.record(slot, late_fills.leave_out(order, before, inbound, set_at, lead), now)
        elif order.known_to < self.set_at:  # nothing of it can be in the position
            self.record(slot, [e.FillsDated(self.set_at)], now)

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
                events = lookups.mind_catching_up(
                    slot.order, sent, shown.number, report.evidence, self.venue
                )
                self.record(slot, events, now)

    # What a route may ask

    @property
    def is_halted(self) -> bool:
        return self.venue.is_halted

    @property
    def needs_round_trip(self) -> bool:
        return bool(self._in_transit)

    def why_closed(self, now: Instant) -> str | None:
        return None if now.utc < self._open_until else self.venue.calendar.why_closed(now.utc)

    def has_open_question(self, cl_ord_id: str | None, order_id: str | None = None) -> bool:
        orders = self._orders_named(cl_ord_id, order_id)
        if self.venue.is_behind:
            return bool(orders)
        return any(lookups.may_be_asked_about(order, cl_ord_id) for order in orders)

    def was_asked_about(self, cl_ord_id: str | None, order_id: str | None = None) -> bool:
        for order in self._orders_named(cl_ord_id, order_id):
            new = order.chain[0]
            was_asked = new.cl_ord_id == cl_ord_id and len(new.attempts) == 1 and order.questions
            if was_asked or order.created_at <= self.venue.behind_until:
                return True
        return False

    def _orders_named(self, cl_ord_id: str | None, order_id: str | None) -> list[OrderRecord]:
        """By OrderID (37) if the ClOrdID is missing, someone else's, or forgotten."""
        if named := matching.by_cl_ord_id(self, cl_ord_id):
            return [named.order]
        numbers = self.history.numbers_of_order_id(order_id) if order_id else ()
        return [slot.order for slot in map(self.slots.get, numbers) if slot]

    def awaits_first_answer(self, cl_ord_id: str | None) -> bool:
        if self.venue.is_behind or not (slot := matching.by_cl_ord_id(self, cl_ord_id)):
            return False
        order = slot.order
        is_new = order.cl_ord_id == cl_ord_id and not order.is_accepted
        return is_new and not (order.questions or order.open_questions)

    def still_asks(self, request: p.StatusRequest) -> bool:
        slot = self.slots.get(request.order)
        return slot is not None and lookups.belongs_to_check(slot.order, request)
