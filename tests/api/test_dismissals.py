"""An alert stays until someone dismisses it, and is then gone for everyone."""

import asyncio
import lzma
import random

import lmdb
import pytest
from msgspec import msgpack, structs

from fixsafe.store import migration, store
from fixsafe.store.admin.backup import verify
from fixsafe.store.reader import open_reader
from fixsafe.store.tables import checksummed, pack, unpack, verified
from tools.make_store_fixture import FIXTURES


async def raise_alert(stack):
    await stack.gateway.halt("a test")
    number = stack.gateway.queries.last_event
    await stack.gateway.resume()
    return number


async def listed(stack):
    found, query = [], {"limit": 3}
    while True:
        page = (await stack.http.get("/v1/alerts", params=query)).json()
        found += [alert["id"] for alert in page["alerts"]]
        if page["next"] is None:
            assert page["total"] == len(found)
            assert (await stack.http.get("/v1/sessions")).json()["alerts"] == len(found)
            return found
        query["before"] = page["next"]


def dismiss(stack, **body):
    return stack.http.post("/v1/alerts/dismiss", json=body)


async def test_dismissals_in_any_order_outlast_restarts(stack, monkeypatch):
    monkeypatch.setattr(store, "UNINDEXED_POSITIONS_MAX", 25)  # some in the tables, some not yet
    draw, raised, left = random.Random(1), [], set()
    for step in range(24):
        new = [await raise_alert(stack) for _ in range(3)]
        raised, left = raised + new, left | set(new)
        picks = [(draw.choice(raised[-12:]), draw.random() < 0.1) for _ in range(3)]
        answers = await asyncio.gather(
            *(dismiss(stack, id=number, and_older=and_older) for number, and_older in picks)
        )
        for number, and_older in picks:
            left -= {one for one in left if one == number or (and_older and one < number)}
        assert min(answer.json()["total"] for answer in answers) == len(left)
        if step % 8 == 7:
            await stack.stop()
            await stack.start()
        assert await listed(stack) == sorted(left, reverse=True)
    assert left
    await stack.stop()
    verify(stack.config.data_dir)


async def test_only_an_alert_can_be_dismissed(stack):
    number = await raise_alert(stack)
    for wrong in (0, -1, number + 1, 10**30):
        assert (await dismiss(stack, id=wrong, and_older=True)).status_code == 404
    for body in ({}, {"id": "1"}, {"id": True}, {"id": number, "and_older": 1}, {"all": True}):
        assert (await dismiss(stack, **body)).status_code == 422
    assert (await stack.http.get(f"/v1/alerts?before={10**17}")).json()["total"] == 1
    assert (await stack.http.get("/v1/alerts?before=0")).json()["alerts"] == []
    assert await listed(stack) == [number]


@pytest.mark.parametrize(("hours_later", "shown"), [(23, [39, 38]), (365 * 24, [39])])
def test_a_store_of_format_1_shows_the_alerts_of_its_last_day(hours_later, shown, tmp_path):
    data = lzma.decompress((FIXTURES / "format-1.mdb.xz").read_bytes())
    (tmp_path / "data.mdb").write_bytes(data)
    with lmdb.open(str(tmp_path), max_dbs=16, lib_version=0) as env:
        journal = env.open_db(b"journal")
        with env.begin(journal, write=True) as txn:
            key, value = next(txn.cursor().iterprev())
            turn = msgpack.decode(verified(unpack(key), value), type=migration._OldTurn)
            turn = structs.replace(turn, at=turn.at + 3600 * hours_later)
            alert = migration._OldSessionEntry(turn.at, 39, "broker", "stopped", "stopped", True)
            for position, entry in enumerate((alert, turn), unpack(key) + 1):
                txn.put(pack(position), checksummed(position, msgpack.encode(entry)))
    with open_reader(tmp_path) as reader, reader.snapshot() as snapshot:
        assert list(snapshot.undismissed(39)) == shown
        assert snapshot.index.summary.undismissed == len(shown)
    verify(tmp_path)
