"""What a seed stands for: a venue's rules, a session's settings, and which faults may strike."""

import itertools
import json
from dataclasses import dataclass
from datetime import UTC, datetime

from fixsafe.sim import Rules

MIDNIGHT = datetime(2030, 3, 6, tzinfo=UTC).timestamp()

# Consecutive seeds walk through every combination.
COMBINATIONS = list(
    itertools.product(
        ("fix42", "fix44", "fix50sp2"),
        ("open", "day"),
        ("none", "open", "all"),
        ("kept", "reset", "never"),
        ("ignore", "status"),
        (False, True),
    )
)

_STRIDE = 97  # coprime to their number, and long enough that neighbours differ

NEVER_REPLAY = ("binance-spot", "coinbase-exchange")  # a report made while we were away is lost

# Faults after which a report may never come.
LOSSY = ("no reply", "unknown outcome", "venue loses numbers", "sequence reset")
OTHER = (
    "cut",
    "half-open link",
    "slow link",
    "garbled",
    "never arrived",
    "reply lost",
    "late",
    "silent",
    "crash before commit",
    "crash after commit",
    "venue restart",
    "clock step",
    "lost answer to caller",
    "no room to send",
)


@dataclass(frozen=True)
class Scenario:
    rules: Rules
    session: dict
    faults: tuple[str, ...]
    start_utc: float
    storm: float  # seconds of faults and trading, before the calm
    fault_gap: float  # mean seconds between faults
    ack_timeout: float
    settle: float
    max_age: float
    resend: bool
    skew_max: float = 100  # within the session's clock margin

    @property
    def loses_reports(self):
        resets = self.rules.numbers == "reset" or self.session.get("reset_on_logon")
        never_replays = self.rules.venue in NEVER_REPLAY
        return resets or never_replays or any(fault in LOSSY for fault in self.faults)

    @property
    def lookup(self):
        """What a question by ClOrdID can find. Kraken's needs the OrderID."""
        return "none" if (self.rules.venue or "").startswith("kraken") else self.rules.lookup

    @property
    def meets_midnight(self):
        return self.start_utc > MIDNIGHT - 3600

    def config_text(self):
        recovery = ("ack_timeout", "settle", "max_age", "resend")
        tables = {
            "sessions.venue": self.session,
            "sessions.venue.recovery": {name: getattr(self, name) for name in recovery},
            "sessions.venue.venue": self.facts,
        }
        return "\n".join(
            line
            for name, table in tables.items()
            for line in (f"[{name}]", *(f"{key} = {json.dumps(v)}" for key, v in table.items()))
        )

    @property
    def facts(self):
        if self.rules.venue:
            return {}
        facts = {"unique": self.rules.unique, "lookup": self.rules.lookup}
        if self.settle == 1.0 and self.rules.poss_resend == "status":
            facts["sequence_proof"] = False
        if self.rules.lookup == "none" and self.rules.pending_reports:
            del facts["lookup"]  # the gateway finds out from the venue's reject
        return facts


def draw(seed, chance):
    profile, unique, lookup, numbers, poss_resend, pending = COMBINATIONS[
        seed * _STRIDE % len(COMBINATIONS)
    ]
    rules = Rules(
        unique=unique,
        lookup=lookup,
        numbers=numbers,
        poss_resend=poss_resend,
        pending_reports=pending,
        fills=chance.choice(("cross", "cross", "all", "parts")),
    )
    # Each run leaves some faults out, so that those left in are not drowned.
    faults = [fault for fault in OTHER if chance.random() < 0.6] or ["cut"]
    if chance.random() < 0.5:
        faults += [fault for fault in LOSSY if chance.random() < 0.6]
    elif chance.random() < 0.2 and numbers != "reset":
        faults.append("wrong verdict by a person")  # only a report can overturn it
    elif chance.random() < 0.3:
        # With lost reports too, a venue could deny a filled order in every way at once.
        faults.append("venue forgets what it read")
    session = {
        "profile": profile,
        "host": "127.0.0.1",
        "port": 1,
        "tls": False,
        "sender_comp_id": "CLIENT",
        "target_comp_id": "VENUE",
        "heartbeat": chance.choice((3, 10)),
        "reconnect": chance.choice((0.05, 0.5)),
        "logon_timeout": 2,
        "reset_on_logon": chance.random() < 0.05 and set(faults) <= {*OTHER, *LOSSY},
        "next_expected": profile != "fix42" and chance.random() < 0.25,
    }
    storm = chance.uniform(20, 60)
    return Scenario(
        rules,
        session,
        tuple(faults),
        start_utc=MIDNIGHT - (chance.uniform(0, storm) if chance.random() < 0.25 else 40_000),
        storm=storm,
        fault_gap=chance.choice((0.1, 0.25, 1.0)),
        ack_timeout=chance.choice((0.3, 1.0)),
        settle=chance.choice((0.3, 1.0, 2.0)),
        max_age=chance.choice((3.0, 10.0, 60.0)),
        resend=chance.random() < 0.9,
    )
