"""The tool `skill`, and what a skill's settings ask of the run that follows it."""

import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.messages import ToolCallPart, UserPromptPart
from pydantic_ai.tools import ToolAnnotations

from splox import guard
from splox.agents._run.context import confined_to, run_stack
from splox.agents.tool_names import ToolRule, client_call, match_any, names_of
from splox.machine import SploxError
from splox.plugins import SkillCatalogue

from .._toolset import Offer, offer_function

started_skill: ContextVar[str | None] = ContextVar("started_skill", default=None)
"""The skill that the person began this turn with, as `/<skill>`."""


class Skills(SkillCatalogue):
    @property
    def offers(self) -> list[Offer]:
        if not len(self):
            return []
        offer = offer_function(self.skill, annotations=ToolAnnotations(read_only=True))
        return [replace(offer, vets_calls=self.require_allowed)]

    async def skill(self, ctx: RunContext[Any], skill: str, file: str = "") -> str:
        """Read a skill's instructions.

        Args:
            skill: The skill's name.
            file: A file that the instructions refer to, to read in their place.
        """
        await guard.authorize("skill", "read", {"skill": skill, "file": file}, package=confined_to(ctx))
        is_for_people = skill in self.settings and not self.settings[skill].for_models
        if is_for_people and not self.is_file(skill, file) and not _is_asked_for(skill, ctx):
            raise SploxError(f"Only a person starts {skill}. Do not take its steps: suggest that they type /{skill}.")
        return self.read(skill, file, inside=confined_to(ctx), session=ctx.conversation_id)

    def require_allowed(self, ctx: RunContext[Any], tool: ToolDefinition, arguments: Mapping[str, Any]) -> None:
        for skill in (skill for skill in _followed(ctx) if skill and skill in self.settings):
            names, call = names_of(tool.name, tool.metadata), client_call(tool.name, arguments, tool.metadata)
            if match_any(map(ToolRule.parse, self.settings[skill].disallowed_tools), names, call):
                raise SploxError(f"{tool.name} was not run: the skill {skill} disallows it for the rest of this turn.")


def _followed(ctx: RunContext[Any]) -> Iterator[str]:
    """The skills of this turn. They are read from its messages, so that a turn that is replayed has them too."""
    yield started_skill.get() or ""
    for part in (part for message in ctx.messages if message.run_id == ctx.run_id for part in message.parts):
        if isinstance(part, ToolCallPart) and part.tool_name == "skill" and part.tool_call_id != ctx.tool_call_id:
            yield str(part.args_as_dict().get("skill"))


def _is_asked_for(skill: str, ctx: RunContext[Any]) -> bool:
    if started_skill.get() == skill:
        return True
    if len(run_stack()) > 1:  # a delegate's prompt is written by a model
        return False
    prompts = (part.content for message in ctx.messages for part in message.parts if isinstance(part, UserPromptPart))
    texts = (text for prompt in prompts for text in ([prompt] if isinstance(prompt, str) else prompt))
    name = re.compile(rf"(?<![a-z0-9-]){re.escape(skill.rpartition(':')[2])}(?![a-z0-9-])", re.IGNORECASE)
    return any(isinstance(text, str) and name.search(text) for text in texts)
