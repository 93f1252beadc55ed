"""Who may call: only with a token, and never another web site."""

import asyncio
import hmac
import re
from collections.abc import Callable, Iterable
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from fixsafe.api.answers import explain
from fixsafe.api.listener import current_connection
from fixsafe.config.tokens import Token
from fixsafe.errors import Forbidden, Unauthorized, Unavailable

# Names that nobody can register in the public DNS, and so point at this machine.
_OWN_HOST = re.compile(r"(?i)(\[[0-9a-f:.]+\]|[0-9.]+|[\w-]*|[\w.-]+\.localhost)(:[0-9]+)?")
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "Via")


class Tokens:
    """Those that are valid now."""

    def __init__(self, tokens: Iterable[Token], confirm: Callable[[Token | None], None]) -> None:
        """`confirm` raises an error if a cluster knows better of a token, or of an unknown one."""
        self.valid, self._confirm = tuple(tokens), confirm
        self.waiting: dict[asyncio.Task[Any], Token] = {}

    def replace(self, tokens: Iterable[Token]) -> None:
        """Also ends the waits and event streams of each token that is gone or has changed."""
        self.valid = tuple(tokens)
        for task, token in self.waiting.items():
            if token not in self.valid and not task.cancelling():
                task.cancel()

    def of_request(self, request: web.Request) -> Token:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and given.isascii():
            for token in self.valid:
                if hmac.compare_digest(given.strip(), token.secret):
                    self._confirm(token)
                    return token
            self._confirm(None)
        raise Unauthorized(
            "the token is missing or wrong; send `Authorization: Bearer TOKEN` with the secret of "
            "one of api.tokens, the gateway's FIXSAFE_TOKEN, or else the content of `token` in its "
            "data directory"
        )

    def check(self, token: Token) -> None:
        """For a request that has taken a while, since its token was looked at."""
        if token in self.valid:
            return
        if any(one.secret == token.secret for one in self.valid):
            raise Unavailable("what this token may do has just changed; repeat the request")
        raise Unauthorized("this token has been revoked; use another")


class WhileValid:
    """A block that ends with the error of `Tokens.check`, as soon as there is one."""

    def __init__(self, tokens: Tokens, token: Token) -> None:
        task = asyncio.current_task()
        assert task
        self._tokens, self._token, self._task = tokens, token, task

    def __enter__(self) -> None:
        self._tokens.check(self._token)
        self._tokens.waiting[self._task] = self._token

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        tokens, token = self._tokens, self._token
        del tokens.waiting[self._task]
        if (
            error is asyncio.CancelledError
            and token not in tokens.valid
            and not self._task.uncancel()
        ):
            tokens.check(token)


def guard(tokens: Tokens, on_loopback: bool) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = current_connection()
        connection.begin(request)
        try:
            _check_origin(request, on_loopback)
            if request.match_info.http_exception and request.path.startswith(("/v1", "/metrics")):
                tokens.of_request(request)  # an operation asks for itself, but this is none
            return await handler(request)
        except Exception as error:
            if request.writer.output_size and request.method == "GET":
                raise  # a stream has begun, so all that is left is to close it
            return explain(request, error)
        finally:
            connection.finish()

    return guarded


def _check_origin(request: web.Request, on_loopback: bool) -> None:
    """The token keeps other sites out too; this holds even where it has leaked."""
    headers = request.headers
    host = headers.get("Host", "")
    is_own = not on_loopback or bool(_OWN_HOST.fullmatch(host))
    if not is_own and not any(name in headers for name in _PROXY_HEADERS):
        raise Forbidden(
            "this gateway listens on loopback, and does not answer to that Host name; use "
            "127.0.0.1 or localhost, or have your proxy send X-Forwarded-For"
        )
    origin = headers.get("Origin")
    if origin is None or request.method in ("GET", "HEAD"):
        return
    # A script can forge a proxy's headers, but not this one. Browsers send it over HTTPS.
    if headers.get("Sec-Fetch-Site") == "same-origin":
        return
    if not (is_own and origin.partition("://")[2].lower() == host.lower()):
        raise Forbidden(
            "another web site cannot change anything here; use the gateway's own console, "
            "over HTTPS if it is behind a proxy"
        )
