"""Which holding a person means, who leaves out some of its instrument's fields."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import asdict

from fixsafe.config.settings import Config
from fixsafe.errors import InvalidRequest
from fixsafe.gateway.adjustments import check_items
from fixsafe.orders.model import ZERO, Instrument, OrderParams
from fixsafe.orders.risk import Holding, is_contract
from fixsafe.orders.views import Position
from fixsafe.store.reader import Reader

_OPTIONAL_FOR_SHARES = {"security_type", "currency", "security_id", "security_id_source"}
_OPTIONAL_FOR_CONTRACTS = {"security_type", "exchange", "currency"}


def fields_of(instrument: Instrument | None) -> dict[str, Any]:
    fields = asdict(instrument or Instrument())
    return {name: value for name, value in fields.items() if value is not None}


def with_held_instruments(
    items: list[dict[str, Any]], config: Config, reader: Reader
) -> list[dict[str, Any]]:
    """Adjustments, each with the whole instrument of the one holding that it fits."""
    checked, held = check_items(config, items), _by_symbol(reader.positions())
    with reader.snapshot() as store:
        earlier = [store.adjustment(key) for key, _, _ in checked]
    completed, taken = [], set()
    for item, (_, _, holding), entry in zip(items, checked, earlier, strict=True):
        if entry is None:
            instrument = _meant(holding, held[_name(holding)])
        elif _fits(holding.instrument, entry.move.holding.instrument):
            # A repeat means what it meant the first time, whatever is held now.
            instrument = entry.move.holding.instrument
        else:
            instrument = holding.instrument
        if (_name(holding), instrument) in taken:
            raise InvalidRequest(
                f"{holding.symbol}: two rows fit the holding with {_describe(instrument)}; "
                "list it once, or give --exact"
            )
        taken.add((_name(holding), instrument))
        is_same = instrument == holding.instrument
        completed.append(item if is_same else item | {"instrument": fields_of(instrument)})
    return completed


def splits(positions: Iterable[Position]) -> Iterator[tuple[Position, list[Position]]]:
    """Each open position, with the open ones that differ from it only by having more fields."""
    for group in _by_symbol(one for one in positions if one.net_qty).values():
        for one in group:
            others = (other for other in group if other is not one)
            if fuller := [other for other in others if _fits(one.instrument, other.instrument)]:
                yield one, fuller


def _meant(holding: Holding, held: list[Position]) -> Instrument | None:
    given = holding.instrument
    # One that was merged into another stays listed, at 0.
    found = [
        one.instrument
        for one in held
        if _fits(given, one.instrument) and (one.net_qty or one.instrument != given)
    ]
    if len(found) > 1:
        raise InvalidRequest(
            f"{holding.symbol} fits several holdings: {'; '.join(map(_describe, found))}. "
            "Give the fields that tell them apart, or --exact for the one with no others"
        )
    return found[0] if found else given


def _fits(given: Instrument | None, held: Instrument | None) -> bool:
    stated, whole = fields_of(given), fields_of(held)
    is_of_contract = is_contract(OrderParams("", "buy", ZERO, instrument=held))
    optional = _OPTIONAL_FOR_CONTRACTS if is_of_contract else _OPTIONAL_FOR_SHARES
    return stated.items() <= whole.items() and whole.keys() - stated.keys() <= optional


def _name(one: Holding | Position) -> tuple[object, ...]:
    """What must be the same, whatever else is left out."""
    contract = one.instrument or Instrument()
    return one.session, one.account, one.symbol, one.suffix, contract.expiry, contract.strike


def _by_symbol(positions: Iterable[Position]) -> dict[object, list[Position]]:
    groups = defaultdict[object, list[Position]](list)
    for one in positions:
        groups[_name(one)].append(one)
    return groups


def _describe(instrument: Instrument | None) -> str:
    pairs = (f"{name}={value}" for name, value in fields_of(instrument).items())
    return " ".join(pairs) or "no instrument fields"
