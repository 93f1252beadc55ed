"""Strikes with one fault. None breaks the assumptions under which the promises are made."""

from decimal import Decimal
from math import inf

from fixsafe.session.seqnums import Renumbering
from tools.simulation import cluster
from tools.simulation.scenario import CLIENT_FAULTS, PORTS

_STALL_MAX = 55  # with the clock's skew, a longer one would put SendingTime (52) out of range
_WAYS = ("directory replaced", "files overwritten", "data.mdb overwritten", "store restore")
_ARMED_AT_BROKER = (
    "status request fails",
    "status report unasked",
    "unreadable fill",
    "oversized fill",
    "unknown OrdStatus",
    "acts before it counts",
    "replace rejected",
    "restatement crosses a replace",
)


class Faults:
    def __init__(self, timeline, chance, scenario, world):
        self._timeline, self._chance, self._scenario = timeline, chance, scenario
        self._host, self._market, self._world = world.host, world.market, world
        self._copy = None
        self._set_back_at = -inf

    def strike(self, fault):
        """False if there was nothing to strike."""
        if fault in cluster.FAULTS:
            return self._host.strike(fault)
        if fault in CLIENT_FAULTS:
            return self._at_client(fault)
        strikes = (self._at_network, self._at_venue, self._at_machine, self._at_people)
        return next(done for strike in strikes if (done := strike(fault)) is not None)

    def disarm(self):
        """Returns the faults that were still waiting for their moment."""
        market, host = self._market, self._host
        waiting = [f"crash {host.dies}"] if host.dies else []
        host.dies = None
        if self._scenario.is_clustered:
            waiting += host.disarm()
        if self._world.callers.loses_next_answer:
            self._world.callers.loses_next_answer = False
            waiting.append("lost answer to caller")
        if self._world.person.misjudges:
            self._world.person.misjudges = False
            waiting.append("wrong verdict on a replace")
        if market.fix:
            waiting += [kind.replace("-", " ") for kind in market.fix.faults.clear()]
        if market.rest:
            waiting += [f"REST {kind}" for kind in market.rest.disarm()]
        if market.broker:
            waiting += market.broker.dialect.armed
            market.broker.dialect.armed.clear()
        return waiting

    def _a_while(self):
        return self._chance.expovariate(1 / self._scenario.pace) * self._chance.choice((1, 1, 1, 3))

    def _at_network(self, fault):
        transport, time = self._host.transport, self._timeline.time
        connection = transport.connection
        pipe = connection and self._chance.choice((connection.up, connection.down))
        match fault:
            case "cut" | "half-open link" | "slow link" | "garbled" | "no room to send" if (
                connection is None or pipe.broken
            ):
                return False
            case "cut":
                connection.cut()
            case "half-open link":
                connection.cut(noticed=False)
            case "slow link":
                pipe.stall(min(1.4 * self._a_while(), _STALL_MAX))
            case "garbled" if pipe.garbles:
                return False
            case "garbled":
                pipe.garbles = True
            case "no room to send":
                transport.full_until = max(transport.full_until, time + self._a_while())
                self._host.call(lambda engine, now: True)  # a turn, to notice it
            case "REST unreachable":
                transport.http.unreachable_until = time + self._a_while()
            case _:
                return None
        return True

    def _at_client(self, fault):
        chance, host, engine = self._chance, self._host, self._world.order_system.engine
        connection, until = engine.connection, self._timeline.time + 2 * self._a_while()
        pipe = connection and chance.choice((connection.up, connection.down))
        match fault:
            case "client's numbers reset by a person" if host.engine:
                engine.renumber_at_gateway(Renumbering(reset=True))
                if chance.random() < 0.5:
                    engine.start_over()
            case "client's numbers set by a person" if host.engine:
                numbers = engine.numbers.next_out, engine.numbers.next_in
                moved = (max(1, number + chance.randint(-12, 4)) for number in numbers)
                engine.renumber_at_gateway(Renumbering(*moved))
            case _ if connection is None or pipe.broken:
                return False
            case "client's link cut" | "client's link half-open":
                connection.cut(noticed=fault.endswith("cut"))
            case "client's link slow":
                pipe.stall(min(1.4 * self._a_while(), _STALL_MAX))
            case "client's link garbled":
                pipe.garbles = True
            case "client cut off":
                engine.cut_off_until = until
                connection.cut()
            case "client stops reading" if host.port.connection is connection:
                host.port.fill_up(min(self._a_while(), _STALL_MAX))
            case "client crashes":
                engine.crash(self._a_while())
            case "client resets":
                engine.resets_next = True
                engine.hang_up()
            case "client logs out" if engine.is_logged_on:
                engine.resets_next = chance.random() < 0.7
                engine.log_out(self._a_while())
            case _:
                return False
        return True

    def _at_venue(self, fault):
        chance, market, broker = self._chance, self._market, self._market.broker
        # The venue acts on a request within `settle`, or never.
        delay = chance.uniform(0, 0.99) * self._host.recovery.settle
        request = chance.choice("DGGGFH" if self._scenario.is_quoting else "DDDFGH")
        drop = chance.random() < 0.5
        match fault:
            case "never arrived" | "reply lost" | "silent" | "no reply" | "late":
                market.fix.faults.arm(fault.replace(" ", "-"), on=request, delay=delay, drop=drop)
            case "unknown outcome":
                market.fix.faults.arm("unknown-outcome", on=request, acted=drop)
            case "venue restart" if self._host.transport.connection is None:
                return False
            case "venue restart":
                market.do(market.fix.restart)
            case "venue loses numbers":
                market.do(market.fix.restart, keep_numbers=False)
            case _ if fault in _ARMED_AT_BROKER:
                broker.dialect.armed.append(fault)
            case "report repeated":
                known = (
                    market.stored_fills if drop and "old copy" not in self._scenario.faults else ()
                )
                return market.do(broker.repeat_report, chance.choice, known)
            case "history lost" if broker.client:
                market.do(broker.lose_history)
            case "numbers skipped" if order := market.pick_order_to_bust():
                return market.skip_a_bust(order)
            case "numbers skipped" if order := market.pick_open_order():
                return market.do(broker.skip_a_fill, order)
            case "report gap-filled" if order := market.pick_open_order():
                return market.do(broker.gap_fill_a_fill, order)
            case "amended by the broker" if order := market.pick_order_to_rename():
                market.do(broker.amend, order, order.terms.price + Decimal("0.0001"))
            case "restated" if order := market.pick_order_to_restate():
                market.do(broker.restate, order, is_decline=drop)
            case "history lost" | "numbers skipped" | "report gap-filled":
                return False
            case "amended by the broker" | "restated":
                return False
            case "lookup lags":
                before = market.replica.lag
                market.replica.lag = chance.choice((0, 0.3, 0.99)) * self._scenario.lag_max
                market.replica.fresh_share = chance.choice((0, 0, 0.2, 0.5))
                return market.replica.lag > before
            case _ if fault.startswith("REST "):
                kinds = ("lookup", "fills") if market.fix else _REST_KINDS
                delay = chance.uniform(0, chance.choice((10, 30)))  # some pass their expiry
                kind = fault.removeprefix("REST ")
                market.rest.arm(kind, on=chance.choice(kinds), delay=delay, drop=drop)
            case _:
                return None
        return True

    def _at_machine(self, fault):
        chance, host = self._chance, self._host
        match fault:
            case "clock step":
                return self._step_the_clock()
            case _ if fault not in _NEED_A_GATEWAY:
                return None
            case _ if host.engine is None or host.dies:
                return False
            case "crash before commit" | "crash after commit":
                host.dies = fault.removeprefix("crash ")
            case "reboot":
                return self._reboot()
            case "changed host":
                self._change_host()
            case "lookup of another account":
                market = self._market
                host.use_credentials(chance.choice((market.rest, market.other_account)))
                host.crash()
            case "old copy":
                return self._put_back_a_copy()
        return True

    def _at_people(self, fault):
        world = self._world
        match fault:
            case "sequence reset":
                world.person.renumber(Renumbering(reset=True))
            case "halt" if self._host.route and self._host.route.is_halted:
                return False
            case "halt":
                world.person.halt()
            case "wrong verdict by a person":
                return world.person.guess()
            case "wrong verdict on a replace":
                return world.person.misjudge_a_replace()
            case "lost answer to caller":
                was_armed, world.callers.loses_next_answer = world.callers.loses_next_answer, True
                return not was_armed
        return self._host.engine is not None

    # Only the wall clock tells how long a reboot took. So it is not set back within `max_age` of
    # one, unless to before the last commit, which shows.

    def _step_the_clock(self):
        host, time = self._host, self._timeline.time
        reach = self._scenario.skew_max * self._chance.choice((0, 0.02, 1))
        skew = self._chance.uniform(-reach, reach)
        wait = 1 + (host.recovery.max_age if skew < host.skew else 0)
        if time < host.booted_at + wait or skew == host.skew:
            return False
        if skew < host.skew:
            self._set_back_at = time
        host.skew = skew
        host.call(lambda engine, now: True)  # the real loop looks at the clock every second
        return True

    def _reboot(self):
        host, time = self._host, self._timeline.time
        if time < self._set_back_at + host.recovery.max_age:
            return False
        last_commit = host.store.reader.last_turn().at
        host.crash(reboots=True)
        skew = last_commit - self._scenario.start_utc - host.booted_at - 1
        if skew >= -self._scenario.skew_max and self._chance.random() < 0.5:
            host.skew = skew
        return True

    def _change_host(self):
        host, transport = self._host, self._host.transport
        if "backup_hosts" not in host.session:
            host.session["port"] = next(port for port in PORTS if port != host.session["port"])
            host.crash()
            return
        transport.down_until[PORTS[0]] = self._timeline.time + 3 * self._a_while()
        if transport.connection:
            transport.connection.cut()

    def _put_back_a_copy(self):
        """Every other time, it only takes the copy."""
        host, world, theirs = self._host, self._world, self._market.numbers
        if self._copy is None:
            record = host.route.record
            will_log_on = not (record.stopped or record.sequence.reset_next)  # under its numbers
            next_out = record.sequence.numbers.next_out if will_log_on else inf
            numbers = theirs, theirs and theirs.epoch
            self._copy = host.files(), world.audit.remember(), next_out, numbers
            return False
        files, memory, next_out, (their_old, epoch) = self._copy
        ways = list(_WAYS)
        if files.keys() == host.files().keys():
            return False  # the mark has the same name for a second
        is_too_low = theirs is their_old and theirs and theirs.epoch == epoch
        if is_too_low and next_out < theirs.next_in and self._venue_says_too_low():
            ways += ["disk snapshot"] * 2
        way, self._copy = self._chance.choice(ways), None
        if way == "disk snapshot":
            world.uncount(self.disarm())
            self._market.do(self._market.fix.drop)
        host.crash(meanwhile=lambda: host.put_back(files, way))
        world.audit.put_back(memory)
        world.audit.awaits_sign = way == "disk snapshot"
        world.callers.start_over(world.audit.stored)
        world.person.mind_restore()
        return True

    def _venue_says_too_low(self):
        """That is the only sign of a disk that was put back whole."""
        scenario = self._scenario
        is_silent = "hangs up on a low Logon" in scenario.quirks
        has_one_host = "changed host" not in scenario.faults
        return scenario.is_generic and has_one_host and not (is_silent or scenario.resets_numbers)


_REST_KINDS = ("create", "create", "create", "cancel", "amend", "lookup", "fills")
_NEED_A_GATEWAY = (
    "crash before commit",
    "crash after commit",
    "reboot",
    "changed host",
    "lookup of another account",
    "old copy",
)
