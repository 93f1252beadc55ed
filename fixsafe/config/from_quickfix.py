"""Turns QuickFIX settings into a configuration, and says what it leaves out or changes."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.config.profiles import built_in_profiles, environment_of, load_profile
from fixsafe.config.quickfix_client import ConvertedClient, convert_client, unused_port
from fixsafe.config.quickfix_file import Section, find_numbers, read_sections
from fixsafe.config.quickfix_schedule import convert_schedule
from fixsafe.errors import ConfigError
from fixsafe.venues.profile import Profile
from fixsafe.venues.signers import SIGNERS

_SECONDS_MAX = 86_400
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}  # of QuickFIX/Go's "1m30s"
_DURATION = re.compile(r"([0-9]{1,10}(?:\.[0-9]+)?)(ms|s|m|h|$)")
_PERIOD_KEYS = re.compile("(Start|End|Logon|Logout)(Time|Day)|Weekdays")
_GENERIC = {"FIX.4.2": "fix42", "FIX.4.4": "fix44"}
_HEADER_TAGS = {
    "SenderSubID": 50,
    "SenderLocationID": 142,
    "TargetSubID": 57,
    "TargetLocationID": 143,
    "OnBehalfOfCompID": 115,
    "DeliverToCompID": 128,
}
_TLS_FILES = {
    "ca_file": ("CertificationAuthoritiesFile", "SocketCAFile", "SSLCACertificate"),
    "cert_file": ("ClientCertificateFile", "SocketCertificateFile"),
    "key_file": ("ClientCertificateKeyFile", "SocketPrivateKeyFile"),
}
_SERVER_NAMES = ("SSLServerName", "SocketServerName", "SNIHostName")
# Where a key that the configuration's check may refuse has come from.
_SOURCES = {
    "host": ("SocketConnectHost",),
    "sender_comp_id": ("SenderCompID",),
    "target_comp_id": ("TargetCompID",),
    "account": ("Account",),
    "encoding": ("Encoding",),
    "tls_server_name": _SERVER_NAMES,
    "schedule.zone": ("TimeZone", "UseLocalTime"),
    "schedule.reset": ("ResetSeqTime", "StartTime"),
    **{f"header_tags.{tag}": (key,) for key, tag in _HEADER_TAGS.items()},
    **_TLS_FILES,
}
_CPP_TLS_KEYS = (
    "SSLProtocol|SSLCipherSuite|TLSCipherSuites|ClientCertificate.*|CertificationAuthorities.*"
    "|CertificateRevocationList.*|CertificateVerifyLevel"
)
# Keys that are carried over, though the user's engine may have run without them.
_IGNORED_BY = {
    "QuickFIX C++": "(Sender|Target)(Sub|Location)ID|TimeZone|Weekdays",
    "QuickFIX/J or Go": "UseLocalTime",
    "QuickFIX/J, QuickFIX/n or Go": "(Logon|Logout)(Time|Day)",
    "any QuickFIX engine, only by your own program": "Account|OnBehalfOfCompID|DeliverToCompID",
}
# Why a key is left out; the first pattern that fits says.
_REASONS = {
    f"{_PERIOD_KEYS.pattern}|TimeZone|UseLocalTime": (
        "the other settings leave it no part in the schedule"
    ),
    r"SocketConnect(Host|Port)\d+": "a backup needs a host and a port, numbered from 1 with no gap",
    "HostSelectionPolicy.*": "each round of attempts starts at the first host",
    "Proxy.*": "fixsafe connects directly, so give a tunnel's address as host",
    "(Send)?ResetSeqNumFlag": "no engine reads it; if your program does, set reset_on_logon = true",
    "User(name)?|Password": "the Logon is made from the variables above",
    "EnableNextExpectedMsgSeqNum": "SendNextExpectedMsgSeqNum says it already",
    r"LogonTag\d*|RawData.*|NewPassword": 'put it in logon_tags, and a secret as "env:NAME"',
    "TimeStampPrecision|MillisecondsInTimeStamp": "times are sent with milliseconds",
    "CheckCompID|ValidateSequenceNumbers|Validate.*Checksum": "fixsafe always checks that",
    "(App)?DataDictionary.*": "it is unused or unreadable, so the built-in dictionary is used",
    "TransportDataDictionary|Validate.*|AllowUnknown.*|RejectInvalidMessage": (
        "a report that can be understood is never refused, unless you set strict = true"
    ),
    "(File|Screen|MySQL|PostgreSQL|Odbc|SQL|Mongo)(Store|Log).*|Jdbc.*|PersistMessages"
    "|RefreshOnLogon": "fixsafe keeps its own journal, in data_dir",
    "(SSL|Socket)ServerName|SNIHostName": "TLS is off",
    ".*(ssl|tls|certific|keystore|truststore|cafile|privatekey|ciphersuites|skipverify).*": (
        "with TLS, the venue is always verified, and certificates are unencrypted PEM files: "
        "ca_file, cert_file and key_file"
    ),
    ".*": "fixsafe has no such setting",
}


@dataclass
class Converted:
    name: str
    section: Section
    table: dict[str, object]
    notes: list[str]
    needs_numbers: bool
    client: ConvertedClient | None = None

    def keep_numbers(self) -> tuple[str, list[str]]:
        """What a person must do first, and the commands. A client's numbers mirror the venue's."""
        (out, into), step = find_numbers(self.section)
        sides = [(self.name, out, into)] if self.needs_numbers else []
        if self.client and self.client.needs_numbers:
            sides.append((self.client.name, into, out))
        command = "fixsafe session set-seq {} --next-out {} --next-in {}"
        return step, [command.format(*side) for side in sides]


@dataclass
class Conversion:
    sessions: list[Converted]
    notes: list[str]

    def toml(self) -> str:
        lines = ["# Converted from QuickFIX settings. After a change, run `fixsafe check`.", ""]
        lines.append('data_dir = "data"')
        for session in self.sessions:
            for kind, one in (("sessions", session), ("clients", session.client)):
                if one:
                    lines += ["", f"[{kind}.{one.name}]"]
                    lines += (f"{key} = {_toml(value)}" for key, value in one.table.items())
        return "\n".join(lines) + "\n"

    def explain(self, fault: str) -> str:
        """A fault of the configuration, in terms of the settings that it was made from."""
        sections = {f"sessions.{one.name}": one.section for one in self.sessions}
        sections |= {f"clients.{s.client.name}": s.section for s in self.sessions if s.client}
        if not (found := re.search(r": ((?:sessions|clients)\.[\w-]+)\.(\S+): (.*)", fault)):
            return fault
        section, key, advice = sections[found[1]], found[2], found[3]
        sources = _SOURCES.get(key, ())
        if found[1].startswith("clients") and key.endswith("comp_id"):
            sources = ("SenderCompID", "TargetCompID")
        elif backup := re.match(r"backup_hosts\[(\d+)", key):
            sources = (f"SocketConnectHost{int(backup[1]) + 1}",)
        elif key == "schedule.hours":
            sources = tuple(one for one in section.taken if _PERIOD_KEYS.fullmatch(one))
        settings = filter(None, map(section.taken.get, sources))
        where = ", ".join(f"line {one.line}: {one.key}" for one in settings) or key
        for name, other in sections.items():
            advice = advice.replace(f"{name} ", f"the [SESSION] at line {other.line} ")
        return f"the [SESSION] at line {section.line}: {where}: {advice}"


def convert_settings(path: Path, with_clients: bool) -> Conversion:
    """`with_clients`: the application stays, and logs on to fixsafe."""
    loaded = {name: load_profile(name, Path()) for name in built_in_profiles()}
    profiles = {name: one for name, one in loaded.items() if isinstance(one, Profile)}
    sessions, skipped = [], []
    names: set[str] = set()
    try:
        sections, notes = read_sections(path)
        port = unused_port(sections)
        for section in sections:
            if (section.text("ConnectionType") or "").lower() == "acceptor":
                why = "it is an acceptor, and fixsafe only initiates toward a venue"
            elif generic := _generic_profile(section):
                chosen = _venue_profile(section, profiles, generic) or generic
                one = _convert(section, _name(section, names), chosen, profiles[chosen])
                if with_clients:
                    one.client = convert_client(section, one.name, one.table, generic, port)
                sessions.append(one)
                continue
            else:
                why = "its version is not FIX 4.2, 4.4 or 5.0 SP2"
            stays = "; leave it as it is, with no protection" if with_clients else ""
            skipped.append(f"the session at line {section.line}: {why}{stays}")
        if not sessions:
            raise ConfigError(f"nothing can be converted ({'; '.join(skipped)})")
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return Conversion(sessions, notes + [f"Not carried over: {one}." for one in skipped])


def _generic_profile(section: Section) -> str | None:
    begin_string = section.required("BeginString").upper()
    if begin_string != "FIXT.1.1":
        return _GENERIC.get(begin_string)
    is_sp2 = section.required("DefaultApplVerID").upper() in ("9", "FIX.5.0SP2")
    return "fix50sp2" if is_sp2 else None


def _venue_profile(section: Section, profiles: dict[str, Profile], generic: str) -> str | None:
    target, host = section.required("TargetCompID"), section.required("SocketConnectHost")
    for name, profile in profiles.items():
        if profile.defaults.get("target_comp_id", "").lower() != target.lower():
            continue
        # Binance's "SPOT" could be any broker's, so the venue must be named too.
        is_named = name.partition("-")[0] in f"{target} {host}".lower()
        if is_named and profile.begin_string == profiles[generic].begin_string:
            section.notes.append(f"Its TargetCompID chose the profile {name}, with its own rules.")
            return name
        section.notes.append(
            f"If this is {name}, the profile {generic} cannot log on. Start from "
            f"`fixsafe init --profile {name}`, which speaks {profile.begin_string}."
        )
    return None


def _name(section: Section, taken: set[str]) -> str:
    """Also distinct as part of a variable's name."""
    given = section.text("SessionQualifier") or section.required("TargetCompID")
    base = re.sub("[^a-z0-9]+", "_", given.lower()).strip("_")[:50] or "venue"
    name = f"{base}_{len(taken) + 1}" if base in taken else base
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _convert(section: Section, name: str, profile_name: str, profile: Profile) -> Converted:
    section.required("SocketConnectPort")
    resets = [section.flag(key) for key in ("ResetOnLogon", "ResetOnDisconnect")]
    always_resets = any(resets) or profile.reset_on_logon or profile.numbering == "resume"
    header = {tag: text for key, tag in _HEADER_TAGS.items() if (text := section.text(key))}
    batch_keys = ("MaxMessagesInResendRequest", "ResendRequestChunkSize")
    batches = [section.number(key, 0, 2**31) for key in batch_keys]  # 0 is no limit
    table = {
        "profile": profile_name,
        "host": section.required("SocketConnectHost"),
        "port": section.number("SocketConnectPort", 1, 65_535),
        **_tls(section, profile),
        "sender_comp_id": None if profile.logon.sender_is_key else section.required("SenderCompID"),
        "target_comp_id": section.required("TargetCompID"),
        "heartbeat": section.number("HeartBtInt", 1, 3600),
        **_timers(section),
        "reset_on_logon": any(resets) or None,
        "next_expected": section.flag("SendNextExpectedMsgSeqNum", "EnableNextExpectedMsgSeqNum"),
        "resend_batch": min(filter(None, [*batches, profile.resend_batch]))
        if any(batches)
        else None,
        "dictionary": _dictionary(section, profile),
        "encoding": section.text("Encoding"),
        "account": section.text("Account"),
        "header_tags": header or None,
        "backup_hosts": _backup_hosts(section) or None,
        "schedule": _schedule(section, profile, always_resets) or None,
        **_logon(section, name, profile),
    }
    if not always_resets:
        section.take("FileStorePath")
    notes = [*dict.fromkeys(section.notes), *_account_for_keys(section)]
    if always_resets:
        notes.append("Its sequence numbers start from 1 at each logon, so none are kept.")
    table = {key: value for key, value in table.items() if value is not None}
    return Converted(name, section, table, notes, not always_resets)


