"""Split a task in words into steps, by rules. No file is read."""

import re
from dataclasses import dataclass, replace
from typing import Any

from .capabilities import CAPABILITIES, Capability, mentions

MAX_STEPS = 3
MAX_TASK_CHARACTERS = 20_000
STEP_SECONDS = 600.0  # a step may wait for a local model

_QUOTED = r"""(?<!\w)(?:"[^"]*"|'[^']*'|“[^“”]*”)(?!\w)"""
_CONNECTOR = r"(?<![\w./-])(?:and\s+)?(?:then|afterwards|after\s+that)(?![\w/-]|\.\w),?|→|(?<!\S)->(?!\S)"
_PIPED = ("text", "content", "summary", "translated_text")
_URL = re.compile(r"https?://\S*[^\s.,;'\"]")
_FILE = re.compile(r"\S+\.[A-Za-z]\w{1,7}")
_PAGES = re.compile(r"(?i)\bpages?\s+(\d+(?:\s*(?:[-\u2013,]|to|and)\s*\d+)*)")
_LANGUAGE = re.compile(r"(?i)\s(?:in)?to\s+([^\W\d]+(?:[ -](?!to\b|into\b)[^\W\d]+)?)$")
_STANDS_FOR_INPUT = re.compile(r"(?i)(it|that|this|them|(the )?(text|results?|output|summary|page))?")


@dataclass(frozen=True)
class PlanStep:
    index: int
    sub_task: str
    capability: str
    confidence: str
    """Either "high", when a verb and its input were found, or "low", when there was only a keyword."""
    source: str
    """Either "pattern" or "keyword"."""
    input_args: dict[str, Any]
    uses_previous: bool


@dataclass(frozen=True)
class ExecutionPlan:
    original_task: str
    steps: list[PlanStep]

    @property
    def is_multi_step(self) -> bool:
        return len(self.steps) > 1


def plan_task(task: str) -> ExecutionPlan:
    """Return a task's steps. Raises `ValueError` for more than three, or for one that no rule understands."""
    if len(task) > MAX_TASK_CHARACTERS:
        raise ValueError(f"A task can have {MAX_TASK_CHARACTERS:,} characters. Put a long text in a file, and name it.")
    cuts = [found.span() for found in re.finditer(f"(?i)({_QUOTED})|{_CONNECTOR}", task) if not found[1]]
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(task)]
    parts = [part for start, end in zip(starts, ends, strict=True) if (part := task[start:end].strip().strip(",;. "))]
    if not parts:
        raise ValueError('The task is empty. Say what to do, as in "extract text from report.pdf".')
    _require_few(len(parts))
    steps = [each for index, part in enumerate(parts) for each in _with_reading(_step(index, part))]
    _require_few(len(steps))
    return ExecutionPlan(task, [replace(step, index=index) for index, step in enumerate(steps)])


def main_text(result: Any) -> str | None:
    """The part of a step's result that is piped into the next."""
    found = next((result[key] for key in _PIPED if key in result), None) if isinstance(result, dict) else result
    return found if isinstance(found, str) else None


def _require_few(count: int) -> None:
    if count > MAX_STEPS:
        raise ValueError(f"The task has {count} steps, and a plan can have {MAX_STEPS}. Run it in parts.")


def _with_reading(step: PlanStep) -> list[PlanStep]:
    """Put a step that extracts the text before one that needs text and names a PDF or a page."""
    given = step.input_args
    if not any(each.id == step.capability and each.needs == "text" for each in CAPABILITIES):
        return [step]
    if "url" in given:
        key, capability = "url", "webpage_extraction"
    elif given.get("file_path", "").lower().endswith(".pdf"):
        key, capability = "file_path", "pdf_extraction"
    else:
        return [step]
    read = {name: given[name] for name in (key, "pages") if name in given}
    reading = PlanStep(0, f"extract text from {given[key]}", capability, "high", "pattern", read, False)
    rest = {name: given[name] for name in given if name not in read}
    return [reading, replace(step, input_args=rest, uses_previous=True)]


