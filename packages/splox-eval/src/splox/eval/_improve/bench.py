"""Measure and rewrite a real skill. Each candidate goes into a copy of the plugin, which is then evaluated."""

import glob
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_plugins.documents import did_you_mean, write_atomic
from splox.cli import print_text, warn
from splox.machine import InputError, current

from .._grading.judge import object_schema, shortened
from .._reports.sheet import unfinished
from .._reports.text import STOPS
from .._results.aggregate import Report
from .._results.schema import RunResult
from .._results.statistics import Cell
from .._results.transcript import blocks_of
from .._suite.case import Case
from .._suite.evaluation import Evaluation, scratch_folder
from .._suite.hidden import copy_without
from .._suite.queries import checks_of
from .._suite.skill_folders import skill_file
from .search import Stopped, Trial
from .skill_text import MAX_DESCRIPTION, Part, SkillText
from .writer import Unwritten, Writer

SHOWN_FAILURES = 30
SHOWN_CHARACTERS = 2000

_GENERALISE = """ "failures" are the runs that went wrong with "current", and "tried" has other texts with their \
scores. Find what the failures have in common and mend that. Your text will be tested on other requests, so do not \
list these or copy their details."""
_INSTRUCTIONS: dict[Part, str] = {
    "description": f"""\
You rewrite the description of a skill for AI agents. An agent sees only each skill's name and description, and from \
those decides which to load. Say what the skill does and when to use it, in the words of people who need it, and which \
nearby requests it is not for. Claim nothing that its "instructions" do not cover. Use plain text of at most \
{MAX_DESCRIPTION} characters, and far fewer if you can.{_GENERALISE}""",
    "body": f"""\
You rewrite the instructions of a skill for AI agents, which is the Markdown below its frontmatter. Give all of it. \
Keep every fact, file name and command that is still needed, invent none, and add as little as will do: each line \
costs tokens whenever the skill loads.{_GENERALISE}""",
}


def chosen_skill(evaluation: Evaluation, asked: str | None) -> tuple[str, SkillText]:
    """The skill that was asked for, else that of the command's path, else the only one with cases."""
    target = evaluation.target
    assert target.skills is not None
    folders, cases = target.skills.folders, [setup.case for setup in evaluation.setups.values()]
    tested = {case.skill for case in cases} | {one.skill.partition(":")[2] for case in cases for one in checks_of(case)}
    likely = [name for name, folder in folders.items() if folder == target.only]
    likely = likely or [name for name in folders if name in tested] or [*folders]
    if (name := asked or (likely[0] if len(likely) == 1 else "")) not in folders:
        hint = did_you_mean(name, folders) or f"The skills of {target.root} are: {', '.join(folders) or 'none'}."
        raise InputError(f"Name the skill to improve with --skill. {hint}")
    path = skill_file(folders[name])
    assert path is not None
    if path.resolve() != target.root.resolve() / path.relative_to(target.root):
        raise InputError(f"{path} is reached through a link. Give the folder that holds the file itself.")
    return name, SkillText.read(path)


def cases_of(evaluation: Evaluation, skill: str, part: Part) -> dict[str, tuple[bool, str]]:
    """The cases that bear on a part of a skill, each with whether the skill should load, and its prompt."""
    assert evaluation.target.subject is not None
    cases, full_name = {}, f"{evaluation.target.subject.name}:{skill}"
    for key, setup in evaluation.setups.items():
        labels = {check.skill: check.loaded for check in checks_of(setup.case)}
        is_general = setup.case.skill in (None, skill) and not any(labels.values())
        if full_name in labels or (part == "body" and (is_general or setup.case.skill == skill)):
            cases[key] = labels.get(full_name, True), setup.case.prompt
    if part == "description" and len({label for label, _ in cases.values()}) < 2:
        raise InputError(
            f"{skill} needs queries that should load it and queries that should not, or a description that claims "
            "everything or nothing would win. `splox plugin eval init --draft` proposes both."
        )
    if len({prompt for _, prompt in cases.values()}) < 2:
        raise InputError(f"{skill} needs at least two different cases: one to search on, and one to hold out.")
    return cases


