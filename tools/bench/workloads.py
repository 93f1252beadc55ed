"""fixsafe with default settings. An order counts once it and its acknowledgement are on disk."""

import asyncio
import json
import sys
import time
import uuid
from http.client import HTTPConnection

from fixsafe import Client, Gateway
from fixsafe.config.loading import load_config
from fixsafe.config.token import read_token
from tools.bench.site import ORDER, PATIENCE, print_result

BATCH = 1000


def make_keys(count, kind):
    start = time.time_ns()
    return [uuid.uuid4().hex if kind == "random" else f"order-{start + n}" for n in range(count)]


def require_open(key, status):
    if status not in ("open", "filled"):
        sys.exit(f"{key} is {status}")


async def in_process(config, keys, in_flight):
    remaining, round_trips = iter(keys), []

    async def trade(gateway):
        for key in remaining:
            began = time.perf_counter()
            await gateway.place(key, **ORDER)
            require_open(key, (await gateway.wait(key, until="ack")).status)
            round_trips.append(time.perf_counter() - began)

    async with Gateway.open(config) as gateway:
        async with asyncio.timeout(PATIENCE):
            while (await gateway.sessions())[0].state != "ready":
                await asyncio.sleep(0.01)
        began = time.perf_counter()
        await asyncio.gather(*(trade(gateway) for _ in range(in_flight)))
        print_result(len(keys), time.perf_counter() - began, round_trips)


def batches(config, keys):
    with Client.from_config(config) as client:
        began = time.perf_counter()
        for start in range(0, len(keys), BATCH):
            client.place_many([{"key": key, **ORDER} for key in keys[start : start + BATCH]])
        # Acknowledgements come in order, so the last one stands for all.
        require_open(keys[-1], client.wait(keys[-1], until="ack").status)
        print_result(len(keys), time.perf_counter() - began)
        if client.page(status="sent").orders:
            sys.exit("an order has no acknowledgement")


def one_by_one(keys, place):
    round_trips = []
    for key in keys:
        began = time.perf_counter()
        require_open(key, place(key))
        round_trips.append(time.perf_counter() - began)
    print_result(len(keys), sum(round_trips), round_trips)


def plain_http(config, keys):
    settings = load_config(config)
    http, body = HTTPConnection("127.0.0.1", settings.api.port), json.dumps(ORDER).encode()
    headers = {"Authorization": f"Bearer {read_token(settings)}"}

    def place(key):
        http.request("PUT", f"/v1/orders/{key}?wait=ack", body, headers)
        return json.load(http.getresponse()).get("status")

    one_by_one(keys, place)


def python_client(config, keys):
    with Client.from_config(config) as client:
        one_by_one(keys, lambda key: client.wait(client.place(key, **ORDER).key, "ack").status)


def main(workload, config, count, in_flight=1, kind="counter"):
    keys = make_keys(int(count), kind)
    if workload == "in_process":
        asyncio.run(in_process(config, keys, int(in_flight)))
    else:
        {run.__name__: run for run in (batches, plain_http, python_client)}[workload](config, keys)


if __name__ == "__main__":
    main(*sys.argv[1:])
