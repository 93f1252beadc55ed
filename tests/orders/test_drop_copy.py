"""A drop copy beside the session, with the test playing both."""

from decimal import Decimal
from itertools import permutations

import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import InvalidRequest
from fixsafe.wire.message import encode, parse
from fixsafe.wire.timestamps import format_utc
from tests.orders.test_books import adjust, fees_by_fill
from tests.rig import Rig, Wire
from tools.simulation.world import simulate

COPY = """
[sessions.copy]
drop_copy_of = "broker"
profile = "fix44"
host = "127.0.0.1"
port = 9879
tls = false
heartbeat = 3600
reset_on_logon = true
sender_comp_id = "WATCHER"
target_comp_id = "THEM"
"""


class CopyRig(Rig):
    def configure(self, **settings):
        super().configure(**settings)
        file = self.folder / "fixsafe.toml"
        file.write_text(file.read_text() + COPY)
        self.config, self.to_copy = load_config(file), []

    def make_transports(self):
        return {"broker": Wire(self), "copy": self}

    def carry_out(self, output):
        self.to_copy += map(parse, output.data)

    def connect_copy(self):
        self.engine.routes["copy"].connected(self.now)
        self.turn()
        self._copy_next = 1
        self.copies("35=A|98=0|108=3600|141=Y")
        self.copies(f"35=0|112={self.to_copy[-1].get(112)}")

    def break_copy(self):
        self.engine.routes["copy"].disconnected("it broke", self.now)
        self.wait(1)
        self.connect_copy()

    def copies(self, text):
        msg_type, _, body = text.partition("|")
        header = f"49=THEM|56=WATCHER|34={self._copy_next}|52={format_utc(self.now.utc)}"
        self._copy_next += 1
        data = encode("FIX.4.4", f"{msg_type}|{header}|{body}|".replace("|", "\x01"))
        self.engine.routes["copy"].received(data, self.now)
        self.turn()

    def fills(self):
        return [(one.exec_id, one.qty, one.price) for one in self.order().fills]

    def net(self):
        return sum(one.net_qty for one in self.store.reader.positions())


@pytest.fixture
def rig(tmp_path):
    rig = CopyRig(tmp_path)
    rig.connect()
    rig.connect_copy()
    yield rig
    assert {message.type for message in rig.to_copy} <= set("A0125")
    rig.store.close()


def on_session(rig, name, exec_id, total, qty=30):
    rig.report(name, f"150=F|39=1|17={exec_id}|32={qty}|31=10|14={total}")


def as_8(rig, name, exec_id, total, qty=30):
    rig.copies(f"35=8|11={name}|150=F|39=1|17={exec_id}|32={qty}|31=10|14={total}")


def as_ae(rig, name, exec_id, total, qty=30):
    rig.copies(f"35=AE|571=R{exec_id}|17={exec_id}|55=AAPL|32={qty}|31=10|552=1|54=1|11={name}")


@pytest.mark.parametrize("on_copy", [as_8, as_ae])
@pytest.mark.parametrize("ids", ["AB", "XY", "BA"])
@pytest.mark.parametrize("turns", sorted(set(permutations("sscc"))), ids="".join)
def test_two_equal_fills_count_once_each_whichever_way_they_come(rig, on_copy, ids, turns):
    name = rig.working()
    reports = {"s": zip("AB", (30, 60), strict=True), "c": zip(ids, (30, 60), strict=True)}
    for side in turns:
        (on_session if side == "s" else on_copy)(rig, name, *next(reports[side]))
        assert rig.order().filled_qty <= 60
    rig.wait(60)
    assert sorted(rig.fills()) == [("A", 30, 10), ("B", 30, 10)]
    trades = [trade for event in rig.store.reader.events(0) for trade in event.trades or ()]
    assert (rig.net(), len(trades), rig.alerts()) == (60, 2, [])


@pytest.mark.parametrize("on_copy", [as_8, as_ae])
def test_a_restart_between_the_two_reports_changes_nothing(rig, on_copy):
    name = rig.working()
    on_copy(rig, name, "X", 30)
    rig.restart()
    rig.connect()
    on_session(rig, name, "A", 30)
    assert (rig.fills(), rig.net()) == ([("A", 30, 10)], 30)


@pytest.mark.parametrize(
    ("report", "status"),
    [
        ("35=8|11={}|37=V|17=X|150=0|39=0|14=0", "open"),
        ("35=8|11={}|37=V|17=X|150=F|39=2|32=100|31=10|14=100", "filled"),
        ("35=8|11={}|37=NONE|17=X|150=8|39=8|14=0|58=No funds", "rejected"),
        ("35=AE|571=X|55=AAPL|32=100|31=10|552=2|54=2|54=1|37=V|11={}", "filled"),
    ],
)
def test_it_settles_a_doubt_while_the_session_is_down(rig, report, status):
    name = rig.place()
    rig.drop()
    assert rig.status() == "in_doubt"
    rig.copies(report.format(name))
    assert rig.status() == status
    rig.connect()
    rig.serve(60, lambda question: None)
    assert len(rig.sent("D")) == 1


def test_an_order_that_only_the_copy_acknowledges_waits_for_the_sessions_word(rig):
    name = rig.place()
    rig.drop()
    rig.copies(f"35=8|11={name}|150=0|39=0|17=X|14=0")
    rig.wait(60)
    assert rig.status() == "open"
    rig.connect()
    rig.wait(60)
    assert rig.status() == "in_doubt"
    rig.report(name, "150=0|39=0|14=0")
    assert rig.status() == "open"


def test_its_silence_proves_nothing(rig):
    rig.place()
    rig.drop()
    rig.wait(3000)
    assert rig.status() == "in_doubt"


def test_its_link_going_down_puts_nothing_in_doubt(rig):
    rig.working("resting"), rig.place()
    rig.engine.routes["copy"].disconnected("it broke", rig.now)
    rig.wait(1)
    assert (rig.status("resting"), rig.status(), rig.sent("H")) == ("open", "sent", [])


def test_a_fill_that_only_the_copy_has_is_counted_and_alerts_once(rig):
    as_8(rig, rig.working(), "X", 30)
    assert (rig.net(), rig.alerts()) == (30, [])
    rig.wait(11)
    assert rig.sent("H")
    rig.wait(600)
    assert rig.alert_codes().count("only_on_copy") == 1


def test_another_price_alerts(rig):
    on_session(rig, name := rig.working(), "A", 30)
    rig.copies(f"35=8|11={name}|150=F|39=1|17=X|32=30|31=10.5|14=30")
    assert (rig.alert_codes(), rig.fills()) == (["copy_differs"], [("A", 30, 10)])
    assert "30 at 10.5" in rig.alerts()[0]


@pytest.mark.parametrize("is_copy_first", [True, False])
@pytest.mark.parametrize(
    ("fees", "alerts"),
    [
        ("12=2|479=USD", 1),
        ("12=2", 1),
        ("12=0", 1),
        ("12=1.51", 0),  # rounded
        ("58=no fees", 0),
        ("12=1.506|136=1|137=0.2|138=USD|139=4", 0),
        ("12=1|136=1|137=0.506|138=USD|139=4", 0),
        ("12=1.4|479=EUR", 0),
    ],
)
def test_another_fee_alerts(rig, fees, alerts, is_copy_first):
    fill = f"35=8|11={rig.working()}|150=F|39=1|32=30|31=10|14=30"
    reports = [(rig.says, "17=A|12=1.506|479=USD"), (rig.copies, f"17=X|{fees}")]
    for send, own in reversed(reports) if is_copy_first else reports:
        send(f"{fill}|{own}")
    assert rig.alert_codes() == ["copy_differs"] * alerts
    assert all("session as 30 at 10 with 1.506 USD commission" in one for one in rig.alerts())
    assert rig.order().fills[0].fees[0].amount == Decimal("1.506")


