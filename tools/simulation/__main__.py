"""Runs seeds until one fails, or until the time or the count of faults is reached.

python -m tools.simulation --seconds 30
python -m tools.simulation --seed 17 --runs 1 --show k3
"""

import argparse
import itertools
import sys
import time
import traceback
from collections import Counter
from math import inf

from fixsafe.sim import VENUES
from tools.simulation.violation import Violation
from tools.simulation.world import simulate


def show(world, key):
    reader = world.host.store.reader
    print(world.scenario)
    lines = [(step.at, 0, step.text) for step in reader.story(key)] if key != "all" else []
    for logged in reader.messages(key=None if key == "all" else key):
        text = logged.data.decode(errors="replace").replace("\x01", "|")
        lines.append((logged.at, 1, f"    {logged.direction:3} {text}"))
    for at, _, text in sorted(lines, key=lambda line: line[:2]) if key != "all" else lines:
        print(f"{at:%H:%M:%S.%f} {text}")
    print(
        *(order for order in world.market.venue.orders if world.audit.key_of(order) == key),
        sep="\n",
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--venue", choices=VENUES, help="default: the generic profiles")
    parser.add_argument("--runs", type=int)
    parser.add_argument("--seconds", type=float, default=inf)
    parser.add_argument("--faults", type=int, default=inf)
    parser.add_argument("--show", metavar="KEY", help="print an order's story, or all messages")
    options = parser.parse_args()
    inspect = options.show and (lambda world: show(world, options.show))

    faults, statuses, began = Counter(), Counter(), time.monotonic()
    for seed in itertools.islice(itertools.count(options.seed), options.runs):
        try:
            struck, ended = simulate(seed, inspect, options.venue)
        except Exception as failure:
            if not isinstance(failure, Violation):
                traceback.print_exc()
            print(
                f"FAILED {failure if isinstance(failure, Violation) else f'no crash: {failure!r}'}"
            )
            venue = f" --venue {options.venue}" if options.venue else ""
            sys.exit(f"Replay it with: python -m tools.simulation --seed {seed} --runs 1{venue}")
        faults += struck
        statuses += ended
        if time.monotonic() - began > options.seconds or faults.total() >= options.faults:
            break
    for title, counts in (("faults", faults), ("orders", statuses)):
        print(f"{counts.total():,} {title}")
        for name, count in counts.most_common():
            print(f"  {count:9,} {name}")
    print(f"seeds {options.seed} to {seed} passed in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
