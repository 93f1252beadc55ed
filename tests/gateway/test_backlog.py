import asyncio
import socket
from types import SimpleNamespace

from fixsafe.transport.tcp import READ_BYTES, TcpTransport


async def test_what_arrives_between_two_turns_is_bounded_and_none_of_it_is_lost():
    """A turn that took a whole resend at once would hold up Heartbeats and cancels."""
    waiting, received, sent = [], bytearray(), bytes(range(256)) * (READ_BYTES // 16)
    route = SimpleNamespace(
        connected=lambda now: None, received=lambda data, now: received.extend(data)
    )
    transport = TcpTransport(route, waiting.append, lambda: None)
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    transport._connected(0, ours)
    sending = asyncio.create_task(asyncio.get_running_loop().sock_sendall(theirs, sent))
    while len(received) < len(sent):
        await asyncio.sleep(0.02)  # a slow commit
        before = len(received)
        while waiting:
            waiting.pop(0)(None)
        assert len(received) - before < 2 * READ_BYTES
    await sending
    transport.hang_up()
    theirs.close()
    assert received == sent
