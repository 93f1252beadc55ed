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


@pytest.mark.parametrize(("terms", "qty"), [("38=145|44=11", 145), ("38=100|44=10", 150)])
def test_a_restatement_counts_unless_it_has_the_terms_from_before_a_replace(rig, terms, qty):
    first, _ = replaced(rig, qty="150", price="11")

    rig.report(first, f"150=D|39=0|378=5|37=V-k|{terms}|14=0")
    rig.wait(1)

    assert (rig.order().qty, rig.order().price) == (qty, 11)
    assert rig.take("H")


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

    def reply(question):
        if question.get(11) != first:
            return rig.not_found(question)
        return rig.answer(question, "39=0|37=V-k|38=100|44=10.99|14=0|151=100")

    rig.serve(25, reply)

    assert (links(rig), rig.order().price) == (["dropped"], Decimal("10.99"))
    assert len(rig.sent("G")) == 1


def test_with_keeps_id_another_replace_brings_terms_but_no_cl_ord_id(make_rig):
    rig = make_rig(venue={"keeps_id": True})
    first = rig.working()

    rig.report("DESK", f"41={first}|150=5|39=0|37=V-k|38=100|44=11|14=0")
    rig.cancel()

    assert (rig.order().price, rig.sent("F")[-1].get(41)) == (11, first)


@pytest.mark.parametrize(("named", "filled"), [("F1", 0), ("other", 100)])
def test_a_bust_under_an_unknown_cl_ord_id_finds_the_ended_order_by_its_fill(rig, named, filled):
    rig.working()
    rig.report("DESK", "150=F|39=2|37=V-k|17=F1|32=100|31=10|14=100|151=0")

    rig.report("DESK", f"150=H|39=0|37=V-k|19={named}|32=100|31=10|14=0|151=100")

    assert rig.order().filled_qty == filled
