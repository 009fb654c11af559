"""What a score alone would hide, or get wrong."""

import json
import re
import shutil

import pytest

from splox.eval._reports.text import figure
from splox.machine import current
from tests.splox_eval.suites import (
    RIGHT,
    SAMPLES,
    SKILL_USED,
    Evaluated,
    add_case,
    checked,
    is_judging,
    once,
    reads_the_skill,
    refusal,
    splox_eval,
    verdict,
    write,
)
from tests.support.model import Call, Fault, _Handler, by_step, call
from tests.support.sandbox import needs_sandbox
from tests.support.tree import write_package, write_plugin


def everywhere(evaluated, words):
    """Whether both reports say it."""
    return all(words in (evaluated.folder / name).read_text() for name in ("summary.md", "report.html"))


@pytest.mark.parametrize("reply", ["Within 3", Call("skill", "")])
def test_an_answer_that_the_token_limit_cut_off_is_said(plugin, model, monkeypatch, reply):
    add_case(plugin)
    send, ending = _Handler._send, re.compile(r'(?<="finish_reason": ")\w+')
    monkeypatch.setattr(
        _Handler, "_send", lambda self, code, text, *more: send(self, code, ending.sub("length", text), *more)
    )
    model.script(by_step(reply))
    evaluated = once(plugin)
    assert (evaluated.run["cutOff"], evaluated.totals["runsCutOff"]) == (True, 1)
    assert everywhere(evaluated, "In 1 run the model")
    assert "token limit cut the answer off" in splox_eval(plugin, "--resume").stdout


def test_an_answer_against_the_output_schema_is_an_error_and_no_score(model):
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
    agent = {"name": "Assistant", "capabilities": ["Gateway"], "output_schema": schema}
    add_case(write_plugin(current().tree, files={"io.splox/agents/a.yaml": json.dumps(agent)}))
    model.script(lambda request: call(next(iter(request.tools)), colour="30 days"))
    evaluated = Evaluated("--runs", 1)
    assert (evaluated.code, evaluated.run["score"]) == (2, None)


def test_a_skill_loads_without_an_entry_in_allowed_tools(plugin, model):
    add_case(plugin, graders={"right": RIGHT, "read": SKILL_USED}, allowed_tools=["Read"])
    model.script(reads_the_skill)
    assert once(plugin).passed == {"right": True, "read": True}
    assert set(model.requests[0].tools) == {"read_file", "skill"}


def test_a_failing_grader_that_is_not_scored_is_named(plugin, model):
    add_case(plugin, graders={"right": RIGHT, "read": SKILL_USED})
    model.script(by_step("30 days"))
    assert everywhere(Evaluated(plugin), "The grader read of window, which is not scored, failed in 3 of 3 runs.")


def test_every_grader_counts_in_a_case_that_has_one_arm(plugin):
    history = {"case.yaml": "context: {history_file: h.jsonl}", "h.jsonl": '{"role": "user", "content": "Hello"}'}
    add_case(plugin, graders={"right": RIGHT, "used": SKILL_USED}, files=history)
    for flags, is_scored in [((), True), (("--ablation", "with-without"), False)]:
        assert checked(plugin, *flags)["window"]["graders"][1]["scored"] == is_scored


def test_equal_scores_in_thirds_are_not_worse(plugin, model):
    add_case(plugin, graders={letter: {"type": "regex", "pattern": letter} for letter in "xyz"})
    model.script("xyz", "xy", "x", "xy", "x", "x")  # by turns with and without: five of nine in each arm
    assert re.search(r"(?m)^window +0.56 .* 0.56 .* \+0.00 .* FAIL$", splox_eval(plugin, "-j", 1).stdout)


def test_a_figure_is_not_rounded_to_a_bound():
    assert [figure(value) for value in (0, 0.002, 0.5, 0.997, 1)] == ["0.00", "0.002", "0.50", "0.997", "1.00"]


def test_a_prompt_that_names_a_skill_is_expanded(plugin, model):
    add_case(plugin, prompt="/refunds lamp")
    model.script(by_step("30 days"))
    assert Evaluated(plugin, "--runs", 1, "-j", 1).run["skillUsed"]
    assert [request.prompt for request in model.requests] == ["Do refunds.\n\nlamp", "/refunds lamp"]


def test_a_second_judge_is_refused(plugin):
    assert "give one" in refusal(plugin, "--judge-model", "a", "--judge-model", "b")


def test_a_tool_counts_under_a_name_that_is_too_long_for_a_provider(model):
    tool = "find_" + "very_" * 12 + "old_orders"
    crm = write_package("crm", servers={"db": {"type": "stdio", "command": "false"}})
    graders = {"used": {"type": "tool_used", "tool": f"crm__{tool}"}}
    add_case(crm, graders=graders, files={f"mocks/db/{tool}.md": "Found."})
    model.script(by_step(lambda request: call(next(name for name in request.tools if "very" in name)), "Done"))
    run = Evaluated("--package", "crm", "--runs", 1).run
    assert run["score"] == 1
    assert "does not have" not in str(run.get("warnings"))


