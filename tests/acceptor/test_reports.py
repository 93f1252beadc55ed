"""What a client hears of its order."""

from decimal import Decimal

import pytest

from tests.acceptor.rig import ORDER, shown


def test_an_orders_life_has_the_clients_ids_and_one_order_id(any_version):
    rig, oms = any_version, any_version.oms
    ours = rig.acknowledged()
    rig.report(ours, "150=F|39=1|17=E1|32=30|31=10|14=30")
    assert oms.replace() == []
    rig.report(ours := rig.sent("G")[0].get(11), "150=5|39=1|38=100|44=11|14=30")
    rig.report(ours, "150=F|39=1|17=E2|32=10|31=11|14=40")
    assert oms.cancel(orig="R") == []
    rig.report(rig.sent("F")[0].get(11), "150=4|39=4|14=40")
    reports = [one for one in oms.heard if one.type == "8"]
    assert shown(reports, 11, 41, 39, 44, 14, 151, 6) == [
        "11=A|39=A|44=10|14=0|151=100|6=0",
        "11=A|39=0|44=10|14=0|151=100|6=0",
        "11=A|39=1|44=10|14=30|151=70|6=10",
        "11=R|41=A|39=1|44=11|14=30|151=70|6=10",
        "11=R|39=1|44=11|14=40|151=60|6=10.25",
        "11=C|41=R|39=4|44=11|14=40|151=0|6=10.25",
    ]
    assert "".join(one.get(150) for one in reports) in ("A0F5F4", "A01514")
    assert len({one.get(37) for one in reports}) == 1 and len({one.get(17) for one in reports}) == 6
    assert {one.get(198) for one in reports[1:]} == {"V-A"}


def test_a_doubt_is_pending_new_with_its_reason_and_never_a_reject(rig, oms):
    oms.order()
    rig.drop()
    (doubt,) = oms.take()
    assert shown([doubt], 150, 39) == ["150=A|39=A"] and "in doubt" in doubt.get(58)
    assert oms.ask().get(39) == "A"
    rig.connect()
    rig.answer(rig.take("H")[0], "39=2|37=V|14=100|6=9.5")
    assert shown(oms.take(), 150, 39, 32, 31) == ["150=0|39=0", "150=F|39=2|32=100|31=9.5"]


def test_the_venues_reject_has_its_words_and_its_reason(rig, oms):
    oms.order()
    rig.report(rig.sent("D")[0].get(11), "150=8|39=8|103=1|58=No such symbol")
    assert shown(oms.take(), 150, 39, 103, 58) == ["150=8|39=8|103=1|58=No such symbol"]


def test_an_order_that_was_called_not_placed_still_brings_its_fill(rig, oms):
    oms.order()
    rig.reconnect()
    rig.resolve("oms:A", status="not_placed")
    rig.report(rig.sent("D")[0].get(11), "150=F|39=2|32=100|31=10|14=100")
    assert shown(oms.take()[-2:], 150, 39) == ["150=8|39=8", "150=F|39=2"]


