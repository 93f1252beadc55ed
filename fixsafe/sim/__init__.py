"""A simulated venue, with faults. It shares no order logic with the gateway, so it can judge it."""

from fixsafe.sim.drop_copy import DropCopy
from fixsafe.sim.faults import FaultKind
from fixsafe.sim.records import HangUp, Note, OrderChanged, Output, State, Terms, Traffic
from fixsafe.sim.records import SimFill as Fill
from fixsafe.sim.records import SimOrder as Order
from fixsafe.sim.records import WriteBytes as Write
from fixsafe.sim.rules import Rules
from fixsafe.sim.server import Server
from fixsafe.sim.venue import Venue
from fixsafe.sim.venues import READINGS, VENUES, venue_rules

__all__ = [
    "READINGS",
    "VENUES",
    "DropCopy",
    "FaultKind",
    "Fill",
    "HangUp",
    "Note",
    "Order",
    "OrderChanged",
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
