"""The result document. It keeps the field names of Claude Code's, so that scripts written for that read ours."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from .design import Variant
from .figures import Aggregates, CaseAggregates, Comparison
from .record import Omitted, Record

RESULT_FILE = "aggregate-result.json"

PartialReason = Literal["cost_ceiling", "interrupted", "auth_failed", "provider_failed"]


class GraderResult(Record):
    name: str
    passed: bool
    score: float
    weight: float
    explanation: str
    with_only: bool
    scored: bool
    judge_votes: Omitted[list[bool]] = None
    judge_replies: Omitted[list[str]] = None
    evidence: Omitted[str] = None


class Abort(Record):
    server: str
    tool: str
    reason: str


class RunResult(Record):
    number: int
    score: float | None = None
    """Null when a fault of the provider, the judge or a grader left the run without a score."""
    passed: bool = False
    """Whether every scored grader passed."""
    error: str | None = None
    """Why the run has no score; or the limit that it reached, in which case it is still graded."""
    served_by: Omitted[str] = None
    """The model's name as its provider gave it, which may be more exact than the one asked for."""
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0
    judge_cost_usd: float = 0
    duration_seconds: float = 0
    started_at: str
    trace_path: str
    """Relative to this document."""
    skipped_paid_graders: bool = False
    skill_used: bool = False
    plugin_used: bool = False
    """Whether the agent read a skill of the plugin or called one of its tools."""
    skills_loaded: Omitted[list[str]] = None
    """Of all plugins, in the order in which the agent loaded them."""
    cut_off: Omitted[bool] = None
    """The model's token limit ended its answer, which was graded as it stood."""
    refused_calls: Omitted[list[str]] = None
    """The tools that it was refused, as they could have changed something outside the run."""
    aborted: Omitted[Abort] = None
    seed: Omitted[int] = None
    outcome: Omitted[dict[str, Any]] = None
    graders: list[GraderResult] = Field(default_factory=list)
    warnings: Omitted[list[str]] = None


class GraderDefinition(Record):
    name: str
    type: str
    weight: float
    config: dict[str, Any]
    grader_markdown: Omitted[str] = None


class CaseSummary(Record):
    name: str
    dir: str
    source: str
    prompt_markdown: str
    model: str
    runs_per_case: int
    timeout_seconds: float
    max_turns: int
    graders: list[GraderDefinition]
    aggregates: CaseAggregates


class Arms(Record):
    """The runs of each arm, under its name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, list[RunResult]]

    with_: list[RunResult] = Field(alias="with")
    without: Omitted[list[RunResult]] = None


class CaseResult(CaseSummary):
    arms: Arms


class ArmInfo(Record):
    name: str
    client: str
    client_version: Omitted[str] = None
    model: str
    variant: Variant
    skill: Omitted[str] = None
    """The one skill that a `without` arm lacks."""
    against: Omitted[str] = None
    """The git ref or the path of the version that an `against` arm has."""
    digest: Omitted[str] = None
    """Of that version."""


class PluginInfo(Record):
    name: str
    version: str | None
    path: str
    digest: str


class SuiteInfo(Record):
    root: str
    dir: str = "evals"
    """The suite's folder, from `root`."""
    filtered: Omitted[bool] = None
    """Whether some of the suite's cases were left out. Older results do not say."""
    triggers: Omitted[bool] = None
    """Whether its cases were queries that test which skill loads."""
    digest: str
    ablation: Literal["none", "with-without"]
    ablated_skill: Omitted[str] = None
    threshold: float
    min_delta: Omitted[float] = None
    max_token_growth: Omitted[float] = None
    """In percent."""
    concurrency: int
    model: str
    judge_model: Omitted[str] = None
    allowed_effects: Omitted[list[str]] = None
    plugins: list[PluginInfo]


class Summary(Record):
    schema_version: Literal[1] = 1
    splox_version: str
    claude_version: None = None
    """Always null: the field is there for scripts that read it."""
    started_at: str
    duration_seconds: float
    cost_usd: float
    """At list prices, judges included. A model without a known price counts as 0, and `warnings` says so."""
    replayed: bool
    partial: bool
    partial_reason: Omitted[PartialReason] = None
    passed: bool
    """Whether the command exits with 0."""
    problems: list[str]
    """Why it does not."""
    warnings: list[str]
    suite: SuiteInfo
    aggregates: Aggregates
    arms: list[ArmInfo] = Field(default_factory=list)
    comparisons: list[Comparison] = Field(default_factory=list)

    def arm(self, name: str) -> ArmInfo:
        return next(arm for arm in self.arms if arm.name == name)


class AggregateResult(Summary):
    """What `splox plugin eval` measured. Readers should ignore fields that they do not know."""

    cases: list[CaseResult]
