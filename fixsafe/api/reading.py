"""Reading a request's body and query, strictly."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from aiohttp import web

from fixsafe.api.guard import Tokens, WhileValid
from fixsafe.config.tokens import Token
from fixsafe.errors import InvalidRequest, TooLarge, Unauthorized
from fixsafe.gateway.confined import ConfinedGateway, ConfinedQueries
from fixsafe.gateway.driver import Driver
from fixsafe.gateway.gateway import Gateway
from fixsafe.gateway.node import Node
from fixsafe.gateway.queries import Queries
from fixsafe.orders.views import Until

BODY_BYTES_MAX = 4 * 1024 * 1024
WAIT_SECONDS_DEFAULT = 30
WAIT_SECONDS_MAX = 3600

_INTEGER_DIGITS_MAX = 64
_WHOLE = re.compile(r"[0-9]{1,18}")
_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]{0,32})?|\.[0-9]{1,32}")
# Stands for a number that cannot be read. No field takes it, and the refusal names the field.
_UNUSABLE = Decimal("NaN")


class Hold(NamedTuple):
    """How long an answer is held back, and for what."""

    until: Until
    seconds: float


class Served:
    """A node, who may call it, and the `Gateway` of its present term."""

    def __init__(self, node: Node) -> None:
        self.node, self.tokens = node, Tokens(node.in_force.tokens, self._confirm)
        node.on_tokens = self.tokens.replace
        self._term: tuple[Driver, Gateway] | None = None
        self._of_token: dict[Token, Gateway] = {}

    @property
    def gateway(self) -> Gateway:
        """Raises `NotLeader` on a standby."""
        node, driver = self.node, self.node.driver
        if self._term is None or self._term[0] is not driver:
            self._term = driver, Gateway(node, Queries(node.store, driver), driver)
            self._of_token.clear()
        return self._term[1]

    def _confirm(self, token: Token | None) -> None:
        if token is None:
            self.node.check_knows_tokens()
            return
        is_revoked, is_changed = self.node.revocations.of(token)
        if is_changed and not is_revoked:
            _ = self.node.driver  # a standby sends the caller on to the leader, which knows it
        if is_revoked or is_changed:
            raise Unauthorized(
                "the cluster has revoked or changed this token, and this node's configuration "
                "still has it; use another, or mend that and reload it"
            )

    def gateway_for(self, token: Token) -> Gateway:
        gateway, node = self.gateway, self.node
        if not (own := self._of_token.get(token)):
            if token.is_confined:
                queries = ConfinedQueries(node.store, node.driver, token)
                gateway = ConfinedGateway(node, queries, node.driver)
            own = self._of_token[token] = gateway.asked_by(token.name)
        return own


class HttpCall:
    """A request, and the gateway that it is for."""

    def __init__(self, request: web.Request, served: Served, token: Token) -> None:
        self.request, self.node, self._served = request, served.node, served
        self.token = token
        self.query: dict[str, Any] = {}  # the parameters that have a value
        self.hold: Hold | None = None
        self.options: dict[str, Any] = {}
        self._gateway: Gateway | None = None

    @property
    def gateway(self) -> Gateway:
        """Of one term, for the whole call."""
        gateway = self._gateway = self._gateway or self._served.gateway_for(self.token)
        return gateway

    def while_valid(self) -> WhileValid:
        return WhileValid(self._served.tokens, self.token)

    @property
    def key(self) -> str:
        """Browsers take `.` and `..` out of a path, even if they are escaped."""
        key = self.request.match_info["key"]
        return key[1:] if key in ("~.", "~..") else key

    @property
    def session(self) -> str:
        return self.request.match_info["name"]

    @property
    def age(self) -> float:
        """How long ago the caller first tried this call."""
        seconds = self.request.headers.get("Fixsafe-Age", "0")
        if not _SECONDS.fullmatch(seconds):
            raise InvalidRequest("Fixsafe-Age: give the seconds since the call was first tried")
        return float(seconds)

    async def read_options(self, known: Collection[str]) -> None:
        self.options = await self.fields() if self.request.body_exists else {}
        for name in self.options.keys() - known:
            raise InvalidRequest(f"unknown field {name[:64]!r}; {_takes(known)}")

    async def fields(self) -> dict[str, Any]:
        if not isinstance(body := await self.json(), dict):
            raise InvalidRequest('the body must be a JSON object, as in {"name": "value"}')
        return body

    async def json(self) -> object:
        too_large = f"the body is over {BODY_BYTES_MAX >> 20} MiB; send fewer orders at a time"
        if (self.request.content_length or 0) > BODY_BYTES_MAX:
            raise TooLarge(too_large)
        try:
            body = await self.request.read()
        except web.HTTPRequestEntityTooLarge:
            raise TooLarge(too_large) from None
        except web.RequestPayloadError:
            raise InvalidRequest("the body's HTTP framing is broken; send it again") from None
        self._served.tokens.check(self.token)
        return _parse(body)


def read_query(known: Mapping[str, Any], text: str) -> tuple[dict[str, Any], Hold | None]:
    """The parameters that have a value, and how long the answer is to be held back."""
    pairs, query = parse_qsl(text, keep_blank_values=True), {}
    for name, times in Counter(name for name, _ in pairs).items():
        if name not in known:
            raise InvalidRequest(f"unknown query parameter {name[:64]!r}; {_takes(known)}")
        if times > 1:
            raise InvalidRequest(f"{name}: give this query parameter once")
    for name, value in pairs:
        if value:
            query[name] = read_whole(name, value) if known[name] is int else value
    return query, _hold(query) if query and "wait" in known else None


def read_whole(name: str, text: str) -> int:
    if not _WHOLE.fullmatch(text):
        raise InvalidRequest(f"{name}: give a whole number, 0 or more")
    return int(text)


def _hold(query: dict[str, Any]) -> Hold:
    if query.get("wait") not in ("ack", "done"):
        raise InvalidRequest("wait: use wait=ack or wait=done")
    seconds = query.get("timeout", str(WAIT_SECONDS_DEFAULT))
    if not _SECONDS.fullmatch(seconds) or float(seconds) > WAIT_SECONDS_MAX:
        raise InvalidRequest(f"timeout: give seconds, from 0 to {WAIT_SECONDS_MAX}")
    return Hold(query["wait"], float(seconds))


def _takes(known: Collection[str]) -> str:
    return f"this request takes {', '.join(known) or 'none'}"


def _parse(body: bytes) -> object:
    try:
        return _DECODER.decode(body.decode(json.detect_encoding(body), "surrogatepass"))
    except RecursionError:
        raise InvalidRequest("the body is nested too deeply; no request needs 5 levels") from None
    except ValueError as error:
        raise InvalidRequest(f"the body is not valid JSON: {error}") from None


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        return _UNUSABLE


def _integer(text: str) -> int | Decimal:
    return int(text) if len(text) <= _INTEGER_DIGITS_MAX else _UNUSABLE


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidRequest(f"the field {name[:64]!r} is given twice; give it once")
    return fields


# `json.loads` would make one for each body, which takes as long as reading an order.
_DECODER = json.JSONDecoder(
    parse_float=_decimal,
    parse_int=_integer,
    parse_constant=lambda _: _UNUSABLE,
    object_pairs_hook=_object,
)
