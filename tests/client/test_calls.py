"""Each client gives what the gateway gives in process."""

import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import fixsafe
from tests.api.stack import FILLING, RESTING


async def test_an_orders_life(stack, connect):
    client, gateway = connect(stack.config.path), stack.gateway
    assert (await client.place("k", **RESTING)).created
    assert not (await client.place("k", **RESTING)).created
    assert (await client.wait("k", until="ack")).status == "open"
    assert (await client.replace("k", key="r", price=Decimal("98.50"))).pending == "replace"
    assert str((await client.wait("k", "ack")).price) == "98.50"
    stack.sim.do(stack.venue.fill, stack.venue.orders[0], 30)
    await client.cancel("k")
    order = await client.wait("k")
    assert (order.status, order.filled_qty) == ("canceled", 30)
    assert order == await client.get("k") == await gateway.get("k")
    assert await client.story("k") == await gateway.story("k")
    assert await client.page(limit=1) == await gateway.page(limit=1)
    assert await client.positions() == await gateway.positions()
    assert await client.sessions() == await gateway.sessions()
    assert await client.foreign() == []
    assert await anext(client.events(after=2)) == await anext(gateway.events(after=2))


async def test_every_kind_of_field_arrives_as_it_would_in_process(stack, connect):
    fields = RESTING | {
        "symbol": "é€",
        "qty": Decimal("123456789012345678.123456789012345678"),
        "price": 1e-05,
        "tif": "gtd",
        "expire_time": datetime(2099, 1, 31, 21, tzinfo=UTC),
        "instrument": fixsafe.Instrument(strike=Decimal("1E+2"), put_or_call="put"),
        "tags": {100: "XNAS", 110: 0.1},
    }
    order = await connect(stack.config).place("k", **fields)
    assert (order.qty, str(order.price)) == (fields["qty"], "0.00001")
    assert not (await stack.gateway.place("k", **fields)).created


async def test_batches_and_all_pages(stack, connect):
    client = connect(stack.config)
    await client.place_many(FILLING | {"key": f"k{number}"} for number in range(1000))
    results = await client.place_many([RESTING | {"key": "k0"}, RESTING | {"key": "new"}, {}])
    kinds = [fixsafe.KeyConflict, fixsafe.Order, fixsafe.InvalidRequest]
    assert [type(result) for result in results] == kinds and results[1].created
    assert len({order.key for order in await client.orders(session="broker")}) == 1001


@pytest.mark.parametrize("key", [".", "..", "a:b.c_d-e", "replace", "x" * 128])
async def test_any_valid_key_works(stack, connect, key):
    client = connect(stack.config)
    assert (await client.place(key, **RESTING)).key == key
    assert (await client.cancel(key)).key == (await client.wait(key)).key == key


async def test_errors_are_the_gateways_own(stack, connect):
    await stack.gateway.place("k", **RESTING)
    await stack.gateway.wait("k", "ack")
    keys = ["", "a/b?c", "k?x", "k#", "%6b", "x" * 10**5, "\ud800", 7]
    prices = [float("nan"), Decimal("sNaN"), Decimal("1e999999999"), 10**5000, b"1", {1}]
    calls = [
        *((fixsafe.InvalidRequest, lambda to, k=k: to.place(k, **RESTING)) for k in keys),
        *(
            (fixsafe.InvalidRequest, lambda to, p=p: to.replace("k", key="r", qty=5, price=p))
            for p in prices
        ),
        (fixsafe.KeyConflict, lambda to: to.place("k", **FILLING)),
        (fixsafe.NotFound, lambda to: to.get("missing")),
        (fixsafe.NotFound, lambda to: to.wait("missing")),
        (fixsafe.NotFound, lambda to: to.reset("missing")),
        (fixsafe.WaitTimeout, lambda to: to.wait("k", timeout=0.05)),
        (fixsafe.InvalidRequest, lambda to: to.wait("k", until="soon")),
        (fixsafe.WrongState, lambda to: to.resolve("k", status="not_placed", note="n")),
    ]
    for target in (connect(stack.config), stack.gateway):
        for error, call in calls:
            with pytest.raises(error):
                await call(target)
        with pytest.raises(fixsafe.InvalidRequest):
            await anext(target.events(after=10**6))


async def test_resolve_and_sequence_numbers(stack, connect):
    await stack.doubt("k")
    client = connect(stack.config)
    order = await client.resolve("k", status="filled", note="desk", filled_qty=100, avg_price=99.5)
    assert (order.status, order.avg_price) == ("filled", Decimal("99.5"))
    assert (await client.set_seq("broker", next_out=500)).next_out >= 500
    assert (await client.reset("broker")).next_out < 500


async def test_a_wrong_token_or_url_is_refused_at_once(stack, connect):
    with pytest.raises(fixsafe.Unauthorized):
        await connect(stack.config.api.url, "wrong").sessions()
    with pytest.raises(fixsafe.Unauthorized):
        await anext(connect(stack.config.api.url, "wrong").events())
    with pytest.raises(fixsafe.ConfigError, match="url"):
        connect(stack.config.api.listen, stack.token)
    with pytest.raises(fixsafe.ConfigError) as refused:
        connect(stack.config.api.url, "secret\nword")
    assert "secret" not in str(refused.value)


def test_the_client_loads_neither_the_server_nor_the_store():
    program = """
import sys, fixsafe
assert not {"httpx", "msgspec"} & set(sys.modules)
fixsafe.Client, fixsafe.AsyncClient, fixsafe.Order
assert not {"aiohttp", "lmdb"} & set(sys.modules)
from fixsafe import *
"""
    subprocess.run([sys.executable, "-c", program], check=True)
