"""Other clients' skills keep their meaning on the shelf that our agent and `mcp serve` read from."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splox.machine import current
from splox.plugins import SkillCatalogue
from splox.plugins._catalogue.skill_arguments import with_arguments
from splox.plugins._proxy.kinds import ALL
from splox.plugins._proxy.selection import Selection
from splox.plugins._proxy.tools import read_catalogue
from tests.support.tree import write_package


def skill(name, fields="", body="Go."):
    return {f"skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: Does {name}.\n{fields}\n---\n{body}\n"}


def shelf(files):
    write_package("ops", files=files)
    return SkillCatalogue(current().packages().values())


@pytest.mark.parametrize(
    ("text", "typed", "filled"),
    [
        ("$ARGUMENTS; $0, $1, $2", '"a b" c', '"a b" c; a b, c, $2'),
        ("$ARGUMENTS[1] $ARGUMENTS[0] $ARGUMENTS[5]", "a b", "b a $ARGUMENTS[5]"),
        ("$issue on $branch, not $issues", "12", "12 on , not $issues"),
        (r"\$1.00 \\$1 \$HOME \$issue", "a b", r"$1.00 \\b \$HOME $issue"),
        ("$0 $1", "'$1 $ARGUMENTS' b", "$1 $ARGUMENTS b"),
        ("$1", "it's late", "late"),
        ("Sum up {{args}}.", "it", "Sum up it."),
        ("awk '{print $3}'", "a b", "awk '{print $3}'\n\na b"),
    ],
)
def test_arguments(text, typed, filled):
    assert with_arguments(text, ["issue", "branch"], typed) == filled


@given(st.text("$\\ARGUMENTS[]01 '\"{}", max_size=30))
def test_what_was_typed_is_never_expanded_again(typed):
    assert with_arguments("<$ARGUMENTS>", ["a"], typed) == f"<{typed}>"


@pytest.mark.parametrize("yes", ["true", "yes", "On", "1"])
def test_who_may_start_a_skill(yes):
    files = skill("ship", f"disable-model-invocation: {yes}") | skill("lore", 'metadata: {user-invocable: "off"}')
    files |= skill("ask") | {"skills/ask/agents/openai.yaml": "policy: {allow_implicit_invocation: false}"}
    skills = shelf(files)
    assert (list(skills.listed), list(skills.commands)) == (["lore"], ["ask", "ship"])
    assert [skills.as_prompt(line) for line in ("/ship", "/lore")] == ["Go.", "/lore"]
    assert skills.read("ship").startswith("Only a person starts this skill.")


def test_a_model_is_told_all_that_the_client_would_have_done():
    fields = "when_to_use: After a merge.\narguments: [tag]\ndisallowed-tools: Write, Bash(rm *)"
    body = "Ship $tag, $1 and $ARGUMENTS with `pack`.\n${CLAUDE_PROJECT_DIR}\n"
    body += "!`cat $CLAUDE_PLUGIN_DATA/${CLAUDE_SESSION_ID}`"
    files = skill("ship", fields, body) | skill("sum", body="awk '{print $1}' ${PROJECT_DIR}")
    skills = shelf(files | {"bin/pack": "#!/bin/sh\n", "bin/other": "#!/bin/sh\n"})
    package = current().package("ops")
    assert "- ship: Does ship. After a merge." in skills.instructions
    text, inline, tools, commands = skills.read("ship", session="s1").split("\n\n")
    assert text.splitlines() == [
        "Ship (tag: see the request), (argument 2: see the request) and (see the request) with `pack`.",
        str(current().workspace),
        f"!`cat {current().data_dir(package).resolve()}/s1`",
    ]
    assert inline.startswith("First run each command") and tools.endswith("do not use: Write, Bash(rm *)")
    assert commands.endswith(f"full paths: {package.path}/bin/pack")
    assert skills.read("sum") == "awk '{print $1}' ${PROJECT_DIR}"


@pytest.mark.anyio
async def test_the_list_of_skills_fits_what_claude_code_reads_of_a_description():
    files = [skill(f"s{number}", f"when_to_use: {'tide ' * 30}") for number in range(30)]
    write_package("ops", files={path: text for each in files for path, text in each.items()})
    for client, is_whole in (("claude-code", False), (None, False), ("cursor", True)):
        catalogue = await read_catalogue(current().replace(client=client), skills=ALL, selection=Selection())
        tools = {tool["name"]: tool["description"] for tool in catalogue.listing()}
        assert "s29" in tools["skill"]
        assert (len(tools["skill"]) > 2048, "search_tools" not in tools) == (is_whole, is_whole)
