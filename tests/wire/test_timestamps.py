import pytest

from fixsafe.wire.timestamps import format_utc, parse_utc


def test_every_millisecond_survives_a_round_trip():
    for count in range(1000):
        text = f"20231114-22:13:20.{count:03d}"
        assert format_utc(parse_utc(text)) == text


def test_formatting_never_rounds_up_into_the_next_day():
    assert format_utc(86_399.9996) == "19700101-23:59:59.999"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("20231114-22:13:20", 1_700_000_000),
        ("20231114-22:13:20.500000000", 1_700_000_000.5),
        ("20161231-23:59:60", 1_483_228_800),
        ("", None),
        ("20231114", None),
        ("20230229-00:00:00", None),
        ("00000000-00:00:00", None),
        ("20231114-24:00:00", None),
        ("20231114-22:13:20.", None),
        ("20231114-22:13:20Z", None),
    ],
)
def test_parsing(text, seconds):
    assert parse_utc(text) == seconds
