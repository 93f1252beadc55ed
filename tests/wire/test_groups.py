from fixsafe.config.dictionaries import load_dictionary
from fixsafe.wire.groups import nest
from tests.wire.samples import message


def outline(nodes):
    return [(n.tag, [outline(entry) for entry in n.entries]) if n.entries else n.tag for n in nodes]


def shape(text):
    return outline(nest(message(text), load_dictionary("fix44")))[3:-1]


def test_groups_nest():
    text = "35=D|11=A|453=2|448=P|452=1|802=2|523=a|803=1|523=b|448=Q|452=3|55=X|"
    parties = [[448, 452, (802, [[523, 803], [523]])], [448, 452]]
    assert shape(text) == [11, (453, parties), 55]


def test_a_private_tag_stays_in_the_group_only_if_the_group_goes_on():
    assert shape("35=D|453=2|448=P|7001=x|448=Q|7002=y|55=X|") == [
        (453, [[448, 7001], [448]]),
        7002,
        55,
    ]


def test_the_count_is_not_believed():
    assert shape(f"35=D|453={'9' * 5000}|448=P|55=X|") == [(453, [[448]]), 55]
    assert shape("35=D|453=0|55=X|") == [453, 55]


def test_an_unknown_type_keeps_every_field_and_the_headers_group():
    assert shape("35=ZZ|627=1|628=H|453=1|448=P|") == [(627, [[628]]), 453, 448]
