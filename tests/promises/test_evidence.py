"""What it takes to call an order absent, and to send it again."""

import re
from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest

from tests.installed import eventually, free_port
from tests.promises.harness import SETTLE, throughout
from tests.promises.venue import Venue

SEQUENCE_PROOF = {"sequence_proof": True}
SEES_ALL = {"lookup": "all"}


def assert_resent_after_a_control(venue, first, control):
    """On one connection: two questions `settle` apart, the control question, the resend."""
    [_, resend] = [message for message in venue.received("D") if message[11] == first[11]]
    asked = [
        question
        for question in venue.received("H")
        if question.connection == resend.connection and first.at < question.at < resend.at
    ]
    controls = [question for question in asked if question[11] == control.cl_ord_id]
    assert controls, "the control question was not asked"
    before = [one for one in asked if one[11] == first[11] and one.at < controls[-1].at]
    assert len(before) >= 2 and before[-1].at - before[0].at >= 0.9 * SETTLE
    assert 37 not in controls[-1]
    assert resend.get(97) == "Y" and 43 not in resend
    assert body(resend) == body(first)


def body(message):
    return [(tag, value) for tag, value in message.pairs if tag not in (9, 10, 34, 52, 97)]


# The control is found


def test_a_lost_order_is_asked_about_twice_then_the_control_then_it_is_resent(site, venue):
    site.launch()
    control = site.trade("control")

    first = site.place_with(venue, venue.lose)

    site.expect("k", status="filled", filled_qty=100)
    assert_resent_after_a_control(venue, first, control)
    assert len(venue.orders) == 2 and site.positions() == [200]


def test_a_control_needs_no_sequence_proof_and_no_reconnect(site, venue):
    site.launch()
    control = site.trade("control")

    first = site.place_with(venue, venue.ignore)

    site.expect("k", status="filled")
    assert_resent_after_a_control(venue, first, control)


def test_the_control_is_the_latest_filled_order_even_from_before_a_restart(site, venue):
    site.launch()
    site.trade("older")
    control = site.trade("latest")
    site.rest("canceled")
    site.api.cancel("canceled")
    site.expect("canceled", status="canceled")
    site.restart(ready=True)

    first = site.place_with(venue, venue.lose)

    site.expect("k", status="filled")
    assert_resent_after_a_control(venue, first, control)


def test_a_control_does_not_vouch_for_a_later_not_found(site, venue):
    site.launch()
    site.trade("control")
    site.place_with(venue, venue.lose, "earlier")
    site.expect("earlier", status="filled")

    venue.sees_ended_orders = False
    site.place_with(venue, venue.act_and_crash)

    site.expect_lasting_doubt("k")
    assert len(venue.orders) == 3


def test_a_control_does_not_vouch_for_another_connection(site, venue):
    site.launch()
    control = site.trade("control")
    for handler in (venue.act, venue.act, venue.lose):
        venue.once("H", handler)

    first = site.place_with(venue, venue.lose)

    site.expect("k", status="filled")
    assert_resent_after_a_control(venue, first, control)


def test_an_absent_order_that_may_not_be_resent_is_not_placed(site, venue):
    site.launch(recovery={"resend": False})
    site.trade("control")

    site.place_with(venue, venue.ignore)

    site.expect("k", status="not_placed")
    assert len(venue.received("D")) == 2


def test_an_order_that_was_canceled_or_filled_later_is_no_control(site, venue):
    site.launch()
    site.rest("canceled")
    site.api.cancel("canceled")
    site.expect("canceled", status="canceled")
    site.rest("later", symbol="MSFT")

    def fill_the_other_and_lose(message):
        venue.fill(venue.orders[1], 100)
        venue.lose(message)

    site.place_with(venue, fill_the_other_and_lose)

    site.expect_lasting_doubt("k")
    assert len(venue.received("D")) == 3


def test_a_control_that_shows_another_order_id_proves_nothing(site, venue):
    site.launch()
    control = site.trade("control")
    venue.orders[0].order_id = "SOMEBODY-ELSES"

    site.place_with(venue, venue.lose)

    site.expect_lasting_doubt("k")
    assert len(venue.received("D")) == 2
    site.expect("control", status="filled", order_id=control.order_id)


