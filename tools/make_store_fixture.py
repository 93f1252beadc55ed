"""Write the store that later releases must open: `python -m tools.make_store_fixture`.

It goes to tests/store/fixtures, named after the format, with what callers could read from it. Once
a format is released, its files are never written again.
"""

import gzip
import json
import lzma
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from fixsafe.orders.model import Status
from fixsafe.orders.views import to_json
from fixsafe.store.admin.archive import archive
from fixsafe.store.records import FORMAT
from tests.rig import NOON, Rig

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "store" / "fixtures"


def trade(rig):
    """Leaves an order in every status, under that status as its key."""
    filled = rig.working("filled", account="A1", tags={"100": "XNAS"})
    rig.report(filled, "17=E1|150=F|39=1|32=40|31=10|14=40")
    rig.report(filled, "17=E2|150=F|39=2|32=60|31=9.5|14=100")
    rig.working("canceled", side="sell_short", tif="gtc")
    rig.report(rig.cancel("canceled"), "150=4|39=4|14=0")
    rig.report(rig.working("expired"), "150=C|39=C|14=0")
    rig.report(rig.place("rejected"), "150=8|39=8|103=3|14=0|58=over the limit")
    rig.wait(1)

    option = {"security_type": "OPT", "strike": "150", "put_or_call": "put", "expiry": "203006"}
    part = rig.working("partially_filled", side="sell", instrument=option)
    rig.report(part, "17=E3|150=F|39=1|32=30|31=10|14=30")
    rig.report(part, "17=E4|150=F|39=1|32=20|31=11|14=50")
    rig.report(part, "17=E5|19=E3|150=H|39=1|32=30|31=10|14=20")
    rig.report(part, "17=E6|19=E4|150=G|39=1|32=25|31=11|14=25")
    first = rig.working("open")
    rig.report(rig.replace("open", "reprice", price="10.5"), f"41={first}|150=5|39=0|14=0")
    rig.report("not-ours", "17=E7|150=F|39=2|55=MSFT|54=1|38=5|32=5|31=300|14=5")

    rig.place("resolved", symbol="IBM")
    rig.place("in_doubt", symbol="TSLA")
    rig.has_room = False
    rig.place("not_placed", symbol="NVDA", max_age=1)
    rig.wait(6)
    rig.resolve("resolved", status="filled", filled_qty="100", avg_price="10")
    rig.has_room = True
    rig.place("sent", symbol="AMZN")
    rig.has_room = False
    rig.place("queued", symbol="META")


def recover(rig):
    """What a store holds beside plain trading: a control, a resend, a gap and a checkpoint."""
    rig.fill_a_control()
    resent = rig.place("resent", symbol="ORCL")
    rig.lose_last()
    rig.serve(11)
    rig.report(resent, "150=0|39=0|14=0|37=V-resent")
    rig.their_next += 1
    rig.says(f"35=4|36={rig.their_next + 1}")
    rig.serve(1, lambda question: rig.answer(question, "39=1|14=10|6=10"))
    for number in range(40):
        old = rig.order("resent").cl_ord_id
        new = rig.replace("resent", f"r{number}", price=11 + number)
        rig.report(new, f"41={old}|150=5|39=1|14=10")
    rig.report(rig.cancel("resent"), "150=4|39=4|14=10")


def readings(reader):
    """All that callers can read, as JSON has it."""
    orders = reader.page(limit=1000).orders
    found = {
        "orders": orders,
        "stories": {order.key: reader.story(order.key) for order in orders},
        "events": reader.events(0),
        "foreign": reader.foreign(),
        "positions": reader.positions(),
        "numbers": {
            name: [record.sequence.numbers.next_out, record.sequence.numbers.next_in]
            for name, record in reader.session_records().items()
        },
        "halt": reader.summary.manager.halt,
    }
    return json.loads(to_json(found))


def main():
    # So that the indexes cover a part of the journal, and the rest is its tail.
    with TemporaryDirectory() as folder, patch("fixsafe.store.store.UNINDEXED_POSITIONS_MAX", 50):
        rig = Rig(Path(folder), utc=NOON - 12)
        rig.connect()
        recover(rig)
        start = rig.now.utc
        trade(rig)
        if not any(entry.checkpoint for _, entry in rig.store.reader.history("resent")):
            raise SystemExit("no order has a checkpoint")
        missing = set(Status) - {order.status for order in rig.store.reader.page().orders}
        if missing:
            raise SystemExit(f"no order is {', '.join(missing)}")
        rig.manager.halt("the close", rig.now)
        rig.turn()
        expected = readings(rig.store.reader)
        rig.store.close()
        archive(rig.config.data_dir, start + 0.5, Path(folder) / "archive")
        data = (rig.config.data_dir / "data.mdb").read_bytes()
    FIXTURES.mkdir(exist_ok=True)
    (FIXTURES / f"format-{FORMAT}.mdb.xz").write_bytes(lzma.compress(data))
    text = json.dumps(expected, indent=1).encode()
    (FIXTURES / f"format-{FORMAT}.json.gz").write_bytes(gzip.compress(text, mtime=0))


if __name__ == "__main__":
    main()