@pytest.mark.parametrize(("fee", "alerts"), [(5, 0), (9, 1), (3, 1)])
@pytest.mark.parametrize("turns", sorted(set(permutations("sscc"))), ids="".join)
def test_the_sessions_fee_for_the_whole_order_stands(rig, turns, fee, alerts):
    order, fill = f"35=8|11={rig.working()}|14=100", "150=F|39=2|32=100|31=10|12=1"
    left = {"s": [f"{fill}|17=A", "150=B|39=B|12=5"], "c": [f"{fill}|17=X", f"150=B|39=B|12={fee}"]}
    for side in turns:
        (rig.says if side == "s" else rig.copies)(f"{order}|{left[side].pop(0)}")
    rig.wait(60)
    assert [one.amount for one in rig.order().fills[0].fees] == [5]
    assert rig.alert_codes() == ["copy_differs"] * alerts
    assert all("session as 100 at 10 with 5" in one for one in rig.alerts())


FEES_STATED = {  # of 60, by each side
    "fill": ["150=F|39=1|32=60|31=10|14=60|{}"],
    "pieces": ["150=F|39=1|32=20|31=10|14=20", "150=F|39=1|32=40|31=10|14=60"],
    "end": ["150=F|39=1|32=60|31=10|14=60", "150=B|39=B|14=60|{}"],
}
FEES_STATED["pieces"].append(FEES_STATED["end"][-1])


@pytest.mark.parametrize("is_copy_first", [True, False])
@pytest.mark.parametrize("on_copy", FEES_STATED)
@pytest.mark.parametrize("on_session", FEES_STATED)
@pytest.mark.parametrize(
    ("fee", "alerts"), [("12=3", 0), ("136=1|137=3|139=7", 0), ("12=6", 1), ("12=1.5", 1)]
)
def test_the_sessions_fee_stands_wherever_each_side_states_it(
    rig, is_copy_first, on_copy, on_session, fee, alerts
):
    name, sides = rig.working(), [(rig.says, on_session, "12=3"), (rig.copies, on_copy, fee)]
    for send, form, own in reversed(sides) if is_copy_first else sides:
        for number, text in enumerate(FEES_STATED[form]):
            send(f"35=8|11={name}|17={send.__name__}{number}|{text.format(own)}")
    rig.wait(60)
    (position,) = rig.store.reader.positions()
    assert [(one.amount, one.kind) for one in position.fees] == [(3, "commission")]
    assert rig.alert_codes() == ["copy_differs"] * alerts


@pytest.mark.parametrize("form", ["fill", "end"])
@pytest.mark.parametrize("copy_after", [0, 1, 2])
def test_the_copys_fee_counts_where_the_sessions_pieces_have_none(rig, form, copy_after):
    order = f"35=8|11={rig.working()}"
    reports = [(rig.says, text) for text in FEES_STATED["pieces"][:2]]
    reports[copy_after:copy_after] = [(rig.copies, one.format("12=3")) for one in FEES_STATED[form]]
    for number, (send, text) in enumerate(reports):
        send(f"{order}|17=E{number}|{text}")
    rig.wait(60)
    assert (sum(fees_by_fill(rig)), rig.alerts()) == (3, [])


def test_the_copys_fee_for_the_order_changes_none_that_the_session_has_stated(rig):
    order, first, second = f"35=8|11={rig.working()}", *FEES_STATED["pieces"][:2]
    rig.says(f"{order}|17=A|{first}|12=1")
    for number, text in enumerate(FEES_STATED["pieces"]):
        rig.copies(f"{order}|17=X{number}|{text.format('12=1.5')}")
    rig.says(f"{order}|17=B|{second}|12=2")
    rig.wait(60)
    assert [fill.fees[0].amount for fill in rig.order().fills] == [1, 2]
    assert rig.alert_codes() == ["copy_differs"]


@pytest.mark.parametrize(("end", "fee", "alerts"), [("3", 3, []), ("B", 0, ["copy_differs"])])
def test_the_sessions_fee_of_0_counts_only_for_the_whole_order(rig, end, fee, alerts):
    order, (fill,) = f"35=8|11={rig.working()}", FEES_STATED["fill"]
    (
        rig.copies(f"{order}|17=X|{fill.format('12=3')}"),
        rig.says(f"{order}|17=A|{fill.format('1=a')}"),
    )
    rig.says(f"{order}|150={end}|39={end}|14=60|12=0")
    rig.wait(60)
    assert (fees_by_fill(rig), rig.alert_codes()) == ([fee], alerts)


def test_a_fee_that_both_sides_raise_is_no_alert(rig):
    order = f"35=8|11={rig.working()}|14=100"
    for text in ("150=F|39=2|17=A|32=100|31=10", "150=B|39=B|12=1", "150=B|39=B|12=3"):
        rig.copies(f"{order}|{text}"), rig.wait(1), rig.says(f"{order}|{text}"), rig.wait(60)
    assert ([one.amount for one in rig.order().fills[0].fees], rig.alerts()) == ([3], [])


@pytest.mark.parametrize("is_copy_first", [True, False])
@pytest.mark.parametrize(("fee", "alerts"), [("58=no fee", 0), ("12=3", 0), ("12=4", 1)])
def test_the_fee_on_the_sessions_correction_stands(rig, is_copy_first, fee, alerts):
    order = f"35=8|11={rig.working()}|39=1|14=30|32=30"
    rig.says(f"{order}|150=F|17=A|31=10|12=1"), rig.copies(f"{order}|150=F|17=A|31=10")
    sides = [(rig.says, "12=3"), (rig.copies, fee)]
    for send, own in reversed(sides) if is_copy_first else sides:
        send(f"{order}|150=G|17=B|19=A|31=11|{own}")
    assert [one.amount for one in rig.order().fills[0].fees] == [3]
    assert rig.alert_codes().count("copy_differs") == alerts


@pytest.mark.parametrize(("fee", "alerts"), [("12=2", 0), ("12=9", 1), ("58=no fee", 0)])
@pytest.mark.parametrize("turns", ["css", "ssc"])
def test_another_fee_alerts_although_the_pieces_differ(rig, turns, fee, alerts):
    name, pieces = rig.working(), ["17=A|32=20|14=20", "17=B|32=40|14=60"]
    for side in turns:
        text = f"17=X|32=60|14=60|{fee}" if side == "c" else f"{pieces.pop(0)}|12=1"
        (rig.says if side == "s" else rig.copies)(f"35=8|11={name}|150=F|39=1|31=10|{text}")
    rig.wait(60)
    assert rig.alert_codes() == ["copy_differs"] * alerts


def test_a_fill_that_is_smaller_on_the_session_leaves_the_total_in_doubt(rig):
    as_8(rig, name := rig.working(), "A", 50, 50)
    on_session(rig, name, "A", 40, 40)
    assert (rig.status(), len(rig.alerts())) == ("in_doubt", 1)
    rig.resolve(status="open", filled_qty="40")
    assert (rig.fills(), rig.net()) == ([("A", 40, 10)], 40)


@pytest.mark.parametrize("on_copy", [as_8, as_ae])
@pytest.mark.parametrize("is_reported", [True, False])
def test_the_session_has_time_to_report_a_fill_before_it_is_asked(rig, on_copy, is_reported):
    on_copy(rig, name := rig.working(), "X", 30)
    rig.wait(5)
    if is_reported:
        on_session(rig, name, "A", 30)
    assert rig.sent("H") == []
    rig.wait(6)
    assert len(rig.sent("H")) == (not is_reported)


