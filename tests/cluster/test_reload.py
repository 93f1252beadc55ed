"""A reload reaches one node, so the others may differ, but never unnoticed."""

import signal

import pytest

import fixsafe
from tests.cluster.conftest import RESTING, TOKEN
from tests.installed import eventually


def configure(node, qty, secret):
    node.configure(**{"limits.order_qty": qty})
    (node.folder / "token").write_text(secret)


def test_tokens_and_limits_change_node_by_node(desk):
    for node in (desk.a, desk.b):
        configure(node, 100, TOKEN)
        node.env["FIXSAFE_TOKEN"] = "file:token"
    desk.venue.start_sim()
    desk.a.start(ready=True)
    desk.b.start()
    desk.client().place("k", **RESTING)

    with (
        fixsafe.Client(desk.b.url, TOKEN, retry_for=0) as standby,
        pytest.raises(fixsafe.Unavailable, match="stands by"),
    ):
        standby.reload()
    configure(desk.a, 50, "rotated")
    desk.a.gateway.send_signal(signal.SIGHUP)
    desk.a.alerts("has other limits and tokens than the leader")
    with fixsafe.Client([desk.b.url, desk.a.url], "rotated") as client:
        assert client.get("k").status == "open"  # the standby cannot judge the new token
    desk.b.config.write_text("")
    desk.b.gateway.send_signal(signal.SIGHUP)
    desk.b.alerts("on a standby, a reload has failed")
    configure(desk.b, 50, "rotated")
    desk.b.gateway.send_signal(signal.SIGHUP)
    desk.a.alerts("keeps up")
    desk.b.stop()
    desk.b.start()  # the cluster has the new tokens
    desk.b.logs("standing by")

    configure(desk.b, 10, "rotated")
    assert "order_qty: 50 -> 10" in desk.b.run("reload").stdout
    with fixsafe.Client([desk.a.url, desk.b.url], "rotated") as client:
        client.place("small", **RESTING | {"qty": "11"})
        assert desk.a.log().count("session broker: ready") == 1
        desk.a.kill()
        desk.b.alerts("It has other limits than the last leader")
        eventually(lambda: client.sessions()[0].state == "ready")
        with pytest.raises(fixsafe.OverLimit, match="the limit is 10"):
            client.place("another", **RESTING | {"qty": "11"})


def test_a_standby_that_was_not_reloaded_brings_nothing_back(desk):
    def write(node, qty, **roles):
        node.configure(**{"limits.order_qty": qty})
        with node.config.open("a") as file:
            for name, role in roles.items():
                node.env[name] = f"secret-of-{name}"
                file.write(f'[api.tokens.{name}]\nsecret = "env:{name}"\nrole = "{role}"\n')

    def statuses(node):
        headers = ({"Authorization": f"Bearer secret-of-{name}"} for name in ("ann", "bob"))
        return [http[node].get("/v1/token", headers=one).status_code for one in headers]

    http = {node: node.http() for node in (desk.a, desk.b)}
    for node in http:
        write(node, 100, ann="trade", bob="admin")
    client = desk.start()
    write(desk.a, 50, bob="read")
    client.reload()
    eventually(lambda: statuses(desk.b) == [401, 503])

    http[desk.a].post("/v1/cluster/handover")
    desk.b.leads()
    assert statuses(desk.b) == [401, 401] and "limits" in client.halt_state().reason
    write(desk.b, 50, ann="trade", bob="read")  # a reload for another cause restores no token
    client.reload()
    assert statuses(desk.b) == [401, 200] and not client.resume().halted

    write(desk.b, 10, bob="read")
    client.reload()
    write(desk.a, 10, bob="read")  # and nobody reloads it
    desk.b.stop()
    desk.a.leads()
    with pytest.raises(fixsafe.OverLimit, match="the limit is 10"):
        client.place("k", **RESTING | {"qty": "11"})
    write(desk.a, 10, ann="trade", bob="read")
    client.reload()
    assert statuses(desk.a) == [200, 200]
    assert b"secret-of" not in (desk.a.folder / "data" / "data.mdb").read_bytes()
