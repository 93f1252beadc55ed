"""Every release must open the stores that earlier ones wrote."""

import gzip
import json
import lzma

import pytest

from fixsafe.errors import Halted, KeyConflict
from fixsafe.orders.order import Status
from fixsafe.store.copies import verify
from fixsafe.store.entries import FORMAT
from fixsafe.store.reader import open_reader
from tests.rig import NOON
from tools.make_store_fixture import FIXTURES, readings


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


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_store_of_this_format_opens_whole(number, tmp_path, make_rig):
    data_dir = tmp_path / "rig0" / "data"
    data_dir.mkdir(parents=True)
    data = lzma.decompress((FIXTURES / f"format-{number}.mdb.xz").read_bytes())
    (data_dir / "data.mdb").write_bytes(data)
    expected = json.loads(gzip.decompress((FIXTURES / f"format-{number}.json.gz").read_bytes()))
    assert {order["status"] for order in expected["orders"]} == set(Status)
    assert verify(data_dir).events == len(expected["events"])
    with open_reader(data_dir) as reader:
        holds(readings(reader), expected)

    rig = make_rig(ready=False, utc=NOON + 60)
    with pytest.raises(KeyConflict):
        rig.place("filled")
    with pytest.raises(Halted):
        rig.place("new")
    next_out, rig.their_next = expected["numbers"]["broker"]
    rig.connect()
    assert rig.sent("A")[0].get(34) == str(next_out)
    rig.report(rig.order("open").cl_ord_id, "17=E9|150=F|39=2|32=100|31=10.5|14=100")
    assert rig.status("open") == "filled"
    rig.store.close()
    verify(data_dir)
