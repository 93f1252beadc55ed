"""The first seeds of the deterministic simulation: every combination of the venue's rules."""

import pytest

from fixsafe.orders import verdicts
from fixsafe.sim import VENUES
from tools.simulation.scenario import COMBINATIONS
from tools.simulation.violation import Violation
from tools.simulation.world import simulate


@pytest.mark.parametrize("seed", range(len(COMBINATIONS)))
def test_the_promises_hold(seed):
    """Replay a failure with: python -m tools.simulation --seed SEED --runs 1"""
    faults, statuses = simulate(seed)
    assert faults.total() and statuses.total()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("venue", VENUES)
def test_they_hold_on_each_venues_profile(venue, seed):
    faults, statuses = simulate(seed, venue=venue)
    assert faults.total() and statuses.total()


@pytest.mark.parametrize(
    ("venue", "seed"),
    [
        (None, 1764),  # a report that may answer any of several sendings
        (None, 1943),  # a bust after a cancel that came too late
        (None, 3683),  # the day ends with a replace in doubt
        (None, 6812),  # a late, unlabelled reply
        (None, 7452),  # a late report voids a proof
        ("binance-spot", 346),  # a person looks before the order arrives
        ("gemini", 266),
    ],
)
def test_they_hold_in_rare_corners(venue, seed):
    faults, statuses = simulate(seed, venue=venue)
    assert faults.total() and statuses.total()


def test_a_seed_replays_exactly():
    journals = []
    for _ in range(2):
        simulate(3, lambda world: journals.append(list(world.host.store.reader.messages())))
    assert journals[0] == journals[1] != []


def test_it_catches_a_gateway_that_trusts_not_found(monkeypatch):
    def no_proof_needed(order, request, _attempt, inquiry, venue, now):
        return verdicts.no_trace(order, request, inquiry, venue, now)

    monkeypatch.setattr(verdicts, "absence", no_proof_needed)
    with pytest.raises(Violation, match=r"never twice|no false verdict"):
        for seed in range(len(COMBINATIONS)):
            simulate(seed)
