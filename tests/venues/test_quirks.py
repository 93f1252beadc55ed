"""What sets each venue apart, with the test playing the venue from its documentation."""

from pathlib import Path

import pytest

from fixsafe.config.profiles import built_in_profiles, load_profile
from fixsafe.errors import InvalidRequest, SessionClosed, WrongState
from fixsafe.orders.selection import ALL
from tests.rig import NOON

HEADER = {8, 9, 10, 34, 35, 49, 52, 56}


def body(message):
    return {tag: value for tag, value in message.fields if tag not in HEADER | {11, 55, 60, 62}}


@pytest.mark.parametrize(
    ("profile", "fields", "tags"),
    [
        ("kraken-spot", {"post_only": True}, {40: "2", 44: "10", 59: "1", 18: "P"}),
        ("kraken-spot", {"type": "market", "price": None}, {40: "1", 59: "1"}),
        (
            "kraken-spot",
            {"tif": "gtd", "expire_time": "2030-03-06T00:00:00.7Z", "display_qty": "9"},
            {40: "2", 44: "10", 59: "6", 126: "20300306-00:00:00", 1138: "9"},
        ),
        ("kraken-derivatives", {"post_only": True}, {40: "2", 44: "10", 59: "1", 18: "s P"}),
        ("kraken-derivatives", {"reduce_only": True}, {40: "2", 44: "10", 59: "1", 18: "s E"}),
        ("binance-spot", {"post_only": True}, {25000: "5000", 40: "2", 44: "10", 18: "6"}),
        ("binance-spot", {"type": "market", "price": None}, {25000: "5000", 40: "1"}),
        (
            "binance-spot",
            {"type": "stop", "price": None, "stop_price": "9"},
            {25000: "5000", 40: "3", 1100: "4", 1101: "1", 1102: "9", 1107: "2", 1109: "U"},
        ),
        ("gemini", {"post_only": True}, {40: "2", 44: "10", 59: "1", 18: "6"}),
        ("gemini", {"tif": "fok"}, {40: "2", 44: "10", 59: "4"}),
        ("coinbase-exchange", {"post_only": True}, {40: "2", 44: "10", 59: "1", 18: "A"}),
        (
            "coinbase-exchange",
            {"side": "sell", "type": "stop_limit", "stop_price": "11"},
            {54: "2", 40: "4", 44: "10", 59: "1", 99: "11", 1109: "D"},
        ),
    ],
)
def test_how_an_order_is_spelled(played, profile, fields, tags):
    rig = played(profile)
    rig.place(**fields)
    assert body(rig.sent("D")[0]) == {54: "1", 38: "100"} | tags


@pytest.mark.parametrize(
    ("profile", "fields"),
    [
        ("kraken-spot", {"tif": "day"}),
        ("kraken-spot", {"account": "A"}),
        ("kraken-spot", {"reduce_only": True}),
        ("kraken-spot", {"type": "peg_mid"}),
        ("binance-spot", {"type": "peg_mid"}),
        ("gemini", {"side": "sell_short_exempt"}),
        ("kraken-derivatives", {"tif": "fok"}),
        ("binance-spot", {"tif": "ioc", "post_only": True}),
        ("coinbase-exchange", {"display_qty": "1"}),
    ],
)
def test_what_a_venue_cannot_express_is_refused(played, profile, fields):
    with pytest.raises(InvalidRequest, match=next(iter(fields))):
        played(profile).place(**fields)


