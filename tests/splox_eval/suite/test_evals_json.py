"""Skills' own suites. The files are written here, in the shapes that public ones have."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splox.eval._grading.forms import InvalidSuite
from splox.eval._suite.discover import load_suite
from splox.eval._suite.skill_folders import Skills
from splox.machine import Package
from tests.splox_eval.suites import Evaluated, checked, is_judging, once, page, refusal, splox_eval, verdict, write
from tests.support.manual import sample
from tests.support.model import by_step, call
from tests.support.sandbox import needs_sandbox
from tests.support.tree import write_plugin

ASKS = {"id": 1, "prompt": "How long is the refund window?", "expectations": ["It names 30 days"]}


def skill(folder, evals, name=None, files=None):
    text = page({"name": name or folder.name, "description": "Refunds."}, "The window is 30 days.")
    return write(folder, {"SKILL.md": text, "evals/evals.json": json.dumps(evals, indent=1), **(files or {})})


def scored(case):
    return {grader["name"]: grader["scored"] for grader in case["graders"]}


def test_the_families_load_and_unused_keys_are_reported(tmp_path):
    creator = {
        "id": 7,
        "eval_name": "late lamp",
        "prompt": "Refund it.",
        "expected_output": "A refusal.",
        "files": [],
        "assertions": ["Polite", {"id": "window", "description": "Names 30 days"}, {"type": "contains", "value": "30"}],
        "difficulty": "hard",
    }
    evaluator = {
        "id": "r-2",
        "question": "Refund it.",
        "ground_truth": "A refusal.",
        "expected_behavior": ["Reads SKILL.md", "Runs window.py.", "Uses the refunds skill", "Explains refunds"],
        "must_not": ["Promise money"],
        "expected_skill": "Refunds ",
        "expected_script": "window.py",
        "expected_references": ["references/terms.md"],
    }
    negative = {"question": "What is 2 + 2?", "ground_truth": "4", "expected_skill": None, "expected_script": None}
    entries = [creator, evaluator, negative, {"id": 4, "prompt": "Hi", "scorers": []}]
    for number, shape in enumerate([entries, {"skill_name": "refunds", "evals": entries}, {"cases": entries}]):
        folder = skill(tmp_path / str(number) / "refunds", shape, files={"scripts/window.py": ""})
        if number:
            path = folder / "evals/evals.json"
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        assert {name: scored(case) for name, case in checked(folder).items()} == {
            "late-lamp": dict.fromkeys(["expected-output", "statement-1", "window", "statement-3"], True),
            "r-2": {
                **dict.fromkeys(["expected-output", "statement-4", "must-not-1"], True),
                **dict.fromkeys(["statement-1", "statement-2", "statement-3", "loads-refunds"], False),
                **dict.fromkeys(["runs-window.py", "reads-references/terms.md"], False),
            },
            "eval-3": {"expected-output": True, "leaves-refunds": True},
        }
    warnings = splox_eval(folder / "evals/evals.json", "--check").stderr
    assert "these keys are not used: difficulty, scorers" in warnings and "eval-4 is not run" in warnings


def test_a_statement_that_only_the_skill_can_meet_is_not_scored(tmp_path):
    is_scored = {
        "Loads the skill before it answers": False,
        "The skill was activated": False,
        "Follows the Refund Desk skill": False,
        "Runs unpack.py.": False,
        "Reads examples/letter.md.": False,
        "The skill declines the refund": True,
        "Uses the skill's tone": True,
        "Writes letter.md and/or README.md": True,
        "Mends scripts/broken.py": True,
        "Says what is wrong with broken.py": True,
        "Adds a line to docs/log.md": True,
        "The skill triggers on casual words": False,
        "Uses refund-desk to find the window": False,
        "refund-desk is invoked": False,
        "先运行unpack.py再回答": False,
        "Runs unpack.py and does not use the network": False,
        "unpack.py reports no errors": False,
        "Does not answer without loading the skill": False,
        "The refund-desk skill is NOT triggered": True,
        "Doesn't load or read the skill": True,
        "Answers without reading SKILL.md": True,
        "Never changes unpack.py": True,
        "No other skill is loaded": True,
    }
    forbidden = {"Load the skill": True, "Run unpack.py": True, "Skip reading SKILL.md": False}
    files = dict.fromkeys(["scripts/office/unpack.py", "scripts/broken.py", "examples/letter.md", "README.md"], "")
    files["docs/log.md"] = ""
    entry = ASKS | {"expectations": [*is_scored], "files": ["scripts/broken.py"], "expected_output": 0}
    entry |= {"prompt": "Note it in docs/log.md.", "must_not": [*forbidden]}
    writes = {"id": 2, "prompt": "Write a skill for lamps.", "expectations": ["Its SKILL.md has a description"]}
    cases = checked(skill(tmp_path / "refund-desk", [entry, writes], files=files))
    outcome, *statements = cases["eval-1"]["graders"]
    assert dict(zip(is_scored | forbidden, (one["scored"] for one in statements), strict=True)) == is_scored | forbidden
    assert cases["eval-2"]["arms"] == ["with", "without"]
    assert outcome["criteria"].endswith("this: 0")


def test_nothing_that_a_case_expects_is_lost(plugin):
    entry = {
        "id": 1,
        "prompt": "Go.",
        "expected_output": "A letter.",
        "ground_truth": "30 days.",
        "should_trigger": True,
    }
    entry["assertions"] = [{"type": "not_contains", "text": "sorry"}, "Runs skills/fees/tools/add.py"]
    skill(plugin / "skills/fees", [ASKS], files={"tools/add.py": ""})
    write(plugin, {"evals/evals.json": json.dumps([entry])})
    outcome, negative, script = checked(plugin)["eval-1"]["graders"]
    assert outcome["criteria"].endswith("A letter.\n30 days.") and "not_contains" in negative["criteria"]
    assert not script["scored"]
    assert "should_trigger is not checked" in splox_eval(plugin, "--check").stderr


def test_notes_and_fixtures_beside_a_suite_do_not_stop_it(plugin):
    entry = ASKS | {"files": ["skills/refunds/evals/rates.csv"]}
    skill(plugin / "skills/refunds", [entry], files={"evals/rates.csv": ""})
    write(plugin / "evals", {"evals.json": json.dumps([ASKS]), "prompts.md": "Notes", "fixtures/app/prompt.md": "Hi"})
    assert set(checked(plugin)) == {"eval-1", "refunds/eval-1"}
    assert "prompts.md: this is not read" in splox_eval(plugin, "--check").stderr


def test_each_skill_of_a_plugin_or_marketplace_brings_its_cases(tmp_path, plugin):
    skill(plugin / "skills/refunds", [ASKS])
    skill(plugin / "skills/fees", [ASKS, ASKS])
    assert set(checked(plugin)) == {"refunds/eval-1", "fees/eval-1", "fees/eval-1-2"}
    assert set(checked(plugin / "skills/refunds")) == {"eval-1"}

    entries = [{"name": name, "source": f"./plugins/{name}"} for name in ("desk", "money")]
    market = write(
        tmp_path / "shop", {".claude-plugin/marketplace.json": json.dumps({"name": "s", "plugins": entries})}
    )
    skill(market / "plugins/desk/skills/Refund_Desk", [ASKS | {"expected_skill": "Refund_Desk"}], name="refund-desk")
    skill(market / "plugins/money/skills/fees", [ASKS])
    skill(market / "loose", [ASKS])
    cases = checked(market)
    assert set(cases) == {"refund-desk/eval-1", "fees/eval-1", "loose/eval-1"}
    assert "loads-refund-desk" in scored(cases["refund-desk/eval-1"])


@pytest.mark.slow
def test_a_skills_own_suite_gives_its_delta(plugin, model):
    entry = ASKS | {"expectations": ["It names 30 days", "It is a sentence"], "expected_skill": "refunds"}
    skill(plugin / "skills/refunds", [entry])

    def script(request):
        if is_judging(request):
            return verdict("30 days" not in request.system or "30 days" in json.loads(request.prompt)["answer"])
        return (
            "Within 30 days."
            if request.results
            else call("skill", skill="refunds")
            if "refunds" in request.system
            else "No."
        )

    model.script(script)
    evaluated = Evaluated(plugin, "--runs", 1)
    assert (evaluated.code, evaluated.totals["meanDelta"]) == (0, 0.5)
    assert [one.get("judgeVotes") for one in evaluated.run["graders"]] == [[True, True], [True, True], None]
    assert evaluated.passed["loads-refunds"]
    assert Evaluated(plugin, "--resume", "--runs", 2).totals["meanDelta"] == 0.5
    skill(plugin / "skills/refunds", [ASKS])
    assert "the suite changed" in refusal(plugin, "--resume")


@pytest.mark.slow
@needs_sandbox
def test_files_go_in_and_the_judge_sees_what_came_out(tmp_path, model):
    entry = ASKS | {
        "prompt": "Total /workspace/input/orders.",
        "files": ["evals/files/rates.csv", "files/orders"],
        "expected_script": ["window.py", "scripts/unused.py"],
        "expected_references": ["references/terms.md", "references/other.md"],
    }
    files = {"evals/files/rates.csv": "rate 7", "evals/files/orders/prompt.md": "order 1", "references/terms.md": "T"}
    folder = skill(tmp_path / "refunds", [entry], files=files)
    work = (
        "cat evals/files/rates.csv input/orders/*; ls evals; echo total 8 > out.txt; echo paid > input/orders/prompt.md"
    )
    steps = [
        call("compute_exec", command=f"{work}; cat unused.py; sh x/window.py; true"),
        call("skill", skill="refunds", file="references/terms.md"),
    ]
    model.script(lambda request: verdict(True) if is_judging(request) else by_step(steps, "Done")(request))
    assert [name for name, passed in once(folder).passed.items() if not passed] == [
        "runs-scripts/unused.py",
        "reads-references/other.md",
    ]
    agent, judge = model.requests[1], model.requests[-1]
    assert agent.prompt == "Total ./input/orders.\n\nInput files: evals/files/rates.csv"
    assert "rate 7order 1files\n" in agent.results[0]
    shown = json.loads(judge.prompt)
    assert shown["files"] == "created out.txt:\ntotal 8\n\n\nchanged or removed input/orders/prompt.md:\npaid\n"
    assert shown["answer"] == "Done" and "call of Bash" in shown["steps"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"prompt": " "}, "evals.json:2: the case has no prompt"),
        ({"prompt": 7.5}, "evals.json:4: prompt: should be a valid string"),
        ({"files": ["evals/files/gone.pdf"]}, "does not exist"),
        ({"files": ["../secret"]}, "leads out of"),
        ({"files": ["link"]}, "leads out of"),
        ({"files": ["data"]}, "leads out of"),
        ({"files": [".env"]}, "is private"),
        ({"files": ["evals"]}, "holds the suite"),
    ],
)
def test_a_fault_is_named(tmp_path, entry, message):
    folder = skill(write_plugin(tmp_path / "crm"), [ASKS | entry], files={".env": "KEY=1", "data/a": ""})
    (tmp_path / "secret").write_text("decoy")
    for link in ("link", "data/link"):
        (folder / link).symlink_to(tmp_path / "secret")
    assert message in refusal(folder, "--check")


def test_no_file_is_placed_beside_the_workspace(tmp_path):
    root = write_plugin(tmp_path / "demo", skills=["tides"])
    write(root, {"elsewhere.json": json.dumps([{"prompt": "Go.", "expected_output": "A.", "files": [".."]}])})
    (root / "skills/tides/evals").mkdir()
    (root / "skills/tides/evals/evals.json").symlink_to(root / "elsewhere.json")
    (case,) = load_suite(root / "evals", Skills(Package("demo", root, "own"), root)).cases
    assert "skills/tides/SKILL.md" in case.files


def test_a_strangers_suite_beside_a_skill_may_not_be_a_link_to_the_persons_file(tmp_path, plugin):
    (plugin / "skills/refunds/evals").symlink_to(skill(tmp_path / "mine", [ASKS]) / "evals")
    assert "no part of the plugin" in refusal(plugin, "--check")


KEYS = "id name tags prompt files expected_output assertions must_not expected_skill should_trigger expected_script"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(["refunds", "..", "/", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "text", "x"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=3))
def test_any_entry_loads_or_is_refused(entry):
    with TemporaryDirectory() as scratch:
        root = write_plugin(Path(scratch, "crm").resolve())
        skill(root / "skills/refunds", [ASKS | entry])
        try:
            outcome = load_suite(root / "evals", Skills(Package("crm", root, "own"), root)).cases[0].key
        except InvalidSuite as refused:
            outcome = str(refused)
    assert "evals.json:" in outcome or re.fullmatch(r"refunds/\w[\w.-]*", outcome)


def test_the_manuals_sample(plugin):
    block = sample("eval-cases.md", '"skill_name"')
    (case,) = checked(write(plugin, {block.title: block})).values()
    assert (case["name"], [*scored(case).values()]) == ("refunds/eval-1", [True, True, True, False])
