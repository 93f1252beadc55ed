import re

import msgspec

from fixsafe.api import console
from fixsafe.api.app import make_app
from fixsafe.api.openapi import OPERATIONS
from tests.api.stack import FILLING


async def test_the_description_has_each_route_and_no_other(stack):
    routes = {
        (route.method.lower(), route.resource.canonical)
        for route in make_app(stack.served, "token").router.routes()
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
