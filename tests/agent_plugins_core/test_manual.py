"""The samples of plugins.md, python-api.md, convert.md and the wheel's README, as typed."""

import re

import pytest

import agent_plugins
from agent_plugins import documents, packaging, scripts
from tests.agent_plugins_core.samples import write
from tests.support.corpus import REPOSITORY
from tests.support.manual import page_path, sample, samples, type_in
from tests.support.terminal import PATH, Terminal


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    for name in ("docs", "packages"):
        (tmp_path / name).symlink_to(REPOSITORY / name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tides(tmp_path):
    type_in("agent-plugins new tides")
    return write(tmp_path / "tides", {file.title: file for file in samples("plugins.md", "json", "markdown")})


@pytest.mark.slow
def test_the_first_steps(tmp_path):
    commands = sample("plugins.md", "pip install")
    assert commands.startswith(sample("packages/agent-plugins-core/README.md", "pip install"))
    site = tmp_path / "site"
    # Only our wheel is built and installed. What that needs comes from this environment.
    pip = {"PIP_TARGET": site, "PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    env = {"PATH": f"{site}/bin:{PATH}", "PYTHONPATH": site, "HOME": tmp_path, **pip}
    terminal = Terminal(env, tmp_path / "log", cwd=tmp_path)
    try:
        terminal.type(commands)
        terminal.expect("1 plugin checked: 0 errors, 0 warnings")
        terminal.expect("Agent Skill: `tides`")
    finally:
        terminal.close()
    assert (site / "bin/agent-plugins").is_file()


def test_the_files_are_valid_and_a_wrong_name_is_reported_as_shown(tides):
    type_in("agent-plugins validate tides --strict")
    skill = tides / "skills/tides/SKILL.md"
    skill.write_text(skill.read_text().replace("name: tides", "name: tide"))
    [result] = type_in("agent-plugins validate tides", exit_code=1)
    assert result.output == sample("plugins.md", "1 plugin checked")


def test_the_python_samples_print_what_their_comments_say(tides, capsys):
    code = "".join(samples("python-api.md", "python"))
    exec(code, {})
    printed = capsys.readouterr().out.splitlines()
    assert [*printed[:3], printed[-1]] == re.findall(r"# (.*)", code)
    assert "## Agent Skill: `tides`" in printed


@pytest.mark.parametrize("module", [agent_plugins, documents, packaging, scripts])
def test_every_public_name_is_in_the_reference(module):
    reference = page_path("python-api.md").read_text(encoding="utf-8")
    assert [name for name in module.__all__ if not re.search(rf"`{name}\b", reference)] == []


def test_conversions_print_what_is_shown(tmp_path, capsys):
    server = sample("convert.md", "crm/.mcp.json")
    write(tmp_path, {server.title: server})
    for session in samples("convert.md", "console"):
        command, _, output = session.removeprefix("$ ").partition("\n")
        assert type_in(command)[0].output == output
    assert agent_plugins.load("out/crm").servers["crm"].url == "https://crm.example.com/mcp"
    code = sample("convert.md", "import convert")
    exec(code, {})
    assert capsys.readouterr().out == code.partition("# ")[2]
