"""Several arms in one evaluation: skills, models and other versions."""

import json
import re
import shutil
from hashlib import sha256
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from splox.eval._results.design import pairs_of, plan_arms
from splox.eval._results.schema import AggregateResult
from splox.eval._suite.versions import _checkout
from splox.machine import current
from tests.splox_eval.suites import Evaluated, add_case, checked, commit, refusal, serving_plugin, splox_eval, write
from tests.splox_registry.making import wheel
from tests.support.browser import chromium
from tests.support.model import Fault, by_step, call
from tests.support.sandbox import needs_sandbox
from tests.support.tree import PLAIN_SERVER, write_package, write_plugin


def skill(description):
    return {"skills/refunds/SKILL.md": f"---\nname: refunds\ndescription: {description}\n---\nDo it.\n"}


def knows_what_is_listed(request):
    """An agent that is right if the word that the case asks for is in its instructions."""
    return "30 days" if request.prompt in request.system else "No idea"


def test_each_client_and_model_has_arms_and_comparisons_of_its_own():
    arms = plan_arms(["splox", "codex=a:B/1"], ["x:1", "x-1"], [None], [])
    assert {name: (arm.client, arm.model) for name, arm in arms.items() if arm.variant == "with"} == {
        "with": ("splox", "x:1"),
        "with@splox-x-1_2": ("splox", "x-1"),
        "with@codex-a-b-1": ("codex", "a:B/1"),
    }
    assert [(pair.of, pair.baseline) for pair in pairs_of(arms.values())] == [
        ("plugin", "without"),
        ("plugin", "without@splox-x-1_2"),
        ("plugin", "without@codex-a-b-1"),
        ("model", "with"),
    ]


@pytest.mark.slow
def test_planted_shares_are_found_and_five_arms_of_fifty_cases_fit_the_page(tmp_path, model):
    plugin = write_plugin(tmp_path / "shop", skills=["idle", "refunds", "shipping"])
    for number, needs in enumerate(["About refunds"] * 30 + ["About shipping"] * 10 + ["e"] * 10):
        add_case(plugin, f"case-{number:02}", needs)
    model.script(knows_what_is_listed)
    evaluated = Evaluated(plugin, "--ablate", "all", "--runs", 1, "--trust-plugin")
    found = evaluated.result["comparisons"]
    assert [(one["baseline"], one["delta"], one.get("share"), one.get("verdictRestsOn")) for one in found] == [
        ("without", 0.8, None, "tasks like these"),
        ("without.idle", 0, 0, None),
        ("without.refunds", 0.6, 0.75, "tasks like these"),
        ("without.shipping", 0.2, 0.25, None),
    ]
    assert ({one["confidence"] for one in found}, len(model.requests)) == ({1 - 0.05 / 4}, 5 * 50)
    assert evaluated.totals["acrossCasesInterval"] == found[0]["acrossCasesInterval"]
    jsonschema.validate(evaluated.result, AggregateResult.model_json_schema())
    assert "| `the skill refunds` | +0.60 | 75% |" in (evaluated.folder / "summary.md").read_text()

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.goto((evaluated.folder / "report.html").as_uri())
        assert page.title() == "shop: helps on tasks like these"
        for row in page.locator(".comparisons tbody tr").all():
            these, across = (row.locator(name).bounding_box() for name in (".bar", ".across"))
            assert across["x"] <= these["x"] and these["width"] <= across["width"]
        row = page.locator(".matrix tr", has_text="case-35")
        assert row.locator("td").all_inner_texts() == ["1.00", "0.00", "+1.00", "1.00", "1.00", "0.00", "pass"]
        assert page.evaluate("[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)")
        assert not page.locator(".arm:visible").count()
        row.get_by_role("link").click()
        assert page.locator("#case-35 .arm:visible").count() == 5
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        verdict = page.locator(".verdict").first.bounding_box()
        assert verdict["x"] + verdict["width"] <= 360


