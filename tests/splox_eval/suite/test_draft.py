import json
import shlex

import pytest

from tests.splox_eval.suites import Evaluated, checked, is_judging, page, refusal, serving_plugin, splox_eval, verdict
from tests.support.model import by_step, call
from tests.support.sandbox import needs_sandbox


@pytest.mark.slow
@needs_sandbox
def test_a_first_suite_runs_once_its_prompts_are_written(tmp_path, model, monkeypatch):
    skill = page({"name": "late-fees", "description": "Zoë's rule: 'late' means\n---\n30 days."}, "Charge 2%.")
    servers = {"broken": {"type": "stdio", "command": "false"}}
    plugin = serving_plugin(tmp_path / "crm", servers=servers, files={"skills/late-fees/SKILL.md": skill})
    monkeypatch.chdir(plugin)
    drafted = splox_eval("init")
    assert "The tools of broken get no cases" in drafted.stderr
    assert set(checked(plugin)) == {"unrelated-request"}
    for name in ("skill-late-fees", "tool-db-echo"):
        prompt = plugin / "evals" / name / "prompt.md"
        assert "30 days" not in prompt.read_text()
        prompt.write_text(prompt.read_text() + "What do I owe?")

    agent = by_step([call("skill", skill="late-fees"), call("crm__echo")], "Done")
    model.script(lambda request: verdict(True) if is_judging(request) else agent(request))
    evaluated = Evaluated(".", "--runs", 1, "--ablation", "none", "--cases", "skill-*", "--cases", "*echo")
    assert (evaluated.code, evaluated.totals["casesPassed"]) == (0, 2)


def test_drafting_overwrites_nothing(plugin):
    drafted = splox_eval("init", plugin, "--bare", "my case")
    assert shlex.split(drafted.stderr.partition("then run: ")[2]) == ["splox", "plugin", "eval", str(plugin)]
    assert "this draft is not run" in refusal(plugin, "--check")
    (plugin / "evals/my-case/prompt.md").write_text("Mine.")
    assert splox_eval("init", plugin, "--bare", "my case").stdout.startswith("kept")
    assert checked(plugin)["my-case"]["prompt"] == "Mine."
    assert "cannot be the name" in refusal("init", plugin, "--bare", "..")


def proposes(request):
    if "near_misses" in request.system:
        return json.dumps({"should_trigger": ["Lamp back?", "Unclear"], "near_misses": ["Lamp price?", "Unclear"]})
    case = {"prompt": "Lamp back?", "expected_output": "No."}
    return json.dumps({"cases": [case | {"expectations": ["Says no"]}]} if "5 different" in request.system else case)


@pytest.mark.slow
@needs_sandbox
def test_a_model_proposes_cases_and_queries_that_are_marked_as_its_own(tmp_path, model):
    plugin = serving_plugin(tmp_path / "crm", skills=["refunds"])
    model.script('{"cases": []}', proposes)
    assert splox_eval("init", plugin, "--draft").exit_code == 0
    assert "'cases' is empty" in model.requests[1].system
    assert all("Do refunds." in one.prompt and "About refunds" not in one.prompt for one in model.requests[:3])
    mark = {"written_by": "openai-chat:scripted"}
    assert json.loads((plugin / "skills/refunds/evals/triggers.json").read_text()) == [
        {"query": "Lamp back?", "should_trigger": True, **mark},
        {"query": "Lamp price?", "should_trigger": False, **mark},
    ]
    cases = checked(plugin)
    assert {"refunds/eval-1", "tool-db-echo"} < set(cases)
    assert {(case["prompt"], *case["tags"]) for case in cases.values()} == {("Lamp back?", "model-written")}
    assert "1 of 1 entries are model-written" in splox_eval(plugin, "--check").stderr

    asked = len(model.requests)
    assert "wrote" not in splox_eval("init", plugin, "--draft").stdout
    assert len(model.requests) == asked


def test_a_model_that_proposes_nothing_usable_leaves_no_file(plugin, model):
    model.script(lambda request: "Gladly!")
    ended = splox_eval("init", plugin, "--draft")
    assert (ended.exit_code, list(plugin.rglob("evals"))) == (1, [])
    assert "no usable reply in 3 tries" in ended.stderr
