"""A whole replay, from paths to results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from fixsafe.config.profiles import load_profile
from fixsafe.errors import ConfigError, InvalidRequest
from fixsafe.replay.clocks import compare_clocks
from fixsafe.replay.decoding import ids
from fixsafe.replay.findings import Findings, ReplayFinding, Scope
from fixsafe.replay.index import NEW_TYPES, LogIndex
from fixsafe.replay.journal import read_journal
from fixsafe.replay.numbering import examine_sessions
from fixsafe.replay.ordering import as_made, in_order
from fixsafe.replay.retries import flag_retries
from fixsafe.replay.secrets import Secrets
from fixsafe.replay.sessions import LoggedSession
from fixsafe.replay.sources import Source, UnreadableFile, cannot_read, find_sources, open_logs
from fixsafe.replay.spool import LogEntry
from fixsafe.replay.tracked import TrackedOrder
from fixsafe.replay.tracker import Tracker
from fixsafe.replay.verdicts import Decisions, OrderChecker, ReplayedOrder
from fixsafe.venues.profile import Profile
from fixsafe.wire.message import split

# Told the stage, how much more of it is done, and its total (0 if that is unknown).
Progress = Callable[[str, int, int], None]

_EVERYTHING = Scope()
_PROGRESS_STEP = 1000
_SESSIONS_NAMED_MAX = 20


@dataclass
class Replay:
    """The lists hold what is in the scope. The verdict rests on `whole_*`."""

    index: LogIndex
    scope: Scope
    sources: list[Source] = field(default_factory=list)
    sessions: list[LoggedSession] = field(default_factory=list)
    orders: list[ReplayedOrder] = field(default_factory=list)  # with a NewOrderSingle in the log
    other_orders: list[ReplayedOrder] = field(default_factory=list)
    # As a gateway's FIX clients have them. The venue's side has them again, and only that counts.
    client_orders: list[ReplayedOrder] = field(default_factory=list)
    findings: list[ReplayFinding] = field(default_factory=list)
    whole_orders: list[ReplayedOrder] = field(default_factory=list)
    whole_findings: list[ReplayFinding] = field(default_factory=list)

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


@contextmanager
def replay(
    paths: Sequence[str],
    scope: Scope = _EVERYTHING,
    progress: Progress = lambda *_: None,
    profile_name: str = "fix44",
) -> Iterator[Replay]:
    """The result's messages can be read until the block ends."""
    profile, decisions = _load(profile_name), Decisions()
    switch = profile.logon.cancel_on_disconnect
    secrets = Secrets(public_tags=[*profile.logon.constants, *([switch.tag] if switch else [])])
    index = LogIndex(Findings(scope), secrets)
    result = Replay(index, scope)
    with closing(index.spool):
        _read(result, find_sources(paths), decisions, progress)
        if not any(source.messages for source in result.sources) and not decisions.unsent:
            source = next((one for one in result.sources if one.problem), None)
            raise _no_message(source or Source(", ".join(paths)))
        index.close()
        _choose_sessions(result, decisions)
        compare_clocks(index)
        examine_sessions(index)
        tracker = Tracker(profile.answers, index.findings)
        _judge(result, tracker, OrderChecker(index, decisions), progress)
        for order in decisions.unsent:
            is_in_time = scope.since <= order.time <= scope.until
            order.is_shown = is_in_time and scope.session in (None, order.session)
            result.other_orders.append(order)
        for order in result.client_orders:
            order.key = decisions.relayed.get(order.order_id)
        result.whole_orders = result.orders + result.other_orders
        flag_retries(result.whole_orders, index)
        result.whole_findings = index.findings.worst_first()
        _narrow(result)
        yield result


def _load(name: str) -> Profile:
    try:
        profile = load_profile(name, Path())
    except ConfigError as error:
        raise InvalidRequest(f"--profile: {error}") from None
    if not isinstance(profile, Profile):
        raise InvalidRequest(f"--profile: {name} is for REST; give a FIX venue's profile")
    return profile


def _read(result: Replay, files: list[Source], decisions: Decisions, progress: Progress) -> None:
    sources, total = result.sources, sum(file.size for file in files)

    def advance(count: int) -> None:
        progress("Reading", count, total)

    def flag(cause: object) -> None:
        text = f"This file could not be read, so orders may be missing: {cause}."
        result.index.findings.add_for_file("unreadable_file", len(sources) - 1, 0, text)

    for file in files:
        if file.is_store:
            file.messages = read_journal(len(sources), file, result.index, decisions, advance)
            sources.append(file)
            continue
        known = len(sources)
        try:
            for log, chunks in open_logs(file, advance):
                sources.append(log)
                result.index.read(len(sources) - 1, log, chunks)
                if not (log.messages or log.is_companion):
                    if log.is_named:
                        raise _no_message(log)
                    if log.problem:
                        flag(log.problem)
            if len(sources) == known:  # an archive with no file in it
                sources.append(file)
        except UnreadableFile as cause:
            if file.is_named:
                raise cannot_read(file.name, cause) from None
            if not sources or sources[-1] is not file:
                sources.append(file)
            file.problem = str(cause)
            flag(cause)


