"""One node ends in some way, and the other goes on with every key."""

import asyncio
import json
import signal
from itertools import islice

import pytest

import fixsafe
from tests.cluster.conftest import FILLING, LEASE, RESTING
from tests.installed import eventually


def test_a_standby_answers_only_about_itself(desk):
    desk.start().place("k", **RESTING)
    http = desk.b.http()
    assert http.get("/v1/cluster").json().keys() == {"role", "term", "leader", "behind"}
    assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    for response in (
        http.get("/v1/orders/k"),
        http.get("/v1/orders/none"),
        http.put("/v1/orders/n"),
    ):
        assert (response.status_code, response.json()["error"]) == (503, "not_leader")
    assert "fixsafe_cluster_leader 0.0" in http.get("/metrics").text
    assert "fixsafe_cluster_leader 1.0" in desk.a.http().get("/metrics").text
    nodes = json.loads(desk.b.run("cluster", "status", "--json").stdout)["nodes"]
    assert {node["url"]: node["role"] for node in nodes} == {
        desk.a.url: "leader",
        desk.b.url: "standby",
    }


def test_a_lost_machine_loses_no_key(desk):
    client = desk.start()
    first = [client.wait(client.place(f"k{n}", **FILLING).key) for n in range(20)]
    desk.a.kill()
    desk.a.lose_disk()
    again = [client.place(f"k{n}", **FILLING) for n in range(21)]
    assert [order.created for order in again] == [False] * 20 + [True]
    assert again[:20] == first and client.wait("k20").cl_ord_id > first[-1].cl_ord_id
    assert desk.orders_at_venue() == 21 and not client.halt_state().halted
    desk.b.alerts("it has taken over")
    desk.b.alerts("standby is missing")

    desk.a.start()
    desk.a.follows(desk.b)
    desk.b.alerts("keeps up")
    desk.b.kill()
    assert not client.place("k20", **FILLING).created
    last = desk.a.http().get("/v1/sessions").json()["last_event"]
    assert [event.id for event in islice(client.events(), last)] == list(range(1, last + 1))
    assert desk.a.run("store", "verify").returncode == 0


def test_the_next_leader_delivers_the_alerts_that_were_left(desk):
    (desk.a.folder / "alerts").mkdir()  # so its command fails
    desk.start().halt("for lunch")
    desk.a.logs("alerts.command failed")
    assert "for lunch" not in desk.b.read("alerts")
    desk.a.kill()
    desk.b.alerts("for lunch")


@pytest.mark.parametrize(("fault", "attempts"), [("no-reply", 1), ("silent", 2)])
def test_the_next_leader_settles_what_was_unanswered(desk, fault, attempts):
    client = desk.start("--fault", fault, "--nth", "2")
    client.wait(client.place("control", **FILLING).key)
    client.place("k", **FILLING)
    desk.a.kill()
    order = client.wait("k")
    assert (order.status, order.chain[0].attempts, desk.orders_at_venue()) == (
        "filled",
        attempts,
        2,
    )


def test_an_unanswered_order_stays_in_doubt_where_the_old_connection_may_live_on(desk):
    for node in (desk.a, desk.b):
        node.configure(venue={"concurrent_logons": True})
    client = desk.start("--fault", "silent", "--nth", "2")
    client.wait(client.place("control", **FILLING).key)
    client.place("k", **FILLING)
    desk.a.kill()
    eventually(lambda: "order resolve" in (client.get("k").reason or ""))
    assert client.get("k").chain[0].attempts == 1


def test_the_age_of_an_order_is_counted_across_machines(desk):
    desk.a.start()
    eventually(lambda: desk.a.info().get("role") == "leader")
    desk.b.start()
    client = desk.client()
    client.place("stale", **FILLING, max_age=LEASE / 2)
    client.place("fresh", **FILLING, max_age=60)
    desk.a.kill()
    desk.venue.start_sim()
    assert [client.wait(key).status for key in ("stale", "fresh")] == ["not_placed", "filled"]


def test_a_leader_that_wakes_after_its_lease_says_nothing(desk):
    client = desk.start()
    client.wait(client.place("before", **RESTING).key, "ack")
    desk.a.gateway.send_signal(signal.SIGSTOP)
    eventually(lambda: desk.b.info()["role"] == "leader")
    desk.client(timeout=1).place("meanwhile", **FILLING)
    desk.a.gateway.send_signal(signal.SIGCONT)
    assert desk.a.http().get("/v1/orders/meanwhile").json()["error"] == "not_leader"
    desk.a.follows(desk.b)
    desk.a.alerts("no longer leads")
    assert client.wait("meanwhile").status == "filled" and desk.orders_at_venue() == 2


@pytest.mark.parametrize("how", ["command", "SIGTERM"])
def test_a_handover_leaves_nothing_in_doubt(desk, how):
    client = desk.start("--fault", "late:0.5")
    client.place("slow", **FILLING)
    if how == "command":
        assert f"{desk.b.url} leads now" in desk.b.run("cluster", "handover").stdout
    else:
        assert desk.a.stop() == 0
    desk.b.leads()
    assert [step.code for step in client.story("slow")] == [
        "stored",
        "sent",
        "reported",
        "reported",
    ]
    assert "taken over" not in desk.b.log()
    if how == "command":
        desk.a.follows(desk.b)


def test_there_is_no_handover_to_nobody(desk):
    desk.a.start()
    eventually(lambda: desk.a.info()["role"] == "leader")
    done = desk.a.run("cluster", "handover")
    assert done.returncode == 1 and "no standby" in done.stderr
    assert desk.a.info()["role"] == "leader"


def test_commands_on_any_node_reach_the_leader_or_take_the_lease(desk):
    client = desk.start()
    assert desk.b.run("halt").returncode == 0 and client.halt_state().halted
    desk.b.stop()
    assert desk.b.run("resume").returncode == 0 and not client.halt_state().halted
    client.place("late", **RESTING)
    desk.a.stop()
    assert desk.b.run("halt", "--reason", "while all are down").returncode == 0
    assert desk.b.has("late")
    desk.a.start()
    assert client.halt_state().reason == "while all are down"


async def test_an_embedded_gateway_waits_for_its_term(desk, monkeypatch):
    desk.venue.start_sim()
    desk.a.start(ready=True)
    desk.a.client().place("k", **RESTING)
    monkeypatch.setenv("FIXSAFE_PG", desk.b.env["FIXSAFE_PG"])
    asyncio.get_running_loop().call_later(0.5, desk.a.gateway.kill)
    async with fixsafe.Gateway.open(desk.b.config) as gateway:
        assert desk.a.gateway.poll() is not None
        assert not (await gateway.place("k", **RESTING)).created


def test_two_clusters_share_a_database(desk, shared_server):
    desk.start().place("k", **RESTING)
    other = desk.node("other")
    other.cluster["name"] = f"{desk.name}-2"
    other.configure(sender_comp_id="OTHER")
    other.start(ready=True)
    assert other.client().place("k", **RESTING).created


def test_the_next_leader_fires_a_deadman_timer(desk):
    client = desk.start()
    client.wait(client.place("quote", **RESTING, label="mm").key, "ack")
    client.deadman("mm", LEASE)
    desk.a.kill()
    assert client.wait("quote", timeout=30).status == "canceled"
    desk.b.alerts("the dead-man timer of mm")
