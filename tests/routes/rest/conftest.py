import socket
from contextlib import ExitStack
from itertools import count

import pytest

from fixsafe.sim.rest import NAMES
from tests.routes.rest.rig import rest_rig


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Nothing here can look up or reach another host, and a test that tries fails."""
    strays, connect, look_up = [], socket.socket.connect, socket.getaddrinfo

    def allow(host):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            strays.append(host)
            raise OSError(f"tests must not reach {host}")

    monkeypatch.setattr(socket.socket, "connect", lambda s, to: allow(to[0]) or connect(s, to))
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: allow(host) or look_up(host, *a, **k)
    )
    yield
    assert not strays


@pytest.fixture
def make(tmp_path):
    numbers = count()
    with ExitStack() as stack:
        yield lambda name, **settings: stack.enter_context(
            rest_rig(tmp_path / f"rig{next(numbers)}", name, **settings)
        )


@pytest.fixture(params=NAMES)
def rig(make, request):
    rig = make(request.param)
    assert rig.route.state == "ready", rig.route.reason
    yield rig
    assert not rig.venue.tags  # no fee or referrer of ccxt's
