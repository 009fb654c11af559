import shutil
import sqlite3
import subprocess
import threading
from collections import Counter, OrderedDict, defaultdict, namedtuple
from contextlib import closing
from http import HTTPMethod, HTTPStatus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from a2e import A2EClient, EnvAPI, FileSnapshotStore, HTTPTransport, MemoryAPI, SnapshotError, SQLiteSnapshotStore
from a2e.core.transports.subprocess import a2e_command
from tests.splox_a2e.hosts import CHILD_ENV, MEMORY, SAMPLES, error_of, plugin, write_config

FILES = {"type": "file", "config": {"root": "snapshots"}}
SQLITE = {"type": "sqlite", "config": {"db_path": "snapshots.db"}}
INC = {"action_type": "inc"}


@pytest.fixture(params=[FileSnapshotStore, SQLiteSnapshotStore])
def store(request, tmp_path):
    with closing(request.param(tmp_path / "store")) as store:
        yield store


def test_any_key_has_a_place_of_its_own_inside_the_store(store, tmp_path):
    @given(st.sets(st.text() | st.sampled_from(["a", "A", "../a", "/a", "a/b", "a_b", "k" * 999]), max_size=4))
    def check(keys):
        for key in keys:
            store.save(key, {"key": key})
        assert [store.load(key)["key"] for key in keys] == list(keys)
        for key in keys:
            store.delete(key)

    check()
    assert all(path.name.startswith("store") for path in tmp_path.iterdir())


def test_a_missing_key_and_a_failed_save(store):
    store.delete("nothing")
    for kind in (KeyError, FileNotFoundError):
        with pytest.raises(kind):
            store.load("nothing")
    store.save("counter:1", [1])
    for value in (object(), defaultdict(int), namedtuple("Point", "x")(1), HTTPStatus.OK, HTTPMethod.GET):
        with pytest.raises(SnapshotError, match=f"of counter cannot be saved: .* of type {type(value).__name__}"):
            store.save("counter:1", [2, value])
    (circle := []).append(circle)
    with pytest.raises(SnapshotError, match="it holds itself"):
        store.save("counter:1", circle)
    assert store.load("counter:1") == [1]


def test_a_value_is_loaded_as_it_was_saved(store):
    room = {"doors": [(0, 1)]}
    state = {
        "keys": {1: "int", "1": "text", None: 0, 2.5: 0, (3, (4,)): {False: room}},
        "kinds": [{1}, frozenset([(2,)]), (), Counter("aab"), OrderedDict(a=[]), float("inf")],
        "lookalike": {"$a2e": ["tuple", [1]]},
        "here": room,
    }
    store.save("key", state)
    loaded = store.load("key")
    assert repr(loaded) == repr(state)
    assert loaded["here"] is loaded["keys"][3, (4,)][False]


def test_an_episode_goes_on_from_a_snapshot_as_it_would_have_without_one(host, connect):
    server = host(plugin("Maze"), snapshot_store=SQLITE)
    client = connect(server)
    episode = EnvAPI(client).reset("maze").episode_id
    EnvAPI(client).step(episode, INC)
    obs = EnvAPI(connect(server, session_id=client.session_id)).step(episode, INC).obs
    assert obs.state == {"visits": 2, "before": "inc"}


def test_a_child_host_that_is_killed_in_a_step_goes_on_from_the_one_before(host, connect):
    server = host(plugin("Counter"), MEMORY, over="stdio", snapshot_store=FILES)
    client = connect(server)
    env = EnvAPI(client)
    episode = env.reset("counter").episode_id
    env.step(episode, INC)
    MemoryAPI(client).remember("plan", "count to ten")
    with pytest.raises(ConnectionError, match="status -9"):
        env.step(episode, {"action_type": "crash"})

    client = connect(server, session_id=client.session_id)
    obs = EnvAPI(client).step(episode, INC).obs
    assert (obs.step_num, obs.state.count) == (2, 2)
    assert MemoryAPI(client).recall("plan") == "count to ten"


