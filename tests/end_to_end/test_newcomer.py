import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.end_to_end.venues import FILLING, QUICK, RESTING
from tests.installed import PATIENCE, eventually

ROOT = Path(__file__).parents[2]


def test_from_init_to_an_orders_story(site):
    site.config.unlink()
    assert site.run("init").returncode == 0
    written = site.config.read_text()
    site.config.write_text(
        written.replace(":8471", f":{site.api_port}").replace("= 9878", f"= {site.venue_port}")
    )
    site.start_sim()
    site.start()
    options = [word for name, value in FILLING.items() for word in (f"--{name}", value)]
    assert site.run("order", "new", "first", *options, "--wait", "done").returncode == 0
    site.kill()
    [booked] = site.book()
    shown = site.run("order", "show", "first").stdout
    assert "filled" in shown and booked["order_id"] in shown and booked["chain"][0] in shown


@pytest.mark.parametrize(
    ("profile", "begin_string"),
    [("fix42", "FIX.4.2"), ("fix44", "FIX.4.4"), ("fix50sp2", "FIXT.1.1")],
)
def test_each_version_recovers_replaces_cancels_and_fills(site, profile, begin_string):
    site.configure(profile=profile, recovery=QUICK)
    site.start_sim("--strict", "--fault", "never-arrived")
    site.start()
    client = site.client()
    client.place("rests", **RESTING)
    assert client.wait("rests", "ack", PATIENCE).status == "open"
    client.replace("rests", key="more", qty="150")
    assert client.wait("rests", "ack", PATIENCE).qty == 150
    client.cancel("rests")
    assert client.wait("rests", timeout=PATIENCE).status == "canceled"
    client.place("fills", **FILLING)
    assert client.wait("fills", timeout=PATIENCE).filled_qty == 100
    assert [order["state"] for order in site.book()] == ["canceled", "filled"]
    traffic = site.run("log").stdout
    assert f"8={begin_string}|" in traffic and "|97=Y|" in traffic and "|35=3|" not in traffic


@pytest.mark.parametrize(
    "fault", ["never-arrived", "reply-lost", "late:1", "late-drop:0.5", "silent", "no-reply"]
)
def test_each_fault_ends_with_one_order(site, fault):
    late = fault.startswith("late")  # a venue must act within `settle`
    site.configure(heartbeat=1, recovery=QUICK | ({"settle": 5} if late else {}))
    site.start_sim("--fault", fault)
    site.start()
    client = site.client()
    client.place("k", **RESTING)
    order = client.wait("k", "ack", PATIENCE)
    eventually(lambda: "in doubt" in site.log())
    assert site.stop() == 0
    [booked] = site.book()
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
