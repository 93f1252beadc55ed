"""Which journal entries are alerts or all-clears, and where the latest of them are."""

from msgspec import Struct

from fixsafe.orders import events as e
from fixsafe.orders.model import FINAL
from fixsafe.orders.reasons import Code
from fixsafe.orders.views import Topic
from fixsafe.store.records import (
    AlertEntry,
    ClusterEntry,
    EventEntry,
    FiringEntry,
    ForeignEntry,
    HaltEntry,
    OrderEntry,
    SessionEntry,
)

QUOTED_MAX = 20  # in one delivery: so many about orders, and as many about the rest
_REVISIONS = {Code.FILLS_REVISED, Code.LEG_REVISED, Code.COPY_REVISES_UNKNOWN}
_FEES = {Code.FEE_DIFFERS, Code.FEE_CURRENCY, Code.FEE_UNCLEAR, Code.FEE_WITHOUT_FILL}

Places = tuple[tuple[int, int], ...]  # for each, the `count` with it, and its position


class LatestAlerts(Struct, frozen=True, array_like=True):
    """With all-clears. Orders are kept apart, so that their storm hides no stopped session."""

    count: int = 0  # ever
    orders: Places = ()
    others: Places = ()

    def plus(self, position: int, is_of_order: bool) -> "LatestAlerts":
        count = self.count + 1
        places = (*(self.orders if is_of_order else self.others), (count, position))[-QUOTED_MAX:]
        if is_of_order:
            return LatestAlerts(count, places, self.others)
        return LatestAlerts(count, self.orders, places)


def topic_of(entry: OrderEntry | EventEntry) -> tuple[Topic | None, bool]:
    """No topic, unless it is an alert or an all-clear; and whether it is the all-clear."""
    match entry:
        case AlertEntry():
            return entry.topic, entry.over
        case HaltEntry():
            return "halt", entry.halt is None
        case OrderEntry(level=e.ALERT):
            return _topic_of_order(entry), False
        case SessionEntry(alert=True):
            return entry.topic, False
        case ForeignEntry(alert=True):
            return "foreign", False
        case ClusterEntry(alert=True):
            return "cluster", False
        case FiringEntry():
            return "deadman", False
    return None, False


def _topic_of_order(entry: OrderEntry) -> Topic:
    codes = {event.why.code for event in entry.events if type(event) is e.Noted}
    if entry.is_in_doubt:
        return "doubt"
    if codes & (_REVISIONS | _FEES):
        return "fills"
    return "cancel" if Code.CANCELS_FAIL in codes and entry.status not in FINAL else "order"
