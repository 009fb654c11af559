"""Sources that describe an MCP server: settings files, npm, server.json, MCPB bundles, and the registry's API."""

import hashlib
import json
import shutil
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from agent_plugins.documents import read_json
from splox import guard, plugins, registry
from splox.guard.credentials import store_secret
from splox.machine import InputError, current
from splox.registry._base import urls
from splox.registry._base.types import Request
from splox.registry._sources.servers.fields import Fields
from splox.registry._sources.servers.server_json import open_server_json
from tests.splox_registry.importing.setups import OPAQUE, TOKEN, holders, write
from tests.splox_registry.making import call, commit, entry, installed, plugin, server, serving_files, wheel, yes
from tests.support.corpus import REPOSITORY
from tests.support.manual import sample, type_in
from tests.support.sandbox import needs_sandbox

PROGRAM = (REPOSITORY / "tests/support/plain_server.py").read_text()
OFFICIAL = "io.modelcontextprotocol.registry/official"


def converted(source, **options):
    """The proposal, and the server's entry and secrets. Nothing is installed."""
    seen = []

    def look(proposal):
        (folder,) = (path.parent for path in sorted(current().home.glob("tmp/*/*/*/*/plugin.json")))
        manifest, servers = (json.loads((folder / file).read_text()) for file in ("plugin.json", "mcp.json"))
        secrets = manifest.get("extensions", {}).get("io.splox", {}).get("secrets", {}).get(proposal.name)
        seen.extend([proposal, servers["mcpServers"][proposal.name], secrets])

    with pytest.raises(guard.Refused):
        registry.install(source, look, **options)
    return seen


def remote(name="com.example/crm", version="1.0.0", **more):
    address = {"type": "streamable-http", "url": f"https://crm.example.com/{version}"}
    return {"name": name, "version": version, "description": "Contacts", "remotes": [address], **more}


