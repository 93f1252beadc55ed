"""A person acts on what they saw. `expect` has those fields, and a change since then refuses."""

import json
from collections.abc import Mapping

from msgspec.structs import asdict

from fixsafe.errors import InvalidRequest, WrongState
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.views import HaltState, to_json, view_link, view_summary


def check_halt(halt: HaltState, expect: object) -> None:
    if isinstance(expect, Mapping):  # other sessions' halts have no bearing on this one
        expect = {name: value for name, value in expect.items() if name != "sessions"}
    if halt.halted and _differing(expect, halt):
        raise WrongState(f"trading stays halted, as this is another halt: {halt.reason}")


def check_order(order: OrderRecord, expect: object) -> None:
    request, verdict = order.current, order.resolution
    replace = view_link(order, request) if request and request.kind == "replace" else None
    view = asdict(view_summary(order)) | {"replace": replace, "resolution": verdict}
    if names := _differing(expect, view):
        by = f', by the verdict "{verdict.note}"' if verdict else ""
        raise WrongState(
            f"order {order.key} is now {order.status}, with {order.filled_qty:f} of "
            f"{order.params.qty:f} filled{by}. It has changed in {', '.join(names)}, so nothing "
            "was recorded; look at it again"
        )


def _differing(expect: object, view: object) -> list[str]:
    """The fields that are no longer as a caller saw them."""
    if expect is None:
        return []
    shown = json.loads(to_json(view))
    if not isinstance(expect, Mapping) or expect.keys() - shown.keys():
        raise InvalidRequest(f"expect: give an object with any of {', '.join(shown)}")
    return [name for name in expect if not _fits(expect[name], shown[name])]


def _fits(expected: object, shown: object) -> bool:
    if isinstance(expected, Mapping) and isinstance(shown, dict):
        return all(_fits(value, shown.get(name)) for name, value in expected.items())
    return expected == shown
