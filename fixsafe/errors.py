"""Every error that a user can cause. Each names the cause and the next step."""

from typing import ClassVar


class FixsafeError(Exception):
    """Carries the `code` and HTTP `status` that the API answers with."""

    code: ClassVar[str] = "error"
    status: ClassVar[int] = 500
    key: str | None = None  # of its order, in what `place_many` returns


class ConfigError(FixsafeError):
    """The configuration, or a file that it names, is wrong."""

    code = "bad_config"
    status = 422


class AddressUnavailable(ConfigError):
    """A port to listen on is in use, or its address is not up yet."""


class StoreError(FixsafeError):
    """The data directory cannot be opened or written."""

    code = "store_failed"
    status = 503


class StoreBusy(StoreError):
    """Another gateway holds the data directory."""


class StoreUnwritable(StoreError):
    """A commit failed, as on a full disk."""


class ClusterError(FixsafeError):
    """This node cannot be part of the cluster."""

    code = "cluster_failed"
    status = 503


class Unauthorized(FixsafeError):
    """The token is missing or wrong."""

    code = "unauthorized"
    status = 401


class Forbidden(FixsafeError):
    """The token may not do this, or the request came from another web site."""

    code = "forbidden"
    status = 403


class NotFound(FixsafeError):
    """There is no such order or session."""

    code = "not_found"
    status = 404


class KeyConflict(FixsafeError):
    """The key was used before, with another body."""

    code = "key_conflict"
    status = 409


class WrongState(FixsafeError):
    """The order or session is not in a state that allows this."""

    code = "wrong_state"
    status = 409


class TooLarge(FixsafeError):
    """The request is over a size limit."""

    code = "too_large"
    status = 413


class InvalidRequest(FixsafeError):
    """The request is wrong. Nothing was stored or sent."""

    code = "invalid"
    status = 422


class OverLimit(InvalidRequest):
    """The order would breach one of the session's limits."""

    code = "over_limit"


class SessionClosed(InvalidRequest):
    """The session is outside its hours."""

    code = "session_closed"


class Halted(FixsafeError):
    """The gateway or the session is halted. Nothing was stored or sent."""

    code = "halted"
    status = 423


class Overloaded(FixsafeError):
    """Too much is waiting already. Nothing was stored or sent."""

    code = "overloaded"
    status = 429


class Unavailable(FixsafeError):
    """The gateway gave no answer. Repeat the call under the same key."""

    code = "unavailable"
    status = 503


class NotLeader(Unavailable):
    """Another node of the cluster leads, or none does. Nothing was stored or sent."""

    code = "not_leader"

    def __init__(self, message: str, leader: str | None = None) -> None:
        super().__init__(message)
        self.leader = leader  # its URL


class WaitTimeout(FixsafeError, TimeoutError):
    """The order did not get as far as asked in time. It is unaffected."""

    code = "timeout"
    status = 408
