import itertools
import re
import tomllib

import pytest
from click.testing import CliRunner

from fixsafe.cli import main
from fixsafe.config.loading import load_config
from fixsafe.errors import ConfigError, WrongState
from fixsafe.gateway.gateway import Gateway
from fixsafe.probe.cases import ProbeOptions
from fixsafe.probe.production import refuse_production, refuse_unknown_hosts
from fixsafe.probe.run import prepare, probe
from fixsafe.sim import Rules, Server, Venue
from tests.installed import Installation
from tests.rig import ORDER, write_config
from tests.routes.rest.rig import write_sessions

ONE_SHARE = ProbeOptions("AAPL", "1")


async def run_probe(path, options=ONE_SHARE):
    """Its output, and the facts that it would have a user set."""
    config, lines = load_config(path), []
    assert await probe(config, prepare(config, None, options), options, lines.append)
    text = "\n".join(lines)
    assert not re.search(r'sequence_proof|"all"|"day"|lag =|memory', text)  # none can be shown
    return text, tomllib.loads(text[text.index("[sessions.") :])["sessions"]["broker"]["venue"]


@pytest.mark.parametrize(
    ("unique", "lookup", "poss_resend"),
    list(itertools.product(("open", "day"), ("none", "open", "all"), ("ignore", "status"))),
)
async def test_it_finds_each_of_the_simulators_rules(tmp_path, unique, lookup, poss_resend):
    venue = Venue(Rules(unique=unique, lookup=lookup, poss_resend=poss_resend))
    async with Server(venue) as server:
        text, facts = await run_probe(
            write_config(tmp_path, port=server.port, target_comp_id="VENUE")
        )
    # What a venue remembers for seconds, it need not remember all day.
    assert facts == {
        "lookup": "none" if lookup == "none" else "open",
        **({} if unique == "day" else {"unique": "open"}),
    }
    assert ("A control works" in text, "A control fails" in text) == (
        lookup == "all",
        lookup == "open",
    )
    assert ("Observed" in text, "lags" in text) == (lookup != "none", False)
    assert ("No repeat made a second order" in text) == (unique == "day")
    assert not any(order.is_open for order in venue.orders)
    assert f"long {sum(order.filled_qty for order in venue.orders)} AAPL" in text
    counts = [int(line.rpartition(" ")[2]) for line in text.splitlines() if "under this ID" in line]
    assert sum(counts) == len(venue.orders)


async def test_it_takes_back_a_lookup_fact_that_it_refutes(tmp_path):
    async with Server(Venue(Rules(lookup="open"))) as server:
        settings = {"port": server.port, "target_comp_id": "VENUE", "venue": {"lookup": "all"}}
        _, facts = await run_probe(write_config(tmp_path, **settings))
    assert facts["lookup"] == "open"


async def test_a_price_that_fills_stops_it(tmp_path):
    async with Server() as server:
        path = write_config(tmp_path, port=server.port, target_comp_id="VENUE")
        with pytest.raises(WrongState, match="lower --price"):
            await run_probe(path, ProbeOptions("AAPL", "1", price="150"))
    assert len(server.venue.orders) == 3


async def test_it_leaves_a_gateways_orders_alone(tmp_path):
    async with Server() as server:
        path = write_config(tmp_path, port=server.port, target_comp_id="VENUE")
        async with Gateway.open(path) as gateway:
            await gateway.place("k", **ORDER)
            await gateway.wait("k", until="ack")
        with pytest.raises(WrongState, match="unfinished"):
            await run_probe(path)


@pytest.mark.parametrize(
    "settings",
    [
        {"host": "fix.kraken.com"},
        {"host": "FIX-OE.Binance.com."},
        {"backup_hosts": [{"host": "fix-ord.exchange.coinbase.com", "port": 1}]},
    ],
)
def test_a_production_host_is_refused(tmp_path, settings):
    with pytest.raises(ConfigError, match="production"):
        refuse_production(load_config(write_config(tmp_path, **settings)).sessions["broker"])


@pytest.mark.parametrize("host", ["fix.uat.kraken.com", "fix-ord.sandbox.exchange.coinbase.com"])
def test_a_test_host_is_not(tmp_path, host):
    session = load_config(write_config(tmp_path, host=host)).sessions["broker"]
    assert (refuse_production(session), refuse_unknown_hosts(session, ())) == (None, None)


def test_it_shows_its_plan_and_asks_first(tmp_path):
    arguments = ["probe", "--config", str(write_config(tmp_path)), "--symbol", "AAPL", "--qty", "1"]
    declined = CliRunner().invoke(main, [*arguments, "--test-host", "127.0.0.1"], input="n\n")
    assert (declined.exit_code, "real orders to buy 1 AAPL" in declined.stderr) == (1, True)
    assert not (tmp_path / "data").exists()
    assert CliRunner().invoke(main, arguments[:-2]).exit_code == 2


def test_the_gateway_carries_on_after_a_probe(tmp_path):
    with Installation(tmp_path) as site:
        site.start_sim()
        done = site.run(
            "probe", "--symbol", "AAPL", "--qty", "1", "--yes", "--test-host", "127.0.0.1"
        )
        assert (done.returncode, 'unique = "open"' in done.stdout) == (0, True)
        site.start(ready=True)
        assert "reset" not in site.log()


def test_a_rest_session_needs_a_sandbox(tmp_path):
    table = {"profile": "okx-rest", "username": "env:A", "password": "env:B", "passphrase": "env:C"}
    with pytest.raises(ConfigError, match="sandbox"):
        refuse_production(load_config(write_sessions(tmp_path, okx=table)).sessions["okx"])
