"""The base class of environments."""

import copy
from abc import abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from a2e._errors import PluginError
from a2e._ids import new_id
from a2e._storage.snapshots import SnapshotStore
from a2e.caps.base.protocol import A2EMessage
from a2e.caps.env import protocol as env
from a2e.caps.env.protocol import EnvAction, EnvObservation, EnvState, EnvStepRequest, EnvStepResponse
from a2e.core.plugins.interface import A2EPlugin

_Outcome = EnvObservation | tuple[Mapping[str, Any], float, bool, dict[str, Any]]


@dataclass
class _Episode:
    obs: EnvObservation
    seed: int | None = None
    total_reward: float = 0.0


class EnvPlugin(A2EPlugin):
    """An environment: implement `on_reset` and `on_step`. Each hook may be `async def`.

    This class keeps the episodes, numbers their steps and saves them in snapshots. Every episode runs on a shallow copy
    of the plugin. So what `setup` puts on `self` is shared by the session's episodes, and what `on_reset` and `on_step`
    assign belongs to one.
    """

    type = "env"
    action_space: Mapping[str, Any] = {"type": "object"}
    """JSON Schema of an action."""
    state_schema: Mapping[str, Any] = {"type": "object"}
    max_episodes = 256
    """Past this, a reset closes an old episode: a finished one if there is any."""

    _episode: _Episode

    @abstractmethod
    def on_reset(self, seed: int | None, options: dict[str, Any]) -> Mapping[str, Any] | Awaitable[Mapping[str, Any]]:
        """Start an episode, and return its first state."""

    @abstractmethod
    def on_step(self, episode_id: str, action: EnvAction) -> _Outcome | Awaitable[_Outcome]:
        """Apply `action`. Return the observation, which we number, or (state, reward, done, info)."""

    def on_close(self) -> Awaitable[None] | None:
        return None

    def on_render(self, mode: str) -> Any:
        return self._episode.obs.state

    def on_plan(self) -> Sequence[Mapping[str, Any]] | Awaitable[Sequence[Mapping[str, Any]]]:
        """Return actions to suggest to the agent."""
        return []

    def on_save(self, attributes: dict[str, Any]) -> Any:
        """Return the episode's state. Override it if `attributes` holds a type that a SnapshotStore does not."""
        return attributes

    def on_restore(self, saved: Any) -> Awaitable[None] | None:
        """Restore the episode from what `on_save` returned."""
        vars(self).update(saved)
        return None

    def push(self, event_type: str, delta: Mapping[str, Any] | None = None, **fields: Any) -> None:
        """Send an EnvStatePush about this episode, or else the latest one. `fields` sets its other fields."""
        instance = self if hasattr(self, "_episode") else next(reversed(self._episodes.values()), None)
        obs = instance._episode.obs if instance else EnvObservation(state=EnvState())
        known = {"episode_id": obs.episode_id, "step_id": obs.step_num, "event_type": event_type, "delta": delta or {}}
        (self._push_callback or self.emit_event)(env.EnvStatePush.model_validate(known | fields))

    @cached_property
    def _episodes(self) -> dict[str, Self]:
        return {}

    def handle(self, msg: Any) -> A2EMessage | None:
        if type(msg) is EnvStepRequest:  # first, for speed
            instance = self._episodes.get(msg.episode_id)
            return instance._step(msg.action) if instance else None
        match msg:
            case env.EnvResetRequest(env_name=name) if self._is_named(name):
                return self._reset(msg)
            case env.EnvSpaceRequest(env_name=name) if self._is_named(name):
                return env.EnvSpaceResponse(action_space=dict(self.action_space), state_schema=dict(self.state_schema))
            case env.EnvBatchStepRequest() if self._episodes.keys() >= set(msg.episode_ids):
                return self._batch_step(msg)
            case env.EnvExpListRequest():
                found = [instance for id, instance in self._episodes.items() if msg.episode_id in (None, "", id)]
                return env.EnvExpListResponse(episodes=[instance._summary() for instance in found[: msg.limit]])
        instance = self._episodes.get(getattr(msg, "episode_id", ""))
        return instance._handle_in_episode(msg) if instance else None

    def teardown(self) -> None:
        for episode_id in list(self._episodes):
            self._close(episode_id)

    def save_state(self, store: SnapshotStore, key: str, session_id: str) -> None:
        shared, episodes = vars(self), []
        for instance in self._episodes.values():
            own = {name: value for name, value in vars(instance).items() if shared.get(name, self) is not value}
            episode = own.pop("_episode")
            saved = self.host_instance.resolve(instance.on_save(own))
            episodes.append({**vars(episode), "obs": episode.obs.model_dump(mode="json"), "saved": saved})
        store.save(f"{self.name}:{key}", {"episodes": episodes})

    def restore_state(self, store: SnapshotStore, key: str, session_id: str) -> None:
        episodes = store.load(f"{self.name}:{key}")["episodes"]
        EnvPlugin.teardown(self)
        for saved in episodes:
            obs = EnvObservation.model_validate(saved["obs"])
            instance = self._fork(_Episode(obs, saved["seed"], saved["total_reward"]))
            self.host_instance.resolve(instance.on_restore(saved["saved"]))
            self._episodes[obs.episode_id] = instance

    def _is_named(self, name: str) -> bool:
        return name in (self.name, type(self).name)

    def _fork(self, episode: _Episode) -> Self:
        self._episodes  # noqa: B018 (made before the copy, so that they share it)
        instance = copy.copy(self)
        instance._episode = episode
        return instance

    def _reset(self, msg: env.EnvResetRequest) -> env.EnvResetResponse:
        episode_id = msg.episode_id or new_id()
        instance = self._fork(_Episode(EnvObservation(episode_id=episode_id, state=EnvState()), msg.seed))
        if episode_id in self._episodes:
            self._close(episode_id)
        elif len(self._episodes) >= self.max_episodes:
            self._close(min(self._episodes, key=lambda id: not self._episodes[id]._finished()))
        state = self.host_instance.resolve(instance.on_reset(msg.seed, msg.options))
        if not isinstance(state, Mapping):
            raise TypeError(f"on_reset() must return the state as a dict, not a {type(state).__name__}")
        instance._episode.obs = EnvObservation(episode_id=episode_id, state=EnvState(state))
        self._episodes[episode_id] = instance
        return env.EnvResetResponse(obs=instance._episode.obs)

    def _step(self, action: EnvAction) -> EnvStepResponse:
        episode = self._episode
        last = episode.obs
        if last.done or last.truncated:
            raise PluginError("runtime_error", "Episode already completed. Call reset().")
        episode_id, step_num = last.episode_id, last.step_num + 1
        obs: Any = self.on_step(episode_id, action)
        if type(obs) is not EnvObservation:
            obs = self.host_instance.resolve(obs)
            if isinstance(obs, tuple) and len(obs) == 4:
                obs = EnvObservation(**dict(zip(("state", "reward", "done", "metadata"), obs, strict=True)))
            if not isinstance(obs, EnvObservation):
                raise TypeError(f"on_step() must return an EnvObservation, not a {type(obs).__name__}")
        if obs.episode_id:  # it may be a constant, and another episode's last observation
            obs = obs.model_copy()
        vars(obs).update(episode_id=episode_id, step_num=step_num)
        episode.obs = obs
        episode.total_reward += obs.reward or 0.0
        return EnvStepResponse(obs=obs)

    def _batch_step(self, msg: env.EnvBatchStepRequest) -> env.EnvBatchStepResponse:
        if len(msg.episode_ids) != len(msg.actions):
            raise PluginError("invalid_message", "episode_ids and actions must be of one length.")
        results: list[EnvStepResponse] = []
        for episode_id, action in zip(msg.episode_ids, msg.actions, strict=True):
            try:
                # A copy, because a later step of the batch may change what this state refers to.
                results.append(self._episodes[episode_id]._step(action).model_copy(deep=True))
            except Exception as error:
                code = error.code if isinstance(error, PluginError) else "runtime_error"
                taken = {"results": [result.model_dump(mode="json") for result in results]}
                raise PluginError(code, f"After {len(results)} steps of the batch: {error}", detail=taken) from error
        return env.EnvBatchStepResponse(results=results)

    def _handle_in_episode(self, msg: Any) -> A2EMessage | None:
        resolve = self.host_instance.resolve
        match msg:
            case EnvStepRequest():
                return self._step(msg.action)
            case env.EnvObserveRequest():  # observing earns no reward
                return env.EnvObserveResponse(obs=self._episode.obs.model_copy(update={"reward": 0.0}))
            case env.EnvRenderRequest():
                return env.EnvRenderResponse(render=resolve(self.on_render(msg.mode)))
            case env.EnvPlanRequest():
                return env.EnvPlanResponse(suggested_actions=list(map(EnvAction, resolve(self.on_plan()))))
            case env.EnvCloseRequest():
                self._close(msg.episode_id)
                return env.EnvCloseResponse()
        return None

    def _close(self, episode_id: str) -> None:
        self.host_instance.resolve(self._episodes.pop(episode_id).on_close())

    def _finished(self) -> bool:
        return self._episode.obs.done or self._episode.obs.truncated

    def _summary(self) -> dict[str, Any]:
        episode = self._episode
        progress = episode.obs.model_dump(include={"episode_id", "step_num", "done", "truncated"})
        return {"env_name": self.name, "seed": episode.seed, "total_reward": episode.total_reward, **progress}