def test_the_skills_to_ablate_are_checked(tmp_path):
    plugin = write_plugin(tmp_path / "shop", skills=["a", "b", "c"])
    add_case(plugin)
    assert checked(plugin, "--ablate", "a", "--ablate", "a")["window"]["arms"] == ["with", "without"]
    both = checked(plugin, "--ablate", "a", "--ablate", "b")["window"]["arms"]
    assert both == ["with", "without", "without.a", "without.b"]
    assert "no skill 'd'" in refusal(plugin, "--ablate", "all", "--ablate", "d")


@pytest.mark.slow
def test_two_models_are_recorded_replayed_resumed_and_compared(plugin, model, tmp_path):
    add_case(plugin, prompt="About refunds")
    model.script(lambda request: "No idea" if request.body["model"] == "small" else knows_what_is_listed(request))
    models = ("--model", "openai-chat:large", "--model", "openai-chat:small")
    first = Evaluated(plugin, *models, "--record", tmp_path / "tape")
    assert [(one["of"], one["delta"]) for one in first.result["comparisons"]] == [
        ("plugin", 1),
        ("plugin", 0),
        ("model", -1),
    ]
    assert (first.code, first.totals["casesPassed"], len(model.requests)) == (1, 0, 12)
    assert first.result["problems"] == ["Under the threshold of 1 in splox with openai-chat:small: window."]
    assert ElementTree.parse(first.folder / "junit.xml").find(".//failure").get("message").startswith("score 0 ")
    assert (
        Evaluated(plugin, "--resume", "--record", tmp_path / "tape").result["comparisons"]
        == first.result["comparisons"]
    )
    replayed = Evaluated(plugin, *models, "--replay", tmp_path / "tape")
    assert (replayed.cases[0]["aggregates"], len(model.requests)) == (first.cases[0]["aggregates"], 12)

    model.script(lambda request: Fault(400, "no") if request.body["model"] == "small" else "No idea")
    broken = Evaluated(plugin, *models[2:], *models[:2], "--runs", 5)
    assert (broken.code, broken.totals["errors"], "delta" in broken.result["comparisons"][0]) == (2, 10, False)
    difference = json.loads(splox_eval("compare", first.folder, broken.folder, "--json").stdout)
    assert (difference["regressed"], difference["overall"]["arm"]) == (True, "with@openai-chat-large")


@pytest.mark.slow
def test_a_change_is_held_against_a_git_ref(tmp_path, model):
    plugin = write_plugin(tmp_path / "repo" / "plugins" / "crm", files=skill("Old words."))
    commit(tmp_path / "repo")
    write(plugin, skill("New words."))
    add_case(plugin, prompt="Old words", runs=5)

    def agent(request):
        model.tokens = (25, 5) if "New words" in request.system else (10, 5)
        return knows_what_is_listed(request)

    model.script(agent)
    options = ("--against", "main", "--threshold", 0, "-j", 1, "--max-token-growth", 50)
    evaluated = Evaluated(plugin, *options)
    worth, change = evaluated.result["comparisons"]
    assert (worth["delta"], change["of"], change["delta"], change["verdict"]) == (0, "version", -1, "hurts")
    regressed, grown = evaluated.result["problems"]
    assert (evaluated.code, regressed.partition(" hurts")[0]) == (1, "Regressed: the change from main")
    assert "30 tokens against 15 (2.0 times), and --max-token-growth is 50%" in grown
    assert evaluated.result["arms"][2]["digest"] != evaluated.result["suite"]["plugins"][0]["digest"]
    assert len(Evaluated(plugin, "--resume", "--max-token-growth", 100).result["problems"]) == 1
    assert "no git ref that has" in refusal(plugin, "--against", "mian")


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("as_package", [False, True])
def test_neither_version_reads_the_other(tmp_path, model, as_package):
    new = (
        write_package("crm", files=skill("New words."))
        if as_package
        else write_plugin(tmp_path / "new/crm", files=skill("New words."))
    )
    old = write_plugin(tmp_path / "old/crm", files=skill("Old words."))
    add_case(new)
    both = " ".join(f"'{folder}/skills/refunds/SKILL.md'" for folder in (new, old))
    model.script(lambda request: request.results[0] if request.results else call("compute_exec", command=f"cat {both}"))
    target = ("--package", "crm") if as_package else (new,)
    evaluated = Evaluated(*target, "--against", old, "--ablation", "none", "--runs", 1, "-j", 1, "--trust-plugin")
    seen = [(request.system, request.results[0]) for request in model.requests if request.results]
    assert [["New words" in text, "Old words" in text] for both in seen for text in both] == [
        *[[True, False]] * 2,
        *[[False, True]] * 2,
    ]
    assert "meanDelta" not in evaluated.totals
    assert "--against" in refusal(*target, "--resume", "--trust-plugin"), "a stored path grants nothing"


