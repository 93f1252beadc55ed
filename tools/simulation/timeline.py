"""True time, which only the simulation sees."""

import heapq
import itertools
from math import inf


class Timeline:
    def __init__(self, start_utc):
        self.time = 0.0
        self._start_utc = start_utc
        self._agenda = []
        self._order = itertools.count()

    @property
    def utc(self):
        return self._start_utc + self.time

    @property
    def next_time(self):
        return self._agenda[0][0] if self._agenda else inf

    def after(self, seconds, action, *arguments):
        self.at(self.time + seconds, action, *arguments)

    def at(self, time, action, *arguments):
        heapq.heappush(self._agenda, (time, next(self._order), action, arguments))

    def advance(self, time):
        self.time = max(self.time, time)
        while self.next_time <= self.time:
            _, _, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)
