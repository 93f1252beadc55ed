"""A venue that reports under an order's first ClOrdID, or repeats its first terms, unannounced."""

from decimal import Decimal

import pytest


def replaced(rig, **change):
    first = rig.working()
    second = rig.replace(**change)
    rig.report(second, f"41={first}|150=5|39=0|14=0")
    rig.take()
    return first, second


def links(rig):
    return [link.status for link in rig.order().chain if link.kind == "replace"]


def test_a_lookup_that_finds_no_replace_shows_none_absent(rig):
    rig.fill_a_control()
    replaced(rig, price="11")
    rig.replace(key="r2", price="12")
    rig.reconnect()

    rig.serve(120)

    assert (links(rig), rig.status()) == (["accepted", "in_doubt"], "in_doubt")
    assert len(rig.sent("G")) == 2


@pytest.mark.parametrize("profile", ["fix42", "fix44"])
@pytest.mark.parametrize("shown", ["12", "11.5"], ids=["ours", "rounded"])
def test_its_status_reply_confirms_a_replace(make_rig, profile, shown):
    rig = make_rig(profile=profile)
    first, _ = replaced(rig, price="10.5")
    rig.replace(key="r2", price="12")
    rig.reconnect()

    def reply(question):
        if not question.get(37):
            return rig.not_found(question)
        form = "20=3|150=0" if profile == "fix42" else f"150=I|790={question.get(790)}"
        return rig.report(first, f"{form}|17=0|39=0|37=V-k|38=100|44={shown}|14=0|151=100")

    rig.serve(1, reply)

    assert (links(rig), rig.order().price) == (["accepted"] * 2, Decimal(shown))


@pytest.mark.parametrize(
    ("terms", "status"), [("38=145|44=11", "in_doubt"), ("38=100|44=10", "open")]
)
def test_a_restatement_is_a_doubt_unless_it_has_the_terms_from_before_a_replace(
    make_rig, terms, status
):
    rig = make_rig(venue={"lookup": "none"})
    first, _ = replaced(rig, qty="150", price="11")

    rig.report(first, f"150=D|39=0|378=5|37=V-k|{terms}|14=0")
    rig.wait(30)

    assert (rig.status(), rig.order().qty, rig.order().price) == (status, 150, 11)


def test_status_replies_follow_restatements_away_from_a_replace_and_back(rig):
    first, _ = replaced(rig, price="11")
    for price in ("10.5", "11"):
        terms = f"39=0|37=V-k|38=100|44={price}|14=0|151=100"
        rig.report(first, f"150=D|378=3|{terms}")
        for question in rig.take("H"):
            rig.answer(question, terms, under=first)

        assert (rig.status(), rig.order().price) == ("open", Decimal(price))


def test_a_late_restatement_ends_no_order_that_a_replace_has_made_larger(rig):
    first, _ = replaced(rig, qty="120")
    rig.report(first, "150=F|39=1|32=40|31=10|14=40")

    rig.report(first, "150=D|378=5|39=2|37=V-k|38=40|14=40|151=0")
    rig.cancel()

    assert (rig.status(), rig.order().qty, len(rig.sent("F"))) == ("partially_filled", 120, 1)


def test_a_lost_replace_is_resent_although_the_venue_has_rounded_the_order(rig):
    first = rig.working(price="10.004")
    rig.replace(price="11")

    rig.serve(16, rig.finds_only(first, "39=0|37=V-k|38=100|44=10|14=0|151=100"))

    assert [message.get(97) for message in rig.sent("G")] == [None, "Y"]


def test_a_fill_that_names_a_replace_back_to_the_first_terms_confirms_it(rig):
    replaced(rig, qty="50")
    back = rig.replace(key="r2", qty="100")

    rig.report(back, "150=F|39=2|38=100|44=10|32=100|31=10|14=100|151=0")

    assert (rig.status(), links(rig), rig.alerts()) == ("filled", ["accepted"] * 2, [])


@pytest.mark.parametrize(("total", "status"), [(100, "partially_filled"), (135, "in_doubt")])
def test_filled_at_a_size_that_it_never_had_is_a_doubt(make_rig, total, status):
    rig = make_rig(venue={"lookup": "none"})
    first, _ = replaced(rig, qty="150")

    rig.report(first, f"150=F|39=2|37=V-k|38={total}|32={total}|31=10|14={total}|151=0")
    rig.wait(30)

    assert (rig.status(), rig.order().filled_qty) == (status, total)


