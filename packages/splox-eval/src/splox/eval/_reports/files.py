"""The files that CI reads: the result document, JUnit XML, and a Markdown summary for a pull request."""

import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agent_plugins.documents import printable

from .._results.aggregate import Report
from .._results.schema import RESULT_FILE, CaseSummary
from . import tables
from . import text as wording
from .gates import gates
from .html import page

PAGE_FILE = "report.html"


def write_reports(report: Report) -> None:
    report.store.write(RESULT_FILE, report.json())
    report.store.write("junit.xml", [junit(report)])
    report.store.write("summary.md", (f"{text}\n" for text in markdown(report)))
    report.store.write(PAGE_FILE, page(report))


def junit(report: Report) -> str:
    """A test per case, since the threshold holds per case, and one for each other gate."""
    summary, name = report.summary, _xml(wording.subject(report.summary))
    root = Element("testsuites")
    suite = SubElement(
        root, "testsuite", name=name, timestamp=summary.started_at, time=f"{summary.duration_seconds:.3f}"
    )
    for key, case in report.cases:
        _junit_case(SubElement(suite, "testcase", classname=name, name=_xml(case.name)), report, key, case)
    for gate in gates(summary):
        test = SubElement(suite, "testcase", classname=name, name=_xml(gate.name))
        if gate.problem:
            SubElement(test, "failure", message=_xml(gate.problem))
    for attribute, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
        suite.set(attribute, str(len(suite.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _junit_case(test: Element, report: Report, key: str, case: CaseSummary) -> None:
    seconds, error = 0.0, None
    failures: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for arm in report.summary.arms:
        for run in report.store.runs(key, arm.name):
            seconds += run.duration_seconds
            error = run.error if run.score is None else error
            failed = {grader.name: grader.explanation for grader in run.graders if grader.scored and not grader.passed}
            if arm.variant == "with":
                failed |= {"a mock": run.aborted.reason} if run.aborted else {}
                failed |= {"the token limit": "it cut the answer off"} if run.cut_off else {}
                failed |= dict.fromkeys(run.refused_calls or (), "the evaluation refused it")
                failures.update(failed.keys())
                examples |= failed
    test.set("time", f"{seconds:.3f}")
    figures, threshold = case.aggregates, report.summary.suite.threshold
    held = [figures.scores.get(arm.name) for arm in report.summary.arms if arm.variant == "with"]
    if figures.errors or None in held:
        state = tables.status(report.summary, figures)
        SubElement(test, "error", message=_xml(f"{state}: {error or 'the evaluation stopped early'}"))
    elif not figures.passed:
        message = f"score {min(score or 0 for score in held):g} is under the threshold of {threshold:g}"
        details = (f"{name} failed in {wording.count(n, 'run')}: {examples[name]}" for name, n in failures.items())
        SubElement(test, "failure", message=message).text = "\n".join(map(_xml, details))


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "?", printable(text))


def markdown(report: Report) -> Iterator[str]:
    summary = report.summary
    headline = wording.headline(summary)
    yield f"## {_code(wording.subject(summary))}: {markdown_cell(headline)}\n\n{wording.finding(summary)}\n"
    if report.many_arms and summary.comparisons:
        yield from _table(*tables.comparisons(summary))
    header, rows = tables.cases(report)
    *named, total = rows
    yield from _table(header, named, total)
    yield from _table(*tables.arms(summary))
    for label, notes in (("Not passed", summary.problems), ("Warnings", summary.warnings)):
        if notes:
            yield "\n".join([f"{label}:\n", *(f"- {_code(note)}" for note in notes), ""])
    settings = ", ".join(map(_code, wording.measured_with(summary)))
    yield f"Measured with {settings}{', replayed' * summary.replayed}. {wording.level(summary)}"


def _table(header: list[str], rows: list[list[str]], total: list[str] | None = None) -> Iterator[str]:
    lines = [[*map(markdown_cell, header)], ["---"] * len(header)]
    lines += [[_code(name).replace("|", "\\|"), *cells] for name, *cells in rows]
    lines += [[f"**{cell}**" for cell in total]] if total else []
    yield from (f"| {' | '.join(line)} |" for line in lines)
    yield ""


def markdown_cell(text: str) -> str:
    """Words that may name a skill, a model or a ref. Only those with any other sign become code."""
    return text if re.fullmatch(r"[A-Za-z0-9 ,]*(\d\.\d+)?", text) else _code(text).replace("|", "\\|")


def _code(text: str) -> str:
    """A code span, inside which nothing is a link, a mention or a tag."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{text}{fence}" if fence == "`" else f"{fence} {text} {fence}"
