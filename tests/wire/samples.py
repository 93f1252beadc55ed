"""Messages for the codec's tests, built by simplefix so that our encoder is no part of them."""

import simplefix

from fixsafe.wire.message import parse


def build(*fields, begin_string="FIX.4.4"):
    message = simplefix.FixMessage()
    message.append_pair(8, begin_string)
    for tag, value in fields:
        message.append_pair(tag, value)
    return message.encode()


def framed(text, begin_string="FIX.4.4"):
    """A right frame around any body, written with `|`."""
    body = text.replace("|", "\x01").encode()
    summed = f"8={begin_string}\x019={len(body)}\x01".encode() + body
    return summed + b"10=%03d\x01" % (sum(summed) % 256)


def message(text, begin_string="FIX.4.4"):
    return parse(framed(text, begin_string))


def random_fields(rng):
    fields = [(35, rng.choice(["D", "8", "AE"]))]
    alphabet = rng.choice(["AB9.", "AB9.", "a= |", "é株🙂x"])
    for _ in range(rng.randrange(40)):
        value = "".join(rng.choices(alphabet, k=rng.randint(1, 30)))
        if rng.random() < 0.03:
            value += "\x0110=000\x018=FIX.4.4\x019=5\x01"
            fields += [(354, str(len(value.encode()))), (355, value)]
        else:
            fields.append((rng.choice([11, 55, 448, 25035, rng.randrange(5000, 9999)]), value))
    return fields
