"""What a client is offered: the plugins' tools and skills, or the means to search for them."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from splox import guard
from splox.guard import scripts
from splox.guard._gate.dry_run import denied_tools, denies_builtin, denies_commands, rules_revision
from splox.guard.credentials._store import credentials_path
from splox.machine import Machine, Package, bind, stamp

from .. import Endpoint, ModelTool, SkillCatalogue, for_models, rank, resolve, survey_tools, tool_names, unique_names
from .commands import DEFAULT_SECONDS, MAX_SECONDS
from .kinds import Kinds
from .selection import Selection

SEARCH, CALL, READ, SKILL, EXEC = "search_tools", "call_tool", "call_read_only_tool", "skill", "exec"

MAX_LISTED_TOOLS = 100
MAX_SKILL_LISTING = 8000  # characters
MAX_SKILL_LISTING_IN_CLAUDE_CODE = 2000  # which cuts a tool's description at 2,048
MAX_RESULTS = 25
DEFAULT_RESULTS = 8

_PASSED_ON = ("title", "annotations", "icons")
_READ_ONLY = {"readOnlyHint": True}
# Claude Code would else show only a tool's name until the model searches for it, and so none of the skills.
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}


@dataclass(frozen=True)
class Offered:
    address: str
    tool: dict[str, Any]
    """As its own server lists it."""
    repaired: ModelTool

    @property
    def is_read_only(self) -> bool:
        return (self.tool.get("annotations") or {}).get("readOnlyHint") is True

    def listing(self, name: str) -> dict[str, Any]:
        tool, repaired = self.tool, self.repaired
        listing: dict[str, Any] = {"name": name, "inputSchema": repaired.schema}
        if repaired.description is not None:
            listing["description"] = repaired.description
        if (repaired.output_schema or {}).get("type") == "object":  # older clients take no other
            listing["outputSchema"] = repaired.output_schema
        if tool.get("execution", {}).get("taskSupport") in ("optional", "required"):
            listing["execution"] = {"taskSupport": "optional"}  # the gate waits for a client that cannot
        if meta := {key: value for key, value in tool.get("_meta", {}).items() if "modelcontextprotocol" not in key}:
            listing["_meta"] = meta
        return listing | {key: tool[key] for key in _PASSED_ON if key in tool}

    def found(self, name: str, is_listed: bool) -> dict[str, Any]:
        """As a model reads it in the results of a search: without what is only for its client."""
        found = {key: value for key, value in self.listing(name).items() if key not in ("icons", "execution", "_meta")}
        return found | {"call_with": name if is_listed else READ if self.is_read_only else CALL}


@dataclass(frozen=True)
class Catalogue:
    tools: dict[str, Offered]
    """Those that were picked. A call to a denied one still goes to the gate, which records it and says why not."""
    skills: SkillCatalogue
    denied: frozenset[str] = frozenset()
    """The names, our own tools' too, that the policy would refuse without asking."""
    packages: Sequence[Package] = ()
    """Those that were picked as a whole."""
    servers: Sequence[Endpoint] = ()
    """Theirs, without the ones that could not be started."""
    notice: str | None = None
    """Which servers' tools are missing. The search tool's description carries it to the model."""
    runs_code: bool = False
    """Whether any plugin has scripts, or libraries for them, and may run them."""
    revision: object = None
    """`current_revision` from before it was read."""
    skill_characters: int = MAX_SKILL_LISTING
    by_search: bool | None = None
    """Whether the tools are left for `search_tools` to find. None decides by their number."""
    made: float = field(default_factory=time.monotonic)

    @cached_property
    def allowed(self) -> dict[str, Offered]:
        return {name: offered for name, offered in self.tools.items() if name not in self.denied}

    @property
    def hides_tools(self) -> bool:
        wanted = len(self.allowed) > MAX_LISTED_TOOLS if self.by_search is None else self.by_search
        return wanted and SEARCH not in self.denied

    def listing(self) -> list[dict[str, Any]]:
        hides_tools, skills = self.hides_tools, self.skills.listing(self.skill_characters, SEARCH)
        hides_skills = skills != self.skills.instructions
        tools = [
            *([self._search_tool()] if hides_tools or hides_skills or self.notice else []),
            *(self._callers() if hides_tools else [offered.listing(name) for name, offered in self.allowed.items()]),
            *([_skill_tool(skills or "")] if self.skills else []),
            *([_EXEC_TOOL] if self.runs_code else []),
        ]
        return [tool for tool in tools if tool["name"] not in self.denied]

    def _callers(self) -> Iterator[dict[str, Any]]:
        """A client approves by a tool's hints, so those that only read are called through one that says so too."""
        yield _CALL_TOOL
        if any(offered.is_read_only for offered in self.allowed.values()):
            yield _READ_TOOL

    def search(self, query: str, limit: int) -> dict[str, list[dict[str, Any]]]:
        found: dict[str, list[dict[str, Any]]] = {"tools": [], "skills": []}
        for kind, name in rank(query, self._documents, min(limit, MAX_RESULTS)):
            if kind == "tools":
                found[kind].append(self.tools[name].found(name, not self.hides_tools))
            else:
                found[kind].append({"name": name, "description": self.skills.listed[name].description})
        return found

    @cached_property
    def plugins(self) -> list[str]:
        return sorted({offered.address.partition("/")[0] for offered in self.allowed.values()})

    @cached_property
    def _documents(self) -> dict[tuple[str, str], tuple[str, str]]:
        tools = {
            ("tools", name): (name, f"{one.tool.get('title', '')} {one.tool.get('description', '')}")
            for name, one in self.allowed.items()
        }
        skills = {} if SKILL in self.denied else self.skills.listed
        return tools | {("skills", name): (name, one.description) for name, one in skills.items()}

    def _search_tool(self) -> dict[str, Any]:
        named = ", ".join(self.plugins[:100]) + (", and more" if len(self.plugins) > 100 else "")
        description = (
            f"Search this machine's {len(self.allowed):,} tools and {len(self.skills.listed):,} skills by keywords. "
            f"Each tool comes with its input schema.{named and f' The tools belong to: {named}.'}"
        )
        description += f" {self.notice}" if self.notice else ""
        properties = {
            "query": {"type": "string", "description": "A few words for what you want to do."},
            "limit": {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS, "default": DEFAULT_RESULTS},
        }
        return _own_tool(SEARCH, description, properties, annotations=_READ_ONLY, _meta=_ALWAYS_LOADED)


