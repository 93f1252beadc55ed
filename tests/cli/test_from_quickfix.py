"""`fixsafe init --from-quickfix`."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
import quickfix
from click.testing import CliRunner

from fixsafe.cli import main
from tests.interop.acceptor import DICTIONARIES

SETTINGS = """\
# Two brokers
[DEFAULT]
ConnectionType=initiator
SenderCompID=FUND
HeartBtInt=20
ReconnectInterval=5
FileStorePath=store
StartTime=08:00:00
EndTime=17:00:00

[SESSION]
BeginString=FIX.4.4
TargetCompID=BROKER
SenderSubID=DESK1
SocketConnectHost=127.0.0.1
SocketConnectPort=9878
SocketConnectHost1=127.0.0.2
Username=me-4f1c
Password=hunter2 #1
LogonTag=9407=hunter3

[SESSION]
BeginString=FIXT.1.1
DefaultApplVerID=FIX.5.0SP2
TargetCompID=BROKER
HeartBtInt=60
SocketConnectHost=localhost
SocketConnectPort=9879
ResetOnLogon=Y
CertificationAuthoritiesFile=ca.pem
SocketKeyStorePassword=hunter4
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FIXSAFE_CONFIG", raising=False)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def convert(text=SETTINGS):
    Path("old.cfg").write_bytes(text.encode())
    return run("init --from-quickfix old.cfg")


def sessions():
    return tomllib.loads(Path("fixsafe.toml").read_text())["sessions"]


@pytest.mark.parametrize(
    "text",
    [
        SETTINGS,
        "\ufeff" + SETTINGS.replace("\n", " \r\n").replace("=", " = "),
        re.sub(r"(?m)^[\[\w]+", lambda key: key[0].lower(), SETTINGS).rstrip(),
    ],
    ids=["clean", "windows", "lower case"],
)
def test_sessions_inherit_the_defaults(text, tmp_path):
    assert convert(text).exit_code == 0
    shared = {"sender_comp_id": "FUND", "target_comp_id": "BROKER", "reconnect": 5}
    shared["schedule"] = {"zone": "UTC", "hours": "08:00:00-17:00:00", "reset": "08:00:00"}
    assert sessions() == {
        "broker": {
            **shared,
            "profile": "fix44",
            "host": "127.0.0.1",
            "port": 9878,
            "tls": False,
            "heartbeat": 20,
            "header_tags": {"50": "DESK1"},
            "backup_hosts": [{"host": "127.0.0.2", "port": 9878}],
            "username": "env:FIX_BROKER_USERNAME",
            "password": "env:FIX_BROKER_PASSWORD",
        },
        "broker_2": {
            **shared,
            "profile": "fix50sp2",
            "host": "localhost",
            "port": 9879,
            "tls": True,
            "heartbeat": 60,
            "reset_on_logon": True,
            "ca_file": str(tmp_path / "ca.pem"),
        },
    }


@pytest.mark.parametrize(
    ("lines", "schedule"),
    [
        ("NonStopSession=Y", None),
        ("UseLocalTime=Y", ("Asia/Tokyo", "08:00:00-17:00:00", "08:00:00")),
        ("LogonTime=08:05:00", ("UTC", "08:05:00-17:00:00", "08:00:00")),
        ("StartTime=07:00:00 US/Eastern", ("US/Eastern", "07:00:00-17:00:00", "07:00:00")),
        ("Weekdays=Mo,Tu", ("UTC", "Mo,Tu 08:00:00-17:00:00", "Mo,Tu 08:00:00")),
        (
            "StartDay=Sunday\nEndDay=fr\nTimeZone=Europe/London",
            ("Europe/London", "Sunday 08:00:00-fr 17:00:00", "Sunday 08:00:00"),
        ),
    ],
)
def test_the_schedule_is_carried_over(lines, schedule, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    done = convert(SETTINGS + lines)
    assert done.exit_code == 0 and not re.search("Not carried over: .*(Time|Day)", done.output)
    table = sessions()["broker_2"].get("schedule")
    assert (table and tuple(table.values())) == schedule


def test_it_says_what_is_left_out_and_repeats_no_secret():
    said = convert().output
    left_out = " ".join(re.findall(r"Not carried over: (.*?) \(", said))
    expected = {"LogonTag", "SocketKeyStorePassword"}
    assert set(re.findall(r"\w+", left_out)) == expected
    assert "FIX_BROKER_PASSWORD" in said and "TLS is off" in said
    assert not re.search("hunter|me-4f1c", said + Path("fixsafe.toml").read_text())


def test_the_numbers_of_a_real_file_store_can_be_kept():
    factory = quickfix.FileStoreFactory("store")
    session_id = quickfix.SessionID("FIX.4.4", "FUND", "BROKER")
    store = factory.create(quickfix.UtcTimeStamp.now(), session_id)
    store.setNextSenderMsgSeqNum(977)
    store.setNextTargetMsgSeqNum(1042)
    factory.destroy(store)
    [advised] = re.findall("fixsafe (session set-seq .*)", convert().output)
    stored = json.loads(run(f"{advised} --json").stdout)
    assert (stored["name"], stored["next_out"], stored["next_in"]) == ("broker", 977, 1042)


def test_numbers_that_cannot_be_read_are_not_guessed():
    Path("store").mkdir()
    Path("store/FIX.4.4-FUND-BROKER.seqnums").touch()
    said = convert().output
    assert "--next-out OUT --next-in IN" in said and "could not be read" in said


@pytest.mark.parametrize("exists", [True, False])
def test_a_dictionary_is_kept_if_it_is_there(exists, tmp_path):
    if exists:
        shutil.copy(DICTIONARIES / "FIX44.xml", "own.xml")
    said = convert(SETTINGS.replace("SenderSubID=DESK1", "DataDictionary=own.xml")).output
    assert sessions()["broker"].get("dictionary") == (str(tmp_path / "own.xml") if exists else None)
    assert ("Not carried over: DataDictionary" in said) != exists


@pytest.mark.parametrize("line", ["ConnectionType=acceptor", "DefaultApplVerID=7"])
def test_a_session_that_fixsafe_cannot_run_is_named(line):
    assert "Not carried over: the session at line 22" in convert(SETTINGS + line).output
    assert list(sessions()) == ["broker"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("HeartBtInt=20", "HeartBtInt=20 # s", "line 5: HeartBtInt: give a whole number"),
        ("=FUND", "=FUND ; ours", "line 4: SenderCompID: write the value alone"),
        ("=FUND", "=${SENDER}", "line 4: SenderCompID: write the value alone"),
        ("=Y", "=yes", "line 29: ResetOnLogon: write Y or N"),
        ("Password=hunter2", "Password hunter2", "line 19 is not"),
        ("SocketConnectPort=9878", "", "line 11: this [SESSION] has no SocketConnectPort"),
        ("=localhost", "=localhost:9879", "host: give a host name or address alone"),
        ("initiator", "acceptor", "nothing can be converted"),
        ("[SESSION]", "", "no [SESSION]"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(old, new, words):
    done = convert(SETTINGS.replace(old, new))
    assert done.exit_code == 2 and words in done.stderr and "hunter" not in done.output
    assert not Path("fixsafe.toml").exists()


def test_a_configuration_is_never_overwritten():
    Path("fixsafe.toml").write_text("mine")
    assert (convert().exit_code, Path("fixsafe.toml").read_text()) == (2, "mine")
