"""Each story is told in every layout, and must come to the same findings and states."""

import gzip

import pytest

from fixsafe.replay import index
from fixsafe.wire.timestamps import format_utc
from tests.replay.logs import ORDER, Log, kinds, replay, states

STORIES = {}
FILLED, OPEN = ("filled", "100"), ("open", "0")
DOUBT, DOUBLED = ("in_doubt", "0"), ("filled", "200")
NOT_FOUND = "150=I|39=8|103=5|17=0"


def story(state, *findings):
    def register(tell):
        STORIES[tell.__name__] = tell, state, list(findings)

    return register


def working(log):
    log.new()
    log.ack()


def replace(log, name, was, fields=""):
    return log.we(f"G|11={name}|41={was}|{ORDER}|{fields}")


def replay_order(log, after):
    seq, sent = log.next["US"], format_utc(log.now)
    log.new()
    log.now += after
    log.logon()
    log.they(f"2|7={seq}|16=0")
    log.new(extra=f"43=Y|122={sent}", seq=seq)


@story(DOUBLED, "duplicate_order", "blind_resend")
def retry_after_a_timeout(log):
    log.new()
    log.wait(5)
    log.new(extra="97=Y")
    log.fill()
    log.fill(order_id="V2")


@story(DOUBLED, "duplicate_order")
def retry_after_a_lookup_that_misses_closed_orders(log):
    log.new()
    log.we("H|11=X")
    log.report("X", "NONE", NOT_FOUND)
    log.new(extra="97=Y")
    log.fill(order_id="V2")
    log.fill(extra="97=Y")


@story(DOUBLED, "duplicate_order", "blind_resend", "cl_ord_id_reused")
def retry_after_the_fill(log):
    log.new()
    log.fill()
    log.wait(5)
    log.new()
    log.fill(order_id="V2")


@story(OPEN, "duplicate_order", "blind_resend")
def retry_across_midnight(log):
    log.wait(12 * 3600 - 2)
    log.new()
    log.wait(5)
    log.new()
    log.ack()
    log.ack(order_id="V2")


@story(OPEN, "duplicate_order")
def replay_that_the_venue_books_again(log):
    replay_order(log, after=2)
    log.ack()
    log.ack(order_id="V2")


@story(OPEN, "duplicate_order")
def one_sending_booked_twice(log):
    working(log)
    log.ack(order_id="V2")


@story(FILLED)
def proper_resend(log):
    replay_order(log, after=2)
    log.fill()


@story(FILLED, "stale_replay")
def old_order_replayed(log):
    replay_order(log, after=600)
    log.fill()


@story(FILLED)
def asks_before_sending_again(log):
    log.new()
    for _ in range(2):
        log.wait(10)
        log.we("H|11=X")
        log.report("X", "NONE", NOT_FOUND)
    log.new(extra="97=Y")
    log.fill()


@story(FILLED)
def sends_again_on_sequence_proof(log):
    log.new()
    log.now += 3
    log.logon()
    log.they("2|7=2|16=0")
    log.we("4|43=Y|123=Y|36=4", seq=2)
    log.wait(10)
    log.new(extra="97=Y")
    log.fill()


@story(DOUBT)
def not_found_is_no_rejection(log):
    log.new()
    log.we("H|11=X")
    log.report("X", "NONE", NOT_FOUND)
    log.wait(60)


@story(OPEN, "blind_resend")
def resend_refused_as_a_duplicate(log):
    log.new()
    log.new(extra="97=Y")
    log.ack()
    log.report("X", "V2", "150=8|39=8|103=6")


@story(FILLED, "cl_ord_id_reused")
def id_used_again_after_a_reject(log):
    log.new()
    log.report("X", "V1", "150=8|39=8")
    log.wait(3)
    log.new()
    log.fill(order_id="V2")


@story(FILLED, "sequence_reset", "sequence_reset")
def id_used_again_on_another_day(log):
    for order_id in ("V1", "V2", "V1"):
        log.new()
        log.fill(order_id=order_id)
        log.now += 86400
        log.logon(reset=True)


