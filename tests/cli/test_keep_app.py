"""`fixsafe init --from-quickfix FILE --keep-app`, followed to the letter."""

import re
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from fixsafe.config import quickfix_client
from tests.cli.test_from_quickfix import ONE, SETTINGS, convert, folder, run  # noqa: F401
from tests.end_to_end.venues import LiveVenue
from tests.installed import PATIENCE, Installation, free_port
from tests.interop.acceptor import DICTIONARIES

APPLICATION = Path(__file__).parents[1] / "interop" / "one_order.py"
DAILY = {"zone": "UTC", "reset": "08:00:00"}


def keep(text):
    """The clients' tables, and what was said."""
    Path("app.cfg").write_text(text)
    done = run("init --from-quickfix app.cfg --keep-app")
    assert done.exit_code == 0, done.output
    return tomllib.loads(Path("fixsafe.toml").read_text())["clients"], done.output


def edit(said):
    """Top to bottom, as printed."""
    lines = Path("app.cfg").read_text().splitlines()
    for number, what, rest in re.findall(
        r"line (\d+): (change it to|below it, add|remove) (\S+)", said
    ):
        old = lines[at := int(number) - 1]
        assert what != "remove" or old.startswith(rest)
        lines[at : at + 1] = {"change it to": [rest], "remove": []}.get(what, [old, rest])
    Path("app.cfg").write_text(text := "\n".join(lines) + "\n")
    return text


def commands(said):
    return re.findall("fixsafe (session set-seq .*)", said)


def test_a_real_application_switches_over_with_its_numbers_and_replays_nothing(
    tmp_path, monkeypatch
):
    def buy(cl_ord_id):
        command = [sys.executable, APPLICATION, "app.cfg", cl_ord_id]
        return subprocess.check_output(command, text=True, timeout=PATIENCE)

    monkeypatch.setattr(quickfix_client, "FIRST_PORT", free_port())
    now, hour = datetime.now(UTC), timedelta(hours=1)
    with Installation(tmp_path) as site, LiveVenue(site.venue_port) as venue:
        site.config.unlink()
        Path("app.cfg").write_text(
            f"[DEFAULT]\nConnectionType=initiator\nHeartBtInt=30\nFileStorePath=store\n"
            f"StartTime={now - hour:%T}\nEndTime={now + hour:%T}\n"
            f"DataDictionary={DICTIONARIES / 'FIX44.xml'}\n"
            f"[SESSION]\nBeginString=FIX.4.4\nSenderCompID=CLIENT\nTargetCompID=VENUE\n"
            f"SocketConnectHost=localhost\nSocketConnectPort={site.venue_port}\n"
        )
        buy("OLD")
        _, said = keep(before := Path("app.cfg").read_text())
        changed = set(edit(said).splitlines()) - set(before.splitlines())
        assert {line.partition("=")[0] for line in changed} == {
            "SocketConnectHost",
            "SocketConnectPort",
        }
        with site.config.open("a") as file:
            file.write(f'[api]\nlisten = "127.0.0.1:{site.api_port}"\n')
        assert [run(command).exit_code for command in commands(said)] == [0, 0]
        site.start(ready=True)
        heard = buy("NEW")
        assert site.client().get("venue-app:NEW").status == "filled"
    assert re.findall(r"\|35=A\|34=(\d+)", heard) == ["4", "5"]
    assert not re.search(r"\|(35=[234j]|43=Y|141=Y)\|", heard)
    at_venue = [one.message for one in (*venue.received, *venue.sent)]
    assert not [one for one in at_venue if one.type in "234j" or one.get(141)]
    assert [order.state for order in venue.orders] == ["filled", "filled"]


def test_the_client_mirrors_the_session_and_its_numbers():
    Path("store").mkdir()
    Path("store/FIX.4.4-FUND-BROKER.seqnums").write_text("977 : 1042")
    clients, said = keep(ONE + "Encoding=latin-1")
    assert clients == {
        "broker-app": {
            "listen": "127.0.0.1:9880",
            "version": "fix44",
            "sender_comp_id": "BROKER",
            "target_comp_id": "FUND",
            "session": "broker",
            "allow": ["127.0.0.1"],
            "encoding": "latin-1",
            "schedule": DAILY,
        }
    }
    assert commands(said) == [
        "session set-seq broker --next-out 977 --next-in 1042",
        "session set-seq broker-app --next-out 1042 --next-in 977",
    ]


