import sys
from pathlib import Path

import pytest

from fixsafe.config.dictionaries import BUILT_IN, XML_BYTES_MAX, load_dictionary
from fixsafe.errors import ConfigError

XML = """<fix major='5' minor='0' servicepack='2'><header/><trailer/>
<messages><message name='Ping' msgtype='U1'><component name='C0' required='Y'/></message></messages>
<components>{components}</components>
<fields>
 <field number='9001' name='BlobLen' type='LENGTH'/><field number='9002' name='Blob' type='DATA'/>
 <field number='9003' name='Mood' type='CHAR'><value enum='G' description='GLÜCKLICH'/></field>
</fields></fix>"""
MOOD = "<field name='Mood' required='Y'/>"


def xml(*bodies):
    parts = (f"<component name='C{index}'>{body}</component>" for index, body in enumerate(bodies))
    return XML.format(components="".join(parts))


def use(index):
    return f"<component name='C{index}' required='Y'/>"


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "venue.xml"
    path.write_text(text, encoding)
    return load_dictionary(str(path))


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_dictionary_knows_orders_and_the_session(name):
    dictionary = load_dictionary(name)
    assert dictionary is load_dictionary(name)
    assert (dictionary.name(11), dictionary.value_name(54, "1")) == ("ClOrdID", "BUY")
    assert dictionary.messages["A"].name == "Logon"
    assert {8, 10, 34, 49, 89, 115} <= dictionary.header_tags
    assert 11 not in dictionary.header_tags
    assert (628 in dictionary.header_tags) == (name != "fix42")
    assert (21 in dictionary.layout("D").required) == (name == "fix42")


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_dictionary_matches_quickfixs(name):
    source = Path(sys.prefix, "share", "quickfix", f"{name.upper()}.xml")
    if not source.exists():
        pytest.skip("the quickfix package is not installed")
    assert load_dictionary(name).spec == load_dictionary(str(source)).spec


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_fix5_dictionary_gets_the_session_layer(tmp_path, encoding):
    dictionary = load(tmp_path, xml(MOOD), encoding)
    assert {34, 9003} <= set(dictionary.layout("U1").required)
    assert 1137 in dictionary.layout("A").required
    assert dictionary.value_name(9003, "G") == "GLÜCKLICH"
    assert dictionary.data_fields[9001] == 9002


def test_components_that_double_at_each_level_are_expanded_once(tmp_path):
    dictionary = load(tmp_path, xml(*(use(level + 1) * 2 for level in range(50)), MOOD))
    assert 9003 in dictionary.layout("U1").required


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid XML"),
        ("<fix>\n<a></fix>", "not valid XML.*line 2"),
        ("<html/>", "needs a <fix>"),
        (xml(), "Ping uses component 'C0', which <components> does not define"),
        (xml("<field name='Nope'/>"), "component C0 uses field 'Nope'"),
        (xml(use(1), use(0)), "contains itself: component C0 > component C1 > component C0"),
        (xml(*(use(level + 1) for level in range(2000)), MOOD), "more than 64 deep"),
        (xml("<group name='Mood'>" * 2000 + "</group>" * 2000), "more than 64 deep"),
        (xml(MOOD).replace("9003", "x"), "number of field 'Mood'"),
        (xml(MOOD).replace("msgtype='U1'", ""), "named 'Ping' has no 'msgtype'"),
        (" " * (XML_BYTES_MAX + 1), "larger than"),
    ],
    ids=range(11),
)
def test_a_bad_dictionary_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=f"venue.xml.*{cause}"):
        load(tmp_path, text)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ConfigError, match=r"'fix45'.*No such file.*fix42, fix44, fix50sp2"):
        load_dictionary("fix45")
