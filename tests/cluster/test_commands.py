"""What the manual says of commands, metrics, TLS and an embedded gateway in a cluster."""

import asyncio
import json
import re
from unittest.mock import AsyncMock

import pytest
import trustme

import fixsafe
from fixsafe.cli._options import connect
from fixsafe.cluster import admin
from fixsafe.config.loading import load_config
from fixsafe.gateway import offline
from fixsafe.gateway.node import open_node
from fixsafe.session.seqnums import Renumbering
from tests.acceptor.rig import add_client
from tests.cluster.conftest import RESTING, TOKEN
from tests.docs.pages import ROOT
from tests.installed import eventually, free_port


def test_check_describes_the_node_and_needs_no_postgresql(make_desk):
    desk = make_desk(f"host=127.0.0.1 port={free_port()} password=s3cret")
    said = desk.a.run("check").stdout
    assert f"cluster {desk.name}, with a lease of 2 s" in said and "s3cret" not in said
    described = json.loads(desk.a.run("check", "--json").stdout)["cluster"]
    assert described == {"name": desk.name, "lease": 2, "url": desk.a.url}
    del desk.a.env["FIXSAFE_TOKEN"]
    done = desk.a.run("check")
    assert done.returncode == 2 and "same FIXSAFE_TOKEN" in done.stderr


def test_a_probe_is_refused(desk):
    options = ("--symbol", "AAPL", "--qty", "1", "--test-host", "127.0.0.1", "--yes")
    assert "without [cluster]" in desk.a.run("probe", *options).stderr
    assert not (desk.a.folder / "data").exists()


def test_session_list_on_a_standby_shows_the_leaders_sessions(desk):
    desk.start()
    assert re.search(r"broker .* ready", desk.b.run("session", "list").stdout)
    desk.b.stop()
    assert re.search(r"broker .* ready", desk.b.run("session", "list").stdout)
    desk.a.stop()
    assert "Another node may be trading" in desk.b.run("session", "list").stderr


def test_the_manual_names_the_clusters_metrics(desk):
    desk.a.start()
    texts = desk.a.http().get("/metrics").text, (ROOT / "docs" / "operations.md").read_text()
    served, named = (set(re.findall(r"fixsafe_cluster_\w+", text)) for text in texts)
    assert served and served == named


async def test_an_embedded_gateway_ends_with_its_lease(make_desk, server, monkeypatch):
    desk = make_desk(server.dsn())
    monkeypatch.setenv("FIXSAFE_PG", server.dsn())
    async with fixsafe.Gateway.open(desk.a.config) as gateway:
        server.crash()
        with pytest.raises(fixsafe.NotLeader):
            await gateway.stopped()
        with pytest.raises(fixsafe.Unavailable):
            await gateway.place("k", **RESTING)
    with pytest.raises(fixsafe.ClusterError):
        async with fixsafe.Gateway.open(desk.b.config):
            pass


def test_one_certificate_serves_all_nodes(desk):
    authority = trustme.CA()
    certificate, ca_file = authority.issue_cert("127.0.0.1"), desk.a.folder / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    for node in (desk.a, desk.b):
        certificate.private_key_and_cert_chain_pem.write_to_path(node.folder / "api.pem")
        text = node.config.read_text()
        node.config.write_text(text.replace("[api]", '[api]\ncert_file = "api.pem"'))
        node.spawn("run", output="gateway.log")
        node.logs("the API is up")
        eventually(lambda: "leads, in term 1" in desk.a.log())
    urls = [node.url.replace("http:", "https:") for node in (desk.b, desk.a)]
    with fixsafe.Client(urls, TOKEN, ca_file=ca_file) as client:
        assert client.place("k", **RESTING).created
    assert f"{urls[0]} leads now" in desk.b.run("cluster", "handover").stdout


def test_a_command_finds_the_leader_while_its_own_node_is_down(desk):
    client = desk.start()
    client.wait(client.place("k", **RESTING).key, "ack")
    desk.b.kill()
    assert desk.b.run("cancel-all").returncode == 0
    assert client.wait("k").status == "canceled"


