"""Recorded model traffic: a folder with `recording.json` and a file per run.

A request is kept as lines of text (instructions, tools, messages) with paths and secrets masked, so that it reads well
in a diff and matches on another machine. Headers never get this far.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic_ai import BinaryContent, ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse
from pydantic_ai.messages import (
    RetryFeedbackPart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters

from agent_plugins.documents import DocumentError, parse_json, write_atomic
from splox import guard
from splox.agents.js_regex import encodable
from splox.guard import scripts
from splox.machine import InputError

from .._grading.judge import NotGraded
from .._results.plan import INDEX_FILE, RECORDED_RUNS, Job
from .._results.record import Record, read_stored
from .._results.transcript import compact

_SKILL_COPY = re.compile(r"%SPLOX_RUN%/state/skills/([\w.-]*\w)")
_CODE_NOTE = re.compile(f"\n\n{re.escape(scripts.code_note(Path()).partition(':')[0])}.*")
_DENIAL = re.compile(r"\n[\w.-]+ was kept from (reading|writing|connecting to) .*")
_RECORD_AGAIN = "Record it again with --record."
_OWN_TOOL = re.compile(r"tool (compute_exec|edit_file|read_file|search_files|skill|write_file): ")


class Mismatch(NotGraded):
    """The run asks what the recording cannot answer."""


class Recording(Record):
    version: Literal[1] = 1
    model: str
    judge_model: str | None
    other_models: dict[str, str] = Field(default_factory=dict)
    """By setting."""
    clients: dict[str, str] = Field(default_factory=dict)
    """By setting, but for our own."""
    profiles: dict[str, dict[str, Any]]
    """By model, the traits that shape a request before it is sent."""

    @classmethod
    def read(cls, folder: Path) -> Recording:
        if not (folder / INDEX_FILE).is_file():
            raise InputError(f"{folder} holds no recording. Make one with --record.")
        return read_stored(cls, folder / INDEX_FILE, "a recording")

    @property
    def models(self) -> dict[str, str]:
        """By setting."""
        return {"": self.model, **self.other_models}

    def write(self, folder: Path) -> None:
        """Add to what `folder` says of its runs. Some may outlast this evaluation, and must not pass for another's."""
        has_runs = (folder / INDEX_FILE).exists() and any((folder / RECORDED_RUNS).rglob("*.json"))
        old = self.read(folder) if has_runs else self
        pairs = [(old._made_by(one), self._made_by(one)) for one in old.models if one in self.models]
        for then, now in (*pairs, (old.judge_model, self.judge_model)):
            if then and now and then != now:
                raise InputError(f"{folder} was recorded with {then}, not {now}. Delete it, or give another folder.")
        joined = {key: getattr(old, key) | getattr(self, key) for key in ("other_models", "clients", "profiles")}
        whole = self.model_copy(update={**joined, "judge_model": self.judge_model or old.judge_model})
        write_atomic(folder / INDEX_FILE, whole.model_dump_json(indent=2) + "\n")

    def _made_by(self, setting: str) -> str:
        return " in ".join(filter(None, [self.models[setting], self.clients.get(setting)]))


def recording_path(folder: Path, job: Job) -> Path:
    return folder / RECORDED_RUNS / f"{job.stem}.json"


def drop_older_runs(folder: Path, recorded: Iterable[Job]) -> None:
    """Delete older runs of the cases that were just recorded, which a replay would mix in with the new ones."""
    kept = {recording_path(folder, job) for job in recorded}
    for case in {path.parent for path in kept}:
        for path in {*case.glob("with*-[0-9]*.json"), *case.glob("against.*-[0-9]*.json")} - kept:
            path.unlink()


def profile_of(model: Model) -> dict[str, Any]:
    return {key: value for key, value in model.profile.items() if isinstance(value, bool | int | str)}


class Absent(Model):
    """Takes the place of a recorded model in a replay, and needs no key or client."""

    def __init__(self, name: str, profile: Any) -> None:
        super().__init__(profile=profile)
        self._name = name

    @property
    def model_name(self) -> str:
        return self._name

    @property
    def system(self) -> str:
        return "replay"

    async def request(self, *request: object) -> ModelResponse:
        raise Mismatch(f"a request went to the model {self._name} past the recording")


class _Exchange(Record):
    shared: int = Field(ge=0)
    """How many lines the request starts with that the one before it also started with."""
    request: list[str]
    response: dict[str, Any]


class _RunFile(Record):
    version: Literal[1] = 1
    timed_out_after: int | None = None
    """If the agent's time ran out, the number of exchanges that it had had."""
    bounded: bool = False
    """Whether requests had the default bounds, and servers' tools and results were mended. A replay does the same."""
    scaffolded: bool = False
    exchanges: list[_Exchange]


