import gzip
import json
import random

import pytest

from fixsafe.replay import templates
from fixsafe.replay.scanning import CUT_OFF, scan
from fixsafe.replay.separators import WRONG_LENGTH, WRONG_SUM
from fixsafe.wire.message import split
from tests.replay.logs import ROOT, SAMPLE, Log, fixsafe, kinds, message, replay, states

REAL = ROOT.parent / "shared" / "logs"
SEPARATORS = [b"\x01", b"|", b"^A", b";", b" | ", b"\\x01", b"\\001", b"<SOH>", "␁".encode()]
BEAT = message("35=0|49=A|56=B|34=1")
INNER = message("35=8|49=B|56=A|34=900|11=X|39=0").decode()
OUTER = message(f"35=n|49=A|56=B|34=2|212={len(INNER)}|213={INNER}")


@pytest.mark.skipif(not REAL.is_dir(), reason="the real logs are not in ../shared/logs")
def test_real_logs_have_their_true_counts_and_no_false_error():
    for name, truth in json.loads((REAL / "truth.json").read_text()).items():
        result = replay(REAL / name)
        counts = {key: result[key] for key in truth} | {"orders": len(result["orders"])}
        assert counts == truth, name
        errors = {one["kind"] for one in result["findings"] if one["severity"] == "error"}
        assert errors == ({"unanswered_order"} if "resends" in name else set()), name


@pytest.mark.parametrize("separator", SEPARATORS)
def test_case_19_a_message_inside_a_message_split_at_every_byte(separator):
    data = (b"in: " + OUTER + b"\n" + BEAT + BEAT).replace(b"\x01", separator)
    for cut in range(len(data)):
        found = list(scan([data[:cut], data[cut:]]))
        assert found == [(1, OUTER, None), (2, BEAT, None), (2, BEAT, None)], cut


def test_case_19_the_inner_message_moves_nothing():
    result = replay(stdin=BEAT + OUTER + message("35=0|49=A|56=B|34=3"))
    assert (result["by_type"], kinds(result)) == ({"0": 2, "n": 1}, [])
    assert result["other_orders"] == []


def test_case_24_a_log_as_it_is():
    new = message("35=D|49=A|56=B|34=1|11=X|38=5", "FIXT.1.1")
    result = replay(
        stdin=b"Starting FIX.4.4 engine, 8=FIX.4.4 is the default\r\n"
        b"09:00:00 out FIX.4.4:A->B " + BEAT + b"\r\n"
        b"a line of prose \xff\xfe\r\n"
        b"09:00:01 out FIXT.1.1:A->B [" + new + b"]\r\n"
    )
    assert (result["by_type"], kinds(result)) == ({"0": 1, "D": 1}, [])
    assert (result["orders"][0]["line"], len(result["sessions"])) == (4, 2)


@pytest.mark.parametrize("text", [b"", b"prose\n", "prose\n".encode("utf-16")])
def test_case_24_a_file_with_no_message_is_an_error(text, tmp_path):
    (tmp_path / "a.log").write_bytes(text)
    beside = [SAMPLE] if text else []
    for paths in ([tmp_path], [tmp_path / "a.log"], [*beside, tmp_path / "a.log"]):
        result = fixsafe("replay", *paths)
        assert (result.exit_code, result.stdout) == (2, "")
        assert "no FIX message" in result.stderr


@pytest.mark.parametrize(
    "name", ["event.log", "event.current.log", "header", "seqnums", "senderseqnums", "body"]
)
def test_a_glob_may_bring_along_an_engines_other_files(name, tmp_path):
    other = tmp_path / f"FIX.4.4-A-B.{name}"
    other.write_text("" if name == "body" else "0000000002 : 0000000002")
    result = fixsafe("replay", other, SAMPLE, "--json")
    assert json.loads(result.stdout)["messages"] == 15 and f"Skipped {other}" in result.stderr
    assert fixsafe("replay", other).exit_code == 2


def test_a_folders_other_files_are_skipped_aloud(tmp_path):
    (tmp_path / "event.log").write_text("Created session")
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "a.gz").write_bytes(gzip.compress(BEAT))
    result = fixsafe("replay", tmp_path, tmp_path / "old" / "a.gz", "--json")
    assert json.loads(result.stdout)["messages"] == 1 and "event.log" in result.stderr