def test_a_settings_file_gives_a_plugin_for_each_server(splox):
    servers = {
        "CRM": {"type": "http", "url": f"https://crm.example.com/mcp?k={OPAQUE}", "oauth": {"clientSecret": TOKEN}},
        "wiki": {"url": "https://wiki.example.com/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}},
        "off": {"command": "x", "disabled": True},
    }
    file = write("claude_desktop_config.json", "// mine\n" + json.dumps({"theme": "dark", "mcpServers": servers}))
    assert "--only NAME: CRM, wiki" in splox("plugin", "install", file, "--network", "a.example", code=2).stderr
    assert "no server named 'x'" in splox("plugin", "install", file, "--only", "x", code=2).stderr
    output = splox("plugin", "install", file, "--yes").output
    assert [each.address for each in plugins.endpoints() if "/" in each.address] == ["crm/crm", "wiki/wiki"]
    assert entry("crm").permissions.network == ("crm.example.com",) and "oauth" in output
    assert holders(TOKEN) == holders(OPAQUE) == {"credentials.json"} and TOKEN not in output and OPAQUE not in output
    shutil.rmtree(installed("", "crm"))
    write(file, {"mcpServers": {"CRM": servers["CRM"]}})
    assert "crm: restored" in splox("plugin", "sync", "crm").stdout


@pytest.mark.parametrize(
    ("value", "is_token"),
    [
        *((each, True) for each in (OPAQUE, "3f2504e0-4f89-41d3-9a0c-0305e82c3301", hashlib.sha1(b"").hexdigest())),
        *(
            (each, False)
            for each in ("claude-3-5-sonnet-20241022", "America/Argentina/Buenos_Aires", "mcp-server-git==2025.1.14")
        ),
        *(
            (each, False)
            for each in ("@scope/some-long-package2@1.2.3", "text-embedding-3-large", "./data/v2/file1.db")
        ),
    ],
)
def test_in_own_settings_a_random_value_counts_as_a_token(value, is_token):
    _, entry, _ = converted(write("s.json", {"mcpServers": {"a": {"command": "a", "env": {"X": value}}}}))
    assert (value not in str(entry)) == is_token


def test_the_places_that_a_server_names_are_proposed(workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    for file in ("docs/a", "data/a", "tool/package.json", "tool/dist/main.js", "config.yaml", ".ssh/id"):
        write(file, "{}")
    arguments = ["tool/dist/main.js", "docs", "data/new.db", "config.yaml", ".ssh", "", "gone"]
    arguments = [
        *(str(workspace / each) for each in arguments),
        "/usr/bin",
        "--to=http://127.0.0.1:81/x",
        "${WORKSPACE}/out",
    ]
    source = plugin(servers=server("node", *arguments))
    proposals = []
    registry.install(source, lambda each: proposals.append(each) or True)
    assert entry().permissions.to_json() == {
        "network": ["127.0.0.1:81"],
        "read": ["~/config.yaml", "~/tool"],
        "write": ["${WORKSPACE}/out", "~/data", "~/docs"],
    }
    assert "add --write ~/.ssh --write ~" in proposals[0].text
    registry.remove("demo")
    registry.install(source, yes, grant=guard.Permissions(read=["~/docs"]))
    registry.update("demo", None)
    assert "~/docs" in entry().permissions.read and "~/docs" not in entry().permissions.write
    registry.install(plugin("strict", permissions={"env": ["TZ"]}, servers=server("node", *arguments)), yes)
    assert entry("strict").permissions.to_json() == {"env": ["TZ"]}


@pytest.mark.parametrize(
    ("package", "name"), [("@scope/server-time@1.2", "server-time"), ("@acme/mcp", "acme-mcp"), ("tides", "tides")]
)
def test_npm(package, name):
    proposal, entry, _ = converted(f"npm:{package}")
    assert (proposal.name, proposal.dependencies, entry["args"]) == (name, (package,), ["-y", package])


@needs_sandbox
@pytest.mark.slow
@pytest.mark.network
@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_the_memory_server_from_npm_remembers():
    type_in(sample("import.md", "npm:@modelcontextprotocol"))
    address = "server-memory/server-memory"
    call(address, "create_entities", entities=[{"name": "Buoy", "entityType": "thing", "observations": []}])
    assert "Buoy" in (current().data_dir(current().package("server-memory")) / "memory.jsonl").read_text()


def test_server_json_with_a_package(splox):
    npm = {
        "registryType": "npm",
        "registryBaseUrl": "https://registry.npmjs.org",
        "identifier": "@acme/weather",
        "version": "1.0.2",
        "transport": {"type": "stdio"},
        "packageArguments": [
            {"type": "positional", "value": "serve"},
            {"type": "named", "name": "--city", "isRequired": True, "description": "Where you live"},
            {"type": "named", "name": "--days", "default": "3"},
            {"type": "named", "name": "--unused"},
            {"type": "positional", "value": "{a}:{other}", "variables": {"a": {"default": "x"}}},
        ],
        "environmentVariables": [
            {"name": "API_KEY", "isSecret": True, "isRequired": True},
            {"name": "GITHUB_TOKEN", "isSecret": True},
            {"name": "LEVEL", "default": "info"},
            {"name": "UNSET"},
        ],
    }
    file = write(
        "server.json", remote("io.github.acme/mcp", packages=[{"registryType": "oci", "identifier": "a"}, npm])
    )
    assert "needs --set city=VALUE (Where you live)" in splox("plugin", "install", file, code=2).stderr
    proposal, entry, secrets = converted(file, variables={"city": "Oslo"})
    assert (proposal.name, proposal.version) == ("acme-mcp", "1.0.0")
    assert entry["args"] == ["-y", "@acme/weather@1.0.2", "serve", "--city", "Oslo", "--days", "3", "x:{other}"]
    assert entry["env"] == {"LEVEL": "info"}
    assert secrets == {"env": {"API_KEY": "${ACME_MCP_API_KEY}", "GITHUB_TOKEN": "${GITHUB_TOKEN:-}"}}


def test_server_json_with_an_address():
    header = {"name": "Authorization", "value": "Bearer {key}", "isSecret": True, "isRequired": True}
    address = {
        "type": "streamable-http",
        "url": "https://{team}.example.com/mcp",
        "variables": {"team": {}},
        "headers": [header],
    }
    write("site/server.json", remote() | {"remotes": [{"type": "sse", "url": "https://example.com/sse"}, address]})
    with serving_files("site") as (url, _):
        proposal, _, secrets = converted(f"{url}/server.json", variables={"team": "blue"})
    assert proposal.permissions.to_json() == {"network": ["blue.example.com"], "secrets": ["CRM_KEY"]}
    assert secrets == {"headers": {"Authorization": "Bearer ${CRM_KEY}"}}


@needs_sandbox
@pytest.mark.slow
def test_server_json_with_a_python_package_runs(monkeypatch, workspace):
    wheel("index", "tides", files={"tides.py": PROGRAM.removesuffix("main()\n")}, commands=["tides = tides:main"])
    monkeypatch.setenv("UV_FIND_LINKS", str(workspace / "index"))
    with serving_files("index") as (url, _):
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        package = {"registryType": "pypi", "identifier": "tides", "version": "1.0", "transport": {"type": "stdio"}}
        registry.install(write("server.json", {"name": "com.example/tides", "packages": [package]}), yes)
    assert call("tides/tides", "echo", a=1) == '{"a": 1}'


def bundle(path="notes.mcpb", files=(), **fields):
    arguments = [
        "${__dirname}/server/main.py",
        "${user_config.folders}",
        "--size",
        "${user_config.size}",
        "--tag",
        "${user_config.tag}",
    ]
    config = {"command": "python", "args": arguments, "env": {"KEY": "${user_config.key}"}}
    config["platform_overrides"] = {sys.platform: {"env": {"HERE": "${__dirname}${/}lib"}}, "other": {"command": "no"}}
    options = {
        "folders": {"type": "directory", "multiple": True, "required": True, "default": ["${DOCUMENTS}"]},
        "size": {"type": "number", "default": 10},
        "tag": {"type": "string"},
        "key": {"type": "string", "sensitive": True, "required": True},
    }
    manifest = {"manifest_version": "0.3", "name": "My Notes", "version": "2.0.0", "user_config": options}
    manifest |= {"server": {"type": "python", "entry_point": "server/main.py", "mcp_config": config}, **fields}
    Path(path).parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {"manifest.json": json.dumps(manifest), "server/main.py": PROGRAM, **dict(files)}.items():
            archive.writestr(name, text)
    return Path(path)


@needs_sandbox
@pytest.mark.slow
def test_a_bundle_runs(splox, workspace, monkeypatch, unmasked):
    monkeypatch.setenv("HOME", str(workspace))
    write("Documents/a", ""), write("b/a", "")
    file = bundle(files={".mcp.json": '{"dev": {"command": "x"}}', "node_modules/a/index.js": ""})
    assert "splox auth set MY_NOTES_KEY" in splox("plugin", "install", file, "--yes").stderr
    assert entry("my-notes").permissions.write == ("~/Documents",) and entry("my-notes").version == "2.0.0"
    assert installed("node_modules/a/index.js", "my-notes").exists()
    splox("plugin", "install", file, "--set", "folders=~/b:~/Documents", "--yes")
    store_secret("MY_NOTES_KEY", OPAQUE)
    about = json.loads(call("my-notes/my-notes", "about"))
    assert about["argv"] == [f"{workspace}/b", f"{workspace}/Documents", "--size", "10"]
    assert (about["env"]["KEY"], about["env"]["HERE"]) == (OPAQUE, str(installed("lib", "my-notes")))
    shutil.rmtree(installed("", "my-notes"))
    assert "restored" in splox("plugin", "sync").stdout


def test_bundles_of_the_other_kinds():
    binary = {"type": "binary", "mcp_config": {"command": "${__dirname}/server/main.py"}}
    registry.install(bundle(server=binary), yes)
    assert "server/main.py" in entry("my-notes").executables
    project = {"pyproject.toml": '[project]\nname = "a"\ndependencies = ["mcp"]'}
    proposal, *_ = converted(
        bundle("uv.mcpb", project, name="uv", server={"type": "uv", "entry_point": "server/main.py"})
    )
    assert proposal.dependencies == ("./pyproject.toml",)


def test_a_bundle_in_server_json_must_have_its_digest(splox):
    digest = hashlib.sha256(bundle("site/a.mcpb").read_bytes()).hexdigest()
    with serving_files("site") as (url, _):
        for sha, code in (("0" * 64, 1), (digest, 0)):
            package = {"registryType": "mcpb", "identifier": f"{url}/a.mcpb", "fileSha256": sha}
            splox("plugin", "install", write("server.json", remote(packages=[package])), "--yes", code=code)
    assert installed("server/main.py", "crm").exists()


def test_a_remote_source_leads_to_no_private_address_by_a_bundle_or_a_redirect(monkeypatch):
    """Here `localhost` stands for a public host, and 127.0.0.1 for a private one."""
    monkeypatch.setattr(urls, "_is_public", "localhost".__eq__)
    digest = hashlib.sha256(bundle("site/a.mcpb").read_bytes()).hexdigest()

    def fetch(url, source="https://registry.example/server.json"):
        server = remote(packages=[{"registryType": "mcpb", "identifier": url, "fileSha256": digest}])
        request = Request(source, current(), Path(mkdtemp(dir=".")).absolute())
        return open_server_json(Fields(read_json(write("server.json", server))), request).folder.name

    with serving_files("site") as (private, asked):
        redirects = {"/moved.mcpb": "/a.mcpb", "/inside.mcpb": f"{private}/a.mcpb"}
        with serving_files("site", redirects) as (public, _):
            public = public.replace("127.0.0.1", "localhost")
            assert fetch(f"{public}/moved.mcpb") == "crm"
            for url in (f"{private}/a.mcpb", f"{public}/inside.mcpb"):
                with pytest.raises(InputError, match="or a private network"):
                    fetch(url)
            assert not asked
            assert fetch(f"{public}/inside.mcpb", "./server.json") == "crm"  # the person's own file may


def only(**package):
    return {"name": "a/b", "packages": [{"registryType": "npm", "identifier": "b", **package}]}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda: "npm:--registry=x", "After npm:"),
        (lambda: "npm:https://example.com/a.tgz", "After npm:"),
        (lambda: write("a.json", {"theme": 1}), "names no server"),
        (lambda: write("a.json", {"mcpServers": []}), "must be an object"),
        (lambda: write("a.json", "{\n,"), "a.json:2"),
        (lambda: write("a.json", {"mcpServers": {"a": {"command": 3}}}), "neither a command nor a URL"),
        (lambda: write("server.json", only(registryType="oci")), "only npm, pypi and mcpb"),
        (lambda: write("server.json", only(registryBaseUrl="https://npm.example.com")), "another index"),
        (lambda: write("server.json", only(identifier="--call=x")), "no valid name"),
        (lambda: write("server.json", only(transport={"type": "sse"})), "listens on a port"),
        (lambda: write("server.json", only(registryType="mcpb", identifier="file:///a.mcpb")), "no https address"),
        (lambda: write("server.json", only(packageArguments=["x"])), "server.json:8"),
        (lambda: write("server.json", {"name": "a/b", "remotes": {"a": 1}}), "must be a list"),
        (lambda: write("a.mcpb", "text"), "not a zip"),
        (lambda: bundle(server={}), "'command' is missing"),
        (lambda: bundle(compatibility={"platforms": ["win32"]}), "runs on win32"),
        (lambda: "mcp-registry:weather", "Write it as"),
    ],
)
def test_bad_input(source, words, splox):
    assert words in splox("plugin", "install", source(), "--yes", code=2).stderr
    assert not guard.read_lock()


