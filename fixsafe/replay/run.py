"""A whole replay, from paths to results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from fixsafe.config.profiles import load_profile
from fixsafe.errors import InvalidRequest
from fixsafe.replay.findings import Finding, Findings, Scope
from fixsafe.replay.index import Index
from fixsafe.replay.journal import Decisions, read_journal
from fixsafe.replay.numbering import examine_sessions
from fixsafe.replay.ordering import as_made, compare_clocks, in_order
from fixsafe.replay.placement import Placement
from fixsafe.replay.scanning import scan
from fixsafe.replay.sessions import Session
from fixsafe.replay.sources import Source, find_sources, read_chunks
from fixsafe.replay.spool import Logged
from fixsafe.replay.tracker import Tracker
from fixsafe.replay.verdicts import Judge, Order, without_messages
from fixsafe.venues.profile import Profile
from fixsafe.wire import tags

# Told the stage, how much more of it is done, and its total (0 if that is unknown).
Progress = Callable[[str, int, int], None]

_EVERYTHING = Scope()
_PROGRESS_STEP = 1000


@dataclass
class Replay:
    sources: list[Source]
    index: Index
    sessions: list[Session] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)  # those with a NewOrderSingle in the log
    other_orders: list[Order] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def narrow(self, name: str) -> None:
        """Keep only the orders with this ClOrdID, OrderID or key, and their findings."""
        self.orders = [order for order in self.orders if order.is_called(name)]
        self.other_orders = [order for order in self.other_orders if order.is_called(name)]
        kept = {order.identity for order in (*self.orders, *self.other_orders)}
        self.findings = [one for one in self.findings if (one.session, one.cl_ord_id) in kept]


@contextmanager
def replay(
    paths: Sequence[str], scope: Scope = _EVERYTHING, progress: Progress = lambda *_: None
) -> Iterator[Replay]:
    """The result's messages can be read until the block ends."""
    findings, decisions = Findings(scope), Decisions()
    result = Replay(find_sources(paths), Index(findings))
    with closing(result.index.spool):
        _read(result, decisions, progress)
        if not any(source.messages for source in result.sources) and not decisions.unsent:
            raise _no_message(", ".join(paths))
        _settle_sessions(result, scope, decisions)
        examine_sessions(result.index, findings)
        _judge(result, scope, findings, decisions, progress)
        result.findings = findings.worst_first()
        yield result


def _read(result: Replay, decisions: Decisions, progress: Progress) -> None:
    total = sum(source.size for source in result.sources)

    def advance(count: int) -> None:
        progress("Reading", count, total)

    for number, source in enumerate(result.sources):
        if source.is_store:
            source.messages = read_journal(number, source, result.index, decisions, advance)
            continue
        has_fix = result.index.read(number, source, scan(read_chunks(source, advance)))
        if source.must_have_fix and not has_fix:
            raise _no_message(source.name)


def _no_message(name: str) -> InvalidRequest:
    return InvalidRequest(
        f"no FIX message in {name}: nothing runs from 8=FIX to 10=nnn. Give a message log, as "
        "plain text (not UTF-16) or gzip. Name a folder to have its other files skipped."
    )


def _settle_sessions(result: Replay, scope: Scope, decisions: Decisions) -> None:
    index = result.index
    for flow in index.flows:
        flow.close()
    compare_clocks(index)
    # A cut-off message may have left a session with half a name.
    sessions = [one for one in index.sessions if any(flow.types for flow in one.flows)]
    for session in sessions:
        one, other = session.flows
        if other.types[b"D"] + one.types[b"8"] > one.types[b"D"] + other.types[b"8"]:
            session.flows = other, one
    name = scope.session
    result.sessions = [session for session in sessions if not name or session.is_called(name)]
    if name and not result.sessions and all(one.session != name for one in decisions.unsent):
        names = ", ".join(session.name for session in sessions[:20])
        raise InvalidRequest(f"--session: there is no session {name}; use one of {names}")


def _judge(
    result: Replay, scope: Scope, findings: Findings, decisions: Decisions, progress: Progress
) -> None:
    index = result.index
    generic = load_profile("fix44", Path())
    assert isinstance(generic, Profile)
    tracker = Tracker(generic.answers, findings)
    judge = Judge(index, findings, decisions)
    total, done = index.filed, 0
    for thread in index.take_threads():
        done += len(thread)
        if done >= _PROGRESS_STEP:
            progress("Replaying", done, total)
            done = 0
        thread = in_order(thread, index.spool)
        orders = tracker.replay(as_made(thread))
        shares = _share_out(thread, orders) if len(orders) > 1 else {}
        for name, uses in orders.items():
            messages = shares.get(name, thread)
            order, first = judge.conclude(name, uses, messages), uses[0].first
            if scope.holds(first.flow.session, messages[0].at, messages[-1].at):
                is_single = first.message.type == "D" or _has_single(uses)
                (result.orders if is_single else result.other_orders).append(order)
    for decision in decisions.unsent:
        if scope.session in (None, decision.session) and scope.since <= decision.at <= scope.until:
            result.other_orders.append(without_messages(decision))
    result.orders.sort(key=attrgetter("time"))
    result.other_orders.sort(key=attrgetter("time"))


def _has_single(uses: list[Placement]) -> bool:
    return any(sent.message.type == "D" for use in uses for sent in use.sendings)


def _share_out(thread: list[Logged], orders: dict[str, list[Placement]]) -> dict[str, list[Logged]]:
    """Reused IDs can tie several orders into one thread. Each gets the messages under its IDs."""
    owners: dict[str, set[str]] = {}
    for name, uses in orders.items():
        for use in uses:
            for link in use.chain:
                owners.setdefault(link, set()).add(name)
    shares: dict[str, list[Logged]] = {}
    for logged in thread:
        for name in owners.get(logged.message.get(tags.CL_ORD_ID) or "", ()):
            shares.setdefault(name, []).append(logged)
    return shares
