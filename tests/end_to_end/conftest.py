import pytest

from tests.end_to_end.venues import LiveVenue
from tests.installed import Installation


class Site(Installation):
    def __init__(self, folder, engine):
        self.engine = engine
        super().__init__(folder)

    def configure(self, **settings):
        super().configure(engine=self.engine, **settings)


@pytest.fixture
def engine():
    return "native"


@pytest.fixture
def site(tmp_path, engine):
    with Site(tmp_path, engine) as site:
        yield site


@pytest.fixture
def venue(site):
    with LiveVenue(site.venue_port) as venue:
        yield venue
