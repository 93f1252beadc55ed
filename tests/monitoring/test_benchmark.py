import subprocess
import sys
from pathlib import Path

from tools.benchmark_watchers import CASES


def test_each_case_of_the_benchmark_runs(tmp_path):
    command = [sys.executable, "-m", "tools.benchmark_watchers", "--folder", tmp_path]
    output = subprocess.check_output(
        [*command, "--orders", "100", "--runs", "1"], cwd=Path(__file__).parents[2], text=True
    )
    assert [line[:16].strip() for line in output.splitlines()[3:]] == list(CASES)
