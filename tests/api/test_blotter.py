import asyncio

from fixsafe.gateway import queries
from tests.api.stack import FILLING, RESTING


async def keys(stack, **query):
    """Follows `next` to the end. Returns the keys and the number of requests."""
    found, requests = [], 0
    while True:
        page = (await stack.http.get("/v1/blotter", params=query)).json()
        found, requests = found + [order["key"] for order in page["orders"]], requests + 1
        if page["next"] is None:
            return found, requests
        query["before"] = page["next"]


async def test_pages_and_searches_miss_nothing_and_do_bounded_work(stack, monkeypatch):
    assert await keys(stack) == ([], 1)
    monkeypatch.setattr(queries, "SEARCHED_AT_ONCE_MAX", 120)
    names = [f"key-{number:03}" for number in range(250)]
    first = await stack.gateway.place("first", **FILLING | {"symbol": "RARE"})
    await stack.gateway.place_many([{"key": name, **RESTING} for name in names])
    await asyncio.gather(*(stack.gateway.wait(name, "ack") for name in names))
    first = await stack.gateway.wait("first")
    assert await keys(stack, limit=100) == ([*names[::-1], "first"], 3)
    assert await keys(stack, search="rar") == (["first"], 3)
    assert await keys(stack, status="filled") == (["first"], 3)
    assert (await keys(stack, search="KEY-12", limit=3))[0] == names[129:119:-1]
    assert (await keys(stack, status="unfinished"))[0] == names[::-1]
    for name in (first.key, first.cl_ord_id, first.order_id):
        assert await keys(stack, search=f" {name} ") == (["first"], 1)
    for query in ("status=lost", "limit=0", "before=x"):
        assert (await stack.http.get(f"/v1/blotter?{query}")).status_code == 422


async def test_a_timeline_holds_its_own_messages_alone(stack):
    await stack.gateway.place_many([{"key": f"k{number}", **RESTING} for number in range(150)])
    await stack.gateway.wait("k3", "ack")
    await stack.gateway.cancel("k3")
    await stack.gateway.wait("k3")
    messages = (await stack.http.get("/v1/orders/k3/timeline")).json()["messages"]
    titles = ["NewOrderSingle", "ExecutionReport", "OrderCancelRequest", "ExecutionReport"]
    assert [message["title"] for message in messages] == titles


async def test_filters(stack):
    for key, symbol in (("first", "F"), ("fifth", "FDX"), ("f3", "F")):
        await stack.gateway.place(key, **RESTING | {"symbol": symbol})
    await stack.gateway.cancel("f3")
    await stack.gateway.wait("f3")
    for query, expected in (
        ({"symbol": "f"}, ["f3", "first"]),
        ({"symbol": " F ", "status": "unfinished"}, ["first"]),
        ({"symbol": "F", "search": "fifth"}, []),
        ({"session": "broker", "search": "fi"}, ["fifth", "first"]),
        ({"session": "other"}, []),
        ({"numbers": "1,3,0,99,3"}, ["f3", "first"]),
        ({"limit": 3}, ["f3", "fifth", "first"]),
    ):
        assert await keys(stack, **query) == (expected, 1), query
    assert (await stack.http.get("/v1/blotter?numbers=1,x")).status_code == 422


async def test_unfinished_orders_are_found_without_a_search(stack, monkeypatch):
    monkeypatch.setattr(queries, "SEARCHED_AT_ONCE_MAX", 5)
    await stack.gateway.place("old", **RESTING)
    await stack.gateway.place_many([{"key": f"k{number}", **FILLING} for number in range(20)])
    await stack.gateway.wait("k19")
    for status in ("unfinished", "open"):
        assert await keys(stack, status=status) == (["old"], 1)
