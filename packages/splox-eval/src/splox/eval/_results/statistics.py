"""Intervals for scores and their differences: one for these cases, and one across cases like them.

For the first, the cases are fixed and the runs are random. A suite's score or delta is a weighted sum of the means of
its cells (a cell is one arm of one case), so its variance is the weighted sum of theirs. A few runs that all agree
would make that zero. As Price and Bonett (2004) do for proportions, the cells therefore share two imagined wins and two
imagined losses. The variances here are the unbiased ones, which keeps the interval honest for many cases of few runs,
and for scores between 0 and 1. A score can rest on a single run, so its interval takes Student's quantile.

For the second, each case is one draw from the tasks that it stands for. It is Student's interval of the cases' deltas,
with one imagined case that the plugin wins outright and one that it loses, as Bonett and Price (2012) add to pairs.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import cos, pi, sin, sqrt, tan
from statistics import NormalDist
from typing import Literal, NamedTuple

NEGLIGIBLE = 0.05
"""A delta whose whole interval lies within this of zero is settled: it is too small to matter."""

FEWEST_CASES = 5
"""With fewer, the interval across cases holds zero whatever they show."""
MOST_CASES = 1000
"""The largest suite that is ever advised."""

_FEW_RUNS = 6  # with fewer in both arms together, the normal quantile covers as little as 83%

Verdict = Literal["helps", "hurts", "cannot tell yet"]
Basis = Literal["tasks like these", "these cases"]


@dataclass
class Cell:
    """The scores of one arm of one case, in constant space."""

    runs: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, score: float) -> None:
        self.runs += 1
        self.total += score
        self.squares += score * score

    @property
    def mean(self) -> float:
        return self.total / self.runs

    def scaled_to(self, runs: int) -> Cell:
        """Project this cell to more runs with the same scores."""
        return Cell(runs, self.total * runs / self.runs, self.squares * runs / self.runs)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def verdict(self) -> Verdict:
        return "helps" if self.low > 0 else "hurts" if self.high < 0 else "cannot tell yet"


def score(cells: Sequence[Cell]) -> Estimate:
    """The mean of the cells' means."""
    quantile = t_quantile(0.95, min(sum(cell.runs for cell in cells) + 3, 200))  # beyond that, it hardly changes
    return _estimate([(1 / len(cells), cell) for cell in cells], quantile, lowest=0.0)


def delta(pairs: Sequence[tuple[Cell, Cell]], *, confidence: float = 0.95) -> Estimate:
    """The mean, over cases, of the first cell's mean less the second's."""
    weight = 1 / len(pairs)
    terms = [term for first, second in pairs for term in ((weight, first), (-weight, second))]
    runs = sum(cell.runs for _, cell in terms)
    quantile = t_quantile(confidence, runs + 4) if runs < _FEW_RUNS else NormalDist().inv_cdf((1 + confidence) / 2)
    return _estimate(terms, quantile, lowest=-1.0)


def across_cases(pairs: Sequence[tuple[Cell, Cell]], *, confidence: float = 0.95) -> Estimate:
    """The delta on tasks like these. Its interval holds that of `delta`, since it claims more."""
    fixed, cases = delta(pairs, confidence=confidence), _deltas(pairs)
    low, high = _student(cases, confidence)
    return Estimate(fixed.value, min(low, fixed.low), max(high, fixed.high))


def _deltas(pairs: Sequence[tuple[Cell, Cell]]) -> Cell:
    cases = Cell()
    for first, second in pairs:
        cases.add(first.mean - second.mean)
    return cases


def _student(cases: Cell, confidence: float) -> tuple[float, float]:
    count = cases.runs + 2
    mean = cases.total / count
    spread = (cases.squares + 2 - count * mean * mean) / (count - 1)
    margin = t_quantile(confidence, count - 1) * sqrt(spread / count)
    return round(max(-1.0, mean - margin), 10), round(min(1.0, mean + margin), 10)


