"""Turns QuickFIX settings into a configuration, and accounts for every key that it leaves out."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.config.quickfix_file import Section, read_sections
from fixsafe.config.quickfix_schedule import convert_schedule
from fixsafe.errors import ConfigError

_PROFILES = {"FIX.4.2": "fix42", "FIX.4.4": "fix44"}
_NUMBERS = {
    "HeartBtInt": ("heartbeat", 3600),
    "ReconnectInterval": ("reconnect", 86_400),
    "LogonTimeout": ("logon_timeout", 86_400),
    "MaxLatency": ("clock_margin", 86_400),
}
_HEADER_TAGS = {
    "SenderSubID": 50,
    "SenderLocationID": 142,
    "TargetSubID": 57,
    "TargetLocationID": 143,
    "OnBehalfOfCompID": 115,
    "DeliverToCompID": 128,
}
_TLS_FILES = {
    "ca_file": ("CertificationAuthoritiesFile", "SocketCAFile"),
    "cert_file": ("ClientCertificateFile", "SocketCertificateFile"),
    "key_file": ("ClientCertificateKeyFile", "SocketPrivateKeyFile"),
}
_ABOUT_TLS = ".*(ssl|tls|certific|keystore|truststore|cafile|privatekey|ciphersuites).*"
# Why a key is left out; the first pattern that fits says.
_REASONS = {
    "(Logon|Logout)(Time|Day)|Weekdays": "it does not fit the other times; see the schedule table",
    r"SocketConnect(Host|Port)\d+": "backup hosts are numbered from 1, with no gap",
    "HostSelectionPolicy.*": "each round of attempts starts at the first host",
    "ResetOnLogout": "if the venue starts from 1 after a logout, set reset_on_logon = true",
    r"LogonTag\d*|RawData.*|NewPassword": 'put it in logon_tags, and a secret as "env:NAME"',
    "(App)?DataDictionary": "the file is missing or unusable, so the built-in dictionary is used",
    "UseDataDictionary|TransportDataDictionary|Validate.*|AllowUnknownMsgFields": (
        "a report that can be understood is never refused, unless you set strict = true"
    ),
    "(File|Screen|MySQL|PostgreSQL|Odbc|SQL)(Store|Log).*|Jdbc.*|PersistMessages|RefreshOnLogon": (
        "fixsafe keeps its own journal, in data_dir"
    ),
    _ABOUT_TLS: (
        "with TLS, the venue is always verified, and certificates are unencrypted PEM files: "
        "ca_file, cert_file and key_file"
    ),
    ".*": "fixsafe has no such setting",
}


@dataclass
class Converted:
    name: str
    table: dict[str, object] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)  # keys, by the reason
    variables: dict[str, str] = field(default_factory=dict)  # to set; each with the key it replaces
    numbers_file: Path | None = None
    numbers: tuple[int, int] | None = None  # next out, next in


@dataclass
class Conversion:
    sessions: list[Converted] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def toml(self) -> str:
        lines = ["# Converted from QuickFIX settings. After a change, run `fixsafe check`.", ""]
        lines.append('data_dir = "data"')
        for session in self.sessions:
            lines += ["", f"[sessions.{session.name}]"]
            lines += (f"{key} = {_toml(value)}" for key, value in session.table.items())
        return "\n".join(lines) + "\n"


def convert_settings(path: Path) -> Conversion:
    conversion = Conversion()
    names: set[str] = set()
    try:
        for section in read_sections(path):
            if (section.text("ConnectionType") or "").lower() == "acceptor":
                why = "it is an acceptor, and fixsafe only initiates"
            elif profile := _profile(section):
                name = _name(section, names)
                conversion.sessions.append(_convert(section, name, profile, path.parent))
                continue
            else:
                why = "its version is not FIX 4.2, 4.4 or 5.0 SP2"
            conversion.skipped.append(f"the session at line {section.line}: {why}")
        if not conversion.sessions:
            raise ConfigError(f"nothing can be converted ({'; '.join(conversion.skipped)})")
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return conversion


def _profile(section: Section) -> str | None:
    begin_string = section.required("BeginString").upper()
    if begin_string != "FIXT.1.1":
        return _PROFILES.get(begin_string)
    is_sp2 = section.required("DefaultApplVerID").upper() in ("9", "FIX.5.0SP2")
    return "fix50sp2" if is_sp2 else None


def _name(section: Section, taken: set[str]) -> str:
    """Also distinct as part of a variable's name."""
    given = section.text("SessionQualifier") or section.required("TargetCompID")
    base = re.sub("[^a-z0-9]+", "_", given.lower()).strip("_")[:50] or "venue"
    name = f"{base}_{len(taken) + 1}" if base in taken else base
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _convert(section: Section, name: str, profile: str, folder: Path) -> Converted:
    session = Converted(name)
    section.required("SocketConnectPort")
    resets = [section.flag(key) for key in ("ResetOnLogon", "ResetOnDisconnect")]
    header = {tag: text for key, tag in _HEADER_TAGS.items() if (text := section.text(key))}
    table = {
        "profile": profile,
        "host": section.required("SocketConnectHost"),
        "port": section.number("SocketConnectPort", 65_535),
        **_tls(section, folder),
        "sender_comp_id": section.required("SenderCompID"),
        "target_comp_id": section.required("TargetCompID"),
        **{ours: section.number(key, highest) for key, (ours, highest) in _NUMBERS.items()},
        "reset_on_logon": any(resets) or None,
        "next_expected": section.flag("SendNextExpectedMsgSeqNum", "EnableNextExpectedMsgSeqNum"),
        "dictionary": _dictionary(section, profile, folder),
        "account": section.text("Account"),
        "header_tags": header or None,
        "backup_hosts": _backup_hosts(section) or None,
        "schedule": convert_schedule(section),
    }
    # Some venues take an API key for a user name, so neither is copied.
    for ours, keys in (("username", ("Username", "User")), ("password", ("Password",))):
        if setting := section.take(*keys):
            variable = f"FIX_{name}_{ours}".upper()
            table[ours], session.variables[variable] = f"env:{variable}", setting.key
    session.table = {key: value for key, value in table.items() if value is not None}
    _find_numbers(session, section, folder)
    for key, value, _ in section.unused:
        if value:
            reason = next(why for keys, why in _REASONS.items() if re.fullmatch(keys, key, re.I))
            session.left_out.setdefault(reason, []).append(key)
    return session


