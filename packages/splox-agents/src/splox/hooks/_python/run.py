"""Load and call the Python hooks that apply to a run."""

import asyncio
import inspect
import json
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from copy import copy, deepcopy
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import ModelMessagesTypeAdapter, RunContext, RunUsage
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_core import to_jsonable_python

from agent_plugins.documents import DocumentError, did_you_mean
from splox import guard
from splox.agents._run.context import file_of
from splox.agents._spec.find import agent_files
from splox.agents._spec.import_file import error_in, import_file
from splox.agents._spec.usable import python_trust
from splox.guard.relay import relay
from splox.machine import NAMESPACE, Package, SploxError, current, sole_cause, warn_once

from .._config import declares, packages_with
from .._dispatch import hooked
from .._events import POINTS, TOOL_POINTS, Decided, Decision, Point, PointName
from .._protocol import HookPoint, Outcome
from . import FILE
from .config import Declared, named_by, read_hooks

_IMPORT_SECONDS = 60

_running: ContextVar[frozenset[Declared]] = ContextVar("running hooks", default=frozenset())
"""An agent that a hook runs goes without that hook, which would otherwise call itself for ever."""


async def hooks_for(ctx: RunContext[Any]) -> AbstractCapability[Any]:
    declared = [one for package, path in _files_for(ctx) for one in read_hooks(package, path)]
    hooks: dict[PointName, list[PythonHook]] = {}
    for one in dict.fromkeys(declared):
        if one not in _running.get():
            function = None if current().is_relayed else await _function(one)
            hooks.setdefault(one.point, []).append(PythonHook(one, function))
    # Innermost, so that a check sees a call as it will run, after whatever a shell hook has made of it.
    return hooked(hooks, CapabilityOrdering(position="innermost"))


def _files_for(ctx: RunContext[Any]) -> list[tuple[Package, Path]]:
    agent = file_of(ctx)
    files = [(package, package.path / NAMESPACE / FILE) for package in packages_with(FILE, ctx)]
    if agent and (path := named_by(agent)):
        files.append((agent.package, path))

    trusted = []
    for package, path in files:
        obstacle, was_trusted = python_trust(package)
        if not obstacle:
            trusted.append((package, path))
        elif was_trusted or (agent and agent.package == package):  # somebody counts on these checks
            message = f"The agent does not run without the hooks of {package.name}. {obstacle}"
            guard.record("start", plugin=package.name, decision="deny", source="consent", reason=message)
            raise guard.Refused(message, "consent")
        else:
            warn_once(f"The Python hooks of {package.name} are left out. {obstacle}")
    return trusted


async def answer_python_hook(request: Mapping[str, Any]) -> dict[str, Any]:
    """Outside the shell: run a hook for a script's agent, if its package is trusted and declares that very hook."""
    package = current().package(request["package"])
    if obstacle := python_trust(package).obstacle:
        raise guard.Refused(obstacle, "consent")
    paths = [package.path / NAMESPACE / FILE] if declares(package, FILE) else []
    paths += filter(None, map(named_by, agent_files([package])))
    found = (one for path in paths for one in read_hooks(package, path) if _identity(one) == request["hook"])
    if (declared := next(found, None)) is None:
        raise SploxError("its package does not declare it")
    if declared in _running.get():
        return {}
    hook, run = PythonHook(declared, await _function(declared)), request["run"]
    run |= {
        "messages": tuple(ModelMessagesTypeAdapter.validate_json(run["messages"])),
        "usage": TypeAdapter(RunUsage).validate_python(run["usage"]),
    }
    return guard.mask_result(asdict(await hook.decide(run, request["values"])))


def _identity(declared: Declared) -> list[str]:
    return [declared.point, str(declared.path), declared.function]


async def _function(declared: Declared) -> Callable[[Point], object]:
    try:
        module = await asyncio.wait_for(_in_thread(partial(import_file, declared.path)), _IMPORT_SECONDS)
    except TimeoutError:
        raise DocumentError(declared.path, None, f"importing it takes over {_IMPORT_SECONDS} seconds") from None
    functions = {name: value for name, value in vars(module).items() if callable(value)}
    if declared.function not in functions:
        hint = did_you_mean(declared.function, functions)
        raise DocumentError(declared.path, None, f"there is no function {declared.function!r} for a hook to run", hint)
    function: Callable[[Point], object] = functions[declared.function]
    return function


