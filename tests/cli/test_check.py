"""What `fixsafe check` says of doubts. test_newcomer.py holds it against what then happens."""

import json

import pytest
from click.testing import CliRunner

from fixsafe.cli import main
from tests.rig import write_config

MARKS = ("reports it", "a lookup finds", "be resent", "(the control)", '"all"', "sequence_proof")


def check(path, *options):
    result = CliRunner().invoke(main, ["check", str(path), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"a lookup finds", "(the control)"}),
        ({"venue": {"lookup": "all"}}, {"a lookup finds", "(the control)", '"all"'}),
        ({"venue": {"lookup": "none"}}, set()),
        ({"venue": {"lookup": "none", "sequence_proof": True}}, {"sequence_proof"}),
        ({"venue": {"lookup": "none", "unique": "day"}}, {"be resent"}),
        ({"venue": {"lookup": "none", "unique": "day"}, "recovery": {"resend": False}}, set()),
        (
            {"venue": {"lookup": "all", "sequence_proof": True, "settles": False}},
            {"a lookup finds"},
        ),
        ({"venue": {"unique": "day", "resend": False}}, {"a lookup finds"}),
    ],
)
def test_it_names_the_evidence_that_counts_and_no_other(tmp_path, settings, expected):
    path = write_config(tmp_path, **settings)
    text = check(path)
    assert {mark for mark in MARKS if mark in text} == {"reports it", *expected}
    [session] = json.loads(check(path, "--json"))["sessions"]
    listed = [line.removeprefix("  - ") for line in text.splitlines() if line.startswith("  - ")]
    assert listed == session["settled_by_itself"] + session["doubts_for_a_person"]


def test_a_rest_session_waits_for_its_lookup(tmp_path, monkeypatch):
    path = tmp_path / "fixsafe.toml"
    CliRunner().invoke(main, ["init", str(path), "--profile", "kraken-spot-rest"])
    for name in ("KRAKEN_API_KEY", "KRAKEN_API_SECRET"):
        monkeypatch.setenv(name, "c2VjcmV0")
    text = check(path)
    assert "caught up (within 300 s)" in text and "reports it" not in text
