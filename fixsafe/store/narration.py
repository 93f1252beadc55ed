"""Journal entries as what people and programs read: an order's story, and the stream of events."""

from decimal import Decimal
from typing import NamedTuple

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import text
from fixsafe.orders.apply import apply
from fixsafe.orders.fills import Execution, Lot
from fixsafe.orders.model import EXACT, ZERO, ExecType, Status
from fixsafe.orders.reasons import Evidence
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.views import Event, Level, Step, Trade, inferred_fill, moment, view_summary
from fixsafe.store.records import (
    ClusterEntry,
    EventEntry,
    ForeignEntry,
    HaltEntry,
    OrderEntry,
    SessionEntry,
)
from fixsafe.store.snapshot import replay

_LEVELS: dict[int, Level] = {e.STEP: "step", e.RECOVERY: "recovery", e.ALERT: "alert"}


class Told(NamedTuple):
    order: OrderRecord  # after the entry
    steps: list[Step]
    trades: list[Trade]


def tell_entry(order: OrderRecord | None, position: int, entry: OrderEntry) -> Told:
    """Applies the entry to the order as it was before it, which is None at its first."""
    at, steps, trades = moment(entry.at), [], []
    was_in_doubt = order is not None and order.status is Status.IN_DOUBT
    was_inferred = inferred_fill(order) if order else None

    def apply_and_tell(order: OrderRecord, event: e.OrderEvent, now: Instant) -> None:
        if isinstance(event, e.Reported | e.Imported) and event.execution:
            trades.extend(_trades_of(order, event.execution))
        apply(order, event, now)
        if event.level != e.QUIET:
            ends_doubt = was_in_doubt and type(event) is e.Reported
            level = "recovery" if ends_doubt else _LEVELS[event.level]
            (code, line), evidence = text.tell(event, order), _evidence_of(event)
            steps.append(Step(at, level, line, str(code), evidence.position if evidence else None))

    order = replay(order, position, entry, apply_and_tell)
    return Told(
        order, steps, trades + _inferred_trades(was_inferred, inferred_fill(order), entry.at)
    )


def _evidence_of(event: object) -> Evidence | None:
    while event is not None and not getattr(event, "evidence", None):
        event = getattr(event, "why", None) or getattr(event, "state", None)
    return getattr(event, "evidence", None)


def _trades_of(order: OrderRecord, done: Execution) -> list[Trade]:
    """A correction is two trades: one takes the fill back, and one books it as it should be."""
    kind = {ExecType.BUST: "bust", ExecType.CORRECTION: "correction"}.get(done.exec_type, "fill")
    return [
        Trade(kind, done.exec_id, done.ref_exec_id, qty, price, moment(done.at))
        for qty, price in order.fills.moves(done)
    ]


def _inferred_trades(before: Lot | None, after: Lot | None, utc: float) -> list[Trade]:
    qty: Decimal = EXACT.subtract(after.qty if after else ZERO, before.qty if before else ZERO)
    if not qty:
        return []
    # What is taken back has the price at which it was booked. The price of a part is not known.
    price = (
        None if before and after and qty > 0 else (before or after or Lot(None, qty, None, 0)).price
    )
    return [Trade("inferred", None, None, qty, price, moment(utc))]


def order_event(entry: OrderEntry, told: Told) -> Event:
    return Event(
        entry.event,
        moment(entry.at),
        "order",
        entry.session,
        "; ".join(step.text for step in told.steps),
        alert=entry.level == e.ALERT,
        key=told.order.key,
        order=view_summary(told.order),
        trades=told.trades,
    )


def other_event(entry: EventEntry) -> Event:
    at = moment(entry.at)
    match entry:
        case SessionEntry():
            words, alert = entry.text, entry.alert
            return Event(entry.event, at, "session", entry.session, words, alert, state=entry.state)
        case ForeignEntry():
            whose = "this store has forgotten" if entry.is_forgotten else "fixsafe did not send"
            words = f"an order that {whose} is {text.describe_foreign(entry.report)}"
            return Event(entry.event, at, "foreign", entry.session, words, alert=False)
        case ClusterEntry():
            return Event(entry.event, at, "cluster", None, entry.text, entry.alert)
        case HaltEntry(halt=halt):
            words = f"halted: {halt.reason}" if halt else "resumed"
            return Event(entry.event, at, "halt", None, words, bool(halt), halted=bool(halt))