class TestTrades:
    @pytest.fixture
    def report(self, any_version):
        self.oms, ours = any_version.oms, any_version.acknowledged()
        return lambda fields: any_version.report(ours, fields)

    def test_an_inferred_trade_is_only_corrected_by_the_real_fills(self, report):
        report("150=I|39=2|14=100")
        assert self.oms.trades() == [(100, 10)]
        report("97=Y|150=F|39=1|17=E1|32=40|31=9|14=40")
        report("97=Y|150=F|39=2|17=E2|32=60|31=9.5|14=100")
        assert [(qty, float(price)) for qty, price in self.oms.trades()] == [(100, 9.3)]
        assert [one.get(39) for one in self.oms.take()] == ["2", "2"]

    def test_a_restatement_down_to_what_has_filled_says_filled(self, report):
        report("150=F|39=1|17=E1|32=40|31=9|14=40")
        report("150=D|39=2|378=5|38=40|14=40|151=0")
        assert [one.get(39) for one in self.oms.take()] == ["1", "2"]

    def test_a_guessed_price_is_corrected_while_the_order_works(self, report):
        report("150=I|39=1|14=40")
        report("150=I|39=1|14=40|6=9")
        assert self.oms.trades() == [(40, 9)]

    @pytest.mark.parametrize(("average", "price"), [("9.9996", "9.999"), ("9.9999", "10")])
    def test_it_is_corrected_by_any_more_than_the_rounding_of_avg_px(self, report, average, price):
        report("150=I|39=1|14=40")
        report(f"150=F|39=2|17=E2|32=60|31=10|14=100|6={average}")
        assert sorted(self.oms.trades()) == [(40, Decimal(price)), (60, 10)]

    def test_a_fill_that_shows_a_lost_one_brings_both(self, report):
        report("150=F|39=2|17=E2|32=60|31=10|14=100|6=9.6")
        assert self.oms.trades() == [(60, 10), (40, 9)]
        report("97=Y|150=F|39=1|17=E1|32=40|31=9|14=40")
        assert len(self.oms.take()) == 2

    def test_a_correction_and_a_bust_name_the_latest_exec_id(self, report):
        report("150=F|39=1|17=E1|32=40|31=9|14=40")
        report("150=F|39=2|17=E2|32=60|31=10|14=100")
        report("150=G|39=1|17=E3|19=E1|32=30|31=8|14=90")
        assert self.oms.trades() == [(60, 10), (30, 8)]
        report("150=H|39=1|17=E4|19=E3|14=60")
        assert self.oms.trades() == [(60, 10)]
        assert shown(self.oms.take()[-1:], 39, 32, 151) == ["39=1|32=30|151=40"]

    def test_a_fill_after_the_cancel_leaves_it_canceled(self, report):
        report("150=4|39=4|14=0")
        report("150=F|39=1|17=E1|32=40|31=9|14=40")
        assert shown(self.oms.take(), 39, 14, 151) == ["39=4|14=0|151=0", "39=4|14=40|151=0"]

    def test_a_reverse_split_corrects_quantity_and_price(self, report):
        report("150=F|39=1|17=E1|32=40|31=10|14=40")
        report("150=D|378=0|39=1|38=10|44=100|14=4|6=100|151=6")
        assert self.oms.trades() == [(4, 100)]


def test_an_order_with_nothing_left_stays_filled_through_a_late_report(rig, oms):
    ours = rig.acknowledged()
    oms.replace()
    rig.report(ours, "150=F|39=2|32=100|31=11|14=100")
    rig.report(rig.sent("G")[0].get(11), "150=5|39=0|38=100|44=11|14=0|151=100")
    assert rig.status("oms:A") == "partially_filled"
    assert {one.get(39) for one in oms.take()} == {"2"}


def test_a_persons_verdict_is_taken_back_if_the_venue_disagrees(rig, oms):
    oms.order()
    rig.reconnect()
    rig.resolve("oms:A", status="filled", avg_price="9")
    assert oms.trades() == [(100, 9)]
    rig.report(rig.sent("D")[0].get(11), "150=F|39=1|32=30|31=10|14=30")
    assert oms.trades() == [(30, 10)] and oms.ask().get(39) == "1"


def test_a_replace_that_is_taken_back_is_restated_with_the_reason(rig, oms):
    rig.acknowledged()
    oms.replace()
    rig.reconnect()
    rig.resolve("oms:A", status="open", replaced=True)
    rig.report(rig.sent("D")[0].get(11), "150=I|17=0|39=0|38=100|44=10|14=0|151=100")
    told = oms.take()
    assert shown(told, 150, 44) == ["150=5|44=11", "150=D|44=10"]
    assert told[-1].get(58).startswith("the last replace is in doubt")


