"""A replace that a person or a report's terms have settled, and that the venue then denies."""

import pytest

from fixsafe.errors import InvalidRequest


def reject(rig, name, target, reason="102=99|39=0|37=V-k"):
    rig.says(f"35=9|11={name}|41={target}|{reason}|58=No")


def links(rig):
    return [link.status for link in rig.order().chain if link.kind == "replace"]


def resolved_while_down(rig, replaced, **change):
    old = rig.working()
    new = rig.replace(**change)
    rig.drop()
    rig.resolve(status="open", replaced=replaced)
    return old, new


@pytest.mark.parametrize("restated", [70, 50], ids=["nearer", "the same"])
def test_a_restatement_that_crosses_a_rejected_replace_renames_nothing(rig, restated):
    old = rig.working()
    new = rig.replace(qty="50")
    rig.report(old, f"150=D|39=0|378=5|38={restated}|14=0|151={restated}")
    assert links(rig) == ["sent" if restated == 70 else "accepted"]

    reject(rig, new, old)
    rig.restart()
    rig.connect()
    rig.cancel()

    assert (links(rig), rig.order().qty) == (["rejected"], restated)
    assert rig.sent("F")[-1].get(41) == old


def test_the_reject_is_the_replaces_although_a_cancel_has_left_under_its_id(rig):
    old = rig.working()
    new = rig.replace(qty="50")
    rig.report(old, "150=D|39=0|378=5|38=50|14=0|151=50")
    cancel = rig.cancel()

    reject(rig, new, old)
    reject(rig, cancel, new, "102=1|39=8|37=NONE")

    assert links(rig) == ["rejected"]
    assert [message.get(41) for message in rig.sent("F")] == [new, old]


def test_a_cancels_reject_under_the_orders_own_id_leaves_the_replace(rig):
    old = rig.working()
    new = rig.replace(qty="50")
    rig.report(old, "150=5|39=0|38=50|14=0|151=50")
    rig.cancel()

    reject(rig, new, new)

    assert (links(rig), rig.why()) == (["accepted"], "cancel_rejected")


@pytest.mark.parametrize("is_named_since", [False, True])
def test_a_cancel_tries_the_old_id_if_the_venue_has_never_named_the_new_one(rig, is_named_since):
    old = rig.working()
    new = rig.replace(qty="50")
    rig.reconnect()
    rig.not_found(rig.take("H")[0])
    rig.answer(rig.take("H")[0], "39=0|37=V-k|38=70|14=0|151=70")
    assert links(rig) == ["accepted"]
    if is_named_since:
        rig.report(new, "150=F|39=1|32=10|31=10|38=70|14=10|151=60")

    reject(rig, rig.cancel(), new, "102=1|39=8|37=NONE")

    targets = [message.get(41) for message in rig.sent("F")]
    assert targets == ([new] if is_named_since else [new, old])
    assert rig.order().qty == 70
    assert len(rig.sent("G")) == 1


def test_a_later_replace_is_not_resent_in_the_place_of_the_reopened_one(rig):
    old = rig.working()
    rig.replace(qty="50")
    rig.report(old, "150=5|39=0|38=50|14=0|151=50")
    rig.replace(key="r2", qty="40")
    rig.reconnect()

    rig.says(f"35=9|11={rig.order().cl_ord_id}|41={old}|102=99|39=0|37=V-k")
    rig.serve(25, rig.finds_only(old, "39=0|37=V-k|38=100|14=0|151=100"))

    assert (links(rig), rig.order().qty) == (["rejected", "dropped"], 100)
    assert len(rig.sent("G")) == 2


def test_the_venues_reject_overrules_a_person(rig):
    old, new = resolved_while_down(rig, True, qty="50")
    rig.connect()

    reject(rig, new, old)
    rig.report(old, "150=F|39=1|32=50|31=10|38=100|14=50|151=50")

    order = rig.order()
    assert (order.status, order.qty, order.cl_ord_id) == ("partially_filled", 100, old)
    assert any("may not have been made" in alert for alert in rig.alerts())


@pytest.mark.parametrize("is_made_later", [False, True])
def test_a_report_with_the_old_terms_overrules_a_person(rig, is_made_later):
    old, new = resolved_while_down(rig, True, qty="50")
    rig.connect()

    rig.report(old, "150=F|39=1|32=50|31=10|38=100|14=50|151=50")
    assert (rig.status(), rig.order().qty, links(rig)) == ("partially_filled", 100, ["in_doubt"])

    if is_made_later:
        rig.report(new, f"150=5|39=2|41={old}|38=50|14=50|151=0")
        assert (rig.status(), rig.order().qty, links(rig)) == ("filled", 50, ["accepted"])


