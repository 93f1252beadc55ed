"""The one place that picks a session's route, and the transport that does its I/O."""

from collections.abc import Callable
from dataclasses import dataclass

from fixsafe.acceptor.plan import ClientPlan, make_client_plan
from fixsafe.cluster.setup import make_journal
from fixsafe.config.settings import Config, FixConfig, RestConfig, SessionConfig
from fixsafe.errors import ConfigError
from fixsafe.instant import Instant
from fixsafe.monitoring.sinks import make_sinks
from fixsafe.routes.fix.connection import OpenSession, native_session
from fixsafe.routes.fix.plan import FixPlan, make_fix_plan
from fixsafe.routes.fix.route import FixRoute
from fixsafe.routes.rest.beside_fix import LookupPlan, LookupRoute
from fixsafe.routes.rest.plan import RestPlan, make_rest_plan
from fixsafe.routes.rest.route import RestRoute
from fixsafe.routes.route import Happening, Output, Plan, Route, RouteContext, Transport
from fixsafe.transport.rest import RestTransport
from fixsafe.transport.tcp import TcpTransport


def check_config(config: Config) -> list[Plan]:
    """Everything that can be wrong at a start, except for the store and `check_clients`."""
    try:
        make_sinks(config)
        if config.cluster:
            make_journal(config)
        return [make_plan(session) for session in config.sessions.values()]
    except ConfigError as error:
        raise ConfigError(f"{config.path}: {error}") from None


def check_clients(config: Config, plans: list[Plan]) -> list[ClientPlan]:
    sessions = {plan.config.name: plan for plan in plans}
    try:
        return [make_client_plan(one, sessions[one.session]) for one in config.clients.values()]
    except ConfigError as error:
        raise ConfigError(f"{config.path}: {error}") from None


def make_plan(config: SessionConfig) -> Plan:
    if isinstance(config, RestConfig):
        return make_rest_plan(config)
    assert isinstance(config, FixConfig)
    plan = make_fix_plan(config)
    return LookupPlan(**vars(plan), lookup=make_rest_plan(config.lookup)) if config.lookup else plan


def make_route(plan: Plan, context: RouteContext, now: Instant) -> Route:
    if isinstance(plan, RestPlan):
        return RestRoute(plan, context, now)
    assert isinstance(plan, FixPlan)
    open_session: OpenSession = native_session
    if plan.config.settings.engine == "quickfix":
        from fixsafe.routes.fix.quickfix_session import QuickFixSession  # an extra

        open_session = QuickFixSession
    if isinstance(plan, LookupPlan):
        return LookupRoute(plan, context, now, open_session)
    return FixRoute(plan, context, now, open_session)


def make_transport(
    route: Route,
    submit: Callable[[Happening], None],
    clock: Callable[[], Instant],
    may_speak: Callable[[], bool],
) -> Transport:
    """No byte leaves unless `may_speak`, which is false once a cluster's lease has run out."""
    if isinstance(route, RestRoute):
        checks = may_speak, lambda: route.is_halted
        return RestTransport(route.plan, route.replied, submit, clock, *checks)
    assert isinstance(route, FixRoute)
    tcp = TcpTransport(route, submit, clock, may_speak)
    if isinstance(route, LookupRoute):
        lookup = RestTransport(route.plan.lookup, route.replied, submit, clock, may_speak)
        return _TcpAndRest(tcp, lookup)
    return tcp


@dataclass
class _TcpAndRest:
    """The lookup outlasts each FIX connection."""

    tcp: TcpTransport
    rest: RestTransport

    @property
    def has_room(self) -> bool:
        return self.tcp.has_room

    def carry_out(self, output: Output) -> None:
        self.tcp.carry_out(output)
        for call in output.calls:
            self.rest.call(call)

    def hang_up(self) -> None:
        self.tcp.hang_up()
        self.rest.hang_up()
