"""A client's application messages: orders, replaces, cancels and status requests."""

from contextlib import suppress

from msgspec.structs import replace

from fixsafe.acceptor import writing as w
from fixsafe.acceptor.clock import ClientClock
from fixsafe.acceptor.ids import ClientIds
from fixsafe.acceptor.plan import ClientPlan
from fixsafe.acceptor.reading import RequestReader, digest_of_terms
from fixsafe.acceptor.reporting import Reporter
from fixsafe.errors import (
    FixsafeError,
    InvalidRequest,
    KeyConflict,
    NotFound,
    OverLimit,
    SessionClosed,
    StoreError,
)
from fixsafe.instant import Instant
from fixsafe.orders.model import differences, read_number
from fixsafe.orders.relay import OpenRequest, Relay, name_of
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.text import reason_of
from fixsafe.store.records import ClientId, ClientRecord
from fixsafe.wire import tags
from fixsafe.wire.message import Message
from fixsafe.wire.timestamps import parse_utc


class StaleRequest(InvalidRequest):
    pass


_ORD_REJ_REASONS = {SessionClosed: 2, OverLimit: 3, KeyConflict: 6, StaleRequest: 8}  # or else 0
_UNKNOWN_ORDER, _DUPLICATE = "103=5\x01", "103=6\x01"
_UNSUPPORTED, _NOT_AVAILABLE = "3", "4"  # BusinessRejectReason (380)
_SPELLED_TIFS = {"gtc": "59=1\x01", "ioc": "59=3\x01"}
_FORGOTTEN = (
    "this order may be from before the gateway took over, or from after the copy of its store that "
    "was put back. Nothing was sent; check with the venue"
)


