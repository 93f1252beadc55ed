"""Each page's shell and Python examples, against real processes. One test to a page."""

import re
import shutil
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.cluster.conftest import Desk
from tests.cluster.test_joining import run_alone
from tests.docs.pages import PAGES, ROOT, blocks
from tests.docs.terminal import Terminal, examples
from tests.end_to_end.venues import FILLING, QUICK, RESTING
from tests.installed import COMMAND, Installation, eventually
from tests.interop.acceptor import DICTIONARIES
from tools.postgres import PostgresServer


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path, recovery=QUICK) as site:
        yield site


@pytest.fixture
def terminal(site):
    with closing(Terminal(site)) as terminal:
        yield terminal


@pytest.fixture
def empty_folder(site):
    site.config.unlink()


@pytest.fixture
def running(site):
    site.start_sim()
    site.start()


def test_each_page_with_examples_has_a_test():
    followed = re.findall(r'follow\(\s*"(.*?)"', Path(__file__).read_text())
    assert set(followed) == {page for page in PAGES if any(examples(page))}


def test_readme(terminal, empty_folder):
    assert "filled 100\n" in terminal.follow("README.md")


def test_first_steps(terminal, empty_folder):
    hurried = "echo 'recovery.settle = 0.5' > more; sed -i.old '/^target_comp_id/r more' *.toml"
    screen = terminal.follow("docs/first-steps.md", {"fixsafe init": f"fixsafe init; {hurried}"})
    assert re.search(r"(?m)^broker\b.* AAPL +100\b", screen)
    main_path = r"35=D.*?(\|11=\d+\|).*35=H.*\1.*35=H.*\1.*35=H.*\|39=2\|.*35=D.*\|97=Y\1"
    assert re.search(main_path, screen, re.DOTALL) and "canceled" in screen


def test_certification(terminal, empty_folder):
    screen = terminal.follow("docs/certification.md")
    assert len(re.findall(r"(?m)^broker\b.* AAPL +60\b", screen)) == 2, screen


def test_messages(terminal, running, site):
    eventually(lambda: site.client().sessions()[0].state == "ready")
    screen = terminal.follow("docs/messages.md")
    assert "status-1 b'j'" in screen and "Sent as message" in screen  # the simulator serves no 35=g


def test_trading_day(terminal, site, running):
    site.client().place("fills", **FILLING | {"symbol": "IBM"})
    site.client().wait("fills")
    screen = terminal.follow("docs/trading-day.md")
    assert re.search(r"AAPL +200 +0 +0 +171.2", screen) and "no break" in screen


def test_limits(terminal, running, site):
    terminal.follow("docs/limits.md")
    assert site.client().wait("quote-1", timeout=10).status in ("canceled", "not_placed")


def test_configuration(terminal, running):
    assert "Reloaded" in terminal.follow("docs/configuration.md")


def test_python(terminal, site, running):
    shutil.copytree(ROOT / "docs" / "samples", site.folder / "docs" / "samples")
    screen = terminal.follow("docs/python.md")
    assert screen.startswith("filled 100 100.25\n")
    assert "IBM: 300 of 300\nORCL: 90 of 90\n" in screen


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_api(terminal, running):
    assert '"status":"filled"' in terminal.follow("docs/api.md")


def test_troubleshooting(terminal, site):
    site.start_sim("--fault", "silent")
    site.start()
    client = site.client()
    client.place("KEY", **RESTING)
    eventually(lambda: client.get("KEY").status == "in_doubt")
    assert "Session broker is halted" in terminal.follow("docs/troubleshooting.md")
    assert client.get("KEY").status == "not_placed"


