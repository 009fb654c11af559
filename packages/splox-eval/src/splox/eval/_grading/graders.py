"""The six graders of Claude Code's format. Each is the form of its keys, and knows how to grade a run."""

import asyncio
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_serializer, model_validator

from .._results.transcript import Run, ToolCall, compact, read_transcript
from .forms import CaseFile, FieldError, Form
from .inputs import Evidence, abridged, glob_matcher, in_workspace
from .judge import Ask, Judgement, rule
from .regex import MATCH_SECONDS, Pattern


@dataclass(frozen=True)
class Grade:
    score: float
    explanation: str
    judgement: Judgement = field(default_factory=Judgement)
    evidence: str | None = None


@dataclass(frozen=True)
class Ablated:
    """The tools, agents and mocks that the "without" arm lacks."""

    tool: Callable[[str], bool]
    agents: Callable[[], Iterable[str]]
    all_mocks: bool


class Grader(Form):
    name: str = Field(min_length=1)
    type: str
    weight: float = Field(default=1, gt=0, allow_inf_nan=False)
    arm: Literal["with-only", "both"] | None = None

    body_key: ClassVar[str | None] = None
    """The key that the body of a Markdown file stands for."""
    judged: ClassVar[bool] = False

    async def grade(self, run: Run, ask: Ask) -> Grade:
        raise NotImplementedError

    def tools(self) -> Iterable[str]:
        """The tools that it names."""
        return ()

    def is_indicator(self, ablated: Ablated) -> bool:
        """Whether it only shows that the plugin was used. Scoring that would make any plugin look helpful."""
        return self.arm == "with-only" or (self.arm is None and self._needs_the_plugin(ablated))

    def _needs_the_plugin(self, ablated: Ablated) -> bool:
        return False

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude=set(Grader.model_fields), exclude_none=True)


def _compiled(key: str, pattern: str, flags: str = "") -> Pattern:
    try:
        return Pattern(pattern, flags)
    except ValueError as error:
        raise FieldError(key, str(error)) from None


class Regex(Grader):
    pattern: str = Field(min_length=1)
    flags: str = ""
    match: str = "contains"
    target: Evidence = Field(default_factory=Evidence)
    body_key = "pattern"
    _regex: Pattern

    @model_validator(mode="after")
    def _compile(self) -> Self:
        if not re.fullmatch(r"contains|not_contains|count: ?[0-9]{1,9}", self.match):
            raise FieldError("match", f"should be contains, not_contains or count:N, not {self.match!r}")
        _compiled("flags", "", self.flags)
        self._regex = _compiled("pattern", self.pattern, self.flags)
        return self

    async def grade(self, run: Run, ask: Ask) -> Grade:
        text = await asyncio.to_thread(self.target.text, run) if self.target.path else self.target.text(run)
        if self.match.startswith("count:"):
            count, wanted = await self._regex.count_in(text), int(self.match.removeprefix("count:"))
            return Grade(count == wanted, f"{self._regex} matches {count} times in {self.target} (expected {wanted})")
        found = await self._regex.found_in(text)
        return Grade(
            found == (self.match == "contains"), f"{self._regex} {'is' if found else 'is not'} in {self.target}"
        )

    def _needs_the_plugin(self, ablated: Ablated) -> bool:
        return self.target.source == "mock_calls" and ablated.all_mocks


class CallPattern(Form):
    tool: str = Field(min_length=1)
    input_match: str | None = None
    _regex: Pattern | None = None

    @model_validator(mode="after")
    def _compile(self) -> Self:
        if not re.fullmatch(r"[\w.:-]+", self.tool):
            raise FieldError("tool", f"{self.tool!r} is not a tool's name. Use input_match to pick some of its calls")
        if self.input_match is not None:
            self._regex = _compiled("input_match", self.input_match)
        return self

    async def positions_in(self, run: Run) -> list[int]:
        return [index for index, call in enumerate(run.tool_calls) if await self._matches(call)]

    async def _matches(self, call: ToolCall) -> bool:
        for spelled in call._spellings.get(self.tool, ()):
            if self._regex is None or await self._regex.found_in(compact(spelled)):
                return True
        return False

    def is_lacking(self, ablated: Ablated) -> bool:
        """Whether it asks for a tool of the plugin, or for a delegate that may be the plugin's."""
        return any(map(self._picks, ablated.agents())) if self.tool in ("Agent", "Task") else ablated.tool(self.tool)

    def _picks(self, agent: str) -> bool:
        if self._regex is None or agent.partition(":")[2] in (self.input_match or ""):
            return True
        return bool(self._regex.count(compact({"subagent_type": agent}), MATCH_SECONDS, every=False))

    def __str__(self) -> str:
        return self.tool if self._regex is None else f"{self.tool} with {self._regex}"