def test_the_copy_adds_the_fees_that_the_session_lacks(rig):
    on_session(rig, name := rig.working(), "A", 30)
    rig.copies(f"35=8|11={name}|150=F|39=1|17=X|32=30|31=10|14=30|12=1.5|13=3|479=USD")
    (position,) = rig.store.reader.positions()
    assert [(fee.amount, fee.currency) for fee in position.fees] == [(Decimal("1.5"), "USD")]


@pytest.mark.parametrize("turns", sorted(set(permutations("sssccc"))), ids="".join)
def test_a_correction_and_a_bust_count_once(rig, turns):
    name = rig.working()
    steps = ("150=F|17={0}1|32=30|14=30", "150=G|17={0}2|19={0}1|32=20|14=20")
    steps += ("150=H|17={0}3|19={0}2|32=20|14=0",)
    left, furthest = {"s": list(steps), "c": list(steps)}, 0
    for side in turns:
        text = f"35=8|11={name}|39=1|31=10|{left[side].pop(0).format(side)}"
        (rig.says if side == "s" else rig.copies)(text)
        furthest = max(furthest, 3 - len(left[side]))
        assert rig.net() == (0, 30, 20, 0)[furthest]
    assert (rig.fills(), rig.alert_codes()) == ([], ["fills_revised"] * 2)


@pytest.mark.parametrize("on_copy", [as_8, as_ae])
@pytest.mark.parametrize("turns", ["css", "scs", "ssc"])
def test_a_copy_in_other_pieces_adds_nothing(rig, on_copy, turns):
    name, pieces = rig.working(), [("A", 20, 20), ("B", 60, 40)]
    for side in turns:
        on_session(rig, name, *pieces.pop(0)) if side == "s" else on_copy(rig, name, "X", 60, 60)
    rig.wait(60)
    assert (rig.fills(), rig.alerts()) == ([("A", 20, 10), ("B", 40, 10)], [])
    rig.report(name, "150=H|39=1|17=C|19=B|14=20")
    trades = [trade for event in rig.store.reader.events(0) for trade in event.trades or ()]
    assert (rig.net(), sum(trade.qty for trade in trades)) == (20, 20)


@pytest.mark.parametrize(
    ("fields", "alerts"),
    [
        ("17=X|32=30|31=9.1235", []),
        ("17=X|32=30|31=9.13", ["copy_differs"]),
        ("17=X|32=25|31=9.123456", ["copy_differs"]),
        ("17=A|32=35|31=9.123456", ["copy_differs"]),
    ],
)
def test_a_trade_capture_that_differs_is_not_booked(rig, fields, alerts):
    rig.report(name := rig.working(), "150=F|39=1|17=A|32=30|31=9.123456|14=30")
    rig.copies(f"35=AE|571=R|{fields}|552=1|54=1|11={name}")
    rig.wait(60)
    assert (rig.fills(), rig.alert_codes()) == ([("A", 30, Decimal("9.123456"))], alerts)


@pytest.mark.parametrize("filled", [30, 100])
@pytest.mark.parametrize(("less", "price", "alerts"), [(0, 10, 0), (0, 11, 1), (5, 10, 1)])
@pytest.mark.parametrize("outage", ["short", "long", "restart"])
def test_a_difference_alerts_once_although_the_session_drops(
    rig, filled, less, price, alerts, outage
):
    state = f"39={2 if filled == 100 else 1}|14={filled}"
    rig.report(name := rig.working(), f"150=F|17=A|32={filled}|31=10|60=20300101-00:00:00|{state}")
    rig.copies(f"35=AE|571=R|17=X|32={filled - less}|31={price}|552=1|54=1|11={name}")
    rig.restart() if outage == "restart" else rig.drop()
    rig.wait(60 if outage == "long" else 1)
    rig.connect()
    rig.serve(60, lambda question: rig.answer(question, state))
    assert (rig.net(), rig.alert_codes()) == (filled, ["copy_differs"] * alerts)


@pytest.mark.parametrize(("price", "alerts"), [(10, []), (11, ["copy_differs"])])
def test_a_difference_alerts_once_the_session_has_resent_the_rest(rig, price, alerts):
    on_session(rig, name := rig.working(), "A", 20, 20)
    rig.drop()
    rig.copies(f"35=AE|571=R|17=X|32=60|31={price}|552=1|54=1|11={name}")
    rig.wait(60)
    rig.connect()
    on_session(rig, name, "B", 60, 40)
    on_session(rig, name, "C", 70, 10)
    rig.serve(60, lambda question: rig.answer(question, "39=1|14=70"))
    assert (rig.net(), rig.alert_codes()) == (70, alerts)


@pytest.mark.parametrize(("total", "alerts"), [(30, ["copy_differs"]), (60, [])])
def test_a_difference_alerts_once_the_session_shows_that_it_is_the_same_fill(rig, total, alerts):
    fill_after_a_gap(rig, price=11)
    rig.connect()
    rig.serve(60, lambda question: rig.answer(question, f"39=1|14={total}"))
    assert (rig.net(), rig.alert_codes()) == (total, ["copy_may_add", *alerts])


@pytest.mark.parametrize(("price", "alerts"), [("10.5", []), ("10.6", ["copy_differs"])])
def test_a_difference_alerts_although_the_copy_lacks_a_later_fill(rig, price, alerts):
    name = rig.working()
    for total, at in ((20, 10), (40, 11), (50, 12)):
        rig.report(name, f"150=F|39=1|17=E{total}|32={20 if total < 50 else 10}|31={at}|14={total}")
    rig.copies(f"35=AE|571=R|17=X|32=40|31={price}|552=1|54=1|11={name}")
    rig.wait(60)
    assert (rig.net(), rig.alert_codes()) == (50, alerts)


@pytest.mark.parametrize("is_copy_first", [True, False])
def test_a_coin_fee_that_the_other_side_brings_after_a_set_is_in_it_already(rig, is_copy_first):
    name = rig.working(symbol="ETH/USD", qty="1")
    first, second = (rig.copies, rig.says) if is_copy_first else (rig.says, rig.copies)
    fill = f"35=8|11={name}|150=F|39=2|55=ETH/USD|32=1|31=10|14=1"
    first(f"{fill}|17=A")
    rig.wait(1), adjust(rig, symbol="ETH/USD", set="0.999"), rig.wait(1)
    second(f"{fill}|17=B|12=0.001|13=3|479=ETH")
    (position,) = rig.store.reader.positions()
    assert (position.net_qty, position.fees[0].amount) == (Decimal("0.999"), Decimal("0.001"))


def test_the_sessions_price_and_fees_replace_the_copys(rig):
    rig.copies(f"35=8|11={(name := rig.working())}|150=F|39=1|17=X|32=30|31=11|14=30|12=9")
    rig.report(name, "150=F|39=1|17=A|32=30|31=10|14=30|12=1")
    (position,) = rig.store.reader.positions()
    assert (rig.fills(), position.avg_cost, position.fees[0].amount) == ([("A", 30, 10)], 10, 1)


@pytest.mark.parametrize(
    ("fields", "net"),
    [
        *((f"{kind}|32=30", 0) for kind in ("487=1", "487=4", "856=6", "856=7", "150=H|17=NEW")),
        *((f"{kind}|32=20", 20) for kind in ("487=2", "856=5", "150=G|17=NEW")),
        *((f"{kind}|32=30", 30) for kind in ("487=3", "856=2", "856=3")),
    ],
)
def test_a_trade_capture_that_names_an_earlier_one_is_no_new_fill(rig, fields, net):
    on_session(rig, name := rig.working(), "A", 30)
    as_ae(rig, name, "X", 30)
    rig.copies(f"35=AE|571=R2|572=RX|{fields}|31=10|552=1|54=1|11={name}")
    assert all(text.isprintable() for text in rig.alerts())
    assert (rig.net(), sum(qty for _, qty, _ in rig.fills())) == (net, net)


