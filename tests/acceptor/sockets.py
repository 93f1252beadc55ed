"""A gateway in a process of its own, and FIX clients that reach it through sockets."""

import socket
import time
from collections import deque
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import fixsafe
from fixsafe.config.dictionaries import load_dictionary
from fixsafe.transport import acceptor
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import frame
from fixsafe.wire.timestamps import format_utc
from fixsafe.wire.validation import validate
from tests.acceptor.rig import add_client
from tests.installed import PATIENCE, eventually
from tools.launch import LOOPBACK, Site, free_port

RESTING = "21=1|55=AAPL|54=1|38=100|40=2|44=99"
FILLING = RESTING.replace("44=99", "44=101")
BEGIN_STRINGS = {"fix42": b"FIX.4.2", "fix44": b"FIX.4.4"}


def set_limits(**limits):
    """For `ClientSite.start` to call in the gateway's process."""
    for name, value in limits.items():
        assert hasattr(acceptor, name)
        setattr(acceptor, name, value)


class SocketClient:
    """It keeps its numbers from one connection to the next, and validates all that it reads."""

    def __init__(self, name, port, version="fix44"):
        self.name, self.port, self.version = name, port, version
        self.next_out, self.heard, self.socket = 1, [], None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.socket:
            self.socket.close()

    def connect(self, tls=None, source=LOOPBACK):
        self.close()
        self._framer, self._inbox = Framer(), deque()
        self.socket = socket.create_connection((LOOPBACK, self.port), PATIENCE, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")

    def encode(self, text):
        msg_type, _, body = text.partition("|")
        header = f"49={self.name.upper()}|56=VENUE|34={self.next_out}|52={format_utc(time.time())}"
        self.next_out += 1
        text = "|".join(filter(None, (msg_type, header, body))) + "|"
        return frame(BEGIN_STRINGS[self.version], text.replace("|", "\x01").encode())

    def send(self, *texts):
        self.socket.sendall(b"".join(map(self.encode, texts)))

    def log_on(self, extra="", reset=True, **how):
        """The Logon in reply, or None if it is turned away without a word."""
        self.next_out = 1 if reset else self.next_out
        with suppress(ConnectionError):
            self.connect(**how)
            self.send(f"35=A|98=0|108=0{'|141=Y' * reset}{extra}")
            return self.read()

    def read(self):
        """None once the gateway has hung up."""
        while not self._inbox:
            try:
                data = self.socket.recv(1 << 16)
            except ConnectionError:
                data = b""
            if not data:
                return None
            self._inbox += self._framer.feed(data)
        self.heard.append(message := self._inbox.popleft())
        assert validate(message, load_dictionary(self.version)) is None, message.raw
        return message

    def expect(self, wanted):
        """Reads up to a message that has these fields, and answers TestRequests on the way."""
        fields = {tuple(field.split("=")) for field in wanted.split("|")}
        while message := self.read():
            if fields <= {(str(tag), value) for tag, value in message.fields}:
                return message
            if message.type == "1":
                self.send(f"35=0|112={message.get(112)}")
        raise AssertionError(f"the gateway hung up before it sent {wanted}")

    def place(self, cl_ord_id, fields=RESTING, until="150=0"):
        self.send(f"35=D|11={cl_ord_id}|{fields}")
        return self.expect(f"11={cl_ord_id}|{until}")

    def cancel(self, cl_ord_id):
        self.send(f"35=F|11={cl_ord_id}-cancel|41={cl_ord_id}")
        return self.expect(f"41={cl_ord_id}|150=4")


class ClientSite(Site):
    """Leaving its block kills the gateway, and closes the clients."""

    def __init__(self, folder, venue_port, **options):
        super().__init__(folder, venue_port, **options)
        self.ports, self.process, self._cleanup = {}, None, ExitStack()

    @cached_property
    def api(self):
        return self._cleanup.enter_context(fixsafe.Client(self.url, self.token))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()
        if self.process:
            self.kill()
            assert "Traceback" not in self.log.read_text()

    def add(self, name, port=None, **settings):
        port = self.ports[name] = port or free_port()
        given = {"listen": f"{LOOPBACK}:{port}", "target_comp_id": name.upper()} | settings
        add_client(self.config, name, **given)
        self.configure("\n")
        return port

    def client(self, name, version="fix44"):
        return self._cleanup.enter_context(SocketClient(name, self.ports[name], version))

    def logged_on(self, name, version="fix44", **how):
        client = self.client(name, version)
        assert client.log_on(**how).type == "A"
        return client

    def start(self, until="/readyz", prepare=bool):
        self.process = self.fork(prepare)

        def answers():
            assert self.process.exitcode is None, self.log.read_text()
            with suppress(ConnectionError), self.connect() as http:
                http.request("GET", until)
                return http.getresponse().status == 200

        eventually(answers, until)

    def kill(self):
        self.process.kill()
        self.process.join()

    def stop(self):
        """Returns the exit status."""
        self.process.terminate()
        self.process.join(PATIENCE)
        return self.process.exitcode

    def logs(self, text):
        return eventually(lambda: text in self.log.read_text(), f"{text!r} in the log")

    def open_files(self):
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def memory(self):
        """In bytes, without the store's mapped file."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) << 10