def test_another_callers_replace_and_cancel_are_unsolicited(rig, oms):
    rig.acknowledged()
    rig.report(rig.replace("oms:A", price="9"), "150=5|39=0|44=9|14=0")
    rig.report(rig.cancel("oms:A"), "150=4|39=4|14=0")
    assert shown(oms.take(), 11, 41, 150, 44) == ["11=A|150=D|44=9", "11=A|150=4|44=9"]


@pytest.mark.parametrize(
    ("version", "passed"),
    [
        ("fix42", "30=XNAS|9730=A"),
        ("fix44", "30=XNAS|9730=A|453=1|448=P|452=1|136=1|137=0.1|139=4"),
        ("fix50sp2", "30=XNAS|851=4|9730=A|453=1|448=P|452=1|136=1|137=0.1|139=4"),
    ],
)
def test_of_the_venues_tags_only_those_pass_that_the_client_can_read(make_rig, version, passed):
    rig = make_rig({"version": version, "report_tags": [9730]})
    others = "30=XNAS|851=4|9730=A|9731=B|75=soon|453=1|448=P|452=1|136=1|137=0.1|139=4|790=7"
    rig.report(rig.acknowledged(), f"150=F|39=2|32=100|31=10|14=100|{others}")
    (fill,) = rig.oms.take()
    assert fill.raw.decode().replace("\x01", "|")[:-8].endswith(f"198=V-A|{passed}")


@pytest.mark.parametrize("reject", ["35=3|45=2|371=54", "35=j|372=8|380=0", "35=Q|17=X|127=D"])
def test_a_report_that_the_client_rejects_raises_an_alert(rig, oms, reject):
    oms.order()
    assert oms.says(f"{reject}|58=Value is incorrect") == []
    assert rig.pages() == [("client", False)] and "Value is incorrect" in rig.alerts()[0]


class TestCancelsAndReplaces:
    def test_one_for_an_unknown_order_is_rejected(self, any_version):
        oms = any_version.oms
        answers = oms.cancel() + oms.replace()
        assert shown(answers, 35, 11, 41, 39, 434, 102) == [
            "35=9|11=C|41=A|39=8|434=1|102=1",
            "35=9|11=R|41=A|39=8|434=2|102=1",
        ]

    def test_the_venues_rejects_come_through(self, rig, oms):
        rig.acknowledged()
        for send, kind in ((oms.replace, "G"), (oms.cancel, "F")):
            send()
            assert oms.ask().get(39) == {"G": "E", "F": "6"}[kind]
            rig.says(f"35=9|11={rig.sent(kind)[0].get(11)}|39=0|102=2|58=Not now")
            (reject,) = oms.take()
            assert shown([reject], 35, 39) == ["35=9|39=0"] and "Not now" in reject.get(58)

    def test_each_gets_its_answer_when_the_order_fills_first(self, rig, oms):
        ours = rig.acknowledged()
        oms.replace(), oms.cancel("C1"), oms.cancel("C2")
        rig.report(ours, "150=F|39=2|32=100|31=10|14=100")
        assert shown(oms.take(), 11, 39, 102) == [
            "11=A|39=2",
            *(f"11={name}|39=2|102=0" for name in ("R", "C1", "C2")),
        ]
        assert shown(oms.cancel("C3") + oms.replace("R2"), 35, 102) == ["35=9|102=0"] * 2

    def test_a_queued_order_is_canceled_in_its_own_turn(self, rig, oms):
        oms.write(f"35=D|11=A|{ORDER}")
        assert shown(oms.cancel(), 11, 150) == ["11=A|150=A", "11=C|150=4"] and not rig.sent("D")

    def test_replaces_that_wait_merge_and_each_is_answered(self, rig, oms):
        rig.acknowledged()
        for number in range(150):
            oms.write(f"35=G|11=R{number}|41=A|{ORDER}{number}")
        rig.wait(0)
        for _ in range(2):
            asked = rig.sent("G")[-1]
            rig.report(asked.get(11), f"150=5|39=0|44={asked.get(44)}|14=0")
        answers = oms.take()
        assert sorted(one.get(11) for one in answers) == sorted(f"R{n}" for n in range(150))
        assert shown(answers[-1:], 11, 150, 44) == ["11=R149|150=5|44=10149"]

    @pytest.mark.parametrize(
        ("old", "new", "tag"),
        [("54=1", "54=2", 54), ("40=2|44=10", "40=1", 40), ("21=1", "59=1", 59)],
    )
    def test_a_replace_cannot_make_it_another_order(self, rig, oms, old, new, tag):
        rig.acknowledged()
        (reject,) = oms.replace(fields=ORDER.replace(old, new))
        assert reject.type == "9" and f"({tag})" in reject.get(58) and not rig.sent("G")

    def test_a_replace_can_be_stale_and_a_cancel_cannot(self, rig, oms):
        rig.acknowledged()
        header = f"43=Y|122={oms.time(600)}|"
        assert "stale" in oms.replace(header=header)[0].get(58)
        assert oms.cancel(header=header) == [] and rig.sent("F") and not rig.sent("G")

    def test_their_ids_are_taken_once_too(self, rig, oms):
        rig.acknowledged()
        oms.replace()
        rig.report(rig.sent("G")[0].get(11), "150=5|39=0|44=11|14=0")
        assert shown(oms.replace(header="97=Y|"), 11, 150, 44) == ["11=R|150=I|44=11"]
        assert shown(oms.replace() + oms.cancel("A"), 35, 102) == ["35=9|102=6"] * 2
        assert shown(oms.order("R"), 150, 103) == ["150=8|103=6"]
        assert len(rig.take()) == 1


