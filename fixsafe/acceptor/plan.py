"""A client's configuration with every check made, and the check of who may log on as it."""

import hmac
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.config.secrets import read_secret
from fixsafe.config.settings import ClientConfig
from fixsafe.config.tls import acceptor_context
from fixsafe.routes.fix.redactor import Redactor
from fixsafe.routes.route import Plan
from fixsafe.session import Role, Settings
from fixsafe.session.checks import quote
from fixsafe.wire import msg_types, tags
from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.message import Message

# Messages are read and written as Latin-1, so a ClOrdID's bytes come back whatever they are.
BYTES = "latin-1"
RESENT_AT_ONCE = 256
LOGOUT_SECONDS = 1.0  # engines wait about two for their Logout to be confirmed

_BEGIN_STRINGS = {"fix42": "FIX.4.2", "fix44": "FIX.4.4", "fix50sp2": "FIXT.1.1"}


@dataclass(frozen=True)
class ClientPlan:
    config: ClientConfig
    session: Plan  # where its orders go
    settings: Settings
    dictionary: Dictionary
    redactor: Redactor
    tls: ssl.SSLContext | None
    password: str = field(repr=False)  # as it is on the wire

    def allows(self, host: str) -> bool:
        networks = self.config.networks
        return not networks or any(ip_address(host) in network for network in networks)


def make_client_plan(config: ClientConfig, session: Plan) -> ClientPlan:
    own, password = config.settings, ""
    if own.password:
        secret = read_secret(own.password, config.key("password"), config.folder)
        password = secret.encode(own.encoding, "replace").decode(BYTES)
    settings = Settings(
        Role.ACCEPTOR,
        _BEGIN_STRINGS[own.version],
        own.sender_comp_id,
        own.target_comp_id,
        appl_ver_id="9" if own.version == "fix50sp2" else None,
        logout_timeout=LOGOUT_SECONDS,
        clock_margin=own.clock_margin,
        encoding=BYTES,
        resent_at_once=RESENT_AT_ONCE,
        releases_singly=True,
        holds_logout=True,
    )
    redactor = Redactor([(tags.PASSWORD, password)] if password else [], BYTES)
    dictionary, tls = load_dictionary(own.version), acceptor_context(config)
    return ClientPlan(config, session, settings, dictionary, redactor, tls, password)


def identify(first: Message, host: str, plans: Iterable[ClientPlan]) -> ClientPlan | str:
    """The client whose Logon this is, or why it is a stranger's. TLS has checked a certificate."""
    get = first.values.get
    if first.type != msg_types.LOGON:
        return "its first message is no Logon"
    sender, target = get(tags.SENDER_COMP_ID, ""), get(tags.TARGET_COMP_ID, "")
    for plan in plans:
        if (sender, target) == (plan.settings.target_comp_id, plan.settings.sender_comp_id):
            break
    else:
        return (
            f"no client on this port has target_comp_id = {quote(sender)} and sender_comp_id = "
            f"{quote(target)}"
        )
    if not plan.allows(host):
        return f"its address is not in {plan.config.key('allow')}"
    given = get(tags.PASSWORD) or get(tags.RAW_DATA, "")  # FIX 4.2 has no Password
    if plan.password and not hmac.compare_digest(given.encode(), plan.password.encode()):
        return f"its Password (554) or RawData (96) is not {plan.config.key('password')}"
    return plan