async def test_a_client_asks_postgresql_for_the_leader_only_while_its_own_node_is_down(
    desk, monkeypatch
):
    desk.start().place("k", **RESTING)
    for name in ("FIXSAFE_PG", "FIXSAFE_TOKEN"):
        monkeypatch.setenv(name, desk.b.env[name])
    monkeypatch.setattr(admin, "status", asked := AsyncMock(wraps=admin.status))
    with connect(load_config(desk.b.config)) as client:
        assert client.get("k") and not asked.called
    desk.b.kill()
    for call in (lambda client: client.get("k"), lambda client: next(client.events())):
        with fixsafe.Client.from_config(desk.b.config) as client:
            assert call(client)
    for call in (lambda client: client.get("k"), lambda client: anext(client.events())):
        async with fixsafe.AsyncClient.from_config(desk.b.config) as client:
            assert await call(client)
    assert asked.call_count == 4


def test_a_node_with_the_leaders_url_is_refused(desk):
    desk.venue.start_sim()
    desk.a.start(ready=True)
    desk.b.cluster["url"] = desk.a.url
    desk.b.configure()
    assert "another node leads as" in desk.b.refusal()
    assert not (desk.b.folder / "data").exists()


def test_a_halt_outlasts_the_lease_of_a_leader_that_has_died(desk):
    desk.venue.start_sim()
    desk.a.start(ready=True)
    desk.a.kill()
    assert desk.a.run("halt").returncode == 0
    desk.a.start()
    assert desk.a.client().halt_state().halted


def test_a_node_whose_journal_has_forked_takes_nothing_out_of_postgresql(desk, shared_server):
    desk.a.start()
    eventually(lambda: desk.a.info().get("role") == "leader")
    desk.a.stop()
    shared_server.sql("UPDATE fixsafe_journal SET checksum = 'x' WHERE cluster = %s", [desk.name])
    done = desk.a.run("store", "archive", "--before", "0s", "old")
    query = "SELECT count(*) FROM fixsafe_journal WHERE cluster = %s AND is_archived"
    assert shared_server.sql(query, [desk.name])[0][0] == 0
    assert done.returncode and "PostgreSQL keeps its messages" in done.stderr


def test_an_outage_that_a_killed_node_could_not_report_is_reported_with_its_end(desk):
    node, dsn = desk.a, desk.a.env["FIXSAFE_PG"]
    node.start()
    eventually(lambda: node.info().get("role") == "leader")
    node.stop()
    (sink := node.folder / "alerts").unlink(missing_ok=True)
    sink.mkdir()  # so the command fails
    node.env["FIXSAFE_PG"] = f"host=127.0.0.1 port={free_port()}"
    node.start()
    node.logs("alerts.command failed")
    node.kill()
    sink.rmdir()
    node.env["FIXSAFE_PG"] = dsn
    node.start()
    assert node.alerts("cannot reach PostgreSQL") and node.alerts("reaches PostgreSQL again")


async def test_a_fix_clients_numbers_are_the_clusters(desk, shared_server, monkeypatch):
    monkeypatch.setenv("FIXSAFE_PG", shared_server.dsn())
    for node in (desk.a, desk.b):
        add_client(node.config, listen=f"127.0.0.1:{free_port()}")
    async with fixsafe.Gateway.open(desk.a.config) as gateway:
        await gateway.set_seq("oms", next_in=50)
        assert (await admin.status(gateway.config)).leader == desk.a.url
    change = Renumbering(next_out=70)
    await asyncio.to_thread(offline.renumber, load_config(desk.b.config), "oms", change)
    async with fixsafe.Gateway.open(desk.a.config) as gateway:
        assert [(one.next_in, one.next_out) for one in await gateway.clients()] == [(50, 70)]


async def test_a_standby_that_is_stopped_has_not_failed(desk, monkeypatch):
    desk.a.start()
    monkeypatch.setenv("FIXSAFE_PG", desk.b.env["FIXSAFE_PG"])
    async with open_node(load_config(desk.b.config)) as node:
        assert node.info.role == "standby"
        stopped, leading = asyncio.create_task(node.stopped()), asyncio.create_task(node.leading())
    assert await stopped is None
    with pytest.raises(fixsafe.Unavailable):
        await leading
