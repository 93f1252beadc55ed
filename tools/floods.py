"""Flood a client's port, and time the cancels of another client, or of a caller by HTTP.

Each flood gets a new gateway, and comes from a process of its own. Linux only.
"""

import itertools
import json
import multiprocessing
import socket
import ssl
import threading
import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from functools import partial
from statistics import median

import click
import trustme

from tools.bench.oms import TERMS, Oms
from tools.bench.site import ORDER, fresh_site, own_megabytes
from tools.launch import LOOPBACK, acceptor

PAUSE_SECONDS = 0.02  # between an order's acknowledgement and its cancel
ABANDONED = 38_000
_TERMS = TERMS.encode()


def connections(port, data=b""):
    held = deque(maxlen=500)
    while True:
        with suppress(OSError):
            held.append(socket.create_connection((LOOPBACK, port), 1))
            held[-1].sendall(data)
        time.sleep(0.001)


def handshakes(port):
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, False, "x").do_handshake()
    connections(port, outgoing.read())


def messages(port, msg_type, body, reads=True, skips=0):
    """`body` takes a running number."""
    oms, numbers = Oms(port, b"FLOOD"), itertools.count()
    oms.sent += skips
    if reads:
        threading.Thread(target=discard, args=[oms.socket], daemon=True).start()
    with suppress(OSError):
        while True:
            oms.send(msg_type, [body % {b"n": next(numbers)} for _ in range(100)])


def discard(sock):
    with suppress(OSError):
        while sock.recv(1 << 18):
            pass


def abandon_orders(port):
    """With `cancel_on_disconnect`, the gateway then has them all to cancel."""
    oms = Oms(port, b"FLOOD")
    for first in range(0, ABANDONED, 200):
        oms.place(range(first, first + 200))
        acknowledged = 0
        while acknowledged < 200:
            acknowledged += oms.read(b"0")
    oms.socket.close()


orders = partial(messages, msg_type=b"D", body=b"11=%(n)d\x01" + _TERMS)
FLOODS = {
    "nothing": bool,
    "silent-connections": connections,
    "junk-connections": partial(connections, data=b"GET /" * 3000),
    "handshakes": handshakes,
    "status-requests": partial(messages, msg_type=b"H", body=b"11=%(n)d\x0155=AAPL\x0154=1\x01"),
    "unreadable-orders": partial(messages, msg_type=b"D", body=b"55=%(n)d\x01"),
    "long-messages": partial(messages, msg_type=b"0", body=b"58=%(n)d\x01" * 1000),
    "orders-behind-a-gap": partial(orders, skips=1),
    "orders-with-new-terms": partial(orders, body=b"11=%(n)d\x011=%(n)d\x01" + _TERMS),
    "orders-unread": partial(orders, reads=False),
    "orders-elsewhere": orders,
    "orders": orders,
    "disconnect": bool,
}


class FixCaller(Oms):
    def place_one(self, number):
        self.place([number])
        self.await_report(b"0")

    def cancel(self, number):
        self.send(b"F", [b"11=c%d\x0141=%d\x01" % (number, number)])
        self.await_report(b"4")

    def await_report(self, exec_type):
        while not self.read(exec_type):
            pass


class HttpCaller:
    def __init__(self, site, http):
        self._http, self._headers = http, {"Authorization": f"Bearer {site.token}"}

    def place_one(self, number):
        self._call("PUT", f"{number}?wait=ack", "open", json.dumps(ORDER | {"session": "venue"}))

    def cancel(self, number):
        self._call("POST", f"{number}/cancel?wait=done", "canceled")

    def _call(self, method, path, status, body=None):
        self._http.request(method, f"/v1/orders/{path}", body, self._headers)
        if (order := json.load(self._http.getresponse())).get("status") != status:
            raise click.ClickException(f"expected {status}, and got {order}")


def add_clients(site, name):
    """Returns the ports of the good one and of the flood."""
    settings = f'session = "{"other" if name == "orders-elsewhere" else "venue"}"\n'
    if name == "disconnect":
        settings += "cancel_on_disconnect = true"
    if name == "handshakes":
        cert = trustme.CA(key_type=trustme.KeyType.RSA).issue_cert(
            "x", key_type=trustme.KeyType.RSA
        )
        cert.private_key_and_cert_chain_pem.write_to_path(site.folder / "pem")
        settings += 'cert_file = "pem"'
    good = site.add_client("oms", settings='session = "venue"')
    return good, site.add_client("flood", settings=settings)


def measure(name, by_http, seconds):
    """Each cancel's seconds, and the most megabytes that the flood has added."""
    with ExitStack() as stack:
        site = stack.enter_context(fresh_site(None))
        site.add_session("other", stack.enter_context(acceptor())[1])
        good_port, flood_port = add_clients(site, name)
        gateway = stack.enter_context(site.daemon())
        if name == "disconnect":
            abandon_orders(flood_port)
        if by_http:
            caller = HttpCaller(site, stack.enter_context(site.connect()))
        else:
            caller = FixCaller(good_port)
            stack.enter_context(closing(caller.socket))
        before = most = own_megabytes(gateway)
        flood = multiprocessing.Process(target=FLOODS[name], args=[flood_port])
        flood.start()
        stack.callback(flood.join), stack.callback(flood.kill)
        times, numbers, ends_at = [], itertools.count(), time.monotonic() + seconds
        while time.monotonic() < ends_at:
            caller.place_one(number := next(numbers))
            time.sleep(PAUSE_SECONDS)
            began = time.perf_counter()
            caller.cancel(number)
            times.append(time.perf_counter() - began)
            most = max(most, own_megabytes(gateway))
        if flood.exitcode:
            raise click.ClickException(f"the flood of {name} has failed")
    return times, most - before


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(FLOODS)))
@click.option("--seconds", default=3.0, show_default=True, help="For each flood and each caller.")
def main(names, seconds):
    click.echo(f"{'ms: median, longest':<24}{'by FIX':>14}{'by HTTP':>14}{'added MB':>10}")
    for name in names or FLOODS:
        runs = [measure(name, by_http, seconds) for by_http in (False, True)]
        cells = "".join(f"{median(one) * 1e3:7.1f}{max(one) * 1e3:7.1f}" for one, _ in runs)
        click.echo(f"{name:<24}{cells}{max(added for _, added in runs):10.0f}")


if __name__ == "__main__":
    main()
