"""Describe, show and filter a CSV file. `reading` are the options of `read_table`."""

import operator as operators
import re
import statistics
from collections import Counter
from decimal import Decimal
from typing import Any

from .figures import figure, plain
from .table import Column, Table, read_table

_SHOWN = 5
_MAX_MATCHES = 100_000
_UNSORTED_DATE = re.compile(r"\d\d?[-./ ]\w+[-./ ]\d\d|\d{4}[-./](\d[-./]|\d\d[-./]\d\b)|[A-Z][a-z]+\.? \d\d?, \d{4}")
_OPERATORS = {
    "==": operators.eq,
    "!=": operators.ne,
    ">": operators.gt,
    "<": operators.lt,
    ">=": operators.ge,
    "<=": operators.le,
}


def run(file_path: str, operation: str = "describe", **options: Any) -> dict[str, Any]:
    tools: dict[str, Any] = {"describe": describe_csv, "head": head_csv, "columns": columns_csv, "filter": filter_csv}
    if operation not in tools:
        raise ValueError(f"operation cannot be {operation!r}. Use one of: {', '.join(tools)}.")
    return dict(tools[operation](file_path, **options))


def analyze_csv(file_path: str, delimiter: str = "", **reading: Any) -> dict[str, Any]:
    table = read_table(file_path, delimiter, **reading)
    first = [[column.cells[row] for column in table.columns] for row in range(min(_SHOWN, table.rows))]
    columns = [_outline(column) for column in table.columns]
    return {"text": _in_words(table), "rows": table.rows, "columns": columns, "first_rows": first, "notes": table.notes}


def describe_csv(file_path: str, **reading: Any) -> dict[str, Any]:
    table = read_table(file_path, **reading)
    found = {column.name: _statistics(column) for column in table.columns}
    keys = dict.fromkeys(key for each in found.values() for key in each)
    about = {"operation": "describe", "rows": table.rows, "columns": len(table.columns)}
    found = {name: keys | each for name, each in found.items()}  # the same keys for each, as pandas has it
    return about | {"statistics": found, "text": _in_words(table), "notes": table.notes}


def head_csv(file_path: str, n: int = 5, **reading: Any) -> dict[str, Any]:
    table = read_table(file_path, **reading)
    rows = [table.record(row) for row in range(table.rows)[: int(n)]]
    return {"operation": "head", "n": n, "total_rows": table.rows, "rows": rows, "notes": table.notes}


def columns_csv(file_path: str, **reading: Any) -> dict[str, Any]:
    table = read_table(file_path, **reading)
    found = [_column_info(column) for column in table.columns]
    return {"operation": "columns", "total_columns": len(found), "column_info": found, "notes": table.notes}


def filter_csv(file_path: str, column: str, value: Any, operator: str = "==", **reading: Any) -> dict[str, Any]:
    if operator not in _OPERATORS:
        raise ValueError(f"operator cannot be {operator!r}. Use one of: {' '.join(_OPERATORS)}")
    table = read_table(file_path, **reading)
    if not (found := next((each for each in table.columns if each.name == column), None)):
        raise ValueError(f"There is no column {column!r}. It has: {', '.join(each.name for each in table.columns)}.")
    wanted, compare = _comparable(found, value, operator, table.notes), _OPERATORS[operator]
    cells = [each or None for each in found.cells] if found.numbers is None else found.numbers
    matches = [row for row, cell in enumerate(cells) if (operator == "!=" if cell is None else compare(cell, wanted))]
    if len(matches) > _MAX_MATCHES:
        table.notes.append(f"Only the first {_MAX_MATCHES:,} of the matching rows are given.")
    about = {"operation": "filter", "column": column, "operator": operator, "value": value}
    rows = [table.record(row) for row in matches[:_MAX_MATCHES]]
    return about | {"matched_rows": len(matches), "total_rows": table.rows, "rows": rows, "notes": table.notes}


def _comparable(column: Column, value: Any, operator: str, notes: list[str]) -> Any:
    if column.numbers is None:
        if operator not in ("==", "!="):
            _require_order(column, value, notes)
        return str(value)
    if isinstance(value, int | float):
        return Decimal(str(value))
    if not (found := figure(str(value).strip())) or found.is_ambiguous:
        raise ValueError(f"{column.name} holds numbers, so give the value as a number, and not as {value!r}.")
    return next(iter(found.readings.values()))


def _require_order(column: Column, value: Any, notes: list[str]) -> None:
    """Text is ordered letter by letter, which puts 9 after 10, and 02/01/2024 after 01/12/2025."""
    if isinstance(value, int | float) or (figure(str(value)) and any(map(figure, column.cells))):
        raise ValueError(" ".join([f"{column.name} is text, so it cannot be compared with a number.", *notes]))
    if date := next(filter(_UNSORTED_DATE.match, [*column.cells, str(value)]), None):
        raise ValueError(f"{column.name} cannot be compared by date: {date[:40]!r} is not written as 2025-01-31.")


def _numbers(column: Column) -> list[Decimal]:
    return [number for number in column.numbers or () if number is not None]


def _texts(column: Column) -> Counter[str]:
    return Counter(filter(None, column.cells))


def _outline(column: Column) -> dict[str, Any]:
    if not (numbers := _numbers(column)):
        texts = _texts(column)
        about = {"name": column.name, "type": "text", "empty": len(column.cells) - texts.total()}
        return about | {"distinct": len(texts), "most_common": dict(texts.most_common(_SHOWN))}
    total = sum(numbers, Decimal())
    about = {"name": column.name, "type": "number", "empty": len(column.cells) - len(numbers)}
    figures = {"min": min(numbers), "max": max(numbers), "sum": total, "mean": total / len(numbers)}
    return about | {key: plain(each) for key, each in figures.items()} | ({"unit": column.unit} if column.unit else {})


def _statistics(column: Column) -> dict[str, Any]:
    if not (numbers := [float(each) for each in _numbers(column)]):
        texts = _texts(column)
        top, times = next(iter(texts.most_common(1)), (None, None))
        return {"count": texts.total(), "unique": len(texts), "top": top, "freq": times}
    has_spread, outline = len(numbers) > 1, _outline(column)
    quartiles = statistics.quantiles(numbers, method="inclusive") if has_spread else numbers * 3
    return {
        "count": len(numbers),
        "std": statistics.stdev(numbers) if has_spread else None,
        **{key: outline[key] for key in ("mean", "sum", "min", "max")},
        **dict(zip(("25%", "50%", "75%"), quartiles, strict=True)),
    }


def _column_info(column: Column) -> dict[str, Any]:
    outline, numbers = _outline(column), _numbers(column)
    is_whole = not outline["empty"] and all(each == each.to_integral_value() for each in numbers)
    return {
        "name": column.name,
        "dtype": "object" if not numbers else "int64" if is_whole else "float64",
        "non_null_count": len(column.cells) - outline["empty"],
        "null_count": outline["empty"],
        "unique_count": len(set(numbers) or _texts(column)),
        **{key: outline[key] for key in ("min", "max", "mean") if numbers},
    }


def _in_words(table: Table) -> str:
    count = len(table.columns)
    lines = [f"{table.rows:,} row{'s' * (table.rows != 1)} and {count} column{'s' * (count != 1)}."]
    for outline in map(_outline, table.columns):
        numbers = "{name}: numbers from {min:.12g} to {max:.12g}, with a mean of {mean:.12g}."
        lines.append(
            (numbers if "mean" in outline else "{name}: text, with {distinct} distinct values.").format_map(outline)
        )
    return "\n".join([*lines, *table.notes])
