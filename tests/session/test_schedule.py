import random
from datetime import datetime
from math import inf
from zoneinfo import ZoneInfo

import pytest

from fixsafe.config.loading import load_config
from fixsafe.config.schedules import make_schedule
from fixsafe.errors import ConfigError
from fixsafe.session.schedule import ScheduleTable
from tests.rig import write_config

NEW_YORK = "America/New_York"


def schedule(zone=NEW_YORK, **keys):
    return make_schedule(ScheduleTable(), ScheduleTable(zone, **keys), "s")


def at(text):
    return datetime.fromisoformat(f"2030-{text}").timestamp()


@pytest.mark.parametrize(
    ("keys", "now", "is_open", "until"),
    [
        ({"hours": "Mon-Fri 08:00-17:00"}, "03-08T17:00-05", False, "03-11T08:00-04"),
        ({"hours": " monday – FRI  8:00 - 17:00"}, "03-05T08:00-05", True, "03-05T17:00-05"),  # noqa: RUF001
        ({"hours": "Sun 18:00-Fri 17:00"}, "03-05T03:00-05", True, "03-08T17:00-05"),
        ({"hours": "Sun 18:00-Sun 17:00"}, "03-05T03:00-05", True, "03-10T17:00-04"),
        ({"hours": "Fri-Mon 00:00-24:00"}, "03-08T03:00-05", True, "03-12T00:00-04"),
        ({"breaks": "Sat 13:00-13:00:30"}, "03-09T13:00-05", False, "03-09T13:00:30-05"),
        ({"hours": "02:30-03:15"}, "03-10T01:00-05", False, "03-10T03:00-04"),  # skipped
        ({"hours": "Sun 02:10-02:20"}, "03-04T01:00-05", False, "03-17T02:10-04"),
        ({"hours": "22:00-01:30"}, "11-03T00:00-04", True, "11-03T01:30-04"),  # repeated
        ({"hours": "22:00-01:30"}, "11-03T01:10-05", False, "11-03T22:00-05"),
    ],
)
def test_the_next_change(keys, now, is_open, until):
    assert schedule(**keys).phase(at(now)) == (is_open, at(now), at(until))


@pytest.mark.parametrize("zone", [NEW_YORK, "Australia/Lord_Howe", "Asia/Kolkata"])
def test_it_agrees_with_the_local_clock_at_any_time_in_any_order(zone):
    hours, chance = schedule(zone, hours="Sun-Thu 18:30-17:30"), random.Random(13)
    for _ in range(300):
        local = datetime.fromtimestamp(at("01-01T00:00Z") + chance.uniform(0, 3e7), ZoneInfo(zone))
        clock, day = (local.hour, local.minute), local.weekday()
        is_open = (clock >= (18, 30) and day not in (4, 5)) or (clock < (17, 30) and day < 5)
        assert hours.phase(local.timestamp()).is_open == is_open


@pytest.mark.parametrize(("reset", "eve"), [("02:30", "03-09"), ("01:30", "11-02")])
def test_a_skipped_or_repeated_reset_comes_once(reset, eve):
    resets, noon = schedule(reset=reset), at(f"{eve}T17:00Z")
    first = resets.next_reset(noon)
    assert first < noon + 86_400 < resets.next_reset(first)


def test_the_day_ends_with_its_last_hours_and_not_at_a_break():
    morning = at("03-05T10:00-05")
    for keys in (
        {"hours": ("09:00-11:30", "12:30-15:00")},
        {"hours": "09:00-15:00", "breaks": "11:30-12:30"},
    ):
        assert schedule(**keys).day_has_ended(morning) == at("03-05T15:00-05")
    assert schedule(hours="00:00-24:00").day_has_ended(morning) == inf


def test_a_session_overrides_its_profile_key_by_key_and_each_keeps_its_zone(tmp_path):
    (tmp_path / "own.toml").write_text(
        'extends = "fix44"\n[schedule]\nzone = "UTC"\nbreaks = "22:00-22:00:30"\nreset = "22:00"'
    )
    own = {"zone": NEW_YORK, "hours": "08:00-20:00", "breaks": []}
    config = load_config(write_config(tmp_path, profile="own.toml", schedule=own))
    joined, noon = config.sessions["broker"].schedule, at("03-05T12:00-05")
    assert joined.next_reset(noon) == at("03-05T22:00Z")
    assert joined.phase(noon).until == at("03-05T20:00-05")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"zone": "America/New York"}, "zone: .* did you mean America/New_York"),
        ({"zone": "EST"}, "zone: name a place"),
        ({"zone": "../etc/passwd"}, "zone: there is no time zone"),
        ({"zone": None, "reset": "17:00"}, "zone is missing"),
        ({"hours": "8am-5pm"}, "hours: cannot read '8am-5pm': write"),
        ({"hours": "08:00-25:00"}, "between 00:00 and 24:00"),
        ({"hours": "Mon-Fry 08:00-17:00"}, "'fry' is no day"),
        ({"hours": "Mon-Tue 08:00-Fri 17:00"}, "one day at each end"),
        ({"reset": "08:00-17:00"}, "reset: cannot read"),
        ({"hours": "08:00-09:00", "breaks": "07:00-10:00"}, "no time open"),
        ({"hour": "08:00-09:00"}, "did you mean hours"),
    ],
)
def test_case_13_a_schedule_that_cannot_be_understood_is_refused(tmp_path, keys, words):
    table = {key: value for key, value in ({"zone": NEW_YORK} | keys).items() if value}
    with pytest.raises(ConfigError, match=f"sessions.broker.schedule.*{words}"):
        load_config(write_config(tmp_path, schedule=table))