@dataclass
class RunRecording:
    """The traffic of one run, the judge's included."""

    path: Path
    places: Mapping[str, Path]
    """The folders that differ between runs and machines, by their placeholders. Inner ones come first."""
    subject: str | None
    """The name of the plugin under evaluation."""
    replaying: bool
    bounded: bool = True
    scaffolded: bool = False
    _timed_out_after: int | None = None
    _answered: int = 0
    _exchanges: list[tuple[list[str], dict[str, Any]]] = field(default_factory=list)

    def load(self) -> None:
        if not self.path.is_file():
            raise Mismatch(
                f"{self.path} is missing: this run was not recorded. Lower --runs, or record it with --record."
            )
        try:
            stored = read_stored(_RunFile, self.path, "a recorded run")
        except DocumentError as error:
            raise Mismatch(str(error)) from None
        self._timed_out_after, self.bounded, self.scaffolded = stored.timed_out_after, stored.bounded, stored.scaffolded
        lines: list[str] = []
        for exchange in stored.exchanges:
            lines = [*lines[: exchange.shared], *map(self._comparable, exchange.request)]
            self._exchanges.append((lines, exchange.response))

    def save(self) -> None:
        exchanges = []
        before: list[str] = []
        for lines, response in self._exchanges:
            shared = _shared(before, lines)
            exchanges.append(_Exchange(shared=shared, request=lines[shared:], response=response))
            before = lines
        stored = _RunFile(
            timed_out_after=self._timed_out_after, bounded=self.bounded, scaffolded=self.scaffolded, exchanges=exchanges
        )
        write_atomic(self.path, stored.model_dump_json(indent=1) + "\n")

    def time_ran_out(self) -> None:
        self._timed_out_after = None if self.replaying else len(self._exchanges)

    def keep(self, messages: list[ModelMessage], parameters: ModelRequestParameters, response: ModelResponse) -> None:
        (dumped,) = ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)
        kept = {key: dumped[key] for key in ("kind", "parts", "usage", "model_name", "finish_reason") if key in dumped}
        if response.state == "incomplete":  # or a replay would take it for a whole answer, and not ask again
            kept["state"] = response.state
        self.keep_lines(_describe(messages, parameters), kept)

    def keep_lines(self, request: Iterable[str], response: dict[str, Any]) -> None:
        text = guard.mask_known(self._portable(compact(response)))
        self._exchanges.append((self._lines(request), parse_json(text, self.path).data))

    def answer(self, messages: list[ModelMessage], parameters: ModelRequestParameters) -> ModelResponse:
        try:
            (restored,) = ModelMessagesTypeAdapter.validate_json(
                compact([self.answer_lines(_describe(messages, parameters))])
            )
        except ValidationError:
            raise self.damaged() from None
        if not isinstance(restored, ModelResponse):
            raise self.damaged()
        return restored

    def answer_lines(self, request: Iterable[str]) -> dict[str, Any]:
        """Delegates ask side by side, in no fixed order, so any exchange that is still unused may answer."""
        lines = self._lines(request)
        for index, (recorded, response) in enumerate(self._exchanges):
            if recorded == lines:
                del self._exchanges[index]
                self._answered += 1
                return self._restored(response)
        if self._answered == self._timed_out_after:
            self._timed_out_after = None
            raise TimeoutError
        raise Mismatch(f"a request no longer matches {self.path}: {self._difference(lines)}. {_RECORD_AGAIN}")

    def damaged(self) -> Mismatch:
        return Mismatch(f"{self.path} is damaged: a response cannot be read. {_RECORD_AGAIN}")

    def _restored(self, response: dict[str, Any]) -> dict[str, Any]:
        text = compact(response)
        for name, folder in self.places.items():
            text = text.replace(f"%{name}%", str(folder))
        return dict(json.loads(text))

    def _difference(self, lines: list[str]) -> str:
        if not self._exchanges:
            return "the recorded run made no more requests"
        recorded = max((known for known, _ in self._exchanges), key=lambda known: _shared(known, lines))
        row = _shared(recorded, lines)
        then, now = ([*side, "(nothing)"][row] for side in (recorded, lines))
        start = max(0, _shared(then, now) - 40)
        where = f"in {then.partition(':')[0]}, " if start else ""
        return f"{where}it had {then[start : start + 160]!r}, and now has {now[start : start + 160]!r}"

    def _lines(self, request: Iterable[str]) -> list[str]:
        return [guard.mask_text(self._comparable(self._portable(line)), sys.maxsize) for line in request]

    def _portable(self, text: str) -> str:
        for name, folder in self.places.items():
            text = text.replace(str(folder), f"%{name}%")
        return encodable(text)

    def _comparable(self, line: str) -> str:
        """Leave out what depends on the release of Splox, so that a recording outlasts an upgrade.

        That is the wording of our own tools and notes, and whether a skill's folder is named by its copy.
        """
        if own := _OWN_TOOL.match(line):
            return own[0]
        line = _DENIAL.sub("", _CODE_NOTE.sub("", line.removesuffix("(no output)")))
        return _SKILL_COPY.sub(
            lambda of: "%SPLOX_PLUGIN%" if of[1] == self.subject else f"%SPLOX_TREE%/plugins/{of[1]}", line
        )


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of what both start with."""
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _describe(messages: list[ModelMessage], parameters: ModelRequestParameters) -> Iterator[str]:
    last = next(message for message in reversed(messages) if isinstance(message, ModelRequest))
    yield f"instructions: {last.instructions or ''}"
    for tool in (*parameters.function_tools, *parameters.output_tools):
        yield f"tool {tool.name}: {tool.description or ''} {compact(tool.parameters_json_schema)}"
    for part in (part for message in messages for part in message.parts):
        match part:
            case UserPromptPart():
                yield f"user: {_content([part.content] if isinstance(part.content, str) else part.content)}"
            case TextPart():
                yield f"agent: {part.content}"
            case ToolCallPart():
                yield f"call of {part.tool_name}: {part.args_as_json_str()}"
            case ToolReturnPart():
                yield f"result of {part.tool_name}: {_content(part.content_items(mode='str'))}"
            case SystemPromptPart() | RetryFeedbackPart():
                yield f"{part.part_kind}: {part.content}"


def _content(items: Any) -> str:
    return "\n".join(sha256(item.data).hexdigest() if isinstance(item, BinaryContent) else str(item) for item in items)
