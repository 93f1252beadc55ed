"""Journal entries as what people and programs read: an order's story, and the stream of events."""

from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.messages import fix_message
from fixsafe.orders import events as e
from fixsafe.orders import text
from fixsafe.orders.apply import apply
from fixsafe.orders.booked import add_fees
from fixsafe.orders.fills import Execution, Lot, fuller
from fixsafe.orders.model import EXACT, ZERO, ExecType, Status
from fixsafe.orders.reasons import Evidence
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.views import (
    Adjustment,
    Event,
    ForeignReport,
    Level,
    Reload,
    Step,
    Trade,
    inferred_fill,
    moment,
    view_summary,
    view_trade,
)
from fixsafe.store.alerting import topic_of
from fixsafe.store.records import (
    AdjustmentEntry,
    AlertEntry,
    ClusterEntry,
    EventEntry,
    FiringEntry,
    ForeignEntry,
    HaltEntry,
    OrderEntry,
    ReceivedEntry,
    ReloadEntry,
    SessionEntry,
)
from fixsafe.store.snapshot import replay

_CHANGES_TOLD_MAX = 20
_KINDS = {ExecType.TRADE: "fill", ExecType.BUST: "bust", ExecType.CORRECTION: "correction"}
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
        elif isinstance(event, e.FillRestated) and event.level:
            was = order.fills.lots[event.place]
            lots = was._replace(qty=was.qty.copy_negate()), event.lot
            trades.extend(view_trade("correction", lot, was.exec_id) for lot in lots if lot.qty)
        apply(order, event, now)
        if event.level != e.QUIET:
            ends_doubt = was_in_doubt and type(event) is e.Reported
            level = "recovery" if ends_doubt else _LEVELS[event.level]
            (code, line), evidence = text.tell(event, order), _evidence_of(event)
            if who := getattr(event, "who", None):
                line = f"{line} (by {who})"
            position = evidence.position if evidence else None
            steps.append(Step(at, level, line, str(code), position, who))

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
    kind = _KINDS.get(done.exec_type, "fill")
    place = order.fills.place_of(done)
    before = None if place is None else order.fills.lots[place].details
    after = fuller(done.details, before)
    lots = (
        Lot(done.exec_id, qty, price, done.at, before if qty < 0 else after)
        for qty, price in order.fills.moves(done)
    )
    return [view_trade(kind, lot, done.ref_exec_id) for lot in lots]


def _inferred_trades(before: Lot | None, after: Lot | None, utc: float) -> list[Trade]:
    qty: Decimal = EXACT.subtract(after.qty if after else ZERO, before.qty if before else ZERO)
    fees = add_fees(after.fees if after else (), before.fees if before else (), -1)
    if not (qty or fees):
        return []
    # What is taken back has the price at which it was booked. The price of a part is not known.
    price = (
        None if before and after and qty > 0 else (before or after or Lot(None, qty, None, 0)).price
    )
    return [replace(view_trade("inferred", Lot(None, qty, price, utc)), fees=fees or None)]


