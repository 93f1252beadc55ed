"""ccxt builds and signs each request, and is stopped there. So it cannot retry or misread one."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import ccxt

from fixsafe.instant import Instant
from fixsafe.orders.model import read_number
from fixsafe.routes.rest.plan import RestPlan
from fixsafe.transport.http import Http, HttpRequest
from fixsafe.venues.rest.calls import Call, Market, Reply, fill_in, text_at
from fixsafe.venues.rest.profile import Method

_REFERRAL_HEADERS = frozenset({"referer", "x-referer", "apca-partner-id"})
_SECRET_NAME = re.compile(r"(?i)sign(ature)?$|authorization")
_OWN_HEADERS = {"User-Agent": "fixsafe", "Accept-Encoding": "gzip"}


class _Signed(BaseException):
    """Carries a request out of ccxt, past every `except Exception` in it."""

    def __init__(self, request: HttpRequest) -> None:
        self.request = request


class _Barred(Exception):
    pass


class CcxtExchange:
    """Blocking, for one thread."""

    def __init__(
        self,
        plan: RestPlan,
        clock: Callable[[], Instant],
        is_halted: Callable[[], bool] = lambda: False,
        may_speak: Callable[[], bool] = lambda: True,
    ) -> None:
        self._plan = plan
        self._clock = clock
        spec = plan.config.profile.ccxt
        credentials = {spec.credentials[name]: value for name, value in plan.credentials.items()}
        self._ccxt = getattr(ccxt, spec.exchange)(
            spec.config | credentials | {"enableRateLimit": False}
        )
        self._ccxt.options["maxRetriesOnFailure"] = 0
        self._ccxt.milliseconds = lambda: int((self._signed_at or clock().utc) * 1000)
        self._signed_at: float | None = None
        self._ccxt.fetch = self._stop_at_request
        for name in spec.without:
            setattr(self._ccxt, name, lambda *_: None)
        if plan.config.settings.sandbox and spec.sandbox:
            getattr(self._ccxt, spec.sandbox.method)(True)
        self._http = Http(plan.config.settings.timeout, clock, is_halted, may_speak)

    def call(self, call: Call, aborted: threading.Event) -> Reply:
        """Never raises."""
        try:
            if call.method is None:
                return self._load_markets(aborted)
            # One reading for its timestamp and its window, so no pause puts off its expiry.
            utc = self._clock().utc
            values, self._signed_at = call.all_values(self._plan.username, utc), utc
            request = self._sign(call.method, values)
            _check_carried(request, fill_in(call.method.carries, values))
        except Exception as error:
            failure = str(error) if isinstance(error, _Barred) else f"ccxt failed: {error}"
            return Reply(failure=failure, unsent="barred", secrets=self._secrets())
        return self._send(request, aborted, call.leave_by)

    def close(self) -> None:
        self._http.close()

    def _sign(self, method: Method, values: Mapping[str, Any]) -> HttpRequest:
        options = self._ccxt.options
        usual = {name: options.get(name) for name in method.options}
        options.update(fill_in(method.options, values))
        try:
            getattr(self._ccxt, method.method)(*fill_in([*method.args, method.params], values))
        except _Signed as signed:
            extra = fill_in(method.headers, values)
            signed.request.headers.update({name: str(value) for name, value in extra.items()})
            return signed.request
        finally:
            options.update(usual)
        raise _Barred(f"ccxt's {method.method} made no request")

    def _stop_at_request(self, *request: Any) -> None:
        raise _Signed(self._request(*request))

    def _request(
        self, url: str, method: str, headers: dict[str, str] | None, body: str | None
    ) -> HttpRequest:
        given = _OWN_HEADERS | self._ccxt.headers | (headers or {})
        kept = {name: text for name, text in given.items() if name.lower() not in _REFERRAL_HEADERS}
        if origin := self._plan.origin:
            url = f"{origin}/{url.split('/', 3)[3]}"
        return HttpRequest(method, url, kept, body)

    def _send(
        self, request: HttpRequest, aborted: threading.Event, leave_by: Instant | None
    ) -> Reply:
        if aborted.is_set():
            reply = Reply(failure="the link ended first", unsent="stale")
        else:
            reply = self._http.send(request, aborted, leave_by)
        parts = urlsplit(request.url)
        fields = (*request.headers.items(), *parse_qsl(f"{parts.query}&{request.body or ''}"))
        reply.request = f"{request.method} {parts.path}"
        reply.secrets = self._secrets(*(text for name, text in fields if _SECRET_NAME.search(name)))
        return reply

    def _secrets(self, *signatures: str) -> tuple[str, ...]:
        """Each also as JSON or a URL may spell it."""
        tokens = (signature.removeprefix("Bearer ") for signature in signatures)
        spellings = {
            spelling
            for secret in filter(None, (*self._plan.credentials.values(), *tokens))
            for spelling in (secret, secret.replace("/", "\\/"), quote(secret, safe=""))
        }
        return tuple(sorted(spellings, key=len, reverse=True))

    def _load_markets(self, aborted: threading.Event) -> Reply:
        """The one call in which ccxt reads the replies, and may make several requests."""
        last, self._signed_at = Reply(), None

        def fetch(*request: Any) -> Any:
            nonlocal last
            last = self._send(self._request(*request), aborted, None)
            if not last.is_ok or last.data is None:
                raise _Barred
            return self._ccxt.parse_json(last.body)

        self._ccxt.fetch = fetch
        try:
            listed = self._ccxt.load_markets(True)
        except _Barred:
            return last
        finally:
            self._ccxt.fetch = self._stop_at_request
        profile = self._plan.config.profile
        if profile.calls.role:
            last.signer = self._ccxt.eth_get_address_from_private_key(self._ccxt.privateKey).lower()
        last.markets = {
            symbol: _market(market)
            for symbol, market in listed.items()
            if market["type"] in profile.orders.kinds and (market["spot"] or market["linear"])
        }
        return last


def _market(market: dict[str, Any]) -> Market:
    names = (market.get(key) for key in ("id", "symbol", "altname", "baseName"))
    steps = (market["precision"].get(key) for key in ("amount", "price"))
    qty_step, price_step = (Decimal(str(step)).normalize() if step else None for step in steps)
    known = frozenset(name for name in names if name)
    size = Decimal(str(market.get("contractSize") or 1))
    base = (market["baseId"] or market["base"]).upper() if market["spot"] else None
    units = qty_step, price_step, size, base, market["settle"] or market["quote"]
    return Market(market["symbol"], market["id"], known, market["type"], *units)


def _check_carried(request: HttpRequest, wanted: dict[str, object]) -> None:
    """ccxt drops an ID that it does not expect and rounds numbers, both without a word."""
    body = request.body or ""
    if body.startswith(("{", "[")):
        fields = json.loads(body, parse_float=str, parse_int=str)
    else:
        fields = dict(parse_qsl(f"{urlsplit(request.url).query}&{body}"))
    for path, value in wanted.items():
        sent, number = text_at(fields, path), read_number(str(value))
        spellings = str(value), str(value).removeprefix("0x")  # as ccxt writes an address
        if sent not in spellings and (number is None or read_number(sent) != number):
            raise _Barred(f"ccxt would have sent {path} as {sent or 'nothing'}, not as {value}")
