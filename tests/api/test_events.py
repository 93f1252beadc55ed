import asyncio
import json
import socket

from fixsafe.api import answers
from tests.api.stack import FILLING, RESTING, until


async def first_event(stack, query, headers=None):
    async with stack.http.stream("GET", f"/v1/events{query}", headers=headers) as answer:
        assert answer.headers["Content-Type"] == "text/event-stream"
        lines = answer.aiter_lines()
        async for line in lines:
            if line.startswith("id: "):
                event = json.loads((await anext(lines)).removeprefix("data: "))
                assert line == f"id: {event['id']}"
                return event
    raise AssertionError("the stream ended")


async def test_a_stream_resumes_from_the_query_or_the_header(stack):
    await stack.http.put("/v1/orders/k?wait=done", json=FILLING)
    assert (await first_event(stack, ""))["id"] == 1
    assert (await first_event(stack, "?after=1"))["id"] == 2
    assert (await first_event(stack, "?after=1", {"Last-Event-ID": "2"}))["id"] == 3


async def test_an_idle_stream_is_kept_alive_and_ends_with_its_reader(stack, monkeypatch):
    monkeypatch.setattr(answers, "KEEP_ALIVE_SECONDS", 0.01)
    tasks = asyncio.all_tasks()
    reader, writer = await stack.send_raw("GET /v1/events")
    for _ in range(3):
        await reader.readuntil(b": keep-alive\n\n")
    writer.close()
    await until(lambda: asyncio.all_tasks() <= tasks)


async def test_a_reader_that_stops_reading_is_dropped_and_can_resume(stack, monkeypatch):
    monkeypatch.setattr(answers, "STALL_SECONDS_MAX", 0.2)
    tasks = asyncio.all_tasks()
    reader, writer = await stack.send_raw("GET /v1/events")
    await reader.readuntil(b"id: 1\n")
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    bulky = RESTING | {"tags": {str(20_000 + n): "x" * 1000 for n in range(100)}}
    for number in range(60):
        await stack.gateway.place(f"k{number}", **bulky)
        await stack.gateway.wait(f"k{number}", "ack")
    await until(lambda: asyncio.all_tasks() <= tasks)
    writer.close()
    assert (await first_event(stack, "?after=100"))["id"] == 101
