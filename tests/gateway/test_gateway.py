import asyncio
import gc

import pytest

from fixsafe.errors import InvalidRequest, StoreBusy, StoreError, Unavailable, WaitTimeout
from fixsafe.gateway.clock import Clock
from fixsafe.gateway.gateway import Gateway
from fixsafe.sim import Server
from fixsafe.store.records import TurnEntry
from fixsafe.store.store import Store
from tests.rig import ORDER, write_config


@pytest.fixture
async def server():
    async with Server() as server:
        yield server


@pytest.fixture
def config(tmp_path, server):
    return write_config(tmp_path, port=server.port, target_comp_id="VENUE", reconnect=0.01)


async def test_callers_that_race_on_one_key_make_one_order(config, server):
    async with Gateway.open(config) as gateway:
        orders = await asyncio.gather(*(gateway.place("k", **ORDER) for _ in range(20)))
        await gateway.wait("k", until="ack")
    assert (sum(order.created for order in orders), len(server.venue.orders)) == (1, 1)
    assert server.venue.received[-1].message.type == "5"


async def test_a_batch_fails_item_by_item(config):
    async with Gateway.open(config) as gateway:
        results = await gateway.place_many([{"key": "a", **ORDER}, ORDER, {"key": "a", **ORDER}])
    assert [getattr(result, "created", None) for result in results] == [True, None, False]
    assert isinstance(results[1], InvalidRequest)


async def test_a_failed_commit_sends_and_acknowledges_nothing(config, server, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is full")

    async with Gateway.open(config) as gateway:
        await gateway.place("a", **ORDER)
        await gateway.wait("a", until="ack")
        with monkeypatch.context() as patch:
            patch.setattr(Store, "append", fail)
            with pytest.raises(Unavailable, match="disk is full"):
                await gateway.place("b", **ORDER)
        with pytest.raises(StoreError):
            await gateway.stopped()
    async with Gateway.open(config) as gateway:
        assert [order.key for order in await gateway.orders()] == ["a"]
    assert len(server.venue.orders) == 1


async def test_waiters_hear_of_timeouts_and_of_the_end(config):
    async with Gateway.open(config) as gateway:
        await gateway.place("k", **ORDER)
        waiter = asyncio.create_task(gateway.wait("k"))
        with pytest.raises(WaitTimeout):
            await gateway.wait("k", timeout=0.01)
    with pytest.raises(Unavailable):
        await waiter


async def test_a_second_gateway_is_refused(config):
    async with Gateway.open(config) as gateway:
        with pytest.raises(StoreBusy):
            async with Gateway.open(config):
                pass
        assert (await gateway.place("k", **ORDER)).created


@pytest.mark.parametrize(
    ("boot", "utc", "uptime", "monotonic", "is_age_known"),
    [
        (7, 1001.0, 540.0, 90, True),  # the same boot: the uptime counts, whatever the clock says
        (7, 900.0, 540.0, 90, True),
        (8, 1060.0, 540.0, 50, True),  # another machine's uptime means nothing
        (8, 1060.0, 20.0, 50, True),
        (8, 900.0, 540.0, 50, False),
        (7, 900.0, 20.0, 50, False),  # a virtual machine that was put back
    ],
)
def test_a_pause_is_measured_by_uptime_within_one_boot(boot, utc, uptime, monotonic, is_age_known):
    last = TurnEntry(at=1000.0, monotonic=50.0, boot=7, uptime=500.0, last_id=0, sessions={})
    clock = Clock(last, utc, uptime, boot)
    assert (uptime + clock.offset, clock.is_age_known) == (monotonic, is_age_known)


def test_two_machines_that_tell_no_boot_id_are_not_taken_for_one():
    last = TurnEntry(at=1000.0, monotonic=50.0, boot=0, uptime=500.0, last_id=0, sessions={})
    assert 540.0 + Clock(last, 1001.0, 540.0, boot=0).offset == 50


@pytest.mark.parametrize(("before", "meanwhile"), [(700, 20_000), (0, 0), (50_000, 50_000)])
async def test_garbage_collection_is_rarer_only_while_it_is_open(config, before, meanwhile):
    usual = gc.get_threshold()
    gc.set_threshold(before)
    try:
        async with Gateway.open(config):
            assert gc.get_threshold()[0] == meanwhile
        assert gc.get_threshold() == (before, *usual[1:])
    finally:
        gc.set_threshold(*usual)
