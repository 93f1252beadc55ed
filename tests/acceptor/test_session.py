"""A client's sequence numbers, and that it can have every report again."""

import re
import shutil

import pytest

from fixsafe.errors import ConfigError
from fixsafe.gateway import offline
from fixsafe.session.seqnums import Renumbering
from fixsafe.store.admin.archive import archive
from tests.acceptor.rig import ORDER, shown
from tests.orders.test_combined_faults import restart_as_an_old_copy


def bodies(messages):
    return [(one.get(17), one.get(150), one.get(14)) for one in messages if one.type == "8"]


@pytest.fixture
def unread(rig, oms):
    """The client has read its acknowledgement, and is away when the order fills."""
    ours = rig.acknowledged()
    oms.confirm_reading()
    oms.drop()
    rig.report(ours, "150=F|39=2|32=100|31=10|14=100")


def test_a_resend_request_is_served_across_a_restart_and_an_archive(rig, oms, unread, tmp_path):
    first = bodies(oms.heard)
    rig.restart()
    rig.store.close()
    assert archive(rig.config.data_dir, rig.now.utc + 1, tmp_path / "archive").messages
    rig.restart()
    assert shown(oms.log_on(), 35, 34) == ["35=A|34=6"]
    resent = oms.says("35=2|7=1|16=0")
    assert shown(resent, 34, 43, 36, 150) == [
        "34=1|43=Y|36=2",
        "34=2|43=Y|150=A",
        "34=3|43=Y|150=0",
        "34=4|43=Y|36=5",
        "34=5|43=Y|150=F",
        "34=6|43=Y|36=7",
    ]
    assert bodies(resent)[:2] == first
    assert shown(oms.says("35=2|7=3|16=3"), 34) == ["34=3"]


@pytest.mark.parametrize("how", ["141=Y", "a person", "the schedule", "reset_on_logon"])
def test_after_a_reset_what_may_be_unread_comes_again(rig, oms, unread, how):
    if how == "a person":
        oms.route.renumber(Renumbering(reset=True), rig.now)
        rig.turn()
    elif how != "141=Y":
        schedule = {"zone": "UTC", "reset": "17:00"}
        rig.client = {"schedule": schedule} if how == "the schedule" else {how: True}
        rig.configure()
    rig.restart(after=86_400)
    oms.next_out = 1
    again = oms.log_on(reset=how == "141=Y")
    assert shown(again, 35, 34, 97, 150) == ["35=A|34=1", "35=8|34=2|97=Y|150=F"]
    assert bodies(oms.says("35=2|7=1|16=0")) == bodies(again)
    oms.drop()
    assert bodies(oms.log_on(reset=True)) == bodies(again)
    oms.confirm_reading()
    oms.drop()
    assert shown(oms.log_on(reset=True), 35) == ["35=A"]


@pytest.mark.parametrize("request_is", ["whole", "garbled", "incomplete", "lost"])
def test_an_answer_from_inside_a_gap_loses_no_report(rig, oms, request_is):
    ours = rig.acknowledged()
    oms.confirm_reading()
    rig.report(ours, "150=F|39=2|32=100|31=10|14=100")
    (missed,) = oms.take()
    oms.confirm_reading()
    if request_is == "garbled":
        oms.route.received(b"8=FIX.4.4\x019=5\x0135=2\x0110=000\x01", rig.now)
    elif request_is == "lost":
        oms.write("35=0", seq=oms.next_out + 1)
        oms.says(f"35=4|43=Y|122={oms.time()}|123=Y|36={oms.next_out + 2}")
        oms.next_out += 1
    else:
        oms.says(f"35=2|7={missed.get(34)}" + "|16=0" * (request_is == "whole"))
    if request_is != "whole":
        rig.wait(1), oms.ask(), oms.confirm_reading()
    oms.drop()
    again = shown(oms.log_on(reset=True), 35, 97, 150)
    assert again[-1] == "35=8|97=Y|150=F" and (len(again) == 2) == (request_is == "whole")
    oms.confirm_reading()
    oms.drop()
    assert shown(oms.log_on(reset=True), 35) == ["35=A"]


