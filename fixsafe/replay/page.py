"""A replay as one HTML page that needs nothing else, and may load nothing else."""

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

import jinja2
import msgspec

from fixsafe.replay.views import Views

ORDERS_MAX = 2_000
FINDINGS_MAX = 200
MESSAGES_MAX = 20_000
MESSAGES_PER_ORDER_MAX = 200
# In a field, these would turn the words and numbers around it back to front.
_DIRECTION_MARK = re.compile(r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def render_page(views: Views) -> str:
    replay = views.replay
    everything = views.worst_orders_first()
    orders, room = [], MESSAGES_MAX
    for order in everything[:ORDERS_MAX]:
        refs, half = order.refs, MESSAGES_PER_ORDER_MAX // 2
        if len(refs) > MESSAGES_PER_ORDER_MAX:
            refs = [*refs[:half], *refs[-half:]]
        if (room := room - len(refs)) < 0:
            break
        findings = views.findings_by_order.get(order.identity, [])
        extras = {
            "timeline": views.steps(refs, with_fields=True, findings=findings),
            "left_out": len(order.refs) - len(refs),
            "findings": list({finding.kind: None for finding in findings}),
        }
        orders.append(msgspec.to_builtins(views.order(order)) | extras)
    shown = [views.finding(one, with_fields=True) for one in replay.findings[:FINDINGS_MAX]]
    style = _asset("page.css") + _asset("timeline.css")
    script = _asset("timeline.js") + _asset("page.js")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    page = environment.from_string(_asset("page.html")).render(
        verdict=views.verdict(),
        sessions=views.sessions(),
        sources=[source for source in replay.sources if source.messages],
        findings=shown,
        findings_total=len(replay.findings),
        orders_shown=len(orders),
        orders_total=len(everything),
        data=msgspec.to_builtins({"orders": orders, "evidence": [one.evidence for one in shown]}),
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )
    return _DIRECTION_MARK.sub(lambda mark: f"[U+{ord(mark[0]):04X}]", page)


def _asset(name: str) -> str:
    return (files("fixsafe.replay") / "web" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
