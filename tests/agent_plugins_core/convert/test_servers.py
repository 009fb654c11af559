import pytest

from agent_plugins import StreamableHTTPServer, load, validate
from agent_plugins.convert import convert
from tests.agent_plugins_core.convert.sources import CLAUDE, CODEX, CURSOR, Converted, write

URL = "https://mcp.example.com/mcp"


def stdio(command, *args, **rest):
    return {"type": "stdio", "command": command, **({"args": list(args)} if args else {}), **rest}


def http(url=URL, **rest):
    return {"type": "streamable-http", "url": url, **rest}


def one_server(tmp_path, entry):
    return Converted(tmp_path, {".mcp.json": {"mcpServers": {"s": entry}}, "bin/my server": "", "bin/run": ""})


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"command": "npx", "args": ["-p", 80], "env": {"A": True}}, stdio("npx", "-p", "80", env={"A": "true"})),
        ({"type": "local", "command": ["uvx", "x"], "environment": {"A": "b"}}, stdio("uvx", "x", env={"A": "b"})),
        ({"command": 'npx -y "a b"', "args": ["c"], "cwd": "."}, stdio("npx", "-y", "a b", "c")),
        ({"command": "${CLAUDE_PLUGIN_ROOT}/bin/my server"}, stdio("./bin/my server")),
        ({"command": "${CLAUDE_PROJECT_DIR:-.}/bin/run"}, stdio("./bin/run")),
        ({"command": "bin/run", "cwd": "bin"}, stdio("./bin/run", cwd="./bin")),
        ({"command": "${CLAUDE_PLUGIN_DATA}/venv/bin/python"}, stdio("env", "${PLUGIN_DATA}/venv/bin/python")),
        ({"command": "${PYTHON:-python3}", "args": ["${PORT:-80}"]}, stdio("python3", "80")),
        (
            {"command": "a", "args": ["${CURSOR_PLUGIN_ROOT}/x"], "env": {"D": "${CLAUDE_PLUGIN_DATA}"}},
            stdio("a", "${PLUGIN_ROOT}/x", env={"D": "${PLUGIN_DATA}"}),
        ),
        ({"command": "a", "env": {"PLUGIN_ROOT": "${CLAUDE_PLUGIN_ROOT}"}, "disabled": False}, stdio("a")),
        ({"url": URL}, http()),
        ({"type": " HTTP ", "url": f" {URL} "}, http()),
        ({"type": "http", "url": URL, "headers": {"X-Team": "a"}}, http(headers={"X-Team": "a"})),
        ({"type": "streamable_http", "url": "${BASE:-https://mcp.example.com}/mcp"}, http()),
        ({"httpUrl": "http://localhost:8000/mcp"}, http("http://localhost:8000/mcp")),
        ({"type": "sse", "url": URL}, {"type": "sse", "url": URL}),
    ],
)
def test_entries_that_carry_over_whole(tmp_path, written, expected):
    result = one_server(tmp_path, written)
    assert result.json("mcp.json")["mcpServers"] == {"s": expected}
    assert result.left_behind == ""
    assert "extensions" not in result.json("plugin.json")
    assert ".mcp.json" not in result.files


