"""Shows that the tests can fail: removes each recovery rule in turn, and expects a failure.

python tools/mutations.py [--simulation] [NAME...]

With --simulation, the checkers of the deterministic simulation judge, not the scripted tests.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ["-m pytest -xq --tb=no -p no:cacheprovider tests/orders tests/routes"]
SIMULATION = [
    "-m tools.simulation --runs 216",
    "-m tools.simulation --runs 40 --venue kraken-spot",
    "-m tools.simulation --runs 40 --venue binance-spot",
]


def load_rules():
    return tomllib.loads((ROOT / "tools/mutations.toml").read_text())


def without(rule, source):
    if source.count(rule["code"]) != 1:
        raise ValueError(f"{rule['file']} does not hold this exactly once: {rule['code']}")
    return source.replace(rule["code"], rule["removed"])


def first_failure(copy, judge):
    for arguments in judge:
        command = [sys.executable, "-B", *arguments.split()]
        done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
        if failure := re.search(r"^FAILED (?:\S+::(\S+)|([^:]+))", done.stdout, re.MULTILINE):
            return failure[1] or failure[2]
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
    return None


def main(arguments):
    judge = SIMULATION if "--simulation" in arguments else TESTS
    names = set(arguments) - {"--simulation"}
    rules = {name: rule for name, rule in load_rules().items() if not names or name in names}
    caught = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for part in ("fixsafe", "tests", "tools"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        if failure := first_failure(copy, judge):
            sys.exit(f"{failure} fails with every rule in place")
        for name, rule in rules.items():
            path = copy / "fixsafe" / rule["file"]
            source = path.read_text()
            path.write_text(without(rule, source))
            failure = first_failure(copy, judge)
            path.write_text(source)
            caught += failure is not None
            print(f"{name:32} {failure or 'NOT CAUGHT'}", flush=True)
    print(f"{caught}/{len(rules)} caught")
    return caught == len(rules)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
