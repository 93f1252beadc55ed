"""The probe on each venue's simulator and each REST mock."""

import asyncio
import re
import signal
from decimal import Decimal

import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import ConfigError, InvalidRequest, Unavailable, WrongState
from fixsafe.probe.cases import ProbeOptions
from fixsafe.probe.production import refuse_production
from fixsafe.probe.run import prepare, probe
from fixsafe.sim import VENUES, Server, Venue, venue_rules
from fixsafe.sim.rest import RestServer, RestVenue
from fixsafe.sim.rest.dialects import NAMES
from tests.probe.test_probe import run_probe
from tests.routes.rest.rig import session_table, write_sessions
from tests.venues.rig import session_for

NONE, OPEN = {"lookup": "none"}, {"unique": "open"}
UNHURRIED = {"rate_limits": [], "read_limits": []}


def configure(folder, venue, port=1, /, **settings):
    """With no daily break, as these tests run on the real clock."""
    table = session_for(folder, venue.rules) | {"port": port, "schedule": {"breaks": []}}
    return write_sessions(folder, broker=table | settings)


def simulated(name, **readings):
    return Venue(venue_rules(name, **readings))


def options_for(venue):
    return ProbeOptions(venue.rules.symbol, "1", fill_price="101")


def assert_all_is_told(text, venue):
    assert not any(order.is_open for order in venue.orders)
    bought = sum((order.filled_qty for order in venue.orders), Decimal(0))
    assert f"long {bought.normalize():f} " in text


@pytest.mark.parametrize(
    ("name", "readings", "expected"),
    [
        ("kraken-spot", {}, NONE),
        ("kraken-derivatives", {}, NONE),
        ("binance-spot", {}, NONE | OPEN),
        ("coinbase-exchange", {}, {"lookup": "open"} | OPEN),
        (
            "coinbase-exchange",
            {"status_sees": "filled"},
            {"lookup": "open", "purges_unfilled": True} | OPEN,
        ),
        (
            "coinbase-exchange",
            {"status_sees": "all", "not_found": "rejected"},
            {"lookup": "open"} | OPEN,
        ),
        ("coinbase-exchange", {"duplicate_reply": "j"}, {"lookup": "open"} | OPEN),
        ("gemini", {"unique": "never"}, NONE | OPEN),
        ("gemini", {"unique": "open"}, NONE | OPEN),
    ],
)
async def test_it_finds_a_fix_venues_rules(tmp_path, name, readings, expected):
    venue = simulated(name, **readings)
    async with Server(venue) as server:
        text, facts = await run_probe(configure(tmp_path, venue, server.port), options_for(venue))
    assert (facts, "no answer" in text) == (expected, False), text
    assert ("A control works" in text) == (readings.get("status_sees") in ("filled", "all"))
    assert text.count("lookup by OrderID: order ") == (3 if name == "kraken-spot" else 0)
    assert_all_is_told(text, venue)
    assert load_config(configure(tmp_path, venue, venue=facts))


@pytest.mark.parametrize("name", VENUES)
async def test_it_finds_that_poss_resend_is_refused(tmp_path, name):
    venue = simulated(name)
    async with Server(venue) as server:
        path = configure(tmp_path, venue, server.port, venue={"poss_resend": True})
        text, facts = await run_probe(path, options_for(venue))
    assert facts["poss_resend"] is False
    assert_all_is_told(text, venue)


@pytest.mark.parametrize("name", ["kraken-spot", "binance-spot"])
async def test_it_tries_a_fix_sessions_lookup_by_rest(tmp_path, name):
    venue = simulated(name)
    async with Server(venue) as server, RestServer(venue.rest()) as rest:
        lookup = session_table(tmp_path, rest.venue, rest.url)
        del lookup["profile"]
        path = configure(tmp_path, venue, server.port, lookup=lookup)
        text, facts = await run_probe(path, options_for(venue))
    assert facts == ({} if name == "kraken-spot" else OPEN), text
    assert "A control works" in text
    assert ("under its cancel's ID" in text) == (name == "binance-spot")
    assert_all_is_told(text, venue)


@pytest.mark.parametrize("name", NAMES)
async def test_it_finds_a_rest_venues_rules(tmp_path, name):
    venue = RestVenue(name)
    async with RestServer(venue) as server:
        table = session_table(tmp_path, venue, server.url) | {"venue": UNHURRIED}
        options = ProbeOptions(venue.symbol, "0.01", fill_price="101")
        text, facts = await run_probe(write_sessions(tmp_path, broker=table), options)
    assert facts == ({} if name in ("bybit", "coinbase-advanced") else OPEN), text
    assert "A control works" in text and "None" not in text
    assert_all_is_told(text, venue)


