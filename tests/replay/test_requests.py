"""A request with no known outcome withholds the clean verdict."""

import pytest

from tests.replay.logs import CLEAN, ORDER, Log, kinds, replay

RESEND, CANCEL, REPLACE = f"D|11=X|{ORDER}|97=Y", "F|11=Y|41=X", f"G|11=Y|41=X|{ORDER}|38=500"
FILL = "8|11=X|37=V1|17=F|150=F|39=2|32=100|31=10|14=100"
STATUS = "8|11=X|37=V1|17=0|150=I|39=0|14=0"
UNKNOWN = "No sign of a doubled order; 1 request with no known outcome."


def told(request, answer=None, silence=60):
    log = Log()
    log.new()
    log.ack()
    log.we(request)
    if answer:
        log.they(answer)
    log.wait(silence)
    return replay(stdin=log.lines())


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (RESEND, None),
        (RESEND, FILL),
        (f"D|11=X|{ORDER}", None),
        (CANCEL, None),
        (CANCEL, "8|11=Y|41=X|37=V1|17=P|150=6|39=6|14=0"),
        (CANCEL, STATUS.replace("39=0", "39=6")),
        ("F|11=X|41=X", None),
        (REPLACE, None),
        (REPLACE, FILL),
        ("AC|11=Y|41=X", None),
    ],
)
def test_a_request_that_stays_open(sent, answer):
    result = told(sent, answer)
    assert result["verdict"]["headline"] == UNKNOWN and "unanswered_request" in kinds(result)
    result = told(sent, answer, silence=0)
    assert result["verdict"]["headline"] == UNKNOWN and "unanswered_request" not in kinds(result)
    assert "does not show the outcome" in result["orders"][0]["reason"]


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (RESEND, "8|11=X|37=NONE|17=R|150=8|39=8|103=6|14=0"),
        (RESEND, "8|11=X|37=V1|17=N|150=0|39=0|14=0"),
        (RESEND, STATUS),
        (CANCEL, "8|11=Y|41=X|37=V1|17=C|150=4|39=4|14=0"),
        (CANCEL, "9|11=Y|41=X|37=V1|39=0|434=1"),
        (CANCEL, "3|45=3|373=1"),
        (CANCEL, FILL),
        (CANCEL, STATUS),
        (REPLACE, "8|11=Y|41=X|37=V1|17=C|150=5|39=0|14=0|38=500"),
        (REPLACE, "8|11=X|37=V1|17=C|150=5|39=0|14=0|38=500"),
        (REPLACE.replace("38=500", "44=11"), FILL),
    ],
)
def test_a_request_that_is_settled(sent, answer):
    assert told(sent, answer)["verdict"]["headline"] == CLEAN


def test_one_answer_does_not_do_for_two_sendings():
    log = Log()
    log.new()
    log.wait(5)
    log.new(extra="97=Y")
    log.ack()
    log.fill()
    assert replay(stdin=log.lines())["verdict"]["headline"] == UNKNOWN


def test_a_multileg_order_is_judged_as_an_order():
    assert told("AB|11=M|55=SPREAD|54=1|38=1")["verdict"]["headline"] == "1 order never answered."


@pytest.mark.parametrize(
    ("sent", "name"),
    [
        ("E|66=L|11=L1", "NewOrderList"),
        ("s|548=C", "NewOrderCross"),
        ("q|11=Q", "MassCancelRequest"),
    ],
)
def test_the_verdict_says_what_it_did_not_judge(sent, name):
    verdict = told(sent)["verdict"]
    assert verdict["level"] == "warning" and verdict["headline"].endswith(f"{name} not judged.")
