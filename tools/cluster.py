"""A cluster's parts on a network of their own: its nodes, and a replicated PostgreSQL."""

import asyncio
import os
import signal
import subprocess
from functools import partial

from tools import namespaces, overrides
from tools.launch import PATIENCE, ROOT, Site, module
from tools.namespaces import DATABASE, SUBNET
from tools.postgres import PostgresServer

IMPORTS = (
    "ccxt",
    "fixsafe.cluster.postgres",
    "fixsafe.sim.rest",
    "fixsafe.transport.ccxt",
    "tools.cluster",
    "tools.load",
    "trustme",
)
REPLICATION = {"synchronous_standby_names": "*", "wal_retrieve_retry_interval": "50ms"}


def _unconditional(statement):
    """Anyone may renew the lease, and append at any position."""
    statement, condition, rest = statement.partition(" AND holder = %(holder)s AND expires_at >")
    if not condition:
        raise LookupError("the SQL no longer has this condition")
    rest = rest.removeprefix(" clock_timestamp()").removeprefix(" AND position = %(after)s")
    overwrite = "ON CONFLICT (cluster, position) DO UPDATE SET data = excluded.data"
    return statement + rest.replace("RETURNING position", f"{overwrite} RETURNING position")


NO_FENCE = (
    overrides.constant("cluster.member:Member.seconds_left", 3600.0),
    overrides.Override("cluster.postgres:_APPEND", _unconditional),
    overrides.Override("cluster.postgres:_RENEW", _unconditional),
)


def prepare_node(namespace, has_fence):
    namespaces.enter(namespace)
    for override in () if has_fence else NO_FENCE:
        override.patch().start()


class Node(Site):
    def __init__(self, folder, machine, has_fence):
        super().__init__(folder, None, sessions=(), host=machine.address)
        self.machine, self._has_fence, self._process = machine, has_fence, None

    def start(self):
        prepare = partial(prepare_node, self.machine.namespace, self._has_fence)
        self._process = self.fork(prepare, IMPORTS)

    def check_alive(self):
        if self._process and self._process.exitcode:
            raise self.failure(f"exited with {self._process.exitcode}")

    def send(self, number):
        self.check_alive()
        os.kill(self._process.pid, number)

    async def end(self, number=signal.SIGKILL):
        self.send(number)
        process = self._process
        await asyncio.to_thread(process.join, PATIENCE)
        if process.exitcode != (0 if number == signal.SIGTERM else -number):
            raise self.failure(f"ended with {process.exitcode}")
        self._process = None
        process.close()

    def damage(self):
        command = module("fixsafe", "store", "verify", "--config", self.config)
        done = subprocess.run(
            command, cwd=ROOT, env=self.environment, capture_output=True, text=True
        )
        return [(done.stdout + done.stderr).strip()] if done.returncode else []

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.join()


class Database:
    """A primary and its synchronous replica, which swap ports at a failover."""

    def __init__(self, cleanup):
        self._servers = []
        cleanup.callback(self._remove_all)
        self._add()
        self._add()
        self.dsn = self._servers[0].dsn(self._servers[1])

    def _add(self, port=None):
        primary = self._servers[0] if self._servers else None
        server = PostgresServer(DATABASE, SUBNET, primary, **REPLICATION)
        server.port = port or server.port
        self._servers.append(server)
        server.start()

    def _remove_all(self):
        for server in self._servers:
            server.remove()

    def crash(self):
        self._servers[0].crash()

    def restart(self):
        self._servers[0].start()

    def fail_over(self):
        lost = self._servers.pop(0)
        lost.remove()
        self._servers[0].promote()
        self._add(lost.port)
