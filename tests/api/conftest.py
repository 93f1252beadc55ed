import pytest

from tests.api.stack import running


@pytest.fixture
async def stack(tmp_path, monkeypatch):
    monkeypatch.delenv("FIXSAFE_TOKEN", raising=False)
    async with running(tmp_path) as stack:
        yield stack