def test_a_status_request_is_answered_from_the_store(any_version):
    rig, oms = any_version, any_version.oms
    rig.report(rig.acknowledged(), "150=F|39=2|32=100|31=10|14=100")
    rig.restart()
    oms.log_on()
    assert shown([oms.ask(), oms.ask("B")], 39, 14, 103) == ["39=2|14=100", "39=8|14=0|103=5"]
    assert not rig.sent("H")


def test_fills_and_a_replace_in_one_turn_keep_the_venues_order(rig, oms):
    ours = rig.acknowledged()
    oms.replace()
    with rig.one_turn():
        rig.report(ours, "150=F|39=1|32=40|31=10|14=40")
        rig.report(ours := rig.sent("G")[0].get(11), "150=5|39=1|38=100|44=11|14=40")
        rig.report(ours, "150=F|39=1|32=5|31=11|14=45")
    assert shown(oms.take(), 11, 150, 44, 14, 151) == [
        "11=A|150=F|44=10|14=40|151=60",
        "11=R|150=5|44=11|14=40|151=60",
        "11=R|150=F|44=11|14=45|151=55",
    ]


def test_the_venue_adds_to_the_instrument_and_the_account_but_changes_neither(rig, oms):
    ours = rig.acknowledged(fields=f"{ORDER}|15=USD")
    rig.report(ours, "150=F|39=1|32=40|31=10|14=40|1=ACC|15=EUR|207=N")
    assert shown(oms.take(), 1, 15, 207) == ["1=ACC|15=USD|207=N"]


def test_a_replace_may_leave_out_part_of_the_instrument(rig, oms):
    rig.acknowledged(fields=f"{ORDER}|15=USD|167=CS|207=N")
    assert oms.replace(fields=f"{ORDER}1|15=USD") == [] and rig.sent("G")[0].get(207) == "N"
    assert "(207)" in oms.replace("R2", fields=f"{ORDER}|207=O")[0].get(58)


