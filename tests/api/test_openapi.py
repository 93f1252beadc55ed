import re

import jsonschema
import msgspec

from fixsafe.api import console
from fixsafe.api.app import make_app
from fixsafe.api.openapi import OPERATIONS
from tests.api.stack import FILLING, RESTING


async def test_the_description_has_each_route_and_no_other(stack):
    routes = {
        (route.method.lower(), route.resource.canonical)
        for route in make_app(stack.served).router.routes()
        if route.method != "HEAD" and route.resource.canonical not in console.FILES.keys() - {"/"}
    }
    answer = await stack.http.get("/openapi.json")
    paths, schemas = answer.json()["paths"], answer.json()["components"]["schemas"]
    assert routes == {(method, path) for path in paths for method in paths[path]}
    assert set(re.findall(r"#/components/schemas/([^\"]+)", answer.text)) <= set(schemas)


async def test_the_routes_behave_as_described(stack):
    await stack.gateway.place("k", **FILLING)
    await stack.gateway.wait("k")
    paths = (await stack.http.get("/openapi.json")).json()["paths"]
    for operation in OPERATIONS:
        method, template = operation.route.split()
        path = template.format(key="k", name="broker")
        bare = await stack.http.request(method, path, headers={"Authorization": ""})
        assert (bare.status_code == 401) == bool(paths[template][method.lower()]["security"]), path
        if path.startswith("/v1"):
            refusal = (await stack.http.request(method, f"{path}?unknown=1")).json()["message"]
            assert refusal.endswith(f"takes {', '.join(operation.query) or 'none'}"), path
        if method == "GET" and not isinstance(operation.answer, str):
            msgspec.json.decode((await stack.http.get(path)).content, type=operation.answer)


async def test_the_books_are_as_described(stack):
    described = (await stack.http.get("/openapi.json")).json()

    async def check(method, template, status, body=None):
        operation = described["paths"][template][method.lower()]
        answer = await stack.http.request(method, template.format(key="k"), json=body)
        assert answer.status_code == status, answer.text
        parts = [(operation["responses"][str(status)], answer.json())]
        for part, value in parts + ([(operation["requestBody"], body)] if body else []):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": described["components"]})

    adoption = RESTING | {"cl_ord_id": "QF-1", "tif": "gtc", "instrument": {"currency": "USD"}}
    adjustment = {"symbol": "AAPL", "set": "5", "price": "9.5", "note": "Opening"}
    for status in (201, 200):
        await check("POST", "/v1/orders/{key}/adopt", status, adoption)
        await check("PUT", "/v1/adjustments/{key}", status, adjustment)
    await check("POST", "/v1/adjustments", 200, [adjustment | {"key": "other"}])
    for path in ("/v1/adjustments", "/v1/positions"):
        await check("GET", path, 200)