def test_after_a_reset_no_old_status_passes_for_news(rig, oms):
    assert oms.ask().get(39) == "8"
    oms.order(header="97=Y|")
    oms.drop()
    assert shown(oms.log_on(reset=True), 35, 39) == ["35=A", "35=8|39=A"]


@pytest.mark.parametrize("cause", ["a person", "an old copy", "an old disk"])
def test_no_report_is_lost_while_numbers_that_are_too_low_creep_up(rig, oms, unread, cause):
    if cause == "a person":
        oms.route.renumber(Renumbering(next_out=2), rig.now)
    elif cause == "an old copy":
        restart_as_an_old_copy(rig)
    oms.log_on()
    if cause == "an old disk":
        oms.says("35=5|58=MsgSeqNum too low, expecting 9 but received 6")
    oms.drop()
    assert shown(oms.log_on(), 35, 97, 150) == ["35=A", "35=8|97=Y|150=F"]
    oms.confirm_reading()
    oms.drop()
    assert shown(oms.log_on(), 35) == ["35=A"]


@pytest.mark.parametrize("answers", [True, False])
def test_a_test_request_comes_before_a_logout_is_confirmed(rig, oms, answers):
    oms.order()
    assert oms.says("35=5") == [] and oms.heard[-1].type == "1"
    if answers:
        oms.write(f"35=0|112={oms.heard[-1].get(112)}")
    rig.wait(0 if answers else 1.1)
    assert shown(oms.take(), 35) == ["35=5"] and not oms.linked
    assert len(bodies(oms.log_on(reset=True))) == (0 if answers else 1)


def test_a_heartbeat_does_not_overtake_the_answers_before_it(oms):
    oms.write(f"35=D|11=A|{ORDER}")
    assert shown(oms.says("35=1|112=X"), 35) == ["35=8", "35=0"]


def test_a_client_that_does_not_read_gets_all_in_order_later_and_may_cancel(rig, oms):
    oms.has_room = False
    for number in range(3000):
        oms.write(f"35=D|11={number}|{ORDER}")
    assert oms.cancel(orig="0") == [] and rig.sent("F")
    oms.has_room = True
    rig.wait(0)
    names = [str(number) for number in range(3000)]
    assert [one.get(11) for one in oms.take()] == names
    oms.write("35=2|7=2|16=0")
    rig.turn()
    assert 0 < len(first := oms.take()) < 1500
    oms.write(f"35=D|11=last|{ORDER}")
    rig.wait(0)
    assert [one.get(11) for one in first + oms.take() if one.type == "8"] == [*names, "last"]


def test_a_flood_of_other_messages_is_read_slowly(rig, oms):
    for _ in range(150):
        oms.write("35=2|7=1|16=1")
    rig.wait(0)
    assert 90 < len(oms.take()) < 110
    rig.wait(6)
    assert not oms.route.unread_bytes and oms.take()


def test_a_number_that_is_too_low_alerts_once_and_names_the_next_step(rig, oms):
    oms.order()
    oms.drop()
    for _ in range(2):
        oms.next_out = 1
        assert "too low" in oms.log_on()[0].get(58)
    assert len(rig.alerts()) == 1 and "session reset oms" in oms.route.info().reason


def test_its_last_messages_count_though_it_has_gone(rig, oms):
    rig.acknowledged()
    oms.write("35=F|11=C|41=A|55=AAPL|54=1")
    oms.drop()
    assert rig.sent("F")


@pytest.mark.parametrize("wanted", [True, False])
@pytest.mark.parametrize("end", ["drop", "restart"])
def test_cancel_on_disconnect_is_the_clients_choice(make_rig, wanted, end):
    rig = make_rig({"cancel_on_disconnect": wanted})
    rig.acknowledged(), rig.working("other")
    rig.oms.drop() if end == "drop" else rig.restart()
    assert (bool(rig.order("oms:A").pending), rig.order("other").pending) == (wanted, None)