def test_a_fill_with_the_first_terms_confirms_no_replace(rig):
    _, second = replaced(rig, qty="120")
    rig.replace(key="r2", qty="50")

    rig.report(second, "150=F|39=1|38=100|44=10|32=95|31=10|14=95|151=25")

    assert (links(rig), rig.order().qty) == (["accepted", "sent"], 120)


def test_a_restatement_hides_whether_a_lost_replace_was_made(rig):
    first = rig.working()
    rig.replace(price="11")
    rig.report(first, "150=D|39=0|378=3|37=V-k|38=100|44=10.99|14=0|151=100")

    rig.serve(25, rig.finds_only(first, "39=0|37=V-k|38=100|44=10.99|14=0|151=100"))

    assert (links(rig), rig.order().price) == (["dropped"], Decimal("10.99"))
    assert len(rig.sent("G")) == 1


def test_with_keeps_id_another_replace_brings_terms_but_no_cl_ord_id(make_rig):
    rig = make_rig(venue={"keeps_id": True})
    first = rig.working()

    rig.report("DESK", f"41={first}|150=5|39=0|37=V-k|38=100|44=11|14=0")
    rig.cancel()

    assert (rig.order().price, rig.sent("F")[-1].get(41)) == (11, first)


@pytest.mark.parametrize(
    ("fields", "days", "filled"),
    [("19=F1", 0, 0), ("19=other", 0, 100), ("19=F1|38=500", 0, 100), ("19=F1", 1, 100)],
)
def test_a_bust_under_an_unknown_id_finds_the_ended_order_by_its_fill(rig, fields, days, filled):
    rig.working()
    rig.report("DESK", "150=F|39=2|37=V-k|17=F1|32=100|31=10|14=100|151=0")
    rig.restart(after=days * 86_400)
    rig.connect()

    rig.report("DESK", f"150=H|39=0|37=V-k|{fields}|32=100|31=10|14=0|151=100")

    assert rig.order().filled_qty == filled


def test_each_replace_may_be_confirmed_under_the_first_id(rig):
    first = rig.working()
    for key, price in (("r1", "11"), ("r2", "12")):
        last = rig.replace(key=key, price=price)
        rig.report(first, f"150=5|39=0|37=V-k|38=100|44={price}|14=0")
    rig.cancel()

    assert (links(rig), rig.sent("F")[-1].get(41)) == (["accepted"] * 2, last)


def test_a_decline_under_the_first_id_is_no_lost_renewal(rig):
    first = rig.working(tif="gtc")
    rig.report(rig.replace(price="11"), f"41={first}|150=5|39=0|14=0")
    terms = "39=0|37=V-k|38=95|44=11|14=0|151=95"

    rig.report(first, f"150=D|378=5|{terms}")
    rig.serve(1, lambda question: rig.answer(question, terms))

    assert (rig.status(), rig.order().qty) == ("open", 95)


def test_answers_that_never_agree_end_in_a_doubt(rig):
    """Only with its OrderID is the replaced order found, and then as rejected."""
    replaced(rig, price="11")
    rig.reconnect()

    def reply(question):
        if not question.get(37):
            return rig.not_found(question)
        return rig.answer(question, "39=8|37=V-k|14=0|151=0|58=Insufficient funds")

    rig.serve(700, reply)

    assert rig.status() == "in_doubt"


def test_a_replace_that_the_lookup_cannot_find_is_not_called_absent_on_restated_terms(rig):
    first = rig.working()
    rig.replace(qty="120", price="11")
    rig.drop()
    rig.resolve(status="open", replaced=True)
    rig.connect()

    rig.serve(120, rig.finds_only(first, "39=0|37=V-k|38=120|44=11|14=0|151=120"))

    assert "not_placed" not in links(rig) and (rig.order().qty, rig.order().price) == (120, 11)


def test_another_reason_not_to_resend_does_not_hide_that_the_terms_cannot_tell(rig):
    first = rig.working(tif="gtc")
    rig.report(first, "150=F|39=1|32=10|31=10|14=10|38=100")
    rig.replace(price="11")
    rig.report(first, "150=D|39=1|378=3|37=V-k|38=100|44=10.4|14=10|151=90")
    rig.report(first, "150=D|39=0|378=1|37=V-k|38=90|44=10.4|14=0|151=90")

    rig.serve(25, rig.finds_only(first, "39=0|37=V-k|38=90|44=10.4|14=0|151=90"))

    assert (links(rig), rig.why()) == (["dropped"], "replace_may_be_made")