@pytest.mark.parametrize(
    ("profile", "answer", "status"),
    [
        (
            "kraken-spot",
            "35=j|45=0|372=D|379={id}|380=0|58={id} : EOrder:Insufficient funds",
            "rejected",
        ),
        ("kraken-spot", "35=j|45=0|372=D|379={id}|380=2", "rejected"),
        ("kraken-spot", "35=3|45={seq}|372=D|373=5|371=11", "rejected"),
        ("kraken-spot", "35=j|45=0|372=D|379={id}|380=0|58=EService:Deadline elapsed", "in_doubt"),
        ("kraken-spot", "35=j|45=0|372=D|379={id}|380=0|58=EOrder:Something new", "in_doubt"),
        ("kraken-spot", "35=j|45=0|372=D|379={id}|380=4", "in_doubt"),
        ("binance-spot", "35=8|11={id}|150=8|39=8|25016=-2010|58=No balance", "rejected"),
        ("binance-spot", "35=8|11={id}|150=8|39=8|25016=-1002", "rejected"),
        ("binance-spot", "35=3|45={seq}|25016=-1121|58=Invalid symbol.", "rejected"),
        ("binance-spot", "35=3|45={seq}|372=D|25016=-1007", "in_doubt"),
        ("binance-spot", "35=8|11={id}|150=8|39=8|25016=-1006", "in_doubt"),
        ("binance-spot", "35=8|11={id}|150=0|39=A|25016=-1007", "in_doubt"),
        ("binance-spot", "35=8|11={id}|150=8|39=8|25016=-1008", "in_doubt"),
        ("binance-spot", "35=8|11={id}|150=8|39=8|25016=-9999", "in_doubt"),
        ("coinbase-exchange", "35=8|11={id}|150=8|39=8|103=0|58=Insufficient funds", "rejected"),
        ("coinbase-exchange", "35=j|372=D|379={id}|380=1|58=Oops", "in_doubt"),
    ],
)
def test_only_a_listed_error_rejects(played, profile, answer, status):
    rig = played(profile)
    rig.says(answer.format(id=rig.place(), seq=rig.sent("D")[0].get(34)))
    assert rig.status() == status