@pytest.mark.parametrize("wanted", [True, False])
@pytest.mark.parametrize("end", ["drop", "restart"])
def test_an_order_that_was_lost_with_the_connection_does_not_outlast_it(make_rig, wanted, end):
    rig = make_rig({"cancel_on_disconnect": wanted})
    oms = rig.oms
    lost, oms.next_out = oms.next_out, oms.next_out + 1
    oms.drop() if end == "drop" else (rig.restart(), rig.connect())
    oms.log_on()
    answer = oms.says(f"35=D|43=Y|122={oms.time()}|11=A|{ORDER}|60={oms.time()}", lost)
    assert shown(answer, 150, 103) == ["150=8|103=8" if wanted else "150=A"]
    assert len(rig.sent("D")) == (not wanted)


@pytest.mark.parametrize("flag", ["43=Y|122={}", "97=Y"])
@pytest.mark.parametrize(("ago", "answer"), [(2, "150=8|103=8"), (0.5, "150=A")])
def test_nor_does_one_that_comes_again_after_a_reset(make_rig, flag, ago, answer):
    rig = make_rig({"cancel_on_disconnect": True})
    rig.oms.drop(), rig.wait(5), rig.oms.log_on(reset=True), rig.wait(1)
    first = rig.oms.time(ago)
    heard = rig.oms.says(f"35=D|{flag.format(first)}|11=A|{ORDER}|60={first}")
    assert shown(heard, 150, 103) == [answer]


def test_an_order_that_is_resent_within_its_connection_is_placed(make_rig):
    rig = make_rig({"cancel_on_disconnect": True})
    oms = rig.oms
    lost, oms.next_out = oms.next_out, oms.next_out + 1
    oms.says("35=0")
    answer = oms.says(f"35=D|43=Y|122={oms.time()}|11=A|{ORDER}|60={oms.time()}", lost)
    assert (shown(answer, 150), len(rig.sent("D"))) == (["150=A"], 1)


def send_orders(rig, count):
    for number in range(count):
        rig.oms.write(f"35=D|11={number}|{ORDER}|60={rig.oms.time()}")
    while rig.oms.route.unread_bytes or rig.oms.route.is_busy:
        rig.turn()


def orders_of_client(rig):
    return [one for one in rig.manager.by_key.values() if one.relay]


@pytest.mark.parametrize("end", ["turns", "restart", "stop"])
def test_a_disconnect_with_many_orders_holds_up_no_other_order(make_rig, end):
    rig = make_rig({"cancel_on_disconnect": True})
    send_orders(rig, 600)
    rig.oms.drop(), rig.take()
    rig.place("other")
    assert len(rig.take("D")) == 1 and len(rig.sent("F")) < 300
    if end == "restart":
        rig.restart()
    for _ in range(40 if end != "stop" else 0):
        rig.turn()
    if end == "stop":
        rig.oms.route.leave(rig.now)
    assert [one.pending for one in orders_of_client(rig)] == ["cancel"] * 600


def test_no_order_leaves_while_it_waits_for_the_cancel_of_a_disconnect(make_rig):
    rig = make_rig({"cancel_on_disconnect": True})
    rig.has_room = False
    send_orders(rig, 600)
    rig.has_room = True
    rig.oms.drop()
    rig.oms.log_on(reset=True)
    rig.oms.order("later")
    for _ in range(40):
        rig.turn()
    assert [one.key for one in orders_of_client(rig)] == ["oms:later"] and len(rig.sent("D")) == 1
    assert sum(one.get(150) == "4" for one in rig.oms.heard) == 600


