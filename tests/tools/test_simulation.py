"""The first seeds of the deterministic simulation."""

from collections import Counter
from functools import cache

import pytest

from fixsafe.orders.account import Account
from tools.simulation import scenario
from tools.simulation.doubts import BY_PERSON
from tools.simulation.scenario import GENERIC, PROFILES, draw
from tools.simulation.violation import Violation
from tools.simulation.world import simulate

outcome_of = cache(simulate)  # two tests look at the same seeds


@pytest.mark.parametrize("seed", range(120))
def test_the_promises_hold(seed):
    """Replay a failure with: python -m tools.simulation --seed SEED --runs 1"""
    assert outcome_of(seed).faults.total()


@pytest.mark.parametrize("has_drop_copy", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_they_hold_for_callers_who_quote(seed, has_drop_copy):
    """Replay a failure with --quoting as well."""
    assert simulate(seed, has_drop_copy=has_drop_copy, is_quoting=True).faults.total()


@pytest.mark.parametrize(
    ("seeds", "modes"),
    [(range(24), {}), ((0, 1), {"is_clustered": True}), ((0, 1), {"has_drop_copy": True})],
    ids=["alone", "cluster", "drop copy"],
)
def test_they_hold_for_a_fix_client(seeds, modes):
    """Replay a failure with --clients as well."""
    heard = sum((simulate(seed, has_client=True, **modes).heard for seed in seeds), Counter())
    assert heard["35=9"] and heard["other reports"]
    assert modes or heard.keys() >= {"reports with 43=Y", "reports with 97=Y", "refused as stale"}


@pytest.mark.parametrize("seed", [41621, 41887])
def test_a_client_hears_of_no_overfill_while_a_session_catches_up_with_its_drop_copy(seed):
    assert simulate(seed, has_client=True, has_drop_copy=True).heard


def test_those_seeds_take_every_profile():
    assert {draw(seed).profile for seed in range(120)} == set(PROFILES)


def test_doubts_end_by_themselves_with_default_settings():
    scenarios = {seed: draw(seed) for seed in range(200)}
    seeds = [
        seed
        for seed, one in scenarios.items()
        if one.has_defaults and one.is_generic and one.can_find_filled_orders
    ]
    outcomes = [outcome_of(seed) for seed in seeds[:15]]
    endings = sum((outcome.doubts for outcome in outcomes), Counter())
    assert endings["absent, by the control"] > 0
    assert endings[BY_PERSON] < endings.total() / 2
    assert sum(outcome.restarts["comparisons of an order in doubt"] for outcome in outcomes) > 0


def test_most_seeds_use_default_settings_and_a_stated_fact_is_true():
    scenarios = [draw(seed) for seed in range(2000)]
    assert sum(one.has_defaults for one in scenarios) > 0.6 * len(scenarios)
    for one in (one for one in scenarios if one.profile in GENERIC):
        assert one.facts.get("lookup", one.rules.lookup) == one.rules.lookup
        assert one.facts.get("unique", one.rules.unique) == one.rules.unique
        assert one.facts.get("lag", 0) >= one.lag_max
        assert not (one.facts.get("sequence_proof") and "acts before it counts" in one.faults)
    drawn = {name for one in scenarios for name in (*one.faults, *one.quirks)}
    assert drawn >= {*scenario.QUIRKS, *scenario.LOSSY, *scenario.REST_FAULTS}


@pytest.mark.parametrize("profile", ["fix44", "binance-spot", "okx-rest"])
def test_a_seed_replays_exactly(profile):
    journals = []
    for _ in range(2):
        simulate(3, profile, lambda world: journals.append([*world.host.store.reader.messages()]))
    assert journals[0] == journals[1] != []


@pytest.mark.parametrize("method", ["_review", "_on_report"])
def test_a_bug_that_the_gateway_outlives_fails_the_run(monkeypatch, method):
    monkeypatch.setattr(Account, method, lambda *_: 1 / 0)
    with pytest.raises(Violation, match="no crash"):
        for seed in range(5):
            simulate(seed)
