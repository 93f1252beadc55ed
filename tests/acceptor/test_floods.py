"""What a flood may cost the gateway, and that another client's cancel overtakes it."""

import os
import signal
import socket
import ssl
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from select import select

import pytest
import trustme

from fixsafe.acceptor.pacing import ORDERS_PER_SHARED_TURN
from fixsafe.transport.acceptor import STRANGERS_MAX
from tests.acceptor.sockets import RESTING, ClientSite, set_limits
from tests.end_to_end.venues import LiveVenue
from tests.installed import PATIENCE, eventually
from tests.network import linux_only
from tools.launch import LOOPBACK, free_port

pytestmark = linux_only

ELSEWHERE = "127.0.0.2"
MEGABYTE = 1 << 20
AUTHORITY, NAMES = trustme.CA(), (f"c{number}" for number in count())
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
AUTHORITY.configure_trust(TLS)
LONG = RESTING.replace("AAPL", "A" * 1000) + "".join(f"|{tag}={'x' * 1000}" for tag in (1, 207))


def serve(folder, **limits):
    port = free_port()
    AUTHORITY.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "pem")
    with LiveVenue(port) as venue, ClientSite(folder, port) as site:
        shared = site.add("good", allow=[LOOPBACK, ELSEWHERE])
        site.add("tls", cert_file="pem", allow=[LOOPBACK, ELSEWHERE])
        for number in range(10):  # each flood has its own allowance to use up
            site.add(f"flood{number}", shared)
        site.start(prepare=partial(set_limits, **limits))
        site.venue, site.floods = venue, (f"flood{number}" for number in count())
        yield site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    yield from serve(tmp_path_factory.mktemp("floods"))


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    yield from serve(tmp_path_factory.mktemp("stalls"), LOGON_SECONDS=1, STALL_SECONDS_MAX=1)


def client_hello():
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        TLS.wrap_bio(incoming, outgoing, server_hostname="localhost").do_handshake()
    return outgoing.read()


def await_close(sock):
    with suppress(ConnectionError):
        while sock.recv(1 << 16):
            pass


def info(site, name):
    return next(one for one in site.api.clients() if one.name == name)


@pytest.mark.parametrize("name", ["good", "tls"])
@pytest.mark.parametrize("sends", ["nothing", "junk", "a ClientHello"])
def test_connections(site, name, sends):
    data = {"nothing": b"", "junk": b"GET /" * 3000, "a ClientHello": client_hello()}[sends]
    with ExitStack() as stack:
        good, late = stack.enter_context(site.logged_on("good")), site.client(name)
        good.place(order := next(NAMES))
        late.connect(TLS if name == "tls" else None, source=ELSEWHERE)
        files, memory, lines = site.open_files(), site.memory(), site.log.read_text().count("\n")
        flood = []
        for _ in range(300):
            sock = socket.create_connection((LOOPBACK, site.ports[name]), PATIENCE)
            flood.append(stack.enter_context(sock))
            with suppress(ConnectionError):
                sock.sendall(data)
        good.cancel(order), good.close()
        for sock in flood[:-STRANGERS_MAX:10]:
            await_close(sock)
            assert site.open_files() <= files + STRANGERS_MAX + 8  # and some that it is closing
        assert site.memory() < memory + 20 * MEGABYTE  # TLS has 256 KiB for each
        assert site.log.read_text().count("\n") < lines + 10
        late.send("35=A|98=0|108=0|141=Y")  # only the flood's own have given way
        assert late.read().type == "A"
        late.close()


