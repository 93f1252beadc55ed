import subprocess
import sys

import pytest

from tools.launch import ROOT, module
from tools.sync_trace import Call, check, trace, whole_calls

# The product has no such option, so the test's own child changes how LMDB is opened.
WITHOUT = """
import lmdb, fixsafe.cli
real_open = lmdb.open
lmdb.open = lambda path, **options: real_open(path, **options | dict({}=False))
fixsafe.cli.main()
"""


def test_everything_is_synced_before_it_leaves():
    command = module("tools.sync_trace", "--orders", 20)
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("80/80 ")


@pytest.mark.parametrize(
    ("option", "fault"),
    [
        ("sync", "its pages were not synced before the meta page"),
        ("metasync", "its meta page was not synced"),
    ],
)
async def test_a_missing_sync_is_found(tmp_path, option, fault):
    found = await trace(tmp_path, 4, command=[sys.executable, "-c", WITHOUT.format(option)])
    assert len(found) == 16 and fault in found.values()


@pytest.mark.parametrize(
    ("steps", "fault"),
    [
        ("pages sync meta sync send", None),
        ("send pages sync meta sync", "it was not in the store"),
        ("pages sync send meta sync", "its meta page was not written"),
        ("sync pages meta sync send", "its pages were not synced before the meta page"),
        ("pages sync meta send sync", "its meta page was not synced"),
    ],
)
def test_the_order_of_the_steps_counts(steps, fault):
    name = b"traced-000001"
    calls = [Call(line, line, kind, name) for line, kind in enumerate(steps.split())]
    assert check(calls) == {name: fault}


def test_a_call_that_another_thread_interrupts_ends_when_it_resumes():
    lines = ["7 fsync(3 <unfinished ...>", "8 fsync(4) = 0", "7 <... fsync resumed>) = 0"]
    assert list(whole_calls(lines)) == [(1, 1, "fsync(4) = 0"), (0, 2, "fsync(3) = 0")]
