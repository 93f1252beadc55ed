import re
import signal
import subprocess
import sys

import pytest

from tests.installed import eventually
from tools import namespaces
from tools.launch import ROOT, module
from tools.takeovers import FAULTS

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(autouse=True)
def _needs_namespaces():
    if sys.platform != "linux":
        pytest.skip("network namespaces are Linux's")
    try:
        with namespaces.namespace():
            pass
    except subprocess.CalledProcessError as error:
        pytest.skip(f"no network namespace can be made here: {error.stderr}")


def start(options):
    command = module("tools.takeovers", "--lease", 2, *options.split())
    return subprocess.Popen(
        command, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def namespaces_of(process):
    listed = subprocess.check_output(["ip", "netns", "list"], text=True)
    return re.findall(rf"fixsafe-{process.pid}-\w+", listed)


def finish(process):
    with process:
        try:
            output, _ = process.communicate()
        finally:
            process.terminate()
    assert namespaces_of(process) == []
    return output


def test_each_fault_once_passes_the_audit():
    output = finish(process := start(f"--takeovers {len(FAULTS)}"))
    assert process.returncode == 0 and "0 faults after 6 takeovers" in output, output
    for counted in ("orders at the REST venue", "fills", *(f"times {name}" for name in FAULTS)):
        assert re.search(rf"[1-9]\d* {counted}\n", output), output


def test_without_the_fence_an_order_is_doubled():
    """It is a race: the node may first learn what the other has done, and halt or step down."""
    for seed in range(1, 9):
        output = finish(process := start(f"--takeovers 1 --fault freeze --no-fence --seed {seed}"))
        faults = re.search(r"\n(\d+) faults after", output)
        assert faults and process.returncode == (faults[1] != "0"), output
        if process.returncode == 1 and "made 2 orders at the venue" in output:
            return
    pytest.fail(f"no run has doubled an order. The last:\n{output}")


def test_an_interrupted_run_leaves_no_process_and_no_namespace():
    process = start("--fault freeze --no-fence")

    def inside():
        listings = (["ip", "netns", "pids", name] for name in namespaces_of(process))
        return [subprocess.run(one, capture_output=True).stdout.split() for one in listings]

    eventually(lambda: len(found := inside()) == 3 and all(found), "both nodes")
    pids = [pid.decode() for some in inside() for pid in some]
    process.send_signal(signal.SIGTERM)
    finish(process)
    states = ["ps", "-o", "stat=", "-p", ",".join(pids)]
    eventually(lambda: not subprocess.run(states, capture_output=True).stdout.strip(b"ZNs<+ \n"))
