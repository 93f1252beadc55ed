"""A site as a cluster's leader, with PostgreSQL and a standby on the same machine."""

import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from fixsafe import Client, WrongState
from tools.bench.site import RESETS
from tools.launch import LOOPBACK, Site
from tools.postgres import PostgresServer

DELAY = 0.001


class SlowLink:
    """A proxy that delays all that goes to the server, and so each round trip."""

    def __init__(self, server_port, delay):
        self.trips = []  # when each began, and its delay
        self._server, self._delay = (LOOPBACK, server_port), delay
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(self._server)
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, sink, is_delayed):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with source, suppress(OSError):
            while data := source.recv(1 << 20):
                if is_delayed:
                    began = time.monotonic()
                    if self._delay:
                        time.sleep(self._delay)
                    self.trips.append((began, time.monotonic() - began))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def second_node(site):
    return Site(site.folder / "standby", site.venue_port, settings=RESETS)


def beside(site, run, count, delay=None):
    """The result of `run`, which starts the site's gateway and places `count` orders.

    That gateway may be embedded and start at once. So the standby leads first, and hands over.
    """
    with ExitStack() as stack:
        server, other = stack.enter_context(PostgresServer()), second_node(site)
        link = SlowLink(server.port, delay)
        stack.callback(link.close)
        site.join_cluster(server.dsn(port=server.port if delay is None else link.port), site.token)
        other.join_cluster(server.dsn(), site.token)
        stack.enter_context(other.daemon())
        running = stack.enter_context(ThreadPoolExecutor()).submit(run)
        with Client(other.url, other.token) as client:
            while not running.done():
                with suppress(WrongState):  # the site is not there yet
                    client.handover()
                    break
                time.sleep(0.05)
        result = running.result()
        site.expect_orders(0)
        [(commits,)] = server.sql("SELECT count(*) FROM fixsafe_journal")
    delays = [took for began, took in link.trips if result["began"] <= began <= result["ended"]]
    median = statistics.median(delays or [0]) * 1e6
    return result | {"commits": commits / count, "trips": len(delays) / count, "delay": median}
