"""Where an order's time goes, with 256 in flight. Each part is timed without the parts inside it.

python -m tools.bench.profile
"""

import asyncio
import gc
import sys
import time
from collections import Counter
from pathlib import Path

from fixsafe.gateway.driver import Driver
from fixsafe.gateway.engine import Engine
from fixsafe.routes.fix import FixRoute
from fixsafe.store import store
from fixsafe.store.tables import Tables
from fixsafe.wire.framing import Framer
from tools.bench import workloads
from tools.bench.site import fresh_site

PARTS = (
    (Framer, "feed", "framing and parsing the report"),
    (FixRoute, "received", "session layer, reading the report, updating the order"),
    (FixRoute, "_work", "choosing, numbering and encoding the order"),
    (Engine, "end_turn", "summing up the changes"),
    (store.Store, "commit", "encoding and checksumming the journal"),
    (store, "write_indexes", "indexes"),
    (Tables, "write", "LMDB's puts, writes and syncs"),
    (Driver, "_run_turn", "making the order, and building both answers"),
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
