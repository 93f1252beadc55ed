"""Some venues renew a GTC order each day: its CumQty (14) starts again, and its 38 loses the fills.

`fills.py` carries the fills that we know. Any others show only in a 38 that is smaller still.
"""

from decimal import Decimal

from fixsafe.instant import Instant
from fixsafe.orders import disputes
from fixsafe.orders.events import Events
from fixsafe.orders.model import EXACT, LIVE, RESTATEMENTS, REVISIONS, ExecType, ExecutionReport
from fixsafe.orders.reading import Reading
from fixsafe.orders.reasons import Code
from fixsafe.orders.state import OrderRecord, Unacknowledged, Unconfirmed
from fixsafe.orders.venue import VenueState

_BREAK_MIN = 60.0  # seconds between two days. A new order that shrinks sooner was only rounded.


def check_qty(
    order: OrderRecord, reading: Reading, held: Decimal, venue: VenueState, now: Instant
) -> Events:
    """Once the report's terms are read. `held` is the order's quantity from before that."""
    report, wanted = reading.report, reading.replaced_to
    if not (shown := report.qty):
        return
    # Between the two sizes, it may be no replace at all.
    expected = wanted.qty if wanted and not wanted.qty < shown < held else held
    if shown == expected:
        return
    has_gap = may_be_lost(order, report, expected, venue, now)
    if not wanted and shown != order.params.qty:  # the report brings no terms
        is_suspect = has_gap and _is_new_size(order, reading)
    elif report.exec_type is ExecType.RENEWED:
        is_suspect = True
    else:  # any other restatement says itself why the size has changed
        is_suspect = has_gap and (wanted is not None or report.exec_type not in RESTATEMENTS)
    if is_suspect:
        yield from disputes.on_shrunk_order(order, report, expected)


def _is_new_size(order: OrderRecord, reading: Reading) -> bool:
    """Its 38 is not an old one, one that we have asked for, or one that is in dispute already."""
    report, dispute = reading.report, order.dispute
    may_be_old = report.poss_resend and (report.sighting or report.ord_status in LIVE or order.end)
    is_known = dispute and dispute.why.code is Code.RENEWAL_UNEXPLAINED
    if may_be_old or is_known or reading.is_old_id or order.params.reduce_only:
        return False
    may_trail = report.sighting or (reading.is_outdated and report.ord_status in LIVE)
    links = (one for one in order.chain if may_trail or one.outcome != "accepted")
    return not any(one.params and one.params.qty == report.qty for one in links)


def may_be_lost(
    order: OrderRecord, report: ExecutionReport, expected: Decimal, venue: VenueState, now: Instant
) -> bool:
    """A GTC order's 38 has shrunk in a gap of either link, or after a revision beside a copy."""
    qty, fills = report.qty or expected, order.fills
    if not order.params.lasts or qty == expected or venue.facts.poll:  # no REST venue renews
        return False
    is_revised = fills.sightings.is_revised or (report.sighting and report.exec_type in REVISIONS)
    if qty > expected:
        return bool(fills.sightings.is_revised and fills.totals.carried)
    has_gap = report.sighting and report.sighting.follows_gap  # in the drop copy
    is_unseen = type(order.state) is Unacknowledged and now.utc > order.created_at + _BREAK_MIN
    may_have_traded = type(order.state) is Unconfirmed and order.state.may_have_traded
    return bool(is_revised or has_gap or is_unseen or may_have_traded)


def predates(order: OrderRecord, report: ExecutionReport, may_be_between: bool) -> bool:
    """Its 38 has not yet lost all that renewals have taken off.

    It is a size that the order has had, or, if the report `may_be_between` two, any smaller one.
    """
    if not (carried := order.fills.totals.carried) or (shown := report.qty) is None:
        return False
    whole, qty = EXACT.add(shown, carried.qty), order.params.qty
    if whole <= qty or whole in order.sizes_asked_for:  # a replace to it has the same 38
        return False
    is_in_turn = not report.evidence.source and report.exec_type is not ExecType.STATUS
    if is_in_turn and order.fills.sightings.copy_renewed_first:
        return True
    former = (link.params.qty for link in order.chain if link.params and link.outcome == "accepted")
    return shown in (qty, *former) or (may_be_between and shown <= qty)
