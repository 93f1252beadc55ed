"""A token with `sessions` or `labels`. All that it must not see has THEIRS in it."""

import asyncio
from contextlib import aclosing
from types import SimpleNamespace

import pytest

import fixsafe
from fixsafe.api.openapi import OPERATIONS
from fixsafe.config.tokens import Token
from tests.api.stack import RESTING, Stack
from tests.installed import free_port
from tests.promises.venue import Venue

TOKENS = {
    "watcher": {"role": "read"},
    "by_label": {"role": "trade", "labels": ["mine"]},
    "by_session": {"role": "trade", "sessions": ["broker"]},
    "by_both": {"role": "trade", "sessions": ["broker"], "labels": ["mine"]},
    "by_two": {"role": "trade", "labels": ["mine", "also"]},
    "everywhere": {"role": "trade", "sessions": ["broker", "far"], "labels": ["mine"]},
}
MINE = RESTING | {"session": "broker", "label": "mine"}
THEIRS = {  # for each token, the nearest that is not its own
    "by_label": MINE | {"symbol": "THEIRS", "label": "THEIRS"},
    "by_session": MINE | {"symbol": "THEIRS", "session": "far"},
    "by_both": MINE | {"symbol": "THEIRS", "label": None},
}
FAR = """
[sessions.far]
profile = "fix44"
host = "127.0.0.1"
port = {port}
tls = false
sender_comp_id = "CLIENT"
target_comp_id = "VENUE"
messages = ["B"]
recovery = {{ack_timeout = 0.3, settle = 0.1}}
venue = {{lookup = "none"}}
"""
each_token = pytest.mark.parametrize("name", THEIRS)


@pytest.fixture
async def desk(tmp_path, monkeypatch, request):
    monkeypatch.delenv("FIXSAFE_TOKEN", raising=False)
    with Venue(free_port()) as near, Venue(free_port()) as far:
        stack = Stack(tmp_path, SimpleNamespace(port=near.port, venue=near))
        stack.venues = {"broker": near, "far": far}
        facts = getattr(request, "param", {"lookup": "none"})
        stack.configure(recovery={"ack_timeout": 0.3, "settle": 0.1}, venue=facts, messages=["B"])
        stack.config.path.write_text(stack.config.path.read_text() + FAR.format(port=far.port))
        stack.add_tokens(**TOKENS)
        try:
            await stack.start()
            yield stack
        finally:
            await stack.stop()


async def rest(desk, key, fields):
    await desk.gateway.place(key, **fields)
    await desk.gateway.wait(key, "ack")


async def trade_and_doubt(desk, prefix, fields):
    """Leaves one of each thing that can be read."""
    venue, symbol = desk.venues[fields["session"]], fields["symbol"]
    await rest(desk, f"{prefix}-filled", fields)
    venue.fill(venue.orders[-1], 100)
    venue.fill(venue.book({11: prefix, 55: symbol, 54: "1", 38: "5"}), 5)
    venue.once("D", venue.book)
    await desk.gateway.place(f"{prefix}-lost", **fields)
    where = {name: fields[name] for name in ("session", "label", "symbol")}
    await desk.gateway.adjust(prefix, qty="7", note=prefix, **where)
    await anext(e async for e in desk.gateway.events() if e.alert and e.key == f"{prefix}-lost")


@each_token
async def test_every_read_shows_its_own_and_no_other(desk, name):
    await trade_and_doubt(desk, "THEIRS", THEIRS[name])
    await trade_and_doubt(desk, "own", MINE)
    reads = [one.route for one in OPERATIONS if one.role and one.route.startswith("GET")]
    shown = {}
    for route in set(reads) - {"GET /v1/events"}:
        answer = shown[route[4:]] = await desk.ask(name, route.format(key="own-lost"))
        assert answer.status_code == (403 if route == "GET /metrics" else 200), route
        assert "THEIRS" not in answer.text, route
        if "{key}" in route:
            for query in ("", "?wait=done") if route.endswith("}") else ("",):
                hidden = await desk.ask(name, route.format(key="THEIRS-lost") + query)
                missing = await desk.ask(name, route.format(key="nobody"))
                assert hidden.text == missing.text.replace("nobody", "THEIRS-lost"), route
    for path in ("orders", "blotter", "doubts", "alerts", "adjustments"):
        assert '"own' in shown[f"/v1/{path}"].text, path
    sees_foreign = name == "by_session"
    for path in ("/v1/foreign", "/v1/foreign/latest"):
        assert len(shown[path].json()["events"]) == sees_foreign
    [position] = shown["/v1/positions"].json()["positions"]
    assert (position["net_qty"], position["in_doubt_qty"]) == ("107", "100")
    sessions = shown["/v1/sessions"].json()
    assert len(sessions["sessions"]) == (2 if name == "by_label" else 1)
    assert sessions["alerts"] == shown["/v1/alerts"].json()["total"] == 1 + sees_foreign
    assert shown["/v1/doubts"].json()["total"] == 1
    for query in ("search=THEIRS-lost", "symbol=THEIRS", "numbers=1,2"):
        assert (await desk.ask(name, f"GET /v1/blotter?{query}")).json()["orders"] == []
    other = "session=far" if name == "by_session" else "label=THEIRS"
    for path in ("orders", "blotter", "positions"):
        assert (await desk.ask(name, f"GET /v1/{path}?{other}")).status_code == 403

    await desk.gateway.queries.dismiss(shown["/v1/alerts"].json()["alerts"][0]["id"], True)
    assert (await desk.ask(name, "GET /v1/sessions")).json()["alerts"] == 0


