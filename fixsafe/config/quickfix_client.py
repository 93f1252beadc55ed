"""The `[clients.NAME]` table for a QuickFIX application, and the lines to change in its file."""

import re
from dataclasses import dataclass
from itertools import count

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.config.quickfix_file import Section
from fixsafe.config.quickfix_schedule import convert_period

HOST, FIRST_PORT = "127.0.0.1", 9880

_PORT_KEYS = re.compile(r"Socket(Connect|Accept)Port\d*", re.I)
_REMOVED = {
    r"SocketConnect(Host|Port)\d+": "it would lead to the venue, past fixsafe",
    "SocketUseSSL|SSLEnable|SSLCertificate|Socket(Certificate|PrivateKey)File": (
        "fixsafe's port is on loopback, and has no TLS"
    ),
    "Proxy(Type|Host|Port)|Socket(ConnectSource|Local)Host": "fixsafe's port is on loopback",
    r"LogonTag\d*": "fixsafe sends it now, and would journal a secret in this one",
}


@dataclass
class ConvertedClient:
    name: str
    table: dict[str, object]
    needs_numbers: bool
    edits: list[tuple[int, str]]  # a line of the settings file, and what to do there
    notes: list[str]


def unused_port(sections: list[Section]) -> int:
    """A tunnel to the venue, or an acceptor of the application's, may be on this machine too."""
    settings = (one for section in sections for one in section.lines)
    used = {one.expanded().lstrip("0") for one in settings if _PORT_KEYS.fullmatch(one.key)}
    return next(port for port in count(FIRST_PORT) if str(port) not in used)


def convert_client(
    section: Section, session: str, of_session: dict[str, object], version: str, port: int
) -> ConvertedClient:
    """`of_session` is the table that the same section has become."""
    name = f"{session}-app"  # no session's name has a hyphen
    changed = {"SocketConnectHost": HOST, "SocketConnectPort": str(port)}
    if not (sender := of_session.get("sender_comp_id")):  # an API key, which is never copied
        sender = changed["SenderCompID"] = name.upper()
    # fixsafe follows a 141=Y, so only a reset that the engine makes without one needs a setting.
    always_resets = section.flag("ResetOnLogon")
    period = {} if always_resets else convert_period(section)
    period.pop("hours", None)
    table = {
        "listen": f"{HOST}:{port}",
        "version": version,
        "sender_comp_id": of_session["target_comp_id"],
        "target_comp_id": sender,
        "session": session,
        "allow": [HOST],
        "encoding": of_session.get("encoding"),
        "schedule": period or None,
    }
    # Under another SenderCompID, the engine begins a new store.
    needs_numbers = not (always_resets or "SenderCompID" in changed)
    given = {key: value for key, value in table.items() if value is not None}
    notes = [f"It logs on at {HOST}:{port}, as any program on this machine now can."]
    if (of_session["host"], of_session["port"]) == (HOST, FIRST_PORT):
        notes.append(
            f"If {FIRST_PORT} is fixsafe's port already, convert the file as it was before."
        )
    if "SenderCompID" in changed:
        notes.append("Its SenderCompID changes too, as that is the API key.")
    if period:
        notes.append(
            f"Its schedule.reset is {period['reset']} {period['zone']}, when the engine starts "
            "from 1 with no 141=Y. Correct it if a note above says that yours does otherwise."
        )
    if of_session["tls"]:
        notes.append("If your program turns TLS on, as in QuickFIX C++, turn it off.")
    dictionary = load_dictionary(str(of_session.get("dictionary", version)))
    if dictionary.layout("8") != load_dictionary(version).layout("8"):
        notes.append(
            "Its dictionary has an ExecutionReport of its own, and fixsafe's is the standard's. "
            "Test that it takes those, and list the venue's own tags in report_tags."
        )
    return ConvertedClient(name, given, needs_numbers, _edits(section, changed), notes)


def _edits(section: Section, changed: dict[str, str]) -> list[tuple[int, str]]:
    """A default is overridden where it can be, as other sessions may still need it."""
    edits = []
    for key, value in changed.items():
        if section.required(key) == value:
            continue
        own = [one.line for one in section.own if one.key.lower() == key.lower()]
        edits += [(line, f"change it to {key}={value}") for line in own]
        if not own:
            edits.append((section.line, f"below it, add {key}={value}"))
    for one in section.lines:
        for keys, why in _REMOVED.items():
            if re.fullmatch(keys, one.key, re.I) and one.value.upper() not in ("", "N"):
                is_default = one in section.defaults
                rest = (
                    "; first copy it into any [SESSION] that stays as it is" if is_default else ""
                )
                edits.append((one.line, f"remove {one.key} ({why}){rest}"))
    return edits
