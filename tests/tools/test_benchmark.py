import re
import subprocess
import sys

from tools.bench.site import ROOT


def test_the_benchmark_runs_and_leaves_nothing(tmp_path):
    options = ["--orders", "300", "--runs", "1", "--folder", tmp_path]
    command = [sys.executable, "-m", "tools.benchmark", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(re.findall(r"\d\) times (un)?synced", done.stdout)) == 4
    assert list(tmp_path.iterdir()) == []
