"""Arms, scores, exit codes and faults."""

import json
import re
from types import SimpleNamespace

import pytest

from splox.machine import current
from tests.splox_eval.suites import (
    OVERLOADED,
    RIGHT,
    SKILL_USED,
    Evaluated,
    add_case,
    checked,
    is_judging,
    once,
    page,
    reads_the_skill,
    refusal,
    splox_eval,
    verdict,
    write,
)
from tests.support.model import Fault, by_step, call
from tests.support.sandbox import needs_sandbox
from tests.support.tree import write_package, write_plugin

NO_SHELL = {"no-shell": {"type": "tool_used", "tool": "Bash", "min": 0, "max": 0}}


@pytest.mark.slow
def test_a_plugin_that_helps(plugin, model):
    for name in "abc":
        add_case(plugin, name, graders={"right": RIGHT, "used": SKILL_USED})
    model.script(reads_the_skill)
    evaluated = Evaluated(plugin, "--min-delta", 0.5)
    totals, (low, high) = evaluated.totals, evaluated.totals["deltaInterval"]
    assert (evaluated.code, totals["verdict"], totals["meanDelta"], totals["errors"]) == (0, "helps", 1, 0)
    assert totals["acrossCasesInterval"][0] < 0 < 0.5 < low < high == 1
    assert (totals["verdictRestsOn"], totals["casesToSettle"], totals["moreRunsHelp"]) == ("these cases", 5, False)
    assert [(arm["runs"], arm["skillUsed"], arm["inputTokens"]) for arm in totals["arms"].values()] == [
        (9, 9, 180),
        (9, 0, 90),
    ]
    assert [(grader["name"], grader["scored"]) for grader in evaluated.run["graders"]] == [
        ("right", True),
        ("used", False),
    ]
    assert [grader["name"] for grader in evaluated.cases[0]["arms"]["without"][0]["graders"]] == ["right"]
    assert evaluated.result["suite"]["model"] == "openai-chat:scripted"
    assert evaluated.folder.parent == plugin / "evals/results"
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-\d{3}Z", evaluated.folder.name)
    assert not current().tree.exists()


def test_using_a_plugin_is_not_helping(plugin, model):
    add_case(plugin, graders={"right": RIGHT, "used": SKILL_USED})
    model.script(lambda request: reads_the_skill(request) if "refunds" in request.system else "30 days")
    ended = splox_eval(plugin, "--min-delta", 0)
    assert ended.exit_code == 1
    assert re.search(r"crm: cannot tell yet\. Delta \+0\.00, .* \d+ runs per case and arm would", ended.stdout)
    assert re.search(r"window +1\.00 \[0\.\d\d, 1\.00\] +1\.00 .* pass", ended.stdout)
    assert "[6/6] window/" in ended.stderr
    assert "--min-delta is 0" in ended.stderr


def test_progress_is_one_live_line_on_a_terminal(plugin, model, monkeypatch):
    monkeypatch.setattr(
        "splox.eval._reports.terminal.sys", SimpleNamespace(stderr=SimpleNamespace(isatty=lambda: True))
    )
    add_case(plugin, runs=2)
    model.script(reads_the_skill)
    live = splox_eval(plugin).stderr.split("\n")[1].split("\r")
    assert any(line.startswith("##########.......... 2/4 runs, 0 errors, $0.00, ") for line in live)


def test_the_threshold_holds_per_case(plugin, model):
    for name in ("a", "b", "c"):
        add_case(plugin, name, prompt="30 days")
    add_case(plugin, "d", prompt="never")
    model.script(lambda request: request.prompt)
    evaluated = once(plugin, "--threshold", 0.7)
    assert (evaluated.code, evaluated.totals["overallScore"], evaluated.totals["casesPassed"]) == (1, 0.75, 3)
    assert "meanDelta" not in evaluated.totals


@pytest.mark.slow
def test_the_specifications_command(model):
    crm = write_package("crm", skills=["refunds"])
    add_case(crm, "asks-the-crm")
    add_case(crm, "other")
    model.script(reads_the_skill)
    assert (
        splox_eval(*["--package", "crm", "--cases", "asks-the-crm", "--runs", "5", "--threshold", "0.8"]).exit_code == 0
    )
    (document,) = (current().tree / "evals/results").glob("*/aggregate-result.json")
    (case,) = json.loads(document.read_text())["cases"]
    assert ([len(runs) for runs in case["arms"].values()], case["aggregates"]["delta"]) == ([5, 5], 1)
    assert not (crm / "evals/results").exists()


def test_the_trees_own_suite_runs_its_chat_agent_in_one_arm(model):
    agent = "name: Clerk\nmodel: openai-chat:clerks\ncapabilities: [Gateway]\ninstructions: You are the clerk."
    add_case(write_plugin(current().tree, splox={"chat": "Clerk"}, files={"io.splox/agents/clerk.yaml": agent}))
    model.script(by_step("30 days"))
    evaluated = Evaluated()
    assert (evaluated.code, evaluated.result["suite"]["ablation"], list(evaluated.cases[0]["arms"])) == (
        0,
        "none",
        ["with"],
    )
    assert {(request.system, request.body["model"]) for request in model.requests} == {("You are the clerk.", "clerks")}
    assert "A delta needs two arms" in refusal("--min-delta", 0)


