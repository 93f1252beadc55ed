"""fixsafe with default settings. An order counts once it and its acknowledgement are on disk."""

import asyncio
import itertools
import json
import os
import statistics
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection

from fixsafe import Client, Gateway
from tools.bench.site import ORDER, print_result
from tools.launch import PATIENCE

BATCH = 1000
NEIGHBOURS = 21  # one replace's time is noise, so it is the median of this many in a row


def make_keys(count, kind):
    start = time.time_ns()
    return [uuid.uuid4().hex if kind == "random" else f"order-{start + n}" for n in range(count)]


def require(key, status, until="ack"):
    if status not in (("open", "filled") if until == "ack" else ("filled",)):
        sys.exit(f"{key} is {status}")


async def await_ready(gateway):
    async with asyncio.timeout(PATIENCE):
        while any(session.state != "ready" for session in await gateway.sessions()):
            await asyncio.sleep(0.01)


async def in_process(config, keys, in_flight, until="ack"):
    remaining, round_trips = iter(keys), []

    async def trade(gateway):
        for key in remaining:
            began = time.perf_counter()
            await gateway.place(key, **ORDER)
            require(key, (await gateway.wait(key, until=until)).status, until)
            round_trips.append(time.perf_counter() - began)

    async with Gateway.open(config) as gateway:
        await await_ready(gateway)
        began = time.perf_counter()
        await asyncio.gather(*(trade(gateway) for _ in range(in_flight)))
        print_result(len(keys), time.perf_counter() - began, round_trips)


async def neighbours(config, keys, in_flight):
    """The round trips of one order at a time on the session `other`, beside a busy one."""
    remaining, round_trips = iter(keys), []

    async def trade(gateway, session, own):
        for key in own:
            began = time.perf_counter()
            await gateway.place(key, session=session, **ORDER)
            require(key, (await gateway.wait(key, until="ack")).status)
            if session == "other":
                round_trips.append(time.perf_counter() - began)

    async with Gateway.open(config) as gateway:
        await await_ready(gateway)
        began = time.perf_counter()
        busy = asyncio.gather(*(trade(gateway, "venue", remaining) for _ in range(in_flight)))
        other_keys = itertools.takewhile(lambda _: not busy.done(), map(str, itertools.count()))
        await trade(gateway, "other", other_keys)
        print_result(len(keys), time.perf_counter() - began, round_trips)


def client_of(url):
    return Client(url, os.environ["FIXSAFE_TOKEN"])


def batches(url, keys, in_flight):
    """One caller for each batch in flight."""

    def trade(client, own):
        for start in range(0, len(own), BATCH):
            client.place_many([{"key": key, **ORDER} for key in own[start : start + BATCH]])
        # Acknowledgements come in order, so the last one stands for all.
        require(own[-1], client.wait(own[-1], until="ack").status)

    callers = max(min(in_flight, len(keys)) // BATCH, 1)
    with ExitStack() as stack, ThreadPoolExecutor(callers) as pool:
        clients = [stack.enter_context(client_of(url)) for _ in range(callers)]
        began = time.perf_counter()
        list(pool.map(trade, clients, (keys[first::callers] for first in range(callers))))
        print_result(len(keys), time.perf_counter() - began)
        if clients[0].page(status="sent").orders:
            sys.exit("an order has no acknowledgement")


def one_by_one(keys, place):
    round_trips, first = [], time.perf_counter()
    for key in keys:
        began = time.perf_counter()
        require(key, place(key))
        round_trips.append(time.perf_counter() - began)
    print_result(len(keys), time.perf_counter() - first, round_trips)


def http_caller(url):
    """Its calls return the reply's bytes, once the venue has answered."""
    http = HTTPConnection(url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {os.environ['FIXSAFE_TOKEN']}"}

    def call(method, path, fields):
        http.request(method, f"/v1/orders/{path}?wait=ack", json.dumps(fields).encode(), headers)
        response = http.getresponse()
        if response.status >= 300:
            sys.exit(f"{method} {path} got {response.status}: {response.read().decode()}")
        return response.read()

    return call


def plain_http(url, keys, _):
    call = http_caller(url)
    one_by_one(keys, lambda key: json.loads(call("PUT", key, ORDER))["status"])


def python_client(url, keys, _):
    with client_of(url) as client:
        one_by_one(keys, lambda key: client.wait(client.place(key, **ORDER).key, "ack").status)


def replaces(url, keys, _):
    """One order, replaced under each key in turn. Another has warmed the gateway up."""
    call = http_caller(url)
    for order, own in (("warm-up", keys[:100]), ("quote", keys)):
        call("PUT", order, ORDER)
        times, sizes = [], []
        for number, key in enumerate(own):
            price, began = str(100 + number % 2), time.perf_counter()
            reply = call("POST", f"{order}/replace", {"key": key, "price": price})
            times.append((time.perf_counter() - began) * 1e6)
            sizes.append(len(reply))
            if (state := json.loads(reply))["pending"] or state["price"] != price:
                sys.exit(f"replace {number + 1} did not take effect: {state['reason']}")
    first, last = statistics.median(times[:NEIGHBOURS]), statistics.median(times[-NEIGHBOURS:])
    result = {"first": first, "last": last, "first bytes": sizes[0], "last bytes": sizes[-1]}
    print(json.dumps(result))


def main(workload, config_or_url, count, in_flight, kind="counter", until="ack"):
    keys = make_keys(int(count), kind)
    if workload == "in_process":
        asyncio.run(in_process(config_or_url, keys, int(in_flight), until))
    elif workload == "neighbours":
        asyncio.run(neighbours(config_or_url, keys, int(in_flight)))
    else:
        over_http = {run.__name__: run for run in (batches, plain_http, python_client, replaces)}
        over_http[workload](config_or_url, keys, int(in_flight))


if __name__ == "__main__":
    main(*sys.argv[1:])
