"""A profile's sides, types and times in force: the standard ones, and its own that are like one."""

import re
from collections.abc import Mapping, Sequence
from typing import get_args

from msgspec import Struct

from fixsafe.orders.model import OrderParams, OrderType, Side, TimeInForce
from fixsafe.orders.validation import PRICES_OF
from fixsafe.wire import tags

# Side (54), by what each value does to a position.
SIDES = {"1": "buy", "2": "sell", "3": "buy", "4": "sell", "5": "sell_short", "6": "sell_short"}
STANDARD = {"sides": get_args(Side), "types": get_args(OrderType), "tifs": get_args(TimeInForce)}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")


class Likeness(Struct, frozen=True, forbid_unknown_fields=True):
    like: str | list[str]  # a type may be like several, which differ in their prices

    @property
    def likes(self) -> list[str]:
        return [self.like] if isinstance(self.like, str) else self.like

    def standard_for(self, params: OrderParams) -> str:
        given = tuple(name for name in ("price", "stop_price") if getattr(params, name) is not None)
        return next((like for like in self.likes if PRICES_OF.get(like) == given), self.likes[0])

    def check(self, key: str, name: str, known: Sequence[str]) -> None:
        """It raises `ValueError`. `known` are the names that it may be like."""
        place = f"orders.{key}.{name}"
        if name in STANDARD[key] or not _NAME.fullmatch(name):
            raise ValueError(f"{place}: choose a new name, of up to 32 letters, digits, _ and -")
        if not self.likes or (len(self.likes) > 1 and key != "types"):
            raise ValueError(f"{place}.like: give one name")
        for like in self.likes:
            check_name(f"{key}.{name}.like", like, known)


class OwnChoice(Likeness, frozen=True):
    value: str
    tags: dict[int, str] = {}

    def is_shown_by(self, tag: int, values: Mapping[int, str]) -> bool:
        """A report need not echo the other tags, but ExecInst alone tells one peg from another."""
        wanted = set(self.tags.get(tags.EXEC_INST, "").split())
        has_them = wanted <= set(values.get(tags.EXEC_INST, "").split())
        return values.get(tag) == self.value and has_them


Choices = dict[str, str | OwnChoice]


def check_name(key: str, name: str, known: Sequence[str], otherwise: str = "") -> None:
    """It raises `ValueError`, as does `check_choices`."""
    if name not in known:
        listed = ", ".join(map(repr, dict.fromkeys(known)))
        raise ValueError(f"orders.{key}: use one of {listed}{otherwise}, not {name!r}")


def check_choices(key: str, choices: Choices) -> None:
    standard = STANDARD[key]
    for name, choice in choices.items():
        if isinstance(choice, str):
            check_name(key, name, standard, ", or a table with its value and what it is like")
            continue
        place, likes = f"orders.{key}.{name}", choice.likes
        choice.check(key, name, standard)
        texts = choice.value, *choice.tags.values()
        if not all(text.strip() and text.isprintable() for text in texts):
            raise ValueError(f"{place}: give printable text for its value and its tags")
        usual = SIDES.get(choice.value) if key == "sides" else None
        if usual and (usual == "buy") != (likes == ["buy"]):
            raise ValueError(f"{place}.like: in FIX, 54={choice.value} is like {usual}")


def value_of(choices: Choices, name: str | None) -> str | None:
    """Of a standard name. An order carries those of its own names itself."""
    choice = choices.get(name or "")
    return choice if isinstance(choice, str) else None


def name_in(choices: Choices, tag: int, values: Mapping[int, str]) -> str | None:
    """The own name of what a report has in this tag."""
    owns = ((name, one) for name, one in choices.items() if isinstance(one, OwnChoice))
    return next((name for name, one in owns if one.is_shown_by(tag, values)), None)
