"""A replay as one JSON object, in pieces, so that a million orders need no more memory."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import msgspec

from fixsafe.replay.verdicts import ReplayedOrder
from fixsafe.replay.views import OrderView, Views

_Item = TypeVar("_Item")
_BATCH = 1000
_NOT_PLAIN = re.compile(r"[^ -~]+")


def json_pieces(views: Views, with_timelines: bool = False) -> Iterator[str]:
    replay = views.replay

    def view_order(order: ReplayedOrder) -> OrderView:
        view = views.order(order)
        if with_timelines:
            view.timeline = views.steps(order.refs, order.findings)
        return view

    head = views.counts() | {"verdict": views.verdict(), "sessions": views.sessions()}
    yield _encode(head).removesuffix("}")
    yield from _list("findings", replay.findings, views.finding)
    yield from _list("orders", replay.orders, view_order)
    yield from _list("other_orders", replay.other_orders, view_order)
    yield "}\n"


def _list(name: str, items: Sequence[_Item], view: Callable[[_Item], object]) -> Iterator[str]:
    yield f',"{name}":['
    for start in range(0, len(items), _BATCH):
        batch = _encode(list(map(view, items[start : start + _BATCH])))
        yield ("," if start else "") + batch[1:-1]
    yield "]"


def _encode(value: object) -> str:
    """As ASCII, so that no control character in it reaches a terminal."""
    text = msgspec.json.encode(value).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return _NOT_PLAIN.sub(lambda found: json.dumps(found[0])[1:-1], text)
