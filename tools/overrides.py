"""Ways to take a rule out of the running code. Each names its target as `module:attribute`."""

import inspect
from collections.abc import Callable
from copy import copy
from importlib import import_module
from typing import NamedTuple
from unittest import mock

from msgspec.structs import replace


class Override(NamedTuple):
    target: str  # within `fixsafe`
    make: Callable  # from what is there, what takes its place
    parameters: tuple[str, ...] = ()  # those of the target that it refers to

    def find(self):
        """The owner, the name, and what is there. Raises if the code no longer has it."""
        module, _, path = self.target.partition(":")
        *owners, name = path.split(".")
        owner = import_module(f"fixsafe.{module}")
        for step in owners:
            owner = getattr(owner, step)
        real = getattr(owner, name)
        if self.parameters and (lost := {*self.parameters} - {*inspect.signature(real).parameters}):
            raise LookupError(f"{self.target} has no parameter {min(lost)}")
        return owner, name, real

    def patch(self):
        owner, name, real = self.find()
        return mock.patch.object(owner, name, self.make(real))


def constant(target, value):
    return Override(target, lambda real: value)


def returns(target, value):
    return Override(target, lambda real: lambda *arguments, **options: value)


def skipped(target):
    """For a function that yields events."""

    def nothing(*arguments, **options):
        yield from ()

    return Override(target, lambda real: nothing)


def around(target, stand_in):
    """`stand_in` gets `call`, then those of the target's arguments that it names.

    `call(**changes)` runs the target, with these arguments changed.
    """
    names = tuple(inspect.signature(stand_in).parameters)[1:]

    def make(real):
        signature = inspect.signature(real)

        def replaced(*arguments, **options):
            bound = signature.bind(*arguments, **options)
            bound.apply_defaults()
            given = bound.arguments
            return stand_in(lambda **changes: real(**given | changes), *map(given.get, names))

        return replaced

    return Override(target, make, names)


def result(target, edit):
    return around(target, lambda call: edit(call()))


def events(target, edit):
    """`edit` returns the event to yield in place of each, or None for none."""
    return around(target, lambda call: filter(None, map(edit, call())))


def with_facts(target, **facts):
    """The target is told other facts about the venue."""
    return around(target, lambda call, venue: call(venue=_but(venue, "facts", facts)))


def with_policy(target, **policy):
    return around(target, lambda call, venue: call(venue=_but(venue, "policy", policy)))


def _but(venue, table, changes):
    return changed(venue, **{table: replace(getattr(venue, table), **changes)})


def changed(original, **attributes):
    other = copy(original)
    for name, value in attributes.items():
        getattr(other, name)  # it must exist
        setattr(other, name, value)
    return other


def ignored(is_meant):
    """The core never gets such news from its route."""
    return around(
        "orders.account:Account.handle", lambda call, inbound: None if is_meant(inbound) else call()
    )
