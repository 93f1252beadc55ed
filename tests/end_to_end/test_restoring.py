"""Orders that went on living after the backup."""

from tests.end_to_end.venues import QUICK, RESTING
from tests.installed import PATIENCE, eventually


def restore(site):
    site.stop()
    (site.folder / "data/data.mdb").unlink()
    site.run("store", "restore", "backup.mdb")
    site.run("session", "set-seq", "broker", "--next-out", "1000")
    site.start()
    site.run("session", "logon", "broker")
    return site.client()


def test_an_order_replaced_after_the_backup_keeps_its_fills_and_can_be_canceled(site, venue):
    site.start(ready=True)
    client = site.client()
    client.place("k", **RESTING)
    client.wait("k", "ack", PATIENCE)
    site.run("store", "backup", "backup.mdb")
    for qty in ("200", "300"):
        client.replace("k", key=qty, qty=qty)
        replaced = client.wait("k", "ack", PATIENCE)
    venue.do(venue.fill, replaced.order_id, 30)

    client = restore(site)
    eventually(lambda: client.get("k").cl_ord_id == replaced.cl_ord_id)
    venue.do(venue.fill, replaced.order_id, 5)
    client.cancel("k")
    order = client.wait("k", timeout=PATIENCE)
    assert (order.status, order.qty) == ("canceled", 300)
    assert [(fill.qty, fill.inferred) for fill in order.fills] == [(30, False), (5, False)]
    assert "is sound" in site.run("store", "verify").stdout


def test_an_order_without_an_id_is_not_said_to_have_been_looked_up(site, venue):
    site.configure(recovery=QUICK)
    site.start(ready=True)
    site.run("session", "logout", "broker")
    site.client().place("k", **RESTING)
    site.run("store", "backup", "backup.mdb")

    assert restore(site).get("k").status == "in_doubt"
    shown = site.run("order", "show", "k").stdout
    assert "not found" not in shown and "has no ClOrdID" in shown
