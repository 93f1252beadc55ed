"""Fills that become known after their position was set. Those from before then are in it already.

An order that is adopted may have some, and so may one that worked while its session was down.
"""

from collections.abc import Iterator

from msgspec import Struct

from fixsafe.orders import events as e
from fixsafe.orders.fills import Booked
from fixsafe.orders.model import ADJUSTMENTS, EXACT, ZERO, ExecType, ExecutionReport, plain
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import OrderRecord, Queued, Unconfirmed
from fixsafe.orders.venue import VenueState


class Dated(Struct, frozen=True):
    """When news of an order came, and the time of which it speaks. Both are UTC."""

    heard_at: float
    as_of: float = 0.0  # unknown
    report: ExecutionReport | None = None  # or else it is a person's verdict


def dated(report: ExecutionReport, heard_at: float, is_live: bool) -> Dated:
    """A status reply's TransactTime (60) does not date its fills, as venues differ in its use."""
    if report.at and report.exec_type is not ExecType.STATUS:
        return Dated(heard_at, min(report.at, heard_at), report)
    return Dated(heard_at, heard_at if is_live and not report.is_resent else 0.0, report)


def is_up_to_date(order: OrderRecord, venue: VenueState) -> bool:
    """All that has filled so far is known."""
    is_unsure = order.is_in_doubt or type(order.state) is Unconfirmed or order.check or order.ask_at
    return type(order.state) is Queued or (venue.link == "ready" and not is_unsure)


def leave_out(
    order: OrderRecord, before: Booked, news: Dated, set_at: float
) -> Iterator[e.OrderEvent]:
    """What the news has added since `before`, unless that is known to be from after `set_at`."""
    report, part = news.report, order.booked.plus(before, -1)
    if report and news.as_of > set_at:
        part = _not_its_own(part, report)
    known_to = news.as_of if report and report.cum_qty is not None else 0.0
    yield e.FillsDated(
        max(order.known_to, known_to),
        Booked(part.qty, part.value, part.unpriced, base_fee=part.base_fee),
    )
    if part.qty and news.heard_at > set_at:
        qty = plain(part.net(order.params.side == "buy"))
        yield e.Noted(e.ALERT, because(Code.MAY_BE_IN_POSITION, qty, order.params.symbol))


def _not_its_own(added: Booked, report: ExecutionReport) -> Booked:
    """What only its CumQty (14) shows, and so has no time."""
    own = (report.last_qty or ZERO) if report.exec_type is ExecType.TRADE else ZERO
    if report.exec_type in ADJUSTMENTS or (own and own >= added.qty):
        return Booked()
    if not own:
        return added
    value = EXACT.multiply(own, report.last_price or ZERO)
    unpriced = own if report.last_price is None else ZERO
    return added.plus(Booked(own, value, unpriced, base_fee=added.base_fee), -1)
