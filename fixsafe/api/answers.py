"""JSON answers, and the guard that checks the token and gives every error one shape."""

import hmac
import logging

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from fixsafe.api.origins import check_origin
from fixsafe.errors import FixsafeError, Overloaded, Unauthorized
from fixsafe.orders.views import to_json

log = logging.getLogger("fixsafe.api")


def answer(body: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(body), status=status, content_type="application/json")


def error_body(code: str, message: object) -> dict[str, str]:
    # A message may quote the caller, whose text need not be valid Unicode.
    return {"error": code, "message": str(message).encode(errors="backslashreplace").decode()}


def needs_token(path: str) -> bool:
    return path.startswith(("/v1", "/metrics"))


def guard(token: str, on_loopback: bool) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            check_origin(request, on_loopback)
            if needs_token(request.path):
                _authorize(request, token)
            return await handler(request)
        except Exception as error:
            if request.writer.output_size and request.method == "GET":
                raise  # a stream has begun, so all that is left is to close it
            return _explain(request, error)

    return guarded


def _authorize(request: web.Request, token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    matches = given.isascii() and hmac.compare_digest(given.strip(), token)
    if scheme.lower() != "bearer" or not matches:
        raise Unauthorized(
            "the token is missing or wrong; send `Authorization: Bearer TOKEN` with the "
            "gateway's FIXSAFE_TOKEN, or else the content of `token` in its data directory"
        )


def _explain(request: web.Request, error: Exception) -> web.Response:
    match error:
        case FixsafeError():
            response = answer(error_body(error.code, error), error.status)
            if isinstance(error, Unauthorized):
                response.headers["WWW-Authenticate"] = "Bearer"
            elif isinstance(error, Overloaded):
                response.headers["Retry-After"] = "1"
                response.force_close()
        case web.HTTPMethodNotAllowed():
            allowed = ", ".join(sorted(error.allowed_methods))
            message = f"this path does not take {request.method}; use {allowed}"
            response = answer(error_body("method_not_allowed", message), 405)
            response.headers["Allow"] = allowed
        case web.HTTPNotFound():
            message = "there is no such path; orders are at /v1/orders/{key}"
            response = answer(error_body("not_found", message), 404)
        case _:
            log.error("%s %s failed", request.method, request.path, exc_info=error)
            message = (
                "the gateway hit a bug, and its log has the details. The outcome is unknown; "
                "repeating an order under the same key is safe"
            )
            response = answer(error_body("internal", message), 500)
    return response
