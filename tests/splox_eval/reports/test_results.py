"""The result document, the reports beside it, and comparing two results."""

import json
import shutil
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from splox.eval._results.schema import AggregateResult
from splox.eval._results.store import Store, read_plan
from tests.splox_eval.suites import (
    RIGHT,
    SAMPLES,
    SKILL_USED,
    Evaluated,
    add_case,
    reads_the_skill,
    refusal,
    splox_eval,
    write,
)
from tests.support.browser import chromium
from tests.support.model import Fault

SAMPLE = SAMPLES / "results"
SCHEMA = json.loads(files("splox.eval").joinpath("aggregate-result.schema.json").read_text())
MARKUP = "</pre><script>document.title='run'</script><img src=x> | `@team` \x1b[2J"


@pytest.fixture
def evaluated(plugin, model):
    def agent(request):
        if request.prompt == "Break" and "refunds" not in request.system:
            return Fault(400, MARKUP)
        return f"{MARKUP} \ud800" if request.prompt == MARKUP else reads_the_skill(request)

    add_case(plugin, "helped", graders={"right": RIGHT, "used": SKILL_USED})
    add_case(plugin, "markup", MARKUP, files={"case.yaml": json.dumps({"name": MARKUP})})
    add_case(plugin, "unscored", "Break")
    model.script(agent)
    return Evaluated(plugin, "--min-delta", 0.9)


def test_the_published_schema_is_current():
    assert {"$schema": SCHEMA["$schema"], **AggregateResult.model_json_schema()} == SCHEMA


@pytest.mark.slow
def test_the_result_fits_the_schema_and_keeps_claude_codes_fields(evaluated):
    result, case, run = evaluated.result, evaluated.cases[0], evaluated.run
    jsonschema.validate(result, SCHEMA)
    assert json.loads((evaluated.folder / "aggregate-result.json").read_text()) == result
    for part, fields in [
        (result, "schemaVersion claudeVersion startedAt durationSeconds costUsd partial"),
        (result["suite"], "root ablation threshold concurrency plugins"),
        (result["suite"]["plugins"][0], "name version path"),
        (result["aggregates"], "casesTotal casesPassed overallScore overallPassRate meanDelta deltaInterval errors"),
        (case, "name dir source promptMarkdown runsPerCase timeoutSeconds maxTurns"),
        (case["graders"][0], "name type weight config"),
        (case["aggregates"], "score passRate scoreWithout passRateWithout delta"),
        (run, "score passed turns costUsd judgeCostUsd durationSeconds startedAt error tracePath skippedPaidGraders"),
        (run["graders"][0], "name passed weight explanation withOnly scored"),
    ]:
        assert set(fields.split()) <= set(part)
    assert (case["dir"], case["source"]) == ("evals/helped", "prose")
    assert case["graders"][0]["config"] == {
        "pattern": "30 days",
        "flags": "",
        "match": "contains",
        "target": "last_message",
    }
    transcript = [json.loads(text) for text in (evaluated.folder / run["tracePath"]).read_text().splitlines()]
    assert [entry["message"]["content"][0]["type"] for entry in transcript] == [
        "text",
        "tool_use",
        "tool_result",
        "text",
    ]

    suite = ElementTree.parse(evaluated.folder / "junit.xml").find("testsuite")
    assert [[child.tag for child in test] for test in suite] == [[], ["failure"], ["error"], ["failure"]]
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("4", "2", "1")
    assert "right failed in 3 runs" in suite[1][0].text

    summary = (evaluated.folder / "summary.md").read_text()
    assert summary.startswith("## `crm`: helps")
    assert "| `` </pre><script>document.title='run'</script><img src=x> \\| `@team` \\x1b[2J `` | 0.00" in summary
    assert "\x1b" not in summary + evaluated.stderr


