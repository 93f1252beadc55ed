import json
import subprocess
import sys

from tests.replay.logs import fixsafe, message

PARTIES = message("35=D|11=X|453=2|448=P1|452=3|802=1|523=S|448=P2|54=1|20001=7")
DICTIONARY = """<fix major="4" minor="4"><header/><trailer/><messages/><fields>
<field number="20001" name="Urgency" type="INT"><value enum="7" description="HIGH"/></field>
<field number="20002" name="ApiSecret" type="STRING"/></fields></fix>"""


def test_names_values_and_groups():
    lines = fixsafe("decode", PARTIES.decode().replace("\x01", "|")).stdout.splitlines()
    assert lines[0] == "NewOrderSingle  buy, ClOrdID X"
    assert lines[5:13] == [
        "   453  NoPartyIDs       2",
        "   448  - PartyID        P1",
        "   452    PartyRole      3  CLIENT_ID",
        "   802    NoPartySubIDs  1",
        "   523    - PartySubID   S",
        "   448  - PartyID        P2",
        "    54  Side             1  BUY",
        " 20001  ?                7",
    ]


def test_a_users_dictionary_names_fields_and_secrets(tmp_path):
    (tmp_path / "own.xml").write_text(DICTIONARY)
    raw = message("35=D|20001=7|20002=hunter2")
    text = fixsafe("decode", "--dictionary", tmp_path / "own.xml", stdin=raw).stdout
    assert "Urgency" in text and "HIGH" in text and "hunter2" not in text


def test_what_is_no_message_is_refused_without_repeating_it():
    result = fixsafe("decode", "554=hunter2")
    assert result.exit_code == 2 and "no FIX message" in result.stderr
    assert "hunter2" not in result.output


def test_follow_goes_on_through_a_rotation(tmp_path):
    path = tmp_path / "a.log"
    path.write_bytes(message("35=0") + PARTIES[:30])
    command = [sys.executable, "-m", "fixsafe", "decode", "--json", "--follow", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["name"] == "Heartbeat"
            with path.open("ab") as file:
                file.write(PARTIES[30:])
            path.rename(tmp_path / "a.log.1")
            path.write_bytes(message("35=5"))
            later = [json.loads(process.stdout.readline()) for _ in range(2)]
            assert [(one["type"], one["flaw"]) for one in later] == [("D", None), ("5", None)]
        finally:
            process.kill()
