"""The deterministic simulation with two nodes."""

from math import inf
from types import SimpleNamespace

import pytest

from fixsafe.cluster.journal import Agreement, Peer
from fixsafe.cluster.losses import LossWatch
from fixsafe.cluster.member import Member
from fixsafe.gateway.clock import Clock
from fixsafe.store.records import Leadership
from tools.simulation import cluster
from tools.simulation.database import Database
from tools.simulation.timeline import Timeline
from tools.simulation.violation import Violation
from tools.simulation.world import simulate


@pytest.mark.parametrize("seed", [*range(30), 660, 42262, 301523])
def test_the_promises_hold(seed):
    """Replay a failure with: python -m tools.simulation --cluster --seed SEED --runs 1"""
    assert simulate(seed, is_clustered=True).faults.total()


def test_every_fault_of_a_cluster_strikes():
    struck = {name for seed in range(6) for name in simulate(seed, is_clustered=True).faults}
    assert struck >= set(cluster.FAULTS)


@pytest.mark.parametrize(("has_seen_b", "unheard"), [(False, []), (True, ["b"])])
def test_a_leader_waits_for_a_node_that_it_has_seen_since_the_outage(has_seen_b, unheard):
    timeline, losses = Timeline(0), LossWatch("a")
    database = Database(timeline, lease=1)
    database.create("id", Agreement("venue", ""), 0)
    database.read(Peer("b", "b", 0))
    timeline.time = 10
    losses.mind_outage_as_leader(database.claim(database.read(), "a", Peer("a", "a", 0), 1, None))
    last = Leadership("id", 1, "a", "a", "system", "timeline", False, ("a", "b"))
    assert database.append("a", 0, [SimpleNamespace(position=1, checksum=b"", data=b"")], 10)
    as_left = database.snapshot()
    database.restart(database.snapshot())
    if has_seen_b:
        database.read(Peer("b", "b", 1))
        losses.look(database.read(), last, 1, 20)
        losses.start_over()
        database.restart(as_left)
    losses.look(database.read(), last, 1, 30)
    assert losses.unheard == unheard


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
