"""Picks one order's messages out of all: those with its venue, and those with its FIX client."""

from collections.abc import Collection, Iterable
from datetime import datetime

from fixsafe.orders import events as e
from fixsafe.orders import views
from fixsafe.store.records import OrderEntry, rest_id
from fixsafe.wire import tags
from fixsafe.wire.message import split

_NAMING = (tags.CL_ORD_ID, tags.ORIG_CL_ORD_ID, tags.BUSINESS_REJECT_REF_ID)


class OrderMessages:
    def __init__(self, entries: list[tuple[int, OrderEntry]], clients: Collection[str]) -> None:
        events = [event for _, entry in entries for event in entry.events]
        told = [event for event in events if isinstance(event, e.Relayed)]
        self.client, self._clients = _ClientMessages(told) if told else None, clients
        self._session = entries[0][1].session
        self._cl_ord_ids: set[str | None] = set()
        self._order_ids: set[str | None] = set()
        self._seqs: set[str | None] = set()  # of its outbound messages, which a Reject names
        self._evidence: set[int] = set()
        self._controls: set[tuple[datetime, str | None]] = {  # when each 35=H left, and its 11
            (views.moment(entry.at), event.cl_ord_id)
            for _, entry in entries
            for event in entry.events
            if isinstance(event, e.StatusRequested) and event.is_control
        }
        for event in events:
            if isinstance(event, e.Sent | e.Renamed | e.Adopted):
                self._cl_ord_ids.add(event.cl_ord_id)
            elif isinstance(event, e.Imported):
                self._cl_ord_ids.update(one.cl_ord_id for one in event.requests if one.cl_ord_id)
            if isinstance(event, e.Reported | e.Imported) and event.order_id:
                self._order_ids.add(event.order_id)
            if isinstance(event, e.Reported | e.ControlAnswered) and event.evidence:
                self._evidence.add(event.evidence.position)

    def pick(self, messages: Iterable[views.LoggedMessage]) -> list[views.LoggedMessage]:
        """Call with all messages in order, and those of a turn together."""
        own = list(filter(self._holds, messages))
        return [one for one in own if not (self.client and self.client.is_of_later_order(one))]

    def _holds(self, message: views.LoggedMessage) -> bool:
        if self.client and message.session == self.client.name:
            return self.client.holds(message)
        if message.session in self._clients:  # its ClOrdIDs are its own, even if they equal ours
            return False
        if about := rest_id(message.data):
            return about in self._cl_ord_ids or message.position in self._evidence
        get = split(message.data).values.get
        is_named = any(get(tag) in self._cl_ord_ids for tag in _NAMING)
        if message.session != self._session:  # such as its drop copy, with numbers of its own
            return is_named or message.position in self._evidence
        if message.direction == "out":
            # After a reset, another message has the same number.
            (self._seqs.add if is_named else self._seqs.discard)(get(tags.MSG_SEQ_NUM))
            return is_named or (message.at, get(tags.CL_ORD_ID)) in self._controls
        by_order_id = get(tags.CL_ORD_ID) is None and get(tags.ORDER_ID) in self._order_ids
        by_number = get(tags.REF_SEQ_NUM, "") in self._seqs or message.position in self._evidence
        return is_named or by_order_id or by_number


class _ClientMessages:
    """Answers go by the OrderID that fixsafe gave, and requests by the client's ClOrdIDs."""

    def __init__(self, told: list[e.Relayed]) -> None:
        relays = [event.relay for event in told]
        self.name, self._order_id = relays[0].client, relays[0].order_id
        self._cl_ord_ids = {relay.cl_ord_id for relay in relays}
        self._cl_ord_ids |= {one.cl_ord_id for relay in relays for one in relay.requests}
        self._reused_at: dict[str | None, datetime] = {}  # with `ids_restart`
        self._seqs: set[tuple[bool, str | None]] = set()  # which a Reject names; True for ours

    def holds(self, message: views.LoggedMessage) -> bool:
        get, is_out = _values(message).get, message.direction == "out"
        if is_out and (order_id := get(tags.ORDER_ID)):
            is_own = order_id == self._order_id
            # An OrderID begins with its time, and NONE sorts after them all.
            if order_id > self._order_id and (name := get(tags.CL_ORD_ID)) in self._cl_ord_ids:
                self._reused_at.setdefault(name, message.at)
        else:
            is_named = any(get(tag) in self._cl_ord_ids for tag in _NAMING)
            is_own = is_named and not self.is_of_later_order(message)
        (self._seqs.add if is_own else self._seqs.discard)((is_out, get(tags.MSG_SEQ_NUM)))
        return is_own or (not is_out, get(tags.REF_SEQ_NUM, "")) in self._seqs

    def is_of_later_order(self, message: views.LoggedMessage) -> bool:
        """A request comes before the answer that shows it."""
        if not self._reused_at or message.session != self.name or message.direction == "out":
            return False
        times = map(self._reused_at.get, map(_values(message).get, _NAMING))
        return any(at and at <= message.at for at in times)


def _values(message: views.LoggedMessage) -> dict[int, str]:
    return split(message.data, encoding="latin-1").values  # as `Relay` has them