def test_a_control_with_another_cum_qty_alerts_and_is_asked_about_but_not_reopened(site, venue):
    site.launch()
    control = site.trade("control")

    def misreport_the_control(question):
        if question[11] == control.cl_ord_id and 37 not in question:
            wrong = {17: 0, 39: 1, 14: 60, 151: 40, 790: question[790]}
            venue.report(venue.orders[0], "I", wrong)
        else:
            venue.act(question)

    venue.always("H", misreport_the_control)
    site.place_with(venue, venue.lose)

    eventually(site.alerts, "an alert about the control")
    eventually(
        lambda: any(question.get(37) == control.order_id for question in venue.received("H")),
        "an ordinary question about the control",
    )
    site.catch_up(venue)
    site.expect("control", status="filled", filled_qty=100)
    assert "partially_filled" not in site.statuses("control")


# The control is not found, although the venue's facts say that it should be


@pytest.mark.parametrize("facts", [SEES_ALL, SEES_ALL | SEQUENCE_PROOF], ids=["alone", "proof"])
def test_a_lookup_that_misses_the_control_is_called_blind(site, venue, facts):
    site.launch(venue=facts)
    site.trade("control")
    venue.sees_ended_orders = False

    site.place_with(venue, venue.act_and_crash)

    site.expect_lasting_doubt("k")
    assert len(venue.orders) == 2
    assert any(re.search("blind|another account", text) for text in site.alerts())


# There is no control, and the venue says that its lookup sees all


def test_a_lookup_said_to_see_all_is_believed_while_there_is_no_control(site, venue):
    site.launch(venue=SEES_ALL)

    site.place_with(venue, venue.ignore)

    site.expect("k", status="filled")
    assert [message.get(97) for message in venue.received("D")] == [None, "Y"]


def test_a_control_from_before_the_venue_day_is_not_held_against_the_lookup(site, venue):
    site.launch(venue=SEES_ALL)
    site.trade("yesterday")
    site.stop()
    roll = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    venue.orders.clear()
    schedule = f'[sessions.broker.schedule]\nzone = "UTC"\nday_rolls = "{roll:%H:%M:%S}"'
    site.launch(venue=SEES_ALL, tables=schedule)
    # The day must have rolled by the venue's clock too, which seems slow on a busy machine.
    eventually(lambda: datetime.now(UTC) > roll + timedelta(seconds=2))

    site.place_with(venue, venue.lose)

    site.expect("k", status="filled")
    assert len(venue.orders) == 1


# Sequence proof


@pytest.mark.parametrize("lookup", ["open orders only", "unsupported"])
def test_sequence_proof_counts_where_the_venue_vouches_for_it(site, venue, lookup):
    site.launch(venue=SEQUENCE_PROOF)
    site.trade("earlier")
    venue.sees_ended_orders = False
    if lookup == "unsupported":
        venue.always("H", venue.refuse_type)

    site.place_with(venue, venue.lose)

    site.expect("k", status="filled")
    assert len(venue.orders) == 2 and venue.received("D")[-1][97] == "Y"


def test_there_is_no_sequence_proof_for_a_message_that_the_venue_counted(site, venue):
    site.launch(venue=SEQUENCE_PROOF)
    venue.sees_ended_orders = False

    site.place_with(venue, venue.lose_reply)

    site.expect_lasting_doubt("k")
    assert len(venue.orders) == 1


@pytest.mark.parametrize("lookup", ["open orders only", "unsupported"])
@pytest.mark.parametrize("earlier_fills", [0, 1])
def test_a_venue_that_fills_and_dies_before_counting_gets_no_second_order(
    site, venue, lookup, earlier_fills
):
    site.launch()
    if earlier_fills:
        site.trade("control")
    venue.sees_ended_orders = False
    if lookup == "unsupported":
        venue.always("H", venue.refuse_type)

    site.place_with(venue, venue.act_and_crash)

    site.expect_lasting_doubt("k")
    assert len(venue.orders) == earlier_fills + 1


# Anything else


