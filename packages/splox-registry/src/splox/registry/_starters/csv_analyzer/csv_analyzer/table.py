"""A CSV file as typed columns, with a note for each thing that had to be guessed."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from .figures import MISSING, Figure, figure, marks_of, plain
from .layout import Layout, Row, read_layout
from .totals import TOTAL, find_totals

_NEARLY_A_NUMBER = re.compile(r"[^\w\s]{0,2} ?\d[\d.,'\s]{0,30}[^\d]{0,4}")  # such as 5 kg
_MARKS = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    numbers: list[Decimal | None] | None = None
    """None for a column of text."""
    unit: str = ""

    def value(self, row: int) -> Any:
        if self.numbers is None:
            return self.cells[row] or None
        return None if (number := self.numbers[row]) is None else plain(number)

    def only(self, rows: list[int]) -> "Column":
        return Column(
            self.name, [self.cells[at] for at in rows], self.numbers and [self.numbers[at] for at in rows], self.unit
        )


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    rows: int
    notes: list[str]

    def record(self, row: int) -> dict[str, Any]:
        return {column.name: column.value(row) for column in self.columns}


def read_table(
    file: str, delimiter: str = "", header: bool | None = None, decimal: str = "", encoding: str = ""
) -> Table:
    if decimal not in ("", *_MARKS) or header not in (None, True, False):
        raise ValueError('decimal is "." or ",", and header is true or false.')
    notes: list[str] = []
    layout = read_layout(file, delimiter, header, encoding, notes)
    rows = _without_footer(layout, notes)
    cells = [[row.cells[at] if at < len(row.cells) else "" for row in rows] for at in range(len(layout.names))]
    figures = [{cell: figure(cell) for cell in set(column) if cell.lower() not in MISSING} for column in cells]
    # One file has one way to write numbers, so a column that shows it speaks for the others.
    marks = [marks_of(filter(None, each.values())) for each in figures if all(each.values())]
    shown = {decimal} if decimal else {mark for each in marks if len(each) == 1 for mark in each}
    typing = _Typing(
        rows, notes, decimal, shown.pop() if len(shown) == 1 else "", "," if layout.delimiter == ";" else "."
    )
    columns = [typing.column(*each) for each in zip(layout.names, cells, figures, strict=True)]
    return _without_totals(Table(columns, len(rows), notes), rows)


@dataclass(frozen=True)
class _Typing:
    rows: list[Row]
    notes: list[str]
    given: str
    """The decimal mark that the caller named."""
    shown: str
    """That, or the one that the file's other numbers have."""
    usual: str
    """The one that goes with its delimiter."""

    def column(self, name: str, cells: list[str], figures: dict[str, Figure | None]) -> Column:
        known = {cell: each for cell, each in figures.items() if each}
        marks, units = marks_of(known.values()), {each.unit for each in known.values()} - {""}
        if len(known) < len(figures) or not known:
            texts = figures.keys() - known.keys()
            if any(not each.isdigit() and (known or _NEARLY_A_NUMBER.fullmatch(each)) for each in texts):
                self.notes.append(f"{name} is read as text, since {self._place(cells, texts)}.")
            return Column(name, cells)
        if len(units) > 1 or not (marks := marks & {self.given} if self.given else marks):
            cause = (
                f"it mixes {' and '.join(sorted(units))}" if len(units) > 1 else "no one decimal mark fits its numbers"
            )
            self.notes.append(f"{name} is read as text, since {cause}.")
            return Column(name, cells)
        mark = min(marks) if len(marks) == 1 else self.shown or self.usual
        if len(marks) > 1 and not self.shown and (unclear := {cell for cell in known if known[cell].is_ambiguous}):
            other = "." if mark == "," else ","
            self.notes.append(
                f"{name} is ambiguous: {self._place(cells, unclear)}. The {_MARKS[mark]} is taken as the decimal mark. "
                f'If that is the {_MARKS[other]}, pass decimal="{other}".'
            )
        if gaps := set(cells) - known.keys() - {""}:
            self.notes.append(f"In {name}, {self._place(cells, gaps)}, which counts as empty.")
        return Column(
            name, cells, [known[cell].readings[mark] if cell in known else None for cell in cells], "".join(units)
        )

    def _place(self, cells: list[str], wanted: set[str]) -> str:
        at = next(at for at, cell in enumerate(cells) if cell in wanted)
        return f"line {self.rows[at].line} has {cells[at][:40]!r}"


def _without_footer(layout: Layout, notes: list[str]) -> list[Row]:
    """Leave out the lines of text below a table, all of whose rows have more than one field."""
    rows = layout.rows
    end = next((at + 1 for at in reversed(range(len(rows))) if len(rows[at].cells) > 1), len(rows))
    if end == len(rows):
        return rows
    is_apart = rows[end].line > rows[end - 1].line + 1 or rows[end].cells[0].startswith(("#", "```"))
    if (
        is_apart
        and all(len(row.cells) > 1 for row in rows[:end])
        and not any(figure(row.cells[0]) for row in rows[end:])
    ):
        notes.append(f"What stands from line {rows[end].line} on is taken as a footnote, and left out.")
        return rows[:end]
    notes.append(f"Line {rows[end].line} has only one field, and is counted like any other row.")
    return rows


def _without_totals(table: Table, rows: list[Row]) -> Table:
    """Leave out the rows that are called a total or a subtotal, and are the sum of others."""
    numbers = [column.numbers for column in table.columns if column.numbers]
    labels = [next(filter(None, row.cells)) for row in rows]
    totals = find_totals(labels, numbers)
    kept = [at for at in range(table.rows) if at not in totals]
    if len(totals) == 1:
        table.notes.append(f"Line {rows[min(totals)].line} is a total, and is left out.")
    elif totals:
        table.notes.append(f"{len(totals):,} totals are left out, the first in line {rows[min(totals)].line}.")
    doubtful = [at for at in kept if TOTAL.fullmatch(labels[at])]
    if not totals and table.rows > 3 and any(each[-1] == sum(filter(None, each[:-1])) for each in numbers):
        doubtful.append(table.rows - 1)
    if doubtful:
        table.notes.append(f"Line {rows[doubtful[0]].line} looks like a total, and is counted like any other row.")
    return Table([column.only(kept) for column in table.columns], len(kept), table.notes)