class TestKraken:
    @pytest.mark.parametrize(
        ("words", "status"),
        [
            ("EGeneral:Other:POST_WOULD_EXECUTE", "rejected"),
            ("EGeneral:Other:INSUFFICIENT_MARGIN", "rejected"),
            ("EGeneral:Other:INVALID_PRICE", "rejected"),
            ("EGeneral:Other:WOULD_CAUSE_LIQUIDATION", "rejected"),
            ("EGeneral:Other:SMALL_ORDER_LIMIT_EXCEEDED", "rejected"),
            ("EGeneral:Other:MARKET_SUSPENDED", "rejected"),
            ("EService:Market in cancel_only mode", "rejected"),
            ("EService:Market in post_only mode", "rejected"),
            ("EOrder:Margin level too low", "rejected"),
            ("EOrder:Positions limit exceeded", "rejected"),
            ("EAuth:Account temporary disabled", "rejected"),
            ("EGeneral:Other:REJECTED_AFTER_EXECUTION", "in_doubt"),
            ("EOrder:Reduce only:Position is closed", "in_doubt"),
            ("EService:Unavailable", "in_doubt"),
        ],
    )
    @pytest.mark.parametrize("profile", ["kraken-spot", "kraken-derivatives"])
    def test_its_published_errors(self, played, profile, words, status):
        rig = played(profile)
        own = rig.place()
        rig.says(f"35=j|45=0|372=D|379={own}|380=0|58=ClOrdID {own} : {words}")
        assert rig.status() == status and words in rig.order().reason

    def test_a_question_has_an_id_of_its_own_and_its_answer_may_echo_either(self, played):
        rig = played("kraken-spot")
        own = rig.working()
        for filled, echo in ((10, lambda asked: asked.get(11)), (20, lambda _: own)):
            rig.reconnect()
            (asked,) = rig.take("H")
            assert asked.get(37) == "V-k" and int(asked.get(11)) > int(own)
            rig.report(echo(asked), f"150=I|39=1|37=V-k|38=100|14={filled}")
            rig.wait(12)
            assert rig.order().filled_qty == filled and not rig.take("H")

    def test_an_order_that_it_no_longer_finds_is_in_doubt(self, played):
        rig = played("kraken-spot")
        rig.working()
        rig.reconnect()
        rig.serve(16, lambda asked: rig.says(f"35=j|45=0|372=H|379={asked.get(11)}|380=101"))
        assert (rig.status(), rig.why()) == ("in_doubt", "no_longer_known")

    def test_questions_wait_so_that_their_ids_do_not_rule_out_a_resend(self, played):
        rig = played("kraken-spot", recovery={"ack_timeout": 0.5, "settle": 1})
        rig.working("old")
        first = rig.place()
        rig.lose_last()
        rig.wait(1.2)
        assert [(m.type, m.get(97)) for m in rig.take("D", "H")] == [("D", None), ("H", None)]
        assert rig.sent("D")[-1].get(11) == first

    @pytest.mark.parametrize("words", ["ClOrdID must be increasing", "EOrder:Duplicate", "?"])
    def test_a_resend_that_is_refused_over_its_id_proves_nothing(self, played, words):
        rig = played("kraken-spot")
        first = rig.place()
        rig.lose_last()
        rig.wait(11)
        rig.says(f"35=j|45=0|372=D|379={first}|380=0|58={words}")
        rig.wait(25)
        assert rig.status() == "in_doubt" and len(rig.sent("D")) == 2

    def test_derivatives_never_get_an_id_that_is_too_old(self, played):
        rig = played("kraken-derivatives", heartbeat=3600, recovery={"max_age": 600})
        rig.place()
        rig.wait(105)
        rig.lose_last()
        rig.wait(11)
        assert rig.status() == "not_placed" and "120 s old" in rig.order().reason

    def test_the_counter_never_passes_its_ceiling_and_a_cancel_never_waits_for_orders(self, played):
        rig = played("kraken-spot", heartbeat=3600, recovery={"ack_timeout": 60})
        for number in range(70):
            rig.place(f"k{number}")
        rig.wait(2.5)
        assert len(rig.sent("D")) == 51 + 2
        assert rig.place("other", symbol="ETH/USD")
        rig.wait(0.1)
        rig.cancel("k52")
        assert len(rig.sent("F")) == 1
        rig.wait(7)
        assert len(rig.sent("D")) == 54  # the cancel cost 8
        rig.wait(5)
        assert [rig.order(f"k{n}").cl_ord_id for n in range(53, 57)] == [
            message.get(11) for message in rig.sent("D")[54:58]
        ]

    def test_a_resend_waits_for_room_in_the_counter(self, played):
        recovery = {"settle": 0.1, "ack_timeout": 60}
        facts = {"rate_limits": [], "counter_decay": 0.1}
        rig = played("kraken-spot", heartbeat=3600, recovery=recovery, venue=facts)
        for number in range(51):
            rig.place(f"k{number}")
        rig.lose_last()
        rig.wait(0.2)
        assert len(rig.sent("D")) == 51 and rig.status("k50") == "queued"
        rig.wait(10)
        assert [one.get(11) for one in rig.sent("D")[50:]] == [rig.order("k50").cl_ord_id] * 2

    @pytest.mark.parametrize(
        ("profile", "status"), [("kraken-spot", "open"), ("kraken-derivatives", "in_doubt")]
    )
    def test_the_daily_break(self, played, profile, status):
        rig = played(profile, utc=NOON + 10 * 3600 - 10)
        rig.working()
        rig.wait(8.5)
        rig.says("35=5")
        with pytest.raises(SessionClosed):
            rig.place("late")
        rig.wait(32)
        rig.their_next = 1
        rig.connect()
        assert (rig.sent("A")[-1].get(34), rig.sent("A")[-1].get(141)) == ("1", None)
        rig.serve(11, lambda asked: rig.report(asked.get(11), "150=I|39=0|37=V-k|14=0"))
        assert rig.status() == status

    @pytest.mark.parametrize(("cancels", "status"), [(True, "in_doubt"), (False, "open")])
    def test_a_cancel_on_disconnect_that_is_not_reported(self, played, cancels, status):
        rig = played("kraken-derivatives", cancel_on_disconnect=cancels)
        rig.working()
        for _ in range(2):  # the same verdict may be given again
            rig.reconnect()
            rig.wait(11)
            assert rig.status() == status
            if cancels:
                rig.resolve(status="open")


@pytest.mark.parametrize(
    ("fact", "names"),
    [("sequence_proof", ["gemini"]), ("reports_other_sessions", ["binance-spot"]), ("lag", [])],
)
def test_a_fact_is_stated_only_where_its_venue_documents_it(fact, names):
    facts = {name: load_profile(name, Path()).venue for name in built_in_profiles()}
    assert [name for name in facts if getattr(facts[name], fact) not in (None, False)] == names


