"""The way from the agent's shell back to the gate.

A script in that shell cannot see the policy, the consents or the audit log, so it cannot be its own gate. It sends
each request, as a line of JSON, over a Unix socket to the process that started the shell.
"""

import hashlib
import json
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agent_plugins import AgentPluginError
from splox.machine import RELAY, InputError, Machine, SploxError, current, socket_folder

MAX_REQUEST_BYTES = 64 * 2**20
MAX_REQUESTS_AT_ONCE = 64

_PROXIED = ("192.0.2.1", 1)  # set aside for examples, so no real host has it
PROXIED = "{}:{}".format(*_PROXIED)
"""Where a sandbox that denies unix sockets reaches the gate's: its proxy connects the two."""

_GRANT, _SHELL_GRANT = "spx_g_", "spx_g_shell_"

Handler = Callable[[dict[str, Any]], Any]

_turn: ContextVar[Handler | None] = ContextVar("turn", default=None)
_for_script = ContextVar("for_script", default=False)


@dataclass(frozen=True)
class Conversation:
    """A handler's result that takes over the connection once the request is answered."""

    hold: Callable[[socket.socket], None]


@contextmanager
def answering_scripts(handler: Handler) -> Iterator[None]:
    """Let `handler`, in a thread of the gate, take what the scripts of this turn send with `tell_turn`."""
    token = _turn.set(handler)
    try:
        yield
    finally:
        _turn.reset(token)


def tell_turn(message: dict[str, Any]) -> Any:
    """From a script, hand `message` to the handler that its turn gave to `answering_scripts`, and get the result."""
    machine = current()
    if not machine.is_relayed:
        raise SploxError(f"The turn that started this process cannot be reached, since {RELAY} is not set.")
    return relay(machine, do="tell", message=message)


def is_answering_script() -> bool:
    """Whether this thread or task works on a script's request."""
    return _for_script.get()


def shell_grant(grant: str) -> str:
    """What the shell gets in place of a turn's grant, which cannot be worked out from it.

    The platform serves models to it, but no MCP server: the only way to those is through the gate.
    """
    if not grant.startswith(_GRANT) or grant.startswith(_SHELL_GRANT):
        return grant
    return _SHELL_GRANT + hashlib.sha256(b"shell:" + grant.encode(errors="replace")).hexdigest()


def relay(machine: Machine, **request: object) -> Any:
    """Have the gate outside do `request`. What it raises is raised here."""
    with ExitStack() as stack:
        return _send(stack, machine, request, buffering=-1)[1]


@contextmanager
def open_conversation(machine: Machine, **request: object) -> Iterator[socket.socket]:
    """`relay`, for a request whose handler returns a `Conversation`. Yields the connection to that."""
    with ExitStack() as stack:
        yield _send(stack, machine, request, buffering=0)[0]


def _send(
    stack: ExitStack, machine: Machine, request: Mapping[str, object], buffering: int
) -> tuple[socket.socket, Any]:
    token, _, path = machine.environ[RELAY].partition(":")
    if len(line := json.dumps({"token": token, **request}).encode() + b"\n") > MAX_REQUEST_BYTES:
        raise InputError(f"A request from an agent's shell can be {MAX_REQUEST_BYTES >> 20} MiB. Pass a file's path.")
    try:
        connection = stack.enter_context(_connect(path, machine.environ))
        connection.sendall(line)
        with connection.makefile("rb", buffering) as lines:
            reply = json.loads(lines.readline())
    except (OSError, ValueError) as error:
        raise SploxError(f"The gate of the turn that started this process does not answer: {error}") from error
    if "error" in reply:
        raise _rebuilt(**reply["error"])
    return connection, reply["result"]


def _connect(address: str, environ: Mapping[str, str]) -> socket.socket:
    with ExitStack() as stack:
        connection = stack.enter_context(socket.socket(socket.AF_INET if address == PROXIED else socket.AF_UNIX))
        if address != PROXIED:
            connection.connect(address)
        elif connection.connect_ex(_PROXIED):  # not every sandbox can pass a plain connection to its proxy
            connection = stack.enter_context(socket.socket())
            connection.connect(("127.0.0.1", urlsplit(environ.get("http_proxy", "")).port or 0))
            connection.sendall(f"CONNECT {PROXIED} HTTP/1.0\r\n\r\n".encode())
            with connection.makefile("rb") as lines:
                lines.readline(), lines.readline()
        return connection.dup()


@contextmanager
def serving(handler: Handler) -> Iterator[tuple[Path, str]]:
    """Answer requests for the block, in the caller's context. Yields the socket, and the value of `RELAY`."""
    token, context = secrets.token_hex(16), copy_context()
    slots, closing = threading.Semaphore(MAX_REQUESTS_AT_ONCE), threading.Event()

    def answer(connection: socket.socket) -> None:
        try:
            with connection, connection.makefile("rb") as lines, suppress(OSError, ValueError, RecursionError):
                request = json.loads(lines.readline(MAX_REQUEST_BYTES))
                if isinstance(request, dict) and secrets.compare_digest(ascii(request.pop("token", "")), ascii(token)):
                    reply = (ours := context.copy()).run(_reply, handler, request)
                    connection.sendall(json.dumps(reply, default=str).encode() + b"\n")
                    if isinstance(conversation := reply.get("result"), Conversation):
                        ours.run(conversation.hold, connection)
        finally:
            slots.release()

    def accept() -> None:
        with listener:
            while slots.acquire() and (connection := listener.accept()[0]) and not closing.is_set():
                threading.Thread(target=answer, args=(connection,), daemon=True).start()
            connection.close()

    with socket_folder("splox-gate-") as folder:
        path = str(folder / "socket")
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen()
        threading.Thread(target=accept, name="splox-relay", daemon=True).start()
        try:
            yield Path(path), f"{token}:{path}"
        finally:
            closing.set()
            with socket.socket(socket.AF_UNIX) as knock, suppress(OSError):  # closing does not wake `accept`
                knock.setblocking(False)
                knock.connect(path)


def _reply(handler: Handler, request: dict[str, Any]) -> Mapping[str, object]:
    _for_script.set(True)
    try:
        if request.get("do") == "tell" and (turn := _turn.get()):
            return {"result": turn(request["message"])}
        return {"result": handler(request)}
    except SploxError as error:
        return {"error": {"kind": type(error).__name__, "message": str(error), "fields": vars(error)}}
    except Exception as error:  # the script must hear of it, and the turn go on
        message = str(error) if isinstance(error, AgentPluginError) else f"The gate could not answer: {error!r}"
        return {"error": {"kind": SploxError.__name__, "message": message, "fields": {}}}


def _rebuilt(kind: str, message: str, fields: Mapping[str, object]) -> SploxError:
    kinds = [SploxError]
    for each in kinds:
        kinds += each.__subclasses__()
    chosen = next((each for each in kinds if each.__name__ == kind), SploxError)
    error = chosen.__new__(chosen)  # each kind has its own constructor
    error.args = (message,)
    vars(error).update(fields)
    return error
