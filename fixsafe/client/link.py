"""The way to a gateway: requests, answers and retries."""

import asyncio
import json
import math
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, TypeVar

import httpx
import msgspec
from simplefix import FixMessage

from fixsafe.config.secrets import check_token
from fixsafe.errors import ConfigError, FixsafeError, InvalidRequest, NotLeader, Unavailable
from fixsafe.messages import from_pairs, to_pairs
from fixsafe.orders.model import Instrument
from fixsafe.orders.views import Event

T = TypeVar("T")
Outcome = httpx.Response | httpx.RequestError

SAME_KEY_IS_SAFE = "The outcome is unknown; repeating the call with the same key is safe."
CROWDED_PAUSE_SECONDS = 1.0

_AGE = b"Fixsafe-Age"
_LOST_STATUSES = (502, 503, 504)
_KEEP_ALIVE_SECONDS = 5.0
_PAUSE_SECONDS_MIN = 0.05
_PAUSE_SECONDS_MAX = 0.5
_HTTP_OPTIONS: dict[str, Any] = {
    "trust_env": False,  # a proxy from the environment would see the token
    "limits": httpx.Limits(max_keepalive_connections=20),  # uncapped: waits never hold up a cancel
}
_ERRORS = {
    kind.code: kind
    for kind in (*FixsafeError.__subclasses__(), *InvalidRequest.__subclasses__())
    if "code" in vars(kind)  # or it would stand in for the kind whose code it inherits
}


class ErrorBody(msgspec.Struct):
    error: str
    message: str
    leader: str | None = None
    key: str | None = None

    def exception(self) -> FixsafeError:
        if self.error == NotLeader.code:
            return NotLeader(self.message, self.leader)
        error = _ERRORS.get(self.error, FixsafeError)(self.message)
        error.key = self.key
        return error


class Outage:
    """The pauses between tries, from the first failure until patience ends."""

    def __init__(self, url: str, patience: float, advice: str) -> None:
        self._url, self._advice = url, advice
        self._deadline = time.monotonic() + patience
        self._pause = _PAUSE_SECONDS_MIN / 2

    def pause(self, cause: str) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise Unavailable(
                f"no answer from the gateway at {self._url} ({cause}). "
                f"Check that `fixsafe run` is running. {self._advice}".rstrip()
            )
        self._pause = min(self._pause * 2, _PAUSE_SECONDS_MAX)
        return min(self._pause, left)


class Age:
    """Tells the gateway how long ago a call was made, so that `max_age` counts from then."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    def stamp(self, request: httpx.Request, hook: Callable[..., object]) -> None:
        request.headers[_AGE.decode()] = self._seconds()
        request.extensions["trace"] = hook

    def on_step(self, step: str, details: dict[str, Any]) -> None:
        """httpx's hook. Connecting to a gateway that is busy takes time too."""
        if step == "http11.send_request_headers.started":
            headers = details["request"].headers
            headers[:] = [pair for pair in headers if pair[0] != _AGE]
            headers.append((_AGE, self._seconds().encode()))

    async def on_async_step(self, step: str, details: dict[str, Any]) -> None:
        self.on_step(step, details)

    def _seconds(self) -> str:
        return f"{time.monotonic() - self._began:.3f}"


