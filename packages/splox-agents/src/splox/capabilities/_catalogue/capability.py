"""Catalogue: tools, skills and plugins that the agent searches for, and that are not in its prompt until then."""

import json
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Any

from pydantic import Field
from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability, ToolSearch
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolAnnotations
from pydantic_ai.toolsets import AbstractToolset

from splox import guard
from splox.agents._run.context import as_list, confined_to, listed_by, packages_of
from splox.agents._run.overrides import overrides
from splox.machine import Package, bind, current, has_installer
from splox.plugins import rank

from .._mcp.offers import when_lists_change
from .._mcp.plugin_search import PluginSearch, section
from .._mcp.plugins import Plugins, package_offers
from .._mcp.skills import Skills
from .._tool_output_limits.capability import ToolOutputLimits
from .._toolset import Offer, OfferedTools, Offering, offer_function
from .._window import Characters, Number, bound, window_of
from .install import available, install
from .namesake import NamesakeRenamed
from .tool_budget import ToolBudget, still_loaded, to_hide

Count = Annotated[int, Field(ge=1, le=50)]

MAX_TOOLS = 100  # with the built-in ones, this stays under the 128 that OpenAI takes
MAX_TOOL_CHARACTERS = 60_000

_SEARCH_TOOLS = "Find tools by what they do, and load them. Most of your tools are hidden until you find them here."
_INSTRUCTIONS = (
    "This machine has more than you see. Before you say that you cannot do something, "
    "look for a tool with tool search, and for a skill or a plugin with `search_plugins`."
)


