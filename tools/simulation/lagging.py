"""A lookup that trails the venue's book, as a read replica does."""

from collections import deque
from contextlib import contextmanager
from copy import copy
from random import Random


class Replica:
    """A load balancer may send some reads to the book itself. Times are Unix times."""

    def __init__(self, book):
        self.lag = 0.0
        self.fresh_share = 0.0
        self._balancer = Random(0)
        self._book = book
        self._states = deque([(0.0, self._state())])

    def record(self, utc):
        """Call after anything that may have changed the book."""
        if (state := self._state()) != self._states[-1][1]:
            self._states.append((utc, state))

    @contextmanager
    def shown(self, utc):
        """Within this block, the book is as the lookup sees it. Yields how far behind that is."""
        self.record(utc)
        while len(self._states) > 1 and self._states[1][0] <= utc - self.lag:
            self._states.popleft()
        is_fresh = self._balancer.random() < self.fresh_share
        tables, (_, state) = vars(self._book), self._states[-1 if is_fresh else 0]
        present = dict(tables)
        tables.update({name: copy(table) for name, table in state.items()})
        try:
            yield 0.0 if is_fresh else self.lag
        finally:
            tables.update(present)

    def _state(self):
        tables = vars(self._book).items()
        return {name: copy(table) for name, table in tables if isinstance(table, dict)}
