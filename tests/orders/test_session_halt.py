import pytest

from fixsafe.errors import Halted, InvalidRequest
from fixsafe.gateway import offline


def halt(rig, session="broker"):
    rig.manager.halt("bad prices", rig.now, session)
    rig.turn()


def halts(rig):
    return [(one.session, one.halted) for one in rig.store.reader.events(0) if one.type == "halt"]


def test_it_holds_back_queued_orders_and_resends_across_a_crash(rig):
    rig.working("working")
    absent = rig.place("absent", symbol="IBM")
    rig.drop()
    rig.place("queued")
    halt(rig)
    rig.restart()
    rig.take()
    rig.connect(ask_from=rig.sent("D")[-1].get(34))
    for act in (lambda: rig.place("new"), lambda: rig.replace("working", price="11")):
        with pytest.raises(Halted, match=r"bad prices.*resume --session broker"):
            act()
    rig.cancel("working")
    rig.serve(15, lambda q: rig.not_found(q) if q.get(11) == absent else rig.answer(q, "39=0"))
    assert len(rig.sent("D")) == 2 and rig.sent("F")
    rig.manager.resume_session("broker")
    rig.turn()
    assert len(rig.take("D")) == 2
    assert halts(rig) == [("broker", True), ("broker", False)]


@pytest.mark.parametrize("first", [0, 1])
def test_each_resume_ends_only_its_own_halt(rig, first):
    halt(rig), halt(rig, None)
    resumes = [
        lambda: rig.manager.resume_session("broker"),
        lambda: rig.manager.resume(False, rig.now),
    ]
    resumes.pop(first)()
    with pytest.raises(Halted, match="session broker" if first else "the gateway"):
        rig.place()
    resumes.pop()()
    assert rig.place()


def test_it_follows_a_rename_and_is_no_news_then(rig):
    halt(rig)
    for settings in ({"name": "new"}, {"name": "new", "host": "localhost"}):
        rig.configure(**settings)
        rig.restart()
        with pytest.raises(Halted, match="session new"):
            rig.place()
    assert halts(rig) == [("broker", True)]


def test_it_is_set_and_ended_while_the_gateway_is_down(rig):
    rig.store.close()
    for name in ("", "brokr"):
        for act in (offline.halt, offline.resume):
            with pytest.raises(InvalidRequest, match="session: use one of broker"):
                act(rig.config, None, name)
    assert offline.halt(rig.config, "by hand", "broker").halted
    assert [one.session for one in offline.resume(rig.config, False).sessions] == ["broker"]
    assert offline.sessions(rig.config)[0].halted
    rig.restart()
    with pytest.raises(Halted, match="by hand"):
        rig.place()
    rig.store.close()
    assert not offline.resume(rig.config, False, "broker").halted
    assert not offline.sessions(rig.config)[0].halted
