"""The probe trades only at a host that is known, or named, as a test environment."""

import pytest

from tests.end_to_end.venues import LiveVenue
from tests.installed import Installation
from tests.routes.rest.rig import write_sessions

PROBE = ("probe", "--symbol", "AAPL", "--qty", "1")


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as site:
        yield site


def test_an_address_or_a_tunnel_must_be_named(site):
    with LiveVenue(site.venue_port, lookup="all") as venue:
        for named in ((), ("--test-host", "localhost")):
            done = site.run(*PROBE, "--yes", *named)
            assert done.returncode == 2 and "--test-host 127.0.0.1" in done.stderr
        assert venue.received == []
        assert site.run(*PROBE, "--yes", "--test-host", "127.0.0.1").returncode == 0
        assert venue.orders


def test_so_must_a_backup_host(site):
    site.configure(backup_hosts=[])
    backup = f'[{{host = "localhost", port = {site.venue_port}}}]'
    site.config.write_text(site.config.read_text().replace("[]", backup))
    done = site.run(*PROBE, "--yes", "--test-host", "127.0.0.1")
    assert done.returncode == 2 and "--test-host localhost" in done.stderr


def test_so_must_a_rest_url_even_with_sandbox(site):
    site.env["KEY"] = "key"
    keys = dict.fromkeys(("username", "password", "passphrase"), "env:KEY")
    url = f"http://127.0.0.1:{site.venue_port}"
    write_sessions(site.folder, okx={"profile": "okx-rest", "sandbox": True, "url": url, **keys})
    done = site.run("probe", "--symbol", "BTC/USDT", "--qty", "1", "--fill-price", "1", "--yes")
    assert done.returncode == 2 and "--test-host 127.0.0.1" in done.stderr


def test_no_flag_allows_a_tunnel_to_a_production_certificate(site):
    site.configure(tls=True, tls_server_name="fix.kraken.com")
    done = site.run(*PROBE, "--yes", "--test-host", "127.0.0.1")
    assert done.returncode == 2 and "fix.kraken.com is a production host" in done.stderr
