"""An evaluation's options and identity. They are stored beside the results for `--resume`, and sent to workers."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from typing import Any, Literal, NamedTuple

from pydantic import Field, model_validator

from .record import Record

PLAN_FILE = "evaluation.json"
RUNS_FILE = "runs.jsonl"
INDEX_FILE = "recording.json"
RECORDED_RUNS = "runs"
"""The folder of a recording that holds a file for each run."""


class Options(Record):
    path: Path | None = None
    package: str | None = None
    eval_dir: str | None = None
    ablate: tuple[str, ...] = ()
    """Skills, or `all`."""
    against: tuple[str, ...] = ()
    """Other versions: git refs, and absolute paths."""
    ablation: Literal["none", "with-without"] | None = None
    cases: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    triggers: bool = False
    queries: Path | None = None
    among: tuple[str, ...] = ()
    clients: tuple[str, ...] = ()
    """Each is `NAME` or `NAME=MODEL`."""
    models: tuple[str, ...] = ()
    judge_model: str | None = None
    add: tuple[str, ...] = ()
    """The requirements of --with."""
    mocks: Literal["record", "off"] = "record"
    scaffold: bool | None = None
    """With None, scaffolds run confined even if the suite is trusted."""
    trust_plugin: bool = False
    allow_effects: tuple[str, ...] = ()
    yes: bool = Field(default=False, exclude=True)
    unattended: bool = Field(default=False, exclude=True)
    """Set by a worker, which asks no question even at a terminal."""
    record: Path | None = None
    replay: Path | None = None
    runs: int | None = None
    threshold: float = 1.0
    min_delta: float | None = None
    max_token_growth: float | None = None
    """In percent."""
    concurrency: int = 4
    max_cost: float | None = None

    def rights_beyond(self, typed: Options) -> list[str]:
        """The flags by which these options allow more than `typed`. Only the person's own typing grants them."""
        flags = ["--trust-plugin"] if self.trust_plugin and not typed.trust_plugin else []
        flags += [
            f"--against {quote(one)}" for one in self.against if Path(one).is_absolute() and one not in typed.against
        ]
        return flags + [f"--allow-effects {quote(one)}" for one in self.allow_effects if one not in typed.allow_effects]


ADJUSTABLE = {
    "path",
    "runs",
    "threshold",
    "min_delta",
    "max_token_growth",
    "concurrency",
    "max_cost",
    "trust_plugin",
    "yes",
}
"""The options that may change when an evaluation is resumed, since no finished run depends on them."""


class Identity(Record):
    """Runs can be pooled only if they share this."""

    plugin: str
    suite: str
    agent: str
    model: str
    """That of the first setting."""
    judge_model: str | None
    other_models: dict[str, str] = Field(default_factory=dict)
    """By setting."""
    other_versions: dict[str, str] = Field(default_factory=dict)
    """The digest of each version of `--against`."""
    clients: dict[str, str] = Field(default_factory=dict)
    """The version of each client, but for our own."""

    def model_in(self, setting: str) -> str:
        return self.other_models.get(setting, self.model)

    def differences(self, other: Identity) -> str:
        return " and ".join(f"the {key.replace('_', ' ')}" for key, value in self if value != getattr(other, key))


class Plan(Record):
    version: Literal[2] = 2
    id: str = Field(pattern=r"^[0-9a-f]+$")
    started_at: str
    options: Options
    identity: Identity

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        match stored:
            case {"version": 1, "options": {**options}}:  # it had at most one model and one ablated skill
                lists = {"models": options.pop("model", None), "ablate": options.get("ablate")}
                options |= {key: [value] if value else [] for key, value in lists.items()}
                return {**stored, "version": 2, "options": options}
        return stored


class Job(NamedTuple):
    """One run: its case's key, its arm's name, and its number from 1."""

    case: str
    arm: str
    number: int

    @property
    def stem(self) -> str:
        return f"{self.case}/{self.arm}-{self.number}"


def recorded_runs(recording: Path, case: str) -> int:
    """The highest number among the runs of a case in a recording, or 0."""
    numbers = (path.stem.removeprefix("with-") for path in (recording / RECORDED_RUNS / case).glob("with-*.json"))
    return max((int(number) for number in numbers if number.isdecimal()), default=0)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
