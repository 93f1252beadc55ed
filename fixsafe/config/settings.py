"""Every key of the configuration, with its type and default."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from fixsafe.errors import InvalidRequest
from fixsafe.orders.limits import Limits
from fixsafe.orders.model import Tags
from fixsafe.orders.venue import RecoveryPolicy, Seconds
from fixsafe.session.schedule import Schedule, ScheduleTable
from fixsafe.venues.profile import Profile
from fixsafe.venues.rest.profile import RestProfile

Role = Literal["read", "trade", "admin"]  # each may do all that those before it may


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class TokenSettings(_Section, frozen=True):
    secret: str
    role: Role
    sessions: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None


class ListenSettings(_Section, frozen=True, kw_only=True):
    listen: str
    cert_file: str | None = None
    key_file: str | None = None
    allow_clear_text: bool = False  # beyond loopback

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"


class ApiSettings(ListenSettings, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8471"
    tokens: dict[str, Any] = {}  # as written; `Config.tokens` has them checked

    @property
    def url(self) -> str:
        """Where a client on this machine finds the API."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        host = f"[{host}]" if ":" in host else host
        return f"{'https' if self.cert_file else 'http'}://{host}:{self.port}"


class ClientSettings(ListenSettings, frozen=True, kw_only=True):
    """A `[clients.NAME]` table: an order system that speaks FIX to the gateway."""

    version: Literal["fix42", "fix44", "fix50sp2"]
    sender_comp_id: str  # ours
    target_comp_id: str
    session: str | None = None
    allow: tuple[str, ...] | None = None
    password: str | None = None
    ca_file: str | None = None
    label: str | None = None
    ids_restart: bool = False
    reset_on_logon: bool = False
    cancel_on_disconnect: bool = False
    ignore_tags: tuple[int | str, ...] = ()
    report_tags: tuple[Annotated[int, Meta(ge=1)], ...] = ()
    encoding: str = "utf-8"
    clock_margin: Seconds = 120.0
    schedule: ScheduleTable = ScheduleTable()


class AlertSettings(_Section, frozen=True):
    webhook: str | None = None
    command: list[str] | None = None
    timeout: Seconds = 10.0
    down_after: Seconds = 30.0


class ClusterSettings(_Section, frozen=True):
    postgres: str
    name: str
    lease: Annotated[float, Meta(ge=0.5, le=3600)] = 10.0
    url: str | None = None  # where the other machines find this node's API


class Address(_Section, frozen=True):
    host: str
    port: Annotated[int, Meta(ge=1, le=65_535)]


class SessionSettings(_Section, frozen=True, kw_only=True):
    """A `[sessions.NAME]` table as written, over its profile's defaults."""

    profile: str
    username: str | None = None
    password: str | None = None
    reconnect: Seconds = 1.0
    recovery: RecoveryPolicy = RecoveryPolicy()
    limits: Limits = field(default_factory=Limits)
    venue: dict[str, Any] = {}
    schedule: ScheduleTable = ScheduleTable()


class RestSettings(SessionSettings, frozen=True, kw_only=True):
    passphrase: str | None = None
    sandbox: bool = False
    url: str | None = None
    timeout: Seconds = 15.0
    margin_mode: Literal["cross", "isolated"] | None = None

    def __post_init__(self) -> None:
        if self.limits.accounts or any(one.accounts for one in self.limits.labels.values()):
            raise ValueError("a REST session's orders name no account; remove accounts from limits")


class LookupSettings(_Section, frozen=True):
    """A FIX session's way to the venue's REST API."""

    username: str | None = None
    password: str | None = None
    sandbox: bool = False
    url: str | None = None


