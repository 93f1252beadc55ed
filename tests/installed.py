"""Driving the installed `fixsafe` command as a user would: in processes, over sockets.

with Installation(tmp_path) as site:      # writes fixsafe.toml, on free ports
    site.start_sim("--fault", "reply-lost")
    site.start()                          # returns once /healthz answers
    site.client().place("k", ...)
    site.restart()                        # kill -9, then start
    assert len(site.book()) == 1 and site.logs("...")
"""

import json
import os
import signal
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

import fixsafe
from tools.launch import free_port

COMMAND = Path(sys.executable).with_name("fixsafe")
PATIENCE = 30
# For httpx, which would otherwise spend 25 ms on loading certificates for each client.
PLAIN_HTTP = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def eventually(condition, what="the condition", timeout=PATIENCE):
    """The first true value of `condition()`."""
    deadline, tries = time.monotonic() + timeout, 0
    while not (value := condition()):
        tries += 1  # few show that the machine stood still
        assert time.monotonic() < deadline, f"timed out waiting for {what}, after {tries} tries"
        time.sleep(0.02)
    return value


def write_config(folder, venue_port, api_port, *, recovery=None, venue=None, **session):
    """A session `broker` for the simulator. Keywords add to its table, or override it."""
    tables = {
        "api": {"listen": f"127.0.0.1:{api_port}"},
        "sessions.broker": {
            "profile": "fix44",
            "host": "127.0.0.1",
            "port": venue_port,
            "tls": False,
            "sender_comp_id": "CLIENT",
            "target_comp_id": "VENUE",
            "reconnect": 0.05,
            **session,
        },
        "sessions.broker.recovery": recovery or {},
        "sessions.broker.venue": venue or {},
    }
    lines = ['data_dir = "data"']
    for name, table in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    path = folder / "fixsafe.toml"
    path.write_text("\n".join(lines) + "\n")
    return path


class Installation:
    """A folder with a configuration, and the processes started in it."""

    def __init__(self, folder, *, venue_port=None, **settings):
        self.folder = folder
        self.venue_port = venue_port or free_port()
        self.api_port = free_port()
        self.url = f"http://127.0.0.1:{self.api_port}"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("FIXSAFE_")}
        self.gateway = self.sim = None
        self._cleanup = ExitStack()
        self.configure(**settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()
        print(f"The end of {self.folder.name}'s log:\n{self.log()[-2000:]}")  # shown on a failure

    def configure(self, **settings):
        self.config = write_config(self.folder, self.venue_port, self.api_port, **settings)

    def run(self, *arguments):
        """Run a command to its end."""
        done = subprocess.run(
            [COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def spawn(self, *arguments, output, **options):
        """Start a command, with all that it prints appended to the file `output`."""
        with (self.folder / output).open("ab") as file:
            process = subprocess.Popen(
                [COMMAND, *map(str, arguments)],
                cwd=self.folder,
                env=self.env,
                stdout=file,
                stderr=file,
                **options,
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def start_sim(self, *options):
        starts = self.read("sim.log").count("listening")
        arguments = ("sim", "--port", self.venue_port, "--book", "book.jsonl", *options)
        self.sim = self.spawn(*arguments, output="sim.log")
        self._await(self.sim, "sim.log", lambda: self.read("sim.log").count("listening") > starts)

    def start(self, *, ready=False, **options):
        """Start the gateway. With `ready`, also wait for its logon."""
        self.gateway = self.spawn("run", output="gateway.log", **options)
        path = "/readyz" if ready else "/healthz"
        with httpx.Client(base_url=self.url, **PLAIN_HTTP) as http:

            def answers():
                with suppress(httpx.TransportError):
                    return http.get(path).status_code == 200

            self._await(self.gateway, "gateway.log", answers)

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        self.gateway.send_signal(number)
        return self.gateway.wait(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, **options):
        self.kill()
        self.start(**options)

    @property
    def token(self):
        return self.env.get("FIXSAFE_TOKEN") or self.read("data/token")

    def client(self, **options):
        return self._cleanup.enter_context(fixsafe.Client(self.url, self.token, **options))

    def http(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, **PLAIN_HTTP)
        return self._cleanup.enter_context(client)

    def log(self):
        """What the gateway has logged, over all its starts."""
        return self.read("gateway.log")

    def logs(self, text):
        """Waits for it: a thread writes the log, so the API may tell of an event first."""
        return eventually(lambda: text in self.log(), f"{text!r} in the log")

    def book(self):
        """The orders at the simulator."""
        return [json.loads(line) for line in self.read("book.jsonl").splitlines()]

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def _await(self, process, output, condition):
        def started():
            assert process.poll() is None, f"exit {process.returncode}:\n{self.read(output)}"
            return condition()

        eventually(started, f"the start that {self.folder / output} logs")
