"""Each test runs with the sync API, and again with the async one."""

import asyncio
import inspect
import time
from pathlib import Path

import pytest

import a2e
from a2e import AsyncA2EClient, EnvAPI, MemoryAPI, MemoryEntry, SkillAPI, ToolAPI
from tests.splox_a2e import plugins
from tests.splox_a2e.hosts import MEMORY, error_of, plugin


class Blocking:
    def __init__(self, api, run):
        self._api, self._run = api, run

    def __getattr__(self, name):
        method = getattr(self._api, name)
        return (
            (lambda *args, **options: self._run(method(*args, **options)))
            if inspect.iscoroutinefunction(method)
            else method
        )


@pytest.fixture(params=["sync", "async"])
def api(request, host, connect, stack):
    def start(name, *entries):
        if request.param == "sync":
            return getattr(a2e, name)(connect(host(*entries)))
        client = AsyncA2EClient(host(*entries).start())
        run = stack.enter_context(asyncio.Runner()).run
        run(client.connect())
        stack.callback(lambda: run(client.disconnect()))
        return Blocking(getattr(a2e, f"Async{name}")(client), run)

    return start


def inc(amount):
    return {"action_type": "inc", "payload": {"amount": amount}}


def test_episodes_and_environments_are_kept_apart(api):
    env = api("EnvAPI", plugin("Counter"), plugin("AsyncCounter", "other"))
    first, second, third = (env.reset(name, seed=7).episode_id for name in ("counter", "counter", "other"))
    assert [reply.obs.state.count for reply in env.batch_step([first, second, first], [inc(1), inc(10), inc(2)])] == [
        1,
        10,
        3,
    ]
    assert "all of one environment" in error_of(env.batch_step, [first, third], [inc(1), inc(1)]).message
    assert env.step(third, inc(4)).obs.state.count == 4
    assert (env.is_done(first), env.is_done(second)) == (False, True)
    assert (env.observe(first).step_num, env.render(first), env.plan(first)) == (2, {"count": 3}, [])
    assert [(item["seed"], item["total_reward"]) for item in env.episodes()] == [(7, 2.0), (7, 1.0), (7, 1.0)]
    assert len(env.episodes(limit=2)) == 2
    assert env.space("other").action_space == {"type": "object"}

    assert env.close(first).closed
    assert plugins.seen == [("closed", 3)]
    assert "No episode" in error_of(env.step, first, inc(1)).message
    assert "already completed" in error_of(env.step, second, inc(1)).message
    assert error_of(env.reset, "maze").message == "No environment is named 'maze'. Plugins asked: counter, other."


def test_a_batch_that_fails_tells_which_steps_were_taken(api):
    env = api("EnvAPI", plugin("Counter"))
    episode = env.reset("counter").episode_id
    error = error_of(env.batch_step, [episode, episode], [inc(2), {"action_type": "fly"}])
    assert [result["obs"]["state"] for result in error.detail["results"]] == [{"count": 2}]


def test_past_max_episodes_a_finished_one_is_closed_first(api, monkeypatch):
    monkeypatch.setattr(plugins.Counter, "max_episodes", 2)
    env = api("EnvAPI", plugin("Counter"))
    running, finished = env.reset("counter").episode_id, env.reset("counter").episode_id
    env.step(finished, inc(10))
    latest = env.reset("counter").episode_id
    assert [item["episode_id"] for item in env.episodes()] == [running, latest]


def test_an_episode_in_play_keeps_its_step_number_while_many_others_start(host, connect, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "guide")  # its counter takes the number from the request
    guides = {"name": "guide", "type": "env", "cls": "my_package.counter.CounterEnv"}
    env = EnvAPI(connect(host(plugin("Counter", priority=1), guides)))
    episode, numbers = env.reset("guide").episode_id, []
    for _ in range(3):
        for _ in range(600):
            env.reset("counter")
        numbers.append(env.step(episode, {"action_type": "inc"}).obs.step_num)
    assert numbers == [1, 2, 3]


