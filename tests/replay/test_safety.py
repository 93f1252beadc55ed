"""No secret in any output, and no text that steers a terminal."""

import tempfile

import pytest

from fixsafe.replay.secrets import SENSITIVE_TAGS
from tests.replay.logs import SAMPLE, Log, fixsafe, kinds, message, replay, states
from tests.replay.test_input import SEPARATORS


@pytest.fixture
def spool(tmp_path, monkeypatch):
    """Gives the temporary file a name, so that it can be read afterwards."""
    path = tmp_path / "spool"
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda buffering: path.open("w+b", buffering))
    return path


def outputs(data, folder):
    page = folder / "page.html"
    runs = [
        ("replay", "--all", "--html", page),
        ("replay", "--json"),
        ("replay", "--order", "X"),
        ("decode",),
        ("decode", "--json"),
    ]
    results = [fixsafe(*arguments, stdin=data) for arguments in runs]
    assert [result.exit_code for result in results] == [0] * len(runs)
    return "".join(result.output for result in results), page.read_text()


@pytest.mark.parametrize("separator", SEPARATORS)
def test_secrets_are_masked(separator, tmp_path, spool):
    log = Log(logon=False)
    log.we("A|98=0|554=hunter2")
    log.new(extra="554=hunter2")
    log.report("X", "V1", "150=8|39=8|58=wrong password hunter2")
    logon = "35=A|49=US|56=THEM|34=1|553=hunterU|554=hunter2|925=hunterN|98=0"
    inner = message(logon).decode()
    secrets = [
        message(logon),
        message(logon).replace(b"98=0", b"98=1"),
        message(logon).replace(b"98=0", b"98=10"),
        message(logon)[:-17],
        message("35=A|95=17|96=hunter|58=hunter3|98=0"),
        message("35=A|95=17|96=hunter|58=hunter3|98=0")[:-13],
        message("35=A|554=a#hunter#7=hunter|98=0").replace(b"#", separator),
        message(f"35=3|49=THEM|56=US|34=9|212={len(inner)}|213={inner}"),
        message("35=3|49=THEM|56=US|34=10|373=5|58=bad: 35=A~554=hunter4~").replace(
            b"~", separator
        ),
        message("35=j|49=THEM|56=US|34=11|58=bad: 35=A,554=hunter5"),
    ]
    data = (log.lines() + b"\n".join(secrets)).replace(b"\x01", separator)
    for text in (*outputs(data, tmp_path), spool.read_text("latin-1")):
        assert "***" in text and "hunter" not in text


@pytest.mark.parametrize("tag", sorted(SENSITIVE_TAGS))
def test_no_secret_of_an_order_reaches_the_temporary_file(tag, spool):
    replay(stdin=message(f"35=D|49=US|56=THEM|34=1|11=X|{tag}=see 554=hunter"))
    assert b"11=X" in spool.read_bytes() and b"hunter" not in spool.read_bytes()


def test_masking_a_damaged_report_keeps_what_it_says():
    log = Log()
    log.new()
    log.they("8|11=X|553=user|37=V1|17=E1|150=F|39=2|32=100|31=10|14=100")
    result = replay(stdin=log.lines().replace(b"user", b"xxxxx"))
    assert (states(result), kinds(result)) == ({"X": ("filled", "100")}, ["bad_checksum"])


def test_text_cannot_move_the_cursor(tmp_path):
    evil = "\x1b[2J\x9b1A\r\u202e\x7f"
    log = Log()
    log.new(extra=f"55={evil}")
    log.report("X", evil, f"150=8|39=8|58={evil}")
    log.they(f"3|45={evil}|58={evil}")
    log.they(f"{evil}|49={evil}")
    log.new(evil)
    log.wait(30)
    text, _ = outputs(log.lines(), tmp_path)
    assert "\\x1b[2J" in text and text.replace("\n", "").isprintable()


def test_the_page_never_replaces_a_log(tmp_path):
    victim = Log().write(tmp_path / "a.log")
    assert fixsafe("replay", "--html", victim, SAMPLE).exit_code == 2
    assert victim.read_bytes() == Log().lines()
