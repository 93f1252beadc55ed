"""A fresh configuration, with the processes that a measurement needs around it."""

import json
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 60
ORDER = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "187.25"}
_SESSION = """\
[sessions.{name}]
profile = "fix44"
host = "127.0.0.1"
port = {port}
tls = false
sender_comp_id = "{name}"
target_comp_id = "VENUE"
"""


def session_table(name, port):
    return _SESSION.format(name=name, port=port)


def own_megabytes(process):
    """Its memory without the store's map, which is the kernel's cache. Linux only."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def running(module, *arguments, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def measure(module, *arguments):
    """What the module prints last, as JSON."""
    with running(module, *arguments, stdout=subprocess.PIPE) as process:
        output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"{module} failed with status {process.returncode}")
    return json.loads(output.splitlines()[-1])


@dataclass
class Site:
    folder: Path
    api_port: int
    venue_port: int
    acceptor: subprocess.Popen

    @property
    def config(self):
        return self.folder / "fixsafe.toml"

    def expect_orders(self, count):
        """Call once the connection has ended."""
        if (arrived := int(self.acceptor.stdout.readline())) != count:
            sys.exit(f"the acceptor got {arrived} orders, not {count}")

    @contextmanager
    def daemon(self):
        with running("fixsafe", "run", self.config, stderr=subprocess.DEVNULL) as process:
            self.await_ok("/healthz")
            yield process

    def await_ok(self, path):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with (
                suppress(ConnectionError),
                closing(HTTPConnection("127.0.0.1", self.api_port)) as http,
            ):
                http.request("GET", path)
                if http.getresponse().status == 200:
                    return
            time.sleep(0.005)
        sys.exit(f"`fixsafe run` did not answer {path} within {PATIENCE} s")


@contextmanager
def fresh_site(parent, *acceptor_options, settings=""):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        api_port = probe.getsockname()[1]
    with (
        TemporaryDirectory(prefix="fixsafe-benchmark-", dir=parent) as folder,
        running("tools.bench.acceptor", *acceptor_options, stdout=subprocess.PIPE) as acceptor,
    ):
        site = Site(Path(folder).resolve(), api_port, int(acceptor.stdout.readline()), acceptor)
        session = session_table("venue", site.venue_port) + settings
        site.config.write_text(f'api.listen = "127.0.0.1:{api_port}"\n{session}')
        yield site


def print_result(count, seconds, round_trips=()):
    ranked = sorted(round_trips) or [0]
    median, p99 = (ranked[int(len(ranked) * share)] * 1e6 for share in (0.5, 0.99))
    print(json.dumps({"rate": count / seconds, "median": median, "p99": p99}), flush=True)
