"""A skill's own suite, `evals/evals.json`, as skill-creator, agentskills.io and NVIDIA's SkillEvaluator write it."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from agent_plugins.documents import Document, did_you_mean, read_json

from .._grading.forms import Findings, Form, Location, fill, inside
from .._grading.graders import Grader
from .._grading.skill_graders import FileRead, ScriptRun, Statement
from .._results.transcript import compact
from .case import EVALS_FILE, Case, Settings
from .hidden import is_private
from .mock_files import Mocks
from .skill_folders import Skills
from .skill_mentions import Mentions

MAX_FILES = 10_000
MAX_TURNS, TIMEOUT_SECONDS = 30, 600
"""The format has no limits of its own, and its tasks are longer than those of a case's folder."""

_ABOUT = frozenset({"$schema", "skill_name", "skill", "version", "description"})
_WORDING = ("description", "text", "assertion", "expectation", "statement", "criterion", "check")


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value] if value != "" else []


_Texts = Annotated[list[str], BeforeValidator(_as_list)]
_Statements = Annotated[list[Any], BeforeValidator(_as_list)]


class _Entry(Form):
    model_config = ConfigDict(extra="allow")

    id: Any = ""
    eval_name: str = ""
    name: str = ""
    description: Any = ""
    written_by: Any = None
    tags: _Texts = Field(default_factory=list)
    prompt: str = ""
    question: str = ""
    query: str = ""
    files: _Texts = Field(default_factory=list)
    expected_output: Any = ""
    ground_truth: Any = ""
    expectations: _Statements = Field(default_factory=list)
    assertions: _Statements = Field(default_factory=list)
    expected_behavior: _Statements = Field(default_factory=list)
    must_not: _Statements = Field(default_factory=list)
    expected_skill: _Texts = Field(default_factory=list)
    acceptable_skills: _Texts = Field(default_factory=list)
    should_trigger: bool | None = None
    expected_script: _Texts = Field(default_factory=list)
    expected_references: _Texts = Field(default_factory=list)


def entries_of(document: Document, keys: Sequence[str]) -> list[tuple[Location, Any]]:
    """The items of a file that is a list, or that holds one under any of `keys`."""
    data, at = document.data, tuple[str, ...]()
    if isinstance(data, dict) and (key := next((key for key in keys if key in data), None)):
        data, at = data[key], (key,)
    if not isinstance(data, list):
        raise document.error(at, "this file has no list of cases", f"Write a list, alone or under {keys[0]!r}.")
    return [((*at, index), item) for index, item in enumerate(data)]


def warn_of(findings: Findings, path: Path, unused: set[str], entries: Sequence[tuple[Location, Any]]) -> None:
    if unused:
        findings.warn(path, f"these keys are not used: {', '.join(sorted(unused))}")
    if drafted := sum(isinstance(entry, dict) and bool(entry.get("written_by")) for _, entry in entries):
        findings.warn(path, f"{drafted} of {len(entries)} entries are model-written")


def load_evals(
    folder: Path, prefix: str, owner: str | None, skills: Skills, mocks: Mocks, findings: Findings
) -> list[Case]:
    """Read the `evals.json` in `folder`. The names of its cases start with `prefix`."""
    cases: dict[str, Case] = {}
    with findings.collecting():
        document = read_json(folder / EVALS_FILE)
        entries = entries_of(document, ("evals", "cases", "test_cases", "tests"))
        about = document.data if isinstance(document.data, dict) else {}
        unused = set(about) - _ABOUT - {str(at[0]) for at, _ in entries[:1]}
        owner = owner or skills.find(about.get("skill_name") or about.get("skill"))
        for number, (at, values) in enumerate(entries, 1):
            with findings.collecting():
                entry = fill(_Entry, document, values, at)
                unused.update(entry.model_extra or ())
                reader = _Reader(document, at, entry, values.get("expected_skill", "") is None, owner, skills, findings)
                key = prefix + _name(entry, number)
                while key in cases:
                    key += f"-{number}"
                if case := reader.case(key, mocks):
                    cases[key] = case
        warn_of(findings, document.path, unused, entries)
    return list(cases.values())


def _name(entry: _Entry, number: int) -> str:
    """A name that is also safe as a folder of transcripts."""
    name = re.sub(r"[^\w.-]+", "-", entry.eval_name or entry.name or str(entry.id))[:60].strip("-.") or str(number)
    return f"eval-{name}" if name.isdecimal() else name


