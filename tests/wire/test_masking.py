import pytest

from fixsafe.wire.masking import mask
from fixsafe.wire.message import parse
from tests.wire.samples import build, framed


@pytest.mark.parametrize("tag", [553, 554, 925, 96, 89, 91, 1402, 1404, "0554"])
def test_a_secret_is_replaced_and_the_frame_still_fits(tag):
    assert mask(framed(f"35=A|{tag}=hunter2|108=30|")) == framed(f"35=A|{int(tag)}=***|108=30|")


@pytest.mark.parametrize(("length", "data"), [(95, 96), (93, 89), (90, 91), (1401, 1402)])
def test_secret_raw_data_is_replaced_whole(length, data):
    raw = framed(f"35=A|{length}=11|{data}=ab|58=cd|ef|108=30|")
    assert mask(raw) == framed(f"35=A|{length}=3|{data}=***|108=30|")


def test_extra_tags_are_secret_too():
    assert mask(framed("35=A|5025=hunter2|"), [5025]) == framed("35=A|5025=***|")


def test_a_password_that_holds_a_separator_leaves_nothing_behind():
    assert mask(framed("35=A|554=hun|ter2|108=30|")) == framed("35=A|554=***|108=30|")


def test_a_quoted_logon_is_masked():
    logon = framed("35=A|554=hunter2|")
    assert parse(mask(build((35, "n"), (212, len(logon)), (213, logon)))).get(213) == "***"


def test_a_cut_off_message_is_masked():
    assert b"hunt" not in mask(framed("35=A|554=hunter2|")[:-10])


def test_other_bytes_are_kept():
    assert b"58=\xff\x01" in mask(build((35, "A"), (58, b"\xff"), (554, "x")))
    raw = framed("35=D|1554=a|58=554=b|")
    assert mask(raw) is raw
