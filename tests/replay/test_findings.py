import pytest

from tests.replay.logs import ORDER, SAMPLE, Log, fixsafe, kinds, replay, states


def test_a_duplicate_comes_with_its_place_proof_and_extra_quantity():
    (finding, *_) = replay(SAMPLE)["findings"]
    assert (finding["kind"], finding["severity"]) == ("duplicate_order", "error")
    assert (finding["file"], finding["line"], finding["extra_qty"]) == (str(SAMPLE), 11, "500")
    assert [step["line"] for step in finding["evidence"]] == [6, 10, 11, 13, 14]


def test_the_manual_shows_the_sample_as_it_is_printed(monkeypatch):
    monkeypatch.chdir(SAMPLE.parents[2])
    monkeypatch.setenv("COLUMNS", "100")
    result = fixsafe("replay", "docs/samples/doubled.log")
    assert result.stdout in (SAMPLE.parents[1] / "replay.md").read_text()


def test_only_check_turns_an_error_into_a_status():
    assert fixsafe("replay", SAMPLE).exit_code == 0
    assert fixsafe("replay", SAMPLE, "--check").exit_code == 1
    assert fixsafe("replay", SAMPLE, "--check", "--order", "1001").exit_code == 0


def test_one_order_by_any_of_its_names():
    for name in ("1002", "V-72", "V-73"):
        text = fixsafe("replay", SAMPLE, "--order", name).stdout
        assert text.count("-> NewOrderSingle") == 2 and "duplicate_order" in text
        assert "1001" not in text
    assert len(replay(SAMPLE, "--order", "1002")["orders"][0]["timeline"]) == 5
    assert fixsafe("replay", SAMPLE, "--order", "nope").exit_code == 1


def test_an_extract_lists_earlier_orders_apart():
    log = Log(logon=False, first_seq=500)
    log.fill("OLD", qty=10, total=60, extra="38=100")
    log.we("F|11=C|41=OLD")
    log.report("C", "V1", "41=OLD|150=4|39=4|14=60")
    result = replay(stdin=log.lines())
    assert (result["findings"], result["orders"]) == ([], [])
    (order,) = result["other_orders"]
    assert (order["chain"], order["status"], order["filled_qty"]) == (
        ["OLD", "C"],
        "canceled",
        "60",
    )


def test_a_request_that_crossed_a_reject_in_the_venues_own_log():
    log = Log()
    log.new()
    log.ack()
    log.we(f"G|11=Y|41=X|{ORDER}")
    log.we(f"G|11=Z|41=Y|{ORDER}")
    log.they("9|11=Y|41=X|39=0|434=2")
    log.entries[-2:] = reversed(log.entries[-2:])
    assert kinds(replay(stdin=log.lines())) == []


def test_an_order_is_unanswered_when_the_link_never_comes_back():
    log = Log()
    line = log.new()
    log.now += 60
    log.we("A|98=0|108=30")
    (finding,) = replay(stdin=log.lines())["findings"]
    assert (finding["kind"], finding["line"]) == ("unanswered_order", line)


def test_a_missing_file_of_answers_is_a_gap_and_no_error(tmp_path):
    log = Log()
    log.write(tmp_path / "in.1", "THEM")
    log.wait(60)
    log.new()
    log.ack()
    log.wait(60)
    log.write(tmp_path / "out", "US")
    log.entries.clear()
    log.wait(60)
    log.write(tmp_path / "in.3", "THEM")
    assert kinds(replay(tmp_path)) == ["sequence_gap"]


def test_ids_that_change_their_roles_each_day():
    log = Log()
    for name, cancel in (("1", "2"), ("2", "3"), ("3", "1")):
        log.new(name)
        log.ack(name, f"V{name}")
        log.we(f"F|11={cancel}|41={name}")
        log.report(cancel, f"V{name}", f"41={name}|150=4|39=4")
        log.wait(86400)
    result = replay(stdin=log.lines())
    assert (kinds(result), states(result)) == ([], dict.fromkeys("123", ("canceled", "0")))


def test_a_counter_that_falls_is_one_finding():
    log = Log()
    lines = [log.new(name) for name in ("A9", "A10", "A3", "B1", "A4", "A2")]
    (finding,) = replay(stdin=log.lines())["findings"]
    assert (finding["kind"], finding["count"]) == ("cl_ord_id_not_increasing", 2)
    assert [place["line"] for place in finding["places"]] == [lines[2], lines[5]]


def test_filters_raise_no_false_alarm():
    log = Log()
    log.new()
    log.wait(3600)
    log.fill()
    log.new("LATE")
    log.wait(30)
    early = replay("--until", "2030-03-05T12:30", stdin=log.lines())
    assert (kinds(early), states(early)) == ([], {"X": ("filled", "100")})
    late = replay("--since", "2030-03-05T12:30", "--session", "THEM", stdin=log.lines())
    assert (kinds(late), list(states(late))) == (["unanswered_order"], ["X", "LATE"])


