"""Reports that seem to say where an order stands after a gap or a verdict, and say too little."""

import pytest

from fixsafe.session.seqnums import Renumbering

BARE_CANCEL = "150=4|39=4|14=0|151=0"


def reset(rig):
    rig.drop()
    rig.route.renumber(Renumbering(reset=True), rig.now)
    rig.connect()


def cancel_behind_a_gap(rig, gap):
    """The cancel leaves before any status request."""
    rig.drop()
    rig.cancel()
    if gap == "reset":
        rig.route.renumber(Renumbering(reset=True), rig.now)
        rig.log_on()
    else:
        lost, rig.their_next = rig.their_next, rig.their_next + 1
        rig.log_on()
        rig.says(f"35=4|123=Y|36={rig.their_next}", seq=lost, resent=True)
    return rig.sent("F")[-1].get(11)


def ended_with(rig, filled):
    return lambda question: rig.answer(question, f"39=4|37=V-k|14={filled}|151=0|6=10")


@pytest.mark.parametrize("gap", ["reset", "gap fill"])
@pytest.mark.parametrize("is_pending_first", [False, True])
@pytest.mark.parametrize("known", [0, 30])
def test_a_cancel_with_no_total_is_asked_about(rig, gap, is_pending_first, known):
    name = rig.working()
    if known:
        rig.report(name, f"150=F|39=1|32={known}|31=10|14={known}")
    cancel = cancel_behind_a_gap(rig, gap)
    if is_pending_first:
        rig.report(cancel, "150=6|39=6|14=0")
    rig.report(cancel, BARE_CANCEL)
    rig.sync()

    rig.serve(1, ended_with(rig, 60))

    assert (rig.status(), rig.order().filled_qty) == ("canceled", 60)


@pytest.mark.parametrize("answer", [None, 0], ids=["not found", "busted"])
def test_known_fills_that_the_cancel_does_not_confirm_are_in_doubt(rig, answer):
    rig.report(rig.working(), "150=F|39=1|32=30|31=10|14=30")
    rig.report(cancel_behind_a_gap(rig, "reset"), BARE_CANCEL)
    rig.sync()

    rig.serve(30, None if answer is None else ended_with(rig, answer))

    assert rig.status() == "in_doubt"
    rig.resolve(status="canceled", filled_qty="0")
    assert (rig.status(), rig.order().filled_qty) == ("canceled", 0)


@pytest.mark.parametrize("fault", ["disconnect", "restart", "silence"])
def test_that_question_is_repeated_if_it_gets_no_answer(rig, fault):
    rig.working()
    rig.report(cancel_behind_a_gap(rig, "gap fill"), BARE_CANCEL)
    rig.sync()
    assert rig.take("H")
    if fault == "disconnect":
        rig.reconnect()
    elif fault == "restart":
        rig.restart()
        rig.connect()

    rig.serve(20, ended_with(rig, 60))

    assert (rig.status(), rig.order().filled_qty) == ("canceled", 60)


def test_a_venue_that_never_answers_is_not_asked_for_ever(rig):
    rig.working()
    rig.report(cancel_behind_a_gap(rig, "gap fill"), BARE_CANCEL)
    rig.sync()
    rig.serve(600, lambda question: None)
    assert len(rig.sent("H")) == 4


def test_with_no_gap_a_cancel_needs_no_question(rig):
    rig.report(rig.working(), "150=F|39=1|32=30|31=10|14=30")
    rig.report(rig.cancel(), BARE_CANCEL)
    rig.wait(30)
    assert (rig.status(), rig.order().filled_qty, rig.sent("H")) == ("canceled", 30, [])


def test_a_cancel_with_no_total_does_not_undo_a_persons_fills(rig):
    rig.working()
    rig.reconnect()
    rig.serve(11)
    rig.resolve(status="open", filled_qty="60")

    rig.report(rig.cancel(), BARE_CANCEL)

    assert (rig.status(), rig.why()) == ("in_doubt", "ended_without_total")


