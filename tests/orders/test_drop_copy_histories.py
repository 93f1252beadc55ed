"""Whatever the session and its drop copy lose or delay, a total is right or in doubt."""

import pytest

from tests.orders.witnesses import Habits, Witnesses, make_history

SEEDS = range(1000)
SAME_IDS, OWN_IDS = Habits(), Habits(own_ids=True)
AE, OWN_AE = Habits(trade_captures=True), Habits(trade_captures=True, own_ids=True)


def play(folder, habits, steps):
    rig = Witnesses(folder, habits, "gtc" if "n" in steps else "day")
    try:
        rig.play(steps)
        order = rig.order()
        assert sum(one.net_qty for one in rig.store.reader.positions()) == order.filled_qty
        return rig, order
    finally:
        rig.store.close()


@pytest.mark.parametrize("first", SEEDS[::50])
def test_a_total_is_right_or_in_doubt(tmp_path, first):
    for seed in range(first, first + 50):
        habits, steps = make_history(seed)
        rig, order = play(tmp_path / str(seed), habits, steps)
        if order.status != "in_doubt":
            assert rig.is_right(order.filled_qty), (seed, habits, steps)
        elif not habits.halves:  # a doubt stays only where a report was lost
            assert "!" in steps or "/" in steps, (seed, habits, steps)


@pytest.mark.parametrize(
    ("habits", "steps"),
    [
        (SAME_IDS, "C- f10 f40 S< f50 S> C! S- c2:30 S! b1 w"),
        (SAME_IDS, "f100/s S- C- S! b1/C f10 x/c b2 C+ w"),
        (OWN_IDS, "C- C! S- f100/s w c1:20/C C< S+ C> C- C+ w"),
        (OWN_IDS, "S- f30 f70 b1/S K f20 C- C+ S! w"),
        (AE, "f30 C- S- C! c1:20 K b1/S S! S< f20/c S> b2 w"),
        (AE, "f20 f20/s K S- f20/s C- f20 f20 c4:20 c1:10/c C+ S+ w"),
        (OWN_AE, "f100 C- S- b1 f20 C! f20 K f20 S! w"),
        (OWN_AE, "f20/s f20 f20 S- f20 x b4 S+ S- c2:20/s b3/c b2/C S+ w"),
        (Habits(False, True, "S"), "f20 b1 f20 S- b2 K x S! w"),
        (Habits(True, True, "C"), "K f20 C- f20 b2 c1:30 b1/C x S- C! S! w"),
        (Habits(True, True, lookup="open"), "f20 b1 S- f20 C< c2:30 S! x C> w"),
        (Habits(False, True, "S", "none"), "K f20 S< f20 f20/s f20 c3:16/C S> w"),
        (Habits(False, True, lookup="none"), "S- f20 C< S! f20 f20 x C> S- b3/S c1:30 w S! w"),
        (Habits(False, True, lookup="none"), "f20 f20/s b1 K c2:20 S- C- w C+ f20/c C- C+ S! w"),
        (Habits(False, True, lookup="none"), "f40 C- S- f40 S+ w c1:16/C b2 S- c1:20/C S+ C! w"),
        (Habits(False, True, "C", "none"), "C- f30/s C+ w S< b1 w f10 c2:20/C S> w"),
        (Habits(False, True, "S"), "f100/s S- c1:20/s f30/c w C- C+ S! w"),
        (Habits(False, True, lookup="none"), "C- S- f20 K C! n S! w"),
        (Habits(False, True, lookup="none"), "C- f20 S- c1:30 n C! f20 S! w"),
        (OWN_AE, "C- f100 S< b1 C! f20 w"),
        (SAME_IDS, "f40 f10 C- f50/c b3/c f40 C! w"),
        (SAME_IDS, "f20/s f20 f20 S- f20/s f20 c1:10 w"),
        (OWN_AE, "C- S- f20 n f80 S! C! w"),
        (OWN_IDS, "f40 C- S- n f30 f10 x C! S! w"),
        (OWN_AE, "f20 b1 S- f20 C< c2:30 S! n C> w"),
        (AE, "S- f20 S! C- f20 c1:20 n w C! C- f20 b3 C+ w"),
        (Habits(True, True, "C", "open"), "C- f10/c S- n f90 S! b2 C! w"),
        (Habits(False, True, "C"), "f30 f20 S- b1 w r f10 w"),
        (Habits(False, True, "C", "none"), "f20 b1/C f20 f20 w r f20/c S- f20 S! w"),
        (Habits(False, True, "S", "open"), "f20/s f20/s S< b2 c1:16 f20/c x/c C- C+ S> w"),
        (Habits(False, True, "S", "none"), "f30 f20 S- f20 c3:16 n C- S+ w"),
        (Habits(True, True, "S", "none"), "f20 c1:20 f20 C< w S- f20 f20 x C> b3/c S+ w"),
        (Habits(True, lookup="none"), "f20/s C- f20 K w S- f20 S! C+ w"),
        (OWN_AE, "f20 S- n f20 f20 C< C> f20 f20 C< S! c2:20 C> w"),
        (OWN_AE, "C< C> w w r S< f20/s w n/c f20 S> w"),
        (Habits(True, True, lookup="none"), "f20 b1 S- f20 n S! C- f20 K C! w"),
        (OWN_IDS, "C- S- f40 C! n f40/s x/c K C- S! C+ w"),
        (Habits(True, True, lookup="open"), "w r f10/c C< S< c1:16 w S> n C> w"),
        (Habits(True, True, lookup="open"), "f20 n f20/c w f20 C- w c2:30 f20/c f10/s C+ w"),
        (Habits(True, lookup="none"), "f100/c w r w w C- c1:30/c f10 C! w"),
        (Habits(True, lookup="none"), "C- S- C! w f20 n f20 S! f20 c2:30 f20 w"),
        (Habits(True, True, lookup="none"), "f20 f20/c C- c2:30 w r f20/s x w r C+ S- S! w"),
        (SAME_IDS, "S- C- f20 w r C! C< x b1/S S! C> w"),
        (AE, "f40/c C- S< f20 f40 w b1/C S> f10 C! w"),
        (Habits(True, lookup="none"), "f30 C- S< f70 w b2 C! f70/c C- C+ S> w"),
        (Habits(False, True, "C", "none"), "f10 S- n C- f30 f20 n w r C! f30 C- n S! C+ w"),
        (Habits(False, True, "S", "none"), "S< f100 c1:10/S w n f90/c S> w"),
        (Habits(True, True, lookup="none"), "f20 n S- C- C+ f20 f20 f20 S! b4 w"),
        (Habits(False, True, "C", "none"), "f20 n S< f20/c S> K S< c2:20 S> S< b2 w f20/c S> w"),
    ],
)
def test_a_history_that_hides_a_revision_or_a_fill(tmp_path, habits, steps):
    rig, order = play(tmp_path, habits, steps)
    assert order.status == "in_doubt" or order.filled_qty == rig.totals[-1]


