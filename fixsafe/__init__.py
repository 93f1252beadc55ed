"""A FIX gateway that never places an order twice and never loses one."""

from importlib import import_module
from typing import TYPE_CHECKING

from fixsafe.errors import (
    ClusterError,
    ConfigError,
    FixsafeError,
    Forbidden,
    Halted,
    InvalidRequest,
    KeyConflict,
    NotFound,
    NotLeader,
    OverLimit,
    Overloaded,
    SessionClosed,
    StoreBusy,
    StoreError,
    TooLarge,
    Unauthorized,
    Unavailable,
    WaitTimeout,
    WrongState,
)

if TYPE_CHECKING:
    from fixsafe.client.clients import AsyncClient, Client
    from fixsafe.config.tokens import TokenInfo
    from fixsafe.gateway.gateway import Gateway
    from fixsafe.keywords import (
        AdjustmentFields,
        AdoptFields,
        InstrumentFields,
        OrderFields,
        ReplaceFields,
        ResolveFields,
        SelectionFields,
    )
    from fixsafe.messages import OutboundMessage
    from fixsafe.orders.model import Fee, Instrument, Status
    from fixsafe.orders.views import (
        Adjustment,
        ChainLink,
        ClusterInfo,
        Deadman,
        Event,
        Fill,
        ForeignReport,
        HaltState,
        Heartbeat,
        LegFill,
        Order,
        OrderPage,
        OrderSummary,
        Position,
        Reload,
        SessionInfo,
        StandardNames,
        Step,
        Trade,
    )
else:
    # Loaded on first use, so that a client pays for neither the server nor the store.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'fixsafe' has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, "fixsafe.orders.views")), name)


_HOMES = {
    "AsyncClient": "fixsafe.client.clients",
    "Client": "fixsafe.client.clients",
    "Gateway": "fixsafe.gateway.gateway",
    "OutboundMessage": "fixsafe.messages",
    "TokenInfo": "fixsafe.config.tokens",
    **dict.fromkeys(("Fee", "Instrument", "Status"), "fixsafe.orders.model"),
    **dict.fromkeys(("AdjustmentFields", "AdoptFields", "SelectionFields"), "fixsafe.keywords"),
    **dict.fromkeys(
        ("InstrumentFields", "OrderFields", "ReplaceFields", "ResolveFields"), "fixsafe.keywords"
    ),
}

__all__ = [
    "Adjustment",
    "AdjustmentFields",
    "AdoptFields",
    "AsyncClient",
    "ChainLink",
    "Client",
    "ClusterError",
    "ClusterInfo",
    "ConfigError",
    "Deadman",
    "Event",
    "Fee",
    "Fill",
    "FixsafeError",
    "Forbidden",
    "ForeignReport",
    "Gateway",
    "HaltState",
    "Halted",
    "Heartbeat",
    "Instrument",
    "InstrumentFields",
    "InvalidRequest",
    "KeyConflict",
    "LegFill",
    "NotFound",
    "NotLeader",
    "Order",
    "OrderFields",
    "OrderPage",
    "OrderSummary",
    "OutboundMessage",
    "OverLimit",
    "Overloaded",
    "Position",
    "Reload",
    "ReplaceFields",
    "ResolveFields",
    "SelectionFields",
    "SessionClosed",
    "SessionInfo",
    "StandardNames",
    "Status",
    "Step",
    "StoreBusy",
    "StoreError",
    "TokenInfo",
    "TooLarge",
    "Trade",
    "Unauthorized",
    "Unavailable",
    "WaitTimeout",
    "WrongState",
]


def __dir__() -> list[str]:
    return __all__
