"""A correct client of each real venue, which a test then makes wrong in one way."""

import base64
import hashlib
import hmac
import uuid
from datetime import UTC, datetime

from cryptography.hazmat.primitives.serialization import load_der_private_key

from fixsafe.sim import Venue, venue_rules
from tests.sim.harness import Bench, fields, shows


def stamp(utc):
    return datetime.fromtimestamp(utc, UTC).strftime("%Y%m%d-%H:%M:%S.%f")[:-3]


def b64(data):
    return base64.b64encode(data).decode()


class Desk(Bench):
    def __init__(self, name, **choices):
        self.name, self.rules = name, venue_rules(name, **choices)
        self.keys = dict(self.rules.credentials)
        self.kraken = name.startswith("kraken")
        version = "FIXT.1.1" if name == "coinbase-exchange" else "FIX.4.4"
        super().__init__(version, self.keys["sender_comp_id"], Venue(self.rules))
        self.skew = self.count = 0
        self.ids = []

    def at(self, ahead=0):
        return stamp(self.now.utc + self.skew + ahead)

    def send(self, text):
        return super().send(f"56={self.rules.comp_id}|52={self.at()}|{text}")

    def logon(self, extra=""):
        self.wait(1)
        self.connection = self.venue.connect(self.now)
        if self.name in ("binance-spot", "coinbase-exchange"):
            self.codec.next_out = 1
        seq = fields(extra).get(34, self.codec.next_out)
        return self.send(f"35=A|98=0|108=30|{self.proof(seq)}|{extra}")

    def proof(self, seq):
        if self.name == "gemini":
            return ""
        sender, target, key = self.codec.name, self.rules.comp_id, self.keys["username"]
        secret = base64.b64decode(self.keys["password"])
        if self.kraken:
            nonce = int((self.now.utc + self.skew) * 1000)
            text = f"35=A\x0134={seq}\x0149={sender}\x0156={target}\x01553={key}\x01{nonce}"
            signed = hmac.digest(secret, hashlib.sha256(text.encode()).digest(), "sha512")
            return f"553={key}|554={b64(signed)}|5025={nonce}|8674=1"
        if self.name == "binance-spot":
            text = f"A\x01{sender}\x01{target}\x01{seq}\x01{self.at()}"
            signed = load_der_private_key(secret, None).sign(text.encode())
            return f"95=88|96={b64(signed)}|141=Y|553={key}|25035=2"
        phrase = self.keys["passphrase"]
        text = f"{self.at()}\x01A\x01{seq}\x01{sender}\x01{target}\x01{phrase}"
        signed = hmac.digest(secret, text.encode(), "sha256")
        return f"141=Y|553={key}|554={phrase}|95=44|96={b64(signed)}|1137=9"

    def new_id(self, age=0):
        self.count += 1
        first = int((self.now.utc - age) * 100_000) + self.count
        as_uuid = self.name in ("kraken-derivatives", "coinbase-exchange")
        self.ids.append(str(uuid.UUID(int=first << 80, version=4) if as_uuid else first))
        return self.ids[-1]

    def terms(self):
        more = f"|60={self.at()}" if self.kraken else ""
        return f"55={self.rules.symbol}|54=1|38=2|40=2|44=99|59=1{more}"

    def place(self, extra=""):
        """The replies, without Kraken's 150=A."""
        more = "|18=s" if self.name == "kraken-derivatives" else ""
        replies = self.send(f"35=D|11={self.new_id()}|{self.terms()}{more}|{extra}")
        return [reply for reply in replies if reply.get(150) != "A"]

    def cancel(self, orig, extra=""):
        more = f"|54=1|60={self.at()}" if self.kraken else ""
        return self.send(f"35=F|11={self.new_id()}|41={orig}|55={self.rules.symbol}{more}|{extra}")

    def request(self, text):
        return self.send(f"11={self.new_id()}|55={self.rules.symbol}|{text}")

    def rest_order(self):
        """The ClOrdID and OrderID of a new order that rests."""
        [ack] = self.place()
        return ack[11], ack[37]


def at_desk(name, logon="", **choices):
    desk = Desk(name, **choices)
    shows(desk.logon(logon), "35=A|34=1")
    return desk