def test_one_skill_is_ablated(tmp_path, model):
    plugin = write_plugin(tmp_path / "crm", skills=["refunds", "invoices"])
    add_case(plugin)
    model.script(reads_the_skill)
    assert Evaluated(plugin, "--ablate", "refunds", "--runs", 1).totals["meanDelta"] == 1
    assert all("invoices" in request.system for request in model.requests)
    assert "Did you mean 'refunds'?" in refusal(plugin, "--ablate", "refund")


def test_a_case_can_bring_a_second_plugin(plugin, model):
    write_plugin(plugin.parent / "helper", skills=["invoices"])
    add_case(plugin, plugins=["../..", "../../../helper"])
    model.script(by_step("30 days"))
    Evaluated(plugin, "--runs", 1, "-j", 1, "--trust-plugin")
    assert [("refunds" in request.system, "invoices" in request.system) for request in model.requests] == [
        (True, True),
        (False, False),
    ]


def test_what_a_case_says_reaches_the_agent(plugin, model):
    history = [
        {"type": "user", "message": {"role": "user", "content": "I am Zoë."}},
        {
            "type": "assistant",
            "message": {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "Read", "input": {}}]},
        },
        {
            "type": "user",
            "message": {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "A file."}]},
        },
        {"type": "assistant", "message": {"role": "assistant", "content": [{"type": "text", "text": "Hello, Zoë."}]}},
    ]
    files = {"case.yaml": "context: {history_file: h.jsonl}", "h.jsonl": "\n".join(map(json.dumps, history))}
    fields = {"model": "openai-chat:special", "append_system_prompt": "Be {{brief}}.", "env": {"EVAL_A": "1"}}
    add_case(plugin, files=files, allowed_tools=["Bash(echo:*)", "Read", "Write"], disallowed_tools=["Write"], **fields)
    model.script(
        [call("compute_exec", command="echo $EVAL_A"), call("compute_exec", command="echo a && touch b")], "Done"
    )
    assert Evaluated(plugin, "--runs", 1).totals["arms"]["without"]["runs"] == 0
    last = model.requests[-1]
    assert (last.body["model"], set(last.tools)) == ("special", {"compute_exec", "read_file", "skill"})
    assert "Be {{brief}}." in last.system
    assert last.said("user") == ["I am Zoë.", "How long is the refund window?"]
    assert last.results[:2] == ["A file.", "1\n"]
    assert "not allowed" in last.results[2]


def test_short_names_of_claude_models():
    from splox.eval._models.metering import full_name

    assert re.fullmatch(r"anthropic:claude-sonnet-\d+(-\d)?", full_name("sonnet"))
    assert full_name("claude-haiku-4-5") == "anthropic:claude-haiku-4-5"


def test_a_run_that_reaches_a_limit_is_still_graded(plugin, model):
    add_case(plugin, max_turns=2)
    model.script(by_step(["30 days, but let me check", call("no_such_tool")]))
    evaluated = once(plugin)
    assert (evaluated.run["turns"], evaluated.run["score"], evaluated.totals["errors"], evaluated.code) == (2, 1, 0, 0)
    assert "max_turns" in evaluated.run["error"]


@needs_sandbox
def test_a_scaffold_can_be_skipped_and_its_failure_is_no_score(plugin, model):
    add_case(plugin, files={"case.yaml": "context: {scaffold_script: s.sh}", "s.sh": "echo no disk\r\nexit 3\r\n"})
    model.script("30 days")
    skipped, run = once(plugin, "--no-scaffold"), once(plugin)
    assert (skipped.code, run.code) == (0, 2)
    assert "With --no-scaffold" in skipped.stderr
    assert run.run["error"].endswith("exit code 3: no disk")


def test_a_provider_that_always_refuses_gives_errors_and_no_scores(plugin, model):
    add_case(plugin, graders=NO_SHELL)
    model.script(by_step(OVERLOADED))
    evaluated = Evaluated(plugin, "--runs", 1)
    assert (evaluated.code, evaluated.totals["errors"], evaluated.totals["overallScore"]) == (2, 2, None)
    assert "meanDelta" not in evaluated.totals
    assert "HTTP 429" in evaluated.run["error"]
    assert len(model.requests) > 2


def test_a_passing_fault_is_retried(plugin, model):
    add_case(plugin, graders={"kind": {"type": "llm", "criteria": "Kind."}})
    model.script(OVERLOADED, "30 days", OVERLOADED, verdict(True), verdict(True))
    assert once(plugin).code == 0


