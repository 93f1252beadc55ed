"""35=D: what reaches the venue, and that no ClOrdID is placed twice."""

import pytest

from tests.acceptor.rig import DEARER, ORDER, shown


def flagged(oms, flag, ago=0.0):
    return f"43=Y|122={oms.time(ago)}|" if flag == 43 else "97=Y|"


def test_an_order_leaves_in_the_turn_that_stores_it(any_version):
    rig, oms = any_version, any_version.oms
    answers = oms.order()
    assert shown(answers, 11, 150, 39, 38, 44, 151, 14) == [
        "11=A|150=A|39=A|38=100|44=10|151=100|14=0"
    ]
    assert shown(rig.sent("D"), 55, 54, 38, 40, 44, 59) == ["55=AAPL|54=1|38=100|40=2|44=10|59=0"]
    assert rig.store.reader.story("oms:A")[0].who == "the FIX client oms"


def test_other_tags_travel_with_their_groups(rig, oms):
    parties = "453=2|448=DESK|447=D|452=1|448=JO|447=D|452=11"
    for name in "AB":  # the second is read from the first's shape
        oms.order(name, f"{ORDER}|100=XNAS|{parties}|9001=x|1=ACC", header="57=ALGO|")
        sent = rig.sent("D")[-1].raw.decode().replace("\x01", "|")
        assert f"|100=XNAS|{parties}|9001=x|" in sent and "|57=ALGO|" in sent and "|1=ACC|" in sent


@pytest.mark.parametrize(
    ("client", "venue", "given", "sent"),
    [
        ("fix42", "fix44", "54=1|40=5", "54=1|40=1|59=7"),
        ("fix44", "fix42", "54=1|40=2|44=9|59=7", "54=1|40=B|44=9|59=0"),
        ("fix44", "fix44", "54=6|40=P|18=M", "54=6|40=P|59=0|18=M"),
        ("fix44", "fix44", "54=2|40=2|44=9|18=6", "54=2|40=2|44=9|59=0|18=6"),
        ("fix44", "fix44", "54=2|40=2|44=9|18=G 6", "54=2|40=2|44=9|59=0|18=G 6"),
        ("fix44", "fix44", "54=1|40=1|44=0", "54=1|40=1|59=0"),
        ("fix42", "fix44", "54=1|40=1|200=203004|205=9", "54=1|40=1|59=0|541=20300409"),
    ],
)
def test_terms_keep_their_meaning_across_versions(make_rig, client, venue, given, sent):
    rig = make_rig({"version": client}, profile=venue)
    for name in "AB":
        rig.oms.order(name, f"55=AAPL|38=5|{given}")
    assert shown(rig.sent("D"), 54, 40, 44, 59, 18, 541) == [sent, sent]


@pytest.mark.parametrize("name", ["a b", "a/cancel", "\xff\xfe", "x" * 1000, "a:2", "{0}=%s"])
def test_any_cl_ord_id_comes_back_as_it_was(rig, oms, name):
    assert [one.get(11) for one in oms.order(name)] == [name]
    assert shown(oms.order(name), 103) == ["103=6"]
    assert shown(oms.order(name[:-1] + "\xfd"), 150) == ["150=A"]
    assert len(rig.sent("D")) == 2


@pytest.mark.parametrize("flag", [43, 97])
def test_a_flagged_resend_gets_the_status_before_age_and_halts(any_version, flag):
    rig, oms = any_version, any_version.oms
    rig.report(rig.acknowledged(), "150=F|39=2|32=100|31=10|14=100")
    rig.manager.halt("a test", rig.now)
    rig.restart(after=500)
    oms.log_on()
    (answer,) = oms.order(fields=ORDER.replace("=100", "=100.0"), header=flagged(oms, flag, 500))
    is_status = answer.get(150) == "I" or answer.get(20) == "3"
    assert is_status and shown([answer], 39, 14) == ["39=2|14=100"] and len(rig.sent("D")) == 1


