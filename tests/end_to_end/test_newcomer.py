import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.end_to_end.venues import FILLING, QUICK, RESTING
from tests.installed import PATIENCE, eventually

ROOT = Path(__file__).parents[2]


def init(site, more=""):
    """`more` joins the session's table."""
    site.config.unlink()
    assert site.run("init").returncode == 0
    written = site.config.read_text().replace(":8471", f":{site.api_port}")
    site.config.write_text(written.replace("= 9878", f"= {site.venue_port}\n{more}"))


def fill_a_control(client):
    client.place("control", **FILLING)
    assert client.wait("control", timeout=PATIENCE).status == "filled"


def test_from_init_to_an_orders_story(site):
    init(site)
    site.start_sim()
    site.start()
    options = [word for name, value in FILLING.items() for word in (f"--{name}", value)]
    assert site.run("order", "new", "first", *options, "--wait", "done").returncode == 0
    site.kill()
    [booked] = site.book()
    shown = site.run("order", "show", "first").stdout
    assert "filled" in shown and booked["order_id"] in shown and booked["chain"][0] in shown


@pytest.mark.parametrize(
    ("has_filled", "options", "status"),
    [(True, (), "open"), (False, (), "in_doubt"), (True, ("--lookup", "open"), "in_doubt")],
)
def test_a_lost_order_ends_as_check_says(site, has_filled, options, status):
    init(site, "reconnect = 0.05\nrecovery.settle = 0.2")
    [said] = json.loads(site.run("check", "--json").stdout)["sessions"]
    assert "earlier filled order" in said["settled_by_itself"][-1]
    assert "none has filled before it or the control fails" in said["doubts_for_a_person"][0]
    site.start_sim("--fault", "never-arrived", "--nth", 1 + has_filled, *options)
    site.start()
    client = site.client()
    if has_filled:
        fill_a_control(client)
    client.place("lost", **RESTING)
    eventually(
        lambda: client.get("lost").order_id or client.get("lost").reason_code == "no_evidence"
    )
    assert client.get("lost").status == status
    assert len(site.book()) == has_filled + (status == "open")
    traffic = site.run("log", "--order", "lost").stdout
    assert ("|97=Y|" in traffic) == (status == "open")
    if has_filled:
        assert re.search(rf"\|35=H\|.*\|11={client.get('control').cl_ord_id}\|", traffic)


@pytest.mark.parametrize(
    ("profile", "begin_string"),
    [("fix42", "FIX.4.2"), ("fix44", "FIX.4.4"), ("fix50sp2", "FIXT.1.1")],
)
def test_each_version_recovers_replaces_cancels_and_fills(site, profile, begin_string):
    site.configure(profile=profile, recovery=QUICK)
    site.start_sim("--strict", "--fault", "never-arrived", "--nth", 2)
    site.start()
    client = site.client()
    fill_a_control(client)
    client.place("rests", **RESTING)
    assert client.wait("rests", "ack", PATIENCE).status == "open"
    client.replace("rests", key="more", qty="150")
    assert client.wait("rests", "ack", PATIENCE).qty == 150
    client.cancel("rests")
    assert client.wait("rests", timeout=PATIENCE).status == "canceled"
    client.place("fills", **FILLING)
    assert client.wait("fills", timeout=PATIENCE).filled_qty == 100
    assert [order["state"] for order in site.book()] == ["filled", "canceled", "filled"]
    traffic = site.run("log").stdout
    assert f"8={begin_string}|" in traffic and "|97=Y|" in traffic and "|35=3|" not in traffic


@pytest.mark.parametrize(
    "fault", ["never-arrived", "reply-lost", "late:1", "late-drop:0.5", "silent", "no-reply"]
)
def test_each_fault_ends_with_one_order(site, fault):
    late = fault.startswith("late")  # a venue must act within `settle`
    site.configure(heartbeat=1, recovery=QUICK | ({"settle": 5} if late else {}))
    site.start_sim("--fault", fault, "--nth", 2)
    site.start()
    client = site.client()
    fill_a_control(client)
    client.place("k", **RESTING)
    order = client.wait("k", "ack", PATIENCE)
    eventually(lambda: "in doubt" in site.log())
    assert site.stop() == 0
    [_, booked] = site.book()
    assert (order.status, order.order_id) == (booked["state"], booked["order_id"])
    assert order.chain[0].attempts == (2 if fault in ("never-arrived", "silent") else 1)


@pytest.mark.timeout(300)
def test_the_wheel_works_in_a_fresh_environment(tmp_path):
    source, home, wheels = tmp_path / "source", tmp_path / "home", tmp_path / "wheels"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    )
    home.mkdir()
    env = {k: v for k, v in os.environ.items() if not k.startswith(("FIXSAFE_", "PYTHON"))}

    def run(*command):
        done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pip, programs = (sys.executable, "-m", "pip"), tmp_path / "venv" / "bin"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, source)
    shutil.rmtree(source)
    venv.create(programs.parent, symlinks=True)
    run(*pip, "--python", programs / "python", "install", "--no-compile", *wheels.iterdir())

    where = run(programs / "python", "-c", "import fixsafe; print(fixsafe.__file__)")
    assert Path(where.strip()).is_relative_to(programs.parent)
    assert "97=Y" in run(programs / "fixsafe", "demo")
    run(programs / "fixsafe", "init")
    config = home / "fixsafe.toml"
    written = config.read_text()
    for profile in ("fix42", "fix44", "fix50sp2"):
        config.write_text(written.replace('"fix44"', json.dumps(profile)))
        run(programs / "fixsafe", "check", config)