@pytest.mark.slow
def test_an_http_host_that_is_killed_goes_on_from_its_last_snapshot(tmp_path, stack):
    command = a2e_command("serve", str(write_config(tmp_path, plugin("Counter"), snapshot_store=SQLITE)))

    def start(session_id):
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=CHILD_ENV))
        stack.callback(process.kill)
        transport = HTTPTransport(process.stdout.readline().strip())
        return process, stack.enter_context(A2EClient(transport, session_id=session_id))

    process, client = start(None)
    episode = EnvAPI(client).reset("counter", options={"start": 5}).episode_id
    EnvAPI(client).step(episode, INC)
    process.kill()
    process.wait()
    with pytest.raises(ConnectionError):
        client.ping()

    process, client = start(client.session_id)
    assert EnvAPI(client).step(episode, INC).obs.state.count == 7
    process.terminate()
    assert process.wait() == 0


def test_named_snapshots_and_manual_mode(host, connect):
    server = host(plugin("AsyncCounter", "counter"), snapshot_store=SQLITE, snapshot_mode="manual")
    client = connect(server)
    env = EnvAPI(client)
    episode = env.reset("counter").episode_id
    assert error_of(client.restore_snapshot).code == "unknown_snapshot"
    client.save_snapshot("start")
    env.step(episode, INC)
    client.save_snapshot()
    client.restore_snapshot("start")
    assert env.observe(episode).state.count == 0
    client.clear_snapshot("start")
    assert error_of(client.restore_snapshot, "start").code == "unknown_snapshot"
    assert error_of(connect(server).restore_snapshot).code == "unknown_snapshot"  # another session's is out of reach

    assert EnvAPI(connect(server, session_id=client.session_id)).observe(episode).state.count == 1
    with pytest.raises(ConnectionError):  # its former self has made way
        client.ping()


def test_a_session_that_goes_on_after_clearing_its_snapshot_is_saved_again(host, connect):
    server = host(plugin("Counter"), MEMORY, snapshot_store=FILES)
    client = connect(server)
    MemoryAPI(client).remember("plan", "count")
    client.clear_snapshot()
    assert error_of(connect, server, session_id=client.session_id).code == "unknown_snapshot"
    episode = EnvAPI(client).reset("counter").episode_id  # the refused newcomer has not ended it
    client = connect(server, session_id=client.session_id)
    assert (EnvAPI(client).step(episode, INC).obs.step_num, MemoryAPI(client).recall("plan")) == (1, "count")


def test_a_new_database_waits_for_another_host_that_is_making_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "new.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        (later := threading.Timer(0.2, other.commit)).start()
        with closing(SQLiteSnapshotStore(tmp_path / "new.db")) as store:
            store.save("key", 1)
            assert store.load("key") == 1
        later.join()


def test_a_session_that_cannot_be_restored_is_refused_and_not_started_afresh(host, connect):
    assert "no snapshot_store" in error_of(connect, host(plugin("Counter")), session_id="0" * 32).message
    server = host(plugin("Counter"), snapshot_store=FILES)
    for session_id in ("0" * 32, "../other"):
        assert error_of(connect, server, session_id=session_id).code == "unknown_snapshot"


def test_a_snapshot_that_cannot_be_written_is_told_to_the_client(host, connect, tmp_path):
    env = EnvAPI(connect(host(plugin("Counter"), snapshot_store=FILES)))
    shutil.rmtree(tmp_path / "snapshots")
    assert "carried out, but its snapshot was not saved" in error_of(env.reset, "counter").message


@pytest.mark.parametrize("config", [FILES, SQLITE])
def test_format_1_opens(host, connect, tmp_path, config):
    shutil.copytree(SAMPLES / "snapshots-1", tmp_path / "snapshots")
    with closing(sqlite3.connect(tmp_path / "snapshots.db")) as database:
        database.executescript((SAMPLES / "snapshots-1.sql").read_text())
    client = connect(host(plugin("Counter"), MEMORY, snapshot_store=config), session_id="1" * 32)
    assert EnvAPI(client).step("first", INC).obs.state.count == 2
    assert MemoryAPI(client).recall("plan") == "count"


def test_a_newer_format_and_a_damaged_file_are_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "new.db")) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(SnapshotError, match="has format 3"):
        SQLiteSnapshotStore(tmp_path / "new.db")
    store = FileSnapshotStore(tmp_path / "files")
    store.save("key", 1)
    (file,) = (tmp_path / "files").iterdir()
    for text, told in [('{"format": 3}', "has format 3"), ('{"form', "is damaged")]:
        file.write_text(text)
        with pytest.raises(SnapshotError, match=told):
            store.load("key")