class Link(ABC):
    """Where a gateway is, and how patient to be with it."""

    def __init__(
        self,
        url: str | Sequence[str],
        token: str | Callable[[], str | None],
        timeout: float,
        retry_for: float,
    ) -> None:
        self._urls = [_check_url(one) for one in ([url] if isinstance(url, str) else url or [""])]
        self._silent_until: dict[str, float] = {}  # a node that hangs would cost a timeout each try
        self.url = self._urls[0]
        # With it, the token also goes to a leader whose address was not given.
        self.find_leader: Callable[[], str | None] | None = None
        self._own_node_is_down = False
        self.timeout = timeout
        self.retry_for = retry_for
        self.verify: ssl.SSLContext | bool = True
        self._token = token if callable(token) else check_token(token, "token")

    @abstractmethod
    async def send(self, request: httpx.Request, age: Age | None = None) -> Outcome: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    def _trust(self) -> ssl.SSLContext | bool:
        """Loading the authorities takes 25 ms, so a link that cannot meet TLS trusts none."""
        is_plain = not self.find_leader and all(url.startswith("http:") for url in self._urls)
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else self.verify

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        content: bytes | None = None,
        held_for: float = 0,
    ) -> httpx.Request:
        if callable(self._token):
            self._token = self._token() or self._token
        # Before its first start a gateway has no token, and there is nobody to refuse us yet.
        token = {} if callable(self._token) else {"Authorization": f"Bearer {self._token}"}
        return httpx.Request(
            method,
            f"{self.url}/v1/{path}",
            params={
                name: encodable(value) for name, value in (query or {}).items() if value is not None
            },
            headers={"Content-Type": "application/json", **token},
            content=content,
            extensions={"timeout": httpx.Timeout(self.timeout + held_for).as_dict()},
        )

    def look_for_leader(self) -> None:
        """It blocks. A node that is up names the leader itself."""
        is_due, self._own_node_is_down = self._own_node_is_down, False
        if is_due and self.find_leader and (leader := self.find_leader()):
            self._go_to(leader)

    def _go_to(self, url: str) -> None:
        self.url = _check_url(url)
        self._urls += [self.url] if self.url not in self._urls else []

    def lost(self, outcome: Outcome) -> str | None:
        """Why the call deserves another try, if it does. That may go to another node."""
        cause = self._why_lost(outcome)
        if cause and (len(self._urls) > 1 or self.find_leader):
            self._choose_node(outcome)
        return cause

    def _choose_node(self, outcome: Outcome) -> None:
        if not str(outcome.request.url).startswith(str(httpx.URL(f"{self.url}/"))):
            return  # another call has moved on already
        now, error = time.monotonic(), _error_of(outcome)
        if self.find_leader and self.url == self._urls[0]:
            self._own_node_is_down = isinstance(outcome, httpx.RequestError)
        if isinstance(outcome, httpx.TimeoutException):
            self._silent_until[self.url] = now + self.timeout
        leader = error.leader if isinstance(error, NotLeader) else None
        named = [leader] if leader and (self.find_leader or leader in self._urls) else []
        place = self._urls.index(self.url) + 1
        choices = (*named, *self._urls[place:], *self._urls[:place])
        answering = (url for url in choices if self._silent_until.get(url, 0) <= now)
        self._go_to(next(answering, choices[0]))

    def _why_lost(self, outcome: Outcome) -> str | None:
        if not isinstance(outcome, httpx.Response):
            if "CERTIFICATE_VERIFY_FAILED" in str(outcome):
                raise ConfigError(
                    f"the certificate of {self.url} is not trusted ({outcome}). Give its issuer "
                    "as ca_file; if api.cert_file was renewed, restart the gateway and this client"
                )
            return str(outcome) or type(outcome).__name__
        if outcome.status_code in _LOST_STATUSES:
            return str(refusal(outcome))
        sent_no_token = "Authorization" not in outcome.request.headers
        if sent_no_token and callable(self._token) and self._token():
            return "the gateway has only just made its token"
        return None

    async def call(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: object = None,
        repeatable: bool = True,
        age: Age | None = None,
    ) -> httpx.Response:
        """One call, repeated with the same body while it is lost."""
        content = None if body is None else _encode(body)
        advice = SAME_KEY_IS_SAFE if repeatable and method != "GET" else ""
        outage = Outage(self.url, self.retry_for, advice)
        request = partial(self.request, method, path, query, content)
        while cause := self.lost(outcome := await self.send(request(), age)):
            if not (repeatable or isinstance(_error_of(outcome), httpx.ConnectError | NotLeader)):
                raise Unavailable(
                    f"the gateway's answer was lost ({cause}). The outcome is unknown; "
                    "look at `fixsafe session list` before you repeat this."
                )
            await self.sleep(outage.pause(cause))
        return accepted(outcome)

    async def ask(self, kind: type[T], method: str, path: str, under: str = "", **how: Any) -> T:
        """A `call`, for its answer as a `kind`, or for the one field of it that is `under`."""
        content: bytes | msgspec.Raw = (await self.call(method, path, **how)).content
        if under:
            content = decode(content, dict[str, msgspec.Raw]).get(under, b"")
        return decode(content, kind)


