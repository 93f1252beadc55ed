"""The ways in which venues differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The defaults are those that the generic profiles assume."""

    comp_id: str = "VENUE"
    # How long a repeated ClOrdID is rejected: while its order is open, or for the UTC day too.
    unique: Literal["never", "open", "day"] = "open"
    # What 35=H sees. "all" adds orders that were closed or rejected on the same UTC day.
    lookup: Literal["none", "open", "all"] = "open"
    forgets_at_midnight: bool = True  # else "all" adds those of earlier days too
    # "kept" resets only for a client that the venue has no numbers for, "reset" at every Logon,
    # "never" only if the client asks.
    numbers: Literal["kept", "reset", "never"] = "kept"
    # 97=Y on an ID that the venue remembers: treated like any request, or given a status report.
    poss_resend: Literal["ignore", "status"] = "ignore"
    pending_reports: bool = False  # 150=A, 6 and E before the real answer
    rejects_have_order_id: bool = False  # else their 37 is NONE
    strict: bool = False  # validate what clients send against the version's dictionary
    # "cross" fills what is marketable at the reference price; "parts" fills every order slowly.
    fills: Literal["cross", "all", "none", "parts"] = "cross"
    reference_price: Decimal = Decimal(100)
    fee_rate: Decimal = Decimal(0)  # a taker's; a maker pays half
    parts: int = 4
    part_interval: float = 1

    # The rest is for a real venue's rules, and is set by `venue_rules`.
    venue: str | None = None
    credentials: Mapping[str, str] = field(default_factory=dict)
    readings: Mapping[str, Any] = field(default_factory=dict)  # of what its documents leave open
    symbol: str = "AAPL"
    symbols: str = r"(?s).+"  # the pattern of those that it lists
    renames: bool = False  # a cancel or an amend frees the ClOrdID that the order had
    rate_limits: bool = True  # the waits between connections too

    def rate_for(self, is_maker: bool) -> Decimal:
        return self.fee_rate / 2 if is_maker else self.fee_rate