@dataclass(frozen=True)
class _Reader:
    document: Document
    at: Location
    entry: _Entry
    is_negative: bool
    """Whether `expected_skill` is written and null, which differs from leaving it out."""
    owner: str | None
    skills: Skills
    findings: Findings

    def case(self, key: str, mocks: Mocks) -> Case | None:
        entry = self.entry
        if not (prompt := (entry.prompt or entry.question or entry.query).strip()):
            raise self.document.error(self.at, "the case has no prompt", "Give it a 'prompt' or a 'question'.")
        files, places = self._files()
        if any(name.startswith("input/") for name in files):  # SkillEvaluator's workspace has a fixed path
            prompt = re.sub(r"(?<![\w.])/workspace/", "./", prompt)
        if unnamed := [place for place in places if place not in prompt]:
            prompt += f"\n\nInput files: {', '.join(unnamed)}"
        graders = [*self._statements(prompt, files), *self._skill_checks(key)]
        graders += [ScriptRun(name=f"runs-{script}", script=script) for script in entry.expected_script]
        graders += [FileRead(name=f"reads-{file}", file=file) for file in entry.expected_references]
        if not graders:
            message = f"{key} is not run, as none of its keys says what to check. Give it 'expectations'."
            self.findings.warn(self.document.path, message)
            return None
        settings = Settings(name=key, tags=entry.tags, max_turns=MAX_TURNS, timeout_seconds=TIMEOUT_SECONDS)
        folder = self.document.path.parent
        return Case(folder, key, EVALS_FILE, prompt, settings, graders, mocks, files=files, skill=self.owner)

    def _statements(self, prompt: str, files: Mapping[str, Path]) -> Iterator[Grader]:
        entry, taken = self.entry, set[str]()
        mentions = Mentions(self.skills, self.owner, prompt, files)

        def statement(name: str, lead: str, text: str, reference: str | None, forbidden: bool = False) -> Statement:
            while name in taken:
                name += "+"
            taken.add(name)
            arm: Literal["with-only"] | None = (
                "with-only" if mentions.needs_the_skill(text, forbidden=forbidden) else None
            )
            return Statement(name=name, criteria=f"{lead} {text}", reference=reference, given=files, arm=arm)

        if outcome := "\n".join(
            dict.fromkeys(filter(None, map(_wording, (entry.expected_output, entry.ground_truth))))
        ):
            yield statement("expected-output", "The result agrees in substance with this:", outcome, None)
        holds = [*entry.expectations, *entry.assertions, *entry.expected_behavior]
        kinds = ("statement", "This is true:", holds), ("must-not", "It kept clear of this fault:", entry.must_not)
        for kind, lead, items in kinds:
            for number, item in enumerate(items, 1):
                own_name = isinstance(item, dict) and (item.get("id") or item.get("name"))
                if text := _wording(item):
                    name = own_name if isinstance(own_name, str) else f"{kind}-{number}"
                    yield statement(name, lead, text, outcome or None, items is entry.must_not)

    def _skill_checks(self, key: str) -> Iterator[Grader]:
        entry, skills = self.entry, self.skills
        wanted = []
        for written in entry.expected_skill:
            if name := skills.find(written):
                wanted.append(name)
            else:
                hint = did_you_mean(written, skills.names)
                message = f"{key} expects the skill {written!r}, which is not here, so that is not checked. {hint}"
                self.findings.warn(self.document.path, message.rstrip())
        unwanted: list[str] = []
        if entry.should_trigger is False or (self.is_negative and not entry.should_trigger):
            unwanted = [self.owner] if self.owner else wanted or list(skills.names)
        elif entry.should_trigger and not entry.expected_skill:
            wanted = [self.owner] if self.owner else []
            if not wanted:
                message = f"{key} names no skill, so should_trigger is not checked. Give it an 'expected_skill'."
                self.findings.warn(self.document.path, message)
        alternatives = list(filter(None, map(skills.find, entry.acceptable_skills)))
        yield from (skills.check(name, True, alternatives) for name in dict.fromkeys(wanted) if name not in unwanted)
        yield from (skills.check(name, False) for name in unwanted)

    def _files(self) -> tuple[dict[str, Path], list[str]]:
        """The files by their paths in the workspace, and the place there of each item that the case lists."""
        suite, files, places = self.document.path.parent, dict[str, Path](), list[str]()
        is_listed = "files" in self.entry.model_fields_set
        for index, written in enumerate(self.entry.files if is_listed else ["files"] * (suite / "files").is_dir()):
            try:
                base, place = self._locate(posixpath.normpath(written.replace("\\", "/")), is_listed)
                files |= self._below(base, place)
            except ValueError as error:
                raise self.document.error((*self.at, "files", index), f"files: {error}") from None
            places += [place] * is_listed
        return files, places

    def _locate(self, relative: str, is_listed: bool) -> tuple[Path, str]:
        """skill-creator names a file from the skill's folder. SkillEvaluator does from `evals/`, for `input/`."""
        suite, root = self.document.path.parent, self.skills.root
        bases = [suite.parent, self.skills.folders.get(self.owner or "", root), suite, root] if is_listed else [suite]
        base = next((base for base in bases if os.path.lexists(base / relative)), suite.parent)
        source = inside(base, relative, within=root)
        if self.document.path.resolve().is_relative_to(source):
            raise ValueError(f"{relative!r} holds the suite, which the agent may not see. List its files one by one")
        if relative.partition("/")[0] in ("..", ""):
            return source, source.name
        if base == suite and relative.partition("/")[0] == "files":
            return source, "input" + relative.removeprefix("files")
        return source, relative

    def _below(self, source: Path, place: str) -> dict[str, Path]:
        """We copy with the person's rights, so no link may lead out of the plugin or to its private files."""
        root, files = self.skills.root.resolve(), {} if source.is_dir() else {place: source}
        for parent, folders, names in os.walk(source):
            folders[:] = sorted(name for name in folders if not is_private(name))
            for name in sorted(name for name in names if not is_private(name)):
                relative = Path(parent, name).relative_to(source).as_posix()
                files[f"{place}/{relative}"] = inside(source, relative, within=root)
            if len(files) > MAX_FILES:
                raise ValueError(f"{place!r} holds more than {MAX_FILES:,} files")
        for name, path in files.items():
            if not path.is_file() or any(map(is_private, path.relative_to(root).parts)):
                raise ValueError(f"{name!r} is private or no regular file, and is not given to a run")
        return files


def _wording(item: object) -> str:
    """A statement's words. Its other keys go with them, since {"type": "not_contains"} turns their sense around."""
    if isinstance(item, dict):
        key = next((key for key in _WORDING if isinstance(item.get(key), str)), None)
        rest = {name: value for name, value in item.items() if name not in (key, "id", "name")}
        if key is None:
            return compact(item) if item else ""
        return f"{item[key].strip()} {compact(rest)}" if rest else str(item[key]).strip()
    return item.strip() if isinstance(item, str) else "" if item in (None, []) else compact(item)
