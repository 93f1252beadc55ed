"""Each venue through the installed command, from the configuration that `init` writes."""

import asyncio
import json
import re
import threading
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from fixsafe.cli import main
from fixsafe.config.loading import load_config
from fixsafe.config.profiles import built_in_profiles, load_profile
from fixsafe.config.starter import starter
from fixsafe.gateway.routing import check_config
from fixsafe.sim import VENUES, Server, Venue, venue_rules
from fixsafe.sim.rest import RestServer
from tests.installed import Installation, eventually

VARIABLES = {"username": "API_KEY", "password": "API_SECRET", "passphrase": "PASSPHRASE"}


@contextmanager
def serving(*servers):
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    for server in servers:
        loop.run_until_complete(stack.enter_async_context(server))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as site:
        site.config.unlink()
        yield site


def set_up(site, venue, port=9878, more=""):
    name = venue.rules.venue
    assert site.run("init", "--profile", name).returncode == 0
    session = name.partition("-")[0]
    for key, suffix in VARIABLES.items():
        site.env[f"{session.upper()}_{suffix}"] = venue.rules.credentials.get(key, "")
    text = site.config.read_text().replace("port = 9878", f"port = {port}\nreconnect = 0.1")
    api = f'[api]\nlisten = "127.0.0.1:{site.api_port}"\n'
    site.config.write_text(text + api + more.replace("NAME", session))


@pytest.mark.parametrize("name", VENUES)
def test_a_lost_reply_is_recovered_and_no_credential_shows(site, name):
    readings = {"keeps_reports": True} if name == "coinbase-exchange" else {}
    venue = Venue(venue_rules(name, rate_limits=False, **readings))
    venue.faults.arm("reply-lost", nth=2)
    secrets = [text for key, text in venue.rules.credentials.items() if key in VARIABLES]
    fix, rest = Server(venue), RestServer(venue.rest()) if name == "binance-spot" else None
    with serving(*filter(None, (fix, rest))):
        lookup = ""
        if rest:
            site.env |= {"KEY": rest.venue.credentials["apiKey"]}
            site.env |= {"SECRET": rest.venue.credentials["secret"]}
            secrets += rest.venue.credentials.values()
            lookup = f'[sessions.NAME.lookup]\nurl = "{rest.url}"\n'
            lookup += 'username = "env:KEY"\npassword = "env:SECRET"\n'
        set_up(site, venue, fix.port, lookup)
        site.start(ready=True)
        client, order = site.client(), {"symbol": venue.rules.symbol, "side": "buy", "qty": "2"}
        client.place("rests", price="99", **order)
        eventually(lambda: client.get("rests").status == "open")
        client.place("fills", price="100", **order)
        assert client.wait("fills", timeout=30).status == "filled"
        client.cancel("rests")
        assert client.wait("rests", timeout=30).status == "canceled"
        assert site.stop() == 0
    assert len(venue.orders) == 2 and not venue.violations

    log, replay = site.run("log").stdout, site.run("replay", "data", "--json").stdout
    assert "35=D" in log
    replayed = json.loads(replay)
    assert not [finding for finding in replayed["findings"] if finding["severity"] == "error"]
    assert [order["status"] for order in replayed["orders"]] == ["canceled", "filled"]
    shown = log + replay + site.log() + site.run("check").stdout
    assert not [secret for secret in secrets if secret in shown]


def test_check_demands_the_choice_and_names_the_doubts(site):
    set_up(site, Venue(venue_rules("kraken-spot")))
    done = site.run("check")
    assert done.returncode == 0
    assert "gets no answer" in done.stdout and "[sessions.kraken.lookup]" in done.stdout
    site.config.write_text(site.config.read_text().replace("cancel_on_disconnect = false", ""))
    done = site.run("check")
    assert done.returncode == 2 and "Kraken cancels" in done.stderr


def test_init_lists_the_profiles(site):
    done = site.run("init", "--profile", "kraken")
    assert done.returncode == 2 and "kraken-spot-rest" in done.stderr and not site.config.exists()


@pytest.mark.parametrize("name", sorted(built_in_profiles()))
def test_init_writes_a_valid_file_that_connects_only_to_this_machine(tmp_path, monkeypatch, name):
    path = tmp_path / "fixsafe.toml"
    assert CliRunner().invoke(main, ["init", "--profile", name, str(path)]).exit_code == 0
    for variable in re.findall(r'"env:(\w+)"', path.read_text()):
        monkeypatch.setenv(variable, "A" * 43 + "=")
    (plan,) = check_config(load_config(path))
    assert plan.config.settings.profile == name
    assert [address.host for address in plan.addresses] == ["127.0.0.1"]


@pytest.mark.parametrize("name", VENUES)
def test_the_example_is_what_init_writes(name):
    example = Path(__file__).parents[2] / "config" / f"{name}.toml"
    assert example.read_text() == starter(name, load_profile(name, Path()))