@each_token
async def test_events_pass_over_the_others(desk, name):
    for key, fields in (("THEIRS", THEIRS[name]), ("own", MINE), ("THEIRS-2", THEIRS[name])):
        await rest(desk, key, fields)
    for session, headline in (("far", "THEIRS"), ("broker", "Auction")):
        desk.venues[session].send("B", {148: headline})
        await anext(e async for e in desk.gateway.events() if e.message and e.session == session)
    await desk.gateway.halt()
    seen = []
    client = fixsafe.AsyncClient.from_config(desk.config, token_name=name)
    async with client, aclosing(client.events()) as events:
        while (event := await anext(events)).type != "halt":
            seen.append(event)
    assert {one.key for one in seen} == {None, "own"}
    news = [one.message.get(148) for one in seen if one.message]
    assert news == ([] if name == "by_label" else [b"Auction"])


@each_token
async def test_no_write_reaches_another_s_order(desk, name):
    theirs = THEIRS[name]
    await rest(desk, "k", theirs)
    for route, body, status in [
        ("PUT /v1/orders/k", theirs, 409 if name == "by_both" else 403),  # a repeat
        ("PUT /v1/orders/k", MINE, 409),
        ("POST /v1/orders/k/replace", {"key": "r", "qty": "1"}, 404),
        ("POST /v1/orders/k/cancel", None, 404),
    ]:
        answer = await desk.ask(name, route, body)
        assert answer.status_code == status, route
        assert "THEIRS" not in answer.text
    wrong = MINE | ({"session": "far"} if name == "by_session" else {"label": "THEIRS"})
    batch = [MINE | {"key": "k"}, wrong | {"key": "x"}, MINE | {"key": "own"}]
    items = (await desk.ask(name, "POST /v1/orders", batch)).json()
    assert [one.get("error") for one in items] == ["key_conflict", "forbidden", None]
    assert (await desk.ask(name, "POST /v1/cancel-all")).json() == {"canceling": ["own"]}
    assert [one.key for one in await desk.gateway.orders()] == ["k", "own"]
    assert len((await desk.gateway.get("k")).chain) == 1


async def test_a_key_that_is_taken_in_the_same_turn_is_checked_too(desk):
    confined = desk.served.gateway_for(Token("bot", "", "trade", labels=("mine",)))
    results = await asyncio.gather(
        desk.gateway.place("k", **THEIRS["by_label"]),
        confined.cancel("k"),
        confined.place("own", **MINE),
        confined.cancel("own"),
        return_exceptions=True,
    )
    assert isinstance(results[1], fixsafe.NotFound) and results[3].status == "canceled"


async def test_the_only_session_or_label_is_the_default(desk):
    for status in (201, 200):
        answer = await desk.ask("by_both", "PUT /v1/orders/k", RESTING)
        order = answer.json()
        assert (answer.status_code, order["session"], order["label"]) == (status, "broker", "mine")
    assert (await desk.ask("by_both", "PUT /v1/orders/k", MINE)).status_code == 200
    answer = await desk.ask("by_two", "PUT /v1/orders/x", RESTING | {"session": "far"})
    assert (answer.status_code, answer.json()["message"]) == (422, "label: use one of also, mine")


