"""Nodes of the installed command, a real PostgreSQL server, and the simulator."""

import json
import shutil
from contextlib import ExitStack, suppress
from secrets import token_hex

import httpx
import pytest

import fixsafe
from tests.installed import PLAIN_HTTP, Installation, eventually, free_port
from tests.memory import MEMORY
from tools.postgres import PostgresServer

LEASE = 2
TOKEN = "the-same-token-on-all-nodes"
RESTING = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "99"}
FILLING = RESTING | {"price": "101"}


class ClusterSite(Installation):
    def __init__(self, folder, venue_port, dsn, name):
        folder.mkdir()
        self.cluster = {"postgres": "env:FIXSAFE_PG", "name": name, "lease": LEASE}
        super().__init__(folder, venue_port=venue_port)
        self.env |= {"FIXSAFE_TOKEN": TOKEN, "FIXSAFE_PG": dsn}

    def configure(self, **settings):
        """Alerts are appended to the file `alerts`."""
        super().configure(**{"recovery": {"ack_timeout": 2, "settle": 0.3}} | settings)
        keep = ["sh", "-c", 'cat >> "$0"', str(self.folder / "alerts")]
        tables = {"alerts": {"command": keep}, "cluster": self.cluster}
        with self.config.open("a") as file:
            for name, table in tables.items():
                lines = (f"{key} = {json.dumps(value)}\n" for key, value in (table or {}).items())
                file.writelines([f"[{name}]\n", *lines] if table else [])

    def info(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/v1/cluster", headers=headers, **PLAIN_HTTP).json()
        return {}

    def leads(self):
        eventually(lambda: self.info().get("role") == "leader", f"{self.folder.name} to lead")
        http = self.http()
        return eventually(lambda: http.get("/readyz").status_code == 200, "its logon")

    def follows(self, leader):
        wanted = {"role": "standby", "leader": leader.url, "behind": 0}
        return eventually(lambda: wanted.items() <= self.info().items(), f"it to follow: {wanted}")

    def has(self, key):
        """By its own store."""
        return self.run("order", "show", key).returncode == 0

    def alerts(self, text):
        return eventually(lambda: text in self.read("alerts"), f"the alert {text!r}")

    def lose_disk(self):
        shutil.rmtree(self.folder / "data")

    def refusal(self):
        """What `fixsafe run` says as it refuses to start."""
        done = self.run("run")
        assert done.returncode != 0, done.stderr
        return done.stderr


class Desk:
    """Two nodes, `a` and `b`, of which none is started."""

    def __init__(self, folder, dsn, cleanup):
        self._folder, self._dsn, self._cleanup = folder, dsn, cleanup
        self.name, self._venue_port = f"desk-{token_hex(4)}", free_port()
        self.venue, self.a, self.b = map(self.node, ("venue", "a", "b"))

    def node(self, name):
        site = ClusterSite(self._folder / name, self._venue_port, self._dsn, self.name)
        return self._cleanup.enter_context(site)

    def start(self, *sim_options):
        self.venue.start_sim("--lookup", "all", *sim_options)
        self.a.start(ready=True)
        self.b.start()
        self.b.follows(self.a)
        return self.client()

    def configure(self, lease=LEASE):
        """With numbers that begin anew at each logon, the venue gives no sign of a loss."""
        for node in (self.a, self.b):
            node.cluster["lease"] = lease
            node.configure(reset_on_logon=True)

    def client(self, **options):
        client = fixsafe.Client([self.a.url, self.b.url], TOKEN, **options)
        return self._cleanup.enter_context(client)

    def orders_at_venue(self):
        return len({order["order_id"] for order in self.venue.book()})


@pytest.fixture(scope="session")
def template():
    """It never runs. A copy takes far less time than `initdb`."""
    server = PostgresServer(parent=MEMORY)
    yield server
    server.remove()


@pytest.fixture(scope="session")
def shared_server(template):
    with PostgresServer(copy_of=template) as server:
        yield server


@pytest.fixture
def server(template):
    """For a test that harms it."""
    with PostgresServer(copy_of=template) as server:
        yield server


@pytest.fixture
def make_desk(tmp_path):
    with ExitStack() as cleanup:
        yield lambda dsn: Desk(tmp_path, dsn, cleanup)


@pytest.fixture
def desk(make_desk, shared_server):
    return make_desk(shared_server.dsn())
