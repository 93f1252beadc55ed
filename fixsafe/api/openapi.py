"""The API's OpenAPI description. Schemas come from the types that the answers are made of."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Literal

import msgspec
from msgspec import defstruct

from fixsafe.api.answers import needs_token
from fixsafe.gateway.queries import AlertPage, Blotter, Doubts
from fixsafe.orders import views
from fixsafe.orders.model import Amendment, OrderParams, Resolution, Status


@dataclass(frozen=True)
class Operation:
    name: str
    route: str  # method and path
    summary: str
    answer: Any  # a type, or the media type of an answer that is not JSON
    statuses: tuple[int, ...] = (200,)
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Any = None


def _object(title: str, /, **fields: Any) -> type:
    return defstruct(title, list(fields.items()))


def _options(title: str, /, **fields: Any) -> type:
    optional = [(name, kind | None, None) for name, kind in fields.items()]
    return defstruct(title, optional, forbid_unknown_fields=True)


_Tags = dict[str, str] | list[tuple[int, str]]
_NewOrder = defstruct("NewOrder", [("tags", _Tags, {})], bases=(OrderParams,))
_KeyedOrder = defstruct("KeyedOrder", [("key", str)], bases=(_NewOrder,), kw_only=True)
_Verdict = defstruct("Verdict", [("expect", dict[str, Any], {})], bases=(Resolution,))
_Health = _object("Health", status=str)
_Error = _object("Error", error=str, message=str)
_Message = _object(
    "Message", time=str, sender=str, target=str, is_request=bool, title=str, summary=str, raw=str
)
_ORDER = "/v1/orders/{key}"
_SESSION = "/v1/sessions/{name}"
_HOLD = {"wait": views.Until, "timeout": float}

OPERATIONS = [
    Operation("console", "GET /", "The console's page", "text/html"),
    Operation("describe", "GET /openapi.json", "This description", dict[str, Any]),
    Operation("health", "GET /healthz", "The API is up", _Health),
    Operation("readiness", "GET /readyz", "503 unless each session is ready or closed", _Health),
    Operation("metrics", "GET /metrics", "Prometheus metrics", "text/plain"),
    Operation(
        "place", f"PUT {_ORDER}", "Place an order once", views.Order, (201, 200), _HOLD, _NewOrder
    ),
    Operation(
        "place_many",
        "POST /v1/orders",
        "Place up to 1,000 orders; each item of the answer is an order, or an error with its key",
        list[dict[str, Any]],
        body=list[_KeyedOrder],  # type: ignore[valid-type]
    ),
    Operation("get", f"GET {_ORDER}", "An order", views.Order, query=_HOLD),
    Operation(
        "page",
        "GET /v1/orders",
        "Orders, oldest first",
        views.OrderPage,
        query={"status": Status, "session": str, "limit": int, "after": str},
    ),
    Operation(
        "replace", f"POST {_ORDER}/replace", "Ask for terms", views.Order, (202,), _HOLD, Amendment
    ),
    Operation("cancel", f"POST {_ORDER}/cancel", "Ask for a cancel", views.Order, (202,), _HOLD),
    Operation(
        "resolve", f"POST {_ORDER}/resolve", "Settle a doubt by hand", views.Order, body=_Verdict
    ),
    Operation(
        "chain",
        f"GET {_ORDER}/chain",
        "Every replace and cancel of an order",
        _object("Chain", chain=list[views.ChainLink]),
    ),
    Operation(
        "story",
        f"GET {_ORDER}/story",
        "Each decision on an order, with its evidence",
        _object("Story", steps=list[views.Step]),
    ),
    Operation(
        "timeline",
        f"GET {_ORDER}/timeline",
        "An order's FIX messages, masked and decoded",
        _object("Timeline", messages=list[_Message]),  # type: ignore[valid-type]
    ),
    Operation(
        "blotter",
        "GET /v1/blotter",
        "Orders, newest first, with search",
        Blotter,
        query={
            "search": str,
            "status": Literal["unfinished", *(status.value for status in Status)],
            "symbol": str,
            "session": str,
            "numbers": str,
            "before": int,
            "limit": int,
        },
    ),
    Operation(
        "alerts",
        "GET /v1/alerts",
        "The alerts that nobody has dismissed, newest first",
        AlertPage,
        query={"before": int, "limit": int},
    ),
    Operation(
        "dismiss",
        "POST /v1/alerts/dismiss",
        "Dismiss an alert for everyone",
        _object("AlertsLeft", total=int),
        body=defstruct("Dismissal", [("id", int), ("and_older", bool, False)]),
    ),
    Operation("doubts", "GET /v1/doubts", "The oldest doubts, with their evidence", Doubts),
    Operation("halt_state", "GET /v1/halt", "Whether trading is halted", views.HaltState),
    Operation(
        "halt",
        "POST /v1/halt",
        "Stop new orders, replaces and resends",
        views.HaltState,
        body=_options("Halt", reason=str),
    ),
    Operation(
        "resume",
        "POST /v1/resume",
        "End a halt",
        views.HaltState,
        body=_options("Resume", accept_forgotten=bool, expect=dict[str, Any]),
    ),
    Operation(
        "cancel_all",
        "POST /v1/cancel-all",
        "Ask to cancel every unfinished order that matches",
        _object("Canceling", canceling=list[str]),
        (202,),
        body=_options("CancelAll", session=str, symbol=str),
    ),
    Operation(
        "events",
        "GET /v1/events",
        "Each `data` is an Event",
        "text/event-stream",
        query={"after": int},
    ),
    Operation(
        "foreign",
        "GET /v1/foreign",
        "Reports on orders that fixsafe did not send",
        _object("Events", events=list[views.Event]),
        query={"after": int, "limit": int},
    ),
    Operation(
        "positions",
        "GET /v1/positions",
        "What has filled, and what is in doubt",
        _object("Positions", positions=list[views.Position]),
    ),
    Operation(
        "sessions",
        "GET /v1/sessions",
        "Each session's state",
        _object(
            "Sessions", sessions=list[views.SessionInfo], halted=bool, last_event=int, alerts=int
        ),
    ),
    Operation(
        "set_seq",
        f"POST {_SESSION}/set-seq",
        "Set sequence numbers, and reconnect",
        views.SessionInfo,
        body=_options("SetSeq", next_in=int, next_out=int),
    ),
    Operation("reset", f"POST {_SESSION}/reset", "Start both numbers at 1", views.SessionInfo),
    Operation(
        "logon",
        f"POST {_SESSION}/logon",
        "End a logout, or try a stopped session once more",
        views.SessionInfo,
        body=_options("Logon", outside_hours=bool),
    ),
    Operation("logout", f"POST {_SESSION}/logout", "Log out, and stay down", views.SessionInfo),
    Operation(
        "test_request", f"POST {_SESSION}/test-request", "Ask for a Heartbeat", views.Heartbeat
    ),
    Operation(
        "resend_request",
        f"POST {_SESSION}/resend-request",
        "Ask the venue for its messages again",
        views.SessionInfo,
        body=defstruct("ResendRequest", [("begin", int), ("end", int, 0)]),
    ),
]


@cache
def describe() -> dict[str, Any]:
    kinds: list[Any] = [_Error]
    for one in OPERATIONS:
        kinds += (one.answer, one.body, *one.query.values())
    kinds = [kind for kind in kinds if kind and not isinstance(kind, str)]
    found, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, dict[str, object]] = {}
    for one in OPERATIONS:
        method, path = one.route.split()
        paths.setdefault(path, {})[method.lower()] = _operation(one, path, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "fixsafe", "version": version("fixsafe")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(
    one: Operation, path: str, schemas: dict[Any, Any], components: dict[str, Any]
) -> dict[str, object]:
    def content(kind: Any) -> dict[str, object]:
        if isinstance(kind, str):
            return {kind: {"schema": {"type": "string"}}}
        return {"application/json": {"schema": schemas[kind]}}

    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    in_query = [
        {"name": name, "in": "query", "schema": schemas[kind]} for name, kind in one.query.items()
    ]
    answers = {
        str(status): {"description": HTTPStatus(status).phrase, "content": content(one.answer)}
        for status in one.statuses
    }
    answers["default"] = {"description": "The cause and the next step", "content": content(_Error)}
    described: dict[str, object] = {
        "operationId": one.name,
        "summary": one.summary,
        "security": [{"token": []}] if needs_token(path) else [],
        "parameters": in_path + in_query,
        "responses": answers,
    }
    if one.body:
        named = components.get(one.body.__name__)
        is_needed = named is None or bool(named["required"])
        described["requestBody"] = {"required": is_needed, "content": content(one.body)}
    return described
