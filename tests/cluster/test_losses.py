"""PostgreSQL loses commits, or is restarted and might have."""

import signal

import pytest

import fixsafe
from tests.cluster.conftest import RESTING
from tests.installed import eventually
from tools.postgres import PostgresServer

SHORT_LEASE = 0.8  # a node waits for ten


@pytest.fixture
def desk(make_desk, server):
    """`a` leads, and both have the key `kept`."""
    desk = make_desk(server.dsn())
    desk.configure(SHORT_LEASE)
    place(desk.start(), "kept")
    desk.b.follows(desk.a)
    return desk


def place(client, key):
    client.wait(client.place(key, **RESTING).key, "ack")


def assert_halted(node):
    assert "may have lost the end" in node.client().halt_state().reason
    with pytest.raises(fixsafe.Halted):
        node.client().place("lost", **RESTING)


def assert_goes_on(desk, key):
    client = desk.client()
    assert not client.place(key, **RESTING).created and not client.halt_state().halted


@pytest.mark.parametrize("loss", [PostgresServer.put_back, PostgresServer.restored])
def test_a_node_that_stopped_as_leader_waits_for_the_one_that_led_since(desk, server, loss):
    with loss(server):
        desk.a.stop()
        place(desk.b.client(), "lost")
        desk.b.kill()
    desk.a.start()
    desk.a.alerts(f"waits for {desk.b.url}")
    desk.b.start()
    assert_goes_on(desk, "lost")
    assert eventually(lambda: desk.a.has("lost"))


def test_if_that_stays_away_it_halts_and_does_so_again_when_it_comes(desk, server):
    with server.put_back():
        desk.a.stop()
        for key in ("lost", *map(str, range(30))):  # so that its journal stays the longer one
            place(desk.b.client(), key)
        desk.b.kill()
    assert desk.a.run("resume").returncode == 0  # a command does not end the doubt
    desk.a.start()
    assert_halted(desk.a)
    desk.a.client().resume(accept_forgotten=True)
    assert "has forked" in desk.b.refusal()
    desk.a.alerts("was refused")
    assert desk.a.client().halt_state().halted and desk.b.has("lost")


def test_nor_does_a_leader_that_was_frozen_count_as_the_last(desk, server):
    desk.b.kill()
    desk.a.alerts("is missing")
    desk.a.gateway.send_signal(signal.SIGSTOP)
    with server.put_back():
        desk.b.start()
        desk.b.client().place("lost", **RESTING)
        desk.b.kill()
    desk.a.gateway.send_signal(signal.SIGCONT)
    desk.a.alerts(f"waits for {desk.b.url}")


def test_nor_one_that_was_cut_off(make_desk, server):
    server.sql("CREATE ROLE a SUPERUSER LOGIN")
    desk = make_desk(server.dsn())
    desk.a.env["FIXSAFE_PG"] = server.dsn(user="a")
    desk.configure()
    place(desk.start(), "kept")
    server.sql("ALTER ROLE a NOLOGIN")
    server.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'a'")
    desk.a.alerts("cannot reach")
    with server.put_back():
        place(desk.b.client(), "lost")
        desk.b.kill()
    server.sql("ALTER ROLE a LOGIN")
    desk.a.alerts(f"waits for {desk.b.url}")
    desk.b.start()
    assert_goes_on(desk, "lost")


def test_a_node_that_has_lost_its_disk_does_not_vouch_for_it(desk, server):
    desk.b.stop()
    with server.put_back():
        place(desk.a.client(), "lost")
        desk.a.kill()
    desk.a.lose_disk()
    desk.a.start()
    desk.b.start()
    assert "may have lost the end" in desk.client().halt_state().reason


def test_a_node_that_joined_after_the_backup_is_waited_for(make_desk, server):
    desk = make_desk(server.dsn())
    desk.configure()
    desk.venue.start_sim()
    desk.a.start(ready=True)
    with server.restored():
        desk.b.start()
        desk.b.follows(desk.a)
        desk.a.stop()
        place(desk.b.client(), "lost")
        desk.b.kill()
    desk.a.start()
    desk.a.alerts(f"waits for {desk.b.url}")


def test_a_backup_is_no_synchronous_replica(desk, server):
    """Both have the same identifier, a new timeline, and synchronous_standby_names."""
    with PostgresServer(replica_of=server):
        server.set("synchronous_standby_names", "*")
        desk.a.alerts("replication has changed")
        desk.b.stop()
        backup = PostgresServer(replica_of=server)
        place(desk.a.client(), "lost")
        desk.a.kill()
    server.crash()
    with backup:
        backup.promote()
        with PostgresServer(replica_of=backup):
            desk.b.env["FIXSAFE_PG"] = backup.dsn()
            desk.b.start()
            desk.b.alerts(f"waits for {desk.a.url}")


def test_the_node_with_most_puts_back_what_an_asynchronous_replica_lacks(desk, server):
    desk.b.stop()
    with PostgresServer(replica_of=server) as replica:
        replica.promote()
        place(desk.a.client(), "lost")
        desk.a.stop()
        for node in (desk.a, desk.b):
            node.env["FIXSAFE_PG"] = replica.dsn()
        done = desk.a.run("store", "archive", "--before", "0s", "messages")
        assert "PostgreSQL keeps its messages. Start the node" in done.stderr
        desk.b.start()
        desk.a.start()
        assert_goes_on(desk, "lost")
        assert eventually(lambda: desk.b.has("lost"))


def test_a_leader_whose_lease_still_runs_needs_nobody(make_desk, server):
    desk = make_desk(server.dsn())
    desk.configure(lease=10)
    desk.start()
    desk.b.kill()
    with server.restored():
        place(desk.a.client(), "lost")
    eventually(lambda: desk.a.info()["term"] == 2)
    assert_goes_on(desk, "lost")


def test_nor_does_one_that_saw_the_server_crash_while_its_standby_was_down(make_desk, server):
    desk = make_desk(server.dsn())
    desk.configure(3 * SHORT_LEASE)  # it must see the crash within its lease, also under load
    place(desk.start(), "kept")
    desk.b.follows(desk.a)
    desk.b.kill()
    desk.a.alerts("is missing")
    server.crash()
    desk.a.alerts("no longer leads")
    server.start()
    assert_goes_on(desk, "kept")


def test_a_restart_that_the_leader_outlasted_holds_up_no_takeover(make_desk, server):
    desk = make_desk(server.dsn())
    place(desk.start(), "kept")
    server.crash()
    server.start()
    query = "SELECT server_started_at = pg_postmaster_start_time() FROM fixsafe_clusters"
    eventually(lambda: server.sql(query)[0][0])
    desk.a.kill()
    assert_goes_on(desk, "kept")


def test_the_whole_site_restarts_by_itself(desk, server):
    for stop in (desk.a.kill, desk.b.kill, server.crash, server.start):
        stop()
    assert desk.b.run("halt", "--reason", "a drill").returncode == 0
    desk.b.start()
    desk.a.start()
    assert desk.client().halt_state().reason == "a drill"
    desk.client().resume()
    place(desk.client(), "later")


def test_a_node_that_was_retired_is_not_waited_for(desk, server):
    desk.b.stop()
    server.sql("DELETE FROM fixsafe_nodes WHERE url = %s", [desk.b.url])
    for stop in (desk.a.stop, server.crash, server.start, desk.a.start):
        stop()
    assert_goes_on(desk, "kept")