@story(("filled", "200"), "duplicate_order", "blind_resend")
def resent_the_next_morning(log):
    log.new()
    log.fill()
    log.now += 17 * 3600
    log.new(extra="97=Y")
    log.fill(order_id="V2")


@story(("filled", "200"), "duplicate_order", "stale_replay")
def replayed_the_next_morning(log):
    made = format_utc(log.now)
    log.new()
    log.fill()
    log.now += 17 * 3600
    log.they("2|7=2|16=0")
    log.new(extra=f"43=Y|122={made}", seq=2)
    log.fill(order_id="V2")


@story(FILLED)
def next_days_order_is_first_seen_as_a_resend(log):
    log.new()
    log.fill()
    log.now += 86400
    log.new(extra=f"43=Y|122={format_utc(log.now - 1)}")
    log.fill(order_id="V2")


@story(OPEN, "cl_ord_id_reused")
def two_firms_behind_a_hub_share_an_id(log):
    log.new(extra="115=ONE")
    log.ack(extra="128=ONE")
    log.new(extra="115=TWO")
    log.ack(order_id="V2", extra="128=TWO")


@story(("rejected", "0"), "broken_chain")
def cancel_of_an_order_that_was_rejected(log):
    log.new()
    log.report("X", "NONE", "150=8|39=8")
    log.wait(3)
    log.we("F|11=Y|41=X")


@story(("rejected", "0"))
def cancel_crosses_the_orders_reject(log):
    log.new()
    log.we("F|11=Y|41=X")
    log.report("X", "NONE", "150=8|39=8")


@story(OPEN, "cl_ord_id_reused")
def id_used_for_another_symbol(log):
    log.new()
    log.ack(extra="55=AAPL")
    log.new(extra="55=MSFT")
    log.ack(order_id="V2", extra="55=MSFT")
    log.fill(extra="55=AAPL")


@story(FILLED)
def order_id_changes(log):
    log.new()
    log.report("X", "TMP", "150=A|39=A")
    log.ack()
    log.report("X", "V2", "150=D|39=0|151=100")
    replace(log, "Y", "X", "44=11")
    log.report("Y", "V3", "41=X|150=5|39=0")
    log.fill("Y", "V3")


@story(("partially_filled", "40"))
def fills_count_once(log):
    working(log)
    seq = log.next["THEM"]
    log.fill(qty=40, total=40, extra="17=F1")
    log.fill(qty=40, total=40, extra="17=F1|43=Y", seq=seq)
    log.fill(qty=40, total=40, extra="17=F1|97=Y")
    log.we("H|11=X")
    log.report("X", "V1", "150=I|39=1|17=0|32=40|14=40")


@story(("partially_filled", "60"))
def bust_and_correction(log):
    working(log)
    log.fill(qty=30, total=30, extra="17=F1")
    log.fill(qty=70, extra="17=F2")
    log.report("X", "V1", "150=H|39=1|19=F1|14=70|151=30")
    log.report("X", "V1", "150=G|39=1|19=F2|32=60|14=60|151=40")


@story(OPEN)
def fill_resent_after_its_bust(log):
    working(log)
    seq = log.next["THEM"]
    log.next["THEM"] += 1
    log.report("X", "V1", "150=H|39=0|14=0|151=100")
    log.we(f"2|7={seq}|16=0")
    log.fill(extra="43=Y", seq=seq)


@story(("filled", "120"), "overfill")
def overfill(log):
    working(log)
    log.fill(qty=60, total=60)
    log.fill(qty=60, total=120)


@story(FILLED, "overfill")
def fills_that_add_up_to_more_than_the_total(log):
    working(log)
    log.fill()
    log.fill()


@story(("filled", "150"))
def replaced_upwards(log):
    working(log)
    replace(log, "Y", "X", "38=150")
    log.fill(qty=150, total=150)
    log.report("Y", "V1", "41=X|150=5|39=2|38=150|14=150")


@story(("filled", "80"))
def replaced_below_what_has_filled(log):
    working(log)
    replace(log, "Y", "X", "38=50")
    log.fill(qty=80, total=80)
    log.report("Y", "V1", "41=X|150=5|39=2|38=50|14=80")


