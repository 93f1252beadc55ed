"""On a slow disk a thread appends, and the loop goes on. Here the test holds that thread."""

import asyncio
import threading
from contextlib import suppress
from functools import partial

import pytest

from fixsafe.api.openapi import OPERATIONS
from fixsafe.errors import NotFound, StoreError, Unavailable, WaitTimeout
from fixsafe.gateway import driver
from fixsafe.store.admin.backup import verify
from fixsafe.store.store import Store
from tests.api.stack import FILLING, RESTING, running, until
from tests.installed import PATIENCE
from tests.store.conftest import noise


class Disk:
    """Holds the next append at a point: `in the commit`, or `after the commit`."""

    def __init__(self, monkeypatch):
        self.threads, self.is_holding = set(), False
        self._point, self._error, self._go_on = None, None, threading.Event()
        real = Store.append

        def append(store, batch, before_sync=bool):
            self.threads.add(threading.current_thread())
            is_stored = real(store, batch, lambda: (before_sync(), self._reach("in the commit")))
            self._reach("after the commit")
            return is_stored

        monkeypatch.setattr(Store, "append", append)

    def _reach(self, point):
        if point == self._point:
            assert threading.current_thread() is not threading.main_thread()
            self._point, self.is_holding = None, True
            assert self._go_on.wait(PATIENCE)
            self.is_holding = False
            if self._error:
                raise self._error

    def hold(self, point):
        self._go_on.clear()
        self._point, self._error = point, None

    def go_on(self, error=None):
        self._error = error
        self._go_on.set()


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


@pytest.fixture
async def stack(tmp_path, disk, monkeypatch):
    monkeypatch.setattr(driver, "SLOW_APPEND_SECONDS", -1)
    async with running(tmp_path) as stack:
        try:
            yield stack
        finally:
            disk.go_on()


@pytest.fixture(params=["in the commit", "after the commit"])
def point(request):
    return request.param


async def held(disk, point, *calls):
    """The calls share one turn, whose append is then held."""
    disk.hold(point)
    tasks = [asyncio.ensure_future(call) for call in calls]
    await until(lambda: disk.is_holding)
    return tasks


async def resting(stack, *keys):
    for key in keys:
        await stack.gateway.place(key, **RESTING)
        await stack.gateway.wait(key, "ack")


def orders_at_the_venue(stack):
    return [one.message for one in stack.venue.received if one.message.type == "D"]


async def all_that_can_be_read(stack):
    paths = {one.route.removeprefix("GET ") for one in OPERATIONS if one.route.startswith("GET")}
    paths -= {"/v1/events", "/metrics"}
    assert len(paths) > 10
    seen = {}
    for path in paths:
        for key in ("old", "filling", "new"):
            answer = await stack.http.get(path.format(key=key))
            seen[path, key] = answer.status_code, answer.text
    metrics = (await stack.http.get("/metrics")).text.splitlines()
    seen["metrics"] = [line for line in metrics if line.startswith("fixsafe_")]
    seen["orders"] = await stack.gateway.orders()
    seen["events"] = stack.gateway.queries.reader.events(0), stack.gateway.queries.last_event
    seen["messages"] = list(stack.gateway.queries.reader.messages())
    return seen


async def test_nothing_of_a_turn_can_be_seen_until_it_is_released(stack, disk, point):
    gateway = stack.gateway
    await resting(stack, "old", "filling")
    before, received = await all_that_can_be_read(stack), len(stack.venue.received)
    event = asyncio.ensure_future(anext(gateway.events(gateway.queries.last_event)))
    waiter = asyncio.ensure_future(gateway.wait("filling"))

    # Keep the loop from a turn until the fill and the calls have all come.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gateway._driver, "_turn_is_due", True)
        stack.sim.do(stack.venue.fill, stack.venue.orders[1].order_id)
        await until(lambda: gateway._driver.engine.happenings)
    calls = await held(
        disk, point, gateway.place("new", **RESTING), gateway.cancel("old"), gateway.halt()
    )
    changes = gateway._driver.appending.turn.changes
    assert {change.order.key for change in changes} == {"old", "filling", "new"}

    assert await all_that_can_be_read(stack) == before
    with pytest.raises(NotFound):
        await gateway.wait("new")
    with pytest.raises(WaitTimeout, match="still open"):
        await gateway.wait("filling", timeout=0.01)
    assert not any(task.done() for task in (*calls, event, waiter))
    assert len(stack.venue.received) == received

    disk.go_on()
    assert (await calls[0]).created and (await calls[2]).halted and await event
    assert (await waiter).status == "filled"
    assert (await gateway.wait("old")).status == "canceled"
    after = await all_that_can_be_read(stack)
    unchanged = {name[0] for name in before if name[1] == "old" and before[name] == after[name]}
    empty = {"/v1/doubts", "/v1/foreign", "/v1/foreign/latest", "/v1/adjustments"}
    fixed = {"/", "/healthz", "/readyz", "/openapi.json", "/v1/cluster", "/v1/token"}
    assert unchanged == fixed | empty | {"/v1/clients"}


