"""`fixsafe init --from-quickfix`."""

import json
import re
import shutil
import tomllib
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import quickfix
import tzlocal.unix
from click.testing import CliRunner

from fixsafe.cli import main
from fixsafe.config.loading import load_config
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
SocketConnectPort1=9877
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
ONE = """\
[DEFAULT]
StartTime=08:00:00
EndTime=17:00:00
FileStorePath=store
[SESSION]
BeginString=FIX.4.4
SenderCompID=FUND
TargetCompID=BROKER
SocketConnectHost=127.0.0.1
SocketConnectPort=9878
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FIXSAFE_CONFIG", raising=False)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def convert(text=SETTINGS, encoding="utf-8"):
    Path("old.cfg").write_bytes(text.encode(encoding))
    return run("init --from-quickfix old.cfg")


def sessions():
    return tomllib.loads(Path("fixsafe.toml").read_text())["sessions"]


def converted(lines):
    """The one session's table, and what was said."""
    done = convert(ONE + lines)
    assert done.exit_code == 0, done.output
    [table] = sessions().values()
    return table, done.output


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
            "backup_hosts": [{"host": "127.0.0.2", "port": 9877}],
            "logon_tags": [[9407, "env:FIX_BROKER_LOGONTAG"]],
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
    ("encoding", "line_end"), [("cp1252", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_comment_may_be_in_any_encoding(encoding, line_end):
    assert convert(f"# Zürich\n{ONE}".replace("\n", line_end), encoding).exit_code == 0
    assert sessions()["broker"]["port"] == 9878


def test_a_value_that_cannot_be_decoded_is_refused():
    assert "line 11: Account: write" in convert(ONE + "Account=Zürich", "cp1252").stderr


@pytest.mark.parametrize(
    ("lines", "sender", "words"),
    [
        ("[keys]\nSenderCompID=hunter", "FUND", "the section at line 11"),
        ("[ my keys ] # ours\nhunter=1", "FUND", "the section at line 11"),
        ("Password hunter\n-----\nhunterAA==", "FUND", "line 11, 12, 13 (no Key=Value"),
        ("[DEFAULT]\nHeartBtInt=5", "FUND", "second [DEFAULT], at line 11"),
        ("SenderCompID=${WHO}-$(WHO)", "ME-ME", "SenderCompID was filled in"),
        ("sendercompid=LATER", "LATER", "mind the case: sendercompid"),
    ],
)
def test_what_the_engines_read_differently_is_named(lines, sender, words, monkeypatch):
    monkeypatch.setenv("WHO", "ME")
    table, said = converted(lines)
    assert table["sender_comp_id"] == sender and words in said and "hunter" not in said


@pytest.mark.parametrize(
    ("lines", "schedule", "words"),
    [
        ("NonStopSession=Y", None, "StartTime, EndTime (the other settings"),
        ("LogonTime=08:05:00", ("08:05:00-17:00:00", "08:00:00"), "or Go: LogonTime"),
        ("StartTime=7:30\nEndTime=16:00:05.000", ("07:30:00-16:00:05", "07:30:00"), ""),
        ("Weekdays=M, tues", ("Mon,Tue 08:00:00-17:00:00", "Mon,Tue 08:00:00"), "C++: Weekdays"),
        ("StartDay=Sunday\nEndDay=fr", ("Sun 08:00:00-Fri 17:00:00", "Sun 08:00:00"), ""),
        (
            "StartDay=su\nEndDay=sa\nLogonDay=mo\nLogoutDay=fr\nLogoutTime=16:00:00",
            ("Mon 08:00:00-Fri 16:00:00", "Sun 08:00:00"),
            "",
        ),
        ("StartDay=Sun\nEndDay=Sun", ("Sun 08:00:00-Sun 08:00:00", "Sun 08:00:00"), "whole week"),
        ("EndTime=08:00:00", ("08:00:00-08:00:00", "08:00:00"), "C++ resets at midnight"),
        ("ResetOnLogout=Y", ("08:00:00-17:00:00", "08:00:00", True), "a Logout resets nothing"),
        ("NonStopSession=Y\nResetSeqTime=22:00:00", ("22:00:00", True), "logs out and on"),
        ("ResetSeqTime=12:00:00", ("08:00:00-17:00:00", ["08:00:00", "12:00:00"], True), ""),
        ("StartTime=08:00:00 EDT", ("08:00:00-17:00:00", "08:00:00"), "StartTime is in UTC"),
    ],
)
def test_the_schedule_is_carried_over(lines, schedule, words):
    table, said = converted(lines)
    found = table.get("schedule")
    assert (found and tuple(found.values())) == (schedule and ("UTC", *schedule))
    assert words in said


@pytest.mark.parametrize(
    ("lines", "zone"),
    [
        ("TimeZone=Europe/London", "Europe/London"),
        ("TimeZone=Eastern Standard Time", "America/New_York"),
        ("TimeZone=GMT Standard Time", "Europe/London"),
        ("TimeZone=GMT", "UTC"),
        ("TimeZone=GMT+8", "Etc/GMT-8"),
        ("TimeZone=GMT+10", "Etc/GMT-10"),
        ("TimeZone=GMT-05:00", "Etc/GMT+5"),
        ("TimeZone=GMT-0300", "Etc/GMT+3"),
        ("TimeZone=CST", "America/Chicago"),
        ("TimeZone=EST", "America/Panama"),  # no summer time, in Java and Go alike
        ("TimeZone=EST5EDT", "America/New_York"),
        ("TimeZone=Singapore", "Asia/Singapore"),
        ("TimeZone=Local", "Asia/Tokyo"),
        ("UseLocalTime=Y", "Asia/Tokyo"),
        ("StartTime=08:00:00 US/Eastern\nEndTime=17:00:00 US/Eastern", "US/Eastern"),
    ],
)
def test_each_engines_zones_are_known(lines, zone, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    monkeypatch.setattr(tzlocal.unix, "_cache_tz_name", None)
    table, said = converted(lines)
    assert table["schedule"] == {"zone": zone, "hours": "08:00:00-17:00:00", "reset": "08:00:00"}
    assert zone in lines + said or "GMT" in lines


@pytest.mark.parametrize(
    ("lines", "hours"),
    [
        ("EndTime=06:00:00", "08:00:00-15:00:00"),
        ("EndTime=06:00:00\nTimeZone=Asia/Singapore", "08:00:00-07:00:00"),
        ("EndTime=21:00:00 UTC\nStartDay=Mon\nEndDay=Sat", "Mon 08:00:00-Sun 06:00:00"),
    ],
)
def test_each_end_is_read_in_its_own_zone(lines, hours):
    table, said = converted(f"StartTime=08:00:00 Asia/Tokyo\n{lines}")
    assert (table["schedule"]["zone"], table["schedule"]["hours"]) == ("Asia/Tokyo", hours)
    assert "until the clocks change" in said


def test_an_end_without_a_zone_closes_at_that_time_in_utc():
    converted("StartTime=08:00:00 America/New_York\nEndTime=21:00:00")
    close = datetime.now(UTC).replace(hour=21, minute=0, second=0, microsecond=0).timestamp()
    schedule = load_config("fixsafe.toml").sessions["broker"].schedule
    assert schedule.hours[0].zone == ZoneInfo("America/New_York")
    assert schedule.phase(close - 1).is_open and not schedule.phase(close).is_open


@pytest.mark.parametrize(
    ("lines", "key", "value", "words"),
    [
        ("MaxMessagesInResendRequest=2500", "resend_batch", 2500, ""),
        ("ResendRequestChunkSize=100", "resend_batch", 100, ""),
        ("ResendRequestChunkSize=0", "resend_batch", None, ""),
        ("CheckLatency=N\nMaxLatency=5", "clock_margin", 86_400, "widest clock_margin"),
        ("CheckLatency=Y\nMaxLatency=5", "clock_margin", 5, ""),
        ("MaxLatency=999999", "clock_margin", 86_400, "MaxLatency became one day"),
        ("ReconnectInterval=3x5;2x15;60", "reconnect", 5, "only the first pause"),
        ("ReconnectInterval=500ms", "reconnect", 0.5, ""),
        ("ReconnectInterval=0", "reconnect", None, "became the default"),
        ("LogonTimeout=1m30s", "logon_timeout", 90, ""),
        ("SenderSubID=DESK", "header_tags", {"50": "DESK"}, "not read by QuickFIX C++"),
        ("SocketConnectHost1=127.0.0.2", "backup_hosts", None, "needs a host and a port"),
        (
            "LogonTag=553=a\nLogonTag1=554=b\nPassword=b",
            "password",
            None,
            "tag 554, from LogonTag1",
        ),
        ("SSLProtocol=+TLSv1_2", "tls", True, "TLS is on, as SSLProtocol"),
        ("SocketUseSSL=Y", "tls", True, "TLS is on"),
        ("SocketUseSSL=N\nSocketCertificateFile=a.pem", "tls", True, "on, as QuickFIX/Go"),
        ("SSLCertificate=a.pfx", "tls", True, "on, as QuickFIX/n"),
        ("SSLCertificate=a.pfx\nSSLEnable=N", "tls", False, "TLS is off"),
        ("SocketKeyStore=a.jks", "tls", False, "TLS is off"),
        ("TargetCompID=SPOT", "profile", "fix44", "--profile binance-spot"),
        ("TargetCompID=Coinbase", "profile", "fix44", "which speaks FIXT.1.1"),
    ],
)
def test_a_key_keeps_its_meaning(lines, key, value, words):
    table, said = converted(lines)
    assert table.get(key) == value and words in said and "no such setting" not in said


def test_a_resend_batch_reaches_the_session():
    converted("MaxMessagesInResendRequest=2500")
    assert load_config("fixsafe.toml").sessions["broker"].profile.resend_batch == 2500


@pytest.mark.parametrize(
    ("lines", "profile"),
    [
        (
            "TargetCompID=Coinbase\nBeginString=FIXT.1.1\nDefaultApplVerID=9\nSenderCompID=hunter",
            "coinbase-exchange",
        ),
        ("TargetCompID=KRAKEN-TRD", "kraken-spot"),
        ("TargetCompID=KRAKEN-DRV-TRD", "kraken-derivatives"),
        ("TargetCompID=SPOT\nSocketConnectHost=fix-oe.binance.com", "binance-spot"),
        ("TargetCompID=GEMINI", "gemini"),
    ],
)
def test_a_known_venue_gets_its_profile(lines, profile, monkeypatch):
    """Nothing connects: `check` only makes the Logon's signer."""
    table, said = converted(lines)
    assert (table["profile"], table["tls"]) == (profile, "binance.com" in lines)
    assert "hunter" not in said + str(table)
    assert ("reset" in table["schedule"]) != profile.startswith("kraken")
    for variable in re.findall(r"variable (\w+)", said):
        monkeypatch.setenv(variable, b64encode(bytes(32)).decode())
    if "Add cancel_on_disconnect" in said:
        with Path("fixsafe.toml").open("a") as file:
            file.write("cancel_on_disconnect = false\n")
    assert "is valid" in run("check").output


def test_it_says_what_is_left_out_and_repeats_no_secret():
    said = convert().output
    left_out = " ".join(re.findall(r"Not carried over: (.*?) \(", said))
    assert left_out == "FileStorePath SocketKeyStorePassword"
    assert "FIX_BROKER_PASSWORD" in said and "TLS is off" in said
    assert not re.search("hunter|me-4f1c", said + Path("fixsafe.toml").read_text())


def test_the_numbers_of_a_real_file_store_can_be_kept():
    factory = quickfix.FileStoreFactory("store")
    session_id = quickfix.SessionID("FIX.4.4", "FUND", "BROKER")
    store = factory.create(quickfix.UtcTimeStamp.now(), session_id)
    store.setNextSenderMsgSeqNum(977)
    store.setNextTargetMsgSeqNum(1042)
    factory.destroy(store)
    [command] = re.findall("fixsafe (session set-seq .*)", convert().output)
    stored = json.loads(run(f"{command} --json").stdout)
    assert (stored["name"], stored["next_out"], stored["next_in"]) == ("broker", 977, 1042)


def pair(stem, sender, target):
    return {f"{stem}.senderseqnums": sender, f"{stem}.targetseqnums": target}


def advised(files, lines=""):
    Path("store").mkdir()
    for name, content in files.items():
        Path(f"store/FIX.4.4-{name}").write_bytes(content)
    return converted(lines)[1]


@pytest.mark.parametrize(
    ("lines", "files"),
    [
        ("", pair("FUND-BROKER", b"\x00\x03977", b"\x00\x041042")),
        ("", pair("FUND-BROKER", b"\x00\x0397755", b"\x00\x041042")),
        ("SenderSubID=A:B", pair("FUND_A_B-BROKER", b"\x00\x03977", b"\x00\x041042")),
        ("", {"FUND-BROKER.seqnums": b"\x00\x08977:10429"}),
        ("SessionQualifier=Q", pair("FUND-BROKER-Q", b"%019d" % 977, b"%019d" % 1042)),
        (
            "TargetSubID=S\nTargetLocationID=L",
            {
                "FUND-BROKER_S_L.seqnums": b"%020d : %020d  " % (977, 1042),
                "FUND-BROKER.seqnums": b"5 : 6",
            },
        ),
        ("SenderSubID=S", {"FUND-BROKER.seqnums": b"0000000977 : 0000001042"}),
    ],
    ids=["J", "J, lowered", "J, odd name", "J, cached", "Go", "n", "C++"],
)
def test_each_engines_store_is_read(lines, files):
    assert "--next-out 977 --next-in 1042\n" in advised(files, lines)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "has none; if it has never run"),
        ({"FUND-BROKER.seqnums": b""}, "could not be read"),
        ({"FUND-BROKER.senderseqnums": b"7"}, "could not be read"),
        (pair("FUND-BROKER", b"\x00\x0397", b"\x00\x011"), "could not be read"),
        (pair("FUND-BROKER", b"7", b"8") | {"FUND-BROKER.seqnums": b"5 : 6"}, "disagree"),
    ],
)
def test_numbers_in_doubt_are_not_guessed(files, words):
    said = advised(files)
    assert "--next-out OUT --next-in IN" in said and words in said