def test_the_venues_too_late_is_passed_on(rig, oms):
    rig.acknowledged()
    oms.cancel()
    rig.says(f"35=9|11={rig.sent('F')[0].get(11)}|39=0|102=0")
    assert shown(oms.take(), 35, 102) == ["35=9|102=0"]


@pytest.mark.parametrize(
    ("version", "theirs", "ours"),
    [("fix42", 3, 3), ("fix50sp2", 18, 18), ("fix44", 18, 2), ("fix44", 5, 2)],
)
def test_the_venues_reason_passes_where_the_client_has_it(make_rig, version, theirs, ours):
    rig = make_rig({"version": version})
    rig.acknowledged(), rig.oms.replace()
    rig.says(f"35=9|11={rig.sent('G')[0].get(11)}|39=0|102={theirs}")
    assert shown(rig.oms.take(), 102) == [f"102={ours}"]


def test_a_replace_during_a_cancel_is_refused_as_pending(any_version):
    any_version.acknowledged(), any_version.oms.cancel()
    assert shown(any_version.oms.replace(), 39, 102) == ["39=6|102=3"]


@pytest.mark.parametrize("failure", ["G", "F", "max_age"])
def test_the_resend_of_a_request_that_failed_gets_its_reject_again(rig, oms, failure):
    rig.acknowledged()
    send = oms.cancel if failure == "F" else oms.replace
    if failure == "max_age":
        rig.drop(), send(), rig.wait(31)
    else:
        send()
        rig.says(f"35=9|11={rig.sent(failure)[0].get(11)}|39=0|102=0|58=No")
    first = shown(oms.take(), 35, 11, 41, 102, 58)
    rig.restart()
    oms.log_on()
    assert shown(send(header="97=Y|"), 35, 11, 41, 102, 58) == first and "35=9" in first[0]


def test_the_reject_of_a_used_id_describes_the_order_in_41(rig, oms):
    rig.report(rig.acknowledged("OLD"), "150=F|39=2|32=100|31=10|14=100")
    rig.acknowledged()
    answers = oms.cancel("OLD") + oms.replace("OLD") + oms.cancel("OLD", "nothing")
    live = f"37={oms.ask().get(37)}|39=0|102=6"
    assert shown(answers, 37, 39, 102) == [live, live, "37=NONE|39=8|102=6"]


def test_fills_in_doubt_are_told_and_a_cancel_is_confirmed(rig, oms):
    rig.report(name := rig.acknowledged(), "150=F|39=2|17=E1|32=100|31=10|14=100")
    oms.take()
    rig.report(name, "150=I|39=1|14=40|151=60")
    [restated] = oms.take()
    assert restated.get(150) == "D" and restated.get(58).startswith("in doubt")
    assert oms.cancel() == []
    rig.report(rig.sent("F")[0].get(11), "150=4|39=4|14=40|151=0")
    assert shown(oms.take(), 150) == ["150=4"]


def test_a_status_has_the_venues_order_id(rig, oms):
    rig.acknowledged()
    assert shown([oms.ask(), *oms.order(header="97=Y|")], 198) == ["198=V-A"] * 2


