"""A replay's results as plain data, for the terminal, JSON and the page alike."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from math import isfinite
from operator import attrgetter
from time import gmtime, strftime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from fixsafe.replay import decoding
from fixsafe.replay.findings import ReplayFinding, Scope, counted
from fixsafe.replay.index import REQUEST_TYPES
from fixsafe.replay.run import Replay
from fixsafe.replay.sessions import LoggedSession
from fixsafe.replay.verdicts import ReplayedOrder
from fixsafe.wire.message import Message, split

_HEADLINES = {
    "duplicate_order": ("order", "placed twice"),
    "overfill": ("order", "overfilled"),
    "broken_chain": ("order", "with a broken chain"),
    "unanswered_order": ("order", "never answered"),
    "unreadable_file": ("file", "could not be read"),
    "possible_retry": ("order", "may have been doubled by a retry"),
}
# These place, change or cancel orders, but are not followed to their answers.
_NOT_JUDGED = {
    "E": "NewOrderList",
    "K": "ListCancelRequest",
    "L": "ListExecute",
    "s": "NewOrderCross",
    "t": "CrossOrderCancelReplaceRequest",
    "u": "CrossOrderCancelRequest",
    "q": "OrderMassCancelRequest",
    "CA": "OrderMassActionRequest",
    "DJ": "MassOrder",
}
_SKIPPED_NAMED_MAX = 20
_BATCH = 1000
_NOT_PLAIN = re.compile(r"[^ -~]+")

Level = Literal["error", "warning", "clean"]


class TimelineStep(Struct, omit_defaults=True):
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
    fields: list[decoding.DecodedField] = []
    marks: list[str] = []  # the kinds of the findings that point at it
    client: str | None = None  # in the console, if the message is to or from that FIX client


class Verdict(Struct):
    level: Level
    headline: str
    detail: str
    skipped: str | None  # the files that held no message
    shown: str | None  # what a filter has left; the rest is about the whole log


class Views:
    def __init__(self, replay: Replay, files: list[str] | None = None) -> None:
        """`files` stand in for the paths of the sources."""
        self.replay = replay
        self.files = files or [source.name for source in replay.sources]

    def json_pieces(self, with_timelines: bool = False) -> Iterator[str]:
        """One JSON object, in pieces, so that a million orders need no more memory."""
        replay, by_type = self.replay, self._by_type()
        head = {
            "messages": by_type.total(),
            "by_type": dict(sorted(by_type.items())),
            "files": [{"file": one.name, "messages": one.messages} for one in replay.sources],
            "verdict": self.verdict(),
            "sessions": self.sessions(),
        }
        yield _encode(head).removesuffix("}")
        yield from _list("findings", map(self._finding, replay.findings))
        for name in ("orders", "other_orders", "client_orders"):
            orders = getattr(replay, name)
            yield from _list(name, (self.order(order, with_timelines) for order in orders))
        yield "}\n"

    def _by_type(self) -> Counter[str]:
        by_type: Counter[str] = Counter()
        for flow in set(self.replay.index.flows):
            for name, count in flow.types.items():
                by_type[name.decode(errors="replace")] += count
        return by_type

    def verdict(self) -> Verdict:
        replay = self.replay
        statuses = Counter(map(attrgetter("status"), replay.whole_orders))
        level, headline = self._headline(statuses)
        messages = sum(source.messages for source in replay.sources)
        files = sum(source.messages > 0 for source in replay.sources)
        tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        detail = (
            f"{counted(messages, 'message')} in {counted(files, 'file')}, "
            f"{counted(len(replay.index.sessions), 'session')}, "
            f"{counted(statuses.total(), 'order')}{tally and ': '}{tally}."
        )
        if any(session.client for session in replay.index.sessions):
            detail += " Orders are counted on the venue's side; --session NAME lists a client's."
        if replay.scope == Scope():
            return Verdict(level, headline, detail, self._skipped(), None)
        orders = len(replay.orders) + len(replay.other_orders)
        options = replay.index.secrets.scrubbed(_options(replay.scope))
        shown = (
            f"Shown, by {options}: {orders:,} "
            f"of {counted(statuses.total(), 'order')}, and {len(replay.findings):,} of "
            f"{counted(len(replay.whole_findings), 'finding')}."
        )
        if replay.client_orders and (replay.scope.session or replay.scope.order):
            shown += f" Also {counted(len(replay.client_orders), 'order')} on a FIX client's side."
        return Verdict(level, f"In the whole log: {headline}", detail, self._skipped(), shown)

    def _skipped(self) -> str | None:
        files = zip(self.files, self.replay.sources, strict=True)
        names = [name for name, source in files if source.is_skipped]
        listed = ", ".join(names[:_SKIPPED_NAMED_MAX])
        if len(names) > _SKIPPED_NAMED_MAX:
            listed += f" and {len(names) - _SKIPPED_NAMED_MAX:,} more, which --json lists"
        return f"{counted(len(names), 'file')} held no FIX message: {listed}." if names else None

    def _headline(self, statuses: Counter[str]) -> tuple[Level, str]:
        findings = self.replay.whole_findings
        kinds = Counter(finding.kind for finding in findings)
        problems = [
            f"{counted(kinds[kind], noun)} {what}"
            for kind, (noun, what) in _HEADLINES.items()
            if kinds[kind]
        ]
        has_errors = any(finding.severity == "error" for finding in findings)
        cut = {one.places[0][0] for one in findings if one.may_hide_orders}
        cut -= {one.places[0][0] for one in findings if one.kind == "unreadable_file"}
        if cut:
            problems.append(f"{counted(len(cut), 'file')} could be read only in part")
        if reused := self._count_reused():
            problems.append(f"{counted(reused, 'ClOrdID')} used for several venue orders")
        opening = "" if problems else "No sign of a doubled order; "
        if statuses["in_doubt"] > kinds["unanswered_order"]:
            problems.append(f"{counted(statuses['in_doubt'], 'order')} in doubt")
        if statuses["sent"] and not has_errors:
            problems.append(f"{counted(statuses['sent'], 'order')} with no answer in this log")
        if waiting := sum(map(attrgetter("open_requests"), self.replay.whole_orders)):
            problems.append(f"{counted(waiting, 'request')} with no known outcome")
        sent = self._by_type()
        problems += (
            f"{counted(sent[msg_type], name)} not judged"
            for msg_type, name in _NOT_JUDGED.items()
            if sent[msg_type]
        )
        if not problems and (kinds["sequence_gap"] or kinds["truncated"]) and statuses:
            problems.append("messages are missing")
        if problems:
            return "error" if has_errors else "warning", f"{opening}{'; '.join(problems)}."
        if not statuses:
            return "warning", "There is no order to judge."
        skipped = [source for source in self.replay.sources if source.is_skipped]
        if all(source.is_companion for source in skipped):
            return "clean", "No order here was placed twice, and none is in doubt."
        files = counted(len(skipped), "file")
        return "clean", f"{files} skipped. In the rest, no order was placed twice or is in doubt."

    def _count_reused(self) -> int:
        """A retry at a new price looks like this, so the verdict cannot be clean."""
        uses = Counter(
            order.cl_ord_id
            for order in self.replay.whole_orders
            if order.findings and order.status not in ("rejected", "in_doubt", "sent")
            if any(finding.kind == "cl_ord_id_reused" for finding in order.findings)
        )
        return sum(count > 1 for count in uses.values())

    def sessions(self) -> list[dict[str, Any]]:
        return [_session(session) for session in self.replay.sessions]

    def _finding(self, finding: ReplayFinding) -> dict[str, Any]:
        places = [{"file": self.files[file], "line": line or None} for file, line in finding.places]
        return {
            "kind": finding.kind,
            "severity": finding.severity,
            **places[0],
            "message": finding.message,
            "session": finding.session.name if finding.session else None,
            "cl_ord_id": finding.cl_ord_id,
            "extra_qty": finding.extra_qty,
            "count": finding.count,
            "places": places,
            "evidence": self.steps(finding.evidence, [finding]),
            "left_out": finding.left_out,
        }

    def order(self, order: ReplayedOrder, with_timeline: bool = False) -> dict[str, Any]:
        view: dict[str, Any] = {
            "cl_ord_id": order.cl_ord_id,
            "chain": order.chain,
            "status": order.status,
            "filled_qty": order.filled_qty,
            "qty": order.qty,
            "symbol": order.symbol,
            "side": order.side,
            "order_id": order.order_id,
            "reason": order.reason,
            "session": order.session_name,
            "time": iso(order.time),
            "file": self.files[order.source] if order.line else None,
            "line": order.line or None,
            "sendings": order.sendings,
        }
        if order.key is not None:
            view["key"] = order.key
        if order.venue_orders:
            view["venue_orders"] = order.venue_orders
        if with_timeline:
            view["timeline"] = self.steps(order.refs, order.findings)
        return view

    def steps(self, refs: Sequence[int], findings: Sequence[ReplayFinding]) -> list[TimelineStep]:
        steps = [self.step(ref)[0] for ref in refs]
        for step, marks in zip(steps, marks_of(refs, findings), strict=True):
            step.marks = marks
        return steps

    def step(self, ref: int) -> tuple[TimelineStep, Message]:
        """A message in words, and the message itself with its secrets masked."""
        logged = self.replay.index.spool.get(ref)
        message = split(self.replay.index.secrets.masked(logged.message.raw))
        dictionary, flow = decoding.dictionary_for(message), logged.flow
        is_answer = message.type in ("8", "9") or flow is not flow.session.flows[0]
        step = TimelineStep(
            iso(logged.time),
            flow.sender,
            flow.target,
            message.type in REQUEST_TYPES or not is_answer,
            decoding.title(message, dictionary),
            decoding.summary(message, dictionary),
            self.files[logged.source],
            logged.line,
            message.raw.decode(errors="replace").replace("\x01", "|"),
        )
        return step, message

    def worst_orders_first(self) -> list[ReplayedOrder]:
        """Those that were asked for by name, or with findings, or in doubt; the rest by time."""
        replay, name = self.replay, self.replay.scope.order
        ranks = {id(finding): rank for rank, finding in enumerate(replay.findings)}

        def rank(order: ReplayedOrder) -> tuple[bool, bool, int]:
            worst = ranks[id(order.findings[0])] if order.findings else len(ranks)
            return name is not None and not order.is_called(name), not order.needs_action, worst

        asked_for = replay.client_orders if name or replay.scope.session else ()
        return sorted((*replay.orders, *replay.other_orders, *asked_for), key=rank)


def marks_of(refs: Sequence[int], findings: Sequence[ReplayFinding]) -> list[list[str]]:
    """For each message, the kinds of the findings that point at it."""
    marks: dict[int, list[str]] = {}
    for finding in findings:
        marks.setdefault(finding.ref, []).append(finding.kind)
    return [marks.get(ref, []) for ref in refs]


def _options(scope: Scope) -> str:
    since, until = iso(scope.since), iso(scope.until)
    given = {"order": scope.order, "session": scope.session, "since": since, "until": until}
    return " ".join(f"--{name} {value}" for name, value in given.items() if value is not None)


def _session(session: LoggedSession) -> dict[str, Any]:
    ours, theirs = session.flows
    return {
        "name": session.name,
        **({"client": session.client} if session.client else {}),
        "version": session.version,
        "sent": ours.types.total(),
        "received": theirs.types.total(),
        "first_time": iso(min(ours.first_time, theirs.first_time)),
        "last_time": iso(max(ours.last_time, theirs.last_time)),
        "logons": max(ours.types[b"A"], theirs.types[b"A"]),
        "resets": max(len(ours.resets), len(theirs.resets)),
        "gaps": len(ours.gaps) + len(theirs.gaps),
        "resend_requests": ours.types[b"2"] + theirs.types[b"2"],
        "resent": ours.resent + theirs.resent,
    }


def _list(name: str, items: Iterator[object]) -> Iterator[str]:
    yield f',"{name}":['
    comma = ""
    while batch := list(islice(items, _BATCH)):
        yield comma + _encode(batch)[1:-1]
        comma = ","
    yield "]"


def _encode(value: object) -> str:
    """As ASCII, so that no control character in it reaches a terminal."""
    text = msgspec.json.encode(value).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return _NOT_PLAIN.sub(lambda found: json.dumps(found[0])[1:-1], text)


def iso(time: float) -> str | None:
    if not (time and isfinite(time)):
        return None
    second, millisecond = divmod(int(time * 1000 + 0.01), 1000)
    return f"{_iso_second(second)}.{millisecond:03d}Z"


@lru_cache(maxsize=64)
def _iso_second(second: int) -> str:
    return strftime("%Y-%m-%dT%H:%M:%S", gmtime(second))