@pytest.mark.parametrize("has_missed_a_fill", [True, False])
def test_a_bust_that_fits_no_fill_alerts_once(rig, has_missed_a_fill):
    on_session(rig, name := rig.working(), "A", 30)
    if not has_missed_a_fill:
        as_8(rig, name, "A", 30)
    for _ in range(2):
        rig.copies(f"35=8|11={name}|150=H|39=0|17=Y|19=X|32=30|14=0")
    assert (rig.net(), rig.alert_codes()) == (30, ["copy_revises_unknown"])
    assert len(rig.take("H")) == 1
    assert "with the venue" in rig.alerts()[0]


@pytest.mark.parametrize("on_copy", [as_8, as_ae])
def test_a_late_copy_brings_no_busted_fill_back(rig, on_copy):
    rig.report(name := rig.working(), "150=I|39=1|14=30")
    rig.report(name, "150=H|39=0|17=B|19=A|32=30|14=0")
    on_copy(rig, name, "X", 30)
    assert (rig.net(), rig.fills()) == (0, [])


def test_the_session_busts_a_fill_that_only_the_copy_has_reported(rig):
    as_8(rig, name := rig.working(), "X", 30)
    rig.report(name, "150=H|39=0|17=B|19=A|32=30|14=0")
    assert (rig.net(), rig.fills()) == (0, [])


def test_an_order_that_only_the_copy_has_filled_is_asked_about(rig):
    name = rig.working()
    rig.drop()
    rig.copies(f"35=8|11={name}|150=F|39=2|17=X|32=100|31=10|14=100")
    rig.wait(60)
    rig.connect()
    rig.serve(5, lambda question: rig.answer(question, "39=0|14=0|151=100"))
    assert rig.sent("H") and rig.alerts()


def test_yesterdays_fill_under_todays_order_id_is_foreign(rig):
    rig.working()
    rig.copies("35=8|11=OLD|37=V-k|150=F|39=2|17=X|32=100|31=10|14=100|60=20300304-15:00:00")
    assert (rig.status(), rig.net()) == ("open", 0)


def test_what_is_no_cause_for_an_alert(rig):
    rig.place("early")
    rig.copies("35=AE|571=R1|55=AAPL|32=1|31=10|552=1|54=1|37=NOT-YET-KNOWN")
    name = rig.working()
    rig.copies("35=AE|571=R2|32=30|31=10|552=2|54=2|37=CONTRA|54=1|37=V-k")
    rig.replace(qty="200")
    as_ae(rig, name, "X", None, qty=120)
    assert (rig.net(), rig.alerts()) == (150, [])


def test_an_ioc_whose_end_the_copy_does_not_show_is_asked_about(rig):
    as_ae(rig, rig.place(tif="ioc"), "X", 30)
    rig.serve(15, lambda question: rig.answer(question, "39=4|14=30|151=0"))
    assert (rig.status(), rig.net()) == ("canceled", 30)


def test_a_foreign_fill_on_both_alerts_and_counts_toward_no_position(rig):
    as_8(rig, "THEIRS", "X", 30)
    assert (len(rig.alerts()), rig.net()) == (1, 0)


def test_a_foreign_fills_alert_has_its_price_and_the_next_step(rig):
    on_session(rig, "theirs", "A", 30)
    assert (
        "with 30 at 10. No position counts its fills; use `fixsafe order adopt`" in rig.alerts()[0]
    )


def test_it_takes_no_order(rig):
    with pytest.raises(InvalidRequest, match=r"use one of broker$"):
        rig.place(session="copy")


@pytest.mark.parametrize(
    "seed",
    [
        *range(8),
        12,
        23,
        24,
        26,
        47,
        76,
        175,
        182,
        200,
        204,
        212,
        253,
        367,
        373,
        624,
        734,
        903,
        1003,
        1190,
        40396,
        376,
        405,
        41160,
        41452,
    ],
)
def test_the_promises_hold_in_the_simulation(seed):
    assert simulate(seed, has_drop_copy=True).faults.total()


def test_an_end_on_the_copy_with_too_low_a_total_is_a_doubt(rig):
    rig.report(name := rig.working(), "17=E1|150=F|39=1|32=50|31=10|14=50|151=50")
    rig.copies(f"35=8|11={name}|17=E3|150=4|39=4|14=40|151=0")
    assert rig.status() == "in_doubt"


def test_a_correction_that_the_copy_has_shown_first_changes_nothing_that_is_carried(rig):
    name = rig.working(tif="gtc")
    reports = [
        "17=E1|150=F|39=1|32=50|31=10|38=100|14=50|151=50",
        "17=E2|150=G|19=E1|39=1|32=45|31=10|38=100|14=45|151=55",
        "17=E3|150=H|19=E2|39=0|32=45|31=10|38=100|14=0|151=100",
        "17=E4|150=F|39=1|32=30|31=10|38=100|14=30|151=70",
        "17=E5|150=D|378=1|39=0|38=70|14=0|151=70",
        "17=E6|150=F|39=2|32=70|31=10|38=70|14=70|151=0",
    ]
    for fields in reports:
        rig.copies(f"35=8|11={name}|{fields}")
    for fields in reports:
        rig.report(name, fields)
    assert (rig.status(), rig.order().qty, rig.net()) == ("filled", 100, 100)


@pytest.mark.parametrize("missed", ["no report", "17=E3"])
def test_a_renewal_that_the_copy_has_shown_first_carries_no_later_fill(rig, missed):
    name = rig.working(tif="gtc")
    reports = [
        "17=E1|150=F|39=1|32=10|31=10|38=100|14=10|151=90",
        "17=E2|150=D|378=1|39=0|38=90|14=0|151=90",
        "17=E3|150=F|39=1|32=30|31=10|38=90|14=30|151=60",
        "17=E4|150=4|39=4|38=90|14=30|151=0",
    ]
    for fields in reports:
        if not fields.startswith(missed):
            rig.copies(f"35=8|11={name}|{fields}")
    for fields in reports:
        rig.report(name, fields)
    order = rig.order()
    assert (order.status, order.qty, order.filled_qty, rig.net()) == ("canceled", 100, 40, 40)
    assert "in doubt" not in rig.story()


def test_a_session_that_trails_a_replace_and_a_renewal_adds_nothing(rig):
    first = rig.working(tif="gtc")
    name = rig.replace(qty="60")
    reports = [
        (first, "17=E1|150=F|39=1|32=40|31=10|38=100|14=40|151=60"),
        (name, f"41={first}|17=P2|150=E|39=E|38=100|14=40|151=60"),
        (name, f"41={first}|17=E2|150=5|39=1|38=60|14=40|151=20"),
        (name, "17=E3|150=D|378=1|39=0|38=20|14=0|151=20"),
    ]
    for cl_ord_id, fields in reports:
        rig.copies(f"35=8|11={cl_ord_id}|{fields}")
    for cl_ord_id, fields in reports:
        rig.report(cl_ord_id, fields)
        assert (rig.status(), rig.order().qty, rig.net()) == ("partially_filled", 60, 40)


def test_a_clock_that_is_set_back_hides_no_gap_in_the_copy(rig):
    name = rig.working()
    rig.wait(5)
    on_session(rig, name, "A", 30)
    rig.set_clock(-60)
    rig.break_copy()
    as_ae(rig, name, "B", 60)  # it looks just like A, which the copy has missed
    on_session(rig, name, "B", 60)
    rig.copies(f"35=AE|571=R2|572=RB|487=2|55=AAPL|32=20|31=9|552=1|54=1|11={name}")
    assert rig.fills() == [("A", 30, 10), ("B", 20, 9)]


