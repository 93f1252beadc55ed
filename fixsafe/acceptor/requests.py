"""A client's application messages: orders, replaces, cancels and status requests."""

import re
from contextlib import suppress

from msgspec.structs import replace

from fixsafe.acceptor import writing as w
from fixsafe.acceptor.clock import ClientClock
from fixsafe.acceptor.ids import FREE_AFTER, end_of_day
from fixsafe.acceptor.plan import ClientPlan
from fixsafe.acceptor.reading import NAMES_ANOTHER, RequestReader, digest_of_terms
from fixsafe.acceptor.reporting import SECONDARY_ORDER_ID, Reporter
from fixsafe.errors import (
    FixsafeError,
    InvalidRequest,
    KeyConflict,
    NotFound,
    OverLimit,
    SessionClosed,
    StoreError,
    WrongState,
)
from fixsafe.instant import Instant
from fixsafe.orders.model import differences, read_number
from fixsafe.orders.relay import OpenRequest, Relay, name_of
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.text import reason_of
from fixsafe.store.records import ClientId
from fixsafe.wire import tags
from fixsafe.wire.message import Message
from fixsafe.wire.timestamps import parse_utc


class StaleRequest(InvalidRequest):
    pass


_ORD_REJ_REASONS = {SessionClosed: 2, OverLimit: 3, KeyConflict: 6, StaleRequest: 8}  # or else 0
_UNKNOWN_ORDER, _DUPLICATE = "103=5\x01", "103=6\x01"
_UNSUPPORTED, _NOT_AVAILABLE = "3", "4"  # BusinessRejectReason (380)
_SPELLED_TIFS = {"gtc": "59=1\x01", "ioc": "59=3\x01"}
_OWN_ORDER_ID = re.compile(r"([0-9]{10})-[0-9]+")  # it begins with its time
_AMBIGUOUS = (
    "OrigClOrdID (41): only an earlier day's order has it, which has reopened. Nothing was sent; "
    "to replace that order, give its OrderID (37)"
)
_FROM_BEFORE_LOGON = (
    "cancel_on_disconnect: it was first sent before this connection. It never reached the venue; "
    "send it under a new ClOrdID if it is still wanted"
)
_FORGOTTEN = (
    "this order may be from before the gateway took over, or from after the copy of its store that "
    "was put back. Nothing was sent; check with the venue"
)


