"""When the venue's totals contradict an order's fills, nobody knows how much has filled.

A CumQty (14) below the known fills means a lost bust, a lost GTC renewal or a report out of order,
and hides which. The order is then in doubt until the totals add up again, or a person says.
"""

from decimal import Decimal

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import lookups
from fixsafe.orders.events import ALERT, QUIET, RECOVERY, STEP, Events
from fixsafe.orders.fills import Lot
from fixsafe.orders.model import (
    ADJUSTMENTS,
    CUT_SHORT,
    EXACT,
    LIVE,
    ZERO,
    ExecType,
    ExecutionReport,
    OrdStatus,
    Status,
    plain,
)
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import Dispute, OrderRecord, Working

_TOTALS = (ExecType.STATUS, ExecType.RESTATED, ExecType.RENEWED)
# Nothing contradicts the total. It only lacks the session's word.
UNCONFIRMED = (
    Code.COPY_MAY_ADD,
    Code.COPY_MAY_REVISE,
    Code.TOTAL_UNCONFIRMED,
    Code.ENDED_WITHOUT_TOTAL,
)
_ROUNDING = Decimal("0.00001")  # the share by which a venue's 14 or 6 may differ from its fills'


def on_trade(order: OrderRecord, report: ExecutionReport, excess: Decimal, now: Instant) -> Events:
    """`excess` is that from before, which a reverse split or a person may have explained."""
    fills = order.fills
    if fills.excess > (copied := fills.sightings.counted_qty):  # those give way to the session's
        more = EXACT.subtract(fills.excess, max(excess, copied))
        if more > EXACT.multiply(fills.cum_qty, _ROUNDING):
            over = max(more, EXACT.subtract(fills.cum_qty, report.cum_qty or fills.cum_qty))
            why = because(Code.FILLS_EXCEED_TOTAL, plain(more))
            yield from _open(order, Dispute(why, report.cum_qty, excess, over), now)
    elif fills.excess < 0 and report.cum_qty and report.cum_qty < fills.cum_qty:
        # It may be one of the inferred fills, or those may have been busted.
        may_be_late = report.poss_resend or report.evidence.source or fills.sightings.only_copied
        if not (may_be_late or order.check):
            yield from lookups.plan(order, now.monotonic)


def states_total(order: OrderRecord, report: ExecutionReport) -> bool:
    """An acknowledgement may be overtaken, and outside `_TOTALS` some venues write 0 for any 14."""
    exec_type = report.exec_type
    ends_day = report.ord_status is OrdStatus.DONE_FOR_DAY and order.end is Status.EXPIRED
    if exec_type is ExecType.UPDATE and (report.ord_status in CUT_SHORT or ends_day):
        return not order.fills.shows_zero(report)
    if report.evidence.source:  # a drop copy may be behind its session
        return False
    if exec_type in _TOTALS:
        return True
    if order.fills.sightings.only_copied:  # or the session behind its drop copy
        return False
    if exec_type is ExecType.REPLACED:
        return bool(report.cum_qty) or order.params.lasts
    return exec_type is ExecType.UPDATE and report.ord_status not in LIVE and bool(report.cum_qty)


def on_lower_total(
    order: OrderRecord,
    report: ExecutionReport,
    shown: Decimal,
    avg_price: Decimal | None,
    now: Instant,
) -> Events:
    fills, why = order.fills, because(Code.TOTAL_TOO_LOW, plain(shown))
    over = EXACT.subtract(fills.cum_qty, shown)
    yield from _open(order, Dispute(why, shown, fills.excess, over, avg_price=avg_price), now)
    is_working = report.ord_status is OrdStatus.WORKING and report.leaves_qty
    if is_working and order.end is Status.FILLED:
        yield e.StateChanged(QUIET, Working())  # so that it can be canceled


def on_higher_total(order: OrderRecord, shown: Decimal, now: Instant) -> Events:
    """The session is behind its drop copy's bust, or has lost that and later fills."""
    fills, why = order.fills, because(Code.ONLY_COPY_REVISES, plain(shown))
    under = EXACT.subtract(shown, fills.cum_qty)
    yield from _open(order, Dispute(why, shown, fills.excess, ZERO, under), now)


def on_other_total(order: OrderRecord, shown: Decimal, now: Instant) -> Events:
    """The last CumQty of the session or its drop copy is not ours, or may not be its last."""
    fills, why = order.fills, because(Code.TOTAL_UNCONFIRMED, plain(shown))
    over = EXACT.subtract(fills.cum_qty, shown)
    dispute = Dispute(why, shown, fills.excess, max(over, ZERO), max(over.copy_negate(), ZERO))
    yield from _open(order, dispute, now)


def on_missing_total(order: OrderRecord, now: Instant) -> Events:
    fills, why = order.fills, because(Code.ENDED_WITHOUT_TOTAL)
    unfilled = max(EXACT.subtract(order.params.qty, fills.cum_qty), ZERO)
    yield from _open(order, Dispute(why, None, fills.excess, fills.cum_qty, unfilled), now)


def on_unknown_revision(order: OrderRecord, shown: Decimal | None, now: Instant) -> Events:
    """Of the drop copy. It may be of any fill, or be in the total already."""
    fills, why = order.fills, because(Code.COPY_MAY_REVISE)
    under = max(EXACT.subtract(shown or ZERO, fills.cum_qty), ZERO)
    yield from _open(order, Dispute(why, shown, fills.excess, fills.cum_qty, under), now)


