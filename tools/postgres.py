"""A throwaway PostgreSQL server, for tests and tools. As root it runs as `nobody`."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

import psycopg

from tools.launch import PATIENCE, free_port

_OWNER = "nobody" if os.geteuid() == 0 else None


def _program(name):
    """Debian keeps the server's programs off PATH."""
    versions = sorted(
        Path("/usr/lib/postgresql").glob("*/bin"), key=lambda one: int(one.parent.name)
    )
    return versions[-1] / name if versions else name


class PostgresServer:
    """It trusts every local connection, and any from `subnet`.

    Its folder is in `parent`. That of a replica, or of a copy of a stopped server, is beside the
    original's.
    """

    def __init__(
        self, host="127.0.0.1", subnet=None, replica_of=None, copy_of=None, parent=None, **settings
    ):
        if original := replica_of or copy_of:
            parent = original.folder.parent
        self.host, self.port, self._process = host, free_port(), None
        self.folder = Path(mkdtemp(prefix="fixsafe-postgres-", dir=parent))
        self._data, self.settings = self.folder / "data", settings
        if _OWNER:
            shutil.chown(self.folder, _OWNER)
        if replica_of:
            options = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
            self._run("pg_basebackup", "-d", replica_of.dsn(), "-D", self._data, *options)
            return
        if copy_of:
            subprocess.run(["cp", "-a", copy_of._data, self._data], check=True)
            return
        self._run("initdb", "-D", self._data, "-U", "postgres", "-A", "trust", "--no-sync")
        if subnet:
            with (self._data / "pg_hba.conf").open("a") as rules:
                rules.write(f"host all,replication all {subnet} trust\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.remove()

    def remove(self):
        self.crash()
        shutil.rmtree(self.folder)

    def dsn(self, *others, **options):
        """A connection string. It names `others` as further hosts."""
        hosts = ",".join(one.host for one in (self, *others))
        ports = ",".join(str(one.port) for one in (self, *others))
        given = {"host": hosts, "port": ports, "user": "postgres", "dbname": "postgres"} | options
        return psycopg.conninfo.make_conninfo(**given)

    def sql(self, statement, values=None, **options):
        with psycopg.connect(self.dsn(**options), autocommit=True) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def set(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")

    def start(self):
        given = {"listen_addresses": self.host, "port": self.port, "unix_socket_directories": ""}
        given |= {"shared_buffers": "32MB", "dynamic_shared_memory_type": "mmap"}
        # Or a backup's checkpoint may remove what a slow replica lacks, and cut it off for good.
        given |= {"wal_keep_size": "64MB", **self.settings}
        options = (f"--{name}={value}" for name, value in given.items())
        with (self.folder / "log").open("a") as log:
            command = [_program("postgres"), "-D", self._data, *options]
            self._process = subprocess.Popen(command, user=_OWNER, cwd=self.folder, stderr=log)
        deadline = time.monotonic() + PATIENCE
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")
            time.sleep(0.03)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self.folder / 'log').read_text()}")

    def crash(self):
        """Its immediate shutdown: nothing is flushed, and the next start recovers from the log."""
        if self._process:
            self._signal_all(signal.SIGCONT)
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        self._process = None

    @contextmanager
    def paused(self):
        self._process.send_signal(signal.SIGSTOP)  # first, so that it forks no more
        self._signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal_all(signal.SIGCONT)

    @contextmanager
    def put_back(self):
        """At the block's end it is as at the beginning, as from a snapshot of its disk."""
        with self.paused():
            subprocess.run(["cp", "-a", self._data, self.folder / "snapshot"], check=True)
        yield
        self.crash()
        shutil.rmtree(self._data)
        (self.folder / "snapshot").rename(self._data)
        self.start()

    @contextmanager
    def restored(self):
        """Likewise, but from a dump, and the server runs all along."""
        self._run("pg_dump", "-d", self.dsn(), "--format=custom", "--file=dump")
        yield
        self._run("pg_restore", "-d", self.dsn(), "--clean", "--single-transaction", "dump")

    def promote(self):
        self._run("pg_ctl", "promote", "-D", self._data)

    def _signal_all(self, number):
        pid = self._process.pid
        children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
        for one in (pid, *map(int, children)):
            with suppress(ProcessLookupError):
                os.kill(one, number)

    def _run(self, name, *arguments):
        command = [_program(name), *arguments]
        subprocess.run(command, user=_OWNER, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