@pytest.mark.parametrize("exists", [True, False])
def test_a_dictionary_is_kept_if_it_is_there(exists, tmp_path):
    if exists:
        shutil.copy(DICTIONARIES / "FIX44.xml", "own.xml")
    said = convert(SETTINGS.replace("SenderSubID=DESK1", "DataDictionary=own.xml")).output
    assert sessions()["broker"].get("dictionary") == (str(tmp_path / "own.xml") if exists else None)
    assert ("Not carried over: DataDictionary" in said) != exists


def test_a_dictionary_that_the_engine_did_not_use_is_left_out():
    table, said = converted(f"UseDataDictionary=N\nDataDictionary={DICTIONARIES / 'FIX44.xml'}")
    assert "dictionary" not in table and "Not carried over: DataDictionary" in said


@pytest.mark.parametrize("line", ["ConnectionType=acceptor", "DefaultApplVerID=7"])
def test_a_session_that_fixsafe_cannot_run_is_named(line):
    assert "Not carried over: the session at line 23" in convert(SETTINGS + line).output
    assert list(sessions()) == ["broker"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("HeartBtInt=20", "HeartBtInt=0", "line 5: HeartBtInt: give a whole number"),
        ("=FUND", "=FUND ; ours", "line 4: SenderCompID: write the value alone"),
        ("=FUND", "=${NOT_SET}", "line 4: SenderCompID: set NOT_SET in the environment"),
        ("=Y", "=yes", "line 30: ResetOnLogon: write Y or N"),
        ("=9407=hunter3", "=hunter3", "line 21: LogonTag: write a tag and its value"),
        ("Interval=5", "Interval=soon", "line 6: ReconnectInterval: give a number of seconds"),
        ("=17:00:00", "=17.00", "line 9: EndTime: write a time"),
        ("# Two brokers", "[DEFAULT]\nWeekdays=Mon-Fri", "line 2: Weekdays: name a day"),
        ("# Two brokers", "[DEFAULT]\nTimeZone=Mars", "line 2: TimeZone: this zone is not known"),
        ("# Two brokers", "[DEFAULT]\nTimeZone=GMT-3:30", "line 2: TimeZone: name the place"),
        ("# Two brokers", "[SESSION]\n" * 499, "at most 500 sessions"),
        ("SocketConnectPort=9878", "", "line 11: this [SESSION] has no SocketConnectPort"),
        (
            "=localhost",
            "=localhost:9879",
            "line 28: SocketConnectHost: give a host name or address",
        ),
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


@pytest.mark.parametrize("key", ["SSLServerName", "SocketServerName", "SNIHostName"])
def test_the_name_in_the_certificate_is_kept_with_tls(key):
    assert converted(f"SSLEnable=Y\n{key}=fix.example\n")[0]["tls_server_name"] == "fix.example"
    Path("fixsafe.toml").unlink()
    table, said = converted(f"{key}=fix.example\n")
    assert "tls_server_name" not in table
    assert f"Not carried over: {key} (TLS is off)" in " ".join(said.split())


def test_the_encoding_is_kept():
    assert converted("Encoding=windows-1251\n")[0]["encoding"] == "windows-1251"
    assert run("check").exit_code == 0


@pytest.mark.parametrize(
    "offset", ["+05:30", "+0545", "+03:30", "+04:30", "+06:30", "+08:45", "+09:30", "-09:30"]
)
def test_an_offset_with_minutes_holds_all_year(offset):
    table, said = converted(f"TimeZone=GMT{offset}")
    zone = ZoneInfo(table["schedule"]["zone"])
    offsets = {f"{datetime(2030, month, 1, tzinfo=zone):%z}" for month in range(1, 13)}
    assert offsets == {offset.replace(":", "")} and zone.key in said


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (
            ONE[ONE.index("[SESSION]") :] + "SessionQualifier=md",
            "at line 11: line 13: SenderCompID: the [SESSION] at line 5 logs on to the same venue",
        ),
        ("SocketConnectHost1=a:1\nSocketConnectPort1=1", "line 11: SocketConnectHost1: give a"),
        ("Encoding=utf-16", "at line 5: line 11: Encoding: give one that extends ASCII"),
        ("SSLEnable=Y\nSNIHostName=a:1", "line 12: SNIHostName: give a host name alone"),
        ("SSLEnable=Y\nSocketCAFile=a\tb", "line 12: SocketCAFile: remove the unprintable"),
        ("SenderSubID=A\tB", "line 11: SenderSubID: remove the unprintable"),
        ("TargetCompID=A\tB", "line 11: TargetCompID: remove the unprintable"),
        ("Account=" + "A" * 5000, "line 11: Account: give 1 to"),
        ("Account=A\x7fB", "line 11: Account: write the value alone"),
        ("EndTime=24:30:00", "line 11: EndTime: cannot read"),
        ("ResetSeqTime=24:30:00", "line 11: ResetSeqTime"),
    ],
    ids=lambda text: text[:20],
)
def test_what_the_configurations_check_refuses_is_traced_to_its_line(lines, words):
    done = convert(ONE + lines)
    assert done.exit_code == 2 and words in done.stderr and "old.cfg: " in done.stderr
    assert not re.search(r"toml|sessions\.", done.stderr) and not Path("fixsafe.toml").exists()


def test_a_signed_logon_says_where_the_password_goes():
    _, said = converted(
        "TargetCompID=Coinbase\nBeginString=FIXT.1.1\nDefaultApplVerID=9\n"
        "Username=hunter1\nPassword=hunter2"
    )
    assert "calls Password, in the environment variable FIX_COINBASE_PASSPHRASE" in said
    assert "Username, Password (the Logon is made from the variables above)" in said
    assert "hunter" not in said