class ClientRequests:
    def __init__(self, plan: ClientPlan, reader: RequestReader, reporter: Reporter) -> None:
        self._ids, self._days = reporter.ids, plan.config.schedule
        self._name, self._who = plan.config.name, f"the FIX client {plan.config.name}"
        self._max_age = plan.session.config.settings.recovery.max_age
        self._reader, self._record = reader, reporter.record
        self._reporter, self._writer, self._manager = reporter, reporter.writer, reporter.manager
        self._has_790 = plan.config.settings.version != "fix42"
        self._cancels_on_disconnect = plan.config.settings.cancel_on_disconnect
        self._logon_seq, self._logon_sent = 0, 0.0

    def mind_logon(self, logon: Message) -> None:
        self._logon_seq, self._logon_sent = int(logon.values[tags.MSG_SEQ_NUM]), _sent(logon)

    def handle(self, message: Message, clock: ClientClock, now: Instant) -> bool:
        """Returns whether the core took it.

        Raises `UnreadableRequest` if only a Reject (35=3) can answer it.
        """
        if message.type in ("D", "F", "G"):
            return self._on_request(message, clock, now)
        if message.type == "H":
            self._on_status_request(message, now)
        else:
            words = "unsupported message type; fixsafe takes 35=D, F, G and H"
            self._writer.business_reject(message, _UNSUPPORTED, words)
        return False

    def _on_request(self, message: Message, clock: ClientClock, now: Instant) -> bool:
        """A known ClOrdID is looked for first, before age, limits and halts."""
        asked = _first_sent(message, clock, now)
        get, cl_ord_id = message.values.get, self._reader.required(message, tags.CL_ORD_ID)
        is_flagged = "Y" in (get(tags.POSS_DUP_FLAG), get(tags.POSS_RESEND))
        before = self._ids.latest(name := name_of(cl_ord_id))
        held = self._ids.holder(before, asked.utc)
        if before and not held and self._is_from_that_day(message, before, clock, now):
            held = before
        if held and not held.may_be_forgotten:
            self._on_repeat(message, held, is_flagged, asked, now)
            return False
        if message.type == "D":
            order, is_unsure = None, self._manager.state.is_behind
        else:
            order, is_unsure = self._named(message, tags.ORIG_CL_ORD_ID, asked, now)
        may_be_known = is_flagged and asked.utc <= self._record.behind_until > 0
        is_harmless = message.type == "F"
        if held or is_unsure or (may_be_known and not is_harmless):
            self._cannot_tell(message, asked, now)
            return False
        used = ClientId(name, message.type, now.utc, order.key if order else None)
        if message.type == "D":
            self._place(message, used, self._ids.key_for(name, before), asked, now)
        else:
            self._amend(message, used, order, asked, now)
        if used.refusal or message.type != "D":
            used.terms = digest_of_terms(message)
        self._ids.take(used, before)
        return used.refusal is None

    def _is_from_that_day(
        self, message: Message, used: ClientId, clock: ClientClock, now: Instant
    ) -> bool:
        """The ID is free again, but TransactTime (60) and the terms show a late retry."""
        made = parse_utc(message.values.get(tags.TRANSACT_TIME, ""))
        is_as_old = made is not None and abs(clock.ours(made).utc - used.at) < FREE_AFTER / 2
        return is_as_old and self._has_same_terms(message, used, self._order_of(used, now))

    def _place(
        self, message: Message, used: ClientId, key: str, asked: Instant, now: Instant
    ) -> None:
        cl_ord_id = message.values[tags.CL_ORD_ID]
        try:
            params, echo = self._reader.order(message)
            self._check_age(message, asked, now)
            if self._cancels_on_disconnect and self._predates_logon(message):
                raise StaleRequest(_FROM_BEFORE_LOGON)
            order, is_new = self._manager.place(key, params, asked, now, self._who, self._name)
            if not is_new:
                raise KeyConflict(f"another caller has taken the key {key}; use a new ClOrdID")
        except StoreError:
            raise
        except FixsafeError as refusal:
            used.refusal = self._reader.with_tag(str(refusal))
            more = f"103={_ORD_REJ_REASONS.get(type(refusal), 0)}\x01"
            self._answer(message, None, w.REJECTED, more, used.refusal, now)
            return
        used.key = key
        if params.tif is None:  # FIX would take that for a day order
            echo += _SPELLED_TIFS.get(order.params.tif or "", "")
        self._reporter.begin(order, self._name, cl_ord_id, echo, now)

    def _predates_logon(self, message: Message) -> bool:
        sent = _sent(message)
        is_older = _first_stamp(message, sent) < min(sent, self._logon_sent)
        return is_older or int(message.values[tags.MSG_SEQ_NUM]) < self._logon_seq

    def _check_age(self, message: Message, asked: Instant, now: Instant) -> None:
        if (age := now.since(asked)) < self._max_age:
            return
        if message.get(tags.POSS_RESEND) == "Y" and not parse_utc(message.get(60) or ""):
            raise StaleRequest("TransactTime (60): a PossResend needs it, to tell its age")
        raise StaleRequest(
            f"stale: it was first sent {age:.0f} s ago, and max_age is {self._max_age:g} s. It "
            "never reached the venue; send it under a new ClOrdID if it is still wanted"
        )

    def _named(
        self, message: Message, tag: int, asked: Instant, now: Instant
    ) -> tuple[OrderRecord | None, bool]:
        """The order that this ClOrdID names, and whether it may be one that the store forgot.

        OrderID (37) chooses among the orders that have had the ID.
        """
        latest = self._ids.latest(name := name_of(self._reader.required(message, tag)))
        held = self._ids.holder(latest, asked.utc)
        order, order_id = self._order_of(held, now), message.values.get(tags.ORDER_ID, "")
        if order and _has_order_id(order, order_id):
            return order, False
        meant = self._orders_with(order_id)
        keys = {one.key for one in meant}
        for used in self._ids.uses(latest) if keys else ():
            if used.key in keys:
                return self._order_of(used, now), False
        if held and not held.may_be_forgotten:
            return order, False
        for one in meant:
            # A venue may have given the OrderID of a finished order to another.
            is_sure = one.order_id != order_id or (len(meant) == 1 and not one.is_finished)
            if is_sure and self._reporter.may_have_forgotten(one.created_at):
                self._keep_unsure(name, message, asked, now)  # the ID of a forgotten replace
                return self._order_of(ClientId(name, "G", now.utc, one.key), now), False
        if not held and (last := self._order_of(latest, now)) and not last.end:
            return last, False  # a bust has reopened it, and no other order has taken its ID
        return None, held is not None or self._may_be_forgotten(order_id, now)

    def _orders_with(self, order_id: str) -> list[OrderRecord]:
        """This client's, by our OrderID or else by the venue's."""
        if order_id in ("", w.NO_ORDER_ID):
            return []
        store = self._reporter.store
        theirs = map(store.order, store.numbers_of_order_id(order_id))
        orders = self._given(order_id) or [
            one for one in theirs if one.order_id == order_id and one.is_accepted
        ]
        return [one for one in orders if one.relay and one.relay.client == self._name]

    def _given(self, order_id: str) -> list[OrderRecord]:
        """The order to which we gave this OrderID, if any."""
        if not _OWN_ORDER_ID.fullmatch(order_id):
            return []
        found = self._reporter.store.known_to_clients_as(order_id)
        return [one for one in found if one.relay and one.relay.order_id == order_id]

    def _may_be_forgotten(self, order_id: str, now: Instant) -> bool:
        """For an unknown ClOrdID. After that day, only an OrderID of ours from then shows it."""
        until, own = self._record.behind_until, _OWN_ORDER_ID.fullmatch(order_id)
        if self._manager.state.is_behind or (until and now.utc < end_of_day(self._days, until)):
            return True
        return own is not None and int(own[1]) <= until + 1

    def _amend(
        self,
        message: Message,
        used: ClientId,
        order: OrderRecord | None,
        asked: Instant,
        now: Instant,
    ) -> None:
        request = self._open_request(message)
        if order and message.type == "G" and self._may_mean_another(message, order, asked):
            used.key, used.refusal, used.reason = None, _AMBIGUOUS, w.BROKER_OPTION
            relay = replace(_as_it_stands(order), order_id=w.NO_ORDER_ID)
            self._writer.cancel_reject(relay, request, used.reason, used.refusal)
            return
        try:
            if order is None:
                raise NotFound("OrigClOrdID (41): no order has it")
            self._check_same_order(message, order)
            if message.type == "F":
                order = self._manager.cancel(order.key, now, self._who, used.name)
            else:
                change = self._reader.amendment(used.name, message, order)
                self._check_age(message, asked, now)
                last = order.chain[-1].index
                order = self._manager.replace(order.key, change, asked, now, self._who)
                if order.chain[-1].index == last:
                    raise KeyConflict(f"a replace of this order has had the key {used.name}")
                request = replace(request, index=order.chain[-1].index)
        except StoreError:
            raise
        except FixsafeError as refusal:
            used.refusal = self._reader.with_tag(str(refusal))
            is_pending = type(refusal) is WrongState and order and order.pending == "cancel"
            usual = w.UNKNOWN_ORDER if not order else w.TOO_LATE if order.end else w.BROKER_OPTION
            used.reason = w.ALREADY_PENDING if is_pending else usual
            self._refuse(request, order, used.refusal, used.reason)
            return
        self._reporter.add_request(order, request, now)

    def _may_mean_another(self, message: Message, order: OrderRecord, asked: Instant) -> bool:
        """One of today that has not arrived. Its terms must not go to an earlier day's order."""
        order_id = message.values.get(tags.ORDER_ID, "")
        if order_id not in ("", w.NO_ORDER_ID) and _has_order_id(order, order_id):
            return False
        latest = self._ids.latest(name_of(message.values[tags.ORIG_CL_ORD_ID]))
        return latest is not None and self._ids.holder(latest, asked.utc) is None

    def _refuse(
        self, request: OpenRequest, order: OrderRecord | None, words: str, reason: str
    ) -> None:
        relay = _as_it_stands(order) if order else None
        self._writer.cancel_reject(relay, request, reason, words)

    def _open_request(self, message: Message) -> OpenRequest:
        """A replace gets its index once it is in the order's chain."""
        orig_cl_ord_id = self._reader.required(message, tags.ORIG_CL_ORD_ID)
        index = None if message.type == "F" else 0
        return OpenRequest(message.values[tags.CL_ORD_ID], orig_cl_ord_id, index)

    def _check_same_order(self, message: Message, order: OrderRecord) -> None:
        order_id = message.values.get(tags.ORDER_ID, "")
        if not _has_order_id(order, order_id) and self._given(order_id):
            raise InvalidRequest(f"tags.{tags.ORDER_ID}: {NAMES_ANOTHER}")
        self._reader.check_same_order(message, order)

    def _order_of(self, used: ClientId | None, now: Instant) -> OrderRecord | None:
        """The client first hears what this turn has done to it, so no answer overtakes that."""
        if not (used and used.key):
            return None
        if order := self._manager.by_key.get(used.key):
            self._reporter.catch_up(order, now)
        return order or self._manager.find(used.key)

    def _on_repeat(
        self, message: Message, held: ClientId, is_flagged: bool, asked: Instant, now: Instant
    ) -> None:
        """Nothing is ever placed, replaced or canceled."""
        order = self._order_of(held, now)
        # The request may have failed in this very turn.
        held = self._ids.holder(self._ids.latest(held.name), asked.utc) or held
        is_resend = is_flagged and self._has_same_terms(message, held, order)
        words = held.refusal if is_resend else "this ClOrdID was used before; nothing was sent"
        if is_resend and (message.type == "D" or (order and not held.refusal)):
            self._answer(message, order, w.STATUS, "", words, now)
        elif message.type == "D":
            self._answer(message, order, w.REJECTED, _DUPLICATE, words, now)
        elif is_resend:
            self._refuse(self._open_request(message), order, words or "", held.reason)
        else:
            order, is_unsure = self._named(message, tags.ORIG_CL_ORD_ID, asked, now)
            if is_unsure:
                self._cannot_tell(message, asked, now)
            else:
                self._refuse(self._open_request(message), order, words or "", w.DUPLICATE)

    def _has_same_terms(self, message: Message, held: ClientId, order: OrderRecord | None) -> bool:
        if not (order and held.msg_type == message.type == "D"):
            return held.terms == digest_of_terms(message)
        with suppress(InvalidRequest):
            differing = differences(
                order.chain[0].params or order.params, self._reader.order(message)[0]
            )
            return {"session", "label"}.issuperset(differing)  # those are not the client's
        return False

    def _on_status_request(self, message: Message, now: Instant) -> None:
        order, is_unsure = self._named(message, tags.CL_ORD_ID, now, now)
        used = self._ids.holder(self._ids.latest(name_of(message.values[tags.CL_ORD_ID])), now.utc)
        question = message.get(tags.ORD_STATUS_REQ_ID) if self._has_790 else None
        more = f"790={question}\x01" if question else ""
        if order:
            self._answer(message, order, w.STATUS, more, None, now)
        elif is_unsure:
            self._cannot_tell(message, now, now)
        elif used and used.msg_type == "D":
            self._answer(message, None, w.STATUS, more, used.refusal, now)
        else:
            self._answer(message, None, w.STATUS, more + _UNKNOWN_ORDER, "unknown order", now)

    def _cannot_tell(self, message: Message, asked: Instant, now: Instant) -> None:
        cl_ord_id = message.values[tags.CL_ORD_ID]
        self._keep_unsure(name_of(cl_ord_id), message, asked, now)
        if message.type in ("F", "G"):
            self._keep_unsure(name_of(message.values[tags.ORIG_CL_ORD_ID]), message, asked, now)
        self._writer.business_reject(message, _NOT_AVAILABLE, _FORGOTTEN, cl_ord_id)

    def _keep_unsure(self, name: str, message: Message, asked: Instant, now: Instant) -> None:
        """Or else an unknown ID would one day be called unknown, or be placed."""
        if not self._ids.holder(latest := self._ids.latest(name), asked.utc):
            unsure = ClientId(name, message.type, now.utc, None, may_be_forgotten=True)
            self._ids.take(unsure, latest)

    def _answer(
        self,
        message: Message,
        order: OrderRecord | None,
        exec_type: str,
        more: str,
        words: str | None,
        now: Instant,
    ) -> None:
        """A 35=8 under the message's own ClOrdID, which changes no order."""
        cl_ord_id = message.values[tags.CL_ORD_ID]
        if order:
            relay, reason = replace(_as_it_stands(order), cl_ord_id=cl_ord_id), reason_of(order)
            more += self._writer.field(SECONDARY_ORDER_ID, order.order_id)
            if reason and not words:
                words = f"in doubt: {reason[1]}" if order.status == "in_doubt" else reason[1]
        else:
            qty = read_number(message.values.get(tags.ORDER_QTY, ""))
            relay = w.no_order(self._name, cl_ord_id, self._reader.echo(message), qty)
        self._writer.report(relay, exec_type, now.utc, more + self._writer.text(words))


