"""A short report on top of evaluations, which reads the same in the terminal, in Markdown and as a page."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click

from agent_plugins.documents import printable, write_atomic
from splox.cli import print_json, print_table, print_text, warn
from splox.machine import InputError

from .._results.aggregate import Report
from .._results.plan import now
from .._results.record import Record
from . import text
from .files import PAGE_FILE, markdown_cell
from .html import render
from .tables import Table

SHEET_FILE = "result.json"


class Diff(NamedTuple):
    patch: str


Block = str | Table | Diff


@dataclass(frozen=True)
class Sheet:
    title: str
    blocks: Sequence[Block]
    problems: Sequence[str]
    warnings: Sequence[str]
    evaluations: Mapping[str, str]
    """The folders of the evaluations that it rests on, by their labels."""


def new_output(asked: Path | None, results: Path, command: str) -> Path:
    if asked and asked.is_dir() and any(asked.iterdir()):
        raise InputError(f"{asked} is not empty. Give another folder.")
    return asked or results / f"{command}-{re.sub('[:.]', '-', now())}"


def unfinished(report: Report) -> str | None:
    """Say why not every run has a score."""
    totals, store = report.summary.aggregates, report.store
    runs = (run for key, _ in report.cases for arm in totals.arms for run in store.runs(key, arm))
    first = next((run.error for run in runs if run.score is None), None) if totals.errors else None
    sentences = [f"It stopped early, as {text.STOPS[reason]}."] if (reason := report.summary.partial_reason) else []
    sentences += [f"{text.count(totals.errors, 'run')} could not be scored. The first: {first}"] * bool(first)
    return " ".join(sentences) or None


def present(sheet: Sheet, result: Record, folder: Path, *, as_json: bool, shown: Container[str]) -> None:
    """Write the result and its reports into `folder`, and print it. The warnings in `shown` are out already."""
    write_atomic(folder / SHEET_FILE, result.model_dump_json(indent=2) + "\n")
    write_atomic(folder / "summary.md", "\n\n".join(_markdown(sheet)) + "\n")
    write_atomic(folder / PAGE_FILE, "".join(render("sheet.html", sheet=sheet, page_file=PAGE_FILE)))
    if as_json:
        print_json(result.model_dump(mode="json"))
    for number, block in enumerate(() if as_json else sheet.blocks):
        click.echo(nl=bool(number))
        if isinstance(block, Table):
            print_table(*block)
        else:
            print_text(block if isinstance(block, str) else block.patch.replace("\r\n", "\n").rstrip("\n"))
    for warning in sheet.warnings:
        if warning not in shown:
            warn(warning)
    for problem in sheet.problems:
        print_text(problem, err=True)
    print_text(f"Report: {folder / PAGE_FILE}", err=as_json)


def _markdown(sheet: Sheet) -> Iterator[str]:
    def words(sentence: str) -> str:
        """Only a word that could be a link, a mention or a tag becomes code."""
        return " ".join(
            one if re.fullmatch(r"[-+\[$]?[\w'-]*(\.\d+)?\]?[.,:%?]?", one) else markdown_cell(one)
            for one in sentence.split()
        )

    yield f"## {words(sheet.title)}"
    for block in sheet.blocks:
        if isinstance(block, Table):
            lines = [block.header, ["---"] * len(block.header), *block.rows]
            yield "\n".join(f"| {' | '.join(map(words, line))} |" for line in lines)
        elif isinstance(block, Diff):
            fence = "`" * (1 + max(map(len, re.findall("``+", block.patch)), default=2))
            yield "\n".join([f"{fence}diff", *map(printable, block.patch.splitlines()), fence])
        else:
            yield words(block)
    yield from (f"- {words(problem)}" for problem in (*sheet.problems, *sheet.warnings))