def _step(index: int, words: str) -> PlanStep:
    named = _named(words)
    plain = re.sub(_QUOTED, " ", words)
    bare = " ".join(word for word in plain.split() if word not in named.values())
    verbs = [(found, each) for each in CAPABILITIES if (found := mentions(each.verbs, bare))]
    for _, capability in sorted(verbs, key=lambda pair: pair[0].start()):
        if (arguments := _arguments(capability, words, named, index)) is not None:
            if arguments.keys().isdisjoint(("text", "query")):
                _require_one_job(words, bare, capability)
            if arguments.get("file_path", "").lower().endswith(".pdf"):
                arguments |= _pages(bare)
            return _planned(index, words, capability, "high", arguments)
    for capability in CAPABILITIES:
        if mentions(capability.words, plain) or (capability.needs == "url" and "url" in named):
            return _planned(index, words, capability, "low", {"query": words} if capability.needs == "query" else named)
    known = ", ".join(each.id for each in CAPABILITIES)
    raise ValueError(f"No rule understands {words!r}. The planner knows: {known}.")


def _require_one_job(words: str, bare: str, capability: Capability) -> None:
    """A step that did only the first half of what it says would pass for done."""
    others = "|".join(each.verbs for each in CAPABILITIES)
    if mentions(f"and (?!{capability.verbs})(?:{others})", bare):
        raise ValueError(f'{words!r} asks for two things. Put "then" between them.')
    if len(re.findall(_QUOTED, words)) > 1 or any(_FILE.fullmatch(word.strip(",;")) for word in bare.split()):
        raise ValueError(f"{words!r} names more than one input, and a step takes one. Run it for each.")


def _pages(bare: str) -> dict[str, str]:
    if found := _PAGES.search(bare):
        return {"pages": re.sub(r"to|\u2013", "-", "".join(found[1].lower().split())).replace("and", ",")}
    if mentions(r"(first|second|third|last|\d+\w*)( \w+)? pages?", bare):
        raise ValueError('Name the pages by their numbers, as in "pages 1-3 of report.pdf".')
    return {}


def _planned(index: int, words: str, capability: Capability, confidence: str, arguments: dict[str, Any]) -> PlanStep:
    has_input = bool(arguments.keys() - {"target_language"})
    source = "pattern" if confidence == "high" else "keyword"
    return PlanStep(index, words, capability.id, confidence, source, arguments, index > 0 and not has_input)


def _named(words: str) -> dict[str, str]:
    """The one input that a step spells out: a quoted text or file, a URL or a file."""
    if quoted := re.search(_QUOTED, words):
        text = quoted[0][1:-1]
        is_file = _FILE.fullmatch(text.rpartition(" ")[2])
        return {"url" if _URL.fullmatch(text) else "file_path" if is_file else "text": text}
    if url := _URL.search(words):
        return {"url": url[0]}
    return next(({"file_path": word} for word in words.split() if _FILE.fullmatch(word)), {})


def _arguments(capability: Capability, words: str, named: dict[str, str], index: int) -> dict[str, Any] | None:
    """Return a step's arguments for a capability, or None if the step lacks what that needs."""
    if capability.needs == "url":
        return dict(named) if "url" in named else None
    if capability.needs.startswith("."):
        return dict(named) if named.get("file_path", "").lower().endswith(capability.needs) else None
    options: dict[str, Any] = {}
    if capability.id == "text_translation":
        if not (language := _LANGUAGE.search(words)):
            return None
        words, options = words[: language.start()], {"target_language": language[1]}
    verb = mentions(capability.verbs, words)
    rest = words[verb.end() :].strip(" :") if verb else ""
    if capability.needs == "query":
        return {"query": rest[1:-1] if re.fullmatch(_QUOTED, rest) else rest} if rest else None
    if named or (index and not rest.count(":")):
        return named | options
    text = re.sub(r"(?i)^(in|of)\s+|^(this|the text):\s*", "", rest)
    return None if _STANDS_FOR_INPUT.fullmatch(text) else {"text": text, **options}