def test_other_terms_in_the_first_report_are_asked_about(rig):
    rig.working()
    cancel = cancel_behind_a_gap(rig, "reset")
    rig.sync()
    rig.answer(rig.take("H")[0], "39=6|37=V-k|38=60|14=0|151=60")
    rig.says(f"35=9|11={cancel}|39=0|37=V-k|434=1|102=99")

    rig.serve(1, lambda question: rig.answer(question, "39=0|37=V-k|38=60|14=0|151=60"))

    assert rig.order().qty == 60


def test_a_resent_correction_of_a_filled_order_is_asked_about(rig):
    name = rig.working()
    rig.report(name, "17=E1|150=F|39=2|32=100|31=4|14=100|6=4")
    rig.report(name, "17=E3|19=E2|150=G|39=2|32=100|31=6|14=100|6=6")
    rig.report(name, "97=Y|17=E2|19=E1|150=G|39=2|32=100|31=5|14=100|6=5")

    rig.serve(1, lambda question: rig.answer(question, "39=2|37=V-k|14=100|151=0|6=6"))

    assert rig.order().avg_price == 6


# A wrong verdict


@pytest.mark.parametrize(
    ("verdict", "shown", "status"),
    [("not_placed", 2, "in_doubt"), ("canceled", 2, "in_doubt"), ("canceled", 4, "canceled")],
)
def test_a_cancel_reject_that_shows_another_status_overrules_it(rig, verdict, shown, status):
    name = rig.place()
    rig.reconnect()
    cancel = rig.cancel()
    rig.resolve(status=verdict)

    rig.says(f"35=9|11={cancel}|41={name}|37=V-k|39={shown}|434=1|102=0|58=Too late")

    assert rig.status() == status


def test_so_does_the_reject_of_a_replace(rig):
    name = rig.working()
    new = rig.replace(qty="50")
    rig.reconnect()
    rig.resolve(status="canceled")

    rig.says(f"35=9|11={new}|41={name}|37=V-k|39=0|434=2|102=99|58=No")

    assert rig.status() == "in_doubt"


def test_a_cancel_that_is_asked_for_after_it_stands(rig):
    name = rig.place()
    rig.drop()
    rig.resolve(status="canceled")
    rig.cancel()
    rig.connect()

    rig.report(name, "150=0|39=0|37=V-k|14=0|151=100")

    assert [message.get(41) for message in rig.sent("F")] == [name]


def test_one_that_is_given_while_the_session_is_down_is_checked(rig):
    rig.place()
    rig.drop()
    rig.resolve(status="not_placed")
    rig.connect()

    rig.serve(11, lambda question: rig.answer(question, "39=2|37=V-k|14=100|151=0|6=10"))

    assert (rig.status(), rig.order().filled_qty) == ("filled", 100)
    assert "verdict_overturned" in rig.alert_codes()


def test_a_pending_cancel_with_a_lower_total_leaves_the_gap_open(rig):
    name = rig.working()
    rig.report(name, "150=F|39=1|32=80|31=10|14=80")
    cancel = cancel_behind_a_gap(rig, "reset")

    rig.report(cancel, "150=6|39=6|14=40")
    rig.report(cancel, BARE_CANCEL)

    assert (rig.status(), rig.why()) == ("in_doubt", "ended_without_total")


def test_an_unreadable_fill_before_any_acknowledgement_is_a_gap(rig):
    name = rig.place(tif="ioc")
    rig.has_room = False
    rig.report(name, "150=F|39=1|37=V-k|32=1,000|31=10|14=25")
    rig.report(name, f"37=V-k|{BARE_CANCEL}")
    rig.has_room = True
    rig.turn()

    rig.serve(1, ended_with(rig, 25))

    assert (rig.status(), rig.order().filled_qty) == ("canceled", 25)