@pytest.mark.parametrize("source", ["npm:@a/b@{}", "mcp-registry:https://h.example/a/b@{}", "~/b-{}.mcpb"])
def test_two_versions_are_one_plugin(source):
    first, second, other = (guard.Provenance(each) for each in (source.format("1.0"), source.format("2.0"), "npm:@a/c"))
    assert second.continues(first) and not other.continues(first)


def test_owner_and_repository(splox, workspace, monkeypatch):
    revision = commit(plugin("hub/ada/demo"))
    settings = {
        "COUNT": "1",
        "KEY_0": f"url.{(workspace / 'hub').as_uri()}/.insteadOf",
        "VALUE_0": "https://github.com/",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    splox("plugin", "install", "ada/demo@main", "--yes")
    assert (entry().source, entry().revision) == ("git+https://github.com/ada/demo@main", revision)
    assert "There is no file or folder" in splox("plugin", "install", "hub/mistyped", code=2).stderr


class Api(BaseHTTPRequestHandler):
    """The read-only routes of version 0.1, with at most two servers on a page."""

    def do_GET(self):
        url, rows = urlsplit(self.path), self.server.rows
        query, (*start, _) = dict(parse_qsl(url.query)), url.path.partition("/v0.1/servers")
        route = [*map(unquote, url.path.removeprefix("".join(start)).split("/"))]
        self.server.asked.append(query)
        latest = [*{row["server"]["name"]: row for row in rows}.values()]
        if route == [""]:
            found = [
                row
                for row in (latest if query.get("version") else rows)
                if query.get("search", "") in row["server"]["name"]
            ]
            at = int(query.get("cursor", "&=0").removeprefix("&="))
            more = {"nextCursor": f"&={at + 2}"} if found[at + 2 :] else {}
            answer = {"servers": found[at : at + 2], "metadata": {"count": len(found[at : at + 2]), **more}}
        else:
            _, name, _, version = route
            fitting = latest if version == "latest" else [row for row in rows if row["server"]["version"] == version]
            answer = next((row for row in fitting if row["server"]["name"] == name), None)
        self.send_response(200 if answer else 404), self.end_headers()
        self.wfile.write(self.server.always or json.dumps(answer or {"error": "Server not found"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as api:
        api.rows, api.asked, api.always, api.url = [], [], None, f"http://127.0.0.1:{api.server_port}"
        api.add = lambda *about, status="active", **more: api.rows.append(
            {"server": remote(*about, **more), "_meta": {OFFICIAL: {"status": status}}}
        )
        threading.Thread(target=api.serve_forever, args=[0.02], daemon=True).start()
        yield api
        api.shutdown()


def test_search_follows_the_pages(api, splox):
    for number in range(7):
        api.add(
            f"com.example/crm{number}",
            status="deleted" if number == 1 else "active",
            description=f"No. {number}\x1b[2J",
        )
    api.add("com.example/crm0", "2.0.0"), api.add("com.example/wiki")

    def search(*words):
        found = json.loads(splox("plugin", "search", "--mcp-registry", f"{api.url}/v0.1/", "--json", *words).stdout)
        return [(each["name"][-1], each["version"][0]) for each in found["servers"]], found["has_more"]

    assert search("crm") == ([("0", "2"), *((each, "1") for each in "23456")], False) and len(api.asked) == 4
    assert search("crm", "--limit", "2") == ([("0", "2"), ("2", "1")], True) and len(api.asked) == 6
    assert search("crm", "no. 5") == ([("5", "1")], False)
    assert "\x1b" not in splox("plugin", "search", "--mcp-registry", api.url).output
    splox("plugin", "search", "crm")
    assert all(each["version"] == "latest" for each in api.asked)
    for answer, words in (
        (b"<html>", "does not answer as"),
        (b"{}", "does not answer as"),
        (b'{"servers": [], "metadata": {"nextCursor": "&=0"}}', "same page"),
    ):
        api.always = answer
        assert words in splox("plugin", "search", "--mcp-registry", api.url, code=1).stderr
    assert "https://host" in splox("plugin", "search", "--mcp-registry", "", code=2).stderr


def test_what_search_finds_installs_updates_and_syncs(api, splox):
    api.add("com.example/weather", "1.0.0+a")
    found, _ = type_in(sample("import.md", "--mcp-registry").replace("https://mcp.example.com", api.url))
    assert f"splox plugin install {entry('weather').source}" in found.stderr
    api.add("com.example/weather", "1.1.0", status="deprecated")
    shutil.rmtree(installed("", "weather"))
    splox("plugin", "sync")
    assert "1.0.0+a" in installed("mcp.json", "weather").read_text()
    assert "deprecated" in splox("plugin", "update", "--yes").stderr and entry("weather").revision == "1.1.0"
    api.add("com.example/weather", "1.2.0", status="deleted")
    assert "was deleted" in splox("plugin", "update", "--yes", code=1).stderr
    assert "404" in splox("plugin", "install", f"mcp-registry:{api.url}/com.example/none", code=1).stderr
