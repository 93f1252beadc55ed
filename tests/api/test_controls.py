import json

import pytest

from fixsafe.config.loading import load_config
from fixsafe.sim import Rules, Server, Venue
from tests.api.stack import RESTING


async def test_one_session_is_halted_and_the_other_trades(stack):
    await stack.stop()
    async with Server(Venue(Rules())) as other:
        text = stack.config.path.read_text()
        table = text[text.index("[sessions.broker]") :].replace("sessions.broker", "sessions.other")
        stack.config.path.write_text(
            f"{text}\n{table.replace(str(stack.sim.port), str(other.port))}"
        )
        stack.config = load_config(stack.config.path)
        await stack.start()
        http = stack.http
        for wrong in ("", "brokr", 0, []):
            for path in ("/v1/halt", "/v1/resume"):
                assert (await http.post(path, json={"session": wrong})).status_code == 422
        own = (await http.post("/v1/halt", json={"session": "broker", "reason": "odd"})).json()
        assert (own["halted"], own["session"], own["reason"]) == (True, "broker", "odd")
        seen = (await http.get("/v1/halt")).json()
        assert (seen["halted"], seen["sessions"]) == (False, own["sessions"])
        sessions = (await http.get("/v1/sessions")).json()["sessions"]
        assert [one.get("halted") for one in sessions] == [True, None]
        metrics = (await http.get("/metrics")).text
        for name, is_halted, status in (("broker", 1, 423), ("other", 0, 201)):
            assert f'fixsafe_session_halted{{session="{name}"}} {is_halted}.0' in metrics
            placed = await http.put(f"/v1/orders/{name}", json=RESTING | {"session": name})
            assert placed.status_code == status

        seen = (await http.post("/v1/halt", json={"reason": "all"})).json()
        stale = {"session": "broker", "expect": {"reason": "another"}}
        assert (await http.post("/v1/resume", json=stale)).status_code == 409
        held = (await http.post("/v1/resume", json={"session": "broker", "expect": own})).json()
        assert (held["halted"], held["reason"]) == (True, "all")
        assert not (await http.post("/v1/resume", json={"expect": seen})).json()["halted"]
        await stack.stop()


async def test_a_wrong_deadman_call_is_named(stack):
    for name, body in (
        ("label", {"seconds": 1}),
        ("label", {"label": "", "seconds": 1}),
        ("seconds", {"label": "mm"}),
        *(("seconds", {"label": "mm", "seconds": one}) for one in (None, -1, True, "x", 1e9)),
    ):
        answer = await stack.http.post("/v1/deadman", json=body)
        assert (answer.status_code, answer.json()["message"].split(":")[0]) == (422, name)


async def test_a_bare_slash_is_part_of_a_key_where_it_can_mean_nothing_else(stack):
    http = stack.http
    assert (await http.put("/v1/orders/mm/BTC/USD", json=RESTING)).status_code == 201
    assert (await http.put("/v1/orders/mm%2FBTC%2FUSD", json=RESTING)).status_code == 200
    assert (await http.get("/v1/orders/mm/BTC/USD/story")).json()["steps"]
    assert (await http.post("/v1/orders/mm/BTC/USD/cancel")).json()["key"] == "mm/BTC/USD"
    for path, status in (("k/", 404), ("k//a", 404), ("k/cancel", 405), ("k/a/story", 405)):
        assert (await http.put(f"/v1/orders/{path}", json=RESTING)).status_code == status
    for path, key in (
        ("cancel", "cancel"),
        ("k%2Fcancel", "k/cancel"),
        ("k/cancel/a", "k/cancel/a"),
    ):
        assert (await http.put(f"/v1/orders/{path}", json=RESTING)).json()["key"] == key


@pytest.mark.parametrize("path", ["orders", "blotter"])
async def test_lists_select(stack, path):
    for key, label in (("a", "mm"), ("b", None)):
        await stack.gateway.place(key, **RESTING, label=label)
    page = (await stack.http.get(f"/v1/{path}?label=mm&symbol=aapl&since=2020-01-01")).json()
    assert [order["key"] for order in page["orders"]] == ["a"]
    assert (await stack.http.get(f"/v1/{path}?until=2020-01-01")).json()["orders"] == []
    assert (await stack.http.get(f"/v1/{path}?since=yesterday")).status_code == 422


async def test_a_stream_from_now_says_where_to_resume_before_any_event(stack):
    async def first(field, **headers):
        async with stack.http.stream("GET", "/v1/events?after=now", headers=headers) as stream:
            line = await anext(one async for one in stream.aiter_lines() if one.startswith(field))
        return json.loads(line.removeprefix(field))

    start = await first("id:")
    await stack.gateway.place("missed", **RESTING)
    assert (await first("data:", **{"Last-Event-ID": str(start)}))["key"] == "missed"