def test_store(terminal, site, running):
    client = site.client()
    client.place("fills", **FILLING)
    client.place("rests", **RESTING)
    client.wait("fills")
    site.stop()
    (site.folder / "backups").mkdir()
    own = {"/backups/": "backups/", "$(date +%F)": "2030-01-31", "30d": "0s"}
    assert re.search(r"(?m)^rests .* in_doubt", terminal.follow("docs/store.md", own))
    assert len(site.read("orders.csv").splitlines()) == 3
    assert any((site.folder / "backups" / "messages").glob("*.gz"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_standby(tmp_path):
    """Both nodes are on loopback, with no TLS. tests/cluster/test_commands.py has it."""
    with PostgresServer() as server, ExitStack() as cleanup:
        desk = Desk(tmp_path, "", cleanup)
        desk.venue.start_sim()
        del desk.a.env["FIXSAFE_TOKEN"]
        run_alone(desk.a)
        terminal = cleanup.enter_context(closing(Terminal(desk.a)))
        joined = "until fixsafe cluster status | grep -q standby; do :; done"
        own = {
            "host=db.example.com dbname=fixsafe user=fixsafe": server.dsn(),
            "fixsafe run   # on gw2": f"fixsafe run ../b/fixsafe.toml &\n{joined} #",
            "https://gw1.example.com:8471": desk.a.url,
            "https://gw2.example.com:8471": desk.b.url,
        }
        screen = terminal.follow("docs/standby.md", own)
        assert "\nfilled\n" in screen and f"{desk.b.url} leads now" in screen
        assert desk.b.has("old") and desk.b.has("rebalance-42")


def test_replay(terminal, site, running):
    client = site.client()
    client.place("first-1", **FILLING)
    client.wait("first-1")
    shutil.copytree(ROOT / "docs" / "samples", site.folder / "docs" / "samples")
    shutil.copy(ROOT / "docs" / "samples" / "doubled.log", site.folder / "messages.log")
    shutil.copy(DICTIONARIES / "FIX44.xml", site.folder / "broker.xml")
    screen = terminal.follow("docs/replay.md")
    assert "1 order placed twice." in screen and "PartyRole" in screen and '"AAPL"' in screen


def test_probe(terminal, site):
    site.start_sim()
    assert "[sessions.broker.venue]" in terminal.follow("docs/probe.md", answer="y")


def test_quickfix(terminal, site, empty_folder):
    (site.folder / "initiator.cfg").write_text(
        "[SESSION]\nConnectionType=initiator\nBeginString=FIX.4.4\nSenderCompID=FUND\n"
        "TargetCompID=broker\nSocketConnectHost=127.0.0.1\nSocketConnectPort=9878\n"
        "[DEFAULT]\nHeartBtInt=30\n"
    )
    # With no [api] table, `session` would look for a gateway on the usual port.
    own_port = "initiator.cfg; printf '[api]\\nlisten = \"127.0.0.1:8471\"\\n' >> fixsafe.toml"
    terminal.follow("docs/quickfix.md", {"initiator.cfg": own_port})
    assert re.search(r"broker .* 977 +1042", site.run("session", "list").stdout)


def test_clients(terminal, site, empty_folder):
    (site.folder / "app.cfg").write_text(
        "[SESSION]\nBeginString=FIX.4.4\nSenderCompID=FUND\nTargetCompID=BROKER\n"
        "SocketConnectHost=fix.broker.example\nSocketConnectPort=9878\nFileStorePath=.\n"
    )
    (site.folder / "FIX.4.4-FUND-BROKER.seqnums").write_text("977 : 1042")
    screen = " ".join(terminal.follow("docs/clients.md").split())
    edits, numbers = (" ".join(one.content.split()) for one in blocks("docs/clients.md", "text"))
    assert edits in screen and numbers in screen


def test_rest(terminal):
    assert 'profile = "kraken-spot-rest"' in terminal.follow("docs/rest.md")


def test_simulator(terminal, site, empty_folder):
    terminal.type("fixsafe init")
    [okx] = blocks("docs/simulator.md", "toml")
    (site.folder / "okx.toml").write_text(terminal.on_free_ports(okx.content))
    screen = terminal.follow("docs/simulator.md")
    assert screen.count("listening on") == 4
    assert "canceled 30\n" in screen and "filled 1\n" in screen


def test_the_readmes_replay_is_what_the_command_prints():
    command = [COMMAND, "replay", "docs/samples/doubled.log"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert " ".join(printed.split()).startswith(" ".join(shown.split()))
