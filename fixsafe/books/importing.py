"""A file's holdings as adjustments, under keys by which a second import changes nothing."""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any

from fixsafe.config.settings import Config
from fixsafe.errors import InvalidRequest
from fixsafe.orders.views import to_json
from fixsafe.store.reader import open_reader
from fixsafe.store.snapshot import Snapshot
from fixsafe.store.tables import DATA_FILE

Rows = list[dict[str, Any]]


def as_adjustments(
    file: Path, holdings: Rows, config: Config, session: str | None, account: str | None
) -> Rows:
    """`session` and `account` are for the rows that name none."""
    accounts = defaultdict[str, set[str | None]](set)
    for one in holdings:
        try:
            name = config.session_for_orders(one.get("session", session)).name
        except InvalidRequest as error:
            raise InvalidRequest(f"{file}, {one['symbol']}: {error}") from None
        one.update(session=name, account=one.get("account", account), note="Imported holdings")
        accounts[name].add(one["account"])
    # A broker's file names its account also where orders need not.
    for one in holdings:
        if one["account"] and not account and len(accounts[one["session"]]) == 1:
            one["is_default_account"] = True
    today = datetime.now(UTC).date()
    if not (config.data_dir / DATA_FILE).exists():
        return with_keys(holdings, today)
    with open_reader(config.data_dir) as reader, reader.snapshot() as store:
        if day := _day_of_import(file, holdings, today, store):
            return with_keys(holdings, day)
        for name, listed in accounts.items():
            has_default = getattr(config.sessions[name].settings, "account", None) in listed
            if len(listed) > 1 and not (has_default or account):
                _refuse_if_held_without_account(file, holdings, name, store)
    return with_keys(holdings, today)


def with_keys(holdings: Rows, day: date) -> Rows:
    """The same holdings get the same keys for a day, however the file is named, sorted or saved."""
    names = [to_json(dict(sorted(one.items()))) for one in holdings]
    digest = sha256(b"".join(sorted(names))).hexdigest()[:16]
    places = {name: place for place, name in enumerate(sorted(names), 1)}
    return [
        {"key": f"import-{day:%Y%m%d}-{digest}-{places[name]}", **one}
        for name, one in zip(names, holdings, strict=True)
    ]


def _day_of_import(file: Path, holdings: Rows, today: date, store: Snapshot) -> date | None:
    """Since the file was saved. One that is saved on a later day states that day's holdings."""
    saved = min(today, datetime.fromtimestamp(file.stat().st_mtime, UTC).date())
    key = with_keys(holdings, today)[0]["key"]
    days = (saved + timedelta(later) for later in range((today - saved).days + 1))
    keys = ((day, key.replace(f"{today:%Y%m%d}", f"{day:%Y%m%d}", 1)) for day in days)
    return next((day for day, key in keys if store.adjustment(key)), None)


def _refuse_if_held_without_account(file: Path, rows: Rows, session: str, store: Snapshot) -> None:
    symbols = {one["symbol"] for one in rows if one["session"] == session}
    for one in store.positions.records:
        held, is_open = one.holding, one.balance.net
        if is_open and (held.session, held.account) == (session, None) and held.symbol in symbols:
            raise InvalidRequest(
                f"{file} lists several accounts, and {held.symbol} is held here under none. "
                f"Set sessions.{session}.account to the one that has it, or import that "
                "account's rows from a file of their own first"
            )
