"""The shared journal in PostgreSQL. Each statement commits by itself, so no lock is kept."""

import asyncio
import os
import re
import socket
from contextlib import suppress
from typing import Any, LiteralString

import psycopg
from msgspec import convert
from msgspec.structs import asdict
from psycopg import AsyncConnection, errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, dict_row

from fixsafe.cluster.journal import (
    Agreement,
    Backend,
    Cluster,
    Peer,
    Refused,
    SharedTurn,
    Unreachable,
)
from fixsafe.errors import ClusterError, ConfigError
from fixsafe.store.records import FORMAT

VERSION_MIN = 15
TURNS_AT_ONCE, BYTES_AT_ONCE = 2000, 1 << 20

_TABLES = """
SELECT pg_advisory_xact_lock(hashtext('fixsafe'));
CREATE TABLE IF NOT EXISTS fixsafe_clusters (
    name text PRIMARY KEY,
    id text NOT NULL,
    format integer NOT NULL,
    sessions text NOT NULL,
    tokens text NOT NULL,
    term bigint NOT NULL DEFAULT 0,
    holder text,
    url text,
    expires_at timestamptz NOT NULL DEFAULT 'epoch',
    position bigint NOT NULL DEFAULT 0,
    checksum bytea NOT NULL DEFAULT '',
    floor bigint NOT NULL,
    prepared_at timestamptz,
    appended_in xid,
    server_started_at timestamptz,
    archived_to bigint NOT NULL DEFAULT 0,
    is_fenced boolean NOT NULL DEFAULT false,
    replaces text,
    halt_request text NOT NULL DEFAULT ''
);
CREATE TABLE IF NOT EXISTS fixsafe_journal (
    cluster text,
    position bigint,
    checksum bytea NOT NULL,
    data bytea NOT NULL,
    is_archived boolean NOT NULL,
    PRIMARY KEY (cluster, position)
);
ALTER TABLE fixsafe_journal ALTER data SET STORAGE EXTERNAL;  -- it is compressed already
CREATE TABLE IF NOT EXISTS fixsafe_nodes (
    cluster text,
    url text,
    name text NOT NULL,
    position bigint NOT NULL,
    seen_at timestamptz NOT NULL,
    digests text[] NOT NULL,
    PRIMARY KEY (cluster, url)
)
"""
_SERVER = """
SELECT set_config('synchronous_commit', 'on', false), set_config('lock_timeout', %(wait)s, false),
    current_setting('server_version_num')::integer / 10000 AS version,
    current_setting('fsync') = 'on' AS syncs,
    current_setting('synchronous_standby_names') <> '' AS is_synchronous,
    (SELECT system_identifier::text FROM pg_control_system()) AS system,
    left(pg_walfile_name(pg_current_wal_lsn()), 8) AS timeline,
    to_regclass('fixsafe_nodes') IS NOT NULL AS has_tables
"""
_RIGHTS = """
SELECT bool_and(has_table_privilege(name, verb)) AS has_rights
FROM unnest('{fixsafe_clusters, fixsafe_journal, fixsafe_nodes}'::text[]) AS name,
    unnest('{SELECT, INSERT, UPDATE, DELETE}'::text[]) AS verb
"""
# A statement commits only once its last bytes have come. If its node froze or was cut off before
# that, it keeps its rows locked, and none of PostgreSQL's timeouts applies.
_STALLED = """
SELECT pid FROM pg_stat_activity
WHERE usename = session_user AND state = 'active' AND wait_event_type = 'Client'
    AND query_start < clock_timestamp() - make_interval(secs => %(wait)s)
    AND has_function_privilege('pg_terminate_backend(integer, bigint)', 'EXECUTE')
    AND backend_xid IN (
        SELECT xmax FROM fixsafe_clusters WHERE name = %(name)s
        UNION ALL SELECT xmax FROM fixsafe_nodes WHERE cluster = %(name)s
    )
"""
_TERMINATE = "SELECT pg_terminate_backend(%(pid)s)"
# A row that was restored from a dump has another xmin than the transaction that appended it.
_CLUSTER = """
    id, format, sessions, tokens, term, holder, url, position, checksum, floor, archived_to,
    is_fenced, replaces, halt_request,
    server_started_at IS DISTINCT FROM pg_postmaster_start_time() AS has_restarted,
    prepared_at IS NULL OR NOT EXISTS (
        SELECT FROM fixsafe_journal AS j
        WHERE cluster = c.name AND j.position = c.position AND j.xmin = appended_in
    ) AS is_restored,
    extract(epoch FROM clock_timestamp())::float AS clock,
    extract(epoch FROM expires_at)::float AS expires_at,
    extract(epoch FROM clock_timestamp() - prepared_at)::float AS idle_for,
    extract(epoch FROM clock_timestamp() - pg_postmaster_start_time())::float AS uptime,
    current_setting('synchronous_standby_names') <> '' AS is_synchronous,
    (SELECT coalesce(json_agg(peer ORDER BY url), '[]') FROM (
        SELECT name, url, position, digests, extract(epoch FROM seen_at) AS seen_at,
            extract(epoch FROM clock_timestamp() - seen_at) AS silent_for
        FROM fixsafe_nodes WHERE cluster = c.name
    ) AS peer) AS peers
"""
_READ = f"SELECT {_CLUSTER} FROM fixsafe_clusters AS c WHERE name = %(name)s"
_SIGN_AND_READ = f"""
WITH sign AS (
    INSERT INTO fixsafe_nodes
    VALUES (%(name)s, %(url)s, %(node)s, %(position)s, clock_timestamp(), %(digests)s)
    ON CONFLICT (cluster, url) DO UPDATE
    SET name = excluded.name, position = excluded.position, seen_at = excluded.seen_at,
        digests = excluded.digests
) {_READ}
"""
_CREATE = """
INSERT INTO fixsafe_clusters (name, id, format, sessions, tokens, floor)
VALUES (%(name)s, %(id)s, %(format)s, %(sessions)s, %(tokens)s, %(floor)s) ON CONFLICT DO NOTHING
"""
_REPLACE = """
WITH replaced AS (
    UPDATE fixsafe_clusters
    SET id = %(id)s, replaces = id, sessions = %(sessions)s, tokens = %(tokens)s, holder = NULL,
        url = NULL, position = 0, checksum = '', floor = %(floor)s, prepared_at = NULL,
        archived_to = 0, halt_request = %(halt)s
    WHERE name = %(name)s AND id = %(seen_id)s AND checksum = %(checksum)s AND NOT is_fenced
    RETURNING name
)
DELETE FROM fixsafe_journal USING replaced WHERE cluster = replaced.name
"""
_REQUEST_HALT = "UPDATE fixsafe_clusters SET halt_request = %(reason)s WHERE name = %(name)s"
_TURNS = """
SELECT position, checksum, data, is_archived FROM (
    SELECT *, sum(octet_length(data)) OVER earlier AS bytes_before
    FROM fixsafe_journal WHERE cluster = %(name)s AND position >= %(position)s
    WINDOW earlier AS (ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING)
    ORDER BY position LIMIT %(turns)s
) AS turn WHERE coalesce(bytes_before, 0) < %(bytes)s ORDER BY position
"""
_NEW_EXPIRY = "expires_at = clock_timestamp() + make_interval(secs => %(lease)s)"
_CLAIM = f"""
UPDATE fixsafe_clusters AS c
SET term = %(term)s, holder = %(holder)s, url = %(url)s, {_NEW_EXPIRY},
    floor = greatest(floor, %(position)s), sessions = %(sessions)s, tokens = %(tokens)s
WHERE name = %(name)s AND id = %(id)s AND term = %(seen_term)s AND checksum = %(checksum)s
    AND NOT is_fenced AND (expires_at <= clock_timestamp() OR holder = %(holder)s)
RETURNING {_CLUSTER}
"""
_IS_OURS = "name = %(name)s AND holder = %(holder)s AND expires_at > clock_timestamp()"
_RENEW = f"""
UPDATE fixsafe_clusters AS c SET {_NEW_EXPIRY}, tokens = coalesce(nullif(%(tokens)s, ''), tokens)
WHERE {_IS_OURS} RETURNING {_CLUSTER}
"""
_APPEND = f"""
WITH fence AS (
    UPDATE fixsafe_clusters
    SET position = %(position)s, checksum = %(checksum)s, {_NEW_EXPIRY},
        prepared_at = to_timestamp(%(at)s), appended_in = pg_current_xact_id()::xid,
        server_started_at = pg_postmaster_start_time()
    WHERE {_IS_OURS} AND position = %(after)s
    RETURNING name
)
INSERT INTO fixsafe_journal SELECT name, turn.*
FROM fence, unnest(%(positions)b::bigint[], %(checksums)b, %(data)b, %(archived)b) AS turn
RETURNING position
"""
_RESIGN = """
UPDATE fixsafe_clusters
SET expires_at = 'epoch', holder = CASE WHEN %(is_orderly)s THEN NULL ELSE holder END
WHERE name = %(name)s AND holder = %(holder)s
"""
_FENCE = """
UPDATE fixsafe_clusters SET is_fenced = true, holder = NULL, expires_at = 'epoch'
WHERE name = %(name)s AND id = %(id)s
"""
_ARCHIVE = """
WITH done AS (
    UPDATE fixsafe_clusters SET archived_to = greatest(archived_to, %(position)s)
    WHERE name = %(name)s
)
UPDATE fixsafe_journal AS j SET data = turn.data, is_archived = true
FROM unnest(%(positions)b::bigint[], %(checksums)b, %(data)b) AS turn (position, checksum, data)
WHERE cluster = %(name)s AND j.position = turn.position AND j.checksum = turn.checksum
"""
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_FOR_GOOD = re.compile(
    r"authentication|password|does not exist|pg_hba|permission|not permitted|invalid \w+ value"
)
_ABOUT = "cluster.postgres"


