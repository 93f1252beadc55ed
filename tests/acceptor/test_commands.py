"""The commands that read or change a store, with a FIX client in it.

The client has the CompIDs of the session behind it, as when only its host and port were changed.
"""

import gzip
import json
import re

import pytest
import trustme

from fixsafe.replay.client_lines import ClientLines
from fixsafe.wire.message import split
from tests.acceptor.rig import ORDER, add_client, shown
from tests.replay.logs import fixsafe, kinds, replay
from tests.rig import write_config

SAME_IDS = {"sender_comp_id": "CLIENT", "target_comp_id": "VENUE"}
FILL = "55=AAPL|54=1|150=F|31=10"


def run(rig, line, status=0):
    """One process cannot open a store twice."""
    rig.store.close()
    done = fixsafe(*line.split(), "--config", rig.config.path)
    assert done.exit_code == status, done.output
    return done.output if status else done.stdout


def with_client(rig, key):
    found = [one for one in rig.store.reader.messages(key=key) if one.session == "oms"]
    near = [one for some in rig.store.reader.messages_near_changes(key) for one in some]
    assert found == [one for one in near if one.session == "oms"]
    return shown([split(one.data) for one in found], 35, 11, 150)


@pytest.fixture(params=["fix44"])
def day(make_rig, request):
    """All that would be a doubled order at a venue, and none is."""
    rig = make_rig({"version": request.param}, **SAME_IDS)
    oms, first_sent = rig.oms, rig.oms.time()
    oms.order()
    ours = rig.sent("D")[-1].get(11)
    rig.wait(2)
    oms.order(header="97=Y|"), oms.order(), oms.ask()
    rig.report(ours, "150=0|39=0|14=0|37=V-A")
    oms.replace()
    rig.report(ours := rig.sent("G")[-1].get(11), "150=5|39=0|14=0|37=V-A|38=100|44=11")
    rig.report(ours, f"{FILL}|39=1|32=40|14=40|37=V-A|17=E1")
    rig.wait(1)
    other = rig.acknowledged("B", ORDER.replace("38=100", "38=7"))
    oms.cancel(orig="B")
    rig.report(rig.sent("F")[-1].get(11), f"150=4|39=4|14=0|37=V-B|41={other}")
    oms.cancel("late", orig="B")
    oms.drop()
    rig.wait(40)
    rig.report(ours, f"{FILL}|39=2|32=60|14=100|37=V-A|17=E2")
    assert "97=Y" in shown(oms.log_on(reset=True), 97)
    oms.order("stale", header=f"43=Y|122={first_sent}|")
    oms.says("35=2|7=1|16=0")
    oms.confirm_reading()
    rig.wait(10)
    rig.says("35=0"), oms.says("35=0"), rig.says("35=0")
    assert [rig.status(key) for key in ("oms:A", "oms:B")] == ["filled", "canceled"]
    return rig


def test_numbers_that_are_set_while_it_is_down_are_used(rig, oms):
    assert re.search(r"oms +disconnected +2 +2 .*client of broker", run(rig, "session list"))
    run(rig, "session set-seq oms --next-in 50 --next-out 70")
    listed = json.loads(run(rig, "session list --json"))
    assert [one["name"] for one in listed["sessions"]] == ["broker"]
    assert [(one["name"], one["next_in"]) for one in listed["clients"]] == [("oms", 50)]
    rig.restart()
    oms.next_out = 50
    assert shown(oms.log_on(), 35, 34) == ["35=A|34=70"]
    run(rig, "session reset oms")
    rig.restart()
    oms.next_out = 1
    assert shown(oms.log_on(), 35, 34) == ["35=A|34=1"]
    assert "use one of broker, oms" in run(rig, "session reset nobody", 1)
    for line in ("halt --session oms", "order list --session oms"):
        assert "oms is a FIX client of broker" in run(rig, line, 2)


def test_numbers_can_be_set_before_the_first_start_but_not_under_another_name(rig, oms):
    rig.store.close()
    rig.folder /= "new"
    rig.configure()
    run(rig, "session set-seq oms --next-in 50 --next-out 70")
    rig.client = {"name": "renamed"}
    rig.configure()
    assert "as clients.oms" in run(rig, "session reset renamed", 2)
    rig.client = {}
    rig.configure()
    rig.restart()
    oms.next_out = 50
    assert shown(oms.log_on(), 35, 34) == ["35=A|34=70"]