@story(OPEN, "broken_chain")
def names_a_rejected_id(log):
    working(log)
    replace(log, "Y", "X")
    log.they("9|11=Y|41=X|37=V1|39=0|434=2")
    log.wait(2)
    log.we("F|11=Z|41=Y")
    log.they("9|11=Z|41=Y|37=NONE|39=8|434=1|102=1")


@story(OPEN, "broken_chain")
def names_a_superseded_id(log):
    working(log)
    replace(log, "Y", "X")
    log.report("Y", "V1", "41=X|150=5|39=0")
    log.wait(2)
    log.we("F|11=Z|41=X")


@story(("canceled", "0"))
def pipelined_replaces(log):
    working(log)
    replace(log, "Y", "X")
    replace(log, "Z", "Y")
    log.they("9|11=Y|41=X|37=V1|39=0|434=2")
    log.they("9|11=Z|41=X|37=V1|39=0|434=2")
    log.we("F|11=C|41=X")
    log.report("C", "V1", "41=X|150=4|39=4")


@story(("canceled", "0"))
def report_with_an_order_id_alone(log):
    working(log)
    log.they("8|37=V1|17=9|150=4|39=4|14=0")


@story(DOUBT, "unanswered_order")
def never_answered(log):
    log.new()
    log.wait(30)


@story(("sent", "0"))
def sent_just_before_the_end(log):
    log.wait(30)
    log.new()
    log.wait(1)


@story(("rejected", "0"), "reject")
def rejected_by_its_number(log):
    log.new()
    log.they("3|45=2|373=1|371=60")
    log.wait(30)


@story(("rejected", "0"), "reject")
def rejected_by_its_id(log):
    log.new()
    log.they("j|372=D|379=X|380=2")
    log.wait(30)


@story(OPEN, "sequence_gap")
def gap_that_stays_open(log):
    working(log)
    log.next["THEM"] += 3
    log.wait(1)


@story(OPEN, "sequence_reset")
def forced_reset(log):
    working(log)
    log.they("4|36=50")
    log.next["THEM"] = 50
    log.wait(1)


def one_file(log):
    return [log.lines()]


def in_and_out(log):
    return [log.lines("THEM"), log.lines("US")]


def one_side_after_the_other(log):
    return [log.lines("US") + log.lines("THEM")]


def rotated_with_overlap(log):
    lines = log.lines().splitlines(keepends=True)
    half = len(lines) // 2
    return [b"".join(lines[half - 1 :]), gzip.compress(b"".join(lines[: half + 1]))]


def logged_twice(log):
    return [b"".join(line * 2 for line in log.lines().splitlines(keepends=True))]


@pytest.mark.parametrize("lead", [0, 17, -17])
@pytest.mark.parametrize(
    "layout", [one_file, in_and_out, one_side_after_the_other, rotated_with_overlap, logged_twice]
)
@pytest.mark.parametrize("name", STORIES)
def test_story(name, layout, lead, tmp_path):
    tell, state, findings = STORIES[name]
    log = Log(lead)
    tell(log)
    for number, data in enumerate(layout(log)):
        (tmp_path / f"fix.log.{number}").write_bytes(data)
    result = replay(tmp_path)
    assert (kinds(result), states(result)) == (findings, {"X": state})
    assert result["other_orders"] == []


@pytest.mark.parametrize("name", STORIES)
def test_a_long_log_comes_to_the_same(name, monkeypatch):
    log = Log()
    STORIES[name][0](log)
    held = replay(stdin=log.lines())
    monkeypatch.setattr(index, "HELD_MAX", 0)
    monkeypatch.setattr("fixsafe.wire.templates.LEARN_EVERY", 1)
    assert replay(stdin=log.lines()) == held


@pytest.mark.parametrize("sender", ["US", "THEM"])
@pytest.mark.parametrize("name", STORIES)
def test_one_side_alone_raises_no_new_error(name, sender):
    tell, _, findings = STORIES[name]
    log = Log()
    tell(log)
    result = replay(stdin=log.lines(sender))
    errors = {one["kind"] for one in result["findings"] if one["severity"] == "error"}
    assert errors <= set(findings) - {"unanswered_order"}
    assert len(result["orders"]) == (sender == "US")