@pytest.mark.parametrize(("header", "fields"), [("", ORDER), ("97=Y|", ORDER + "|100=X")])
def test_any_other_repeat_is_rejected_with_the_true_status(rig, oms, header, fields):
    rig.report(rig.acknowledged(), "150=F|39=1|32=30|31=10|14=30")
    answers = oms.order(fields=fields, header=header)
    assert shown(answers, 150, 103, 39, 14, 151) == ["150=8|103=6|39=1|14=30|151=70"]
    assert len(rig.sent("D")) == 1


def test_a_repeat_in_the_same_turn_is_known(rig, oms):
    oms.write(f"35=D|11=A|{ORDER}")
    assert shown(oms.order(), 150, 39) == ["150=A|39=A", "150=8|39=A"]


def test_a_refusal_makes_its_id_known(make_rig):
    rig = make_rig(limits={"order_qty": 50})
    (refusal,) = rig.oms.order()
    assert shown([refusal], 150, 39, 103) == ["150=8|39=8|103=3"] and "50" in refusal.get(58)
    rig.configure()
    rig.restart()
    rig.connect(), rig.oms.log_on()
    assert shown(rig.oms.order(), 150, 39, 103) == ["150=8|39=8|103=6"]
    assert shown(rig.oms.order(header="97=Y|"), 150, 58) == [f"150=I|58={refusal.get(58)}"]
    assert rig.oms.ask().get(58) == refusal.get(58) and not rig.sent("D")


def test_a_halt_is_the_cause(rig, oms):
    rig.manager.halt("lunch", rig.now)
    (refusal,) = oms.order()
    assert refusal.get(150) == "8" and "halted: lunch" in refusal.get(58)


def test_a_key_that_another_caller_has_taken_is_refused(rig, oms):
    rig.place("oms:A", session="broker", type="limit")
    assert shown(oms.order(), 150, 39) == ["150=8|39=8"] and len(rig.sent("D")) == 1


class TestAge:
    @pytest.mark.parametrize("lag", [-100, 0, 100])
    @pytest.mark.parametrize(("ago", "exec_type"), [(25, "A"), (31, "8")])
    @pytest.mark.parametrize("tag", [52, 122, 60])
    def test_it_counts_from_the_first_sending_by_the_clients_clock(
        self, rig, oms, lag, ago, exec_type, tag
    ):
        oms.drop()
        oms.lag = lag if tag != 52 else lag / 2
        oms.log_on()
        then = oms.time(ago)
        first = {52: f"52={then}", 122: f"43=Y|122={then}", 60: f"97=Y|60={then}"}[tag]
        assert shown(oms.says(f"35=D|{first}|11=A|{ORDER}"), 150) == [f"150={exec_type}"]
        assert len(rig.sent("D")) == (exec_type == "A")

    def test_what_is_left_of_it_bounds_the_wait_for_the_venue(self, rig, oms):
        rig.drop()
        oms.order(header=flagged(oms, 43, 25))
        rig.wait(6)
        (end,) = oms.take()
        assert end.get(150) == "8" and "never reached the venue" in end.get(58)

    def test_a_logon_that_was_held_up_makes_no_order_look_younger(self, rig, oms):
        oms.drop()
        oms.lag = 100
        oms.log_on()
        oms.lag = 0
        assert shown(oms.order(header=flagged(oms, 43, 31)), 103) == ["103=8"]

    def test_nor_does_our_clock_that_is_set_back_while_the_order_is_on_its_way(self, rig, oms):
        sent = oms.time()
        rig.wait(31)
        rig.set_clock(-40)
        assert shown(oms.order(header=f"52={sent}|"), 103) == ["103=8"]

    def test_a_round_trip_shows_that_the_clients_clock_was_set_back(self, oms):
        oms.lag = 40
        oms.ask(), oms.confirm_reading()
        assert shown(oms.order(), 150) == ["150=A"]