@dataclass
class SkillBench:
    evaluation: Evaluation
    """That of the author's folder. It is never run, but its permissions have been accepted."""
    skill: SkillText
    part: Part
    writer: Writer
    output: Path
    run: Callable[[Evaluation, Path], Report]
    reports: dict[str, Report] = field(default_factory=dict)

    def __post_init__(self) -> None:
        target, scratch = self.evaluation.target, self.evaluation.scratch
        left_out = {target.results, self.output, scratch, current().home}
        self._copy = copy_without(target.root, left_out, scratch / "candidate" / target.root.name)

    @property
    def spent(self) -> float:
        return sum(report.summary.cost_usd for report in self.reports.values()) + self.writer.meter.cost

    def warnings(self) -> list[str]:
        """Those of all evaluations, as if they had read the author's folder."""
        found = [
            *self.evaluation.warnings,
            *(one for report in self.reports.values() for one in report.summary.warnings),
        ]
        if self.writer.meter.unpriced:
            found.append(f"The price of {self.writer.meter.name} is not known, so its cost counts as 0.")
        return [*dict.fromkeys(one.replace(str(self._copy), str(self.evaluation.target.root)) for one in found)]

    def measure(self, text: str, cases: Sequence[str], label: str) -> Trial:
        options, root = self.evaluation.options, self.evaluation.target.root
        left = None if options.max_cost is None else options.max_cost - self.spent
        if left is not None and (left <= 0 or self.writer.meter.unpriced):
            raise Stopped(f"{STOPS['cost_ceiling']}.")
        write_atomic(self._copy / self.skill.path.relative_to(root), self.file_with(text))
        place = self._copy / (self.evaluation.target.only or root).relative_to(root)
        changes = {"path": place, "cases": tuple(map(glob.escape, cases)), "max_cost": left, "yes": True}
        print_text(f"{label}:", err=True)
        with scratch_folder() as scratch:
            candidate = Evaluation(options.model_copy(update=changes), scratch, self.output)
            self.reports[label] = report = self.run(candidate, self.output / label)
        runs = {key: [run for run in report.store.runs(key, "with") if run.score is not None] for key in cases}
        if (problem := unfinished(report)) and (report.summary.partial or not all(runs.values())):
            raise Stopped(problem)
        if problem:
            warn(problem)
        cells, made = {key: Cell() for key in cases}, [run for some in runs.values() for run in some]
        for key, some in runs.items():
            for run in some:
                cells[key].add(run.score or 0)
        failing = sorted((key for key in cases if cells[key].mean < 1), key=lambda key: cells[key].mean)
        failures = [
            self._failure(self.evaluation.setups[key].case, runs[key], report) for key in failing[:SHOWN_FAILURES]
        ]
        return Trial(text, cells, failures, sum(run.input_tokens + run.output_tokens for run in made) / len(made))

    def file_with(self, text: str) -> str:
        return self.skill.text if text == self.skill.part(self.part) else self.skill.replaced(self.part, text)

    def _failure(self, case: Case, runs: Sequence[RunResult], report: Report) -> dict[str, Any]:
        worst = min(runs, key=lambda run: run.score or 0)
        criteria = {grader.name: getattr(grader, "criteria", "") for grader in case.graders}
        failure: dict[str, Any] = {
            "request": shortened(case.prompt, SHOWN_CHARACTERS),
            "failed_runs": f"{sum(not run.passed for run in runs)} of {len(runs)}",
            "faults": [f"{criteria[one.name]} {one.explanation}".strip() for one in worst.graders if not one.passed],
        }
        if self.part == "body":
            steps = "\n".join(_steps(report.store.folder / worst.trace_path))
            failure |= {"skill_was_read": worst.skill_used, "steps": shortened(steps, 2 * SHOWN_CHARACTERS)}
        return failure

    def rewrite(self, best: Trial, tried: Sequence[Trial]) -> str | None:
        def read(reply: dict[str, Any]) -> str:
            if not isinstance(text := reply.get(self.part), str):
                raise ValueError(f"it has no text under {self.part!r}")
            return SkillText(self.skill.path, self.skill.replaced(self.part, text)).part(self.part)

        other: Part = "body" if self.part == "description" else "description"
        material = {
            "name": self.skill.page.fields.get("name", self.skill.path.parent.name),
            "instructions" if other == "body" else other: shortened(self.skill.part(other), 4 * SHOWN_CHARACTERS),
            "current": best.text,
            "failures": best.failures,
            "tried": [{"text": shortened(t.text, SHOWN_CHARACTERS), "score": t.score} for t in tried if t is not best],
        }
        try:
            schema = object_schema(**{self.part: {"type": "string"}})
            return self.writer.write(_INSTRUCTIONS[self.part], material, schema, read)
        except Unwritten as error:
            if best is tried[0]:
                raise Stopped(str(error)) from error
            warn(f"The search ends early: {error}")
            return None


def _steps(transcript: Path) -> Iterator[str]:
    """What the agent said and called. The results are left out, as one of them is the skill itself."""
    for entry in map(json.loads, transcript.read_bytes().splitlines()):
        for block in blocks_of(entry) if entry["type"] == "assistant" else ():
            yield block.get("text") or f"call of {block.get('name')}: {json.dumps(block.get('input'))}"
