import subprocess

import pytest

from tools.launch import ROOT, module


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("history --orders 100 --runs 1", "bytes on disk for each filled order"),
        ("takeover --orders 100 --runs 1", "s after kill -9"),
        ("soak --minutes 0.01", "filled\nMB of its own memory"),
        ("recovery --orders 200", "fills counted: 2,000; logons: 1"),
        ("sessions --count 5", "1,000 of 1,000 orders at the venue"),
    ],
)
def test_a_small_run(tmp_path, command, result):
    arguments = module("tools.scale", "--folder", tmp_path, *command.split())
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert result in done.stdout
