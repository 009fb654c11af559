"""Plugins: the MCP tools and the skills of the machine's packages."""

from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.tools import ToolAnnotations

from splox.agents._run.context import AgentContext, PackageFilter, as_list, file_error, listed_by, packages_of
from splox.agents._run.overrides import overrides
from splox.agents._spec.find import suggestion
from splox.agents._spec.usable import in_turn
from splox.machine import Package, current
from splox.plugins import instructions_of, resolve, survey_tools

from .._toolset import Offer, OfferedTools, Offering, offer_function
from .._window import bound, window_of
from .offers import resource_offers, server_offers, when_lists_change
from .plugin_search import PluginSearch
from .skills import Skills

MAX_SKILL_CHARACTERS = 20_000


@dataclass
class Plugins(AbstractCapability[Any], PackageFilter):
    """Tools named `<plugin>__<tool>`, and skills that the agent reads when it needs them.

    A tool's name is cut to the 64 letters, digits, `_` and `-` that providers take.
    """

    include: str | list[str] | None = None
    """Only these packages."""
    _: KW_ONLY
    exclude: str | list[str] | None = None

    id: str | None = "plugins"  # listed twice, the two are merged

    def get_toolset(self) -> OfferedTools:
        return OfferedTools("plugins", self._gather)

    def admits(self, name: str) -> bool:
        return (self.include is None or name in as_list(self.include)) and name not in as_list(self.exclude)

    def _check_names(self, ctx: AgentContext) -> None:
        machine = current()
        known = [*machine.packages(), *machine.refused]
        for name in as_list(self.include) + as_list(self.exclude):
            if name not in known:
                raise file_error(ctx, name, f"There is no package {name!r}. {suggestion(name, known)}")

    async def _gather(self, ctx: RunContext[Any]) -> Offering:
        self._check_names(ctx)
        packages = packages_of(ctx)
        skills = Skills(packages)
        own = skills.offers
        listing = skills.listing(_skill_characters(ctx), "`search_plugins`")
        if listing != skills.instructions:
            hints = ToolAnnotations(read_only=True, model_facing=True)
            search = PluginSearch(packages, skills).search_plugins
            about = "Find skills and plugins by what they do."
            own.append(offer_function(search, annotations=hints, description=about, metadata={"bounds": True}))

        async def all_offers() -> list[Offer]:
            return [*own, *(await package_offers(packages, ctx))[0]]

        renew = when_lists_change(all_offers)
        offers, told = await package_offers(packages, ctx)
        return Offering([*own, *offers], "\n\n".join(filter(None, [listing, told])) or None, renew)


def _skill_characters(ctx: RunContext[Any]) -> float:
    """The room for the list of skills, which a `Catalogue` may set."""
    stated = next(filter(None, (getattr(one, "max_skill_characters", None) for one in listed_by(ctx))), None)
    return bound(stated, min(MAX_SKILL_CHARACTERS, window_of(ctx.model) // 4) if overrides().bounded else inf)


async def package_offers(packages: list[Package], ctx: RunContext[Any]) -> tuple[list[Offer], str | None]:
    """The servers' tools, and what the model is told: their instructions, and which did not answer."""
    machine = in_turn(current())
    servers = [resolve(f"{package.name}/{name}", machine) for package in packages for name in package.plugin.servers]
    survey = await survey_tools(servers)
    offers = server_offers(survey.tools)
    servers = [server for server in servers if server.address not in survey.missing]
    offers += [offer for server in servers for offer in resource_offers(server)]
    told = [instructions_of(servers, window_of(ctx.model) // 8), survey.notice] if overrides().bounded else []
    return offers, "\n\n".join(filter(None, told)) or None
