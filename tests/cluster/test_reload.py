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

    configure(desk.a, 50, "rotated")
    desk.a.gateway.send_signal(signal.SIGHUP)
    desk.a.alerts("has other limits and tokens than the leader")
    with (
        fixsafe.Client(desk.b.url, TOKEN, retry_for=0) as standby,
        pytest.raises(fixsafe.Unavailable, match="stands by"),
    ):
        standby.reload()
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