class TestNamingAnOrder:
    OPTION = (
        "48=US1|22=4|167=OPT|200=203003|541=20300315|201=1|202=50|207=N|59=6|126=20350101-00:00:00"
    )

    @pytest.fixture(autouse=True)
    def option(self, rig):
        rig.acknowledged(fields=f"{ORDER}|{self.OPTION}")

    @pytest.mark.parametrize(
        "more", ["202=60", "201=0", "200=203004", "541=20300316", "48=US2", ""]
    )
    def test_a_request_for_another_is_refused(self, rig, oms, more):
        rig.acknowledged("B")
        more = more or f"37={oms.ask('B').get(37)}"
        answers = oms.cancel(fields=f"55=AAPL|54=1|{more}") + oms.replace(fields=f"{ORDER}|{more}")
        assert shown(answers, 35, 37) == [f"35=9|37={oms.ask().get(37)}"] * 2 and not rig.take()
        assert all(f"({more.partition('=')[0]})" in one.get(58) for one in answers)

    @pytest.mark.parametrize(
        "more",
        [
            "37=NONE",
            "37=V-A",
            "37=7-1",
            "202=50.00",
            "202=0",
            "200=20300315",
            "207=XNYS",
            "48=9|22=1",
        ],
    )
    def test_a_cancel_may_spell_it_otherwise(self, rig, oms, more):
        assert oms.cancel(fields=f"55=aapl|54=1|{more}") == [] and rig.sent("F")

    def test_or_have_no_symbol(self, rig, oms):
        assert oms.cancel(fields="55=[N/A]|54=1|48=US1|22=4") == [] and rig.sent("F")

    @pytest.mark.parametrize(
        "half", ["48=US1", "22=4", "200=203003", "59=6", "126=20350101-00:00:00"]
    )
    def test_a_replace_may_give_half_of_a_pair(self, rig, oms, half):
        assert oms.replace(fields=f"{ORDER}1|{half}") == []
        assert shown(rig.sent("G"), 48, 22, 59) == ["48=US1|22=4|59=6"]


@pytest.mark.parametrize(
    ("fill", "size", "heard"),
    [
        (50, 50, ["38=100|39=1|151=50", "38=50|39=2|151=0"]),
        (100, 200, ["38=100|39=2|151=0", "38=200|39=1|151=100", "38=200|39=2|151=0"]),
    ],
)
def test_a_fill_has_its_own_status_though_a_replace_follows_at_once(rig, oms, fill, size, heard):
    ours = rig.acknowledged()
    oms.replace(fields=ORDER.replace("38=100", f"38={size}"))
    with rig.one_turn():
        rig.report(ours, f"150=F|39={fill // 50}|32={fill}|31=10|14={fill}")
        ours, status = rig.sent("G")[0].get(11), 1 if size > fill else 2
        rig.report(ours, f"150=5|39={status}|38={size}|14={fill}|151={size - fill}")
        if size > fill:
            rig.report(ours, f"150=F|39=2|32=100|31=10|14={size}")
    assert shown(oms.take(), 38, 39, 151) == heard


FIRST_40 = "150=F|39=1|17=E1|32=40|31=10|14=40"


@pytest.mark.parametrize(
    ("reports", "fees"),
    [
        ([f"{FIRST_40}|12=1", "150=F|39=1|17=E2|32=20|31=10|14=60|12=2"], []),
        ([FIRST_40, "150=B|39=1|14=40|12=3", "150=B|39=1|14=40|12=3"], ["12=3.00|14=40"]),
        ([f"{FIRST_40}|12=1", "150=B|39=1|14=40|12=0"], ["12=0|14=40"]),
        (["150=I|39=1|14=40|6=10", f"97=Y|{FIRST_40}|12=2"], ["12=2|14=40"]),
        ([FIRST_40, "150=3|39=3|14=40|12=3"], []),
        ([f"{FIRST_40}|12=1", "150=H|39=0|17=X|19=E1|14=0"], []),
    ],
)
def test_a_fee_that_no_other_report_has_comes_as_calculated(any_version, reports, fees):
    ours = any_version.acknowledged()
    for report in reports:
        any_version.report(ours, report)
    assert shown([one for one in any_version.oms.heard if one.get(150) == "B"], 12, 14) == fees


def test_a_fee_in_the_packet_of_its_fill_is_heard_with_all_its_kinds(rig):
    ours = rig.acknowledged()
    with rig.one_turn():
        rig.report(ours, FIRST_40)
        rig.report(ours, "150=B|39=1|14=40|12=3|479=USD|136=1|137=0.5|138=USD|139=4")
    assert shown(rig.oms.take()[-1:], 150, 12, 479, 137, 139) == [
        "150=B|12=3.00|479=USD|137=0.50|139=4"
    ]