async def test_orders_stay_a_token_s_own_through_a_change_of_the_configuration(stack):
    """It was placed with no session, and the session has been renamed since."""
    await rest(stack, "k", RESTING)
    await stack.stop()
    path = stack.config.path
    path.write_text(path.read_text().replace("sessions.broker", "sessions.renamed"))
    stack.add_tokens(bot={"role": "trade", "sessions": ["renamed"]})
    await stack.start()
    assert (await stack.ask("bot", "PUT /v1/orders/k", RESTING)).status_code == 200
    assert (await stack.ask("bot", "POST /v1/cancel-all")).json() == {"canceling": ["k"]}


@pytest.mark.parametrize("desk", [{"lookup": "all"}], indirect=True)
async def test_a_timeline_leaves_out_a_control_of_another_label(desk):
    await desk.gateway.place("THEIRS", **THEIRS["by_label"] | {"type": "market", "price": None})
    await desk.gateway.wait("THEIRS")
    desk.venue.once("D", desk.venue.ignore)
    await rest(desk, "own", MINE)
    whole, own = [
        (await desk.ask(name, "GET /v1/orders/own/timeline")).json()["messages"]
        for name in ("by_session", "by_label")
    ]
    assert own == [one for one in whole if "THEIRS" not in one["raw"]] != whole


async def test_messages_go_only_to_its_own_session(desk):
    news = {"message": [[35, "g"], [335, "s"], [263, "0"]]}
    for name, session, status in [
        ("by_label", "broker", 403),
        ("by_session", "far", 403),
        ("by_session", None, 201),
    ]:
        answer = await desk.ask(name, "PUT /v1/messages/m", news | {"session": session})
        assert answer.status_code == status, answer.text
    assert answer.json()["session"] == "broker"


async def test_a_halt_stops_only_its_own_sessions(desk):
    async def halted():
        return [one.name for one in await desk.gateway.sessions() if one.halted]

    for name, body in [
        ("by_label", None),
        ("by_label", {"session": "far"}),
        ("by_both", {"session": "far"}),
    ]:
        assert (await desk.ask(name, "POST /v1/halt", body)).status_code == 403
    assert await halted() == []
    assert (await desk.ask("by_both", "POST /v1/halt")).json()["halted"]
    assert await halted() == ["broker"]
    await desk.gateway.halt("THEIRS", session="far")
    for route in ("POST /v1/halt", "GET /v1/halt", "GET /v1/alerts"):
        text = (await desk.ask("by_both", route)).text
        assert "broker" in text and "THEIRS" not in text, route

    await desk.gateway.resume(session="broker")
    await desk.gateway.resume(session="far")
    await desk.ask("everywhere", "POST /v1/halt")
    assert await halted() == ["broker", "far"] and not (await desk.gateway.halt_state()).halted


async def test_a_dead_man_timer_cancels_only_its_own(desk):
    await rest(desk, "THEIRS", THEIRS["by_label"])
    await rest(desk, "own", MINE)
    answer = await desk.ask("by_label", "POST /v1/deadman", {"label": "THEIRS", "seconds": 1})
    assert answer.status_code == 403
    assert (await desk.ask("everywhere", "POST /v1/deadman", {"seconds": 9})).status_code == 200
    await desk.ask("by_label", "POST /v1/deadman", {"seconds": 1})
    assert (await desk.gateway.wait("own")).status == "canceled"
    assert (await desk.gateway.get("THEIRS")).status == "open"
    await desk.gateway.deadman("THEIRS", 1)
    await desk.gateway.wait("THEIRS")
    for name, count in (("by_label", 1), ("by_session", 0)):
        assert len((await desk.ask(name, "GET /v1/alerts")).json()["alerts"]) == count


async def test_a_token_with_sessions_has_timers_for_those_alone(desk):
    await rest(desk, "THEIRS", THEIRS["by_session"])
    await rest(desk, "own", MINE)
    await desk.ask("by_both", "POST /v1/deadman", {"seconds": 0.1})
    assert (await desk.gateway.wait("own")).status == "canceled"
    assert (await desk.gateway.get("THEIRS")).status == "open"
    (alert,) = (await desk.ask("by_session", "GET /v1/alerts")).json()["alerts"]
    assert alert["session"] == "broker"


async def test_a_token_with_every_session_disarms_the_others_timers(desk):
    await desk.ask("by_both", "POST /v1/deadman", {"seconds": 60})
    timers = desk.gateway._manager.timers
    assert timers.names_of("mine")
    await desk.gateway.deadman("mine", 0)
    assert not timers.names_of("mine")