def test_the_figures_are_over_the_same_cases_and_a_worse_one_is_named(plugin, model):
    for name in ("better", "worse", "broken"):
        add_case(plugin, name, prompt=name)

    def agent(request):
        has_plugin = "refunds" in request.system
        if request.prompt == "broken":
            return Fault(400, "no") if has_plugin else "30 days"
        return "30 days" if has_plugin == (request.prompt == "better") else "No idea"

    model.script(agent)
    evaluated = Evaluated(plugin, "--runs", 1, "--threshold", 0)
    totals = evaluated.totals
    assert (totals["overallScore"], totals["scoreWithout"], totals["meanDelta"]) == (0.5, 0.5, 0)
    for words in ("over the 2 cases with scores in both arms", "pass, worse", "worse got worse with the plugin: 0.00"):
        assert everywhere(evaluated, words)


@pytest.mark.slow
def test_a_share_needs_the_same_cases_and_a_skill_that_hurts_is_not_the_plugin(tmp_path, model):
    plugin = write_plugin(tmp_path / "crm", skills=["refunds", "fees"])
    for name in ("a", "b", "c", "d", "e"):
        add_case(plugin, name, prompt=name)

    def agent(request):
        has = [skill for skill in ("refunds", "fees") if f"- {skill}:" in request.system]
        if (request.prompt, has) in (("a", []), ("b", ["fees"])):
            return Fault(400, "no")
        return "No idea" if "refunds" in has else "30 days"

    model.script(agent)
    whole, *parts = Evaluated(plugin, "--ablate", "all", "--runs", 2).result["comparisons"]
    assert (whole["verdict"], whole["cases"]) == ("hurts", 4)
    shares = {one["baseline"]: (one["cases"], one.get("share")) for one in parts}
    assert shares == {"without.refunds": (4, None), "without.fees": (5, None)}
    assert everywhere(Evaluated(plugin, "--ablate", "refunds", "--runs", 1), "4 cases got worse with the skill.")


def test_compare_gives_the_tokens_of_both(plugin, model):
    add_case(plugin)
    model.script(by_step("30 days"))
    first = once(plugin).folder
    model.tokens = (97, 5)
    second = once(plugin).folder
    assert "102 tokens against 15 (6.8 times)" in splox_eval("compare", first, second).stdout
    (spent,) = json.loads(splox_eval("compare", first, second, "--json").stdout)["usage"]
    assert (spent["arm"], spent["after"]["tokens"], spent["after"]["seconds"] > 0) == ("with", 102, True)
    assert [splox_eval("compare", first, second, "--max-token-growth", most).exit_code for most in (579, 580)] == [1, 0]


def test_the_judges_disagreement_is_given(plugin, model):
    add_case(plugin, graders={"kind": {"type": "llm", "criteria": "It is kind."}})
    model.script("Hello", verdict(True), verdict(False), verdict(True), "Hello", verdict(True), verdict(True))
    evaluated = Evaluated(plugin, "--runs", 1, "-j", 1)
    assert (evaluated.totals["judgeDisagreements"], evaluated.totals["judgeVerdicts"]) == (1, 2)
    assert everywhere(evaluated, "votes disagreed in 1 of 2 verdicts (50%)")


def test_the_result_says_whether_cases_were_left_out(plugin, model):
    add_case(plugin, "a")
    add_case(plugin, "b")
    model.script(by_step("30 days"))
    assert [once(plugin, "--cases", glob).result["suite"]["filtered"] for glob in ("a", "*")] == [True, False]


@pytest.mark.slow
@needs_sandbox
def test_what_the_first_release_stored_replays_and_resumes(tmp_path, model):
    crm = shutil.copytree(SAMPLES / "evaluated", tmp_path / "crm")
    first = (crm / "evals/first").rename(tmp_path / "first")
    recording = crm / "evals/recording"
    replayed = Evaluated(crm, "--replay", recording)
    assert (replayed.code, replayed.run["score"], model.requests) == (0, 1, [])
    assert splox_eval("compare", first, replayed.folder).exit_code == 0

    plan = first / "evaluation.json"
    write(first, {plan.name: plan.read_text().replace("/plugins/crm", str(crm))})
    model.script(lambda request: verdict(True) if is_judging(request) else "30 days")
    resumed = Evaluated(crm, "--resume", "--output-dir", first, "--runs", 2)
    assert [run["turns"] for run in resumed.cases[0]["arms"]["with"]] == [3, 1]