class AsyncLink(Link):
    @cached_property
    def http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(verify=self._trust(), **_HTTP_OPTIONS)

    @cached_property
    def _first(self) -> set["asyncio.Task[Any]"]:
        return set()

    def call_first(self, call: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Start it now, and send nothing else until it has its answer."""
        task = asyncio.create_task(call)
        self._first.add(task)
        task.add_done_callback(self._first.discard)
        return task

    async def send(self, request: httpx.Request, age: Age | None = None) -> Outcome:
        if self._first and asyncio.current_task() not in self._first:
            await asyncio.wait(self._first)
        if age:
            age.stamp(request, age.on_async_step)
        try:
            return await self.http.send(request)
        except httpx.RequestError as error:
            return error

    async def sleep(self, seconds: float) -> None:
        if self._own_node_is_down:
            await asyncio.to_thread(self.look_for_leader)
        await asyncio.sleep(seconds)


class BlockingLink(Link):
    """Its coroutines block instead of suspending, so they need no event loop."""

    @cached_property
    def http(self) -> httpx.Client:
        return httpx.Client(verify=self._trust(), **_HTTP_OPTIONS)

    async def send(self, request: httpx.Request, age: Age | None = None) -> Outcome:
        if age:
            age.stamp(request, age.on_step)
        try:
            return self.http.send(request)
        except httpx.RequestError as error:
            return error

    async def sleep(self, seconds: float) -> None:
        self.pause(seconds)

    def pause(self, seconds: float) -> None:
        self.look_for_leader()
        time.sleep(seconds)


class Feed:
    """A place in the event stream, kept across connections."""

    def __init__(self, link: Link, after: int) -> None:
        self._link = link
        self._after = after
        self._unfinished = b""
        self._outage: Outage | None = None

    def request(self) -> httpx.Request:
        self._unfinished = b""
        query = {"after": self._after}
        return self._link.request("GET", "events", query, held_for=_KEEP_ALIVE_SECONDS)

    def read(self, chunk: bytes) -> Iterator[Event]:
        # Split as bytes: as text, a venue's U+2028 would also end a line.
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        self._outage = None
        for line in lines:
            if line.startswith(b": skipped "):  # events that this token may not see
                self._after += int(line.split()[2])
            elif line.startswith(b"data:"):
                event = decode(line.removeprefix(b"data:"), Event)
                if event.id != self._after + 1:
                    raise FixsafeError(
                        f"event {event.id} came after {self._after}; check any proxy on the way"
                    )
                self._after = event.id
                yield event

    def pause(self, outcome: Outcome) -> float:
        """How long to wait now that a connection has ended."""
        if is_crowded(outcome):
            self._outage = None
            return CROWDED_PAUSE_SECONDS
        cause = self._link.lost(outcome)
        if not cause and isinstance(outcome, httpx.Response) and not outcome.is_success:
            raise refusal(outcome)
        advice = f"Resume with events(after={self._after})."
        self._outage = self._outage or Outage(self._link.url, self._link.retry_for, advice)
        return self._outage.pause(cause or "the stream ended")


def is_crowded(outcome: Outcome) -> bool:
    """The gateway has no room for another caller that waits."""
    return isinstance(outcome, httpx.Response) and outcome.status_code == 429


def _error_of(outcome: Outcome) -> Exception:
    return refusal(outcome) if isinstance(outcome, httpx.Response) else outcome


def accepted(outcome: Outcome) -> httpx.Response:
    assert isinstance(outcome, httpx.Response)
    if not outcome.is_success:
        raise refusal(outcome)
    return outcome


def refusal(response: httpx.Response) -> FixsafeError:
    try:
        return msgspec.json.decode(response.content, type=ErrorBody).exception()
    except (msgspec.DecodeError, UnicodeDecodeError):
        return FixsafeError(
            f"HTTP {response.status_code}, not from a fixsafe gateway; check the URL"
        )


def decode(content: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind, dec_hook=from_pairs)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FixsafeError(
            f"cannot read the answer ({error}); check the URL, and that the gateway has this "
            f"client's version. {SAME_KEY_IS_SAFE}"
        ) from None


def encodable(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()


def _check_url(url: str) -> str:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.host or parts.userinfo or parts.query:
        raise ConfigError('url: write it like "http://127.0.0.1:8471"')
    return url.rstrip("/")


def _encode(body: object) -> bytes:
    # Not msgspec, which would write a NaN price as null, and so as no price at all.
    try:
        return json.dumps(body, default=_as_json).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"the fields cannot be written as JSON: {error}") from None


def _as_json(value: object) -> object:
    match value:
        case Decimal():
            return str(value)
        case date():
            return value.isoformat()
        case Instrument():
            return msgspec.structs.asdict(value)
        case FixMessage():
            return to_pairs(value)
        case Mapping():
            return dict(value)
    return math.nan  # no field takes this, so the gateway's refusal names the field
