"""Reads a store of format 1, and writes it as a new store. No other code knows that format.

Format 1 saved an order whole at each change, with sentences for its story. Each such entry becomes
an `Imported` event and notes, under the same event number.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TypeGuard

import lmdb
from msgspec import Struct, msgpack

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import state as s
from fixsafe.orders.activity import Traded
from fixsafe.orders.booked import Booked
from fixsafe.orders.fills import Execution, Totals
from fixsafe.orders.manager import Halt, ManagerState
from fixsafe.orders.model import (
    EXACT,
    ZERO,
    Amendment,
    Defaults,
    ExecType,
    ExecutionReport,
    OrderParams,
    Resolution,
    Status,
)
from fixsafe.orders.positions import Move, move_between
from fixsafe.orders.reasons import Code, Evidence, Reason, because
from fixsafe.orders.views import SessionState
from fixsafe.session import SeqNums
from fixsafe.session.seqnums import Sequence
from fixsafe.session.times import DAY
from fixsafe.store import records as new
from fixsafe.store.index import build_store
from fixsafe.store.narration import other_event
from fixsafe.store.tables import SIGNS, Damaged, begin_reading, open_env, verified

_LEVELS = {"step": e.STEP, "recovery": e.RECOVERY, "alert": e.ALERT}
_NEXT_STEP = ". Check with the venue, then run `fixsafe order resolve "
_PENDING_NEW = "the venue has the order, but has not yet accepted it"
_ALERT_SECONDS = 86_400  # format 1 has no dismissals, so an alert counts as seen after this long


class _Old(Struct, array_like=True, gc=False):
    pass


class _OldAttempt(_Old):
    at: Instant
    ticket: tuple[int, int] | None
    doubt: str | None
    proof: str | None
    outcome: Literal["absent", "refused"] | None
    refusal: str | None


class _OldRequest(_Old):
    index: int
    kind: s.RequestKind
    asked: Instant
    attempts: tuple[_OldAttempt, ...]
    terms: OrderParams | None
    change: Amendment | None
    cl_ord_id: str | None
    orig_cl_ord_id: str | None
    outcome: s.Outcome | None
    reason: str | None
    presumed: bool
    blind: bool
    rank: int
    in_place: bool


class _OldOrder(_Old):
    number: int
    key: str
    session: str
    terms: OrderParams
    created_at: float
    cl_ord_id: str | None
    order_id: str | None
    known: bool
    end: Status | None
    remark: str | None
    lost: str | None
    cancel_stands: bool
    resolution: Resolution | None
    status: Status
    pending: str | None
    reason: str | None
    filled_qty: Decimal
    avg_price: Decimal | None
    lapsed: bool


class _OldChange(_Old):
    order: _OldOrder
    totals: Totals
    notes: list[tuple[str, str]]
    requests: list[_OldRequest]
    executions: list[Execution | None]
    moved: Decimal


class _OldSession(_Old):
    identity: str
    numbers: SeqNums
    stopped: str | None
    reset_next: bool
    evidence_epoch: int
    answered_to: int
    proofs: list[Any]
    stop_outlasts_reset: bool
    logged_out: bool
    host: str
    numbered_at: float | None
    heard_epoch: int
    heard_to: float | None
    missed_until: float | None


class _OldEntry(_Old):
    at: float


class _OldMessage(_OldEntry, tag=0):
    session: str
    direction: new.Direction
    data: bytes


class _OldOrderEntry(_OldEntry, tag=1):
    event: int
    previous: int
    change: _OldChange


class _OldSessionEntry(_OldEntry, tag=2):
    event: int
    session: str
    state: SessionState
    text: str
    alert: bool


class _OldForeign(_OldEntry, tag=3):
    event: int
    session: str
    report: dict[str, Any]


class _OldTurn(_OldEntry, tag=4):
    monotonic: float
    uptime: float
    last_id: int
    sessions: dict[str, _OldSession]
    halt: Halt | None


class _OldHalt(_OldEntry, tag=5):
    event: int
    halt: Halt | None


_Any = _OldMessage | _OldOrderEntry | _OldSessionEntry | _OldForeign | _OldTurn | _OldHalt


def migrate(source: Path, target: Path) -> None:
    """Only reads the store in `source`."""
    with closing(open_env(source, writable=False)) as env:
        try:
            build_store(target, _Converter().convert(_read(env)))
        except SIGNS as sign:
            raise Damaged(sign) from None


def _read(env: lmdb.Environment) -> Iterator[tuple[_Any, bool]]:
    """Each entry, and whether it is of the archived part, which has gaps."""
    decode, last, entry = msgpack.Decoder(_Any).decode, 0, None
    tables = [env.open_db(name, create=False) for name in (b"kept", b"journal")]
    with begin_reading(env) as txn:
        for table, is_archived in zip(tables, (True, False), strict=True):
            for key, value in txn.cursor(table):
                if (position := int.from_bytes(key)) != last + 1 and not is_archived:
                    raise Damaged(f"journal entry {last + 1} is missing")
                last, entry = position, decode(verified(position, value))
                yield entry, is_archived
    if entry and not isinstance(entry, _OldTurn):
        raise Damaged(f"the journal breaks off after entry {last}")


class _Converter:
    def __init__(self) -> None:
        self._position = self._alert_count = 0
        self._monotonic = 0.0
        self._halt: Halt | None = None
        self._saved_at = [0]  # by order number
        self._booked: dict[int, Booked] = {}  # by order number
        self._sessions: dict[str, _OldSession] = {}
        self._endpoints: dict[int, dict[Instant, int]] = {}  # of the attempts of unfinished orders
        self._doubts: dict[int, set[int]] = {}  # their requests that are in doubt
        self._working: dict[str, dict[int, float]] = {}  # by session: when each last changed
        self._alerts: deque[new.DismissalEntry] = deque()  # each with the time at which it is due

    def convert(
        self, entries: Iterator[tuple[_Any, bool]]
    ) -> Iterator[tuple[int, new.Entry, bool]]:
        turn: list[_Any] = []
        for entry, is_archived in entries:
            turn.append(entry)
            if isinstance(entry, _OldTurn) or is_archived:
                yield from ((*item, is_archived) for item in self._convert_turn(turn))
                turn = []

    def _convert_turn(self, turn: list[_Any]) -> Iterator[tuple[int, new.Entry]]:
        if isinstance(end := turn[-1], _OldTurn):
            self._monotonic, self._sessions = end.monotonic, self._sessions | end.sessions
        log, before = new.MessageLog(self._position), self._position
        for old in turn:
            if isinstance(old, _OldMessage):
                log.add(old.session, old.direction, old.data, old.at)
        for run in log.entries:
            self._position += len(run.data)
            yield self._position, run
        for old in turn:
            for entry in self._entries_for(old, before):
                self._position += 1
                yield self._position, entry
                if _is_alert(entry):
                    self._alert_count += 1
                    due = entry.at + _ALERT_SECONDS
                    self._alerts.append(new.DismissalEntry(due, entry.event, self._alert_count))

    def _entries_for(self, old: _Any, before: int) -> Iterator[new.Entry]:
        match old:
            case _OldOrderEntry():
                yield self._order_entry(old, self._position - before)
            case _OldSessionEntry():
                yield new.SessionEntry(
                    old.at, old.event, old.session, old.state, old.text, old.alert
                )
            case _OldForeign():
                yield new.ForeignEntry(old.at, old.event, old.session, _report(old.report))
            case _OldHalt():
                yield new.HaltEntry(old.at, old.event, old.halt)
            case _OldTurn():
                while self._alerts and self._alerts[0].at <= old.at:
                    yield self._alerts.popleft()
                if old.halt != self._halt:
                    self._halt = halt = old.halt
                    is_restored = bool(halt and halt.reason.startswith("the store was restored"))
                    yield new.ManagerEntry(old.at, ManagerState(halt, is_restored, old.last_id))
                records = {name: self._record(name, one) for name, one in old.sessions.items()}
                yield new.TurnEntry(old.at, old.monotonic, 0, old.uptime, old.last_id, records)

    def _record(self, name: str, old: _OldSession) -> new.SessionRecord:
        """Where a working order has not been confirmed since a gap, the next logon finds a gap."""
        oldest = next(iter(self._working.get(name, {}).values()), None)
        has_gap = oldest is not None and old.missed_until is not None and old.missed_until >= oldest
        sequence = Sequence(old.numbers, old.reset_next, old.numbered_at, old.evidence_epoch)
        sequence.answered_to, sequence.left_cleanly_at = old.answered_to, old.heard_to
        sequence.unbroken_epoch = -2 if has_gap else old.heard_epoch
        flags = old.stop_outlasts_reset, old.logged_out
        return new.SessionRecord(
            old.identity, old.host.rpartition(":")[0], sequence, old.stopped, *flags
        )

    def _order_entry(self, old: _OldOrderEntry, place: int) -> new.OrderEntry:
        change, order, number = old.change, old.change.order, old.change.order.number
        params, notes, events = order.terms, change.notes, list[e.OrderEvent]()
        if not old.previous:
            self._saved_at.append(0)
            added = params.type, params.tif, params.max_age, params.account, params.tags
            first, notes = change.requests[0], notes[1:]  # the first note is "stored"
            events.append(
                e.Placed(
                    order.key, first.terms or params, Defaults(order.session, *added), first.asked
                )
            )
        if number >= len(self._saved_at):
            raise Damaged(f"the first entry of order {order.key} is missing")
        requests = tuple(self._request(order, request) for request in change.requests)
        is_live, doubts = not order.end or bool(order.pending), self._doubts.get(number)
        is_in_doubt = order.status is Status.IN_DOUBT or (is_live and bool(doubts))
        known = order.cl_ord_id, order.order_id, order.known, _cancel(order), order.resolution
        for execution in change.executions or [None]:
            state = _state(order, self._monotonic)
            events.append(
                e.Imported(
                    state, params, *known, requests, execution, change.totals, int(is_in_doubt)
                )
            )
        events += [e.Noted(_LEVELS[level], _text(line)) for level, line in notes]

        working = self._working.setdefault(order.session, {})
        working.pop(number, None)
        if not is_live:
            self._endpoints.pop(number, None)
            self._doubts.pop(number, None)
        elif order.known:
            working[number] = self._monotonic
        previous, self._saved_at[number] = self._saved_at[number], self._position + 1
        return new.OrderEntry(
            old.at,
            self._monotonic,
            old.event,
            number,
            order.session,
            previous,
            place,
            max(event.level for event in events),
            order.status,
            is_live,
            is_in_doubt,
            events,
            self._move(order, old.at),
        )

    def _move(self, order: _OldOrder, at: float) -> Move | None:
        qty, price = order.filled_qty, order.avg_price
        after = Booked(qty, ZERO, qty) if price is None else Booked(qty, EXACT.multiply(qty, price))
        before, self._booked[order.number] = self._booked.get(order.number, Booked()), after
        if after == before:
            return None
        value = EXACT.subtract(after.value.copy_abs(), before.value.copy_abs())
        turnover = max(value, ZERO), max(EXACT.subtract(after.unpriced, before.unpriced), ZERO)
        last_fill = (at, price) if qty and price else None
        traded = Traded(int(at // DAY * DAY), turnover, order.number, last_fill)
        return move_between(before, after, order.terms, order.session, traded)

    def _request(self, order: _OldOrder, old: _OldRequest) -> e.ImportedRequest:
        session = self._sessions.get(order.session)
        endpoint = s.endpoint_of(session.host or session.identity) if session else 0
        endpoints, attempts, doubt = self._endpoints.setdefault(order.number, {}), [], ""
        for one in old.attempts:
            state: s.AttemptState = s.Awaited()
            if one.outcome:
                why = _text(one.refusal or "it was shown absent")
                state = s.Absent(why) if one.outcome == "absent" else s.Rejected(why)
            elif one.doubt:
                state, doubt = s.InDoubt(_text(one.doubt), self._monotonic, None), one.doubt
            envelope = s.Envelope(endpoints.setdefault(one.at, endpoint), *(one.ticket or ()))
            attempts.append((one.at, envelope, 0, state))
        doubts = self._doubts.setdefault(order.number, set())
        is_in_doubt = doubt and old.outcome is None and old.kind != "cancel"
        (doubts.add if is_in_doubt else doubts.discard)(old.index)
        reason = old.reason and old.reason.partition(_NEXT_STEP)[0].removeprefix(f"{doubt}; ")
        names = old.cl_ord_id, old.orig_cl_ord_id, old.rank, old.in_place
        fate = old.presumed, old.outcome, _text(reason) if reason else None
        return e.ImportedRequest(
            old.index, old.kind, old.asked, old.terms, old.change, *names, tuple(attempts), *fate
        )


def _is_alert(entry: new.Entry) -> TypeGuard[new.OrderEntry | new.EventEntry]:
    if isinstance(entry, new.OrderEntry):
        return entry.level == e.ALERT
    return isinstance(entry, new.EventEntry) and other_event(entry).alert


def _text(words: str) -> Reason:
    return because(Code.TEXT, words)


def _state(order: _OldOrder, monotonic: float) -> s.OrderState:
    if order.end and order.status is order.end:
        why = _text(order.remark) if order.remark else None
        if order.resolution:
            return s.Final(order.end, why, "person")
        is_own = order.lapsed or order.end is Status.NOT_PLACED or order.cl_ord_id is None
        return s.Final(order.end, why, "fixsafe" if is_own else "venue")
    if order.lost:
        lost = _text(order.lost.partition(_NEXT_STEP)[0])
        return s.Unconfirmed(lost, monotonic, True, doubt=lost)
    if order.known:
        return s.Working(order.remark == _PENDING_NEW)
    is_queued = order.cl_ord_id is None and order.status is Status.QUEUED
    return s.Queued() if is_queued else s.Unacknowledged()


def _cancel(order: _OldOrder) -> s.CancelStands | s.CancelFailed | None:
    if order.cancel_stands:
        return s.CancelStands(is_blind=True)
    if order.remark and order.remark != _PENDING_NEW and not order.end:
        return s.CancelFailed(_text(order.remark), may_resume=False)
    return None


def _report(old: dict[str, Any]) -> ExecutionReport:
    kind = old.pop("kind")
    old["exec_type"] = ExecType.REJECTED if kind == "refusal" else kind
    old["ord_status"], old["poss_resend"] = old.pop("state"), old.pop("repeat", False)
    old["evidence"] = Evidence(0, old["evidence"])
    return msgpack.decode(msgpack.encode(old), type=ExecutionReport)
