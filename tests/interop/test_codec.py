"""Our codec beside QuickFIX's, on generated messages. `tests/wire` sets it beside simplefix."""

import random

import pytest
import quickfix

from fixsafe.wire.message import Garbled, encode, parse, render
from tests.interop.acceptor import DICTIONARIES
from tests.wire.samples import build, random_fields


@pytest.fixture(scope="module")
def dictionary():
    """QuickFIX needs one to know which fields hold raw data."""
    return quickfix.DataDictionary(str(DICTIONARIES / "FIX44.xml"))


def generated(seed):
    """Without repeated tags, which QuickFIX keeps only inside groups."""
    chance = random.Random(seed)
    return [list(dict(random_fields(chance)).items()) for _ in range(200)]


@pytest.mark.parametrize("seed", range(3))
def test_quickfix_reads_what_we_write(dictionary, seed):
    for fields in generated(seed):
        raw = encode("FIX.4.4", render(fields))
        theirs = quickfix.Message(raw.decode(), dictionary, True)
        assert theirs.getHeader().getField(35) == fields[0][1]
        assert [(tag, theirs.getField(tag)) for tag, _ in fields[1:]] == fields[1:]


@pytest.mark.parametrize("seed", range(3))
def test_all_three_write_the_same_bytes_and_we_read_them(seed):
    for msg_type, *body in generated(seed):
        theirs = quickfix.Message()
        theirs.getHeader().setField(8, "FIX.4.4")
        theirs.getHeader().setField(*msg_type)
        for field in body:
            theirs.setField(*field)
        raw, fields = theirs.toString().encode(), [msg_type, *sorted(body)]
        assert raw == encode("FIX.4.4", render(fields)) == build(*fields)
        assert parse(raw).fields[2:-1] == fields


def test_both_refuse_a_changed_byte(dictionary):
    for fields in generated(0):
        raw = encode("FIX.4.4", render([*fields, (1, "A")])).replace(b"\x011=A", b"\x011=B")
        with pytest.raises(Garbled):
            parse(raw)
        with pytest.raises(quickfix.InvalidMessage):
            quickfix.Message(raw.decode(), dictionary, True)
