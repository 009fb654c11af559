"""Run one shell hook, confined like its package's servers."""

import asyncio
import json
import re
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream

from splox import guard
from splox.guard import scripts
from splox.guard.relay import relay
from splox.machine import SploxError, current, open_process

from .config import Handler, read_handlers

MOST_BYTES = 8 * 2**20

_NAME = r"(?:CLAUDE_)?PLUGIN_(?:ROOT|DATA)|CLAUDE_PROJECT_DIR"
_PLACEHOLDER = re.compile(rf"\$\{{({_NAME})\}}")
_ANY_PLACEHOLDER = re.compile(r"\$\{([\w.-]+)\}")
_SHELL_PIECE = re.compile(
    rf"""\\.|"(?:\\.|[^"\\])*"|(?P<literal>'[^']*')|(?P<bare>\$\{{(?:{_NAME})\}}|\$(?:{_NAME})\b)"""
)


class NoAnswer(SploxError):
    """The hook could not start, timed out, or printed what cannot be read. The text says why."""


@dataclass(frozen=True)
class Exit:
    code: int
    stdout: str
    stderr: str


async def run_handler(handler: Handler, event: Mapping[str, Any], transcript: bytes) -> Exit:
    """When this returns, or is cancelled, nothing that the hook started is left."""
    try:
        if current().is_relayed:
            return await _run_outside(handler, event, transcript)
        with ExitStack() as stack:
            argv, env, path = await asyncio.to_thread(_prepared, stack, handler, transcript)
            paths = {"agent_transcript_path": path} if handler.event == "SubagentStop" else {}
            paths |= {} if handler.portable else {"transcript_path": path}
            stdin = json.dumps({**event, **paths}, ensure_ascii=False).encode(errors="replace")
            return await _communicate(argv, env, _folder(handler), stdin + b"\n", handler.timeout)
    except (SploxError, OSError) as error:
        raise NoAnswer(str(error)) from error


async def _run_outside(handler: Handler, event: Mapping[str, Any], transcript: bytes) -> Exit:
    """Have the process outside an agent's shell run the hook, since its data folder and sandbox are there."""
    request = {"hook": _identity(handler), "event": event, "transcript": transcript.decode(errors="replace")}
    return Exit(**await asyncio.to_thread(relay, current(), do="hook", package=handler.package.name, **request))


async def answer_hook(request: Mapping[str, Any]) -> dict[str, Any]:
    """Outside the shell: run a hook for a script's agent, if its package declares that very hook."""
    declared = read_handlers(current().package(request["package"]))
    if not (handler := next((one for one in declared if _identity(one) == request["hook"]), None)):
        raise NoAnswer("its package does not declare it")
    event = {**request["event"], "cwd": str(current().workspace)}
    return guard.mask_result(asdict(await run_handler(handler, event, request["transcript"].encode())))


def _identity(handler: Handler) -> list[object]:
    return [handler.event, handler.command, None if handler.args is None else [*handler.args]]


def _folder(handler: Handler) -> Path:
    return handler.package.path if handler.portable else current().workspace


def _prepared(stack: ExitStack, handler: Handler, transcript: bytes) -> tuple[list[str], dict[str, str], str]:
    machine, package = current(), handler.package
    root, data = str(package.path.resolve()), str(machine.data_dir(package).resolve())
    env = {"CLAUDE_PLUGIN_ROOT": root, "CLAUDE_PLUGIN_DATA": data, "CLAUDE_PROJECT_DIR": str(machine.workspace)}
    options = scripts.plugin_options(machine, package)
    env |= {f"CLAUDE_PLUGIN_OPTION_{re.sub(r'[^A-Z0-9]', '_', name.upper())}": text for name, text in options.items()}
    if handler.args is None:
        argv = [shutil.which("bash") or "/bin/sh", "-c", quoted(handler.command)]
    else:
        values = {**env, "PLUGIN_ROOT": root, "PLUGIN_DATA": data}
        values |= {f"user_config.{name}": text for name, text in options.items()}
        fill = partial(_ANY_PLACEHOLDER.sub, lambda found: values.get(found[1], found[0]))
        argv = [fill(handler.command), *(handler.args if handler.portable else map(fill, handler.args))]
    if guard.standing(machine, package).permissions is None:  # the owner's script may act for the turn
        env |= machine.variables()
    argv, env = stack.enter_context(guard.confine_package(package, argv, env, _folder(handler)))

    # Its data folder is the one place that a confined hook can read. A fresh name follows no link that it left there.
    with NamedTemporaryFile(dir=data, prefix=".transcript-", suffix=".jsonl", delete=False) as file:
        stack.callback(Path(file.name).unlink, missing_ok=True)
        file.write(transcript)
    return argv, env, file.name


def quoted(command: str) -> str:
    """Make the shell expand each placeholder as one word, however it is quoted and whatever is in the path."""

    def requoted(piece: re.Match[str]) -> str:
        if piece["literal"]:
            return _PLACEHOLDER.sub(lambda found: f"'\"{found[0]}\"'", piece[0])
        return f'"{piece[0]}"' if piece["bare"] else piece[0]

    return _SHELL_PIECE.sub(requoted, command)


async def _communicate(argv: list[str], env: dict[str, str], cwd: Path, stdin: bytes, seconds: float) -> Exit:
    async with open_process(argv, env=env, cwd=cwd) as process:
        assert process.stdin and process.stdout and process.stderr
        tasks = [asyncio.create_task(_read(stream)) for stream in (process.stdout, process.stderr)]
        feeding = asyncio.create_task(_feed(process.stdin, stdin))
        try:
            async with asyncio.timeout(seconds):
                stdout, stderr = await asyncio.gather(*tasks)
                return Exit(await process.wait(), stdout, stderr)
        except TimeoutError:
            raise NoAnswer(f"it took longer than its timeout of {seconds:g} seconds") from None
        finally:
            for task in (*tasks, feeding):
                task.cancel()


async def _feed(stream: ByteSendStream, data: bytes) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):  # a hook need not read its input
        await stream.send(data)
        await stream.aclose()


async def _read(stream: ByteReceiveStream) -> str:
    data = bytearray()
    async for chunk in stream:
        data += chunk
        if len(data) > MOST_BYTES:
            raise NoAnswer(f"it printed more than {MOST_BYTES >> 20} MB")
    return data.decode("utf-8-sig", "replace").strip()