class FixSettings(SessionSettings, frozen=True, kw_only=True):
    host: str
    port: Annotated[int, Meta(ge=1, le=65_535)]
    sender_comp_id: str
    target_comp_id: str
    engine: Literal["native", "quickfix"] = "native"
    tls: bool = True
    tls_server_name: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    heartbeat: Annotated[int, Meta(ge=1, le=3600)] = 30
    logon_timeout: Seconds = 10.0
    clock_margin: Seconds = 120.0
    reset_on_logon: bool | None = None
    next_expected: bool = False
    resend_batch: Annotated[int, Meta(ge=1)] | None = None
    passphrase: str | None = None
    cancel_on_disconnect: bool | None = None
    lookup: LookupSettings | bool | None = None
    dictionary: str | None = None
    strict: bool = False
    encoding: str = "utf-8"
    account: str | None = None
    logon_tags: Any = ()
    header_tags: Any = ()
    order_tags: Any = ()
    replace_tags: Any = ()
    cancel_tags: Any = ()
    status_tags: Any = ()
    messages: tuple[str, ...] = ()
    send_messages: tuple[str, ...] = ()
    drop_copy_of: str | None = None
    backup_hosts: tuple[Address, ...] = ()

    @property
    def addresses(self) -> tuple[Address, ...]:
        return (Address(self.host, self.port), *self.backup_hosts)


class FileSettings(_Section, frozen=True):
    sessions: dict[str, Any]
    data_dir: str = "data"
    api: ApiSettings = ApiSettings()
    alerts: AlertSettings = AlertSettings()
    cluster: ClusterSettings | None = None
    clients: dict[str, Any] = {}


@dataclass(frozen=True)
class SessionConfig:
    """A session's settings, checked and joined with its profile."""

    name: str
    folder: Path  # relative paths start here
    settings: SessionSettings
    profile: Profile | RestProfile  # with the session's overrides
    schedule: Schedule

    @property
    def encoding(self) -> str:
        return self.settings.encoding if isinstance(self.settings, FixSettings) else "utf-8"

    @property
    def account(self) -> str | None:
        return self.settings.account if isinstance(self.settings, FixSettings) else None

    @property
    def drop_copy_of(self) -> str | None:
        return self.settings.drop_copy_of if isinstance(self.settings, FixSettings) else None

    def key(self, name: str) -> str:
        """A key's full name, for messages."""
        return f"sessions.{self.name}.{name}"


@dataclass(frozen=True)
class FixConfig(SessionConfig):
    settings: FixSettings
    profile: Profile
    logon_tags: Tags
    header_tags: Tags
    order_tags: Tags
    request_tags: dict[str, Tags]  # by the name of the setting, such as `cancel_tags`
    lookup: "LookupConfig | None" = None


@dataclass(frozen=True)
class RestConfig(SessionConfig):
    settings: RestSettings
    profile: RestProfile


@dataclass(frozen=True)
class LookupConfig(RestConfig):
    has_session_key: bool

    def key(self, name: str) -> str:
        return super().key(f"lookup.{name}")


@dataclass(frozen=True)
class ClientConfig:
    name: str
    folder: Path
    settings: ClientSettings
    session: str  # where its orders go
    networks: tuple[IPv4Network | IPv6Network, ...]  # of `allow`
    schedule: Schedule

    @property
    def identity(self) -> str:
        return f"{self.settings.target_comp_id}->{self.settings.sender_comp_id}"

    def key(self, name: str) -> str:
        return f"clients.{self.name}.{name}"


@dataclass(frozen=True)
class Config:
    path: Path
    data_dir: Path
    api: ApiSettings
    sessions: dict[str, SessionConfig]
    alerts: AlertSettings
    tokens: dict[str, TokenSettings]
    clients: dict[str, ClientConfig]
    cluster: ClusterSettings | None = None

    def encoding_of(self, name: str) -> str:
        """Of a session's or a client's messages. The store may know one that is no longer here."""
        if client := self.clients.get(name):
            return client.settings.encoding
        return self.sessions[name].encoding if name in self.sessions else "utf-8"

    def session_for_orders(self, name: str | None) -> SessionConfig:
        """The only one, unless it is named."""
        names = [one for one, session in self.sessions.items() if not session.drop_copy_of]
        if name is None and len(names) == 1:
            (name,) = names
        if isinstance(name, str) and (client := self.clients.get(name)):
            raise InvalidRequest(f"session: {name} is a FIX client of {client.session}; name that")
        if name is None or name not in names:
            raise InvalidRequest(f"session: use one of {', '.join(names)}")
        return self.sessions[name]