async def test_calls_that_come_meanwhile_share_the_next_commit(stack, disk):
    (first,) = await held(disk, "in the commit", stack.gateway.place("k", **RESTING))
    assert (await stack.http.get("/healthz")).status_code == 200
    keys = ["k", *(f"k{number}" for number in range(50))]
    later = [asyncio.ensure_future(stack.gateway.place(key, **RESTING)) for key in keys]
    await asyncio.sleep(0.05)
    assert not any(task.done() for task in later)
    disk.go_on()
    repeat, *others = await asyncio.gather(*later)
    assert (await first).created and not repeat.created
    assert len({order.created_at for order in others}) == 1
    await stack.gateway.wait("k49", "ack")
    assert len(orders_at_the_venue(stack)) == 51


async def test_an_order_that_outlives_its_max_age_in_the_commit_does_not_leave(stack, disk):
    (call,) = await held(disk, "in the commit", stack.gateway.place("k", **RESTING, max_age=0.2))
    await asyncio.sleep(0.3)
    disk.go_on()
    await call
    await until(lambda: stack.gateway._manager.find("k").status == "in_doubt")
    assert orders_at_the_venue(stack) == []


async def test_appends_move_to_the_thread_while_they_are_slow(tmp_path, disk, monkeypatch):
    def timer():
        """Each append reads it twice."""
        readings.append(readings[-1] + seconds)
        return readings[-1]

    async def threads_of_ten_commits():
        for _ in range(2):  # the first round lets the average follow
            disk.threads.clear()
            for _ in range(10):
                await stack.gateway.halt()
                await stack.gateway.resume()
        return disk.threads

    readings, seconds = [0.0], 0.0001
    monkeypatch.setattr(driver, "perf_counter", timer)
    async with running(tmp_path) as stack:
        assert await threads_of_ten_commits() == {threading.main_thread()}
        seconds = 0.005
        assert threading.main_thread() not in await threads_of_ten_commits()
        seconds = 0.0001
        assert await threads_of_ten_commits() == {threading.main_thread()}


async def test_the_map_grows_beside_readers(stack, disk, monkeypatch):
    async def read_for_ever():
        while True:
            assert (await stack.http.get("/v1/blotter?search=k&limit=1000")).is_success
            await stack.gateway.queries.messages("old")

    await resting(stack, "old")
    await stack.stop()
    monkeypatch.setattr("fixsafe.gateway.offline.Store", partial(Store, map_bytes=1 << 16))
    monkeypatch.setattr("fixsafe.store.store.UNINDEXED_POSITIONS_MAX", 50)
    await stack.start()
    env = stack.gateway._driver.engine.store.view.tables.env
    size, reading = env.info()["map_size"], asyncio.ensure_future(read_for_ever())
    keys = [f"k{number}" for number in range(300)]
    for start in range(0, len(keys), 20):
        batch = [FILLING | {"key": key, "tags": {"58": noise(1000)}} for key in keys[start:][:20]]
        await stack.gateway.place_many(batch)
    await stack.gateway.wait(keys[-1])
    assert not reading.done() and env.info()["map_size"] >= 4 * size
    reading.cancel()
    assert [order.key for order in await stack.gateway.orders(status="filled")] == keys
    assert len(orders_at_the_venue(stack)) == 1 + len(keys)
    await stack.stop()
    assert verify(stack.config.data_dir).orders == 1 + len(keys)


@pytest.mark.parametrize("how", ["it fails", "the gateway stops"])
async def test_an_append_that_is_cut_off_sends_and_acknowledges_nothing(stack, disk, point, how):
    gateway = stack.gateway
    await resting(stack, "old")
    waiter = asyncio.ensure_future(gateway.wait("old"))
    (call,) = await held(disk, point, gateway.place("k", **RESTING))
    behind = asyncio.ensure_future(gateway.place("behind", **RESTING))
    await asyncio.sleep(0.01)
    if how == "it fails":
        disk.go_on(StoreError("the disk is gone"))
        with pytest.raises(StoreError, match="is gone"):
            await gateway.stopped()
    else:
        threading.Timer(0.1, disk.go_on).start()
        gateway._driver.stop()
        assert not disk.is_holding  # or the store would be closed under it
    for task in (call, behind, waiter):
        with pytest.raises(Unavailable):
            await task
    await stack.stop()
    assert len(orders_at_the_venue(stack)) == 1

    await stack.start()
    is_stored = (how, point) != ("it fails", "in the commit")
    assert not (await stack.gateway.halt_state()).halted
    found = {order.key: order.status for order in await stack.gateway.orders()}
    assert found == {"old": "open"} | ({"k": "in_doubt"} if is_stored else {})
    assert (await stack.gateway.place("k", **RESTING)).created != is_stored


async def test_a_caller_that_gives_up_meanwhile_loses_no_order(stack, disk):
    (call,) = await held(disk, "in the commit", stack.gateway.place("k", **RESTING))
    call.cancel()
    with suppress(asyncio.CancelledError):
        await call
    disk.go_on()
    assert not (await stack.gateway.place("k", **RESTING)).created
    assert (await stack.gateway.wait("k", "ack")).status == "open"
    assert len(orders_at_the_venue(stack)) == 1
