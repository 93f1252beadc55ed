"""TCP as both ends see it: bytes arrive in order, in any pieces, late, or not at all."""

LATENCY = 0.002


class Pipe:
    """One direction of a connection."""

    def __init__(self, timeline, chance, deliver, hang_up):
        self._timeline, self._chance = timeline, chance
        self._deliver, self._hang_up = deliver, hang_up
        self._free_at = 0.0
        self.broken = False
        self.garbles = False

    def write(self, data):
        if self.garbles:
            self.garbles = False
            at = self._chance.randrange(len(data))
            data = data[:at] + b"~" + data[at + 1 :]
        cut = self._chance.randrange(len(data)) if self._chance.random() < 0.1 else 0
        for piece in filter(None, (data[:cut], data[cut:])):
            self._in_turn(self._arrive, piece)

    def close(self):
        self._in_turn(self._end)

    def stall(self, seconds):
        self._free_at = max(self._free_at, self._timeline.time + seconds)

    def _in_turn(self, action, *arguments):
        delay = self._chance.expovariate(1 / LATENCY)
        self._free_at = max(self._free_at, self._timeline.time + delay)
        self._timeline.at(self._free_at, action, *arguments)

    def _arrive(self, data):
        if not self.broken:
            self._deliver(data)

    def _end(self):
        if not self.broken:
            self._hang_up()


class Connection:
    def __init__(self, timeline, chance, venue, port, gateway):
        self._timeline, self._chance = timeline, chance
        self.id = venue.accept(self, port)
        self._ends = (lambda: venue.lose(self.id), lambda: gateway.lose(self))
        self.up = Pipe(timeline, chance, lambda data: venue.read(self.id, data), self._ends[0])
        self.down = Pipe(timeline, chance, lambda data: gateway.read(self, data), self._ends[1])

    def cut(self, noticed=True):
        """What is on its way is lost. Unnoticed, each end finds out only by its timers."""
        self.up.broken = self.down.broken = True
        for end in self._ends if noticed else ():
            self._timeline.after(self._chance.uniform(0, 0.1), end)
