"""A gateway's data directory as a source: its messages, and the decisions that none shows."""

from pathlib import Path

from fixsafe.orders.model import ZERO, Status, plain
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.text import reason_of
from fixsafe.replay.index import LogIndex
from fixsafe.replay.sessions import Flow
from fixsafe.replay.sources import Progress, Source
from fixsafe.replay.verdicts import UNKNOWN, Decision, Decisions, ReplayedOrder
from fixsafe.store.reader import open_reader
from fixsafe.store.records import DROP_COPY_OF, MessagesEntry, OrderEntry, rest_id

_DECIDED = frozenset({Status.QUEUED, Status.IN_DOUBT, Status.NOT_PLACED})
_PROGRESS_STEP = 10_000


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
        end, records = reader.position(), reader.session_records()
        clients = {name: name.encode() for name in reader.summary.clients}
        copies = {name for name, one in records.items() if one.host.startswith(DROP_COPY_OF)}
        looked_up |= {records[name].host.removeprefix(DROP_COPY_OF) for name in copies}
        for last, entry in reader.entries(0, end):
            if isinstance(entry, MessagesEntry):
                first = last - len(entry.data) + 1
                copy = entry.session.encode() if entry.session in copies else b""
                client = clients.get(entry.session, b"")
                for position, (way, data) in enumerate(
                    zip(entry.directions, entry.data, strict=True), first
                ):
                    if rest_id(data):
                        looked_up.add(entry.session)
                        continue
                    flow = index.add(number, position, data, drop_copy=copy, client=client)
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
            if order.relay:
                decisions.relayed[order.relay.order_id] = order.key
            is_looked_up, new = order.session in looked_up, order.chain[0]
            decision = _decision(order, is_looked_up)
            if new.cl_ord_id and new.attempts[0].envelope.seq:
                decisions.sent[first_flows.get(order_number), new.cl_ord_id] = decision
            else:
                decisions.unsent.append(_without_messages(order, decision, is_looked_up))
    return count


def _decision(order: OrderRecord, is_looked_up: bool) -> Decision:
    why = reason_of(order)
    if is_looked_up:
        return Decision(order.key, order.status, why and why[1], order.filled_qty)
    if order.status in _DECIDED or order.resolution or not order.is_acknowledged:
        said = order.resolution.filled_qty if order.resolution else None
        return Decision(order.key, order.status, why and why[1], said)
    return Decision(order.key)


def _without_messages(order: OrderRecord, decision: Decision, is_rest: bool) -> ReplayedOrder:
    cl_ord_id, order_id = (order.cl_ord_id, order.order_id) if is_rest else (None, None)
    return ReplayedOrder(
        cl_ord_id,
        (cl_ord_id,) if cl_ord_id else (),
        decision.status or UNKNOWN,
        plain(decision.filled_qty or ZERO),
        plain(order.params.qty),
        order.params.symbol,
        order.params.side,
        order_id,
        decision.reason,
        order.session,
        order.created_at,
        key=order.key,
    )
