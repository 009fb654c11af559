"""The tables that the terminal, the Markdown summary and the page share. Headers and first columns are users' text."""

from typing import NamedTuple

from .._results.aggregate import Report
from .._results.figures import ArmTotals, CaseAggregates
from .._results.schema import Summary
from . import text
from .text import NOTHING, count, dollars, estimate, figure, interval


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class ScoreColumn(NamedTuple):
    """A column of the table of arms against cases: an arm's score or, with a baseline, its delta."""

    setting: str
    label: str
    arm: str
    baseline: str | None = None

    def of_case(self, case: CaseAggregates) -> float | None:
        score, less = case.scores.get(self.arm), case.scores.get(self.baseline) if self.baseline else 0
        return None if score is None or less is None else round(score - less, 10) + 0.0

    def of_suite(self, summary: Summary) -> float | None:
        """An arm of a plugin's comparison is scored over the cases of that, so that the row adds up."""
        for one in (one for one in summary.comparisons if one.of == "plugin" and one.cases):
            if self.arm in (one.arm, one.baseline):
                return one.delta if self.baseline else one.score if self.arm == one.arm else one.baseline_score
        return None if self.baseline else summary.aggregates.arms[self.arm].score


def score_columns(summary: Summary) -> list[ScoreColumn]:
    deltas = {one.baseline: one.arm for one in summary.comparisons if one.of == "plugin"}
    columns = []
    for arm in summary.arms:
        setting = text.setting(summary, arm)
        columns.append(ScoreColumn(setting, text.variant(arm), arm.name))
        if arm.name in deltas:
            columns.append(ScoreColumn(setting, "delta", deltas[arm.name], arm.name))
    return columns


def status(summary: Summary, case: CaseAggregates) -> str:
    held = [case.scores.get(arm.name) for arm in summary.arms if arm.variant == "with"]
    if not case.scores and not case.errors:
        return "not run"
    failed = any(score is not None and score < summary.suite.threshold for score in held)
    judged = (one for one in summary.comparisons if one.of in ("plugin", "version") or one.baseline == "without")
    remarks = {
        "pass": case.passed,
        "FAIL": failed,
        "unfinished": None in held and not case.errors,
        "worse": any((ScoreColumn("", "", one.arm, one.baseline).of_case(case) or 0) < 0 for one in judged),
        count(case.errors, "error"): case.errors,
        f"{case.runs_cut_off:,} cut off": case.runs_cut_off,
        "calls refused": case.runs_with_refused_calls,
    }
    return ", ".join(remark for remark, applies in remarks.items() if applies)


def cases(report: Report) -> Table:
    summary, totals = report.summary, report.summary.aggregates
    names = [*(case.name for _, case in report.cases), "all cases"]
    states = [
        *(status(summary, case.aggregates) for _, case in report.cases),
        f"{totals.cases_passed}/{totals.cases_total}",
    ]
    header, rows = _by_arm(report) if report.many_arms else _with_intervals(report)
    return Table(
        ["Case", *header, "Threshold"],
        [[name, *row, state] for name, row, state in zip(names, rows, states, strict=True)],
    )


def _with_intervals(report: Report) -> Table:
    totals, rows = report.summary.aggregates, []
    lines = [(case.aggregates.score, case.aggregates.delta, case.aggregates) for _, case in report.cases]
    for score, delta, figures in [*lines, (totals.overall_score, totals.mean_delta, totals)]:
        rows.append([estimate(score, figures.score_interval)])
        if report.two_arms:
            rows[-1].append(estimate(figures.score_without, figures.score_without_interval))
            rows[-1].append(estimate(delta, figures.delta_interval, signed=True))
    return Table(["With", "Without", "Delta"] if report.two_arms else ["Score"], rows)


def _by_arm(report: Report) -> Table:
    columns = score_columns(report.summary)
    values = [[column.of_case(case.aggregates) for column in columns] for _, case in report.cases]
    values.append([column.of_suite(report.summary) for column in columns])
    return Table(
        [f"{one.setting}: with" if one.setting and one.label == "with" else one.label for one in columns],
        [
            [figure(value, signed=bool(column.baseline)) for column, value in zip(columns, row, strict=True)]
            for row in values
        ],
    )


def comparisons(summary: Summary) -> Table:
    shares = any(one.share is not None for one in summary.comparisons)
    rows = []
    for one in summary.comparisons:
        share = NOTHING if one.share is None else f"{one.share:.0%}"
        bounds = [interval(ends, signed=True) or NOTHING for ends in (one.delta_interval, one.across_cases_interval)]
        now, before = one.usage, one.baseline_usage
        tokens = text.growth(now.tokens, before.tokens) if now and before else NOTHING
        delta = figure(one.delta, signed=True)
        rows.append([text.compared(summary, one), delta, *[share] * shares, *bounds, tokens, text.verdict(one)])
    return Table(
        ["Worth of", "Delta", *["Share"] * shares, "These cases", "Tasks like these", "Tokens", "Verdict"], rows
    )


def arms(summary: Summary) -> Table:
    header = ["Arm", "Runs", "Errors", "Skill read", "Plugin used", "Tokens in", "Tokens out", "Cost", "Time a run"]
    totals = summary.aggregates.arms
    return Table(header, [[text.arm_label(summary, arm), *_arm_cells(totals[arm])] for arm in totals])


def _arm_cells(arm: ArmTotals) -> list[str]:
    counts = [arm.runs, arm.errors, arm.skill_used, arm.plugin_used, arm.input_tokens, arm.output_tokens]
    judging = f" + {dollars(arm.judge_cost_usd)} judge" if arm.judge_cost_usd else ""
    seconds = f"{arm.duration_seconds / arm.runs:.1f} s" if arm.runs else NOTHING
    return [*(f"{number:,}" for number in counts), dollars(arm.cost_usd) + judging, seconds]
