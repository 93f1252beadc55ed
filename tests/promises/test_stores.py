"""A store that is behind, missing or damaged places no order again."""

import lzma
import os
import re
import shutil
import signal
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from tests.installed import eventually
from tests.promises.harness import MARKET, Site, throughout
from tests.promises.venue import Venue, VenueOrder

# A store that is behind


def take_a_copy(site):
    """As of one moment, like a snapshot of the disk."""
    site.gateway.send_signal(signal.SIGSTOP)
    os.waitpid(site.gateway.pid, os.WUNTRACED)
    shutil.copytree(site.folder / "data", site.folder / "copy")
    site.gateway.send_signal(signal.SIGCONT)


def move_the_copy_in(folder):
    (folder / "data").rename(folder / "newer")
    (folder / "copy").rename(folder / "data")


def delete_and_copy_back(folder):
    """The new files may well get the inode numbers of the old."""
    shutil.rmtree(folder / "data")
    shutil.copytree(folder / "copy", folder / "data")


def overwrite_the_store(folder):
    """It is the same file as before, but older than what lies beside it."""
    shutil.copyfile(folder / "copy/data.mdb", folder / "data/data.mdb")


def roll_the_disk_back(folder):
    """Each file is the same as before, and all agree. Only the venue need know better."""
    shutil.copytree(folder / "copy", folder / "data", dirs_exist_ok=True)


def fill_an_order_that_is_queued_in_a_copy(site, venue, **fields):
    venue.go_down()
    site.start()
    site.api.place("k", **MARKET | fields)
    take_a_copy(site)
    venue.come_up()
    site.api.logon("broker")
    site.expect("k", status="filled")
    venue.go_down()


@pytest.mark.parametrize("put_back", [move_the_copy_in, delete_and_copy_back, overwrite_the_store])
def test_an_old_copy_is_known_before_any_logon(site, venue, put_back):
    fill_an_order_that_is_queued_in_a_copy(site, venue)
    site.stop()

    put_back(site.folder)

    for _ in range(2):
        site.start()
        assert (site.api.get("k").status, site.is_halted()) == ("in_doubt", True)
        site.kill()


@pytest.mark.parametrize("put_back", [move_the_copy_in, roll_the_disk_back])
def test_an_old_copy_sends_nothing_again_once_its_number_has_crept_up(site, venue, put_back):
    fill_an_order_that_is_queued_in_a_copy(site, venue)
    site.kill()
    put_back(site.folder)
    venue.explains_low_logon = False
    venue.come_up()

    def dial():
        if site.session().state not in ("connecting", "recovering", "ready"):
            site.api.logon("broker")
        return site.session().state == "ready"

    site.start()
    eventually(dial, "a Logon that is high enough")

    def is_placed_once():
        assert len(venue.orders) == 1

    throughout(is_placed_once)
    assert site.is_halted() and site.api.get("k").status in ("in_doubt", "filled")
    site.web.post("/v1/resume", json={"accept_forgotten": True}).raise_for_status()
    site.trade("next", symbol="MSFT")
    assert [order.symbol for order in venue.orders] == ["AAPL", "MSFT"]


@pytest.mark.parametrize("ending", ["too old to send", "canceled locally"])
def test_an_order_that_an_old_copy_has_ended_by_itself_returns_to_doubt(site, venue, ending):
    is_canceled = ending == "canceled locally"
    fill_an_order_that_is_queued_in_a_copy(site, venue, max_age=30 if is_canceled else 4)
    site.stop()
    roll_the_disk_back(site.folder)
    site.start()
    if is_canceled:
        site.api.cancel("k")
    eventually(lambda: site.api.get("k").status != "queued")
    site.restart()

    venue.come_up()

    eventually(lambda: site.session().state == "stopped", "the venue to refuse our number")
    assert (site.api.get("k").status, site.is_halted()) == ("in_doubt", True)
    assert len(venue.orders) == 1