@pytest.mark.parametrize(
    ("old", "new", "tag"),
    [
        ("38=100", "38=abc", 38),
        ("38=100", "38=0", 38),
        ("38=100", "38=100|38=200", 38),
        ("38=100", "152=100", 38),
        ("38=100", "38=1E2", 38),
        ("44=10", "44=1e9", 44),
        ("44=10", "44=10|111=1e1", 111),
        ("44=10", "44=10|35=F", 35),
        ("40=2", "40=Z", 40),
        ("|44=10", "", 44),
        ("44=10", "44=-1", 44),
        ("44=10", "44=10|59=6|126=soon", 126),
        ("44=10", "44=10|59=6|432=20300401", 432),
        ("44=10", "44=10|453=2|448=A|447=D|452=1", 453),
        ("44=10", "44=10|100=", 100),
        ("44=10", "44=10|58=\xff", 58),
        ("44=10", "44=10|554=secret", 554),
        ("44=10", "44=10|200=soon", 541),
    ],
)
def test_an_unreadable_order_is_rejected_by_its_tag(rig, oms, old, new, tag):
    oms.order("good")
    (reject,) = oms.order(fields=ORDER.replace(old, new))
    assert reject.get(150) == "8" and f"({tag})" in reject.get(58)
    assert rig.store.reader.summary.last_order == 1


@pytest.mark.parametrize(
    ("body", "tag"),
    [(ORDER, 11), (f"11=|{ORDER}", 11), ("11=A|54=1|38=1|40=1", 55), ("11=A|55=X|54=x", 54)],
)
def test_one_that_no_report_could_name_gets_a_session_reject(rig, oms, body, tag):
    assert shown(oms.says(f"35=D|{body}"), 35, 371) == [f"35=3|371={tag}"]
    assert not rig.store.reader.summary.last_order


def test_any_other_message_gets_a_business_reject(any_version):
    answers = any_version.oms.says("35=V|262=1")
    assert shown(answers, 35, 45, 372, 380) == ["35=j|45=2|372=V|380=3"]


