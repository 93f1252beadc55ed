"""Runs seeds until one fails, or until the time or the count of faults is reached.

python -m tools.simulation --seconds 30
python -m tools.simulation --seed 17 --runs 1 --show k3
"""

import argparse
import itertools
import sys
import time
import traceback
from collections import Counter, defaultdict
from math import inf

from tools.simulation.doubts import BY_PERSON
from tools.simulation.scenario import PROFILES
from tools.simulation.violation import Violation
from tools.simulation.world import simulate


def show(world, key):
    if world.host.store is None:
        world.host.start()
    reader = world.host.store.reader
    print(world.scenario)
    is_stored, lines = reader.by_key(key) is not None, []
    for position, entry in reader.history(key) if is_stored else ():
        lines += [(position, step.at, step.text) for step in reader.steps_of([(position, entry)])]
    for logged in reader.messages(key=key if is_stored else None):
        text = logged.data.decode(errors="replace").replace("\x01", "|")
        lines.append((logged.position, logged.at, f"    {logged.direction:3} {text}"))
    for _, at, text in sorted(lines, key=lambda line: line[0]):
        print(f"{at:%H:%M:%S.%f} {text}")
    print(*world.audit.orders_at_venue()[key], sep="\n")


def report(totals):
    for title, counts in sorted(totals.items()):
        total = counts.total()
        if title.startswith("doubts"):
            alone = total - counts[BY_PERSON]
            print(f"{total:,} {title}; {alone / max(total, 1):.1%} ended by themselves")
        else:
            print(title if title == "restart check" else f"{total:,} {title}")
        for name, count in counts.most_common():
            print(f"  {count:9,} {name}")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--profile", choices=PROFILES, help="default: all of them in turn")
    parser.add_argument("--runs", type=int)
    parser.add_argument("--seconds", type=float, default=inf)
    parser.add_argument("--faults", type=int, default=inf)
    parser.add_argument("--keep-going", action="store_true", help="after a seed has failed")
    parser.add_argument("--cluster", action="store_true", help="two nodes, on one journal")
    parser.add_argument("--drop-copy", action="store_true", help="on the generic profiles")
    parser.add_argument("--clients", action="store_true", help="an order system trades by FIX")
    parser.add_argument("--quoting", action="store_true", help="replaces, and their faults")
    parser.add_argument("--show", metavar="KEY", help="print an order's story, or all messages")
    options = parser.parse_args()
    inspect = options.show and (lambda world: show(world, options.show))
    profile = f" --profile {options.profile}" if options.profile else ""
    profile += " --cluster" if options.cluster else ""
    profile += " --drop-copy" if options.drop_copy else ""
    profile += " --clients" if options.clients else ""
    profile += " --quoting" if options.quoting else ""
    modes = options.cluster, options.drop_copy, options.clients, options.quoting

    totals, failures, began = defaultdict(Counter), 0, time.monotonic()
    for seed in itertools.islice(itertools.count(options.seed), options.runs):
        try:
            outcome = simulate(seed, options.profile, inspect, *modes)
        except Exception as failure:
            if failure.__cause__ or not isinstance(failure, Violation):
                traceback.print_exc()
            failures += 1
            print(f"FAILED {failure}", flush=True)
            print(f"  Replay it with: python -m tools.simulation --seed {seed} --runs 1{profile}")
            if not options.keep_going:
                sys.exit(1)
        else:
            settings = "default settings" if outcome.scenario.has_defaults else "stated facts"
            totals["seeds"][f"with {settings}"] += 1
            totals["faults"] += outcome.faults
            totals["orders"] += outcome.statuses
            if outcome.heard:
                totals["messages to the client"] += outcome.heard
            totals["restart check"] += outcome.restarts
            totals[f"doubts with {settings}"] += outcome.doubts
            if outcome.scenario.has_defaults and outcome.scenario.can_find_filled_orders:
                totals[f"doubts with {settings} and a lookup of filled orders"] += outcome.doubts
        if time.monotonic() - began > options.seconds or totals["faults"].total() >= options.faults:
            break
    report(totals)
    print(f"seeds {options.seed} to {seed}: {failures} failed, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