@pytest.mark.parametrize(
    ("habits", "steps"),
    [
        (Habits(False, True, "C"), "f20 f20 w f20 c2:20 C< f20 b1 C> w"),
        (Habits(False, True, "C"), "f20 K C- f20 w f20 b2 C+ w"),
        (Habits(False, True, "C"), "f100 S< C< b1 f100 c2:16 w S> C> w"),
        (Habits(False, True, "S"), "f20 f20 C- f20 b2 K C+ w"),
        (Habits(True, True, "C", "open"), "S< f40 f40 f20 C- S> C+ w"),
        (Habits(True, True, lookup="none"), "S< f20 b1 w S> w"),
        (Habits(False, True, "C", "none"), "C< f30 n C> w"),
        (Habits(False, True, "C", "none"), "S- f20 n S+ w f10 w"),
        (Habits(True, True, "S"), "f20 f30 f30 w n f10 f10 b4 w"),
        (OWN_IDS, "f20 S- f20 n f20 f10 n S+ w"),
        (OWN_IDS, "S< f20 n w f20 w n f20 C- S> C+ w"),
        (AE, "S- f10 n f10 f30 c2:16 S+ w"),
        (OWN_IDS, "S< f40 n w f40 w n S> f20 w"),
        (OWN_IDS, "f40 b1 f20 n S< f30 n S> f20 C- f20 C+ w"),
        (Habits(False, True, "C"), "C- C+ S< f10 C< c1:30 C> S> w"),
    ],
)
def test_a_side_that_is_only_late_leaves_no_doubt(tmp_path, habits, steps):
    rig, order = play(tmp_path, habits, steps)
    assert order.status != "in_doubt"
    assert order.filled_qty == rig.totals[-1]