def test_a_copy_that_has_missed_a_correction_does_not_end_the_order_short(rig):
    name = rig.working()
    first, last = "17=E1|150=F|39=2|32=100|31=10|14=100", "17=E3|150=F|39=2|32=5|31=10|14=100"
    rig.copies(f"35=8|11={name}|{first}")
    rig.report(name, first)
    rig.report(name, "17=E2|150=G|19=E1|39=1|32=95|31=10|14=95")
    rig.copies(f"35=8|11={name}|{last}")
    assert rig.status() == "partially_filled"
    rig.report(name, last)
    assert (rig.status(), rig.net(), rig.alert_codes()) == ("filled", 100, ["fills_revised"])


def test_a_trade_capture_after_a_gap_overfills_no_order(rig):
    on_session(rig, name := rig.working(), "A", 100, qty=100)
    as_ae(rig, name, "A", None, qty=100)
    rig.break_copy()
    as_ae(rig, name, "C", None, qty=5)
    assert rig.net() == 100
    rig.report(name, "17=B|150=G|19=A|39=1|32=95|31=10|14=95")
    on_session(rig, name, "C", 100, qty=5)
    assert (rig.fills(), rig.alert_codes()) == ([("A", 95, 10), ("C", 5, 10)], ["fills_revised"])


@pytest.mark.parametrize(("answer", "net"), [("17=B|150=H|19=A|14=30", 30), ("150=I|14=60", 60)])
def test_a_late_bust_from_before_the_end_leaves_the_total_in_doubt(rig, answer, net):
    """The session may have lost that bust and a later fill. Its last 14 then has both in it."""
    name = rig.working()
    for exec_id, total in (("A", 30), ("X", 60)):
        on_session(rig, name, exec_id, total)
        as_8(rig, name, exec_id, total)
    rig.report(name, "150=4|39=4|14=60|151=0")
    rig.copies(f"35=8|11={name}|17=B|150=H|19=A|39=1|32=30|31=10|14=30|151=70")
    assert rig.status() == "in_doubt"
    rig.report(name, f"{answer}|39=4|151=0")
    assert (rig.status(), rig.net()) == ("canceled", net)


def fill_twice(rig):
    name = rig.working()
    for exec_id, total, qty in (("A", 30, 30), ("B", 50, 20)):
        on_session(rig, name, exec_id, total, qty)
        as_8(rig, name, exec_id, total, qty)
    return name


@pytest.mark.parametrize(
    ("late", "net"),
    [
        ("150=4|39=4|14=50|151=0", 20),
        ("150=F|39=1|17=C|32=5|31=10|14=55", 25),
    ],
)
def test_a_session_that_is_behind_does_not_undo_the_copys_bust(rig, late, net):
    name = fill_twice(rig)
    rig.copies(f"35=8|11={name}|17=X|150=H|19=A|39=1|32=30|31=10|14=20")
    rig.report(name, late)
    assert (rig.status(), rig.net()) == ("in_doubt", net)
    assert rig.order().reason_code == "only_copy_revises"
    rig.report(name, f"17=X|150=H|19=A|39=1|32=30|31=10|14={net}")
    assert rig.status() != "in_doubt" and rig.net() == net


def test_nor_does_the_answer_to_a_question_from_before_it(rig):
    name = fill_twice(rig)
    rig.report(name, "97=Y|150=0|39=0|14=0")
    rig.wait(0.1)
    rig.copies(f"35=8|11={name}|17=X|150=H|19=A|39=1|32=30|31=10|14=20")
    for question, total in zip(rig.take("H"), (50, 20), strict=True):
        rig.answer(question, f"39=1|14={total}|151={100 - total}")
        assert (rig.status(), rig.net()) == ("partially_filled", 20)


def test_a_later_fill_on_a_copy_that_has_missed_a_bust_counts_once_the_session_confirms_it(rig):
    name = fill_twice(rig)
    rig.report(name, "17=X|150=H|19=A|39=1|32=30|31=10|14=20")
    rig.break_copy()
    as_8(rig, name, "C", 25, qty=5)
    rig.wait(11)
    assert (rig.status(), rig.net()) == ("in_doubt", 20)
    rig.serve(30, lambda question: rig.answer(question, "39=1|14=25"))
    assert (rig.status(), rig.net()) == ("partially_filled", 25)


def test_a_bust_that_may_be_of_a_fill_which_the_copy_has_missed_is_a_doubt(rig):
    on_session(rig, name := rig.working(), "A", 30)
    rig.report(name, "150=4|39=4|14=30|151=0")
    rig.copies(f"35=AE|571=R2|572=R1|487=1|32=30|31=10|552=1|54=1|11={name}")
    rig.serve(11)
    assert (rig.status(), rig.net()) == ("in_doubt", 30)
    assert "working" not in rig.story().partition("canceled")[2]
    rig.report(name, "17=X|150=H|19=A|39=4|32=30|31=10|14=0")
    assert (rig.status(), rig.net()) == ("canceled", 0)


def test_a_trade_capture_that_explains_a_lower_total_ends_the_doubt(rig):
    name = rig.working()
    for exec_id, total, qty in (("A", 30, 30), ("B", 50, 20)):
        on_session(rig, name, exec_id, total, qty)
        as_ae(rig, name, exec_id, total, qty)
    rig.report(name, "150=4|39=4|14=20|151=0")
    assert rig.status() == "in_doubt"
    rig.copies(f"35=AE|571=R2|572=RA|487=1|32=30|31=10|552=1|54=1|11={name}")
    assert (rig.status(), rig.net()) == ("canceled", 20)


def fill_after_a_gap(rig, qty=30, price=10):
    """The copy has missed the session's fill of 30, and now has one that may be another."""
    on_session(rig, name := rig.working(), "A", 30)
    rig.break_copy()
    rig.drop()
    rig.copies(f"35=AE|571=R|17=X|32={qty}|31={price}|552=1|54=1|11={name}")
    rig.wait(11)
    return name


@pytest.mark.parametrize(("qty", "totals"), [(5, (30, 35)), (30, (30, 60)), (50, (50, 80))])
@pytest.mark.parametrize("is_another", [False, True])
def test_a_trade_capture_that_may_be_another_fill_is_a_doubt(rig, qty, totals, is_another):
    fill_after_a_gap(rig, qty)
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "copy_may_add")
    assert (rig.net(), rig.alert_codes()) == (totals[0], ["copy_may_add"])
    rig.restart()
    rig.connect()
    assert rig.status() == "in_doubt"
    rig.serve(5, lambda question: rig.answer(question, f"39=1|14={totals[is_another]}"))
    assert (rig.status(), rig.net()) == ("partially_filled", totals[is_another])


def test_the_sessions_resend_of_that_fill_ends_the_doubt(rig):
    name = fill_after_a_gap(rig)
    rig.connect()
    rig.report(name, "97=Y|150=F|39=1|17=X|32=30|31=10|14=60")
    assert (rig.status(), rig.fills()) == ("partially_filled", [("A", 30, 10), ("X", 30, 10)])


def test_later_trade_captures_do_not_end_that_doubt(rig):
    as_ae(rig, fill_after_a_gap(rig, 5), "Y", None, qty=40)
    assert (rig.status(), rig.net()) == ("in_doubt", 45)
    rig.wait(11)
    assert "may add 30 " in rig.order().reason


@pytest.mark.parametrize("total", [30, 35])
def test_a_person_can_end_that_doubt(rig, total):
    fill_after_a_gap(rig, 5)
    rig.resolve(status="open", filled_qty=str(total))
    rig.wait(60)
    assert (rig.status(), rig.net()) == ("partially_filled", total)


