"""Choosing an engine, and leaving it."""

from pathlib import Path

from tests.end_to_end.venues import FILLING, on_both_engines
from tests.installed import PATIENCE


@on_both_engines
def test_sigterm_logs_out_and_exits_cleanly(site, venue, engine):
    site.start()
    site.client().place("k", **FILLING)
    assert site.client().wait("k", timeout=PATIENCE).status == "filled"
    libraries = Path(f"/proc/{site.gateway.pid}/maps").read_text()
    assert ("/_quickfix." in libraries) == (engine == "quickfix")
    assert site.stop() == 0
    assert len(venue.got("5")) == 1
    assert "disconnected: we logged out\n" in site.log() and site.log().endswith("stopped\n")


def test_check_says_that_quickfix_has_no_tls(site):
    site.engine = "quickfix"
    site.configure()
    assert site.run("check").returncode == 0
    site.config.write_text(site.config.read_text().replace("tls = false", ""))
    done = site.run("check")
    assert done.returncode == 2 and "has no TLS" in done.stderr
