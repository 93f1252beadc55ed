"""A REST route's worker thread. ccxt and the network never hold up the gateway's loop."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from queue import SimpleQueue

from fixsafe.instant import Instant
from fixsafe.routes.rest.plan import RestPlan
from fixsafe.routes.route import Happening, Output
from fixsafe.venues.rest.calls import Call, Reply

_Errands = SimpleQueue[tuple[Call, threading.Event] | None]


class RestTransport:
    """Makes one call at a time. A new call, or a hang-up, aborts the one that is under way."""

    has_room = True  # the `RestScheduler` knows better

    def __init__(
        self,
        plan: RestPlan,
        replied: Callable[[Call, Reply, Instant], None],
        queue_input: Callable[[Happening], None],
        clock: Callable[[], Instant],
        may_speak: Callable[[], bool] = lambda: True,  # the worker thread asks both
        is_halted: Callable[[], bool] = lambda: False,
    ) -> None:
        self._plan = plan
        self._replied = replied
        self._queue_input = queue_input
        self._clock = clock
        self._may_speak, self._is_halted = may_speak, is_halted
        self._loop = asyncio.get_running_loop()
        self._errands: _Errands | None = None
        self._aborted = threading.Event()

    def carry_out(self, output: Output) -> None:
        if output.hang_up:
            self.hang_up()
        for call in output.calls:
            self.call(call)

    def call(self, call: Call) -> None:
        if self._errands is None:
            self._errands = SimpleQueue()
            threading.Thread(target=self._work, args=[self._errands], daemon=True).start()
        self._aborted.set()
        self._aborted = threading.Event()
        self._errands.put((call, self._aborted))

    def hang_up(self) -> None:
        self._aborted.set()
        if self._errands:
            self._errands.put(None)
            self._errands = None

    def _work(self, errands: _Errands) -> None:
        try:
            from fixsafe.transport.ccxt import CcxtExchange

            exchange = CcxtExchange(self._plan, self._clock, self._is_halted, self._may_speak)
        except Exception as error:
            failed = Reply(failure=f"ccxt cannot start: {error!r}", unsent="unreachable")
            while errand := errands.get():
                self._report(errand[0], failed)
            return
        with closing(exchange):
            while errand := errands.get():
                self._report(errand[0], exchange.call(*errand))

    def _report(self, call: Call, reply: Reply) -> None:
        with suppress(RuntimeError):  # the loop has closed meanwhile
            self._loop.call_soon_threadsafe(self._queue_input, partial(self._replied, call, reply))
