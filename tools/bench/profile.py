"""Where an order's time goes, with 256 in flight. Each part is timed without the parts inside it.

python -m tools.bench.profile
"""

import asyncio
import gc
import sys
import time
from collections import Counter
from pathlib import Path

from fixsafe.gateway.engine import Engine
from fixsafe.orders.account import Account
from fixsafe.orders.manager import OrderManager
from fixsafe.routes.fix.route import FixRoute
from fixsafe.store.index import Index
from fixsafe.store.store import Store
from fixsafe.wire.framing import Framer
from tools.bench import workloads
from tools.bench.site import fresh_site

PARTS = (
    (OrderManager, "place", "looking up the key, and making the order"),
    (Account, "pull", "choosing the order, and giving it a ClOrdID"),
    (FixRoute, "_work", "encoding it"),
    (Framer, "feed", "framing and parsing the report"),
    (FixRoute, "received", "the session layer, and reading the report"),
    (Account, "handle", "updating the order"),
    (Engine, "prepare", "reviews, and summing up the changes"),
    (Store, "prepare", "encoding and checksumming the journal"),
    (Store, "append", "LMDB's puts, writes and syncs"),
    (Index, "write", "storing the indexes"),
    (Store, "release", "indexing in memory"),
    (Engine, "release", "sending, and answering the caller"),
)


def main(count=50_000, in_flight=256):
    seconds, inside = Counter(), [0.0]

    def enter():
        inside.append(0.0)
        return time.perf_counter()

    def leave(name, began):
        elapsed = time.perf_counter() - began
        seconds[name] += elapsed - inside.pop()
        inside[-1] += elapsed

    def timed(function, name):
        def wrapper(*arguments):
            began = enter()
            try:
                return function(*arguments)
            finally:
                leave(name, began)

        return wrapper

    def on_collection(phase, _, began=[]):  # noqa: B006
        began.append(enter()) if phase == "start" else leave("garbage collection", began.pop())

    def on_result(_, total, __):
        seconds["checking the fields, futures and the event loop"] = total - seconds.total()
        for name, spent in [*seconds.most_common(), ("all", total)]:
            print(f"{spent / count * 1e6:7.1f} µs  {name}")

    for owner, attribute, name in PARTS:
        setattr(owner, attribute, timed(getattr(owner, attribute), name))
    workloads.print_result = on_result
    with fresh_site(Path()) as site:
        keys = workloads.make_keys(count, "counter")
        gc.callbacks.append(on_collection)
        asyncio.run(workloads.in_process(site.config, keys, in_flight))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
