"""What a file says of the orders in doubt, as arguments of `fixsafe order resolve`."""

from collections import defaultdict
from decimal import Decimal

from msgspec import Struct

from fixsafe.books.comparing import CLOCKS_APART, spelling, summed, to_places
from fixsafe.books.matching import Fills
from fixsafe.books.reconciling import Reconciliation
from fixsafe.books.statement import BookedFill, total
from fixsafe.orders.model import IMMEDIATE, ZERO, ExecutionReport, OrdStatus, plain
from fixsafe.orders.views import Order

_ENDINGS = {OrdStatus.CANCELED: "canceled", OrdStatus.EXPIRED: "expired"}


class ProposedResolution(Struct):
    key: str
    options: list[str]
    caution: str | None  # what the file leaves open


def names_of(order: Order) -> set[str]:
    names = (order.order_id, *(link.cl_ord_id for link in order.chain))
    return set(filter(None, names))


def propose(orders: list[Order], result: Reconciliation) -> list[ProposedResolution]:
    rows: dict[str | None, Fills] = {order.key: [] for order in orders}
    unnamed: dict[object, Fills] = defaultdict(list)
    sizes = {order.qty for order in orders}
    for row in result.theirs:
        if row.key in rows:
            rows[row.key].append(row)
        elif not (row.key or row.cl_ord_id or row.is_paired) and row.qty in sizes:
            unnamed[spelling(row.symbol), row.side, row.qty].append(row)
    reports = list(result.statement.last_reports.values())
    places = {
        name: place
        for place, one in enumerate(reports)
        for name in (one.cl_ord_id, one.orig_cl_ord_id, one.order_id)
    }
    found = []
    for order in orders:
        own, caution = rows[order.key], None
        side = (order.like or order).side.removesuffix("_short")
        alike = unnamed[spelling(order.symbol), side, order.qty]
        if not own and (fit := next((one for one in alike if _fits(order, one)), None)):
            alike.remove(fit)
            own, caution = [fit], f"Row {fit.row} fits it by its terms alone; ask the broker."
        place = max((places.get(name, -1) for name in names_of(order)), default=-1)
        report = reports[place] if place >= 0 else None
        if proposal := _proposal(order, own, report, result.period[0], caution):
            found.append(proposal)
    return found


def _fits(order: Order, row: BookedFill) -> bool:
    if order.filled_qty or row.at + row.span + CLOCKS_APART < order.created_at.timestamp():
        return False
    if order.price is None or row.price is None:
        return True
    return row.price <= order.price if row.side == "buy" else row.price >= order.price


def _proposal(
    order: Order, rows: Fills, report: ExecutionReport | None, since: float, caution: str | None
) -> ProposedResolution | None:
    if report and report.ord_status is OrdStatus.REJECTED:
        if not (rows or order.chain[0].status == "accepted"):
            caution = "If that reject was of a resend, the order may be working; ask the broker."
            return ProposedResolution(order.key, ["--status", "rejected"], caution)
        report = None
    if not (rows or report):
        return None
    names = names_of(order)
    earlier = [
        BookedFill(None, None, fill.qty, fill.price)
        for fill in order.fills
        if fill.at.timestamp() < since
    ]
    sums: list[tuple[Decimal, Decimal | None]] = [(order.filled_qty, order.avg_price)]
    if rows:  # a row may be for the whole order, with its earlier days
        whole = summed(rows + earlier)
        whole = summed(rows) if whole.qty > order.qty and len(rows) == 1 else whole
        sums.append((whole.qty, whole.price))
    if report:
        sums.append((report.cum_qty or ZERO, report.avg_price or None))
    filled, price = max(reversed(sums), key=lambda one: (one[0], one[1] is not None))

    named = {report and report.cl_ord_id, *(row.cl_ord_id for row in rows)}
    qty, options = order.qty, []
    for link in order.chain:
        if link.kind == "replace" and link.status == "in_doubt":
            if link.cl_ord_id in named - {order.cl_ord_id} or filled > order.qty:
                qty, options = link.qty or qty, ["--replaced"]
            else:
                caution = "The file does not show the replace. If it took effect, add --replaced."
    if filled > qty:
        caution = f"The file has {plain(filled)} filled, more than was ordered; ask the broker."
    if filled >= qty:
        status = "filled"
    elif report and report.ord_status in _ENDINGS:
        status = _ENDINGS[report.ord_status]
    elif (order.like or order).tif in IMMEDIATE:
        status = "canceled"
    else:
        status = "open"
        caution = caution or "The rest may have ended since; if so, say canceled or expired."
    if fees := total(fee for row in rows for fee in (row.commission, row.other_fees)):
        unbooked = f"`resolve` books no fees; the file has {plain(fees)}."
        caution = f"{caution or 'The file settles it.'} {unbooked}"
    options = ["--status", status, *options]
    if filled:
        options += ["--filled-qty", plain(filled)]
        options += [] if price is None else ["--avg-price", plain(to_places(price, 12))]
    order_ids = (report and report.order_id, *(row.order_id for row in rows))
    if not order.order_id and (
        order_id := next((one for one in order_ids if one and one not in names), None)
    ):
        options += ["--order-id", order_id]
    return ProposedResolution(order.key, options, caution)
