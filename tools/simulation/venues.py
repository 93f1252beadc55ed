"""Scenarios on a real venue's profile, under a random reading of what its documents leave open."""

from dataclasses import replace

from fixsafe.sim import READINGS, venue_rules
from tools.simulation.scenario import LOSSY, NEVER_REPLAY, OTHER

_HEARTBEATS = {"binance-spot": 5, "gemini": 30}
_SECRETS = ("username", "password", "passphrase")
_SLOWER = 3  # these venues make us wait between logons


def at_venue(name, scenario, chance):
    readings = {key: chance.choice(values) for key, values in READINGS[name].items()}
    rules = venue_rules(name, fills=scenario.rules.fills, rate_limits=False, **readings)
    session = {key: scenario.session[key] for key in ("host", "port", "tls", "reconnect")}
    session |= {
        "profile": name,
        "heartbeat": _HEARTBEATS.get(name, 10),
        "logon_timeout": 2,
        "cancel_on_disconnect": name != "binance-spot" and chance.random() < 0.2,
    }
    for key, value in rules.credentials.items():
        session[key] = f"file:{key}" if key in _SECRETS else value
    faults = scenario.faults
    if name in NEVER_REPLAY:  # the rest are drawn only where every report comes
        faults = tuple(fault for fault in faults if fault in LOSSY + OTHER)
    return replace(
        scenario,
        rules=rules,
        session=session,
        faults=faults,
        storm=scenario.storm * _SLOWER,
        fault_gap=scenario.fault_gap * _SLOWER,
        skew_max=0.9,  # Binance takes a clock that is 1 s ahead, and Kraken 5 s
    )
