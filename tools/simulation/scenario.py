"""What a seed stands for: a venue's ways, a session's settings, and which faults may strike.

A setting states a fact only if it is true of the venue that was drawn.
"""

import random
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal

from fixsafe.sim import READINGS, VENUES, Rules, venue_rules
from fixsafe.sim.rest import NAMES

GENERIC = ("fix42", "fix44", "fix50sp2")
REST = tuple(f"{name}-rest" for name in NAMES)
PROFILES = (*GENERIC, *VENUES, *REST)

MIDNIGHT = datetime(2030, 3, 6, tzinfo=UTC).timestamp()
TICK = Decimal("0.01")  # of prices, at a venue that rounds them
PORTS = (1, 2)  # of the venue's two hosts. Nothing connects to them.
NO_ADDRESS = "http://127.0.0.1:1"  # likewise

# Ways of a venue on a generic profile. `broker.py` has each.
QUIRKS = (
    "no 790",
    "no 112",
    "not found as a reject",
    "not found by 35=j",
    "not found by a bare 35=j",
    "reject by a bare 35=j",
    "bare duplicate reject",
    "cancel keeps OrdStatus",
    "finds the latest ID only",
    "forgets IDs at a reset",
    "hangs up on a low Logon",
    "rounds",
)

QUOTING_QUIRKS = (
    "status reply echoes the ClOrdID",
    "fills repeat the first terms",
    "reports under the first ClOrdID",
    "lookup ignores the OrderID",
)
FORM_QUIRKS = ("fills have LastPx in 44", "status replies have no 38")

MACHINE_FAULTS = (
    "crash before commit",
    "crash after commit",
    "reboot",
    "clock step",
    "lost answer to caller",
)
FIX_FAULTS = (
    "cut",
    "half-open link",
    "slow link",
    "garbled",
    "no room to send",
    "never arrived",
    "reply lost",
    "late",
    "silent",
    "venue restart",
)
BROKER_FAULTS = ("status request fails", "report repeated", "amended by the broker")
QUOTING_FAULTS = ("restated", "replace rejected", "restatement crosses a replace")
REST_FAULTS = (
    "REST never-arrived",
    "REST rate-limited",
    "REST late",
    "REST reply-lost",
    "REST slow",
    "REST dressed",
    "REST http-500",
    "REST junk",
    "REST cut-off",
    "REST redirect",
    "REST unreachable",
    "lookup lags",
)
CLIENT_FAULTS = (
    "client's link cut",
    "client's link half-open",
    "client's link slow",
    "client's link garbled",
    "client cut off",
    "client stops reading",
    "client crashes",
    "client resets",
    "client logs out",
    "client's numbers reset by a person",
    "client's numbers set by a person",
)
# After these, a report may never come.
LOSSY_FIX_FAULTS = ("no reply", "unknown outcome", "venue loses numbers", "sequence reset")
LOSSY_BROKER_FAULTS = (
    "numbers skipped",
    "unreadable fill",
    "unknown OrdStatus",
    "history lost",
    "changed host",
)
LOSSY = {*LOSSY_FIX_FAULTS, *LOSSY_BROKER_FAULTS}
LOSSY |= {"acts before it counts", "old copy", "oversized fill", "report gap-filled"}

_NEVER_REPLAY = ("binance-spot", "coinbase-exchange")  # a report made while we were away is lost
_HEARTBEATS = {"binance-spot": 5, "gemini": 30}
_SECRETS = ("username", "password", "passphrase")
_DEFAULT_PACE = 10.0
FEW_FAULTS = 3


