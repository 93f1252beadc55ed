import pytest

from tests.end_to_end.venues import LiveVenue
from tests.installed import Installation


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as site:
        yield site


@pytest.fixture
def venue(site):
    with LiveVenue(site.venue_port) as venue:
        yield venue
