"""What only some venues do, against their simulators."""

import json
import subprocess
from contextlib import ExitStack
from decimal import Decimal
from itertools import count

import pytest

from fixsafe.errors import ConfigError
from fixsafe.gateway.routing import check_config
from fixsafe.orders.selection import ALL
from fixsafe.sim import READINGS, Venue, venue_rules
from fixsafe.sim.rest import MockReply, RestVenue
from tests.installed import COMMAND
from tests.routes.rest.rig import VERDICT
from tests.venues.rig import MORNING, venue_rig
from tests.venues.test_signers import DER, PEM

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
    rig.manager.cancel_all(ALL, rig.now)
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


def test_an_order_that_coinbase_has_purged_is_not_placed_again(make):
    rig = make("coinbase-exchange", readings={"status_sees": "filled"})
    rig.place("old", price="100")
    rig.venue.faults.arm("no-reply")
    rig.place(tif="ioc")
    rig.wait(60)
    assert (rig.status(), rig.why(), len(rig.venue.orders)) == ("in_doubt", "may_be_purged", 2)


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
        assert sum("has lost its lookup" in alert for alert in rig.alerts()) == 1
        rig.restart(after=1)
        rig.wait(20)
        credentials["secret"] = secret
        rig.wait(200)
        assert rig.status() == "filled" and len(rig.sent("D")) == 2
        assert [over for topic, over in rig.pages() if topic == "lookup"] == [False, True]

    def lose_an_order(self, rig, **fields):
        rig.venue.faults.arm("unknown-outcome", acted=fields.pop("acted"))
        rig.place(**{"max_age": 500} | fields)
        rig.wait(VERDICT)

    def test_an_old_filled_order_is_its_control(self, make, name):
        rig = make(name, lookup=True)
        rig.place("old", price="100")
        terms = rig.venue.orders[0].terms
        for number in range(120):
            rig.server.venue.book.place(rig.now.utc, f"other{number}", terms, None)
        rig.restart(after=5 * 86_400)
        rig.wait(30)
        self.lose_an_order(rig, acted=False, max_age=5)
        assert rig.status() == "not_placed" and "control_found" in rig.codes()

    @pytest.mark.parametrize(
        ("has_control", "code"), [(True, "lookup_blind"), (False, "lookup_unverified")]
    )
    def test_a_key_of_another_account_gives_an_alert_and_no_verdict(
        self, make, name, has_control, code
    ):
        rig = make(name, lookup=True)
        rig.server.venue = RestVenue(name)
        if has_control:
            rig.place("old", price="100")
        self.lose_an_order(rig, acted=True, price="100")
        assert (rig.status(), rig.why()) == ("in_doubt", code) and "lookup" in rig.alerts()[-1]
        assert len(rig.venue.orders) == 1 + has_control

    def test_it_is_not_vouched_for_by_the_account_that_the_session_has_left(self, make, name):
        rig = make(name, lookup=True)
        rig.venue.faults.arm("no-reply")
        rig.place("old", price="100")
        rig.wait(30)
        assert rig.status("old") == "filled" and rig.route.record.verified_lookup
        rig.hang_up()
        rig.venue = Venue(venue_rules(name, credentials={"username": "another-account"}))
        rig.configure(reset_on_logon=True)
        rig.restart(after=30)
        self.lose_an_order(rig, acted=True, price="100")
        assert (rig.status(), rig.why(), len(rig.venue.orders)) == (
            "in_doubt",
            "lookup_unverified",
            1,
        )

    @pytest.mark.parametrize("is_lifted", [False, True])
    def test_a_ban_is_waited_out_across_a_restart_while_orders_flow(self, make, name, is_lifted):
        rig, calls = make(name, lookup=True), []
        rig.wait(10)
        handle = rig.server.venue.handle
        banned = MockReply(418, b"{}", {"Retry-After": "900"})
        rig.server.venue.handle = lambda *request: calls.append(request) or banned
        rig.venue.faults.arm("no-reply")
        rig.place(price="100")
        rig.wait(30)
        rig.restart(after=30)
        rig.wait(800)
        rig.place("other")
        assert (rig.status(), rig.status("other"), len(calls)) == ("in_doubt", "open", 1)
        assert sum("rate limit" in alert for alert in rig.alerts()) == 1
        rig.server.venue.handle = handle
        if is_lifted:
            rig.route.log_on(False, rig.now)
        rig.wait(1)
        assert (rig.server.venue.requests[-1].at > rig.now.utc - 2) == is_lifted
        rig.wait(700)
        assert rig.status() == "filled"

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


@pytest.mark.parametrize(
    ("settings", "rest_host"),
    [
        ({"host": "fix-oe.binance.com"}, "api.binance.com"),
        ({"host": "FIX-OE.testnet.binance.vision"}, "testnet.binance.vision"),
        ({"host": "fix-oe.binance.com", "lookup": False}, None),
        ({"host": "fix-oe.binance.com", "backup_hosts": [{"host": "tunnel", "port": 1}]}, None),
        ({}, None),
    ],
)
def test_on_binances_own_hosts_the_lookup_needs_no_table(make, settings, rest_host):
    """The hosts are only read, never dialed."""
    rig = make("binance-spot")
    rig.configure(**settings)
    (plan,) = check_config(rig.config)
    lookup = getattr(plan, "lookup", None)
    assert (lookup and lookup.address.host) == rest_host
    assert lookup is None or lookup.username == plan.account


@pytest.mark.parametrize("form", [PEM, PEM.replace("\n", "\r\n"), PEM.replace("\n", " "), DER])
def test_the_sessions_key_signs_the_lookup_in_any_form(make, monkeypatch, form):
    monkeypatch.setenv("KEY", form)
    rig = make("binance-spot", lookup="own key", password="env:KEY")
    rig.venue.faults.arm("no-reply")
    rig.place(price="100")
    rig.wait(10)
    assert rig.status() == "filled"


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
