"""Picks one order's messages out of its session's."""

from fixsafe.orders.change import SavedChange
from fixsafe.store.entries import MessageEntry, rest_id
from fixsafe.wire import tags
from fixsafe.wire.message import split

_NAMING_TAGS = (tags.CL_ORD_ID, tags.ORIG_CL_ORD_ID, tags.BUSINESS_REJECT_REF_ID)


class Thread:
    def __init__(self, changes: list[SavedChange]) -> None:
        self._cl_ord_ids = {sent.cl_ord_id for change in changes for sent in change.requests}
        self._order_ids = {change.order.order_id for change in changes}
        self._cl_ord_ids.discard(None)
        self._order_ids.discard(None)
        self._numbers: set[str | None] = set()  # of its outbound messages, which a Reject names

    def holds(self, entry: MessageEntry) -> bool:
        """Call with each of the session's messages, in order."""
        if about := rest_id(entry.data):
            return about in self._cl_ord_ids
        get = split(entry.data).values.get
        named = any(get(tag) in self._cl_ord_ids for tag in _NAMING_TAGS)
        if entry.direction == "out":
            # After a reset, another message has the same number.
            (self._numbers.add if named else self._numbers.discard)(get(tags.MSG_SEQ_NUM))
            return named
        by_order_id = get(tags.CL_ORD_ID) is None and get(tags.ORDER_ID) in self._order_ids
        return named or by_order_id or get(tags.REF_SEQ_NUM, "") in self._numbers
