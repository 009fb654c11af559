"""The plugins that the tests host."""

import asyncio
import os
import sys
import threading
import time
from typing import Any

from pydantic import BaseModel

from a2e import (
    A2EEvent,
    A2EMessage,
    A2EPlugin,
    A2EResponse,
    EnvObservation,
    EnvPlugin,
    PluginError,
    SkillDefinition,
    SkillPlugin,
    ToolDefinition,
    ToolParameter,
    ToolPlugin,
)

seen = []
"""What the plugins of this process were asked to do."""


class Counter(EnvPlugin):
    """Behaves like the host of samples/conversation.ndjson."""

    def on_reset(self, seed, options):
        self.count = options.get("start", 0)
        return {"count": self.count}

    def on_step(self, episode_id, action):
        if action.action_type == "inc":
            self.count += action.payload.get("amount", 1)
        elif action.action_type == "slow":
            self.emit_event(A2EEvent(kind="progress", data={"pct": 50}))
            self.push("counter_changed", {"count": self.count})
        elif action.action_type == "crash":
            self.count += 1000
            os.kill(os.getpid(), 9)
        else:
            raise ValueError("unknown action")
        return EnvObservation(state={"count": self.count}, reward=1.0, done=self.count >= 10)

    def on_close(self):
        seen.append(("closed", self.count))


class AsyncCounter(Counter):
    async def on_reset(self, seed, options):
        await asyncio.sleep(0)
        return super().on_reset(seed, options)

    async def on_step(self, episode_id, action):
        await asyncio.sleep(0)
        return super().on_step(episode_id, action)


class Wall(Counter):
    BUMP = EnvObservation(state={})

    def on_step(self, episode_id, action):
        return self.BUMP


class Maze(EnvPlugin):
    """Its attributes are what plain JSON would change."""

    def on_reset(self, seed, options):
        self.visits, self.place, self.last = {(0, 0): 0}, (0, 0), None
        return {}

    def on_step(self, episode_id, action):
        self.visits[self.place] += 1
        before, self.last = self.last and self.last.action_type, action
        return EnvObservation(state={"visits": self.visits[self.place], "before": before})


class Do(A2EMessage):
    type: str = "probe/do/req"
    what: str
    value: Any = None


class Done(A2EResponse):
    type: str = "probe/do/resp"
    by: str = ""
    value: Any = None


class Ticket(A2EResponse):
    type: str = "probe/ticket/resp"
    kind: str = "bug"
    seq: int = 7


class Reading(BaseModel):
    value: float


class Probe(A2EPlugin):
    """Does as it is told, also what a plugin should not."""

    def setup(self, host, config):
        super().setup(host, config)
        self.calls = 0
        if config.get("broken"):
            raise OSError("no licence")

    def supported_messages(self):
        return {"probe/do/req": Do}

    def handle(self, msg):
        self.calls += 1
        seen.append((self.name, msg.what))
        if self.config.get("passes"):
            return None
        value = getattr(self, msg.what)(msg.value)
        return value if isinstance(value, BaseModel) else Done(by=self.name, value=value)

    def teardown(self):
        seen.append((self.name, "teardown"))

    def echo(self, value):
        return value

    def count(self, value):
        return self.calls

    def keep(self, value):
        self.config["kept"].append(value)
        return self.config["kept"]

    def settings(self, value):
        return {key: str(value) for key, value in self.config.items()}

    def fail(self, value):
        raise ValueError("out of cheese")

    def refuse(self, value):
        raise PluginError("too_hot", "Let it cool.", retryable=True, detail={"degrees": 90})

    def exit(self, value):
        sys.exit(3)

    def sleep(self, value):
        time.sleep(value)
        seen.append((self.name, "woke"))

    def block(self, value):
        threading.Event().wait()

    def spin(self, value):
        try:
            while True:
                pass
        finally:
            seen.append((self.name, "stopped spinning"))

    def garbage(self, value):
        return object()

    def ticket(self, value):
        return Ticket()

    def measure(self, value):
        return Reading(value=float("nan"))

    def deep(self, depth):
        return [self.deep(depth - 1)] if depth else []

    def big(self, value):
        return "x" * value

    def chatter(self, value):
        print("hello from the plugin")
        os.write(1, b"and from a library\n")

    def stream(self, value):
        for number in range(value):
            self.emit_event(A2EEvent(kind="progress", data={"n": number, "pad": "x" * self.config.get("pad", 0)}))
            seen.append((self.name, "emitted"))

    def stream_and_fail(self, value):
        self.stream(value)
        self.fail(value)

    def emit(self, value):
        self.emit_event(A2EEvent(req_id=value))

    def audit(self, value):
        self.audit_handle(Do(what="audit"), None, value, time.monotonic())


class AsyncProbe(Probe):
    async def setup(self, host, config):
        super().setup(host, config)
        self.loop = asyncio.get_running_loop()

    async def handle(self, msg):
        assert asyncio.get_running_loop() is self.loop
        if msg.what == "wait":
            try:
                seen.append((self.name, "wait"))
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                seen.append((self.name, "cancelled"))
                raise
        return super().handle(msg)

    async def teardown(self):
        super().teardown()


class OldStyle(Probe):
    def __init__(self, host, config):
        super().__init__(host, config)
        self.greeting = config["greeting"]

    def echo(self, value):
        return self.greeting


class Calculator(ToolPlugin):
    def list_tools(self):
        numbers = [ToolParameter(name=name, type="number", required=True) for name in "ab"]
        return [
            ToolDefinition(name="divide", description="Divide a by b.", input_parameters=numbers, tags=["math"]),
            ToolDefinition(name="step", description="A rare tool.", defer_loading=True),
        ]

    async def call_tool(self, name, arguments):
        self.emit_event(A2EEvent(kind="status", data={"tool": name}))
        return {"quotient": arguments["a"] / arguments["b"]}


class Greeter(SkillPlugin):
    def list_skills(self):
        return [SkillDefinition(name="greet", description="Say hello.", category="manners", tags=["short"])]

    def call_skill(self, name, arguments):
        return f"Hello, {arguments['who']}."


class Echo(ToolPlugin):
    def list_tools(self):
        return [ToolDefinition(name=name, description="Echo.") for name in ("echo", "divide")]

    def call_tool(self, name, arguments):
        return arguments


class Waver(Greeter):
    def list_skills(self):
        return [skill.model_copy(update={"name": "wave"}) for skill in super().list_skills()]