class TestIdsThatRestart:
    @pytest.fixture
    def rig(self, make_rig):
        rig = make_rig({"ids_restart": True})
        self.ours, self.began = rig.acknowledged(fields=f"{ORDER}|59=1"), rig.now.utc
        return rig

    def later(self, rig, hours):
        rig.restart(after=hours * 3600)
        rig.connect(), rig.oms.log_on()

    def is_free(self, rig):
        return shown(rig.oms.order()[-1:], 150) == ["150=A"]

    def test_an_id_is_free_once_its_order_is_final_its_day_is_over_and_an_hour_has_passed(
        self, rig
    ):
        self.later(rig, 13)
        assert not self.is_free(rig)
        rig.report(self.ours, "150=4|39=4|14=0")
        self.later(rig, 0.9)
        assert not self.is_free(rig)
        self.later(rig, 0.2)
        assert self.is_free(rig) and rig.status("oms:A:2") == "sent"

    @pytest.mark.parametrize(("price", "answer"), [(10, "150=8|103=6"), (11, "150=A")])
    def test_a_retry_of_yesterdays_order_is_known_by_its_transact_time(self, rig, price, answer):
        made = rig.oms.time()
        rig.report(self.ours, "150=F|39=2|17=E|32=100|31=10|14=100")
        self.later(rig, 24)
        fields = f"{ORDER}|59=1".replace("44=10", f"44={price}")
        assert shown(rig.oms.says(f"35=D|11=A|{fields}|60={made}")[-1:], 150, 103) == [answer]

    @pytest.mark.parametrize(("hours", "stays_free"), [(24, True), (2, False)])
    def test_an_id_that_was_free_stays_so_if_its_order_reopens(self, rig, hours, stays_free):
        rig.report(self.ours, "150=F|39=2|17=E1|32=100|31=10|14=100")
        self.later(rig, hours)
        rig.report(self.ours, "150=H|39=0|19=E1|14=0|151=100")
        order_id = rig.oms.take()[-1].get(37)
        self.later(rig, 24)
        rig.oms.replace(fields=f"{DEARER}|59=1")
        assert (rig.order("oms:A").pending is None) == stays_free == self.is_free(rig)
        rig.oms.cancel(fields=f"37={order_id}|55=AAPL|54=1")
        assert rig.order("oms:A").pending == "cancel"

    def test_a_reopened_order_is_not_called_unknown(self, rig):
        rig.report(self.ours, "150=F|39=2|17=E1|32=100|31=10|14=100")
        self.later(rig, 24)
        rig.report(self.ours, "150=H|39=0|19=E1|14=0|151=100")
        assert rig.oms.ask().get(39) == "0"
        assert shown(rig.oms.replace(fields=f"{DEARER}|59=1"), 35, 39) == ["35=9|39=0"]
        rig.oms.cancel()
        assert rig.order("oms:A").pending == "cancel"

    def test_a_report_that_is_no_news_to_the_client_does_not_hold_it(self, rig):
        rig.report(self.ours, "150=I|39=2|14=100|6=10")
        self.later(rig, 24)
        rig.report(self.ours, "97=Y|150=F|39=2|17=E1|32=100|31=10|14=100")
        assert self.is_free(rig)

    def test_an_order_that_ends_in_the_turn_of_the_repeat_holds_it(self, rig, oms):
        self.later(rig, 24)
        oms.write(f"35=D|11=A|{ORDER}")
        rig.report(self.ours, "150=4|39=4|14=0")
        assert shown(oms.take(), 150, 103) == ["150=4", "150=8|103=6"]

    def test_an_order_that_never_came_is_not_taken_for_yesterdays(self, rig, oms):
        rig.report(self.ours, "150=F|39=2|32=100|31=10|14=100")
        self.later(rig, 24)
        answers = [oms.ask(), *oms.cancel(), *oms.replace()]
        assert shown(answers, 37, 39) == ["37=NONE|39=8"] * 3
        order_id = next(one.get(37) for one in oms.heard if one.type == "8")
        assert shown(oms.says(f"35=H|11=A|37={order_id}|55=AAPL|54=1"), 39) == ["39=2"]

    def test_yesterdays_cancel_leaves_todays_order_alone(self, rig, oms):
        rig.report(self.ours, "150=F|39=2|32=100|31=10|14=100")
        self.later(rig, 24)
        rig.acknowledged()
        answers = oms.cancel(header=flagged(oms, 43, rig.now.utc - self.began))
        assert shown(answers, 35, 39, 102) == ["35=9|39=2|102=0"] and not rig.sent("F")

    @pytest.mark.parametrize("tag", [37, 198])
    def test_the_order_id_chooses_among_the_holders_of_an_id(self, rig, oms, tag):
        rig.report(self.ours, "150=F|39=2|17=E1|32=100|31=10|14=100")
        old = oms.ask()
        self.later(rig, 24)
        oms.order()
        rig.report(self.ours, "150=H|39=0|19=E1|14=0|151=100")
        fields = f"55=AAPL|54=1|37={old.get(tag)}"
        assert oms.ask(fields=fields).get(37) == old.get(37) != oms.ask().get(37)
        oms.cancel(fields=fields)
        assert [one.get(41) for one in rig.sent("F")] == [self.ours]

    def test_not_within_its_day(self, rig):
        rig.report(self.ours, "150=4|39=4|14=0")
        self.later(rig, 11)
        assert not self.is_free(rig)

    def test_a_resend_names_the_order_that_held_the_id_then(self, rig, oms):
        def resend(ago):
            header = flagged(oms, 43, ago)
            return shown(oms.order(fields=f"{ORDER}|59=1", header=header), 150, 39)

        rig.report(self.ours, "150=4|39=4|14=0")
        self.later(rig, 24)
        assert resend(rig.now.utc - self.began) == ["150=I|39=4"]
        assert resend(1) == ["150=A|39=A"]
        assert resend(rig.now.utc - self.began) == ["150=I|39=4"]
        assert resend(1) == ["150=I|39=A"]
