"""Fills that become known after their position was set. Those from before then are in it already.

Any order from before the set may have some: a link can be dead, or a report late, unnoticed.
"""

from collections.abc import Iterator
from decimal import Decimal
from math import inf

from msgspec import Struct

from fixsafe.orders import events as e
from fixsafe.orders.booked import Booked
from fixsafe.orders.model import ADJUSTMENTS, EXACT, ZERO, ExecType, ExecutionReport, plain
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import OrderRecord

_PROMPT = 0.25  # seconds; two clocks cannot be compared more closely
_ZONE_STEP, _ZONE_SLACK = 1800, 5

Before = tuple[Booked, Decimal]  # an order's `booked` and `fills.known_qty`, before some news


class Dated(Struct, frozen=True):
    """When news of an order came, and the time of which it speaks. Both are by our clock."""

    heard_at: float
    as_of: float = 0.0  # unknown
    report: ExecutionReport | None = None  # or else it is a person's verdict
    impossible: float = inf  # the report's own time, if that is from before its order


def dated(
    order: OrderRecord, report: ExecutionReport, heard_at: float, is_live: bool, lead: float
) -> Dated:
    """`lead` is how far the venue's clock is ahead of ours."""
    sent = min(_ours(report.sent_at, lead), heard_at) if report.sent_at else heard_at
    is_live = is_live and not report.poss_resend
    as_of, impossible = sent if is_live else 0.0, inf
    if report.at and report.exec_type is not ExecType.STATUS:  # venues differ in a reply's 60
        at = _ours(report.at, lead)
        # Some venues write TransactTime (60) in local time.
        in_zone = at + (sent - at + _ZONE_SLACK) // _ZONE_STEP * _ZONE_STEP
        times = [in_zone] if sent - in_zone < _ZONE_SLACK else [at, in_zone] if is_live else [at]
        earliest, latest = began(order) - _PROMPT, sent + _ZONE_SLACK
        as_of = next((min(one, sent) for one in times if earliest <= one <= latest), as_of)
        impossible = max(times) if max(times) < earliest else inf
    is_prompt = is_live and heard_at - as_of < _PROMPT
    return Dated(heard_at, heard_at if is_prompt else as_of, report, impossible)


def _ours(time: float, lead: float) -> float:
    """One in whole seconds may mean the end of that second."""
    return time - lead + (0 if time % 1 else 0.999)


def began(order: OrderRecord) -> float:
    """It cannot have filled before."""
    attempts = order.chain[0].attempts
    return 0.0 if order.is_adopted else attempts[0].at.utc if attempts else order.created_at


def leave_out(
    order: OrderRecord, before: Before, news: Dated, set_at: float, lead: float
) -> Iterator[e.OrderEvent]:
    """What the news has added, unless that is known to be from after `set_at`."""
    report, added = news.report, order.booked.plus(before[0], -1)
    listed = EXACT.subtract(order.fills.known_qty, before[1])
    is_earlier, was_known = 0 < news.as_of <= set_at, order.known_to >= set_at
    if report and is_earlier and was_known and not added.qty and listed > 0:
        # A total with no time came first, and was taken for later.
        qty = max(ZERO, min(listed, EXACT.subtract(order.fills.known_qty, order.filled_by_then)))
        part = _priced(qty, report.last_price)
    elif was_known and not is_earlier:
        part = Booked()
    else:
        part = _not_its_own(added, report) if report and news.as_of > set_at else added
    fee = added.base_fee if part.qty == added.qty != 0 else ZERO
    if not added.qty and not (report and report.exec_type in ADJUSTMENTS and not is_earlier):
        # It goes with its fill, which was known before.
        is_in_set = is_earlier or order.fills.totals.moved_at - lead <= set_at
        fee = added.base_fee if is_in_set else ZERO
    part = Booked(part.qty, part.value, part.unpriced, base_fee=fee)
    known_to = news.as_of if report and report.cum_qty is not None and not was_known else 0.0
    if known_to or part != Booked():
        yield e.FillsDated(known_to, part)
    if part.qty and news.heard_at > set_at:
        net = plain(part.net(order.params.side == "buy"))
        yield e.Noted(e.ALERT, because(Code.MAY_BE_IN_POSITION, net, order.params.symbol))
    elif added.qty and news.impossible < set_at:
        yield e.Noted(e.ALERT, because(Code.IMPOSSIBLE_TIME))


def _not_its_own(added: Booked, report: ExecutionReport) -> Booked:
    """What only its CumQty (14) shows, and so has no time."""
    own = (report.last_qty or ZERO) if report.exec_type is ExecType.TRADE else ZERO
    if report.exec_type in ADJUSTMENTS or (own and own >= added.qty):
        return Booked()
    return added.plus(_priced(own, report.last_price), -1)


def _priced(qty: Decimal, price: Decimal | None) -> Booked:
    return Booked(qty, unpriced=qty) if price is None else Booked(qty, EXACT.multiply(qty, price))
