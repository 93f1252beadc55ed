import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import ConfigError
from fixsafe.gateway.routing import check_config
from fixsafe.instant import Instant
from fixsafe.routes.rest import plan as plans
from fixsafe.sim.rest import NAMES, RestVenue
from fixsafe.transport.ccxt import CcxtExchange
from fixsafe.venues.rest.calls import Call, Reply
from tests.routes.rest.rig import PAST, session_table, write_sessions


def configure(folder, name, **settings):
    table = session_table(folder, RestVenue(name), None) | settings
    return write_sessions(folder, a={key: item for key, item in table.items() if item is not None})


def make_plan(folder, name, **settings):
    return check_config(load_config(configure(folder, name, **settings)))[0]


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("okx", {"url": "http://example.com"}, r"a\.url: use https"),
        ("okx", {"url": "https://me:hunter2@example.com"}, r"a\.url: give a scheme and a host"),
        ("okx", {"url": "https://example.com/api"}, r"a\.url"),
        ("okx", {"url": "http://127.0.0.1:99999"}, r"a\.url"),
        ("okx", {"host": "example.com"}, r"a\.host is not a known key"),
        ("okx", {"passphrase": None}, r"a\.passphrase is missing"),
        ("okx", {"passphrase": "hunter2"}, r"a\.passphrase.*env:NAME"),
        ("okx", {"password": "hunter2"}, r"a\.password.*env:NAME"),
        ("okx", {"venue": {"lookup": "none"}}, r"venue\.lookup"),
        ("bybit", {"passphrase": "env:X"}, r"a\.passphrase: this venue has none"),
        ("kraken-spot", {"sandbox": True}, r"a\.sandbox.*`url`"),
        ("alpaca", {"venue": {"settles": True}}, r"venue\.settles: no wait proves"),
        ("okx", {"venue": {"memory": 300}}, r"a\.venue\.memory: a verdict takes 320 s"),
        ("hyperliquid", {"venue": {"lag": 590}}, r"a\.venue\.memory"),
        ("hyperliquid", {"recovery": {"settle": 295}}, r"a\.venue\.memory"),
        ("bybit", {"margin_mode": "cross"}, r"a\.margin_mode"),
        ("alpaca", {"venue": {"request_expiry": 5}}, r"venue\.request_expiry"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, name, settings, words):
    with pytest.raises(ConfigError, match=words) as raised:
        make_plan(tmp_path, name, **settings)
    assert "hunter2" not in str(raised.value)


def test_the_missing_extra_is_named_with_its_command(tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[rest\]'"):
        make_plan(tmp_path, "okx")


def test_checking_a_configuration_does_not_import_ccxt(tmp_path):
    script = (
        "import sys; from fixsafe.gateway.gateway import load_config;"
        "from fixsafe.gateway.routing import check_config;"
        "check_config(load_config(sys.argv[1])); sys.exit('ccxt' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, configure(tmp_path, "okx")], check=True)


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n"])
def test_a_private_key_may_have_several_lines(tmp_path, line_break):
    lines = ["-----BEGIN EC PRIVATE KEY-----", "abc", "-----END EC PRIVATE KEY-----"]
    (tmp_path / "key.pem").write_bytes(line_break.join(lines).encode())
    plan = make_plan(tmp_path, "coinbase-advanced", password="file:key.pem")
    assert plan.credentials["password"].split("\n") == lines and "abc" not in repr(plan)


def test_two_sessions_cannot_share_an_api_key(tmp_path):
    table = session_table(tmp_path, RestVenue("kraken-spot"), "http://127.0.0.1:1")
    with pytest.raises(ConfigError, match=r"b\.username: sessions\.a"):
        load_config(write_sessions(tmp_path, a=table, b=table))


@pytest.mark.parametrize("name", NAMES)
def test_requests_are_addressed_to_the_host_that_check_shows(tmp_path, name):
    """They are signed, and not sent."""
    addressed = set()
    for sandbox in (False,) if name in ("coinbase-advanced", "kraken-spot") else (False, True):
        plan = make_plan(tmp_path, name, sandbox=sandbox)
        exchange, signed = CcxtExchange(plan, lambda: Instant(0, PAST)), []
        exchange._http.send = lambda request, *_, signed=signed: signed.append(request) or Reply()
        exchange.call(Call(plan.config.profile.calls.check), threading.Event())
        exchange.close()
        url = urlsplit(signed[0].url)
        assert (url.scheme, url.netloc) == ("https", plan.address.host)
        place = url.netloc, signed[0].headers.get("x-simulated-trading")
        assert place not in addressed
        addressed.add(place)
