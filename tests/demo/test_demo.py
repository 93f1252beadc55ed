import os
import re
import subprocess

from click.testing import CliRunner

from fixsafe.cli import main
from fixsafe.demo import scenes, show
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
    assert counts == [("2", "1"), *[("1", "1")] * 4, ("2", "2")]
    _, blind, never_arrived, refused, resting, filled, killed, _ = done.stdout.split("\n\n")
    assert blind.count("35=D 11=ORD-1") == 2
    for scene in (never_arrived, killed):
        assert re.search(r"35=H (11=\S+).*35=H \1.*35=D \1 97=Y", scene, re.DOTALL)
    assert "Insufficient funds" in refused and "holds 0 orders" in refused
    assert "35=H" in resting and resting.count("35=D") == filled.count("35=D") == 1
    assert "SIGKILL: 2 orders on disk, 1 sent" in killed

    lines = done.stdout.splitlines()
    assert all(len(line) < 80 and line.isascii() and line.isprintable() for line in lines)
    assert [path.name for path in (*home.iterdir(), *scratch.iterdir())] == ["msgspec.py"]


def play(monkeypatch, scene):
    monkeypatch.setattr(show, "SCENES", [scenes.Scene("A scene", scene, intended=1, promised=1)])
    return CliRunner().invoke(main, ["demo"], catch_exceptions=False)


def test_a_wrong_count_fails(monkeypatch):
    result = play(monkeypatch, scenes.blind_retry)
    assert result.exit_code == 1
    assert "NOT AS PROMISED: the venue should hold 1 order" in result.output
    assert "doubled none" not in result.output


def test_a_wrong_verdict_fails(monkeypatch):
    async def refused_unexpectedly(stage):
        stage.venue.refuse_next()
        await scenes.filled(stage)

    result = play(monkeypatch, refused_unexpectedly)
    assert result.exit_code == 1 and "the order is rejected, not filled" in result.output