def test_a_fill_that_names_a_pending_replace_does_not_prove_a_person_right(rig):
    old, new = resolved_while_down(rig, True, qty="50")
    rig.connect()

    rig.report(new, f"150=F|39=1|41={old}|32=10|31=10|38=100|14=10|151=90")
    reject(rig, new, old)

    assert (links(rig), rig.order().qty, rig.order().cl_ord_id) == (["rejected"], 100, old)


@pytest.mark.parametrize("form", ["150=5", "150=I"])
def test_a_replace_back_to_the_old_terms_denies_nothing(rig, form):
    _, first = resolved_while_down(rig, True, price="11")
    rig.connect()

    rig.report(rig.replace(key="back", price="10"), f"{form}|39=0|41={first}|44=10|14=0|151=100")

    assert links(rig) == ["accepted", "accepted"]


def test_a_verdict_against_a_second_replace_leaves_the_first_presumed(rig):
    old, first = resolved_while_down(rig, True, qty="50")
    rig.connect()
    rig.replace(key="r2", qty="40")
    rig.reconnect()
    rig.resolve(status="open", replaced=False)

    reject(rig, rig.cancel(), first, "102=1|39=8|37=NONE")

    assert [message.get(41) for message in rig.sent("F")] == [first, old]


def test_an_order_is_not_filled_by_a_presumed_quantity_alone(rig):
    old, _ = resolved_while_down(rig, True, qty="50")
    rig.connect()

    rig.report(old, "150=F|39=1|32=50|31=10|14=50|151=50")
    rig.wait(11)

    assert rig.status() == "in_doubt"
    rig.cancel()
    assert rig.sent("F")


@pytest.mark.parametrize("first", [False, True])
def test_a_person_can_correct_their_word_on_a_replace(rig, first):
    old, new = resolved_while_down(rig, first, qty="50")

    rig.resolve(status="open", replaced=not first)
    rig.restart()

    expected = (100, old, ["dropped"]) if first else (50, new, ["accepted"])
    assert (rig.order().qty, rig.order().cl_ord_id, links(rig)) == expected


def test_a_correction_that_is_silent_on_the_replace_leaves_it(rig):
    resolved_while_down(rig, True, qty="50")
    rig.resolve(status="filled")
    assert (rig.order().qty, rig.order().filled_qty) == (50, 50)


def test_a_person_cannot_correct_the_venues_word_on_a_replace(rig):
    old = rig.working()
    rig.replace(qty="50")
    rig.report(old, "150=5|39=0|38=50|14=0|151=50")
    rig.reconnect()
    rig.serve(11)
    rig.resolve(status="open")
    with pytest.raises(InvalidRequest, match="no replace is in doubt"):
        rig.resolve(status="open", replaced=True)


def test_a_replace_in_doubt_is_not_said_to_have_failed_when_its_order_ends(rig):
    old = rig.working()
    rig.replace(price="11")
    rig.reconnect()
    rig.report(old, "150=F|39=2|32=100|31=10|14=100|151=0")
    assert (rig.status(), rig.why()) == ("filled", "replace_may_be_made")


def resolved_twice_as_replaced(rig):
    old, new = resolved_while_down(rig, True, qty="150")
    rig.connect()
    newer = rig.replace(key="r2", qty="120", price="11")
    rig.drop()
    rig.resolve(status="open", replaced=True, note="by phone, again")
    rig.connect()
    return old, new, newer


