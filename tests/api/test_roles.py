"""Named tokens: what each role may do, who asked, and what a change of the tokens ends."""

import asyncio
import json
import logging
from dataclasses import replace

import pytest
from click.testing import CliRunner

import fixsafe
from fixsafe.api.openapi import OPERATIONS
from fixsafe.cli import main
from fixsafe.cluster.setup import agreement_of
from fixsafe.config.loading import load_config
from fixsafe.config.settings import ClusterSettings
from fixsafe.config.tokens import Token, default_token, read_tokens
from tests.api.stack import RESTING, bearer, running, until
from tests.installed import write_config

ROLES = ["read", "trade", "admin"]
OPEN = {"GET /", "GET /openapi.json", "GET /healthz", "GET /readyz"}
TRADING = {
    "PUT /v1/orders/{key}",
    "POST /v1/orders",
    "POST /v1/orders/{key}/replace",
    "POST /v1/orders/{key}/cancel",
    "POST /v1/cancel-all",
    "POST /v1/halt",
    "POST /v1/deadman",
    "PUT /v1/messages/{key}",
}


def role_of(route):
    """By the manual, and apart from what the operations declare."""
    if route in OPEN:
        return None
    return "read" if route.startswith("GET") else "trade" if route in TRADING else "admin"


@pytest.fixture
async def desk(tmp_path, monkeypatch):
    monkeypatch.delenv("FIXSAFE_TOKEN", raising=False)
    async with running(tmp_path, **{role: {"role": role} for role in ROLES}) as stack:
        yield stack


@pytest.mark.parametrize("role", ROLES)
async def test_every_route_with_every_role(desk, role):
    paths = (await desk.http.get("/openapi.json")).json()["paths"]
    may = (await desk.ask(role, "GET /v1/token")).json()["may"]
    for operation in OPERATIONS:
        needed, (method, path) = role_of(operation.route), operation.route.split()
        described = paths[path][method.lower()]
        assert described["security"] == ([{"token": [needed]}] if needed else []), path
        # All else about it is wrong too, so an allowed request gets that far and does nothing.
        route = operation.route.format(key="k!", name="nobody") + "?unknown=1"
        answer = await desk.ask(role, route, content=b"{")
        if needed and ROLES.index(needed) > ROLES.index(role):
            assert (answer.status_code, answer.json()["error"]) == (403, "forbidden"), route
            assert f"needs the role {needed}" in answer.json()["message"]
            assert described["operationId"] not in may
        else:
            assert answer.status_code == (422 if path.startswith("/v1") else 200), route
            assert (described["operationId"] in may) == bool(needed)
    assert (await desk.ask("nobody", "GET /v1/no-such-path")).status_code == 401
    assert (await desk.ask(role, "GET /v1/no-such-path")).status_code == 404


async def test_stories_and_the_log_say_who_asked_and_hold_no_secret(desk, caplog):
    caplog.set_level(logging.DEBUG, "fixsafe")
    async with (
        fixsafe.AsyncClient.from_config(desk.config, token_name="trade") as bot,
        fixsafe.AsyncClient.from_config(desk.config) as owner,
    ):
        assert [(await one.token_info()).role for one in (bot, owner)] == ["trade", "admin"]
        await bot.place("k", **RESTING)
        await desk.ask("admin", "POST /v1/orders/k/replace?wait=ack", {"key": "r", "qty": "5"})
        await bot.halt("Bad prices")
        with pytest.raises(fixsafe.Forbidden, match="needs the role admin"):
            await bot.resume()
        assert (await bot.halt_state()).halted
        await owner.cancel_all()
        await desk.ask("admin", "POST /v1/resume")
        who = [step.who for step in await bot.story("k") if step.who]
    assert who == ["trade", "admin", "the default token"]
    assert "POST /v1/halt, by trade" in caplog.text and "POST /v1/resume, by admin" in caplog.text
    stored = b"".join(file.read_bytes() for file in desk.config.data_dir.iterdir())
    assert b"secret-of" not in stored and "secret-of" not in caplog.text
    assert "secret-of" not in repr(read_tokens(desk.config))


