"""Real venues' FIX order entry, each written from its documentation and never from a profile."""

from dataclasses import fields, replace
from typing import Any

from fixsafe.sim.rules import Rules
from fixsafe.sim.venues.binance import BinanceSpot
from fixsafe.sim.venues.coinbase import CoinbaseExchange
from fixsafe.sim.venues.common import RealVenue
from fixsafe.sim.venues.gemini import Gemini
from fixsafe.sim.venues.kraken import KrakenDerivatives, KrakenSpot

DIALECTS: dict[str, type[RealVenue]] = {
    "kraken-spot": KrakenSpot,
    "kraken-derivatives": KrakenDerivatives,
    "binance-spot": BinanceSpot,
    "coinbase-exchange": CoinbaseExchange,
    "gemini": Gemini,
}
VENUES = tuple(DIALECTS)
# The ways to read what each venue's documents leave open, the most dangerous first.
READINGS = {name: dict(dialect.readings) for name, dialect in DIALECTS.items()}

_RULES = {field.name for field in fields(Rules)}


def venue_rules(name: str, **choices: Any) -> Rules:
    """`choices` are any of `READINGS[name]` and of the fields of `Rules`. Raises ValueError.

    `credentials` needs only those that differ from the examples.
    """
    if name not in DIALECTS:
        raise ValueError(f"there is no simulator of {name!r}: choose from {', '.join(VENUES)}")
    dialect, readings = DIALECTS[name], {}
    for key, values in READINGS[name].items():
        readings[key] = choices.get(key, values[0])
        if readings[key] not in values:
            raise ValueError(f"{key} is one of {', '.join(map(str, values))}")
    if unknown := choices.keys() - readings.keys() - _RULES:
        raise ValueError(f"{name} has no reading {min(unknown)}: it has {', '.join(readings)}")
    rules = {key: value for key, value in (readings | choices).items() if key in _RULES}
    rules["credentials"] = dialect.complete_credentials(choices.get("credentials", {}))
    return replace(dialect.defaults, venue=name, readings=readings, **rules)
