import re
import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "tools" / "benchmark.py"


def test_the_benchmark_runs_and_leaves_nothing(tmp_path):
    command = [sys.executable, BENCHMARK, "--orders", "600", "--runs", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(re.findall(r"\d to \d", done.stdout)) == 4
    assert list(tmp_path.iterdir()) == []
