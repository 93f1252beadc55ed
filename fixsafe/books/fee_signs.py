"""Whether a file writes a charge as negative. A fee's sign can be judged only by the others'."""

from fixsafe.books.comparing import Difference, fee_signs
from fixsafe.books.statement import BookedFill, total

_SURE_LEAD = 1000  # from then on, only the pairs that differ are kept


class FeeSigns:
    def __init__(self) -> None:
        self._pairs: dict[int, list[Difference]] = {1: [], -1: []}  # by the sign that they need
        self._has_negative_charge = self._is_sure = False
        self.sign = 1  # of a charge in the file

    def witness(self, pair: Difference, ours: BookedFill, theirs: BookedFill) -> None:
        """`ours` and `theirs` are the sums of its sides."""
        if len(signs := fee_signs(ours, theirs)) != 1:
            return
        if (sign := signs.pop()) == self.sign and self._is_sure:
            return
        self._pairs[sign].append(pair)
        if not self._is_sure:
            is_negative = (total([theirs.commission, theirs.other_fees]) or 0) < 0
            self._has_negative_charge |= sign < 0 and is_negative
            lead = len(self._pairs[-1]) - len(self._pairs[1])
            self.sign = -1 if lead > 0 and self._has_negative_charge else 1
            self._is_sure = -self.sign * lead >= _SURE_LEAD

    @property
    def differing(self) -> list[Difference]:
        """Where one side has a charge, and the other a rebate."""
        return self._pairs[-self.sign]
