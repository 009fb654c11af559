"""Whether one result is worse than another, beyond what chance explains, and what a run takes in each."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from splox.machine import InputError

from .._results import statistics
from .._results.comparisons import Column, shared_confidence, usage
from .._results.design import OWN_CLIENT
from .._results.figures import Usage
from .._results.record import Interval, Record, read_stored
from .._results.schema import RESULT_FILE, ArmInfo
from .._results.statistics import Basis
from .gates import token_excess


# Only what Claude Code's results have as well is required, so that those can be compared too.
class _Run(Record):
    score: float | None = Field(ge=0, le=1)
    input_tokens: int = Field(default=0, ge=0, lt=2**53)
    output_tokens: int = Field(default=0, ge=0, lt=2**53)
    cost_usd: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    duration_seconds: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class _Case(Record):
    name: str
    arms: dict[str, list[_Run]]


class _Suite(Record):
    digest: str | None = None
    model: str | None = None
    ablation: str | None = None


class _Result(Record):
    partial: bool = False
    suite: _Suite = Field(default_factory=_Suite)
    arms: list[ArmInfo] = Field(default_factory=list)
    cases: list[_Case]

    def described_arms(self) -> list[ArmInfo]:
        plain = {"client": OWN_CLIENT, "model": self.suite.model or ""}
        return self.arms or [
            ArmInfo.model_validate({"name": name, "variant": name, **plain}) for name in ("with", "without")
        ]

    def columns(self, arm: str) -> dict[str, Column]:
        """By case, for those that have a score."""
        columns: dict[str, Column] = {}
        for case in self.cases:
            for run in case.arms.get(arm, ()):
                if run.score is not None:
                    columns.setdefault(case.name, Column()).add(
                        run.score,
                        tokens=run.input_tokens + run.output_tokens,
                        cost_usd=run.cost_usd or 0,
                        seconds=run.duration_seconds or 0,
                    )
        return columns


class Change(Record):
    name: str
    arm: str
    """As B names it."""
    before: float
    after: float
    change: float
    interval: Interval
    across_cases_interval: Interval | None
    regressed: bool


class ArmUsage(Record):
    arm: str
    before: Usage
    after: Usage


class Difference(Record):
    schema_version: int = 1
    regressed: bool
    verdict: str
    verdict_rests_on: Basis | None
    overall: Change
    other_settings: list[Change]
    """As `overall`, for each further client and model that both results have."""
    cases: list[Change]
    usage: list[ArmUsage]
    problems: list[str]
    """How B misses `--max-token-growth`."""
    warnings: list[str]


_Shared = dict[str, tuple[Column, Column]]
"""By case, the column of B and that of A."""


def compare(first: Path, second: Path, max_token_growth: float | None = None) -> Difference:
    """The scores with the plugin, over the cases that both results have."""
    a, b = _read(first), _read(second)
    matched, shared = _matched(a, b), dict[str, _Shared]()
    warnings = [*_unlike(a, b, matched)]
    for old, new in matched:
        before, after = a.columns(old.name), b.columns(new.name)
        if both := {name: (after[name], before[name]) for name in before if name in after}:
            shared[new.name] = both
        if new.variant == "with":
            where = f" in {new.name}" * (new.name != "with")
            warnings += [f"only A has scores for the case {name}{where}" for name in before if name not in after]
            warnings += [f"only B has scores for the case {name}{where}" for name in after if name not in before]
    held = {new.name: shared[new.name] for _, new in matched if new.variant == "with" and new.name in shared}
    if not held:
        raise InputError(f"{first} and {second} have no scored case in common, so there is nothing to compare.")

    suites = [_change("all cases", arm, both, shared_confidence(len(held)), across=True) for arm, both in held.items()]
    # One case that broke can hide in the mean. Many cases are many chances of a false alarm, so they share the 5%.
    confidence = shared_confidence(sum(map(len, held.values())))
    cases = [_change(name, arm, {name: both[name]}, confidence) for arm, both in held.items() for name in both]
    regressed = any(change.regressed for change in (*suites, *cases))
    improved = not regressed and any(change.interval[0] > 0 for change in suites)
    across = [change.across_cases_interval or (0, 0) for change in suites]
    is_general = any(high < 0 if regressed else low > 0 for low, high in across)
    spent = [
        ArmUsage(
            arm=arm, before=usage([old for _, old in both.values()]), after=usage([new for new, _ in both.values()])
        )
        for arm, both in shared.items()
    ]
    gated = [one for one in spent if one.arm in held]
    problems = [
        f"{one.arm}: " * (len(gated) > 1) + excess
        for one in gated
        if max_token_growth is not None and (excess := token_excess(one.after, one.before, max_token_growth))
    ]
    return Difference(
        regressed=regressed,
        verdict="regressed" if regressed else "improved" if improved else "no regression shown",
        verdict_rests_on=("tasks like these" if is_general else "these cases") if regressed or improved else None,
        overall=suites[0],
        other_settings=suites[1:],
        cases=cases,
        usage=spent,
        problems=problems,
        warnings=warnings,
    )


def _change(name: str, arm: str, shared: _Shared, confidence: float, *, across: bool = False) -> Change:
    cells = [(new.scores, old.scores) for new, old in shared.values()]
    delta = statistics.delta(cells, confidence=confidence)
    after, before = (statistics.score(side).value for side in zip(*cells, strict=True))
    return Change(
        name=name,
        arm=arm,
        before=before,
        after=after,
        change=delta.value,
        interval=delta.interval,
        across_cases_interval=statistics.across_cases(cells, confidence=confidence).interval if across else None,
        regressed=delta.high < 0,
    )


def _matched(a: _Result, b: _Result) -> list[tuple[ArmInfo, ArmInfo]]:
    """Pair the arms of the same client and model. If there are none, those of the same name."""
    both = [(old, new) for new in b.described_arms() for old in a.described_arms()]
    alike = [
        (old, new)
        for old, new in both
        if (old.variant, old.skill, old.against) == (new.variant, new.skill, new.against)
    ]
    same = [(old, new) for old, new in alike if (old.client, old.model) == (new.client, new.model)]
    return same or [(old, new) for old, new in alike if old.name == new.name]


def _unlike(a: _Result, b: _Result, matched: list[tuple[ArmInfo, ArmInfo]]) -> Iterator[str]:
    for label, result, side in (("A", a, 0), ("B", b, 1)):
        if result.partial:
            yield f"{label} is partial"
        for arm in result.arms:
            if arm.variant == "with" and all(pair[side] != arm for pair in matched):
                yield f"only {label} was measured in {arm.client} with {arm.model}"
    differences = {
        "suites": a.suite.digest != b.suite.digest,
        "numbers of arms": a.suite.ablation != b.suite.ablation,
        "models": any(old.model != new.model for old, new in matched),
        "clients": any(old.client != new.client for old, new in matched),
        "versions of a client": any(
            old.client == new.client != OWN_CLIENT and old.client_version != new.client_version for old, new in matched
        ),
    }
    yield from (f"A and B were measured with different {label}" for label, differs in differences.items() if differs)


def _read(path: Path) -> _Result:
    path = path.parent if path.suffix == ".html" else path  # the report is the path that an evaluation prints
    file = path / RESULT_FILE if path.is_dir() else path
    return read_stored(_Result, file, "a result of an evaluation", key="schemaVersion")
