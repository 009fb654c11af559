"""Real platform processes that share a database, and what happens when one of them, or the database, goes."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import psycopg
import pytest

from splox.platform._local import set_up_local
from splox.platform._settings import load_settings
from splox.runtime.protocol import Asked, Close, Delta, Said
from tests.splox_runtime.daemon.rig import Process
from tests.splox_runtime.platform.harness import POSTGRES, Remote, begin_turn, both_databases
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@contextmanager
def process(*arguments):
    with NamedTemporaryFile() as log:
        child = Process(["-m", "splox.platform", *arguments, "--port", "0"], os.environ, Path(log.name))
        try:
            yield child
        finally:
            child.kill()


@both_databases
def test_a_machine_linked_to_one_process_serves_a_chat_on_the_other_and_outlives_a_kill(database):
    with ExitStack() as stack:
        children = [stack.enter_context(process("serve", "--database", database)) for _ in range(2)]
        one, two = (Remote(child.line(), stack) for child in children)
        token, login = set_up_local(load_settings(database=database))
        machine, ada = vars(login), two.client(token)
        daemon = one.link(machine)
        daemon.welcome()
        chat = ada.chat()
        with ada.following(chat) as live:
            turn = ada.say(chat)
            offer = daemon.offer()
            assert two.client(offer.grant).ok("GET", "/v1/me")["turn_id"] == turn
            daemon.send(Delta(turn_id=turn, text="Let me"))
            assert [next(live)["type"] for _ in range(3)] == ["prompted", "started", "delta"]
            daemon.report(turn, "q", Asked(tool="t", text="?"))
            ada.ok("POST", f"/v1/turns/{turn}/answers", {"question": "q", "answer": "once"})
            assert daemon.offer().answers == {"q": "once"}

            # The same entries through both processes at once are stored once, and reach the reader in order.
            def post(number):
                entry = {"key": f"{number // 2}", "conversation": "c", "event": {"type": "said", "text": "."}}
                scripts[number % 2].ok("POST", f"/v1/turns/{turn}/entries", [entry])

            scripts = [platform.client(offer.grant) for platform in (one, two)]
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(post, range(60)))
            assert [next(live)["id"] for _ in range(32)] == list(range(4, 36))

            taker = two.link(machine, process="second")
            assert daemon.closed().code == Close.REPLACED
            daemon = one.link(machine, process="third")
            assert taker.closed().code == Close.REPLACED
            daemon.report(turn, "said", Said(text="Done."))
            children[0].kill()
            daemon = two.link(machine, process="third", again=True)
            assert daemon.offer().grant == offer.grant
            daemon.report(turn, "said", Said(text="Done."))
            daemon.end(turn)
            assert [next(live)["type"] for _ in range(2)] == ["said", "ended"]

            children[1].popen.send_signal(signal.SIGTERM)
            assert list(live) == []
        assert children[1].exit_code() == 0
        assert children[1].log.read_text() == "Serving. Model providers: none.\n"


def test_the_platform_of_splox_up_is_healthy_once_its_machine_is_linked(monkeypatch):
    _, earlier = set_up_local(load_settings())
    monkeypatch.setenv("SPLOX_MACHINE_TOKEN", earlier.machine_token)
    with ExitStack() as stack:
        said = json.loads(stack.enter_context(process("local")).line())
        assert (said["machine_id"], said["machine_token"]) == (earlier.machine_id, earlier.machine_token)
        assert said["page"] == f"{said['url']}/#token={said['user_token']}"
        platform = Remote(said["url"], stack)
        person = platform.client(said["user_token"])
        assert person.get("/healthz").status_code == 503
        daemon = platform.link(said)
        daemon.welcome()
        assert person.get("/healthz").status_code == 200
        assert person.ok("GET", "/v1/models") == {"default": None, "models": ["local"], "providers": []}

        _, renewed = set_up_local(load_settings())  # as after machine.json was lost
        assert renewed.machine_id == earlier.machine_id
        assert daemon.closed().code == Close.REFUSED


@pytest.mark.parametrize("database", [POSTGRES], indirect=True)
def test_the_platform_recovers_when_the_database_drops_its_connections(start, database, cluster):
    one, two = start(), start()
    ada = one.person()
    _, offer = begin_turn(one, ada)
    with psycopg.connect(cluster, autocommit=True) as admin:
        query = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = %s"
        admin.execute(query, [database.rpartition("=")[2]])
    assert ada.turn(offer.turn_id)["status"] == "running"

    machine = ada.machine()
    daemon = two.link(machine)
    wait_until(lambda: ada.ok("GET", f"/v1/machines/{machine['machine_id']}")["online"])
    turn = ada.say(ada.chat(machine_id=machine["machine_id"]))
    assert daemon.offer().turn_id == turn
