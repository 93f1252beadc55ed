"""Mocks of eight venues' HTTP APIs, built from their documentation, with faults."""

from fixsafe.sim.rest.dialects import NAMES
from fixsafe.sim.rest.faults import RestFault
from fixsafe.sim.rest.messages import Delivery, Held, Kind, Received, Reply, Request
from fixsafe.sim.rest.server import RestServer
from fixsafe.sim.rest.venue import RestVenue
from fixsafe.sim.rest_book import RestBook, Trade

__all__ = [
    "NAMES",
    "Delivery",
    "Held",
    "Kind",
    "Received",
    "Reply",
    "Request",
    "RestBook",
    "RestFault",
    "RestServer",
    "RestVenue",
    "Trade",
]
