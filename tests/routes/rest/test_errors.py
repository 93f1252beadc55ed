"""Errors as each venue publishes them: rejects, unknown outcomes and rate limits."""

import pytest

from tests.routes.rest.rig import PAST, VERDICT


def binance(*codes):
    return [(400, {"code": code, "msg": "Its words"}) for code in codes]


def bybit(*codes):
    return [(200, {"retCode": code, "retMsg": "Its words"}) for code in codes]


def okx(*codes):
    return [(200, {"code": "1", "data": [{"sCode": str(c), "sMsg": "Its words"}]}) for c in codes]


def kraken(*texts):
    return [(200, {"error": [text]}) for text in texts]


def coinbase(**fields):
    return 200, {"success": False, "error_response": {"error": "UNKNOWN_FAILURE_REASON"} | fields}


def hyperliquid(*texts):
    responses = ({"data": {"statuses": [{"error": text}]}} for text in texts)
    return [(200, {"status": "ok", "response": response}) for response in responses]


REJECTS = {
    "alpaca": [
        (403, {"code": 40310100, "message": "trade denied due to pattern day trading protection"}),
        (422, {"code": 40010000, "message": "request body format is invalid"}),
        (403, {"message": "forbidden."}),
    ],
    "binance-spot": binance(-1002, -1010, -1014, -1020, -1108, -1112, -1128, -1130, -2016, -2026),
    "binance-usdm": binance(-1002, -1008, -1122, -2020, -2025, -4005, -4016, -4140, -4400, -5028),
    "bybit": bybit(10010, 10024, 30208, 30209, 110020, 110044, 110090, 170151, 170218, 3200403),
    "coinbase-advanced": [
        coinbase(preview_failure_reason="PREVIEW_INVALID_BASE_SIZE_TOO_SMALL"),
        coinbase(new_order_failure_reason="UNTRADABLE_PRODUCT"),
        coinbase(error="ORDER_ENTRY_DISABLED"),
    ],
    "hyperliquid": hyperliquid(
        "Reduce only order would increase position.",
        "No liquidity available for market order.",
        "Order would increase open interest while open interest is capped",
        "Order rejected due to price more aggressive than oracle while at open interest cap",
        "Order price too far from oracle",
        "Order would cause position to exceed margin tier limit at current leverage",
    ),
    "kraken-spot": kraken(
        "EOrder:Cost minimum not met",
        "EOrder:Tick size check failed",
        "EOrder:Orders limit exceeded",
        "EService:Market in limit_only mode",
        "EAPI:Invalid signature",
        "EGeneral:Invalid arguments",
        "EAccount:Invalid permissions",
        "EBM:limit exceeded:CAL",
    ),
    "okx": okx(50027, 50120, 51010, 51022, "51008_1000", 51102, 51155, 51185, 54030, 59110),
}
UNKNOWN = {
    "alpaca": [(500, {"code": 50010000, "message": "internal server error"})],
    "binance-spot": binance(-1000, -1001, -1006, -1007, -1008, -1016, -9999),
    "binance-usdm": binance(-1000, -1001, -1006, -1007, -9999),
    "bybit": bybit(10000, 10014, 10016, 40004, 170001, 170007, 170032, 170035, 170146, 170234),
    "coinbase-advanced": [coinbase(message="Request timed out"), (500, coinbase()[1])],
    "hyperliquid": hyperliquid("Something new"),
    "kraken-spot": kraken(
        "EService:Unavailable",
        "EService:Busy",
        "EService:Deadline elapsed",
        "EGeneral:Internal error:5",
        "EOrder:Reduce only:Position is closed",
    ),
    "okx": okx(50001, 50004, 50026, 51054, 51149, 51412),
}


@pytest.mark.parametrize("name", REJECTS)
def test_a_published_reject_rejects(make, name):
    rig = make(name)
    for number, reply in enumerate(REJECTS[name]):
        rig.answers("create", *reply)
        rig.place(f"k{number}")
        assert rig.status(f"k{number}") == "rejected", reply
    assert len(rig.requests()) == len(REJECTS[name]) and not rig.requests("lookup")


def test_coinbases_real_reason_is_shown(make):
    rig = make("coinbase-advanced")
    rig.answers("create", *REJECTS["coinbase-advanced"][0])
    rig.place()
    assert "PREVIEW_INVALID_BASE_SIZE_TOO_SMALL" in rig.order().reason


