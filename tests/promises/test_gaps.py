"""After anything that may have lost a report, a working order is confirmed, or is in doubt."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.installed import eventually
from tests.promises.harness import SETTLE

OVER_THE_LIMIT = "x" * (2**20 + 1)


@pytest.mark.parametrize("lookup", ["unsupported", "failing", "silent", "declared absent"])
def test_an_order_that_nothing_confirms_after_a_reset_is_in_doubt(site, venue, lookup):
    facts = {"lookup": "none"} if lookup == "declared absent" else {}
    site.launch(reset_on_logon=True, venue=facts)
    site.rest("k")
    handlers = {"unsupported": venue.refuse_type, "failing": venue.fail}
    venue.always("H", handlers.get(lookup, venue.ignore))

    with venue.outage():
        venue.fill(venue.orders[0], 100)

    site.expect_lasting_doubt("k")
    assert len(venue.received("D")) == 1


def test_a_reconnect_that_can_have_lost_nothing_is_no_doubt(site, venue):
    site.launch(venue={"lookup": "none"}, recovery={"ack_timeout": 30})
    site.rest("k")

    with venue.outage():
        venue.fill(venue.orders[0], 40)

    site.expect("k", status="partially_filled", filled_qty=40)
    site.trade("later")
    assert "in_doubt" not in site.statuses("k")


def skip_by_sequence_reset(site, venue):
    with venue.silently():
        venue.fill(venue.orders[0], 100)
    venue.next_out += 1
    venue.send("4", {36: venue.next_out + 1})


def skip_by_set_seq(site, venue):
    with venue.outage():
        venue.fill(venue.orders[0], 100)
        site.api.set_seq("broker", next_in=venue.next_out)


def send_unreadable(site, venue):
    venue.fill(venue.orders[0], 100, {32: "1,00"})


def send_oversized(site, venue):
    venue.fill(venue.orders[0], 100, {58: OVER_THE_LIMIT})


WAYS_TO_MISS_A_FILL = [skip_by_sequence_reset, skip_by_set_seq, send_unreadable, send_oversized]


@pytest.mark.parametrize("miss_a_fill", WAYS_TO_MISS_A_FILL)
def test_a_missed_fill_is_found_by_asking(site, venue, miss_a_fill):
    site.launch()
    site.rest("k")

    miss_a_fill(site, venue)

    site.expect("k", status="filled", filled_qty=100)
    assert site.positions() == [100]


@pytest.mark.parametrize("miss_a_fill", WAYS_TO_MISS_A_FILL)
def test_a_missed_fill_that_cannot_be_asked_about_is_a_doubt(site, venue, miss_a_fill):
    site.launch()
    site.rest("k")
    venue.always("H", venue.refuse_type)

    miss_a_fill(site, venue)

    site.expect_lasting_doubt("k")


@pytest.mark.parametrize(
    ("miss_a_fill", "restarts"),
    [(send_unreadable, False), (send_unreadable, True), (skip_by_sequence_reset, True)],
)
def test_an_order_that_may_have_filled_unseen_does_not_expire_overnight(
    site, venue, miss_a_fill, restarts
):
    roll = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=3)
    schedule = f'[sessions.broker.schedule]\nzone = "UTC"\nday_rolls = "{roll:%H:%M:%S}"'
    site.launch(tables=schedule, recovery={"settle": 3 * SETTLE})
    site.rest("k")
    venue.sees_ended_orders = False
    venue.always("H", venue.ignore)

    miss_a_fill(site, venue)
    site.catch_up(venue)
    with venue.outage():
        if restarts:
            site.kill()
        eventually(lambda: datetime.now(UTC) > roll + timedelta(seconds=3 * SETTLE))
        venue.always("H", venue.act)
        if restarts:
            site.start()

    site.expect_lasting_doubt("k")


@pytest.mark.parametrize("is_replayed", [False, True], ids=["live", "replayed"])
def test_a_message_over_the_limit_is_skipped_with_an_alert(site, venue, is_replayed):
    site.launch()
    site.rest("k")
    venue.always("H", venue.ignore)
    if is_replayed:
        venue.hang_up()

    venue.send("B", {148: "Today's symbols", 33: 1, 58: OVER_THE_LIMIT})
    venue.fill(venue.orders[0], 100)

    order = site.expect("k", status="filled")
    assert [(fill.qty, fill.inferred) for fill in order.fills] == [(100, False)]
    site.catch_up(venue)
    assert site.alerts() and len(venue.received("2")) <= 2