async def test_a_revoked_token_loses_all_that_it_has_open(desk):
    await desk.gateway.place("k", **RESTING)
    tokens, waiting = desk.served.tokens, desk.served.tokens.waiting
    stream, wait, write, changed, kept = (
        asyncio.create_task(request)
        for request in (
            desk.ask("trade", "GET /v1/events"),
            desk.ask("trade", "GET /v1/orders/k?wait=done"),
            desk.ask("trade", "PUT /v1/orders/other?wait=done", RESTING),
            desk.ask("admin", "GET /v1/orders/k?wait=done"),
            desk.ask("read", "GET /v1/orders/k?wait=done"),
        )
    )
    body = json.dumps(RESTING).encode()
    headers = f"Authorization: {bearer('trade')['Authorization']}\r\nContent-Length: {len(body)}"
    slow_answer, slow = await desk.send_raw("PUT /v1/orders/slow", headers=headers)
    await until(lambda: len(waiting) == 5)

    default, admin, read, _ = read_tokens(desk.config)
    tokens.replace([default, replace(admin, role="read"), read])
    slow.write(body)
    assert b" 401 " in await slow_answer.readline()
    slow.close()
    assert '"key":"k"' in (await stream).text
    assert [(await one).status_code for one in (wait, write, changed)] == [401, 201, 503]
    assert (await desk.ask("trade", "GET /v1/orders/k")).status_code == 401
    assert (await desk.ask("admin", "POST /v1/resume")).status_code == 403
    assert await desk.gateway.cancel_all() == ["k", "other"]
    assert (await kept).json()["status"] == "canceled" and not waiting


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ('secret = "s3cret"\nrole = "read"', "api.tokens.bot.secret: keep the secret out"),
        ('secret = "env:UNSET"\nrole = "read"', "UNSET is not set"),
        ('secret = "env:BLANK"\nrole = "read"', "api.tokens.bot.secret: a token is"),
        ('secret = "env:FIXSAFE_TOKEN"\nrole = "read"', "the default token has the same secret"),
        (
            'secret = "env:A"\nrole = "read"\n[api.tokens.twin]\nsecret = "env:A"\nrole = "admin"',
            "api.tokens.twin.secret: bot has the same secret",
        ),
        ('secret = "env:A"', "api.tokens.bot.role is missing"),
        ('secret = "env:A"\nrole = "root"', "use one of 'read', 'trade', 'admin'"),
        ('secret = "env:A"\nrole = "trade"\nlabel = "a"', "did you mean labels?"),
        ('secret = "env:A"\nrole = "trade"\nlabels = "a"', "api.tokens.bot.labels: "),
        ('secret = "env:A"\nrole = "trade"\nlabels = []', "labels: name at least one"),
        ('secret = "env:A"\nrole = "trade"\nlabels = ["a b"]', "bot.labels: use 1 to 128"),
        ('secret = "env:A"\nrole = "trade"\nsessions = ["other"]', "choose among broker"),
        ('secret = "env:A"\nrole = "admin"\nlabels = ["a"]', "an admin acts on the whole"),
        ('secret = "env:A"\nrole = "read"\n[api.tokens]\nx = "s3cret"', "api.tokens.x: put"),
    ],
)
def test_a_wrong_table_is_named_and_its_secret_is_not(tmp_path, table, named):
    path = write_config(tmp_path, 1, 2)
    path.write_text(f"{path.read_text()}[api.tokens.bot]\n{table}\n")
    secrets = {"A": "s3cret-a", "FIXSAFE_TOKEN": "s3cret-b", "BLANK": "s3cret c"}
    done = CliRunner().invoke(main, ["check", str(path)], env=secrets)
    assert done.exit_code == 2 and named in done.output and "s3cret" not in done.output


def test_nodes_agree_only_if_all_about_their_tokens_is_the_same(tmp_path):
    config = load_config(write_config(tmp_path, 1, 2))
    config = replace(config, cluster=ClusterSettings("env:PG", "desk"))
    default, bot = default_token("s3cret"), Token("bot", "s3cret-too", "trade")
    changes = {"name": "x", "secret": "x", "role": "read", "sessions": ("x",), "labels": ("x",)}
    others = [replace(bot, **{name: value}) for name, value in changes.items()]
    nodes = [[default], [default, bot], [default, replace(bot)], *([default, t] for t in others)]
    digests = [agreement_of(config, [], tokens, {}).tokens for tokens in nodes]
    assert digests[1] == digests[2] and len(set(digests)) == len(nodes) - 1
