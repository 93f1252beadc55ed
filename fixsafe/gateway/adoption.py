"""Taking a working order that this store did not send under a key."""

from itertools import islice

from fixsafe.errors import InvalidRequest, NotFound, WrongState
from fixsafe.orders import validation
from fixsafe.orders.model import LIVE, ExecutionReport, OrdStatus
from fixsafe.orders.protocol import Adoption
from fixsafe.store.records import ForeignEntry
from fixsafe.store.snapshot import Snapshot
from fixsafe.wire import tags

SEARCHED_MAX = 20_000  # of the latest foreign reports
_NAMES = ("cl_ord_id", "order_id")


def prepare(fields: dict[str, object], store: Snapshot) -> Adoption:
    """The order's terms are the caller's, and where those say nothing, its reports'."""
    cl_ord_id, order_id = (validation.check_id(name, fields.pop(name, None)) for name in _NAMES)
    if not (cl_ord_id or order_id):
        raise InvalidRequest("cl_ord_id: give the order's ClOrdID at the venue, or its order_id")
    entries = _reports_on(cl_ord_id, order_id, fields.get("session"), store)
    reports = [entry.report for entry in entries]
    is_default = "account" not in fields and any(one.account for one in reports)
    if entries:
        latest = reports[-1]
        if latest.ord_status not in (*LIVE, OrdStatus.DONE_FOR_DAY):
            raise WrongState(
                f"the venue says that this order is {latest.ord_status}; to count its fills, use "
                "`fixsafe positions adjust`"
            )
        held_as = (one.cl_ord_id for one in reversed(reports) if one.ord_status in _AT_REST)
        cl_ord_id, order_id = next(filter(None, held_as), cl_ord_id), latest.order_id or order_id
        fields = {"session": entries[-1].session} | _terms(reports, fields)
    elif not fields.keys() >= {"symbol", "side", "qty"}:
        raise NotFound(
            "no foreign report names this order; `fixsafe order list --foreign` lists them. To "
            "adopt it all the same, also give its symbol, side, qty and price"
        )
    if not cl_ord_id:
        raise InvalidRequest("cl_ord_id: no report has it, and a cancel needs it; give it")
    history = [(entry.report, entry.at) for entry in entries]
    return Adoption(validation.parse_order(fields), cl_ord_id, order_id, history, is_default)


_AT_REST = (OrdStatus.WORKING, OrdStatus.PENDING_NEW, OrdStatus.DONE_FOR_DAY)


def _reports_on(
    cl_ord_id: str | None, order_id: str | None, session: object, store: Snapshot
) -> list[ForeignEntry]:
    """Oldest first, and under any of the order's ClOrdIDs."""
    recent = [
        entry
        for entry in map(store.entry, islice(store.latest_foreign(), SEARCHED_MAX))
        if isinstance(entry, ForeignEntry) and session in (None, entry.session)
    ]
    named = [
        entry
        for entry in recent
        if (entry.report.cl_ord_id == cl_ord_id if cl_ord_id else entry.report.order_id == order_id)
    ]
    if len({(entry.session, entry.report.symbol or named[0].report.symbol) for entry in named}) > 1:
        raise InvalidRequest("several orders have this ID; give the session, and the cl_ord_id")
    if not (named and named[0].report.order_id):
        return named[::-1]
    newest = named[0]
    return [
        entry
        for entry in reversed(recent)
        if (entry.session, entry.report.order_id) == (newest.session, newest.report.order_id)
        if entry.report.symbol in (None, newest.report.symbol)
    ]


def _terms(reports: list[ExecutionReport], given: dict[str, object]) -> dict[str, object]:
    names = ("symbol", "side", "qty", "price", "stop_price", "type", "tif", "account", "instrument")
    terms = {name: value for one in reports for name in names if (value := getattr(one, name))}
    if own_side := reports[-1].own_side:
        terms["side"] = own_side
    if suffix := reports[-1].suffix:
        terms["tags"] = [(tags.SYMBOL_SFX, suffix)]
    if terms.get("tif") == "gtd":
        terms["tif"] = "gtc"  # its expire_time is the venue's to keep
    terms |= given
    has_prices = "price" in terms, "stop_price" in terms
    by_prices = {(True, False): "limit", (False, True): "stop", (True, True): "stop_limit"}
    return {"type": by_prices.get(has_prices, "market")} | terms