def _sent(message: Message) -> float:
    return parse_utc(message.values[tags.SENDING_TIME]) or 0.0


def _first_sent(message: Message, clock: ClientClock, now: Instant) -> Instant:
    clock.mind_arrival(sent := _sent(message), now)
    return clock.ours(_first_stamp(message, sent))


def _first_stamp(message: Message, sent: float) -> float:
    """By the client's clock. The session layer has checked tags 52 and 122."""
    get = message.values.get
    if get(tags.POSS_DUP_FLAG) == "Y":
        sent = parse_utc(get(tags.ORIG_SENDING_TIME, "")) or 0.0
    if get(tags.POSS_RESEND) == "Y":
        sent = min(sent, parse_utc(get(tags.TRANSACT_TIME, "")) or 0.0)
    return sent


def _has_order_id(order: OrderRecord, order_id: str) -> bool:
    """Ours or the venue's. A request that gives none fits any order."""
    assert order.relay
    return order_id in ("", w.NO_ORDER_ID, order.relay.order_id, order.order_id)


def _as_it_stands(order: OrderRecord) -> Relay:
    """A request that awaits its answer outranks any other OrdStatus of a working order."""
    relay = order.relay
    assert relay
    if not relay.requests or relay.ord_status not in (w.NEW, w.PARTIALLY_FILLED):
        return relay
    is_canceling = any(request.index is None for request in relay.requests)
    return replace(relay, ord_status=w.PENDING_CANCEL if is_canceling else w.PENDING_REPLACE)
