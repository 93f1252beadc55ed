"""A person's verdict must make sense, can be corrected, and is never taken for the venue's."""

import pytest


@pytest.fixture(autouse=True)
def lost_order(site, venue):
    site.launch()
    site.place_with(venue, lambda _: venue.hang_up())
    site.expect("k", status="in_doubt")


def resolve(site, status, note="By phone", **details):
    return site.web.post("/v1/orders/k/resolve", json={"status": status, "note": note, **details})


@pytest.mark.parametrize(
    ("status", "filled_qty"), [("filled", "0"), ("filled", "30"), ("not_placed", "30")]
)
def test_a_verdict_that_contradicts_its_quantity_is_refused(site, status, filled_qty):
    assert resolve(site, status, filled_qty=filled_qty, avg_price="100").status_code == 422

    site.expect("k", status="in_doubt", filled_qty=0)


@pytest.mark.parametrize(("wrong", "right"), [("not_placed", "filled"), ("filled", "not_placed")])
def test_a_wrong_verdict_can_be_corrected_and_both_are_kept(site, wrong, right):
    details = {"filled": {"filled_qty": "100", "avg_price": "100"}, "not_placed": {}}
    assert resolve(site, wrong, "Ann thinks so", **details[wrong]).status_code == 200

    correction = resolve(site, right, "Ben has the statement", **details[right])

    assert correction.status_code == 200, correction.text
    site.restart()
    site.expect("k", status=right)
    assert site.positions() == ([100] if right == "filled" else [])
    site.assert_trades_add_up("k")
    story = " ".join(step.text for step in site.api.story("k"))
    assert "Ann thinks so" in story and "Ben has the statement" in story


def test_a_mistyped_order_id_can_be_corrected(site):
    assert resolve(site, "filled", order_id="V7").json()["order_id"] == "V7"

    assert resolve(site, "filled", order_id="V1").json()["order_id"] == "V1"


@pytest.mark.parametrize("details", [{}, {"order_id": "V1"}], ids=["alone", "with an OrderID"])
def test_a_persons_word_that_an_order_is_open_is_no_acknowledgement(site, venue, details):
    assert resolve(site, "open", **details).status_code == 200
    site.restart(ready=True)
    site.expect("k", status="in_doubt")

    correction = resolve(site, "not_placed")

    assert correction.status_code == 200, correction.text
    site.expect("k", status="not_placed")
    assert len(venue.received("D")) == 1


def test_a_verdict_that_the_venue_has_since_confirmed_cannot_be_corrected(site, venue):
    assert resolve(site, "filled", filled_qty="100", avg_price="100").status_code == 200
    venue.act(venue.await_message("D"))
    site.catch_up(venue)

    assert resolve(site, "not_placed").status_code == 409

    site.expect("k", status="filled", filled_qty=100)
    site.assert_trades_add_up("k")