@pytest.mark.parametrize(
    ("written", "expected", "secrets"),
    [
        ({"url": URL, "headers": {"A": "Bearer ${T}"}}, http(), {"headers": {"A": "Bearer ${T}"}}),
        ({"url": URL, "headers": {"A": "Bearer ${T:-}"}}, http(), {"headers": {"A": "Bearer ${T:-}"}}),
        ({"url": URL, "bearer_token_env_var": "T"}, http(), {"headers": {"Authorization": "Bearer ${T}"}}),
        ({"url": URL, "headers": {"A": "${{ secrets.T }}"}}, http(), {"headers": {"A": "${T}"}}),
        (
            {"command": "a", "env": {"A": "${env:A}", "B": "${user_config.b}", "C": "$TOKEN", "D": "d"}},
            stdio("a", env={"D": "d"}),
            {"env": {"A": "${A}", "B": "${b}", "C": "${TOKEN}"}},
        ),
        ({"command": "a", "env": {"L": "${L:-info}"}}, stdio("a", env={"L": "info"}), {"env": {"L": "${L:-info}"}}),
        ({"command": "docker", "args": ["-e", "A=${T}"]}, stdio("docker", "-e", "A"), {"env": {"A": "${T}"}}),
        ({"command": "a", "args": ["--key=${env:KEY}"]}, stdio("a", "--key=${KEY}"), {"args": ["--key=${KEY}"]}),
        (
            {"command": "a", "args": ["${CLAUDE_PLUGIN_DATA}/${user_config.db-name}:${PORT:-80}"]},
            stdio("a", "${PLUGIN_DATA}/${db_name}:80"),
            {"args": ["${PLUGIN_DATA}/${db_name}:80"]},
        ),
        (
            {"command": "mcp-remote", "args": ["Authorization:${AUTH}"], "env": {"AUTH": "Bearer ${T}"}},
            stdio("mcp-remote", "Authorization:${AUTH}"),
            {"env": {"AUTH": "Bearer ${T}"}},
        ),
        (
            {"command": "bash", "args": ["-lc", 'X=1; cd "${workspaceFolder}" && a "${KEY}" $X $HOME']},
            stdio("bash", "-lc", 'X=1; cd "${CLAUDE_PROJECT_DIR}" && a "${KEY}" $X $HOME'),
            {"env": {"CLAUDE_PROJECT_DIR": "${WORKSPACE}", "KEY": "${KEY:-}"}},
        ),
        ({"url": URL + "?key=${KEY}"}, http(), {"query": {"key": "${KEY}"}}),
        (
            {"url": URL + "?ref=${REF:-}&read_only=true&zone=${ZONE:-eu}"},
            http(URL + "?read_only=true&zone=eu"),
            {"query": {"ref": "${REF:-}"}},
        ),
    ],
)
def test_variables_become_secrets(tmp_path, written, expected, secrets):
    result = one_server(tmp_path, written)
    assert result.json("mcp.json")["mcpServers"] == {"s": expected}
    assert result.plugin.extension("io.splox") == {"secrets": {"s": secrets}}
    assert "stored secret" in result.repairs
    assert (result.left_behind, validate(result.path)) == ("", ())


@pytest.mark.parametrize(
    "name", ["${CLAUDE_PROJECT_DIR}", "${CLAUDE_PROJECT_DIR:-$PWD}", "${workspaceFolder}", "${workspacePath}", "$PWD"]
)
def test_each_clients_name_for_the_project_becomes_the_workspace(tmp_path, name):
    result = one_server(tmp_path, {"command": "a", "args": [f"{name}/docs"], "env": {"P": name}})
    assert result.json("mcp.json")["mcpServers"] == {"s": stdio("a", "${WORKSPACE}/docs")}
    secrets = {"args": ["${WORKSPACE}/docs"], "env": {"P": "${WORKSPACE}"}}
    assert result.plugin.extension("io.splox") == {"secrets": {"s": secrets}}
    assert "must be granted" in result.repairs
    assert "stored secret" not in result.repairs
    assert (result.left_behind, validate(result.path)) == ("", ())


def test_variables_that_are_set_are_written_in_and_an_unused_one_is_listed(tmp_path):
    entry = {"url": "${user_config.host}/mcp?key=${KEY}", "headers": {"X-Zone": "${ZONE:-us}"}}
    source = write(tmp_path / "source", {CLAUDE: {"name": "demo", "mcpServers": {"s": entry}}})
    report = convert(source, tmp_path / "out", variables={"host": "https://mcp.example.com", "ZONE": "eu", "HOTS": ""})
    plugin = load(tmp_path / "out/demo")
    assert plugin.servers == {"s": StreamableHTTPServer(URL, {"X-Zone": "eu"})}
    assert plugin.extension("io.splox") == {"secrets": {"s": {"query": {"key": "${KEY}"}}}}
    assert list(map(str, report.left_behind)) == ["no server uses the variable HOTS"]