@pytest.mark.parametrize(
    ("failures", "outcome"), [(1, ("canceled", 60)), (5, ("canceled", 60)), (99, ("in_doubt", 0))]
)
def test_a_failed_question_about_an_ended_order_is_repeated_for_a_while(rig, failures, outcome):
    rig.working()
    rig.report(cancel_behind_a_gap(rig, "reset"), BARE_CANCEL)
    rig.sync()

    def reply(question):
        if len(rig.sent("H")) > failures:
            return ended_with(rig, 60)(question)
        return rig.answer(question, "39=8|103=99|37=NONE|58=Request failed")

    rig.serve(3000, reply)

    assert (rig.status(), rig.order().filled_qty) == outcome
    assert len(rig.sent("H")) == min(failures + 1, 10)
    assert rig.alert_codes() == ["ended_without_total"] * (failures > 1)


@pytest.mark.parametrize("filled", [0, 60])
def test_a_cancel_with_no_total_is_a_doubt_if_no_question_about_it_is_answered(rig, filled):
    rig.working()
    rig.report(cancel_behind_a_gap(rig, "reset"), BARE_CANCEL)
    rig.sync()
    for _ in range(5):  # each connection loses its question
        rig.restart()
        rig.connect()

    rig.serve(600, lambda question: None)
    assert (rig.status(), rig.why()) == ("in_doubt", "ended_without_total")

    rig.resolve(status="canceled", filled_qty=str(filled))
    rig.serve(600, lambda question: None)
    assert (rig.status(), rig.order().filled_qty) == ("canceled", filled)


@pytest.mark.parametrize("answer", ["not found", "no lookup", "unfilled"])
def test_a_cancel_with_no_total_stands_once_the_venue_has_answered(rig, answer):
    rig.working()
    rig.report(cancel_behind_a_gap(rig, "reset"), BARE_CANCEL)
    rig.sync()
    replies = {
        "not found": rig.not_found,
        "no lookup": lambda question: rig.says(f"35=j|45={question.get(34)}|372=H|380=3"),
        "unfilled": ended_with(rig, 0),
    }

    rig.serve(600, replies[answer])
    rig.reconnect()
    rig.cancel()
    rig.serve(600, lambda question: None)

    assert (rig.status(), rig.alerts()) == ("canceled", [])
    assert not rig.manager.accounts["broker"].slots


def test_a_bust_that_reopens_an_order_on_other_terms_brings_a_question(rig):
    name = rig.working()
    rig.drop()
    rig.route.renumber(Renumbering(reset=True), rig.now)
    rig.log_on()
    rig.report(name, "150=F|39=2|17=E1|38=100|44=9|32=100|31=9|14=100")
    rig.sync()
    rig.report(name, "150=H|39=0|19=E1|38=100|44=9|14=0|151=100")

    rig.serve(1, rig.finds_only(name, "39=0|37=V-k|38=100|44=9|14=0|151=100"))

    assert (rig.status(), rig.order().price) == ("open", 9)


def test_an_ended_order_is_asked_about_under_each_id_until_one_finds_it(rig):
    name = rig.working()
    lost = rig.replace(price="11")
    rig.drop()
    rig.route.renumber(Renumbering(reset=True), rig.now)
    rig.log_on()
    rig.report(name, BARE_CANCEL)
    rig.sync()

    rig.serve(60, lambda one: (ended_with(rig, 60) if one.get(11) == name else rig.not_found)(one))

    assert [question.get(11) for question in rig.sent("H")] == [lost, name]
    assert (rig.status(), rig.order().filled_qty) == ("canceled", 60)


def test_two_questions_in_flight_do_not_keep_each_other_going(rig):
    name = rig.working()
    rig.reconnect()
    rig.report(name, "150=4|39=4|37=V-k|14=0|151=0")
    rig.report(name, "150=F|39=1|37=V-k|32=10|31=10|14=10|151=90")
    waiting = rig.take("H")
    assert len(waiting) == 2

    for _ in range(40):
        if waiting:
            rig.answer(waiting.pop(0), "39=1|37=V-k|14=10|151=90")
        rig.wait(0.25)
        waiting += rig.take("H")

    assert (rig.status(), len(rig.sent("H"))) == ("partially_filled", 3)


