import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = ROOT.parent / "shared" / "acceptance" / "fix44"

SCRIPT = """iCONNECT
I8={0}|35=A|34=1|49=X|52=<TIME>|56=Y|98=0|108=30|{1}
E8={0}|35=A|34=1|49=Y|52=<TIME>|56=X|98=0|108=30|{1}
I8={0}|35=1|34=2|49=X|52=<TIME-1>|56=Y|112=ping|
E8={0}|35=0|34=2|49=Y|52=<TIME>|56=X|112=ping|
"""


def run(folder):
    command = [sys.executable, ROOT / "tools" / "acceptance.py", folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_quickfixs_scripts_all_pass():
    if not SCRIPTS.is_dir():
        pytest.skip(f"QuickFIX's acceptance scripts are not in {SCRIPTS}")
    result = run(SCRIPTS)
    assert result.stdout.splitlines()[-1] == "59/59 passed", result.stdout
    assert result.returncode == 0


@pytest.mark.parametrize("version", [("FIX.4.2", ""), ("FIXT.1.1", "1137=9|")])
def test_the_runner_reads_the_version_from_the_scripts_and_can_fail(tmp_path, version):
    good = SCRIPT.format(*version)
    scripts = {
        "good": good,
        "wrong_value": good.replace("56=X|112=ping", "56=X|112=pong"),
        "extra_tag": good.replace("56=X|112=ping", "56=X"),
        "no_disconnection": good + "eDISCONNECT\n",
    }
    for name, text in scripts.items():
        (tmp_path / f"{name}.def").write_text(text.replace("|", "\x01"), newline="\r\n")
    result = run(tmp_path)
    assert "ok   good.def" in result.stdout
    assert (result.stdout.splitlines()[-1], result.returncode) == ("1/4 passed", 1)
