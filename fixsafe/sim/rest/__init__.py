"""Mocks of eight venues' HTTP APIs, built from their documentation, with faults."""

from fixsafe.sim.rest.dialects import NAMES
from fixsafe.sim.rest.messages import LateRequest, MockReply, MockRequest
from fixsafe.sim.rest.server import RestServer
from fixsafe.sim.rest.venue import RestVenue

__all__ = ["NAMES", "LateRequest", "MockReply", "MockRequest", "RestServer", "RestVenue"]
