"""A simulated venue, with faults. It shares no order logic with the gateway, so it can judge it."""

from fixsafe.sim.faults import FaultKind
from fixsafe.sim.outputs import Booked, HangUp, Note, Output, Traffic, Write
from fixsafe.sim.records import Fill, Order, State, Terms
from fixsafe.sim.rules import Rules
from fixsafe.sim.server import Server
from fixsafe.sim.venue import Venue
from fixsafe.sim.venues import READINGS, VENUES, venue_rules

__all__ = [
    "READINGS",
    "VENUES",
    "Booked",
    "FaultKind",
    "Fill",
    "HangUp",
    "Note",
    "Order",
    "Output",
    "Rules",
    "Server",
    "State",
    "Terms",
    "Traffic",
    "Venue",
    "Write",
    "venue_rules",
]
