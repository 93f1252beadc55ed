import random
import tracemalloc
from itertools import pairwise

import pytest

from fixsafe.wire.framing import MESSAGE_BYTES_MAX, SKIPPED_BYTES_MAX, Framer
from fixsafe.wire.message import Garbled, Message, frame, split
from tests.wire.samples import build, framed, random_fields

GOOD = framed("35=0|34=7|")
CUT = "only its beginning is kept"
REPORT = build((35, "8"), (34, 99), (17, "E1"))
WRAPPER = build((35, "n"), (34, 2), (212, len(REPORT)), (213, REPORT))


def read(*chunks, **limit):
    framer = Framer(**limit)
    items = [item for chunk in chunks for item in framer.feed(chunk)]
    return [describe(item) if isinstance(item, Message) else Garbled for item in items]


def describe(message):
    return (CUT, message.type, message.get(34)) if message.is_cut else message.raw


def cut(data, rng):
    points = sorted(rng.sample(range(len(data)), len(data) // rng.choice([2, 20, 200])))
    return [data[start:end] for start, end in zip([0, *points], [*points, None], strict=True)]


def test_case_19_a_message_inside_a_message_split_at_every_byte():
    for point in range(len(WRAPPER) + 1):
        framer = Framer()
        [found] = framer.feed(WRAPPER[:point]) + framer.feed(WRAPPER[point:])
        assert (found.type, found.get(34), found.get(17)) == ("n", "2", None)
        assert found.get(213).encode() == REPORT


def test_case_19_the_inner_message_of_a_garbled_one_is_not_read():
    assert read(WRAPPER.replace(b"34=2", b"34=3") + GOOD) == [Garbled, GOOD]


@pytest.mark.parametrize("seed", range(20))
def test_any_split_and_any_junk_between_messages_loses_none(seed):
    rng = random.Random(seed)
    messages = [build(*random_fields(rng)) for _ in range(30)]
    assert read(*cut(b"".join(messages), rng)) == messages
    junk = [b"\r\n", b"8=FIX", b"8=FIX.4.4\x019=", b"10=123\x01", rng.randbytes(200)]
    stream = b"".join(rng.choice(junk) + raw for raw in messages)
    expected = [item for raw in messages for item in (Garbled, raw)]
    assert read(stream) == read(*cut(stream, rng)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_damage_never_invents_a_message(seed):
    rng = random.Random(seed)
    messages = [framed(f"35=8|34={seq}|17=E{seq}|") for seq in range(200)]
    stream = bytearray(b"".join(messages))
    for index in rng.sample(range(0, len(stream), 97), 10):
        stream[index] ^= rng.randint(1, 255)
    found = read(*cut(bytes(stream), rng))
    assert Garbled in found
    assert 150 < len(set(found) - {Garbled}) < 200
    assert set(found) - {Garbled} <= set(messages)


@pytest.mark.parametrize(
    "bad",
    [
        GOOD.replace(b"9=10", b"9=5"),
        GOOD[:-4] + b"7\x01",
        GOOD[:-4] + b"999\x01",
        framed("34=7|35=0|"),
        GOOD.replace(b"9=10", b"9=-1"),
        GOOD.replace(b"9=10", b"9=%d" % SKIPPED_BYTES_MAX),
        GOOD.replace(b"9=10", b"9=" + b"9" * 5000),
    ],
    ids=range(7),
)
def test_reading_goes_on_after_a_garbled_message(bad):
    assert read(bad + GOOD) == [Garbled, GOOD]


def test_the_size_limit_is_exact():
    def sized(size):
        return framed("35=B|58=" + "x" * (size - 36) + "|")

    largest = sized(MESSAGE_BYTES_MAX)
    assert len(largest) == MESSAGE_BYTES_MAX
    assert read(*(largest[at : at + 7] for at in range(0, len(largest), 7))) == [largest]
    assert read(sized(MESSAGE_BYTES_MAX + 1), GOOD) == [(CUT, "B", None), GOOD]


def oversized(trailer=None):
    """Its text quotes whole messages, which must not pass for real ones."""
    text = GOOD * (MESSAGE_BYTES_MAX // len(GOOD))
    data = build((35, "8"), (34, 6), (11, "X"), (354, len(text)), (355, text), (17, "E1"))
    return data[:-7] + trailer(data[-7:]) if trailer else data


def near_the_edges(size):
    """Where the framer changes its way: the header, the kept beginning, the limit and the end."""
    edges = (0, 2048, MESSAGE_BYTES_MAX, size)
    return sorted({max(edge + by, 0) for edge in edges for by in range(-12, 60)})


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_message_over_the_limit_split_near_every_edge(is_whole):
    big = oversized(None if is_whole else lambda trailer: trailer[:5] + b"x\x01")
    expected = [GOOD, (CUT, "8", "6") if is_whole else Garbled, GOOD, GOOD]
    for point in near_the_edges(len(big)):
        rest = big + GOOD + GOOD
        assert read(GOOD + rest[:point], rest[point:]) == expected, point


@pytest.mark.parametrize("seed", range(5))
def test_messages_over_the_limit_in_any_pieces(seed):
    rng, stream = random.Random(seed), oversized() * 2 + GOOD
    points = [0, *sorted(rng.sample(range(len(stream)), 10 ** rng.randint(1, 4))), len(stream)]
    pieces = [stream[start:end] for start, end in pairwise(points)]
    assert read(*pieces) == [(CUT, "8", "6"), (CUT, "8", "6"), GOOD]


def test_every_split_of_a_message_over_a_smaller_limit():
    text, expected = GOOD * 90, [(CUT, "8", "6"), GOOD]
    stream = build((35, "8"), (34, 6), (354, len(text)), (355, text)) + GOOD
    for point in range(len(stream) + 1):
        assert read(stream[:point], stream[point:], bytes_max=2500) == expected, point
    assert read(*(bytes([byte]) for byte in stream), bytes_max=2500) == expected


@pytest.mark.parametrize(
    "unit", [b"x", b"8=FIX", b"8=FIX.4.4\x019=1000000\x01", b"8=FIX.4.4\x019=9000000\x01"]
)
def test_endless_junk_takes_bounded_memory(unit):
    framer, chunk = Framer(), unit * (65_536 // len(unit))
    tracemalloc.start()
    reports = sum(len(framer.feed(chunk)) for _ in range(300))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0 < reports < 30
    assert peak < 8 * MESSAGE_BYTES_MAX


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_message_reads_the_same_by_its_template(monkeypatch, encoding):
    monkeypatch.setattr("fixsafe.wire.templates.LEARN_EVERY", 1)
    chance, framer = random.Random(1), Framer(encoding=encoding)
    texts = [b"", b"a=b", b"10=000", b"\xc3\xa9", b"\xc3", b"line\nbreak", b"plain"]
    layouts = [(58, 55), (55, 58), (448, 448), (354, 355), (58, 55, 1)]
    for _ in range(500):
        fields = [b"%d=%b\x01" % (tag, chance.choice(texts)) for tag in chance.choice(layouts)]
        raw = frame(b"FIX.4.4", b"35=8\x01" + b"".join(fields))
        (found,), wanted = framer.feed(raw), split(raw, encoding=encoding)
        assert (found.type, found.values, found.fields) == ("8", wanted.values, wanted.fields)
    assert len(framer._templates.all) == 3


def test_a_long_read_comes_whole_in_slices():
    messages = [build((35, "8"), (34, seq), (58, "x" * (seq * 37 % 9000))) for seq in range(300)]
    assert [one.raw for one in Framer().each_message(b"".join(messages))] == messages
