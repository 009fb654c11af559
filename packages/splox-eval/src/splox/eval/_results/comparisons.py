"""What one arm gains over another, and at what cost, over the cases that have scores in both."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from . import statistics
from .design import Pair
from .figures import Comparison, Usage
from .statistics import Cell


@dataclass
class Column:
    """The runs of one arm of one case, in constant space."""

    scores: Cell = field(default_factory=Cell)
    passes: Cell = field(default_factory=Cell)
    spent: Usage = field(default_factory=Usage)
    """The sums over the runs that have a score."""
    errors: int = 0
    cut_off: int = 0
    refused: int = 0
    unscored_failures: Counter[str] = field(default_factory=Counter)
    """By grader, for those that are reported but not scored."""

    def add(self, score: float, *, tokens: int, cost_usd: float, seconds: float) -> None:
        self.scores.add(score)
        self.spent.tokens += tokens
        self.spent.cost_usd += cost_usd
        self.spent.seconds += seconds


Row = Mapping[str, Column]
"""One case, by arm."""


def shared_confidence(intervals: int) -> float:
    """The level at which this many intervals hold together at 95%, however they depend on each other."""
    return 1 - 0.05 / max(1, intervals)


def usage(columns: Sequence[Column]) -> Usage:
    """What a run takes. As in a score, each case counts the same."""
    means = {name: fmean(getattr(one.spent, name) / one.scores.runs for one in columns) for name in Usage.model_fields}
    return Usage(**{name: round(mean, 10) for name, mean in means.items()})


def is_worse(column: Column, baseline: Column) -> bool:
    return bool(column.scores.runs and baseline.scores.runs) and round(column.scores.mean - baseline.scores.mean, 9) < 0


def scored_in_both(rows: Sequence[Row], pair: Pair) -> list[tuple[Column, Column]]:
    columns = ((row[pair.arm], row[pair.baseline]) for row in rows)
    return [(ours, theirs) for ours, theirs in columns if ours.scores.runs and theirs.scores.runs]


def compare_arms(rows: Sequence[Row], pair: Pair, confidence: float) -> Comparison:
    comparison = Comparison(of=pair.of, arm=pair.arm, baseline=pair.baseline, confidence=round(confidence, 10))
    if not (columns := scored_in_both(rows, pair)):
        return comparison
    cells = [(ours.scores, theirs.scores) for ours, theirs in columns]
    fixed = statistics.delta(cells, confidence=confidence)
    across = statistics.across_cases(cells, confidence=confidence)
    ours, theirs = zip(*columns, strict=True)
    figures = {
        "cases": len(columns),
        "cases_worse": sum(is_worse(*both) for both in columns),
        "score": statistics.score([one.scores for one in ours]).value,
        "baseline_score": statistics.score([one.scores for one in theirs]).value,
        "delta": fixed.value,
        "delta_interval": fixed.interval,
        "across_cases_interval": across.interval,
        "verdict": fixed.verdict,
        "verdict_rests_on": statistics.basis(fixed, across),
        "runs_to_settle": statistics.runs_to_settle(cells, confidence=confidence),
        "cases_to_settle": statistics.cases_to_settle(cells, confidence=confidence),
        "more_runs_help": statistics.more_runs_help(cells, confidence=confidence),
        "usage": usage(ours),
        "baseline_usage": usage(theirs),
    }
    return comparison.model_copy(update=figures)