def test_an_orders_messages_include_those_with_its_client(day):
    assert with_client(day, "oms:A")[:12] == [
        *("35=D|11=A", "35=8|11=A|150=A", "35=D|11=A", "35=8|11=A|150=I"),
        *("35=D|11=A", "35=8|11=A|150=8", "35=H|11=A", "35=8|11=A|150=I"),
        *("35=8|11=A|150=0", "35=G|11=R", "35=8|11=R|150=5", "35=8|11=R|150=F"),
    ]
    assert with_client(day, "oms:B")[3:7] == [
        *("35=F|11=C", "35=8|11=C|150=4", "35=F|11=late", "35=9|11=late")
    ]
    order_id = day.store.reader.by_key("oms:B").relay.order_id
    for name in ("oms:B", order_id, "B", "C", "V-B"):
        assert [one.key for one in day.store.reader.named(name)] == ["oms:B"]
    assert not any(map(day.store.reader.named, ("1-2", "1-99", "stale")))
    story = run(day, f"order show {order_id}")
    assert f"ClOrdID C and OrderID {order_id}" in story and "35=F 11=C 41=B" in story
    assert json.loads(run(day, "order show B --json"))["client"]["order_id"] == order_id
    lines = run(day, "log --order oms:B").splitlines()
    assert [line.split()[1:3] for line in lines[:2]] == [["client:oms", "in"], ["broker", "out"]]
    assert " broker " not in run(day, "log --session oms")


def test_a_clients_id_is_not_taken_for_ours_and_may_be_any_text(rig, oms):
    oms.order(rig.working("k"))
    assert with_client(rig, "k") == []
    oms.order("Müller #1".encode().decode("latin-1"))
    [order] = rig.store.reader.named("Müller #1")
    assert len(with_client(rig, order.key)) == 2
    oms.says(f"35=3|45={oms.heard[-1].get(34)}|58=no")
    assert with_client(rig, order.key)[-1] == "35=3"


def test_an_id_that_comes_again_is_another_orders(make_rig):
    rig = make_rig({"ids_restart": True})
    rig.report(rig.acknowledged(), f"{FILL}|39=2|32=100|14=100")
    before = with_client(rig, "oms:A")
    rig.restart(after=2 * 86_400)
    rig.connect(), rig.oms.log_on()
    rig.acknowledged()
    rig.wait(1)
    rig.oms.cancel()
    assert with_client(rig, "oms:A") == before
    assert with_client(rig, "oms:A:2")[::3] == ["35=D|11=A", "35=F|11=C"]


@pytest.mark.parametrize("day", ["fix42", "fix44"], indirect=True)
def test_replay_shows_the_client_apart_and_counts_each_order_once(day, tmp_path):
    data, archive = day.config.data_dir, tmp_path / "archive"
    logs = [run(day, line).encode() for line in ("log", "log --json")]
    results = [replay(data), *(replay(stdin=log) for log in logs)]
    run(day, f"store archive {archive} --before 2040-01-01")
    results += replay(archive), replay(archive, data)
    for result in results:
        assert set(kinds(result)) == {"sequence_reset"} and result["verdict"]["level"] == "clean"
        sessions = {one["name"]: one["logons"] for one in result["sessions"]}
        assert sessions == {"CLIENT->VENUE": 1, "CLIENT->VENUE (client oms)": 2}
        assert [one["status"] for one in result["orders"]] == ["filled", "canceled"]
        assert result["other_orders"] == []
        assert [(one["cl_ord_id"], one["status"]) for one in result["client_orders"]] == [
            *(("A", "filled"), ("B", "canceled"), ("stale", "rejected"))
        ]
    for name in ("oms:A", "R"):
        both = replay(archive, data, "--order", name)
        assert [one["key"] for one in both["orders"] + both["client_orders"]] == ["oms:A"] * 2
    assert "stale" in fixsafe("replay", archive, "--session", "oms").output
    assert "stale" not in fixsafe("replay", archive).output


