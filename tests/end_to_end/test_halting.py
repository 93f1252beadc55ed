"""A halt, against a venue that has stopped reading."""

import socket
import sys

import pytest

from tests.end_to_end.venues import RESTING, Script, listen, on_both_engines
from tests.installed import eventually

pytestmark = on_both_engines


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what its buffer holds")
def test_orders_in_the_sockets_buffer_do_not_leave_during_a_halt(site):
    with listen(site.venue_port) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        site.start()
        client = site.client()
        with Script(listener) as peer:
            peer.log_on()
            client.place_many([RESTING | {"key": f"k{number}"} for number in range(200)])
            eventually(lambda: client.get("k199").status != "queued")
            client.halt()
            eventually(lambda: "halted before the network took an order" in site.log())
            assert peer.the_rest().count("D") < 100
    assert client.get("k199").status == "in_doubt"


def test_a_halt_keeps_a_connection_whose_orders_have_left(site, venue):
    site.start(ready=True)
    client = site.client()
    client.place("k", **RESTING)
    client.wait("k", "ack")
    client.halt()
    client.cancel("k")
    assert client.wait("k").status == "canceled"
    assert len(venue.got("A")) == 1
