"""Set one run up, hand it to a driver, and grade what comes back."""

import asyncio
import json
import shlex
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from pydantic_ai.exceptions import ModelAuthenticationError, ModelNotFoundError
from pydantic_ai.models import Model

from agent_plugins import StdioServer
from agent_plugins.documents import did_you_mean
from splox import guard
from splox.agents import explain
from splox.machine import Containment, InputError, Machine, sole_cause
from splox.plugins import stop_servers

from .._drivers.base import Driver, Task, Trace
from .._grading.inputs import files_in
from .._grading.score import grade, storable
from .._mocks.as_mcp import Tools
from .._mocks.server import Aborted, MockServer, MockSession
from .._models.judge import Judge
from .._models.metering import Meter, model_of
from .._models.recording import RunRecording, recording_path
from .._results.plan import Identity, Job, now
from .._results.schema import Abort, PartialReason, RunResult
from .._results.store import Finished, trace_path
from .._results.transcript import Run, compact, said
from .._suite.evaluation import Evaluation
from .workspace import prepare

ENVIRONMENT = "system:environment"


class OneRun:
    def __init__(
        self, evaluation: Evaluation, identity: Identity, models: Mapping[str, Model], job: Job, machine: Machine
    ) -> None:
        self.evaluation, self.job, self.machine = evaluation, job, machine
        self.options, self.arm, self.setup = evaluation.options, evaluation.arms[job.arm], evaluation.setups[job.case]
        target = evaluation.target_of(self.arm)
        self.case, self.prompt, self.subject = self.setup.case, self.setup.case.prompt, target.subject
        self.containment = machine.containment or Containment()
        self.result, self.trace = RunResult(number=job.number, started_at=now(), trace_path=trace_path(job)), Trace()
        self.warnings: dict[str, None] = {}
        self.recording = None
        if folder := self.options.replay or self.options.record:
            plugin = target.subject.path if target.subject else target.root
            places = {"SPLOX_RUN": machine.workspace.parent, "SPLOX_PLUGIN": plugin, "SPLOX_TREE": machine.tree}
            name, replaying = target.subject.name if target.subject else None, bool(self.options.replay)
            self.recording = RunRecording(recording_path(folder, job), places, name, replaying)
        self.meter = Meter(model_of(self.case, self.arm, identity), self.recording)
        judge = identity.judge_model or ""
        self.judge = Judge(models.get(judge), Meter(judge, self.recording))
        self.mocks = MockSession(self.judge, self.case.settings.max_turns)

    async def finish(self, driver: Driver) -> Finished:
        result, stop = self.result, None
        try:
            if self.recording and self.recording.replaying:
                self.recording.load()
            await prepare(self.machine, self.case, self.evaluation.scaffold_sandbox, scaffold=self._scaffolds())
            given = files_in(self.machine.workspace)
            try:
                await self._act(driver)
            except* Aborted as group:
                aborted = sole_cause(group)
                assert isinstance(aborted, Aborted)
                result.score = 0
                result.aborted = Abort(server=aborted.server, tool=aborted.tool, reason=storable(aborted.reason))
            else:
                if self.evaluation.sandbox:  # or a server could swap a graded file for a link to the person's
                    await asyncio.to_thread(stop_servers, self.machine)
                await self._grade(sorted(files_in(self.machine.workspace) - given))
            if self.recording and not self.recording.replaying:
                await asyncio.to_thread(self.recording.save)
        except Exception as error:
            if isinstance(sole_cause(error), InputError):  # a mistake in the agent's file: no run can be made
                raise
            result.score, result.passed, result.error = None, False, explain(error)
            stop = _reason_to_stop(sole_cause(error))
        return self._finished(stop)

    def _scaffolds(self) -> bool:
        """Return whether to run the scaffold. Unless a flag says, a replay does as the recorded run did."""
        chosen, recording = self.options.scaffold, self.recording
        if recording and recording.replaying:
            return recording.scaffolded if chosen is None else chosen
        if recording:
            recording.scaffolded = chosen is not False
        return chosen is not False

    async def _act(self, driver: Driver) -> None:
        servers: dict[str, Tools] = {
            address: MockServer(name, self.case.mocks[name], self.mocks)
            for address, name in self.setup.mocked.items()
            if address.partition("/")[0] not in self.machine.refused
        }
        environment, outcome = self.case.environment, dict[str, Any]()
        async with AsyncExitStack() as stack:
            if environment:
                self.result.seed = environment.seed(self.job.number)
                playing = environment.episode(self.job.number, self.machine.workspace, outcome)
                episode = await stack.enter_async_context(playing)
                self.prompt, servers = f"{self.prompt}\n\n{episode.briefing}".strip(), {ENVIRONMENT: episode, **servers}
            task = Task(self.prompt, self.case, self.machine, self.subject, servers, self.meter, self._answer)
            started = time.monotonic()
            try:
                await driver.run(task, self.trace)
            finally:
                self.result.error, self.result.duration_seconds = self.trace.error, round(time.monotonic() - started, 3)
        self.result.outcome = json.loads(compact(outcome)) if environment else None

    def _warn(self, message: str) -> None:
        self.warnings[message.strip()] = None

    def _answer(self, question: guard.Question) -> guard.Answer | None:
        """Nobody is asked. What stays inside the run, or was accepted for this evaluation, goes ahead."""
        plugin = question.tool.partition("/")[0]
        was_accepted = self.subject and plugin == self.subject.name and not self.options.package
        # A question without action types is a hook's, or about installing, and only a person settles those.
        if question.verdict.action_types and (
            plugin == "builtin" or was_accepted or self.containment.allows(question.tool)
        ):
            return "once"
        self._warn(f"The gate refused {question.tool}, as nobody can be asked. To allow it: {question.command}")
        return None

    async def _grade(self, files: list[str]) -> None:
        seen, indicators, graders = self.trace, self.setup.indicators, self.case.graders
        if self.arm.variant == "without":
            graders = [grader for grader in graders if grader.name not in indicators]
        elif self.arm.variant == "with":
            self._explain_missing_servers()
            for tool in sorted({tool for grader in graders for tool in grader.tools()} - seen.tools):
                hint = did_you_mean(tool, seen.tools)
                self._warn(f"A grader of {self.case.name} names the tool {tool}, which the agent does not have. {hint}")
        run = Run(
            prompt=self.prompt,
            output=seen.output,
            tool_calls=seen.calls,
            workspace=self.machine.workspace,
            files=files,
            trace=seen.messages,
            mock_calls=self.mocks.calls,
            outcome=self.result.outcome,
            skills=seen.skills_loaded,
        )
        await grade(run, graders, indicators, self.judge, self.result)

    def _explain_missing_servers(self) -> None:
        """Warn if a folder's server gave no tools. It runs in our Python, without the project's code or downloads."""
        target, subject = self.evaluation.target, self.subject
        servers = subject.plugin.servers.items() if subject and not target.wheel else ()
        local = {f"{subject.name}/{name}" for name, one in servers if subject and isinstance(one, StdioServer)}
        if local <= self.trace.servers:
            return
        if (target.root / "pyproject.toml").is_file():
            self._warn(
                "If the server needs the project's code or dependencies, build the wheel and evaluate that file."
            )
        elif not target.trusted and not self.options.package:
            self._warn(
                "A folder's server reads only that folder, and cannot download its code as uvx and npx do. Install the "
                "plugin and evaluate it by --package, or pass --trust-plugin if it is yours."
            )

    def _finished(self, stop: PartialReason | None) -> Finished:
        result, meter, judging = self.result, self.meter, self.judge.meter
        result.turns = self.trace.turns
        result.input_tokens, result.output_tokens = meter.input_tokens, meter.output_tokens
        result.cost_usd, result.judge_cost_usd = round(meter.cost, 10), round(judging.cost, 10)
        result.served_by = meter.served_by
        ablated = self.evaluation.arms.get("without", self.arm).skill
        result.skills_loaded = self.trace.skills_loaded or None
        loaded = (name.rpartition(":") for name in self.trace.skills_loaded)
        own = [skill for plugin, _, skill in loaded if self.subject and plugin == self.subject.name]
        result.skill_used = any(ablated in (None, skill) for skill in own)
        result.plugin_used = result.skill_used or bool(self.subject and self.subject.name in self.trace.plugins_called)
        for unpriced in filter(None, (meter.unpriced, judging.unpriced)):
            self._warn(f"The price of {unpriced} is not known, so its cost counts as 0.")
            stop = stop or ("cost_ceiling" if self.options.max_cost is not None else None)
        result.refused_calls = sorted(map(storable, self.containment.refused)) or None
        for tool, reason in self.containment.refused.items():
            fix = f"A low score may come from that. Mock it, or pass --allow-effects {shlex.quote(tool)}."
            self._warn(storable(f"{tool} was refused: it could change something outside the run, as {reason}. {fix}"))
        if self.trace.cut_off and result.score is not None:
            result.cut_off, result.error = True, "the model's token limit cut its answer off"
        result.warnings = [*self.trace.warnings, *self.warnings] or None
        result.error = result.error and storable(result.error)
        transcript = "".join(f"{compact(entry)}\n" for entry in (said("user", self.prompt), *self.trace.messages))
        clean = result.score is not None and not result.error and not result.aborted
        return Finished(
            case=self.job.case,
            arm=self.job.arm,
            run=result,
            transcript=guard.mask_known(transcript),
            mock_recordings={name: storable(text) for name, text in self.mocks.recordings.items() if clean},
            stop=stop,
        )


def _reason_to_stop(error: BaseException) -> PartialReason | None:
    if isinstance(error, ModelAuthenticationError):
        return "auth_failed"
    return "provider_failed" if isinstance(error, ModelNotFoundError) else None
