"""Selection, halts, the dead-man timer and keys, through both clients and in process."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import fixsafe
from tests.api.stack import FILLING, RESTING


@pytest.fixture
async def callers(stack, connect):
    return connect(stack.config), stack.gateway


async def test_selection(callers):
    client, gateway = callers
    await client.place("a", **FILLING, label="mm")
    await client.place("b", **RESTING, label="mm", account="A")
    await client.place("c", **RESTING)
    await client.wait("a")
    now = datetime.now(UTC)
    for caller in callers:
        found = await caller.orders(label="mm", since=now.date() - timedelta(1), until=now)
        assert [(order.key, order.label) for order in found] == [("a", "mm"), ("b", "mm")]
        assert [one.label for one in await caller.positions(label="mm")] == ["mm"]
        assert await caller.positions(label="other") == await caller.cancel_all(since=now) == []
        for call in (caller.cancel_all, caller.orders, caller.positions):
            for wrong in ({"label": ""}, {"symbol": ""}, {"session": ""}, {"lable": "mm"}):
                with pytest.raises(fixsafe.InvalidRequest):
                    await call(**wrong)
    assert await client.cancel_all(account="A") == ["b"]
    assert (await gateway.get("c")).pending is None


async def test_the_errors_of_a_batch_carry_their_keys(callers):
    await callers[1].place("taken", **RESTING)
    batch = [{"key": "taken", **FILLING}, {"key": "no-qty"}, {"key": "a b", **RESTING}, RESTING, 5]
    for caller in callers:
        errors = await caller.place_many(batch)
        assert [error.key for error in errors] == ["taken", "no-qty", "a b", None, None]
        assert isinstance(errors[0], fixsafe.KeyConflict)


async def test_keys_may_hold_slashes(callers):
    client, _ = callers
    for key in ("BTC/USD-1", "a/cancel", "/", "a//b/", "a/../b", "orders/x"):
        assert (await client.place(key, **RESTING)).key == key
        await client.replace(key, key=f"{key}/r", price="98")
        assert (await client.wait(key, "ack")).price == 98
        assert (await client.cancel(key)).key == key and await client.story(key)
        assert (await client.adjust(key, symbol="A", qty=1, note="x")).key == key


@pytest.mark.parametrize("kind", ["Client", "AsyncClient", "Gateway"])
async def test_events_from_now_begin_at_the_call_and_go_on_across_a_restart(stack, kind):
    async def call(function, *arguments, **fields):
        if kind == "Client":
            return await asyncio.to_thread(function, *arguments, **fields)
        result = function(*arguments, **fields)
        return result if hasattr(result, "asend") else await result

    await stack.gateway.place("old", **RESTING)
    await stack.gateway.wait("old", "ack")
    last = stack.gateway.queries.last_event
    caller = (
        stack.gateway if kind == "Gateway" else getattr(fixsafe, kind).from_config(stack.config)
    )
    events = await call(caller.events, "now")
    await call(caller.place, "new", **RESTING)
    if kind != "Gateway":
        await stack.stop()
        await stack.start()
    first = await call(next if kind == "Client" else anext, events)
    assert (first.id, first.key) == (last + 1, "new")
    for one in (events,) if kind == "Gateway" else (events, caller):
        await (asyncio.to_thread(one.close) if kind == "Client" else one.aclose())


async def test_a_deadman_and_a_sessions_halt(callers):
    client, gateway = callers
    await client.place("quote", **RESTING, label="mm")
    assert (await client.halt("bad feed", session="broker")).halted
    events = gateway.events("now")
    timer = await client.deadman("mm", 0.05)
    assert timer.fires_at and not timer.has_fired
    assert (await client.wait("quote")).status == "canceled"
    fired = await anext(event async for event in events if event.alert)
    assert (fired.type, fired.label) == ("deadman", "mm")
    assert await client.deadman("mm", 0) == fixsafe.Deadman("mm", 0, None, True)
    assert await client.halt_state() == await gateway.halt_state()
    assert not (await client.resume(session="broker")).halted
