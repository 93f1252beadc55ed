"""Strikes with one fault. None breaks the assumptions under which the promises are made."""


def strike(fault, world):
    """False if there was nothing to strike."""
    chance, host, market = world.chance, world.host, world.market
    venue, connection = market.venue, host.connection
    request = chance.choice("DDDFGH")
    match fault:
        case "cut" | "half-open link" | "slow link" | "garbled" if connection is None:
            return False
        case "cut":
            connection.cut()
        case "half-open link":
            connection.cut(noticed=False)
        case "slow link":
            chance.choice((connection.up, connection.down)).stall(chance.expovariate(0.7))
        case "garbled":
            chance.choice((connection.up, connection.down)).garbles = True
        case "never arrived" | "reply lost" | "silent" | "no reply" | "late":
            delay = chance.uniform(0, 0.99 * world.scenario.settle)
            kind = fault.replace(" ", "-")
            venue.faults.arm(kind, on=request, delay=delay, drop=chance.random() < 0.5)
        case "unknown outcome":
            venue.faults.arm("unknown-outcome", on=request, acted=chance.random() < 0.5)
        case "crash before commit" | "crash after commit" if host.engine is None:
            return False
        case "crash before commit":
            host.store.fails = True
        case "crash after commit":
            host.dies_after_commit = True
        case "venue restart":
            market.do(venue.restart)
        case "venue loses numbers":
            market.do(venue.restart, keep_numbers=False)
        case "venue forgets what it read":
            market.do(venue.restart, uncount=chance.randint(1, 6))
        case "sequence reset":
            host.reset_numbers()
        case "clock step":
            reach = world.scenario.skew_max * chance.choice((0, 0.02, 1))
            host.skew = chance.uniform(-reach, reach)
        case "lost answer to caller":
            world.traders.loses_next_answer = True
        case "wrong verdict by a person":
            return world.traders.guess()
        case "no room to send":
            host.full_until = world.timeline.time + chance.expovariate(1)
    return True
