"""Check with strace that each order is synced before it is sent or acknowledged.

A kill cannot show a missing sync, as the kernel keeps what was written. LMDB commits in four steps:
it writes pages, syncs them, writes the meta page that points at them, and syncs that. All four must
end before the order's write to the venue begins, and before its HTTP answer's.
"""

import asyncio
import os
import re
import shutil
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from fixsafe import AsyncClient
from fixsafe.sim import Server
from tools.launch import PATIENCE, Site, module

CALLERS = 4
SYNCS = ("fsync", "fdatasync")
WRITES = ("write", "writev", "pwrite64", "pwritev", "pwritev2", "sendto", "sendmsg", "sendmmsg")
STRACE = ["strace", "-f", "-y", "-xx", "-s", "1048576", "-e", ",".join(("openat", *SYNCS, *WRITES))]
META_BYTES = 2 * min(os.sysconf("SC_PAGESIZE"), 32768)  # the file's first two pages

CALL = re.compile(r"(\w+)\((.*)\) += (\d+)(?:<(.*)>)?")  # only those that succeeded
DESCRIPTOR = re.compile(r"(\d+)<(.*?)>")
# A key, as in an HTTP answer; or a ClOrdID, on the wire or as the MessagePack string of an event.
# The stored messages would not do, as they may be compressed.
NAME = re.compile(rb"traced-\d{6}|(?:(?<=\x0111=)|(?<=\xb2))\d{18}")


class Call(NamedTuple):
    began: int  # lines of the trace
    ended: int
    kind: str  # "pages", "meta", "sync" or "send"
    data: bytes = b""
    is_synced: bool = False  # its descriptor has O_DSYNC


def unescape(text: str) -> bytes:
    return bytes.fromhex(text.replace("\\x", ""))


def whole_calls(lines: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    """strace splits a call in two if another thread's comes between."""
    unfinished: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(lines):
        thread, text = line.strip().split(maxsplit=1)
        if text.endswith(" <unfinished ...>"):
            unfinished[thread] = number, text.removesuffix(" <unfinished ...>")
        elif text.startswith("<... "):
            began, head = unfinished.pop(thread)
            yield began, number, head + text.partition(" resumed>")[2]
        else:
            yield number, number, text


def read_calls(lines: Iterable[str]) -> Iterator[Call]:
    synced: dict[str, bool] = {}
    for began, ended, text in whole_calls(lines):
        if not (call := CALL.fullmatch(text)):
            continue
        name, arguments, result, _ = call.groups()
        if name == "openat":
            synced[result] = bool(re.search(r"\bO_D?SYNC\b", arguments))
        elif descriptor := DESCRIPTOR.match(arguments):
            path = unescape(descriptor[2])
            data = unescape("".join(re.findall(r'"(.*?)"', arguments)))
            if path.startswith(b"socket:"):
                yield Call(began, ended, "send", data)
            elif path.endswith(b"/data.mdb"):
                is_meta = name == "pwrite64" and int(arguments.rpartition(",")[2]) < META_BYTES
                kind = "sync" if name in SYNCS else "meta" if is_meta else "pages"
                yield Call(began, ended, kind, data, synced[descriptor[1]])


def check(calls: list[Call]) -> dict[bytes, str | None]:
    """Each key and ClOrdID that reached a socket, and what was missing then."""
    calls = sorted(calls)
    syncs, metas = ([call for call in calls if call.kind == kind] for kind in ("sync", "meta"))
    firsts: dict[tuple[str, bytes], Call] = {}
    for call in calls:
        for name in NAME.findall(call.data):
            firsts.setdefault((call.kind, name), call)

    def after(call: Call, candidates: list[Call]) -> Call | None:
        index = bisect_right(candidates, call.ended, key=attrgetter("began"))
        return candidates[index] if index < len(candidates) else None

    def synced_at(write: Call) -> float:
        sync = write if write.is_synced else after(write, syncs)
        return sync.ended if sync else inf

    def missing(pages: Call | None, send: Call) -> str | None:
        if pages is None or pages.ended > send.began:
            return "it was not in the store"
        meta = after(pages, metas)
        if meta is None or meta.ended > send.began:
            return "its meta page was not written"
        if synced_at(pages) > meta.began:
            return "its pages were not synced before the meta page"
        return "its meta page was not synced" if synced_at(meta) > send.began else None

    sends = ((name, call) for (kind, name), call in firsts.items() if kind == "send")
    return {name: missing(firsts.get(("pages", name)), send) for name, send in sends}


async def trade(client: AsyncClient, numbers: Iterator[int]) -> None:
    for number in numbers:
        key = f"traced-{number:06}"
        await client.place(key, symbol="AAPL", side="buy", qty=100, price=99)
        await client.wait(key, "ack", PATIENCE)
        await client.replace(key, key="r", qty=200)
        await client.wait(key, "ack", PATIENCE)
        await client.cancel(key)
        await client.wait(key, "done", PATIENCE)


async def trace(
    folder: Path, orders: int, engine: str = "native", command: Sequence[str] = ()
) -> dict[bytes, str | None]:
    """Place, replace and cancel each order through a traced gateway, and `check` the trace."""
    output, numbers = folder / "trace", iter(range(orders))
    traced = [*STRACE, "-o", output, *(command or module("fixsafe"))]
    async with Server() as venue:
        site = Site(folder, venue.port, engine=engine)
        async with site.async_daemon(traced), AsyncClient(site.url, site.token) as client:
            await asyncio.gather(*(trade(client, numbers) for _ in range(CALLERS)))
    with output.open() as lines:
        return check(list(read_calls(lines)))


@click.command(help=__doc__)
@click.option("--orders", type=click.IntRange(1, 10_000), default=200, show_default=True)
@click.option("--engine", type=click.Choice(["native", "quickfix"]), default="native")
def main(orders: int, engine: str) -> None:
    if not shutil.which("strace"):
        raise click.UsageError("This needs strace. On Debian: apt-get install strace")
    with TemporaryDirectory(prefix="fixsafe-trace-") as folder:
        found = asyncio.run(trace(Path(folder), orders, engine))
    for name, fault in found.items():
        if fault:
            click.echo(f"{name.decode()} left, but {fault}")
    # Counted against what was asked for, so that a write that the trace missed is a failure.
    good, expected = list(found.values()).count(None), 4 * orders
    click.echo(f"{good}/{expected} answers, orders, replaces and cancels left after their sync")
    sys.exit(good != expected or good != len(found))


if __name__ == "__main__":
    main()
