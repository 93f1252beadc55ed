"""No order leaves after its max_age, whichever side stalls or dies."""

import fcntl
import os
import signal
import socket
import ssl
import sys
import termios
import time
from contextlib import suppress

import pytest
import trustme

from tests.end_to_end.venues import RESTING, Script, listen
from tests.installed import eventually
from tests.network import linux_only, losing_packets

pytestmark = linux_only

MAX_AGE = 1.5


@pytest.fixture(params=["clear", "tls"])
def peer(request, site):
    """A venue that has logged the gateway on, and reads only when the test does."""
    with listen(site.venue_port) as listener:
        if request.param == "tls":
            authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.cert_pem.write_to_path(site.folder / "ca.pem")
            authority.issue_cert("127.0.0.1").configure_cert(context)
            site.configure(tls=True, ca_file="ca.pem")
            listener = context.wrap_socket(listener, server_side=True)
        site.start()
        with listener, Script(listener) as peer:
            listener.close()
            peer.log_on()
            eventually(lambda: site.client().sessions()[0].state == "ready")
            yield peer


def place(site, count):
    orders = [RESTING | {"key": f"k{n}", "max_age": MAX_AGE} for n in range(count)]
    assert site.client().place_many(orders)[-1].status == "sent"


def acknowledged(peer):
    """The bytes that the venue's kernel has taken, and the venue has not read."""
    return int.from_bytes(fcntl.ioctl(peer.socket, termios.FIONREAD, bytes(4)), sys.byteorder)


def read_raw(peer):
    """How many bytes come before the connection ends or falls silent."""
    count = 0
    with socket.socket(fileno=os.dup(peer.socket.fileno())) as raw, suppress(OSError):
        raw.settimeout(1)
        while data := raw.recv(1 << 16):
            count += len(data)
    return count


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "stop"])
def test_the_kernel_delivers_nothing_late_for_a_gateway_that_is_gone(site, peer, number):
    place(site, 100)
    site.gateway.send_signal(number)
    time.sleep(MAX_AGE + 0.3)
    taken = acknowledged(peer)
    assert read_raw(peer) == taken < 10_000


def test_nor_does_it_retransmit_for_one(site, peer):
    with losing_packets(peer.socket):
        place(site, 1)
        site.gateway.send_signal(signal.SIGSTOP)
        time.sleep(MAX_AGE + 0.1)
    time.sleep(2)  # past the next retransmission
    assert read_raw(peer) == 0


def test_a_venue_that_reads_slowly_gets_no_backlog_from_a_stopped_gateway(site, peer):
    place(site, 500)
    site.gateway.send_signal(signal.SIGSTOP)
    for _ in range(6):  # each read starts the kernel's timeout anew
        time.sleep((MAX_AGE + 0.3) / 6)
        with suppress(OSError):
            os.read(peer.socket.fileno(), 4096)
    taken = acknowledged(peer)
    assert read_raw(peer) == taken


def test_the_answer_to_a_logout_takes_no_waiting_order_along(site, peer):
    place(site, 45)
    peer.send("5")
    eventually(lambda: "disconnected" in site.log())
    time.sleep(0.2)
    taken = acknowledged(peer)
    assert read_raw(peer) == taken < 45 * 150


def test_a_running_gateway_says_why_the_connection_ended(site, peer):
    place(site, 100)
    eventually(lambda: "disconnected" in site.log())
    assert "max_age" in site.log()


def test_an_order_that_has_arrived_leaves_no_timeout_behind(site, peer):
    place(site, 1)
    peer.expect("D")
    time.sleep(0.1)
    with losing_packets(peer.socket):
        peer.send("1", (112, "still-there"))
        time.sleep(MAX_AGE + 0.3)
    assert peer.expect("0").get(112) == "still-there"


@pytest.mark.parametrize("first", ["gateway", "venue"])
def test_an_orderly_logout_arrives(site, peer, first):
    place(site, 1)
    peer.expect("D")
    if first == "gateway":
        site.gateway.terminate()
    else:
        peer.send("5")
        eventually(lambda: "disconnected" in site.log())
    assert peer.expect("5").type == "5"
    if first == "venue":
        assert peer.socket.recv(1) == b""  # a FIN, where a reset would raise
