"""What a leader says of its standbys, with a lease of 10 s."""

from types import SimpleNamespace

from fixsafe.cluster.journal import Peer
from fixsafe.cluster.standbys import StandbyWatch


def said(watch, now, position, **peers):
    """Each peer is its position, and for how long it has been silent."""
    nodes = [Peer(f"{url}#1", url, *state) for url, state in peers.items()]
    cluster = SimpleNamespace(position=position, peers=[Peer("me#1", "me", 0), *nodes])
    alerts = watch.check(cluster, now)
    assert all(is_over == text.endswith("keeps up") for text, is_over in alerts)
    return [text.partition(",")[0] for text, _ in alerts]


def test_a_standby_that_lags_is_reported_once_and_again_when_it_keeps_up():
    watch = StandbyWatch("me#1", 10, 0)
    assert said(watch, 10, 100, b=(90, 0)) == []
    assert said(watch, 19, 190, b=(95, 0)) == []
    assert said(watch, 20, 200, b=(99, 0)) == ["the standby at b lags"]
    assert said(watch, 30, 300, b=(199, 0)) == []
    assert said(watch, 40, 400, b=(300, 0)) == ["the standby at b keeps up"]


def test_trailing_a_busy_leader_is_no_lag():
    watch = StandbyWatch("me#1", 10, 0)
    assert not any(said(watch, now, 1000 * now, b=(1000 * (now - 5), 0)) for now in range(5, 60))


def test_a_reload_has_a_lease_to_reach_a_standby():
    def check(now, *digests):
        peers = [Peer("b#1", "b", 0, digests=digests)]
        return watch.check(SimpleNamespace(position=0, peers=peers), now, ("l", "s", "t"))

    watch = StandbyWatch("me#1", 10, 0)
    assert check(10, "old", "s", "old") == []
    [(text, is_over)] = check(20, "old", "s", "old")
    assert "at b has other limits and tokens than the leader" in text and not is_over
    assert check(30, "l", "s") == [("the standby at b keeps up", True)]  # it serves no API


def test_each_standby_is_judged_by_itself():
    watch = StandbyWatch("me#1", 10, 0)
    assert said(watch, 10, 100, b=(100, 0), c=(50, 0)) == []
    assert said(watch, 20, 100, b=(100, 0), c=(50, 0)) == ["the standby at c lags"]
    assert said(watch, 30, 100, b=(100, 0), c=(50, 11)) == ["the standby at c is missing"]


def test_a_node_that_was_gone_before_the_term_is_no_standby():
    watch = StandbyWatch("me#1", 10, 0)
    assert said(watch, 9, 100, old=(100, 500)) == []
    assert said(watch, 10, 100, old=(100, 501)) == ["a standby is missing"]
    assert said(watch, 20, 100, old=(100, 511), b=(100, 0)) == ["a standby keeps up"]
