"""A real platform on loopback, in a thread, and a daemon that a test steers by hand."""

import itertools
import json
import threading
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from splox.machine import open_listener
from splox.platform._app import build_app, server_for
from splox.platform._store import people
from splox.runtime.protocol import Ack, Ended, Hello, Offer, Report, Welcome, from_platform
from tests.support.waiting import wait_until

SECONDS = 60
_names = itertools.count()


class Remote:
    """A platform's address. Whatever is opened to it is closed with `stack`."""

    def __init__(self, url, stack):
        self.url = url
        self._stack = stack

    def client(self, token=None):
        return self._stack.enter_context(Client(self.url, token))

    def dial(self, token):
        address, headers = f"ws{self.url[4:]}/v1/link", {"Authorization": f"Bearer {token}"}
        return Daemon(self._stack.enter_context(connect(address, additional_headers=headers, max_size=None)))

    def link(self, machine, **hello):
        """A daemon that has said hello for `machine`, which is what `Client.machine` returned."""
        daemon = self.dial(machine["machine_token"])
        daemon.send(Hello(**{"machine_id": machine["machine_id"], "process": "first", **hello}))
        return daemon


class Running(Remote):
    def __init__(self, server, url, stack):
        super().__init__(url, stack)
        self.app = server.config.app
        self.database = self.app.state.platform.database

    def person(self, name=None, *, usd=None, tokens=None):
        with self.database.transaction() as db:
            person_id = people.add(db, name or f"person {next(_names)}")
            people.set_budget(db, person_id, usd, tokens)
            token = people.issue_token(db, person_id, "test").token
        return self.client(token)


@contextmanager
def running(settings, port=0):
    with open_listener("127.0.0.1", port) as listener:
        server, url = server_for(build_app(settings)), f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            with ExitStack() as stack:
                yield Running(server, url, stack)
        finally:
            server.should_exit = True
            thread.join(SECONDS)


class Client(httpx2.Client):
    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, timeout=SECONDS, verify=False)  # loading roots is slow
        self.token = token

    def ok(self, method, path, body=None):
        response = self.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def machine(self, name="laptop"):
        return self.ok("POST", "/v1/machines", {"name": name})

    def chat(self, **fields):
        return self.ok("POST", "/v1/chats", fields)["id"]

    def say(self, chat, prompt="Hello", **fields):
        return self.ok("POST", f"/v1/chats/{chat}/turns", {"prompt": prompt, **fields})["id"]

    def turn(self, turn):
        return self.ok("GET", f"/v1/turns/{turn}")

    def events(self, chat, **options):
        return list(_events(self.get(f"/v1/chats/{chat}/events?follow=false", **options)))

    @contextmanager
    def following(self, chat, **options):
        with self.stream("GET", f"/v1/chats/{chat}/events", **options) as response:
            yield _events(response)


def _events(response):
    assert response.status_code == 200
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


class Daemon:
    def __init__(self, socket):
        self.socket = socket
        self._numbers = itertools.count(1)
        self._unread = []

    def send(self, message):
        self.socket.send(message.model_dump_json())

    def next(self, kind):
        while not (found := [message for message in self._unread if isinstance(message, kind)]):
            self._unread.append(from_platform(self.socket.recv(SECONDS)))
        self._unread.remove(found[0])
        return found[0]

    def welcome(self):
        return self.next(Welcome)

    def offer(self):
        return self.next(Offer)

    def report(self, turn, key, event, conversation=None):
        """Send a report, and wait until it is stored."""
        number = next(self._numbers)
        self.send(Report(number=number, turn_id=turn, key=key, event=event, conversation=conversation))
        assert self.next(Ack).number == number

    def describe(self, inventory):
        """Send an inventory, and wait until it is stored, which a report after it shows."""
        self.send(inventory)
        self.report("no turn", "any", Ended(outcome="done"))

    def end(self, turn, outcome="done", **fields):
        self.report(turn, "ended", Ended(outcome=outcome, **fields))

    def closed(self):
        """The code and reason with which the platform ends the link."""
        with pytest.raises(ConnectionClosed) as closed:
            self.next(type(None))
        return closed.value.rcvd


POSTGRES = pytest.param("postgres", marks=pytest.mark.slow)
both_databases = pytest.mark.parametrize("database", ["sqlite", POSTGRES], indirect=True)
"""For tests of the store's SQL and of concurrency."""


def begin_turn(platform, person, prompt="Hello", **fields):
    """A new machine's daemon, and the offer of a new chat's first turn."""
    machine = person.machine()
    daemon = platform.link(machine)
    person.say(person.chat(machine_id=machine["machine_id"]), prompt, **fields)
    return daemon, daemon.offer()


def refusal(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]
