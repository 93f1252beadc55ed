#!/usr/bin/env python3
"""Time `fixsafe replay --json` as a whole process, beside simplefix merely parsing the same log.

Each order has three messages: the order, its acknowledgement and its fill. Times are CPU time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import simplefix

from fixsafe.wire.message import encode
from fixsafe.wire.timestamps import format_utc

START = 1_900_000_000
PEER_MESSAGES = 60_000


def messages(orders: int) -> Iterator[bytes]:
    for number in range(orders):
        now, qty = format_utc(START + number / 100), 100 * (1 + number % 9)
        price = f"{100 + number % 700 / 100:.2f}"
        terms = f"11={20300317 * 10**10 + number}|1=ACCOUNT|55=S{number % 500}|54=1|38={qty}|40=2"
        terms += f"|44={price}|59=0|60={now}"
        report = f"35=8|49=VENUE|56=CLIENT|34={{}}|52={now}|37=V{number}|{terms}"
        for body in (
            f"35=D|49=CLIENT|56=VENUE|34={number + 1}|52={now}|{terms}|21=1|",
            report.format(2 * number + 1) + f"|17=A{number}|150=0|39=0|151={qty}|14=0|6=0|",
            report.format(2 * number + 2)
            + f"|17=F{number}|150=F|39=2|32={qty}|31={price}|151=0|14={qty}|6={price}|",
        ):
            yield encode("FIX.4.4", body.replace("|", "\x01"))


def simplefix_rate() -> float:
    """Fed one message at a time, which is its best case."""
    sample = list(islice(messages(PEER_MESSAGES), PEER_MESSAGES))
    parser, started = simplefix.FixParser(), time.process_time()
    for raw in sample:
        parser.append_buffer(raw)
        if parser.get_message() is None:
            sys.exit("simplefix did not read a message")
    return len(sample) / (time.process_time() - started)


def measure(folder: Path, orders: int, line_end: bytes) -> tuple[float, float]:
    """Messages a second, and the peak memory in MB."""
    log, output = folder / "fix.log", folder / "out.json"
    with log.open("wb") as file:
        file.writelines(raw + line_end for raw in messages(orders))
    with output.open("wb") as file:
        command = [sys.executable, "-m", "fixsafe", "replay", "--json", str(log)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file).pid, 0)
    with output.open("rb") as file:
        head = json.loads(file.read(4096).partition(b',"orders":')[0] + b"}")
    if status or head["findings"] or f"{orders:,} filled" not in head["verdict"]["detail"]:
        sys.exit(f"the replay gave a wrong result: {head}")
    return 3 * orders / (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orders", type=int, nargs="*", default=[100_000, 1_000_000])
    sizes = parser.parse_args().orders
    print("| Messages | Line breaks | Replay, messages/s | simplefix | Ratio | Peak memory |")
    print("| ---: | --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for orders in sizes:
            for line_end in (b"\n", b""):
                before = simplefix_rate()
                rate, memory = measure(Path(folder), orders, line_end)
                peer = (before + simplefix_rate()) / 2
                cells = (f"{3 * orders:,}", "yes" if line_end else "no", f"{rate:,.0f}")
                cells += (f"{peer:,.0f}", f"{rate / peer:.1f}", f"{memory:.0f} MB")
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
