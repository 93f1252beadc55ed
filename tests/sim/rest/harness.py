"""Real ccxt, wired so that it can reach one mock and nothing else."""

import re
from urllib.parse import urlsplit

import pytest

from fixsafe.instant import Instant
from fixsafe.sim.rest import LateRequest, MockRequest, RestVenue

ccxt = pytest.importorskip("ccxt")
requests = pytest.importorskip("requests")

CLASSES = {
    "alpaca": "alpaca",
    "binance-spot": "binance",
    "binance-usdm": "binanceusdm",
    "bybit": "bybit",
    "coinbase-advanced": "coinbase",
    "hyperliquid": "hyperliquid",
    "kraken-spot": "kraken",
    "okx": "okx",
}


class Trader:
    """With a URL it speaks HTTP. Without, it calls the venue, on a clock that tests can move."""

    def __init__(self, venue, url=None, **settings):
        self.venue, self.name, self.symbol = venue, venue.name, venue.symbol
        self.held = []
        self.skipped = 0
        config = {**venue.credentials, "enableRateLimit": False, **settings}
        self.ex = getattr(ccxt, CLASSES[venue.name])(config)
        clock = self.ex.milliseconds
        self.ex.milliseconds = lambda: clock() + int(self.skipped * 1000)
        session = self.ex.session
        session.adapters.clear()
        if url:
            # The real URLs stay in ccxt, because Binance picks its error table by them.
            session.mount(f"{url}/", requests.adapters.HTTPAdapter())
            send = session.request
            session.request = lambda method, address, **rest: send(
                method, re.sub(r"^https://[^/]+", url, address), **rest
            )
        else:
            session.mount("https://", _Direct(self))

    @property
    def now(self):
        return Instant(0, self.ex.milliseconds() / 1000)

    def id(self, number=1):
        return ("0x" if self.name == "hyperliquid" else "") + f"{number:a>32}"

    def buy(self, price="99", qty="2", id=None, **params):
        key = "client_order_id" if self.name == "coinbase-advanced" else "clientOrderId"
        params[key] = id or self.id()
        return self.ex.create_order(self.symbol, "limit", "buy", qty, price, params)

    def find(self, id=None):
        """The order with this client ID, or None, in the way that works on this venue."""
        ex, symbol, id = self.ex, self.symbol, id or self.id()
        if self.name == "bybit":
            params = {"orderLinkId": id}
            found = ex.fetch_open_orders(symbol, params=params)
            found = found or ex.fetch_canceled_and_closed_orders(symbol, params=params)
        elif self.name == "coinbase-advanced":
            found = [order for order in ex.fetch_orders(symbol) if order["clientOrderId"] == id]
        elif self.name == "kraken-spot":
            params = {"clientOrderId": id}
            found = ex.fetch_open_orders(params=params) or ex.fetch_closed_orders(params=params)
        elif self.name == "alpaca":
            path, params = "v2/orders:by_client_order_id", {"client_order_id": id}
            try:
                found = [ex.parse_order(ex.request(path, ["trader", "private"], "GET", params))]
            except ccxt.InvalidOrder:
                found = []
        else:
            try:
                found = [ex.fetch_order_with_client_order_id(id, symbol)]
            except ccxt.OrderNotFound:
                found = []
        return found[0] if found else None

    def position(self):
        if ":" not in self.symbol:
            return self.ex.fetch_balance()["BTC"]["total"]
        positions = self.ex.fetch_positions([self.symbol])
        return sum(p["contracts"] * (-1 if p["side"] == "short" else 1) for p in positions)


def trader(name, **options):
    return Trader(RestVenue(name, **options))


class _Direct(requests.adapters.BaseAdapter):
    def __init__(self, trader):
        self.trader = trader

    def send(self, request, **_):
        url, body = urlsplit(request.url), request.body or b""
        target = url.path + (f"?{url.query}" if url.query else "")
        headers = {name.lower(): value for name, value in request.headers.items()}
        text = body if isinstance(body, str) else body.decode()
        reply = self.trader.venue.handle(
            self.trader.now, MockRequest(request.method, target, headers, text)
        )
        if isinstance(reply, LateRequest):
            self.trader.held.append(reply)
            raise requests.Timeout
        response = requests.Response()
        response.status_code, response._content = reply.status, reply.body
        response.request, response.url, response.reason = request, request.url, ""
        return response

    def close(self):
        pass
