"""Write docs/venues.md from the built-in profiles. Run it after changing or adding one."""

from pathlib import Path

from fixsafe.config.loading import REST_LAG
from fixsafe.config.profiles import built_in_profiles, load_profile
from fixsafe.orders.venue import VenueFacts
from fixsafe.venues.profile import Profile
from fixsafe.venues.rest.profile import RestProfile

PAGE = Path(__file__).resolve().parent.parent / "docs" / "venues.md"

INTRODUCTION = """\
# Venues

<!-- Written by tools/make_venue_table.py. Change the profiles, and run it. -->

Each profile was tested against a simulator built from the venue's documentation, and none against
the venue itself. Try yours in its test environment first.

After a timeout, fixsafe first listens and asks; an order that it finds is never resent. The last
column says what follows if it finds nothing. An absent order is resent under the same ID within
`max_age`, and is otherwise `not_placed`. See [recovery](recovery.md) and [REST venues](rest.md).

| Profile | ID format | A repeated ID | Lookup | Blind spot | After a timeout |
| --- | --- | --- | --- | --- | --- |
"""

IDS = {
    "digits": "18 rising digits",
    "uuid": "UUID",
    "time-uuid": "UUID that begins with the time",
    "hex": "32 hex digits",
    "0x-hex": "`0x` and 32 hex digits",
}
UNIQUE = {
    "open": "May make a second order once the first has ended",
    "day": "Is refused all day",
    "idempotent": "Returns the first order",
}
BLIND_SPOTS = {"none": "Every order", "open": "Orders that have ended", "all": "Earlier days"}


def span(seconds: float) -> str:
    for size, unit in ((3600, "h"), (60, "min")):
        if seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return f"{seconds:g} s"


def lookup(facts: VenueFacts) -> str:
    if facts.lookup == "none" and facts.lookup_by_order_id:
        return "By OrderID"
    if facts.lookup != "all":
        return "Open orders" if facts.lookup == "open" else "None"
    trusted = f", trusted for {span(facts.memory)}" if facts.memory else ""
    return f"Open and closed orders{trusted}"


def after_a_timeout(profile: Profile | RestProfile) -> str:
    facts = profile.venue
    if not facts.resend:
        return "Never resent and never `not_placed`: `in_doubt` until it is found or resolved"
    if facts.unique == "idempotent":
        return "Resent, as a repeat is harmless. Never `not_placed`, as requests have no expiry"
    if not facts.settles:
        return "`in_doubt` until it is found or resolved, as requests have no expiry"
    if isinstance(profile, RestProfile):
        sooner = ", or once it says that it has caught up" if profile.calls.state else ""
        seen = "fill or position" if profile.calls.position else "fill"
        return (
            f"Absent if still not found {span(facts.lag or REST_LAG)} after its expiry of "
            f"{span(facts.request_expiry or 0)}{sooner}, and no {seen} is unexplained"
        )
    if facts.lookup == "none" and facts.sequence_proof:
        return "Absent if the venue asks for its message again; else `in_doubt`"
    if facts.lookup == "none" or facts.purges_unfilled:
        return "`in_doubt` until it is found or resolved"
    return (
        "Absent if not found twice by a lookup that finds an earlier filled order; else `in_doubt`"
    )


def row(name: str) -> str:
    profile = load_profile(name, Path())
    facts = profile.venue
    blind_spot = BLIND_SPOTS[facts.lookup]
    if isinstance(profile, RestProfile):
        blind_spot = profile.blind_spot
    elif facts.purges_unfilled:
        blind_spot = "Orders that ended with no fill"
    elif facts.lookup_by_order_id:
        blind_spot = "Orders that were never acknowledged"
    ways = lookup(facts)
    if isinstance(profile, Profile) and profile.rest_lookup:
        needs = "the extra `rest`" if profile.rest_hosts else "`lookup`"
        ways += f"; with {needs}, as `{profile.rest_lookup}`"
    has_page = (PAGE.parent / "venues" / f"{name}.md").exists()
    title = f"[`{name}`](venues/{name}.md)" if has_page else f"`{name}`"
    cells = (title, IDS[facts.ids], UNIQUE[facts.unique], ways, blind_spot)
    return f"| {' | '.join(cells)} | {after_a_timeout(profile)} |\n"


def table() -> str:
    names = sorted(built_in_profiles(), key=lambda name: (name.endswith("-rest"), name))
    return INTRODUCTION + "".join(map(row, names))


if __name__ == "__main__":
    PAGE.write_text(table(), encoding="utf-8")
