from tests.api.stack import RESTING


async def test_halt_and_resume(stack):
    http = stack.http
    halted = await http.post("/v1/halt", json={"reason": "bad feed"})
    assert (halted.status_code, halted.json()["reason"]) == (200, "bad feed")
    assert (await http.get("/v1/halt")).json() == halted.json()
    assert (await http.get("/v1/sessions")).json()["halted"] is True
    assert (await http.put("/v1/orders/k", json=RESTING)).status_code == 423
    resumed = await http.post("/v1/resume")
    assert resumed.json() == {"halted": False, "since": None, "reason": None}
    assert (await http.put("/v1/orders/k", json=RESTING)).status_code == 201
    assert (await http.post("/v1/halt")).json()["halted"] is True


async def test_cancel_all_keeps_to_its_scope(stack):
    await stack.gateway.place("a", **RESTING)
    await stack.gateway.place("b", **RESTING | {"symbol": "MSFT"})
    assert (await stack.http.post("/v1/cancel-all", json={"symbl": "MSFT"})).status_code == 422
    answer = await stack.http.post("/v1/cancel-all", json={"symbol": "MSFT"})
    assert (answer.status_code, answer.json()) == (202, {"canceling": ["b"]})
    await stack.gateway.wait("b")
    assert (await stack.http.post("/v1/cancel-all")).json() == {"canceling": ["a"]}
