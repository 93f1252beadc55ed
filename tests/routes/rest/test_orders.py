"""An order's ordinary life on all eight venues."""

from contextlib import nullcontext
from decimal import Decimal
from itertools import pairwise
from urllib.parse import quote

import pytest

from fixsafe.errors import InvalidRequest, OverLimit
from fixsafe.sim.rest import NAMES, MockReply
from fixsafe.sim.rest.dialects import hyperliquid
from tests.routes.rest.rig import VERDICT

NO_AMEND = ("alpaca", "binance-spot", "hyperliquid")
AMENDING = [name for name in NAMES if name not in NO_AMEND]


def test_fills_are_polled_with_their_own_ids_and_then_it_is_canceled(rig):
    rig.place()
    (theirs,) = rig.venue.orders
    assert (rig.status(), rig.order().cl_ord_id) == ("open", theirs.cl_ord_id)
    rig.wait(6)
    written = rig.store.reader.position(), len(rig.requests("lookup"))
    rig.wait(11)
    assert rig.store.reader.position() == written[0] and len(rig.requests("lookup")) > written[1]

    rig.venue.fill(rig.now, theirs, "0.3", "98.7")
    rig.reaches("partially_filled")
    rig.venue.fill(rig.now, theirs, "0.1", "98.9")
    rig.cancel()
    rig.reaches("canceled")
    rig.wait(5)
    order = rig.order()
    assert [(fill.exec_id, fill.qty, fill.price) for fill in order.fills] == [
        (fill.exec_id, fill.qty, fill.price) for fill in rig.venue.orders[0].fills
    ]
    assert (order.filled_qty, order.avg_price) == (Decimal("0.4"), Decimal("98.75"))
    assert not rig.alerts()
    journal = rig.journal(key="k")
    assert "create_order" in journal and "HTTP 200" in journal and "signature" not in journal
    assert not any(secret in journal for secret in rig.venue.credentials.values())


def test_each_kind_of_order_arrives_as_it_was_asked_for(rig):
    spelling = rig.config.sessions["venue"].profile.orders
    for tif in spelling.tifs:
        rig.place(tif, tif=tif, price="101.5", qty="0.123")
        rig.reaches("filled", tif)
        terms = rig.venue.orders[-1].terms
        assert (terms.tif, terms.qty, terms.price) == (tif, Decimal("0.123"), Decimal("101.5"))
    for side in spelling.market_sides:
        rig.place(side, side=side, type="market", price=None)
        assert rig.reaches("filled", side).filled_qty == 2
        assert (rig.venue.orders[-1].terms.type, rig.venue.orders[-1].terms.side) == (
            "market",
            side,
        )
    if spelling.post_only:
        rig.place("maker", price="101", post_only=True)
        rig.until(lambda: rig.status("maker") in ("rejected", "canceled"))
    rig.venue.refuse_next()
    rig.place()
    assert rig.status() == "rejected" and "insufficient" in rig.order().reason.lower()


def test_what_cannot_be_sent_exactly_is_a_422(rig):
    for fields, words in [
        ({"qty": "0.5009"}, "qty: this market takes multiples of 0.001"),
        ({"price": "100.066"}, "price: this market takes multiples of"),
        ({"symbol": "BTC-USD"}, "did you mean BTC/USD"),
        ({"type": "stop_limit", "stop_price": "90.0001"}, "stop_price"),
        ({"tif": "day"}, "tif"),
        ({"side": "sell_short"}, "side"),
        ({"tags": {"100": "X"}}, "tags"),
    ]:
        with pytest.raises(InvalidRequest, match=words):
            rig.place(**fields)
    assert not rig.requests()


def test_a_cancel_that_meets_a_fill_shows_the_fill(rig):
    rig.place()
    rig.venue.fill(rig.now, rig.venue.orders[0])
    rig.cancel()
    assert rig.reaches("filled").filled_qty == 2


def test_a_cancel_stands_through_faults(rig):
    rig.place()
    for fault in ("never-arrived", "rate-limited", "dressed"):
        rig.venue.arm(fault, on="cancel")
    rig.cancel()
    rig.reaches("canceled")
    assert not rig.venue.orders[0].is_open


