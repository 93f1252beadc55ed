"""A retry under a new ClOrdID is found, and a program that slices an order is left in peace."""

import random

import pytest

from tests.replay.logs import Log, fixsafe, kinds, replay
from tests.replay.test_stories import NOT_FOUND, in_and_out, one_file, one_side_after_the_other

PENDING_NEW = "150=A|39=A"


@pytest.fixture(
    params=[
        (layout, lead)
        for layout in (one_file, in_and_out, one_side_after_the_other)
        for lead in (0, 17, -17)
    ]
)
def retries_in(request, tmp_path):
    """Tells a story, and gives the ClOrdIDs that are taken for retries."""
    layout, lead = request.param

    def tell(story, *arguments):
        log = Log(lead)
        story(log, *arguments)
        log.wait(10)
        for number, data in enumerate(layout(log)):
            (tmp_path / f"fix.log.{number}").write_bytes(data)
        findings = replay(tmp_path)["findings"]
        return [one["cl_ord_id"] for one in findings if one["kind"] == "possible_retry"]

    return tell


def trade(log, times, delays, is_pending=False):
    """Equal orders at these times, each filled after its delay."""
    start, events = log.now, []
    for number, (time, delay) in enumerate(zip(times, delays, strict=True)):
        events += [(time, False, number), (time + delay, True, number)]
    for time, is_fill, number in sorted(events):
        log.now = max(log.now, start + time)
        log.fill(f"N{number}", f"V{number}") if is_fill else log.new(f"N{number}")
        if is_pending and not is_fill:
            log.report(f"N{number}", "NONE", PENDING_NEW)


def irregular(count):
    chance = random.Random(1)
    return [5 * number + chance.uniform(0, 2) for number in range(count)]


@pytest.mark.parametrize(
    ("times", "delays", "retries"),
    [
        pytest.param([0, 5], [5.5, 0.1], ["N1"], id="a timeout"),
        pytest.param([0, 1.5], [2, 0.1], ["N1"], id="a short timeout"),
        pytest.param([0, 600], [601, 0.1], ["N1"], id="a restart"),
        pytest.param([0, 5, 10], [12, 7.1, 2.2], ["N1", "N2"], id="two timeouts"),
        pytest.param([0, 60, 65, 120], [0.1, 7, 0.1, 0.1], ["N2"], id="a slice is retried"),
        pytest.param([0, 0.2, 5.2, 5.6], [0.1, 6, 0.1, 0.1], ["N2"], id="so is one of a series"),
        pytest.param(range(0, 50, 5), [0.1] * 10, [], id="slices"),
        pytest.param([0] * 10, [3] * 10, [], id="a burst"),
        pytest.param(range(0, 20, 2), [3] * 10, [], id="slices at a slow venue"),
        pytest.param(range(0, 25, 5), [0.1, 0.1, 13, 8, 3], [], id="slices into a stall"),
        pytest.param(range(0, 25, 5), [12, 7, 2, 0.1, 0.1], [], id="slices out of a stall"),
        pytest.param(irregular(8), [0.1] * 5 + [9, 4, 0.1], [], id="irregular slices"),
    ],
)
def test_equal_orders(retries_in, times, delays, retries):
    assert retries_in(trade, times, delays) == retries


@pytest.mark.parametrize(
    ("times", "delays", "retries"),
    [
        pytest.param([0, 30], [31, 0.1], ["N1"], id="a timeout"),
        pytest.param([0, 60, 65, 120], [0.1, 7, 0.1, 0.1], ["N2"], id="a slice is retried"),
        pytest.param(range(0, 50, 5), [0.1] * 10, [], id="slices"),
        pytest.param(range(0, 15, 5), [600] * 3, [], id="slices before the open"),
        pytest.param(irregular(8), [600] * 8, [], id="irregular slices before the open"),
    ],
)
def test_pending_new_is_no_acknowledgement(retries_in, times, delays, retries):
    assert retries_in(trade, times, delays, True) == retries


def retry(log, between=None, change="", first="150=F|39=2|32=100|14=100", pause=5):
    log.new("A")
    if between:
        log.report("A", "NONE", between)
    log.now += pause
    log.new("B", change)
    log.fill("B", "V2")
    if first:
        log.report("A", "V1", first)


