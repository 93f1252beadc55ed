"""What leaves is what was asked for, in a form that the venue takes, and a cancel gets through."""

import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.installed import eventually
from tests.promises.harness import LIMIT

PARTIES = [[453, "1"], [448, "DESK1"], [447, "D"], [452, "3"]]
TWO_PARTIES = [[453, "2"], *PARTIES[1:], [448, "TRADER"], [447, "D"], [452, "11"]]


def parties(message):
    """The fields from the first of the Parties group to its last, with any that stray between."""
    places = [at for at, (tag, _) in enumerate(message.pairs) if tag in (453, 448, 447, 452)]
    return [list(pair) for pair in message.pairs[places[0] : places[-1] + 1]] if places else []


def send_each_type(site, venue, **fields):
    """Takes an order through a replace, a restart and a cancel. Returns a message of each type."""
    site.rest("k", **fields)
    site.api.replace("k", key="r", qty="200")
    site.expect("k", qty=200)
    site.restart()
    venue.await_message("H")
    site.api.cancel("k")
    site.expect("k", status="canceled")
    return {msg_type: venue.received(msg_type)[-1] for msg_type in "DGHF"}


# Tags


@pytest.mark.parametrize("source", ["order", "session"])
def test_every_request_carries_the_tags_that_identify_the_order(site, venue, source):
    tags = [[65, "B"], *TWO_PARTIES, [100, "XNYS"]]
    site.launch(order_tags=tags if source == "session" else [])

    sent = send_each_type(site, venue, tags=tags if source == "order" else [])

    for message in sent.values():
        assert (message.get(65), parties(message)) == ("B", TWO_PARTIES), f"35={message[35]}"
    # FIX allows ExDestination on neither a cancel nor a status request.
    assert [msg_type for msg_type in sent if 100 in sent[msg_type]] == ["D", "G"]


def test_tags_can_be_set_for_cancels_and_for_status_requests_alone(site, venue):
    site.launch(cancel_tags=[[5001, "cancel"]], status_tags=[[5001, "status"]])

    sent = send_each_type(site, venue)

    values = {msg_type: message.get(5001) for msg_type, message in sent.items()}
    assert values == {"D": None, "G": None, "F": "cancel", "H": "status"}


@pytest.mark.parametrize(("tag", "value"), [(448, "DESK2"), (452, "11")])
def test_an_orders_own_tag_does_not_break_the_sessions_group(site, venue, tag, value):
    site.launch(order_tags=PARTIES)

    answer = site.put("k", **LIMIT, tags={tag: value})

    if answer.status_code != 422:
        changed = [[one, value if one == tag else old] for one, old in PARTIES]
        assert parties(venue.await_message("D")) == changed


def test_an_orders_own_group_takes_the_place_of_the_sessions_whole(site, venue):
    own = [[453, "1"], [448, "DESK2"], [447, "C"], [452, "3"]]
    site.launch(order_tags=TWO_PARTIES)

    site.rest("k", tags=own)

    assert parties(venue.await_message("D")) == own


def write_dictionary(site, **lacking):
    """FIX 4.4's, without these fields or components in these messages."""
    dictionary = ElementTree.parse(Path(sys.prefix, "share/quickfix/FIX44.xml"))
    for msg_type, names in lacking.items():
        message = dictionary.find(f"messages/message[@msgtype='{msg_type}']")
        for name in names:
            message.remove(message.find(f"*[@name='{name}']"))
    dictionary.write(site.folder / "venue.xml")
    return "venue.xml"


def test_tags_that_fixsafe_adds_are_left_out_where_the_venues_dictionary_lacks_them(site, venue):
    lacking = {"D": ["HandlInst"], "F": ["OrderQtyData"], "H": ["OrderID", "OrdStatusReqID"]}
    site.launch(dictionary=write_dictionary(site, **lacking))

    sent = send_each_type(site, venue)

    kept = {msg_type: message.keys() & {21, 37, 38, 790} for msg_type, message in sent.items()}
    assert kept == {"D": {38}, "G": {21, 37, 38}, "F": {37}, "H": set()}


def test_an_orders_own_term_is_never_left_out_to_suit_a_dictionary(site, venue):
    site.launch(dictionary=write_dictionary(site, D=["MaxFloor"]))

    if site.put("k", **LIMIT, display_qty="10").status_code != 422:
        assert venue.await_message("D").get(111) == "10"


# A profile that changes while a request is queued


@pytest.mark.parametrize(
    ("terms", "change"),
    [
        pytest.param({"tif": "fok"}, '[orders]\ntifs = { day = "0" }', id="fill or kill"),
        pytest.param(
            {"post_only": True, "display_qty": "10"},
            "[messages]\nnew = [11, 21, 55, 54, 60, 38, 40, 44, 59]",
            id="post-only iceberg",
        ),
    ],
)
def test_a_queued_order_that_the_new_profile_cannot_express_is_not_placed(
    site, venue, terms, change
):
    venue.go_down()
    site.start()
    site.api.place("k", **LIMIT | terms)
    site.api.place("plain", **LIMIT)
    site.stop()

    (site.folder / "poorer.toml").write_text(f'extends = "fix44"\n{change}')
    venue.come_up()
    site.launch(profile="poorer.toml")

    plain = site.expect("plain", status="open")
    assert [message[11] for message in venue.received("D")] == [plain.cl_ord_id]
    site.expect("k", status="not_placed")


