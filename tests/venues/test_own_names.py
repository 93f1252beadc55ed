"""Sides, types and times in force that a profile names itself."""

import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import ConfigError, InvalidRequest, KeyConflict, OverLimit
from fixsafe.gateway import adoption
from fixsafe.gateway.routing import check_config
from fixsafe.orders.selection import Selection
from fixsafe.orders.views import StandardNames
from fixsafe.store.admin import export
from fixsafe.wire.validation import validate
from tests.rig import write_config

OWN = """
extends = "fix44"
[orders]
sides = { buy = "1", sell = "2", cover = { value = "Z", like = "buy" } }
tifs = { day = "0", now = { value = "X", like = "ioc" }, month = { value = "Y", like = "gtc" }, until = { value = "W", like = "gtd" } }
[orders.types]
limit = "2"
trail = { value = "T", like = "stop", tags = { 18 = "a", 211 = "0.5", 57 = "ALGO" } }
"""  # noqa: E501


@pytest.fixture
def with_profile(make_rig, tmp_path):
    def make(text=OWN, **settings):
        (tmp_path / "own.toml").write_text(text)
        return make_rig(profile=str(tmp_path / "own.toml"), **settings)

    return make


def has(message, expected):
    return {tag: message.get(tag) for tag in expected} == expected


@pytest.mark.parametrize("profile", ["fix42", "fix44", "fix50sp2"])
def test_the_generic_profiles_names_are_valid_in_every_request(make_rig, profile):
    cases = [
        ({"side": "sell_short_exempt"}, {54: "6"}),
        ({"side": "buy_minus"}, {54: "3"}),
        ({"side": "sell_plus", "tif": "gtx"}, {54: "4", 59: "5"}),
        ({"type": "peg_mid", "price": None}, {40: "P", 18: "M", 44: None}),
        ({"type": "peg_primary", "post_only": True}, {40: "P", 18: "R 6", 44: "10"}),
        ({"type": "peg_market", "tags": {18: "1", 211: "0.01"}}, {18: "P 1", 211: "0.01"}),
    ]
    if profile == "fix42":
        cases.append(({"type": "market_on_close", "price": None}, {40: "5", 44: None}))
        cases.append(({"type": "limit_on_close"}, {40: "B", 44: "10"}))
    rig = make_rig(profile=profile)
    for key, (fields, expected) in enumerate(cases):
        rig.working(str(key), **fields)
        rig.replace(str(key), qty="50")
        rig.cancel(str(key))
        assert has(rig.sent("D")[-1], expected) and has(rig.sent("G")[-1], expected), fields
    rig.reconnect()
    sides = [expected.get(54, "1") for _, expected in cases]
    for kind in "FH":
        assert {message.get(54) for message in rig.sent(kind)} == set(sides)
    assert [validate(m, rig.route.plan.dictionary) for m in rig.wire] == [None] * len(rig.wire)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"side": "covr"}, "side: this venue takes only buy, sell, cover$"),
        ({"type": "peg_mid"}, "type: this venue takes only limit, trail$"),
        ({"tif": "gtx"}, "tif: this venue takes only day, now, month, until$"),
        ({"type": "trail", "stop_price": "9"}, "price: a trail order has none"),
        ({"type": "trail", "price": None}, "stop_price: a trail order needs one"),
        ({"tif": "until"}, "expire_time"),
        ({"tif": "month", "expire_time": "2031-01-01T00:00:00Z"}, "expire_time"),
        ({"tif": "until", "expire_time": "2031-01-01T00:00:00"}, "time zone"),
        ({"own": ["buy", None, None, [[54, "2"]]]}, "unknown field 'own'"),
        ({"reduce_only": True}, "reduce_only: this venue cannot express it"),
    ],
)
def test_a_wrong_order_is_refused(with_profile, fields, words):
    rig = with_profile()
    with pytest.raises(InvalidRequest, match=words):
        rig.place(**fields)
    assert not rig.sent("D")


def test_a_name_brings_its_tags(with_profile):
    rig = with_profile(order_tags={"100": "XNYS", "18": "1"})
    rig.working(type="trail", price=None, stop_price="11", tags={211: "2"})
    rig.cancel()
    assert has(rig.sent("D")[0], {40: "T", 99: "11", 18: "a 1", 211: "2", 57: "ALGO", 100: "XNYS"})
    assert rig.sent("F")[0].get(57) == "ALGO"