def _timers(section: Section) -> dict[str, object]:
    margin = _seconds(section, "MaxLatency")
    if section.flag("CheckLatency") is False:
        margin = _SECONDS_MAX
        section.notes.append("CheckLatency=N became the widest clock_margin, which is one day.")
    if reconnect := _seconds(section, "ReconnectInterval"):
        section.notes.append(f"ReconnectInterval sets only the first pause, {reconnect} s.")
    timeout = _seconds(section, "LogonTimeout")
    return {"reconnect": reconnect, "logon_timeout": timeout, "clock_margin": margin}


def _seconds(section: Section, key: str) -> float | None:
    if (text := section.text(key)) is None:
        return None
    first = re.sub("^[0-9]+[x*]|;.*", "", text)  # of QuickFIX/J's "3x5;60"
    if not first or _DURATION.sub("", first):
        raise section.wrong(key, "give a number of seconds")
    seconds = sum(float(count) * _UNITS[unit or "s"] for count, unit in _DURATION.findall(first))
    if not 0 < seconds <= _SECONDS_MAX:
        instead = "one day, which is the most" if seconds else "the default, as it cannot be 0"
        section.notes.append(f"{key} became {instead}.")
    return min(int(seconds) if seconds % 1 == 0 else seconds, _SECONDS_MAX) or None


