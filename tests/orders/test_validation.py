from decimal import Decimal

import pytest

from fixsafe.errors import InvalidRequest
from fixsafe.orders.validation import check_key, parse_amendment, parse_order, parse_resolution
from tests.rig import ORDER

BAD_NUMBERS = [
    *("NaN", "Infinity", "1e999999999", "1e30", "1e-30", "1,000", "1_000", " 1", "", "١٢", "0x10"),
    *(float("nan"), Decimal("sNaN"), Decimal("1e999999999"), True, [1], "9" * 5000),
    pytest.param(10**5000, id="huge"),
]


@pytest.mark.parametrize("number", BAD_NUMBERS)
@pytest.mark.parametrize("name", ["qty", "price", "display_qty", "max_age"])
def test_a_bad_number_is_named(name, number):
    with pytest.raises(InvalidRequest, match=f"^{name}: "):
        parse_order(ORDER | {name: number})


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"quantity": "1"}, "quantity"),
        ({"qty": None}, "qty"),
        ({"qty": "0"}, "qty"),
        ({"side": 1}, "side: Expected `str`"),
        ({"symbol": "A\x0138=9"}, "symbol"),
        ({"symbol": ""}, "symbol"),
        ({"symbol": 7}, "symbol"),
        ({"symbol": "\ud800"}, "symbol"),
        ({"account": "A\nB"}, "account"),
        ({"price": None}, "price"),
        ({"type": "market"}, "price"),
        ({"type": "limit", "stop_price": "9"}, "stop_price"),
        ({"type": "stop_limit"}, "stop_price"),
        ({"type": "market", "price": None, "post_only": True}, "post_only"),
        ({"post_only": "yes"}, "post_only"),
        ({"tif": "gtd"}, "expire_time"),
        ({"expire_time": "2040-01-01T00:00:00Z"}, "expire_time"),
        ({"tif": "gtd", "expire_time": "2040-01-01T00:00:00"}, "expire_time"),
        ({"tif": "gtd", "expire_time": "9999-12-31T23:59:59-10:00"}, "expire_time"),
        ({"display_qty": "101"}, "display_qty"),
        ({"max_age": 0}, "max_age"),
        ({"tags": {"x": "1"}}, "tags"),
        ({"tags": {"011": "1"}}, "tags"),
        ({"tags": {"100": "A\x01B"}}, "tags.100"),
        ({"tags": {"100": ""}}, "tags.100"),
        ({"tags": {"100": True}}, "tags.100"),
        ({"tags": "100=X"}, "tags"),
        ({"tags": [[100, "X"]] * 300}, "tags"),
        ({"instrument": {"isin": "X"}}, "instrument.*isin"),
        ({"instrument": {"expiry": "2030-01"}}, "instrument.*expiry"),
        ({"instrument": {"security_id": "X"}}, "instrument.*security_id_source"),
        ({"instrument": {"currency": "U\x01"}}, "instrument.*currency"),
    ],
)
def test_a_wrong_field_is_named(fields, name):
    with pytest.raises(InvalidRequest, match=name):
        parse_order(ORDER | fields)


@pytest.mark.parametrize(
    ("parse", "fields", "message"),
    [
        (parse_order, ORDER | {"qty": None}, "qty: give one; it is required"),
        (parse_order, ORDER | {"side": None}, "side: give one; it is required"),
        (parse_amendment, {"price": "1"}, "key: give one; it is required"),
        (parse_resolution, {"status": "open"}, "note: give one; it is required"),
        (parse_resolution, {"status": "open", "note": " "}, "note: give 1 to .* not all blank"),
    ],
)
def test_a_missing_field_is_named_in_plain_words(parse, fields, message):
    with pytest.raises(InvalidRequest, match=f"^{message}$"):
        parse(fields)


@pytest.mark.parametrize("key", ["", "a" * 129, "a b", "a%b", "é", "a\n", 5, None])
def test_a_wrong_key(key):
    with pytest.raises(InvalidRequest, match="key"):
        check_key(key)


@pytest.mark.parametrize("fields", [{"key": "r"}, {"price": "1"}, {"key": "r", "side": "sell"}])
def test_a_wrong_replace(fields):
    with pytest.raises(InvalidRequest):
        parse_amendment(fields)


def test_a_wrong_type_is_not_explained_as_a_choice():
    with pytest.raises(InvalidRequest, match="key: Expected `str`, got `int`"):
        parse_amendment({"key": 3, "qty": "1"})
