"""The Plugins page, showing what a real tree gives."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from splox import guard, plugins
from splox.machine import current
from splox.runtime._link.inventory import take_inventory
from tests.splox_eval.suites import Evaluated, add_case, reads_the_skill
from tests.splox_registry.conftest import splox  # noqa: F401
from tests.splox_registry.server.conftest import team  # noqa: F401
from tests.splox_registry.server.team import write
from tests.splox_runtime.page.browsing import MARKUP, visit
from tests.support.abilities import EVERYTHING, shell_hooks
from tests.support.installed import install, probe
from tests.support.model import model  # noqa: F401
from tests.support.sandbox import needs_sandbox
from tests.support.tree import write_package
from tests.support.workspace import workspace  # noqa: F401

pytestmark = pytest.mark.slow


def show(platform, ada, page):
    platform.link(ada.machine()).describe(take_inventory(current(), None))
    visit(page, ada, "plugins")
    return lambda name: page.get_by_role("region", name=name, exact=True)


def test_the_page_has_the_gates_words_and_each_plugins_state(platform, ada, page, splox):  # noqa: F811
    install("full", **EVERYTHING)
    splox("guard", "trust", "full", "--yes")
    install("markup", files=shell_hooks("Stop", command=MARKUP))
    (install("edited", skills=["a"]) / "skills/a/SKILL.md").write_text("Changed.")
    shutil.rmtree(install("absent", entry={"version": "2.0.0"}))
    add_case(write_package("mine", skills=["a"]))
    (write_package("broken") / "plugin.json").write_text("{")
    card = show(platform, ada, page)

    for line in splox("guard", "grant", "full").stdout.splitlines()[1:]:
        expect(card("full")).to_contain_text(line.strip())
    for name, texts in {
        "full": ["high risk", "They are trusted", "sees each prompt"],
        "markup": [MARKUP],
        "edited": ["fails its seal", "skills/a/SKILL.md was changed"],
        "absent": ["2.0.0", "needs sync", "splox plugin sync"],
        "mine": ["Run splox plugin eval --package mine"],
        "broken": ["plugin.json"],
    }.items():
        for text in texts:
            expect(card(name)).to_contain_text(text)
    expect(page.locator(".good, main img")).to_have_count(0)


@needs_sandbox
def test_calls_and_denials_are_listed_with_the_grant_that_would_allow_them(platform, ada, page, tmp_path, splox):  # noqa: F811
    install("demo", **probe("echo", "delete_it"))
    (secret := tmp_path / "private.txt").write_text("mine")
    guard.set_policy("delete", "deny")
    with plugins.connect("demo/srv") as server:
        for _ in range(2):
            server.call_tool("echo", {"text": "a private argument"})
        with pytest.raises(guard.Refused):
            server.call_tool("delete_it", {})
    splox("plugin", "exec", "demo", "--", "cat", secret, code=1)
    card = show(platform, ada, page)("demo")
    expect(card.locator(".activity li", has_text="echo")).to_contain_text("2 times")
    fixes = card.locator(".activity pre")
    expect(fixes).to_have_text(
        [re.compile("^splox guard grant demo --read "), "splox guard set delete allow --tool demo/delete_it"]
    )
    assert "a private argument" not in take_inventory(current(), None).model_dump_json()
    splox(*shlex.split(fixes.first.inner_text())[1:])
    splox("plugin", "exec", "demo", "--", "cat", secret)


def test_only_a_result_of_these_files_and_of_the_whole_suite_is_shown(platform, page, model):  # noqa: F811
    def card():
        return show(platform, platform.person(), page)("crm")

    add_case(plugin := write_package("crm", skills=["refunds"]))
    add_case(plugin, "again")
    model.script(reads_the_skill)
    with ThreadPoolExecutor(1) as thread:  # the browser's driver has this one's event loop
        whole = thread.submit(Evaluated, *card().locator("code").inner_text().split()[3:], "--runs", 1).result()
        one = thread.submit(Evaluated, "--package", "crm", "--runs", 1, "--case", "again").result()
    expect(card()).to_contain_text(re.compile(r"\+100 points.*In splox.*2 cases"))
    expect(page.locator("main .bad")).to_have_count(0)
    for each in (whole, one):  # the first release did not write this
        each.result["suite"].pop("filtered", None)
        (each.folder / "aggregate-result.json").write_text(json.dumps(each.result))
    expect(card()).to_contain_text("2 cases")

    (plugin / "skills/refunds/more.md").write_text("Another version.")
    expect(card()).to_contain_text("These files have not been evaluated")


def test_a_conflict_in_the_lock_is_named(platform, ada, page):
    install("crm")
    lock = current().tree / "splox.lock"
    lock.write_text(f"<<<<<<< HEAD\n{lock.read_text()}")
    card = show(platform, ada, page)
    expect(page.locator(".notice")).to_contain_text("splox.lock")
    expect(card("crm")).to_contain_text("cannot be checked")


def test_a_revoked_plugin_is_no_longer_green(platform, ada, page, team):  # noqa: F811
    team.publish(write())
    team.install()
    card = show(platform, ada, page)
    expect(card("tides").locator(".good")).to_have_text("verified")

    team.admin("revoke", team.keys["ada"])
    team.splox("plugin", "sync", code=1)
    card = show(platform, platform.person(), page)
    expect(card("tides").locator(".badge.bad")).to_have_text("key revoked")
    expect(card("tides").locator(".notice")).to_contain_text("splox plugin remove tides")
    expect(card("tides").locator(".good")).to_have_count(0)
    assert "tides (key revoked" in team.splox("guard", "status").stdout