def test_pushes_reach_their_callback(api):
    env = api("EnvAPI", plugin("Counter"))
    pushes = []
    env.on_push(pushes.append)
    episode = env.reset("counter").episode_id
    env.step(episode, {"action_type": "slow"})
    env.remove_push_callback(pushes.append)
    env.step(episode, {"action_type": "slow"})
    assert [(push.episode_id, push.event_type, push.delta) for push in pushes] == [
        (episode, "counter_changed", {"count": 0})
    ]


def test_tools(api):
    tools = api("ToolAPI", plugin("Calculator"))
    for options, names in [
        ({}, ["divide"]),
        ({"include_deferred": True}, ["divide", "step"]),
        ({"query": "RARE"}, ["step"]),
        ({"tags": ["art"]}, []),
    ]:
        assert [tool.name for tool in tools.list(**options)] == names
    events = []
    assert tools.call("divide", {"a": 6, "b": 4}, on_event=events.append).data == {"quotient": 1.5}
    assert [event.data for event in events] == [{"tool": "divide"}]
    failed = tools.call("divide", {"a": 6, "b": 0})
    assert (failed.success, failed.error_code, failed.error) == (False, "tool_error", "division by zero")
    assert tools.call("multiply").error_code == "unknown_tool"


def test_skills(api):
    skills = api("SkillAPI", plugin("Greeter"))
    assert [skill.name for skill in skills.discover(tags=["short"], categories=["manners"])] == ["greet"]
    assert skills.discover(categories=["sports"]) == []
    assert skills.call("greet", {"who": "Zoë"}).data == "Hello, Zoë."
    assert skills.call("greet").error_code == "skill_error"
    assert skills.call("wave").error_code == "unknown_skill"


def test_memory(api, monkeypatch):
    memory = api("MemoryAPI", MEMORY)
    assert memory.remember("city", "Zürich", tags=["travel"], score=0.5) == ([{"key": "city"}], [])
    memory.remember("code", 1234, ttl=3600)
    memory.store([MemoryEntry(key={"a": 1, "b": 2}, content="Fly to Zürich", tier="episodic", tags=["travel"])])
    assert (memory.recall({"b": 2, "a": 1}), memory.recall("nothing", "default")) == ("Fly to Zürich", "default")
    assert [entry.content for entry in memory.retrieve(query="ZÜRICH")] == ["Fly to Zürich", "Zürich"]
    assert len(memory.retrieve(tags=["travel"], min_score=0.9)) == len(memory.retrieve(limit=1)) == 1
    assert error_of(memory.forget).code == "invalid_message"
    assert memory.forget([], tier="working") == memory.forget([], ["travel"]) == memory.forget([]) == 0
    assert (memory.forget(tags=[], tier="working"), memory.retrieve([])) == (0, [])
    assert memory.forget(tags=["travel"], tier="working") == 1

    assert memory.recall("code") == 1234
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert memory.recall("code") is None

    memory.init("other")
    assert memory.retrieve() == []
    monkeypatch.setattr(a2e.MemoryPlugin, "max_entries", 1)
    memory.remember("one", 1)
    assert error_of(memory.remember, "two", 2).code == "memory_full"


def test_episodes_that_are_given_one_observation_object_stay_apart(host, connect):
    env = EnvAPI(connect(host(plugin("Wall"))))
    first, second = env.reset("wall").episode_id, env.reset("wall").episode_id
    steps = [env.step(episode, {}).obs for episode in (first, second, first, second)]
    assert [(obs.episode_id, obs.step_num) for obs in steps] == [(first, 1), (second, 1), (first, 2), (second, 2)]


def test_one_tag_or_key_needs_no_list_around_it(host, connect):
    client = connect(host(plugin("Calculator"), plugin("Greeter"), MEMORY))
    assert [tool.name for tool in ToolAPI(client).list(tags="math")] == ["divide"]
    assert [skill.name for skill in SkillAPI(client).discover("short", "manners")] == ["greet"]
    memory = MemoryAPI(client)
    memory.remember({"user": 1}, "Oslo", tags="city")
    assert [entry.tags for entry in memory.retrieve({"user": 1}, tags="city")] == [["city"]]
