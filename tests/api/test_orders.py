import asyncio
import json

import pytest

from tests.api.stack import FILLING, RESTING, until

START = '{"symbol": "AAPL", "side": "buy", "price": 99, '


async def test_a_key_is_placed_once(stack):
    first = await stack.http.put("/v1/orders/k?wait=done", json=FILLING)
    again = await stack.http.put("/v1/orders/k", json=FILLING | {"qty": 100.0})
    other = await stack.http.put("/v1/orders/k", json=RESTING)
    assert [answer.status_code for answer in (first, again, other)] == [201, 200, 409]
    assert first.json() == again.json() == (await stack.http.get("/v1/orders/k")).json()
    assert (first.json()["status"], first.json()["filled_qty"]) == ("filled", "100")
    assert other.json()["error"] == "key_conflict"
    assert len(stack.venue.orders) == 1


async def test_a_wait_that_runs_out_answers_with_the_order(stack):
    await stack.http.put("/v1/orders/seen?wait=ack", json=RESTING)
    answer = await stack.http.put("/v1/orders/k?wait=done&timeout=0.05", json=RESTING)
    assert (answer.status_code, answer.json()["key"]) == (201, "k")
    assert "created" not in answer.json()
    answer = await stack.http.get("/v1/orders/seen?wait=done&timeout=0")
    assert (answer.status_code, answer.json()["status"]) == (200, "open")


async def test_replace_cancel_story_and_positions(stack):
    http = stack.http
    await http.put("/v1/orders/k?wait=ack", json=RESTING)
    replaced = await http.post("/v1/orders/k/replace?wait=ack", json={"key": "r", "price": 98.5})
    assert (replaced.status_code, replaced.json()["price"]) == (202, "98.5")
    stack.sim.do(stack.venue.fill, stack.venue.orders[0], 30)
    canceled = await http.post("/v1/orders/k/cancel?wait=done")
    assert (canceled.status_code, canceled.json()["status"]) == (202, "canceled")
    assert (await http.post("/v1/orders/k/cancel", json={})).status_code == 202
    assert len((await http.get("/v1/orders/k/story")).json()["steps"]) >= 5
    [position] = (await http.get("/v1/positions")).json()["positions"]
    assert (position["symbol"], position["net_qty"]) == ("AAPL", "30")


async def test_a_batch_answers_each_order_in_its_place(stack):
    orders = [
        RESTING | {"key": "a"},
        RESTING | {"key": "a"},
        FILLING | {"key": "a"},
        RESTING | {"key": "b", "qty": float("nan")},
        RESTING | {"key": "\ud800"},
        7,
    ]
    answer = await stack.http.post("/v1/orders", content=json.dumps(orders))
    assert [(item["key"], item.get("created"), item.get("error")) for item in answer.json()] == [
        ("a", True, None),
        ("a", False, None),
        ("a", None, "key_conflict"),
        ("b", None, "invalid"),
        (None, None, "invalid"),
        (None, None, "invalid"),
    ]
    too_many = [RESTING | {"key": f"k{number}"} for number in range(1001)]
    assert (await stack.http.post("/v1/orders", json=too_many)).status_code == 422
    assert len(await stack.gateway.orders()) == 1


async def test_pages_follow_their_cursor(stack):
    await stack.http.post("/v1/orders", json=[RESTING | {"key": key} for key in "abc"])
    first = (await stack.http.get("/v1/orders?status=&session=&limit=2&after=")).json()
    rest = (await stack.http.get("/v1/orders", params={"after": first["next"]})).json()
    assert [order["key"] for order in first["orders"] + rest["orders"]] == list("abc")
    assert rest["next"] is None


@pytest.mark.parametrize(
    ("given", "sent"),
    [("1e-05", "0.00001"), ("1234567890.123456789012345678",) * 2, ("1E2", "100")],
)
async def test_a_json_number_keeps_every_digit(stack, given, sent):
    answer = await stack.http.put(
        "/v1/orders/k?wait=ack",
        content=f'\ufeff{START}"qty": {given}}}',
        headers={"Content-Type": "application/x-www-form-urlencoded; charset=nonsense"},
    )
    assert answer.json()["qty"] == sent == f"{stack.venue.orders[0].terms.qty:f}"


