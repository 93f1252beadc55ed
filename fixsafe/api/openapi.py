"""What an operation declares, and the OpenAPI description that is made of that."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache, partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, get_args

import msgspec

from fixsafe.api.reading import HttpCall
from fixsafe.config.settings import Role
from fixsafe.config.tokens import Token
from fixsafe.messages import Pairs

OPERATIONS: list["Operation"] = []  # those of operations.py
_RANKS = {role: rank for rank, role in enumerate(get_args(Role))}


@dataclass
class Operation:
    """Decorates a function, whose name is the operation's ID and whose docstring its summary."""

    route: str  # method and path
    answer: Any  # a type, or the media type of an answer that is not JSON
    statuses: tuple[int, ...] = (200,)  # the first, unless the function makes its own response
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Any = None  # of one that the function reads
    options: Any = None  # or of one that is read for it, which may hold no other fields
    paced: bool = False  # a read that grows with the store
    _: KW_ONLY
    role: Role | None  # the least that it needs. None: it needs no token.
    confines: bool = False  # it keeps a confined token to its own; the others refuse one
    is_session_wide: bool = False  # so a token that has only labels has no part in it

    def __call__(self, run: Callable[[HttpCall], Awaitable[object]]) -> None:
        self.run = run
        OPERATIONS.append(self)

    def refusal(self, token: Token) -> str | None:
        if self.role and _RANKS[token.role] < _RANKS[self.role]:
            return (
                f"this needs the role {self.role}, and the token {token.name} has the role "
                f"{token.role}; use another token"
            )
        if self.role and not self.confines and token.is_confined:
            return (
                f"this is about the whole gateway, and the token {token.name} is confined; use one "
                f"with the role {self.role}, and without sessions and labels"
            )
        if self.is_session_wide and token.labels and not token.sessions:
            return (
                f"this is about a whole session, and the token {token.name} has labels but no "
                "session of its own; give it `sessions`, or use another token"
            )
        return None


def json_object(title: str, /, **fields: Any) -> type:
    return msgspec.defstruct(title, list(fields.items()))


def json_options(title: str, /, **fields: Any) -> type:
    optional = [(name, kind | None, None) for name, kind in fields.items()]
    return msgspec.defstruct(title, optional, forbid_unknown_fields=True)


_Error = json_object("Error", error=str, message=str)


@cache
def description() -> dict[str, Any]:
    kinds: list[Any] = [_Error, Pairs]
    for one in OPERATIONS:
        kinds += (one.answer, one.body, one.options, *one.query.values())
    kinds = [kind for kind in kinds if kind and not isinstance(kind, str)]
    describe = partial(msgspec.json.schema_components, ref_template="#/components/schemas/{name}")
    (pairs,), _ = describe([Pairs])
    found, components = describe(kinds, schema_hook=lambda _: pairs)  # only for FixMessage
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
        "operationId": one.run.__name__,
        "summary": one.run.__doc__,
        "security": [{"token": [one.role]}] if one.role else [],
        "parameters": in_path + in_query,
        "responses": answers,
    }
    if body := one.body or one.options:
        named = components.get(body.__name__)
        is_needed = named is None or bool(named["required"])
        described["requestBody"] = {"required": is_needed, "content": content(body)}
    return described
