import pytest

from tests.sim.harness import logged_on, shows

ACK = "35=8|150=0|39=0"
DUPLICATE = "35=8|150=8|103=6"
UNKNOWN = "150=I|39=8|103=5|14=0|151=0|17=0|37=NONE"


@pytest.mark.parametrize(
    ("fills", "terms", "after_ack"),
    [
        ("cross", "44=99", []),
        ("cross", "44=187.25", ["150=F|39=2|32=100|31=187.25|14=100|151=0|6=187.25"]),
        ("cross", "54=2|44=101", []),
        ("cross", "54=2|44=100", ["150=F|39=2"]),
        ("cross", "40=1|44=", ["150=F|31=100"]),
        ("cross", "40=3|44=|99=105", []),
        ("cross", "40=4|44=101|99=95", ["150=F|31=101"]),
        ("cross", "59=3", ["150=4|39=4|151=0|41="]),
        ("all", "44=1|38=0.00000001", ["150=F|32=0.00000001|151=0"]),
        ("none", "40=1|44=", []),
        ("parts", "59=3", ["150=F|39=1|32=25", "150=4|14=25"]),
        ("parts", "59=4", ["150=4|14=0"]),
    ],
)
def test_what_fills(fills, terms, after_ack):
    shows(logged_on(fills=fills).place("X", terms), ACK, *after_ack)


def test_parts_fill_over_time_until_done_or_canceled():
    bench = logged_on(fills="parts")
    shows(bench.place("X", "38=10"), ACK, "32=3|151=7")
    shows(bench.place("Y"), ACK, "32=25")
    bench.cancel("Z", "Y")
    assert bench.venue.deadline == 1
    for expected in ("32=3|39=1", "32=3|39=1", "32=1|39=2"):
        shows(bench.wait(1), expected)
    shows(bench.wait(1))


def test_refusals_are_kept_apart_from_orders():
    bench = logged_on()
    shows(bench.place("A", "55=REJECT"), "150=8|39=8|103=1|151=0")
    shows(bench.place("B", "38=0"), "150=8|103=13")
    bench.venue.refuse_next("No funds")
    shows(bench.place("C"), "150=8|58=No funds")
    shows(bench.place("D"), ACK)
    shows(bench.place("D"), DUPLICATE)
    assert [order.chain for order in bench.venue.orders] == [("D",)]
    assert [order.cl_ord_id for order in bench.venue.refusals] == ["A", "B", "C"]


def test_a_duplicate_reject_describes_the_first_order():
    bench = logged_on()
    bench.place("X")
    bench.do(bench.venue.fill, "X", 30)
    shows(bench.place("X", "38=5|97=Y"), f"{DUPLICATE}|39=1|38=100|14=30|151=70")


def test_a_blind_retry_after_a_fill_makes_a_second_order():
    bench = logged_on(fills="all")
    bench.place("X")
    shows(bench.place("X", "97=Y"), ACK, "150=F")
    assert len({order.order_id for order in bench.venue.orders}) == 2


def test_unique_for_the_day_ends_at_midnight_except_for_open_orders():
    bench = logged_on(unique="day")
    bench.place("filled", "44=101")
    bench.place("resting")
    shows(bench.place("filled"), f"{DUPLICATE}|39=2")
    bench.next_day()
    shows(bench.place("filled"), ACK)
    shows(bench.place("resting"), DUPLICATE)


def test_poss_resend_can_get_a_status_report():
    bench = logged_on(poss_resend="status")
    shows(bench.place("X", "97=Y"), ACK)
    shows(bench.place("X", "97=Y"), "150=I|39=0|11=X")
    shows(bench.place("X"), DUPLICATE)


@pytest.mark.parametrize(
    ("lookup", "resting", "filled", "refused"),
    [
        ("none", *["35=j|380=3|372=H"] * 3),
        ("open", "150=I|39=0|17=0|790=q", f"{UNKNOWN}|790=q", UNKNOWN),
        ("all", "150=I|39=0", "150=I|39=2|14=100|32=", "150=I|39=8|103=|58=Unknown symbol"),
    ],
)
def test_what_a_lookup_sees(lookup, resting, filled, refused):
    bench = logged_on(lookup=lookup)
    bench.place("resting")
    bench.place("filled", "44=101")
    bench.place("refused", "55=REJECT")
    for name, expected in {"resting": resting, "filled": filled, "refused": refused}.items():
        shows(bench.ask(name, "790=q"), expected)


def test_a_lookup_forgets_closed_orders_at_midnight():
    bench = logged_on(lookup="all")
    bench.place("X", "44=101")
    bench.next_day()
    shows(bench.ask("X"), UNKNOWN)


