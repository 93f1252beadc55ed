"""PostgreSQL stops, fails over, or loses the end of the journal."""

import json
import threading
from contextlib import contextmanager

import pytest

import fixsafe
from tests.cluster.conftest import FILLING, RESTING
from tests.installed import eventually
from tools.postgres import PostgresServer


@contextmanager
def crashed(server):
    server.crash()
    yield
    server.start()


@pytest.mark.parametrize("outage", [crashed, PostgresServer.paused])
def test_nothing_is_sent_without_it_and_the_last_leader_comes_back(make_desk, server, outage):
    desk = make_desk(server.dsn())
    client = desk.start()
    client.wait(client.place("k", **RESTING).key, "ack")
    with outage(server):
        with pytest.raises(fixsafe.Unavailable):
            desk.client(retry_for=0).cancel("k")
        for node in (desk.a, desk.b):
            node.alerts("cannot reach PostgreSQL")
        assert desk.a.info()["role"] == "standby"
        assert "canceled" not in desk.venue.read("book.jsonl")
    assert client.wait(client.cancel("k").key).status == "canceled"
    assert desk.a.info()["role"] == "leader" and not client.halt_state().halted


def test_a_node_starts_while_it_is_down(make_desk, server):
    desk = make_desk(server.dsn())
    desk.a.start()
    desk.a.client().place("k", **RESTING)
    desk.a.stop()
    with crashed(server):
        desk.a.start()
        assert desk.a.info() == {"role": "standby", "term": 0, "leader": None, "behind": 0}
    assert desk.a.client().get("k")


def test_a_broken_connection_costs_no_term(make_desk, server):
    desk = make_desk(server.dsn())
    client = desk.start()
    end_all = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s"
    for number in range(10):
        placing = threading.Thread(target=client.place, args=[f"k{number}"], kwargs=FILLING)
        placing.start()
        server.sql(end_all, ["fixsafe"])
        placing.join()
        assert client.wait(f"k{number}").status == "filled"
    assert (desk.a.info()["term"], desk.orders_at_venue()) == (1, 10)


def test_a_commit_that_no_replica_has_is_not_spoken(make_desk, server):
    """Its wait is canceled, so PostgreSQL reports success and shows the row."""
    desk = make_desk(server.dsn())
    desk.a.cluster["lease"] = 30
    desk.a.configure()
    desk.venue.start_sim()
    desk.a.start(ready=True)
    server.set("synchronous_standby_names", "nobody")
    placing = threading.Thread(target=desk.a.client().place, args=["k"], kwargs=FILLING)
    waits = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    eventually(lambda: server.sql(waits))
    placing.start()
    for _ in range(20):
        eventually(lambda: server.sql(waits))
    assert placing.is_alive() and not desk.venue.book()
    server.set("synchronous_standby_names", "")
    placing.join()
    assert desk.a.client().wait("k").status == "filled"


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_failover_to_a_synchronous_replica_loses_nothing(make_desk, server, is_restarted):
    with PostgresServer(replica_of=server) as replica:
        for one in (server, replica):
            one.set("synchronous_standby_names", "*")
        desk = make_desk(server.dsn(replica))
        client = desk.start()
        client.wait(client.place("k", **FILLING).key)
        desk.a.kill()
        server.crash()
        replica.promote()
        with PostgresServer(replica_of=replica):
            if is_restarted:
                desk.b.restart()
            assert not client.place("k", **FILLING).created and not client.halt_state().halted


@pytest.mark.parametrize("slip", ["name", "database", "user"])
def test_a_node_in_the_wrong_place_changes_nothing(make_desk, server, slip):
    desk = make_desk(server.dsn())
    client, node = desk.start(), desk.b
    client.place("k", **RESTING)
    eventually(lambda: node.has("k"))
    node.stop()
    server.sql("CREATE DATABASE other")
    node.cluster["name"] += "x" * (slip == "name")
    node.configure()
    node.env["FIXSAFE_PG"] += {"name": "", "database": " dbname=other", "user": " user=nobody"}[
        slip
    ]
    assert "cluster." in node.refusal() and node.run("halt").returncode
    assert slip == "database" or node.run("cluster", "leave", "--yes").returncode
    node.cluster["name"], node.env["FIXSAFE_PG"] = desk.name, server.dsn()
    node.configure()
    node.start()
    assert node.follows(desk.a) and not client.halt_state().halted


def test_a_cluster_that_is_gone_is_put_back(make_desk, server):
    desk = make_desk(server.dsn())
    client = desk.start()
    client.place("k", **RESTING)
    server.sql("DROP TABLE fixsafe_clusters, fixsafe_journal, fixsafe_nodes")
    assert client.place("later", **RESTING).created and not client.place("k", **RESTING).created
    assert eventually(lambda: desk.a.has("later") and desk.b.has("later"))


def test_the_last_leader_has_the_first_claim_on_a_cluster_that_was_emptied(make_desk, server):
    desk = make_desk(server.dsn())
    client = desk.start()
    client.place("k", **RESTING)
    server.sql("TRUNCATE fixsafe_clusters, fixsafe_journal, fixsafe_nodes")
    eventually(lambda: desk.a.info()["term"] == 2 and desk.a.leads())
    assert not client.halt_state().halted


@pytest.mark.parametrize("shows_others", [False, True])
def test_one_node_leaves_while_it_is_down_and_fences_the_journal(make_desk, server, shows_others):
    desk = make_desk(server.dsn())
    client = desk.start()
    client.wait(client.place("k", **RESTING).key, "ack")
    with crashed(server):
        desk.b.stop()
        assert "another gateway" in desk.a.run("cluster", "leave", "--yes").stderr
        desk.a.stop()
        position = desk.b.run("cluster", "status").stderr.split("position ")[1].split(".")[0]
        options = ["--others-end-at", position] * shows_others
        left = json.loads(desk.a.run("cluster", "leave", "--yes", "--json", *options).stdout)
        assert left == {"is_halted": not shows_others, "in_doubt": not shows_others}
        desk.a.start(ready=True)
        assert client.wait(client.cancel("k").key).status == "canceled"
    desk.a.logs("which is fenced")
    assert "trades alone" in desk.b.refusal()

    desk.a.stop()
    desk.b.lose_disk()
    for node in (desk.a, desk.b):
        node.cluster["name"] = "again"
        node.configure()
        node.start()
    desk.b.follows(desk.a)
    assert desk.b.has("k")


def test_leaving_a_cluster_that_can_be_reached_is_exact(desk):
    client = desk.start()
    desk.b.stop()
    client.place("late", **RESTING)
    assert "leads the cluster" in desk.b.run("cluster", "leave", "--yes").stderr
    desk.a.stop()
    assert not json.loads(desk.b.run("cluster", "leave", "--yes", "--json").stdout)["is_halted"]
    assert desk.b.has("late") and "trades alone" in desk.a.refusal()