def _backup_hosts(section: Section) -> list[dict[str, object]]:
    backups: list[dict[str, object]] = []
    while True:
        host, port = (f"SocketConnect{part}{len(backups) + 1}" for part in ("Host", "Port"))
        if not (section.peek(host) and section.peek(port)):
            return backups
        backups.append({"host": section.text(host), "port": section.number(port, 1, 65_535)})


def _tls(section: Section, profile: Profile) -> dict[str, object]:
    is_on = section.flag("SocketUseSSL", "SSLEnable")
    cpp_keys = [one.key for one in section.unused if re.fullmatch(_CPP_TLS_KEYS, one.key, re.I)]
    if section.peek("SocketCertificateFile", "SocketPrivateKeyFile") and not is_on:
        is_on, why = True, "QuickFIX/Go uses it whenever it has a certificate"
    elif is_on is not None:
        why = "the settings say so"
    elif section.peek("SSLCertificate"):
        is_on, why = True, "QuickFIX/n uses it when it has an SSLCertificate"
    elif cpp_keys:
        is_on, why = True, f"{cpp_keys[0]} suggests it; in QuickFIX C++, your program decides"
    elif profile.test_host and environment_of(section.required("SocketConnectHost")):
        is_on, why = True, "this venue requires it"
    else:
        is_on, why = False, "the settings do not turn it on; if your program does, set tls = true"
    section.notes.append(f"TLS is {'on' if is_on else 'off'}, as {why}.")
    table: dict[str, object] = {"tls": is_on}
    for ours, keys in _TLS_FILES.items() if is_on else ():
        if path := section.text(*keys):
            table[ours] = str(section.locate(path))
    if is_on:
        table["tls_server_name"] = section.text(*_SERVER_NAMES)
    return table


