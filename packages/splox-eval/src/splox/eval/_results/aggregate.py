"""Compute the figures of each case and of the suite from finished runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import statistics
from .comparisons import Column, Row, compare_arms, is_worse, scored_in_both, shared_confidence
from .design import Arm, Pair, pairs_of
from .figures import Aggregates, ArmTotals, CaseAggregates, Comparison, Reach
from .schema import CaseSummary, RunResult, Summary
from .store import Store

MAX_WARNINGS = 50
_SUMMED = (
    *("input_tokens", "output_tokens", "cost_usd", "judge_cost_usd"),
    *("duration_seconds", "skill_used", "plugin_used"),
)
_PLAIN = Pair("plugin", "with", "without")
"""The comparison that the fields of Claude Code's result describe."""


@dataclass(frozen=True)
class Report:
    """A result whose runs stay on disk."""

    summary: Summary
    cases: Sequence[tuple[str, CaseSummary]]
    """Each with its key."""
    store: Store
    signal: int | None = None
    """The one that ended the evaluation."""

    @property
    def two_arms(self) -> bool:
        return [*self.summary.aggregates.arms] == ["with", "without"]

    @property
    def many_arms(self) -> bool:
        return len(self.summary.arms) > 1 and not self.two_arms

    def json(self) -> Iterator[str]:
        """The result document, with a line per run."""
        yield self.summary.model_dump_json(indent=2).removesuffix("\n}") + ',\n  "cases": ['
        for index, (key, case) in enumerate(self.cases):
            head = case.model_dump_json(indent=2).removesuffix("\n}")
            yield f'{"," * bool(index)}\n{head},\n  "arms": {{'.replace("\n", "\n    ")
            for arm in self.summary.aggregates.arms:
                yield f'{"," * (arm != "with")}\n        "{arm}": ['
                for position, run in enumerate(self.store.runs(key, arm)):
                    yield f"{',' * bool(position)}\n          {run.model_dump_json()}"
                yield "\n        ]"
            yield "\n      }\n    }"
        yield "\n  ]\n}\n"


