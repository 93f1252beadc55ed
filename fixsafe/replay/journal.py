"""A gateway's data directory as a source: its messages, and the decisions that none shows."""

from decimal import Decimal
from pathlib import Path

from msgspec import Struct

from fixsafe.orders.model import Status
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.text import reason_of
from fixsafe.replay.index import LogIndex
from fixsafe.replay.sessions import Flow
from fixsafe.replay.sources import Progress, Source
from fixsafe.store.reader import open_reader
from fixsafe.store.records import MessagesEntry, OrderEntry, rest_id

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
    number: int, source: Source, index: LogIndex, decisions: Decisions, progress: Progress
) -> int:
    """Read up to the last commit, beside a running gateway. Returns the count of messages."""
    flows: dict[str, Flow] = {}
    first_flows: dict[int, Flow | None] = {}  # by order number: its session's when it left
    latest: dict[int, int] = {}  # the position of each order's last entry
    looked_up: set[str] = set()  # sessions that FIX messages alone may not explain
    count = reported = 0
    with open_reader(Path(source.path)) as reader:
        end = reader.position()
        for last, entry in reader.entries(0, end):
            if isinstance(entry, MessagesEntry):
                first = last - len(entry.data) + 1
                for position, (way, data) in enumerate(
                    zip(entry.directions, entry.data, strict=True), first
                ):
                    if rest_id(data):
                        looked_up.add(entry.session)
                        continue
                    flow = index.add(number, position, data)
                    flow.session.alias = entry.session
                    flows[entry.session] = flow if way == "out" else flow.reverse
                    count += 1
            elif isinstance(entry, OrderEntry):
                latest[entry.number] = last
                if entry.status is not Status.QUEUED:
                    first_flows.setdefault(entry.number, flows.get(entry.session))
            if last - reported >= _PROGRESS_STEP:
                progress(source.size * (last - reported) // end)
                reported = last
        for order_number, position in latest.items():
            with reader.snapshot(with_indexes=False) as store:
                order = store.order_at(position)
            assert order is not None
            decision, new = _decision(order, order.session in looked_up), order.chain[0]
            if new.cl_ord_id and new.attempts[0].envelope.seq:
                decisions.sent[first_flows.get(order_number), new.cl_ord_id] = decision
            else:
                decisions.unsent.append(decision)
    return count


def _decision(order: OrderRecord, is_looked_up: bool) -> Decision:
    params, why = order.params, reason_of(order)
    about = order.key, order.session, order.created_at, params.symbol, params.side, params.qty
    if is_looked_up:
        names = order.cl_ord_id, order.order_id
        return Decision(*about, order.status, why and why[1], order.filled_qty, *names)
    if order.status in _DECIDED or order.resolution or not order.is_acknowledged:
        said = order.resolution.filled_qty if order.resolution else None
        return Decision(*about, order.status, why and why[1], said)
    return Decision(*about, None, None, None)
