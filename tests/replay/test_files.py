"""Whatever a log is packed or encoded in, it is read, or the verdict says that it was not."""

import base64
import bz2
import gzip
import io
import lzma
import random
import struct
import sys
import tarfile
import zipfile

import lz4.frame
import pytest

from fixsafe.replay import scanning, sources
from tests.replay.logs import CLEAN, SAMPLE, Log, fixsafe, kinds, replay

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LINES = SAMPLE.read_bytes().replace(b"|", b"\x01").splitlines(keepends=True)
EARLIER, LATER = b"".join(LINES[:7]), b"".join(LINES[7:])


def zipped(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("logs")
        for number, data in enumerate(members):
            archive.writestr(f"logs/{number}.log", data)
    return buffer.getvalue()


def tarred(data):
    buffer, member = io.BytesIO(), tarfile.TarInfo("logs/a.log")
    member.size = len(data)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def encoded(name):
    return lambda data: data.decode().encode(name)


def capture(*segments, magic=0xA1B2C3D4):
    packets = (struct.pack("<4I", 1, 0, *[54 + len(one)] * 2) + bytes(54) + one for one in segments)
    return struct.pack("<IHH4I", magic, 2, 4, 0, 0, 65535, 1) + b"".join(packets)


PACKINGS = {
    "gzip": gzip.compress,
    "two gzips in one": lambda data: gzip.compress(data[:300]) + gzip.compress(data[300:]),
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "zstd": zstd.compress,
    "lz4": lz4.frame.compress,
    "zip": zipped,
    "tar": tarred,
    "tar.gz": lambda data: gzip.compress(tarred(data)),
    "tar.bz2": lambda data: bz2.compress(tarred(data)),
    "gzip in a zip in a tar.xz": lambda data: lzma.compress(tarred(zipped(gzip.compress(data)))),
    "utf-16 in a zip": lambda data: zipped(encoded("utf-16")(data)),
    **{name: encoded(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
}
NOISE = random.Random(1).randbytes(3000)
UNREADABLE = {
    "encrypted": NOISE,
    "armoured": b"-----BEGIN PGP MESSAGE-----\n\nhQEMA5x\n-----END PGP MESSAGE-----\n",
    "damaged gzip": gzip.compress(EARLIER)[:-8] + b"12345678",
    "gzip that breaks off at once": gzip.compress(EARLIER)[:14],
    "zip that breaks off": zipped(EARLIER)[:150],
    "text after a gzip": gzip.compress(LINES[0]) + EARLIER,
    "tar that breaks off": tarred(b"x" * 512)[:1024],
    "noise in a zip": zipped(NOISE),
    "packet capture": capture(EARLIER[:310], EARLIER[310:]),
    "packet capture in a gzip": gzip.compress(capture(EARLIER, magic=0xA1B23C4D)),
    "no separators": EARLIER.replace(b"\x01", b""),
    "UTF-16, then ASCII": "Started\n".encode("utf-16") + EARLIER,
    "ASCII, then UTF-16": b"Started\n" * 2000 + encoded("utf-16")(EARLIER),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_the_first_sending_is_in_a_rotated_log(packing, tmp_path):
    (tmp_path / "fix.log.1").write_bytes(PACKINGS[packing](EARLIER))
    (tmp_path / "fix.log").write_bytes(LATER)
    for result in (
        replay(tmp_path),
        replay("-", tmp_path / "fix.log", stdin=PACKINGS[packing](EARLIER)),
    ):
        assert (result["messages"], kinds(result)) == (15, ["duplicate_order", "blind_resend"])
    assert fixsafe("decode", tmp_path / "fix.log.1").stdout.count("NewOrderSingle") == 2


def clean_log(folder):
    log = Log()
    log.new()
    log.fill()
    return log.write(folder / "fix.log")


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_cannot_be_read_withholds_the_clean_verdict(name, tmp_path):
    clean_log(tmp_path)
    (tmp_path / "fix.log.1").write_bytes(UNREADABLE[name])
    for narrowing in ([], ["--order", "X"], ["--since", "2031-01-01"]):
        result = fixsafe("replay", tmp_path, "--check", *narrowing)
        assert result.exit_code == 1 and "1 file could not be read." in result.stdout
        assert f"unreadable_file  {tmp_path / 'fix.log.1'}" in result.stdout
    assert fixsafe("replay", tmp_path / "fix.log.1").exit_code == 2


def test_what_is_plainly_no_log_leaves_the_verdict_alone(tmp_path):
    clean_log(tmp_path)
    for name, data in (("README", b"Logs of Tuesday"), (".DS_Store", NOISE), ("a.header", NOISE)):
        (tmp_path / name).write_bytes(data)
    assert replay(tmp_path)["verdict"]["level"] == "clean"


@pytest.mark.parametrize("data", [base64.b64encode(EARLIER), b"", zipped()])
def test_the_verdict_names_the_files_that_held_no_message(data, tmp_path):
    clean_log(tmp_path)
    (tmp_path / "fix.event.log").write_text("Created session")
    verdict = replay(tmp_path)["verdict"]
    assert verdict["headline"] == CLEAN and "1 file held no FIX message" in verdict["skipped"]
    (tmp_path / "old").write_bytes(data)
    verdict = replay(tmp_path)["verdict"]
    assert verdict["headline"].startswith("2 files skipped.")
    assert verdict["skipped"].endswith(f"{tmp_path / 'fix.event.log'}, {tmp_path / 'old'}.")
    screen = fixsafe("replay", tmp_path, "--html", tmp_path / "a.html").stdout
    assert verdict["skipped"] in " ".join(screen.split())
    header = (tmp_path / "a.html").read_text().partition("</header>")[0]
    assert "2 files held no FIX message: fix.event.log, old." in header


def test_an_empty_file_is_no_gzip(tmp_path):
    clean_log(tmp_path)
    (tmp_path / "old.gz").write_bytes(gzip.compress(b""))
    assert kinds(replay(tmp_path)) == []
    (tmp_path / "old.gz").write_bytes(b"")
    assert kinds(replay(tmp_path)) == ["unreadable_file"]


PARTLY_READABLE = {
    "gzip": (gzip.compress(EARLIER)[:-40], "ends early"),
    "gzip, between messages": (gzip.compress(EARLIER)[:-8], "ends early"),
    "xz": (lzma.compress(EARLIER)[:-60], "ends early"),
    "cut order": (LINES[0] + LINES[2][:-30], "cut off"),
    "no separators": (LINES[0] + LINES[2].replace(b"\x01", b""), "separators"),
    "UTF-16 at the end": (LINES[0] + encoded("utf-16-le")(LINES[2]), "another encoding"),
}


@pytest.mark.parametrize("name", PARTLY_READABLE)
def test_check_fails_if_orders_may_be_in_the_unread_part(name, tmp_path):
    data, cause = PARTLY_READABLE[name]
    clean_log(tmp_path)
    (tmp_path / "fix.log.1").write_bytes(data)
    for narrowing in ([], ["--order", "X"], ["--since", "2031-01-01"], ["--session", "US"]):
        result = fixsafe("replay", tmp_path, "--check", *narrowing)
        assert result.exit_code == 1 and "1 file could be read only in part" in result.stdout
        assert cause in " ".join(result.stdout.split())


def test_check_passes_a_log_that_is_cut_in_a_heartbeat():
    log = Log()
    log.new()
    log.fill()
    log.wait(30)
    result = fixsafe("replay", "--check", stdin=log.lines()[:-12])
    assert result.exit_code == 0 and "warning truncated" in result.stdout


@pytest.mark.parametrize("name", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_soh_does_not_hide_the_byte_order(name):
    log = Log()
    log.new()
    log.fill()
    for data in (log.lines(), EARLIER + LATER):
        assert replay(stdin=encoded(name)(data)) == replay(stdin=data)


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
def test_lines_are_counted_whatever_ends_them(line_end):
    data = EARLIER + LATER + LINES[2].replace(b"\x01", b"") * 2
    other = data.replace(b"\n", line_end)
    assert list(scanning.scan([other])) == list(scanning.scan([data]))
    pieces = (other[at : at + 1] for at in range(len(other)))
    assert list(scanning.scan(pieces)) == list(scanning.scan([data]))


def test_links_are_followed_once_and_a_dead_one_counts(tmp_path):
    for folder in ("now", "old"):
        (tmp_path / folder).mkdir()
    (tmp_path / "now" / "a.log").write_bytes(LATER)
    (tmp_path / "old" / "a.log").write_bytes(EARLIER)
    for name, target in (("old", "old"), ("loop", "now"), ("gone", "nowhere")):
        (tmp_path / "now" / name).symlink_to(tmp_path / target)
    assert kinds(replay(tmp_path / "now")) == ["duplicate_order", "unreadable_file", "blind_resend"]


def test_a_capture_is_refused_with_the_way_out():
    for command in ("replay", "decode"):
        result = fixsafe(command, stdin=UNREADABLE["packet capture"])
        assert (result.exit_code, result.stdout) == (2, "") and "tcpflow" in result.stderr


def test_no_other_containers_bytes_get_into_a_value():
    at = EARLIER.index(b"11=1001") + 5
    result = replay(stdin=EARLIER[:at] + bytes(54) + EARLIER[at:])
    assert "truncated" in kinds(result)
    assert [one["cl_ord_id"] for one in result["orders"]] == ["1002"]


def nested(data, depth):
    return nested(gzip.compress(data), depth - 1) if depth else data


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gzip.compress(LINES[2] + bytes(1 << 20)) * 20_000, "over 200 times its size"),
        (lambda: zipped(*[gzip.compress(b"x" * (1 << 20))] * 500), "over 200 times its size"),
        (lambda: lzma.compress(LINES[2] + bytes(1 << 23)) * 5000, "over 200 times its size"),
        (lambda: EARLIER + b"8=FIX.4.4|9=5|35=0|10=000|" * 20_000, "over 10,000 more broken"),
        (lambda: nested(EARLIER, 5), "over 4 deep"),
        (lambda: zipped(*[b"x"] * 101), "over 100 files"),
        (lambda: EARLIER + b"8=FIX.4.4|9=5|" * 20_000, "over 10,000 more broken messages"),
        (lambda: EARLIER + b"35=D|49=A|\n" * 20_000, "over 10,000 more broken messages"),
        (lambda: EARLIER + b"junk" * (17 << 18), "16 MiB in a row"),
    ],
)
def test_a_flood_is_refused_at_its_limit(make, cause, monkeypatch):
    monkeypatch.setattr(scanning, "JUNK_BYTES_MAX", 16 << 20)
    monkeypatch.setattr(sources, "MEMBERS_MAX", 100 if "files" in cause else 10_000)
    result = fixsafe("replay", stdin=make())
    assert result.exit_code == 2 and cause in result.stderr