def on_shrunk_order(order: OrderRecord, report: ExecutionReport, expected: Decimal) -> Events:
    """A GTC order's 38 is not the one that we know, so a renewal may have left fills out of 14."""
    qty = report.qty or expected
    why = because(Code.RENEWAL_UNEXPLAINED, plain(qty), plain(expected))
    old = order.dispute or Dispute(why, report.cum_qty, ZERO, ZERO)
    under = EXACT.add(old.under, max(ZERO, EXACT.subtract(expected, qty)))
    yield e.FillsDisputed(ALERT, replace(old, why=why, under=under))


def on_uncounted_fills(order: OrderRecord, more: Decimal, lag: float, now: Instant) -> Events:
    """Of the drop copy. The session's next CumQty shows whether they were in the total."""
    fills, why = order.fills, because(Code.COPY_MAY_ADD, plain(more))
    shown = EXACT.add(fills.cum_qty, more)
    yield from _open(order, Dispute(why, shown, fills.excess, ZERO, more), now)
    yield from lookups.plan(order, now.monotonic + lag)


def on_report_while_unconfirmed(
    order: OrderRecord, dispute: Dispute, report: ExecutionReport, now: Instant
) -> Events:
    """A higher 14 has become the total already, so any that is up to date ends this doubt."""
    total, exec_type = order.fills.cum_qty, report.exec_type
    seen, revises = order.fills.sightings, exec_type in ADJUSTMENTS
    has_caught_up = exec_type is ExecType.STATUS or (revises and seen.copy_lag >= 0)
    if seen.copy_leads and seen.copy_total != total and not has_caught_up:
        return  # it may be from before the copy's bust or correction
    is_stated = report.cum_qty == total and (total or revises or exec_type in _TOTALS)
    may_lag = exec_type is ExecType.STATUS and any(at > now.monotonic for at in order.ask_at)
    may_add = dispute.why.code is Code.COPY_MAY_ADD and not report.evidence.source
    has_them_all = may_add and total >= (dispute.shown or ZERO)
    if has_them_all or (is_stated and not (report.poss_resend or may_lag)):
        yield e.FillsDisputed(RECOVERY, None)


def on_revision(order: OrderRecord, dispute: Dispute) -> Events:
    """One without a 14, as in a 35=AE, may explain the last that the venue has shown."""
    fills, is_of_renewal = order.fills, dispute.why.code is Code.RENEWAL_UNEXPLAINED
    if dispute.shown == fills.cum_qty and fills.excess <= 0 and not is_of_renewal:
        yield e.FillsDisputed(RECOVERY, None)


def _open(order: OrderRecord, new: Dispute, now: Instant) -> Events:
    if order.params.lasts:  # after a renewal, 14 has to catch up with all of it
        new = replace(new, under=max(new.under, order.fills.cum_qty))
    if (old := order.dispute) is None or order.resolution:
        if order.resolution:  # it is from before what the drop copy has brought
            yield e.Overturned()
        yield e.FillsDisputed(ALERT, new)
        yield from lookups.plan(order, now.monotonic)  # the report may only be old
        return
    kept = new if old.why.code in UNCONFIRMED else old  # any other is harder to end
    worst = replace(kept, over=max(old.over, new.over), under=max(old.under, new.under))
    if worst != old:
        yield e.FillsDisputed(QUIET, worst)


def on_total(
    order: OrderRecord, dispute: Dispute, report: ExecutionReport, is_revised: bool
) -> Events:
    """Any higher 14 becomes the total, so to end a dispute, known fills must explain its rise."""
    fills, shown = order.fills, report.cum_qty
    adds_up = (
        fills.excess == dispute.excess
        or (fills.excess in (0, fills.sightings.counted_qty) and not dispute.under)
        or (is_revised and fills.excess <= 0)
    )
    if adds_up and shown == fills.cum_qty and dispute.why.code is not Code.RENEWAL_UNEXPLAINED:
        yield e.FillsDisputed(RECOVERY, None)
    elif (latest := replace(dispute, shown=shown, avg_price=report.avg_price)) != dispute:
        yield e.FillsDisputed(QUIET, latest)


def on_verdict(order: OrderRecord, dispute: Dispute, said: Decimal | None) -> Events:
    """If it takes the venue's total, and that shows which fills were busted, those go."""
    fills = order.fills
    if said is None or said != dispute.shown or said > fills.known_qty:
        return
    left = said * dispute.avg_price if dispute.avg_price else None
    qty, value = fills.known_qty, fills.known_value
    if said == qty:  # so the inferred fills went, unless AvgPx (6) says that a known one did
        if not fills.avg_price or _is_near(value, left):
            return
        qty, value = fills.cum_qty, fills.cum_qty * fills.avg_price
    places = [
        place
        for place, lot in enumerate(fills.lots)
        if lot.qty and (not said or _leaves(qty, value, lot, said, left))
    ]
    for place in places if len(places) == 1 or not said else ():
        yield e.FillRestated(STEP, place, fills.lots[place]._replace(qty=ZERO))


def _leaves(
    qty: Decimal, value: Decimal | None, busted: Lot, qty_left: Decimal, value_left: Decimal | None
) -> bool:
    if EXACT.subtract(qty, busted.qty) != qty_left:
        return False
    if value is None or busted.price is None:
        return True
    return _is_near(EXACT.fma(busted.qty.copy_negate(), busted.price, value), value_left)


def _is_near(value: Decimal | None, other: Decimal | None) -> bool:
    """Or either is unknown."""
    return value is None or other is None or abs(value - other) <= abs(value) * _ROUNDING