def test_under_a_rate_a_clients_many_cancels_take_turns_with_the_others_orders(make_rig):
    rig = make_rig(
        {"cancel_on_disconnect": True}, limits={"rate": 100}, recovery={"ack_timeout": 60}
    )
    send_orders(rig, 300)
    while len(rig.sent("D")) < 300:
        rig.wait(0.05)
    rig.oms.drop(), rig.turn(), rig.turn()
    rig.oms.log_on(), rig.oms.order("later"), rig.take()
    rig.place("other")
    while len(rig.sent("F")) < 300:
        rig.wait(0.05)
    rig.wait(0.05)
    sent = "".join(one.type for one in rig.take() if one.type in "DF")
    assert re.fullmatch("F{0,2}DF{200,}D", sent)


@pytest.mark.parametrize("is_away", [True, False])
def test_an_order_that_a_bust_reopens_is_canceled_if_its_client_is_away(make_rig, is_away):
    rig = make_rig({"cancel_on_disconnect": True})
    rig.report(ours := rig.acknowledged(), "150=F|39=2|17=E1|32=100|31=10|14=100")
    if is_away:
        rig.oms.drop()
    rig.report(ours, "150=H|39=0|19=E1|14=0|151=100")
    rig.wait(0)
    assert len(rig.sent("F")) == is_away


def test_it_hears_of_a_queued_order_that_its_silence_has_canceled(make_rig):
    rig = make_rig({"cancel_on_disconnect": True})
    rig.drop(), rig.oms.drop()
    rig.oms.log_on(heartbeat=1)
    rig.oms.order()
    rig.wait(5)
    rig.restart()
    assert shown(rig.oms.log_on(reset=True), 150) == ["", "150=A", "150=4"]


def test_a_person_can_keep_it_out(rig, oms):
    oms.route.log_out(rig.now)
    rig.wait(2)
    rig.restart()
    assert oms.log_on(reset=True) == [] and not oms.linked
    oms.route.log_on(rig.now)
    assert oms.log_on(reset=True) and oms.route.state == "ready"


def test_a_store_that_is_behind_calls_no_forgotten_order_unknown(rig, oms, tmp_path):
    shutil.copy(file := rig.config.data_dir / "data.mdb", tmp_path / "copy")
    rig.wait(1)
    rig.acknowledged()
    header = f"43=Y|122={oms.time()}|"
    rig.store.close()
    (tmp_path / "copy").replace(file)
    rig.restart(after=1)
    oms.log_on(reset=True)
    answers = [oms.ask(), *oms.cancel(), *oms.cancel(header=header), *oms.order(header=header)]
    rig.manager.resume(True, rig.now)
    assert shown(answers + oms.order(header=header), 35, 380) == ["35=j|380=4"] * 5


def test_it_cannot_be_renamed_and_so_forget_its_ids(rig):
    rig.client = {"name": "other"}
    rig.configure()
    with pytest.raises(ConfigError, match=r"knows CLIENT->VENUE as clients\.oms"):
        rig.restart()


def test_reports_are_kept_while_it_is_not_configured(rig, oms):
    ours, configured = rig.acknowledged(), rig.config
    oms.confirm_reading()
    super(type(rig), rig).configure()
    rig.restart()
    rig.connect()
    rig.report(ours, "150=F|39=2|32=100|31=10|14=100")
    rig.config = configured
    rig.restart()
    assert shown(oms.log_on(), 35, 150) == ["35=A", "35=8|150=F"]


@pytest.mark.parametrize("sign", ["set-seq", "our number is too low"])
@pytest.mark.parametrize("ago", [5, 500])
def test_a_replay_of_what_went_straight_to_the_venue_is_not_placed(rig, oms, sign, ago):
    if sign == "set-seq":
        oms.route.renumber(Renumbering(next_in=2, next_out=70), rig.now)
        rig.turn()
    else:
        oms.says("35=5|58=MsgSeqNum too low, expecting 70 but received 1")
    oms.next_out = 4
    oms.log_on()
    seq = oms.route.info().next_in
    answers = oms.says(f"35=D|43=Y|122={oms.time(ago)}|11=OLD|{ORDER}", seq)
    assert shown(answers, 35, 380) == ["35=j|380=4"] and not rig.sent("D")


