"""The ways in which pastes and log shippers bend a message."""

import html
import json
import quopri
import re
import textwrap
from urllib.parse import quote

import pytest

from fixsafe.replay.scanning import scan
from tests.replay.logs import Log, fixsafe, kinds, message, replay, states

ORDER = message(
    '35=D|49=US|56=THEM|34=2|52=20300305-12:00:00|11=A/1|55=S&P 500|58=say "x=1" é|54=1|38=100'
)
TEXT = ORDER.decode()
PIPED = TEXT.replace("\x01", "|")


def wrapped(text, width, joint):
    return joint.join(text[at : at + width] for at in range(0, len(text), width))


BENT = {
    "one blank after a separator": PIPED.replace("|11=", "| 11="),
    "one blank before a separator": PIPED.replace("|55=", " |55="),
    "a blank after the first separator only": PIPED.replace("|", "| ", 1),
    "blanks before the checksum": PIPED.replace("|10=", "|  10="),
    "no-break spaces": PIPED.replace("|", "|\xa0"),
    "a zero-width space": PIPED.replace("|11=", "|\u200b11="),
    "tabs": PIPED.replace("|", "\t"),
    "blanks alone": PIPED.replace("|", " "),
    "two kinds of separator": PIPED.replace("|11=", "\x0111="),
    "a line for each field": PIPED.replace("|", "\n"),
    "an indented line for each field": PIPED.replace("|", "|\r\n    "),
    "blanks around equals signs": re.sub(r"(\b\d+)=", r"\1 = ", PIPED).replace("|", "\n"),
    "wrapped at a blank": "\n".join(textwrap.wrap(PIPED, 75, break_on_hyphens=False)),
    "quoted in a mail": "> " + wrapped(PIPED, 40, "\n> "),
    "split by syslog": wrapped(PIPED, 64, "\nMar  5 12:00:00 host app[7]: "),
    "coloured by grep": PIPED.replace("A/1", "\x1b[01;31m\x1b[KA/1\x1b[m\x1b[K"),
    "JSON": json.dumps({"log": TEXT}).replace("/", "\\/"),
    "JSON that is safe for HTML": json.dumps(TEXT).replace("=", "\\u003d"),
    "CSV": '1,"' + PIPED.replace('"', '""') + '"',
    "XML": html.escape(TEXT).replace("\x01", "&#x1;"),
    "URL": quote(TEXT),
    "quoted-printable": quopri.encodestring(ORDER).decode(),
    **{name: TEXT.replace("\x01", name) for name in ("<0x01>", "[01]", "\\1", "_x0001_", "#001")},
}


@pytest.mark.parametrize("name", BENT)
def test_a_bent_message_is_read_as_it_was_sent(name):
    data = BENT[name].encode() + b"\n"
    for cut in range(0, len(data), 7):
        assert list(scan([data[:cut], data[cut:]])) == [(1, ORDER, None)], cut


@pytest.fixture
def filled():
    log = Log()
    log.new()
    log.fill()
    log.wait(30)
    return log.lines().replace(b"\x01", b"|")


def test_blanks_in_a_log_that_was_also_edited(filled):
    result = replay(stdin=filled.replace(b"THEM", b"VENUE").replace(b"|11=X|3", b"| 11=X |3"))
    assert (states(result), kinds(result)) == ({"X": ("filled", "100")}, ["bad_checksum"])


@pytest.mark.parametrize(
    ("bend", "cause"),
    [
        (lambda line: line.replace(b"|", b""), "separators between its fields are gone"),
        (lambda line: line[line.index(b"35=") :], "BeginString (8) or BodyLength (9) is missing"),
        (lambda line: line[-30:], "BeginString (8) or BodyLength (9) is missing"),
        (lambda line: line.replace(b"11=Y", b"11=Y\nWARN slow disk\n"), "cut off"),
    ],
)
def test_what_is_beyond_repair_is_named_and_never_shown(bend, cause, filled):
    line = bend(message("35=D|49=US|56=THEM|34=4|11=Y|554=hunter2|54=1").replace(b"\x01", b"|"))
    result = replay(stdin=filled + line)
    assert (result["verdict"]["level"], list(states(result))) == ("error", ["X"])
    assert any(cause in one["message"] and one["line"] == 7 for one in result["findings"])
    for command in ("replay", "decode"):
        alone = fixsafe(command, stdin=line).output
        assert cause in alone and "hunter2" not in alone
