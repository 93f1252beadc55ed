"""No flipped bit anywhere in the file lets a key place a second order.

The gateway may refuse to start, halt, stop when it meets the damage, or notice nothing. Set
BIT_FLIPS to try more bits of each kind.
"""

import faulthandler
import mmap
import os
import random
import signal
import traceback
from collections import Counter

import pytest

from fixsafe.errors import Halted, StoreError
from fixsafe.orders.validation import parse_order
from fixsafe.store.admin.archive import archive
from fixsafe.store.tables import SIGNS
from tests.rig import ORDER

KEYS = [f"key-{number}" for number in range(24)]
OUTCOMES = ["no harm", "refused", "halted", "DOUBLED", "BUG"]
PAGE_HEAD_BYTES = 16  # LMDB's: the page's number, its kind, and how many rows it has
META_BYTES = 152


@pytest.fixture
def stocked(rig, monkeypatch):
    """Half of the keys are in the index tables, and half only in the journal's tail."""
    for key in KEYS:
        unindexed = 0 if key == KEYS[len(KEYS) // 2] else 1 << 30
        monkeypatch.setattr("fixsafe.store.store.UNINDEXED_POSITIONS_MAX", unindexed)
        rig.report(rig.place(key), f"150=F|39=2|37=V-{key}|32=100|31=10|14=100")
    rig.place("last")  # it is in the last commit
    rig.store.close()
    return rig


def repeat_the_keys(rig):
    try:
        rig.restart()
        keys = [*KEYS, "last"]
        placed = [rig.manager.place(key, parse_order(ORDER), rig.now, rig.now) for key in keys]
        return "DOUBLED" if any(created for _, created in placed) else "no harm"
    except (StoreError, *SIGNS):  # a turn makes the first of the others
        return "refused"
    except Halted:
        return "halted"


def outcomes_of(rig, bits, sound):
    """In a process of its own, as LMDB may die of a damaged page.

    It ends with the first bit that does harm, so that nothing of that reaches the next.
    """
    reading, writing = os.pipe()
    if not (child := os.fork()):
        outcome = "BUG"
        try:
            faulthandler.disable()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            rig.turn = lambda: None  # it would commit, and check the store
            for bit in bits:
                signal.alarm(20)
                flip(rig.config.data_dir, sound, bit)
                if (outcome := repeat_the_keys(rig)) != "no harm":
                    break
                rig.store.close()
                os.write(writing, b".")
        except Exception:
            outcome = "BUG"
            traceback.print_exc()
        finally:
            os._exit(OUTCOMES.index(outcome))
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        harmless = ["no harm"] * len(pipe.read())
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    last = OUTCOMES[status] if status >= 0 else signal.Signals(-status).name
    return [*harmless, last][: len(bits)]


def flip(folder, sound, bit):
    """With None, the files are only put back."""
    for file in {*folder.iterdir()} - sound.keys():
        file.unlink()
    for file, data in sound.items():
        file.write_bytes(data)
    if bit is not None:
        with (folder / "data.mdb").open("r+b") as file:
            file.seek(bit // 8)
            file.write(bytes([sound[folder / "data.mdb"][bit // 8] ^ 1 << bit % 8]))


def flip_each(rig, bits):
    sound, outcomes = {file: file.read_bytes() for file in rig.config.data_dir.iterdir()}, []
    while left := bits[len(outcomes) :]:
        outcomes += outcomes_of(rig, left, sound)
    return dict(zip(bits, outcomes, strict=True))


def places(data):
    """The offsets of each kind."""
    pages = range(2 * mmap.PAGESIZE, len(data), mmap.PAGESIZE)
    keys = [at for at in range(len(data)) if data.startswith(b"key-", at)]
    return {
        "meta pages": [page + at for page in (0, mmap.PAGESIZE) for at in range(META_BYTES)],
        "row counts": [page + 12 for page in pages],
        "page heads": [page + at for page in pages for at in range(PAGE_HEAD_BYTES + 16)],
        "keys": [start + at for start in keys for at in range(-8, 12)],
        "anywhere": [at for at, byte in enumerate(data) if byte],
    }


@pytest.mark.parametrize(
    ("kind", "is_archived"), [*((kind, False) for kind in places(b"")), ("row counts", True)]
)
def test_a_flipped_bit_gives_no_second_order(stocked, kind, is_archived):
    if is_archived:
        archive(stocked.config.data_dir, stocked.now.utc + 1, stocked.folder / "archive")
    assert flip_each(stocked, [None]) == {None: "no harm"}
    offsets = places((stocked.config.data_dir / "data.mdb").read_bytes())[kind]
    bits = [8 * offset + bit for offset in offsets for bit in range(8)]
    count = min(
        int(os.environ.get("BIT_FLIPS", "250" if kind == "row counts" else "60")), len(bits)
    )
    outcomes = flip_each(stocked, random.Random(1).sample(bits, count))
    print(Counter(outcomes.values()))
    assert not {bit: one for bit, one in outcomes.items() if one in ("DOUBLED", "BUG", "SIGALRM")}
    assert set(outcomes.values()) - {"no harm"}