def report_a_fill_under(venue, cl_ord_id):
    venue.fill(VenueOrder(f"V-{cl_ord_id}", [cl_ord_id], "IBM", "1", 10, None), 10)


@pytest.mark.parametrize("sign", ["our number is too low", "a ClOrdID beyond our counter"])
def test_the_venue_can_show_that_the_store_is_behind(site, venue, sign):
    site.launch()
    site.trade("known")
    venue.go_down()
    eventually(lambda: site.session().state != "ready")
    site.api.place("k", **MARKET)
    site.stop()

    if sign == "our number is too low":
        venue.next_in += 50
    else:
        day, second = divmod(time.time(), 86_400)
        today = time.strftime("%Y%m%d", time.gmtime(day * 86_400))
        report_a_fill_under(venue, f"{today}{int(second * 100_000):010}")
    venue.come_up()
    site.start()

    eventually(lambda: site.session().state in ("ready", "stopped"))
    assert (site.api.get("k").status, site.is_halted()) == ("in_doubt", True)
    assert len(venue.orders) == 1


# What is no sign of that


def test_other_peoples_orders_are_no_sign(site, venue):
    site.launch()
    site.trade("known")

    for cl_ord_id in ("DESK-1", "9" * 18, "9" * 19, "202001010000000001"):
        report_a_fill_under(venue, cl_ord_id)
    site.catch_up(venue)

    assert not site.is_halted() and len(site.api.foreign()) == 4


def do_nothing(site):
    pass


def mount_elsewhere(site):
    (site.folder / "data").rename(site.folder / "volume")
    (site.folder / "data").symlink_to("volume")


def set_owners_and_times(site):
    """As a container's start may do to its volume."""
    for path in (site.folder / "data").iterdir():
        os.chown(path, os.getuid(), os.getgid())
        path.touch()


def use_the_store_commands(site):
    for command in (["store", "backup", "backup.mdb"], ["store", "verify"]):
        assert site.run(*command).returncode == 0
    assert site.run("session", "reset", "broker").returncode == 0


@pytest.mark.parametrize(
    "meanwhile", [do_nothing, mount_elsewhere, set_owners_and_times, use_the_store_commands]
)
def test_the_same_store_after_a_crash_is_not_taken_for_a_copy(site, venue, meanwhile):
    venue.go_down()
    site.start()
    site.api.place("k", **MARKET)
    site.kill()

    meanwhile(site)
    venue.come_up()
    site.start()

    assert not site.is_halted()
    site.expect("k", status="filled")


def test_a_store_from_before_there_was_a_mark_is_not_taken_for_a_copy(site):
    packed = Path(__file__).parents[1] / "store/fixtures/format-1.mdb.xz"
    site.configure(sender_comp_id="US", target_comp_id="THEM")
    (site.folder / "data").mkdir()
    (site.folder / "data/data.mdb").write_bytes(lzma.decompress(packed.read_bytes()))

    for _ in range(2):
        site.start()
        assert site.api.get("open").status == "open"
        assert site.api.halt_state().reason == "the close"  # the fixture's own halt
        site.kill()


# A store that is missing


@pytest.mark.parametrize("how", ["moved away", "emptied", "moved away, then set-seq"])
def test_the_gateway_does_not_start_afresh_where_a_store_has_been(site, venue, how):
    store = site.folder / "data/data.mdb"
    site.launch()
    site.trade("k")
    site.stop()
    store.rename(site.folder / "moved.mdb")
    if how == "emptied":
        store.touch()
    elif how == "moved away, then set-seq":
        site.run("session", "set-seq", "broker", "--next-out", "1000")
    earlier = site.log()

    assert not site.starts()

    assert site.gateway.returncode > 0
    if how != "emptied":
        said = site.log().removeprefix(earlier)
        assert re.search("afresh|anew|new store|empty store|start over", said), said
    store.unlink(missing_ok=how != "emptied")
    assert site.run("store", "restore", "moved.mdb").returncode == 0
    site.start()
    assert site.put("k", **MARKET).status_code == 200 and len(venue.orders) == 1