@pytest.mark.slow
def test_the_page_in_a_browser(evaluated, tmp_path):
    alone = shutil.copy(evaluated.folder / "report.html", tmp_path)
    with chromium() as browser:
        page, requests = browser.new_page(viewport={"width": 1200, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(alone).as_uri())
        assert (page.title(), requests, page.locator("script, img").count()) == (
            "crm: helps on these cases",
            [page.url],
            0,
        )

        helped, flat, unscored, overall = page.locator("td.plot").all()
        zero = helped.locator(".mark").bounding_box()["x"]
        bar = flat.locator(".bar").bounding_box()
        assert bar["x"] < zero < bar["x"] + bar["width"]
        assert zero < overall.locator("circle").bounding_box()["x"] < helped.locator("circle").bounding_box()["x"]
        assert not unscored.locator("circle").count()

        second = page.locator("#case-0 .pair").nth(1)
        with_, without = second.locator(".arm").all()
        assert not with_.is_visible()
        second.locator("> summary").click()
        assert "Within 30 days." in with_.inner_text()
        assert "I do not know." in without.inner_text()
        left, right = with_.bounding_box(), without.bounding_box()
        assert (left["y"], left["x"] < right["x"]) == (right["y"], True)
        assert "<script>document.title" in page.locator("#case-1 .step").first.inner_text()

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def result(folder, **cases):
    """As little as Claude Code's results and ours have in common."""
    listed = [
        {"name": name, "arms": {"with": [{"score": score} for score in scores]}} for name, scores in cases.items()
    ]
    return write(folder, {"aggregate-result.json": json.dumps({"schemaVersion": 1, "cases": listed})})


WON, LOST = [1] * 10, [0] * 10
MANY = {f"case{n}": [1, 0] * 5 for n in range(40)}


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ({"x": [1] * 3, "y": [1] * 3}, {"x": [0] * 3, "y": [0, 0, 1]}, "regressed on these cases"),
        ({"x": LOST}, {"x": WON}, "improved on these cases"),
        (dict.fromkeys("vwxyz", LOST), dict.fromkeys("vwxyz", WON), "improved on tasks like these"),
        ({"x": [1, 1, 1]}, {"x": [1, 1, 0]}, "no regression shown"),
        ({"x": WON}, {"x": [1, *[None] * 9]}, "no regression shown"),
        ({"x": WON, **MANY}, {"x": LOST, **MANY}, "regressed on these cases"),
    ],
)
def test_compare(tmp_path, a, b, verdict):
    ended = splox_eval("compare", result(tmp_path / "a", **a), result(tmp_path / "b", **b) / "aggregate-result.json")
    assert (ended.exit_code, ended.stdout.splitlines()[-1]) == ("regressed" in verdict, f"B against A: {verdict}.")


def test_compare_says_what_it_could_not_compare(tmp_path):
    a, b = result(tmp_path / "a", x=WON, y=WON), result(tmp_path / "b", x=WON)
    assert json.loads(splox_eval("compare", a, b, "--json").stdout)["warnings"] == ["only A has scores for the case y"]
    assert splox_eval("compare", a, write(b, {"report.html": "<p>"}) / "report.html").exit_code == 0
    assert "no counts of tokens" in splox_eval("compare", a, b, "--max-token-growth", 5).stderr
    assert "no scored case in common" in refusal("compare", a, result(tmp_path / "c", z=WON))
    assert "has version 2" in refusal("compare", a, write(b, {"aggregate-result.json": '{"schemaVersion": 2}'}))
    assert "is damaged: cases" in refusal("compare", a, write(b, {"aggregate-result.json": '{"schemaVersion": 1}'}))


def test_the_stored_sample_opens(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "results")
    jsonschema.validate(json.loads((folder / "aggregate-result.json").read_text()), SCHEMA)
    assert splox_eval("compare", folder, folder).exit_code == 0
    assert read_plan(folder).identity.model == "openai-chat:scripted"
    store = Store(folder)
    assert [run.score for arm in ("with", "without") for run in store.runs("window", arm)] == [1, 0]
    store.close()