def test_what_cannot_be_read_is_named(tmp_path):
    (tmp_path / "bad.gz").write_bytes(gzip.compress(BEAT)[:-8] + b"12345678")
    for name in ("bad.gz", "missing.log"):
        result = fixsafe("replay", tmp_path / name)
        assert result.exit_code == 2 and f"cannot read {tmp_path / name}" in result.stderr


@pytest.mark.parametrize("separator", SEPARATORS)
def test_flaws_are_named_and_spoil_no_neighbour(separator):
    lines = [BEAT.replace(b"49=A", b"49=C"), BEAT.replace(b"49=A", b"49=AA"), BEAT[:30], BEAT]
    for line_end in (b"\n", b""):
        found = list(scan([line_end.join(lines).replace(b"\x01", separator)]))
        assert [flaw for _, _, flaw in found] == [WRONG_SUM, WRONG_LENGTH, CUT_OFF, None]


def test_a_value_may_hold_the_separator_and_a_line_may_be_wrapped():
    raw = message("35=5|58=no; really")
    assert list(scan([raw.replace(b"\x01", b";")])) == [(1, raw, None)]
    for cut in range(20, len(raw)):
        assert list(scan([raw[:cut] + b"\r\n" + raw[cut:]])) == [(1, raw, None)]


def test_a_last_message_cut_anywhere_is_a_finding():
    for cut in range(len(b"8=FIX"), len(BEAT) - 1):
        result = replay(stdin=BEAT + b"\n" + BEAT[:cut])
        assert (result["messages"], kinds(result)) == (1, ["truncated"]), cut
        assert (result["findings"][0]["line"], len(result["sessions"])) == (2, 1)


def test_a_cut_gzip_keeps_what_it_has():
    result = replay(stdin=gzip.compress(BEAT + b"\n")[:-8])
    assert (result["messages"], kinds(result)) == (1, ["truncated"])


def test_wrongly_summed_messages_are_read_and_grouped():
    log = Log()
    log.new()
    log.fill()
    result = replay(stdin=log.lines().replace(b"THEM", b"THEY"))
    assert states(result) == {"X": ("filled", "100")}
    assert [(one["kind"], one["count"]) for one in result["findings"]] == [("bad_checksum", 4)]


def test_a_template_reads_what_the_gateways_parser_reads(monkeypatch):
    monkeypatch.setattr("fixsafe.wire.templates.LEARN_EVERY", 1)
    known, fitted = templates.HeadReader(), 0
    pieces = [b"1", b"58", b"0", b"-", b"95=1", b"96=", b'"', b"\\", b"\xff", b"\t", b"e", b" "]
    pieces += [b"=", b"\x01", b"\x0111=", b"\x0144=", "é".encode()]
    choose = random.Random(1).choices
    for _ in range(20_000):
        raw = b"35=D" + b"".join(choose(pieces, k=5)) + b"\x01"
        head, number, _ = known.head(raw)
        assert known.split(raw, number).fields == split(raw).fields, raw
        assert head[4].decode(errors="replace") == split(raw).get(11, ""), raw
        fitted += bool(number)
    assert fitted > 5000


@pytest.mark.parametrize("seed", range(40))
def test_no_damage_ends_in_a_traceback(seed, tmp_path):
    chance = random.Random(seed)
    fields = SAMPLE.read_bytes().split(b"|")
    values = [
        b"",
        b"0",
        b"-1",
        b"9" * 40,
        b"Y",
        b"\xff",
        b"1e99",
        b"99991231-23:59:60.9",
        *b"8 9 D F G H 3 j 4 1002".split(),
    ]
    for _ in range(60):
        at = chance.randrange(len(fields))
        tag = chance.choice([fields[at].partition(b"=")[0]] * 3 + [b"35", b"41", b"43", b"45"])
        fields[at] = tag + b"=" + chance.choice(values)
    result = fixsafe("replay", "--all", "--html", tmp_path / "a.html", stdin=b"|".join(fields))
    assert result.exit_code == 0
