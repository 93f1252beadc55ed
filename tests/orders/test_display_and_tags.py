"""A replace of `display_qty` and `tags`, which no report shows."""

import pytest

from fixsafe.errors import InvalidRequest, KeyConflict
from fixsafe.wire.validation import validate

PARTIES = [[453, "2"], [448, "A"], [447, "D"], [452, "1"], [448, "B"], [447, "D"], [452, "3"]]
ONE_PARTY = [[453, "1"], [448, "C"], [447, "D"], [452, "1"]]
BY_ORDER_ID = {"lookup": "none", "lookup_by_order_id": True}
SAME_TERMS = "39=0|38=100|44=10|14=0"


def accept(rig):
    sent = rig.sent("G")[-1]
    rig.report(sent.get(11), f"41={sent.get(41)}|150=5|39=0|14=0")


def outcomes(rig):
    return [link.status for link in rig.order().chain]


def test_they_are_the_orders_only_once_the_venue_accepts_them(rig):
    x = rig.working(display_qty="10", tags={100: "XNAS", 58: "one"})
    y = rig.replace(display_qty="20", tags={58: "two"})
    link = rig.order().chain[1]
    assert (link.display_qty, link.tags) == (20, ((100, "XNAS"), (58, "two")))
    rig.says(f"35=9|11={y}|41={x}|37=V-k|39=0|434=2|102=2|58=No")
    rig.replace(key="r2", tags={110: "5"})
    assert rig.order().tags == ((100, "XNAS"), (58, "one"))
    accept(rig)
    rig.restart()
    rig.connect()
    rig.replace(key="r3", price="11")
    sent = [tuple(map(one.get, (111, 100, 58, 110))) for one in rig.sent("G")]
    assert sent == [("20", "XNAS", "two", None), *[("10", "XNAS", "one", "5")] * 2]
    assert "display qty 20, 58=two" in rig.story()
    assert rig.replace(display_qty="20.0", tags={58: "two"})
    with pytest.raises(KeyConflict, match="tags"):
        rig.replace(display_qty="20", tags={58: "three"})


def test_replaces_that_wait_are_merged(rig):
    rig.working(tags={58: "one"})
    rig.replace(price="11")
    rig.replace(key="r2", display_qty="0", tags={58: "two", 110: "5"})
    rig.replace(key="r3", qty="90", tags={110: "6"})
    accept(rig)
    accept(rig)
    order = rig.order()
    assert (order.qty, order.price, order.display_qty) == (90, 11, 0)
    assert (dict(order.tags), len(rig.sent("G"))) == ({58: "two", 110: "6"}, 2)


def test_a_group_is_changed_whole(rig):
    rig.working(tags=[*PARTIES, [100, "XNAS"]])
    with pytest.raises(InvalidRequest, match="whole group, with 447, 452, 453"):
        rig.replace(tags={448: "C"})
    rig.replace(tags=ONE_PARTY)
    accept(rig)
    rig.cancel()
    assert rig.order().tags == ((100, "XNAS"), *map(tuple, ONE_PARTY))
    assert rig.sent("F")[0].get(448) == "C"
    assert [validate(m, rig.route.plan.dictionary) for m in rig.wire] == [None] * len(rig.wire)


def test_a_tag_cannot_undo_a_peg(rig):
    rig.working(type="peg_mid")
    rig.replace(tags={18: "G"})
    assert rig.sent("G")[0].get(18) == "M G"