def test_a_cancel_with_no_total_is_asked_about_after_a_renewal_too(rig):
    name = rig.working(tif="gtc")
    rig.report(name, "150=F|39=1|32=30|31=10|14=30")
    rig.report(name, "150=D|39=0|378=1|38=70|14=0")
    rig.report(cancel_behind_a_gap(rig, "reset"), BARE_CANCEL)
    rig.sync()

    rig.serve(1, ended_with(rig, 25))

    assert (rig.status(), rig.order().filled_qty, rig.alert_codes()) == ("canceled", 55, [])


def test_a_lookup_that_lags_is_asked_about_a_bare_cancel_once_more(make_rig):
    rig = make_rig(venue={"lag": 20})
    rig.working()
    rig.report(cancel_behind_a_gap(rig, "reset"), BARE_CANCEL)
    rig.sync()

    rig.serve(10)
    rig.serve(15, ended_with(rig, 60))

    assert (rig.status(), rig.order().filled_qty) == ("canceled", 60)


def test_a_bare_cancel_as_the_first_report_on_an_order_in_doubt_is_asked_about(rig):
    name = rig.place()
    rig.drop()
    rig.log_on()
    rig.report(name, f"37=V-k|{BARE_CANCEL}")
    rig.sync()

    rig.serve(1, ended_with(rig, 25))

    assert (rig.status(), rig.order().filled_qty) == ("canceled", 25)


@pytest.mark.parametrize("late", [BARE_CANCEL, "150=F|39=1|32=40|31=10|14=40"])
def test_a_report_that_overtakes_the_answer_about_a_bare_cancel_is_no_failed_question(rig, late):
    name = rig.working()
    rig.report(cancel_behind_a_gap(rig, "reset"), BARE_CANCEL)
    rig.sync()

    rig.report(name, late)
    rig.serve(600)

    assert rig.status() == "canceled" and "ended_without_total" not in rig.alert_codes()


