"""What holds for every real venue."""

import random
from datetime import UTC, datetime

import pytest

from fixsafe.instant import Instant
from fixsafe.sim import READINGS, VENUES, venue_rules
from tests.sim.harness import logged_on, shows
from tests.sim.venues.harness import Desk, at_desk

EVERY_READING = [
    (name, {key: value})
    for name in VENUES
    for key, values in READINGS[name].items()
    for value in values[1:]
]
BINANCE_KEY = venue_rules("binance-spot").credentials["username"]
OTHER_ED25519 = "MC4CAQAwBQYDK2VwBCIEI" + "A" * 43


def trade(desk):
    name, _ = desk.rest_order()
    desk.do(desk.venue.fill, name, 1)
    desk.cancel(name)
    desk.place("44=101")
    desk.cancel(name)
    desk.venue.faults.arm("unknown-outcome")
    desk.place()
    return [message.message.raw for message in desk.venue.sent]


@pytest.mark.parametrize(("name", "reading"), [(name, {}) for name in VENUES] + EVERY_READING)
def test_a_correct_client_trades_the_same_way_twice_with_no_violation(name, reading):
    desk = at_desk(name, **reading)
    assert trade(desk) == trade(at_desk(name, **reading))
    ids = desk.ids
    assert [(order.chain, order.state, order.filled_qty) for order in desk.venue.orders] == [
        ((ids[0], ids[1]), "canceled", 1),
        ((ids[2],), "filled", 2),
        ((ids[4],), "open", 0),
    ]
    assert desk.venue.violations == []


@pytest.mark.parametrize(
    ("name", "at", "logon"),
    [
        (
            "kraken-spot",
            1798618354.567,
            "553=example-key|5025=1798618354567|554=MFuPnJlLG/opJB6jkmdPffNpnM35JQSjhGpxJ77COKsld"
            "+L/hD7Xb3/msO/IP1FPtncwn0SKMpW8+/uyDL2oyQ==",
        ),
        (
            "binance-spot",
            datetime(2024, 6, 27, 11, 17, 25, 223000, UTC).timestamp(),
            "95=88|96=4MHXelVVcpkdwuLbl6n73HQUXUf1dse2PCgT1DYqW9w8AVZ1RACFGM+5UdlGPrQHrgtS3CvsRURC1"
            f"oj73j8gCA==|141=Y|553={BINANCE_KEY}|25035=2",
        ),
        (
            "coinbase-exchange",
            datetime(2026, 12, 30, 8, 12, 34, 567000, UTC).timestamp(),
            "141=N|553=example-key|554=example-pass|95=44|"
            "96=hkQaMueciTkQVWmSB0XdaC8OofERr3gRJI6A3JCNfH4=|1137=9",
        ),
    ],
)
def test_the_reference_signatures_log_on(name, at, logon):
    desk = Desk(name)
    desk.now = Instant(0, at)
    desk.connection = desk.venue.connect(desk.now)
    shows(desk.send(f"35=A|98=0|108=30|{logon}"), "35=A|34=1|141=|553=|554=|96=")


@pytest.mark.parametrize(
    ("name", "keys", "skew", "answer"),
    [
        ("kraken-spot", {"password": "AAAA"}, 0, ["35=5|58=EAPI:Invalid signature"]),
        ("kraken-spot", {"username": "other"}, 0, ["35=5|58=EAPI:Invalid key"]),
        ("kraken-derivatives", {}, 6, ["35=5|58=EAPI:Invalid nonce"]),
        ("binance-spot", {"password": OTHER_ED25519}, 0, ["35=3|373=8|25016=-1022"]),
        ("binance-spot", {"username": "other"}, 0, ["35=3|25016=-2015"]),
        ("binance-spot", {}, 1.5, ["35=3|373=10|25016=-1021"]),
        ("binance-spot", {}, -6, ["35=3|373=10|25016=-1021"]),
        ("coinbase-exchange", {"password": "AAAA"}, 0, ["35=3|373=8"]),
        ("coinbase-exchange", {"passphrase": "other"}, 0, ["35=3|373=8"]),
        ("coinbase-exchange", {}, 301, ["35=3|373=10"]),
        ("gemini", {}, 500, []),
    ],
)
def test_wrong_credentials_and_clocks_get_the_venues_words(name, keys, skew, answer):
    desk = Desk(name)
    desk.keys |= keys
    desk.skew = skew
    shows(desk.logon(), *answer)
    assert desk.connection is None
    assert len(desk.venue.violations) == len(keys)


@pytest.mark.parametrize(
    ("name", "change", "answer"),
    [
        ("kraken-spot", "5025=", ["35=5"]),
        ("kraken-spot", "789=1", ["35=5"]),
        ("binance-spot", "141=N", ["25016=-1175"]),
        ("binance-spot", "108=61", ["35=3|371=108"]),
        ("binance-spot", "49=TOOLONGID", ["35=3|371=49"]),
        ("coinbase-exchange", "34=2", ["35=3|371=34"]),
        ("coinbase-exchange", "108=31", ["35=3|371=108"]),
        ("gemini", "108=20", []),
    ],
)
def test_a_malformed_logon_is_refused(name, change, answer):
    desk = Desk(name)
    shows(desk.logon(change), *answer)
    assert (desk.connection, len(desk.venue.violations)) == (None, 1)