class TestBinance:
    def test_orders_are_paced_to_its_limit_and_cancels_are_not(self, played):
        rig = played("binance-spot", heartbeat=60, recovery={"ack_timeout": 60})
        for number in range(100):
            rig.place(f"k{number}")
        rig.wait(10)
        assert 40 < len(sent := rig.sent("D")) <= 50
        rig.manager.cancel_all(ALL, rig.now)
        rig.turn()
        assert len(rig.sent("F")) == len(sent)

    def test_a_replace_may_only_lower_the_quantity(self, played):
        rig = played("binance-spot")
        rig.working()
        rig.replace(qty="60")
        assert body(rig.sent("XAK")[0]) == {25000: "5000", 37: "V-k", 38: "60"}
        for change in ({"qty": "60"}, {"qty": "70"}, {"price": "9"}, {"qty": "5", "price": "9"}):
            with pytest.raises(InvalidRequest, match="only lower qty, now 60"):
                rig.replace(key="other", **change)

    @pytest.mark.parametrize(("code", "pending"), [("-2038", None), ("-1007", "replace")])
    def test_a_refused_amend(self, played, code, pending):
        rig = played("binance-spot")
        rig.working()
        rig.says(f"35=XAR|11={rig.replace(qty='60')}|38=60|58=No|25016={code}")
        assert (rig.status(), rig.order().pending, rig.order().qty) == ("open", pending, 100)

    def test_a_gap_is_not_asked_for_and_what_came_still_counts(self, played):
        rig = played("binance-spot")
        own = rig.working()
        rig.report(own, "150=F|39=1|14=30|32=10|31=9|25017=285", seq=rig.their_next + 1)
        assert [message.type for message in rig.take()] == ["5"]
        assert (rig.order().filled_qty, str(rig.order().avg_price)) == (30, "9.5")
        rig.connect()
        with pytest.raises(WrongState, match="no ResendRequest"):
            rig.route.resend_request(1, 1, rig.now)

    def test_it_moves_for_maintenance_once_nothing_is_awaited(self, played):
        rig = played("binance-spot")
        own, news = rig.place(), "35=B|148=You'll be disconnected in 600 seconds. Please reconnect."
        rig.says(news)
        rig.place("next")
        assert not rig.sent("5") and rig.status("next") == "queued"
        rig.report(own, "150=0|39=0|14=0|37=1")
        assert len(rig.sent("5")) == 1
        rig.says("35=5")
        rig.connect()
        rig.says(news)
        rig.report(rig.order("next").cl_ord_id, "150=0|39=0|14=0|37=2")
        assert len(rig.sent("5")) == 1 and rig.status("next") == "open"

    def test_an_unknown_message_gets_no_business_reject(self, played):
        rig = played("binance-spot")
        rig.says("35=N|66=1")
        assert not rig.sent("j")


class TestCoinbase:
    def resume(self, rig, next_number):
        rig.drop()
        logon = rig.accept()
        assert (logon.get(34), logon.get(141)) == ("1", "N")
        rig.says("35=A|98=0|108=30|1137=9", seq=1)
        rig.says(f"35=4|123=Y|36={next_number}", seq=2)
        rig.their_next = next_number

    def ranges(self, rig):
        return [(int(asked.get(7)), int(asked.get(16))) for asked in rig.sent("2")]

    def test_it_fetches_a_thousand_at_a_time(self, played):
        rig = played("coinbase-exchange")
        own = rig.working()
        self.resume(rig, 1500)
        assert self.ranges(rig) == [(4, 1003)]
        rig.says("35=4|123=Y|36=1004", seq=4, resent=True)
        assert self.ranges(rig) == [(4, 1003), (1004, 1499)]
        rig.says("35=4|123=Y|36=1499", seq=1004, resent=True)
        rig.report(own, "43=Y|150=F|39=2|14=100|32=100|31=10", seq=1499)  # with no tag 122
        rig.sync()
        assert (rig.status(), rig.route.state, rig.sent("3")) == ("filled", "ready", [])

    @pytest.mark.parametrize(("next_number", "ranges"), [(2, []), (3, [(2, 2)]), (4, [])])
    def test_its_numbers_may_have_started_again_or_stood_still(self, played, next_number, ranges):
        rig = played("coinbase-exchange")
        rig.working()
        self.resume(rig, next_number)
        assert self.ranges(rig) == ranges and rig.route.state == "recovering"

    @pytest.mark.parametrize("form", ["150=I|37=0", "150=I|37=0|39=8", "150=8|39=8|103=5"])
    def test_not_found_proves_nothing_as_it_purges(self, played, form):
        rig = played("coinbase-exchange")
        rig.place()
        rig.serve(20, lambda asked: rig.report(asked.get(11), form))
        assert (rig.status(), rig.why()) == ("in_doubt", "no_evidence")
        assert len(rig.sent("D")) == 1
