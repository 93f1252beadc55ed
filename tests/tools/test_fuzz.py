import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SABOTAGED = """
from tools import fuzz
fuzz.CASE_SECONDS_MAX = 1
def validate(*_):
    {}
fuzz.validate = validate
fuzz.main(["wire", "--cases", "1"])
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("target", "cases"),
    [("wire", 300), ("session", 400), ("route", 100), ("client", 60), ("replay", 40)],
)
def test_damaged_input_breaks_nothing(target, cases):
    done = python("-m", "tools.fuzz", target, "--cases", str(cases))
    assert done.stdout == f"{target}: {cases}/{cases} passed\n", done.stderr
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("while True: pass", "TimeoutError"),
        ("bytearray(fuzz.MEMORY_BYTES_MAX)", "MemoryError"),
    ],
)
def test_a_failure_prints_its_command_and_input(fault, error):
    done = python("-c", SABOTAGED.format(fault))
    assert done.returncode == 1
    for words in ("tools.fuzz wire --seed 1 --cases 1", "bytes: b'8=FIX", error, "0/1 passed"):
        assert words in done.stdout