@pytest.mark.parametrize(
    ("name", "change", "answer"),
    [
        ("kraken-spot", "97=Y", "35=3|45=2|371=97|373=2"),
        ("kraken-spot", "21=1", "35=3|371=21|373=2"),
        ("kraken-spot", "60=", "35=3|371=60|373=1"),
        ("kraken-spot", "59=0", "35=3|371=59|373=5"),
        ("kraken-spot", "11=abc", "35=j|45=0|379=abc|380=0"),
        ("kraken-spot", f"11={10**18}", "35=j|380=0"),
        ("kraken-derivatives", "11=12", "35=3|371=11|373=5"),
        ("kraken-derivatives", "18=P", "35=3|371=18"),
        ("kraken-derivatives", "59=4", "35=3|371=59"),
        ("kraken-derivatives", "11=00000000-0000-4000-8000-000000000000", "35=j"),
        ("binance-spot", "97=Y", "35=3|373=2|25016=-1170|11="),
        ("binance-spot", "60=20260302-12:00:00", "35=3|371=60"),
        ("binance-spot", "11=a.b", "35=3|371=11"),
        ("binance-spot", "40=1|44=", "35=3|371=59"),
        ("binance-spot", "40=4|99=100", "35=3|371=99"),
        ("binance-spot", "25000=60001", "35=3|371=25000"),
        ("binance-spot", "35=H", "35=3|372=H"),
        ("binance-spot", "35=G", "35=3|372=G"),
        ("binance-spot", "35=F|41=A|38=|40=|44=|59=", "35=3|371=54"),
        ("coinbase-exchange", "11=202603021234567890", "35=3|371=11"),
        ("coinbase-exchange", "60=20260302-12:00:00", "35=3|371=60"),
        ("coinbase-exchange", "97=Y", "35=3|371=97"),
        ("coinbase-exchange", "35=AF", "35=j|380=2"),
        ("gemini", "97=Y", "35=j|372=D"),
        ("gemini", "35=H", "35=j|380=3"),
    ],
)
def test_a_malformed_request_is_a_violation_and_the_session_goes_on(name, change, answer):
    desk = at_desk(name)
    shows(desk.place(change), answer)
    assert (desk.venue.orders, len(desk.venue.violations)) == ([], 1)
    shows(desk.place(), "150=0")


@pytest.mark.parametrize("acted", [True, False])
@pytest.mark.parametrize(
    ("name", "reading", "answer"),
    [
        ("kraken-spot", {"id_in_text": False}, "35=j|45=0|380=0|58=EService:Deadline elapsed"),
        ("binance-spot", {}, "35=8|150=8|25016=-1007"),
        ("binance-spot", {"timeout_reply": "reject"}, "35=3|45=2|25016=-1007"),
        ("coinbase-exchange", {}, "35=j|380=1|58=Timeout"),
        (None, {}, "35=j|45=2|379=X|58=Timeout"),
    ],
)
def test_an_unknown_outcome_reads_the_same_whether_acted_on_or_not(name, reading, answer, acted):
    desk = at_desk(name, **reading) if name else logged_on()
    desk.venue.faults.arm("unknown-outcome", acted=acted)
    shows(desk.place() if name else desk.place("X"), answer)
    assert (len(desk.venue.orders), desk.venue.refusals) == (acted, [])


@pytest.mark.parametrize(
    ("name", "logon", "state"),
    [
        ("kraken-spot", "8674=", "canceled"),
        ("kraken-derivatives", "8674=0", "canceled"),
        ("kraken-spot", "8674=1", "open"),
        ("binance-spot", "", "open"),
        ("coinbase-exchange", "8013=S", "canceled"),
        ("coinbase-exchange", "", "open"),
        ("gemini", "9001=Y", "canceled"),
        ("gemini", "", "open"),
    ],
)
def test_cancel_on_disconnect(name, logon, state):
    desk = at_desk(name, logon)
    desk.place()
    desk.leave()
    assert [order.state for order in desk.venue.orders] == [state]


@pytest.mark.parametrize("name", VENUES)
def test_no_value_in_any_field_raises(name):
    rng = random.Random(name)
    odd = ["", "0", "-1", ".", "1", "2", "4", "6", "9" * 28, "X", "v", "é\x1b", "1e9"]
    tags = [11, 41, 37, 38, 44, 99, 40, 54, 55, 59, 97, 18, 62, 152, 25000, 34, 52, 7, 16]
    desk = at_desk(name, rate_limits=False)
    for _ in range(300):
        change = "|".join(f"{tag}={rng.choice(odd)}" for tag in rng.sample(tags, 1))
        order = rng.choice(desk.venue.orders or [None])
        names = f"41={order.cl_ord_id}|37={order.order_id}" if order else ""
        if desk.connection is None:
            desk.codec.next_out = 1
            desk.logon(f"141=Y|{change if rng.random() < 0.3 else ''}")
        elif rng.random() < 0.5:
            desk.place(change)
        else:
            kind = rng.choice(["F", "G|38=1|40=2|44=98", "H|41=", "XAK|38=1", "q|530=1", "2"])
            desk.request(f"{names}|35={kind}|{change}")
    assert desk.venue.orders and desk.venue.violations


@pytest.mark.parametrize(
    ("name", "choices", "advice"),
    [
        ("kraken", {}, "kraken-spot, kraken-derivatives"),
        ("kraken-spot", {"tier": "gold"}, "starter, intermediate, pro"),
        ("gemini", {"tier": "pro"}, "it has unique"),
        ("binance-spot", {"credentials": {"password": "AAAA"}}, "Ed25519"),
        ("kraken-spot", {"credentials": {"passphrase": "x"}}, "no passphrase"),
    ],
)
def test_a_wrong_choice_names_the_right_ones(name, choices, advice):
    with pytest.raises(ValueError, match=advice):
        venue_rules(name, **choices)
