"""A reload of the installed daemon, with a venue that would see any Logout."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import fixsafe
from tests.installed import eventually
from tests.promises.harness import LIMIT

QTY = "sessions.broker.limits.order_qty"
PAGER = [sys.executable, "-c", "import sys; open('pages', 'a').write(sys.stdin.read())", "s3cret"]
PAGING = f"command = {json.dumps(PAGER)}"


def tables(qty=100, alerts=PAGING, **roles):
    text = f"[sessions.broker.limits]\norder_qty = {qty}\n[alerts]\n{alerts}\n"
    for name, role in (roles or {"ann": "admin"}).items():
        text += f'[api.tokens.{name}]\nsecret = "file:{name}.token"\nrole = "{role}"\n'
    return text


@pytest.fixture
def desk(site, venue):
    for name in ("ann.token", "bot.token", "password"):
        (site.folder / name).write_text(f"s3cret-{name}\n")
    site.launch(tables=tables(), password="file:password")
    site.rest("resting")
    yield site
    assert venue.logons == 1 and not venue.received("5", "F")
    stored = (site.folder / "data" / "data.mdb").read_bytes()
    assert b"s3cret" not in stored and "s3cret" not in site.log()


def ask(site, secret, route="GET /v1/token"):
    return site.web.request(*route.split(), headers={"Authorization": f"Bearer {secret}"})


def test_what_can_change_does_and_the_rest_is_named_each_time(desk):
    hook = f'webhook = "http://127.0.0.1:{desk.api_port}/s3cret"'
    text = tables(50, hook, ann="read", bot="trade") + '[sessions.broker.limits.labels."*"]\n'
    text += '[sessions.broker.schedule]\nzone = "UTC"\nday_rolls = "17:00"\n'
    desk.configure(tables=text, password="file:password", heartbeat=7)
    (desk.folder / "password").write_text("s3cret-new")
    answer = ask(desk, "s3cret-ann.token", "POST /v1/reload")
    restart = ["sessions.broker.heartbeat", "sessions.broker.password"]
    assert answer.json() == {
        "changed": {
            "alerts.command": ["***", None],
            "alerts.webhook": [None, "***"],
            "api.tokens.ann.role": ["admin", "read"],
            "api.tokens.bot.role": [None, "trade"],
            "api.tokens.bot.secret": [None, "***"],
            'sessions.broker.limits.labels."*"': [None, "{}"],
            QTY: ["100", "50"],
            "sessions.broker.schedule.day_rolls": [None, "17:00"],
            "sessions.broker.schedule.zone": [None, "UTC"],
        },
        "needs_restart": restart,
    }
    [event] = [one for one in desk.events() if one.type == "reload"]
    assert (event.who, event.alert, event.reload.changed[QTY]) == ("ann", False, ("100", "50"))
    assert desk.put("large", **LIMIT).json()["error"] == "over_limit"
    assert desk.api.get("resting").status == "open"
    assert ask(desk, "s3cret-ann.token", "POST /v1/reload").status_code == 403
    assert desk.api.reload() == fixsafe.Reload({}, restart)

    (desk.folder / "bot.token").write_text("s3cret-rotated")
    done = desk.run("reload")
    assert done.returncode == 0 and done.stdout.splitlines() == [
        "Reloaded. These have changed:",
        "  api.tokens.bot.secret: *** -> ***",
        "These were NOT applied, and need a restart:",
        *(f"  {key}" for key in restart),
    ]
    assert [ask(desk, f"s3cret-{s}").status_code for s in ("bot.token", "rotated")] == [401, 200]


def test_a_wrong_file_changes_nothing_and_after_sighup_someone_is_told(desk):
    desk.configure(tables=tables(50, bot="trade"), password="file:password")
    good = desk.config.read_text()
    wrong = {
        "": "sessions: add a",
        good[:-3]: "not valid TOML",
        good.replace("order_qty", "order_qyt"): "did you mean order_qty",
        good.replace("file:bot.token", "env:UNSET"): "UNSET is not set",
        good.replace("file:password", "file:gone"): "sessions.broker.password: cannot read",
        good + '[sessions.broker.schedule]\nhours = "08:00-09:00"\n': "zone is missing",
    }
    for text, cause in wrong.items():
        desk.config.write_text(text)
        answer = desk.web.post("/v1/reload")
        assert answer.status_code == 422 and cause in answer.json()["message"]
    done = desk.run("reload")
    assert done.returncode == 1 and "nothing was reloaded" in done.stderr
    assert not [event for event in desk.events() if event.type == "reload"]

    desk.gateway.send_signal(signal.SIGHUP)
    eventually(lambda: "zone is missing" in desk.read("pages"), "the alert")
    assert desk.logs("zone is missing") and desk.events()[-1].topic == "reload"
    assert desk.put("large", **LIMIT).status_code == 201
    assert [ask(desk, f"s3cret-{s}.token").status_code for s in ("ann", "bot")] == [200, 401]

    desk.config.write_text(good)
    desk.gateway.send_signal(signal.SIGHUP)
    desk.logs("reloaded by SIGHUP")
    assert desk.put("larger", **LIMIT).status_code == 422


def test_orders_go_on_while_a_file_is_read_and_a_caller_may_lock_itself_out(desk):
    secret, old = desk.folder / "data" / "token", desk.token
    assert ask(desk, old).status_code == 200
    secret.unlink()
    with pytest.raises(fixsafe.ConfigError, match="token is missing"):
        desk.api.reload()
    os.mkfifo(secret)
    with ThreadPoolExecutor(1) as thread:
        reloading = thread.submit(desk.api.reload)
        with secret.open("w") as slow:
            desk.rest("meanwhile")
            slow.write("s3cret-default")
        assert list(reloading.result().changed) == ['api.tokens."the default token".secret']
    assert [ask(desk, one).status_code for one in (old, "s3cret-default")] == [401, 200]