def order_event(entry: OrderEntry, told: Told) -> Event:
    event = Event(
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
    return _with_topic(event, entry) if event.alert else event


def order_alert(entry: AlertEntry, order: OrderRecord) -> Event:
    summary = view_summary(order)
    return replace(other_event(entry), type="order", key=order.key, order=summary, trades=[])


def other_event(entry: EventEntry) -> Event:
    event = _with_topic(_plain_event(entry), entry)
    return replace(event, who=who) if (who := getattr(entry, "who", None)) else event


def _with_topic(event: Event, entry: OrderEntry | EventEntry) -> Event:
    topic, is_over = topic_of(entry)
    return replace(event, topic=topic, over=is_over) if topic else event


def _plain_event(entry: EventEntry) -> Event:
    at = moment(entry.at)
    match entry:
        case AlertEntry(topic="reload"):
            return Event(entry.event, at, "reload", None, entry.text, True)
        case AlertEntry(session=name, text=words, over=is_over):
            kind: Literal["session", "cluster"] = "session" if name else "cluster"
            return Event(entry.event, at, kind, name, words, not is_over, state=entry.state)
        case SessionEntry():
            words, alert = entry.text, entry.alert
            return Event(entry.event, at, "session", entry.session, words, alert, state=entry.state)
        case ForeignEntry():
            whose = "this store has forgotten" if entry.is_forgotten else "fixsafe did not send"
            words = f"an order that {whose} is {text.describe_foreign(entry.report)}"
            if entry.alert and not entry.is_forgotten:
                qty, price = entry.report.last_qty, entry.report.last_price
                words += f", with {qty:f} at {price:f}" if qty and price else ""
                words += (
                    ". No position counts its fills; use `fixsafe order adopt` while it works, "
                    "or else `fixsafe positions adjust`"
                )
            if source := entry.report.evidence.source:
                words += f". This is from the drop copy {source}; the session may report it too"
            report = _view_foreign(entry)
            return Event(
                entry.event, at, "foreign", entry.session, words, entry.alert, report=report
            )
        case AdjustmentEntry():
            done = view_adjustment(entry)
            words = f"{done.symbol} was adjusted by {done.qty:+f} to {done.net_qty:f}: {done.note}"
            return Event(entry.event, at, "adjustment", done.session, words, False, adjustment=done)
        case ReceivedEntry():
            message = fix_message(entry.fields)
            words = f"the venue sent 35={message.message_type.decode()}"
            words += f", which rejects the message {entry.key}" if entry.key else ""
            return Event(
                entry.event, at, "message", entry.session, words, False, entry.key, message=message
            )
        case ClusterEntry():
            return Event(entry.event, at, "cluster", None, entry.text, entry.alert)
        case HaltEntry(halt=halt):
            words = f"halted: {halt.reason}" if halt else "resumed"
            return Event(
                entry.event, at, "halt", entry.session, words, bool(halt), halted=bool(halt)
            )
        case FiringEntry(firing=one):
            words = (
                f"the dead-man timer of {one.label} got no call for {one.seconds:g} s; "
                f"cancels asked for: {one.canceling}"
            )
            return Event(entry.event, at, "deadman", one.session, words, True, label=one.label)
        case ReloadEntry(who=who, reload=done):
            words = tell_reload(done, who)
            return Event(entry.event, at, "reload", None, words, False, reload=done)


def tell_reload(done: Reload, who: str | None) -> str:
    told = [f"{key} from {a or 'unset'} to {b or 'unset'}" for key, (a, b) in done.changed.items()]
    if (more := len(told) - _CHANGES_TOLD_MAX) > 0:
        told[_CHANGES_TOLD_MAX:] = [f"and {more:,} more"]
    words = f"reloaded{f' by {who}' if who else ''}: {'; '.join(told) or 'nothing changed'}"
    restart = ", ".join(done.needs_restart)
    return f"{words}. Not applied, until a restart: {restart}" if restart else words


def _view_foreign(entry: ForeignEntry) -> ForeignReport:
    one, trade = entry.report, None
    if one.last_qty and (kind := _KINDS.get(one.exec_type)):
        qty = one.last_qty.copy_negate() if kind == "bust" else one.last_qty
        lot = Lot(one.exec_id, qty, one.last_price, one.at or entry.at, one.details)
        trade = view_trade(kind, lot, one.ref_exec_id)
    terms = one.symbol, one.side, one.qty, one.price, one.account
    totals = one.ord_status.value, one.cum_qty, one.avg_price
    return ForeignReport(one.cl_ord_id, one.order_id, *terms, *totals, trade, entry.is_forgotten)


def view_adjustment(entry: AdjustmentEntry, created: bool = False) -> Adjustment:
    held, params = entry.move.holding, entry.params
    what = held.session, held.account, held.symbol, held.instrument, held.suffix
    change = entry.move.qty, entry.net, params.price, params.note
    return Adjustment(entry.key, moment(entry.at), *what, *change, created, params.label)