@pytest.mark.parametrize(
    ("details", "retries"),
    [
        ({"change": "38=100.0|44=10.00"}, ["B"]),
        ({"first": "150=0|39=0"}, ["B"]),
        ({"first": None}, ["B"]),
        ({"between": NOT_FOUND}, ["B"]),
        ({"between": "150=8|39=8|58=Timeout", "pause": 0}, ["B"]),
        ({"between": PENDING_NEW, "first": None}, ["B"]),
        ({"between": PENDING_NEW, "first": "150=8|39=8"}, []),
        ({"change": "38=200"}, []),
        ({"change": "44=11"}, []),
        ({"change": "1=OTHER"}, []),
        ({"first": "150=8|39=8"}, []),
        ({"first": "150=4|39=4"}, []),
        ({"between": NOT_FOUND, "first": None}, []),
    ],
)
def test_only_equal_orders_that_may_both_stand(retries_in, details, retries):
    assert retries_in(lambda log: retry(log, **details)) == retries


def test_an_answer_that_was_held_up_on_its_way():
    log = Log()
    log.new("A")
    log.fill("A")
    log.now += 5
    log.new("B")
    log.entries[-2:] = reversed(log.entries[-2:])
    log.fill("B", "V2")
    assert kinds(replay(stdin=log.lines())) == ["possible_retry"]


def test_a_retry_on_the_backup_session():
    main, backup = Log(), Log(venue="BACKUP")
    main.new()
    main.now += 9
    main.fill()
    backup.now += 5
    backup.new()
    backup.fill()
    result = replay(stdin=main.lines() + backup.lines())
    assert kinds(result) == ["possible_retry"]
    assert "on another session" in result["findings"][0]["message"]


@pytest.mark.parametrize(
    ("delay", "name", "flag", "answer", "is_retry"),
    [
        pytest.param(9, "X", "97=Y", "37=V2", True, id="a resend"),
        pytest.param(0, "X", "97=Y", "37=V2", True, id="a resend of what was answered"),
        pytest.param(9, "Y", "", "37=V2", True, id="a new ClOrdID"),
        pytest.param(9, "X", "97=Y", "37=V1", False, id="the venue knows it"),
        pytest.param(9, "X", "97=Y", "37=V2|150=8|39=8|103=6", False, id="the venue refuses it"),
        pytest.param(0, "X", "", "37=V2", False, id="two senders that count alike"),
        pytest.param(0, "Y", "", "37=V2", False, id="two senders"),
    ],
)
def test_a_failover_to_another_sender(delay, name, flag, answer, is_retry):
    main, backup = Log(), Log(headers=("49=US2", "56=US2"))
    main.new()
    main.now += delay
    main.fill()
    backup.now += 5
    backup.new(name, flag)
    backup.ack(name, extra=answer)
    assert kinds(replay(stdin=main.lines() + backup.lines())) == ["possible_retry"] * is_retry


def test_a_hub_that_passes_a_resend_on_doubles_nothing():
    client, hub = Log(), Log(headers=("49=THEM|56=VENUE", "49=VENUE|56=THEM"))
    hub.now += 0.001
    for log in (client, hub):
        log.new(extra="97=Y")
        log.fill()
    assert kinds(replay(stdin=client.lines() + hub.lines())) == []


def test_a_masked_account_is_still_the_same_account():
    log = Log(headers=("1=alice", ""), logon=False)
    log.we("A|98=0|553=alice")
    retry(log, change="58=again")
    assert kinds(replay(stdin=log.lines())) == ["possible_retry"]


def test_it_is_a_warning_with_both_orders_as_evidence():
    log = Log()
    retry(log)
    result = replay(stdin=log.lines())
    assert result["verdict"]["level"] == "warning"
    assert result["verdict"]["headline"] == "1 order may have been doubled by a retry."
    assert [step["line"] for step in result["findings"][0]["evidence"]] == [3, 4, 5, 6]
    shown = fixsafe("replay", "--check", "--order", "A", stdin=log.lines())
    assert shown.exit_code == 0 and "possible_retry" in shown.stdout
