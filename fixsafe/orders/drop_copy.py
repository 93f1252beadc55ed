"""A drop copy is a second witness: it may bring news first, late, or under other ExecIDs.

Its silence proves nothing. So its reports count only where they say more than we know.
"""

from collections.abc import Iterator
from decimal import Decimal

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, OrderEvent
from fixsafe.orders.fills import COPY, Fills
from fixsafe.orders.model import EXACT, LIVE, ZERO, ExecType, ExecutionReport, plain
from fixsafe.orders.protocol import WAKE, Due
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import Final, OrderRecord
from fixsafe.orders.venue import VenueState

_REVISIONS = (ExecType.BUST, ExecType.CORRECTION)


def as_copy(order: OrderRecord, report: ExecutionReport) -> ExecutionReport:
    """Its ExecIDs are kept apart, and a fill without a total gets the sum of the copy's own."""
    fills, exec_id, ref = order.fills, report.exec_id, report.ref_exec_id
    total = report.cum_qty
    if total is None and report.exec_type is ExecType.TRADE:
        carried = fills.totals.carried.qty if fills.totals.carried else ZERO
        total = EXACT.subtract(EXACT.add(fills.copied_qty, report.last_qty or ZERO), carried)
        if total < EXACT.subtract(fills.cum_qty, carried):
            report = replace(report, is_resent=True)  # so it says nothing of the order as a whole
    if ref and (COPY + ref in fills.places or ref not in fills.places):
        ref = COPY + ref
    return replace(report, exec_id=exec_id and COPY + exec_id, ref_exec_id=ref, cum_qty=total)


def is_news(order: OrderRecord, report: ExecutionReport) -> bool:
    """Of a report on the drop copy. Most only repeat, a little late, what the session has said."""
    if report.exec_type is ExecType.TRADE or report.exec_type in _REVISIONS:
        return not order.fills.has_seen(report)
    if not order.is_acknowledged or (report.cum_qty or ZERO) > order.fills.cum_qty:
        return True
    if type(order.state) is Final:
        return order.state.by != "venue" and report.ord_status not in LIVE
    request = order.current
    confirms_replace = request and request.doubt and request.cl_ord_id == report.cl_ord_id
    return report.ord_status not in LIVE or bool(confirms_replace)


def repeats_revision(order: OrderRecord, report: ExecutionReport) -> bool:
    """The other side has reported this bust or correction already."""
    place = order.fills.place_of(report) if report.exec_type in _REVISIONS else None
    if place is None:
        return False
    lot = order.fills.lots[place]
    is_same = (lot.qty, lot.price) == (report.last_qty, report.last_price)
    return not lot.qty or (is_same and report.exec_type is ExecType.CORRECTION)


def without_fill(report: ExecutionReport) -> ExecutionReport:
    return replace(report, exec_type=ExecType.UPDATE, exec_id=None, last_qty=None, last_price=None)


def pair(order: OrderRecord, report: ExecutionReport) -> Iterator[OrderEvent]:
    """Yields nothing unless the other side has reported this fill already."""
    fills, exec_id = order.fills, report.exec_id
    if not (exec_id and report.exec_type is ExecType.TRADE) or fills.has_seen(report):
        return
    if (place := _twin_of(fills, report)) is None:
        return
    lot = fills.lots[place]
    yield e.FillPaired(place, exec_id, report.evidence, report.details)
    is_other_price = None not in (lot.price, report.last_price) and lot.price != report.last_price
    if lot.qty and (is_other_price or lot.qty != report.last_qty):
        sides = _describe(lot.qty, lot.price), _describe(report.last_qty, report.last_price)
        ours, copy = sides if exec_id.startswith(COPY) else reversed(sides)
        yield e.Noted(ALERT, because(Code.COPY_DIFFERS, copy, ours, evidence=report.evidence))


def _twin_of(fills: Fills, report: ExecutionReport) -> int | None:
    """By its ExecID, by the CumQty that it led to, or else by its quantity and price."""
    exec_id = report.exec_id or ""
    is_copy, name = exec_id.startswith(COPY), exec_id.removeprefix(COPY)
    same_qty, total = None, report.sighting and report.sighting.cum_qty
    for place, seen in (fills.unconfirmed if is_copy else fills.only_copied).items():
        lot = fills.lots[place]
        if None not in (seen.cum_qty, total):
            is_same_id = (lot.exec_id or "").removeprefix(COPY) == name
            if seen.cum_qty == total and (is_same_id or seen.qty == report.last_qty):
                return place
        elif seen.qty == report.last_qty:
            if lot.price == report.last_price:
                return place
            if same_qty is None and (lot.exec_id or "").removeprefix(COPY) == name:
                same_qty = place
    return same_qty


def compare(order: OrderRecord, venue: VenueState, now: Instant) -> Iterator[OrderEvent | Due]:
    """A session that was ready all along should have reported each fill too, within `settle`."""
    since = order.copied_at
    assert since is not None
    if now.monotonic < since + venue.policy.settle and order.fills.only_copied:
        yield Due(WAKE, since + venue.policy.settle)
        return
    alone = [order.fills.lots[place] for place in order.fills.only_copied]
    if venue.ready_at <= since and (lot := next((one for one in alone[::-1] if one.qty), None)):
        yield e.Noted(ALERT, because(Code.ONLY_ON_COPY, _describe(lot.qty, lot.price)))
    yield e.CopyCompared()


def _describe(qty: Decimal | None, price: Decimal | None) -> str:
    return f"{plain(qty or ZERO)} at {'no price' if price is None else plain(price)}"