def test_what_a_silent_clients_disconnect_cancels_is_reported(make_rig):
    rig = make_rig({"cancel_on_disconnect": True})
    oms = rig.oms
    rig.drop(), oms.drop()
    oms.log_on(heartbeat=1)
    oms.order()
    rig.wait(3)
    assert not oms.linked and rig.status("oms:A") == "canceled"
    assert shown(oms.log_on(reset=True), 150) == ["", "150=A", "150=4"]


@pytest.mark.parametrize(
    ("more", "share"),
    [("", 124), ("|58={}", 26), ("".join(f"|{tag}=x" for tag in range(5000, 5200)), 3)],
    ids=["plain", "each with other terms", "long"],
)
def test_orders_that_cost_more_get_less_of_a_turn(rig, oms, more, share):
    for number in range(200):
        oms.write(f"35=D|11={number}|{ORDER}{more.format(number)}")
    rig.turn()
    assert len(rig.sent("D")) == share
    rig.wait(0)
    assert len(rig.sent("D")) == 200


@pytest.mark.parametrize("gap_fill_to", [3, 203])
def test_what_waited_behind_a_gap_gets_no_more_of_a_turn(rig, oms, gap_fill_to):
    oms.next_out += 1
    for number in range(200):
        oms.write(f"35=D|11={number}|{ORDER}")
    rig.wait(0)
    assert shown(oms.take(), 35, 7) == ["35=2|7=2"]
    oms.write(f"35=4|43=Y|123=Y|36={gap_fill_to}", seq=2)
    oms.write(f"35=D|11=200|{ORDER}")
    rig.turn()
    assert 0 < len(rig.sent("D")) < 40
    rig.wait(0)
    assert [one.get(11) for one in oms.take()] == [str(number) for number in range(201)]


def test_nor_when_a_reset_ends_the_gap(rig, oms):
    oms.next_out += 1
    for number in range(200):
        oms.write(f"35=D|11={number}|{ORDER}")
    rig.wait(0)
    oms.next_out = 1
    oms.write("35=A|98=0|108=30|141=Y")
    oms.write(f"35=D|11=200|{ORDER}")
    rig.turn()
    assert 0 < len(rig.sent("D")) < 40
    rig.wait(0)
    acknowledged = [one.get(11) for one in oms.take() if one.type == "8"]
    assert acknowledged == [str(number) for number in range(201)]


@pytest.fixture
def put_back(rig, oms, tmp_path):
    """The store is copied now. Call the result to put that copy back."""
    shutil.copy(file := rig.config.data_dir / "data.mdb", tmp_path / "copy")
    rig.wait(1)

    def restore(while_stopped=bool):
        rig.store.close()
        (tmp_path / "copy").replace(file)
        while_stopped()
        rig.restart(after=1)
        oms.log_on(reset=True)

    return restore


@pytest.mark.parametrize("first", ["order", "ask", "cancel"])
def test_an_id_that_may_be_forgotten_stays_so(rig, oms, put_back, first):
    rig.acknowledged()
    put_back()
    getattr(oms, first)()
    assert oms.heard[-1].type == "j"
    rig.manager.resume(True, rig.now)
    rig.turn()
    rig.restart(after=1)
    oms.log_on()
    answers = [*oms.order(), *oms.order(header="97=Y|"), oms.ask(), *oms.cancel("C2")]
    assert shown(answers, 35) == ["35=j"] * 4 and shown(oms.order("B"), 150) == ["150=A"]


def test_after_a_restore_no_other_fill_gets_an_exec_id_that_the_client_has(rig, oms, request):
    ours = rig.acknowledged()
    put_back = request.getfixturevalue("put_back")
    rig.report(ours, "150=F|39=1|17=E1|32=10|31=10|14=10")
    (first,) = oms.take()
    put_back()
    rig.their_next -= 1
    rig.connect()
    rig.report(ours, "150=F|39=1|17=E2|32=25|31=9|14=35")
    assert first.get(17) not in [one.get(17) for one in oms.take()]


