import pytest

from tools.mutations import ROOT, load_rules, without


@pytest.mark.parametrize("name", load_rules())
def test_each_rule_still_names_real_code(name):
    rule = load_rules()[name]
    source = (ROOT / "fixsafe" / rule["file"]).read_text()
    assert compile(without(rule, source), rule["file"], "exec") != compile(
        source, rule["file"], "exec"
    )
