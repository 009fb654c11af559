"""What Splox adds to Pydantic AI: in a turn of 20 steps, and before the first request of `splox run`."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from mcp import Client, StdioServerParameters
from pydantic_ai import Agent, Tool

from scripts.benchmarks._measure import median_pair, medians, report
from splox import plugins
from splox.agents import load_agent
from splox.machine import Machine, bind
from tests.support.installed import install, probe
from tests.support.model import ScriptedModel, by_step, call
from tests.support.tree import write_plugin

STEPS = 20
TOOLS = ("get_one", "get_two", "get_three", "get_four", "get_five")
AGENT = "name: Assistant\ncapabilities: [Gateway, Plugins, Limits: {request_limit: 100}]\ninstructions: Work.\n"
BARE = "import os, pydantic_ai; pydantic_ai.Agent(os.environ['SPLOX_MODEL'], instructions='Work.').run_sync('Go.')"


def machine(folder: Path, count: int, *, skills: bool) -> dict[str, str]:
    """A tree of installed, sealed plugins, each with a confined server of five tools, listed once."""
    variables = {"SPLOX_TREE_DIR": str(folder / "tree"), "SPLOX_HOME": str(folder / "home")}
    write_plugin(folder / "tree", files={"io.splox/agents/assistant.yaml": AGENT})
    for number in range(count):
        with bind(Machine.from_environment(os.environ | variables)):
            install(f"p{number}", skills=[f"skill-{number}"] if skills else [], **probe(*TOOLS))
            asyncio.run(plugins.cached_tools(f"p{number}/srv"))
            plugins.stop_servers()
    return variables


def turn(folder: Path, model: ScriptedModel) -> bool:
    """Both call the same MCP server, warm. Ours also confines it, passes the gate, audits and stores the turn."""
    os.environ.update(machine(folder, 1, skills=False))
    model.script(by_step(*[call("p0__get_one", step=step) for step in range(STEPS - 1)], "done"))

    with asyncio.Runner() as runner:
        ready, finished = runner.get_loop().create_future(), asyncio.Event()

        async def hold_client() -> None:
            root = folder / "tree/plugins/p0"
            env = {"PLUGIN_ROOT": str(root), "PLUGIN_DATA": str(folder)}
            server = StdioServerParameters(command=sys.executable, args=["-S", str(root / "server.py")], env=env)
            async with Client(server) as client:
                ready.set_result(client)
                await finished.wait()

        holder = runner.get_loop().create_task(hold_client())
        client = runner.get_loop().run_until_complete(ready)

        async def forward(name: str, **arguments: object) -> str:
            return (await client.call_tool(name, arguments)).content[0].text

        schema = {"type": "object", "properties": {}}
        tools = [Tool.from_schema(partial(forward, name), f"p0__{name}", None, schema) for name in TOOLS]
        bare = Agent(model.env["SPLOX_MODEL"], instructions="Work.", tools=tools)

        def run(agent: Agent) -> None:
            usage = runner.run(agent.run("Go.")).usage
            assert (usage.requests, usage.tool_calls) == (STEPS, STEPS - 1)

        rivals = (partial(run, load_agent()), partial(run, bare))
        medians(*rivals, rounds=2)
        ours, peer = medians(*rivals, rounds=25)
        finished.set()
        runner.get_loop().run_until_complete(holder)
    return report(f"A turn of {STEPS} steps, against bare Pydantic AI", ours * 1000, peer * 1000, at_most=1.25)


def first_request(folder: Path, model: ScriptedModel) -> bool:
    """From starting `splox run`, or a script with no tool at all, until the model has its first request."""
    arrivals = []
    model.script(lambda request: arrivals.append((time.perf_counter(), len(request.tools))) or "ok")
    machines = {count: machine(folder / str(count), count, skills=True) for count in (200, 1, 30)} | {0: {}}
    seconds: dict[int, list[float]] = {count: [] for count in machines}
    for _ in range(16):
        for count, variables in machines.items():
            command = [sys.executable, *(["-m", "splox.cli", "run", "Go."] if count else ["-c", BARE])]
            started = time.perf_counter()
            subprocess.run(command, env=os.environ | variables, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            arrived, tools = arrivals[-1]
            assert tools == 6 * count if count <= 1 else 6 < tools < 100  # the others are found by search
            seconds[count].append(arrived - started)
    many, one, some, bare = ([1000 * each for each in samples[1:]] for samples in seconds.values())
    what = "The first request with"
    quick = report(f"{what} 30 plugins, against a bare Pydantic AI script", *median_pair(some, bare), at_most=1.1)
    return report(f"{what} 200 plugins (1,000 tools), against one", *median_pair(many, one), at_most=1.3) and quick


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel(record=False) as model:
        os.environ.update(model.env, PYDANTIC_AI_NO_BANNER="1")  # the banner checks for updates
        met = [measure(Path(scratch, measure.__name__), model) for measure in (turn, first_request)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
