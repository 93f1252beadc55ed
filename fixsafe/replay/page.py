"""A replay as one HTML page that needs nothing else, and may load nothing else."""

import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import jinja2
import msgspec
from jinja2.utils import htmlsafe_json_dumps

from fixsafe.replay import decoding
from fixsafe.replay.findings import ReplayFinding
from fixsafe.replay.run import Replay
from fixsafe.replay.secrets import shortened
from fixsafe.replay.verdicts import ReplayedOrder
from fixsafe.replay.views import Views, marks_of
from fixsafe.wire.message import split

DATA_BYTES_MAX = 4_500_000  # so that the page stays under 5 MB, which any mail server takes
ORDERS_MAX = 2_000  # or more, if more need action
SESSIONS_MAX = 500
IDS_MAX = 5_000  # of one order, for the search
_ENDS = 50  # of a long timeline, so many messages at each end
_VALUE_LENGTH_MAX = 1_000
_FINDING_MARKUP_BYTES = 400
# In a field, these would turn the words and numbers around it back to front.
_DIRECTION_MARK = re.compile(r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_to_json = partial(htmlsafe_json_dumps, dumps=json.dumps, separators=(",", ":"), ensure_ascii=False)

_Item = TypeVar("_Item")


class _PageData:
    """What `web/page.js` reads. Each message is there once, and so are its fields' names."""

    def __init__(self, views: Views) -> None:
        self._views = views
        self._size = 0
        self._numbers: dict[int, int] = {}  # by ref
        self.messages: list[object] = []
        self.layouts: dict[object, int] = {}

    def count(self, value: _Item) -> _Item:
        self._size += len(_to_json(value).encode()) + 1
        return value

    def within(self, share: float, items: Iterable[_Item]) -> Iterator[_Item]:
        """The first items, until that share of the page is used."""
        for item in items:
            if self._size >= share * DATA_BYTES_MAX:
                return
            yield item

    def finding(self, finding: ReplayFinding) -> dict[str, Any]:
        file, line = finding.places[0]
        self._size += _FINDING_MARKUP_BYTES
        self.count(finding.message)
        return self.count({"file": self._views.files[file], "line": line})

    def order(self, order: ReplayedOrder) -> dict[str, Any]:
        index = self._views.replay.index
        ids: dict[str, None] = {}
        for ref in order.refs:
            raw = index.secrets.masked(index.spool.get(ref).message.raw)
            ids |= dict.fromkeys(map(shortened, decoding.ids(split(raw))))
            if len(ids) > IDS_MAX:
                break
        extras = {
            "ids": list(ids),
            "lacks_ids": len(ids) > IDS_MAX,
            "findings": list({finding.kind: None for finding in order.findings}),
            "messages": len(order.refs),
            "timeline": [],
        }
        row: dict[str, Any] = msgspec.to_builtins(self._views.order(order))
        return self.count(row | extras)

    def timeline(self, refs: Sequence[int], findings: Sequence[ReplayFinding]) -> list[object]:
        """For each message that is shown: its place in `refs`, its number, and its marks."""
        proof = {ref for finding in findings for ref in finding.evidence}
        marks = marks_of(refs, findings)
        kept = (
            (place, ref)
            for place, ref in enumerate(refs)
            if ref in proof or not _ENDS <= place < len(refs) - _ENDS
        )
        return [
            self.count([place, self._message(ref), *marks[place]])
            for place, ref in self.within(1, kept)
        ]

    def _message(self, ref: int) -> int:
        if ref not in self._numbers:
            step, message = self._views.step(ref)
            fields = decoding.fields(message, decoding.dictionary_for(message))
            names = tuple(field._replace(value="") for field in fields)
            layout = (step.sender, step.target, step.is_request, step.title, step.file, names)
            if layout not in self.layouts:
                self.layouts[self.count(layout)] = len(self.layouts)
            values = [shortened(field.value, _VALUE_LENGTH_MAX) for field in fields]
            summary = shortened(step.summary, _VALUE_LENGTH_MAX)
            self._numbers[ref] = len(self.messages)
            self.messages.append(
                self.count([self.layouts[layout], step.time, step.line, summary, values])
            )
        return self._numbers[ref]


def render_page(replay: Replay) -> str:
    views = Views(replay, _file_names(replay))
    data, everything = _PageData(views), views.worst_orders_first()
    # What is worst goes in first, and no part may use up the room of the next.
    findings = [(one, data.finding(one)) for one in data.within(0.4, replay.findings)]
    proofs = [data.timeline(one.evidence, [one]) for one, _ in data.within(0.7, findings)]
    wanted = everything[: max(ORDERS_MAX, sum(order.needs_action for order in everything))]
    orders = [(order, data.order(order)) for order in data.within(0.85, wanted)]
    for order, row in data.within(1, orders):
        row["timeline"] = data.timeline(order.refs, order.findings)
    numbers = {order.ref: number for number, (order, _) in enumerate(orders)}
    about = [
        {
            "orders": [numbers[ref] for ref in finding.orders if ref in numbers],
            "messages": len(finding.evidence),
            "left_out": finding.left_out,
        }
        for finding, _ in findings
    ]
    content = {
        "findings": about,
        "proofs": proofs,
        "orders": [row for _, row in orders],
        "messages": data.messages,
        "layouts": list(data.layouts),
    }
    style = _asset("page.css") + _asset("timeline.css")
    script = _asset("timeline.js") + _asset("page.js")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(_asset("page.html")).render(
        verdict=views.verdict(),
        sessions=views.sessions(),
        sessions_max=SESSIONS_MAX,
        files=list(zip(views.files, replay.sources, strict=True)),
        findings=findings,
        findings_total=len(replay.findings),
        orders_shown=len(orders),
        orders_total=len(everything),
        data=_to_json(content),
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )
    return _DIRECTION_MARK.sub(lambda mark: f"[U+{ord(mark[0]):04X}]", page)


def _file_names(replay: Replay) -> list[str]:
    """The page is for someone else, and a folder can name the user, or a file an API key."""
    names: list[str] = []
    seen: Counter[str] = Counter()
    for source in replay.sources:
        name = replay.index.secrets.scrubbed(Path(source.name).name) or "."
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _asset(name: str) -> str:
    return (files("fixsafe.replay") / "web" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
