"""A person's halt or resume, of the gateway or of one session, whether or not it is running."""

from msgspec.structs import replace

from fixsafe.config.settings import Config
from fixsafe.errors import InvalidRequest
from fixsafe.instant import Instant
from fixsafe.orders.manager import Halt, ManagerState, OrderManager
from fixsafe.orders.validation import check_halt_reason
from fixsafe.orders.views import HaltState, moment


def halt(
    config: Config, manager: OrderManager, reason: object, session: str | None, now: Instant
) -> None:
    if session is not None:
        config.session_for_orders(session)
    manager.halt(check_halt_reason(reason), now, session)


def resume(
    config: Config, manager: OrderManager, accept_forgotten: bool, session: str | None, now: Instant
) -> None:
    """Each ends only its own halt: a session's may have another cause than the gateway's."""
    if session is None:
        manager.resume(accept_forgotten, now)
        return
    if accept_forgotten:
        raise InvalidRequest("accept_forgotten: it is for the gateway's halt; leave out session")
    if session not in manager.state.session_halts:  # which may have been taken out since
        config.session_for_orders(session)
    manager.resume_session(session)


def view_halt(state: ManagerState, session: str | None = None) -> HaltState:
    """The gateway's; or a session's own, and failing that the gateway's, which holds it too."""
    halts = state.session_halts
    shown = _view(halts.get(session or "") or state.halt, session)
    return replace(shown, sessions=tuple(_view(halts[name], name) for name in sorted(halts)))


def _view(halt: Halt | None, session: str | None) -> HaltState:
    if halt is None:
        return HaltState(False, None, None, session)
    return HaltState(True, moment(halt.since), halt.reason, session)
