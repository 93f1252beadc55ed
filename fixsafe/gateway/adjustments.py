"""Positions that a person sets: opening holdings, a trade by phone, a split, an expiry."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import asdict, replace

from fixsafe.config.settings import Config
from fixsafe.errors import InvalidRequest, KeyConflict
from fixsafe.instant import Instant
from fixsafe.orders import validation
from fixsafe.orders.holding import Holding, family_of, holding_of
from fixsafe.orders.manager import OrderManager
from fixsafe.orders.model import EXACT, ZERO, AdjustmentParams, OrderParams, differences
from fixsafe.orders.positions import Move, PositionRecord, Positions
from fixsafe.orders.views import Adjustment
from fixsafe.store.narration import view_adjustment
from fixsafe.store.records import AdjustmentEntry, OtherEntry
from fixsafe.store.snapshot import Snapshot
from fixsafe.wire import tags

BATCH_MAX = 10_000


class Checked(NamedTuple):
    key: str
    params: AdjustmentParams
    move: Move  # without its amounts, which depend on the position
    configured: Collection[str]  # the sessions' names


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
    default = getattr(session.settings, "account", None)
    account = params.account or default
    suffix = ((tags.SYMBOL_SFX, params.suffix),) if params.suffix else ()
    order = OrderParams(params.symbol, "buy", ZERO, account=account, instrument=params.instrument)
    holding = holding_of(replace(order, tags=suffix), session.name)
    is_default = account == default if default else params.is_default_account
    move = Move(holding, ZERO, True, is_adjustment=True, is_default_account=is_default)
    move = replace(move, label=params.label)
    return Checked(validation.check_key(key), params, move, config.sessions)


def adjust(
    items: list[Checked],
    manager: OrderManager,
    store: Snapshot,
    notes: list[OtherEntry],
    now: Instant,
) -> list[Adjustment]:
    """All or nothing. `notes` are the turn's entries so far, and get the new ones."""
    known = {one.key: one for one in notes if isinstance(one, AdjustmentEntry)}
    moves = [move for account in manager.each_account for move in account.fills_of_turn(now)]
    moves += (one.move for one in known.values())
    held = _positions_after(moves, items, manager, store)
    new, answers, set_as = [], [], dict[tuple[str, int, str | None], Holding]()
    for key, params, given, _ in items:
        entry = known.get(key) or store.adjustment(key)
        if entry and entry.params != params:
            differing = ", ".join(differences(entry.params, params))
            raise KeyConflict(
                f"key {key} names an adjustment that differs in {differing}; use a new key"
            )
        if is_new := entry is None:
            holding, positions = given.holding, held[given.holding.session]
            place = _place_of(given, positions)
            target = holding.session, place, params.label
            if params.set is not None and set_as.setdefault(target, holding) != holding:
                raise InvalidRequest(
                    f"{holding.symbol} is listed twice, in ways that fit one position; list it "
                    "once, or give both the fields that tell them apart"
                )
            move = _with_amounts(given, params, positions.records[place])
            net = positions.add(move, now.utc).part(params.label).net
            entry = known[key] = AdjustmentEntry(now.utc, 0, key, params, move, net)
            new.append(entry)
        assert entry
        answers.append(view_adjustment(entry, is_new))
    for account in manager.each_account:
        account.adjusted(
            [one.move for one in new if one.move.holding.session in account.names], now
        )
    notes += new
    return answers


def _positions_after(
    moves: list[Move], items: list[Checked], manager: OrderManager, store: Snapshot
) -> dict[str, Positions]:
    """By session, a copy of those that the items may mean."""
    families, held = {family_of(one.move.holding) for one in items}, {}
    for name, configured in {one.move.holding.session: one.configured for one in items}.items():
        account = manager.accounts.get(name)
        names = frozenset({name, *(account.names if account else ())})
        names |= _former_names(name, configured, store)
        held[name] = store.positions.of_session(name, names, families)
        for move in (one for one in moves if one.holding.session in names):
            held[name].add(replace(move, holding=replace(move.holding, session=name)), 0)
    return held


def _former_names(name: str, configured: Collection[str], store: Snapshot) -> set[str]:
    """While the gateway is down, no account knows them."""
    venues = {
        one: (record.identity, record.host) for one, record in store.session_records().items()
    }
    return {one for one in venues if one not in configured and venues[one] == venues.get(name)}


def _place_of(given: Move, positions: Positions) -> int:
    if len(fitting := positions.fitting(given)) > 1:
        listed = "; ".join(_describe(positions.records[one].holding) for one in fitting[:10])
        raise InvalidRequest(
            f"{given.holding.symbol} fits several positions: {listed}. Give the fields that tell "
            "them apart"
        )
    return positions.enter(given)


def _describe(holding: Holding) -> str:
    fields = asdict(holding.instrument) if holding.instrument else {}
    fields = {"symbol": holding.symbol, "account": holding.account, **fields}
    return " ".join(f"{name}={value}" for name, value in fields.items() if value is not None)


def _with_amounts(given: Move, params: AdjustmentParams, position: PositionRecord) -> Move:
    before, is_set = position.part(params.label).net, params.set is not None
    net = EXACT.add(before, params.qty or ZERO) if params.set is None else params.set
    qty = EXACT.subtract(net, before)
    move = replace(given, holding=position.holding, qty=qty, is_buy=qty > 0, is_set=is_set)
    if params.price is None:
        return replace(move, unpriced=qty.copy_abs())
    value = EXACT.multiply((net if is_set else qty).copy_abs(), params.price)
    return replace(move, value=value, sets_cost=is_set)