def test_a_bust_that_shows_a_rounded_price_is_no_doubt(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    name = rig.working(price="10.004")
    rig.report(name, "150=F|39=2|17=E1|38=100|44=10|32=100|31=10|14=100")

    rig.report(name, "150=H|39=0|19=E1|38=100|44=10|14=0|151=100")
    rig.wait(60)

    assert rig.status() == "open"


def test_a_bare_cancel_of_an_old_leg_is_not_asked_about_once_the_order_is_confirmed(make_rig):
    rig = make_rig(venue={"lag": 60})
    old = rig.working()
    new = rig.replace(price="11")
    rig.drop()
    rig.route.renumber(Renumbering(reset=True), rig.now)
    rig.log_on()
    rig.report(old, f"37=V-k|{BARE_CANCEL}")
    rig.sync()
    rig.report(new, f"41={old}|37=V2|150=5|39=0|38=100|44=11|14=0|151=100")

    for _ in range(5):
        for question in rig.take("H"):
            rig.answer(question, "39=0|37=V2|38=100|44=11|14=0|151=100")

    assert (rig.status(), rig.take("H")) == ("open", [])


@pytest.mark.parametrize("kind", ["150=5|39=1", "150=3|39=3"])
def test_a_report_from_before_a_renewal_that_is_read_again_adds_no_fill(rig, kind):
    old = rig.working(tif="gtc")
    rig.report(old, "150=F|39=1|38=100|32=30|31=10|14=30|151=70")
    new = rig.replace(qty="50")
    rig.report(new, f"41={old}|150=5|39=1|38=50|14=30|151=20")
    rig.report(new, "150=D|39=0|378=1|38=20|14=0|151=20")

    rig.report(new, f"{kind}|38=50|14=30|151=20", resent=True)

    assert (rig.order().filled_qty, rig.order().qty) == (30, 50)


FILL = "150=F|39=1|32=10|31=11|14=10"
OTHER_TERMS = [f"{FILL}|44=11", f"{FILL}|38=10", f"{FILL}|38=100|151=70", "150=6|39=6|14=5|38=80"]


@pytest.mark.parametrize("first", OTHER_TERMS)
@pytest.mark.parametrize("after", [0, 11])
def test_a_report_with_other_terms_ends_no_doubt(make_rig, first, after):
    rig = make_rig(venue={"lookup": "none"})
    name = rig.working()
    reset(rig)
    rig.wait(after)

    rig.report(name, first)
    rig.wait(11 - after)

    assert (rig.status(), rig.order().qty, rig.order().price) == ("in_doubt", 100, 10)
    assert "another quantity" in rig.order().reason and len(rig.alerts()) == 1


@pytest.mark.parametrize("first", OTHER_TERMS)
def test_a_status_reply_settles_those_terms(rig, first):
    name = rig.working()
    reset(rig)
    rig.report(name, first)

    rig.serve(30, rig.finds_only(name, "39=1|37=V-k|38=80|44=11|14=10|151=70"))

    assert (rig.status(), rig.order().qty, rig.order().price) == ("partially_filled", 80, 11)
    assert rig.alerts() == []


@pytest.mark.parametrize("echoes", [True, False])
def test_so_does_a_reply_with_the_orders_own_exec_type(rig, echoes):
    def reply(question):
        label = f"|790={question.get(790)}" if echoes else ""
        assert len(rig.sent("H")) == 1
        rig.report(name, f"150=0|39=0|37=V-k|38=100|44=10|14=0|151=100{label}")

    name = rig.working(price="10.007")
    reset(rig)

    rig.serve(30, reply)

    assert (rig.status(), rig.order().price, rig.alerts()) == ("open", 10, [])


@pytest.mark.parametrize("echoes", [True, False])
def test_such_a_reply_shows_a_lost_bust(rig, echoes):
    def reply(question):
        label = f"|790={question.get(790)}" if echoes else ""
        rig.report(name, f"150=F|39=1|37=V-k|38=100|14=30|151=70{label}")

    name = rig.working()
    rig.report(name, "150=F|39=1|32=30|31=10|14=30")
    rig.report(name, "150=F|39=1|32=10|31=10|14=40")
    reset(rig)

    rig.serve(30, reply)

    assert (rig.status(), rig.why()) == ("in_doubt", "total_too_low")
    assert len(rig.sent("H")) < 8


@pytest.mark.parametrize("form", ["150=I|39=E", "150=E|39=E", "150=F|39=1|32=10|31=5"])
def test_replies_that_leave_the_terms_open_are_asked_for_ever_more_rarely(rig, form):
    def reply(question):
        assert len(rig.sent("H")) < 10
        rig.report(name, f"{form}|17=0|37=V-k|38=100|44=5|14=10|151=90")

    name = rig.working()
    reset(rig)

    rig.serve(120, reply)

    assert (rig.status(), rig.order().price) == ("in_doubt", 10)


@pytest.mark.parametrize("ord_status", "13AB6")
def test_a_status_reply_that_ends_the_doubt_brings_its_terms(rig, ord_status):
    name = rig.working(tif="gtc")
    reset(rig)

    rig.serve(30, rig.finds_only(name, f"39={ord_status}|37=V-k|38=100|44=5|14=0|151=100"))
    rig.replace(qty="150")

    assert rig.sent("G")[-1].get(44) == "5"


@pytest.mark.parametrize(
    ("fields", "status", "qty"),
    [
        ("39=2|38=200|14=200|151=0", "filled", 200),
        ("39=4|38=200|14=150|151=0", "canceled", 200),
        ("39=1|14=150|151=50", "partially_filled", 200),
    ],
)
def test_a_status_reply_shows_that_the_order_has_grown(rig, fields, status, qty):
    name = rig.working()
    reset(rig)

    rig.serve(30, rig.finds_only(name, f"{fields}|37=V-k|44=11|6=11"))

    assert (rig.status(), rig.order().qty, rig.order().price) == (status, qty, 11)
    assert rig.alerts() == []


@pytest.mark.parametrize("qty", [30, 70, 100])
def test_a_canceled_order_takes_no_other_terms_from_the_reply(rig, qty):
    name = rig.working()
    reset(rig)

    rig.serve(30, rig.finds_only(name, f"39=4|37=V-k|38={qty}|44=9|14=70|151=0"))

    order = rig.order()
    assert (order.status, order.qty, order.price, order.filled_qty) == ("canceled", 100, 10, 70)


def test_a_reply_with_no_38_shows_the_size_at_which_the_order_has_filled(rig):
    name = rig.working()
    reset(rig)

    rig.serve(30, rig.finds_only(name, "39=2|37=V-k|14=95|151=0"))

    assert (rig.status(), rig.order().qty, rig.alert_codes()) == ("filled", 95, ["underfilled"])


def test_an_iceberg_does_not_shrink_to_what_a_reply_shows_of_it(rig):
    name = rig.working(display_qty="10")
    reset(rig)

    rig.serve(30, rig.finds_only(name, "39=1|37=V-k|14=20|151=10"))

    assert (rig.status(), rig.order().qty) == ("partially_filled", 100)


def test_a_fee_notice_that_crosses_the_question_brings_no_terms(rig):
    name = rig.working()
    rig.report(name, FILL)
    reset(rig)

    rig.report(name, "150=F|39=1|32=0|12=1|38=100|44=9.5|14=10|151=90")

    assert rig.order().price == 10


def test_an_ack_that_its_fill_has_overtaken_is_no_status_reply(rig):
    name = rig.place()
    rig.reconnect()
    question = rig.sent("H")[-1]

    rig.report(name, "150=F|39=2|37=V-k|32=100|31=10|14=100|151=0")
    rig.report(name, "150=0|39=0|37=V-k|14=0|151=100")
    rig.not_found(question)
    rig.serve(30)

    assert (rig.status(), rig.alerts()) == ("filled", [])


def test_a_fill_with_other_terms_still_brings_a_new_order_id(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    name = rig.working()
    reset(rig)

    rig.report(name, f"{FILL}|37=V-new|44=9")
    rig.cancel()

    assert rig.sent("F")[-1].get(37) == "V-new"


def test_unmarked_replies_about_a_filled_order_leave_it_fit_to_be_a_control(rig):
    def reply(question):
        if question.get(11) == control:
            rig.report(control, "150=F|39=2|17=0|37=V-control|14=100|151=0")
        else:
            rig.report(question.get(11), "150=I|39=8|103=5|37=NONE|14=0|151=0")

    control = rig.working("control")
    reset(rig)
    rig.serve(1, reply)
    rig.place()
    rig.serve(16, reply)

    assert rig.sent("D")[-1].get(97) == "Y"


@pytest.mark.parametrize("shown", ["9.5", "10.9"])
def test_a_fill_that_confirms_a_lost_replace_brings_no_price(rig, shown):
    rig.working()
    name = rig.replace(qty="200", price="11")
    reset(rig)

    rig.report(name, f"{FILL}|38=200|44={shown}|151=190")
    assert (rig.order().qty, rig.order().price) == (200, 11)

    rig.serve(30, rig.finds_only(name, "39=1|37=V-k|38=200|44=11.05|14=10|151=190"))
    assert (rig.status(), str(rig.order().price)) == ("partially_filled", "11.05")


@pytest.mark.parametrize("terms", ["38=100|44=10", "38=200|44=9"], ids=["the first", "LastPx"])
def test_a_last_fill_with_other_terms_confirms_the_lost_replace_that_it_names(rig, terms):
    rig.working()
    name = rig.replace(qty="200")
    reset(rig)

    rig.report(name, f"150=F|39=2|32=200|31=9|{terms}|14=200|151=0")

    assert (rig.status(), rig.order().qty, rig.order().price) == ("filled", 200, 10)
    assert (rig.order().pending, rig.alerts()) == (None, [])


def test_a_fill_that_repeats_the_first_size_of_a_gtc_order_is_no_renewal(rig):
    rig.working(tif="gtc")
    name = rig.replace(qty="200")
    rig.report(name, "150=5|39=0|38=200|14=0|151=200")
    reset(rig)

    rig.report(name, f"{FILL}|38=100|44=10|151=190")

    assert (rig.status(), rig.order().qty, rig.alerts()) == ("partially_filled", 200, [])


def test_a_fill_with_the_orders_terms_ends_the_doubt(make_rig):
    rig = make_rig(venue={"lookup": "none"})
    name = rig.working()
    reset(rig)
    rig.wait(11)

    rig.report(name, f"{FILL}|38=100|44=10|151=90")

    assert rig.status() == "partially_filled"


def test_a_fill_with_the_old_price_rounded_leaves_a_lost_replace_to_be_resent(rig):
    name = rig.working(price="10.004")
    rig.replace(qty="50")
    reset(rig)
    terms = "39=1|37=V-k|38=100|44=10|14=10|151=90"
    rig.report(name, f"150=F|32=10|31=10|{terms}")

    rig.serve(12, rig.finds_only(name, terms))

    assert [message.get(97) for message in rig.sent("G")] == [None, "Y"]


def test_a_lagging_reply_from_between_a_lost_renewal_and_a_replace_ends_no_doubt(make_rig):
    rig = make_rig(venue={"lag": 3})
    name = rig.working(tif="gtc")
    rig.report(name, "150=F|39=1|32=10|31=10|14=10|38=100|151=90")
    reset(rig)
    rig.wait(6)
    new = rig.replace(price="11")
    rig.report(new, f"41={name}|150=5|39=0|38=100|44=11|14=0|151=100")
    rig.answer(rig.sent("H")[-1], "39=0|37=V-k|38=90|44=10|14=0|151=90")

    rig.serve(60, lambda question: rig.answer(question, "39=0|37=V-k|38=100|44=11|14=0|151=100"))

    assert (rig.status(), rig.why()) == ("in_doubt", "total_too_low")


def test_a_cancel_with_no_total_is_asked_about_under_its_own_id_too(rig):
    rig.working()
    cancel = cancel_behind_a_gap(rig, "reset")
    rig.report(cancel, BARE_CANCEL)
    rig.sync()

    rig.serve(1, rig.finds_only(cancel, "39=4|37=V-k|14=60|151=0|6=10"))

    assert (rig.status(), rig.order().filled_qty) == ("canceled", 60)


@pytest.mark.parametrize(
    ("fields", "status"),
    [("37=V-k|39=4", "in_doubt"), ("37=V-k|39=0", "open"), ("37=V-other|39=4", "open")],
)
def test_the_reject_of_an_unknown_cancel_may_show_that_the_order_has_ended(
    make_rig, fields, status
):
    rig = make_rig(venue={"lookup": "none"})
    rig.working()

    rig.says(f"35=9|11=FORGOTTEN2|41=FORGOTTEN1|{fields}|434=1|102=0")
    rig.wait(11)

    assert rig.status() == status


@pytest.mark.parametrize(("tif", "status"), [("day", "in_doubt"), ("gtc", "open")])
def test_a_cancel_reject_that_says_done_for_day_leaves_no_day_order_open(make_rig, tif, status):
    rig = make_rig(venue={"lookup": "none"})
    name = rig.working(tif=tif)

    rig.says(f"35=9|11={rig.replace(qty='50')}|41={name}|37=V-k|39=3|434=2|102=2")
    rig.wait(11)

    assert rig.status() == status
