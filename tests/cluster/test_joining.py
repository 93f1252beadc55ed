"""Which stores and configurations a cluster takes, and what becomes of old messages."""

import asyncio
import json
import lzma
import shutil
import time
from pathlib import Path

import pytest

import fixsafe
from fixsafe.api.server import serve
from fixsafe.cluster.member import Member
from fixsafe.config.loading import load_config
from tests.cluster.conftest import FILLING, LEASE, RESTING, TOKEN
from tests.installed import eventually, free_port

FIXTURES = Path(__file__).parents[1] / "store" / "fixtures"


def run_alone(node, is_sent=False, **settings):
    """Give it a store with one key."""
    cluster, node.cluster = node.cluster, None
    node.configure(**settings)
    node.start()
    node.client().place("old", **RESTING)
    if is_sent:
        node.client().wait("old", "ack")
    node.stop()
    node.cluster = cluster
    node.configure(**settings)


def exports(node):
    return [node.run("store", "export", what).stdout for what in ("orders", "fills")]


def test_the_first_leader_uploads_its_store(desk):
    run_alone(desk.a)
    client = desk.start()
    desk.a.kill()
    assert not client.place("old", **RESTING).created and not client.halt_state().halted


def test_also_one_of_format_1(desk):
    (desk.a.folder / "data").mkdir()
    stored = lzma.decompress((FIXTURES / "format-1.mdb.xz").read_bytes())
    (desk.a.folder / "data" / "data.mdb").write_bytes(stored)
    desk.a.start()
    desk.b.start()
    desk.b.follows(desk.a)
    desk.b.stop()
    assert exports(desk.a) == exports(desk.b) and exports(desk.b)[0].count("\n") > 5
    assert desk.b.run("store", "verify").returncode == 0


def test_a_copied_store_founds_a_cluster_that_is_halted(desk):
    run_alone(desk.b)
    shutil.copytree(desk.b.folder / "data", desk.a.folder / "data")
    desk.a.start()
    assert desk.a.client().halt_state().halted


def test_an_old_copy_of_a_node_only_catches_up(desk):
    client = desk.start()
    desk.b.stop()
    shutil.copytree(desk.b.folder / "data", desk.b.folder / "copy")
    client.place("later", **RESTING)
    desk.a.stop()
    desk.b.lose_disk()
    (desk.b.folder / "copy").rename(desk.b.folder / "data")
    desk.b.start()
    assert not client.place("later", **RESTING).created and not client.halt_state().halted


def unchanged_after_refusal(server, node):
    """What it said."""
    file = node.folder / "data" / "data.mdb"
    query = "SELECT term, sessions, tokens FROM fixsafe_clusters WHERE name = %s"
    before = file.exists() and file.read_bytes(), server.sql(query, [node.cluster["name"]])
    said = node.refusal()
    after = file.exists() and file.read_bytes(), server.sql(query, [node.cluster["name"]])
    assert after == before
    return said


@pytest.mark.parametrize("resets", [False, True])
def test_a_store_takes_over_from_an_empty_node_that_came_first(desk, resets):
    desk.a.configure(reset_on_logon=resets)
    desk.venue.start_sim()
    run_alone(desk.b, is_sent=True, reset_on_logon=resets)
    desk.a.start(ready=resets)
    if not resets:
        desk.a.logs("too low")
    next(desk.a.client().events())
    desk.b.start()
    desk.a.follows(desk.b)
    desk.a.alerts("has started cluster")
    client = desk.client()
    assert not client.place("old", **RESTING).created and not client.halt_state().halted
    first = next(client.events())
    client.handover()
    assert not client.place("old", **RESTING).created and next(client.events()) == first
    assert client.wait(client.cancel("old").key).status == "canceled"
    assert desk.a.info()["role"] == "leader" and desk.a.run("store", "verify").returncode == 0


