"""`splox platform`, its settings, and its stored format."""

import json
import re
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner

from splox.cli import main
from splox.machine import SploxError, current
from splox.platform import _database
from splox.platform._database import Database
from splox.platform._settings import load_settings
from splox.platform._store import people
from splox.runtime._queue.engine import _connect
from splox.runtime.protocol import Close
from tests.splox_runtime.platform.harness import begin_turn, both_databases, running
from tests.support.manual import sample

SAMPLE = Path(__file__).parent / "samples" / "platform-v1.sql"


def splox(*arguments, code=0):
    result = CliRunner().invoke(main, ["platform", *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout.strip()


@both_databases
def test_a_person_is_added_limited_signed_out_and_removed(platform, database, monkeypatch):
    monkeypatch.setenv("SPLOX_PLATFORM_DATABASE", database)
    zoe = platform.client(splox("user", "add", "Zoë", "--usd", "20"))
    assert "here already" in splox("user", "add", " ZOE\u0308", code=2)
    assert "printable" in splox("user", "add", "a\x1b[2J", code=2)
    assert "Did you mean 'Zoë'" in splox("user", "token", "Zoëe", code=2)
    assert "number" in splox("user", "budget", "zoë", "--usd", "nan", code=2)
    budget = json.loads(splox("user", "budget", "zoë", "--tokens", "5000", "--json"))
    assert (budget["budget_usd"], budget["budget_tokens"]) == (20, 5000)
    assert splox("user", "list").splitlines()[1] == "Zoë   0.00 of 20.00  0 of 5,000"
    splox("user", "budget", "zoë", "--unlimited")
    assert json.loads(splox("user", "list", "--json"))[0]["budget_usd"] is None

    daemon, _ = begin_turn(platform, zoe)
    splox("user", "revoke", "Zoë")
    assert zoe.get("/v1/me").status_code == 401
    zoe = platform.client(json.loads(splox("user", "token", "Zoë", "--json"))["token"])
    assert len(zoe.ok("GET", "/v1/chats")) == 1
    assert "Nobody is named" in splox("user", "remove", "Bob", code=2)
    assert "--yes" in splox("user", "remove", "Zoë", code=2)
    splox("user", "remove", "Zoë", "--yes")
    assert daemon.closed().code == Close.REFUSED
    with platform.database.transaction() as db:
        assert not [table for table in ("tokens", "machines", "turns", "events") if db.one(f"SELECT 1 FROM {table}")]


@both_databases
def test_a_database_of_a_newer_release_is_refused(database):
    with Database(database) as opened, opened.transaction() as db:
        db.insert("migrations", number=999)
    assert "format 999, which is newer" in splox("user", "list", "--database", database, code=2)


@both_databases
def test_a_later_release_migrates_a_database_wholly_or_not_at_all(database, tmp_path, monkeypatch):
    splox("user", "add", "Ada", "--database", database)
    later = shutil.copytree(_database.MIGRATIONS, tmp_path / "migrations")
    monkeypatch.setattr(_database, "MIGRATIONS", later)
    (later / "0900_mottos.sql").write_text("ALTER TABLE people ADD motto TEXT;\nUPDATE people SET motto = name;\n")
    (later / "1000_broken.sql").write_text("UPDATE people SET name = NULL;\n")
    with pytest.raises(SploxError, match=r"(?i)not.null"):
        Database(database)

    (later / "1000_broken.sql").write_text("UPDATE people SET motto = motto || '!';\n")
    for _ in range(2):
        with Database(database) as opened, opened.transaction() as db:
            assert db.one("SELECT motto FROM people")["motto"] == "Ada!"


@both_databases
def test_an_upgrade_keeps_tokens_and_ends_the_sessions_that_were_cookies(database, tmp_path, monkeypatch):
    shutil.copy(_database.MIGRATIONS / "0001_platform.sql", tmp_path)
    with monkeypatch.context() as released:
        released.setattr(_database, "MIGRATIONS", tmp_path)
        with Database(database) as opened, opened.transaction() as db:
            token = people.issue_token(db, ada := people.add(db, "Ada"), "laptop")
            people.issue_token(db, ada, "browser session", parent_id=token.id)
    with Database(database) as opened, opened.transaction() as db:
        assert [kept.name for kept in people.tokens(db, ada)] == ["laptop"]


def test_the_first_format_still_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(SAMPLE.read_text())
    token = splox("user", "token", "Ada", "--database", f"sqlite:///{tmp_path}/old.db")
    with running(load_settings(database=str(tmp_path / "old.db"))) as platform:
        ada = platform.client(token)
        assert [event["type"] for event in ada.events("sample-chat")] == ["prompted", "started", "said", "ended"]
        assert ada.turn("sample-turn")["output"] == "Noon."
    Database(str(tmp_path / "new.db")).close()
    assert schema(tmp_path / "old.db") == schema(tmp_path / "new.db"), "A released migration was edited. Add one."


def schema(path):
    with closing(sqlite3.connect(path)) as connection:
        return {name: (sql or "").split() for name, sql in connection.execute("SELECT name, sql FROM sqlite_master")}


def test_what_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("These are my notes. " * 99)
    assert "is not a database" in splox("user", "list", "--database", f"{tmp_path}/notes.txt", code=1)
    assert "no platform database" in splox("user", "list", code=2)
    assert "not a mysql://" in splox("user", "list", "--database", "mysql://x", code=2)
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = str(taken.getsockname()[1])
        said = splox("user", "list", "--database", f"postgresql://u:hunter2@127.0.0.1:{port}/db", code=1)
        assert "db on 127.0.0.1 cannot be used" in said and "hunter2" not in said
        taken.listen()
        assert f"port {port}: Address already in use" in splox("serve", "--port", port, code=1)


@pytest.mark.slow
def test_the_platform_and_the_daemon_say_why_a_postgres_does_not_suit_them(cluster):
    with psycopg.connect(cluster, autocommit=True) as connection:
        connection.execute("CREATE DATABASE ascii ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
        connection.execute("CREATE USER guest; CREATE SCHEMA theirs; CREATE TABLE theirs.migrations (name TEXT)")
        connection.execute("CREATE SCHEMA closed; GRANT USAGE ON SCHEMA closed TO guest")
    unencoded, as_guest = cluster.removesuffix("postgres") + "ascii", cluster.replace("splox@", "guest@")
    for url, code, cause in (
        (unencoded, 2, "needs UTF8"),
        (f"{as_guest}?options=-csearch_path%3Dclosed", 1, "permission denied for schema closed"),
        (f"{cluster}?options=-csearch_path%3Dtheirs", 1, "needs one of its own"),
    ):
        assert cause in splox("user", "add", "Ada", "--database", url, code=code)
    for url, cause in ((unencoded, "-E UTF8"), (as_guest, "Grant CREATE")):
        with pytest.raises(SploxError, match=cause):
            _connect(url, "absent")
    _connect(as_guest, "closed").close()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nnovelty: 1", "version 2 is newer"),
        ("limits:\n  body_byte: 1", ":2: .*unknown key `limits.body_byte`.*Did you mean 'body_bytes'"),
        ("limits:\nbody_bytes: 1", ":2: .*unknown key `body_bytes`.*indentation"),
        ("providers:\n  a:\n    prices: {m: {input: 1, ouput: 1}}", ":3: .*Did you mean 'output'"),
        ("providers:\n  a:\n    prices: {m: {input: inf, output: 1}}", ":3: .*finite"),
        ("build: {version: 0.2, url: u, signature: s}", "`build.version` must be text.*quotes"),
        ("limits:\n  body_bytes: 0", ":2: .*greater than 0"),
        ("url: splox.example.com", "https:// URL"),
        ("models:\n- local\n- gpt-4o", ":3: .*`gpt-4o` is not a model's name.*provider:model"),
        ("models: [granite4:350m]", "provider of `granite4:350m` is not set up.*under `providers`"),
        ("models: [openai-chat:gpt-4o]", "is not set up.*Set OPENAI_API_KEY"),
        ("- a list", "must be a mapping"),
        ("providers:\n  ours: {}", "ours needs a `base_url`"),
        ("providers:\n  openai: {key_variable: OUR_KEY}", "OUR_KEY, which is not set"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "platform.yaml").write_text(text)
    assert re.search(message, splox("serve", "--config", str(tmp_path / "platform.yaml"), code=2))


def test_the_manuals_settings_load_as_windows_saves_them(tmp_path):
    (tmp_path / "platform.yaml").write_text(sample("platform.md", "key_variable"), encoding="utf-8-sig", newline="\r\n")
    machine = current().replace(environ={"GROQ_API_KEY": " gsk\r\n", "OPENAI_API_KEY": ""})
    providers = load_settings(machine, config=tmp_path / "platform.yaml").providers
    assert {name: provider.key for name, provider in providers.items()} == {"groq": "gsk", "ollama": None}


def test_a_key_whose_entries_are_all_commented_out_is_as_good_as_absent(tmp_path):
    (tmp_path / "platform.yaml").write_text("models:\n#  - a:b\nproviders:\n#  ours: {}\nlimits:\n")
    assert load_settings(config=tmp_path / "platform.yaml").config == load_settings().config