@dataclass
class PythonHook:
    declared: Declared
    function: Callable[[Point], object] | None
    """None in an agent's shell. A hook's data folder is hidden there, so the process outside runs it."""

    @property
    def name(self) -> str:
        package, function = self.declared.package, self.declared.function
        return function if package.kind == "root" else f"{package.name}:{function}"

    def watches(self, at: HookPoint) -> bool:
        return not self.declared.tools or at.matches(self.declared.tools)

    async def run(self, at: HookPoint) -> Outcome:
        """The hook gets copies, so that one which runs on after its time can change nothing."""
        ctx, agent = at.ctx, file_of(at.ctx)
        run: dict[str, Any] = {"agent": agent.address if agent else "", "conversation_id": ctx.conversation_id}
        if self.function:
            return await self.decide(run | {"messages": tuple(ctx.messages), "usage": copy(ctx.usage)}, at.values)
        messages = ModelMessagesTypeAdapter.dump_json(ctx.messages, fallback=str).decode()
        run |= {"messages": messages, "usage": to_jsonable_python(ctx.usage)}
        request = {"package": self.declared.package.name, "hook": _identity(self.declared), "values": at.values}
        try:
            return Outcome(**await asyncio.to_thread(relay, current(), do="python_hook", run=run, **request))
        except SploxError as error:
            return self.failed(at.point, str(error))

    async def decide(self, run: Mapping[str, Any], values: dict[str, Any]) -> Outcome:
        """Call the function with a `t` made of the fields of the `run` and the `values` of its point."""
        said, seconds, point, machine = Decision(), self.declared.timeout, self.declared.point, current()
        data_dir = machine.data_dir(self.declared.package)
        t = POINTS[point](workspace=machine.workspace, data_dir=data_dir, _decision=said, **run, **deepcopy(values))
        deadline = time.monotonic() + seconds
        # Not `asyncio.timeout`, which would wait for a hook that ignores being cancelled.
        task = asyncio.create_task(self._call(t))
        try:
            await asyncio.wait([task], timeout=seconds)
        finally:
            finished = not task.cancel()
        if not finished or time.monotonic() > deadline:
            return self.failed(point, f"it took longer than its timeout of {seconds:g} seconds")
        if fault := task.result():
            return self.failed(point, fault)

        if said.stop is not None:
            return Outcome(stop=f"The hook {self.name} stopped the turn: {said.stop}")
        notes = [f"The hook {self.name} says: {note}" for note in said.notes]
        if said.refusal is not None:
            return Outcome(notes=notes, refusal=f"The hook {self.name} refused: {said.refusal}")
        changes = {name: value for name in t._changeable if (value := getattr(t, name)) != values[name]}
        try:
            return Outcome(json.loads(json.dumps(changes)), notes)
        except (TypeError, ValueError, RecursionError) as error:
            return self.failed(point, f"what it changed is not plain data: {error}")

    def failed(self, point: PointName, cause: str) -> Outcome:
        message = f"The hook {self.name} failed"
        if point not in (*TOOL_POINTS, "before_compaction"):
            return Outcome(stop=f"{message}: {cause}")
        warn_once(f"{message}: {cause}")
        return Outcome(refusal=f"{message}.")  # the cause may quote the very thing that the model was not to see

    async def _call(self, t: Point) -> str | None:
        """Call the function, and say what went wrong, if anything did."""
        assert self.function is not None
        _running.set(_running.get() | {self.declared})
        try:
            call = partial(self.function, t)
            returned = call() if inspect.iscoroutinefunction(self.function) else await _in_thread(call)
            if inspect.isawaitable(returned):
                returned = await returned
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # also `sys.exit()`, and a cancelling that the hook brought on itself
            return None if isinstance(sole_cause(error), Decided) else str(error_in(self.declared.path, error))
        if returned is not None:
            advice = "A hook returns nothing: it sets the fields of t, or calls t.refuse()."
            return f"it returned a {type(returned).__name__}. {advice}"
        return None


def _in_thread(work: Callable[[], Any]) -> "asyncio.Future[Any]":
    """Run `work` in a daemon thread. A pool's would keep the process from exiting while a hook hangs."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except StopIteration as error:  # asyncio cannot pass this one on
            future.set_exception(RuntimeError("StopIteration").with_traceback(error.__traceback__))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(future)
