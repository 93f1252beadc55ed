"""Writes logs as two parties would, and replays them through the command."""

import io
import json
from pathlib import Path

from click.testing import CliRunner

from fixsafe.cli import main
from fixsafe.wire.message import encode
from fixsafe.wire.timestamps import format_utc
from tests.rig import NOON

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "docs" / "samples" / "doubled.log"
CLEAN = "No order here was placed twice, and none is in doubt."
ORDER = "55=AAPL|54=1|38=100|40=2|44=10"


def message(body, version="FIX.4.4"):
    return encode(version, body.replace("|", "\x01") + "\x01")


class Log:
    """Both sides' messages, 10 ms apart. A later field overrides an earlier one with its tag."""

    def __init__(self, lead=0.0, logon=True, first_seq=1, venue="THEM", headers=("", "")):
        """`headers` are more fields for each side. In them, {n} takes turns at 0, 1 and 2."""
        self.now, self.lead = NOON, lead
        self.venue, self.headers = venue, dict(zip(("US", "THEM"), headers, strict=True))
        self.next = {"US": first_seq, "THEM": first_seq}
        self.entries = []
        if logon:
            self.logon()

    def _add(self, sender, target, time, text, seq):
        if seq is None:
            seq = self.next[sender]
            self.next[sender] += 1
        msg_type, _, body = text.partition("|")
        route = f"49={sender}|56={target}".replace("THEM", self.venue)
        header = self.headers[sender].format(n=seq % 3)
        text = f"35={msg_type}|{route}|34={seq}|52={format_utc(time)}|{header}|{body}"
        fields = dict(field.split("=", 1) for field in text.split("|") if field)
        self.entries.append((sender, message("|".join(map("=".join, fields.items())))))
        self.now += 0.01
        return len(self.entries)

    def we(self, text, seq=None):
        return self._add("US", "THEM", self.now, text, seq)

    def they(self, text, seq=None):
        return self._add("THEM", "US", self.now + self.lead, text, seq)

    def logon(self, reset=False):
        if reset:
            self.next = {"US": 1, "THEM": 1}
        self.we("A|98=0|108=30")
        self.they("A|98=0|108=30")

    def wait(self, seconds):
        self.now += seconds
        self.we("0")
        self.they("0")

    def new(self, name="X", extra="", seq=None):
        return self.we(f"D|11={name}|{ORDER}|{extra}", seq)

    def report(self, name, order_id, fields, seq=None):
        return self.they(f"8|11={name}|37={order_id}|17=E{len(self.entries)}|14=0|{fields}", seq)

    def ack(self, name="X", order_id="V1", extra=""):
        return self.report(name, order_id, f"150=0|39=0|{extra}")

    def fill(self, name="X", order_id="V1", qty=100, total=100, extra="", seq=None):
        fields = f"150=F|39={2 if total >= 100 else 1}|32={qty}|31=10|14={total}|{extra}"
        return self.report(name, order_id, fields, seq)

    def lines(self, sender=None):
        return b"".join(raw + b"\n" for who, raw in self.entries if sender in (None, who))

    def write(self, path, sender=None):
        path.write_bytes(self.lines(sender))
        return path


def fixsafe(*arguments, stdin=b""):
    stdin = io.BufferedReader(io.BytesIO(stdin))
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)


def replay(*arguments, stdin=b""):
    result = fixsafe("replay", "--json", *arguments, stdin=stdin)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


def states(result):
    return {one["cl_ord_id"]: (one["status"], one["filled_qty"]) for one in result["orders"]}
