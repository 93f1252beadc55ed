"""What only all pairs together show of a file's fees: the sign of a charge, and what is untold."""

from collections.abc import Iterator

from fixsafe.books.comparing import Difference, fee_signs
from fixsafe.books.statement import BookedFill, total

_SURE_LEAD = 1000  # from then on, only the pairs that differ are kept


class FeeCheck:
    def __init__(self) -> None:
        self._pairs: dict[int, list[Difference]] = {1: [], -1: []}  # by the sign that they need
        self._sign = 1  # of a charge in the file
        self._lead = 0  # of the pairs with the same sign over those with opposite ones
        self._has_negative_charge = self._is_sure = False
        self._one_sided, self._first_row = 0, 0

    def witness(self, pair: Difference, ours: BookedFill, theirs: BookedFill) -> None:
        """`ours` and `theirs` are the sums of its sides."""
        here, there = (total([one.commission, one.other_fees]) for one in (ours, theirs))
        if not (here or there):
            return
        if here and there and not self._is_sure:
            self._vote(here > 0, there > 0)
        signs = fee_signs(ours, theirs)
        if signs and not fee_signs(ours, theirs, is_whole=True):
            self._first_row = min(self._first_row or theirs.row or 0, theirs.row or 0)
            self._one_sided += len(pair.theirs)
        if len(signs) == 1 and not (self._is_sure and self._sign in signs):
            self._pairs[signs.pop()].append(pair)

    def _vote(self, is_charge: bool, is_positive_there: bool) -> None:
        self._lead += 1 if is_charge == is_positive_there else -1
        self._has_negative_charge |= is_charge and not is_positive_there
        self._sign = -1 if self._lead < 0 and self._has_negative_charge else 1
        self._is_sure = self._sign * self._lead >= _SURE_LEAD

    @property
    def differing(self) -> list[Difference]:
        """Where one side has a charge, and the other a rebate."""
        return self._pairs[-self._sign]

    def notes(self) -> Iterator[str]:
        if self._sign < 0:
            yield "The file is taken to write a charge as negative."
        if self._one_sided:
            yield (
                f"Rows with a fee that only one side has, which is no break: {self._one_sided:,}, "
                f"from row {self._first_row}. --column commission= and fees= name other headings."
            )
