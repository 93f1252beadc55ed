"""Shows that the tests can fail: removes each rule in turn, and expects a failure.

python -m tools.mutations [--scripted] [--seeds N] [NAME...]

The deterministic simulation judges the rules that keep a promise, and the scripted tests judge
the others. With --scripted, they judge all.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tools.removals import REMOVALS, removed
from tools.simulation.scenario import draw
from tools.simulation.violation import Violation
from tools.simulation.world import simulate

ROOT = Path(__file__).resolve().parent.parent
TESTS = ("tests/orders", "tests/routes", "tests/venues")  # these run the gateway in their process
_NO_BROKEN_PROMISE = ("no crash", "no spinning", "no needless stop", "settles")  # of the checkers
_VARIABLE = "FIXSAFE_REMOVAL"


@pytest.fixture(autouse=True)
def _without_the_rule():
    """This file is also a plugin for pytest."""
    with removed(os.environ.get(_VARIABLE)):
        yield


def by_tests(name):
    """The first test that fails without the rule."""
    options = ("-xq", "--tb=no", "-p", "no:cacheprovider", "-p", "tools.mutations")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *TESTS],
        cwd=ROOT,
        env=os.environ | ({_VARIABLE: name} if name else {}),
        capture_output=True,
        text=True,
    )
    if failure := re.search(r"^FAILED \S+::([^\s\[]+)", done.stdout, re.MULTILINE):
        return failure[1]
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return None


def by_simulation(name, runs):
    """The first seed that fails without the rule, and passes with it."""
    removal = REMOVALS[name]
    modes = removal.modes
    seeds = (seed for seed in itertools.count() if removal.matters(draw(seed, **modes)))
    for count, seed in enumerate(itertools.islice(seeds, runs), 1):
        try:
            with removed(name):
                simulate(seed, **modes)
        except Violation as violation:
            checker = str(violation).partition(":")[0]
            if checker not in _NO_BROKEN_PROMISE:
                _check_seed(seed, modes)
                return f"{checker} (seed {seed}, run {count})"
    return None


def _check_seed(seed, modes):
    try:
        simulate(seed, **modes)
    except Violation as violation:
        sys.exit(f"seed {seed} fails with every rule in place: {violation}")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--scripted", action="store_true")
    parser.add_argument("--seeds", type=int, default=2000, help="for each rule, at most")
    options = parser.parse_args()
    if unknown := set(options.names) - REMOVALS.keys():
        parser.error(f"there is no rule {min(unknown)}; tools/removals.py lists them")
    names = options.names or list(REMOVALS)
    scripted = [name for name in names if options.scripted or not REMOVALS[name].keeps_a_promise]
    if scripted and (failure := by_tests(None)):
        sys.exit(f"{failure} fails with every rule in place")
    caught = 0
    for name in names:
        failure = by_tests(name) if name in scripted else by_simulation(name, options.seeds)
        caught += failure is not None
        print(f"{name:34} {failure or 'NOT CAUGHT'}", flush=True)
    print(f"{caught}/{len(names)} caught")
    sys.exit(caught < len(names))


if __name__ == "__main__":
    main()
