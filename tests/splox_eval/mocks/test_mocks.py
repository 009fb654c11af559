import json
import shutil

import pytest

from tests.splox_eval.suites import RIGHT, SAMPLES, Evaluated, add_case, once, page, serving_plugin, write
from tests.support.model import by_step, call
from tests.support.sandbox import needs_sandbox
from tests.support.tree import write_plugin

NEVER_STARTS = {"type": "stdio", "command": "false"}


@pytest.fixture
def crm(tmp_path):
    return write_plugin(tmp_path / "crm", servers={"db": NEVER_STARTS})


def mock(plugin, files):
    write(plugin / "evals/mocks/db", files)


def test_fixed_mocks_answer_in_the_servers_place(crm, model):
    listed = {"tools": [{"name": "find", "description": "Find a customer.", "inputSchema": {"type": "object"}}]}
    files = {
        "_tools.json": json.dumps(listed),
        "find.md": "{{input.who.name}}: {{file:fixtures/{input.id}.json}}",
        "fixtures/7.json": '{"days": 30}',
        "delete.md": page({"error": True}, "Read-only."),
        "note.md": "The suite's note.",
    }
    mock(crm, files)
    graders = {
        "calls": {"type": "regex", "target": "mock_calls", "pattern": '"tool":"note","input":{},"output":"The case'},
        "long-name": {"type": "tool_used", "tool": "mcp__plugin_crm_db__find", "input_match": '"id":7'},
        "short-name": {"type": "tool_used", "tool": "mcp__db__delete"},
    }
    add_case(crm, graders=graders, files={"mocks/db/note.md": "The case's note."}, allowed_tools=["Read"])
    finds = [call("crm__find", id=id, who={"name": "{{input.id}}"}) for id in (7, 8, "../../db/fixtures/7")]
    model.script([*finds, call("crm__delete"), call("crm__note")], "Done")
    assert all(once(crm).passed.values())
    first, last = model.requests
    assert set(first.tools) == {"crm__find", "crm__delete", "crm__note", "read_file"}
    assert first.tools["crm__find"]["description"] == "Find a customer."
    found, missing, outside, failed, note = last.results
    assert (found, note) == ('{{input.id}}: {"days": 30}', "The case's note.")
    assert "Not found" in missing
    assert "Not found" in outside
    assert "Read-only." in failed


@pytest.mark.parametrize(
    ("wanted", "good", "bad"),
    [
        ("string", "a", 1),
        ("number", 1.5, True),
        ("/^ab/i", "ABC", "cab"),
        (1, 1, True),
        (["low", "high"], "low", "mid"),
    ],
)
def test_a_broken_expectation_aborts_the_run(crm, model, wanted, good, bad):
    mock(crm, {"find.md": page({"expect": {"query.value": wanted}}, "Found.")})
    add_case(crm)
    model.script(call("crm__find", query={"value": good}), ["30 days", call("crm__find", query={"value": bad})])
    evaluated = once(crm)
    assert model.requests[-1].results == ["Found."]
    assert (evaluated.code, evaluated.run["score"], evaluated.run["error"]) == (1, 0, None)
    assert evaluated.run["aborted"]["tool"] == "find"
    assert json.dumps(bad) in evaluated.run["aborted"]["reason"]


def test_a_secret_in_a_mocks_call_stays_out_of_the_results(crm, model, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", secret := "c4f1e0a97b3d4e6f8a21")
    mock(crm, {"find.md": page({"type": "agent", "expect": {"query": "string"}}, "You hold two customers.")})
    add_case(crm)
    model.script(call("crm__find", query=secret), '{"result": "Two"}', "30 days", call("crm__find", query=[secret]))
    folder = Evaluated(crm, "--runs", 2, "--ablation", "none", "-j", 1).folder
    texts = {path.name: path.read_text() for path in folder.rglob("*.*")}
    assert any(folder.glob("mock-recordings/*/*")) and '"aborted"' in texts["runs.jsonl"]
    assert [name for name, text in texts.items() if secret in text] == []


def test_a_mock_belongs_to_the_arms_that_have_its_server(crm, model):
    mock(crm, {"find.md": "Found."})
    write(crm / "evals/mocks/tracker", {"file_issue.md": "Filed."})
    add_case(crm, graders={"filed": {"type": "tool_used", "tool": "mcp__tracker__file_issue"}}, allowed_tools=["Skill"])
    model.script(by_step(call("file_issue"), "Done"))
    assert Evaluated(crm, "--runs", 1).totals["meanDelta"] == 0
    assert {frozenset(request.tools) for request in model.requests} == {
        frozenset({"crm__find", "file_issue"}),
        frozenset({"file_issue"}),
    }


def plays(answer, *agent):
    return lambda request: answer if "You play an MCP server" in request.system else by_step(*agent)(request)


@pytest.mark.slow
def test_a_model_plays_an_agent_mock_and_its_answers_can_be_adopted(crm, model):
    mock(crm, {"_server.md": page({"type": "agent", "tools": ["find", "count"]}, "You hold two customers.")})
    add_case(crm, graders={"right": RIGHT})
    agent = call("crm__find"), call("crm__count"), lambda request: request.results[-1]
    model.script(plays('{"result": "30 days"}', *agent))
    evaluated = once(crm)
    assert evaluated.run["score"] == 1
    assert "You hold two customers." in model.requests[3].system
    assert [past["tool"] for past in json.loads(model.requests[3].prompt)["earlier"]] == ["find"]

    shutil.copytree(evaluated.folder / "mock-recordings", crm / "evals/mocks/.replay")
    model.script(plays("not asked", *agent))
    assert once(crm).run["score"] == 1


@pytest.mark.slow
def test_an_agent_mock_aborts_when_told_to_and_is_not_asked_for_ever(crm, model):
    mock(crm, {"find.md": page({"type": "agent", "abort_when": "The id is made up."}, "A database.")})
    add_case(crm, max_turns=1)
    model.script(plays('{"abort": "made up"}', call("crm__find")))
    assert once(crm).run["aborted"]["reason"] == "made up"
    model.script(plays('{"result": 1}', [call("crm__find", id=n) for n in range(5)]))
    assert "more than 4 calls" in once(crm).run["aborted"]["reason"]
    model.script(plays("nonsense", call("crm__find")))
    assert once(crm).run["score"] is None


@pytest.mark.slow
@needs_sandbox
def test_mocks_can_be_switched_off(tmp_path, model):
    crm = serving_plugin(tmp_path / "crm")
    mock(crm, {"find.md": "Found."})
    add_case(crm)
    model.script("Hi")
    once(crm, "--mocks", "off")
    assert "crm__echo" in model.requests[0].tools
    assert "crm__find" not in model.requests[0].tools


@pytest.mark.slow
def test_the_stored_sample_answers_and_a_newer_one_is_refused(plugin, model):
    write(plugin / "evals/mocks", {"orders/lookup.md": page({"type": "agent"}, "You are an order db.")})
    adopted = shutil.copytree(SAMPLES / "mock-recordings", plugin / "evals/mocks/.replay")
    add_case(plugin)
    model.script(plays("not asked", call("lookup", id=7), "30 days"))
    assert once(plugin).run["score"] == 1
    assert model.requests[-1].results == ["Order 7 shipped"]

    next(adopted.glob("orders/*.json")).write_text('{"version": 2}')
    assert "Upgrade splox-eval" in once(plugin).run["error"]