@pytest.mark.parametrize("name", UNKNOWN)
def test_a_timeout_or_an_unlisted_error_is_a_doubt(make, name):
    rig = make(name, recovery={"ack_timeout": 0.1, "settle": 0.1, "resend": False})
    for number, reply in enumerate(UNKNOWN[name]):
        rig.answers("create", *reply)
        rig.place(f"k{number}")
        assert rig.status(f"k{number}") == "in_doubt", reply
        rig.resolve(f"k{number}", status="not_placed")


def test_an_unlisted_error_keeps_its_words_to_the_end(make):
    rig = make("bybit")
    rig.answers("create", *bybit(777)[0])
    rig.place()
    assert "777 Its words" in rig.order().reason
    assert "777 Its words" in rig.reaches("not_placed", seconds=VERDICT).reason


BANNED = {"code": -1003, "msg": "Way too much request weight used"}


@pytest.mark.parametrize(
    ("name", "reply", "headers", "pause"),
    [
        ("binance-spot", (418, BANNED), {"Retry-After": "7200"}, 7200),
        ("binance-usdm", (429, BANNED), {}, 60),
        ("binance-spot", (418, BANNED | {"msg": f"IP banned until {PAST + 900:.0f}123."}), {}, 890),
        ("alpaca", (503, "Later"), {"Retry-After": "300"}, 300),
        (
            "okx",
            (429, "Later"),
            {
                "Date": "Tue, 14 Nov 2023 22:20:00 GMT",
                "Retry-After": "Tue, 14 Nov 2023 22:25:00 GMT",
            },
            300,
        ),
        ("okx", okx(50011)[0], {}, 2),
        ("bybit", bybit(10006)[0], {}, 2),
        ("bybit", (403, "access too frequent"), {}, 600),
        ("kraken-spot", kraken("EAPI:Rate limit exceeded")[0], {}, 6),
        ("kraken-spot", kraken("EGeneral:Temporary lockout")[0], {}, 900),
        ("kraken-spot", kraken(f"EService: Throttled: {PAST + 100:.0f}")[0], {}, 90),
    ],
)
@pytest.mark.parametrize("kind", ["create", "lookup"])
def test_a_rate_limit_is_waited_out_whole_even_across_a_restart(
    make, name, reply, headers, pause, kind
):
    rig = make(name)
    rig.place("working")
    rig.answers(kind, *reply, **headers)
    rig.submit("k")
    rig.until(lambda: rig.route.state != "ready")
    hit, calls = rig.now.monotonic, len(rig.venue.requests)
    assert len(rig.alerts()) == 1 and "rate limit" in rig.route.reason
    rig.cancel("working")
    rig.wait(0.5)
    rig.restart(after=0.5, reboot=True)
    rig.wait(pause - 1.1)
    assert len(rig.venue.requests) == calls and "rate limit" in rig.route.reason
    rig.reaches("canceled", "working", seconds=30)
    assert rig.route.state == "ready" and rig.now.monotonic - hit < pause + 30


def test_a_limit_at_the_logon_is_waited_out_and_a_person_can_end_the_wait(make):
    rig = make("binance-spot")
    rig.answers("markets", 418, BANNED, **{"Retry-After": "7200"})
    rig.restart()
    calls = len(rig.venue.requests)
    rig.wait(3600)
    assert len(rig.venue.requests) == calls
    rig.route.log_on(False, rig.now)
    rig.until(lambda: rig.route.state == "ready", 2)


def test_pauses_grow_while_a_limit_lasts_and_the_session_comes_back_by_itself(make):
    rig = make("bybit")
    rig.place()
    rig.venue.arm("rate-limited", on="lookup", every=1)
    rig.wait(100)
    assert len(rig.requests("lookup")) == 6
    rig.venue.disarm()
    rig.venue.fill(rig.now, rig.venue.orders[0])
    rig.reaches("filled")


def test_a_limit_on_new_orders_holds_up_no_cancel(make):
    rig = make("binance-spot")
    rig.place("working")
    rig.answers("create", 429, binance(-1015)[0][1])
    rig.place()
    rig.submit("next")
    rig.cancel("working")
    rig.wait(9)
    assert [rig.status(key) for key in ("k", "next", "working")] == [
        "rejected",
        "queued",
        "canceled",
    ]
    rig.reaches("open", "next", 2)
