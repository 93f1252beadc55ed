"""`fixsafe mcp` in its own process, with the SDK's client."""

import jsonschema
from mcp import Client, StdioServerParameters

import fixsafe
from tests.api.stack import FILLING, RESTING
from tests.installed import COMMAND

READING = {"list_orders", "get_order", "list_positions", "list_sessions"}


def model(stack, *options):
    arguments = ["mcp", "--config", str(stack.config.path), *options]
    return Client(StdioServerParameters(command=str(COMMAND), args=arguments))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == ("error" in result.structured_content)
    return result.structured_content


async def test_it_is_read_only_unless_orders_are_allowed(stack):
    await stack.gateway.place("k", **FILLING)
    await stack.gateway.wait("k")
    async with model(stack) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools if tool.annotations.read_only_hint} == READING
        assert len(tools) == len(READING)
        assert "no such tool" in (await call(client, "place_order", key="x", **RESTING))["message"]
        assert (await call(client, "list_orders", status="filled"))["orders"][0]["key"] == "k"
        assert (await call(client, "list_positions"))["positions"][0]["net_qty"] == "100"
        assert (await call(client, "list_sessions"))["sessions"][0]["state"] == "ready"
        assert (await call(client, "get_order", key="nope"))["error"] == "not_found"
    assert len(stack.venue.orders) == 1


async def test_a_model_can_use_a_profiles_own_names_and_change_tags(stack):
    given = RESTING | {"key": "k", "side": "buy_minus", "type": "peg_mid", "tif": "gtx"}
    change = {"order_key": "k", "key": "r", "display_qty": "5", "tags": [["100", "XNAS"]]}
    async with model(stack, "--allow-orders") as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        for tool, arguments in (("place_order", given), ("replace_order", change)):
            jsonschema.validate(arguments, schemas[tool])
            order = await call(client, tool, **arguments)
    assert (order["status"], order["type"], order["tags"]) == ("open", "peg_mid", [[100, "XNAS"]])
    assert order["like"] == {"side": "buy", "type": "limit", "tif": "day"}
    terms = stack.venue.orders[0].terms
    assert (terms.side, terms.type, terms.tif) == ("buy_minus", "pegged", "gtx")


async def test_a_model_that_repeats_itself_makes_one_order(stack):
    async with model(stack, "--allow-orders") as client:
        for tool in (await client.list_tools()).tools:
            assert tool.annotations.idempotent_hint
            assert tool.name in READING or "key" in tool.input_schema["required"]
        orders = [await call(client, "place_order", key="k", **RESTING) for _ in range(2)]
        assert [(one["status"], one["created"]) for one in orders] == [
            ("open", True),
            ("open", False),
        ]
        for _ in range(2):
            replaced = await call(client, "replace_order", order_key="k", key="r", price=98.5)
            assert (replaced["price"], len(replaced["chain"])) == ("98.5", 2)
        late = await call(client, "place_order", key="late", max_age="0.000001", **RESTING)
        assert "new key" in late["advice"]
        assert (await call(client, "cancel_order", key="k"))["status"] == "canceled"

        for wrong, name in (
            ({"key": "x", "post_olny": True}, "post_olny"),
            ({"key": "x", "instrument": {"strik": "1"}}, "strik"),
            ({"key": "x", "price": 0.12345678901234567}, "price"),
            ({"key": 5}, "key"),
            ({}, "key"),
        ):
            assert name in (await call(client, "place_order", **RESTING | wrong))["message"]
    assert len(stack.venue.orders) == 1


async def test_doubt_and_a_lost_gateway_are_results_that_say_to_wait(stack):
    await stack.doubt("k")
    async with model(stack, "--allow-orders") as client:
        doubt = await call(client, "place_order", key="k", **RESTING)
        await stack.stop()
        lost = await call(client, "place_order", key="other", **RESTING)
    assert (doubt["status"], lost["status"]) == ("in_doubt", "unknown")
    assert all("Wait" in one["advice"] and "new key" in one["advice"] for one in (doubt, lost))


def check_portable(schema):
    """Hosts differ in what they take. All take one type, and arrays and objects spelled out."""
    assert schema["type"] in ("string", "integer", "boolean", "array", "object"), schema
    if schema["type"] == "array":
        check_portable(schema["items"])
    if schema["type"] == "object":
        assert set(schema.get("required", ())) <= schema["properties"].keys()
        for inner in schema["properties"].values():
            check_portable(inner)


async def test_every_schema_is_one_that_any_host_takes(stack):
    async with model(stack, "--allow-orders") as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        for schema in schemas.values():
            jsonschema.Draft202012Validator.check_schema(schema)
            check_portable(schema)
        placing = schemas["place_order"]
        assert placing["properties"].keys() == {"key", *fixsafe.OrderFields.__annotations__}
        order = RESTING | {"key": "k", "tags": [["100", "XNAS"]], "max_age": "5"}
        jsonschema.validate(order, placing)
        assert (await call(client, "place_order", **order))["status"] == "open"
    assert [one.message.get(100) for one in stack.venue.received][-1] == "XNAS"


async def test_it_offers_only_what_its_token_may_do(stack):
    await stack.stop()
    stack.add_tokens(watch={"role": "read"}, bot={"role": "trade", "labels": ["model"]})
    await stack.start()
    await stack.gateway.place("theirs", **FILLING)
    async with model(stack, "--allow-orders", "--token", "watch") as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == READING
        assert (await call(client, "place_order", key="k", **FILLING))["error"] == "forbidden"
        assert (await call(client, "list_orders", label="model"))["orders"] == []
    async with model(stack, "--allow-orders", "--token", "bot") as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        assert schemas["place_order"]["properties"]["label"]["enum"] == ["model"]
        assert (await call(client, "place_order", key="k", **FILLING))["label"] == "model"
        assert [one["key"] for one in (await call(client, "list_orders"))["orders"]] == ["k"]
        await stack.gateway.wait("k")
        [held] = (await call(client, "list_positions", label="model"))["positions"]
        assert held["net_qty"] == "100"