@pytest.mark.parametrize("day", ["fix42", "fix44"], indirect=True)
def test_the_clients_own_log_shows_no_error(day):
    """There, fixsafe is the venue, and is judged as one."""
    result = replay(stdin=b"\n".join(one.data for one in day.store.reader.messages(session="oms")))
    assert {one["severity"] for one in result["findings"]} == {"warning", "info"}
    assert "blind_resend" in kinds(result) and result["verdict"]["level"] == "clean"
    assert [one["filled_qty"] for one in result["orders"]] == ["100", "0", "0"]


def test_a_venue_that_doubles_a_clients_order_is_still_found(rig):
    rig.report(rig.acknowledged(), "150=0|39=0|14=0|37=V-again")
    rig.store.close()
    assert kinds(replay(rig.config.data_dir)) == ["duplicate_order"]


def test_a_clients_line_is_known_however_the_file_is_split():
    head = b"2030-03-05T12:00:00.000Z "
    text = b"".join(
        head + one + b" in 8=FIX\n" for one in (b"a", b"client:b", b"c " + head + b"client:d")
    )
    for size in range(1, len(text)):
        lines, chunks = ClientLines(), [text[at : at + size] for at in range(0, len(text), size)]
        assert list(lines.note(chunks)) == chunks and lines.names == {2: b"b"}


def test_reconcile_counts_only_the_venues_fills(day, tmp_path):
    (file := tmp_path / "both.log").write_text(run(day, "log"))
    assert "2 matched, no break" in run(day, f"reconcile {file}")
    file.write_text(run(day, "log --session oms"))
    assert "only FIX clients' messages" in run(day, f"reconcile {file}", 2)


def test_the_store_commands_keep_its_numbers_ids_and_reports(day, tmp_path):
    def clients():
        return json.loads(run(day, "session list --json"))["clients"]

    before, backup = clients(), tmp_path / "backup"
    assert len(run(day, "store export fills").splitlines()) == 3
    run(day, f"store archive {tmp_path / 'archive'} --before 2040-01-01")
    [file] = (tmp_path / "archive").iterdir()
    assert b"Z client:oms in 8=FIX" in gzip.decompress(file.read_bytes())
    for line in ("verify", "reindex", "verify", f"backup {backup}"):
        run(day, f"store {line}")
    assert clients() == before
    day.config.data_dir.rename(tmp_path / "lost")
    run(day, f"store restore {backup}")
    assert clients() == [before[0] | {"halted": True}]
    day.restart()
    assert shown(day.oms.log_on(), 35, 34) == [f"35=A|34={before[0]['next_out']}"]
    assert "150=F|14=100" in shown(day.oms.says("35=2|7=1|16=0"), 150, 14)
    assert shown(day.oms.order("B"), 39, 103) == ["39=4|103=6"]


@pytest.mark.parametrize(
    ("settings", "cells", "warned"),
    [
        ({}, r"off .* address \(127.0.0.1\)", ["any program"]),
        ({"password": "env:PASS", "allow": None}, "off .* password\n", []),
        (
            {"listen": "0.0.0.0:9880", "allow_clear_text": True, "password": "env:PASS"},
            "off .* password and address",
            ["its orders and its password cross the network in clear text"],
        ),
        ({"listen": "0.0.0.0:9880", "cert_file": "a.pem", "ca_file": "a.pem"}, "on .* cert", []),
    ],
)
def test_check_says_how_a_client_gets_in(tmp_path, monkeypatch, settings, cells, warned):
    monkeypatch.setenv("PASS", "s3cret")
    issued = trustme.CA().issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "a.pem")
    path = add_client(write_config(tmp_path), **settings)
    text = fixsafe("check", path).stdout
    assert re.search(rf"oms +fix44 +\S+:9880 +{cells}", text) and "s3cret" not in text
    [client] = json.loads(fixsafe("check", path, "--json").stdout)["clients"]
    for warning, words in zip(client["warnings"], warned, strict=True):
        assert words in warning and warning in text


@pytest.mark.parametrize("settings", [{"listen": "0.0.0.0:9880"}, {"password": "env:UNSET"}])
def test_check_refuses_what_a_start_would(tmp_path, settings):
    done = fixsafe("check", add_client(write_config(tmp_path), **settings))
    assert done.exit_code == 2 and f"clients.oms.{next(iter(settings))}" in done.output