@pytest.mark.parametrize("change", [{"price": "10"}, {"display_qty": "5"}], ids=str)
@pytest.mark.parametrize("was_made", [False, True])
def test_a_replace_that_no_reply_can_show_is_repeated_and_never_absent(rig, change, was_made):
    first = rig.working()
    name = rig.replace(**change)
    rig.reconnect()
    lookup = rig.finds_only(first, "39=0|37=V-k|38=100|44=10|14=0|151=100")
    rig.serve(11, lookup)
    assert [message.get(11) for message in rig.sent("G")] == [name, name]

    if was_made:
        rig.says(f"35=9|11={name}|41={first}|37=V-k|39=0|102=99|58=Not the last ClOrdID")
    else:
        rig.report(name, f"41={first}|150=5|39=0|38=100|44=10|14=0|151=100")
    rig.serve(60, lookup)

    assert links(rig) == ["dropped" if was_made else "accepted"]
    assert len(rig.sent("G")) == 2


def test_a_restatement_under_the_first_id_speaks_against_a_person(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    first, _ = replaced(rig, qty="150")
    rig.replace(key="r2", qty="120")
    rig.drop()
    rig.resolve(status="open", replaced=True)
    rig.connect()

    rig.report(first, "150=D|39=1|378=5|37=V-k|38=135|14=120|151=15")
    rig.report(first, "150=3|39=3|37=V-k|38=135|14=120|151=0")

    assert (rig.status(), rig.order().filled_qty) == ("expired", 120)


def test_other_terms_in_a_status_reply_may_have_followed_the_replace(make_rig):
    rig = make_rig(recovery={"resend": False})
    first = rig.working()
    rig.replace(qty="120")
    rig.reconnect()

    rig.serve(25, rig.finds_only(first, "39=0|37=V-k|38=95|44=10|14=0|151=95"))

    assert (links(rig), rig.order().qty) == (["dropped"], 95)


@pytest.mark.parametrize(
    ("change", "outcome"), [({"qty": "500"}, "rejected"), ({"price": "11"}, "dropped")], ids=str
)
def test_an_echo_does_not_confirm_a_replace_whose_resend_was_rejected(rig, change, outcome):
    first, rounded = rig.working(price="10.004"), "39=0|37=V-k|38=100|44=10|14=0|151=100"
    name = rig.replace(**change)
    rig.reconnect()
    rig.serve(11, rig.finds_only(first, rounded))

    rig.says(f"35=9|11={name}|41={first}|37=V-k|39=0|102=99|58=No funds")
    rig.serve(60, lambda question: rig.answer(question, rounded))

    assert (links(rig), rig.order().cl_ord_id) == ([outcome], first)
    assert "No funds" in rig.order().reason


@pytest.mark.parametrize("fact", ["settles", "resend"])
def test_a_replace_that_no_reply_can_show_stays_in_doubt_if_the_venue_says_so(make_rig, fact):
    rig = make_rig(venue={fact: False})
    first = rig.working()
    rig.replace(price="10")
    rig.reconnect()

    rig.serve(120, rig.finds_only(first, "39=0|37=V-k|38=100|44=10|14=0|151=100"))

    assert (links(rig), len(rig.sent("G")), len(rig.alerts())) == (["in_doubt"], 1, 1)


@pytest.mark.parametrize("end", ["150=3|39=3", "150=4|39=4"])
def test_an_end_under_the_first_id_with_a_lower_total_is_a_doubt(rig, end):
    first, _ = replaced(rig, price="11")
    rig.report(first, "150=F|39=1|37=V-k|32=80|31=11|14=80")

    rig.report(first, f"{end}|37=V-k|14=40|151=0")

    assert (rig.status(), rig.why()) == ("in_doubt", "total_too_low")


def test_once_the_venue_has_changed_the_terms_only_a_replaces_very_terms_confirm_it(rig):
    first = rig.working()
    rig.replace(price="11")
    rig.report(first, "150=D|39=0|378=3|37=V-k|38=100|44=10.2|14=0|151=100")

    rig.serve(30, rig.finds_only(first, "39=0|37=V-k|38=100|44=10.9|14=0|151=100"))

    assert (links(rig), rig.order().cl_ord_id) == (["dropped"], first)


def test_an_order_that_fills_at_a_smaller_size_shows_no_lost_replace_absent(rig):
    first, filled = rig.working(), "39=2|37=V-k|38=35|44=10|14=35|151=0"
    rig.replace(qty="120")
    rig.reconnect()
    rig.report(first, f"150=F|32=35|31=10|{filled}")

    rig.serve(60, rig.finds_only(first, filled))

    assert (rig.status(), links(rig)) == ("filled", ["dropped"])
