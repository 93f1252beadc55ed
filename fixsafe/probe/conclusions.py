"""The facts that the results show, and no more. All else that was seen is a comment."""

import textwrap
from collections.abc import Iterator, Mapping

from fixsafe.probe.cases import Cases
from fixsafe.probe.client import ProbeClient, Result


def conclude(session: str, cases: Cases) -> Iterator[str]:
    results = cases.results
    yield f"[sessions.{session}.venue]"
    yield from _lookup(cases)
    yield from _lag(cases.client)
    yield from _unique(results)
    if results.get("new ID with PossResend") == "rejected" and "cancel" in results:
        yield "poss_resend = false"


def _lookup(cases: Cases) -> Iterator[str]:
    results = cases.results
    of_open = results.get("lookup of an open order")
    of_filled = results.get("lookup of a filled order")
    of_ended = {of_filled, results.get("lookup of a canceled order")}
    if of_open in ("cannot ask", "not found"):
        if cases.is_fix:
            yield 'lookup = "none"'
        else:
            yield "# An open order was not found. This session is not safe until you know why."
        return
    if (of_open, results.get("lookup of an unknown order")) != ("found", "not found"):
        yield "# The lookups gave no clear result."
        return
    if "not found" in of_ended or cases.client.facts.lookup != "all":
        yield 'lookup = "open"  # it sees at least those'
    if cases.has_control:
        yield "# A control works: a filled order is found by its ClOrdID alone, with its OrderID."
        if "not found" in of_ended:
            yield "purges_unfilled = true  # a canceled order was not found"
    elif of_filled in ("found", "not found"):
        yield "# A control fails: a filled order does not show, as ended, by its ClOrdID alone."
    if of_ended == {"found"}:
        yield from _comment(
            "Filled and canceled orders were found, but only seconds after they ended. That does "
            "not show for how long the lookup sees them."
        )


def _lag(client: ProbeClient) -> Iterator[str]:
    if not client.shown_after:
        return
    yield from _comment(
        f"Observed: the {len(client.shown_after)} lookups that found their order did so within "
        f"{max(client.shown_after):.1f} s of its last request. That is no bound for a busy day."
    )
    if client.missed_after:
        missed, allowed = max(client.missed_after), client.facts.lag or 0
        text = f"The lookup lags: it was still behind {missed:.1f} s after a request."
        if missed > allowed:
            text += f" This session allows for {allowed:g} s. Ask the venue for a bound; set `lag`."
        yield from _comment(text)


def _unique(results: Mapping[str, Result]) -> Iterator[str]:
    repeats = {results.get(f"repeat after a {end}") for end in ("fill", "cancel")}
    while_open = results.get("repeat while open")
    if while_open == "new order":
        yield "# It takes a repeated ID even while the first order is open."
    if "new order" in (*repeats, results.get("repeat with PossResend"), while_open):
        yield 'unique = "open"'
    elif repeats <= {"rejected", "found"}:
        yield from _comment(
            "No repeat made a second order, but each came within seconds. That does not show for "
            "how long the venue remembers an ID."
        )
    else:
        yield "# The repeats gave no clear result."


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")
