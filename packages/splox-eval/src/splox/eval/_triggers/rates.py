"""Each skill's precision and recall, and the queries that went wrong.

A query is one observation however often it ran, since its runs mostly agree. So the intervals speak for queries like
these, and only more queries narrow them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

from .._grading.skill_graders import SkillLoaded
from .._results.record import Interval, Record

NO_SKILL = "no skill"


@dataclass(frozen=True)
class Query:
    text: str
    checks: Sequence[SkillLoaded]
    runs: Sequence[Sequence[str]]
    """The skills that loaded in each run that has a score. There is at least one."""


class Rate(Record):
    value: float
    interval: Interval


class Miss(Record):
    query: str
    should_trigger: bool
    wrong_runs: int
    runs: int
    loaded: dict[str, int]
    """What loaded in the wrong runs, and in how many."""


class SkillRates(Record):
    skill: str
    """As `plugin:skill`."""
    positives: int
    negatives: int
    precision: Rate | None
    """The share of its loads that were wanted. Null if it never loaded."""
    recall: Rate | None
    """The share of the runs that wanted it in which it loaded. Null if no query wants it."""
    misses: list[Miss]


def skill_rates(queries: Sequence[Query]) -> list[SkillRates]:
    skills = sorted({check.skill for query in queries for check in query.checks})
    return [_rates_of(skill, queries) for skill in skills]


def _rates_of(skill: str, queries: Sequence[Query]) -> SkillRates:
    labels, misses = Counter[bool](), []
    recalled = wanted_loads = unwanted_loads = 0.0
    for query in queries:
        check, runs = next((check for check in query.checks if check.skill == skill), None), len(query.runs)
        wrong = [run for run in query.runs if not check.is_met(run)] if check else list(_usurped(skill, query))
        if check:
            labels[check.loaded] += 1
        if is_wanted := bool(check and check.loaded):
            recalled += 1 - len(wrong) / runs
            wanted_loads += sum(skill in run for run in query.runs) / runs
        else:
            unwanted_loads += len(wrong) / runs
        if wrong:
            loaded = dict(Counter(name for run in wrong for name in dict.fromkeys(run or [NO_SKILL])).most_common())
            misses.append(
                Miss(query=query.text, should_trigger=is_wanted, wrong_runs=len(wrong), runs=runs, loaded=loaded)
            )
    return SkillRates(
        skill=skill,
        positives=labels[True],
        negatives=labels[False],
        precision=share(wanted_loads, wanted_loads + unwanted_loads),
        recall=share(recalled, labels[True]),
        misses=sorted(misses, key=lambda miss: -miss.wrong_runs / miss.runs),
    )


def _usurped(skill: str, query: Query) -> Iterator[Sequence[str]]:
    """The runs of another skill's query in which `skill` loaded in that one's place."""
    for run in query.runs:
        if skill in run and any(check.loaded and not check.is_met(run) for check in query.checks):
            yield run


def share(part: float, whole: float) -> Rate | None:
    """With Wilson's interval, corrected for continuity: without that it covers too seldom on a handful of queries."""
    if not whole:
        return None
    z = NormalDist().inv_cdf(0.975)

    def lowest(count: float) -> float:
        count = max(0.0, count - 0.5)
        return (count + z * z / 2 - z * sqrt(count * (whole - count) / whole + z * z / 4)) / (whole + z * z)

    low, high = lowest(part), 1 - lowest(whole - part)
    return Rate(value=round(part / whole, 10), interval=(round(low, 10) + 0.0, round(high, 10)))
