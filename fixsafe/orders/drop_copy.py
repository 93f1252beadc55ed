"""A drop copy is a second witness: it may bring news first, late, or under other ExecIDs.

Its silence proves nothing. So its reports count only where they say more than we know.
"""

from collections.abc import Iterator
from decimal import Decimal

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import lookups
from fixsafe.orders.events import ALERT, OrderEvent
from fixsafe.orders.fills import COPY, Fills
from fixsafe.orders.model import (
    EXACT,
    IMMEDIATE,
    LIVE,
    ZERO,
    ExecType,
    ExecutionReport,
    OrdStatus,
    Sighting,
    plain,
)
from fixsafe.orders.protocol import WAKE, Due
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import Final, OrderRecord, Unconfirmed, Working
from fixsafe.orders.venue import VenueState

_REVISIONS = (ExecType.BUST, ExecType.CORRECTION)


def sighted(order: OrderRecord, report: ExecutionReport, is_copy: bool) -> ExecutionReport:
    """Any report in an account with a drop copy, ready to be matched with the other side's."""
    sighting = Sighting(report.last_qty, report.last_price, report.cum_qty)
    report = _as_copy(order, report) if is_copy else report
    if report.exec_type in _REVISIONS and _repeats_revision(order.fills, report, is_copy):
        sighting = replace(sighting, is_repeat=True)
        if is_copy:  # it may be far behind, so only its ExecID is of use
            report = replace(report, is_resent=True, cum_qty=None, avg_price=None)
            report = replace(report, ord_status=OrdStatus.WORKING)
    return replace(report, sighting=sighting)


def _as_copy(order: OrderRecord, report: ExecutionReport) -> ExecutionReport:
    """Its ExecIDs are kept apart, and a fill without a total gets the sum of the copy's own."""
    fills, exec_id, ref = order.fills, report.exec_id, report.ref_exec_id
    total = report.cum_qty
    if total is None and report.exec_type is ExecType.TRADE:
        carried = fills.totals.carried.qty if fills.totals.carried else ZERO
        total = EXACT.subtract(EXACT.add(fills.copied_qty, report.last_qty or ZERO), carried)
    if report.cum_qty is None:
        report = replace(report, is_resent=True)  # so it says nothing of the order as a whole
    if ref and (COPY + ref in fills.places or ref not in fills.places):
        ref = COPY + ref
    return replace(report, exec_id=exec_id and COPY + exec_id, ref_exec_id=ref, cum_qty=total)


def is_news(order: OrderRecord, report: ExecutionReport) -> bool:
    """Of a report on the drop copy. Most only repeat, a little late, what the session has said."""
    if report.exec_type in _REVISIONS and order.fills.place_of(report) is None:
        return False  # we missed its fill there, and only the session can say which that was
    if report.exec_type is ExecType.TRADE or report.exec_type in _REVISIONS:
        return not order.fills.has_seen(report)
    if not order.is_acknowledged or (report.cum_qty or ZERO) > order.fills.cum_qty:
        return True
    if type(order.state) is Final:
        return order.state.by != "venue" and report.ord_status not in LIVE
    request = order.current
    confirms_replace = request and request.doubt and request.cl_ord_id == report.cl_ord_id
    return report.ord_status not in LIVE or bool(confirms_replace)


def _repeats_revision(fills: Fills, report: ExecutionReport, is_copy: bool) -> bool:
    """The other side has reported this bust or correction already, or a later one."""
    if (place := fills.place_of(report)) is None:
        return False
    lot = fills.lots[place]
    if report.exec_type is ExecType.BUST or not lot.qty:
        return not lot.qty
    sides = [name.startswith(COPY) for name, at in fills.places.items() if at == place]
    lead = sides.count(True) - sides.count(False)  # the copy's, in reports on this fill
    is_same = (lot.qty, lot.price) == (report.last_qty, report.last_price)
    return lead < 0 if is_copy else lead > 0 and is_same


def without_fill(order: OrderRecord, report: ExecutionReport) -> ExecutionReport:
    """The session still says where the order stands, unless the copy has since lowered its 14."""
    is_old = order.fills.totals.has_fallen and (report.cum_qty or ZERO) > order.fills.cum_qty
    report = replace(report, exec_id=None, last_qty=None, last_price=None)
    return replace(report, exec_type=ExecType.UPDATE, is_resent=report.is_resent or is_old)


def pair(order: OrderRecord, report: ExecutionReport) -> Iterator[OrderEvent]:
    """Yields nothing unless the other side has reported this fill already."""
    fills, exec_id = order.fills, report.exec_id
    if not (exec_id and report.exec_type is ExecType.TRADE) or fills.has_seen(report):
        return
    if (place := _twin_of(fills, report)) is None:
        return
    seen = fills.unconfirmed.get(place) or fills.only_copied[place]
    yield e.FillPaired(place, exec_id, report.evidence, report.details)
    is_other_price = None not in (seen.price, report.last_price) and seen.price != report.last_price
    if is_other_price or seen.qty != report.last_qty:
        sides = _describe(seen.qty, seen.price), _describe(report.last_qty, report.last_price)
        ours, copy = sides if exec_id.startswith(COPY) else reversed(sides)
        yield e.Noted(ALERT, because(Code.COPY_DIFFERS, copy, ours, evidence=report.evidence))


def _twin_of(fills: Fills, report: ExecutionReport) -> int | None:
    """The earliest of the other side's fills that fit best."""
    assert report.exec_id and report.sighting
    is_copy, name = report.exec_id.startswith(COPY), report.exec_id.removeprefix(COPY)
    total, best, twin = report.sighting.cum_qty, (False, False), None
    for place, seen in (fills.unconfirmed if is_copy else fills.only_copied).items():
        lot, is_same_qty = fills.lots[place], seen.qty == report.last_qty
        is_same_id = (lot.exec_id or "").removeprefix(COPY) == name
        if None not in (seen.cum_qty, total):  # each fill leads to a CumQty of its own
            fits = seen.cum_qty == total and (is_same_id or is_same_qty)
        else:
            fits = is_same_qty and (is_same_id or seen.price == report.last_price)
        likeness = is_same_id, lot.at == report.at
        if fits and (twin is None or likeness > best):
            best, twin = likeness, place
        if fits and any(likeness):
            break
    return twin


def compare(order: OrderRecord, venue: VenueState, now: Instant) -> Iterator[OrderEvent | Due]:
    """A session that was ready all along should have reported each fill too, within `settle`."""
    since, fills = order.copied_at, order.fills
    assert since is not None
    # A copy may show an IOC's fills and not its end.
    is_overdue = order.params.tif in IMMEDIATE and type(order.state) is Working
    if now.monotonic < since + venue.policy.settle and (fills.only_copied or is_overdue):
        yield Due(WAKE, since + venue.policy.settle)
        return
    alone = [lot for place in fills.only_copied if (lot := fills.lots[place]).qty]
    if venue.ready_at <= since and alone:
        why = because(Code.ONLY_ON_COPY, _describe(alone[-1].qty, alone[-1].price))
        yield e.Noted(ALERT, why)
    if is_overdue:
        yield e.StateChanged(
            e.STEP, Unconfirmed(because(Code.REMAINDER_UNCLEAR), now.monotonic, True)
        )
    elif alone and not order.end:
        yield from lookups.plan(order, now.monotonic)
    yield e.CopyCompared()


def _describe(qty: Decimal | None, price: Decimal | None) -> str:
    return f"{plain(qty or ZERO)} at {'no price' if price is None else plain(price)}"
