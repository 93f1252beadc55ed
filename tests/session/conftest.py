import pytest

from fixsafe.session import Role
from tests.session.peer import Peer


@pytest.fixture(
    params=[(role, version) for role in Role for version in ("FIX.4.2", "FIX.4.4", "FIXT.1.1")],
    ids=lambda param: f"{param[0].value}-{param[1]}",
)
def peer(request):
    """Logged on, in each role and version, with both numbers at 2."""
    return Peer(*request.param).log_on()