class Postgres:
    """One connection, made anew after any failure. No message quotes the connection string."""

    def __init__(self, connection_string: str, name: str, lease: float) -> None:
        try:
            given = conninfo_to_dict(connection_string)
        except psycopg.Error:
            raise ConfigError(
                f"{_ABOUT}: it is no libpq connection string; write it like "
                '"host=db1 dbname=fixsafe user=fixsafe password=..."'
            ) from None
        self._options: dict[str, Any] = {"connect_timeout": 2, "application_name": "fixsafe"}
        self._options |= {**given, "target_session_attrs": "read-write"}
        self._name, self._lease, self._timeout = name, lease, lease / 3
        self._connection: AsyncConnection[DictRow] | None = None
        self._server: DictRow = {}
        self._is_unsure = False
        self._one_at_a_time = asyncio.Lock()

    # The statements

    async def read(self, me: Peer | None = None) -> Cluster | None:
        if me is None:
            return self._cluster(await self._run(_READ))
        own = {"node": me.name, "url": me.url, "position": me.position, "digests": [*me.digests]}
        return self._cluster(await self._run(_SIGN_AND_READ, **own))

    async def create(self, cluster_id: str, agreement: Agreement, floor: int) -> None:
        await self._run(_CREATE, id=cluster_id, format=FORMAT, floor=floor, **asdict(agreement))

    async def replace(
        self, seen: Cluster, cluster_id: str, agreement: Agreement, floor: int, halt: str
    ) -> None:
        was = {"seen_id": seen.id, "checksum": seen.checksum}
        await self._run(_REPLACE, **was, id=cluster_id, floor=floor, halt=halt, **asdict(agreement))

    async def request_halt(self, reason: str) -> None:
        await self._run(_REQUEST_HALT, reason=reason)

    async def turns_from(self, position: int) -> list[SharedTurn]:
        rows = await self._run(_TURNS, position=position, turns=TURNS_AT_ONCE, bytes=BYTES_AT_ONCE)
        return [SharedTurn(**row) for row in rows]

    async def claim(
        self, seen: Cluster, holder: str, me: Peer, term: int, agreement: Agreement
    ) -> Cluster | None:
        was = {"id": seen.id, "seen_term": seen.term, "checksum": seen.checksum}
        ours = {"holder": holder, "url": me.url, "position": me.position, "term": term}
        return self._cluster(await self._run(_CLAIM, **was, **asdict(agreement), **ours))

    async def renew(self, holder: str, tokens: str) -> Cluster | None:
        return self._cluster(await self._run(_RENEW, holder=holder, tokens=tokens))

    async def append(
        self, holder: str, after: int, turns: list[SharedTurn], prepared_at: float | None
    ) -> bool:
        return bool(
            await self._run(_APPEND, holder=holder, after=after, at=prepared_at, **_columns(turns))
        )

    async def resign(self, holder: str, is_orderly: bool) -> None:
        await self._run(_RESIGN, holder=holder, is_orderly=is_orderly)

    async def fence(self, cluster_id: str) -> None:
        await self._run(_FENCE, id=cluster_id)

    async def archive(self, turns: list[SharedTurn]) -> None:
        """Replace these turns' rows with what is left of them."""
        await self._run(_ARCHIVE, **_columns(turns))

    async def vacuum(self) -> None:
        connection = await self.connect()
        with suppress(psycopg.Error):  # autovacuum does it later
            await connection.execute("VACUUM fixsafe_journal")

    def _cluster(self, rows: list[DictRow]) -> Cluster | None:
        if not rows:
            return None
        row = rows[0] | self._server
        server = convert(row, Backend)
        self._check_replicas(server.is_synchronous)
        return convert(row | {"agreement": convert(row, Agreement), "server": server}, Cluster)

    # The connection

    async def _run(self, statement: LiteralString, **values: object) -> list[DictRow]:
        async with self._one_at_a_time:
            connection = await self.connect()
            return await self._execute(connection, statement, values)

    async def _execute(
        self,
        connection: AsyncConnection[DictRow],
        statement: LiteralString,
        values: dict[str, object] | None,
    ) -> list[DictRow]:
        """psycopg would wait for a server that hangs even to cancel, so the socket is shut."""
        self._is_unsure = False
        known = None if values is None else {"name": self._name, "lease": self._lease, **values}
        task = asyncio.create_task(_rows_of(connection, statement, known))
        try:
            await asyncio.wait([task], timeout=self._timeout)
        finally:
            if not task.done():
                self._abort(connection, task)
        try:
            if not task.done():
                raise Unreachable(f"no answer came within {self._timeout:.3g} s")
            rows = task.result()
        except errors.InsufficientPrivilege as error:
            self._abort(connection, task)
            raise _lacks_rights(_words(error)) from None
        except psycopg.Error as error:
            self._abort(connection, task)
            raise Unreachable(_words(error)) from None
        if self._is_unsure:
            raise Unreachable("a commit was not confirmed by the synchronous replicas")
        return rows

    def _abort(self, connection: AsyncConnection[DictRow], task: "asyncio.Task[Any]") -> None:
        self._connection = None
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(connection.fileno())) as twin,
        ):
            twin.shutdown(socket.SHUT_RDWR)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        task.add_done_callback(lambda _: connection.pgconn.finish())

    async def connect(self) -> AsyncConnection[DictRow]:
        """Raises `ClusterError` if the server is one that the journal cannot be trusted to."""
        if self._connection:
            return self._connection
        try:
            connection = await AsyncConnection.connect(
                autocommit=True, row_factory=dict_row, **self._options
            )
        except (psycopg.Error, UnicodeError) as error:
            words = _words(error)
            raise (Refused if _FOR_GOOD.search(words) else Unreachable)(words) from None
        connection.add_notice_handler(self._on_notice)
        try:
            await self._prepare(connection)
        except ClusterError:
            await connection.close()
            raise
        self._connection = connection
        return connection

    async def _prepare(self, connection: AsyncConnection[DictRow]) -> None:
        (server,) = await self._execute(connection, _SERVER, {"wait": f"{self._timeout:.3f}s"})
        if server["version"] < VERSION_MIN:
            raise ClusterError(
                f"{_ABOUT}: it is PostgreSQL {server['version']}; use {VERSION_MIN} or later"
            )
        if not server["syncs"]:
            raise ClusterError(
                f"{_ABOUT}: the server has fsync = off, and would lose orders in a crash; "
                "switch it on"
            )
        self._check_replicas(server["is_synchronous"])
        self._server = {"system": server["system"], "timeline": server["timeline"]}
        if not server["has_tables"]:
            await self._execute(connection, _TABLES, None)
        if not (await self._execute(connection, _RIGHTS, None))[0]["has_rights"]:
            raise _lacks_rights("its user may not read and write the tables")
        for stalled in await self._execute(connection, _STALLED, {"wait": self._timeout}):
            await self._execute(connection, _TERMINATE, stalled)

    def _check_replicas(self, is_synchronous: bool) -> None:
        hosts = f"{self._options.get('host')}{self._options.get('hostaddr')}"
        if "," in hosts and not is_synchronous:
            raise ClusterError(
                f"{_ABOUT}: it names several hosts, but synchronous_standby_names is empty, so a "
                "failover could lose orders; set that on each, or name one host"
            )

    def _on_notice(self, notice: errors.Diagnostic) -> None:
        """A commit whose wait for a replica is canceled succeeds, with only a warning."""
        self._is_unsure |= notice.severity_nonlocalized == "WARNING"

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.close()


async def _rows_of(
    connection: AsyncConnection[DictRow], statement: LiteralString, values: dict[str, object] | None
) -> list[DictRow]:
    cursor = await connection.execute(statement, values, binary=values is not None)
    return await cursor.fetchall() if cursor.description else []


def _columns(turns: list[SharedTurn]) -> dict[str, Any]:
    return {
        "position": turns[-1].position,
        "checksum": turns[-1].checksum,
        "positions": [turn.position for turn in turns],
        "checksums": [turn.checksum for turn in turns],
        "data": [turn.data for turn in turns],
        "archived": [turn.is_archived for turn in turns],
    }


def _words(error: Exception) -> str:
    """libpq quotes parts of the connection string, and a stray @ can put a password there."""
    first_line = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
    return " ".join(_QUOTED.sub("***", first_line).split()) or type(error).__name__


def _lacks_rights(words: str) -> ClusterError:
    return ClusterError(
        f"{_ABOUT}: {words}. Grant CREATE on the schema, or SELECT, INSERT, UPDATE and DELETE on "
        "fixsafe_clusters, fixsafe_journal and fixsafe_nodes"
    )
