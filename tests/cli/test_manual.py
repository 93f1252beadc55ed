import logging
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from fixsafe.cli import main
from fixsafe.cli._log import LogFormat
from fixsafe.cli.sim import sim
from fixsafe.config.loading import load_config
from fixsafe.config.profiles import built_in_profiles
from fixsafe.gateway.routing import check_config
from tools.make_cli_reference import PAGE, commands, reference, root


def test_the_reference_is_fresh():
    assert PAGE.read_text() == reference(), "run tools/make_cli_reference.py"


@pytest.mark.parametrize(
    "context", list(commands(root())), ids=lambda context: context.command_path
)
def test_each_command_has_an_example_that_parses(context):
    examples = [line for line in context.command.help.splitlines() if "  fixsafe " in line]
    assert examples
    for example in examples:
        words, path = shlex.split(example, comments=True), context.command_path.split()
        assert words[: len(path)] == path
        if not isinstance(context.command, click.Group):
            context.command.make_context(path[-1], words[len(path) :])


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "config").glob("*.toml")))
def test_the_example_configurations_are_valid(path, monkeypatch):
    for name in re.findall(r'"env:(\w+)"', path.read_text()):
        monkeypatch.setenv(name, "A" * 43 + "=")  # 32 bytes, which suits every signer
    check_config(load_config(path))


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fixsafe", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded and not {"aiohttp", "httpx", "lmdb"} & loaded


def test_a_venues_text_cannot_forge_a_line_of_the_log():
    record = logging.makeLogRecord({"msg": "a\n\x1b[2Jb", "created": 0, "levelname": "INFO"})
    assert LogFormat().format(record) == r"1970-01-01T00:00:00.000Z INFO    a\n\x1b[2Jb"


@pytest.mark.parametrize("name", sorted(built_in_profiles()))
def test_init_points_at_the_simulator_that_it_suggests(name, tmp_path):
    path = tmp_path / "fixsafe.toml"
    advice = CliRunner().invoke(main, ["init", str(path), "--profile", name]).stdout
    [options] = re.findall(r"(?m)^  fixsafe sim(.*)", advice)
    port = sim.make_context("sim", shlex.split(options)).params["port"]
    [session] = tomllib.loads(path.read_text())["sessions"].values()
    assert session.get("port") == port or session["url"] == f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("command", ["init", "check", "run"])
def test_two_configurations_are_refused(command, tmp_path):
    one, other = tmp_path / "one.toml", tmp_path / "other.toml"
    result = CliRunner().invoke(main, [command, str(one), "--config", str(other)])
    assert result.exit_code == 2 and "not both" in result.stderr
    assert not list(tmp_path.iterdir())
