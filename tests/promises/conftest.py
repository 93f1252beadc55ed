import pytest

from tests.promises.harness import Site
from tests.promises.venue import Venue


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site
        print(site.log())  # shown if the test has failed


@pytest.fixture
def venue(site):
    with Venue(site.venue_port) as venue:
        yield venue
        for message in venue.messages[-40:]:
            print("venue got", *(f"{tag}={value}" for tag, value in message.pairs[2:-1]))
