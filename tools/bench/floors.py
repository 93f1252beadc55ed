"""What neither engine can beat: the disk's sync, LMDB's commit, and the acceptor's own speed."""

import os
import socket
import statistics
import sys
import time
from tempfile import TemporaryDirectory

import lmdb

from fixsafe.wire.message import encode
from tools.bench.site import print_result

SYNCS = 300
_ORDER = "35=D|34=1|49=CLIENT|52=20300101-00:00:00.000|56=VENUE|11=203001010000000001|21=1|55=AAPL|"
_TERMS = "54=1|60=20300101-00:00:00.000|38=100|40=2|44=187.25|59=0|"


def sync_microseconds(site):
    """The median time to append a page and sync it."""
    times = []
    with (site.folder / "page").open("wb", buffering=0) as file:
        for _ in range(SYNCS):
            page, began = os.urandom(4096), time.perf_counter()
            file.write(page)
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


def acceptor_rate(site, count, in_flight):
    """Orders a second from a sender that does no work."""
    order = encode("FIX.4.4", (_ORDER + _TERMS).replace("|", "\x01"))
    with socket.create_connection(("127.0.0.1", site.venue_port)) as venue:
        began, rounds = time.perf_counter(), max(1, count // in_flight)
        for _ in range(rounds):
            venue.sendall(order * in_flight)
            replies = b""
            while replies.count(b"\x0110=") < in_flight:
                replies += venue.recv(1 << 20)
        return rounds * in_flight / (time.perf_counter() - began)


def two_commits(folder, count):
    """An order's and its report's, each of one small record, with the store's options."""
    options = {"map_size": 1 << 30, "max_spare_txns": 1, "max_dbs": 16, "lib_version": 0}
    times = []
    with TemporaryDirectory(dir=folder) as path, lmdb.open(path, **options) as environment:
        for number in range(count):
            began = time.perf_counter()
            for key in (2 * number, 2 * number + 1):
                with environment.begin(write=True) as transaction:
                    transaction.put(key.to_bytes(8), b"record", append=True)
            times.append(time.perf_counter() - began)
    print_result(count, sum(times), times)


if __name__ == "__main__":
    two_commits(sys.argv[1], int(sys.argv[2]))