def test_a_queued_replace_that_the_new_profile_cannot_express_does_not_leave(site, venue):
    site.launch()
    site.rest("k", tif="gtc")
    site.api.logout("broker")
    site.api.replace("k", key="r", qty="200")
    site.stop()

    (site.folder / "poorer.toml").write_text('extends = "fix44"\n[orders]\ntifs = { day = "0" }')
    site.configure(profile="poorer.toml")
    site.start()
    site.api.logon("broker")

    order = site.expect("k", status="open", pending=None)
    assert venue.received("G") == [] and order.qty == 100
    site.api.cancel("k")
    site.expect("k", status="canceled")


# A busy venue

PER_SECOND = 500
ORDERS = 3 * PER_SECOND


@pytest.fixture
def busy(site, venue):
    """Three seconds' worth of working orders, at a venue that is slow from now on."""

    def act_slowly(message):
        time.sleep(1 / PER_SECOND)
        venue.act(message)

    site.launch(recovery={"ack_timeout": 2, "settle": 2})
    for first in range(0, ORDERS, 100):
        site.api.place_many([LIMIT | {"key": f"k{n}"} for n in range(first, first + 100)])
        site.expect(f"k{first + 99}", status="open")
    for msg_type in "FH":
        venue.always(msg_type, act_slowly)


def test_a_cancel_does_not_queue_behind_status_requests(site, venue, busy):
    venue.reconnect()
    eventually(lambda: venue.received("H"), "the first question")

    site.api.cancel("k0")
    asked_at = time.monotonic()

    cancel = venue.await_message("F")
    ahead = [question for question in venue.received("H") if asked_at < question.at < cancel.at]
    assert len(ahead) < PER_SECOND
    eventually(lambda: len({question[11] for question in venue.received("H")}) >= ORDERS - 1)


def test_cancel_all_repeats_no_cancel_that_still_waits(site, venue, busy):
    site.api.cancel_all()
    site.api.cancel_all()

    eventually(lambda: all(order.canceled for order in venue.orders), "the last cancel")
    site.trade("behind-them-all")
    assert len(venue.received("F")) == ORDERS


def test_replaces_that_wait_merge_into_the_newest(site, venue):
    site.launch(recovery={"ack_timeout": 60})
    site.rest("k")
    venue.once("G", venue.ignore)
    site.api.replace("k", key="first", price="1")
    first = venue.await_message("G")

    site.api.replace("k", key="larger", qty="200")
    for price in range(3, 61):
        site.api.replace("k", key=f"at-{price}", price=price)
    venue.act(first)

    order = site.expect("k", pending=None, qty=200, price=60)
    assert [(sent[38], sent[44]) for sent in venue.received("G")] == [("100", "1"), ("200", "60")]
    assert [link.status for link in order.chain[1:]] == ["accepted", *["dropped"] * 58, "accepted"]
    assert site.api.replace("k", key="at-30", price=30).pending is None


# The notional of a contract

NOTIONAL = "[sessions.broker.limits]\norder_notional = 250000\n"
CALL = {"expiry": "20991218", "strike": "200", "put_or_call": "call"}
CALLS = LIMIT | {"qty": "1000", "price": "50", "instrument": CALL | {"security_type": "OPT"}}
FUTURES = CALLS | {"instrument": {"security_type": "FUT", "expiry": "209912"}}


def test_a_notional_limit_refuses_contracts_of_unknown_size(site, venue):
    site.launch(tables=NOTIONAL)
    contracts = {
        "options": CALLS,
        "futures": FUTURES,
        "options-without-a-type": CALLS | {"instrument": CALL},
        "options-by-tag": CALLS | {"instrument": None, "tags": {"167": "OPT"}},
    }

    answers = {key: site.put(key, **order) for key, order in contracts.items()}

    assert [key for key, answer in answers.items() if answer.status_code != 422] == []
    assert "multiplier" in answers["options"].json()["message"]
    site.rest("shares", **CALLS | {"instrument": {"security_type": "CS"}})
    assert len(venue.orders) == 1


def test_a_multiplier_can_be_set_for_a_security_type(site, venue):
    site.launch(tables=NOTIONAL + "[sessions.broker.limits.multipliers]\nOPT = 100")

    assert site.put("over", **CALLS | {"qty": "51"}).json().get("error") == "over_limit"
    assert site.put("futures", **FUTURES).status_code == 422
    site.rest("within", **CALLS | {"qty": "50"})
    larger = site.web.post("/v1/orders/within/replace", json={"key": "r", "qty": "51"})
    assert larger.json().get("error") == "over_limit"
    site.rest("shares", qty="1000", price="50")


def test_contracts_need_no_multiplier_without_a_notional_limit(site, venue):
    site.launch()

    site.rest("k", **CALLS)

    assert len(venue.orders) == 1
