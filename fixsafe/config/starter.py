"""A first configuration for a venue's built-in profile. It connects only to this machine."""

import textwrap

from fixsafe.venues.profile import Profile
from fixsafe.venues.rest.profile import RestProfile
from fixsafe.venues.signers import SIGNERS

_VARIABLES = {"username": "API_KEY", "password": "API_SECRET", "passphrase": "PASSPHRASE"}
_SENDERS = {"kraken-derivatives": "CLIENT-DRV"}  # those that the simulators know
_LIMITS = """
# An order that would breach a limit is refused. Set these in the units of what you trade.
[sessions.{session}.limits]
open_orders = 50
# order_qty = 1
# order_notional = 10000
# position = 5
"""


def starter(name: str, profile: Profile | RestProfile) -> str:
    session = name.partition("-")[0]
    if isinstance(profile, RestProfile):
        lines = _rest(session, profile)
    else:
        lines = _fix(name, session, profile)
    head = [
        f"# As written, this works against `{simulator(name, profile)}`.",
        "# After a change, run `fixsafe check`.",
        "",
        "# Keep this folder: it is the gateway's memory.",
        'data_dir = "data"',
        "",
        f"[sessions.{session}]",
        f'profile = "{name}"',
    ]
    return "\n".join([*head, *lines, _LIMITS.format(session=session)])


def simulator(name: str, profile: Profile | RestProfile) -> str:
    if isinstance(profile, RestProfile):
        return f"fixsafe sim --rest {name.removesuffix('-rest')}"
    return f"fixsafe sim --venue {name}"


def _fix(name: str, session: str, profile: Profile) -> list[str]:
    logon, defaults = profile.logon, profile.defaults
    if "host" in defaults:
        where = (
            f"Remove the next three lines for production, {defaults['host']}:{defaults['port']}. "
            f'For the test environment, keep only host = "{profile.test_host}".'
        )
    else:
        where = "For the venue itself, give the host and port that it issued, and remove `tls`."
    lines = [*_comment(where), 'host = "127.0.0.1"', "port = 9878", "tls = false"]
    if not (logon.sender_is_key or "sender_comp_id" in defaults):
        lines.append(f'sender_comp_id = "{_SENDERS.get(name, "CLIENT")}"  # as the venue issued it')
    if logon.signer:
        extra = ["passphrase"] if SIGNERS[logon.signer].needs_passphrase else []
        lines += _credentials(session, ["username", "password", *extra])
    if switch := logon.cancel_on_disconnect:
        why = switch.why or "true has the venue cancel open orders when the connection drops"
        lines += [*_comment(f"Choose: {why}."), "cancel_on_disconnect = false"]
    if profile.rest_hosts:
        why = (
            "On the venue's own hosts, with the extra fixsafe[rest], the same key settles doubts "
            "by REST. For the simulator, add `--lookup-port 9879` and these lines."
        )
        lines += ["", *_comment(why), f"# [sessions.{session}.lookup]"]
        lines.append('# url = "http://127.0.0.1:9879"')
    elif profile.rest_lookup:
        lines += [
            "",
            "# A REST key of the same account settles doubts that FIX cannot. It need only read.",
            f"# [sessions.{session}.lookup]",
            *(f"# {line}" for line in _credentials(f"{session}_rest", ["username", "password"])),
        ]
    return lines


def _rest(session: str, profile: RestProfile) -> list[str]:
    where = f"Remove the next line for production, {profile.ccxt.host}."
    if profile.ccxt.sandbox:
        where += " For the test environment, put sandbox = true in its place."
    credentials = _credentials(session, list(profile.ccxt.credentials))
    return [*_comment(where), 'url = "http://127.0.0.1:9878"', *credentials]


def _credentials(prefix: str, keys: list[str]) -> list[str]:
    return [f'{key} = "env:{prefix.upper()}_{_VARIABLES[key]}"' for key in keys]


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")