class ClientRequests:
    def __init__(
        self, plan: ClientPlan, record: ClientRecord, reader: RequestReader, reporter: Reporter
    ) -> None:
        self.ids = ClientIds(plan.config, reporter.store, reporter.manager)
        self._name, self._who = plan.config.name, f"the FIX client {plan.config.name}"
        self._max_age = plan.session.config.settings.recovery.max_age
        self._reader, self._record = reader, record
        self._reporter, self._writer, self._manager = reporter, reporter.writer, reporter.manager
        self._has_790 = plan.config.settings.version != "fix42"

    def handle(self, message: Message, clock: ClientClock, now: Instant) -> bool:
        """Returns whether the core took it.

        Raises `UnreadableRequest` if only a Reject (35=3) can answer it.
        """
        if message.type in ("D", "F", "G"):
            return self._on_request(message, _first_sent(message, clock, now), now)
        if message.type == "H":
            self._on_status_request(message, now)
        else:
            words = "unsupported message type; fixsafe takes 35=D, F, G and H"
            self._writer.business_reject(message, _UNSUPPORTED, words)
        return False

    def cancel_all(self, now: Instant) -> int:
        """For `cancel_on_disconnect`. Returns how many."""
        own = (o for o in self._manager.by_key.values() if o.relay and o.relay.client == self._name)
        orders = [order for order in own if not order.is_finished]
        for order in orders:
            with suppress(FixsafeError):  # a store that is behind may not know its ClOrdID
                self._manager.cancel(order.key, now, f"the disconnect of {self._who}")
            if order.end:  # it had not left, and this turn's reports may be made already
                self._reporter.catch_up(order, now)
        return len(orders)

    def _on_request(self, message: Message, asked: Instant, now: Instant) -> bool:
        """A known ClOrdID is looked for first, before age, limits and halts."""
        get, cl_ord_id = message.values.get, self._reader.required(message, tags.CL_ORD_ID)
        is_flagged = "Y" in (get(tags.POSS_DUP_FLAG), get(tags.POSS_RESEND))
        before = self.ids.latest(name := name_of(cl_ord_id))
        held = self.ids.holder(before, asked.utc)
        if held and not held.may_be_forgotten:
            self._on_repeat(message, held, is_flagged, now)
            return False
        tag = tags.CL_ORD_ID if message.type == "D" else tags.ORIG_CL_ORD_ID
        named = held if message.type == "D" else self._use_named(message, tag, asked)
        may_be_known = is_flagged and asked.utc <= self._record.behind_until > 0
        is_harmless = message.type == "F" and named is not None
        if held or (may_be_known and not is_harmless) or self._may_be_forgotten(named):
            self._cannot_tell(message, tag, named, now)
            return False
        order = self._order_of(named, now)
        used = ClientId(name, message.type, now.utc, order.key if order else None)
        if message.type == "D":
            self._place(message, used, self.ids.key_for(name, before), asked, now)
        else:
            self._amend(message, used, order, asked, now)
        if used.refusal or message.type != "D":
            used.terms = digest_of_terms(message)
        self.ids.take(used, before)
        return used.refusal is None

    def _place(
        self, message: Message, used: ClientId, key: str, asked: Instant, now: Instant
    ) -> None:
        cl_ord_id = message.values[tags.CL_ORD_ID]
        try:
            params, echo = self._reader.order(message)
            self._check_age(message, asked, now)
            order, is_new = self._manager.place(key, params, asked, now, self._who)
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

    def _check_age(self, message: Message, asked: Instant, now: Instant) -> None:
        if (age := now.since(asked)) < self._max_age:
            return
        if message.get(tags.POSS_RESEND) == "Y" and not parse_utc(message.get(60) or ""):
            raise StaleRequest("TransactTime (60): a PossResend needs it, to tell its age")
        raise StaleRequest(
            f"stale: it was first sent {age:.0f} s ago, and max_age is {self._max_age:g} s. It "
            "never reached the venue; send it under a new ClOrdID if it is still wanted"
        )

    def _use_named(self, message: Message, tag: int, asked: Instant) -> ClientId | None:
        """A free ID may be meant for an order that has yet to come, unless OrderID (37) says no."""
        latest = self.ids.latest(name_of(self._reader.required(message, tag)))
        if held := self.ids.holder(latest, asked.utc):
            return held
        relay = self._manager.find(latest.key).relay if latest and latest.key else None
        return latest if relay and relay.order_id == message.get(tags.ORDER_ID) else None

    def _amend(
        self,
        message: Message,
        used: ClientId,
        order: OrderRecord | None,
        asked: Instant,
        now: Instant,
    ) -> None:
        request = self._open_request(message)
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
            self._refuse(request, order, used.refusal)
            return
        self._reporter.add_request(order, request, now)

    def _refuse(
        self, request: OpenRequest, order: OrderRecord | None, words: str, reason: str = ""
    ) -> None:
        usual = w.UNKNOWN_ORDER if order is None else w.TOO_LATE if order.end else w.BROKER_OPTION
        relay = _as_it_stands(order) if order else None
        self._writer.cancel_reject(relay, request, reason or usual, words)

    def _open_request(self, message: Message) -> OpenRequest:
        """A replace gets its index once it is in the order's chain."""
        orig_cl_ord_id = self._reader.required(message, tags.ORIG_CL_ORD_ID)
        index = None if message.type == "F" else 0
        return OpenRequest(message.values[tags.CL_ORD_ID], orig_cl_ord_id, index)

    def _check_same_order(self, message: Message, order: OrderRecord) -> None:
        assert order.relay
        for name, tag in (("symbol", tags.SYMBOL), ("side", tags.SIDE)):
            if (
                given := message.get(tag)
            ) and f"\x01{tag}={given}\x01" not in f"\x01{order.relay.echo}":
                raise InvalidRequest(f"{name}: the order that OrigClOrdID (41) names has another")

    def _order_of(self, used: ClientId | None, now: Instant) -> OrderRecord | None:
        """The client first hears what this turn has done to it, so no answer overtakes that."""
        if not (used and used.key):
            return None
        if order := self._manager.by_key.get(used.key):
            self._reporter.catch_up(order, now)
        return order or self._manager.find(used.key)

    def _on_repeat(self, message: Message, held: ClientId, is_flagged: bool, now: Instant) -> None:
        """Nothing is ever placed, replaced or canceled."""
        order = self._order_of(held, now)
        is_resend = is_flagged and self._has_same_terms(message, held, order)
        words = held.refusal if is_resend else "this ClOrdID was used before; nothing was sent"
        if is_resend and (message.type == "D" or (order and not held.refusal)):
            self._answer(message, order, w.STATUS, "", words, now)
        elif message.type == "D":
            self._answer(message, order, w.REJECTED, _DUPLICATE, words, now)
        else:
            reason = "" if is_resend else w.DUPLICATE
            self._refuse(self._open_request(message), order, words or "", reason)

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
        used = self._use_named(message, tags.CL_ORD_ID, now)
        question = message.get(tags.ORD_STATUS_REQ_ID) if self._has_790 else None
        more = f"790={question}\x01" if question else ""
        if order := self._order_of(used, now):
            self._answer(message, order, w.STATUS, more, None, now)
        elif self._may_be_forgotten(used):
            self._cannot_tell(message, tags.CL_ORD_ID, used, now)
        elif used and used.msg_type == "D":
            self._answer(message, None, w.STATUS, more, used.refusal, now)
        else:
            self._answer(message, None, w.STATUS, more + _UNKNOWN_ORDER, "unknown order", now)

    def _may_be_forgotten(self, used: ClientId | None) -> bool:
        return used.may_be_forgotten if used else self._manager.state.is_behind

    def _cannot_tell(self, message: Message, tag: int, used: ClientId | None, now: Instant) -> None:
        """The ID in `tag` is kept, or after the resume it would be called unknown, or be placed."""
        if used is None:
            name = name_of(message.values[tag])
            unsure = ClientId(name, message.type, now.utc, None, may_be_forgotten=True)
            self.ids.take(unsure, self.ids.latest(name))
        cl_ord_id = message.values[tags.CL_ORD_ID]
        self._writer.business_reject(message, _NOT_AVAILABLE, _FORGOTTEN, cl_ord_id)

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
            if reason and not words:
                words = f"in doubt: {reason[1]}" if order.status == "in_doubt" else reason[1]
        else:
            qty = read_number(message.values.get(tags.ORDER_QTY, ""))
            relay = w.no_order(self._name, cl_ord_id, self._reader.echo(message), qty)
        self._writer.report(relay, exec_type, now.utc, more + self._writer.text(words))


def _first_sent(message: Message, clock: ClientClock, now: Instant) -> Instant:
    """The session layer has checked tags 52 and 122."""
    get = message.values.get
    clock.mind_arrival(sent := parse_utc(get(tags.SENDING_TIME, "")) or 0.0, now)
    if get(tags.POSS_DUP_FLAG) == "Y":
        sent = parse_utc(get(tags.ORIG_SENDING_TIME, "")) or 0.0
    if get(tags.POSS_RESEND) == "Y":
        sent = min(sent, parse_utc(get(tags.TRANSACT_TIME, "")) or 0.0)
    return clock.ours(sent)


def _as_it_stands(order: OrderRecord) -> Relay:
    """A request that awaits its answer outranks any other OrdStatus of a working order."""
    relay = order.relay
    assert relay
    if not relay.requests or relay.ord_status not in (w.NEW, w.PARTIALLY_FILLED):
        return relay
    is_canceling = any(request.index is None for request in relay.requests)
    return replace(relay, ord_status=w.PENDING_CANCEL if is_canceling else w.PENDING_REPLACE)
