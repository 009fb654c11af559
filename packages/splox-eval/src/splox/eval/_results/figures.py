"""The figures of a result: those of a case, of an arm, of a comparison and of the suite."""

from pydantic import Field

from .design import Subject
from .record import Interval, Omitted, Record
from .statistics import Basis, Verdict


class Comparable(Record):
    score_interval: Omitted[Interval] = None
    score_without: Omitted[float] = None
    score_without_interval: Omitted[Interval] = None
    delta_interval: Omitted[Interval] = None
    verdict: Omitted[Verdict] = None
    runs_to_settle: Omitted[int] = None
    """The runs per case and arm that would settle the verdict, if they go as these did."""
    errors: int
    """Runs without a score. They are in no mean and no interval."""
    runs_cut_off: int = 0
    runs_with_refused_calls: int = 0


class Reach(Record):
    """How far a delta speaks for tasks that the suite lacks."""

    across_cases_interval: Omitted[Interval] = None
    """For tasks like these. `deltaInterval` is for these cases alone, and lies within it."""
    verdict_rests_on: Omitted[Basis] = None
    """Which of the two intervals bears the verdict out."""
    cases_to_settle: Omitted[int] = None
    """About how many cases would take the interval across cases off zero, if they go as these did."""
    more_runs_help: Omitted[bool] = None
    """Whether more runs would narrow that interval by a tenth or more. More cases always would."""


class Usage(Record):
    """What one run takes, without its judge."""

    tokens: float = 0
    cost_usd: float = 0
    seconds: float = 0


class Comparison(Reach):
    """One arm against another, over the cases that have scores in both."""

    of: Subject
    """What the two arms differ in."""
    arm: str
    baseline: str
    confidence: float
    """The level of its intervals. It is such that those of all comparisons hold together at 95%."""
    cases: int = 0
    cases_worse: int = 0
    score: Omitted[float] = None
    baseline_score: Omitted[float] = None
    delta: Omitted[float] = None
    delta_interval: Omitted[Interval] = None
    verdict: Omitted[Verdict] = None
    runs_to_settle: Omitted[int] = None
    share: Omitted[float] = None
    """A skill's delta over the plugin's. Shares need not add up to 1: skills may need, or stand in for, each other."""
    usage: Omitted[Usage] = None
    baseline_usage: Omitted[Usage] = None


class CaseAggregates(Comparable):
    passed: bool
    """Whether it met the threshold in each client, with each model."""
    score: float | None
    scores: dict[str, float] = Field(default_factory=dict)
    """By arm."""
    pass_rate: float | None
    pass_rate_without: Omitted[float] = None
    delta: Omitted[float] = None


class ArmTotals(Record):
    score: Omitted[float] = None
    """Over the cases that have one in this arm."""
    score_interval: Omitted[Interval] = None
    runs: int = 0
    errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0
    judge_cost_usd: float = 0
    duration_seconds: float = 0
    """The sum over its runs."""
    skill_used: int = 0
    """The runs in which the agent read a skill of the plugin."""
    plugin_used: int = 0


class Aggregates(Comparable, Reach):
    """Scores and deltas are those of the arms `with` and `without`, which have the first client and model."""

    cases_total: int
    cases_passed: int
    cases_compared: Omitted[int] = None
    """The cases that have scores in both arms. If there are any, the scores and the delta are over these alone."""
    cases_worse: int = 0
    """The cases that scored lower with the plugin than without."""
    overall_score: float | None
    overall_pass_rate: float | None
    mean_delta: Omitted[float] = None
    judge_verdicts: int = 0
    """The verdicts of judges that count in a score."""
    judge_disagreements: int = 0
    """Those among them whose votes were not all the same."""
    arms: dict[str, ArmTotals]
