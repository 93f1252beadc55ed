"""A replay's results as plain data, for the terminal, JSON and the page alike."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import isfinite
from time import gmtime, strftime
from typing import Literal

from msgspec import Struct

from fixsafe.replay import decoding
from fixsafe.replay.findings import Finding, Severity, counted
from fixsafe.replay.index import REQUEST_TYPES
from fixsafe.replay.run import Replay
from fixsafe.replay.sessions import Session
from fixsafe.replay.verdicts import Order, Part
from fixsafe.wire.message import split

_HEADLINES = {
    "duplicate_order": "placed twice",
    "overfill": "overfilled",
    "broken_chain": "with a broken chain",
    "unanswered_order": "never answered",
}


class Step(Struct, omit_defaults=True):
    """One message of a timeline. `web/timeline.js` draws a list of these."""

    time: str | None
    sender: str
    target: str
    is_request: bool
    title: str
    summary: str
    file: str
    line: int
    raw: str  # masked, with | between the fields
    fields: list[decoding.Field] = []
    marks: list[str] = []  # the kinds of the findings that point at it


class Place(Struct):
    file: str
    line: int


class FindingView(Struct):
    kind: str
    severity: Severity
    file: str
    line: int
    message: str
    session: str
    cl_ord_id: str | None
    extra_qty: str | None
    count: int
    places: list[Place]
    evidence: list[Step]


class OrderView(Struct, omit_defaults=True, gc=False):
    cl_ord_id: str | None
    chain: Sequence[str]
    status: str
    filled_qty: str
    qty: str | None
    symbol: str | None
    side: str | None
    order_id: str | None
    reason: str | None
    session: str
    time: str | None
    file: str | None
    line: int | None
    sendings: int
    key: str | None = None
    venue_orders: Sequence[Part] | None = None
    timeline: list[Step] | None = None


class SessionView(Struct):
    name: str
    version: str
    sent: int
    received: int
    first_time: str | None
    last_time: str | None
    logons: int
    resets: int
    gaps: int
    resend_requests: int
    resent: int


class Verdict(Struct):
    level: Literal["error", "warning", "clean"]
    headline: str
    detail: str


class Views:
    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self._files = [source.name for source in replay.sources]

    def counts(self) -> dict[str, object]:
        by_type: Counter[str] = Counter()
        for flow in self.replay.index.flows:
            for name, count in flow.types.items():
                by_type[name.decode(errors="replace")] += count
        sources = self.replay.sources
        return {
            "messages": by_type.total(),
            "by_type": dict(sorted(by_type.items())),
            "files": [{"file": source.name, "messages": source.messages} for source in sources],
        }

    def verdict(self) -> Verdict:
        replay = self.replay
        kinds = Counter(finding.kind for finding in replay.findings)
        statuses = Counter(order.status for order in (*replay.orders, *replay.other_orders))
        problems = [
            f"{counted(kinds[kind], 'order')} {what}"
            for kind, what in _HEADLINES.items()
            if kinds[kind]
        ]
        if statuses["in_doubt"] > kinds["unanswered_order"]:
            problems.append(f"{counted(statuses['in_doubt'], 'order')} in doubt")
        if statuses["sent"] and not replay.has_errors:
            problems.append(f"{counted(statuses['sent'], 'order')} with no answer in this log")
        messages = sum(source.messages for source in replay.sources)
        files = sum(source.messages > 0 for source in replay.sources)
        tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        detail = (
            f"{counted(messages, 'message')} in {counted(files, 'file')}, "
            f"{counted(len(replay.sessions), 'session')}, {counted(statuses.total(), 'order')}"
            f"{tally and ': '}{tally}."
        )
        if replay.has_errors:
            return Verdict("error", f"{'; '.join(problems)}.", detail)
        if reused := self._count_reused():
            problems.insert(0, f"{counted(reused, 'ClOrdID')} used for several venue orders")
            return Verdict("warning", f"{'; '.join(problems)}.", detail)
        if problems:
            return Verdict("warning", f"No sign of a doubled order; {'; '.join(problems)}.", detail)
        if not statuses:
            return Verdict("warning", "There is no order to judge.", detail)
        if kinds["sequence_gap"] or kinds["truncated"]:
            return Verdict("warning", "No sign of a doubled order; messages are missing.", detail)
        return Verdict("clean", "No order here was placed twice, and none is in doubt.", detail)

    def _count_reused(self) -> int:
        """A retry at a new price looks like this, so the verdict cannot be clean."""
        reused = {
            (finding.session, finding.cl_ord_id)
            for finding in self.replay.findings
            if finding.kind == "cl_ord_id_reused"
        }
        orders = self.replay.orders
        return sum(len(order.venue_orders) > 1 and order.identity in reused for order in orders)

    def sessions(self) -> list[SessionView]:
        return [_session(session) for session in self.replay.sessions]

    def finding(self, finding: Finding, with_fields: bool = False) -> FindingView:
        places = [Place(self._files[source], line) for source, line in finding.places]
        return FindingView(
            finding.kind,
            finding.severity,
            places[0].file,
            places[0].line,
            finding.message,
            finding.session.name,
            finding.cl_ord_id,
            finding.extra_qty,
            finding.count,
            places,
            self.steps(finding.evidence, with_fields, [finding]),
        )

    def order(self, order: Order) -> OrderView:
        session = order.session
        return OrderView(
            order.cl_ord_id,
            order.chain,
            order.status,
            order.filled_qty,
            order.qty,
            order.symbol,
            order.side,
            order.order_id,
            order.reason,
            session if isinstance(session, str) else session.name,
            _iso(order.time),
            self._files[order.source] if order.line else None,
            order.line or None,
            order.sendings,
            order.key,
            order.venue_orders or None,
        )

    def steps(
        self, refs: Sequence[int], with_fields: bool = False, findings: Sequence[Finding] = ()
    ) -> list[Step]:
        index, steps = self.replay.index, []
        for logged in map(index.spool.get, refs):
            message = split(index.secrets.masked(logged.message.raw))
            dictionary, flow = decoding.dictionary_for(message), logged.flow
            is_answer = message.type in ("8", "9") or flow is not flow.session.flows[0]
            step = Step(
                _iso(logged.time),
                flow.sender,
                flow.target,
                message.type in REQUEST_TYPES or not is_answer,
                decoding.title(message, dictionary),
                decoding.summary(message, dictionary),
                self._files[logged.source],
                logged.line,
                message.raw.decode(errors="replace").replace("\x01", "|"),
                decoding.fields(message, dictionary) if with_fields else [],
                [one.kind for one in findings if logged.ref == one.ref],
            )
            steps.append(step)
        return steps

    @cached_property
    def findings_by_order(self) -> dict[object, list[Finding]]:
        """By `Order.identity`, worst first."""
        found: dict[object, list[Finding]] = {}
        for finding in self.replay.findings:
            found.setdefault((finding.session, finding.cl_ord_id), []).append(finding)
        return found

    def worst_orders_first(self) -> list[Order]:
        """Those with findings, then those in doubt, then the rest by time."""
        replay = self.replay
        ranks = {identity: rank for rank, identity in enumerate(self.findings_by_order)}
        return sorted(
            (*replay.orders, *replay.other_orders),
            key=lambda one: ranks.get(one.identity, len(ranks) + (one.status != "in_doubt")),
        )


def _session(session: Session) -> SessionView:
    ours, theirs = session.flows
    return SessionView(
        session.name,
        session.version,
        ours.types.total(),
        theirs.types.total(),
        _iso(min(ours.first_time, theirs.first_time)),
        _iso(max(ours.last_time, theirs.last_time)),
        max(ours.types[b"A"], theirs.types[b"A"]),
        max(len(ours.resets), len(theirs.resets)),
        len(ours.gaps) + len(theirs.gaps),
        ours.types[b"2"] + theirs.types[b"2"],
        ours.resent + theirs.resent,
    )


def _iso(time: float) -> str | None:
    if not (time and isfinite(time)):
        return None
    second, millisecond = divmod(int(time * 1000 + 0.01), 1000)
    return f"{_iso_second(second)}.{millisecond:03d}Z"


@lru_cache(maxsize=64)
def _iso_second(second: int) -> str:
    return strftime("%Y-%m-%dT%H:%M:%S", gmtime(second))
