import asyncio
import logging
import socket
import stat

import pytest

from fixsafe.api.reading import BODY_BYTES_MAX
from fixsafe.api.server import serve
from fixsafe.errors import ConfigError
from tests.api.stack import RESTING


async def test_every_path_under_v1_needs_the_token(stack):
    wrong = [b"", b"Bearer", b"Bearer nope", b"Bearer \xff", f"Basic {stack.token}".encode()]
    for path in ("/v1/orders/k", "/v1/events", "/v1/nowhere", "/%761/sessions"):
        for header in wrong:
            answer = await stack.http.get(path, headers={"Authorization": header})
            assert (answer.status_code, answer.json()["error"]) == (401, "unauthorized")
    for path in ("/healthz", "/readyz"):
        assert (await stack.http.get(path, headers={"Authorization": ""})).status_code == 200


async def test_the_token_is_checked_before_the_body_arrives(stack):
    reader, writer = await stack.send_raw("PUT /v1/orders/k", headers="Content-Length: 1000")
    assert b" 401 " in await reader.readline()
    writer.close()


async def test_the_token_is_private_and_lasts(stack):
    path, token = stack.config.data_dir / "token", stack.token
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    await stack.stop()
    await stack.start()
    assert stack.token == token == path.read_text()


async def test_the_environments_token_takes_the_files_place(stack, monkeypatch):
    from_file = {"Authorization": f"Bearer {stack.token}"}
    await stack.stop()
    monkeypatch.setenv("FIXSAFE_TOKEN", "from-env\n")
    await stack.start()
    answer = await stack.http.get("/v1/sessions", headers={"Authorization": "bearer from-env"})
    assert answer.status_code == 200
    assert (await stack.http.get("/v1/sessions", headers=from_file)).status_code == 401


async def test_an_empty_token_file_lets_nobody_in(stack):
    await stack.stop()
    (stack.config.data_dir / "token").write_text("\n")
    with pytest.raises(ConfigError, match="token"):
        await stack.start()


async def test_malformed_http_does_not_put_the_token_in_the_log(stack, caplog):
    caplog.set_level(logging.DEBUG)
    header = f"Authorization: Bearer {stack.token}\x00"
    reader, writer = await stack.send_raw("GET /v1/sessions", headers=header)
    assert b" 400 " in await reader.readline()
    writer.close()
    assert stack.token not in caplog.text


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/nowhere", 404),
        ("GET", "/v1/orders/missing", 404),
        ("GET", "/v1/orders/%ff%00", 422),
        ("GET", "/v1/orders/missing/story", 404),
        ("POST", "/v1/orders/missing/cancel", 404),
        ("POST", "/v1/sessions/missing/reset", 404),
        ("DELETE", "/v1/orders/k", 405),
        ("GET", "/v1/orders?limit=0", 422),
        ("GET", "/v1/orders?limit=many", 422),
        ("GET", "/v1/orders?after=x", 422),
        ("GET", "/v1/orders?status=lost", 422),
        ("GET", "/v1/foreign?limit=1001", 422),
        ("GET", "/v1/events?after=-1", 422),
        ("GET", "/v1/events?after=999", 422),
        ("POST", "/v1/sessions/broker/set-seq", 422),
    ],
)
async def test_errors_have_one_shape(stack, method, path, status):
    answer = await stack.http.request(method, path)
    assert (answer.status_code, set(answer.json())) == (status, {"error", "message"})


async def test_a_body_over_the_limit_is_refused_with_or_without_a_length(stack):
    async def chunks():
        yield b" " * (BODY_BYTES_MAX + 1)

    for content in (b" " * (BODY_BYTES_MAX + 1), chunks()):
        answer = await stack.http.post("/v1/orders", content=content)
        assert (answer.status_code, answer.json()["error"]) == (413, "too_large")


async def test_a_bug_is_a_500_that_keeps_its_details_for_the_log(stack, monkeypatch, caplog):
    await stack.http.get("/healthz")
    monkeypatch.setattr(type(stack.gateway), "positions", lambda _: 1 / 0)
    answer = await stack.http.get("/v1/positions")
    assert (answer.status_code, answer.json()["error"]) == (500, "internal")
    assert "ZeroDivisionError" in caplog.text and "Zero" not in answer.text


async def test_sequence_numbers_are_whole_numbers(stack):
    for body in ({"next_in": "5"}, {"next_in": 1.5}, {"next_out": 0}, {"next_out": True}, {"x": 1}):
        answer = await stack.http.post("/v1/sessions/broker/set-seq", json=body)
        assert answer.status_code == 422, body


async def test_readiness_follows_the_session(stack):
    await stack.sim.__aexit__()
    while (answer := await stack.http.get("/readyz")).status_code == 200:
        await asyncio.sleep(0.01)
    assert (answer.status_code, answer.json()["error"]) == (503, "not_ready")
    assert (await stack.http.put("/v1/orders/k", json=RESTING)).json()["status"] == "queued"


async def test_a_busy_port_is_found_before_the_store_is_opened(stack, tmp_path):
    await stack.stop()
    stack.config.data_dir.rename(tmp_path / "elsewhere")
    with (
        socket.create_server(("127.0.0.1", stack.config.api.port)),
        pytest.raises(ConfigError, match=r"api\.listen.*in use"),
    ):
        async with serve(stack.config):
            pass
    assert not stack.config.data_dir.exists()
