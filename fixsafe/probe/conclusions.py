"""The configuration that the results justify, and no more."""

from collections.abc import Mapping

from fixsafe.probe.trader import Result


def conclude(session: str, results: Mapping[str, Result], is_fix: bool) -> list[str]:
    heading = f"[sessions.{session}.venue]"
    return [heading, *_lookup(results, is_fix), *_unique(results), *_resend(results)]


def _lookup(results: Mapping[str, Result], is_fix: bool) -> list[str]:
    of_open, of_unknown = (
        results.get(f"lookup of an {kind} order") for kind in ("open", "unknown")
    )
    of_closed = {results.get(f"lookup of a {kind} order") for kind in ("filled", "canceled")}
    if of_open in ("cannot ask", "not found"):
        if not is_fix:
            return ["# An open order was not found. This session is not safe until you know why."]
        return ['lookup = "none"']
    if (of_open, of_unknown) != ("found", "not found"):
        return ["# The lookups gave no clear result."]
    if of_closed != {"found"}:
        return ['lookup = "open"'] if "not found" in of_closed else ["# Open orders are found."]
    return [
        "# Closed orders were found too, but only seconds after they closed. Use the next line",
        "# once the venue confirms that it finds them all day.",
        '# lookup = "all"',
    ]


def _unique(results: Mapping[str, Result]) -> list[str]:
    repeats = {results.get(f"repeat after a {end}") for end in ("fill", "cancel")}
    lines = []
    if results.get("repeat while open") == "new order":
        lines.append("# It takes a repeated ID even while the first order is open.")
    if "new order" in (
        *repeats,
        results.get("repeat with PossResend"),
        results.get("repeat while open"),
    ):
        return [*lines, 'unique = "open"']
    if repeats <= {"refused", "found"}:
        return [
            "# No repeat made a second order, but each came within seconds. That does not show how",
            "# long the venue remembers an ID: ask it before you set `unique`.",
        ]
    return ["# The repeats gave no clear result."]


def _resend(results: Mapping[str, Result]) -> list[str]:
    refuses_mark = results.get("new ID with PossResend") == "refused"
    return ["poss_resend = false"] if refuses_mark and "cancel" in results else []
