"""The result of `splox plugin eval triggers`, and its words."""

from collections.abc import Iterator
from typing import Literal

from .._reports import text
from .._reports.sheet import Block, Sheet, unfinished
from .._reports.tables import Table
from .._results.aggregate import Report
from .._results.record import Record
from .._suite.evaluation import Evaluation
from .._suite.queries import checks_of
from .rates import Miss, Query, Rate, SkillRates, skill_rates

RUNS_FOLDER = "runs"


class Setting(Record):
    client: str
    model: str
    skills: list[SkillRates]


class TriggersResult(Record):
    schema_version: Literal[1] = 1
    plugin: str
    rivals: list[str]
    queries: int
    cost_usd: float
    complete: bool
    """Whether every run was made and has a score."""
    passed: bool
    problems: list[str]
    warnings: list[str]
    settings: list[Setting]
    """One for each client and model."""


def triggers_result(
    evaluation: Evaluation, report: Report, min_precision: float | None, min_recall: float | None
) -> TriggersResult:
    assert evaluation.target.subject is not None
    settings = []
    for arm in report.summary.arms:
        queries = []
        for key, setup in evaluation.setups.items():
            if runs := [run.skills_loaded or [] for run in report.store.runs(key, arm.name) if run.score is not None]:
                queries.append(Query(setup.case.prompt, checks_of(setup.case), runs))
        settings.append(Setting(client=arm.client, model=arm.model, skills=skill_rates(queries)))
    fault = unfinished(report)
    problems = [
        *filter(None, [fault]),
        *_missed(settings, "precision", min_precision),
        *_missed(settings, "recall", min_recall),
    ]
    return TriggersResult(
        plugin=evaluation.target.subject.name,
        rivals=[rival.name for rival in evaluation.target.rivals],
        queries=len(evaluation.setups),
        cost_usd=report.summary.cost_usd,
        complete=not fault,
        passed=not problems,
        problems=problems,
        warnings=report.summary.warnings,
        settings=settings,
    )


def _missed(settings: list[Setting], name: Literal["precision", "recall"], least: float | None) -> Iterator[str]:
    for setting in settings if least is not None else ():
        where = f" in {setting.client} with {setting.model}" * (len(settings) > 1)
        rates = {skill.skill: rate for skill in setting.skills if (rate := getattr(skill, name))}
        if not rates:
            yield f"No skill has a {name} to hold against --min-{name}{where}."
        for skill, rate in rates.items():
            if rate.value < least:
                yield f"The {name} of {skill}{where} is {rate.value:.2f}, and --min-{name} is {least:g}."


def triggers_sheet(result: TriggersResult) -> Sheet:
    def short(skill: str) -> str:
        return skill.removeprefix(f"{result.plugin}:")

    def figure(rate: Rate | None) -> str:
        return text.estimate(rate.value, rate.interval) if rate else text.NOTHING

    def row(skill: str, miss: Miss) -> list[str]:
        loaded = ", ".join(short(name) + f" ({runs})" * (len(miss.loaded) > 1) for name, runs in miss.loaded.items())
        expected = "should load" if miss.should_trigger else "should not"
        return [f"{short(skill)} {expected}", f"{miss.wrong_runs}/{miss.runs}", loaded, " ".join(miss.query.split())]

    blocks: list[Block] = []
    for setting in result.settings:
        among = f", among {', '.join(result.rivals)}" if result.rivals else ""
        blocks.append(f"Measured in {setting.client} with {setting.model}{among}.")
        rows = [
            [short(one.skill), str(one.positives), str(one.negatives), figure(one.precision), figure(one.recall)]
            for one in setting.skills
        ]
        blocks.append(Table(["Skill", "Should load", "Should not", "Precision", "Recall"], rows))
        if wrong := [row(one.skill, miss) for one in setting.skills for miss in one.misses]:
            blocks.append(Table(["Expected", "Wrong", "Loaded", "Query"], wrong))
    blocks.append(f"The 95% intervals speak for queries like these. The runs cost {text.dollars(result.cost_usd)}.")
    return Sheet(f"Triggers of {result.plugin}", blocks, result.problems, result.warnings, {"Transcripts": RUNS_FOLDER})
