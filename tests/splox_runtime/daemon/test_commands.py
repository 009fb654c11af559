"""`splox up`, `splox login`, the enrolment that they leave, and the tree that a daemon prepares."""

import json
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from PIL import Image

from agent_plugins import AgentPluginError
from splox.machine import InputError, SploxError, current
from splox.platform._settings import load_settings
from splox.runtime._daemon.tree import prepare_tree
from splox.runtime._link.enrolment import Enrolment, find_enrolment, write_enrolment
from splox.runtime._link.inventory import take_inventory
from tests.splox_agents.agents import splox
from tests.splox_runtime.daemon.rig import results, rigged, write_agent
from tests.splox_runtime.platform.harness import running
from tests.support.installed import install
from tests.support.manual import sample, type_in
from tests.support.model import call
from tests.support.tree import write_package, write_plugin
from tests.support.waiting import wait_until

SAMPLE = Path(__file__).with_name("samples") / "machine-v1.json"
STORED = Enrolment("https://splox.example.com", "machine-1", "a-sample-token")

pytestmark = pytest.mark.slow


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_up_needs_nothing_and_run_remote_waits_through_its_restart(tmp_path, monkeypatch):
    with rigged(tmp_path, tree=False) as rig:
        rig.home.mkdir()
        (rig.home / "platform.yaml").write_text("providers: {openai: {key_variable: OUR_SECRET}}")
        rig.env["OUR_SECRET"] = "the operator's key"
        up = ["-m", "splox.cli", *sample("start-agents.md", "splox up").replace("8700", str(rig.port)).split()[1:]]
        first = rig.start(*up)
        page, _, token = first.line().partition("#token=")
        assert page == f"{rig.url}/"
        assert rig.http.get(f"{rig.url}/healthz").status_code == 200
        assert (rig.home / "machine.json").stat().st_mode & 0o777 == 0o600
        again = []

        def restart(request):
            if not again:
                first.kill()
                wait_until(lambda: not is_listening(rig.port))
                again.append(rig.start(*up))
            return f"It is {request.results[0]}"

        counting = ["Counting.", call("dates__days_between", start="2027-03-14", end="2027-12-25")]
        rig.scripts["How many days"] = counting, restart
        monkeypatch.setenv("SPLOX_HOME", str(rig.home))

        (result,) = type_in(sample("start-agents.md", "--remote"))

        assert re.fullmatch(r"Counting.\nIt is .*286.*\n", result.stdout)
        assert result.stderr.count("> dates__days_between") == 1 and "Waiting for it" in result.stderr

        # A key stays with the platform, whatever the operator calls its variable.
        rig.http.headers["Authorization"] = f"Bearer {token}"
        write_agent(rig.tree, "Shell", "MachineTools")
        turn = rig.say("Key?", call("compute_exec", command="echo ${OUR_SECRET-unset}"), results, agent="Shell")
        rig.answer(turn, "once")
        assert rig.output(turn) == "unset\n"

        # The system servers have the notes and the files that they have without a platform.
        write_agent(rig.tree, "Reader", "Memory", {"MCPServer": "system:search"}, {"MCPServer": "system:media"})
        (rig.tree / "zoo.txt").write_text("A zebra.")
        Image.new("RGB", (3, 2)).save(rig.tree / "dot.png")
        assert splox("memory", "add", "From the terminal.").exit_code == 0
        uses = [call("search_memory"), call("search", query="zebra"), call("view_image", source="dot.png")]
        rig.scripts["Look"] = uses, "Seen."
        rig.scripts[""] = ("Seen.",)  # the picture comes as a prompt
        calls = json.loads(splox("run", "--remote", "--json", "--agent", "Reader", "Look").stdout)["tool_calls"]
        seen = {one["name"]: one["result"] for one in calls}
        assert "From the terminal." in seen["search_memory"]
        assert "zoo.txt" in seen["search"] and "3 by 2 pixels" in seen["view_image"]

        again[0].popen.send_signal(signal.SIGTERM)
        assert again[0].exit_code() == 0 and not is_listening(rig.port)
        assert "No link" not in again[0].log.read_text()


