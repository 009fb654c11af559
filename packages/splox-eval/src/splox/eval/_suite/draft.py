"""The files of a first suite. Its prompts are blank: one made from a description would pass however bad that is."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent_plugins.documents import write_atomic
from splox import plugins
from splox.agents.tool_names import names_of
from splox.machine import InputError, Machine, Package, SploxError, bind, warn_once

from .case import DRAFT_TAG

MAX_TOOL_CASES = 10

Draft = Mapping[str, str]
"""The text of a case's files, by their paths."""


_FINISHED = "Pass if the reply gives a finished, specific result of the task, and not a plan or a refusal."


class Tool(NamedTuple):
    case: str
    name: str
    """As a grader writes it."""
    definition: dict[str, Any]


def _about(what: str) -> dict[str, Any]:
    note = f"Below the next line, ask what a user would ask who needs {what}. Then say in graders what is right."
    return {"description": note, "tags": [DRAFT_TAG]}


def blank_suite(machine: Machine, package: Package) -> Iterator[tuple[str, Draft]]:
    for name in package.plugin.skills:
        named = rf'"skill":"(?:[\w.-]+:)?{re.escape(name).replace(re.escape("-"), "-")}"'
        used = {"type": "tool_used", "tool": "Skill", "input_match": named}
        yield f"skill-{name}", _case(_about(f"the skill {name}"), "", used, _FINISHED)
    for tool in tools_of(machine, package):
        yield tool.case, tool_case(tool, _about(f"the tool {tool.definition['name']}"), "", _FINISHED)
    unrelated = {
        "prompt.md": _page({"description": "The plugin must not get in the way of other work."}, "What is 17 + 25?"),
        "graders/right.md": _page({"type": "regex", "pattern": r"\b42\b"}),
    }
    if package.plugin.skills:
        unrelated["graders/no-skill.md"] = _page(
            {"type": "tool_used", "tool": "Skill", "min": 0, "max": 0, "arm": "both"}
        )
    yield "unrelated-request", unrelated


def blank_case() -> Draft:
    return {"prompt.md": _page(_about("the plugin")), "graders/answer.md": _page({"type": "llm"}, _FINISHED)}


def tool_case(tool: Tool, about: Mapping[str, Any], prompt: str, rubric: str) -> Draft:
    return _case(about, prompt, {"type": "tool_used", "tool": tool.name}, rubric)


def _case(about: Mapping[str, Any], prompt: str, used: Mapping[str, Any], rubric: str) -> Draft:
    return {
        "prompt.md": _page(about, prompt),
        "graders/used.md": _page(used),
        "graders/result.md": _page({"type": "llm"}, rubric),
    }


def _page(fields: Mapping[str, Any], body: str = "") -> str:
    def written(value: Any) -> str:
        if not isinstance(value, str):
            return json.dumps(value)
        return value if re.fullmatch(r"[A-Za-z][\w .,-]*", value) else "'{}'".format(value.replace("'", "''"))

    return "".join(
        ["---\n", *(f"{key}: {written(value)}\n" for key, value in fields.items()), "---\n", body and f"\n{body}\n"]
    )


def tools_of(machine: Machine, package: Package) -> list[Tool]:
    tools = []
    for server in package.plugin.servers:
        try:
            with bind(machine), plugins.connect(f"{package.name}/{server}") as connection:
                for one in connection.list_tools():
                    name = names_of("", {"plugin": package.name, "server": server, "tool": one["name"]})[0]
                    tools.append(Tool(f"tool-{server}-{one['name']}", name, one))
        except SploxError as error:
            warn_once(f"The tools of {server} get no cases: {' '.join(str(error).split())}")
    if len(tools) > MAX_TOOL_CASES:
        warn_once(f"Only the first {MAX_TOOL_CASES} of {len(tools)} tools get a case.")
    return tools[:MAX_TOOL_CASES]


def case_folder(suite: Path, name: str) -> Path:
    folder = suite / re.sub(r"[^\w-]+", "-", name).strip("-")
    if folder == suite or folder.name in ("results", "mocks"):
        raise InputError(f"{name!r} cannot be the name of a case.")
    return folder


def write_cases(suite: Path, drafts: Iterable[tuple[str, Draft]]) -> dict[Path, bool]:
    """Write the cases that do not exist yet. Return, for each folder, whether it was written."""
    written = {}
    for name, files in drafts:
        folder = case_folder(suite, name)
        written[folder] = not folder.exists()
        for path, text in files.items() if written[folder] else ():
            write_atomic(folder / path, text)
    if not (suite / ".gitignore").exists():
        write_atomic(suite / ".gitignore", "results/\n")
    return written
