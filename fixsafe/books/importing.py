"""A file's holdings as adjustments, under keys by which a second import changes nothing."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from hashlib import sha256
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from fixsafe.config.settings import Config
from fixsafe.errors import InvalidRequest
from fixsafe.gateway.adjustments import check_items
from fixsafe.orders.holding import Naming
from fixsafe.orders.model import AdjustmentParams
from fixsafe.orders.positions import Positions
from fixsafe.orders.views import to_json
from fixsafe.store.reader import open_reader
from fixsafe.store.records import IMPORT_KEY, AdjustmentEntry
from fixsafe.store.snapshot import Snapshot
from fixsafe.store.tables import DATA_FILE

Rows = list[dict[str, Any]]


def as_adjustments(
    file: Path, holdings: Rows, config: Config, session: str | None, account: str | None
) -> Rows:
    """`session` and `account` are for the rows that name none."""
    for one in holdings:
        try:
            name = config.session_for_orders(one.get("session", session)).name
        except InvalidRequest as error:
            raise InvalidRequest(f"{file}, {one['symbol']}: {error}") from None
        one.update(session=name, account=one.get("account", account), note="Imported holdings")
    today = datetime.now(UTC).date()
    if not (config.data_dir / DATA_FILE).exists():
        _mark_defaults([] if account else holdings, config, Positions([], Naming()))
        return with_keys(holdings, today)
    with open_reader(config.data_dir) as reader, reader.snapshot() as store:
        _mark_defaults([] if account else holdings, config, store.positions)
        saved_at = file.stat().st_mtime
        done, number = _last_import(holdings, config, saved_at, today, store)
        places = (at for one in done for at in store.positions.fitting(one.move.holding, True))
        latest = max((store.positions.records[at].imported_at for at in places), default=0.0)
    if done and latest <= done[0].at:
        return [{"key": one.key, **to_builtins(one.params)} for one in done]
    if done and saved_at < latest:
        raise InvalidRequest(
            f"{file} was imported before, and a later import has replaced some of it. To go back "
            "to it, and overwrite what has filled since, save it anew"
        )
    return with_keys(holdings, today, number)


def _mark_defaults(holdings: Rows, config: Config, positions: Positions) -> None:
    """A broker's file names its account also where orders need not."""
    by_session = defaultdict[str, Rows](list)
    for one in holdings:
        by_session[one["session"]].append(one)
    for name, rows in by_session.items():
        only, *others = {one["account"] for one in rows}
        has_default = config.sessions[name].account or name in positions.naming.default_accounts
        if only and not (others or has_default or positions.has_account(name, only)):
            for one in rows:
                one["is_default_account"] = True


def with_keys(holdings: Rows, day: date, number: int = 1) -> Rows:
    """For the day's `number`-th import of these, however the file is named, sorted or saved."""
    names = [to_json(dict(sorted(one.items()))) for one in holdings]
    keys = dict(zip(sorted(names), _keys(day, _digest(holdings), number), strict=False))
    return [{"key": keys[name], **one} for name, one in zip(names, holdings, strict=True)]


def _keys(day: date, digest: str, number: int) -> Iterator[str]:
    return (f"{IMPORT_KEY}{day:%Y%m%d}-{digest}-{number}-{place}" for place in count(1))


def _digest(holdings: Rows) -> str:
    """Without sessions and accounts, whose names may change."""
    terms = ([*map(one.get, ("symbol", "instrument", "set", "price"))] for one in holdings)
    return sha256(b"".join(sorted(map(to_json, terms)))).hexdigest()[:16]


def _last_import(
    holdings: Rows, config: Config, saved_at: float, today: date, store: Snapshot
) -> tuple[list[AdjustmentEntry], int]:
    """Since the day on which the file was saved; and the number that today's next would have."""
    naming, digest = store.positions.naming, _digest(holdings)

    def meaning(params: AdjustmentParams) -> AdjustmentParams:
        session = config.sessions.get(name := naming.session(params.session or ""))
        default = (session and session.account) or naming.default_accounts.get(name)
        account = params.account or default
        return replace(params, session=name, account=account, is_default_account=False)

    wanted = {meaning(one.params) for one in check_items(config, with_keys(holdings, today))}
    saved, last = min(today, datetime.fromtimestamp(saved_at, UTC).date()), list[AdjustmentEntry]()
    for day in (saved + timedelta(later) for later in range((today - saved).days + 1)):
        for number in count(1):
            found = map(store.adjustment, _keys(day, digest, number))
            if not (done := [*filter(None, takewhile(bool, found))]):
                break
            last = done if {meaning(one.params) for one in done} == wanted else last
    return last, number
