"""A REST profile's own sides, types and times in force."""

import pytest

from fixsafe.config.profiles import load_profile
from fixsafe.errors import ConfigError, InvalidRequest

OWN = """
extends = "bybit-rest"
[orders.sides]
short = { like = "sell", params = { positionIdx = 0 }, carries = { positionIdx = "0" } }
[orders.types]
guarded = { like = ["market", "limit"], params = { smpType = "CancelTaker" }, carries = { smpType = "CancelTaker" } }
sweep = { like = "limit", params = { timeInForce = "IOC" }, carries = { timeInForce = "IOC" } }
dropped = { like = "limit", params = { cost = 1 }, carries = { hidden = "true" } }
[orders.tifs]
gtc = { timeInForce = "GTC" }
fok = { timeInForce = "FOK" }
maker = { like = "gtc", params = { timeInForce = "PostOnly" }, carries = { timeInForce = "PostOnly" } }
"""  # noqa: E501
NAMES = {"side": "short", "type": "guarded", "tif": "maker"}


def test_they_reach_the_venue_and_count_as_what_they_are_like(make, tmp_path):
    (own := tmp_path / "own.toml").write_text(OWN)
    rig = make("bybit", profile="../own.toml")
    rig.place(price="110", **NAMES)
    order, sent = rig.reaches("open"), rig.requests()[0].args
    assert (order.side, order.type, order.tif) == tuple(NAMES.values())
    assert (order.like.side, order.like.type, order.like.tif) == ("sell", "limit", "gtc")
    wanted = {"side": "Sell", "positionIdx": 0, "smpType": "CancelTaker", "timeInForce": "PostOnly"}
    assert wanted.items() <= sent.items()

    rig.place("market", side="short", type="guarded", price=None)
    assert rig.reaches("filled", "market").tif == "ioc" and rig.venue.book.position == -2
    assert rig.store.reader.positions()[0].net_qty == -2
    rig.place("unsure", type="dropped")
    assert "hidden" in rig.reaches("not_placed", "unsure").reason

    for fields, cause in (
        ({"side": "long"}, "only buy, sell, short"),
        ({"type": "peg"}, "guarded, sweep"),
        ({"type": "sweep", "price": None}, "price: a sweep order needs one"),
        ({"type": "sweep", "tif": "fok"}, "timeInForce"),
        ({"type": "sweep", "post_only": True}, "post_only"),
        ({"tif": "maker", "type": "market", "price": None}, "tif"),
    ):
        with pytest.raises(InvalidRequest, match=cause):
            rig.submit("refused", **fields)

    own.write_text('extends = "bybit-rest"')
    rig.configure(profile="../own.toml")
    rig.restart()
    rig.cancel()
    assert rig.reaches("canceled").side == "short" and len(rig.requests()) == 2


def test_a_type_may_have_its_own_value(make, tmp_path):
    (tmp_path / "own.toml").write_text(
        'extends = "binance-spot-rest"\n[orders.types]\n'
        'maker = { like = "limit", value = "limit_maker", carries = { type = "LIMIT_MAKER" } }'
    )
    rig = make("binance-spot", profile="../own.toml")
    rig.place(type="maker")
    assert rig.reaches("open").type == "maker" and rig.requests()[0].args["type"] == "LIMIT_MAKER"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('sides.buy = { like = "sell", carries = { a = "1" } }', "choose a new name"),
        ('sides.x = { like = "sell_short", carries = { a = "1" } }', "use one of 'buy', 'sell'"),
        ('sides.x = { like = "buy", value = "B", carries = { a = "1" } }', "only a type"),
        ('types.x = { like = "limit", params = { a = 1 } }', "carries"),
        ('types.x = { like = "stop", carries = { a = "1" } }', "use one of 'market', 'limit'"),
        ('types.x = { like = "limit", carries = { sz = "1" } }', "sets sz itself"),
        ('types.x = { like = "limit", params.triggerPrice = 1, carries.a = "1" }', "lookup"),
        ('tifs = { gtc = {}, x = { like = "gtd", carries = { a = "1" } } }', "tifs.x.like"),
        ('tifs = { gtc = {}, x = { timeInForce = "X" } }', "tifs.x"),
    ],
)
def test_a_wrong_one_is_named(tmp_path, line, cause):
    (tmp_path / "own.toml").write_text(f'extends = "okx-rest"\n[orders]\n{line}')
    with pytest.raises(ConfigError, match=cause):
        load_profile("own.toml", tmp_path)