def _no_message(source: Source) -> InvalidRequest:
    cause = source.problem or "nothing runs from 8=FIX to 10=nnn"
    return InvalidRequest(
        f"no FIX message in {source.name}: {cause}. Give a message log, or name a folder to have "
        "its other text files skipped."
    )


def _choose_sessions(result: Replay, decisions: Decisions) -> None:
    sessions, name = result.index.sessions, result.scope.session
    result.sessions = [session for session in sessions if not name or session.is_called(name)]
    if name and not result.sessions and all(one.session != name for one in decisions.unsent):
        names = ", ".join(session.name for session in sessions[:_SESSIONS_NAMED_MAX])
        names += ", ..." if len(sessions) > _SESSIONS_NAMED_MAX else ""
        raise InvalidRequest(f"--session: there is no session {name}; use one of {names}")


def _judge(result: Replay, tracker: Tracker, checker: OrderChecker, progress: Progress) -> None:
    index, scope = result.index, result.scope
    total, done, is_filtered = index.filed, 0, scope != _EVERYTHING
    has_sub_ids = any(any(session.sub_ids) for session in index.sessions)
    for chain in index.take_chains():
        done += len(chain)
        if done >= _PROGRESS_STEP:
            progress("Replaying", done, total)
            done = 0
        for part in _by_session(chain) if has_sub_ids else [chain]:
            for order, messages, is_listed in _orders(in_order(part, index.spool), tracker):
                row = checker.conclude(order, messages)
                session = order.first.flow.session
                if is_filtered:
                    row.is_shown = scope.holds(session, messages[0].at, messages[-1].at)
                rows = result.orders if is_listed else result.other_orders
                (result.client_orders if session.client else rows).append(row)


def _by_session(chain: list[LogEntry]) -> list[list[LogEntry]]:
    """Sessions that differ in their SubIDs may each count their own ClOrdIDs."""
    placing = {one.flow.session.sub_ids for one in chain if one.message.type in NEW_TYPES}
    if len(placing) < 2:
        return [chain]
    parts: dict[tuple[str, str], list[LogEntry]] = {}
    for logged in chain:
        parts.setdefault(logged.flow.session.sub_ids, []).append(logged)
    return list(parts.values())


def _orders(
    chain: list[LogEntry], tracker: Tracker
) -> list[tuple[TrackedOrder, list[LogEntry], bool]]:
    """Each order, its messages, and whether it belongs in `Replay.orders`."""
    made = as_made(chain)
    orders, owners = tracker.replay(made)
    if len(orders) == 1:
        return [(orders[0], chain, _is_single(orders[0]))]
    owner_of = {logged.ref: id(owner) for logged, owner in zip(made, owners, strict=True)}
    shares: dict[int, list[LogEntry]] = {}
    for logged in chain:
        shares.setdefault(owner_of[logged.ref], []).append(logged)
    # With no ExecutionReport for any use of a ClOrdID, only the latest is listed.
    reported = {
        owner.origin.cl_ord_id
        for logged, owner in zip(made, owners, strict=True)
        if logged.message.type == "8"
    }
    latest = {order.origin.cl_ord_id: order for order in orders if order.sendings}

    def is_listed(order: TrackedOrder) -> bool:
        name = order.origin.cl_ord_id
        return _is_single(order) and (name in reported or latest[name] is order)

    return [(order, shares[id(order)], is_listed(order)) for order in orders if id(order) in shares]


def _is_single(order: TrackedOrder) -> bool:
    return bool(order.sendings) and order.sendings[0].message.type == "D"


def _narrow(result: Replay) -> None:
    """Give each order its findings, and keep what the scope holds."""
    wanted = {ref for finding in result.whole_findings for ref in finding.orders}
    by_ref = {order.ref: order for order in result.whole_orders if order.ref in wanted}
    name = result.scope.order
    if name is not None:
        for order in result.client_orders:
            order.is_shown = order.is_shown and _has_id(order, name, result.index)
        keys = {order.key for order in result.client_orders if order.is_shown and order.key}
        for order in result.whole_orders:
            order.is_shown = order.is_shown and (
                order.key in keys or _has_id(order, name, result.index)
            )
    for finding in result.whole_findings:
        if finding.may_hide_orders:
            finding.is_shown = True
        elif finding.session and name is not None:
            finding.is_shown = False
        for order in filter(None, map(by_ref.get, finding.orders)):
            order.findings += (finding,)
            finding.cl_ord_id = finding.cl_ord_id or order.cl_ord_id
            finding.is_shown = finding.is_shown or order.is_shown
    result.findings = [finding for finding in result.whole_findings if finding.is_shown]
    for orders in (result.orders, result.other_orders, result.client_orders):
        orders[:] = sorted(filter(attrgetter("is_shown"), orders), key=attrgetter("time"))
        if name is not None:
            orders.sort(key=lambda order: not order.is_called(name))


def _has_id(order: ReplayedOrder, name: str, index: LogIndex) -> bool:
    field = b"=%b\x01" % name.encode(errors="replace")
    refs = (ref for ref in order.refs if index.spool.holds(ref, field))
    raws = (index.secrets.masked(index.spool.get(ref).message.raw) for ref in refs)
    return order.is_called(name) or any(name in ids(split(raw)) for raw in raws)