def _backup_hosts(section: Section) -> list[dict[str, object]]:
    backups: list[dict[str, object]] = []
    while True:
        host = section.text(f"SocketConnectHost{len(backups) + 1}")
        port = section.number(f"SocketConnectPort{len(backups) + 1}", 65_535)
        if not (host or port):
            return backups
        host = host or section.required("SocketConnectHost")
        backups.append({"host": host, "port": port or section.number("SocketConnectPort", 65_535)})


def _tls(section: Section, folder: Path) -> dict[str, object]:
    """The C++ engine has no switch in its settings, so any key about TLS shows that it was on."""
    is_on = section.flag("SocketUseSSL", "SSLEnable")
    if is_on is None:
        is_on = any(
            re.fullmatch(_ABOUT_TLS, one.key.lower()) for one in section.unused if one.value
        )
    table: dict[str, object] = {"tls": is_on}
    for ours, keys in _TLS_FILES.items() if is_on else ():
        if path := section.text(*keys):
            table[ours] = str(_locate(path, folder))
    return table


def _dictionary(section: Section, profile: str, folder: Path) -> str | None:
    key = "AppDataDictionary" if profile == "fix50sp2" else "DataDictionary"
    if not (setting := section.peek(key)):
        return None
    path = str(_locate(setting.value, folder))
    try:
        load_dictionary(path)
    except ConfigError:
        return None
    section.take(key)
    return path


def _find_numbers(session: Converted, section: Section, folder: Path) -> None:
    if not (store := section.take("FileStorePath")):
        return
    keys = ("BeginString", "SenderCompID", "TargetCompID", "SessionQualifier")
    stem = "-".join(filter(None, map(section.text, keys)))
    session.numbers_file = _locate(f"{store.value}/{stem}.seqnums", folder)
    try:
        content = session.numbers_file.read_bytes()
    except (OSError, ValueError):
        return
    if found := re.fullmatch(rb"0*([1-9]\d{0,9}) : 0*([1-9]\d{0,9})\s*", content):
        session.numbers = int(found[1]), int(found[2])


def _locate(text: str, folder: Path) -> Path:
    """QuickFIX starts a path at its working directory: most likely the file's own, or else ours."""
    path = Path(text.replace("\\", "/"))
    beside = folder / path
    # Unlike `Path.exists`, this one raises nothing over a name that is too long.
    return next(filter(os.path.exists, (beside, path)), beside).absolute()


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