@dataclass
class Scenario:
    profile: str
    rules: Rules | None  # of a FIX venue
    session: dict  # the configuration's table
    faults: list[str]
    pace: float = _DEFAULT_PACE  # about `settle`; the gaps between orders and faults scale with it
    quirks: set[str] = field(default_factory=set)
    skew_max: float = 0.9  # Binance takes a clock that is 1 s ahead
    lag_max: float = 0.0  # of the lookup
    storm: float = 0.0  # seconds of faults and trading, before the calm
    order_gap: float = 0.0  # mean seconds between callers' requests
    fault_gap: float = 0.0  # likewise
    person_gap: float = 0.0  # likewise, between a person's looks at the doubts
    start_utc: float = MIDNIGHT - 40_000
    closed_for: int = 0  # seconds on each side of midnight
    is_quoting: bool = False  # few orders, which mostly rest, and are replaced over and over
    is_clustered: bool = False
    has_drop_copy: bool = False
    client: dict | None = None  # the configuration's table for a FIX client
    client_day_rolls: float | None = None  # then its ClOrdIDs start again, and a second storm comes

    @property
    def facts(self):
        return self.session.get("venue", {})

    @property
    def has_defaults(self):
        """The configuration states no fact about the venue, and changes no time of recovery."""
        return not (self.facts or "recovery" in self.session)

    @property
    def is_generic(self):
        return self.profile in GENERIC

    @property
    def rest_venue(self):
        """The name of the mock that takes the orders or the lookups, if there is one."""
        is_used = self.rules is None or "lookup" in self.session
        return self.profile.removesuffix("-rest") if is_used else None

    @property
    def can_find_filled_orders(self):
        if self.is_generic:
            return self.rules.lookup == "all" and "blind lookup" not in self.quirks
        return bool(self.rest_venue) or self.rules.readings.get("status_sees", "open") != "open"

    @property
    def meets_midnight(self):
        return self.start_utc > MIDNIGHT - 3600

    @property
    def resets_numbers(self):
        at_logon = self.rules.numbers == "reset" or self.session.get("reset_on_logon")
        return bool(at_logon or self.closed_for)

    @property
    def loses_reports(self):
        if self.rules is None or self.profile in _NEVER_REPLAY:
            return True
        return self.resets_numbers or not LOSSY.isdisjoint(self.faults)


