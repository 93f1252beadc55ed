"""The deterministic simulation with two nodes."""

from math import inf

import pytest

from fixsafe.cluster.losses import LossWatch
from fixsafe.cluster.member import Member
from fixsafe.gateway.clock import Clock
from tools.simulation import cluster
from tools.simulation.violation import Violation
from tools.simulation.world import simulate


@pytest.mark.parametrize("seed", [*range(30), 660, 42262])
def test_the_promises_hold(seed):
    """Replay a failure with: python -m tools.simulation --cluster --seed SEED --runs 1"""
    assert simulate(seed, is_clustered=True).faults.total()


def test_every_fault_of_a_cluster_strikes():
    struck = {name for seed in range(6) for name in simulate(seed, is_clustered=True).faults}
    assert struck >= set(cluster.FAULTS)


def ignore_the_lease(patch):
    patch.setattr(Member, "seconds_left", inf)


def take_an_unknown_outcome_for_success(patch):
    async def hope(member, statement):
        return await under_lease(member, statement) or True

    under_lease = Member._under_lease
    patch.setattr(Member, "_under_lease", hope)


def trust_a_restarted_server(patch):
    patch.setattr(LossWatch, "look", lambda *_: None)


def count_no_time_across_machines(patch):
    make = Clock.__init__
    patch.setattr(Clock, "__init__", lambda *given: make(*given[:5], idle_for=0.0))


@pytest.mark.parametrize(
    ("remove", "broken"),
    [
        (ignore_the_lease, "only the leader speaks"),
        (take_an_unknown_outcome_for_success, "only the leader|every turn|never lost|after commit"),
        (count_no_time_across_machines, "never stale"),
        (trust_a_restarted_server, "a leader has every turn"),
    ],
)
def test_it_catches_the_removal_of_a_rule(monkeypatch, remove, broken):
    remove(monkeypatch)
    with pytest.raises(Violation, match=broken):
        for seed in range(100):
            simulate(seed, "fix44", is_clustered=True)