def current_revision(machine: Machine) -> object:
    """This changes with the lock and the policy, and with a secret or login, for lack of which a server was missing."""
    return rules_revision(machine), stamp(credentials_path(machine))


async def read_catalogue(
    machine: Machine, *, skills: Kinds, selection: Selection, search: bool | None = None
) -> Catalogue:
    """The system's servers are left out: they are an agent's own, and a client has its like. Mocks are not."""
    revision = current_revision(machine)
    usable = (await asyncio.to_thread(guard.usable_packages, machine)).values()
    needed = [package for package in usable if selection.needs(package.name)]
    servers = [resolve(f"{package.name}/{name}", machine) for package in needed for name in package.plugin.servers]
    servers += [resolve(address, machine) for address in machine.stand_ins if address.startswith("system:")]
    survey = await survey_tools(servers)

    def assemble() -> Catalogue:
        found = {f"{one.address} {tool['name']}": (one, tool) for one, tool in survey.tools}
        # Named before any is left out, so that a name never passes to another tool when the policy changes.
        names = unique_names({key: tool_names(one, tool["name"]) for key, (one, tool) in found.items()})
        picked: dict[Endpoint, dict[str, dict[str, Any]]] = {}
        offered = {}
        for key, (one, tool) in found.items():
            if selection.has_tool(_plugin(one), tool["name"]) and (repaired := for_models(one.address, tool)):
                offered[names[key]] = Offered(one.address, tool, repaired)
                picked.setdefault(one, {})[names[key]] = tool
        known = [f"{_plugin(one)}/{tool['name']}" for one, tool in survey.tools]
        selection.warn_of_idle_globs(machine.packages(), [*known, *(f"{package.name}/{EXEC}" for package in needed)])
        denied = [name for one, tools in picked.items() for name in denied_tools(one.gate, tools)]
        denied += [name for name in (SEARCH, SKILL) if denies_builtin(name, "read", machine)]
        packages = [package for package in needed if selection.has_plugin(package.name)]
        with bind(machine):
            served_skills = SkillCatalogue(package for package in packages if package.kind in skills)
        return Catalogue(
            offered,
            served_skills,
            frozenset(denied),
            packages,
            [one for one in servers if selection.has_plugin(_plugin(one)) and one.address not in survey.missing],
            survey.notice,
            any(_runs_code(package, machine) for package in needed if selection.has_tool(package.name, EXEC)),
            revision,
            # A client that the person did not name may be that one.
            MAX_SKILL_LISTING_IN_CLAUDE_CODE if machine.client in (None, "", "claude-code") else MAX_SKILL_LISTING,
            search,
        )

    return await asyncio.to_thread(assemble)


