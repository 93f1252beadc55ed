import pytest

from tools.mutations import by_simulation
from tools.overrides import around, returns
from tools.removals import REMOVALS, removed


@pytest.mark.parametrize("name", REMOVALS)
def test_each_removal_replaces_real_code_and_puts_it_back(name):
    def targets():
        return [override.find()[2] for override in overrides]

    overrides = [override._replace(parameters=()) for override in REMOVALS[name].overrides]
    before = targets()
    with removed(name):
        assert all(was != now for was, now in zip(before, targets(), strict=True))
    assert targets() == before


def test_a_target_or_a_parameter_that_is_gone_is_noticed():
    with pytest.raises(AttributeError):
        returns("orders.recovery:no_such_rule", None).find()
    with pytest.raises(LookupError, match="no parameter wrong"):
        around("orders.recovery:review", lambda call, wrong: call()).find()


@pytest.mark.parametrize(
    ("name", "checkers"),
    [
        ("commit-then-send", ["bytes after commit"]),
        ("sequence-proof-is-off", ["never guessed", "never twice"]),
        ("ambiguous-reject-ends-nothing", ["never guessed", "states equal"]),
        ("a-reset-is-a-gap", ["states equal", "fills equal", "terms equal"]),
        ("a-copy-doubts-its-orders", ["states equal", "fills equal", "never twice", "never stale"]),
        ("a-deadline-outlasts-a-restart", ["a restart adds no certainty"]),
        ("fills-count-once", ["fills equal"]),
        ("inferred-fills-are-trades", ["trades add up"]),
        ("each-status-has-an-event", ["each status has an event"]),
        ("checkpoints-are-whole", ["store equals memory"]),
        ("commit-then-report", ["the client hears after commit"]),
        ("a-cl-ord-id-is-taken-once", ["one ClOrdID, one order", "one OrderID"]),
        ("a-resend-is-as-old-as-60", ["never stale"]),
        ("reports-outlast-a-reset", ["the client's trades add up", "one answer"]),
    ],
)
def test_the_simulation_catches_a_removal(name, checkers):
    assert (by_simulation(name, 200) or "nothing").partition(" (")[0] in checkers
