"""The simulated venue on the timeline, and the trading that happens there unasked."""

from decimal import Decimal

from fixsafe.instant import Instant
from fixsafe.sim import HangUp, Venue, Write


class Market:
    def __init__(self, timeline, chance, scenario):
        self._timeline, self._chance, self._scenario = timeline, chance, scenario
        self.venue = Venue(scenario.rules, record=False)
        self._connections = {}

    @property
    def now(self):
        return Instant(self._timeline.time, self._timeline.utc)

    def accept(self, connection):
        name = self.venue.connect(self.now)
        self._connections[name] = connection
        return name

    def read(self, name, data):
        self.do(self.venue.receive, name, data)

    def lose(self, name):
        self.do(self.venue.disconnect, name)

    def do(self, control, *arguments, **options):
        control(self.now, *arguments, **options)
        for output in self.venue.take():
            if isinstance(output, Write):
                self._connections[output.connection].down.write(output.data)
            elif isinstance(output, HangUp):
                self._connections[output.connection].down.close()

    def trade(self):
        chance, venue = self._chance, self.venue
        if not (orders := venue.orders[-12:]):
            return
        order, roll = chance.choice(orders), chance.random()
        if roll < 0.1:
            venue.refuse_next()
        elif roll < 0.25:
            # CumQty never falls without a report, so a bust that is lost cannot be made up for.
            if order.fills and not self._scenario.loses_reports and venue.can_report("H"):
                self._revise(order)
        elif not order.is_open:
            return
        elif roll < 0.3:
            self.do(venue.cancel, order)
        elif roll < 0.35 and venue.can_report("3"):
            self.do(venue.done_for_day, order)
        else:
            qty = min(order.leaves_qty, Decimal(chance.choice((10, 30, 1000))))
            self.do(venue.fill, order, qty)

    def _revise(self, order):
        if self._chance.random() < 0.5:
            self.do(self.venue.bust, order)
        else:
            self.do(self.venue.correct, order, max(order.fills[-1].qty - 5, 1), "98")