class ToolUsed(Grader, CallPattern):
    min: int = Field(default=1, ge=0)
    max: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise FieldError("max", f"no run can pass, as min is {self.min}. For 'never', write min: 0 and max: 0")
        return self

    async def grade(self, run: Run, ask: Ask) -> Grade:
        count = len(await self.positions_in(run))
        wanted = f"at least {self.min}" if self.max is None else f"{self.min} to {self.max}"
        passed = self.min <= count and (self.max is None or count <= self.max)
        return Grade(passed, f"calls of {self}: {count} (expected {wanted})")

    def tools(self) -> Iterable[str]:
        return [self.tool]

    def _needs_the_plugin(self, ablated: Ablated) -> bool:
        return self.tool in ("Skill", "skill") or (self.min > 0 and self.is_lacking(ablated))


class Step(CallPattern):
    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"tool": value} if isinstance(value, str) else value

    @model_serializer
    def _as_written(self) -> str | dict[str, str]:
        return self.tool if self.input_match is None else {"tool": self.tool, "input_match": self.input_match}


class ToolOrder(Grader):
    before: Step
    after: Step

    async def grade(self, run: Run, ask: Ask) -> Grade:
        firsts = []
        for step in (self.before, self.after):
            if not (positions := await step.positions_in(run)):
                return Grade(False, f"{step} was never called")
            firsts.append(positions[0])
        in_order = firsts[0] < firsts[1]
        return Grade(in_order, f"{self.before} {'came' if in_order else 'did not come'} before {self.after}")

    def tools(self) -> Iterable[str]:
        return [self.before.tool, self.after.tool]

    def _needs_the_plugin(self, ablated: Ablated) -> bool:
        return any(step.tool in ("Skill", "skill") or step.is_lacking(ablated) for step in (self.before, self.after))


class FileExists(Grader):
    path: str = Field(min_length=1)
    exists: bool = True

    @field_validator("path")
    @classmethod
    def _is_glob(cls, path: str) -> str:
        glob_matcher(in_workspace(path))
        return path

    async def grade(self, run: Run, ask: Ask) -> Grade:
        created = next(filter(glob_matcher(self.path), run.files), None)
        explanation = f"the agent created {created}" if created else f"the agent created no file like {self.path}"
        return Grade((created is not None) == self.exists, explanation)


class Llm(Grader):
    criteria: str = Field(pattern=r"\S")
    focus: Evidence = Field(default_factory=Evidence)
    body_key = "criteria"
    judged = True

    async def grade(self, run: Run, ask: Ask) -> Grade:
        shown = await asyncio.to_thread(self.focus.for_judge, run)
        material = {"task": run.prompt, self.focus.source: shown.text}
        judgement = await rule(ask, self.criteria, material, shown.image, is_partial=shown.is_partial)
        return Grade(judgement.passed, judgement.why, judgement, shown.text)

    def _needs_the_plugin(self, ablated: Ablated) -> bool:
        return self.focus.source == "mock_calls" and ablated.all_mocks


class Baseline(Grader):
    baseline_file: CaseFile
    criteria: str = Field(pattern=r"\S")
    body_key = "criteria"
    judged = True
    _reference: str

    @model_validator(mode="after")
    def _read_reference(self, info: ValidationInfo) -> Self:
        assert info.context is not None
        self._reference = abridged(list(map(compact, read_transcript(info.context["case"] / self.baseline_file))))
        return self

    async def grade(self, run: Run, ask: Ask) -> Grade:
        rubric = f'Pass if the agent\'s "trace" is no worse than the "reference" by these criteria:\n\n{self.criteria}'
        evidence = Evidence(source="trace").for_judge(run).text
        judgement = await rule(ask, rubric, {"task": run.prompt, "reference": self._reference, "trace": evidence})
        return Grade(judgement.passed, judgement.why, judgement, evidence)


BUILT_IN: dict[str, type[Grader]] = {
    "regex": Regex,
    "tool_used": ToolUsed,
    "tool_order": ToolOrder,
    "file_exists": FileExists,
    "llm": Llm,
    "baseline": Baseline,
}
