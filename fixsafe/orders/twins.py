"""Which fill of a drop copy is which of its session. The session's report of it stands."""

from collections.abc import Generator, Iterator
from decimal import Decimal
from itertools import islice

from msgspec.structs import replace

from fixsafe.orders import copy_differences
from fixsafe.orders import events as e
from fixsafe.orders.booked import add_fees
from fixsafe.orders.events import OrderEvent
from fixsafe.orders.fills import Fills, Lot, fuller
from fixsafe.orders.model import (
    EXACT,
    ZERO,
    ExecType,
    ExecutionReport,
    Fee,
    FillDetails,
    Sighting,
)
from fixsafe.orders.sightings import COPY, is_copied
from fixsafe.orders.state import OrderRecord

_TWINS_SOUGHT = 100  # at each end. A fill with no twin is still counted only once, by the totals.


def pair(order: OrderRecord, report: ExecutionReport) -> Generator[OrderEvent, None, bool]:
    """Returns whether the other side has reported this fill already."""
    fills, exec_id, sighting = order.fills, report.exec_id, report.sighting
    if not (exec_id and report.exec_type is ExecType.TRADE) or fills.has_seen(report):
        return False
    if not sighting or (place := _twin_of(order, report)) is None:
        return False
    seen = fills.sightings.unconfirmed.get(place) or fills.sightings.only_copied[place]
    yield e.FillPaired(place, exec_id, report.evidence, sighting)
    was, details = fills.lots[place], report.details
    if details and details.is_cumulative:
        details = replace(details, fees=None, is_cumulative=False)
    is_unrevised = seen.is_set_aside or (was.qty, was.price) == (seen.qty, seen.price)
    if is_unrevised and not is_copied(exec_id):  # the session's word counts
        price = was.price if report.last_price is None else report.last_price
        at = report.at or was.at or order.created_at
        lot = Lot(exec_id, report.last_qty or ZERO, price, at, fuller(details, was.details))
    else:
        lot = was._replace(details=fuller(was.details, details))
    if lot != was:
        is_trade = (lot.qty, lot.price, lot.fees) != (was.qty, was.price, was.fees)
        yield e.FillRestated(e.STEP if is_trade else e.QUIET, place, lot)
    yield from copy_differences.alert_if_different(report, seen)
    return True


def give_way(order: OrderRecord) -> Iterator[OrderEvent]:
    """After a fill on the session: those of the copy alone must not take it past the total."""
    fills, latest = order.fills, len(order.fills.lots) - 1
    new, qty, fees = fills.lots[latest], ZERO, tuple[Fee, ...]()

    def distance(place: int) -> tuple[bool, float]:
        lot = fills.lots[place]
        return not copy_differences.is_same(lot.price, new.price), abs(lot.at - new.at)

    while fills.known_qty > fills.cum_qty and fills.sightings.counted:
        place = min(_candidates(fills.sightings.counted, None), key=distance)
        lot = fills.lots[place]
        qty, fees = EXACT.add(qty, lot.qty), add_fees(fees, lot.fees)
        yield e.FillRestated(e.STEP, place, lot._replace(qty=ZERO, details=None))
    if fees and qty == new.qty and not (new.fees or is_copied(new.exec_id)):  # its pieces had them
        base = lot.details.base if lot.details else None
        details = fuller(new.details, FillDetails(fees, base=base, has_copys_fees=True))
        yield e.FillRestated(e.STEP, latest, new._replace(details=details))


def _twin_of(order: OrderRecord, report: ExecutionReport) -> int | None:
    """The earliest of the other side's fills that fit best."""
    assert report.exec_id and report.sighting
    is_copy, name = is_copied(report.exec_id), report.exec_id.removeprefix(COPY)
    fills, total, best, twin = order.fills, report.sighting.cum_qty, (False, False), None
    others = fills.sightings.unconfirmed if is_copy else fills.sightings.only_copied
    # After a renewal the same CumQty comes again, with a smaller OrderQty (38).
    carried = fills.totals.carried
    is_renewed = carried and report.qty == EXACT.subtract(order.params.qty, carried.qty)
    first = carried.lots if carried and is_renewed else 0
    has_pieces = len(fills.sightings.only_copied) > len(fills.sightings.counted)
    for place in _candidates(others, fills.places.get(name if is_copy else COPY + name)):
        lot, seen = fills.lots[place], others[place]
        is_same_qty = seen.qty == report.last_qty
        is_same_id = (lot.exec_id or "").removeprefix(COPY) == name
        if None not in (seen.cum_qty, total):  # each fill leads to a CumQty of its own
            fits = seen.cum_qty == total and (is_same_id or (is_same_qty and place >= first))
            fits |= is_same_id and _start_of(seen) == _start_of(report.sighting)
        else:
            # One that only looks alike may be a fill that the copy has missed, or a piece of one.
            is_plain = not (seen.follows_gap or report.sighting.follows_gap or has_pieces)
            is_near = lot.at == report.at or (is_plain and place >= first)
            is_same_price = copy_differences.is_same(seen.price, report.last_price)
            is_alike = is_same_qty and is_near and is_same_price
            fits = is_same_id or (is_alike and not _lie_apart(fills, seen, report.sighting))
        likeness = is_same_id, lot.at == report.at
        if fits and (twin is None or likeness > best):
            best, twin = likeness, place
        if fits and any(likeness):
            break
    return twin


def _candidates(
    others: dict[int, Sighting] | dict[int, Decimal], same_id: int | None
) -> Iterator[int]:
    """Both report in order, so a twin is among the oldest or, behind a gap, the newest."""
    yield from islice(others, _TWINS_SOUGHT)
    if (rest := len(others) - _TWINS_SOUGHT) > 0:
        yield from [same_id] if same_id is not None and same_id in others else ()
        yield from reversed([*islice(reversed(others), min(rest, _TWINS_SOUGHT))])


def _lie_apart(fills: Fills, one: Sighting, other: Sighting) -> bool:
    """They lead to different totals, as where the session has lost a fill of the same size."""
    totals = {seen.cum_qty or seen.running_qty for seen in (one, other)}
    is_plain = not (fills.totals.has_fallen or fills.totals.carried or fills.sightings.copy_lag)
    return is_plain and len(totals) == 2 and None not in totals


def _start_of(seen: Sighting) -> Decimal:
    return EXACT.subtract(seen.cum_qty or ZERO, seen.qty or ZERO)
