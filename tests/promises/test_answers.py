"""Each answer is read for what it says, and as the answer to its own question."""

from decimal import Decimal

import pytest

from tests.installed import eventually
from tests.promises.harness import LIMIT, MARKET, throughout

# A status request that fails


@pytest.mark.parametrize("filled", [40, 0])
def test_a_failed_status_request_does_not_reject_a_working_order(site, venue, filled):
    site.launch()
    order = site.rest("k")
    if filled:
        venue.fill(venue.orders[0], filled)
    venue.always("H", lambda question: venue.fail(question, {37: order.order_id}))

    venue.reconnect()
    venue.await_message("H")
    site.catch_up(venue)

    assert "rejected" not in site.statuses("k")
    assert site.api.cancel_all() == ["k"]
    site.expect("k", status="canceled", filled_qty=filled)
    assert venue.orders[0].canceled


def test_an_order_in_doubt_stays_so_while_status_requests_fail(site, venue):
    site.launch()
    venue.always("H", venue.fail)

    site.place_with(venue, venue.lose_reply)

    site.expect_lasting_doubt("k")
    assert len(venue.orders) == 1


def test_an_ambiguous_answer_forbids_a_resend_whatever_comes_later(site, venue):
    site.launch()
    site.trade("control")
    venue.once("H", venue.fail)

    site.place_with(venue, venue.lose)

    eventually(lambda: site.alerts("k") or site.api.get("k").status not in ("sent", "in_doubt"))
    site.catch_up(venue)

    def is_neither_rejected_nor_resent():
        assert "rejected" not in site.statuses("k") and len(venue.received("D")) == 2

    throughout(is_neither_rejected_nor_resent)


@pytest.mark.parametrize("delay", ["a restart", "a time-out"])
@pytest.mark.parametrize("form", ["failure", "unknown order", "business reject"])
def test_a_late_answer_to_a_status_request_rejects_no_order(site, venue, form, delay):
    site.launch(recovery={"ack_timeout": 0.3} if delay == "a time-out" else {})
    venue.always("H", venue.ignore)
    site.place_with(venue, venue.lose_reply)
    question = venue.await_message("H")
    if delay == "a restart":
        site.kill()
    else:
        site.expect_lasting_doubt("k")

    if form == "failure":
        venue.fail(question)
    elif form == "unknown order":
        venue.deny(question, {150: 8, 790: None})
    else:
        venue.send("j", {379: question[11], 380: 0, 58: "Request failed"})
    if delay == "a restart":
        site.start()
    site.catch_up(venue)

    site.expect("k", status="in_doubt")
    venue.report(venue.orders[0], "F", {32: 100, 31: 100})
    site.expect("k", status="filled")
    assert len(venue.orders) == 1 and "rejected" not in site.statuses("k")


# What does reject an order


def test_it_takes_two_status_replies_about_the_order_to_reject_it(site, venue):
    def say_rejected(question):
        venue.deny(question, {37: "V1", 103: 3, 58: "Order exceeds limit"})

    site.launch()
    venue.always("H", say_rejected)

    site.place_with(venue, lambda _: venue.hang_up())

    assert "Order exceeds limit" in site.expect("k", status="rejected").reason
    assert len(venue.received("H")) >= 2 and len(venue.received("D")) == 1


def test_a_reject_that_answers_no_question_ends_an_order_unless_it_has_fills(site, venue):
    site.launch()
    site.rest("unfilled")
    site.rest("part-filled")
    venue.fill(venue.orders[1], 40)

    for order in venue.orders:
        venue.report(order, "8", {39: 8, 14: 0, 151: 0, 103: 0, 58: "Risk desk says no"})
    site.catch_up(venue)

    site.expect("unfilled", status="rejected")
    assert "rejected" not in site.statuses("part-filled")
    assert site.api.get("part-filled").filled_qty == 40 and site.positions() == [40]


def refuse_by_cl_ord_id(venue):
    """A BusinessMessageReject with neither RefSeqNum (45) nor RefMsgType (372)."""
    return lambda message: venue.send("j", {379: message[11], 380: 0, 58: "Market is closed"})