@dataclass
class Catalogue(AbstractCapability[Any]):
    """Gives the tools and skills of every package on demand, and hides those of `Plugins` and `MCPServer` likewise.

    An agent that does not list it has its tools hidden in the same way once they are too many, and gains none.
    Providers that hide tools themselves are still sent every definition, outside the prompt.
    """

    keep: str | list[str] | None = None
    """Tools that are always in the prompt. `*` matches anything."""
    _: KW_ONLY
    max_results: Count = 5
    install: bool = True
    """Whether the agent may ask the person to install a plugin."""
    plugins: bool = True
    """Whether it brings the tools and skills of every package. Without them it only bounds what the agent has."""
    max_tools: Number | None = None
    """Up to this many tools are all in the prompt. By default those of servers never are."""
    max_tool_characters: Characters | None = None
    """The same for the size of their definitions."""
    max_skill_characters: Characters | None = None
    """Of the list of skills that `Plugins` puts in the prompt."""

    id: str | None = "catalogue"  # listed twice, the two are merged

    _listed: bool = field(default=True, init=False, repr=False, compare=False)
    _names: list[str] = field(default_factory=list, init=False, repr=False, compare=False)
    _hidden: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    _cut: dict[str, dict[str, Any]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def from_spec(
        cls,
        keep: str | list[str] | None = None,
        *,
        max_results: Count = 5,
        install: bool = True,
        plugins: bool = True,
        max_tools: Number | None = None,
        max_tool_characters: Characters | None = None,
        max_skill_characters: Characters | None = None,
    ) -> AbstractCapability[Any]:
        """An agent takes its `ToolSearch` as it is made, and adds a plain one if it is given none."""
        catalogue = cls(
            keep,
            max_results=max_results,
            install=install,
            plugins=plugins,
            max_tools=max_tools,
            max_tool_characters=max_tool_characters,
            max_skill_characters=max_skill_characters,
        )
        return CombinedCapability([catalogue._search(), catalogue])

    @classmethod
    def _unlisted(cls) -> "Catalogue":
        catalogue = cls(plugins=False)
        catalogue._listed = False
        return catalogue

    def _search(self) -> ToolSearch[Any]:
        return ToolSearch(_best_tools, self.max_results, _SEARCH_TOOLS)

    async def for_run(self, ctx: RunContext[Any]) -> "Catalogue":
        return copy(self) if self._listed else self  # the other is made for a single run

    def get_toolset(self) -> OfferedTools | None:
        return OfferedTools("catalogue", self._gather) if self.plugins else None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return NamesakeRenamed(toolset, {})

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        if (names := [tool.name for tool in tool_defs]) != self._names:
            self._names = names
            self._hidden = self._to_hide(ctx, [tool for tool in tool_defs if self._may_hide(ctx, tool)])
            room, hidden = self._room(ctx).for_found, (tool for tool in tool_defs if tool.name in self._hidden)
            self._cut = {tool.name: _cut(ctx, tool, room) for tool in hidden if not room.holds([tool])}
        return [
            replace(tool, defer_loading=True, **self._cut.get(tool.name, {})) if tool.name in self._hidden else tool
            for tool in tool_defs
        ]

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Unload the tools that were found longest ago, so that searches do not exceed the budget."""
        parameters = request_context.model_request_parameters
        if not (names := parameters.revealed_tool_names & self._hidden) or not overrides().bounded:
            return request_context
        found = [tool for tool in parameters.function_tools if tool.name in names]
        if not (unloaded := names - still_loaded(found, request_context.messages, self._room(ctx).for_found)):
            return request_context
        tools = [tool for tool in parameters.function_tools if tool.name not in unloaded]
        return replace(request_context, model_request_parameters=replace(parameters, function_tools=tools))

    def _may_hide(self, ctx: RunContext[Any], tool: ToolDefinition) -> bool:
        if tool.defer_loading or tool.tool_kind or any(fnmatchcase(tool.name, one) for one in as_list(self.keep)):
            return False
        metadata = tool.metadata or {}
        if "address" in metadata:
            return not metadata["address"].startswith("system:")
        is_built_in = type(ctx.capabilities.get(tool.capability_id or "")).__module__.startswith("splox.capabilities.")
        return "agent" in metadata or not is_built_in

    def _to_hide(self, ctx: RunContext[Any], tools: list[ToolDefinition]) -> set[str]:
        on_demand = self._listed and not (self.max_tools or self.max_tool_characters)
        hidden = {tool.name for tool in tools if on_demand and "address" in (tool.metadata or {})}
        rest = [tool for tool in tools if tool.name not in hidden]
        return hidden | to_hide(rest, self._room(ctx)) if overrides().bounded else hidden

    def _room(self, ctx: RunContext[Any]) -> ToolBudget:
        tools = bound(self.max_tools or None, MAX_TOOLS)
        characters = min(MAX_TOOL_CHARACTERS, window_of(ctx.model) * 3 // 4) * max(1, tools / MAX_TOOLS)
        return ToolBudget(tools, bound(self.max_tool_characters, characters))

    async def _gather(self, ctx: RunContext[Any]) -> Offering:
        searchable = _Searchable(packages_of(ctx), self.max_results, self.install and has_installer())
        changed = when_lists_change(partial(searchable.all_offers, ctx))

        async def renew() -> Sequence[Offer] | None:
            has_grown, searchable.has_grown = searchable.has_grown, False
            return await (searchable.all_offers(ctx) if has_grown else changed())

        offers, notes = await package_offers(searchable.packages, ctx)
        told = any(isinstance(capability, Plugins) for capability in listed_by(ctx))
        instructions = "\n\n".join(filter(None, [_INSTRUCTIONS, None if told else notes]))
        return Offering([*searchable.offers, *offers], instructions, renew)


def _cut(ctx: RunContext[Any], tool: ToolDefinition, room: ToolBudget) -> dict[str, Any]:
    """The changes to a definition that would not fit even alone: it is shown as text, cut like a result."""
    limits = ctx.capabilities.get("tool_output_limits")
    if not (isinstance(limits, ToolOutputLimits) and overrides().bounded):
        return {}
    text = f"{tool.description or ''}\nIts arguments, as JSON Schema: {json.dumps(tool.parameters_json_schema)}"
    description = limits._outputs.cut(text.lstrip(), int(room.characters / 4))
    anything = {"type": "object", "properties": {}, "additionalProperties": True}
    return {"description": description, "parameters_json_schema": anything, "strict": False}


def _best_tools(ctx: RunContext[Any], queries: Sequence[str], tools: Sequence[ToolDefinition]) -> list[str]:
    documents = {tool.name: (tool.name, tool.description or "") for tool in tools}
    return rank(" ".join(queries), documents, len(documents))


class _Searchable(PluginSearch):
    """The packages, skills and tools that one run can search. A plugin that it installs is added."""

    def __init__(self, packages: list[Package], max_results: int, installs: bool) -> None:
        super().__init__(packages, Skills(packages), max_results)
        self.has_grown = False
        self._installs, self._machine = installs, current()
        reads = ToolAnnotations(read_only=True, model_facing=True)
        skill = offer_function(self.skills.skill, annotations=reads)
        self.offers: list[Offer] = [
            offer_function(self.search_plugins, annotations=reads),
            replace(  # an installation replaces `self.skills`
                skill,
                call=lambda ctx, arguments: self.skills.skill(ctx, **arguments),
                vets_calls=lambda ctx, tool, arguments: self.skills.require_allowed(ctx, tool, arguments),
            ),
        ]
        if installs:
            hints = ToolAnnotations(idempotent=True, model_facing=True)
            self.offers.append(offer_function(self.install_plugin, annotations=hints, sequential=True))

    async def all_offers(self, ctx: RunContext[Any]) -> list[Offer]:
        with bind(self._machine):
            return [*self.offers, *(await package_offers(self.packages, ctx))[0]]

    async def elsewhere(self, query: str) -> list[str]:
        if not self._installs:
            return []
        found, fault = await available(query, self.max_results)
        absent = {one["name"]: one.get("description") or "" for one in found}
        return [section("Not installed. `install_plugin` asks the person for one:", absent), fault or ""]

    async def install_plugin(self, ctx: RunContext[Any], name: str) -> str:
        """Ask the person to install a plugin that search_plugins found.

        Args:
            name: The plugin's name.
        """
        await guard.authorize("install_plugin", "write_local", {"name": name}, package=confined_to(ctx))
        if any(package.name == name for package in self.packages):
            return f"{name} is installed already."
        name = await install(name)
        self._machine = self._machine.replace()  # which reads the tree again
        with bind(self._machine):
            added = [package for package in packages_of(ctx) if package.name == name]
            offers, _ = await package_offers(added, ctx)
            self.packages += added
            self.skills = Skills(self.packages)
        self.has_grown = True
        if not added:
            return f"{name} is installed, but this agent's file leaves it out."
        skills = ", ".join(current().skills(added[0])) or "none"
        return f"{name} is installed. Its skills: {skills}. Tool search finds its tools, of which it has {len(offers)}."
