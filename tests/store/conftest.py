import shlex
import shutil
from base64 import b64encode
from random import Random

import pytest
from click.testing import CliRunner

from fixsafe.cli import main
from tools.make_store_fixture import trade


@pytest.fixture
def traded(rig, monkeypatch):
    """An order in every status, and the store closed: one process cannot open it twice."""
    monkeypatch.setattr("fixsafe.store.store.UNINDEXED_POSITIONS_MAX", 50)
    monkeypatch.chdir(rig.folder)
    monkeypatch.delenv("FIXSAFE_CONFIG", raising=False)
    trade(rig)
    rig.store.close()
    return rig


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def noise(size):
    """Text that the store cannot compress."""
    return b64encode(Random(size).randbytes(size))[:size].decode()


def lose(rig):
    shutil.rmtree(rig.config.data_dir)


def mode(path):
    return path.stat().st_mode & 0o777
