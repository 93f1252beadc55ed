import json
import re
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import fixsafe
from tests.api.stack import RESTING
from tests.installed import eventually, free_port


def test_what_init_writes_and_suggests_works(site):
    site.config.unlink()
    advice = site.run("init").stdout
    written = site.config.read_text()
    assert site.run("check").returncode == 0
    assert not (site.folder / "data").exists()
    moved = written.replace("9878", str(site.venue_port)).replace("8471", str(site.api_port))
    site.config.write_text(moved)
    assert site.run("init").returncode == 2
    assert site.config.read_text() == moved
    site.start_sim()
    site.start()
    placed = site.run(*advice.splitlines()[-1].split()[1:])
    assert placed.returncode == 0
    assert [order["state"] for order in site.book()] == ["filled"]


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_wrong_configuration_names_the_key(site, command):
    site.configure(hartbeat=5)
    result = site.run(command, site.config)
    assert result.returncode == 2 and "sessions.broker.hartbeat" in result.stderr
    site.configure(password="env:FIXSAFE_UNSET")
    result = site.run(command)
    assert result.returncode == 2 and "sessions.broker.password" in result.stderr
    assert "fixsafe init" in site.run(command, "--config", "missing.toml").stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_logs_out_though_clients_are_waiting(site, number):
    site.start_sim()
    site.start(ready=True)
    site.client().place("k", **RESTING)
    site.client().wait("k", "ack")
    with (
        socket.create_connection(("127.0.0.1", site.api_port)) as waiter,
        socket.create_connection(("127.0.0.1", site.api_port)) as idler,
        site.http().stream("GET", "/v1/events"),
    ):
        head = f"HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {site.token}\r\n"
        waiter.sendall(f"GET /v1/orders/k?wait=done&timeout=3600 {head}\r\n".encode())
        idler.sendall(f"PUT /v1/orders/half {head}Content-Length: 99\r\n\r\n{{".encode())
        site.client().sessions()
        assert site.stop(number) == 0
        assert b" 503 " in waiter.recv(100)
    assert "|35=5|" in site.run("log").stdout
    for line in site.log().splitlines():
        assert re.match(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z (INFO|WARNING) ", line), line
    assert site.token not in site.log()


def test_a_second_gateway_is_refused_and_disturbs_nothing(site):
    site.start_sim()
    site.start(ready=True)
    token, other = site.token, site.folder / "other.toml"
    same_port = site.run("run")
    other.write_text(site.config.read_text().replace(f":{site.api_port}", f":{free_port()}"))
    same_data = site.run("run", other)
    assert (same_port.returncode, same_data.returncode) == (1, 1)
    assert "in use" in same_port.stderr and str(site.folder / "data") in same_data.stderr
    assert site.run("log").stdout.count("|35=A|") == 2
    assert site.token == token


def test_a_failed_commit_exits_with_1_and_keeps_what_was_acknowledged(site):
    site.start()
    limit = max(path.stat().st_blocks * 512 for path in (site.folder / "data").rglob("*"))
    resource.prlimit(site.gateway.pid, resource.RLIMIT_FSIZE, (limit + 200_000,) * 2)
    client, acknowledged = site.client(retry_for=0), []
    with pytest.raises(fixsafe.Unavailable):
        for number in range(5000):
            acknowledged.append(client.place(f"k{number}", **RESTING).key)
    assert site.gateway.wait(30) == 1
    assert "ERROR   the gateway stopped" in site.log() and "Traceback" not in site.log()
    listed = json.loads(site.run("order", "list", "--json").stdout)["orders"]
    assert [order["key"] for order in listed] == acknowledged != []


def test_a_wait_survives_kill_9(site):
    site.start_sim()
    site.start()
    client = site.client()
    client.place("k", **RESTING)
    eventually(site.book)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait, "k", timeout=60)
        site.restart()
        client.cancel("k")
        assert waiting.result().status == "canceled"


def test_sessions_are_mended_with_the_gateway_up_or_down(site):
    def session(*arguments):
        return json.loads(site.run("session", *arguments, "--json").stdout)

    site.start()
    assert session("set-seq", "broker", "--next-in", 7)["next_in"] == 7
    assert "broker" in site.run("session", "list").stdout
    site.kill()
    assert session("set-seq", "broker", "--next-out", 9)["next_out"] == 9
    [stored] = session("list")["sessions"]
    assert (stored["next_in"], stored["next_out"]) == (7, 9)
    assert session("reset", "broker")["next_in"] == 1
    assert site.run("session", "set-seq", "broker", "--next-in", 0).returncode == 2
    assert site.run("session", "reset", "missing").returncode == 1