# A store that is damaged


def flip_a_bit(store, key, kind):
    """In each copy of the key of one kind, stale pages included. False if the kinds have run out.

    The byte before a copy tells the kinds apart, such as the journal's from the index's.
    """
    data = store.read_bytes()
    starts = [found.start() for found in re.finditer(re.escape(key), data)]
    assert starts, "the key is not in the file as it was typed"
    bytes_before = sorted({data[start - 1] for start in starts})
    if kind >= len(bytes_before):
        return False
    with store.open("r+b") as file:
        for start in starts:
            if data[start - 1] == bytes_before[kind]:
                file.seek(start)
                file.write(bytes([key[0] ^ 1]))
    return True


def test_a_key_with_a_flipped_bit_does_not_fill_again(tmp_path):
    key = "rebalance-42"
    for kind in count():
        folder = tmp_path / str(kind)
        folder.mkdir()
        with Site(folder) as site, Venue(site.venue_port) as venue:
            site.launch()
            site.trade(key)
            for _ in range(10):  # the indexes trail the journal by up to 4 MiB
                venue.send("B", {148: "News", 33: 1, 58: "x" * 500_000})
            site.catch_up(venue)
            site.stop()
            if not flip_a_bit(folder / "data/data.mdb", key.encode(), kind):
                break

            if site.starts():
                with suppress(httpx.TransportError):  # it may stop when it meets the damage
                    site.web.put(f"/v1/orders/{key}?wait=done", json=MARKET)

            assert len(venue.orders) == 1
            assert (site.gateway.poll() or 0) >= 0, "it died of a signal"


# Orders that a restored store has forgotten


def restore_after(site, venue, forgotten):
    """Restores a backup from before these orders. Returns their ClOrdIDs."""
    site.launch()
    site.trade("remembered")
    site.run("store", "backup", "backup.mdb")
    cl_ord_ids = [site.trade(key).cl_ord_id for key in forgotten]
    report_a_fill_under(venue, "DESK-1")
    site.stop()
    venue.go_down()
    (site.folder / "data/data.mdb").rename(site.folder / "damaged.mdb")
    assert site.run("store", "restore", "backup.mdb").returncode == 0
    site.start()
    site.api.set_seq("broker", next_out=1000)
    return cl_ord_ids


def log_on(site, venue):
    venue.come_up()
    site.api.logon("broker")
    site.catch_up(venue)


@pytest.mark.parametrize("way", ["command", "http"])
def test_resume_lists_forgotten_orders_and_takes_a_flag_to_go_on(site, venue, way):
    def resume(accept):
        """Whether it worked, and what it said."""
        if way == "http":
            answer = site.web.post("/v1/resume", json={"accept_forgotten": True} if accept else {})
            return answer.is_success, answer.text
        done = site.run("resume", *["--accept-forgotten"] * accept)
        return done.returncode == 0, done.stdout + done.stderr

    forgotten = restore_after(site, venue, ["k1", "k2", "k3"])
    log_on(site, venue)

    for _ in range(2):
        worked, said = resume(accept=False)
        assert not worked and all(cl_ord_id in said for cl_ord_id in forgotten), said
        assert site.put("k1", **MARKET).status_code == 423
        site.restart(ready=True)

    assert resume(accept=True)[0]
    site.restart(ready=True)
    site.trade("next")


def test_forgotten_orders_that_show_after_an_early_resume_halt_the_gateway_again(site, venue):
    restore_after(site, venue, ["k1"])
    site.run("resume")

    log_on(site, venue)

    assert site.put("k1", **MARKET).status_code == 423


def test_resume_needs_no_flag_where_nothing_of_ours_was_forgotten(site, venue):
    restore_after(site, venue, [])
    log_on(site, venue)

    assert site.run("resume").returncode == 0

    site.trade("next")
