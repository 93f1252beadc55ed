"""How every tool configures and starts a gateway, and a venue in a process of its own."""

import asyncio
import json
import multiprocessing
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import click

from fixsafe.cli import main as fixsafe_command

ROOT = Path(__file__).resolve().parents[1]
PATIENCE = 60
LOOPBACK = "127.0.0.1"
_SESSION = """\
[sessions.{name}]
profile = "fix44"
engine = "{engine}"
host = "{host}"
port = {port}
tls = false
sender_comp_id = "{name}"
target_comp_id = "VENUE"
{settings}
"""
_CLIENT = """\
[clients.{name}]
listen = "{host}:{port}"
version = "{version}"
sender_comp_id = "VENUE"
target_comp_id = "{id}"
allow = ["127.0.0.1"]
{settings}
"""


def module(name, *arguments):
    return [sys.executable, "-m", name, *map(str, arguments)]


@contextmanager
def running(command, is_wrapper=False, **options):
    """It ends with the block. A wrapper such as strace passes no signal on, so it gets a group."""
    group, send = (0, os.killpg) if is_wrapper else (None, os.kill)
    with subprocess.Popen(command, cwd=ROOT, text=True, process_group=group, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                send(process.pid, signal.SIGTERM)


@contextmanager
def acceptor(*options):
    """The benchmarks' venue, and its port. The simulator needs no process: use `sim.Server`."""
    with running(module("tools.bench.acceptor", *options), stdout=subprocess.PIPE) as process:
        yield process, int(process.stdout.readline())


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it during a restart.

    It is left in TIME_WAIT. For a minute no other process finds it free, and a server with the
    usual SO_REUSEADDR can still have it.
    """
    while True:
        address = LOOPBACK, 10_000 + secrets.randbelow(22_000)
        with socket.socket() as probe:
            try:
                probe.bind(address)
            except OSError:
                continue
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.listen()
            with socket.create_connection(address):
                probe.accept()[0].close()
            return address[1]


def _run(config, log, environment, prepare):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    os.environ.update(environment)
    prepare()
    fixsafe_command(["run", str(config)])


class Site:
    """A folder with a gateway's configuration, store and log."""

    def __init__(
        self, folder, venue_port, sessions=("venue",), engine="native", settings="", host=LOOPBACK
    ):
        self.folder, self.venue_port, self.engine = Path(folder).resolve(), venue_port, engine
        self.config, self.log = self.folder / "fixsafe.toml", self.folder / "gateway.log"
        self.host, self.api_port, self.token = host, free_port(), secrets.token_hex()
        self.url = f"http://{host}:{self.api_port}"
        self.environment = os.environ | {"FIXSAFE_TOKEN": self.token}
        self.folder.mkdir(exist_ok=True)
        self.config.write_text(f'api.listen = "{host}:{self.api_port}"\n')
        if host != LOOPBACK:
            self.configure("api.allow_clear_text = true\n")
        for name in sessions:
            self.add_session(name, venue_port, settings)

    def configure(self, text):
        with self.config.open("a") as file:
            file.write(text)

    def add_session(self, name, port, settings="", host=LOOPBACK):
        given = {"name": name, "host": host, "port": port, "settings": settings}
        self.configure(_SESSION.format(engine=self.engine, **given))

    def add_client(self, name="oms", version="fix44", settings="", port=None):
        """Its comp ID is its name in capitals. Returns its port."""
        given = {"name": name, "version": version, "settings": settings, "host": self.host}
        self.configure(_CLIENT.format(port=(port := port or free_port()), id=name.upper(), **given))
        return port

    def join_cluster(self, dsn, token, lease=10, name="desk"):
        self.token = token
        self.environment |= {"FIXSAFE_TOKEN": token, "FIXSAFE_PG": dsn}
        table = f'postgres = "env:FIXSAFE_PG"\nname = "{name}"\nlease = {lease}'
        self.configure(f"[cluster]\n{table}\n")

    def cluster_info(self):
        """Empty while the gateway is down."""
        with suppress(ConnectionError), self.connect() as http:
            http.request("GET", "/v1/cluster", headers={"Authorization": f"Bearer {self.token}"})
            return json.load(http.getresponse())
        return {}

    @contextmanager
    def daemon(self, command=None, until="/readyz", stderr=None):
        """`fixsafe run`, once it answers that path. `command` stands in for `fixsafe`."""
        whole = [*(command or module("fixsafe")), "run", self.config]
        with (
            self.log.open("a") as log,
            running(whole, bool(command), env=self.environment, stderr=stderr or log) as process,
        ):
            self.await_ok(process, until)
            yield process

    @asynccontextmanager
    async def async_daemon(self, command=None):
        """For a venue on the caller's event loop, which must answer the Logon and the Logout."""
        stack = ExitStack()
        try:
            yield await asyncio.to_thread(stack.enter_context, self.daemon(command))
        finally:
            await asyncio.to_thread(stack.close)

    def fork(self, prepare=bool, imports=()):
        """`fixsafe run` with its imports done, for many starts. The caller ends it.

        The new process first calls `prepare`.
        """
        forks = multiprocessing.get_context("forkserver")
        preloaded = [
            "fixsafe.cli.gateway",
            "fixsafe.cli._daemon",
            "fixsafe.sim",
            "fixsafe.client.clients",
            *imports,
        ]
        forks.set_forkserver_preload(preloaded + ["quickfix"] * (self.engine == "quickfix"))
        process = forks.Process(
            target=_run, args=[self.config, self.log, self.environment, prepare]
        )
        process.start()
        return process

    def connect(self):
        return closing(HTTPConnection(self.host, self.api_port, timeout=PATIENCE))

    def await_ok(self, process, path):
        deadline = time.monotonic() + PATIENCE
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError), self.connect() as http:
                http.request("GET", path)
                if http.getresponse().status == 200:
                    return
            time.sleep(0.005)
        raise self.failure(f"did not answer {path}")

    def failure(self, what):
        return click.ClickException(f"the gateway {what}:\n{self.log.read_text()[-2000:]}")
