import asyncio
import json
import random
import signal
import socket
import ssl
import sys
import time
from contextlib import asynccontextmanager

import pytest
import trustme
from click.testing import CliRunner

from fixsafe.cli import main
from fixsafe.sim import Server, terminal
from tests.sim.harness import ORDER, Codec, logged_on, shows

COMMAND = "from fixsafe.cli.sim import sim; sim()"


class Peer:
    def __init__(self, reader, writer, codec):
        self.reader, self.writer, self.codec = reader, writer, codec

    def send(self, text):
        self.writer.write(self.codec.encode(text, time.time()))

    async def read(self, count):
        """That many messages, or those that come before the venue hangs up."""
        messages = []
        while len(messages) < count and (data := await self.reader.read(4096)):
            messages += self.codec.decode(data)
        return messages


@asynccontextmanager
async def client(port, codec=None, logon="", **options):
    peer = Peer(*await asyncio.open_connection("127.0.0.1", port, **options), codec or Codec())
    try:
        peer.send(peer.codec.logon_text(logon))
        shows(await peer.read(1), "35=A")
        yield peer
    finally:
        peer.writer.close()


@asynccontextmanager
async def command(*args):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", COMMAND, "--port", "0", *args, stdout=asyncio.subprocess.PIPE
    )
    try:
        line = await process.stdout.readline()
        assert b"listening on 127.0.0.1:" in line
        yield process, int(line.rsplit(b":", 1)[1])
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_controls_timers_and_faults_over_a_socket():
    async with Server() as server:
        venue, codec = server.venue, Codec()
        venue.faults.arm("late", delay=0.05)
        async with client(server.port, codec) as peer:
            peer.send(f"35=D|11=X|{ORDER}")
            shows(await peer.read(1), "150=0")
            server.do(venue.fill, "X", 30, "98.5")
            shows(await peer.read(1), "150=F|32=30|31=98.5")
            venue.faults.arm("reply-lost")
            peer.send(f"35=D|11=Y|{ORDER}")
            shows(await peer.read(1))
        async with client(server.port, codec) as peer:
            peer.send("35=2|7=4|16=4")
            shows(await peer.read(1), "11=Y|43=Y")
            server.do(venue.drop, "CLIENT")
            shows(await peer.read(1))


async def test_tls():
    authority = trustme.CA()
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    async with Server(ssl=serving) as server, client(server.port, ssl=trusting) as peer:
        peer.send(f"35=D|11=X|{ORDER}")
        shows(await peer.read(1), "150=0")


async def test_junk_from_one_client_does_not_disturb_another():
    async with Server() as server, client(server.port) as good:
        async with client(server.port, Codec(name="BAD")) as bad:
            bad.writer.write(random.Random(1).randbytes(50_000) + b"\x01")
            bad.send("35=1|112=still")
            shows(await bad.read(1), "35=0|112=still")
        good.send(f"35=D|11=X|{ORDER}")
        shows(await good.read(1), "150=0")


@pytest.mark.parametrize("seed", range(5))
def test_no_value_in_any_field_raises(seed):
    rng = random.Random(seed)
    odd = ["", "0", "-1", ".", "1.", "9" * 28, "." + "0" * 27 + "1", "X", "Y", "é\x1b", "²", "1e9"]
    bench = logged_on(fills=rng.choice(["parts", "cross"]), lookup="all")
    for _ in range(400):
        tags = rng.sample([11, 41, 37, 38, 44, 99, 40, 54, 55, 59, 790, 97, 1], 2)
        changes = "|".join(f"{tag}={rng.choice(odd)}" for tag in tags)
        ids = f"11={rng.randrange(300)}|41={rng.randrange(300)}"
        assert bench.send(f"35={rng.choice('DDFGH')}|{ids}|{ORDER}|{changes}")
        bench.wait(0.1)


async def test_a_large_book_reaches_its_file_a_little_later(tmp_path, monkeypatch):
    monkeypatch.setattr(terminal, "PROMPT_ORDERS_MAX", 1)
    bench, path = logged_on(), tmp_path / "book.jsonl"
    book = terminal.BookFile(path, pytest.fail)
    for name in "XYZ":
        bench.place(name)
        book.update([bench.venue.order(name)])
    assert path.read_text().count("\n") == 1
    while path.read_text().count("\n") != 3:
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_the_command_tells_what_happens_and_keeps_its_book(tmp_path, stop):
    book = tmp_path / "book.jsonl"
    async with command("--book", book, "--fault", "reply-lost", "--nth", "2") as (process, port):
        assert book.read_text() == ""
        async with client(port, logon="554=hunter2") as peer:
            peer.send(f"35=D|11=X|{ORDER}|44=187.25|55=\x1b[2J\nA\x9b")
            await peer.read(2)
            [order] = map(json.loads, book.read_text().splitlines())
            assert (order["chain"], order["state"], order["filled_qty"]) == (["X"], "filled", "100")
            peer.send(f"35=D|11=Y|{ORDER}")
            shows(await peer.read(1))
        process.send_signal(stop)
        output = (await process.communicate())[0].decode()
    assert process.returncode == 0
    assert len(book.read_text().splitlines()) == 2
    assert r"CLIENT: order X accepted: buy 100 \x1b[2J\nA\x9b at 187.25" in output
    assert "fault reply-lost: order Y" in output
    assert "Orders in the book: 2" in output
    assert output.replace("\n", "").isprintable()
    assert "hunter2" not in output


def test_a_taken_port_exits_2_and_leaves_the_book_alone(tmp_path):
    book = tmp_path / "book.jsonl"
    book.write_text("another simulator's")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(main, ["sim", "--port", str(port), "--book", str(book)])
    assert result.exit_code == 2
    assert f"Port {port} on 127.0.0.1 is in use" in result.stderr
    assert book.read_text() == "another simulator's"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("--fault slow", "late:SECONDS"),
        ("--fault late:nan", "late:SECONDS"),
        ("--fault silent:3", "late:SECONDS"),
        ("--every 2", "need a --fault"),
        ("--reference-price 1,5", "plain number"),
        ("--book missing/book.jsonl", "Cannot write the book"),
    ],
)
def test_a_wrong_call_exits_2(args, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["sim", "--port", "0", *args.split()])
    assert result.exit_code == 2
    assert words in result.stderr