def _plugin(server: Endpoint) -> str:
    return server.address.partition("/")[0]


def _runs_code(package: Package, machine: Machine) -> bool:
    return scripts.runs_code(package, machine) and not denies_commands(package, machine)


def _own_tool(
    name: str, description: str, properties: dict[str, Any], required: int = 1, **more: Any
) -> dict[str, Any]:
    """Its first arguments are required. A plugin's tool has `__` in its name, and so never has this one."""
    schema = {"type": "object", "properties": properties, "required": [*properties][:required]}
    return {"name": name, "description": description, "inputSchema": schema, **more}


def _skill_tool(listing: str) -> dict[str, Any]:
    properties = {
        "skill": {"type": "string", "description": "The skill's name."},
        "file": {"type": "string", "description": "A file that the instructions refer to, to read in their place."},
    }
    description = f"Read a skill's instructions. {listing}".rstrip()
    return _own_tool(SKILL, description, properties, annotations=_READ_ONLY, _meta=_ALWAYS_LOADED)


_CALL_ARGUMENTS = {
    "name": {"type": "string", "description": "The tool's name."},
    "arguments": {"type": "object", "description": "As its input schema says.", "additionalProperties": True},
}
_CALL_TOOL = _own_tool(CALL, f"Call a tool that {SEARCH} has found.", _CALL_ARGUMENTS, _meta=_ALWAYS_LOADED)
_READ_TOOL = _own_tool(
    READ,
    f"Call a read-only tool that {SEARCH} has found. It takes those whose `call_with` names it, and no others.",
    _CALL_ARGUMENTS,
    annotations=_READ_ONLY,
    _meta=_ALWAYS_LOADED,
)
_EXEC_TOOL = _own_tool(
    EXEC,
    "Run a skill's script, or code of your own with that skill's libraries, in its plugin's sandbox. Use this if your "
    "shell cannot start the script.",
    {
        "plugin": {"type": "string", "description": "The name of the plugin, or of its skill."},
        "command": {
            "type": "array",
            "items": {"type": "string"},
            "description": 'The program and its arguments, such as ["python", "scripts/convert.py", "in.pdf"].',
        },
        "cwd": {"type": "string", "description": "The folder to start in. Default: the project's."},
        "stdin": {"type": "string", "description": "Text for its standard input."},
        "timeout": {"type": "integer", "minimum": 1, "maximum": MAX_SECONDS, "default": DEFAULT_SECONDS},
    },
    required=2,
)