async def test_a_persons_halt_outlasts_that_and_shows_from_the_first_read(desk, monkeypatch):
    run_alone(desk.b)
    desk.a.start()
    desk.a.client().halt("not before noon")
    for name in ("FIXSAFE_TOKEN", "FIXSAFE_PG"):
        monkeypatch.setenv(name, desk.b.env[name])
    append, is_appending = Member.append, asyncio.Event()

    async def append_slowly(*arguments):
        is_appending.set()
        await asyncio.sleep(0.3)
        await append(*arguments)

    monkeypatch.setattr(Member, "append", append_slowly)
    config = load_config(desk.b.folder / "fixsafe.toml")
    async with serve(config), fixsafe.AsyncClient(desk.b.url, TOKEN) as client:
        await is_appending.wait()
        assert (await client.halt_state()).reason == "not before noon"


@pytest.mark.parametrize("is_running", [True, False])
def test_a_store_that_comes_after_the_first_order_halts_the_cluster(
    desk, shared_server, is_running
):
    run_alone(desk.b)
    desk.a.start()
    client = desk.a.client()
    client.place("new", **RESTING)
    if not is_running:
        desk.a.stop()
    assert "told to halt" in unchanged_after_refusal(shared_server, desk.b)
    if not is_running:
        assert desk.a.run("resume").returncode == 0  # by one who has seen no halt yet
        desk.a.start()
    desk.a.alerts(f"the node {desk.b.url}")
    with pytest.raises(fixsafe.Halted):
        client.place("old", **RESTING)

    client.resume()
    desk.b.refusal()  # as its supervisor starts it again
    desk.a.restart()
    assert not client.halt_state().halted


def test_so_does_one_whose_own_cluster_was_lost_and_founded_anew(desk, shared_server):
    desk.a.start()
    desk.a.client().place("old", **RESTING)
    desk.a.stop()
    for table, column in (("clusters", "name"), ("journal", "cluster"), ("nodes", "cluster")):
        shared_server.sql(f"DELETE FROM fixsafe_{table} WHERE {column} = %s", [desk.name])
    desk.b.start()
    assert not desk.b.client().halt_state().halted
    assert "another cluster" in unchanged_after_refusal(shared_server, desk.a)
    eventually(lambda: desk.b.client().halt_state().halted)
    assert desk.a.run("cluster", "leave", "--yes").returncode == 0


def test_a_store_with_other_sessions_or_another_name_changes_nothing(desk, shared_server):
    run_alone(desk.b)
    desk.a.start()
    assert not desk.a.client().halt_state().halted
    desk.b.configure(sender_comp_id="OTHER")
    assert "no part of it" in unchanged_after_refusal(shared_server, desk.b)

    desk.b.cluster["name"] = f"{desk.name}-2"
    desk.b.configure()
    desk.b.start()
    desk.b.stop()
    desk.b.cluster["name"] = desk.name
    desk.b.configure()
    assert "another cluster" in unchanged_after_refusal(shared_server, desk.b)
    assert not desk.a.client().halt_state().halted


def test_an_empty_node_that_is_refused_leaves_nothing(desk):
    desk.a.start()
    desk.b.configure(sender_comp_id="OTHER")
    assert "sessions: cluster" in desk.b.refusal() and not (desk.b.folder / "data").exists()
    assert desk.b.run("cluster", "leave", "--yes").returncode
    assert not (desk.b.folder / "data").exists()


def test_other_sessions_and_tokens_are_refused_unless_all_nodes_are_stopped(desk, shared_server):
    desk.start()
    desk.b.stop()
    desk.b.configure(sender_comp_id="OTHER")
    assert "sessions: cluster" in unchanged_after_refusal(shared_server, desk.b)
    desk.b.configure()
    desk.b.env["FIXSAFE_TOKEN"] = "another"
    assert "tokens differ" in unchanged_after_refusal(shared_server, desk.b)
    assert TOKEN not in str(shared_server.sql("SELECT * FROM fixsafe_clusters"))

    desk.a.stop()
    time.sleep(LEASE)  # as the manual asks
    desk.b.start(ready=True)
    assert "tokens differ" in desk.a.refusal()


def test_a_token_of_one_node_is_refused(desk):
    del desk.a.env["FIXSAFE_TOKEN"]
    assert "same FIXSAFE_TOKEN" in desk.a.refusal() and not (desk.a.folder / "data").exists()