@pytest.mark.parametrize(("state", "status"), [("39=4|151=0", "canceled"), ("39=0", "open")])
@pytest.mark.parametrize("total", [0, 5])
def test_a_trade_capture_after_a_missed_bust_is_a_doubt(rig, state, status, total):
    on_session(rig, name := rig.working(), "A", 30)
    as_ae(rig, name, "A", None)
    rig.break_copy()
    rig.report(name, f"17=B|150=H|19=A|{state}|32=30|31=10|14=0")
    as_ae(rig, name, "C", None, qty=5)
    rig.wait(11)
    assert (rig.status(), rig.net()) == ("in_doubt", 0)
    rig.serve(5, lambda question: rig.answer(question, f"{state}|14={total}"))
    assert (rig.status().replace("partially_filled", "open"), rig.net()) == (status, total)


@pytest.mark.parametrize("end", ["39=1|14=60", "39=4|14=60|151=0", "39=2|14=100|151=0"])
def test_a_copy_that_repeats_known_trades_after_a_gap_raises_no_doubt(rig, end):
    on_session(rig, name := rig.working(), "A", 30)
    rig.report(name, f"150=F|17=B|32={70 if '39=2' in end else 30}|31=10|{end}")
    rig.break_copy()
    if "39=1" not in end:
        rig.drop()
    as_ae(rig, name, "X", None, qty=20), as_ae(rig, name, "Y", None, qty=10)
    rig.wait(0.01)
    rig.serve(60, lambda question: rig.answer(question, end))
    assert rig.status() != "in_doubt" and rig.alerts() == []


def test_a_fill_that_the_copy_busts_again_raises_no_doubt(rig):
    on_session(rig, name := rig.working(), "A", 30)
    rig.break_copy()
    rig.drop()
    as_ae(rig, name, "X", None, qty=5)
    rig.copies(f"35=AE|571=R2|572=RX|487=1|32=5|31=10|552=1|54=1|11={name}")
    rig.wait(60)
    assert "copy_may_add" not in rig.alert_codes()


@pytest.mark.parametrize("ids", ["AB", "XY"])
def test_a_fill_is_not_taken_for_an_equal_one_that_the_session_has_lost(rig, ids):
    as_ae(rig, name := rig.working(), ids[0], None)
    rig.wait(1)
    on_session(rig, name, "B", 60)
    as_ae(rig, name, ids[1], None)
    rig.report(name, "17=C|150=H|19=B|39=1|32=30|31=10|14=30")
    rig.copies(f"35=AE|571=R2|572=R{ids[1]}|487=1|32=30|31=10|552=1|54=1|11={name}")
    assert (rig.status(), rig.net()) == ("partially_filled", 30)


def test_a_gap_fill_on_the_copy_is_a_gap(rig):
    on_session(rig, name := rig.working(), "A", 30)
    rig.drop(), rig.wait(1)
    missed, rig._copy_next = rig._copy_next, rig._copy_next + 1
    as_ae(rig, name, "B", None)
    rig._copy_next = missed
    rig.copies(f"35=4|43=Y|122={format_utc(rig.now.utc)}|123=Y|36={missed + 1}")
    rig.wait(11)
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "copy_may_add")


def test_a_session_that_is_up_must_answer_for_a_fill_that_looks_like_a_known_one(rig):
    on_session(rig, name := rig.working(), "A", 30)
    rig.break_copy()
    as_ae(rig, name, "B", None)
    rig.wait(11)
    assert rig.sent("H") and rig.status() == "in_doubt"


@pytest.mark.parametrize("on_copy", [as_8, as_ae])
def test_a_lost_bust_shows_in_the_sessions_report_of_a_fill_that_the_copy_had_first(rig, on_copy):
    on_session(rig, name := rig.working(), "A", 100, qty=100)
    on_copy(rig, name, "A", 100, qty=100)
    on_copy(rig, name, "B", 30)
    on_session(rig, name, "B", 30)
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "total_too_low")


def test_a_lost_bust_shows_in_a_fill_although_the_copy_has_one_of_its_own(rig):
    on_session(rig, name := rig.working(), "A", 60, qty=60)
    rig.break_copy()
    as_ae(rig, name, "X", None, qty=7)
    on_session(rig, name, "B", 30)
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "fills_exceed_total")


def test_a_bust_on_the_copy_that_a_silent_session_cannot_explain_is_a_doubt(rig):
    on_session(rig, name := rig.working(), "A", 30)
    rig.report(name, "17=B|150=G|19=A|39=1|32=10|31=10|14=10")
    rig.copies(f"35=AE|571=R2|572=R1|487=1|32=10|31=10|552=1|54=1|11={name}")
    rig.wait(11)
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "copy_may_revise")
    rig.serve(30, lambda question: rig.answer(question, "39=1|14=10"))
    assert rig.status() == "partially_filled"


def test_a_correction_in_other_pieces_raises_no_doubt_at_the_next_fill(rig):
    on_session(rig, name := rig.working(), "A", 20, qty=20)
    as_ae(rig, name, "X", None, qty=10), as_ae(rig, name, "Y", None, qty=10)
    rig.report(name, "17=B|150=G|19=A|39=1|32=10|31=10|14=10")
    for piece in "XY":
        rig.copies(f"35=AE|571=C{piece}|572=R{piece}|487=2|32=5|31=10|552=1|54=1|11={name}")
    rig.serve(1, lambda question: rig.answer(question, "39=1|14=10"))
    on_session(rig, name, "C", 20, qty=10)
    assert (rig.status(), rig.net()) == ("partially_filled", 20)


def test_a_doubt_from_a_session_that_was_behind_ends_once_it_has_caught_up(rig):
    name = rig.working()
    for piece in "WXYZ":
        as_ae(rig, name, piece, None, qty=15)
    on_session(rig, name, "A", 30)
    rig.serve(11, lambda question: rig.answer(question, "39=1|14=30"))
    assert rig.status() == "in_doubt"
    on_session(rig, name, "B", 60)
    rig.serve(15, lambda question: rig.answer(question, "39=1|14=60"))
    assert (rig.status(), rig.net()) == ("partially_filled", 60)


def test_a_filled_order_that_is_then_canceled_is_asked_about(rig):
    rig.report(name := rig.working(), "150=F|39=2|17=A|32=100|31=10|14=100")
    rig.report(name, "150=4|39=4|14=0|151=0")
    rig.serve(1, lambda question: rig.answer(question, "39=4|14=0|151=0"))
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "total_too_low")


@pytest.mark.parametrize("seed", [1753, 2113, 2104, 4275, 4688, 5480, 5886, 5951, 6092, 6127])
def test_a_report_that_trails_a_gap_or_a_renewal_passes_for_no_news(seed):
    assert simulate(seed, has_drop_copy=True).faults.total()


def test_a_correction_that_only_the_copy_can_place_counts_once(rig):
    on_session(rig, name := rig.working(), "A", 20, qty=20)
    as_ae(rig, name, "A", None, qty=20)
    rig.report(name, "17=C|150=G|19=LOST|39=4|32=16|31=10|14=16|151=0")
    rig.copies(f"35=AE|571=RC|572=RA|487=2|32=16|31=10|552=1|54=1|11={name}")
    assert (rig.net(), [qty for _, qty, _ in rig.fills()]) == (16, [16])


def test_a_cancel_on_the_copy_of_an_order_that_seems_filled_is_a_doubt(rig):
    rig.report(name := rig.working(), "150=F|39=2|17=A|32=100|31=10|14=100")
    rig.copies(f"35=8|11={name}|150=4|39=4|14=50|151=0")
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "total_too_low")


