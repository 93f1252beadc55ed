import math

import pytest

from tests.sim.harness import NOON, ORDER, VERSIONS, Bench, logged_on, shows


@pytest.mark.parametrize("version", VERSIONS)
def test_reports_that_arise_while_the_client_is_away_are_replayed(version):
    bench = logged_on(version)
    bench.place("X")
    bench.leave()
    bench.do(bench.venue.fill, "X", 30)
    bench.wait(5)
    shows(bench.logon(), f"8={version}|35=A|34=4")
    shows(bench.send("35=2|7=3|16=3"), "35=8|34=3|43=Y|122=20260302-12:00:00.000|32=30")


def test_clients_have_their_own_numbers_and_books():
    one = logged_on()
    other = logged_on("FIX.4.2", name="OTHER", venue=one.venue)
    shows(one.place("X"), "34=2|150=0")
    shows(other.ask("X"), "34=2|103=5")
    shows(other.place("X"), "150=0")
    assert [order.client for order in one.venue.orders] == ["CLIENT", "OTHER"]


def test_a_stranger_with_high_numbers_is_reset_once():
    bench = Bench()
    shows(bench.logon("34=57"), "35=A|34=1|141=Y")
    shows(bench.place("X"), "34=2|150=0")
    bench.leave()
    shows(bench.logon(), "35=A|34=3|141=")


def test_a_later_venue_repeats_no_id():
    first, second = logged_on(), Bench()
    second.wait(1)
    second.logon()
    [one], [other] = first.place("X"), second.place("X")
    assert one[37] != other[37]
    assert one[17] != other[17]


def test_a_reset_at_every_logon_loses_undelivered_reports():
    bench = logged_on(numbers="reset")
    bench.venue.faults.arm("reply-lost")
    bench.place("X")
    shows(bench.logon(), "35=A|34=1|141=Y")
    bench.codec.next_out = 2
    shows(bench.send("35=2|7=1|16=0"), "35=4|34=1|36=2")


@pytest.mark.parametrize(
    ("numbers", "keep", "greeting"),
    [
        ("kept", True, ["35=A|34=3|141="]),
        ("kept", False, ["35=A|34=1|141=Y"]),
        ("never", False, ["35=A|34=1|141=", "35=2|7=1"]),
    ],
)
def test_a_restart_keeps_the_book(numbers, keep, greeting):
    bench = logged_on(numbers=numbers)
    bench.place("X")
    bench.do(bench.venue.restart, keep_numbers=keep)
    assert bench.connection is None
    shows(bench.logon(), *greeting)
    assert bench.venue.order("X").is_open


@pytest.mark.parametrize("wrong", ["35=0", "56=ELSEWHERE", "49=", "8=FIX.4.0", "49=CLIENT"])
def test_a_bad_or_second_logon_is_cut_off_and_harms_nobody(wrong):
    good = logged_on()
    bad = Bench(name="OTHER", venue=good.venue)
    shows(bad.logon(wrong))
    assert bad.connection is None
    shows(good.place("X"), "34=2|150=0")


def test_a_connection_without_a_logon_times_out():
    bench = Bench()
    bench.connection = bench.venue.connect(bench.now)
    bench.wait(bench.venue.deadline)
    assert bench.connection is None
    assert bench.venue.deadline == math.inf


def test_never_arrived_is_uncounted_and_takes_what_follows_with_it():
    bench = logged_on()
    bench.venue.faults.arm("never-arrived", nth=2)
    batch = b"".join(bench.codec.encode(f"35=D|11={name}|{ORDER}", NOON) for name in "XYZ")
    shows(bench.do(bench.venue.receive, bench.connection, batch), "11=X")
    assert bench.connection is None
    shows(bench.logon(), "35=A", "35=2|7=3")
    assert [order.cl_ord_id for order in bench.venue.orders] == ["X"]
    assert [t.fault for t in bench.venue.received] == [None, None, "never-arrived", None]


def test_reply_lost_is_acted_on_and_can_be_fetched():
    bench = logged_on(fills="all")
    bench.venue.faults.arm("reply-lost")
    shows(bench.place("X"))
    assert bench.connection is None
    shows(bench.logon(), "35=A|34=4")
    shows(bench.send("35=2|7=2|16=3"), "150=0|43=Y", "150=F|43=Y")


def test_late_is_unknown_until_its_delay_ends():
    bench = logged_on()
    bench.venue.faults.arm("late", delay=3)
    shows(bench.place("X"))
    shows(bench.ask("X"), "103=5")
    shows(bench.wait(2.5))
    shows(bench.wait(0.5), "150=0|11=X")
    assert bench.venue.order("X").arrived_at == NOON


def test_late_with_a_drop_is_counted():
    bench = logged_on()
    bench.venue.faults.arm("late", delay=3, drop=True)
    bench.place("X")
    assert bench.connection is None
    shows(bench.logon(), "35=A|34=2")
    shows(bench.wait(3), "150=0|11=X")


def test_a_late_cancel_is_crossed_by_a_fill():
    bench = logged_on()
    bench.venue.faults.arm("late", on="F")
    bench.place("X")
    shows(bench.cancel("Y", "X"))
    shows(bench.do(bench.venue.fill, "X"), "11=X|39=2")
    shows(bench.wait(2), "35=9|11=Y|102=0|39=2")


def test_silent_keeps_the_link_open_and_lets_the_client_in_by_another():
    bench = logged_on()
    bench.venue.faults.arm("silent")
    shows(bench.place("X"))
    shows(bench.send("35=1|112=anyone"))
    shows(bench.wait(1000))
    silent = bench.connection
    assert silent is not None
    shows(bench.logon(), "35=A|34=2", "35=2|7=2")
    bench.do(bench.venue.disconnect, silent)
    bench.send("35=4|34=2|123=Y|36=5|43=Y|122=20260302-12:00:00")
    shows(bench.place("Y", "34=5"), "150=0")
    assert [order.cl_ord_id for order in bench.venue.orders] == ["Y"]


def test_no_reply_uses_no_sequence_number():
    bench = logged_on()
    bench.venue.faults.arm("no-reply")
    shows(bench.place("X"))
    shows(bench.ask("X"), "34=2|150=I|39=0")


def test_a_fault_stays_with_a_message_that_waits_behind_a_gap():
    bench = logged_on()
    bench.venue.faults.arm("no-reply")
    shows(bench.place("X", "34=3"), "35=2|7=2")
    shows(bench.place("Y", "34=2"), "11=Y")
    assert [order.cl_ord_id for order in bench.venue.orders] == ["Y", "X"]


def test_every_nth_until_cleared():
    bench = logged_on()
    bench.venue.faults.arm("no-reply", every=3)
    assert [len(bench.place(n)) for n in range(8)] == [1, 1, 0, 1, 1, 0, 1, 1]
    bench.venue.faults.clear()
    shows(bench.place("X"), "150=0")


def test_faults_that_are_due_together_take_turns():
    bench = logged_on()
    bench.venue.faults.arm("no-reply")
    bench.venue.faults.arm("late")
    for name in "XYZ":
        bench.place(name)
    assert [t.fault for t in bench.venue.received[1:]] == ["no-reply", "late", None]


def test_the_same_inputs_give_the_same_bytes():
    def run():
        bench = logged_on(fills="parts")
        bench.venue.faults.arm("late", every=2)
        for name in "WXYZ":
            bench.place(name)
            bench.wait(1)
        return [traffic.message.raw for traffic in bench.venue.sent]

    assert len(run()) > 10
    assert run() == run()
