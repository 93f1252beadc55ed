"""A reader who types a page's examples into one shell, in order."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress

import httpx

from tests.docs.pages import blocks, command_lines
from tests.installed import COMMAND, PLAIN_HTTP, eventually, free_port

# These install something, change the machine, or are test suites and benchmarks of their own.
_NOT_RUN = re.compile(
    r"(\w+=\S+ )*(git|pip|sudo|source|pytest|tools/\w+|python3? (-m )?(venv|tools))\b"
)
_ENDLESS = re.compile(r"(fixsafe (?:sim|\w+ --follow)\b[^&#]*)(#.*)?")


def examples(page):
    """The lines to type. A Python block is one line that runs it."""
    for block in blocks(page, "sh", "console", "python"):
        if block.info == "python":
            yield f"python -c {shlex.quote(block.content)}"
        else:
            yield from (line for line in command_lines(block) if not _NOT_RUN.match(line))


class Terminal:
    """The first command that fails ends the shell, and the test. Ports are moved to free ones."""

    def __init__(self, site):
        self.site = site
        self._ports = {"8471": site.api_port, "9878": site.venue_port, "9879": free_port()}
        self._http = httpx.Client(base_url=site.url, **PLAIN_HTTP)
        self._done = site.folder / "done"
        env = site.env | {"PATH": f"{COMMAND.parent}:{site.env['PATH']}", "no_proxy": "*"}
        with (site.folder / "screen").open("a") as screen:
            self._shell = subprocess.Popen(
                ["sh", "-e"],
                cwd=site.folder,
                env=env,
                text=True,
                stdin=subprocess.PIPE,
                stdout=screen,
                stderr=screen,
                start_new_session=True,
            )
        moves = "; ".join(f"s/{usual}/{free}/" for usual, free in self._ports.items())
        self._enter(
            f"init_on_free_ports() {{ fixsafe init \"$@\" && sed -i.old '{moves}' fixsafe.toml; }}"
        )

    def close(self):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()
        self._http.close()

    @property
    def screen(self):
        return self.site.read("screen")

    def on_free_ports(self, text):
        return re.sub(r"\b(8471|9878|9879)\b", lambda port: str(self._ports[port[0]]), text)

    def follow(self, page, instead=None, answer=""):
        """Returns all that was printed. `instead` maps texts of the page to the reader's own."""
        for line in examples(page):
            for theirs, ours in (instead or {}).items():
                line = line.replace(theirs, ours)
            self.type(line, answer)
        return self.screen

    def type(self, line, answer=""):
        assert not re.search(r"://(?!127\.0\.0\.1:)", line), "an example must stay on this machine"
        line = self.on_free_ports(line.replace("fixsafe sim", "fixsafe sim --port 9878"))
        line = re.sub(r"\bfixsafe init\b", "init_on_free_ports", line)
        if re.search(r"\bfixsafe run\b", line.partition("#")[0]) and "\n" not in line:
            self._enter(line if re.search(r"(&|\$!) *(#.*)?$", line) else f"{{ {line}\n}} &")
            self._until(self._is_ready, line)
        elif endless := _ENDLESS.fullmatch(line):  # stop it once it has said something
            shown = self.screen
            self._enter(f"{endless[1]} &")
            self._until(lambda: self.screen != shown, line)
            self._enter("kill $!; wait $! || test $? = 143")
        else:
            self._enter(line, answer)

    def _enter(self, line, answer=""):
        self._done.unlink(missing_ok=True)
        # `sh -e` alone would overlook a failure on the left of `&&`.
        script = f"{{ {line}\n}} <<END\n{answer}\nEND\ntest $? = 0\n: > {self._done.name}"
        print(script, file=self._shell.stdin, flush=True)
        self._until(self._done.exists, line)

    def _until(self, condition, line):
        def is_met():
            assert self._shell.poll() is None, f"{line} failed:\n{self.screen}"
            return condition()

        eventually(is_met, line)

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return self._http.get("/readyz").is_success