def test_a_doubt_without_evidence_names_the_missing_fact_and_the_probe(site, venue):
    site.launch()

    site.place_with(venue, venue.lose)

    reason = site.expect_lasting_doubt("k").reason
    assert re.search("lookup|sequence_proof", reason) and "fixsafe probe" in reason
    assert venue.orders == []


# Evidence counts only from where the order went


@pytest.mark.parametrize(
    ("facts", "has_control", "is_backup"),
    [
        pytest.param({}, False, False, id="defaults"),
        pytest.param(SEES_ALL | SEQUENCE_PROOF, False, False, id="every fact"),
        pytest.param({}, True, False, id="it knows the control"),
        pytest.param(SEES_ALL, True, True, id="a backup host"),
    ],
)
def test_a_second_host_that_lags_proves_nothing(site, venue, facts, has_control, is_backup):
    with Venue(free_port()) as second:
        backup = f'[[sessions.broker.backup_hosts]]\nhost = "127.0.0.1"\nport = {second.port}'
        site.launch(venue=facts, tables=backup if is_backup else "")
        if has_control:
            site.trade("control")

        def fill_and_go_down(message):
            second.orders = deepcopy(venue.orders)
            second.next_in, second.next_out = int(message[34]), venue.next_out
            venue.act_and_crash(message)
            venue.go_down()

        site.place_with(venue, fill_and_go_down)
        if not is_backup:
            site.stop()
            site.launch(venue=facts, port=second.port)

        site.expect_lasting_doubt("k")
        assert second.logons and second.received("D") == []


def test_another_users_lookup_proves_nothing(site, venue):
    site.launch(venue=SEES_ALL, username="alice")

    site.place_with(venue, venue.act_and_go_down)
    site.stop()
    venue.always("H", venue.deny)
    venue.come_up()
    site.launch(venue=SEES_ALL, username="bob")

    site.expect_lasting_doubt("k")
    assert len(venue.orders) == 1


# A venue that refuses a repeated ClOrdID all day


def test_a_resend_is_harmless_where_ids_are_unique_all_day(site, venue):
    site.launch(venue={"unique": "day"})

    site.place_with(venue, venue.ignore)

    site.expect("k", status="filled")
    assert len(venue.orders) == 1


@pytest.mark.parametrize("reset", ["on logon", "on logon after a restart", "by a person"])
def test_a_resend_is_not_harmless_across_a_reset(site, venue, reset):
    site.launch(venue={"unique": "day"}, reset_on_logon=reset != "by a person")
    venue.sees_ended_orders = False

    site.place_with(venue, venue.act_and_go_down)
    if reset == "by a person":
        site.api.reset("broker")
    elif reset == "on logon after a restart":
        site.restart()
    venue.come_up()

    site.expect_lasting_doubt("k")
    assert len(venue.orders) == 1 and venue.received("A")[-1][141] == "Y"


# A person is asked last


@pytest.mark.parametrize(
    ("lookup", "release"),
    [("open", "heartbeat"), ("none", "heartbeat without 112"), ("none", "new connection")],
)
def test_resolve_is_not_invited_while_the_order_may_still_be_on_its_way(
    site, venue, lookup, release
):
    def invites_resolve():
        return "order resolve" in " ".join([site.api.get("k").reason, *site.alerts()])

    def is_not_invited():
        assert not invites_resolve(), site.api.get("k").reason

    if release == "heartbeat without 112":
        venue.always("1", lambda _: venue.send("0", {}))
    site.launch(venue={"lookup": lookup}, recovery={"ack_timeout": 0.3})
    test_requests = len(venue.received("1"))
    for msg_type in "1H":
        venue.always(msg_type, venue.ignore)
    site.place_with(venue, venue.ignore)
    site.expect("k", status="in_doubt")
    throughout(is_not_invited, seconds=1.5)

    venue.always("H", venue.act)
    if release == "new connection":
        venue.always("1", venue.act)
        venue.reconnect()
    else:

        def send_heartbeat(request):
            venue.send("0", {112: request[112] if release == "heartbeat" else None})

        venue.always("1", send_heartbeat)
        for question in venue.received("H"):
            venue.act(question)
        venue.await_message("1", test_requests + 1)
        for request in venue.received("1")[test_requests:]:
            send_heartbeat(request)
    eventually(invites_resolve, "the invitation to resolve")