def test_a_cancel_goes_back_through_two_wrong_verdicts(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    old, new, newer = resolved_twice_as_replaced(rig)
    rig.cancel()

    for _ in range(2):
        cancel = rig.sent("F")[-1]
        reject(rig, cancel.get(11), cancel.get(41), "102=1|39=8|37=NONE")
        rig.wait(1)

    assert [message.get(41) for message in rig.sent("F")] == [newer, new, old]
    assert (rig.order().qty, rig.order().price) == (100, 10)


def test_a_reject_that_names_the_last_accepted_id_takes_back_all_since(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    old, _, newer = resolved_twice_as_replaced(rig)

    reject(rig, rig.cancel(), old)
    rig.wait(1)

    assert [message.get(41) for message in rig.sent("F")] == [newer, old]
    assert (links(rig), rig.order().qty) == (["in_doubt"] * 2, 100)


@pytest.mark.parametrize("fields", ["150=F|32=10|31=10|38=100|14=10", "150=D|378=1|38=100|14=0"])
def test_the_first_terms_take_back_two_wrong_verdicts(make_rig, fields):
    rig = make_rig(venue={"lookup": "none"})
    old, _, _ = resolved_twice_as_replaced(rig)

    rig.report(old, f"39=1|37=V-k|44=10|{fields}")

    assert (links(rig), rig.order().qty, rig.order().price) == (["in_doubt"] * 2, 100, 10)


@pytest.mark.parametrize("is_echo", [False, True])
def test_a_reject_that_names_a_replace_as_the_last_accepted_shows_it_made(make_rig, is_echo):
    rig = make_rig(venue={"lookup": "none"})
    old, new = resolved_while_down(rig, False, qty="150")
    rig.connect()

    reject(rig, rig.cancel(), old if is_echo else new)
    rig.wait(1)

    targets = [message.get(41) for message in rig.sent("F")]
    assert (targets, rig.order().qty) == ([old, new], 100 if is_echo else 150)


def test_the_desk_renames_an_order_that_a_wrong_verdict_had_renamed(rig):
    old, _ = resolved_while_down(rig, True, qty="150")
    rig.connect()

    rig.report("DESK", f"41={old}|150=5|39=0|37=V-k|38=95|44=9|14=0")
    rig.cancel()

    assert (rig.sent("F")[-1].get(41), rig.order().qty) == ("DESK", 95)


def test_a_control_is_asked_about_under_an_id_that_the_venue_has_named(rig):
    old, _ = resolved_while_down(rig, True, qty="50")
    rig.connect()
    rig.report(old, "150=F|39=1|37=V-k|32=50|31=10|14=50|151=0")
    rig.place("lost", symbol="MSFT")
    rig.reconnect()

    rig.serve(11)

    assert rig.sent("H")[-1].get(11) == old


@pytest.mark.parametrize("later", [1, 3000])
def test_a_cancel_that_failed_under_a_presumed_id_resumes_if_that_is_soon_denied(rig, later):
    old, new = resolved_while_down(rig, True, qty="150")
    rig.connect()
    reject(rig, rig.cancel(), new)
    assert rig.order().pending is None
    rig.wait(later)

    rig.report(old, "150=F|39=1|37=V-k|32=10|31=10|38=100|44=10|14=10")

    assert [message.get(41) for message in rig.sent("F")] == ([new, old] if later == 1 else [new])


def test_an_order_that_is_not_found_under_a_presumed_id_is_sought_under_the_one_before(rig):
    old, _ = resolved_while_down(rig, True, qty="150")
    rig.connect()

    rig.serve(30, rig.finds_only(old, "39=0|37=V-k|38=100|44=10|14=0|151=100"))

    assert (rig.status(), rig.order().qty, links(rig)) == ("open", 100, ["not_placed"])


def test_the_first_id_in_the_reject_of_a_replace_takes_nothing_back(rig):
    old, new = resolved_while_down(rig, True, qty="50")
    rig.connect()

    reject(rig, rig.replace(key="r2", price="11"), old)
    rig.cancel()

    assert (links(rig), rig.sent("F")[-1].get(41)) == (["accepted", "rejected"], new)


@pytest.mark.parametrize("is_rejected_first", [False, True])
def test_a_reject_shows_no_replace_made_that_has_an_answer_of_its_own(rig, is_rejected_first):
    old = rig.working()
    new = rig.replace(qty="50")
    if is_rejected_first:
        reject(rig, new, old)
    rig.wait(6)

    reject(rig, rig.cancel(), new, f"102=99|39={'0' if is_rejected_first else 'E'}|37=V-k")

    assert rig.order().qty == 100 and "accepted" not in links(rig)


def test_a_cancel_that_fails_everywhere_tries_each_id_and_gives_up(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    old, new = resolved_while_down(rig, False, qty="150")
    rig.connect()
    rig.cancel()

    for _ in range(10):
        for cancel in rig.take("F"):
            reject(rig, cancel.get(11), cancel.get(41))
        rig.wait(1)

    assert [message.get(41) for message in rig.sent("F")] == [old, new, old]
    assert rig.why() == "cancel_rejected"


def test_a_status_reply_with_a_pending_cancel_brings_the_terms(rig):
    name = rig.working()
    rig.cancel()

    rig.report(name, "150=I|17=0|39=6|37=V-k|38=100|44=9|14=0|151=100")

    assert rig.order().price == 9


def test_a_replace_is_found_by_name_although_a_lost_restatement_has_changed_its_terms(rig):
    rig.working()
    new = rig.replace(price="11")
    rig.reconnect()

    def reply(question):
        rig.answer(question, "39=0|37=V-k|38=100|44=10.1|14=0", under=new)

    rig.serve(30, reply)

    assert (links(rig), rig.order().cl_ord_id, len(rig.sent("G"))) == (["accepted"], new, 1)


def test_a_cancel_that_failed_earlier_does_not_explain_the_end_of_an_old_leg(rig):
    old = rig.working()
    reject(rig, rig.cancel(), old)
    new = rig.replace(qty="120")

    rig.report(old, "150=4|39=4|37=V-k|14=0|151=0")
    rig.report(new, f"41={old}|150=5|39=0|37=V-2|38=120|14=0|151=120")

    assert (rig.status(), rig.order().qty) == ("open", 120)


def test_a_restatement_to_a_lost_replaces_terms_leaves_the_order_under_its_id(rig):
    old = rig.working()
    rig.replace(qty="70")
    terms = "39=0|37=V-k|38=70|14=0|151=70"
    rig.report(old, f"150=D|378=5|{terms}")
    rig.reconnect()

    rig.serve(600, lambda one: rig.answer(one, terms) if one.get(11) == old else rig.not_found(one))

    assert (links(rig), rig.order().cl_ord_id, rig.order().qty) == (["dropped"], old, 70)
    assert len(rig.sent("H")) < 10


def two_in_doubt(rig):
    """The first was rightly resolved as made, and a stale status reply has taken it back."""
    old, new = resolved_while_down(rig, True, price="11")
    rig.connect()
    newer = rig.replace(key="r2", price="12")
    rig.wait(6)
    rig.report(old, "150=I|17=0|39=0|37=V-k|38=100|44=10|14=0|151=100")
    assert links(rig) == ["in_doubt"] * 2
    return new, newer


def test_the_confirmation_of_a_later_replace_settles_one_that_was_taken_back(rig):
    new, newer = two_in_doubt(rig)

    rig.report(newer, f"41={new}|150=5|39=0|38=100|44=12|14=0")

    assert (links(rig), rig.order().price) == (["accepted"] * 2, 12)


def test_a_reject_that_names_the_later_replace_settles_both(rig):
    _, newer = two_in_doubt(rig)

    reject(rig, rig.cancel(), newer)

    assert (links(rig), rig.order().cl_ord_id) == (["dropped", "accepted"], newer)


def test_a_status_reply_that_bears_a_person_out_confirms_the_controls_id(rig):
    _, new = resolved_while_down(rig, True, price="11")
    rig.connect()
    rig.answer(rig.take("H")[0], "39=2|37=V-k|38=100|44=11|14=100|151=0")
    rig.place("lost", symbol="MSFT")
    rig.reconnect()

    rig.serve(11)

    assert rig.sent("H")[-1].get(11) == new


def test_a_lookup_that_lags_is_asked_again_after_a_verdict(make_rig):
    rig = make_rig(venue={"lag": 20})
    resolved_while_down(rig, False, price="11")
    rig.connect()
    rig.answer(rig.take("H")[0], "39=0|37=V-k|38=100|44=10|14=0|151=100")

    rig.serve(30, lambda one: rig.answer(one, "39=1|37=V-k|38=100|44=10|14=30|151=70"))

    assert rig.order().filled_qty == 30


def test_a_restatement_under_the_old_id_takes_back_a_wrong_verdict(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    old, _ = resolved_while_down(rig, True, qty="50")
    rig.connect()

    rig.report(old, "150=D|39=0|378=5|37=V-k|38=95|44=10|14=0|151=95")

    assert (links(rig), rig.order().qty) == (["in_doubt"], 95)


def test_a_wrong_verdict_is_taken_back_to_the_id_that_the_desk_had_given(rig):
    old = rig.working()
    new = rig.replace(qty="50")
    rig.report("DESK", f"41={old}|37=V-k|150=5|39=0|38=100|44=9|14=0|151=100")
    rig.drop()
    rig.resolve(status="open", replaced=True)
    rig.connect()

    reject(rig, new, "DESK")
    rig.cancel()

    assert (links(rig), rig.order().qty) == (["rejected", "accepted"], 100)
    assert rig.sent("F")[-1].get(41) == "DESK"


@pytest.mark.parametrize("which", [1, 2])
def test_a_presumed_replaces_own_reject_counts_whichever_earlier_id_it_names(make_rig, which):
    rig = make_rig(venue={"lookup": "none"})
    resolved_twice_as_replaced(rig)
    names = [link.cl_ord_id for link in rig.order().chain]

    reject(rig, names[which], names[0])

    assert links(rig) == (["rejected", "in_doubt"] if which == 1 else ["accepted", "rejected"])


def test_a_status_reply_under_a_former_id_that_is_not_the_first_takes_a_replace_back(rig):
    first = rig.working()
    held = rig.replace(price="11")
    rig.report(held, f"41={first}|150=5|39=0|38=100|44=11|14=0|151=100")
    rig.replace(key="r2", price="12")
    rig.report(held, "150=D|39=0|378=3|38=100|44=12|14=0|151=100")
    rig.reconnect()

    (question,) = rig.take("H")
    rig.answer(question, "39=0|37=V-k|38=90|44=12|14=0|151=90", under=held)

    assert (rig.order().cl_ord_id, rig.order().qty) == (held, 90)


def test_a_status_reply_under_the_old_id_proves_no_person_right(rig):
    old, _ = resolved_while_down(rig, True, price="11")
    rig.connect()
    (question,) = rig.take("H")
    rig.answer(question, "39=0|37=V-k|38=100|44=11|14=0|151=100", under=old)

    reject(rig, rig.cancel(), old)
    rig.serve(1, rig.finds_only(old, "39=0|37=V-k|38=100|44=11|14=0|151=100"))

    assert rig.sent("F")[-1].get(41) == old


def test_a_restatement_that_names_a_pending_replace_does_not_confirm_it(rig):
    old = rig.working()
    new = rig.replace(price="11")
    rig.report(new, "150=D|39=0|378=5|38=90|44=10|14=0|151=90")

    reject(rig, new, old)
    rig.cancel()

    assert (links(rig), rig.sent("F")[-1].get(41)) == (["rejected"], old)


def test_a_status_reply_under_the_first_id_may_round_the_terms_of_a_verdict(rig):
    old, _ = resolved_while_down(rig, True, price="11.004")
    rig.connect()
    (question,) = rig.take("H")

    rig.answer(question, "39=0|37=V-k|38=100|44=11|14=0|151=100", under=old)

    assert (links(rig), rig.order().price, rig.alerts()) == (["accepted"], 11, [])


def test_a_status_reply_that_names_a_replace_unasked_confirms_it_on_the_old_terms(rig):
    rig.working()
    new = rig.replace(price="11")
    rig.reconnect()

    def restated_back(question):
        rig.answer(question, "39=0|37=V-k|38=100|44=10|14=0|151=100", under=new)

    rig.serve(60, restated_back)

    assert (links(rig), rig.order().cl_ord_id, rig.order().price) == (["accepted"], new, 10)


def test_restated_terms_do_not_speak_against_a_reject_that_names_the_replace(rig):
    first, restated = rig.working(), "39=0|37=V-k|38=70|44=10|14=0|151=70"
    lost = rig.replace(price="11")
    rig.report(first, f"150=D|378=5|{restated}")
    rig.serve(25, rig.finds_only(first, restated))

    reject(rig, rig.replace(key="r2", price="12"), lost)
    (question,) = rig.take("H")
    rig.answer(question, restated, under=first)

    assert (rig.order().cl_ord_id, rig.order().qty, rig.alerts()) == (lost, 70, [])


def test_a_status_reply_under_the_first_id_far_from_a_verdicts_terms_takes_it_back(rig):
    old, _ = resolved_while_down(rig, True, qty="50")
    rig.connect()
    (question,) = rig.take("H")

    rig.answer(question, "39=0|37=V-k|38=100|44=9|14=0|151=100", under=old)

    assert (links(rig), rig.order().cl_ord_id, rig.order().price) == (["in_doubt"], old, 9)


def test_terms_that_cannot_show_one_replace_show_no_later_one_absent(rig):
    old = rig.working()
    rig.replace(qty="50")
    rig.report(old, "150=5|39=0|38=50|14=0|151=50")
    rig.replace(key="r2", qty="120", price="11")
    rig.reconnect()

    rig.serve(60, rig.finds_only(old, "39=0|37=V-k|38=115|44=10.4|14=0|151=115"))

    assert links(rig) == ["dropped", "dropped"]


def test_a_resent_report_of_the_desks_replace_brings_its_terms_with_its_id(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    old = rig.working()

    rig.report("DESK", f"97=Y|41={old}|37=V-k|150=5|39=0|38=100|44=9|14=0|151=100")

    assert (rig.order().cl_ord_id, rig.order().price) == ("DESK", 9)


def test_terms_that_the_venue_has_restated_outlast_a_persons_wrong_verdict(rig):
    old, new = resolved_while_down(rig, True, qty="50")
    rig.connect()
    rig.report(old, "150=D|39=0|378=5|38=50|44=10|14=0|151=50")

    reject(rig, new, old)

    assert (links(rig), rig.order().qty, rig.order().cl_ord_id) == (["rejected"], 50, old)


def test_an_echo_with_terms_that_are_not_the_replaces_proves_no_person_right(rig):
    old, new = resolved_while_down(rig, True, price="11")
    for _ in range(2):
        rig.connect()
        rig.answer(rig.take("H")[-1], "39=0|37=V-k|38=95|44=10|14=0|151=95")
        rig.drop()
    rig.connect()

    reject(rig, rig.cancel(), old)

    assert [message.get(41) for message in rig.sent("F")] == [new, old]


def test_a_status_reply_with_nearly_the_old_terms_denies_a_persons_verdict(rig):
    old, _ = resolved_while_down(rig, True, qty="120", price="11")
    rig.connect()

    rig.answer(rig.take("H")[0], "39=0|37=V-k|38=100|44=10.01|14=0|151=100")

    assert (links(rig), rig.order().cl_ord_id) == (["in_doubt"], old)


def test_an_answer_to_a_question_with_the_order_id_confirms_no_replace_by_its_name(rig):
    old = rig.working()
    rig.replace(price="11")
    restated = "39=0|37=V-k|38=90|44=10|14=0|151=90"
    rig.report(old, f"150=D|378=5|{restated}")
    rig.drop()
    rig.resolve(status="open", replaced=True)
    rig.connect()
    (question,) = rig.take("H")

    rig.answer(question, restated)

    assert question.get(37) == "V-k"
    assert (links(rig), rig.order().cl_ord_id) == (["in_doubt"], old)


@pytest.mark.parametrize("later", ["100", "120"])
def test_the_terms_from_before_a_persons_verdict_confirm_no_later_replace(rig, later):
    _, said = resolved_while_down(rig, True, qty="50")
    rig.connect()
    rig.replace(key="later", qty=later)

    rig.answer(rig.take("H")[0], "39=0|37=V-k|38=100|44=9.99|14=0|151=100")

    assert (links(rig)[-1], rig.order().cl_ord_id, rig.order().qty) == ("sent", said, 100)


@pytest.mark.parametrize("first", [{"qty": "150"}, {"price": "9.9"}])
def test_with_keeps_id_other_terms_may_follow_either_of_two_replaces_in_doubt(make_rig, first):
    rig = make_rig(venue={"keeps_id": True})
    name = rig.working()
    rig.replace(**first)
    rig.drop()
    rig.connect()
    rig.resolve(status="open", replaced=True)
    rig.replace(key="r2", qty="120", price="9")
    rig.report(name, "150=I|39=0|38=100|44=10|14=0")
    rig.reconnect()

    rig.report(name, "150=5|39=0|38=120|44=9.01|14=0")
    rig.serve(40, rig.finds_only(name, "39=0|38=120|44=9.01|14=0"))

    assert rig.order().chain[-1].status == "dropped"
    assert str(rig.order().price) == "9.01"


def test_a_fill_whose_38_only_repeats_the_first_denies_no_replace(rig):
    old, _ = resolved_while_down(rig, replaced=True, qty="70")
    rig.connect()

    rig.report(old, "150=F|39=2|38=100|44=10|32=70|31=10|14=70|151=0")

    assert (rig.status(), rig.order().qty, links(rig)) == ("filled", 70, ["accepted"])
    assert "underfilled" not in rig.codes()