def test_a_business_reject_that_names_only_the_cl_ord_id_rejects_the_order(site, venue):
    site.launch()
    site.trade("control")
    venue.always("D", refuse_by_cl_ord_id(venue))

    site.api.place("k", **MARKET)

    assert "Market is closed" in site.expect("k", status="rejected").reason
    assert len(venue.received("D")) == 2


@pytest.mark.parametrize("msg_type", ["F", "G"], ids=["cancel", "replace"])
def test_such_a_business_reject_of_a_cancel_or_replace_leaves_the_order_open(site, venue, msg_type):
    site.launch()
    site.rest("k")
    venue.always(msg_type, refuse_by_cl_ord_id(venue))

    if msg_type == "F":
        site.api.cancel("k")
    else:
        site.api.replace("k", key="more", qty="200")

    request = site.expect("k", status="open", pending=None, qty=100).chain[-1]
    assert request.status == "rejected" and "Market is closed" in request.reason
    assert len(venue.received(msg_type)) == 1


# "Not found", as a BusinessMessageReject


@pytest.mark.parametrize("reference", [45, 379, None])
def test_a_business_reject_can_say_that_an_order_is_not_found(site, venue, reference):
    def answer(question):
        if venue.find(question[11]):
            venue.act(question)
        else:
            references = {45: {45: question[34]}, 379: {379: question[11]}, None: {}}
            venue.send("j", references[reference] | {372: "H", 380: 1, 58: "Order not found"})

    site.launch(recovery={"ack_timeout": 5})
    site.trade("control")
    venue.always("H", answer)

    site.place_with(venue, venue.lose)

    site.expect("k", status="filled")
    assert len(venue.orders) == 2


def test_a_not_found_that_names_no_order_counts_for_neither_of_two_questions(site, venue):
    def fill_silently(message):
        with venue.silently():
            venue.act(message)

    def answer_about_the_lost_order_only(question):
        if not venue.find(question[11]):
            venue.send("j", {372: "H", 380: 1, 58: "Order not found"})

    site.launch(venue={"lookup": "all"})
    venue.always("H", answer_about_the_lost_order_only)

    site.place_with(venue, fill_silently, "hidden")
    site.place_with(venue, venue.lose, "lost", MARKET | {"symbol": "MSFT"})

    site.expect_lasting_doubt("hidden")
    assert [order.symbol for order in venue.orders].count("AAPL") == 1


# OrdStatus


@pytest.mark.parametrize(
    ("exec_type", "is_acknowledged"),
    [
        pytest.param("8", False, id="reject of a new order"),
        pytest.param("8", True, id="reject of a working order"),
        pytest.param("4", True, id="cancel of a working order"),
    ],
)
def test_an_ord_status_that_is_not_understood_is_a_doubt(site, venue, exec_type, is_acknowledged):
    site.launch()
    venue.always("H", venue.ignore)
    site.place_with(venue, venue.act if is_acknowledged else venue.book, order=LIMIT)

    venue.report(venue.orders[0], exec_type, {39: "Z", 58: "Order may be canceled"})

    site.expect("k", status="in_doubt")
    venue.fill(venue.orders[0], 100)
    site.expect("k", status="filled")
    assert not site.statuses("k") & {"rejected", "canceled"}


@pytest.mark.parametrize(
    ("exec_type", "is_asked_for", "status"),
    [("4", True, "canceled"), ("4", False, "canceled"), ("C", False, "expired")],
)
def test_an_order_with_nothing_left_has_ended_though_it_shows_as_partially_filled(
    site, venue, exec_type, is_asked_for, status
):
    site.launch()
    site.rest("k", qty="10")
    venue.fill(venue.orders[0], 4)
    for msg_type in "FH":
        venue.always(msg_type, venue.ignore)
    ids = {}
    if is_asked_for:
        site.api.cancel("k")
        cancel = venue.await_message("F")
        ids = {11: cancel[11], 41: cancel[41]}

    venue.report(venue.orders[0], exec_type, ids | {39: 1, 14: 4, 151: 0})

    site.expect("k", status=status, filled_qty=4, pending=None)