def test_after_a_restore_each_report_comes_again_under_its_exec_id(any_version, tmp_path):
    rig, oms = any_version, any_version.oms
    oms.order()
    shutil.copy(file := rig.config.data_dir / "data.mdb", tmp_path / "copy")
    their_next, ours = rig.their_next, rig.sent("D")[0].get(11)
    reports = [
        "150=0|39=0|17=E0|14=0|37=V",
        "150=F|39=1|17=E1|32=40|31=10|14=40",
        "150=H|39=0|17=E1|19=E1|14=0",
        "150=D|39=0|17=E2|38=200|14=0",
        "150=F|39=1|17=E3|32=30|31=10|14=30",
        "150=G|39=1|17=E4|19=E3|32=20|31=10|14=20",
        "150=G|39=1|17=E5|19=E4|32=30|31=10|14=30",
        "150=F|39=1|17=E6|32=5|31=9|14=35",
    ]
    for report in reports:
        rig.report(ours, report)
    compared = 17, 150, 20, 39, 19, 32, 38, 14
    first = shown(oms.take(), *compared)
    assert len(first) == len(reports) and oms.trades() == [(30, 10), (5, 9)]
    rig.store.close()
    (tmp_path / "copy").replace(file)
    rig.restart(after=1)
    oms.log_on(reset=True)
    rig.their_next = their_next
    rig.connect(), oms.take()
    with rig.one_turn():
        for report in reports:
            rig.report(ours, report)
    assert shown(oms.take(), *compared) == first


def test_after_a_restore_an_inferred_trade_says_that_it_may_be_a_repeat(rig, oms, request):
    ours = rig.acknowledged()
    put_back = request.getfixturevalue("put_back")
    rig.report(ours, "150=I|39=1|14=30|6=10")
    (first,) = oms.take()
    put_back()
    rig.their_next -= 1
    rig.connect()
    rig.report(ours, "150=I|39=1|14=30|6=10")
    (again,) = oms.take()
    assert "may repeat" in again.get(58) and "may repeat" not in first.get(58)
    assert again.get(17) == first.get(17)


def test_after_the_resume_no_order_is_called_unknown_that_day(rig, oms, put_back):
    rig.acknowledged("N")
    named = f"55=AAPL|54=1|37={oms.ask('N').get(37)}"
    put_back()
    rig.manager.resume(True, rig.now)
    rig.wait(1)
    answers = [oms.ask(), *oms.cancel(orig="B"), *oms.replace(orig="D")]
    answers += [answer for name in "ABCDR" for answer in oms.order(name)]
    assert shown(answers, 35) == ["35=j"] * 8
    rig.restart(after=86_400)
    oms.log_on()
    assert shown([oms.ask("N", named), oms.ask("E")], 35, 103) == ["35=j", "35=8|103=5"]


def test_nor_if_it_was_resumed_before_the_start(rig, oms, put_back, monkeypatch):
    rig.acknowledged()
    monkeypatch.setattr(offline.Clock, "now", lambda _: rig.now)
    put_back(lambda: offline.resume(rig.config, True))
    assert not rig.manager.state.is_behind
    assert shown([oms.ask(), *oms.order()], 35) == ["35=j"] * 2


@pytest.mark.parametrize("tag", [37, 198])
def test_an_order_whose_replace_is_forgotten_is_found_by_its_order_id(rig, oms, request, tag):
    rig.acknowledged()
    put_back, status = request.getfixturevalue("put_back"), oms.ask()
    oms.replace()
    put_back()
    fields = f"55=AAPL|54=1|37={status.get(tag)}"
    assert oms.ask("R").type == "j" and oms.ask("R", fields).get(37) == status.get(37)
    assert "halted" in oms.replace("R2", "R", f"{ORDER}|37={status.get(tag)}")[0].get(58)
    assert oms.cancel(orig="R", fields=fields) == [] and rig.order("oms:A").pending == "cancel"
