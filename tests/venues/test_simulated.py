"""What only some venues do, against their simulators."""

import json
import subprocess
from contextlib import ExitStack
from decimal import Decimal
from itertools import count

import pytest

from fixsafe.errors import ConfigError
from fixsafe.sim import READINGS
from tests.installed import COMMAND
from tests.venues.rig import MORNING, venue_rig

SIGNED = ["kraken-spot", "kraken-derivatives", "binance-spot", "coinbase-exchange"]
LOOKUPS = ["kraken-spot", "binance-spot"]
BEFORE_KRAKENS_BREAK = MORNING // 86400 * 86400 + 22 * 3600 - 20


@pytest.fixture
def make(tmp_path):
    numbers = count()
    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(
            venue_rig(tmp_path / f"rig{next(numbers)}", name, **options)
        )


@pytest.mark.parametrize(
    ("name", "way"),
    [(name, way) for name in SIGNED for way in READINGS[name].get("bad_logon", [0])],
)
def test_a_wrong_secret_and_then_the_right_one(make, monkeypatch, name, way):
    monkeypatch.setenv("WRONG", "A" * 43 + "=")
    readings = {"bad_logon": way} if way else {}
    rig = make(name, readings=readings, password="env:WRONG", reconnect=0.01)
    rig.wait(60)
    assert len(rig.sent("A")) == 6 and "password" in rig.route.reason
    assert way == "close" or "ignature" in rig.route.reason
    rig.configure()
    rig.restart(after=1)
    assert rig.route.state == "ready", rig.route.reason


@pytest.mark.parametrize("name", [*SIGNED, "gemini"])
def test_a_burst_of_orders_and_cancels_breaks_no_limit(make, name):
    rig = make(name, recovery={"max_age": 600})
    for number in range(55):
        rig.place(f"k{number}")
    rig.engine.desk.cancel_all(None, None, rig.now)
    rig.wait(300)
    assert {rig.status(f"k{number}") for number in range(55)} == {"canceled"}
    assert len(rig.sent("F")) == len(rig.sent("D")) == 55 and not rig.venue.violations


@pytest.mark.parametrize("name", ["kraken-spot", "kraken-derivatives", "gemini"])
def test_a_cancel_on_disconnect_is_heard_of(make, name):
    rig = make(name, cancel_on_disconnect=True)
    rig.place()
    rig.outage()
    rig.wait(30)
    assert rig.status() == "canceled"


@pytest.mark.parametrize(
    ("name", "readings", "status"),
    [
        ("kraken-spot", {}, "canceled"),
        ("kraken-spot", {"cancel_on_logout": False}, "open"),
        ("kraken-derivatives", {}, "in_doubt"),
    ],
)
def test_a_cancel_at_krakens_break_is_not_missed(make, name, readings, status):
    rig = make(name, readings=readings, utc=BEFORE_KRAKENS_BREAK, cancel_on_disconnect=True)
    rig.place()
    rig.wait(90)
    assert (rig.status(), rig.route.state, rig.venue.violations) == (status, "ready", [])


@pytest.mark.parametrize(("sees", "status"), [("all", "canceled"), ("filled", "in_doubt")])
def test_coinbase_may_purge_what_it_canceled_on_disconnect(make, sees, status):
    rig = make("coinbase-exchange", readings={"status_sees": sees}, cancel_on_disconnect=True)
    rig.place()
    rig.outage()
    rig.wait(30)
    assert rig.status() == status


def test_binances_maintenance_costs_one_clean_reconnect(make):
    rig = make("binance-spot", lookup=True)
    rig.place()
    rig.do("announce_maintenance", 60)
    assert (rig.route.state, len(rig.sent("A"))) == ("ready", 2)
    rig.wait(90)
    assert (rig.status(), len(rig.sent("A")), rig.alerts()) == ("open", 2, [])


@pytest.mark.parametrize("name", LOOKUPS)
class TestLookup:
    def test_a_fill_that_both_ways_show_counts_once(self, make, name):
        rig = make(name, lookup=True)
        rig.venue.faults.arm("no-reply")
        rig.place()
        rig.holds_calls = True
        rig.wait(6)
        rig.do("fill", rig.venue.orders[0], 1)
        rig.holds_calls = False
        rig.wait(10)
        rig.outage(lambda: rig.do("fill", rig.venue.orders[0], 2))
        rig.wait(40)
        assert [fill.qty for fill in rig.order().fills] == [1, 2] and not rig.alerts()

    def test_while_it_is_down_orders_flow_and_doubts_wait(self, make, name):
        rig = make(name, lookup=True)
        credentials = rig.server.venue.credentials
        secret, credentials["secret"] = credentials["secret"], "QUFB"
        rig.restart(after=1)
        rig.wait(20)
        rig.venue.faults.arm("no-reply")
        rig.place(price="100")
        rig.wait(30)
        rig.place("other")
        assert (rig.status(), rig.status("other")) == ("in_doubt", "open")
        assert sum(alert.startswith("the REST lookup is down") for alert in rig.alerts()) == 1
        credentials["secret"] = secret
        rig.wait(200)
        assert rig.status() == "filled" and len(rig.sent("D")) == 2

    def test_it_must_be_in_the_same_environment(self, make, name):
        rig, keys = make(name), {"username": "key", "password": "env:SECRET"}
        with pytest.raises(ConfigError, match=r"lookup\.url is missing"):
            rig.configure(lookup=keys)
        production = rig.route.plan.config.profile.defaults["host"]  # it is only read, never dialed
        with pytest.raises(ConfigError, match=r"lookup\.sandbox"):
            rig.configure(host=production, lookup=keys | {"sandbox": True})
        test_host = rig.route.plan.config.profile.test_host
        for host, lookup in (
            (production.upper(), {"sandbox": True}),
            (production, {"url": "https://testnet.binance.vision"}),
            (production, {"url": "http://127.0.0.1:9879"}),
            (test_host, {"url": "https://api.kraken.com"}),
        ):
            with pytest.raises(ConfigError, match=r"must be (one )?too"):
                rig.configure(host=host, lookup=keys | lookup)
        rig.configure(host=production, lookup=keys | {"url": "https://api1.binance.com:443/"})
        rig.configure(host=test_host, lookup=keys | {"url": "https://testnet.binance.vision"})


@pytest.mark.parametrize("name", ["kraken-spot", "binance-spot"])
def test_a_lookup_that_fix_lacks_cannot_be_claimed(make, name):
    with pytest.raises(ConfigError, match="cannot ask by ClOrdID"):
        make(name).configure(venue={"lookup": "all"})


def test_other_profiles_have_no_lookup(make):
    with pytest.raises(ConfigError, match="no lookup by REST"):
        make("kraken-derivatives").configure(lookup={"username": "key", "password": "env:SECRET"})


@pytest.mark.parametrize("name", ["kraken-spot", "binance-spot", "coinbase-exchange"])
def test_replay_follows_each_venues_amends_and_questions(make, name):
    rig = make(name, lookup=name == "binance-spot")
    rig.place()
    rig.replace(qty="3")
    rig.outage(lambda: rig.do("fill", rig.venue.orders[0], 1))
    rig.wait(30)
    rig.cancel()
    rig.wait(1)
    command = [COMMAND, "replay", rig.config.data_dir, "--json", "--check"]
    (order,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["orders"]
    assert (order["status"], Decimal(order["filled_qty"]), Decimal(order["qty"])) == (
        "canceled",
        1,
        3,
    )