@pytest.mark.parametrize("allowed", [0, 300])
async def test_it_waits_for_a_lookup_that_lags_and_says_so(tmp_path, monkeypatch, allowed):
    monkeypatch.setattr("fixsafe.probe.client.LAG_SECONDS_MAX", 10)
    venue = simulated("binance-spot")
    async with Server(venue) as server, RestServer(venue.rest()) as rest:
        rest.venue.arm("lookup-lag", every=1, delay=1)
        lookup = session_table(tmp_path, rest.venue, rest.url)
        del lookup["profile"]
        path = configure(tmp_path, venue, server.port, lookup=lookup, venue={"lag": allowed})
        text, facts = await run_probe(path, options_for(venue))
    assert facts == OPEN and "A control works" in text
    missed = float(re.search(r"still behind ([\d.]+) s", text)[1])
    assert 0 < missed <= 1.5 and float(re.search(r"within ([\d.]+) s", text)[1]) >= 1
    assert ("allows for 0 s" in text) == (allowed == 0)


@pytest.mark.parametrize("name", ["kraken-spot", "binance-spot"])
async def test_it_cancels_an_order_whose_outcome_is_unknown(tmp_path, name):
    venue = simulated(name)
    venue.faults.arm("unknown-outcome", nth=3)  # the first that rests
    async with Server(venue) as server:
        text, _ = await run_probe(configure(tmp_path, venue, server.port), options_for(venue))
    assert "0, and one that got no answer" in text
    assert_all_is_told(text, venue)


async def test_it_names_an_order_that_it_cannot_account_for(tmp_path):
    venue, lines = simulated("binance-spot"), []
    venue.faults.arm("unknown-outcome")  # it fills
    async with Server(venue) as server:
        config, options = load_config(configure(tmp_path, venue, server.port)), options_for(venue)
        with pytest.raises(WrongState, match="--price"):
            await probe(config, prepare(config, None, options), options, lines.append)
    assert lines[-1].endswith(f"check them at the venue: {venue.orders[0].cl_ord_id}")
    assert "No position left." not in lines


async def test_a_signal_cancels_the_order_that_awaits_its_answer(tmp_path):
    venue, lines = simulated("coinbase-exchange"), []
    venue.faults.arm("no-reply", nth=3)
    async with Server(venue) as server:
        config, options = load_config(configure(tmp_path, venue, server.port)), options_for(venue)
        plan = prepare(config, None, options)
        probing = asyncio.create_task(probe(config, plan, options, lines.append, [signal.SIGUSR1]))
        while len(venue.orders) < 3 and not probing.done():
            await asyncio.sleep(0.01)
        assert venue.orders[2].is_open
        signal.raise_signal(signal.SIGUSR1)
        with pytest.raises(WrongState, match="interrupted"):
            await probing
    assert_all_is_told("\n".join(lines), venue)


async def test_a_refused_logon_is_told_in_the_venues_words(tmp_path, monkeypatch):
    monkeypatch.setattr("fixsafe.probe.run.LOGON_SECONDS", 2)
    venue = simulated("kraken-spot")
    async with Server(venue) as server:
        path = configure(tmp_path, venue, server.port, username="another-key")
        with pytest.raises(Unavailable, match="EAPI:Invalid key"):
            await run_probe(path, options_for(venue))


def test_a_venue_without_market_orders_needs_a_fill_price(tmp_path):
    config = load_config(configure(tmp_path, simulated("gemini")))
    with pytest.raises(InvalidRequest, match="--fill-price"):
        prepare(config, None, ProbeOptions("btcusd", "1"))


@pytest.mark.parametrize("name", [name for name in VENUES if name != "gemini"])
def test_a_profiles_own_host_is_refused(tmp_path, name):
    table = session_for(tmp_path, simulated(name).rules)
    del table["host"]
    session = load_config(write_sessions(tmp_path, broker=table)).sessions["broker"]
    with pytest.raises(ConfigError, match=f'production.*host = "{session.profile.test_host}"'):
        refuse_production(session)


def test_so_is_that_of_a_users_profile(tmp_path):
    profile = 'extends = "fix44"\ntest_host = "uat.example"\ndefaults = { host = "fix.example" }'
    (tmp_path / "own.toml").write_text(profile)
    table = {"profile": "own.toml", "port": 1, "sender_comp_id": "A", "target_comp_id": "B"}
    with pytest.raises(ConfigError, match="production"):
        refuse_production(load_config(write_sessions(tmp_path, broker=table)).sessions["broker"])