def test_limits_positions_and_exports_know_what_a_side_does(with_profile):
    rig = with_profile(limits={"position": 150})
    rig.report(rig.working(side="cover"), "150=F|39=2|54=Z|32=100|31=10|14=100")
    assert rig.store.reader.positions()[0].net_qty == 100
    with pytest.raises(OverLimit, match="long"):
        rig.place("more", side="cover")
    assert rig.place("less", side="sell")
    (fills,) = filter(None, export.pages(rig.store.reader, "fills", Selection()))
    assert [row["side"] for row in fills] == ["buy"]
    assert (rig.order().side, rig.order("less").like) == ("cover", None)


def test_a_report_on_the_other_side_is_not_taken_for_the_order(rig):
    rig.report(rig.working(), "150=F|39=2|54=6|32=100|31=10|14=100")
    assert (rig.order().filled_qty, rig.alert_codes()) == (0, ["other_side"])


@pytest.mark.parametrize(("tif", "status"), [("month", "open"), ("day", "expired")])
def test_an_order_lives_as_long_as_the_tif_that_it_is_like(with_profile, tif, status):
    rig = with_profile()
    rig.report(rig.working(tif=tif), "150=3|39=3|14=0")
    assert rig.status() == status


def test_one_like_ioc_that_may_have_been_purged_is_not_resent(with_profile):
    rig = with_profile()
    rig.fill_a_control()
    rig.place(tif="now")
    rig.serve(25)
    assert (rig.status(), len(rig.sent("D"))) == ("not_placed", 2)


@pytest.mark.parametrize("later", ['extends = "fix44"', OWN.replace('"buy" }', '"sell" }')])
def test_a_change_of_the_profile_changes_no_order(with_profile, tmp_path, later):
    fields = {"side": "cover", "type": "trail", "tif": "month", "price": None, "stop_price": "11"}
    rig = with_profile(ready=False)
    rig.place(**fields)
    (tmp_path / "own.toml").write_text(later.replace('"T"', '"U"'))
    rig.configure(profile=str(tmp_path / "own.toml"))
    rig.restart()
    rig.connect()
    first = rig.place(**fields)  # a repeat
    rig.report(first, "150=F|39=1|54=Z|32=10|31=11|14=10")
    rig.report(rig.replace(stop_price="12"), f"41={first}|150=5|39=1|14=10")
    rig.cancel()
    (new,), (replace,), (cancel,) = map(rig.sent, "DGF")
    assert all(has(one, {54: "Z", 40: "T", 59: "Y", 18: "a"}) for one in (new, replace))
    assert (cancel.get(54), rig.store.reader.positions()[0].net_qty) == ("Z", 10)
    order = rig.order()
    assert (order.type, order.like) == ("trail", StandardNames("buy", "stop", "gtc"))
    with pytest.raises(KeyConflict, match="side"):
        rig.place(**fields | {"side": "buy"})


def test_a_foreign_order_is_adopted_under_the_names_that_it_shows(rig):
    rig.report("THEIRS", "150=0|39=0|37=V9|55=AAPL|54=6|38=100|40=P|18=1 M|59=5|14=0")
    with rig.store.reader.snapshot() as store:
        rig.manager.adopt("k", adoption.prepare({"cl_ord_id": "THEIRS"}, store), rig.now)
    rig.turn()
    order = rig.order()
    assert (order.side, order.type, order.tif) == ("sell_short_exempt", "peg_mid", "gtx")
    rig.cancel()
    assert (rig.sent("F")[0].get(54), order.qty) == ("6", 100)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('sides = { exempt = "6" }', "orders.sides: .* what it is like, not 'exempt'"),
        ('sides = { exempt = { value = "6", like = "buy" } }', "54=6 is like sell_short"),
        ('sides = { a = { value = "Z", like = ["buy", "sell"] } }', "sides.a.like: give one"),
        ('sides = { buy = { value = "Z", like = "sell" } }', "sides.buy: choose a new name"),
        ('types = { peg = { value = "P", like = "limt" } }', "like: use one of 'market'"),
        ('types = { peg = { value = "P" } }', "like is missing"),
        ('types = { "a b" = { value = "P", like = "limit" } }', "letters, digits"),
        ('types = { peg = { value = "P\\u0001", like = "limit" } }', "printable"),
        ('types = { a = { value = "P", like = "limit", tags = { 44 = "1" } } }', "tags.44: set"),
        ('default_tif = "gtz"', "default_tif: use one of .*gtx"),
        ('replaceable = ["peg"]', ".0.: use one of .*peg_mid"),
    ],
)
def test_a_wrong_profile_is_refused(tmp_path, line, words):
    (tmp_path / "own.toml").write_text(f'extends = "fix44"\n[orders]\n{line}')
    with pytest.raises(ConfigError, match=words):
        check_config(load_config(write_config(tmp_path, profile="own.toml")))