def test_a_cancel_of_part_of_an_order_leaves_it_working(site, venue):
    site.launch()
    site.rest("k", qty="10")
    venue.fill(venue.orders[0], 4)

    venue.orders[0].qty = 7
    venue.report(venue.orders[0], "4")
    site.catch_up(venue)

    assert site.api.cancel_all() == ["k"]
    site.expect("k", status="canceled", filled_qty=4)
    assert venue.orders[0].canceled


# A replace whose reply is lost


@pytest.mark.parametrize(
    ("keeps_id", "asked", "taken"),
    [
        pytest.param(True, ("20", "100.504"), ("20", "100.50"), id="price"),
        pytest.param(True, ("25", "101"), ("20", "101"), id="quantity"),
        pytest.param(False, ("20", "100.504"), ("20", "100.50"), id="under a new ClOrdID"),
    ],
)
def test_a_replace_that_the_venue_rounded_is_seen_to_have_taken_effect(
    site, venue, keeps_id, asked, taken
):
    def round_and_lose_reply(replace):
        venue.lose_reply(replace)
        venue.orders[0].qty, venue.orders[0].price = qty, price

    qty, price = map(Decimal, taken)
    venue.keeps_id = keeps_id
    site.launch(venue={"keeps_id": keeps_id})
    site.rest("k", qty="10", price="100")
    venue.always("G", round_and_lose_reply)

    site.api.replace("k", key="r", qty=asked[0], price=asked[1])

    order = site.expect("k", status="open", pending=None, qty=qty, price=price)
    assert order.chain[-1].status == "accepted" and len(venue.received("G")) == 1


# No message keeps the gateway down


def test_an_order_that_the_venue_amends_and_then_rejects_is_rejected(site, venue):
    site.launch()
    site.rest("k")

    venue.rename(venue.orders[0], "DESK-1")
    venue.report(venue.orders[0], "8", {39: 8, 151: 0, 103: 0, 58: "Risk desk says no"})

    venue.send("1", {112: "still there?"})
    eventually(lambda: site.gateway.poll() is not None or venue.received("0"), "a Heartbeat")
    assert site.gateway.poll() is None
    site.expect("k", status="rejected")
    site.restart(ready=True)
    site.trade("next")


ODD_REPORTS = [
    ("8", {39: 8, 41: "NOBODY"}),
    ("8", {39: 8, 103: 6}),
    ("5", {38: 0, 44: None}),
    ("E", {39: "E"}),
    ("6", {39: 6}),
    ("H", {19: "NO-SUCH-FILL", 32: 5}),
    ("G", {32: None, 31: None}),
    ("F", {32: "NaN", 14: "Infinity"}),
    ("F", {32: -5, 31: 1, 14: -5}),
    ("F", {32: 0, 31: 1, 14: 0, 39: 2}),
    ("F", {32: "9" * 5000, 31: "1e999999", 14: "9" * 5000}),
    ("D", {378: 1, 38: None, 14: None, 151: None}),
    ("F", {32: 1, 31: 1, 14: 1, 60: "00000000-25:61:61"}),
]


def test_the_gateway_trades_and_restarts_after_reports_that_make_no_sense(site, venue):
    site.launch()
    for number in range(2 * len(ODD_REPORTS)):
        site.api.place(f"k{number}", **LIMIT)
    venue.await_message("D", 2 * len(ODD_REPORTS))

    for number, order in enumerate(venue.orders):
        if number >= len(ODD_REPORTS):
            venue.rename(order, f"DESK-{number}")
        venue.report(order, *ODD_REPORTS[number % len(ODD_REPORTS)])
        name = order.cl_ord_ids[-1]
        venue.send("9", {37: order.order_id, 11: name, 41: name, 39: 8, 434: 2, 102: 1})
        venue.send("j", {45: "9" * 5000, 372: "G", 379: name, 380: 0})
    venue.send("3", {45: "x", 373: "y"})

    venue.send("1", {112: "still there?"})
    eventually(lambda: site.gateway.poll() is not None or venue.received("0"), "a Heartbeat")
    assert site.gateway.poll() is None
    site.trade("before", symbol="MSFT")
    site.restart(ready=True)
    site.trade("after", symbol="IBM")
