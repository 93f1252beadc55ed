import gc
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.memory import MEMORY
from tests.rig import Rig

# These are not about the disk. The others, with their kills, copies and syncs, get a real one.
IN_MEMORY = (
    *("api", "books", "client", "cluster", "config", "monitoring", "orders", "probe", "replay"),
    *("routes", "venues", "store/test_bit_flips.py"),
)

# Tests bring their own authorities. Each gateway and REST rig would parse the system's bundle.
os.environ["SSL_CERT_FILE"] = os.devnull


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or each full collection visits all modules and thousands of tests


@pytest.fixture
def tmp_path(request, tmp_path_factory):
    """In memory where that will do. A failed test's files are kept where pytest keeps them."""
    if not any(request.path.is_relative_to(Path(__file__).parent / one) for one in IN_MEMORY):
        yield request.getfixturevalue("tmp_path")
        return
    failures = request.session.testsfailed
    # The alert command of a gateway that was killed may still be writing there.
    with TemporaryDirectory(
        prefix="fixsafe-test-", dir=MEMORY, ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder).resolve()
        if request.session.testsfailed > failures:
            kept = tmp_path_factory.mktemp(request.node.originalname[:30])
            with suppress(shutil.Error):  # all but sockets and pipes
                shutil.copytree(folder, kept, symlinks=True, dirs_exist_ok=True)


@pytest.fixture
def make_rig(tmp_path):
    """Builds rigs that are logged on and ready, unless `ready=False`."""
    rigs = []

    def make(ready=True, **settings):
        rigs.append(Rig(tmp_path / f"rig{len(rigs)}", **settings))
        if ready:
            rigs[-1].connect()
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.store.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