def test_fills_behind_a_long_gap_in_the_copy_find_their_twins(rig):
    name = rig.working(qty="100000")
    sizes = list(range(1, 221))
    for place, qty in enumerate(sizes, 1):
        on_session(rig, name, f"S{qty}", sum(sizes[:place]), qty)
    rig.break_copy()
    for qty in sizes[-3:]:
        as_8(rig, name, f"C{qty}", sum(sizes[:qty]), qty)
    rig.wait(11)
    assert (rig.net(), len(rig.fills()), rig.take("H"), rig.alerts()) == (sum(sizes), 220, [], [])


def test_a_revised_ioc_that_still_works_is_not_asked_about_without_end(tmp_path):
    rig = CopyRig(tmp_path, venue={"lag": 30})
    rig.connect()
    rig.connect_copy()
    on_session(rig, name := rig.working(tif="ioc"), "A", 30)
    rig.report(name, "17=B|150=G|19=A|39=1|32=30|31=11|14=30")
    rig.serve(120, lambda question: rig.answer(question, "39=1|14=30|151=70"))
    assert 0 < len(rig.sent("H")) < 10
    rig.store.close()


def test_a_correction_of_a_fill_that_both_have_missed_is_a_doubt(rig):
    rig.copies(f"35=8|11={rig.working()}|150=G|39=1|17=Y|19=X|32=16|31=10|14=16")
    rig.wait(11)
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "copy_may_revise")
    rig.serve(15, lambda question: rig.answer(question, "39=1|14=16"))
    assert (rig.status(), rig.net()) == ("partially_filled", 16)


def test_a_trade_capture_that_an_inferred_fill_hides_is_a_doubt(rig):
    name = rig.working()
    as_ae(rig, name, "X", None, qty=40), as_ae(rig, name, "Y", None, qty=20)
    rig.report(name, "17=C|150=G|19=LOST|39=1|32=10|31=10|14=50")
    rig.copies(f"35=AE|571=RC|572=RY|487=2|32=10|31=10|552=1|54=1|11={name}")
    rig.drop()
    as_ae(rig, name, "Z", None)
    rig.wait(11)
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "copy_may_add")


@pytest.mark.parametrize("turns", list(permutations([on_session, as_8, as_ae])))
@pytest.mark.parametrize("in_ae", ["AB", "XY"])
def test_a_copy_that_sends_each_fill_in_both_forms_counts_it_once(rig, turns, in_ae):
    name = rig.working()
    for exec_id, other_id, total in zip("AB", in_ae, (30, 60), strict=True):
        for send in turns:
            send(rig, name, other_id if send is as_ae else exec_id, total)
            assert rig.net() <= total
    rig.wait(60)
    assert (rig.fills(), rig.net(), rig.alerts()) == ([("A", 30, 10), ("B", 30, 10)], 60, [])


@pytest.mark.parametrize("is_on_copy", [False, True])
def test_the_whole_orders_fee_and_the_copys_own_count_once(rig, is_on_copy):
    name = rig.working()
    on_session(rig, name, "A", 40, 40)
    on_session(rig, name, "B", 100, 60)
    calculated = "150=B|39=B|14=100|12=1"
    rig.copies(f"35=8|11={name}|{calculated}") if is_on_copy else rig.report(name, calculated)
    assert [fill.fees[0].amount for fill in rig.order().fills] == [Decimal("0.4"), Decimal("0.6")]
    for exec_id, qty, total in (("X", 40, 40), ("Y", 60, 100)):
        fill = f"150=F|39=1|17={exec_id}|32={qty}|31=10|14={total}|12={qty / 100}"
        rig.copies(f"35=8|11={name}|{fill}")
    assert (rig.store.reader.positions()[0].fees[0].amount, rig.alerts()) == (1, [])


def test_of_the_copys_fills_the_one_most_like_the_sessions_gives_way(rig):
    name = rig.working()
    rig.copies(f"35=AE|571=X|55=AAPL|32=30|31=9|12=1|552=1|54=1|11={name}")
    rig.break_copy()
    rig.report(name, "150=I|39=1|14=60")
    as_ae(rig, name, "Y", 60)
    rig.wait(0.01)
    on_session(rig, name, "B", 60)
    assert rig.fills() == [("X", 30, 9), ("B", 30, 10)]


def test_the_fees_of_the_copys_pieces_stay_if_the_session_states_none(rig):
    name = rig.working()
    for exec_id, qty, total in (("X", 10, 10), ("Y", 20, 30)):
        rig.copies(f"35=8|11={name}|150=F|39=1|17={exec_id}|32={qty}|31=10|14={total}|12=0.5")
    on_session(rig, name, "A", 30)
    (fill,), (position,) = rig.order().fills, rig.store.reader.positions()
    assert fill.exec_id == "A"
    assert [fee.amount for fee in (*fill.fees, *position.fees)] == [1, 1]


@pytest.mark.parametrize("on_copy", [as_8, as_ae])
@pytest.mark.parametrize("then", [30, 0])
def test_a_status_reply_that_the_copy_has_overtaken_is_asked_for_again(rig, on_copy, then):
    name = rig.working()
    rig.reconnect()
    (question,) = rig.take("H")
    rig.wait(0.01)
    on_copy(rig, name, "X", 30)
    rig.answer(question, "39=0|14=0")
    rig.wait(0)
    assert (rig.status(), rig.alerts()) == ("partially_filled", [])
    rig.answer(rig.take("H")[-1], f"39=1|14={then}")
    assert rig.status() == ("partially_filled" if then else "in_doubt")


def test_a_replace_that_the_session_confirms_after_the_copys_cancel_is_no_alert(rig):
    name = rig.working()
    replaced = f"41={name}|150=5|39=0|14=0|151=100|44=11"
    new = rig.replace(price="11")
    rig.copies(f"35=8|11={new}|17=X|{replaced}")
    canceled = f"41={new}|150=4|39=4|14=0|151=0"
    cancel = rig.cancel()
    rig.copies(f"35=8|11={cancel}|17=Y|{canceled}")
    rig.report(new, replaced)
    rig.report(cancel, canceled)
    assert (rig.status(), rig.alerts()) == ("canceled", [])


def test_a_foreign_fill_says_whether_it_is_the_copys(rig):
    on_session(rig, "other", "A", 30)
    as_8(rig, "other", "A", 30)
    assert ["drop copy" in alert for alert in rig.alerts()] == [False, True]


def test_a_fill_under_the_order_id_of_a_replace_in_flight_raises_no_alert(rig):
    rig.working()
    rig.replace(price="11")
    rig.copies("35=AE|571=X|55=AAPL|32=30|31=11|552=1|54=1|37=NEW")
    assert rig.alerts() == []


@pytest.mark.parametrize("names_ours", [True, False])
def test_the_copy_renames_an_order_only_from_our_own_cl_ord_id(rig, names_ours):
    name = rig.working()
    former = name if names_ours else "COPY-1"
    rig.copies(f"35=8|11=DESK|41={former}|37=V-k|55=AAPL|54=1|17=X|150=5|39=0|38=60|14=0|151=60")
    rig.cancel()
    assert rig.sent("F")[0].get(41) == ("DESK" if names_ours else name)


@pytest.mark.parametrize("tif", ["day", "gtc"])
@pytest.mark.parametrize("filled", [5, 40])
def test_a_partial_decline_that_trails_the_copys_fill_is_no_renewal(rig, tif, filled):
    name = rig.working(tif=tif)
    fill = f"150=F|39=1|17=A|38=95|32={filled}|31=10|14={filled}"
    rig.copies(f"35=8|11={name}|{fill}")

    rig.report(name, "150=D|39=0|378=5|38=95|14=0|151=95")
    rig.report(name, fill)

    assert (rig.order().qty, rig.order().filled_qty, rig.net()) == (95, filled, filled)
    assert not rig.alerts()