@pytest.mark.parametrize("name", AMENDING)
def test_an_amend_keeps_the_order_and_survives_faults(make, name):
    rig = make(name)
    rig.place(max_age=VERDICT)
    first = rig.order().cl_ord_id
    for price, fault in (("98", None), ("98", None), ("97", "dressed"), ("96", "never-arrived")):
        if fault:
            rig.venue.arm(fault, on="amend")
        rig.replace(key=f"r{len(rig.order().chain)}", price=price, qty="3")
        if (name, fault) == ("coinbase-advanced", "never-arrived"):
            rig.wait(VERDICT)
            assert (rig.order().price, rig.why()) == (97, "may_still_arrive")
            break
        rig.until(lambda: rig.order().pending is None, VERDICT)
        (theirs,) = rig.venue.orders
        assert (rig.order().price, rig.order().qty) == (theirs.terms.price, 3) == (int(price), 3)
    assert rig.order().cl_ord_id == first
    with pytest.raises(InvalidRequest, match="multiples"):
        rig.replace(key="off-step", price="95.55")
    rig.cancel()
    rig.reaches("canceled")


@pytest.mark.parametrize("name", NO_AMEND)
def test_an_amend_in_two_steps_is_refused_with_the_reason(make, name):
    rig = make(name)
    rig.place()
    with pytest.raises(InvalidRequest, match="no replace in one step: it "):
        rig.replace(price="98")


def test_an_order_from_before_the_markets_is_checked_before_it_leaves(make):
    rig = make("okx")
    rig.venue.arm("http-500", on="markets")
    rig.restart()
    assert "cannot load the markets" in rig.route.reason
    for key, qty in (("good", "1"), ("k", "0.5009")):
        rig.submit(key, qty=qty)
    rig.reaches("open", "good")
    assert "multiples of 0.001" in rig.reaches("not_placed").reason
    assert len(rig.requests()) == 1


def test_a_request_without_the_stored_id_never_leaves(make, tmp_path):
    (tmp_path / "own.toml").write_text(
        'extends = "coinbase-advanced-rest"\n[calls.place]\nmethod = "create_order"\n'
        'args = ["{symbol}", "{type}", "{side}", "{qty}", "{price}"]\naccepted = {}\n'
        'params = { clientOrderId = "{id}" }\ncarries = { client_order_id = "{id}" }'
    )
    rig = make("coinbase-advanced", profile="../own.toml")
    rig.place()
    assert "ccxt would have sent client_order_id as ccxt-" in rig.reaches("not_placed").reason
    assert not rig.requests()


def test_every_request_counts_against_the_rate_limit_and_a_cancel_goes_first(make):
    rig = make("kraken-spot", venue={"rate_limits": [[1, 1]], "poll": 0.1})
    for key in "abc":
        rig.place(key)
    rig.wait(20)
    seen = len(rig.venue.requests)
    rig.cancel("c")
    rig.wait(1.1)
    assert rig.venue.requests[seen].kind == "cancel"
    times = [request.at for request in rig.venue.requests if request.kind != "markets"]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 1


def test_wrong_credentials_give_the_venues_words_and_no_tight_loop(make):
    rig = make("kraken-spot", username="another-key")
    rig.wait(60)
    assert "EAPI:Invalid key" in rig.route.reason and "credentials" in rig.route.reason
    assert len(rig.requests("position")) < 10


def test_a_secret_that_the_venue_quotes_is_not_stored(make, monkeypatch):
    rig = make("bybit")
    monkeypatch.setattr(
        rig.venue._dialect,
        "error_body",
        lambda code, _, request: {"retCode": code, "retMsg": str(request.headers)},
    )
    rig.venue.refuse_next()
    rig.place()
    kept, headers = rig.journal() + rig.story(), rig.requests()[0].headers
    assert "x-bapi-sign" in kept
    assert headers["x-bapi-sign"] not in kept and headers["x-bapi-api-key"] not in kept


def test_another_api_key_proves_nothing_about_earlier_orders(make):
    rig = make("okx")
    rig.venue.arm("never-arrived")
    rig.place()
    rig.configure(username="another-key")
    rig.restart()
    rig.wait(VERDICT)
    assert (rig.status(), len(rig.requests())) == ("in_doubt", 1)
    assert "session_changed" in rig.codes()


def test_failing_polls_raise_one_alert_and_soon_catch_up(rig):
    rig.place()
    rig.reaches("open")
    rig.venue.arm("http-500", on="lookup", every=1)
    rig.venue.fill(rig.now, rig.venue.orders[0], 1)
    rig.wait(90)
    assert rig.status() == "in_doubt" and "HTTP 500" in rig.order().reason
    story = rig.story()
    rig.wait(200)
    assert (len(rig.alerts()), rig.story()) == (1, story)
    rig.venue.disarm()
    rig.until(lambda: rig.status() == "partially_filled", seconds=31)


