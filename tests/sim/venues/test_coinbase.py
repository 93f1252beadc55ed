import pytest

from tests.sim.harness import shows
from tests.sim.venues.harness import Desk, at_desk

NAME = "coinbase-exchange"


def test_its_numbers_resume_by_its_own_procedure():
    desk = at_desk(NAME, keeps_reports=True)
    name, _ = desk.rest_order()
    desk.leave()
    desk.do(desk.venue.fill, name)
    shows(desk.logon("141=N"), "35=A|34=1", "35=4|34=2|123=Y|36=4|43=")
    shows(desk.send("35=2|7=2|16=0"), "35=3|371=16|34=4")
    shows(desk.send("35=2|7=2|16=1002"), "35=3|371=16")
    shows(desk.send("35=2|7=2|16=3"), "34=2|150=0|43=Y|122=", "34=3|150=F|43=Y")
    desk.leave()
    desk.wait(3600)
    desk.logon("141=N")
    shows(desk.send("35=2|7=2|16=3"), "35=4|34=2|36=4")
    desk.leave()
    shows(desk.logon("141=Y"), "35=A|34=1")
    shows(desk.place(), "34=2")


def test_by_default_a_report_for_a_client_that_is_away_is_lost():
    desk = at_desk(NAME)
    desk.venue.faults.arm("reply-lost")
    desk.place()
    shows(desk.logon("141=N"), "35=A")
    shows(desk.request(f"35=H|11={desk.ids[0]}"), "34=2|150=I|39=0")


@pytest.mark.parametrize(("sees", "found"), [("open", 1), ("filled", 2), ("all", 3)])
def test_what_a_status_request_sees(sees, found):
    desk = at_desk(NAME, status_sees=sees)
    for change in ("", "44=101", "59=3"):
        desk.place(change)
    replies = [desk.request(f"35=H|11={name}")[0] for name in desk.ids[:3]]
    shows(replies, *["150=I|39=0", "39=2", "39=C"][:found], *["150=I|37=0|103="] * (3 - found))


def test_the_other_not_found_and_a_duplicate():
    desk = at_desk(NAME, not_found="rejected")
    shows(desk.request("35=H"), f"150=I|39=8|103=5|11={desk.ids[0]}")
    name, _ = desk.rest_order()
    shows(desk.place(f"11={name}"), f"150=8|39=8|103=0|11={name}")


def test_a_replace_works_only_on_the_placing_connection():
    desk = at_desk(NAME)
    name, order_id = desk.rest_order()
    amend = f"35=G|37={order_id}|38=3|44=98|40=2"
    shows(desk.request(f"{amend}|41={name}"), f"150=5|39=5|37={order_id}|38=3|59=1")
    name = desk.ids[-1]
    desk.leave()
    desk.logon()
    shows(desk.request(f"{amend}|41={name}"), "35=9|39=8|434=2|102=1")
    shows(desk.cancel(name), "150=4")


def test_over_100_requests_a_second_go_unanswered_and_over_200_disconnect():
    desk = at_desk(NAME)
    replies = [reply for _ in range(201) for reply in desk.place()]
    shows(replies, *["150=0"] * 100, "35=5")


def test_everyone_is_logged_out_on_saturday_at_1_pm_in_new_york():
    desk = Desk(NAME)
    desk.wait(5 * 86400 + 6 * 3600 - 3)
    desk.logon()
    shows(desk.wait(1))
    shows(desk.wait(1), "35=5")
