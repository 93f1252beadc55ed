from fixsafe.config.profiles import built_in_profiles
from tools.make_venue_table import PAGE, table


def test_the_manual_has_every_profile_as_it_is_today():
    page = PAGE.read_text(encoding="utf-8")
    assert page == table(), "run `python tools/make_venue_table.py`"
    assert all(f"| `{name}` |" in page or f"| [`{name}`]" in page for name in built_in_profiles())