def test_a_lookup_can_keep_closed_orders_past_midnight():
    bench = logged_on(lookup="all", forgets_at_midnight=False)
    bench.place("X", "44=101")
    bench.next_day()
    shows(bench.ask("X"), "35=8|150=I|39=2")


def test_a_chain_of_amendments_with_pending_reports():
    bench = logged_on(pending_reports=True)
    shows(bench.place("X"), "150=A|39=A", ACK)
    bench.do(bench.venue.fill, "X", 30)
    shows(
        bench.replace("Y", "X", "44=98"),
        "150=E|39=E|11=Y|41=X|44=99",
        "150=5|39=1|11=Y|41=X|44=98|38=100|14=30|151=70",
    )
    shows(bench.ask("X"), "150=I|11=Y|41=X")
    shows(bench.do(bench.venue.fill, "X", 10), "11=Y|41=|14=40|6=98.75")
    shows(bench.cancel("Z", "Y"), "150=6|39=6|11=Z|41=Y", "150=4|39=4|11=Z|41=Y|14=40|151=0")
    assert bench.venue.order("X").chain == ("X", "Y", "Z")


def test_amendments_that_are_refused():
    bench = logged_on()
    shows(bench.cancel("A", "X"), "35=9|102=1|39=8|37=NONE|434=1|41=X")
    shows(bench.place("X"), ACK)
    bench.replace("Y", "X")
    shows(bench.replace("B", "X"), "35=9|102=99|39=0|434=2|11=B|41=Y")
    shows(bench.cancel("C", "B"), "35=9|102=1")
    shows(bench.cancel("D", "Y", "54=2"), "35=9|102=99")
    shows(bench.replace("Y", "X", "97=Y"), "35=9|102=6|39=0")
    bench.do(bench.venue.fill, "Y")
    shows(bench.cancel("E", "Y"), "35=9|102=0|39=2|434=1")
    assert bench.venue.order("X").chain == ("X", "Y")


def test_a_replace_below_the_filled_quantity_ends_at_it():
    bench = logged_on()
    bench.place("X")
    bench.do(bench.venue.fill, "X", 60)
    shows(bench.replace("Y", "X", "38=50"), "150=5|39=2|38=60|14=60|151=0")


def test_a_replace_that_crosses_fills_under_the_new_id():
    bench = logged_on()
    bench.place("X")
    shows(bench.replace("Y", "X", "44=100"), "150=5", "150=F|11=Y|39=2")


def test_corrections_and_busts():
    bench = logged_on()
    venue = bench.venue
    bench.place("X")
    bench.do(venue.fill, "X", 40, 90)
    [fill] = bench.do(venue.fill, "X")
    [correction] = bench.do(venue.correct, "X", 60, 95)
    shows([correction], f"150=G|19={fill[17]}|32=60|31=95|39=2|6=93")
    shows(bench.do(venue.bust, "X"), f"150=H|19={correction[17]}|39=1|14=40|151=60|6=90")
    shows(bench.do(venue.cancel, "X"), "150=4|11=X|41=")
    shows(bench.do(venue.bust, "X"), "150=H|39=4|14=0|151=0")


def test_done_for_day_ends_a_day_order_only():
    bench = logged_on()
    bench.place("day")
    bench.place("gtc", "59=1")
    shows(bench.do(bench.venue.done_for_day, "day"), "150=3|39=3|151=0")
    shows(bench.do(bench.venue.done_for_day, "gtc"), "150=3|39=3|151=100")
    assert [order.is_open for order in bench.venue.orders] == [False, True]


def test_the_controls_cannot_overfill():
    bench = logged_on()
    bench.place("X")
    bench.do(bench.venue.fill, "X", 60)
    with pytest.raises(ValueError, match="40 open"):
        bench.do(bench.venue.fill, "X", 41)
    with pytest.raises(ValueError, match="does not fit"):
        bench.do(bench.venue.correct, "X", 101, 99)


@pytest.mark.parametrize(
    ("terms", "answer"),
    [
        ("55=", "35=3|373=1|371=55"),
        ("54=Z", "35=3|373=5|371=54"),
        ("38=1e5", "35=3|373=6|371=38"),
        ("44=NaN", "35=3|373=6|371=44"),
        (f"38={'9' * 29}", "35=3|373=6|371=38"),
        ("44=", "35=j|380=5|379=X|45=2"),
        ("35=E", "35=j|380=3|372=E"),
    ],
)
def test_a_bad_request_is_rejected_and_the_session_goes_on(terms, answer):
    bench = logged_on()
    shows(bench.place("X", terms), answer)
    shows(bench.place("X"), ACK)
