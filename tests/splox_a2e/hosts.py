"""Configs for the plugins of plugins.py, and ways to talk to a host line by line."""

import json
import queue
from pathlib import Path

import pytest
import yaml

from a2e import A2EClient, A2EClientError

ROOT = Path(__file__).parents[2]
SAMPLES = Path(__file__).with_name("samples")
CHILD_ENV = {"PYTHONPATH": str(ROOT)}
CAPABILITIES = ["env", "tools", "skill", "memory", "probe"]
_TYPES = {"Counter": "env", "AsyncCounter": "env", "Wall": "env", "Calculator": "tools", "Greeter": "skill"}
_TYPES |= {"Maze": "env", "Echo": "tools", "Waver": "skill"}
MEMORY = {"name": "memory", "type": "memory", "cls": "a2e.MemoryPlugin"}


def plugin(cls, name=None, **metadata):
    path = f"tests.splox_a2e.plugins.{cls}"
    return {"name": name or cls.lower(), "type": _TYPES.get(cls, "probe"), "cls": path, "metadata": metadata}


def write_config(folder, *plugins, **settings):
    path = folder / "host.yaml"
    path.write_text(yaml.safe_dump({"plugins": list(plugins), "server": {"port": 0}, **settings}))
    return path


def client_of(transport, **options):
    return A2EClient(transport, **{"agent_caps": CAPABILITIES, **options})


class Wire:
    """A transport with no client on it."""

    def __init__(self, transport):
        self.transport = transport
        self.lines = queue.Queue()
        transport.start(self.lines.put, lambda reason: self.lines.put(b"null"))

    def send(self, message):
        self.transport.send(message if isinstance(message, bytes) else json.dumps(message).encode())

    def read(self):
        """The next message, or None when the host has ended the session."""
        return json.loads(self.lines.get(timeout=60))

    def ask(self, message):
        self.send(message)
        return self.read()

    def greet(self, **fields):
        return self.ask({"type": "handshake/req", "agent_caps": CAPABILITIES, **fields})


def error_of(function, *arguments, **options):
    with pytest.raises(A2EClientError) as raised:
        function(*arguments, **options)
    return raised.value