def test_login_enrols_the_machine_once_the_person_confirms(monkeypatch, tmp_path):
    write_enrolment(current(), STORED)
    with running(load_settings(database=str(tmp_path / "platform.db"))) as platform:
        person, sleep = platform.person(), time.sleep

        def confirm(seconds):
            if threading.current_thread() is not threading.main_thread():
                return sleep(seconds)
            with platform.database.transaction() as db:
                code = db.one("SELECT code FROM enrolments")["code"]
            return person.ok("POST", f"/v1/enrolments/{code}/confirm")

        with monkeypatch.context() as patched:
            patched.setattr(time, "sleep", confirm)
            result = splox("login", f" {platform.url.upper()}/#/machines ", "--name", "Zoë's laptop")

        assert result.exit_code == 0 and re.search(r"confirm the code \w{4}-\w{4}", result.stderr)
        enrolment = find_enrolment(current())
        (machine,) = platform.client(enrolment.machine_token).ok("GET", "/v1/machines")
    assert (enrolment.api_url, enrolment.machine_id, "Zoë's laptop") == (platform.url, machine["id"], machine["name"])
    assert STORED.machine_token in (current().home / "machine.previous.json").read_text()


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["login", "splox.example.com"], 2, "Start it with https://"),
        (["login", "http://splox.example.com"], 2, "plain http is only for localhost"),
        (["login", "http://[::1]8:7"], 2, "not a platform's address"),
        (["login", "http://127.0.0.1:{closed}/?page=1"], 2, "not a platform's address"),
        (["login", "http://127.0.0.1:{closed}"], 1, "cannot be reached"),
        (["run", "--remote", "Hello"], 2, "Run `splox login URL`"),
    ],
)
def test_a_wrong_call_gets_one_line(arguments, code, said):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = splox(*(word.format(closed=closed.getsockname()[1]) for word in arguments))

    assert result.exit_code == code and said in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "line", ["up", "login http://127.0.0.1:9", "run --remote Hello", "platform user add Eve", "platform local --port 0"]
)
def test_a_turns_process_cannot_act_as_the_person(line, monkeypatch):
    monkeypatch.setenv("SPLOX_TURN_ID", "turn")

    assert "A person must do it" in splox(*line.split()).stderr


@pytest.fixture
def stored():
    path = current().state_dir() / "machine.json"
    path.write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    path.chmod(0o600)
    return path


def test_the_environment_comes_first_and_the_files_token_stays_with_its_platform(stored, monkeypatch):
    assert find_enrolment(current()) == STORED
    monkeypatch.setenv("SPLOX_API_URL", "https://splox.example.com/")
    assert find_enrolment(current()) == STORED

    monkeypatch.setenv("SPLOX_API_URL", "https://other.example.com")
    with pytest.raises(InputError, match="SPLOX_API_URL differs"):
        find_enrolment(current())

    monkeypatch.setenv("SPLOX_MACHINE_ID", "other")
    monkeypatch.setenv("SPLOX_MACHINE_TOKEN", "its-own\r\n")
    assert find_enrolment(current()) == Enrolment("https://other.example.com", "other", "its-own")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"version": 2}, "newer than this Splox"),
        ({"machine_token": 7}, "machine_token"),
        ({"api_url": "x"}, "https://"),
    ],
)
def test_a_faulty_enrolment_is_named(stored, change, said):
    stored.write_text(json.dumps({**json.loads(SAMPLE.read_text()), **change}))

    with pytest.raises(AgentPluginError, match=f"machine.json.*{said}"):
        find_enrolment(current())


def test_a_missing_tree_is_cloned_and_its_plugins_are_synced(tmp_path, monkeypatch):
    def git(folder, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)

    origin, source = write_plugin(current().tree), write_plugin(tmp_path / "tides", skills=["tide-table"])
    assert splox("plugin", "install", str(source), "--yes").exit_code == 0
    git(origin, "init")
    git(origin, "add", "plugin.json", "splox.lock")
    git(origin, "commit", "-m", "Start")
    machine = current().replace(tree=tmp_path / "new place" / "tree", home=tmp_path / "home")

    with pytest.raises(SploxError, match="cannot be cloned"):
        prepare_tree(machine, str(tmp_path / "nowhere"))
    assert not machine.tree.exists()

    assert prepare_tree(machine, str(origin)) is None
    assert (machine.tree / "plugins" / "tides" / "skills" / "tide-table" / "SKILL.md").is_file()


def test_the_inventory_has_permissions_and_no_evaluation_of_a_namesake():
    install("maps", grants={"network": ["maps.example.com"]})
    write_package("crm", skills=["leads"])
    result = current().tree / "evals" / "results" / "2026-12-25" / "aggregate-result.json"
    result.parent.mkdir(parents=True)
    result.write_bytes((SAMPLE.parents[3] / "splox_eval/samples/results/aggregate-result.json").read_bytes())

    crm, maps = take_inventory(current(), None).plugins

    assert (crm.permissions, crm.skills, crm.evaluation) == (None, ["leads"], None)
    assert maps.evaluation is None and maps.permissions["network"][0].startswith("maps.example.com")


def test_a_failed_sync_is_shown_only_while_a_plugin_is_missing():
    install("maps")
    assert take_inventory(current(), "maps is not synced.").problem is None

    shutil.rmtree(current().tree / "plugins" / "maps")
    assert take_inventory(current(), "maps is not synced.").problem.startswith("maps is not synced.")