def test_a_session_is_chosen_by_name():
    log = Log()
    log.new()
    both = log.lines() + SAMPLE.read_bytes()
    result = replay("--session", "US->THEM", stdin=both)
    assert (kinds(result), list(states(result)), len(result["sessions"])) == ([], ["X"], 1)
    wrong = fixsafe("replay", "--session", "NOBODY", stdin=both)
    assert wrong.exit_code == 2 and "US->THEM" in wrong.stderr


def test_a_log_that_lacks_messages_is_not_called_clean():
    log = Log()
    log.new()
    log.ack()
    log.fill()
    assert replay(stdin=log.lines())["verdict"]["level"] == "clean"
    assert replay(stdin=log.lines()[:-20])["verdict"]["level"] == "error"


def test_a_retry_at_a_new_price_is_no_clean_verdict():
    log = Log()
    log.new()
    log.ack()
    log.new(extra="44=11")
    log.ack(order_id="V2")
    verdict = replay(stdin=log.lines())["verdict"]
    assert verdict["level"] == "warning"
    assert verdict["headline"] == "1 ClOrdID used for several venue orders."


def test_an_id_that_names_another_order_the_next_day():
    log = Log()
    log.new("1")
    log.new("1", "97=Y")
    log.fill("1", "V1")
    log.fill("1", "V2")
    log.wait(86400)
    log.new("1", "55=MSFT|38=7")
    log.ack("1", "V3")
    result = replay("--order", "1", stdin=log.lines())
    rows = [(one["symbol"], one["filled_qty"], len(one["timeline"])) for one in result["orders"]]
    assert rows == [("AAPL", "200", 4), ("MSFT", "0", 2)]
    assert kinds(replay("--order", "V3", stdin=log.lines())) == []
    assert kinds(replay("--since", "2030-03-06", stdin=log.lines())) == []
    assert "duplicate_order" in kinds(replay("--order", "V2", stdin=log.lines()))


@pytest.mark.parametrize("narrowing", [("--order", "1001"), ("--until", "2030-03-05T14:30:03")])
def test_a_filter_says_what_it_shows_and_what_the_whole_log_holds(narrowing):
    verdict = replay(SAMPLE, *narrowing)["verdict"]
    assert verdict["level"] == "error"
    assert verdict["headline"] == "In the whole log: 1 order placed twice."
    assert verdict["shown"].startswith(f"Shown, by {' '.join(narrowing)}")
    assert verdict["shown"].endswith(": 1 of 2 orders, and 0 of 2 findings.")
    assert f"{verdict['headline']}\n" in fixsafe("replay", SAMPLE, *narrowing).stdout


def with_many_ids():
    log = Log()
    log.new("BAD")
    log.report("BAD", "V-REJ", "150=8|39=8")
    log.new("X")
    log.ack("X", "V-OLD", "198=SECOND|20001=OWN-77")
    log.we(f"G|11=Y|41=X|{ORDER}")
    log.report("Y", "V-NEW", "41=X|150=5|39=0")
    log.fill("Y", "V-NEW", extra="17=Z|880=MATCH")
    log.new("Z")
    log.fill("Z", "V-OLDER")
    return log.lines()


@pytest.mark.parametrize(
    ("name", "found"),
    [("V-REJ", ["BAD"]), ("Z", ["Z", "X"])]
    + [(name, ["X"]) for name in ("V-OLD", "SECOND", "MATCH", "OWN-77", "Y")],
)
def test_any_id_in_its_messages_finds_an_order(name, found):
    assert list(states(replay("--order", name, stdin=with_many_ids()))) == found


@pytest.mark.parametrize("value", ["100", "US", "AAPL"])
def test_what_is_no_id_finds_none(value):
    assert fixsafe("replay", "--order", value, stdin=with_many_ids()).exit_code == 1


def test_nothing_to_act_on_is_cut():
    log = Log()
    for name in range(25):
        log.new(f"N{name}", f"44={name + 1}")
        for copy in range(10):
            log.ack(f"N{name}", f"V{name}-{copy}")
    text = " ".join(fixsafe("replay", stdin=log.lines()).stdout.split())
    for name in range(25):
        assert f"Still working: {', '.join(f'V{name}-{copy}' for copy in range(10))}." in text
    assert text.count("open duplicate_order") == 25


def doubled_amid_fills():
    """The second sending, and its acknowledgement, are in the middle of 304 messages."""
    log = Log()
    for order_id in ("V1", "V2"):
        log.new(extra="38=150|97=Y")
        log.ack(order_id=order_id)
        for total in range(1, 151):
            log.fill("X", order_id, 1, total, extra=f"39={1 + (total == 150)}")
    return log.lines()


def test_a_long_proof_keeps_its_turning_points_and_counts_the_rest():
    finding = replay(stdin=doubled_amid_fills())["findings"][0]
    lines = [step["line"] for step in finding["evidence"]]
    assert {3, 4, 5, 154, 155, 156, 157, 306} <= set(lines)
    assert len(lines) + finding["left_out"] == 304
    assert "... and 280 more" in fixsafe("replay", stdin=doubled_amid_fills()).stdout