def test_a_restatement_from_before_the_copys_renewal_adds_nothing_to_the_order(rig):
    name = rig.working(tif="gtc")
    fill, renewal = "150=F|39=1|17=A|38=100|32=30|31=9|14=30", "150=D|39=0|378=1|17=R|38=70|14=0"
    rig.copies(f"35=8|11={name}|{fill}")
    rig.copies(f"35=8|11={name}|{renewal}")

    for fields in ("150=D|39=0|378=3|38=100|44=9|14=0", fill, renewal):
        rig.report(name, fields)

    assert (rig.order().qty, rig.order().price, rig.net()) == (100, 9, 30)


def test_nor_does_a_larger_size_that_only_the_session_gives_before_its_renewal(rig):
    name = rig.working(tif="gtc")
    restated, renewal = "150=D|39=1|378=5|17=D|38=85|14=40", "150=D|39=0|378=1|17=R|38=45|14=0"
    rig.copies(f"35=8|11={name}|{restated}")
    rig.copies(f"35=8|11={name}|{renewal}")

    rig.report(name, "150=D|39=0|378=5|38=90|14=0")
    for fields in ("150=F|39=1|17=A|38=90|32=40|31=9|14=40", restated, renewal):
        rig.report(name, fields)
    assert (rig.order().qty, rig.net()) == (85, 40)

    rig.report(name, "150=D|39=0|378=4|38=90|14=0")
    assert rig.order().qty == 130


def test_nor_does_the_desks_replace_from_before_it(rig):
    name = rig.working(tif="gtc")
    rig.copies(f"35=8|11={name}|150=F|39=1|17=A|38=100|32=30|31=9|14=30")
    rig.copies(f"35=8|11={name}|150=D|39=0|378=1|17=R|38=70|14=0")

    rig.report("DESK", f"150=5|39=0|41={name}|37=V-k|38=100|44=9|14=0")

    assert (rig.order().cl_ord_id, rig.order().qty, rig.order().price) == ("DESK", 100, 9)


def test_the_average_of_a_fill_after_a_lost_renewal_is_not_the_orders(rig):
    name = rig.working(tif="gtc")
    rig.report(name, first := "150=F|39=1|17=A|38=100|32=40|31=9|14=40|6=9")
    rig.copies(f"35=8|11={name}|{first}")
    rig.break_copy()

    rig.copies(f"35=8|11={name}|150=F|39=1|17=B|38=55|32=40|31=10|14=40|6=10")

    assert (rig.order().filled_qty, rig.order().avg_price) == (80, Decimal("9.5"))


def test_the_copy_ends_only_the_old_legs_of_two_quick_replaces(rig):
    old = rig.working()
    for number, order_id in enumerate(("V-k", "V-1"), 1):
        new = rig.replace(key=f"r{number}", price=f"1{number}")
        rig.copies(f"35=8|11={new}|41={old}|37=V-{number}|17=R{number}|150=5|39=0|14=0|151=100")
        rig.copies(f"35=8|11={old}|37={order_id}|17=C{number}|150=4|39=4|14=0|151=0")
        old = new

    assert (rig.status(), rig.order().order_id) == ("open", "V-2")


def test_a_renewal_that_trails_the_copys_counts_once_although_our_quantity_is_wrong(rig):
    name = rig.working(tif="gtc")
    rig.report(name, first := "150=F|39=1|17=A|38=100|32=10|31=10|14=10")
    rig.copies(f"35=8|11={name}|{first}")
    rig.replace(qty="120")
    renewal, fill = "150=D|39=0|378=1|17=R|38=90|14=0", "150=F|39=1|17=B|38=90|32=30|31=10|14=30"
    rig.copies(f"35=8|11={name}|{renewal}")
    rig.wait(6)
    rig.resolve(status="open", replaced=True)
    rig.copies(f"35=8|11={name}|{fill}")

    rig.report(name, renewal)
    rig.report(name, fill)

    assert (rig.order().filled_qty, rig.net()) == (40, 40)


@pytest.mark.parametrize("verdict_first", [True, False])
def test_a_wrong_verdict_on_a_replace_makes_no_fill_around_a_renewal_count_twice(
    rig, verdict_first
):
    name = rig.working(tif="gtc")
    reports = [
        "150=F|39=1|17=A|38=100|32=40|31=10|14=40",
        "150=D|39=0|378=1|17=R|38=60|14=0",
        "150=F|39=1|17=B|38=60|32=50|31=10|14=50",
    ][: 3 if verdict_first else 2]
    rig.replace(qty="150")
    rig.wait(6)
    if verdict_first:
        rig.resolve(status="open", replaced=True)
    for fields in reports:
        rig.copies(f"35=8|11={name}|{fields}")
    if not verdict_first:
        rig.resolve(status="open", replaced=True)
        rig.copies(f"35=8|11={name}|150=4|39=4|38=60|14=0|151=0")

    for fields in reports:
        rig.report(name, fields)

    assert rig.order().filled_qty == rig.net() == (90 if verdict_first else 40)


def test_a_size_that_only_a_wrong_verdict_gives_shows_no_second_renewal(rig):
    name = rig.working(tif="gtc")
    rig.report(name, "150=D|39=0|378=5|38=95|14=0")
    rig.replace(qty="135")
    rig.wait(6)
    rig.resolve(status="open", replaced=True)
    rig.replace(key="r2", qty="110")  # so near the old size that no report denies the verdict
    reports = [
        "150=F|39=1|17=A|38=95|32=40|31=10|14=40",
        "150=D|39=0|378=1|17=R|38=55|14=0",
        "150=3|39=3|17=D|38=55|14=0",  # which is also 135 less 80
        "150=F|39=1|17=B|38=55|32=40|31=10|14=40",
    ]
    for fields in reports:
        rig.copies(f"35=8|11={name}|{fields}")

    for fields in reports:
        rig.report(name, fields)

    assert rig.order().filled_qty == rig.net() == 80


def test_a_smaller_order_is_no_renewal_unless_it_lacks_whole_fills(rig):
    name = rig.working(tif="gtc")
    for exec_id in "AB":
        as_ae(rig, name, exec_id, None)

    rig.report(name, "150=F|39=1|17=A|38=80|32=30|31=10|14=30")
    rig.report(name, "150=F|39=1|17=B|38=80|32=30|31=10|14=60")

    assert rig.order().filled_qty == 60 and "renewal_inferred" not in rig.codes()


def test_a_late_renewal_on_the_copy_is_not_a_second_one_that_happens_to_fit(rig):
    name = rig.working(tif="gtc", qty="50")
    fill, renewal = "150=F|39=1|17=A|38=50|32=25|31=10|14=25", "150=D|39=0|378=1|17=R|38=25|14=0"
    rig.report(name, fill)
    rig.report(name, renewal)
    new = rig.replace(qty="150")
    rig.report(new, "150=5|39=0|38=125|14=0")
    rig.report(new, "150=F|39=1|17=B|38=125|32=100|31=10|14=100")

    rig.copies(f"35=8|11={name}|{fill}")
    rig.copies(f"35=8|11={name}|{renewal}")
    rig.report(new, "150=4|39=4|38=125|14=100|151=0")

    assert rig.order().filled_qty == 125


def test_a_trade_capture_adds_nothing_to_a_total_that_the_session_has_shown_too_high(rig):
    name = rig.working()
    rig.report(name, "150=F|39=1|17=A|32=30|31=10|14=30")
    as_ae(rig, name, "A", None)
    rig.break_copy()
    rig.report(name, "150=I|39=0|14=0|151=100")  # both have lost the bust

    as_ae(rig, name, "B", None)

    assert (rig.status(), rig.order().filled_qty) == ("in_doubt", 30)
