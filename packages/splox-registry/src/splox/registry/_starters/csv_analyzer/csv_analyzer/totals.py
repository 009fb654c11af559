"""Find the rows of a table that add up other rows."""

import re
from collections.abc import Sequence
from decimal import Decimal

_WORD = r"(grand |sub ?-?)?(totals?|totale|totaal|sum|(zwischen)?summe|(ins)?gesamt\w*|suma|somme)"
TOTAL = re.compile(rf"(?i){_WORD}:?")
_MAY_BE_TOTAL = re.compile(rf"(?i)\b{_WORD}\b")  # Excel's "North Total", but also the shop "Total Wine"

_Columns = Sequence[Sequence[Decimal | None]]


def find_totals(labels: list[str], columns: _Columns) -> set[int]:
    """A total adds up the rows since the last one, or all above it. In the first row, it adds up those below."""
    totals: set[int] = set()
    group, everything, is_sure = _Sums(columns), _Sums(columns), False
    may_be_first = bool(labels and TOTAL.fullmatch(labels[0]))
    for at in range(may_be_first, len(labels)):
        is_named = bool(TOTAL.fullmatch(labels[at]))
        spans = (group, everything) if _MAY_BE_TOTAL.search(labels[at]) else ()
        if span := next((each for each in spans if each.match(at, in_every_column=not is_named)), None):
            totals.add(at)
            is_sure |= is_named or span.rows > 1  # two rows in a row may just have the same amount
            group = _Sums(columns)
        else:
            group.add(at)
            everything.add(at)
    first = {0} if may_be_first and everything.match(0, in_every_column=False) else set()
    return first | totals if is_sure else first


class _Sums:
    def __init__(self, columns: _Columns) -> None:
        self.rows, self._columns, self._sums = 0, columns, [Decimal()] * len(columns)

    def add(self, at: int) -> None:
        self.rows += 1
        self._sums = [total + (each[at] or 0) for total, each in zip(self._sums, self._columns, strict=True)]

    def match(self, at: int, *, in_every_column: bool) -> bool:
        pairs = zip(self._sums, (each[at] for each in self._columns), strict=True)
        matches = [self._is_near(total, stated) for total, stated in pairs if stated]
        return bool(self.rows and matches) and (all if in_every_column else any)(matches)

    def _is_near(self, total: Decimal, stated: Decimal) -> bool:
        """A spreadsheet adds the exact values, and saves each rounded."""
        last_place = Decimal(1).scaleb(int(stated.as_tuple().exponent))
        return abs(total - stated) <= min(last_place * (self.rows + 1) / 2, abs(stated) / 100)
