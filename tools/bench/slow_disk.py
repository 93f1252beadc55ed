"""A disk whose syncs are slow, as in a cloud, and how /healthz fares meanwhile. Linux only."""

import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.bench.site import percentiles

DELAY_US = 2000
PROBE_PAUSE = 0.005


def delay_syncs(site, microseconds):
    """For each process that the site starts from now on. A delay of 0 pays the shim's own cost."""
    if sys.platform != "linux" or not shutil.which("cc"):
        sys.exit("the slow disk needs Linux and a C compiler, cc; name other measurements")
    shim, source = site.folder / "slow_sync.so", Path(__file__).with_name("slow_sync.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
    site.environment |= {"LD_PRELOAD": str(shim), "SYNC_DELAY_US": str(microseconds)}
    # Two commits are four syncs: each has an fdatasync, and a write to an O_DSYNC descriptor.
    if microseconds and site.measure("floors", site.folder, 5)["median"] < 4 * microseconds:
        sys.exit(f"{shim} does not delay both of LMDB's syncs")


def with_health(site, run):
    """The result of `run`, and the times of /healthz while its clock ran."""
    done, probes = threading.Event(), []

    def probe():
        with site.connect() as http:
            while not done.is_set():
                began = time.monotonic()
                http.request("GET", "/healthz")
                with http.getresponse() as response:
                    response.read()
                if response.status != 200:
                    raise site.failure(f"answered /healthz with {response.status}")
                seconds = time.monotonic() - began
                time.sleep(PROBE_PAUSE)
                probes.append((began, time.monotonic(), seconds))

    with ThreadPoolExecutor() as pool:
        probing = pool.submit(probe)
        try:
            result = run()
        finally:
            done.set()
        probing.result()
    # A stall also held up each probe that was due during it, and would count only once otherwise.
    during = [
        seconds - missed * PROBE_PAUSE
        for began, ended, seconds in probes
        if began <= result["ended"] and ended >= result["began"]
        for missed in range(int(seconds / PROBE_PAUSE) + 1)
    ]
    return result | {f"healthz {name}": value for name, value in percentiles(during).items()}