@pytest.mark.parametrize(
    ("lines", "schedule", "sides"),
    [
        ("ResetOnLogon=Y", None, []),
        ("ResetOnDisconnect=Y", DAILY, ["broker-app"]),  # a killed engine has not reset
        ("ResetOnLogout=Y", DAILY, ["broker", "broker-app"]),
        ("NonStopSession=Y", None, ["broker", "broker-app"]),
        ("ResetSeqTime=12:00:00", DAILY, ["broker", "broker-app"]),  # that one comes with 141=Y
        (
            "StartDay=Sun\nEndDay=Fri\nTimeZone=Asia/Tokyo",
            {"zone": "Asia/Tokyo", "reset": "Sun 08:00:00"},
            ["broker", "broker-app"],
        ),
        ("TargetCompID=KRAKEN-TRD", DAILY, ["kraken_trd", "kraken_trd-app"]),  # not the venue's
    ],
)
def test_the_client_resets_when_the_engine_does_without_saying_so(lines, schedule, sides):
    clients, said = keep(ONE + lines)
    [client] = clients.values()
    assert client.get("schedule") == schedule and "reset_on_logon" not in client
    assert [command.split()[2] for command in commands(said)] == sides


def test_no_line_is_left_that_would_lead_past_fixsafe_or_keep_it_out():
    defaults = "[DEFAULT]\nSocketConnectHost=a\nSocketConnectPort=1\nSenderCompID=FUND\n"
    shared = "SocketConnectHost1=b\nSocketConnectPort1=2\nSocketUseSSL=Y\nProxyHost=p\n"
    first = "[SESSION]\nBeginString=FIX.4.2\nTargetCompID=ONE\n"
    own = "socketconnecthost1=c\nSocketConnectHost7=d\nLogonTag=9407=hunter\nSocketLocalHost=e\n"
    second = "[SESSION]\nBeginString=FIXT.1.1\nDefaultApplVerID=9\nTargetCompID=TWO\n"
    old = "[SESSION]\nBeginString=FIX.4.3\nTargetCompID=OLD\nSocketConnectHost1=f\n"
    clients, said = keep(defaults + shared + first + own + second + "SocketConnectPort=3\n" + old)
    assert [one["version"] for one in clients.values()] == ["fix42", "fix50sp2"]
    host, port = "SocketConnectHost=127.0.0.1\n", "SocketConnectPort=9880\n"
    first, second = first.replace("]\n", f"]\n{port}{host}"), second.replace("]\n", f"]\n{host}")
    assert edit(said) == defaults + first + second + port + old
    assert said.count("first copy it into any [SESSION]") == 4 and "hunter" not in said
    assert "FIX 4.2, 4.4 or 5.0 SP2; leave it as it is" in said and "turns TLS on" in said


def test_the_port_is_none_that_the_file_uses():
    clients, said = keep(ONE + "SocketConnectPort=9880\nSocketAcceptPort=9881")
    assert clients["broker-app"]["listen"] == "127.0.0.1:9882" and "as it was before" in said


def test_an_api_key_as_sender_is_not_copied():
    clients, said = keep(
        ONE + "TargetCompID=Coinbase\nBeginString=FIXT.1.1\nDefaultApplVerID=9\nSenderCompID=hunter"
    )
    assert clients["coinbase-app"]["target_comp_id"] == "COINBASE-APP"
    assert "hunter" not in said + Path("fixsafe.toml").read_text() + edit(said)
    assert "set-seq coinbase-app" not in said


@pytest.mark.parametrize("is_own", [False, True])
def test_a_dictionary_of_the_venues_own_is_pointed_out(is_own):
    text, field = (
        (DICTIONARIES / "FIX44.xml").read_text(),
        "<field name='ExecRefID' required='N' />",
    )
    Path("own.xml").write_text(text.replace(field, field.replace("'N'", "'Y'")) if is_own else text)
    assert ("report_tags" in keep(ONE + "DataDictionary=own.xml")[1]) == is_own


def test_two_sessions_with_the_same_comp_ids_are_traced_to_their_lines():
    Path("app.cfg").write_text(SETTINGS)
    done = run("init --from-quickfix app.cfg --keep-app")
    assert done.exit_code == 2 and not Path("fixsafe.toml").exists()
    assert "line 26: TargetCompID: the [SESSION] at line 11 has the same comp IDs" in done.stderr


def test_without_the_option_it_is_named_and_no_client_is_written():
    assert "--keep-app" in convert().output and "clients" not in Path("fixsafe.toml").read_text()


def test_the_option_needs_the_settings():
    done = run("init --keep-app")
    assert done.exit_code == 2 and "--from-quickfix" in done.stderr and not any(Path().iterdir())