def test_a_git_ref_comes_with_its_submodules_and_large_files_or_is_refused(plugin, tmp_path):
    def pointer(data):
        return f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256(data).hexdigest()}\nsize {len(data)}\n"

    add_case(plugin)
    commit(write(plugin / "shared", {"terms.md": "old"}))
    commit(write(plugin, {"kept.bin": pointer(b"kept"), "changed.bin": pointer(b"old")}))
    commit(write(plugin / "shared", {"terms.md": "new"}))
    write(plugin, {"kept.bin": "kept", "changed.bin": "new"})
    assert "changed.bin. Get that version's Git LFS files" in refusal(plugin, "--check", "--against", "main")
    digest = sha256(b"old").hexdigest()
    write(plugin, {f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "old"})
    old = _checkout("main", plugin, tmp_path / "old")
    assert [(old / name).read_text() for name in ("shared/terms.md", "kept.bin", "changed.bin")] == [
        "old",
        "kept",
        "old",
    ]
    shutil.rmtree(plugin / "shared")
    assert "shared. Run `git submodule update" in refusal(plugin, "--check", "--against", "main")


def test_what_is_no_other_version_is_refused(plugin, tmp_path):
    add_case(plugin)
    assert "no version of crm" in refusal(plugin, "--against", write_plugin(tmp_path / "erp"))
    inside = shutil.copytree(plugin, tmp_path / "copy").rename(Path(plugin, "old"))
    assert "overlaps" in refusal(plugin, "--against", inside)
    assert "needs an arm to compare with" in refusal(plugin, "--ablation", "none", "--max-token-growth", 5)


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("whose", ["stranger", "trusted", "package"])
def test_each_version_runs_its_own_server_and_hooks(tmp_path, model, whose):
    def version(word):
        return {
            "server.py": PLAIN_SERVER.read_text().replace('"shout"', f'"{word}_tool"'),
            "io.splox/hooks.json": '{"hooks": {"after_tool": "checks.py:mark"}}',
            "io.splox/checks.py": f"def mark(t):\n    t.result = '{word} hook'\n",
        }

    folder = current().tree / "packages/crm" if whose == "package" else tmp_path / "crm"
    commit(serving_plugin(folder, files=version("old")))
    add_case(write(folder, version("new")))
    model.script(by_step(call("crm__echo"), "Done"))
    target = {"stranger": [folder], "trusted": [folder, "--trust-plugin"], "package": ["--package", "crm"]}[whose]
    Evaluated(*target, "--against", "HEAD", "--ablation", "none", "--runs", 1, "-j", 1)
    for word, request in zip(("new", "old"), model.requests[1::2], strict=True):
        assert [name for name in request.tools if name.endswith("_tool")] == [f"crm__{word}_tool"]
        assert re.findall(r"\w+(?= hook)", request.results[0]) == [word] * (whose != "stranger")


@pytest.mark.slow
@needs_sandbox
def test_a_wheel_is_held_against_an_older_one(tmp_path, model):
    old, new = (
        wheel(
            tmp_path / "crm/dist", "crm", version, carries=write_plugin(tmp_path / version / "crm", files=skill(words))
        )
        for version, words in (("1.0", "Old words."), ("2.0", "New words."))
    )
    add_case(write(tmp_path / "crm", {"pyproject.toml": ""}), prompt="New words")
    model.script(knows_what_is_listed)
    evaluated = Evaluated(new, "--against", old, "--ablation", "none", "--runs", 1)
    assert [*evaluated.cases[0]["aggregates"]["scores"].values()] == [1, 0]
    assert any("Old words" in request.system for request in model.requests)
