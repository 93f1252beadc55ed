import pytest

from tests.acceptor.rig import ClientRig


@pytest.fixture
def make_rig(tmp_path):
    """Both the venue and the client are logged on."""
    made = []

    def make(client=None, **settings):
        made.append(rig := ClientRig(tmp_path / str(len(made)), client, **settings))
        rig.connect()
        rig.oms.log_on()
        return rig

    yield make
    for rig in made:
        rig.store.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture
def oms(rig):
    return rig.oms


@pytest.fixture(params=["fix42", "fix44", "fix50sp2"])
def any_version(make_rig, request):
    return make_rig({"version": request.param})
