"""Hashed ClOrdIDs are frozen: a venue knows a key's order by them, whatever release sent it."""

import pytest

from tests.rig import NOON

EVERY_FIELD = {
    "session": "broker",
    "type": "stop_limit",
    "stop_price": "9.50",
    "tif": "gtd",
    "expire_time": "2031-01-31T21:00:00+01:00",
    "account": "A-1",
    "post_only": True,
    "display_qty": "10",
    "instrument": {
        "security_id": "US0378331005",
        "security_id_source": "4",
        "security_type": "OPT",
        "exchange": "XNAS",
        "currency": "USD",
        "expiry": "20310117",
        "strike": "190.0",
        "put_or_call": "call",
    },
    "max_age": 12.5,
    "tags": [[100, "XNAS"], [9999, "é"]],
}
GOLDEN = {
    ("digits", "plain"): ["203003054320000000", "203003054320000001", "203003054320000002"],
    ("uuid", "plain"): [
        "365adcfb-7bd5-4a93-a5c5-1e20ed2f8467",
        "5fac06d3-104b-4e2c-881f-cc7b0a8dd967",
        "93820f73-f108-4dc7-a98c-1c85852335fd",
    ],
    ("time-uuid", "plain"): [
        "acb532b8-5800-4a93-a5c5-1e20ed2f8467",
        "acb532b8-5801-4e2c-881f-cc7b0a8dd967",
        "acb532b8-5802-4dc7-a98c-1c85852335fd",
    ],
    ("hex", "plain"): [
        "5463ff4d2a602d679b3e8f056f513c56",
        "bf17593cd4bec03a344f5aaa5adaaec6",
        "33e80adba27e68fd5c4f924e6fd158cf",
    ],
    ("hex", "every field"): [
        "1f1e6d4ce8bc28b0ec3303373f7d3ef0",
        "a2020c4d72625dff897242fc497798f5",
        "f831b9f0b3a6cebcb34ba990cccddc5a",
    ],
    ("0x-hex", "plain"): [
        "0x5463ff4d2a602d679b3e8f056f513c56",
        "0xbf17593cd4bec03a344f5aaa5adaaec6",
        "0x33e80adba27e68fd5c4f924e6fd158cf",
    ],
    ("0x-hex", "every field"): [
        "0x1f1e6d4ce8bc28b0ec3303373f7d3ef0",
        "0xa2020c4d72625dff897242fc497798f5",
        "0xf831b9f0b3a6cebcb34ba990cccddc5a",
    ],
}


def chain_of(rig, fields):
    first = rig.working(**fields)
    second = rig.replace(key="r", qty="120", price="10.10")
    rig.report(second, f"41={first}|150=5|39=0|14=0")
    return [first, second, rig.cancel()]


@pytest.mark.parametrize(("scheme", "fields"), GOLDEN)
def test_a_chain_has_the_same_ids_in_every_release(make_rig, scheme, fields):
    rig = make_rig(utc=NOON, venue={"ids": scheme})
    assert chain_of(rig, EVERY_FIELD if fields == "every field" else {}) == GOLDEN[scheme, fields]
