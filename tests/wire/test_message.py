import json
import random

import pytest
import simplefix

from fixsafe.wire import tags
from fixsafe.wire.message import Garbled, checksum, encode, parse, render, whole_number
from tests.wire.samples import build, framed, message, random_fields


@pytest.mark.parametrize("seed", range(5))
def test_the_codec_agrees_with_simplefix(seed):
    rng = random.Random(seed)
    for _ in range(200):
        fields = random_fields(rng)
        raw = build(*fields)
        assert encode("FIX.4.4", render(fields)) == raw
        oracle = simplefix.FixParser()
        oracle.append_buffer(raw)
        theirs, ours = oracle.get_message(), parse(raw)
        assert ours.fields == [(int(tag), value.decode()) for tag, value in theirs.pairs]
        assert ours.values == {tag: theirs.get(tag).decode() for tag, _ in ours.fields}
        assert ours.type == fields[0][1]


@pytest.mark.parametrize("byte", [b"\x7f", b"\xff"])
def test_the_checksum_is_the_byte_sum_at_every_length(byte):
    for length in range(1100):
        assert checksum(byte * length) == byte[0] * length % 256


def test_bad_utf8_gives_text_that_can_be_stored():
    parsed = parse(build((35, "8"), (58, b"caf\xe9 \xed\xa0\x80"), (55, b"\xe6"), (11, "A")))
    assert json.dumps(parsed.values, ensure_ascii=False).encode()
    assert parsed.get(58).startswith("caf\ufffd")
    assert parsed.get(11) == "A"


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (b"", "BeginString"),
        (framed("34=1|35=0|"), "third field"),
        (framed(""), "third field"),
        (framed("35=0|34=1"), "BodyLength"),
        (framed("35=0|") + b"x", "BodyLength"),
        (framed("35=0|554=hunter2|").replace(b"hunter2", b"hunter3"), "CheckSum .10. is wrong"),
        (b"8=FIX.4.4\x019=" + b"9" * 5000 + b"\x0135=0\x0110=000\x01", "BodyLength"),
    ],
    ids=range(7),
)
def test_a_bad_frame_is_garbled(raw, reason):
    with pytest.raises(Garbled, match=reason) as error:
        parse(raw)
    assert "hunter" not in error.value.reason


@pytest.mark.parametrize("piece", ["world", "", "+5=x", "1_0=x", "٣=x", "9" * 5000 + "=x"], ids=len)
def test_a_piece_without_a_tag_number_spoils_no_other_field(piece):
    parsed = message(f"35=8|58=hello|{piece}|32=40|")
    assert parsed.fields[3:6] == [(58, "hello"), (tags.INVALID, piece), (32, "40")]


@pytest.mark.parametrize("length", ["2", "11", "999", "-1", "x", "9" * 5000], ids=len)
def test_raw_data_with_a_wrong_length_ends_at_the_next_separator(length):
    parsed = message(f"35=8|354={length}|355=abc|32=4|")
    assert (parsed.get(355), parsed.get(32)) == ("abc", "4")


def test_raw_data_cannot_swallow_the_checksum():
    assert message("35=8|354=10|355=abc|").fields[-1][0] == tags.CHECK_SUM


def test_a_venues_own_data_field_honours_its_length():
    assert parse(framed("35=8|9001=6|9002=a|55=b|"), {9001: 9002}).get(9002) == "a\x0155=b"


@pytest.mark.parametrize("fields", [[(58, "a\x0138=9")], [(354, "1"), (355, "a\x0138=9")]])
def test_a_value_cannot_smuggle_in_a_field(fields):
    with pytest.raises(ValueError, match="separator"):
        render(fields)


def test_whole_numbers_are_plain_digits_within_63_bits():
    assert whole_number("007") == 7
    assert whole_number("9" * 18) < 2**63
    for text in [None, "", "-1", "+1", "1.0", " 1", "²", "٣", "1" + "0" * 18, "9" * 100_000]:
        assert whole_number(text) is None
