import pytest

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.session import Delivered, Role, SeqNums, Session, Settings
from fixsafe.sim.dialect import DICTIONARIES
from tests.sim.harness import VERSIONS, logged_on, shows


def test_the_forms_of_fix_42():
    bench = logged_on("FIX.4.2")
    venue = bench.venue
    shows(bench.place("X"), "20=0|150=0|39=0")
    shows(bench.replace("Y", "X"), "20=0|150=5|39=5")
    shows(bench.do(venue.fill, "Y", 30), "20=0|150=1|39=1")
    shows(bench.replace("Z", "Y"), "150=5|39=1")
    shows(bench.cancel("A", "X"), "35=9|102=2")
    shows(bench.ask("Z"), "20=3|150=1|39=1|17=0|32=")
    shows(bench.do(venue.fill, "Z"), "20=0|150=2|39=2")
    shows(bench.do(venue.correct, "Z", 70, 98), "20=2|150=2")
    shows(bench.do(venue.bust, "Z"), "20=1|150=1|39=1")
    shows(bench.ask("other"), "20=3|150=8|39=8|103=5")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_strict_client_accepts_every_kind_of_reply(version):
    bench = logged_on(version, pending_reports=True, lookup="all", strict=True)
    venue = bench.venue
    bench.place("X", "1=A1|59=1|40=4|99=105")
    bench.place("X")
    bench.place("R", "55=REJECT")
    bench.place("Q", "38=0")
    bench.place("P", "44=")
    bench.do(venue.fill, "X", 30)
    bench.do(venue.correct, "X", 20, 98)
    bench.do(venue.bust, "X")
    bench.do(venue.done_for_day, "X")
    bench.replace("Y", "X")
    bench.replace("Y", "X")
    bench.replace("stale", "X")
    bench.cancel("Z", "Y")
    bench.cancel("late", "Z")
    bench.cancel("unknown", "nothing")
    for name in ("X", "R", "nothing"):
        bench.ask(name)

    settings = Settings(
        role=Role.INITIATOR,
        begin_string=version,
        sender_comp_id="CLIENT",
        target_comp_id="VENUE",
        appl_ver_id="9" if version == "FIXT.1.1" else None,
        strict=load_dictionary(DICTIONARIES[version]),
    )
    client = Session(settings, SeqNums(), bench.now)
    for traffic in venue.sent:
        client.receive(traffic.message, bench.now)
    events = client.take()
    delivered = [event.message.type for event in events if isinstance(event, Delivered)]
    assert sorted(delivered) == ["8"] * 16 + ["9"] * 4 + ["j"], events
