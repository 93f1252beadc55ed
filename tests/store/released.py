"""The stores in `fixtures`, each with what the release that wrote it showed."""

import gzip
import json
import lzma
from contextlib import closing

from fixsafe.store.mark import Mark
from tools.make_store_fixture import FIXTURES


def unpack(number, data_dir):
    data_dir.mkdir(parents=True)
    packed = (FIXTURES / f"format-{number}.mdb.xz").read_bytes()
    (data_dir / "data.mdb").write_bytes(lzma.decompress(packed))
    if number > 1:  # else it would be known for the copy that it is
        with closing(Mark(data_dir)) as mark:
            mark.start(data_dir / "data.mdb", 0)
    return data_dir


def expected_of(number):
    text = gzip.decompress((FIXTURES / f"format-{number}.json.gz").read_bytes())
    if number > 1:
        return json.loads(text, object_hook=_without_english)
    expected = json.loads(text)
    _sign_the_trades(expected["events"])
    return expected


def _without_english(fields):
    """From format 2 on, the store has codes, and a release may word them anew."""
    return {name: value for name, value in fields.items() if name not in ("text", "reason")}


def _sign_the_trades(events):
    """Trades now add up to `filled_qty`. These are the three that format 1 showed otherwise."""
    changed = {trade["kind"]: event for event in events for trade in event.get("trades") or ()}
    (bust,), (correction,) = changed["bust"]["trades"], changed["correction"]["trades"]
    bust["qty"] = "-30"
    changed["correction"]["trades"].insert(0, correction | {"qty": "-20"})
    resolved = [event for event in events if event.get("key") == "resolved"][-1]
    assert not resolved["trades"]
    resolved["trades"] = [{"kind": "inferred", "qty": "100", "price": "10"}]


def holds(found, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            holds(found[name], value)
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            holds(one, other)
    else:
        assert found == expected