class Tally:
    """Takes the cases one at a time, then gives the suite's figures."""

    def __init__(self, store: Store, arms: Mapping[str, Arm], threshold: float) -> None:
        self.warnings: dict[str, None] = {}
        self.first_error: str | None = None
        self._store, self._arms, self._threshold = store, arms, threshold
        self._pairs = pairs_of(arms.values())
        self._totals = {arm: ArmTotals() for arm in arms}
        self._rows: list[Row] = []
        self._judged = self._split = 0

    def case(self, key: str, name: str) -> CaseAggregates:
        row = {"without": Column()} | {arm: self._column(key, arm) for arm in self._arms}
        self._rows.append(row)
        self._warn(self._remarks(name, row))
        estimates = {arm: statistics.score([column.scores]) for arm, column in row.items() if column.scores.runs}
        held = [estimates.get(arm.name) for arm in self._arms.values() if arm.variant == "with"]
        score, figures = estimates.get("with"), _common_figures([row])
        if cells := [(ours.scores, theirs.scores) for ours, theirs in scored_in_both([row], _PLAIN)]:
            delta = statistics.delta(cells)
            figures |= {"delta": delta.value, "delta_interval": delta.interval, "verdict": delta.verdict}
            figures["runs_to_settle"] = statistics.runs_to_settle(cells)
        return CaseAggregates(
            passed=all(one is not None and one.value >= self._threshold for one in held),
            score=score.value if score else None,
            score_interval=score.interval if score else None,
            scores={arm: estimates[arm].value for arm in self._arms if arm in estimates},
            pass_rate=row["with"].passes.mean if score else None,
            pass_rate_without=row["without"].passes.mean if "without" in estimates else None,
            **figures,
        )

    def comparisons(self) -> list[Comparison]:
        confidence = shared_confidence(len(self._pairs))
        found = [compare_arms(self._rows, pair, confidence) for pair in self._pairs]
        # A share of a delta that may be zero would be noise.
        wholes = {one.arm: one for one in found if one.of == "plugin" and one.verdict_rests_on}
        for part in (one for one in found if one.of == "skill" and one.delta is not None):
            if (whole := wholes.get(part.arm)) and whole.delta and self._cases_of(whole) == self._cases_of(part):
                part.share = round((part.delta or 0) / whole.delta, 10) + 0.0
        return found

    def suite(self, cases_passed: int, comparisons: Sequence[Comparison]) -> Aggregates:
        for arm, totals in self._totals.items():
            if cells := [row[arm].scores for row in self._rows if row[arm].scores.runs]:
                estimate = statistics.score(cells)
                totals.score, totals.score_interval = estimate.value, estimate.interval
        compared = [ours for ours, _ in scored_in_both(self._rows, _PLAIN)]
        scored = compared or [row["with"] for row in self._rows if row["with"].scores.runs]
        score = statistics.score([column.scores for column in scored]) if scored else None
        figures = _common_figures(self._rows)
        for plain in (one for one in comparisons if one.baseline == _PLAIN.baseline):
            same = ("cases_worse", "delta_interval", "verdict", "runs_to_settle", *Reach.model_fields)
            figures |= {"mean_delta": plain.delta, **{name: getattr(plain, name) for name in same}}
        return Aggregates(
            cases_total=len(self._rows),
            cases_passed=cases_passed,
            cases_compared=len(compared) or None,
            overall_score=score.value if score else None,
            score_interval=score.interval if score else None,
            overall_pass_rate=statistics.score([column.passes for column in scored]).value if scored else None,
            judge_verdicts=self._judged,
            judge_disagreements=self._split,
            arms=self._totals,
            **figures,
        )

    def _cases_of(self, comparison: Comparison) -> list[bool]:
        return [all(row[arm].scores.runs for arm in (comparison.arm, comparison.baseline)) for row in self._rows]

    def _column(self, key: str, arm: str) -> Column:
        column = Column()
        for run in self._store.runs(key, arm):
            self._count(run, self._totals[arm])
            if run.score is None:
                column.errors += 1
                self.first_error = self.first_error or run.error
            else:
                tokens = run.input_tokens + run.output_tokens
                column.add(run.score, tokens=tokens, cost_usd=run.cost_usd, seconds=run.duration_seconds)
                column.passes.add(run.passed)
                column.unscored_failures.update(one.name for one in run.graders if not (one.scored or one.passed))
                votes = [set(one.judge_votes) for one in run.graders if one.scored and one.judge_votes]
                self._judged += len(votes)
                self._split += sum(len(cast) > 1 for cast in votes)
            column.cut_off += bool(run.cut_off)
            column.refused += bool(run.refused_calls)
        return column

    def _count(self, run: RunResult, totals: ArmTotals) -> None:
        totals.runs += 1
        totals.errors += run.score is None
        for name in _SUMMED:
            setattr(totals, name, round(getattr(totals, name) + getattr(run, name), 10))
        self._warn(run.warnings or ())

    def _remarks(self, name: str, row: Row) -> Iterator[str]:
        """Yield warnings about what a case's score alone would hide."""
        for pair in self._pairs:
            ours, theirs, baseline = row[pair.arm], row[pair.baseline], self._arms[pair.baseline]
            if (baseline.against or pair.of == "plugin" or pair.baseline == "without") and is_worse(ours, theirs):
                where = f" in {pair.arm}" * bool(baseline.setting)
                now, then = f"{ours.scores.mean:.2f}", f"{theirs.scores.mean:.2f}"
                if baseline.against:
                    yield f"{name} got worse{where}: {now}, and {then} at {baseline.against}."
                else:
                    yield f"{name} got worse with the {pair.of}{where}: {now}, and {then} without."
        for arm in (arm for arm in self._arms.values() if arm.variant == "with"):
            column, where = row[arm.name], f" of {arm.name}" * bool(arm.setting)
            for grader, failures in column.unscored_failures.items():
                runs = f"{failures} of {column.scores.runs} runs{where}"
                yield f"The grader {grader} of {name}, which is not scored, failed in {runs}."

    def _warn(self, warnings: Iterable[str]) -> None:
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings |= dict.fromkeys(warnings)


def _common_figures(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the figures that a case and the suite both have. Only a case with scores in both arms is compared."""
    columns = [column for row in rows for column in row.values()]
    figures: dict[str, Any] = {
        "errors": sum(column.errors for column in columns),
        "runs_cut_off": sum(column.cut_off for column in columns),
        "runs_with_refused_calls": sum(column.refused for column in columns),
    }
    withouts = [theirs for _, theirs in scored_in_both(rows, _PLAIN)] or [row["without"] for row in rows]
    if cells := [column.scores for column in withouts if column.scores.runs]:
        score = statistics.score(cells)
        figures |= {"score_without": score.value, "score_without_interval": score.interval}
    return figures