@pytest.mark.parametrize("name", ["bybit", "okx"])
def test_a_lookup_that_lags_behind_the_acknowledgement_delays_a_fill_by_one_poll(make, name):
    rig = make(name)
    rig.venue.arm("lookup-lag", every=1, delay=0.5)
    rig.place(price="101")
    rig.until(lambda: rig.status() == "filled", seconds=2)


@pytest.mark.parametrize("name", AMENDING)
@pytest.mark.parametrize("fault", ["reply-lost", None])
def test_a_replace_that_takes_effect_at_a_rounded_price(make, name, fault, monkeypatch):
    rig = make(name)
    rig.place()
    amend = rig.venue.book.amend
    monkeypatch.setattr(
        rig.venue.book, "amend", lambda *given, price: amend(*given, price=Decimal("98.5"))
    )
    if fault:
        rig.venue.arm(fault, on="amend")
    rig.replace(qty="20", price="98.4")
    rig.wait(15)
    order = rig.order()
    assert (order.qty, order.price, order.pending) == (20, Decimal("98.5"), None)
    assert len(rig.requests("amend")) == 1


def test_a_sub_account_on_hyperliquid_is_named_in_each_order_and_cancel(make):
    rig = make("hyperliquid", mock={"credentials": {"walletAddress": hyperliquid.SUB_ACCOUNT}})
    rig.place()
    rig.cancel()
    rig.reaches("canceled")
    named = [one.args["vaultAddress"] for one in rig.requests() + rig.requests("cancel")]
    assert named == [hyperliquid.SUB_ACCOUNT.removeprefix("0x")] * 2


@pytest.mark.parametrize(
    ("username", "key", "problem"),
    [
        (hyperliquid.WALLET.upper().replace("X", "x"), 1, None),
        (hyperliquid.WALLET, 2, None),
        (hyperliquid.WALLET, 3, "password does not sign for username"),
        (hyperliquid.API_WALLET, 2, "username is no account"),
        ("0x" + "ab" * 20, 1, "username is no account"),
    ],
)
def test_hyperliquid_trades_no_other_account_than_username(
    make, monkeypatch, username, key, problem
):
    monkeypatch.setenv("KEY", f"0x{key:064x}")
    rig = make("hyperliquid", username=username, password="env:KEY")
    rig.submit("k")
    rig.wait(10)
    assert [one.args.get("vaultAddress") for one in rig.requests()] == ([] if problem else [None])
    assert problem is None or problem in " ".join(e.text for e in rig.store.reader.events(0))


@pytest.mark.parametrize(("setting", "mode"), [({}, "cash"), ({"margin_mode": "cross"}, "cross")])
def test_okx_may_not_shrink_a_market_order_or_count_it_in_money(make, setting, mode):
    rig = make("okx", **setting)
    rig.place(type="market", price=None)
    sent = rig.requests()[0].args
    assert (sent["banAmend"], sent["tgtCcy"], sent["tdMode"]) == (True, "base_ccy", mode)
    assert rig.reaches("filled").filled_qty == 2


def test_filled_below_the_quantity_raises_an_alert(make):
    rig = make("okx")
    rig.place()
    rig.venue.book.amend(rig.now.utc, rig.venue.orders[0], Decimal(1), price=Decimal(101))
    order = rig.reaches("filled")
    assert (order.qty, order.filled_qty, "underfilled" in rig.codes()) == (1, 1, True)


@pytest.mark.parametrize(("size", "qty", "is_over"), [("1000", "1", True), ("0.01", "500", False)])
def test_order_notional_counts_the_size_of_a_contract(make, size, qty, is_over):
    rig = make("okx", limits={"order_notional": 1000})
    swap = {"instType": "SWAP", "instId": "X-USDT-SWAP", "uly": "X-USDT", "settleCcy": "USDT"}
    swap |= {"ctType": "linear", "ctVal": size, "lotSz": "1", "tickSz": "1", "state": "live"}
    rig.answers("markets", 200, {"code": "0", "data": [swap]})
    rig.exchange = rig.exchange.close()
    rig.restart()
    rig.wait(2)
    with pytest.raises(OverLimit, match="99000") if is_over else nullcontext():
        rig.submit("k", symbol="X/USDT:USDT", qty=qty)
    assert len(rig.requests()) == (not is_over)


def test_a_secret_is_masked_however_the_venue_escapes_it(make, monkeypatch):
    rig = make("okx")
    rig.route.plan.credentials["passphrase"] = "pass/phrase="
    echo = MockReply(502, f"pass\\/phrase= and {quote('pass/phrase=', safe='')}".encode())
    monkeypatch.setattr(rig.venue, "handle", lambda *_: echo)
    rig.place()
    assert "HTTP 502 *** and ***" in rig.journal()
