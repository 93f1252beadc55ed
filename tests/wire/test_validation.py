import pytest

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.wire.validation import validate
from tests.wire.samples import message

HEADER = "34=2|49=A|52=20260101-00:00:00|56=B|"
ORDER = f"35=D|{HEADER}11=A|21=1|55=X|54=1|60=20260101-00:00:00.123|40=2|38=1.5|"


@pytest.mark.parametrize("name", ["fix42", "fix44", "fix50sp2"])
def test_good_messages_pass(name):
    for text in [ORDER + "18=1 G|44=-.5|200=202603|78=2|79=a|80=1|79=b|", f"35=0|{HEADER}"]:
        assert validate(message(text), load_dictionary(name)) is None


@pytest.mark.parametrize(
    ("text", "reason", "tag"),
    [
        (ORDER + "9999=x|", 0, 9999),
        (ORDER + "stray|", 0, 0),
        (ORDER.replace("11=A|", ""), 1, 11),
        (ORDER + "112=x|", 2, 112),
        (ORDER + "448=P|", 2, 448),
        (ORDER + "1=|", 4, 1),
        (ORDER + "59=Z|", 5, 59),
        (ORDER + "18=1 ?|", 5, 18),
        (ORDER + "44=1e5|", 6, 44),
        (ORDER + "432=20261301|", 6, 432),
        (ORDER + "114=y|", 6, 114),
        (f"35=??|{HEADER}", 11, None),
        (ORDER + "55=Y|", 13, 55),
        (ORDER + "50=desk|", 14, 50),
        (ORDER + "453=1|452=1|448=P|", 15, 452),
        (ORDER + "453=2|448=P|", 16, 453),
        (ORDER + "453=1|448=P|802=2|523=a|", 16, 802),
    ],
)
def test_a_fault_carries_its_reason_and_tag(text, reason, tag):
    assert validate(message(text), load_dictionary("fix44"))[:2] == (reason, tag)


def test_a_fault_names_the_field_and_not_its_value():
    fault = validate(message(ORDER + "44=hunter2|"), load_dictionary("fix44"))
    assert fault.text == "Price (44) has a value of the wrong format"


def test_a_fixt_session_message_is_judged_by_the_transports_fields():
    assert validate(message(f"35=0|{HEADER}55=X|"), load_dictionary("fix50sp2"))[:2] == (0, 55)
