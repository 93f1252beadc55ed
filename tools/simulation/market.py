"""The simulated venue on the timeline, and the trading that happens there unasked."""

from collections import defaultdict
from decimal import Decimal
from math import inf

from fixsafe.instant import Instant
from fixsafe.sim import HangUp, OrderChanged, Venue, Write
from fixsafe.sim.rest import RestVenue
from tools.simulation.broker import Broker
from tools.simulation.lagging import Replica
from tools.simulation.scenario import MIDNIGHT, TICK

_OTHER_KEY = {"apiKey": "key-of-another-account"}


class Market:
    def __init__(self, timeline, chance, scenario):
        self._timeline, self._chance, self._scenario = timeline, chance, scenario
        self.stored_orders = {}  # by OrderID: the quantity and the totals in the store
        self.seen_by_person = set()  # OrderIDs
        self.stored_fills = set()  # their ExecIDs
        self.prices = defaultdict(set)  # by OrderID: all that the order has had
        self.most_filled = defaultdict(int)  # likewise
        self.unsure_busts = {}  # by OrderID: a busted fill, where the report of that may be lost
        self.books_closed_at = 0.0  # UTC; no fill of an order from before then is revised
        self.broker = self.fix = self.rest = self.replica = None
        self.late_calls = 0  # over REST, and still on their way to the book
        self._connections = {}
        self._trades_until = inf
        if scenario.is_generic:
            self.broker = self.fix = Broker(scenario, self._is_on_both_hosts)
            self.replica = self.broker.dialect.replica
        elif scenario.rules:
            self.fix = Venue(scenario.rules, record=False)
        if name := scenario.rest_venue:
            self.rest = (
                self.fix.rest() if self.fix else RestVenue(name, fills="cross", record=False)
            )
            self.replica = Replica(self.rest.book)
        if self.fix and self.rest:
            self.other_account = RestVenue(name, credentials=_OTHER_KEY, record=False)
        self.venue = self.fix or self.rest  # the one that takes the orders
        if scenario.is_generic:
            self._plan_the_night()

    @property
    def now(self):
        return Instant(self._timeline.time, self._timeline.utc)

    @property
    def deadline(self):
        return self.fix.deadline if self.fix else inf

    @property
    def numbers(self):
        """The FIX venue's sequence numbers for us, once it has any."""
        clients = list(self.fix._clients.values()) if self.fix else []
        return clients[0].numbers if clients else None

    def was_restated_to(self, order_id, qty, price):
        restated = self.broker.dialect.restated[order_id] if self.broker else ()
        return any(qty == size and abs(price - limit) < TICK for size, limit in restated)

    def _is_on_both_hosts(self, order_id):
        """The other host gap-fills the reports on any other, which only a lookup could show."""
        cannot_ask = self._scenario.rules.lookup == "none"
        return order_id in self.stored_orders or (cannot_ask and order_id in self.seen_by_person)

    def is_hidden(self, order):
        """Only a host that is not in use has it."""
        return bool(self.broker) and order.order_id in self.broker.book.hidden

    # FIX connections

    def accept(self, connection, port):
        name = self.fix.connect(self.now)
        self._connections[name] = connection
        if self.broker:
            self.broker.ports[name] = port
        return name

    def read(self, name, data):
        self.do(self.fix.receive, name, data)

    def lose(self, name):
        self.do(self.fix.disconnect, name)

    def do(self, control, *arguments, **options):
        result = control(self.now, *arguments, **options)
        for output in [one for venue in (self.fix, self.rest) if venue for one in venue.take()]:
            if isinstance(output, Write):
                self._connections[output.connection].down.write(output.data)
            elif isinstance(output, HangUp):
                self._connections[output.connection].down.close()
            elif isinstance(output, OrderChanged):
                order, name = output.order, output.order.order_id
                self.prices[name].add(order.terms.price)
                self.most_filled[name] = max(self.most_filled[name], order.filled_qty)
                if self.replica:
                    self.replica.record(self._timeline.utc)
        return result

    # Trading

    def pick_open_order(self):
        orders = [order for order in self._tradable() if order.is_open]
        return self._chance.choice(orders) if orders else None

    def pick_order_to_rename(self):
        """One that nothing finds by our ID, and that the gateway never saw, is beyond reach."""
        order = self.pick_open_order()
        is_findable = "finds the latest ID only" not in self._scenario.quirks
        return order if order and (is_findable or order.order_id in self.stored_orders) else None

    def pick_order_to_restate(self):
        order = self.pick_open_order()
        return order if order and order.order_id not in self.broker.dialect.renewals else None

    def _tradable(self):
        orders = self.venue.orders[-12:] if self._timeline.time < self._trades_until else ()
        return [order for order in orders if not (self.is_hidden(order) or self._must_rest(order))]

    def trade(self):
        chance, venue, broker = self._chance, self.venue, self.broker
        roll, order = chance.random(), self.pick_open_order()
        if roll < 0.1:
            venue.refuse_next()
        elif roll < 0.25:
            self._revise_a_fill()
        elif order is None:
            return
        elif roll < 0.3:
            self.do(venue.cancel, order)
        elif roll < 0.35 and self.fix and venue.can_report("3"):
            self.do(venue.done_for_day, order)
        elif roll < 0.4 and broker and not order.fills:
            self.do(broker.reject, order)
        elif roll < 0.75 and broker and self._may_renew(order):
            self.do(broker.renew, order)
        else:
            qty = min(order.leaves_qty, Decimal(chance.choice((10, 30, 1000))))
            self.do(venue.fill, order, qty, self._improved_price(order))

    def _improved_price(self, order):
        """With a FIX client, whose inferred trades would be right by chance at the limit."""
        if self._scenario.client:
            return order.terms.price - order.terms.sign * self._chance.choice((0, 1, 2))
        return None

    # If fills on either side of a GTC renewal are lost, the order looks like one that was reduced.

    def _may_renew(self, order):
        scenario, (qty, totals) = self._scenario, self.stored_orders.get(order.order_id, (0, None))
        if order.terms.tif != "gtc" or not order.fills:
            return False
        if order.order_id in self.broker.dialect.renewals or "old copy" in scenario.faults:
            return False
        is_known = qty == order.terms.qty and totals.cum_qty == order.filled_qty
        return not scenario.loses_reports or (is_known and scenario.rules.fills != "parts")

    def _must_rest(self, order):
        if order.order_id in self.unsure_busts:  # later fills would make up for it
            return True
        return self._may_lose_renewal(order) and not self.stored_orders[order.order_id][1].carried

    def _may_lose_renewal(self, order):
        is_renewed = self.broker and order.order_id in self.broker.dialect.renewals
        return is_renewed and self._scenario.loses_reports

    def may_have_ambiguous_total(self, order, was_sent_a_replace):
        """A lost renewal can leave the same 14 and 38 as a lost bust, or a lost partial decline."""
        is_renewed = self._may_lose_renewal(order) and (was_sent_a_replace or len(order.chain) > 1)
        is_declined = order.order_id in self.broker.dialect.declined and order.terms.tif == "gtc"
        return is_renewed or is_declined or order.order_id in self.unsure_busts

    def _revise_a_fill(self):
        if self._scenario.loses_reports:
            if order := self.pick_order_to_bust():
                self.unsure_busts[order.order_id] = order.fills[-1]
                self.do(self.venue.bust, order)
            return
        if not self.venue.can_report("H"):
            return
        renewed = self.broker.dialect.renewals if self.broker else ()
        orders = [o for o in self._tradable() if o.fills and o.order_id not in renewed]
        if not orders:
            return
        order = self._chance.choice(orders)
        if order.arrived_at < self.books_closed_at:
            return
        if order.terms.tif == "day" and order.arrived_at < MIDNIGHT <= self._timeline.utc:
            return  # it would come back to life after its day
        if self._chance.random() < 0.5:
            self.do(self.venue.bust, order)
        else:
            self.do(self.venue.correct, order, max(order.fills[-1].qty - 5, 1), "98")

    def pick_order_to_bust(self):
        """Where its report may be lost. The only other sign is a later CumQty that is not 0."""
        scenario = self._scenario
        if not self.broker or scenario.rules.lookup == "none" or "old copy" in scenario.faults:
            return None
        orders = [one for one in self._tradable() if one.is_open and len(one.fills) > 1]
        orders = [one for one in orders if one.order_id not in self.broker.dialect.renewals]
        return self._chance.choice(orders) if orders else None

    def skip_a_bust(self, order):
        if is_done := self.do(self.broker.skip_a_fill, order, is_bust=True):
            self.unsure_busts[order.order_id] = order.fills[-1]
        return is_done

    # The end of the day

    def _plan_the_night(self):
        timeline, broker, away = self._timeline, self.broker, self._scenario.closed_for
        midnight = MIDNIGHT - self._scenario.start_utc
        timeline.at(midnight, self.do, broker.end_day)
        if away:
            self._trades_until = midnight - away - self._scenario.skew_max
            timeline.at(midnight - 1, self._close)
            timeline.at(midnight + away - 1, self._open)

    def _close(self):
        self.broker.dialect.is_closed = True
        self.do(self.broker.restart, keep_numbers=False)

    def _open(self):
        self.broker.dialect.is_closed, self._trades_until = False, inf
