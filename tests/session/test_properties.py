"""Seeded runs: two sessions back to back on a bad link, and one against a babbling peer."""

import random
from collections import deque

import pytest

from fixsafe.instant import Instant
from fixsafe.session import (
    Close,
    Delivered,
    MessageStore,
    Role,
    SeqNums,
    Session,
    Settings,
    Transmit,
)
from fixsafe.wire.message import parse
from tests.session.peer import NOW, START, Peer


class Side:
    def __init__(self, role, sender, target, next_expected):
        self.settings = Settings(role, "FIX.4.4", sender, target, next_expected=next_expected)
        self.numbers, self.history = SeqNums(), MessageStore()
        self.sent, self.received, self.causes = [], [], set()

    def connect(self, now):
        self.session = Session(self.settings, self.numbers, now, history=self.history)
        self.wire = deque()

    def step(self, other, now, rng, *, faults):
        for _ in range(min(len(other.wire), rng.randrange(5))):
            data = other.wire.popleft()
            if not faults or rng.random() > 0.1:
                self.session.receive(parse(data), now)
        self.session.tick(now)
        if faults and self.session.logged_on and rng.random() < 0.5:
            self.sent.append(str(len(self.sent)))
            self.session.send("8", f"17={self.sent[-1]}\x01", now)
        for event in self.session.take():
            if isinstance(event, Transmit):
                self.wire.append(event.data)
            elif isinstance(event, Delivered):
                self.received.append(event.message.get(17))
            elif isinstance(event, Close):
                self.causes.add(event.cause.value)


@pytest.mark.parametrize("next_expected", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_every_message_arrives_once_and_in_order_through_losses_and_cuts(seed, next_expected):
    rng = random.Random(seed)
    client = Side(Role.INITIATOR, "C", "V", next_expected)
    venue = Side(Role.ACCEPTOR, "V", "C", next_expected)
    for step in range(2000):
        now, faults = Instant(step / 2, START + step / 2), step < 400
        cut = step == 0 or (faults and rng.random() < 0.02)
        if cut or client.session.closed or venue.session.closed:
            client.connect(now)
            venue.connect(now)
        client.step(venue, now, rng, faults=faults)
        venue.step(client, now, rng, faults=faults)
    assert len(client.sent) > 30
    assert (venue.received, client.received) == (client.sent, venue.sent)
    assert client.causes | venue.causes <= {"timeout", "protocol", "logout", "refused"}
    assert not client.session.gap_open
    assert not venue.session.gap_open


@pytest.mark.parametrize("seed", range(10))
def test_no_babble_crashes_a_session_or_delivers_a_number_twice(seed):
    rng = random.Random(seed)
    values = ["", "Y", "Y", "0", "1", "3", "9", "-1", "x", NOW, "9" * 18, "9" * 5000]
    field_tags = [7, 16, 36, 43, 58, 108, 112, 115, 122, 123, 789, 1409]
    for _ in range(100):
        peer = Peer(rng.choice(list(Role))).log_on()
        for _ in range(30):
            seq = peer.numbers.next_in + rng.choice([0, 0, 0, 0, 1, 2, 3, -1])
            fields = "|".join(f"{tag}={rng.choice(values)}" for tag in rng.sample(field_tags, 6))
            peer.say(f"35={rng.choice('0011223444A8888885')}|34={seq}|{fields}")
            peer.wait(rng.choice([0, 0, 0, 1, 11]))
        assert peer.delivered == sorted(set(peer.delivered))
        assert peer.numbers.next_in < 2**63
        assert peer.seen(Close) == ([peer.events[-1]] if peer.session.closed else [])