async def test_bad_input_is_named_and_nothing_is_stored(stack):
    numbers = ["NaN", "-Infinity", "1e999999999", "1e" + "9" * 40, "9" * 10**6, "0." + "1" * 10**6]
    cases = [("", f'{START}"qty": {number}}}', "qty") for number in numbers]
    cases += [
        ("", f'{START}"qty": "1,000"}}', "qty"),
        ("", f'{START}"qty": 1, "qty": 1000}}', "'qty' is given twice"),
        ("", f'{START}"qty": 1, "account": "A\\u0001"}}', "account"),
        ("", f'{START}"qty": 1, "self": 1}}', "self"),
        ("", f'{START}"qty": 1, "\\ud800": 1}}', "unknown field"),
        ("", f'{START}"qty": 1, "tags": {"[" * 200}{"]" * 200}}}', "tags"),
        ("", "[" * 10**6, "nested"),
        ("", START, "not valid JSON"),
        ("", "", "not valid JSON"),
        ("", b'{"symbol": "\xff"}', "not valid JSON"),
        ("", "[]", "object"),
    ]
    queries = ["wait=soon", "wait=ack&timeout=nan", "wait=ack&timeout=-1", "wait=ack&timeout=3601"]
    cases += [(query, json.dumps(RESTING), query.split("&")[-1].split("=")[0]) for query in queries]
    cases += [(query, json.dumps(RESTING), "wait") for query in ("wiat=ack", "wait=ack&wait=done")]
    for query, body, named in cases:
        answer = await stack.http.put(f"/v1/orders/k?{query}", content=body)
        assert (answer.status_code, answer.json()["error"]) == (422, "invalid"), (query, body[:80])
        assert named in answer.json()["message"]
    assert await stack.gateway.orders() == []


async def test_a_client_that_leaves_loses_nothing_and_leaves_no_waiter(stack):
    tasks = asyncio.all_tasks()
    _, writer = await stack.send_raw("PUT /v1/orders/k?wait=done", json.dumps(RESTING).encode())
    await until(lambda: stack.venue.orders)
    writer.transport.abort()
    await until(lambda: asyncio.all_tasks() <= tasks)
    stack.sim.do(stack.venue.fill, stack.venue.orders[0], 100)
    assert (await stack.gateway.wait("k")).status == "filled"


async def test_clients_that_leave_during_a_commit_do_not_disturb_the_others(stack):
    async def leave(key):
        _, writer = await stack.send_raw(f"PUT /v1/orders/{key}", json.dumps(FILLING).encode())
        writer.close()

    staying = [stack.http.put(f"/v1/orders/stay{n}?wait=done", json=FILLING) for n in range(20)]
    *answers, _ = await asyncio.gather(*staying, asyncio.gather(*map(leave, range(50))))
    assert {answer.json()["status"] for answer in answers} == {"filled"}
    stored = [await stack.gateway.wait(order.key) for order in await stack.gateway.orders()]
    assert len(stored) == len(stack.venue.orders)


async def test_of_two_verdicts_in_one_turn_on_what_both_saw_only_the_first_holds(stack):
    await stack.doubt("k")
    seen = {"status": "in_doubt", "resolution": None}
    first, second = await asyncio.gather(
        stack.gateway.resolve("k", status="filled", note="Ann", expect=seen),
        stack.gateway.resolve("k", status="not_placed", note="Bob", expect=seen),
        return_exceptions=True,
    )
    assert first.status == (await stack.gateway.get("k")).status == "filled"
    assert 'now filled, with 100 of 100 filled, by the verdict "Ann"' in str(second)

    for more, status in (
        ({"expect": seen}, 409),
        ({"expect": {"resolution": {"note": "Eve"}}}, 409),
        ({"expect": {"staus": "filled"}}, 422),
        ({"expect": ["status"]}, 422),
        ({"expect": {"filled_qty": "100", "resolution": {"note": "Ann"}}}, 200),
        ({"status": "canceled"}, 200),
    ):
        body = {"status": "not_placed", "note": "Bob"} | more
        assert (await stack.http.post("/v1/orders/k/resolve", json=body)).status_code == status
