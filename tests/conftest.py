import pytest

from tests.rig import Rig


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
