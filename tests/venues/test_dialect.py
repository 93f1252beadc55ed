import pytest

from fixsafe.errors import InvalidRequest
from fixsafe.wire.validation import validate

FULL = {
    "type": "stop_limit",
    "side": "sell_short",
    "stop_price": "11",
    "tif": "gtd",
    "expire_time": "2031-01-31T22:00:00+01:00",
    "account": "A1",
    "post_only": True,
    "display_qty": "10",
    "instrument": {
        "security_id": "US0378331005",
        "security_id_source": "4",
        "security_type": "OPT",
        "exchange": "XNAS",
        "currency": "USD",
        "expiry": "20310207",
        "strike": "150.50",
        "put_or_call": "put",
    },
    "tags": {"100": "XNAS", "57": "DESK"},
}
EVERYWHERE = {
    1: "A1",
    18: "6",
    21: "1",
    54: "5",
    40: "4",
    99: "11",
    59: "6",
    57: "DESK",
    100: "XNAS",
    126: "20310131-21:00:00.000",
    48: "US0378331005",
    22: "4",
    167: "OPT",
    207: "XNAS",
    15: "USD",
    200: "203102",
    202: "150.50",
    201: "0",
}


@pytest.mark.parametrize(
    ("profile", "own"),
    [
        ("fix42", {111: "10", 205: "7"}),
        ("fix44", {111: "10", 541: "20310207"}),
        ("fix50sp2", {1138: "10", 541: "20310207"}),
    ],
)
def test_every_field_reaches_the_wire_in_a_form_that_the_dictionary_accepts(make_rig, profile, own):
    rig = make_rig(profile=profile)
    rig.working(**FULL)
    rig.replace(price="9")
    rig.cancel()
    rig.reconnect()
    assert rig.sent("D")[0].values.items() >= (EVERYWHERE | own).items()
    assert {"D", "F", "G", "H"} <= {message.type for message in rig.wire}
    assert [validate(m, rig.route.plan.dictionary) for m in rig.wire] == [None] * len(rig.wire)


@pytest.mark.parametrize(
    ("given", "written"),
    [
        *((small, "0.00001") for small in ("0.00001", "1e-05", 1e-05)),
        ("2.5E+7", "25000000"),
        ("1e-9", "0.000000001"),
        ("100.50", "100.50"),
        ("123456789012345678.123456789012345678", "123456789012345678.123456789012345678"),
    ],
)
def test_case_20_very_small_and_very_large_numbers(rig, given, written):
    rig.place(qty=given, price=given)
    assert (rig.sent("D")[0].get(38), rig.sent("D")[0].get(44)) == (written, written)


def test_orders_of_one_shape_keep_their_own_values(rig):
    for key, fields in enumerate(
        [{"display_qty": "5"}, {"display_qty": "5.0", "qty": "7", "price": "3"}, {"symbol": "{0}"}]
    ):
        rig.place(f"k{key}", **fields)
    sent = [tuple(map(message.get, (55, 38, 44, 111))) for message in rig.sent("D")]
    assert sent == [
        ("AAPL", "100", "10", "5"),
        ("AAPL", "7", "3", "5.0"),
        ("{0}", "100", "10", None),
    ]


def test_text_is_utf8(rig):
    rig.place(symbol="Ünï€", tags={"58": "a=b|c"})
    assert (rig.sent("D")[0].get(55), rig.sent("D")[0].get(58)) == ("Ünï€", "a=b|c")


@pytest.mark.parametrize(
    "tag", [8, 10, 11, 34, 35, 38, 41, 43, 44, 49, 54, 55, 60, 97, 152, 516, 554]
)
def test_tags_cannot_set_what_fixsafe_owns(rig, tag):
    with pytest.raises(InvalidRequest, match=f"tags.{tag}"):
        rig.place(tags={tag: "1"})


def test_a_data_field_needs_its_true_length(rig):
    with pytest.raises(InvalidRequest, match=r"tags\.354"):
        rig.place(tags=[[354, "200"], [355, "é"]])
    assert rig.place(tags=[[354, "2"], [355, "é"]])


def test_what_the_venue_cannot_express_is_refused(make_rig, tmp_path):
    with pytest.raises(InvalidRequest, match="tif"):
        make_rig(profile="fix42").place(tif="cls")
    profile = tmp_path / "bare.toml"
    profile.write_text(
        'extends = "fix44"\n[messages]\nnew = [11, 55, 54, 38, 40, 44]\nreplace = []'
    )
    rig = make_rig(profile=str(profile))
    for name in ("account", "post_only", "display_qty", "instrument"):
        with pytest.raises(InvalidRequest, match=name):
            rig.place(**{name: FULL[name]})
    with pytest.raises(InvalidRequest, match="tif"):
        rig.place(tif="ioc")
    rig.working()
    with pytest.raises(InvalidRequest, match="no replace"):
        rig.replace(price="9")


def test_prices_at_or_below_zero_need_a_venue_that_has_them(make_rig):
    with pytest.raises(InvalidRequest, match="signed_prices"):
        make_rig().place(price="-1")
    assert make_rig(venue={"signed_prices": True}).place(price="-1")


def test_a_sessions_extra_tags(make_rig):
    rig = make_rig(
        account="HOUSE",
        logon_tags={"9001": "Y"},
        header_tags={"50": "ME"},
        order_tags={"100": "XNYS", "21": "3"},
    )
    rig.place(tags={"100": "XNAS"})
    assert rig.sent("A")[0].get(9001) == "Y"
    assert {message.get(50) for message in rig.wire} == {"ME"}
    extras = [field for field in rig.sent("D")[0].fields if field[0] in (1, 21, 100)]
    assert extras == [(1, "HOUSE"), (100, "XNAS"), (21, "3")]
    with pytest.raises(InvalidRequest, match=r"tags\.50"):
        rig.place("other", tags={"50": "YOU"})


def test_a_replace_does_not_leave_without_an_order_id_that_the_venue_needs(make_rig, tmp_path):
    profile = tmp_path / "strict.toml"
    profile.write_text('extends = "fix44"\n[messages]\nreplace_needs_order_id = true\n')
    rig = make_rig(profile=str(profile))
    rig.place()
    rig.drop()
    rig.resolve(status="open")
    rig.connect()

    rig.replace(price="11")
    assert not rig.sent("G") and "needs the venue's ID" in rig.order().reason

    rig.resolve(status="open", order_id="V-k")
    rig.replace(key="r2", price="11")
    assert [message.get(37) for message in rig.sent("G")] == ["V-k"]
