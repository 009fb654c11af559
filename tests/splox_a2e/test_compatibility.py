"""The plugin guide's examples, and an exchange that was recorded with the protocol's first implementation."""

import json
import logging
import re
import runpy
from pathlib import Path

import pytest

import a2e
from a2e import A2EClient, A2EHostConfig, A2EServer, DirectTransport, EnvAction, EnvAPI
from a2e.caps.tools.protocol import ToolCallRequest
from a2e.core.server.executor import A2EServerRuntimeExecutor
from tests.splox_a2e.hosts import plugin
from tests.support.manual import page_path

HERE = Path(__file__).parent
GUIDE = HERE / "guide"


def test_the_guides_test_runs(monkeypatch):
    monkeypatch.syspath_prepend(GUIDE)
    response = runpy.run_path(str(GUIDE / "try_counter.py"))["resp"]
    assert (response.episode_id, response.observation.state.count) == ("ep_1", 0)


def test_the_guides_counter_plays_an_episode_from_the_guides_yaml(stack, connect):
    env = EnvAPI(connect(stack.enter_context(A2EServer(A2EHostConfig.from_yaml(GUIDE / "host.yaml")))))
    episode = env.reset("counter_env").episode_id
    actions = [{"action_type": "dec"}, EnvAction(action_type="inc", payload={"amount": 11})]
    steps = [env.step(episode, action).obs for action in actions]
    assert [(obs.step_num, obs.state["count"], obs.reward, obs.done) for obs in steps] == [
        (1, -1, -1, False),
        (2, 10, 1, True),
    ]
    assert env.observe(episode).state == {"count": 10}
    assert env.is_done(episode)
    assert env.close(episode).closed


def test_the_guides_counter_keeps_sessions_apart_in_one_store(host, connect, monkeypatch):
    monkeypatch.syspath_prepend(GUIDE)
    entry = {"name": "counter", "type": "env", "cls": "my_package.counter.CounterEnv"}
    server = host(entry, snapshot_store={"config": {"root": "snapshots"}})
    clients = {amount: connect(server) for amount in (3, 5)}
    for amount, client in clients.items():
        EnvAPI(client).step("ep_1", {"action_type": "inc", "payload": {"amount": amount}})
    for amount, client in clients.items():
        assert EnvAPI(connect(server, session_id=client.session_id)).observe("ep_1").state.count == amount


def test_the_guides_skeleton_loads(host, connect, monkeypatch):
    monkeypatch.syspath_prepend(GUIDE)
    client = connect(
        host({"name": "mine", "type": "custom", "cls": "my_package.skeleton.MyPlugin"}), agent_caps=["custom"]
    )
    assert [entry.capability for entry in client.capabilities()] == ["custom"]


def test_the_guides_streaming_plugin(host, connect, monkeypatch):
    monkeypatch.syspath_prepend(GUIDE)
    client = connect(host({"name": "stream", "type": "tool", "cls": "my_package.streaming.MyStreamingPlugin"}))
    events = []
    reply = client.rpc(ToolCallRequest(tool_name="any", arguments={}), event_callback=events.append)
    assert reply.result == "complete"
    assert [(event.type, event.data["pct"], event.seq) for event in events] == [
        ("tool/event", 50, 0),
        ("invoke/event", 100, 1),
    ]


def test_a_host_started_as_the_sdk_does_it(monkeypatch, stack):
    monkeypatch.syspath_prepend(GUIDE)
    logger = logging.getLogger("sdk")
    host_end, client_end = DirectTransport(logger), DirectTransport(logger=logger)
    host_end.connect(client_end)
    with pytest.raises(ConnectionError, match="leads to no host"):
        A2EClient(client_end, logger).connect()
    executor = A2EServerRuntimeExecutor(A2EHostConfig.from_yaml(GUIDE / "host.yaml"), host_end, logger)
    stack.callback(executor.stop)
    executor.start()
    with A2EClient(client_end, logger, agent_caps=["env"]) as client:
        assert EnvAPI(client).reset("counter_env").episode_id == "ep_1"


def test_the_public_modules_are_those_of_the_reference():
    paths = (path.relative_to(a2e.__path__[0]).with_suffix("") for path in Path(a2e.__path__[0]).rglob("*.py"))
    paths = [path for path in paths if not any(part.startswith("_") for part in path.parts)]
    section = page_path("a2e-reference.md").read_text().partition("## Modules")[2].partition("\n## ")[0]
    listed = re.findall(r"`(a2e\.[a-z.<>]+)`", section)
    assert {".".join(("a2e", *path.parts)) for path in paths} == {
        module.replace("<name>", name) for module in listed for name in ("env", "tools", "skills", "memory")
    }


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return list(map(shape, value)) if isinstance(value, list) else type(value)


@pytest.mark.parametrize("over", ["direct", "stdio", "http"])
def test_the_recorded_exchange_replays(host, wire, over):
    line = wire(host(plugin("Counter", "counter_env"), over=over))
    recording = (HERE / "samples/conversation.ndjson").read_text()
    recorded_episode = episode = "11aeefbb-7563-4ee0-bafe-72e1c90d4cc2"
    for entry in map(json.loads, recording.splitlines()):
        recorded = json.loads(json.dumps(entry["msg"]).replace(recorded_episode, episode))
        if entry["dir"] == "c2s":
            line.send(request := recorded)
            continue
        ours = line.read()
        if recorded["type"] == "env/close/resp":
            recorded["req_id"] = request["id"]  # without it, the recorded host's own client times out
        if recorded["type"] == "error":
            ours["detail"].pop("exception", None)  # an open object
        assert shape(ours) == shape(recorded)
        for field in ("type", "req_id", "code", "accepted_caps", "ok", "kind", "data", "seq", "step_id", "delta"):
            assert ours.get(field) == recorded.get(field)
        if "obs" in recorded:
            episode = ours["obs"]["episode_id"]
            for field in ("step_num", "state", "done", "reward"):
                assert ours["obs"][field] == recorded["obs"][field]
    assert request["type"] == "shutdown"
    assert line.read() is None
