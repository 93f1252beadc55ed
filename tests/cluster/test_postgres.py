"""PostgreSQL stops, fails over, or loses the end of the journal."""

import json
import socket
import threading
from contextlib import closing, contextmanager, suppress

import psycopg
import pytest

import fixsafe
from tests.cluster.conftest import FILLING, RESTING
from tests.installed import PATIENCE, eventually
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


class BreakingLink:
    """A proxy that, once told to, loses the last bytes of a write to the cluster, and hangs."""

    SYNC = b"S\0\0\0\4"  # it ends a statement, and PostgreSQL commits only then

    def __init__(self, server):
        self._server, self._listener = server, socket.create_server(("127.0.0.1", 0))
        self.dsn = server.dsn(port=self._listener.getsockname()[1])
        self.should_break, self.is_broken = threading.Event(), threading.Event()
        self._sockets = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                node, _ = self._listener.accept()
                server = socket.create_connection((self._server.host, self._server.port))
                self._sockets += node, server
                for ends in ((node, server), (server, node)):
                    threading.Thread(target=self._pipe, args=ends, daemon=True).start()

    def _pipe(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(1 << 20)) and not self.is_broken.is_set():
                is_executed = data.endswith(b"E\0\0\0\t\0\0\0\0\0" + self.SYNC)
                if is_executed and self.should_break.is_set():
                    data = data.removesuffix(self.SYNC)
                    self.is_broken.set()
                sink.sendall(data)

    def close(self):
        for one in self._sockets:
            with one, suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)


def test_a_statement_that_is_cut_off_before_its_commit_holds_up_no_takeover(make_desk, server):
    desk = make_desk(server.dsn())
    with closing(BreakingLink(server)) as link:
        desk.a.env["FIXSAFE_PG"] = link.dsn
        client = desk.start()
        client.wait(client.place("before", **RESTING).key, "ack")
        link.should_break.set()
        assert link.is_broken.wait(PATIENCE)
        desk.b.leads()
        assert not client.place("before", **RESTING).created


def test_a_persons_open_transaction_is_left_alone_and_alerted(make_desk, server):
    desk = make_desk(server.dsn())
    desk.start()
    with psycopg.connect(server.dsn()) as person:
        person.execute("UPDATE fixsafe_clusters SET floor = floor")
        desk.a.kill()
        desk.b.alerts("cannot take the lease")
        person.commit()
    desk.b.leads()