def test_a_journal_of_a_newer_release_is_refused(desk, shared_server):
    desk.a.start()
    desk.a.stop()
    shared_server.sql("UPDATE fixsafe_clusters SET format = 99 WHERE name = %s", [desk.name])
    assert "upgrade fixsafe" in unchanged_after_refusal(shared_server, desk.a)


def test_a_store_of_a_cluster_never_runs_alone_by_accident(desk):
    desk.start()
    desk.b.stop()
    desk.b.cluster = None
    desk.b.configure()
    assert "cluster leave" in desk.b.refusal() and "cluster leave" in desk.b.run("halt").stderr


def test_a_lost_store_founds_no_cluster(desk):
    run_alone(desk.a)
    (desk.a.folder / "data" / "data.mdb").unlink()
    assert "every key's order again" in desk.a.refusal()


@pytest.mark.parametrize(
    ("dsn", "words"),
    [
        ("s3cret", "no libpq connection string"),
        ("host=127.0.0.1 password=s3cret x", "no libpq connection string"),
        ("host=127.0.0.1 port={closed} password=s3cret", "cannot use PostgreSQL"),
        ("postgresql://me:x@s3cret@127.0.0.1:{port}/db?hostaddr=127.0.0.1", "does not exist"),
        ("host=127.0.0.1 port={port} user=postgres dbname=s3cret", "does not exist"),
        ("host=127.0.0.1,127.0.0.1 port={port} user=postgres", "synchronous_standby_names"),
    ],
)
def test_a_wrong_connection_string_is_refused_and_not_shown(desk, shared_server, dsn, words):
    desk.a.env["FIXSAFE_PG"] = dsn.format(port=shared_server.port, closed=free_port())
    said = desk.a.refusal()
    assert words in said and "s3cret" not in said and not (desk.a.folder / "data").exists()


def test_the_connection_string_stays_out_of_the_file(desk):
    desk.a.cluster["postgres"] = "host=db password=s3cret"
    desk.a.configure()
    done = desk.a.run("check")
    assert "keep the secret out" in done.stderr and "s3cret" not in done.stderr


def test_rights_and_fsync(make_desk, server):
    server.sql("CREATE ROLE trader LOGIN")
    desk = make_desk(server.dsn(user="trader"))
    assert "Grant CREATE" in desk.a.refusal()
    assert desk.a.run("cluster", "status").returncode == 2
    server.sql("GRANT CREATE ON SCHEMA public TO trader")
    desk.a.start()
    assert desk.a.client().place("k", **RESTING).created
    desk.a.stop()
    server.sql("CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
    desk.b.env["FIXSAFE_PG"] = server.dsn(user="reader")
    assert "may not read and write" in desk.b.refusal()
    server.set("fsync", "off")
    assert "fsync = off" in desk.a.refusal()


def test_an_archive_frees_postgresql_and_any_node_still_catches_up(desk, shared_server):
    def stored_bytes():
        query = "SELECT sum(length(data)) FROM fixsafe_journal WHERE cluster = %s"
        return shared_server.sql(query, [desk.name])[0][0]

    client = desk.start()
    client.wait(client.place("early", **FILLING).key)
    desk.b.stop()
    shared_server.sql("DELETE FROM fixsafe_nodes WHERE url = %s", [desk.b.url])  # long ago
    for number in range(20):
        client.wait(client.place(f"k{number}", **FILLING).key)
    before = stored_bytes()
    done = desk.a.run("store", "archive", "--before", "0s", "old", "--json")
    assert json.loads(done.stdout)["messages"] > 60 and stored_bytes() < 0.7 * before
    client.wait(client.place("last", **FILLING).key)
    for node in (desk.b, desk.node("empty")):
        node.start()
        node.follows(desk.a)
        node.stop()
        assert exports(node) == exports(desk.a) and node.run("store", "verify").returncode == 0
    assert desk.b.run("store", "reindex").returncode == 0
    desk.b.start()
    desk.a.stop()
    assert not client.place("k7", **FILLING).created and not client.halt_state().halted
