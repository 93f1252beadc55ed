"""Machines on a network of their own, made of Linux's network namespaces. It needs root.

The calling thread moves into a namespace too, so the host's network is neither changed nor reached.
"""

import ctypes
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

SUBNET = "10.0.0.0/8"
# The addresses outside the machines. Each machine has one link to each.
VENUE, DATABASE = "10.0.0.1", "10.0.0.2"
_SERVICES = (VENUE, DATABASE)
_NOBODY = "02:00:00:00:00:01"  # a hardware address that no link has


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True, text=True)


def enter(namespace):
    """Threads and processes that this thread starts from now on are in it too."""
    with Path("/run/netns", namespace).open() as file:
        _enter_file(file)


def _enter_file(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), file.name)


@contextmanager
def namespace():
    name = f"fixsafe-{os.getpid()}-{secrets.token_hex(3)}"
    ip(f"netns add {name}")
    try:
        ip(f"-n {name} link set lo up")
        yield name
    finally:
        ip(f"netns delete {name}")


class Machine:
    def __init__(self, number, name, outside):
        self.namespace, self._ends = name, {}
        for index, service in enumerate(_SERVICES):
            link, net = f"link{number}{index}", f"10.{number}.{index}"
            ip(f"-n {outside} link add {link} type veth peer name {link} netns {name}")
            for where, address in ((outside, f"{net}.1"), (name, f"{net}.2")):
                ip(f"-n {where} address add {address}/24 dev {link}")
                ip(f"-n {where} link set {link} up")
            ip(f"-n {name} route add {service} via {net}.1")
            self._ends[service] = link, {"out": (name, f"{net}.1"), "in": (outside, f"{net}.2")}
        self.address = f"10.{number}.0.2"  # on its link to the venue

    @contextmanager
    def cut_off(self, service, directions=("out", "in")):
        """Packets vanish, and neither side is told."""
        link, ends = self._ends[service]
        with ExitStack() as mend:
            for where, peer in map(ends.get, directions):
                ip(f"-n {where} neighbour replace {peer} dev {link} lladdr {_NOBODY}")
                mend.callback(ip, f"-n {where} neighbour delete {peer} dev {link}")
            yield


@contextmanager
def machines(count):
    with ExitStack() as stack:
        outside = stack.enter_context(namespace())
        for service in _SERVICES:
            ip(f"-n {outside} address add {service}/32 dev lo")
        names = [stack.enter_context(namespace()) for _ in range(count)]
        stack.callback(_enter_file, stack.enter_context(Path("/proc/thread-self/ns/net").open()))
        enter(outside)
        yield [Machine(number, name, outside) for number, name in enumerate(names, 1)]