def _dictionary(section: Section, profile: Profile) -> str | None:
    keys: tuple[str, ...] = ("DataDictionary",)
    if profile.logon.appl_ver_id:
        keys = ("AppDataDictionary.FIX.5.0SP2", "AppDataDictionary")
    if section.flag("UseDataDictionary") is False or not (setting := section.peek(*keys)):
        return None
    path = str(section.locate(setting.expanded()))
    try:
        load_dictionary(path)
    except ConfigError:
        return None
    section.take(*keys)
    return path


def _schedule(section: Section, profile: Profile, always_resets: bool) -> dict[str, object]:
    schedule = convert_schedule(section)
    if profile.schedule.reset and schedule.pop("reset", None):
        section.notes.append("The numbers are reset at the venue's time, which the profile knows.")
    if section.flag("ResetOnLogout") and not always_resets:
        section.notes.append(
            "Unlike with ResetOnLogout, a Logout resets nothing; only the schedule does. If the "
            "venue starts from 1 after every Logout, set reset_on_logon = true."
        )
        if schedule:
            schedule["announce_reset"] = True  # such an engine sends 141=Y with each number 1
    return schedule


def _logon(section: Section, name: str, profile: Profile) -> dict[str, object]:
    """Some venues take an API key for a user name or a tag, so no value is copied."""

    def variable(ours: str, what: str) -> str:
        full_name = f"FIX_{name}_{ours}".upper()
        section.notes.append(f"Put {what} in the environment variable {full_name}.")
        return f"env:{full_name}"

    logon, table = profile.logon, dict[str, object]()
    if (switch := logon.cancel_on_disconnect) and switch.why:
        section.notes.append(f"Add cancel_on_disconnect = true or false: {switch.why}.")
    if logon.signer:
        section.take("SenderCompID")
        table["username"] = variable("username", "the API key")
        table["password"] = variable("password", "its secret")
        if SIGNERS[logon.signer].needs_passphrase:
            table["passphrase"] = variable(
                "passphrase", "its passphrase, which FIX calls Password,"
            )
        return table
    tags: list[list[object]] = []
    while setting := section.take(key := f"LogonTag{len(tags) or ''}"):
        if not (found := re.fullmatch("([1-9][0-9]{0,8}) *=.+", setting.value)):
            raise section.wrong(key, "write a tag and its value, such as 553=name")
        tags.append([int(found[1]), variable(key, f"the value of tag {found[1]}, from {key},")])
    for tag, ours, keys in (
        (553, "username", ("Username", "User")),
        (554, "password", ("Password",)),
    ):
        if (setting := section.take(*keys)) and tag not in (pair[0] for pair in tags):
            table[ours] = variable(ours, f"the value of {setting.key}")
    return table | {"logon_tags": tags or None}


def _account_for_keys(section: Section) -> list[str]:
    lines = []
    for engines, pattern in _IGNORED_BY.items():
        if keys := [key for key in section.taken if re.fullmatch(pattern, key)]:
            lines.append(f"Carried over, though not read by {engines}: {', '.join(keys)}.")
    if keys := [one.key for key, one in section.taken.items() if one.key != key]:
        lines.append(f"Carried over, though QuickFIX/J and Go mind the case: {', '.join(keys)}.")
    left_out: dict[str, list[str]] = {}
    for key, _, _ in section.unused:
        reason = next(why for pattern, why in _REASONS.items() if re.fullmatch(pattern, key, re.I))
        left_out.setdefault(reason, []).append(key)
    return lines + [
        f"Not carried over: {', '.join(keys)} ({why})." for why, keys in left_out.items()
    ]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
