"""LMDB meets a damaged page with a signal. This turns that into an error and exit status 1."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager


# Not `signal.signal`: its handlers run only after the C code returns, which a fault never does.
@ctypes.CFUNCTYPE(None, ctypes.c_int)  # type: ignore[untyped-decorator]
def _on_crash(number: int) -> None:
    message = (
        f"Error: fixsafe crashed with {signal.Signals(number).name}. The usual cause is a damaged "
        "store, so run `fixsafe store verify`. If the store is sound, please report this\n"
    )
    try:
        os.write(2, message.encode())
    finally:
        os._exit(1)


@contextmanager
def explaining_crashes() -> Iterator[None]:
    install = ctypes.CDLL(None).signal
    install.argtypes, install.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p
    numbers = signal.SIGBUS, signal.SIGSEGV, signal.SIGABRT
    earlier = {number: install(number, _on_crash) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            install(number, handler)