def test_a_wrong_change_is_refused(make_rig):
    rig = make_rig(replace_tags={"21": "3"})
    rig.working(post_only=True, tags=[[65, "A"], [354, "1"], [355, "x"], [9001, "a"], [9001, "b"]])
    for fields, words in (
        *(({"tags": {tag: "B"}}, "what the order is in") for tag in (65, 461, 206, 231, 57, 128)),
        ({"tags": {554: "word"}}, "no secret"),
        ({"tags": {44: "11"}}, "set price instead"),
        ({"tags": {41: "1"}}, "fixsafe sets this"),
        ({"tags": {18: "G"}}, "post_only sets it too"),
        ({"tags": {21: "1"}}, "replace_tags"),
        ({"tags": {355: "longer"}}, "length in bytes"),
        ({"tags": {58: "a\x01b"}}, "unprintable"),
        ({"tags": dict.fromkeys(range(7000, 7256), "1")}, "over 256"),
        ({"tags": {}}, "a replace needs"),
        ({"display_qty": "101"}, "from 0 to qty, 100"),
        ({"display_qty": "60", "qty": "50"}, "from 0 to qty, 50"),
        ({"display_qty": "-1"}, "from 0 to qty"),
    ):
        with pytest.raises(InvalidRequest, match=words):
            rig.replace(**fields)
    assert rig.replace(tags={65: "A", 58: "the same suffix"})


def test_a_replace_that_keeps_the_rest_carries_only_its_own_tags(make_rig, tmp_path):
    layout = "replace = [11, 41, 55, 54, 40, 38, 44, 110]\nreplace_keeps = true"
    (tmp_path / "own.toml").write_text(f'extends = "fix44"\n[messages]\n{layout}')
    rig = make_rig(profile=str(tmp_path / "own.toml"))
    rig.working(display_qty="10")
    for fields in ({"display_qty": "5"}, {"tags": {58: "x"}}):
        with pytest.raises(InvalidRequest, match="replace cannot carry it"):
            rig.replace(**fields)
    rig.replace(tags={110: "5"})
    assert rig.sent("G")[0].get(110) == "5"


def test_a_replace_that_can_only_lower_qty_changes_neither(make_rig):
    rig = make_rig(venue={"replace_only_reduces": True})
    rig.working()
    with pytest.raises(InvalidRequest, match="only lower qty"):
        rig.replace(qty="50", display_qty="5")


@pytest.mark.parametrize("change", [{"display_qty": "5"}, {"tags": {58: "new"}}])
class TestUnanswered:
    def lose(self, rig, change):
        names = rig.working(), rig.replace(**change)
        rig.reconnect()
        return names

    def is_changed(self, rig):
        return bool(rig.order().display_qty or rig.order().tags)

    def test_its_cl_ord_id_shows_that_it_took_effect(self, rig, change):
        _, y = self.lose(rig, change)
        rig.answer(rig.take("H")[0], SAME_TERMS)
        assert self.is_changed(rig) and rig.order().cl_ord_id == y

    def test_or_that_it_did_not_and_the_same_body_is_resent(self, rig, change):
        x, _ = self.lose(rig, change)
        rig.serve(11, lambda q: rig.answer(q, SAME_TERMS) if q.get(11) == x else rig.not_found(q))
        first, again = (
            [field for field in one.fields if field[0] not in (9, 10, 34, 52, 97)]
            for one in rig.sent("G")
        )
        assert first == again and not self.is_changed(rig)

    @pytest.mark.parametrize("facts", [{}, {"keeps_id": True}, BY_ORDER_ID])
    def test_the_same_terms_under_the_old_id_show_nothing(self, make_rig, change, facts):
        rig = make_rig(venue=facts)
        x, _ = self.lose(rig, change)
        rig.serve(60, lambda q: rig.answer(q, f"37=V-k|{SAME_TERMS}", under=x))
        assert (outcomes(rig), len(rig.sent("G"))) == (["accepted", "in_doubt"], 1)
        assert rig.alert_codes() == ["change_not_shown"] and not self.is_changed(rig)
        rig.resolve(status="open", replaced=True)
        assert self.is_changed(rig)

    def test_a_venue_may_confirm_it_under_the_old_id(self, rig, change):
        x = rig.working()
        rig.replace(**change)
        rig.report(x, "41=OLDER|150=5|39=0|14=0")
        assert not self.is_changed(rig)
        rig.report(x, f"41={x}|150=5|{SAME_TERMS}")
        assert self.is_changed(rig)