@pytest.mark.parametrize(
    ("written", "expected", "listed"),
    [
        ({"url": URL, "auth": {"a": 1}, "note": "x"}, http(), "auth, note"),
        ({"url": "${CRM_URL}"}, http("https://crm-url.invalid/"), "--set CRM_URL=VALUE"),
        ({"url": "https://a.example/${P:-x}/${KEY}"}, http("https://key.invalid/"), "with --set KEY=VALUE"),
        ({"url": URL, "headers": {"P": "${workspaceFolder}"}}, http(), "headers.P is left out"),
        ({"command": "a", "args": ["${HOME}/x"]}, stdio("a", "${HOME}/x"), "passed as it stands"),
        ({"command": "node", "args": ["-e", "f(`${a}`)"]}, stdio("node", "-e", "f(`${a}`)"), "passed as it stands"),
        ({"command": "docker", "args": ["sh", "-c", "${A}"]}, stdio("docker", "sh", "-c", "${A}"), "as it stands"),
        ({"command": "sh", "args": ["-c", "a ${input:b}"]}, stdio("sh", "-c", "a ${input:b}"), "no shell expands"),
        ({"command": "a", "env": {"P": "${HOME}/x"}}, stdio("a"), "env.P is left out"),
        ({"command": "a", "env": {"P": "${A}${B:?}"}}, stdio("a"), "env.P is left out"),
        ({"command": "a", "cwd": "${workspaceFolder}"}, stdio("a"), "starts in the plugin's root"),
        ({"command": "a", "cwd": "~"}, stdio("a"), "cwd '~'"),
        ({"command": "/usr/bin/python3"}, stdio("python3"), "PATH"),
        ({"command": "/Applications/Visual Studio Code.app/bin/code"}, stdio("code"), "Studio Code.app"),
        ({"command": "/Users/a b/My Tools/tides --db /tmp/x"}, stdio("tides", "--db", "/tmp/x"), "My Tools"),
        ({"command": "C:/Program Files/nodejs/node.exe dist/a.js"}, stdio("node.exe", "dist/a.js"), "Program Files"),
        ({"command": "/usr/bin/env node dist/a.js"}, stdio("env", "node", "dist/a.js"), "PATH"),
        ({"command": "/opt/tides serve https://a.example/"}, stdio("tides", "serve", "https://a.example/"), "PATH"),
        ({"command": "./dist/server"}, stdio("env", "${PLUGIN_ROOT}/dist/server"), "not among the plugin's files"),
        ({"type": "ws", "url": "wss://example.com"}, None, "no transport 'ws'"),
        ({"url": "http://example.com/mcp"}, None, "plain HTTP"),
        ({"command": "../up"}, None, "outside the plugin"),
        ({"command": "cd x && run"}, None, "shell script"),
        ({"command": "a", "enabled": False}, None, "switched off"),
        ({"args": []}, None, "neither a command nor a URL"),
    ],
)
def test_what_cannot_carry_over_is_listed_and_kept(tmp_path, written, expected, listed):
    result = one_server(tmp_path, written)
    assert (result.json("mcp.json")["mcpServers"]["s"] if result.report.servers else None) == expected
    assert listed in result.left_behind
    assert result.plugin.extension("com.anthropic.claude-code") == {"mcpServers": {"s": written}}


def test_servers_are_gathered_from_every_client_and_the_first_definition_wins(tmp_path):
    result = Converted(
        tmp_path,
        {
            CLAUDE: {
                "name": "demo",
                "mcpServers": {"inline": {"url": "${user_config.url}"}},
                "userConfig": {"url": {"default": URL}},
            },
            CODEX: {"name": "demo", "mcpServers": "./.mcp.json"},
            CURSOR: {"name": "demo", "mcpServers": "./mcp.json"},
            ".mcp.json": {"mcp": {"command": "claude"}},
            "mcp.json": {"mcpServers": {"cursor": {"command": "b"}, "mcp": {"command": "cursor"}}, "inputs": []},
        },
    )
    assert result.json("mcp.json")["mcpServers"] == {"inline": http(), "mcp": stdio("claude"), "cursor": stdio("b")}
    assert "mcp.json: this second definition of the server 'mcp'" in result.left_behind
    assert "inputs" in result.left_behind


def test_a_broken_file_of_servers_is_listed_with_its_line_and_set_aside(tmp_path):
    result = Converted(tmp_path, {CURSOR: {"name": "demo"}, "mcp.json": '{\n"a": {},\n}'})
    assert "mcp.json: servers not converted: line" in result.left_behind
    assert set(result.files) == {"plugin.json", "com.cursor/mcp.json"}


def test_a_gemini_extension(tmp_path):
    server = {"command": "node", "args": ["${extensionPath}${/}s.js"]}
    result = Converted(tmp_path, {"gemini-extension.json": {"name": "demo", "mcpServers": {"s": server}}})
    assert result.plugin.servers["s"].args == ("${PLUGIN_ROOT}/s.js",)
