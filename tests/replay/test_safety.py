"""No secret in any output, and no text that steers a terminal."""

import tempfile

import pytest

from fixsafe.replay.secrets import SENSITIVE_TAGS
from fixsafe.wire.message import parse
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


def test_secrets_of_any_message_and_a_logons_private_tags(tmp_path):
    log = Log(logon=False)
    log.we("A|98=0|553=Hunter|20001=hunter-token|1=hunter-account|108=30")
    log.new(extra="554=hunter-order")
    for nonce in range(300):
        log.we(f"A|98=0|96=signature{nonce}")
    log.they("3|45=1|58=HUNTER may not use hunter-token, see /home/hunter2/keys|20002=hunter-order")
    log.report("X", "V1", r"150=8|39=8|58=hunter-order is wrong, see C:\Users\hunter2\key")
    for text in outputs(log.lines(), tmp_path):
        assert "*** is wrong" in text and "hunter" not in text.lower()


def coinbase_log(key):
    log = Log(logon=False, headers=("50=Trader7", "57=Trader7"))
    log.we(f"A|98=0|553={key}|554=passphrase|20001=Trader7")
    log.new()
    log.fill()
    log.new(seq=9)
    log.fill(order_id="V2")
    fields = [parse(raw).fields[2:-1] for _, raw in log.entries]
    bodies = [
        "|".join(f"{tag}={key if text == 'US' else text}" for tag, text in one) for one in fields
    ]
    return [message(body) + b"\n" for body in bodies]


def test_a_comp_id_that_is_a_credential_is_masked(tmp_path):
    one, other = coinbase_log("hunter/key+one"), coinbase_log("hunter-key-two")
    for text in outputs(b"".join(one + other), tmp_path):
        assert "hunter" not in text and "Trader7" not in text and "THEM" in text
    result = replay(stdin=b"".join(one + other))
    assert kinds(result).count("duplicate_order") == 2
    assert len({session["name"] for session in result["sessions"]}) == 2
    for finding in result["findings"]:
        for step in finding["evidence"]:
            get = parse(step["raw"].replace("|", "\x01").encode()).get
            assert (get(49), get(56)) == (step["sender"], step["target"])
            assert {get(49), get(56)} == set(finding["session"].split("->"))

    # As QuickFIX names its logs, and with a Logon that comes only after the orders.
    file, page = tmp_path / "FIX.4.4-hunter-key-two-THEM.messages.log", tmp_path / "page.html"
    file.write_bytes(b"".join(other[1:] + other[:1]))
    assert fixsafe("replay", file, "--session", "hunter-key-two", "--html", page).exit_code == 0
    assert "placed twice" in page.read_text() and "hunter" not in page.read_text()


def test_a_user_name_is_not_looked_for_inside_words():
    log = Log(logon=False)
    log.we("A|98=0|553=fund")
    log.new()
    log.report("X", "V1", "150=8|39=8|58=Insufficient funds for fund")
    (order,) = replay("--order", "X", stdin=log.lines())["orders"]
    assert order["reason"] == "Insufficient funds for ***"
    assert parse(order["timeline"][-1]["raw"].replace("|", "\x01").encode()).type == "8"


def test_the_page_names_no_folder(tmp_path):
    for folder, data in (("alice", SAMPLE.read_bytes()), ("bob", b"\x1f\x8b\x08junk" * 9)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "fix.log").write_bytes(data)
    assert fixsafe("replay", tmp_path, "--html", tmp_path / "a.html").exit_code == 0
    text = (tmp_path / "a.html").read_text()
    assert "fix.log (2)" in text and "unreadable_file" in text
    assert not any(word in text for word in ("alice", "bob", tmp_path.name))


@pytest.mark.parametrize("tag", [1, 109, 448, 523, 524])
def test_a_user_name_is_masked_where_it_names_a_party(tag, tmp_path):
    log = Log(logon=False)
    log.we("A|98=0|553=hunter")
    log.new(extra=f"{tag}=HUNTER|76=DESK7")
    log.ack(extra=f"{tag}=hunter@desk")
    for text in outputs(log.lines(), tmp_path):
        assert "hunter" not in text.lower() and "DESK7" in text
