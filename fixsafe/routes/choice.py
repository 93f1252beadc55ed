"""The one place that picks a session's route, and the carrier that does its I/O."""

from collections.abc import Callable

from fixsafe.config.settings import FixConfig, RestConfig, SessionConfig
from fixsafe.instant import Instant
from fixsafe.orders.book import Book
from fixsafe.routes.fix import FixRoute, native_session
from fixsafe.routes.plan import FixPlan, Plan, make_fix_plan
from fixsafe.routes.rest.beside_fix import BothCarriers, LookupPlan, LookupRoute
from fixsafe.routes.rest.carrier import RestCarrier
from fixsafe.routes.rest.plan import RestPlan, make_rest_plan
from fixsafe.routes.rest.route import RestRoute
from fixsafe.routes.route import Carrier, Input, Route
from fixsafe.routes.session_layer import OpenSession
from fixsafe.routes.transport import Transport
from fixsafe.store.entries import SessionRecord


def make_plan(config: SessionConfig) -> Plan:
    if isinstance(config, RestConfig):
        return make_rest_plan(config)
    assert isinstance(config, FixConfig)
    plan = make_fix_plan(config)
    return LookupPlan(**vars(plan), lookup=make_rest_plan(config.lookup)) if config.lookup else plan


def make_route(plan: Plan, record: SessionRecord, book: Book, now: Instant) -> Route:
    if isinstance(plan, RestPlan):
        return RestRoute(plan, record, book, now)
    assert isinstance(plan, FixPlan)
    open_session: OpenSession = native_session
    if plan.config.settings.engine == "quickfix":
        from fixsafe.routes.quickfix_session import QuickFixSession  # an extra

        open_session = QuickFixSession
    if isinstance(plan, LookupPlan):
        return LookupRoute(plan, record, book, now, open_session)
    return FixRoute(plan, record, book, now, open_session)


def make_carrier(
    route: Route, submit: Callable[[Input], None], clock: Callable[[], Instant]
) -> Carrier:
    if isinstance(route, RestRoute):
        return RestCarrier(route.plan, route.replied, submit, clock)
    assert isinstance(route, FixRoute)
    transport = Transport(route, submit, clock)
    if isinstance(route, LookupRoute):
        return BothCarriers(transport, RestCarrier(route.plan.lookup, route.replied, submit, clock))
    return transport
