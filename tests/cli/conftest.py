import asyncio
import shlex

import pytest
from click.testing import CliRunner

from fixsafe.cli import main
from tests.api.conftest import stack
from tests.installed import Installation

__all__ = ["stack"]


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as site:
        yield site


@pytest.fixture
def cli(stack):
    """Runs a command that only talks to the API. One process cannot open the store twice."""

    def run(line):
        arguments = [*shlex.split(line), "--config", str(stack.config.path)]
        return asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)

    return run
