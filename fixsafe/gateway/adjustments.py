"""Positions that a person sets: opening holdings, a trade by phone, a split, an expiry."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import asdict, replace

from fixsafe.config.settings import Config
from fixsafe.errors import InvalidRequest, KeyConflict
from fixsafe.instant import Instant
from fixsafe.orders import validation
from fixsafe.orders.holding import Holding, holding_of, likeness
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
    config: Config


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
    name, account = params.session, params.account
    if name is None or name in config.sessions:  # or else the store may know it
        session = config.session_for_orders(name)
        name, account = session.name, account or session.account
    suffix = ((tags.SYMBOL_SFX, params.suffix),) if params.suffix else ()
    order = OrderParams(params.symbol, "buy", ZERO, account=account, instrument=params.instrument)
    holding = holding_of(replace(order, tags=suffix), name)
    move = Move(holding, ZERO, True, is_adjustment=True, label=params.label)
    return Checked(validation.check_key(key), params, move, config)


def adjust(
    items: list[Checked],
    manager: OrderManager,
    store: Snapshot,
    notes: list[OtherEntry],
    now: Instant,
    who: str | None = None,
) -> list[Adjustment]:
    """All or nothing. `notes` are the turn's entries so far, and get the new ones."""
    known = {one.key: one for one in notes if isinstance(one, AdjustmentEntry)}
    known |= {one.key: entry for one in items if (entry := store.adjustment(one.key))}
    unknown = [one for one in items if one.key not in known]
    holdings, naming, held = [one.move.holding for one in unknown], manager.state.naming, {}
    for holding in (one.move.holding for one in unknown if one.params.is_default_account):
        naming = naming.with_default(holding.session, holding.account)
    for name in {naming.session(one.session) for one in holdings}:
        _check_session(name, items[0].config, manager, store)
        moves = manager.accounts[name].moves_of_turn(now) if name in manager.accounts else []
        held[name] = store.positions.of_session(name, naming, moves, now.utc, holdings)
    new, answers, set_as = [], [], dict[tuple[str, int, str | None], Holding]()
    for key, params, given, _ in items:
        if (entry := known.get(key)) and entry.params != params:
            differing = ", ".join(differences(entry.params, params))
            raise KeyConflict(
                f"key {key} names an adjustment that differs in {differing}; use a new key"
            )
        if is_new := entry is None:
            holding, positions = given.holding, held[name := naming.session(given.holding.session)]
            place = _place_of(given, positions)
            if params.set is not None:
                _refuse_if_held_across(positions.records[place].holding, params, positions)
                if set_as.setdefault((name, place, params.label), holding) != holding:
                    raise InvalidRequest(
                        f"{holding.symbol} is listed twice, in ways that fit one position; list "
                        "it once, or give both the fields that tell them apart"
                    )
            move = _with_amounts(given, params, positions.records[place])
            net = positions.add(move, now.utc).part(params.label).net
            entry = known[key] = AdjustmentEntry(now.utc, 0, key, params, move, net, who)
            new.append(entry)
        assert entry
        answers.append(view_adjustment(entry, is_new))
    if naming != manager.state.naming:
        manager.name_sessions(naming, now)
    for account in manager.each_account:
        account.adjusted([one.move for one in new if one.move.holding.session == account.name], now)
    notes += new
    return answers


def _check_session(name: str, config: Config, manager: OrderManager, store: Snapshot) -> None:
    removed = {one.holding.session for one in store.positions.records} - config.sessions.keys()
    if name not in removed:
        config.session_for_orders(name)
        if removed and name not in manager.accounts:
            raise InvalidRequest(
                f"session {name} has never started, and may be {min(removed)} under a new name; "
                "start the gateway once, which tells"
            )


def _refuse_if_held_across(
    holding: Holding, params: AdjustmentParams, positions: Positions
) -> None:
    """The two may be in one account, and the set would then count the other twice."""
    others = (positions.records[place] for place in positions.across(holding))
    for one in others if holding.account or params.set else ():
        if one.part(params.label).net and likeness(one.holding, holding, is_loose=True):
            raise InvalidRequest(
                f"{holding.symbol} would be held under no account and in "
                f"{holding.account or one.holding.account}, which may be the same. Say where "
                f"orders that name none go: set sessions.{holding.session}.account and restart, or "
                "run `fixsafe positions adjust` with `--qty 0 --account NAME --default-account`"
            )


def _place_of(given: Move, positions: Positions) -> int:
    if len(fitting := positions.fitting(given.holding, is_adjustment=True)) > 1:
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
