"""The agent that the command line, scripts, evaluations and the daemon all run."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any

import pydantic_ai
from pydantic_ai import (
    AbstractToolset,
    Agent,
    AgentRun,
    AgentSpec,
    FunctionToolset,
    ModelResponse,
    UsageLimits,
    UserError,
)
from pydantic_ai.capabilities import CAPABILITY_TYPES

from splox.capabilities import Gateway
from splox.hooks._python.capability import PythonHooks
from splox.machine import bind, current

from .._models.default import DEFAULT
from .._models.settings import CACHED, unstored
from .._run.context import Frame, inside, run_stack
from .._run.errors import attach_work, cut_short
from .._run.host import host
from .._run.overrides import overrides
from .._run.streams import watching_answers
from .._run.tracing import start_tracing
from .._spec.find import AgentFile, agent_at, find_agent, with_root
from .._spec.output_schema import output_type
from .._spec.restrictions import check_installed
from .._spec.usable import in_turn
from .._spec.validate import CapabilityType, Entry, check_arguments, check_keys, entries
from .._store.recorder import Recorder
from .capability_types import capability_type, wrapped_type
from .defaults import default_capabilities

pydantic_ai.BANNER_ENABLED = False  # showing the banner is also what starts its check for updates

# Pydantic AI ends a run when a tool is miscalled twice in a row, which small models do and recover from.
_RETRIES = 3

log = logging.getLogger("splox")


class MachineAgent(Agent[Any, Any]):
    """A Pydantic AI agent that knows its file, heeds `overriding`, and stores its conversations."""

    file: AgentFile

    @classmethod
    def from_file(cls, path: Path | str) -> "MachineAgent":  # type: ignore[override]
        """Load the agent at `path`. Raises `InputError` unless that is in `io.splox/agents/` of a usable package."""
        return load_agent(agent_at(Path(path)))

    @asynccontextmanager
    async def iter(self, *args: Any, **options: Any) -> AsyncIterator[AgentRun[Any, Any]]:
        """Wrap a run. `run`, `run_stream` and the others all call this."""
        changes = overrides()
        options["model"] = changes.model or options.get("model")
        capabilities = [*(options.pop("capabilities", None) or ()), *changes.capabilities]
        # Left unset, Pydantic AI would warn of its default limit even after `Limits` has lifted it.
        options["usage_limits"] = copy(options.get("usage_limits")) or UsageLimits()  # a copy, as `Limits` changes it

        machine, outer, frame = in_turn(current()), run_stack(), Frame(self.file.address)
        parent = outer[-1].conversation_id if outer else machine.chat_id
        hosting, prompt = host(), args[0] if args else options.get("user_prompt")
        run = before = recorder = conversation = None
        if changes.store and not hosting:
            recorder = Recorder(machine, frame.address, parent)
        capabilities += default_capabilities(self.file, capabilities, recorder, lambda: run.compactions if run else ())
        try:
            with bind(machine), inside(frame), watching_answers() as answer:  # bound: the tree is read once per run
                async with (
                    hosting.running(self.file, prompt) if hosting else nullcontext(()) as added,
                    super().iter(*args, capabilities=[*capabilities, *added], **options) as run,
                ):
                    frame.conversation_id, before = run.conversation_id, copy(run.usage)
                    if recorder:
                        recorder.begin(run.conversation_id, run.run_id, run.all_messages())
                    yield run
            responses = [one for one in run.new_messages() if isinstance(one, ModelResponse)] if run.result else []
            if changes.store and responses and (reason := cut_short(responses[-1])):
                log.warning("%s%s", f"{self.name}: " if outer else "", reason)
        except BaseException as error:
            if run is not None:
                conversation = attach_work(error, run)
                conversation.messages = answer.settle(conversation.messages, error, run.run_id)
            raise
        finally:
            if recorder and run is not None and before is not None:
                recorder.add(conversation.messages if conversation else run.all_messages(), run.compactions)
                recorder.finish(run.usage - before)

    def _build_toolset_list(self, *args: Any, **options: Any) -> list[AbstractToolset[Any]]:
        """Leave out the agent's own functions if it has none. Two toolsets are asked in tasks, thrice at each step."""
        own, *others = super()._build_toolset_list(*args, **options)
        return others if others and isinstance(own, FunctionToolset) and not own.tools else [own, *others]


def load_agent(agent: str | AgentFile | None = None) -> MachineAgent:
    """Load an agent by name (see `find_agent`), or from a kept `AgentFile`. The same text gives the same object.

    An agent holds nothing of a machine: each run acts on the one that is current when it starts.
    Raises `InputError` for an unknown name, and `DocumentError`, with file and line, for a mistake in the file.
    """
    file = agent if isinstance(agent, AgentFile) else find_agent(agent)
    if hosting := host():
        file = hosting.kept(file)
    _check_shape(file)
    start_tracing()
    listed = entries(file.document)
    wrapped = tuple(wrapped_type(file, inner) for entry in listed if (inner := entry.wrapped))
    return _build(file, tuple(capability_type(file, entry) for entry in listed), wrapped)


@lru_cache(maxsize=256)
def _check_shape(file: AgentFile) -> None:
    check_keys(file.document)
    if file.package.kind == "installed":
        check_installed(file, entries(file.document))


@lru_cache(maxsize=256)
def _build(file: AgentFile, types: tuple[CapabilityType, ...], wrapped: tuple[CapabilityType, ...]) -> MachineAgent:
    document = file.document
    listed = entries(document)
    for entry, capability in zip(listed, types, strict=True):
        check_arguments(document, entry, capability)

    given = {key: value for key, value in document.data.items() if value is not None}
    data: dict[str, Any] = {"model": DEFAULT, "retries": _RETRIES, **given}
    model = data["model"]
    if str(model).partition(":")[0] in ("splox", "local") and Gateway not in types:
        raise document.error(("model",), f"the model {model} needs Gateway", "Add `- Gateway` to `capabilities`.")

    # Gateway gives each model what its own provider needs, a fallback too.
    data["model_settings"] = CACHED | ({} if Gateway in types else unstored(model)) | data.get("model_settings", {})
    data["capabilities"] = [entry.spec for entry in listed]
    # Inside the spec these two would be templates, in which `{{x}}` vanishes.
    instructions, description = data.pop("instructions", None), data.pop("description", None)
    texts = [instructions] if isinstance(instructions, str) else instructions or []
    answer = output_type(document)
    custom = [kind for kind in (*types, *wrapped) if kind not in CAPABILITY_TYPES.values()]
    try:
        # `Agent.from_file` is a read and then this call. Its read would not be of the text that was checked, or kept.
        agent = MachineAgent.from_spec(
            AgentSpec.from_dict(data),
            name=file.name,
            description=description,
            output_type=answer,
            instructions=[with_root(text, file.package) for text in texts],
            custom_capability_types=custom,
            capabilities=[PythonHooks()],
            defer_model_check=True,
        )
    except (ValueError, UserError) as error:
        culprit = next((entry.location for entry in listed if _fails_alone(entry, custom)), ())
        raise document.error(culprit, " ".join(str(error).split())) from error
    assert isinstance(agent, MachineAgent)
    agent.file = file
    return agent


def _fails_alone(entry: Entry, custom: list[CapabilityType]) -> bool:
    try:
        Agent.from_spec({"model": "test", "capabilities": [entry.spec]}, custom_capability_types=custom)
    except (ValueError, UserError):
        return True
    return False
