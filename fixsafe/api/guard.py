"""Who may call: only with the token, and never another web site."""

import hmac
import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from fixsafe.api.answers import explain
from fixsafe.api.listener import current_connection
from fixsafe.errors import Forbidden, Unauthorized

# Names that nobody can register in the public DNS, and so point at this machine.
_OWN_HOST = re.compile(r"(?i)(\[[0-9a-f:.]+\]|[0-9.]+|[\w-]*|[\w.-]+\.localhost)(:[0-9]+)?")
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "Via")


def needs_token(path: str) -> bool:
    return path.startswith(("/v1", "/metrics"))


def guard(token: str, on_loopback: bool) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = current_connection()
        connection.begin(request)
        try:
            _check_origin(request, on_loopback)
            if needs_token(request.path):
                _authorize(request, token)
            return await handler(request)
        except Exception as error:
            if request.writer.output_size and request.method == "GET":
                raise  # a stream has begun, so all that is left is to close it
            return explain(request, error)
        finally:
            connection.finish()

    return guarded


def _authorize(request: web.Request, token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    matches = given.isascii() and hmac.compare_digest(given.strip(), token)
    if scheme.lower() != "bearer" or not matches:
        raise Unauthorized(
            "the token is missing or wrong; send `Authorization: Bearer TOKEN` with the "
            "gateway's FIXSAFE_TOKEN, or else the content of `token` in its data directory"
        )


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