@pytest.mark.parametrize(
    ("message", "least"),
    [
        ("35=H|11=unknown|55=AAPL|54=1", 13_000),
        ("35=D|55=no ClOrdID", 13_000),
        ("35=2|7=1|16=0", 500),
        ("35=0|" + "|".join(["58=x"] * 1500), 80),
    ],
    ids=["answered", "rejected", "ResendRequests", "long"],
)
def test_messages(site, message, least):
    """`least` is well beyond the burst that is allowed. The rest stays in the network."""
    with site.logged_on("good") as good, site.logged_on(next(site.floods)) as flood:
        good.place(order := next(NAMES))
        memory, lines = site.memory(), site.log.read_text().count("\n")
        flood.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        while select([], [flood.socket], [], 0.1)[1] or flood.next_out < least:
            flood.send(*[message] * (1 + 500 // len(message)))
            assert flood.next_out * (len(message) + 70) < 20 * MEGABYTE
        good.cancel(order)
        assert 2 < info(site, flood.name).next_in < flood.next_out
        assert site.memory() < memory + 20 * MEGABYTE
        assert site.log.read_text().count("\n") < lines + 120


def test_orders(site):
    with site.logged_on("good") as good, site.logged_on(next(site.floods)) as flood:
        good.place(order := next(NAMES))
        site.venue.received.clear()
        os.kill(site.process.pid, signal.SIGSTOP)  # so that all of them wait before the cancel
        flood.send(*(f"35=D|11={number}|{RESTING}" for number in range(500)))
        good.send(f"35=F|11=cancel|41={order}")
        os.kill(site.process.pid, signal.SIGCONT)
        flood.expect("11=499|150=0")
    types = [one.message.type for one in site.venue.received]
    assert types.index("F") <= 2 * ORDERS_PER_SHARED_TURN


def test_a_long_message_is_rejected_unread_and_counted(site):
    with site.logged_on("good") as good:
        memory = site.memory()
        good.send(f"35=D|11=long|{RESTING}|58={'x' * 20 * MEGABYTE}")
        assert "over 8,192 bytes" in good.expect("35=3|45=2|371=9").get(58)
        assert good.place("long") and site.memory() < memory + 10 * MEGABYTE


def stop_reading(site, name):
    """Returns a client whose reports have filled the network, and its order's ID at the venue."""
    client = site.logged_on(name, tls=TLS if name == "tls" else None)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    order_id = client.place("A", LONG).get(198)
    client.send(*["35=H|11=A"] * 3000)
    return client, order_id


def test_a_client_that_never_reads_may_cancel_and_loses_no_report(site):
    memory, (client, order_id) = site.memory(), stop_reading(site, next(site.floods))
    client.send("35=F|11=C|41=A")
    eventually(lambda: site.venue.order(order_id).state == "canceled")
    assert info(site, client.name).next_out < 3000  # the others wait on disk
    with site.logged_on("good") as good:
        good.place(order := next(NAMES)), good.cancel(order)
    client.send(*["35=2|7=1|16=0"] * 40)  # each is served, room or not
    eventually(lambda: info(site, client.name).reason == "the client has stopped reading")
    assert site.memory() < memory + 100 * MEGABYTE
    client.heard.clear()
    client.next_out = info(site, client.name).next_in
    assert client.log_on(reset=False)
    client.send("35=2|7=1|16=0")
    client.expect("41=A|150=4")  # it may have been numbered only after that request
    client.send("35=2|7=1|16=0")
    client.expect("41=A|150=4|43=Y")
    assert len({one.get(34) for one in client.heard if one.get(150) == "I"}) == 3000


def test_time_ends_a_silent_stranger_and_a_client_that_never_reads(impatient):
    strangers = [impatient.client(name) for name in ("good", "tls")]
    for stranger in strangers:
        stranger.connect()
    stop_reading(impatient, "tls")
    assert [stranger.read() for stranger in strangers] == [None, None]
    impatient.logs("client tls: disconnected: the client has stopped reading")


def test_a_client_that_has_shut_its_side_is_gone_though_reports_are_unsent(site):
    client, _ = stop_reading(site, next(site.floods))
    eventually(lambda: info(site, client.name).next_in == client.next_out)
    client.socket.shutdown(socket.SHUT_WR)
    eventually(lambda: info(site, client.name).state == "disconnected")
