"""Search, evidence, and the pages."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from splox import guard, registry
from splox.registry._protocol import search_index as _index
from splox.registry._protocol.api import Query
from splox.registry._protocol.release import parse_name
from tests.splox_eval.suites import Evaluated, add_case, reads_the_skill
from tests.splox_registry.making import installed, manifest
from tests.splox_registry.server.team import write
from tests.support.browser import chromium
from tests.support.tree import write_plugin

MARKUP = "</p><script>document.title='run'</script><img src=x> \x1b[2J"


def test_search_finds_words_stems_and_capabilities(team):
    team.publish(write("tides", description="Marées and tide tables.", keywords=["tide_lookup"]))
    team.publish(write("tables", description="Formats a table."))
    assert team.names("MAREES") == team.names("mare\u0301es") == team.names("tid") == ["tides"]
    assert team.names("tables") == ["tables", "tides"]
    assert team.names("a tool for formatting tables") == ["tables"]
    assert team.names("formatting my weekly table") == ["tables", "tides"]
    assert team.names("--capability", "Tide-Lookup") == ["tides"]
    assert team.names("--capability", "tide") == team.names("zebra") == []
    pages = [registry.open_registry().search("table", limit=1, offset=offset) for offset in (0, 1, 2)]
    assert [(page.total, [each.name for each in page.releases]) for page in pages] == [
        (2, ["tides"]),
        (2, ["tables"]),
        (2, []),
    ]


def test_a_common_word_counts_beyond_its_first_matches(monkeypatch):
    monkeypatch.setattr(_index, "MAX_TOTAL", 3)
    with closing(sqlite3.connect(":memory:")) as database:
        for table in _index.TABLES:
            database.execute(table)
        index = _index.Index(database)
        for name, words in {"a": "sea", "b": "sea", "c": "sea", "d": "neap", "e": "sea neap"}.items():
            index.put(registry.Release(name=name, version="1"), words)
        assert [each.name for each in index.search(Query("sea neap zebra")).releases] == ["e", "d", "a"]


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text() | st.lists(st.sampled_from([*'"*():^-{}\0\ud800', "NEAR", " OR ", "head", "pdf"])).map("".join))
def test_any_text_is_a_query(text):
    found = registry.open_registry().search(text)
    assert found.total == len(found.releases) <= 20


@given(st.text() | st.from_regex(r"[a-c./@]{1,8}", fullmatch=True))
def test_a_name_is_one_step_of_a_path(text):
    for part in filter(None, parse_name(text) or ()):
        assert Path(part).name == part and not part.startswith(".")


@pytest.mark.slow
def test_what_is_proven_to_help_comes_first(team, splox):
    figures = {"harms": (-0.3, -0.5, -0.1), "unmeasured": None, "lucky": (0.9, -0.2, 1.0), "helps": (0.3, 0.2, 0.4)}
    for name, measured in figures.items():
        team.publish(write(name))
        if measured:
            team.measure(name, *measured)
    assert team.names("tide") == ["helps", "lucky", "unmeasured", "harms"]
    assert "+0.30 [+0.20, +0.40] in splox by ada" in splox("plugin", "search", "tide").stdout

    team.join("rival")
    with pytest.raises(registry.RegistryError, match="Only ada or a trusted publisher"):
        team.measure("helps", -1.0, -1.0, -0.9)
    team.admin("publisher", "trust", "rival", "unverified")
    team.publish(write("boasts"))
    team.measure("boasts", 1.0, 0.9, 1.0)
    assert team.names("tide")[3] == "boasts"

    team.join("lab", "trusted")
    team.measure("lucky", 0.6, 0.5, 0.7)
    assert team.search("tide")[0]["evidence"]["measured_by"] == "lab"
    team.admin("revoke", team.keys["lab"])
    assert team.names("tide")[0] == "helps"

    team.act_as("ada")
    team.publish(write("helps", "2.0.0"))
    assert team.search("helps")[0]["evidence"] is None


def test_only_the_interval_across_cases_ranks(team, splox):
    for name in ("unmeasured", "one-case", "older", "modest"):
        team.publish(write(name))
    team.measure("one-case", 1.0, -1.0, 1.0)
    team.measure("older", 1.0, 1.0, 1.0, clients=())
    team.measure("modest", 0.1, 0.02, 0.2)
    assert team.names("tide")[:2] == ["modest", "unmeasured"]
    assert "+1.00 on its own cases by ada" in splox("plugin", "search", "older").stdout
    with pytest.raises(registry.RegistryError, match="within its interval"):
        team.measure("modest", 0.1, 0.9, 1.0)


def test_a_result_that_the_registry_changed_is_left_out(team, splox):
    team.publish(write())
    team.measure("tides", 0.1, 0.0, 0.2)
    with team.store.database.transaction(write=True) as database:
        database.execute("UPDATE listings SET release = json_set(release, '$.evidence.worth[0].low', 0.9)")
    assert team.search()[0]["evidence"] is None


@pytest.mark.slow
def test_a_real_eval_result_is_bound_to_the_files_it_measured(team, splox, model):
    files = {"plugin.json": manifest("crm", version="1.0.0"), "café.txt": ""}
    files["skills/refunds/evals/results/earlier/runs.jsonl"] = "{}"
    add_case(plugin := write_plugin(Path("crm").absolute(), skills=["refunds"], files=files))
    model.script(reads_the_skill)
    measured = Evaluated(plugin, "--runs", 2)
    team.publish(plugin, "--eval", measured.folder)
    evidence = team.search()[0]["evidence"]
    assert (evidence["delta"], evidence["runs"], evidence["measured_by"]) == (1.0, 4, "ada")
    assert [evidence["low"], evidence["high"]] == measured.totals["deltaInterval"]
    (worth,) = evidence["worth"]
    assert (worth["client"], worth["model"], worth["low"], worth["tokens"]) == ("splox", "openai-chat:scripted", -1, 30)
    team.install("crm")
    assert installed("evals/window", "crm").exists() and not installed("evals/results", "crm").exists()
    assert not installed("skills/refunds/evals/results", "crm").exists()
    assert guard.MeasuredFiles(installed("plugin.json", "crm").parent).match(measured.result, measured.folder)

    for change, cause in [
        ({"partial": True}, "stopped early"),
        ({"replayed": True}, "replays"),
        ({"suite": measured.result["suite"] | {"filtered": True}}, "only some of the suite's cases"),
        ({"suite": measured.result["suite"] | {"triggers": True}}, "which skill loads"),
        ({"aggregates": measured.totals | {"errors": 1}}, "1 of its runs ended in an error"),
        ({"arms": []}, "is not as `splox plugin eval` wrote it"),
        ({"aggregates": {}}, "no delta"),
        ({"schemaVersion": 2}, "Upgrade"),
    ]:
        Path("edited.json").write_text(json.dumps(measured.result | change))
        assert cause in team.publish(plugin, "--eval", "edited.json", code=2).stderr
    (plugin / "plugin.json").write_text(manifest("crm", version="1.1.0"))
    assert "measured on other files" in team.publish(plugin, "--eval", measured.folder, code=2).stderr
    assert team.search()[0]["version"] == "1.0.0"

    team.join("lab", "trusted")
    splox("plugin", "attest", "crm@1.0.0", measured.folder / "aggregate-result.json", "--key", "lab")
    assert team.search()[0]["evidence"]["measured_by"] == "lab"


@pytest.mark.slow
def test_people_can_browse_and_text_stays_text(team, splox):
    team.publish(write("tides"))
    team.publish(write("markup", description=MARKUP, keywords=['"><b>&x=1']))
    team.measure("tides", 0.3, 0.2, 0.4)
    assert "\x1b" not in splox("plugin", "search").stdout
    with chromium() as browser:
        page = browser.new_page()
        page.goto(team.url)
        assert page.locator("h2 a").all_inner_texts() == ["tides", "markup"]
        assert "+0.30 [+0.20, +0.40]" in page.locator("article").first.inner_text()
        page.get_by_role("searchbox").fill('"><script> title')
        page.keyboard.press("Enter")
        page.wait_for_url("**/?text=*")
        assert (page.locator("h2 a").all_inner_texts(), page.locator("script, img").count()) == (["markup"], 0)
        page.get_by_role("link", name="markup").click()
        assert page.locator("pre").inner_text() == f"splox plugin install registry:{team.url}/markup"
        assert "<script>" in page.locator("main").inner_text()
        page.get_by_role("link", name='"><b>&x=1').click()
        page.wait_for_url("**/?capability=*")
        assert page.locator("h2 a").all_inner_texts() == ["markup"]
        assert page.goto(f"{team.url}/plugins/none").status == 404
