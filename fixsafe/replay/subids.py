"""Tells sessions with the same CompIDs apart.

SubIDs and LocationIDs name a session at some venues (QUOTE and TRADE), and a trader or a desk
within one session at others. So each combination is first read as a session of its own, and the
sequence numbers then show which of them are one.
"""

from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise

from fixsafe.replay.sessions import LoggedSession

# What may name a session, coarsest first. Some venues echo a SubID without swapping its tag.
_KEYS: tuple[Callable[[tuple[str, str]], Hashable], ...] = (
    lambda sub_ids: sub_ids[0],
    lambda sub_ids: sub_ids[1],
    frozenset,
    lambda sub_ids: sub_ids,
)


def regroup(sessions: list[LoggedSession]) -> list[list[LoggedSession]]:
    """The sessions of one pair of CompIDs, in groups that each share their numbers."""
    groupings = [[sessions]]
    if len(sessions) > 1 and _count_breaks([sessions])[1]:
        for key in _KEYS:
            groups: dict[Hashable, list[LoggedSession]] = {}
            for session in sessions:
                groups.setdefault(key(session.sub_ids), []).append(session)
            groupings.append(list(groups.values()))
        groupings.sort(key=_count_breaks)
    return groupings[0]


def _count_breaks(groups: Iterable[list[LoggedSession]]) -> tuple[int, int]:
    """How often the numbers jump, and how often they run side by side under different SubIDs."""
    jumps = clashes = 0
    for group in groups:
        for side in (0, 1):
            runs = [
                (run, one) for one in group for run in one.flows[side].runs if not run.is_resent
            ]
            runs.sort(key=lambda pair: (pair[0].first_time, pair[0].first))
            for (before, owner), (after, next_owner) in pairwise(runs):
                jumps += after.first != before.last + 1
                overlaps = after.first <= before.last or after.first_time < before.last_time
                clashes += overlaps and owner is not next_owner
    return jumps, clashes
