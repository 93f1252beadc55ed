"""Positions that a person sets: opening holdings, a trade by phone, a split, an expiry."""

from collections.abc import Mapping
from decimal import Decimal
from functools import reduce

from msgspec.structs import replace

from fixsafe.config.settings import Config
from fixsafe.errors import InvalidRequest, KeyConflict
from fixsafe.instant import Instant
from fixsafe.orders import validation
from fixsafe.orders.manager import OrderManager
from fixsafe.orders.model import EXACT, ZERO, AdjustmentParams, OrderParams
from fixsafe.orders.positions import Move, move_of
from fixsafe.orders.risk import Holding, holding_of
from fixsafe.orders.views import Adjustment
from fixsafe.store.narration import view_adjustment
from fixsafe.store.records import AdjustmentEntry, OtherEntry
from fixsafe.store.snapshot import Snapshot
from fixsafe.wire import tags

BATCH_MAX = 10_000

Checked = tuple[str, AdjustmentParams, Holding]


def check_items(config: Config, items: object) -> list[Checked]:
    """Each item has its `key`. One that is wrong refuses them all."""
    if not isinstance(items, list) or len(items) > BATCH_MAX:
        raise InvalidRequest(f"give a list of up to {BATCH_MAX:,} adjustments")
    checked = []
    for number, item in enumerate(items, 1):
        try:
            if not isinstance(item, Mapping):
                raise InvalidRequest("each adjustment is an object with its key")
            fields = dict(item)
            checked.append(check(config, fields.pop("key", None), fields))
        except InvalidRequest as error:
            raise InvalidRequest(f"adjustment {number}: {error}") from None
    return checked


def check(config: Config, key: object, fields: object) -> Checked:
    params = validation.parse_adjustment(fields)
    session = config.session_for_orders(params.session)
    account = params.account or getattr(session.settings, "account", None)
    suffix = ((tags.SYMBOL_SFX, params.suffix),) if params.suffix else ()
    order = OrderParams(params.symbol, "buy", ZERO, account=account, instrument=params.instrument)
    return validation.check_key(key), params, holding_of(replace(order, tags=suffix), session.name)


def adjust(
    items: list[Checked],
    manager: OrderManager,
    store: Snapshot,
    notes: list[OtherEntry],
    now: Instant,
) -> list[Adjustment]:
    """All or nothing. `notes` are the turn's entries so far, and get the new ones."""
    known = {one.key: one for one in notes if isinstance(one, AdjustmentEntry)}
    moved: dict[Holding, Decimal] = {}  # in this turn
    for move in (*_fills_of_turn(manager), *(one.move for one in known.values())):
        moved[move.holding] = EXACT.add(moved.get(move.holding, ZERO), move.qty)
    new, answers = [], []
    for key, params, holding in items:
        entry = known.get(key) or store.adjustment(key)
        if entry and entry.params != params:
            raise KeyConflict(f"key {key} names an adjustment with other fields; use a new key")
        if is_new := entry is None:
            account = manager.accounts.get(holding.session)
            names = account.names if account else {holding.session}
            held = [replace(holding, session=name) for name in names]
            parts = (EXACT.add(store.balance(one).net, moved.get(one, ZERO)) for one in held)
            move, net = _move(params, holding, reduce(EXACT.add, parts))
            moved[holding] = EXACT.add(moved.get(holding, ZERO), move.qty)
            entry = known[key] = AdjustmentEntry(now.utc, 0, key, params, move, net)
            new.append(entry)
        assert entry
        answers.append(view_adjustment(entry, is_new))
    for entry in new:
        account = manager.accounts.get(entry.move.holding.session)
        if account and account.risk:
            account.risk.hold(entry.move.holding, entry.move.qty)
    notes += new
    return answers


def _fills_of_turn(manager: OrderManager) -> list[Move]:
    return [
        move_of(change.order, change.booked_before)
        for account in manager.each_account
        for change in account.changes.values()
        if change.order.booked is not change.booked_before
    ]


def _move(params: AdjustmentParams, holding: Holding, before: Decimal) -> tuple[Move, Decimal]:
    """Also the position after it."""
    net = EXACT.add(before, params.qty or ZERO) if params.set is None else params.set
    qty = EXACT.subtract(net, before)
    is_set = params.set is not None
    if params.price is None:
        return Move(holding, qty, qty > 0, unpriced=qty.copy_abs(), is_set=is_set), net
    value = EXACT.multiply((net if is_set else qty).copy_abs(), params.price)
    return Move(holding, qty, qty > 0, value, is_set=is_set, sets_cost=is_set), net