@cache
def t_quantile(confidence: float, degrees: int) -> float:
    """The t that Student's distribution lies within, on both sides, with this probability."""

    def within(angle: float) -> float:
        """A finite series in the angle whose tangent is t over the root of `degrees`."""
        odd, total = degrees % 2, 0.0
        term = cos(angle) if odd else 1.0
        for power in range(odd, degrees - 1, 2):
            total += term
            term *= cos(angle) ** 2 * (power + 1) / (power + 2)
        return (angle + sin(angle) * total) * 2 / pi if odd else sin(angle) * total

    steps = 2**32
    step = bisect_left(range(steps), confidence, key=lambda step: within(pi / 2 * step / steps))
    return sqrt(degrees) * tan(pi / 2 * step / steps)


def basis(fixed: Estimate, across: Estimate) -> Basis | None:
    """The widest claim that the two intervals bear out, if any."""
    if across.verdict != "cannot tell yet":
        return "tasks like these"
    return None if fixed.verdict == "cannot tell yet" else "these cases"


def cases_to_settle(pairs: Sequence[tuple[Cell, Cell]], *, confidence: float = 0.95) -> int | None:
    """About how many cases like these take the interval across cases off zero.

    None when it is so already, or more than `MOST_CASES` would be needed.
    """
    fixed, cases = delta(pairs, confidence=confidence), _deltas(pairs)
    towards_zero = fixed.value - fixed.low if fixed.value > 0 else fixed.high - fixed.value

    def settles(count: int) -> bool:
        low, high = _student(cases.scaled_to(count), confidence)
        return (low > 0 or high < 0) and towards_zero * sqrt(len(pairs) / count) < abs(fixed.value)

    if not fixed.value or across_cases(pairs, confidence=confidence).verdict != "cannot tell yet":
        return None
    counts = range(len(pairs) + 1, MOST_CASES + 1)
    index = bisect_left(counts, True, key=settles)
    return counts[index] if index < len(counts) else None


def more_runs_help(pairs: Sequence[tuple[Cell, Cell]], *, confidence: float = 0.95) -> bool:
    """Whether endless runs would take a tenth or more off the interval across cases. A single run cannot deny it."""
    cells, cases = [cell for pair in pairs for cell in pair], _deltas(pairs)
    if any(cell.runs == 1 for cell in cells):
        return True
    noise = sum((cell.squares - cell.total * cell.mean) / (cell.runs - 1) / cell.runs for cell in cells)
    without_noise = Cell(cases.runs, cases.total, max(cases.squares - noise, cases.total * cases.mean))
    low, high = _student(without_noise, confidence)
    now = across_cases(pairs, confidence=confidence)
    return high - low <= 0.9 * (now.high - now.low)


def runs_to_settle(pairs: Sequence[tuple[Cell, Cell]], *, confidence: float = 0.95) -> int | None:
    """The runs per case and arm at which, if they go as these did, the interval leaves zero or becomes negligible.

    None when that is so already.
    """

    def settled(estimate: Estimate) -> bool:
        return estimate.verdict != "cannot tell yet" or max(-estimate.low, estimate.high) <= NEGLIGIBLE

    def settles(runs: int) -> bool:
        scaled = [(first.scaled_to(runs), second.scaled_to(runs)) for first, second in pairs]
        return settled(delta(scaled, confidence=confidence))

    if settled(delta(pairs, confidence=confidence)):
        return None
    # Scores vary by at most 1/4, so even one case is settled, one way or the other, within 16,000 runs.
    made = min(cell.runs for pair in pairs for cell in pair)
    return made + 1 + bisect_left(range(made + 1, made + 16_000), True, key=settles)


def _estimate(terms: Sequence[tuple[float, Cell]], quantile: float, *, lowest: float) -> Estimate:
    imagined = 2 / len(terms)
    value = centre = variance = 0.0
    for weight, cell in terms:
        runs = cell.runs + 2 * imagined
        mean = (cell.total + imagined) / runs
        spread = (cell.squares + imagined - runs * mean * mean) / (runs - 1)
        if cell.runs == 1:  # one run shows no spread: assume the widest there is
            spread = 1 / 4
        value += weight * cell.mean
        centre += weight * mean
        variance += weight * weight * spread / runs
    margin = quantile * sqrt(variance)
    low, high = max(lowest, min(centre - margin, value)), min(1.0, max(centre + margin, value))
    # Rounding keeps a sum such as 0.1 + 0.7 from missing a threshold of 0.8.
    return Estimate(round(value, 10) + 0.0, round(low, 10), round(high, 10))
