"""The driver and the models that the runs of an evaluation share."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from pydantic_ai.models import Model

from splox.agents import MachineAgent, load_agent, resolve_model
from splox.machine import InputError, bind

from .._drivers.base import Driver
from .._drivers.clients import KNOWN, version_of
from .._drivers.splox import SploxDriver
from .._models.metering import CLIENTS_CHOICE, DEFAULT, full_name, model_of, price_warning
from .._models.recording import Absent, Recording, profile_of
from .._results.design import OWN_CLIENT
from .._results.plan import Identity, Job
from .._results.store import Finished
from .._suite.evaluation import Evaluation
from .one_run import OneRun
from .workspace import fresh

if TYPE_CHECKING:
    from .._drivers.headless.driver import HeadlessDriver

START_GAP_SECONDS = 0.005
"""Runs that start together stay in step: all wait for the CPU, then all for the model. So their starts are spread."""


def identify(evaluation: Evaluation) -> Identity:
    """Return the digests of what is measured, the names of the models and the clients' versions. This needs no key."""
    options, cases = evaluation.options, [setup.case for setup in evaluation.setups.values()]
    judged = any(case.needs_judge for case in cases)
    settings = {arm.setting: arm for arm in evaluation.arms.values()}
    if options.replay:
        recording = Recording.read(options.replay)
        recorded = recording.models
        if not settings.keys() <= recorded.keys():
            raise InputError(f"{options.replay} has other clients or models. Give those that it was recorded with.")
        for setting, arm in settings.items():
            if (had := recording.clients.get(setting, OWN_CLIENT)) != arm.client:
                raise InputError(f"{options.replay} was recorded in {had}, not {arm.client}. Give --client {had}.")
        models, judge = {setting: recorded[setting] for setting in settings}, recording.judge_model or recording.model
        asked = [(arm.client, arm.model, models[setting]) for setting, arm in settings.items()]
        for client, typed, model in (*asked, (OWN_CLIENT, options.judge_model, judge)):
            if typed and _model_for(client, typed) != model:
                raise InputError(f"{options.replay} was recorded with {model}, not {typed}. Name that one, or none.")
    else:
        with bind(evaluation.target.machine):
            named = [case.settings.model for case in cases]
            of_cases, own = named[0] if all(named) else None, evaluation.agent.document.data.get("model")
            models = {
                setting: _model_for(arm.client, arm.model or of_cases or (own if arm.client == OWN_CLIENT else None))
                for setting, arm in settings.items()
            }
            judge = _judge_beside(models[""], options.judge_model) if judged else ""
    first = models.pop("")
    return Identity(
        **evaluation.digests(),
        model=first,
        other_models=models,
        judge_model=judge if judged else None,
        clients={name: version_of(KNOWN[name]) for name in _clients_by_setting(evaluation).values()},
    )


def price_warnings(evaluation: Evaluation, identity: Identity) -> list[str]:
    if evaluation.options.max_cost is None or evaluation.options.replay:
        return []
    with bind(evaluation.target.machine):
        names = {
            model_of(one.case, arm, identity) for one in evaluation.setups.values() for arm in evaluation.arms.values()
        }
    return [*filter(None, map(price_warning, sorted({*names, identity.judge_model or identity.model})))]


def judge_of(evaluation: Evaluation) -> str:
    """Return the model that judges, also for a suite that asks none."""
    first = identify(evaluation).model
    with bind(evaluation.target.machine):
        return _judge_beside(first, evaluation.options.judge_model)


def _judge_beside(first_model: str, asked: str | None) -> str:
    """One judge scores all arms. The model that a client chooses for itself has no name to ask it by."""
    return full_name(asked or (DEFAULT if first_model.endswith(f":{CLIENTS_CHOICE}") else first_model))


def _model_for(client: str, asked: str | None) -> str:
    return full_name(asked or DEFAULT) if client == OWN_CLIENT else KNOWN[client].model_for(asked)


def _clients_by_setting(evaluation: Evaluation) -> dict[str, str]:
    return {arm.setting: arm.client for arm in evaluation.arms.values() if arm.client != OWN_CLIENT}


class Runner:
    def __init__(self, evaluation: Evaluation, identity: Identity) -> None:
        self.evaluation, self.identity = evaluation, identity
        options, used = evaluation.options, defaultdict[str, set[str]](set)
        with bind(evaluation.target.machine):
            for arm in evaluation.arms.values():
                used[arm.client].update(model_of(setup.case, arm, identity) for setup in evaluation.setups.values())
            self._others = {name: self._headless(name, used[name]) for name in used if name != OWN_CLIENT}
            agent = self._own_agent() if OWN_CLIENT in used else None
            names = sorted({*used[OWN_CLIENT], *filter(None, [identity.judge_model])})
            if options.replay:
                profiles = Recording.read(options.replay).profiles
                self.models: dict[str, Model] = {name: Absent(name, profiles.get(name)) for name in names}
            else:
                self.models = {name: resolve_model(name) for name in names}
        self.is_local = not options.replay and any(name.partition(":")[0] == "local" for name in names)
        self.drivers: dict[str, Driver] = {**self._others}
        if agent:
            self.drivers[OWN_CLIENT] = SploxDriver(agent, self.models)
        if options.record:
            profiles = {name: profile_of(model) for name, model in self.models.items()}
            Recording(
                model=identity.model,
                other_models=identity.other_models,
                judge_model=identity.judge_model,
                clients=_clients_by_setting(evaluation),
                profiles=profiles,
            ).write(options.record)
        for name in ("runs", "downloads"):
            (evaluation.scratch / name).mkdir(exist_ok=True)
        self._last_start = 0.0

    def _own_agent(self) -> MachineAgent:
        agent, arms = load_agent(self.evaluation.agent), self.evaluation.arms.values()
        lacks_plugin = any(arm.variant != "with" and not arm.skill for arm in arms)
        if lacks_plugin and agent.file.package == self.evaluation.target.subject:
            raise InputError(
                f"The chat agent is one of {agent.file.package.name}, so it cannot run without that package. Name "
                "another in plugin.json."
            )
        return agent

    def _headless(self, name: str, models: Iterable[str]) -> "HeadlessDriver":
        from .._drivers.headless.driver import HeadlessDriver

        evaluation, wanted = self.evaluation, self.identity.clients.get(name)
        if (version := version_of(KNOWN[name])) != wanted:  # on a worker
            raise InputError(f"it has {name} {version}, and the evaluation is of {wanted}. Install that version.")
        cases, replaying = [setup.case for setup in evaluation.setups.values()], bool(evaluation.options.replay)
        return HeadlessDriver(KNOWN[name], evaluation.target.subject, cases, models, replaying=replaying)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Keep the models' connections open between runs."""
        async with AsyncExitStack() as stack:
            for model in self.models.values():
                await stack.enter_async_context(model)
            for driver in self._others.values():
                await stack.enter_async_context(driver.connected())
            yield

    async def run(self, job: Job) -> Finished:
        now = time.monotonic()
        self._last_start = max(now, self._last_start + START_GAP_SECONDS)
        await asyncio.sleep(self._last_start - now)
        arm = self.evaluation.setups[job.case].machines[job.arm]
        driver = self.drivers[self.evaluation.arms[job.arm].client]
        async with fresh(arm, self.evaluation.scratch / "runs") as machine:
            return await OneRun(self.evaluation, self.identity, self.models, job, machine).finish(driver)
