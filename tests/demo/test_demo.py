import os
import re
import subprocess
import tomllib

from click.testing import CliRunner

from fixsafe.cli import main
from fixsafe.demo import run, scenarios
from tests.installed import COMMAND


def test_the_demo_keeps_its_promises_and_leaves_nothing(tmp_path):
    home, scratch = tmp_path / "home", tmp_path / "scratch"
    home.mkdir()
    scratch.mkdir()
    (home / "msgspec.py").write_text("raise SystemExit('a file of the user was imported')")
    env = os.environ | {"TMPDIR": str(scratch), "FIXSAFE_CONFIG": "missing.toml"}
    done = subprocess.run([COMMAND, "demo"], cwd=home, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout

    counts = re.findall(r"book: (\d+) orders? for (\d+) intent", done.stdout)
    assert counts == [("2", "1"), ("1", "1"), ("2", "2"), *[("1", "1")] * 3, ("2", "2")]
    naive, through, never_arrived, rejected, resting, filled, killed = done.stdout.split("\n\n")[
        1:-1
    ]
    assert naive.count("35=D 11=ORD-1") == 2
    assert through.count("35=D") == 1 and "the reply is lost" in through and "103=6" in through
    main_path = r"35=D (11=\S+).*filled.*35=A.*35=H (11=\S+).*35=H \2.*35=H \1.*35=D \2 97=Y"
    for shown in (never_arrived, killed):
        assert re.search(main_path, shown, re.DOTALL)
    assert "Insufficient funds" in rejected and "holds 0 orders" in rejected
    assert "35=H" in resting and resting.count("35=D") == filled.count("35=D") == 1
    assert "SIGKILL: 2 orders on disk, 1 sent" in killed

    lines = done.stdout.splitlines()
    assert all(len(line) < 80 and line.isascii() and line.isprintable() for line in lines)
    assert [path.name for path in (*home.iterdir(), *scratch.iterdir())] == ["msgspec.py"]


def play(monkeypatch, steps):
    monkeypatch.setattr(run, "SCENARIOS", [scenarios.Scenario("A", steps, intended=1, promised=1)])
    return CliRunner().invoke(main, ["demo"], catch_exceptions=False)


def test_it_states_no_venue_fact_beyond_what_init_writes(monkeypatch, tmp_path):
    written = []

    async def read_config(setup):
        written.append(tomllib.loads(setup.config.read_text()))

    play(monkeypatch, read_config)
    assert CliRunner().invoke(main, ["init", str(tmp_path / "own.toml")]).exit_code == 0
    of_init, [of_demo] = tomllib.loads((tmp_path / "own.toml").read_text()), written
    session = of_demo["sessions"]["broker"]
    assert "venue" not in session and session.pop("recovery").keys() == {"ack_timeout", "settle"}
    del session["reconnect"], session["port"], of_init["sessions"]["broker"]["port"]
    assert of_demo == of_init


def test_a_wrong_count_fails(monkeypatch):
    result = play(monkeypatch, scenarios.naive_retry)
    assert result.exit_code == 1
    assert "NOT AS PROMISED: the venue should hold 1 order" in result.output
    assert "doubled none" not in result.output


def test_a_wrong_verdict_fails(monkeypatch):
    async def rejected_unexpectedly(setup):
        setup.venue.refuse_next()
        await scenarios.filled(setup)

    result = play(monkeypatch, rejected_unexpectedly)
    assert result.exit_code == 1 and "the order is rejected, not filled" in result.output
