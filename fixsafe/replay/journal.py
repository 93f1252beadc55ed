"""A gateway's data directory as a source: its messages, and the decisions that none shows."""

from decimal import Decimal
from pathlib import Path

from msgspec import Struct

from fixsafe.orders.order import Status
from fixsafe.replay.index import Index
from fixsafe.replay.sessions import Flow
from fixsafe.replay.sources import Progress, Source
from fixsafe.store.entries import MessageEntry, OrderEntry, rest_id
from fixsafe.store.reader import open_reader

_DECIDED = frozenset({Status.QUEUED, Status.IN_DOUBT, Status.NOT_PLACED})
_PROGRESS_STEP = 10_000


class Decision(Struct, gc=False):
    """What the gateway last held about an order. `status` is None where reports alone say it."""

    key: str
    session: str
    at: float
    symbol: str
    side: str
    qty: Decimal
    status: Status | None
    reason: str | None
    filled_qty: Decimal | None  # as a person gave it
    cl_ord_id: str | None = None  # these two only for a REST order, which no FIX message shows
    order_id: str | None = None


class Decisions:
    def __init__(self) -> None:
        # By first ClOrdID, and with no flow if the order's messages were archived.
        self.sent: dict[tuple[Flow | None, str], Decision] = {}
        self.unsent: list[Decision] = []  # by FIX


def read_journal(
    number: int, source: Source, index: Index, decisions: Decisions, progress: Progress
) -> int:
    """Read up to the last commit, beside a running gateway. Returns the count of messages."""
    flows: dict[str, Flow] = {}
    latest: dict[int, Decision] = {}
    names: dict[int, tuple[Flow | None, str]] = {}
    over_rest: set[str] = set()  # sessions
    looked_up: set[str] = set()  # sessions that FIX messages alone may not explain
    sent_by_fix: set[int] = set()
    count = 0
    with open_reader(Path(source.path)) as reader:
        end = reader.position()
        for position, entry in reader.entries(0, end):
            if isinstance(entry, MessageEntry) and rest_id(entry.data):
                over_rest.add(entry.session)
                looked_up.add(entry.session)
            elif isinstance(entry, MessageEntry):
                over_rest.discard(entry.session)
                flow = index.add(number, position, entry.data)
                flow.session.alias = entry.session
                flows[entry.session] = flow if entry.direction == "out" else flow.reverse
                count += 1
            elif isinstance(entry, OrderEntry):
                order = entry.change.order
                decide = _rest_decision if order.session in looked_up else _decision
                latest[order.number] = decide(entry)
                if any(sent.ticket for link in entry.change.requests for sent in link.attempts):
                    sent_by_fix.add(order.number)
                if order.session in over_rest and order.number not in sent_by_fix:
                    names.pop(order.number, None)
                elif order.cl_ord_id and order.number not in names:
                    names[order.number] = flows.get(order.session), order.cl_ord_id
            if position % _PROGRESS_STEP == 0:
                progress(source.size * _PROGRESS_STEP // end)
    for order_number, decision in latest.items():
        if order_number in names:
            decisions.sent[names[order_number]] = decision
        else:
            decisions.unsent.append(decision)
    return count


def _rest_decision(entry: OrderEntry) -> Decision:
    order, decision = entry.change.order, _decision(entry)
    decision.status, decision.reason = order.status, order.reason
    decision.filled_qty = order.filled_qty
    decision.cl_ord_id, decision.order_id = order.cl_ord_id, order.order_id
    return decision


def _decision(entry: OrderEntry) -> Decision:
    order, terms = entry.change.order, entry.change.order.terms
    is_decided = order.status in _DECIDED or order.resolution is not None or not order.known
    return Decision(
        order.key,
        order.session,
        order.created_at,
        terms.symbol,
        terms.side,
        terms.qty,
        order.status if is_decided else None,
        order.reason if is_decided else None,
        order.resolution.filled_qty if order.resolution else None,
    )
