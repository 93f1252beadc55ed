"""Which of a venue's other tags a client's ExecutionReport may carry, and with which values."""

import re
from collections.abc import Collection, Iterator

from msgspec.structs import astuple

from fixsafe.orders.fills import Lot
from fixsafe.orders.model import EXACT, ZERO, Fee
from fixsafe.venues.fills import fee_type_of
from fixsafe.wire.dictionary import Dictionary, Layout
from fixsafe.wire.groups import NestedField, nest
from fixsafe.wire.masking import SECRET_TAGS
from fixsafe.wire.message import STANDARD, Field, split
from fixsafe.wire.validation import value_fault

# fixsafe writes these itself, or the venue's would be about another ClOrdID, OrderID or total.
_OWN_TAGS = frozenset(
    {6, 11, 14, 17, 19, 20, 31, 32, 37, 38, 39, 41, 44, 58, 60, 99, 150, 151, 378, 790}
).union({40, 54, 55, 59, 126})
_COMMISSION, _COMM_TYPE, _COMM_CURRENCY, _LAST_MKT, _LAST_LIQUIDITY_IND = 12, 13, 479, 30, 851
_NO_MISC_FEES, _MISC_FEE = 136, (137, 138, 139)  # its amount, currency and type


class Passthrough:
    """A client with validation on rejects a whole report for one tag that it does not expect."""

    def __init__(self, dictionary: Dictionary, configured: Collection[int]) -> None:
        self._dictionary, self._layout = dictionary, dictionary.layout("8") or Layout()
        self._barred = _OWN_TAGS.union(
            dictionary.header_tags, SECRET_TAGS, STANDARD, STANDARD.values()
        )
        self._configured = set(configured) - self._barred
        names = "|".join(map(str, sorted(_OWN_TAGS | {9, 10, 34, 35, 49, 52, 56})))
        self._find_other = re.compile(rf"\x01(?!(?:{names})=|\Z)".encode()).search

    def of_report(self, raw: bytes, encoding: str, echo: str) -> list[Field]:
        """From the venue's own 35=8. What is in `echo` stays as the client wrote it."""
        if not self._find_other(raw):
            return []
        fields, seen = list[Field](), set[int]()
        for node in nest(split(raw, encoding=encoding), self._dictionary):
            if f"\x01{node.tag}=" in f"\x01{echo}":
                continue
            if node.tag in self._configured and node.value and not node.entries:
                fields.append((node.tag, node.value))
            elif node.tag not in seen and node.tag not in self._barred:
                fields += self._valid(node, self._layout)
                seen.add(node.tag)
        return fields

    def of_fill(self, lot: Lot) -> list[Field]:
        """From a REST venue, which sends no tags."""
        if not (details := lot.details):
            return []
        liquidity = {"maker": "1", "taker": "2"}.get(details.liquidity or "", "")
        fields = [(_LAST_MKT, details.market or ""), (_LAST_LIQUIDITY_IND, liquidity)]
        currencies = {fee.currency for fee in lot.fees}
        # Without CommCurrency, as in FIX 4.2, a fee in the coin would be read as money.
        if len(currencies) == 1 and (_COMM_CURRENCY in self._layout.tags or not lot.base_fee):
            total = ZERO
            for fee in lot.fees:
                total = EXACT.add(total, fee.amount)
            fields += [(_COMMISSION, f"{total:f}"), (_COMM_TYPE, "3")]
            fields.append((_COMM_CURRENCY, currencies.pop() or ""))
        return [one for field in fields for one in self._valid(NestedField(*field), self._layout)]

    def of_fees(self, fees: tuple[Fee, ...], is_in_coin: bool) -> list[Field]:
        """Of a whole order. FIX 4.2 has only Commission (12) on a report, and no currency."""
        if is_in_coin and _COMM_CURRENCY not in self._layout.tags:
            return []
        commissions = [fee for fee in fees if fee.kind == "commission"]
        nodes, others = list[NestedField](), list(fees)
        if len(commissions) == 1 or not fees:
            commission = commissions[0] if fees else Fee(ZERO, None, "commission")
            others = [fee for fee in fees if fee is not commission]
            values = f"{commission.amount:f}", "3", commission.currency or ""
            nodes += map(NestedField, (_COMMISSION, _COMM_TYPE, _COMM_CURRENCY), values)
        entries = [
            list(map(NestedField, _MISC_FEE, (f"{amount:f}", currency or "", fee_type_of(kind))))
            for amount, currency, kind in map(astuple, others)
        ]
        nodes.append(NestedField(_NO_MISC_FEES, str(len(entries)), entries))
        return [one for node in nodes for one in self._valid(node, self._layout)]

    def _valid(self, node: NestedField, layout: Layout) -> Iterator[Field]:
        """A group keeps its whole entries, with their members in the dictionary's order."""
        tag, value, entries = node
        if self._is_data(tag) or tag not in layout.tags:
            return
        if (members := layout.tags[tag]) is None:
            if value_fault(self._dictionary.fields[tag], value) is None:
                yield tag, value
            return
        order, whole = list(members.tags), []
        for entry in entries:
            known = [one for one in entry if one.tag in members.tags]
            known.sort(key=lambda one: order.index(one.tag))
            fields = [field for one in known for field in self._valid(one, members)]
            if dict(fields).keys() >= {order[0], *members.required}:
                whole.append(fields)
        if whole:
            yield tag, str(len(whole))
            yield from (field for fields in whole for field in fields)

    def _is_data(self, tag: int) -> bool:
        spec = self._dictionary.fields.get(tag)
        return spec is not None and spec.type in ("LENGTH", "DATA", "XMLDATA")
