"""Reading for people: newest first, and a short slice at a time, so that turns can run between."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from fixsafe.orders import views
from fixsafe.orders.order import Order, OrderRecord, Status
from fixsafe.store.entries import MessageEntry, OrderEntry, TurnEntry
from fixsafe.store.reader import Reader
from fixsafe.store.snapshot import Snapshot
from fixsafe.store.threads import Thread

SLICE = 100
_CHANGES_AT_EACH_END = 50
_TURN_ENTRIES_MAX = 100_000


@dataclass(frozen=True)
class Search:
    text: str  # part of a key, symbol, ClOrdID or OrderID, in any case
    shelves: Collection[str]  # any, if empty

    def among(self, store: Snapshot, numbers: Collection[int]) -> Iterator[OrderRecord]:
        text = self.text.lower()
        for number in numbers:
            head = store.head(number)
            if self.shelves and head.shelf not in self.shelves:
                continue
            order = _change_at(store, head.position).change.order
            names = f"{order.key}\0{order.terms.symbol}\0{order.cl_ord_id or ''}"
            if text in f"{names}\0{order.order_id or ''}".lower():
                yield order

    def by_name(self, store: Snapshot) -> list[OrderRecord]:
        """What the indexes know by exactly this text, earlier ClOrdIDs included."""
        numbers = [store.number_of_key(self.text), store.number_of_cl_ord_id(self.text)]
        numbers += store.numbers_of_order_id(self.text)
        return list(Search("", self.shelves).among(store, dict.fromkeys(filter(None, numbers))))


def in_doubt_since(reader: Reader, order: Order) -> float:
    with reader.snapshot() as store:
        entry = _change_at(store, order.saved_at)
        while entry.previous:
            earlier = _change_at(store, entry.previous)
            if earlier.change.order.status is not Status.IN_DOUBT:
                break
            entry = earlier
    return entry.at


def recent_notes(reader: Reader, order: Order, count: int) -> list[views.Step]:
    """The end of its story."""
    steps: list[views.Step] = []
    position = order.saved_at
    with reader.snapshot() as store:
        while position and len(steps) < count:
            entry = _change_at(store, position)
            at, position = views.moment(entry.at), entry.previous
            steps[:0] = [views.Step(at, note.level, note.text) for note in entry.change.notes]
    return steps[-count:]


def message_slices(reader: Reader, order: Order) -> Iterator[list[views.LoggedMessage]]:
    """The order's messages in the turns that changed it; of a long life, the first and last."""
    with reader.snapshot() as store:
        positions = [position for position, _ in store.trace(order.number)]
        if len(positions) > 2 * _CHANGES_AT_EACH_END:
            positions = positions[:_CHANGES_AT_EACH_END] + positions[-_CHANGES_AT_EACH_END:]
        thread = Thread([_change_at(store, position).change for position in positions])
    for position in positions:
        for after in range(position, position + _TURN_ENTRIES_MAX, SLICE):
            found, is_over = [], True
            for at, entry in reader.entries(after, after + SLICE):
                if is_over := isinstance(entry, TurnEntry):
                    break
                if not isinstance(entry, MessageEntry) or entry.session != order.session:
                    continue
                if thread.holds(entry):
                    when, way = views.moment(entry.at), entry.direction
                    found.append(views.LoggedMessage(at, when, entry.session, way, entry.data))
            yield found
            if is_over:
                break


def _change_at(store: Snapshot, position: int) -> OrderEntry:
    entry = store.entry(position)
    assert isinstance(entry, OrderEntry)
    return entry