def test_errors_stay_out_of_the_delta(plugin, model):
    add_case(plugin, "sound")
    add_case(plugin, "hit", prompt="Hit")
    model.script(
        lambda request: Fault(400) if request.prompt == "Hit" and "refunds" not in request.system else "30 days"
    )
    evaluated = Evaluated(plugin, "--runs", 1)
    assert (evaluated.code, evaluated.totals["meanDelta"], evaluated.totals["errors"]) == (2, 0, 1)
    assert ["delta" in case["aggregates"] for case in evaluated.cases] == [False, True]


def test_a_fault_that_only_a_delegate_meets_is_no_score_either(model):
    agents = {
        "io.splox/agents/a.yaml": "name: Assistant\ncapabilities: [Gateway, {Delegates: [Helper]}]",
        "io.splox/agents/b.yaml": "name: Helper\ncapabilities: [Gateway]",
    }
    add_case(
        write_plugin(current().tree, files=agents),
        graders={"asked": {"type": "tool_used", "tool": "Agent", "input_match": "Helper"}},
    )
    model.script(call("Helper", task="Look it up"), "Found", "30 days")
    assert Evaluated("--runs", 1).run["score"] == 1
    model.script(call("Helper", task="Look it up"), Fault(400), "30 days")
    assert Evaluated("--runs", 1).run["score"] is None


def test_a_call_of_the_plugins_own_delegate_is_not_scored(plugin):
    asks = {"type": "tool_used", "tool": "Agent"}
    graders = {
        "any": asks,
        "by-pattern": asks | {"input_match": '"subagent_type":\\s*"crm:'},
        "by-name": asks | {"tool": "Task", "input_match": "Clerk.*lamp"},
        "first": {"type": "tool_order", "before": {"tool": "Agent", "input_match": "Clerk"}, "after": "Write"},
        "another": asks | {"input_match": "Executor"},
        "never": asks | {"min": 0, "max": 0},
    }
    add_case(plugin, graders=graders)
    assert all(one["scored"] for one in checked(plugin)["window"]["graders"])
    write(plugin, {"io.splox/agents/clerk.yaml": "name: Clerk\ncapabilities: [Gateway]"})
    assert [one["name"] for one in checked(plugin)["window"]["graders"] if one["scored"]] == ["another", "never"]


def test_a_model_that_never_answers_is_an_error(plugin, model):
    add_case(plugin, graders=NO_SHELL, timeout_seconds=0.2)
    model.script(lambda request: model.closing.wait())
    assert once(plugin).run["score"] is None


def test_a_refused_key_stops_everything(plugin, model):
    add_case(plugin, runs=20)
    model.script(by_step(Fault(401, "bad key")))
    evaluated = Evaluated(plugin, "-j", 1)
    assert (evaluated.code, evaluated.result["partialReason"], len(model.requests)) == (2, "auth_failed", 1)


@pytest.mark.slow
def test_no_key_is_an_error_and_never_the_local_model(plugin):
    add_case(plugin)
    assert "--model local" in refusal(plugin)
    assert "ANTHROPIC_API_KEY" in refusal(plugin, "--model", "anthropic:claude-haiku-4-5")
    assert not (plugin / "evals/results").exists()


def test_cost_is_counted_and_capped(plugin, model):
    add_case(plugin, runs=10, graders={"kind": {"type": "llm", "criteria": "Kind."}})
    model.tokens = (1000, 100)
    model.script(lambda request: verdict(True) if is_judging(request) else "Hello")
    evaluated = Evaluated(plugin, "--model", "openai-chat:gpt-4o", "--max-cost", 0.02, "-j", 1)
    assert (evaluated.run["costUsd"], evaluated.run["judgeCostUsd"]) == pytest.approx((0.0035, 0.007))
    assert "genai-prices" not in evaluated.stderr
    assert (evaluated.code, evaluated.result["partialReason"], evaluated.result["costUsd"]) == (
        2,
        "cost_ceiling",
        0.021,
    )


def test_a_ceiling_that_cannot_be_held_stops_the_evaluation(plugin, model):
    add_case(plugin)
    model.script(by_step("30 days"))
    evaluated = Evaluated(plugin, "--max-cost", 5, "-j", 1)
    assert (evaluated.code, len(model.requests)) == (2, 1)
    assert "price of openai-chat:scripted is not known" in evaluated.stderr
    assert "Upgrade the package genai-prices" in evaluated.stderr.partition("runs to make")[0]


@pytest.mark.parametrize(
    "options", [("--threshold", "nan"), ("--threshold", 80), ("--runs", 0), ("--package", "nothing")]
)
def test_bad_options(plugin, options):
    add_case(plugin)
    assert refusal(plugin, *options)


def test_the_digests_follow_the_plugin_and_the_suite(plugin, model):
    def digests():
        suite = once(plugin).result["suite"]
        return suite["plugins"][0]["digest"], suite["digest"]

    add_case(plugin)
    model.script(by_step("30 days"))
    first = digests()
    write(plugin, {"skills/refunds/notes.md": "More."})
    second = digests()
    write(plugin, {"evals/window/graders/right.md": page({**RIGHT, "weight": 2})})
    third = digests()
    assert (first[0] != second[0], first[1] == second[1], second[0] == third[0], second[1] != third[1]) == (True,) * 4