def draw(seed, profile=None, has_drop_copy=False, has_client=False, is_quoting=False):
    """Of every 20 seeds, 14 take a generic profile, 4 a FIX venue's, and 2 a REST venue's."""
    chance = random.Random(f"{seed} scenario")
    lap, place = divmod(seed, 20)
    if profile is None and has_drop_copy:
        profile = GENERIC[seed % len(GENERIC)]
    elif profile is None and place % 5 == 3:
        profile = VENUES[(4 * lap + place // 5) % len(VENUES)]
    elif profile is None and place % 10 == 9:
        profile = REST[(2 * lap + place // 10) % len(REST)]
    profile = profile or GENERIC[seed % len(GENERIC)]
    make = _generic if profile in GENERIC else _fix_venue if profile in VENUES else _rest_venue
    scenario = make(profile, chance)
    scenario.has_drop_copy = has_drop_copy
    scenario.faults += _some(MACHINE_FAULTS, 0.6, chance) or ["crash after commit"]
    scenario.faults += _some(["halt"], 0.2, chance)
    if chance.random() < 0.3:  # among many faults, the next one often mends what the last one did
        scenario.faults = chance.sample(scenario.faults, min(len(scenario.faults), FEW_FAULTS))
    if "changed host" in scenario.faults and chance.random() < 0.5:
        scenario.session["backup_hosts"] = [{"host": "127.0.0.1", "port": PORTS[1]}]
    # Kraken's REST API would take hours to answer the questions of a busy run.
    is_busy = chance.random() < 0.2 and scenario.rest_venue != "kraken-spot"
    scenario.order_gap = (0.06 if is_busy else 0.6) * scenario.pace
    scenario.storm = chance.uniform(10, 20) * scenario.order_gap * 3 + 3 * scenario.pace
    scenario.fault_gap = chance.choice((0.1, 0.25, 0.6)) * scenario.pace
    scenario.person_gap = (0.3 if chance.random() < 0.1 else 20) * scenario.pace
    if scenario.is_generic and chance.random() < 0.3:
        _cross_midnight(scenario, chance)
    if scenario.is_generic and not scenario.loses_reports and chance.random() < 0.3:
        scenario.faults.append("wrong verdict by a person")  # only a report can overturn it
    if is_quoting:
        _add_quoting(scenario, random.Random(f"{seed} quoting"))
    if has_client:
        _add_client(scenario, random.Random(f"{seed} client"))
    return scenario


def _add_quoting(scenario, chance):
    scenario.is_quoting = True
    scenario.faults += _some(["wrong verdict on a replace"], 0.4, chance)
    if scenario.rules and scenario.rules.fills == "all":
        scenario.rules = replace(scenario.rules, fills="cross")
    if scenario.is_generic:
        scenario.faults += _some(QUOTING_FAULTS * 2, 0.5, chance)
        scenario.quirks.update(_some(QUOTING_QUIRKS, 0.3, chance))
        loses_track = scenario.quirks >= {
            "reports under the first ClOrdID",
            "lookup ignores the OrderID",
        }
        loses_track |= scenario.meets_midnight  # when its lookup forgets the orders that have ended
        shows_total = scenario.can_find_filled_orders and not loses_track
        if shows_total or not scenario.loses_reports:
            scenario.quirks.update(_some(["14=0 on cancels"], 0.4, chance))
        scenario.quirks.update(_some(FORM_QUIRKS, 0.15, chance))
        scenario.faults += _some(["status report unasked"], 0.3, chance)
        if not scenario.lag_max:  # or nothing would tell an old reply from a new report
            scenario.quirks.update(_some(["status replies are unmarked"], 0.25, chance))


def _add_client(scenario, chance):
    scenario.client = client = {
        "listen": "127.0.0.1:4",  # nothing listens there
        "allow": ["127.0.0.1"],
        "version": chance.choice(GENERIC),
        "sender_comp_id": "FIXSAFE",
        "target_comp_id": "OMS",
        "session": "venue",
        "cancel_on_disconnect": chance.random() < 0.15,
        "reset_on_logon": chance.random() < 0.1,
    }
    count = chance.randint(1, len(CLIENT_FAULTS) if len(scenario.faults) > FEW_FAULTS else 2)
    scenario.faults += chance.sample(CLIENT_FAULTS, count)
    # In a store from yesterday, a ClOrdID rightly names yesterday's order.
    is_apt = "old copy" not in scenario.faults and scenario.rest_venue != "kraken-spot"
    if is_apt and not scenario.meets_midnight and chance.random() < 0.25:
        scenario.storm /= 2
        scenario.client_day_rolls = rolls = 7200.0
        time = datetime.fromtimestamp(scenario.start_utc + rolls, UTC)
        client |= {"ids_restart": True, "schedule": {"zone": "UTC", "day_rolls": f"{time:%H:%M}"}}


def _some(choices, share, chance):
    """Each run leaves some out, so that those left in are not drowned."""
    return [choice for choice in choices if chance.random() < share]


def _generic(profile, chance):
    rules = Rules(
        unique=chance.choice(("open", "open", "day", "never")),
        lookup=chance.choice(("none", "open", "all", "all")),
        numbers=chance.choice(("kept", "kept", "never", "never", "reset")),
        poss_resend=chance.choice(("ignore", "status")),
        pending_reports=chance.random() < 0.5,
        fills=chance.choice(("cross", "cross", "all", "parts")),
        rejects_have_order_id=chance.random() < 0.5,
    )
    session = {
        "profile": profile,
        "host": "127.0.0.1",
        "port": PORTS[0],
        "tls": False,
        "sender_comp_id": "CLIENT",
        "target_comp_id": "VENUE",
    }
    faults = _some(FIX_FAULTS + BROKER_FAULTS, 0.6, chance)
    scenario = Scenario(profile, rules, session, faults, skew_max=60)
    scenario.quirks.update(_some(QUIRKS, 0.15, chance))
    if chance.random() < 0.4:
        _state_facts(scenario, chance)
    elif rules.lookup != "none" and chance.random() < 0.1:
        scenario.quirks.add("blind lookup")
    if chance.random() < 0.6:
        faults += _some((*LOSSY_FIX_FAULTS, *LOSSY_BROKER_FAULTS), 0.4, chance)
        faults += _some(["old copy"], 0.3, chance) + _some(["oversized fill"], 0.03, chance)
        if not scenario.facts.get("sequence_proof"):
            faults += _some(["acts before it counts"], 0.6, chance)
        session["reset_on_logon"] = chance.random() < 0.1
        if rules.lookup != "none":  # else nothing could tell it from a skipped Heartbeat
            faults += _some(["report gap-filled"], 0.4, chance)
    session["next_expected"] = profile != "fix42" and chance.random() < 0.2
    scenario.rules = replace(rules, part_interval=scenario.pace)
    return scenario


def _state_facts(scenario, chance):
    rules, facts = scenario.rules, {}
    if chance.random() < 0.7:
        facts["lookup"] = rules.lookup
    if rules.unique == "day" and chance.random() < 0.8:
        facts["unique"] = "day"
    if chance.random() < 0.5:
        facts["sequence_proof"] = True
    if chance.random() < 0.15:
        facts["keeps_id"] = True
    scenario.pace = chance.choice((0.5, 1.0, 2.0))
    if rules.lookup != "none" and chance.random() < 0.25:
        facts["lag"] = scenario.lag_max = scenario.pace * chance.choice((3, 8))
        scenario.faults.append("lookup lags")
    recovery = {
        "ack_timeout": scenario.pace * chance.choice((0.3, 1.0)),
        "settle": scenario.pace,
        "max_age": scenario.pace * chance.choice((3, 10, 60)),
        "resend": chance.random() < 0.9,
    }
    scenario.session |= {
        "heartbeat": chance.choice((3, 10)),
        "reconnect": chance.choice((0.05, 0.5)),
        "logon_timeout": 2,
        "recovery": recovery,
        "venue": facts,
    }


def _cross_midnight(scenario, chance):
    """Day orders end then. A schedule may close the session around it, and reset the numbers."""
    scenario.start_utc = MIDNIGHT - chance.uniform(0.3, 1.05) * scenario.storm
    if chance.random() < 0.5:
        scenario.closed_for = away = int(3 + 2 * scenario.pace)
        scenario.session["schedule"] = {
            "zone": "UTC",
            "hours": f"00:00:{away:02}-23:59:{60 - away}",
            "reset": "00:00",
            "day_rolls": "00:00",
        }
        scenario.rules = replace(scenario.rules, fills="cross")  # nothing trades after the close
    can_learn_of_it = scenario.closed_for or scenario.rules.lookup != "none"
    if can_learn_of_it and (scenario.closed_for or chance.random() < 0.5):
        scenario.quirks.add("ends the day silently")
        scenario.skew_max = min(1.0, scenario.pace / 4)  # a schedule needs a clock that is right


def _fix_venue(name, chance):
    readings = {key: chance.choice(values) for key, values in READINGS[name].items()}
    fills = chance.choice(("cross", "cross", "all", "parts"))
    rules = venue_rules(name, fills=fills, part_interval=5, rate_limits=False, **readings)
    session = {
        "profile": name,
        "host": "127.0.0.1",
        "port": PORTS[0],
        "tls": False,
        "heartbeat": _HEARTBEATS.get(name, 10),
        "cancel_on_disconnect": name != "binance-spot" and chance.random() < 0.2,
    }
    for key, value in rules.credentials.items():
        session[key] = Secret(value) if key in _SECRETS else value
    faults = _some(FIX_FAULTS, 0.6, chance)
    if chance.random() < 0.5:
        faults += _some((*LOSSY_FIX_FAULTS, "old copy"), 0.5, chance)
    scenario = Scenario(name, rules, session, faults)
    if name in NAMES and chance.random() < 0.6:
        session["lookup"] = {"url": NO_ADDRESS}
        if name == "binance-spot":
            scenario.quirks.update(_some(["the lookup has the session's key"], 0.5, chance))
        faults += _some(REST_FAULTS, 0.25, chance)
        faults += _some(["lookup of another account"], 0.4, chance)
        _draw_rest_lookup(scenario, chance)
    return scenario


def _rest_venue(profile, chance):
    faults = _some(REST_FAULTS, 0.6, chance) + _some(["old copy"], 0.15, chance)
    scenario = Scenario(profile, None, {"profile": profile, "url": NO_ADDRESS}, faults)
    _draw_rest_lookup(scenario, chance)
    if chance.random() < 0.3:
        # The mocks act on a request by its expiry, or never.
        scenario.lag_max = chance.choice((0, 0, 22))
        scenario.session |= {"venue": {"lag": scenario.lag_max}, "recovery": {"settle": 2}}
    return scenario


def _draw_rest_lookup(scenario, chance):
    scenario.lag_max = chance.choice((22, 180))
    scenario.quirks.update(_some(["lookup omits some filled orders"], 0.2, chance))


class Secret(str):
    """A value that the configuration takes only from a file."""
