"""Write docs/venues.md from the built-in profiles. Run it after changing or adding one."""

from pathlib import Path

from fixsafe.config.loading import REST_LAG
from fixsafe.config.profiles import built_in_profiles, load_profile
from fixsafe.orders.venue import VenueFacts
from fixsafe.venues.profile import Profile
from fixsafe.venues.rest.profile import RestProfile
from fixsafe.venues.rest.rules import RestRules

PAGE = Path(__file__).resolve().parent.parent / "docs" / "venues.md"

INTRODUCTION = """\
# Venues

<!-- Written by tools/make_venue_table.py. Change the profiles, and run it. -->

To trade at one of these venues, run `fixsafe init --profile NAME`, and follow its page below. For a
broker with standard FIX, use `fix42`, `fix44` or `fix50sp2`. The profiles that end in `-rest` share
[one page](rest.md). For any other venue, [write a profile](profiles.md).

Each profile was tested against a simulator built from the venue's documentation, and none against
the venue itself. Try yours in its test environment first.

## Recovery

After a timeout, fixsafe first listens and asks; an order that it finds is never resent. The last
column says what follows if it finds nothing. An absent order is resent under the same ID within
`max_age`, and is otherwise `not_placed`. See [recovery](recovery.md) and [REST venues](rest.md).

| Profile | ID format | A repeated ID | Lookup | Blind spot | After a timeout |
| --- | --- | --- | --- | --- | --- |
"""

ORDERS = """
## Orders

What a profile lacks is a 422. The names in italics are [its own](profiles.md#names-of-your-own).
Over REST, [stops and `reduce_only`](rest.md#stops-and-reduce-only-orders) are for perpetuals.

| Profile | Sides | Types | Times in force | Flags | A replace changes |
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


def replaced(profile: Profile | RestProfile) -> list[str]:
    if isinstance(profile, RestProfile):
        method = profile.calls.replace
        return [name for name in ("qty", "price", "stop_price") if method and method.takes(name)]
    if profile.venue.replace_only_reduces:
        return ["qty, downward"]
    tags = {"qty": {38}, "price": {44}, "stop_price": {99}, "display_qty": {111, 1138}}
    layout = profile.messages.replace
    names = [name for name in tags if tags[name].intersection(layout)]
    return names + ["tags"] * bool(layout and not profile.messages.replace_keeps)


def orders_row(name: str) -> str:
    profile = load_profile(name, Path())
    orders = profile.orders
    if isinstance(profile, RestProfile):
        buys, sells = map(RestRules(name, profile, 0).types, ("buy", "sell"))
        types = [kind if kind in buys else f"{kind} (sells)" for kind in sells]
        choices = [["buy", "sell"], types, list(orders.tifs)]
    else:
        choices = [
            [one if isinstance(value, str) else f"*{one}*" for one, value in table.items()]
            for table in (profile.orders.sides, profile.orders.types, profile.orders.tifs)
        ]
    flags = [flag for flag in ("post_only", "reduce_only") if getattr(orders, flag)]
    cells = (", ".join(names) or "None" for names in (*choices, flags, replaced(profile)))
    return f"| `{name}` | {' | '.join(cells)} |\n"


def table() -> str:
    names = sorted(built_in_profiles(), key=lambda name: (name.endswith("-rest"), name))
    return INTRODUCTION + "".join(map(row, names)) + ORDERS + "".join(map(orders_row, names))


if __name__ == "__main__":
    PAGE.write_text(table(), encoding="utf-8")
