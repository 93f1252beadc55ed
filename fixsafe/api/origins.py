"""Keeps other web sites out. The token does that too; this holds even where it has leaked."""

import re

from aiohttp import web

from fixsafe.errors import Forbidden

# Names that nobody can register in the public DNS, and so point at this machine.
_OWN_HOST = re.compile(r"(?i)(\[[0-9a-f:.]+\]|[0-9.]+|[\w-]*|[\w.-]+\.localhost)(:[0-9]+)?")
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "Via")


def check_origin(request: web.Request, on_loopback: bool) -> None:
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
