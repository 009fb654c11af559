"""Fill a trace from what a client and its model say to each other, and hold the run to the case's limits."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from splox.agents.tool_names import ClientCall, own_arguments

from ..._grading.judge import NotGraded
from ..._models.wires.base import Call, Json, Reply, Request, Result
from ..._results.transcript import ToolCall, compact, line
from ..base import Task, Trace
from ..calls import Calls, Origin, all_names
from ..clients import Client, Reported
from ..rules import OWN_TOOLS, names_for
from .offer import Skill, Tools

_SHORTENED_FROM = 63  # a client cuts a tool's name that is longer
_CALLERS = ("call_tool", "call_read_only_tool")  # what the gate offers in place of very many tools
_READING = ("Bash", "Read", "exec")


class FarEnough(Exception):
    """The run has gone as far as the case wants."""


class Dialogue:
    def __init__(
        self, client: Client, task: Task, trace: Trace, skills: Mapping[str, Skill], tools: Tools, prompt: str
    ) -> None:
        self._client, self._task, self._trace, self._skills = client, task, trace, skills
        self._origins = tools.origins
        self._calls = Calls(task, trace)
        self._made: dict[str, tuple[Call, ToolCall]] = {}
        self._unreported: list[str] = []
        self._result_blocks: dict[str, Json] = {}
        self._history = [
            f"instructions: {task.case.settings.append_system_prompt}",
            *(f"skill {name}: {skill.loaded.description}" for name, skill in skills.items()),
            *tools.described,
            f"user: {prompt}",
        ]
        for name, origin in tools.origins.items():
            trace.tools.update(all_names(name, origin))
            trace.servers.add(origin["address"])

    def is_of_delegate(self, request: Request, headers: Mapping[str, str]) -> bool:
        return self._client.delegate_mark in (*headers, *request.tools)

    def asked(self, request: Request, *, delegate: bool) -> list[str]:
        """Note the results in a request. Returns the lines by which a recording knows it, or raises `FarEnough`.

        Those leave out the client's own prompt and tools, which hold the date and change with each release.
        """
        client = self._client
        for name in (*request.tools, *(() if client.shows_tools else [*client.tools, "Skill"])):
            self._trace.tools.update([name, *names_for(client.tools.get(name, name))])
        lacks_gate = client.shows_tools and not any(name.startswith(client.server_prefix) for name in request.tools)
        if lacks_gate and self._origins and not self._trace.turns:
            raise NotGraded(f"{client.name} asked the model before it had the plugin's tools")
        lines = [*self._take(request.results)]
        self._stop_at_choice()
        if delegate:
            return ["delegate", *(lines or [f"user: {self._quiet(request.said)}"])]
        if self._trace.turns == (most := self._task.case.settings.max_turns):
            self._trace.error = None if self._task.case.until_choice else f"reached max_turns ({most})"
            raise FarEnough
        self._history += lines
        return [*self._history]

    def answered(self, reply: Reply, *, delegate: bool) -> None:
        """Note a reply before the client has it. Raises `FarEnough`."""
        if reply.refused and not delegate:
            raise NotGraded("the model gave no answer: it refused, or the provider's content filter did")
        trace, parts = self._trace, [part for part in reply.parts if part]
        blocks = [{"type": "text", "text": part} if isinstance(part, str) else self._called(part) for part in parts]
        self._unreported += [block["id"] for block in blocks if "id" in block]
        trace.messages.append(line("assistant", blocks) | ({"delegate": "subagent"} if delegate else {}))
        if not delegate:
            trace.turns += 1
            trace.cut_off = reply.cut_off
            trace.output = "\n\n".join(part for part in parts if isinstance(part, str)) or trace.output
        self._stop_at_choice()

    def _stop_at_choice(self) -> None:
        if self._task.has_chosen(self._trace.skills_loaded):
            raise FarEnough

    def reported(self, report: Reported) -> None:
        """Note how a call of the model ended, or else a call that the model's code made."""
        call_id = next((one for one in self._unreported if self._is_same(report.call, one)), None)
        if call_id is None:
            self._trace.messages.append(line("assistant", [block := self._called(report.call, by_code=True)]))
            self._calls.returned(block["id"], report.result, report.failed)
            return
        self._unreported.remove(call_id)
        if report.failed:  # its result may come before or after this
            self._made[call_id][1].failed = True
            self._result_blocks.get(call_id, {})["is_error"] = True

    def _is_same(self, reported: Call, call_id: str) -> bool:
        made, entered = self._made[call_id]
        if reported.id and reported.id == made.id:
            return True
        name, arguments, _ = self._as_ours(reported)
        return name == entered.name and all(entered.arguments.get(key) == value for key, value in arguments.items())

    def _take(self, results: Sequence[Result]) -> Iterator[str]:
        """Enter the results of the open calls, and yield their lines for a recording."""
        left = [*results]
        for call_id in [*self._calls.open]:
            call, entered = self._made[call_id]
            by_id = (one for one in reversed(left) if call.id and one.id == call.id)  # some servers reuse ids
            by_name = (one for one in left if one.tool == call.name and one.id not in self._made)
            if result := next(by_id, None) or next(by_name, None):
                left.remove(result)
                failed = result.failed or entered.failed or self._client.shows_failure(call.name, result.text)
                self._result_blocks[call_id] = self._calls.returned(call_id, result.text, failed)
                if self._client.tools.get(call.name) == "Skill" and not failed:
                    self._trace.note_skill(self._full_name(str(entered.arguments.get("skill"))))
                yield from self._described(call, result)

    def _full_name(self, skill: str) -> str:
        return self._skills[skill].full_name if skill in self._skills else f"{self._client.name}:{skill}"

    def _described(self, call: Call, result: Result) -> list[str]:
        bodies = [f"skill {name}: {self._skills[name].loaded.body}" for name in self._skills_in(call)]
        text = self._quiet(result.text)
        if self._client.tools.get(call.name) == "Bash":  # a client mixes a command's output and errors in any order
            text = "\n".join(sorted(text.splitlines()))
        return [f"call of {call.name}: {compact(call.arguments)}", *bodies, f"result: {text}"]

    def _quiet(self, text: str) -> str:
        return re.sub(self._client.noise, "", text)

    def _called(self, call: Call, *, by_code: bool = False) -> Json:
        name, arguments, origin = self._as_ours(call)
        also: dict[str, list[Mapping[str, Any]]] = {call.name: [call.arguments]}
        if name == "exec" and isinstance(words := arguments.get("command"), list):  # the gate's tool for scripts
            also["Bash"] = [{"command": shlex.join(map(str, words))}]
        for skill in self._skills_in(call):
            if not (by_code and self._full_name(skill) in self._trace.skills_loaded):  # the code has counted
                for spelled in names_for("Skill"):
                    also[spelled] = [*also.get(spelled, ()), *self._calls.inputs(ClientCall("Skill", {"skill": skill}))]
            if self._task.case.until_choice or name != "skill":  # or its result will tell
                self._trace.note_skill(self._full_name(skill))
        call_id = call.id if call.id and call.id not in self._made else f"call-{len(self._made) + 1}"
        block = self._calls.called(call_id, name, arguments, origin, also)
        self._made[call_id] = call, self._calls.open[call_id]
        return block

    def _skills_in(self, call: Call) -> list[str]:
        """The skills that a call loads: by the client's tool for that, or by reading their instructions."""
        kind = self._client.tools.get(call.name, call.name)
        if kind == "Skill":
            return [name for name in self._skills if name == self._in_claudes_terms(call).get("skill")]
        text = compact(call.arguments)
        if kind not in _READING or "SKILL.md" not in text:
            return []
        patterns = {
            name: rf"(?<![\w-]){re.escape(name)}/SKILL\.md|skills/{re.escape(name)}/?[\"'\\ ;]" for name in self._skills
        }
        places = {name: found.start() for name, pattern in patterns.items() if (found := re.search(pattern, text))}
        return sorted(places, key=places.__getitem__)

    def _as_ours(self, call: Call) -> tuple[str, Json, Origin]:
        """Return the name, the arguments and the origin that the call would have had in our own agent."""
        if call.name.startswith(self._client.server_prefix):
            name, arguments = self._gates_name(call.name), call.arguments
            if name in _CALLERS and isinstance(inner := arguments.get("arguments", {}), dict):
                name, arguments = str(arguments.get("name")), inner
            return name, arguments, self._origins.get(name, {})
        kind, given = self._client.tools.get(call.name), self._in_claudes_terms(call)
        if kind == "Agent":
            delegate = str(given.get("subagent_type") or "general-purpose")
            return call.name, own_arguments(kind, given), {"agent": delegate}
        if kind in OWN_TOOLS:
            return OWN_TOOLS[kind], own_arguments(kind, given), {}
        return call.name, call.arguments, {}

    def _in_claudes_terms(self, call: Call) -> Json:
        return {self._client.keys.get(key, key): value for key, value in call.arguments.items()}

    def _gates_name(self, called: str) -> str:
        """Undo what a client does to the name of a tool: it adds a prefix, and may replace hyphens or shorten it."""
        name = called.removeprefix(self._client.server_prefix)
        if name in self._origins:
            return name
        plain = {known.replace("-", "_"): known for known in self._origins}
        close = get_close_matches(name, plain, 1) if len(called) >= _SHORTENED_FROM else []
        return plain.get(close[0] if close else name, name)
