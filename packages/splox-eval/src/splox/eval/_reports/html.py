"""Fill the templates. A page is one file that runs no script and fetches nothing."""

import heapq
import json
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from agent_plugins.documents import printable

from .._grading.judge import shortened
from .._results.aggregate import Report
from .._results.plan import Job
from .._results.schema import RunResult
from .._results.transcript import blocks_of, compact, text_of
from . import tables, text

SHOWN_RUNS = 400  # shared out among the cases and arms
OPEN_CASES = 10  # with more, each is folded
SHOWN_STEPS = 100
SHOWN_CHARACTERS = 4000


def page(report: Report) -> Iterator[str]:
    """Render piece by piece, so that only one pair of runs is in memory at a time."""
    store, shown_runs = report.store, max(1, SHOWN_RUNS // len(report.cases) // max(2, len(report.summary.arms)))
    left, mark = (-1.0, 0.0) if report.summary.comparisons else (0.0, report.summary.suite.threshold)

    def lowest_runs(case: str) -> list[int]:
        scores = ((-1 if run.score is None else run.score, run.number) for run in store.runs(case, "with"))
        return [number for _, number in heapq.nsmallest(shown_runs, scores)]

    def runs_of(case: str, number: int) -> list[tuple[str, RunResult]]:
        return [(arm, run) for arm in report.summary.aggregates.arms if (run := store.run(Job(case, arm, number)))]

    def steps_of(run: RunResult) -> list[tuple[str, str, str]] | None:
        try:
            _prompt, *entries = map(json.loads, (store.folder / run.trace_path).read_bytes().splitlines())
        except (OSError, ValueError):
            return None
        return [_step(block, entry.get("delegate", "agent")) for entry in entries for block in blocks_of(entry)]

    return render(
        "report.html",
        mark=mark,
        signed=left < 0,
        ticks=[left + step * (1 - left) / 4 for step in range(5)],
        x=lambda value: f"{100 * (value - left) / (1 - left):.2f}%",
        report=report,
        shown_runs=shown_runs,
        lowest_runs=lowest_runs,
        runs_of=runs_of,
        steps_of=steps_of,
    )


def render(template: str, /, **values: Any) -> Iterator[str]:
    """Fill a template of this folder. Each extends `base.html`."""
    return _environment().get_template(template).generate(values)


def _step(block: Mapping[str, Any], speaker: str) -> tuple[str, str, str]:
    """The kind, the label and the text of one block of a transcript."""
    match block["type"]:
        case "tool_use":
            return "call", block.get("tool", block["name"]), compact(block["input"])
        case "tool_result":
            return "result", "error" if block.get("is_error") else "result", text_of(block["content"])
    return "text", speaker, block["text"]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value, multiline=True) if type(value) is str else value,
    )
    environment.filters |= {"short": partial(shortened, limit=SHOWN_CHARACTERS), "compact": compact}
    environment.globals |= {"words": text, "tables": tables, "shown_steps": SHOWN_STEPS, "open_cases": OPEN_CASES}
    return environment
